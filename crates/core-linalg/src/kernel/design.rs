//! The rows of a least-squares problem in a finite basis, and their sums.

use faer::{Accum, Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::basis::Terms;
use super::{Data, Ridge, RidgeError, Whitening};
use crate::simd::{self, Aligned};
use crate::{check, dense, parallel};

/// The rows whose mean is the shift, which need only be near the true mean.
const SHIFT_ROWS: usize = 16;

/// Turns samples into *lines*: one for each value and each observed derivative, times the root of
/// its weight. A sample's lines are consecutive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Design {
    pub whitening: Whitening,
    /// Whether each line is whitened, and not only their sums.
    pub whiten_lines: bool,
    /// The roots of the weights of a sample's lines.
    pub kinds: Vec<f64>,
    pub intercept: bool,
    /// Subtracted from every value of the terms, so that centring their sums cancels few digits.
    pub shift: Vec<f64>,
}

impl Design {
    /// A design for samples like the rows of `x`, which are not empty.
    pub fn new(
        settings: &Ridge,
        x: MatRef<f64>,
        weights: Option<&[f64]>,
    ) -> Result<Self, RidgeError> {
        let terms = Terms::new(settings.basis.clone(), false)?;
        terms.check_inputs(x)?;
        let count = terms.count();
        check::memory("the number of centres or features", 40.0 * (count as f64).powi(2))?;
        let (kinds, intercept) = (settings.observed.roots(x.ncols())?, settings.intercept);
        let (mut shift, mut values) = (vec![0.0; count], vec![0.0; count]);
        if intercept {
            let counts = |&i: &usize| weights.is_none_or(|weights| weights[i] > 0.0);
            let rows: Vec<usize> = (0..x.nrows()).filter(counts).take(SHIFT_ROWS).collect();
            for &i in &rows {
                terms.values(x.subrows(i, 1), &mut values);
                simd::axpy(&mut shift, (rows.len() as f64).recip(), &values);
            }
        }
        Ok(Self { whitening: Whitening::of(terms)?, whiten_lines: true, kinds, intercept, shift })
    }

    pub fn terms(&self) -> &Terms {
        &self.whitening.terms
    }

    /// The terms of the samples' lines, as a matrix in `buffer` with a column per line.
    pub fn lines<'a>(
        &self,
        x: MatRef<f64>,
        weights: Option<&[f64]>,
        buffer: &'a mut Aligned,
    ) -> Result<MatRef<'a, f64>, RidgeError> {
        let (terms, kinds) = (self.terms(), self.kinds.len());
        let (count, size) = (terms.count(), (96 * 1usize.max(64 / terms.count())).div_ceil(kinds));
        buffer.resize(x.nrows() * kinds * count);
        let parts = buffer.chunks_mut(size * kinds * count).zip(parallel::blocks(x.nrows(), size));
        let work = terms.cost() * (x.nrows() * kinds) as f64;
        parallel::try_for_each(parts, work, |(out, rows)| {
            if kinds == 1 {
                terms.values(x.get(rows.clone(), ..), out);
            } else {
                for (i, out) in rows.clone().zip(out.chunks_exact_mut(kinds * count)) {
                    let (values, gradients) = out.split_at_mut(count);
                    terms.values(x.subrows(i, 1), values);
                    terms.gradients(x.subrows(i, 1), gradients)?;
                }
            }
            simd::dispatch!(
                |_simd| for (row, out) in rows.zip(out.chunks_exact_mut(kinds * count)) {
                    out.iter_mut().zip(&self.shift).for_each(|(value, shift)| *value -= shift);
                    let own = weights.map_or(1.0, |weights| weights[row].sqrt());
                    for (kind, out) in self.kinds.iter().zip(out.chunks_exact_mut(count)) {
                        if kind * own != 1.0 {
                            out.iter_mut().for_each(|value| *value *= kind * own);
                        }
                    }
                }
            );
            Ok::<(), RidgeError>(())
        })?;
        let lines = x.nrows() * kinds;
        if self.whiten_lines {
            self.whitening.apply_all(MatMut::from_column_major_slice_mut(buffer, count, lines))?;
        }
        Ok(MatRef::from_column_major_slice(buffer, count, lines))
    }

    /// A row per line: the constant function, and then each output minus its level.
    pub fn targets(&self, data: &Data, levels: &[f64]) -> Mat<f64> {
        let kinds = self.kinds.len();
        let mut targets = Mat::zeros(data.x.nrows() * kinds, 1 + levels.len());
        for (row, ones) in targets.col_as_slice_mut(0).chunks_exact_mut(kinds).enumerate() {
            ones[0] = data.weights.map_or(1.0, |weights| weights[row].sqrt());
        }
        for (output, level) in levels.iter().enumerate() {
            for row in 0..data.x.nrows() {
                let root = targets[(row * kinds, 0)];
                let lines = &mut targets.col_as_slice_mut(1 + output)[row * kinds..][..kinds];
                lines[0] = root * (data.y[(row, output)] - level);
                for (kind, line) in lines.iter_mut().enumerate().skip(1) {
                    *line = self.kinds[kind] * root * data.target(row, output, kind);
                }
            }
        }
        targets
    }
}

/// Sums over lines of their terms times their targets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Projections {
    /// The terms times each column of targets.
    #[serde(with = "crate::save::matrix")]
    pub cross: Mat<f64>,
    /// The first column of targets times each one: the total weight, and the sum of each output.
    pub totals: Vec<f64>,
    /// Each column of targets times itself.
    pub squares: Vec<f64>,
}

impl Projections {
    pub fn zeros(terms: usize, outputs: usize) -> Self {
        let totals = vec![0.0; 1 + outputs];
        Self { cross: Mat::zeros(terms, 1 + outputs), squares: totals.clone(), totals }
    }

    pub fn add(&mut self, lines: MatRef<f64>, targets: &Mat<f64>) {
        dense::multiply(self.cross.as_mut(), Accum::Add, lines, targets.as_ref(), 1.0);
        for j in 0..targets.ncols() {
            let column = targets.col_as_slice(j);
            self.totals[j] += simd::dot(targets.col_as_slice(0), column);
            self.squares[j] += simd::dot(column, column);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.cross += &other.cross;
        simd::axpy(&mut self.totals, 1.0, &other.totals);
        simd::axpy(&mut self.squares, 1.0, &other.squares);
    }
}
