//! The search for one family's length scales, on one view of the rows.

use core_linalg::kernel::{Data, Family, Kernel};

use super::candidates::improves;
use super::scalings::{Scalings, alike};
use super::shape::Shape;
use super::{PER_DECADE, REFINE, SCAN, Tuner, composite, per_input, screening};
use crate::Error;

/// Screened units were fitted to the outputs, so they must cut the loss to this share.
const SCREENED: f64 = 0.8;

/// A rougher family usually does best with about this multiple of the Gaussian kernel's width.
const ROUGHER: f64 = 2.0;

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

/// A choice, with its loss on the rows where it was found.
type Found = (Choice, f64);

/// Keeps the better of two. Ties go to the first.
fn better(best: Option<Found>, next: Found) -> Option<Found> {
    best.filter(|best| !improves(next.1, best.1)).or(Some(next))
}

impl Tuner<'_> {
    /// The best kernel of a family on the first rows. If `free`, each input may have its own scale.
    pub(super) fn tuned(&self, family: &Family, free: bool) -> Result<Choice, Error> {
        let (few, many) = (self.rows(SCAN), self.rows(REFINE));
        let (start, loss) = self.start(family, &many)?;
        let best = self.polish(start.clone(), free)?;
        if free
            && per_input::suits(family, &many)
            && let Some(units) = screening::units(&many)?
            && !alike(&start.shape.units, &units)
        {
            let screened = self.scan(&Shape { units, ..start.shape }, &[1.0], None, &few)?;
            if screened.1 < SCREENED * loss {
                let second = self.polish(screened.0, true)?;
                let score = |choice: &Choice| self.score(&choice.kernel()?, choice.ridge, &many);
                if score(&second)?.loss < score(&best)?.loss {
                    return Ok(second);
                }
            }
        }
        Ok(best)
    }

    /// The best kernel that scans of few rows find, in units that suit the random rows `wide`.
    fn start(&self, family: &Family, wide: &Data) -> Result<Found, Error> {
        if composite::is_composite(family) {
            let (shape, ridge, loss) = composite::tune(self, family, wide)?;
            return Ok((Choice { shape, width: 1.0, ridge }, loss));
        }
        Kernel::new(family.clone(), &[1.0])?.check(wide.x.ncols())?;
        let Scalings { origin, units } = Scalings::new(family, wide, self.intercept)?;
        let mut best = None;
        for units in units {
            let shape = Shape { family: family.clone(), origin: origin.clone(), units };
            best = better(best, self.scan_all(&shape)?);
        }
        Ok(best.expect("there is always one set of units"))
    }

    /// A choice that was made on the random rows `wide`, tuned afresh on few of this view's rows.
    pub(super) fn restart(&self, choice: &Choice, wide: &Data) -> Result<Choice, Error> {
        let family = &choice.shape.family;
        let is_composite = composite::is_composite(family);
        Ok(if is_composite { self.start(family, wide)? } else { self.scan_all(&choice.shape)? }.0)
    }

    /// The best kernel of a rougher family near a choice, on few rows.
    pub(super) fn in_family(&self, choice: &Choice, family: &Family) -> Result<Choice, Error> {
        let shape = Shape { family: family.clone(), ..choice.shape.clone() };
        let start = Choice { shape, width: ROUGHER * choice.width, ridge: choice.ridge };
        Ok(self.walk(start, &self.rows(SCAN))?.0)
    }

    /// Tunes a choice that was made on few rows further: on more rows, and if `free`, in each input.
    pub(super) fn polish(&self, mut choice: Choice, free: bool) -> Result<Choice, Error> {
        let rows = self.rows(REFINE);
        if rows.x.nrows() > self.rows(SCAN).x.nrows() {
            // More rows may resolve detail that looked like noise, so narrower widths are tried again.
            let mut narrower = choice.shape.widths(self, &rows).scan();
            narrower.retain(|&width| width < choice.width / 2.0);
            let loss = self.score(&choice.kernel()?, choice.ridge, &rows)?.loss;
            choice = self.scan(&choice.shape, &narrower, Some((choice.clone(), loss)), &rows)?.0;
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

    fn scan_all(&self, shape: &Shape) -> Result<Found, Error> {
        let few = self.rows(SCAN);
        self.scan(shape, &shape.widths(self, &few).scan(), None, &few)
    }

    /// Walks downhill from the best of `widths`, or from `best` if none beats it.
    ///
    /// The widths descend, and are tried from the last. The best ridge changes little from one to
    /// the next, so each search starts from the ridge before.
    fn scan(
        &self,
        shape: &Shape,
        widths: &[f64],
        mut best: Option<Found>,
        rows: &Data,
    ) -> Result<Found, Error> {
        let mut previous = None;
        for &width in widths.iter().rev() {
            let (ridge, loss) = self.best_ridge(&shape.at(width)?, previous, PER_DECADE, rows)?;
            best = better(best, (Choice { shape: shape.clone(), width, ridge }, loss));
            previous = Some(ridge);
        }
        self.walk(best.expect("there is a width or a choice").0, rows)
    }

    /// Walks downhill in the width, with the ridge following.
    fn walk(&self, start: Choice, rows: &Data) -> Result<Found, Error> {
        let (mut best, mut least) = (start, f64::INFINITY);
        best.shape.widths(self, rows).minimize(Some(best.width), 1, |width| {
            let kernel = best.shape.at(width)?;
            let (ridge, loss) = self.best_ridge(&kernel, Some(best.ridge), PER_DECADE / 2, rows)?;
            if improves(loss, least) {
                (best.width, best.ridge, least) = (width, ridge, loss);
            }
            Ok(loss)
        })?;
        Ok((best, least))
    }
}
