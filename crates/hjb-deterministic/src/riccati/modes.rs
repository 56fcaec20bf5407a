//! The eigenvalues of a plant's matrix. They are found on one thread, whose rounding is reproducible.

use core_linalg::dense::{FactorError, normalized};
use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::{Mat, MatMut, MatRef, Par, c64};

fn general(a: MatRef<f64>, vectors: Option<MatMut<f64>>) -> Result<Vec<c64>, FactorError> {
    let (a, scale) = normalized(a)?;
    let (mut re, mut im) = (Diag::zeros(a.nrows()), Diag::zeros(a.nrows()));
    let left = ComputeEigenvectors::No;
    let right = if vectors.is_some() { ComputeEigenvectors::Yes } else { left };
    let size = evd::evd_scratch::<f64>(a.nrows(), left, right, Par::Seq, Default::default());
    let mut buffer = MemBuffer::new(size);
    let (stack, settings) = (MemStack::new(&mut buffer), Default::default());
    evd::evd_real(a.as_ref(), re.as_mut(), im.as_mut(), None, vectors, Par::Seq, stack, settings)
        .map_err(|_| FactorError::NotConverged)?;
    Ok((0..a.nrows()).map(|i| c64::new(re[i], im[i]) * scale).collect())
}

/// The eigenvalues of a square matrix, with conjugate pairs side by side.
pub(crate) fn eigenvalues(a: MatRef<f64>) -> Result<Vec<c64>, FactorError> {
    general(a, None)
}

/// The eigenvalues of a square matrix and its right eigenvectors. The two columns of a conjugate
/// pair hold the real and the imaginary part of the first one's vector.
pub(crate) fn eigenvectors(a: MatRef<f64>) -> Result<(Vec<c64>, Mat<f64>), FactorError> {
    let mut vectors = Mat::zeros(a.nrows(), a.nrows());
    Ok((general(a, Some(vectors.as_mut()))?, vectors))
}

#[cfg(test)]
mod tests {
    use faer::mat;

    #[test]
    fn any_scale_is_solved() {
        for scale in [1e-200, 1.0, 1e200] {
            let modes =
                super::eigenvalues((mat![[0.0, 4.0], [-1.0, 0.0]] * scale).as_ref()).unwrap();
            assert!(modes.iter().all(|mode| (mode.im.abs() / scale - 2.0).abs() < 1e-14));
        }
    }
}
