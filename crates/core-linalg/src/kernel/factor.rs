//! Factors of kernel matrices and normal equations, which are semidefinite only up to rounding.

use faer::{Accum, Mat, MatRef};

use super::error::{OVERFLOW, RidgeError};
use crate::dense::panels::Symmetric;
use crate::dense::{self, PanelCholesky};
use crate::parallel::blocks;
use crate::progress::{self, Cancelled};

/// The least shifts of the diagonal that are tried in turn, in units of its rounding.
const SHIFTS: [f64; 4] = [4.0, 1e2, 1e4, 1e6];

/// The factor of `matrix` as it is, or `None` if it has none.
pub(super) fn exactly<T: dense::Real>(
    matrix: &Symmetric,
) -> Result<Option<PanelCholesky<T>>, Cancelled> {
    matrix.factor(&|done| progress::report("factoring", done, Some(matrix.roots.len())))
}

/// The factor of `matrix + ridge I`.
///
/// Rounding leaves a semidefinite matrix slightly indefinite. So each diagonal entry `j` is raised
/// by at least the rounding of that entry plus `floor(j)`, and by more until a factor exists.
pub(super) fn with_ridge(
    matrix: &Symmetric,
    ridge: f64,
    floor: impl Fn(usize) -> f64,
) -> Result<PanelCholesky, RidgeError> {
    for units in SHIFTS {
        let rounding = units * f64::EPSILON * (matrix.roots.len() as f64).sqrt();
        let shifted = |(j, entry): (usize, &f64)| {
            let shift = ridge.max(rounding * (entry.abs() + floor(j)));
            // A zero row with no ridge has no bearing on the fit, so any pivot will do.
            let sum = entry + if shift > 0.0 { shift } else { 1.0 };
            if (sum + floor(j)).is_finite() { Ok(sum) } else { Err(OVERFLOW) }
        };
        let diagonal = matrix.diagonal.iter().enumerate().map(shifted);
        let diagonal = diagonal.collect::<Result<Vec<f64>, _>>()?;
        if let Some(lower) = exactly(&Symmetric { diagonal: &diagonal, ..*matrix })? {
            return Ok(lower);
        }
    }
    Err(RidgeError::NotPositiveDefinite)
}

/// How many lines of `terms` entries are handled between reports of progress: about 0.1 s of work.
pub(super) fn lines_at_a_time(terms: usize) -> usize {
    (8e9 / (terms as f64).powi(2)).clamp(64.0, 1e6) as usize
}

/// Adds `lines linesᵀ` to the lower triangle of `gram`.
pub(super) fn add_squares(gram: &mut Mat<f64>, lines: MatRef<f64>) -> Result<(), Cancelled> {
    for part in blocks(lines.ncols(), lines_at_a_time(lines.nrows())) {
        progress::report("summing rows", part.start, Some(lines.ncols()))?;
        let part = lines.get(.., part);
        dense::multiply_lower(gram.as_mut(), Accum::Add, part, part.transpose(), 1.0);
    }
    Ok(())
}
