//! The search for one family's length scales, on one view of the rows.

use core_linalg::kernel::{Data, Family, Kernel};
use core_linalg::parallel;

use super::scalings::{Scalings, alike};
use super::search::improves;
use super::shape::Shape;
use super::{REFINE, SCAN, Tuner, parts, per_input, screening};
use crate::Error;
use crate::table::kinds;

/// Screened units have seen the outputs, so they must cut the loss to this share.
const SCREENED: f64 = 0.8;

/// A kernel and its ridge.
#[derive(Clone)]
pub struct Choice {
    pub shape: Shape,
    pub width: f64,
    pub ridge: f64,
}

impl Choice {
    pub fn kernel(&self) -> Result<Kernel, Error> {
        self.shape.at(self.width)
    }
}

#[derive(Clone, Copy)]
struct Trial {
    width: f64,
    ridge: f64,
    loss: f64,
}

impl Trial {
    fn of(self, shape: Shape) -> Choice {
        Choice { shape, width: self.width, ridge: self.ridge }
    }
}

impl Tuner<'_> {
    /// The best kernel of a family on the first rows. If `free`, each input may have its own scale.
    pub(super) fn tuned(&self, family: &Family, free: bool) -> Result<Choice, Error> {
        let (few, many) = (self.rows(SCAN), self.rows(REFINE));
        let (start, loss) = self.start(family, &many, None)?;
        let best = self.polish(start.clone(), free)?;
        if free
            && per_input::suits(family, &many)
            && let Some(units) = screening::units(&many)?
            && !alike(&start.shape.units, &units)
        {
            let screened = Shape { units, ..start.shape };
            let trial = self.scan(&screened, [1.0].into_iter(), &few, None)?;
            let trial = self.refine(&screened, trial, &few)?;
            if trial.loss < SCREENED * loss {
                let rival = self.polish(trial.of(screened), true)?;
                let score = |choice: &Choice| self.score(&choice.kernel()?, choice.ridge, &many);
                if score(&rival)? < score(&best)? {
                    return Ok(rival);
                }
            }
        }
        Ok(best)
    }

    /// The best kernel that a scan of few rows finds, and its score. It has the units of `like`, and
    /// failing that, some that suit the random rows `wide`.
    pub(super) fn start(
        &self,
        family: &Family,
        wide: &Data,
        like: Option<&Choice>,
    ) -> Result<(Choice, f64), Error> {
        let few = self.rows(SCAN);
        if parts::has_parts(family) {
            let family = like.map_or(family, |like| &like.shape.family);
            let (shape, ridge, loss) = parts::tune(self, family, wide)?;
            return Ok((Choice { shape, width: 1.0, ridge }, loss));
        }
        Kernel::new(family.clone(), &[1.0])?.check(wide.x.ncols())?;
        let Scalings { origin, units } = Scalings::new(family, wide, self.intercept)?;
        let sets = match like.map(|like| like.shape.units.clone()) {
            Some(own) if alike(&own, &units[0]) => vec![own],
            Some(own) => vec![units[0].clone(), own],
            None => units,
        };
        let mut best: Option<(Choice, f64)> = None;
        for units in sets {
            let shape = Shape { family: family.clone(), origin: origin.clone(), units };
            let trial = self.scan(&shape, shape.widths(self, &few).scan(), &few, None)?;
            let trial = self.refine(&shape, trial, &few)?;
            if best.as_ref().is_none_or(|best| improves(trial.loss, best.1)) {
                best = Some((trial.of(shape), trial.loss));
            }
        }
        Ok(best.expect("there is always one set of units"))
    }

    /// What a choice on few rows leads to on more.
    pub(super) fn polish(&self, mut choice: Choice, free: bool) -> Result<Choice, Error> {
        let rows = self.rows(REFINE);
        if rows.x.nrows() > self.rows(SCAN).x.nrows() {
            // More rows may resolve detail that passed for noise.
            let Choice { shape, width, ridge } = choice;
            let widths = shape.widths(self, &rows);
            let narrower = widths.scan().filter(|&other| other < width / 2.0);
            let trial = self.scan(&shape, narrower, &rows, Some((width, ridge)))?;
            choice = self.refine(&shape, trial, &rows)?.of(shape);
        }
        let shape = choice.shape.widened(choice.width);
        if free
            && per_input::suits(&shape.family, &rows)
            && let Some((units, ridge)) =
                per_input::improve(self, &shape, choice.width, choice.ridge, &rows)?
        {
            return Ok(Choice { shape: Shape { units, ..shape }, width: 1.0, ridge });
        }
        Ok(choice)
    }

    /// The best of a grid of widths and ridges. With an `incumbent`, the grid has few ridges.
    fn scan(
        &self,
        shape: &Shape,
        widths: impl Iterator<Item = f64>,
        rows: &Data,
        incumbent: Option<(f64, f64)>,
    ) -> Result<Trial, Error> {
        let mut grid: Vec<(f64, f64)> = incumbent.into_iter().collect();
        for width in widths {
            let ridges: Vec<f64> = self.ridges(&shape.at(width)?)?.scan().collect();
            let wanted =
                if incumbent.is_some() && ridges.len() > 4 { 2..4 } else { 0..ridges.len() };
            grid.extend(ridges[wanted].iter().map(|&ridge| (width, ridge)));
        }
        let work =
            grid.len() as f64 * ((rows.x.nrows() * kinds(rows)) as f64 + 50.0).powi(3) / 100.0;
        let trials = parallel::try_map(grid, work, |(width, ridge)| {
            Ok::<_, Error>(Trial {
                width,
                ridge,
                loss: self.score(&shape.at(width)?, ridge, rows)?,
            })
        })?;
        let better =
            |best: Trial, next: Trial| if improves(next.loss, best.loss) { next } else { best };
        Ok(trials.into_iter().reduce(better).expect("the grid is not empty"))
    }

    /// Walks downhill in the width, with the ridge following.
    fn refine(&self, shape: &Shape, start: Trial, rows: &Data) -> Result<Trial, Error> {
        let mut best = Trial { loss: f64::INFINITY, ..start };
        shape.widths(self, rows).minimize(Some(start.width), 0, |width| {
            let kernel = shape.at(width)?;
            let score = |ridge| self.score(&kernel, ridge, rows);
            let (ridge, loss) = self.ridges(&kernel)?.minimize(Some(best.ridge), 2, score)?;
            if improves(loss, best.loss) {
                best = Trial { width, ridge, loss };
            }
            Ok(loss)
        })?;
        Ok(best)
    }
}
