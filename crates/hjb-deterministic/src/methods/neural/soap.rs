//! Adam in the eigenbasis of a layer's gradients: Vyas and others, "SOAP: Improving and Stabilizing
//! Shampoo using Adam". Fits of small networks are ill conditioned, and this undoes most of that.

use core_linalg::dense::{self, SymmetricEigen};
use core_linalg::simd;
use faer::{Accum, Mat, MatMut, MatRef};

/// How much of the mean gradient, of its mean square, and of its covariances each update keeps.
const MOMENTUM: f32 = 0.95;
const MEMORY: f32 = 0.99;
const COVARIANCE_MEMORY: f32 = 0.95;

/// The steps between updates of the covariances, and of their eigenvectors, which cost more.
const OBSERVE: usize = 2;
const REFRESH: usize = 40;

/// The optimiser of one matrix of weights.
pub struct Soap {
    steps: usize,
    /// Of the gradient's columns, and of its rows.
    covariances: [Mat<f32>; 2],
    bases: [Mat<f32>; 2],
    /// The mean and the mean square of the gradient, in those bases.
    mean: Vec<f32>,
    square: Vec<f32>,
    half_turned: Mat<f32>,
    turned: Vec<f32>,
}

impl Soap {
    pub fn new(rows: usize, columns: usize) -> Self {
        let [mean, square, turned] = [(); 3].map(|()| vec![0.0; rows * columns]);
        Self {
            steps: 0,
            covariances: [rows, columns].map(|size| Mat::zeros(size, size)),
            bases: [rows, columns].map(|size| Mat::identity(size, size)),
            mean,
            square,
            half_turned: Mat::zeros(rows, columns),
            turned,
        }
    }

    /// Moves `weights` against `gradient`, by about `rate` each.
    pub fn step(&mut self, weights: MatMut<f32>, gradient: MatRef<f32>, rate: f64) {
        if self.steps.is_multiple_of(OBSERVE) {
            for (covariance, side) in
                self.covariances.iter_mut().zip([gradient, gradient.transpose()])
            {
                *covariance *= faer::Scale(COVARIANCE_MEMORY);
                dense::multiply(covariance.as_mut(), Accum::Add, side, side.transpose(), 1.0);
            }
        }
        if self.steps.is_multiple_of(REFRESH) || self.steps.is_power_of_two() {
            self.refresh();
        }
        self.steps += 1;
        let Self { bases: [left, right], mean, square, half_turned, turned, .. } = self;
        let (rows, columns) = gradient.shape();
        let out = MatMut::from_column_major_slice_mut(turned, rows, columns);
        dense::multiply(half_turned.as_mut(), Accum::Replace, gradient, right.as_ref(), 1.0);
        dense::multiply(out, Accum::Replace, left.transpose(), half_turned.as_ref(), 1.0);
        simd::dispatch!(|_simd| {
            for ((entry, mean), square) in turned.iter_mut().zip(mean).zip(square) {
                *mean += (1.0 - MOMENTUM) * (*entry - *mean);
                // The floor keeps clear of subnormal numbers, which are slow.
                *square += (1.0 - MEMORY) * (*entry * *entry + 1e-20 - *square);
                *entry = (*mean / square.sqrt()).clamp(-3.0, 3.0);
            }
        });
        let seen = |kept: f32| 1.0 - f64::from(kept).powf(self.steps as f64);
        let rate = rate * seen(MEMORY).sqrt() / seen(MOMENTUM);
        let update = MatRef::from_column_major_slice(turned, rows, columns);
        dense::multiply(half_turned.as_mut(), Accum::Replace, left.as_ref(), update, 1.0);
        dense::multiply(weights, Accum::Add, half_turned.as_ref(), right.transpose(), -rate);
    }

    /// Takes new eigenvectors. The mean turns with them, and the mean square keeps its order.
    fn refresh(&mut self) {
        let (rows, columns) = self.half_turned.shape();
        for (side, (covariance, basis)) in self.covariances.iter().zip(&mut self.bases).enumerate()
        {
            let size = basis.nrows();
            let precise = Mat::from_fn(size, size, |i, j| f64::from(covariance[(i, j)]));
            let Ok(eigen) = SymmetricEigen::new(precise.as_ref()) else { continue };
            let fresh: Mat<f32> = crate::batch::cast_matrix(eigen.vectors.as_ref());
            let mean = MatMut::from_column_major_slice_mut(&mut self.mean, rows, columns);
            let mean = if side == 0 { mean } else { mean.transpose_mut() };
            let mut plain = Mat::zeros(mean.nrows(), mean.ncols());
            dense::multiply(plain.as_mut(), Accum::Replace, basis.as_ref(), mean.as_ref(), 1.0);
            dense::multiply(mean, Accum::Replace, fresh.transpose(), plain.as_ref(), 1.0);
            *basis = fresh;
        }
    }
}
