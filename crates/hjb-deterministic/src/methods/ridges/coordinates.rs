//! Coordinates in which states, controls, costs and times have unit size, whatever the user's units are.

use core_linalg::dense::{self, SymmetricEigen, product};
use faer::{Accum, Mat, MatRef};

use crate::Linearization;
use crate::batch::{rows, rows_mut};
use crate::local::frame::Frame;
use crate::local::symmetry;

/// Directions in which paths hardly vary are treated as if they had this much of the variance.
const FLOOR: f64 = 0.02;

/// The change of variables `y = T e`, for offsets `e`.
pub struct Coordinates {
    /// `T`, and its inverse on the directions that matter.
    pub forward: Mat<f64>,
    pub backward: Mat<f64>,
    /// A typical value, and a typical time.
    pub cost: f64,
    pub time: f64,
    /// The number of directions in which paths do vary.
    pub rank: usize,
    /// Changes of the control that each cost one half, as columns: a root of `R⁻¹`.
    pub controls: Mat<f64>,
    /// A small multiple of those, for differences.
    pub control_step: f64,
}

/// `V diag(function(values)) Vᵀ`.
pub fn spectral(eigen: &SymmetricEigen, function: impl Fn(f64) -> f64) -> Mat<f64> {
    let (vectors, order) = (eigen.vectors.as_ref(), eigen.values.len());
    let factors: Vec<f64> = eigen.values.iter().map(|&value| function(value)).collect();
    let scaled = Mat::from_fn(order, order, |i, j| vectors[(i, j)] * factors[j]);
    product(scaled.as_ref(), vectors.transpose())
}

/// The eigenvectors of `matrix` once it is divided on both sides by `scales`.
fn balanced(matrix: MatRef<f64>, scales: &[f64]) -> Result<SymmetricEigen, dense::FactorError> {
    let entry = |i, j| matrix[(i, j)] / (scales[i] * scales[j]);
    SymmetricEigen::new(Mat::from_fn(scales.len(), scales.len(), entry).as_ref())
}

impl Coordinates {
    pub fn new(
        frame: &Frame,
        local: &Linearization,
        stake: f64,
    ) -> Result<Self, dense::FactorError> {
        let (scales, states) = (&frame.spreads, frame.problem.states());
        let eigen = balanced(frame.moments.as_ref(), scales)?;
        let shrink = spectral(&eigen, |variance| (variance + FLOOR).sqrt().recip());
        let stretch = spectral(&eigen, |variance| (variance + FLOOR).sqrt());

        let size = |r: &f64| Some(r.abs().sqrt()).filter(|size| size.is_normal()).unwrap_or(1.0);
        let sizes: Vec<f64> = local.r.diagonal().column_vector().iter().map(size).collect();
        let root =
            spectral(&balanced(local.r.as_ref(), &sizes)?, |r| r.abs().max(1e-9).sqrt().recip());
        let effort = product(local.gain.as_ref(), frame.moments.as_ref());
        let typical = (0..sizes.len()).map(|k| {
            let square: f64 =
                effort.row(k).iter().zip(local.gain.row(k).iter()).map(|(a, b)| a * b).sum();
            sizes[k] * square.abs().sqrt()
        });
        let mut forward = Mat::from_fn(states, states, |i, j| shrink[(i, j)] / scales[j]);
        let mut backward = Mat::from_fn(states, states, |i, j| scales[i] * stretch[(i, j)]);
        // Paths may run off for ever along these.
        if let Some(projector) = symmetry::ignored(frame.problem) {
            forward -= product(forward.as_ref(), projector.as_ref());
            backward -= product(projector.as_ref(), backward.as_ref());
        }
        let expected = frame.expansion(&frame.problem.region().sample(8, 0)).1.iter().sum::<f64>();
        Ok(Self {
            cost: [stake, expected.abs()].into_iter().find(|cost| cost.is_normal()).unwrap_or(1.0),
            time: frame.slowest.recip(),
            forward,
            backward,
            rank: eigen.values.iter().filter(|&&variance| variance > FLOOR).count().max(1),
            control_step: 1e-6 * size(&typical.fold(0.0, f64::max).powi(2)),
            controls: Mat::from_fn(sizes.len(), sizes.len(), |i, j| root[(i, j)] / sizes[i]),
        })
    }

    fn apply(batch: &[f64], matrix: MatRef<f64>, factor: f64) -> Vec<f64> {
        let (mut out, count) = (vec![0.0; batch.len()], batch.len() / matrix.nrows());
        dense::multiply(
            rows_mut(&mut out, count),
            Accum::Replace,
            rows(batch, count),
            matrix,
            factor,
        );
        out
    }

    /// A batch of offsets or velocities, in these coordinates.
    pub fn vectors(&self, batch: &[f64]) -> Vec<f64> {
        Self::apply(batch, self.forward.transpose(), 1.0)
    }

    /// A batch of gradients, in these coordinates.
    pub fn gradients(&self, batch: &[f64]) -> Vec<f64> {
        Self::apply(batch, self.backward.as_ref(), self.cost.recip())
    }
}
