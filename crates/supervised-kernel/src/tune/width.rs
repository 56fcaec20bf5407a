//! One width for all the inputs: their length scales are the width times their units.

use std::f64::consts::SQRT_2;

use core_linalg::kernel::{Basis, Data, Family, Kernel, Moments};
use core_linalg::parallel;

use super::scalings::{Scalings, alike};
use super::search::improves;
use super::{Ladder, REFINE, SCAN, Tuner, negligible, per_input, screening};
use crate::table::{first, kinds};
use crate::{Error, centers};

/// The centres with which widths are tried on all the sample.
const CENTERS: usize = 1000;

/// Screened units have seen the outputs, so they must cut the loss to this share.
const SCREENED: f64 = 0.8;

/// Kernels that differ by one factor in all their length scales.
#[derive(Clone)]
pub(super) struct Shape<'a> {
    pub family: &'a Family,
    pub origin: &'a [f64],
    pub units: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Trial {
    width: f64,
    ridge: f64,
    loss: f64,
}

impl Shape<'_> {
    pub fn at(&self, width: f64) -> Result<Kernel, Error> {
        let scales: Vec<f64> = self.units.iter().map(|unit| unit * width).collect();
        Ok(Kernel::new(self.family.clone(), &scales)?.centered_at(self.origin)?)
    }

    /// From where neighbouring rows hardly see each other to where the kernel is nearly flat.
    fn widths(&self, tuner: &Tuner, rows: &Data) -> Ladder {
        let powers = match self.family {
            Family::Linear => 0..=0,
            _ if tuner.is_blind() => 3..=3,
            Family::Polynomial { .. } => -4..=8,
            Family::Periodic { .. } => -16..=8,
            _ => (2.0 * (self.spacing(rows) / 2.0).log2()).clamp(-60.0, -4.0).floor() as i32..=8,
        };
        Ladder::geometric(1.0, SQRT_2, powers, 3)
    }

    /// The distance to the nearest neighbour, in these units, that a quarter of the rows are within.
    fn spacing(&self, rows: &Data) -> f64 {
        let (x, count) = (rows.x, rows.x.nrows());
        let square = |i: usize, j: usize| -> f64 {
            self.units.iter().enumerate().map(|(a, u)| ((x[(i, a)] - x[(j, a)]) / u).powi(2)).sum()
        };
        let nearest = |i| (0..count).filter(|&j| j != i).map(|j| square(i, j)).fold(1.0, f64::min);
        let mut squares: Vec<f64> = (0..count.min(32)).map(nearest).collect();
        squares.sort_by(f64::total_cmp);
        squares[squares.len() / 4].sqrt()
    }
}

impl Tuner<'_> {
    /// The best kernel of a family, and the ridge that goes with it.
    pub fn kernel(&self, family: &Family, per_input: bool) -> Result<(Kernel, f64), Error> {
        Kernel::new(family.clone(), &[1.0])?.check(self.sample.x.ncols())?;
        let (few, many) = (self.rows(SCAN), self.rows(REFINE));
        let Scalings { origin, units } = Scalings::new(family, &many, self.intercept)?;
        let per_input = per_input && per_input::suits(family, &many);
        let mut best: Option<(Shape, Trial)> = None;
        for units in &units {
            let shape = Shape { family, origin: &origin, units: units.clone() };
            let start = self.scan(&shape, shape.widths(self, &few).scan(), &few, None)?;
            let trial = self.refine(&shape, start, &few)?;
            if best.as_ref().is_none_or(|best| improves(trial.loss, best.1.loss)) {
                best = Some((shape, trial));
            }
        }
        let (common, trial) = best.expect("there is always one set of units");
        let (mut shape, mut ridge) = self.polish(common, trial, per_input)?;
        if per_input
            && let Some((own, found)) = screening::units(&many)?
            && !units.iter().any(|common| alike(common, &own))
        {
            let screened = Shape { family, origin: &origin, units: own };
            let start = self.scan(&screened, [1.0].into_iter(), &few, None)?;
            let rival = self.refine(&screened, start, &few)?;
            if rival.loss < SCREENED * trial.loss {
                let rival = self.polish(screened, rival, true)?;
                // Free scales flatter a loss, by about twice Akaike's charge when they are many.
                let charged = |shape: &Shape, ridge, scales: usize| {
                    let charge = (4.0 * scales as f64 / many.x.nrows() as f64).exp();
                    Ok::<f64, Error>(charge * self.score(&shape.at(1.0)?, ridge, &many)?)
                };
                if charged(&rival.0, rival.1, found)? < charged(&shape, ridge, many.x.ncols())? {
                    (shape, ridge) = rival;
                }
            }
        }
        let (width, ridge) = self.adjust(&shape, ridge)?;
        Ok((shape.at(width)?, ridge))
    }

    /// The length scales and the ridge that a trial on few rows leads to on more.
    fn polish<'a>(
        &self,
        mut shape: Shape<'a>,
        mut trial: Trial,
        per_input: bool,
    ) -> Result<(Shape<'a>, f64), Error> {
        let rows = self.rows(REFINE);
        if rows.x.nrows() > self.rows(SCAN).x.nrows() {
            // More rows may resolve detail that passed for noise.
            let widths = shape.widths(self, &rows);
            let narrower = widths.scan().filter(|&width| width < trial.width / 2.0);
            let start = self.scan(&shape, narrower, &rows, Some(trial))?;
            trial = self.refine(&shape, start, &rows)?;
        }
        shape.units.iter_mut().for_each(|unit| *unit *= trial.width);
        let mut ridge = trial.ridge;
        if per_input
            && let Some(better) = per_input::improve(self, &shape, trial.width, ridge, &rows)?
        {
            (shape.units, ridge) = better;
        }
        Ok((shape, ridge))
    }

    /// The best of a grid of widths and ridges. With an `incumbent`, the grid has few ridges.
    fn scan(
        &self,
        shape: &Shape,
        widths: impl Iterator<Item = f64>,
        rows: &Data,
        incumbent: Option<Trial>,
    ) -> Result<Trial, Error> {
        let mut grid: Vec<(f64, f64)> = incumbent.iter().map(|t| (t.width, t.ridge)).collect();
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

    /// The width and ridge for all the sample, which resolves more than its first rows did. The
    /// trials are fits on centres.
    fn adjust(&self, shape: &Shape, ridge: f64) -> Result<(f64, f64), Error> {
        let rows = first(&self.sample, 20_000 / kinds(&self.sample));
        if rows.x.nrows() <= 3 * self.rows(REFINE).x.nrows() || !shape.family.is_stationary() {
            return Ok((1.0, ridge));
        }
        let tuner = Tuner { sample: rows, ..self.clone() };
        let weight = rows.total_weight();
        let trial = |width: f64, ridge: f64| {
            let (kernel, enough) = (shape.at(width)?, Some(negligible(ridge, weight)));
            let centers = centers::choose(&kernel, &rows, CENTERS, enough, self.seed)?;
            let settings = self.settings(Basis::Nystrom { kernel, centers }, ridge);
            let mut moments = Moments::new(&settings, &rows)?;
            moments.add(&rows)?;
            let (ridge, loss) =
                tuner.finite_ridge(&settings, &moments.equations()?, weight, true)?;
            Ok::<_, Error>(Trial { width, ridge, loss })
        };
        let mut best = trial(1.0, ridge)?;
        for ratio in [SQRT_2.recip(), SQRT_2] {
            for _ in 0..12 {
                let next = trial(best.width * ratio, best.ridge)?;
                if next.loss >= 0.999 * best.loss {
                    break;
                }
                best = next;
            }
            if best.width != 1.0 {
                break;
            }
        }
        Ok((best.width, best.ridge))
    }
}
