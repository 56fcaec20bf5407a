//! Symmetric eigenvalues, and singular values. They run on one thread, whose rounding is reproducible.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::{Mat, MatMut, MatRef, Par};

use super::FactorError;

/// A copy of `a` with entries near one, and the power of two that it was divided by. faer's
/// iterations accept NaN, and square their entries.
pub fn normalized(a: MatRef<f64>) -> Result<(Mat<f64>, f64), FactorError> {
    if !a.is_all_finite() {
        return Err(FactorError::NotFinite);
    }
    let size = a.norm_max();
    let scale = if size.is_normal() { size.log2().floor().min(1023.0).exp2() } else { 1.0 };
    Ok((Mat::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)] / scale), scale))
}

fn rescaled(values: &Diag<f64>, scale: f64) -> Vec<f64> {
    values.column_vector().iter().map(|value| value * scale).collect()
}

/// The factorisation `A = V diag(values) Vᵀ` of a symmetric matrix.
#[derive(Clone, Debug)]
pub struct SymmetricEigen {
    /// The eigenvalues, in ascending order.
    pub values: Vec<f64>,
    /// `V`: an eigenvector in each column.
    pub vectors: Mat<f64>,
}

impl SymmetricEigen {
    /// Factors the matrix whose lower triangle `a` holds.
    pub fn new(a: MatRef<f64>) -> Result<Self, FactorError> {
        let ((a, scale), n) = (normalized(a)?, a.nrows());
        let (mut values, mut vectors) = (Diag::zeros(n), Mat::zeros(n, n));
        let (job, settings) = (ComputeEigenvectors::Yes, Default::default());
        let mut buffer =
            MemBuffer::new(evd::self_adjoint_evd_scratch::<f64>(n, job, Par::Seq, settings));
        let (stack, u) = (MemStack::new(&mut buffer), Some(vectors.as_mut()));
        evd::self_adjoint_evd(a.as_ref(), values.as_mut(), u, Par::Seq, stack, settings)
            .map_err(|_| FactorError::NotConverged)?;
        Ok(Self { values: rescaled(&values, scale), vectors })
    }
}

fn singular(
    a: MatRef<f64>,
    u: Option<MatMut<f64>>,
    v: Option<MatMut<f64>>,
) -> Result<Vec<f64>, FactorError> {
    let (a, scale) = normalized(a)?;
    let job = if u.is_some() { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No };
    let mut values = Diag::zeros(a.nrows().min(a.ncols()));
    let size =
        svd::svd_scratch::<f64>(a.nrows(), a.ncols(), job, job, Par::Seq, Default::default());
    let mut buffer = MemBuffer::new(size);
    let stack = MemStack::new(&mut buffer);
    svd::svd(a.as_ref(), values.as_mut(), u, v, Par::Seq, stack, Default::default())
        .map_err(|_| FactorError::NotConverged)?;
    Ok(rescaled(&values, scale))
}

/// The largest singular value.
pub fn spectral_norm(a: MatRef<f64>) -> Result<f64, FactorError> {
    Ok(singular(a, None, None)?.first().copied().unwrap_or(0.0))
}

/// The thin factorisation `A = U diag(values) Vᵀ`.
#[derive(Clone, Debug)]
pub struct Svd {
    /// A left singular vector in each column.
    pub u: Mat<f64>,
    /// The singular values, in descending order.
    pub values: Vec<f64>,
    /// A right singular vector in each column.
    pub v: Mat<f64>,
}

impl Svd {
    /// Factors `a`.
    pub fn new(a: MatRef<f64>) -> Result<Self, FactorError> {
        let count = a.nrows().min(a.ncols());
        let (mut u, mut v) = (Mat::zeros(a.nrows(), count), Mat::zeros(a.ncols(), count));
        let values = singular(a, Some(u.as_mut()), Some(v.as_mut()))?;
        Ok(Self { u, values, v })
    }
}
