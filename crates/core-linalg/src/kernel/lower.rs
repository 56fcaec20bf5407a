//! The Cholesky factor of a large semidefinite matrix plus a ridge.

use faer::{Mat, MatMut, MatRef};

use super::centers::{Centers, PANEL};
use super::{RidgeError, blocks};
use crate::progress::{self, Cancelled};
use crate::simd::{self, Aligned};
use crate::{dense, parallel};

pub(super) const OVERFLOW: RidgeError =
    RidgeError::Overflow { what: "the values of the kernel or the features" };

/// A lower triangular matrix. What lies above its diagonal is unspecified.
///
/// The pages above the diagonal are never touched, so the system never has to provide them. That
/// halves the memory, and a tenth of the time.
#[derive(Clone, Debug)]
pub(super) struct Lower<T: simd::Real = f64> {
    entries: Aligned<T>,
    order: usize,
    stride: usize,
}

/// Writes a strip of columns from the diagonal down, given the place of its corner.
pub(super) type Fill<'a, T> = dyn Fn(usize, MatMut<T>) -> Result<(), RidgeError> + Sync + 'a;

impl<T: simd::Real + dense::Real> Lower<T> {
    pub fn zeros(order: usize) -> Self {
        // An odd number of cache lines keeps the columns out of each other's cache sets.
        let line = 64 / size_of::<T>();
        let stride = (order.div_ceil(line) | 1) * line;
        Self { entries: Aligned::zeros(stride * order), order, stride }
    }

    pub fn view(&self) -> MatRef<'_, T> {
        MatRef::from_column_major_slice(&self.entries, self.stride, self.order)
            .get(..self.order, ..)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        let all = MatMut::from_column_major_slice_mut(&mut self.entries, self.stride, self.order);
        all.get_mut(..self.order, ..)
    }

    /// The Cholesky factor of the matrix that `fill` writes, or `None` if it has none. `fill` costs
    /// about `cost` nanoseconds an entry.
    pub fn factor(order: usize, cost: f64, fill: &Fill<T>) -> Result<Option<Self>, RidgeError> {
        const { assert!(dense::STRIP.is_multiple_of(PANEL)) };
        let mut lower = Self::zeros(order);
        let exists = dense::factor_strips(lower.view_mut(), cost, &|start, strip| {
            progress::report("factoring", start, Some(order))?;
            fill(start, strip)
        })?;
        Ok(exists.then_some(lower))
    }

    /// Replaces `b` by `(L Lᵀ)⁻¹ b`.
    pub fn solve_in_place(&self, mut b: MatMut<T>) {
        if b.ncols() > 2 {
            dense::solve_lower(self.view(), b.as_mut());
            return dense::solve_upper(self.view().transpose(), b);
        }
        // Few columns are bound by memory, which a plain pass down each column reads fastest.
        let mut sides: Vec<Vec<T>> =
            b.as_ref().col_iter().map(|b| b.iter().copied().collect()).collect();
        let column = |j: usize| &self.entries[j * self.stride..][j..self.order];
        for j in 0..self.order {
            for side in &mut sides {
                let (solved, column) = (side[j] / column(j)[0], &column(j)[1..]);
                side[j] = solved;
                simd::axpy(&mut side[j + 1..], -solved, column);
            }
        }
        for j in (0..self.order).rev() {
            for side in &mut sides {
                side[j] = (side[j] - simd::dot(&column(j)[1..], &side[j + 1..])) / column(j)[0];
            }
        }
        for (b, side) in b.col_iter_mut().zip(&sides) {
            b.iter_mut().zip(side).for_each(|(to, &from)| *to = from);
        }
    }
}

impl Lower {
    /// A copy with zeros above the diagonal.
    pub fn to_matrix(&self) -> Mat<f64> {
        let mut matrix = Mat::zeros(self.order, self.order);
        matrix.copy_from_triangular_lower(self.view());
        matrix
    }

    /// The diagonal of `(L Lᵀ)⁻¹`: the squared lengths of the columns of `L⁻¹`.
    pub fn inverse_diagonal(&self) -> Result<Vec<f64>, Cancelled> {
        let n = self.order;
        let parts = parallel::try_map(blocks(n, 96), (n as f64).powi(3) / 200.0, |range| {
            progress::report("leaving one out", range.start, Some(n))?;
            // The columns are zero above their diagonal, so only the corner below it takes part.
            let mut columns = Mat::identity(n - range.start, range.len());
            dense::solve_lower(self.view().get(range.start.., range.start..), columns.as_mut());
            Ok::<Vec<f64>, Cancelled>(columns.col_iter().map(|c| c.squared_norm_l2()).collect())
        })?;
        Ok(parts.concat())
    }
}

/// Factors the matrix that `fill` writes, plus `ridge I`.
///
/// Rounding leaves a semidefinite matrix slightly indefinite. So no diagonal entry gets less than
/// a few units of rounding of itself plus its `floor`, and that is raised until a factor exists.
pub(super) fn factor(
    order: usize,
    cost: f64,
    fill: &Fill<f64>,
    ridge: f64,
    floors: &[f64],
) -> Result<Lower, RidgeError> {
    for units in [4.0, 1e2, 1e4, 1e6] {
        let rounding = units * f64::EPSILON * (order as f64).sqrt();
        let shifted = |start: usize, mut strip: MatMut<f64>| {
            fill(start, strip.as_mut())?;
            for j in 0..strip.ncols() {
                let size = strip[(j, j)].abs() + floors.get(start + j).unwrap_or(&0.0);
                if !size.is_finite() {
                    return Err(OVERFLOW);
                }
                // A zero row with no ridge has no bearing on the fit.
                let shift = ridge.max(rounding * size);
                strip[(j, j)] += if shift > 0.0 { shift } else { 1.0 };
            }
            Ok(())
        };
        if let Some(lower) = Lower::factor(order, cost, &shifted)? {
            return Ok(lower);
        }
    }
    Err(RidgeError::NotPositiveDefinite)
}

impl Centers {
    /// The factor of `S K S + ridge I`, where `S` holds `roots`.
    pub(super) fn factor(&self, roots: &[f64], ridge: f64) -> Result<Lower, RidgeError> {
        let fill = |start, strip: MatMut<f64>| {
            self.fill(roots, start, strip, |entry| entry);
            Ok(())
        };
        factor(roots.len(), self.entry_cost(), &fill, ridge, &[])
    }

    /// Writes the strip of `S K S` whose corner is at `start`, with each entry converted.
    pub(super) fn fill<T>(
        &self,
        roots: &[f64],
        start: usize,
        mut strip: MatMut<T>,
        convert: impl Fn(f64) -> T,
    ) {
        const GROUP: usize = 8;
        let (order, top) = (roots.len(), if self.slopes { 0 } else { start });
        let mut buffer = Aligned::zeros(GROUP * (order - top));
        for group in blocks(strip.ncols(), GROUP) {
            let columns = start + group.start..start + group.end;
            let buffer = &mut buffer[..group.len() * (order - top)];
            if self.slopes {
                for (j, out) in columns.zip(buffer.chunks_exact_mut(order)) {
                    let (kind, i) = (j / self.len, j % self.len);
                    let section = self.section(self.points(i..i + 1));
                    if kind == 0 { section.values(out) } else { section.along(kind - 1, out) }
                }
            } else {
                self.block(self.points(columns), top..order, buffer);
            }
            for (j, values) in group.zip(buffer.chunks_exact(order - top)) {
                let column = strip.as_mut().col_mut(j).try_as_col_major_mut();
                let column = column.expect("columns are contiguous").as_slice_mut();
                let (values, roots) = (&values[start - top..], &roots[start..]);
                let own = roots[j];
                simd::dispatch!(|_simd| {
                    for ((to, value), root) in column.iter_mut().zip(values).zip(roots) {
                        *to = convert(value * root * own);
                    }
                });
            }
        }
    }
}
