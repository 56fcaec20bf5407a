//! The normal equations, summed over blocks of rows in memory that does not grow with their number.

use std::ops::AddAssign;

use faer::{Accum, Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::design::{Design, Projections};
use super::error::OVERFLOW;
use super::factor::lines_at_a_time;
use super::{Data, NormalEquations, Ridge, RidgeError};
use crate::check::{self, InputError};
use crate::parallel::{self, blocks};
use crate::simd::Aligned;
use crate::{dense, progress};

/// The most entries of all the partial sums together. Each thread adds to a partial sum of its own.
/// If fewer than four fit, there is a single one, and threads share each product instead.
const PARTIAL_ENTRIES: usize = 1 << 23;

/// A square matrix whose pages the system provides only once they are written. Those above the
/// diagonal never are.
struct Square {
    entries: Aligned,
    order: usize,
    stride: usize,
}

impl Square {
    fn new(order: usize) -> Self {
        // An odd number of cache lines keeps the columns out of each other's cache sets.
        let stride = (order.div_ceil(8) | 1) * 8;
        Self { entries: Aligned::zeros(stride * order), order, stride }
    }

    fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.entries, self.stride, self.order)
            .get(..self.order, ..)
    }

    fn view_mut(&mut self) -> MatMut<'_, f64> {
        let all = MatMut::from_column_major_slice_mut(&mut self.entries, self.stride, self.order);
        all.get_mut(..self.order, ..)
    }
}

/// The running sums of a fit in a finite basis.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moments {
    design: Design,
    levels: Vec<f64>,
    /// The lower triangle of the sum of the terms' products.
    #[serde(with = "crate::save::matrix")]
    gram: Mat<f64>,
    projections: Projections,
}

impl Moments {
    /// Empty sums for data like `pilot`, which is not added. The ridge is chosen later.
    pub fn new(settings: &Ridge, pilot: &Data) -> Result<Self, RidgeError> {
        settings.check_data(pilot)?;
        let design = Design::new(settings, pilot.x, pilot.weights)?;
        let (count, levels) = (design.terms().count(), pilot.levels(design.intercept));
        let projections = Projections::zeros(count, levels.len());
        Ok(Self { design, levels, gram: Mat::zeros(count, count), projections })
    }

    /// Halves the work on Nyström centres where that is safe, given all the data's size and the
    /// least ridge that will be used. It has no effect once rows have been added.
    ///
    /// Whitening the sums, and not each row, magnifies their rounding. That is allowed while the
    /// predictions move by less than about a thousandth of the fit's own residual.
    pub fn expecting(mut self, rows: usize, total_weight: f64, ridge: f64) -> Self {
        let count = self.gram.nrows();
        let large = rows > 4 * count && rows as f64 * (count * count) as f64 > 2e8;
        if large && self.projections.totals[0] == 0.0 && self.design.kinds.len() == 1 {
            let error = total_weight * self.design.whitening.magnified_rounding();
            self.design.whiten_lines = error > 5e-3 * ridge;
        }
        self
    }

    /// Adds rows. After an error the sums are as they were.
    pub fn add(&mut self, data: &Data) -> Result<(), RidgeError> {
        self.check()?;
        data.check()?;
        let Self { design, levels, .. } = &*self;
        let (rows, count, kinds) = (data.x.nrows(), design.terms().count(), design.kinds.len());
        check::shape("x", data.x, rows, design.terms().inputs())?;
        check::shape("y", data.y, rows, levels.len())?;
        super::settings::check_gradients(data, kinds > 1)?;
        let room = (PARTIAL_ENTRIES / (count * count)).min(16);
        let (most, lines) = if room < 4 {
            (1, lines_at_a_time(count).min(1536))
        } else {
            (1 << room.ilog2(), count.clamp(256, 512))
        };
        let size = lines.div_ceil(kinds);
        // The number of shares depends on the sizes alone, so any pool adds in the same order.
        let used = rows.div_ceil(8 * size).next_power_of_two().min(most);
        let empty = |_| (Square::new(count), Projections::zeros(count, levels.len()));
        let mut shares: Vec<_> = (0..used).map(empty).collect();
        let cost = design.terms().cost() + (count * count) as f64 / 80.0 + 20.0;
        // In rounds, so that every share stops soon after a cancellation.
        for round in blocks(rows, 32 * size * used) {
            let (part, work) = (data.rows(round.clone()), cost * (round.len() * kinds) as f64);
            let items = shares.iter_mut().enumerate();
            parallel::try_for_each_with(items, work, Aligned::default, |buffer, (share, sums)| {
                for block in blocks(round.len(), size).skip(share).step_by(used) {
                    progress::report("summing rows", round.start, Some(rows))?;
                    // Reading a fresh page before writing it would fault twice, and stall every core.
                    let fresh = round.start == 0 && block.start == share * size;
                    let accum = if fresh { Accum::Replace } else { Accum::Add };
                    let block = part.rows(block);
                    let lines = design.lines(block.x, block.weights, buffer)?;
                    let gram = sums.0.view_mut();
                    dense::multiply_lower(gram, accum, lines, lines.transpose(), 1.0);
                    sums.1.add(lines, &design.targets(&block, levels));
                }
                Ok::<(), RidgeError>(())
            })?;
        }
        if !shares.iter().all(|share| share.0.view().diagonal().column_vector().is_all_finite()) {
            return Err(OVERFLOW);
        }
        for (gram, projections) in &shares {
            (0..count).for_each(|j| self.gram.get_mut(j.., j).add_assign(gram.view().get(j.., j)));
            self.projections.merge(projections);
        }
        Ok(())
    }

    /// The normal equations of the rows so far.
    pub fn equations(&self) -> Result<NormalEquations, RidgeError> {
        self.check()?;
        let Self { design, levels, gram, projections } = self.clone();
        NormalEquations::new(design, gram, projections, levels)
    }

    /// Validates the shapes, which may have come from a file.
    fn check(&self) -> Result<(), InputError> {
        let (Projections { cross, totals, squares }, design) = (&self.projections, &self.design);
        let (count, columns) = (design.terms().count(), 1 + self.levels.len());
        design.whitening.check()?;
        let kinds = if design.kinds.len() == 1 { 1 } else { 1 + design.terms().inputs() };
        check::length("the kinds of line", design.kinds.len(), kinds)?;
        check::length("the shift", design.shift.len(), count)?;
        check::shape("the sums", self.gram.as_ref(), count, count)?;
        check::shape("the sums", cross.as_ref(), count, columns)?;
        [totals, squares].iter().try_for_each(|sums| check::length("the sums", sums.len(), columns))
    }
}
