//! Exact leave-one-out residuals, without refitting.

use core_linalg::kernel::{Data, DualFactor, Posterior, Ridge};
use faer::Mat;

use crate::Error;

/// The rows of a finite fit whose leave-one-out residuals are found.
pub const PROBES: usize = 2000;

/// The leave-one-out residual of each observation.
///
/// The first observations are the rows' values. Those of an exact fit's gradients follow.
#[derive(Clone, Debug)]
pub struct HeldOut {
    /// The residuals times the roots of their weights, with a column per output.
    pub residuals: Mat<f64>,
    /// One minus the leverage of each observation, divided by the ridge.
    pub precisions: Vec<f64>,
}

/// The factor of an exact fit, which `ridge` must be.
pub fn dual_factor(ridge: &Ridge, data: &Data) -> Result<DualFactor, Error> {
    Ok(ridge.factor(data.x, data.weights)?.into_dual().expect("the basis is a kernel"))
}

impl HeldOut {
    /// For every observation of an exact fit.
    pub fn exact(factor: &DualFactor, data: &Data) -> Result<Self, Error> {
        let (z, precisions) = (factor.solution(data), factor.precisions()?);
        let residuals = Mat::from_fn(z.nrows(), z.ncols(), |j, o| z[(j, o)] / precisions[j]);
        Ok(Self { residuals, precisions })
    }

    /// For the values of some rows of a finite fit, given its predictions and leverages there.
    pub fn finite(
        fitted: &Mat<f64>,
        leverages: &[f64],
        posterior: &Posterior,
        probes: &Data,
    ) -> Self {
        let left = |i: usize| (1.0 - probes.weight(i) * leverages[i]).max(f64::EPSILON);
        let residuals = Mat::from_fn(fitted.nrows(), fitted.ncols(), |i, o| {
            probes.weight(i).sqrt() * (probes.y[(i, o)] - fitted[(i, o)]) / left(i)
        });
        let precisions = (0..fitted.nrows()).map(|i| left(i) / posterior.ridge()).collect();
        Self { residuals, precisions }
    }
}
