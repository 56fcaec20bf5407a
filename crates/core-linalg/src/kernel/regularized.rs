//! The Cholesky factor of a semidefinite matrix plus a ridge.

use faer::{Mat, MatRef};

use super::{RidgeError, blocks};
use crate::dense::{self, Cholesky};
use crate::{parallel, progress};

pub(super) const OVERFLOW: RidgeError =
    RidgeError::Overflow { what: "the values of the kernel or the features" };

/// Factors `matrix() + ridge I`, of which only the lower triangle is read.
///
/// Rounding leaves a semidefinite matrix slightly indefinite. So no diagonal entry gets less than
/// a few units of rounding of itself plus its `floor`, and that is raised until a factor exists.
pub(super) fn factor(
    matrix: &dyn Fn() -> Result<Mat<f64>, RidgeError>,
    ridge: f64,
    floors: &[f64],
) -> Result<Cholesky, RidgeError> {
    for units in [4.0, 1e2, 1e4, 1e6] {
        let mut a = matrix()?;
        let rounding = units * f64::EPSILON * (a.nrows() as f64).sqrt();
        if !a.diagonal().column_vector().is_all_finite() {
            return Err(OVERFLOW);
        }
        for i in 0..a.nrows() {
            let size = a[(i, i)].abs() + floors.get(i).unwrap_or(&0.0);
            let shift = ridge.max(rounding * size);
            // A zero row with no ridge has no bearing on the fit.
            a[(i, i)] += if shift > 0.0 { shift } else { 1.0 };
        }
        progress::report("factoring", 0, None)?;
        if let Ok(cholesky) = Cholesky::new(a) {
            return Ok(cholesky);
        }
    }
    Err(RidgeError::NotPositiveDefinite)
}

/// The diagonal of `(L Lᵀ)⁻¹`: the squared lengths of the columns of `L⁻¹`.
pub(super) fn inverse_diagonal(lower: MatRef<f64>) -> Result<Vec<f64>, RidgeError> {
    let n = lower.nrows();
    let parts = parallel::try_map(blocks(n, 96), (n as f64).powi(3) / 200.0, |range| {
        progress::report("leaving one out", range.start, Some(n))?;
        // The columns are zero above their diagonal, so only the corner below it takes part.
        let mut columns = Mat::identity(n - range.start, range.len());
        dense::solve_lower(lower.get(range.start.., range.start..), columns.as_mut());
        Ok::<Vec<f64>, RidgeError>(columns.col_iter().map(|c| c.squared_norm_l2()).collect())
    })?;
    Ok(parts.concat())
}
