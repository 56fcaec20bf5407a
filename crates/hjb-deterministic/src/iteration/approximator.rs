//! The functions that hold an iterate.

use core_linalg::check;
use core_linalg::kernel::{Basis, Expansion, Family, Features, Kernel, Polynomial, Traced};
use core_linalg::trace::{Function, Workspace};
use faer::MatRef;

use super::{Method, sample_rows};
use crate::{Error, Linearization, Problem, batch};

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

impl Default for Approximator {
    fn default() -> Self {
        Self::Polynomial { degree: None }
    }
}

impl Approximator {
    /// The basis, and a number of samples that suits it.
    pub(super) fn basis(&self, problem: &Problem, method: Method) -> Result<(Basis, usize), Error> {
        let (d, region) = (problem.states(), problem.region());
        match self {
            Self::Polynomial { degree } => {
                let terms =
                    |degree| (1..=degree).map(|k| 1.0 + d as f64 / f64::from(k)).product::<f64>();
                let degree =
                    degree.or((1..=7).rfind(|&degree| terms(degree) <= 150.0)).unwrap_or(1);
                check::at_least("degree", degree as usize, 1)?;
                let degrees = 1..=degree.saturating_add(u32::from(method == Method::Policy));
                let basis =
                    Polynomial::new(d, degrees)?.scaled(&region.center(), &region.scales())?;
                let samples = (6 * basis.count()).max(128);
                Ok((basis.into(), samples))
            }
            Self::Gaussian { width } => {
                let typical = sample_rows(problem, 256, 0);
                let kernel = Kernel::for_points(Family::Gaussian, typical.as_ref(), *width)?;
                Ok((kernel.into(), (128 * d).min(1024)))
            }
            Self::Features(values) => {
                let features = Traced::new(values.clone())?;
                check::length("the state of features", features.inputs(), d)?;
                Ok((Basis::Traced(features), (6 * values.outputs()).max(128)))
            }
            Self::Basis { basis, .. } => Ok((basis.clone(), 512)),
        }
    }

    pub(super) fn ridge(&self) -> f64 {
        match self {
            Self::Polynomial { .. } | Self::Features(_) => 1e-12,
            Self::Gaussian { .. } => 1e-8,
            Self::Basis { ridge, .. } => *ridge,
        }
    }
}

/// A fit, which beyond the region's box goes on linearly along the rays from a centre.
///
/// Paths leave the region, where a polynomial would explode. Linear functions stay exact.
#[derive(Clone, Debug)]
pub(super) struct Fitted {
    expansion: Expansion,
    /// Whether the field is the fit's gradient.
    differentiate: bool,
    center: Vec<f64>,
    scales: Vec<f64>,
    at_center: Vec<f64>,
    /// What is added to each output.
    shift: Vec<f64>,
}

impl Fitted {
    /// The field is shifted to be exact at an equilibrium within the box, where `at_rest` gives
    /// it. An error there would grow under iteration 6.3 unless the discount is large.
    pub fn new(
        problem: &Problem,
        expansion: Expansion,
        differentiate: bool,
        at_rest: fn(&Linearization) -> &[f64],
    ) -> Result<Self, Error> {
        let (center, scales) = (problem.region().center(), problem.region().scales());
        let mut fitted = Self {
            expansion,
            differentiate,
            center,
            scales,
            at_center: Vec::new(),
            shift: Vec::new(),
        };
        let within =
            |x: &[f64]| (0..x.len()).all(|i| (x[i] - fitted.center[i]).abs() <= fitted.scales[i]);
        if let Some(rest) = problem.linearization().ok().filter(|rest| within(&rest.state)) {
            let found = fitted.inside(&rest.state)?;
            fitted.shift =
                at_rest(rest).iter().zip(found).map(|(exact, found)| exact - found).collect();
        }
        fitted.at_center = fitted.inside(&fitted.center)?;
        Ok(fitted)
    }

    fn inside(&self, x: &[f64]) -> Result<Vec<f64>, Error> {
        let rows =
            MatRef::from_column_major_slice(x, x.len() / self.center.len(), self.center.len());
        let out = if self.differentiate {
            self.expansion.gradients(rows)
        } else {
            self.expansion.predict(rows)
        };
        let mut out = batch::from_rows(out?.as_ref());
        for (row, shift) in out.chunks_mut(rows.nrows()).zip(&self.shift) {
            row.iter_mut().for_each(|entry| *entry += shift);
        }
        Ok(out)
    }

    fn evaluate(&self, x: &[f64]) -> Result<Vec<f64>, Error> {
        let count = x.len() / self.center.len();
        let mut stretches = vec![1.0f64; count];
        for ((row, center), scale) in x.chunks(count).zip(&self.center).zip(&self.scales) {
            for (stretch, x) in stretches.iter_mut().zip(row) {
                *stretch = stretch.max((x - center).abs() / scale);
            }
        }
        let scale_about = |batch: &mut [f64], centers: &[f64], power: i32| {
            for (row, center) in batch.chunks_mut(count).zip(centers) {
                for (entry, stretch) in row.iter_mut().zip(&stretches).filter(|pair| *pair.1 > 1.0)
                {
                    *entry = center + (*entry - center) * stretch.powi(power);
                }
            }
        };
        let mut pulled = x.to_vec();
        scale_about(&mut pulled, &self.center, -1);
        let mut out = self.inside(&pulled)?;
        scale_about(&mut out, &self.at_center, 1);
        Ok(out)
    }
}

/// A vector function of the state.
#[derive(Clone, Debug)]
pub(super) enum Field {
    Traced(Function),
    Fitted(Box<Fitted>),
}

impl Field {
    /// From a batch to a batch.
    pub fn evaluate(&self, problem: &Problem, x: &[f64]) -> Result<Vec<f64>, Error> {
        let (count, mut x) = (x.len() / problem.states(), x.to_vec());
        problem.wrap(&mut x);
        match self {
            Self::Traced(function) => {
                let mut out = vec![0.0; function.outputs() * count];
                function.eval_block(&mut Workspace::default(), count, &[&x], &mut out);
                Ok(out)
            }
            Self::Fitted(fitted) => fitted.evaluate(&x),
        }
    }
}
