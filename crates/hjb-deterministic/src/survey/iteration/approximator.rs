//! The functions that hold an iterate.

use core_linalg::check;
use core_linalg::dense::{Cholesky, product};
use core_linalg::kernel::{Basis, Family, Features, Kernel, Polynomial, Traced};
use core_linalg::trace::Function;
use faer::{Mat, MatRef};

use super::{Method, sample_rows};
use crate::{Error, Problem, Region};

/// The default degree is the highest up to this that has at most so many terms.
const MOST_DEGREE: u32 = 7;
const MOST_TERMS: f64 = 150.0;
/// The default samples for each term of a fit, and the least in all.
const SAMPLES_PER_TERM: usize = 6;
const LEAST_SAMPLES: usize = 128;

/// The functions among which iterates are sought, by least squares at the sample states.
#[derive(Clone, Debug)]
pub enum Approximator {
    /// Polynomials in the state.
    Polynomial {
        /// The degree of the value's gradient. By default it is the highest up to 7 that has at
        /// most 150 terms.
        degree: Option<u32>,
    },
    /// A Gaussian kernel at each sample state.
    Gaussian {
        /// Its width, relative to the region's. 1 is smooth, and 0.3 local.
        width: f64,
    },
    /// A constant, and the outputs of a traced function of the state.
    Features(Function),
    /// Any basis of [`crate::kernel`].
    Basis {
        /// The kernel or the features.
        basis: Basis,
        /// The penalty on the fit's norm.
        ridge: f64,
    },
}

impl Approximator {
    /// A width of the Gaussian kernel between smooth and local.
    pub const USUAL_WIDTH: f64 = 0.6;
}

impl Default for Approximator {
    fn default() -> Self {
        Self::Polynomial { degree: None }
    }
}

impl Approximator {
    /// The basis, and a number of samples that suits it.
    pub(super) fn basis(&self, region: &Region, method: Method) -> Result<(Basis, usize), Error> {
        let d = region.states();
        match self {
            Self::Polynomial { degree } => {
                let terms =
                    |degree| (1..=degree).map(|k| 1.0 + d as f64 / f64::from(k)).product::<f64>();
                let degree = degree
                    .or((1..=MOST_DEGREE).rfind(|&degree| terms(degree) <= MOST_TERMS))
                    .unwrap_or(1);
                check::at_least("degree", degree as usize, 1)?;
                let degrees = 1..=degree.saturating_add(u32::from(method == Method::Policy));
                let basis =
                    Polynomial::new(d, degrees)?.scaled(&region.center(), &region.scales())?;
                let samples = (SAMPLES_PER_TERM * basis.count()).max(LEAST_SAMPLES);
                Ok((basis.into(), samples))
            }
            Self::Gaussian { width } => {
                let typical = sample_rows(region, 256, 0);
                let kernel = Kernel::for_points(Family::Gaussian, typical.as_ref(), *width)?;
                Ok((kernel.into(), (128 * d).min(1024)))
            }
            Self::Features(values) => {
                let features = Traced::new(values.clone())?;
                check::length("the state of features", features.inputs(), d)?;
                Ok((
                    Basis::Traced(features),
                    (SAMPLES_PER_TERM * values.outputs()).max(LEAST_SAMPLES),
                ))
            }
            Self::Basis { basis, .. } => Ok((basis.clone(), 512)),
        }
    }

    pub(super) fn features(&self) -> Option<&Function> {
        if let Self::Features(features) = self { Some(features) } else { None }
    }

    pub(super) fn ridge(&self) -> f64 {
        match self {
            Self::Polynomial { .. } | Self::Features(_) => 1e-12,
            Self::Gaussian { .. } => 1e-8,
            Self::Basis { ridge, .. } => *ridge,
        }
    }
}

/// Whether the samples spread in every direction.
fn spans_the_states(region: &Region, rows: MatRef<f64>) -> bool {
    let scales = region.scales();
    let offset = |s: usize, i: usize| (rows[(s, i)] - rows[(0, i)]) / scales[i];
    let offsets = Mat::from_fn(rows.nrows(), rows.ncols(), offset);
    let mut spread = product(offsets.transpose(), offsets.as_ref());
    (0..rows.ncols()).for_each(|i| spread[(i, i)] *= 1.0 - 1e-9);
    Cholesky::new(spread).is_ok()
}

/// Where a fit's `samples` are drawn: in the region or, if its rows are too few or too flat to
/// determine a fit, in the box around them and the equilibrium.
pub(super) fn support(problem: &Problem, samples: usize) -> Result<Region, Error> {
    let region = problem.region();
    if region
        .points()
        .is_none_or(|rows| 2 * rows.nrows() >= samples && spans_the_states(region, rows))
    {
        return Ok(region.clone());
    }
    let (mut low, mut high) = (region.low().to_vec(), region.high().to_vec());
    let rest = problem.linearization().ok();
    for (i, scale) in region.scales().into_iter().enumerate() {
        if let Some(rest) = rest {
            (low[i], high[i]) = (low[i].min(rest.state[i]), high[i].max(rest.state[i]));
        }
        if high[i] - low[i] <= 1e-6 * scale {
            (low[i], high[i]) = (low[i] - 0.5 * scale, high[i] + 0.5 * scale);
        }
    }
    Ok(Region::between(&low, &high)?)
}
