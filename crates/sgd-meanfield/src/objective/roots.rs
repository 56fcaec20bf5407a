//! Square roots of covariances, which may be singular.

use core_linalg::dense::{Cholesky, SymmetricEigen};
use faer::{Mat, MatRef};

use crate::Error;

/// A matrix R with RRᵀ = `covariance`, which is as accurate in small entries as in large ones, and the
/// least eigenvalue of the correlation, if that is negative.
pub(super) fn factor(covariance: MatRef<f64>) -> Result<(Mat<f64>, f64), Error> {
    let d = covariance.nrows();
    let sizes: Vec<f64> = (0..d).map(|i| covariance[(i, i)].abs().sqrt()).collect();
    let units: Vec<f64> = sizes.iter().map(|&size| if size > 0.0 { size } else { 1.0 }).collect();
    let correlation = Mat::from_fn(d, d, |i, j| covariance[(i, j)] / units[i] / units[j]);
    let is_diagonal = |i, j| correlation[(i, j)] == 0.0 || (i == j && correlation[(i, j)] > 0.0);
    let (root, least) = match (0..d).all(|j| (0..d).all(|i| is_diagonal(i, j))) {
        true => (Mat::identity(d, d), 0.0),
        false => match Cholesky::new(correlation.clone()) {
            Ok(factor) => {
                (Mat::from_fn(d, d, |i, j| if j <= i { factor.lower()[(i, j)] } else { 0.0 }), 0.0)
            }
            Err(_) => square_root(correlation.as_ref())?,
        },
    };
    Ok((Mat::from_fn(d, d, |i, j| sizes[i] * root[(i, j)]), least))
}

/// The symmetric root of a covariance, and its least eigenvalue. Negative ones count as zero.
pub(super) fn square_root(covariance: MatRef<f64>) -> Result<(Mat<f64>, f64), Error> {
    let SymmetricEigen { values, vectors } = SymmetricEigen::new(covariance)?;
    let d = values.len();
    let scaled = Mat::from_fn(d, d, |i, j| vectors[(i, j)] * values[j].max(0.0).sqrt());
    Ok((core_linalg::dense::product(scaled.as_ref(), vectors.transpose()), values[0]))
}
