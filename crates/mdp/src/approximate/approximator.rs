//! The spaces in which values are fitted.

use core_linalg::check::{self, InputError};
use core_linalg::kernel::{Basis, Data, Expansion, Family, Kernel, Polynomial, Ridge};
use core_linalg::save::Format;
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::paths::Sample;
use super::{column, rows};
use crate::Error;
use crate::span::Span;

/// The kernel's width, relative to the spread of the states, where no fit chooses it.
const WIDTH: f64 = 0.5;

/// The kernel's penalty in that case.
const PENALTY: f64 = 1e-4;

/// A space of functions of the state. The first two adapt to the states' units.
#[derive(Clone, Debug)]
pub enum Approximator {
    /// The parametric form 2.7: polynomials up to this total degree.
    Polynomial {
        /// The greatest total degree.
        degree: u32,
    },
    /// The kernel form 2.11, with a Matérn 5/2 kernel and a constant.
    Kernel {
        /// The most centres, which are spread over the states. Each state is one if they are fewer.
        centers: usize,
    },
    /// Any basis and penalty, used as given.
    Custom(Ridge),
}

impl Default for Approximator {
    fn default() -> Self {
        Self::Kernel { centers: 300 }
    }
}

impl Approximator {
    /// The basis and the penalty for these states.
    pub(crate) fn ridge(&self, states: MatRef<f64>) -> Result<Ridge, Error> {
        check::not_empty("states", states.nrows())?;
        check::finite("states", states)?;
        Ok(match *self {
            Self::Polynomial { degree } => {
                check::at_least("degree", degree as usize, 1)?;
                Ridge::new(Polynomial::new(states.ncols(), 1..=degree)?.standardized(states)?, 0.0)
            }
            Self::Kernel { centers } => {
                check::at_least("centers", centers, 1)?;
                let kernel = Kernel::for_points(Family::Matern52, states, WIDTH)?;
                let centers = spread(&kernel, states, centers)?;
                Ridge::new(Basis::Nystrom { kernel, centers }, PENALTY)
            }
            Self::Custom(ref ridge) => ridge.clone(),
        })
    }
}

/// A fitted value function, in the form that is saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ValueFunction(pub Expansion);

impl ValueFunction {
    const FORMAT: Format = Format { kind: "mdp-values", version: 1 };

    core_linalg::saved!(Self::FORMAT, Error, Self::check);

    fn check(&self) -> Result<(), InputError> {
        check::length("the function's outputs", self.0.outputs(), 1)
    }
}

/// Up to `most` distinct rows, each as far as can be from those before it.
fn spread(kernel: &Kernel, states: MatRef<f64>, most: usize) -> Result<Mat<f64>, Error> {
    let scaled = Mat::from_fn(states.nrows(), states.ncols(), |i, j| {
        states[(i, j)] / kernel.length_scale(j)
    });
    let (mut chosen, mut distances) = (vec![0], vec![f64::INFINITY; states.nrows()]);
    let mut squares = vec![0.0; states.nrows()];
    while chosen.len() < most {
        core_linalg::progress::report("choosing centres", chosen.len(), Some(most))?;
        squares.fill(0.0);
        for column in (0..states.ncols()).map(|j| scaled.col_as_slice(j)) {
            let last = column[chosen[chosen.len() - 1]];
            squares
                .iter_mut()
                .zip(column)
                .for_each(|(square, x)| *square += (x - last) * (x - last));
        }
        let mut farthest = (0, 0.0);
        for (i, (distance, &square)) in distances.iter_mut().zip(&squares).enumerate() {
            *distance = if square < *distance { square } else { *distance };
            if *distance > farthest.1 {
                std::hint::cold_path();
                farthest = (i, *distance);
            }
        }
        if farthest.1 == 0.0 {
            break;
        }
        chosen.push(farthest.0);
    }
    Ok(Mat::from_fn(chosen.len(), states.ncols(), |i, j| states[(chosen[i], j)]))
}

/// The box outside which a fit is not trusted. A state beyond it counts as the nearest one within.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Region(Vec<(f64, f64)>);

impl Region {
    fn new(basis: &Basis, states: MatRef<f64>) -> Self {
        // Outside the states a kernel fit tends to a constant, which may attract the policy, and a
        // polynomial of high degree grows too fast.
        let extrapolates = match basis {
            Basis::Kernel(_) | Basis::Nystrom { .. } | Basis::Fourier(_) => false,
            Basis::Polynomial(terms) => {
                terms.exponents().iter().all(|term| term.iter().sum::<u32>() <= 2)
            }
            _ => true,
        };
        let limits = |j| {
            let span = Span::of(&states.col(j).iter().copied().collect::<Vec<f64>>());
            if extrapolates { (f64::MIN, f64::MAX) } else { (span.low, span.high) }
        };
        Self((0..states.ncols()).map(limits).collect())
    }

    pub fn check(&self, inputs: usize) -> Result<(), InputError> {
        check::length("the region", self.0.len(), inputs)?;
        self.0.iter().try_for_each(|&(low, high)| {
            check::range("the region's lower limit", low, low <= high, "at most its upper one")
        })
    }

    pub fn clamp(&self, states: MatRef<f64>) -> Mat<f64> {
        Mat::from_fn(states.nrows(), states.ncols(), |i, j| {
            states[(i, j)].max(self.0[j].0).min(self.0[j].1)
        })
    }
}

/// An approximator's functions φᵢ, the last of which is the constant.
pub(crate) struct Terms {
    pub ridge: Ridge,
    pub region: Region,
    zero: Expansion,
}

impl Terms {
    pub fn new(approximator: &Approximator, states: MatRef<f64>) -> Result<Self, Error> {
        let ridge = approximator.ridge(states)?;
        let some =
            if matches!(ridge.basis, Basis::Kernel(_)) { states } else { states.get(..1, ..) };
        let zero = ridge.fit(&Data::new(some, Mat::zeros(some.nrows(), 1).as_ref()))?;
        let terms = Self { region: Region::new(&ridge.basis, states), ridge, zero };
        check::memory("the approximator", 48.0 * (terms.count() as f64).powi(2))?;
        Ok(terms)
    }

    pub fn count(&self) -> usize {
        self.zero.coefficients().nrows() + 1
    }

    /// The terms at each row of `states`.
    pub fn at(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let (mut design, constant) = (self.zero.design(states)?, f64::from(self.ridge.intercept));
        design.resize_with(states.nrows(), self.count(), |_, _| constant);
        Ok(design)
    }

    /// Φφ: the terms' mean over each run of `draws` next states. After termination they are zero.
    pub(super) fn expected(&self, sample: &Sample, draws: usize) -> Result<Mat<f64>, Error> {
        let (size, count) = (self.zero.inputs(), sample.terminated.len() / draws);
        check::memory("states", 8.0 * count as f64 * self.count() as f64)?;
        let (mut means, block) = (Mat::zeros(count, self.count()), 1024usize.div_ceil(draws));
        let pieces =
            sample.next.chunks(block * draws * size).zip(sample.terminated.chunks(block * draws));
        for (start, (next, terminated)) in (0..).step_by(block).zip(pieces) {
            core_linalg::progress::report("evaluating the features", start, Some(count))?;
            let design = self.at(self.region.clamp(rows(next, size)).as_ref())?;
            for term in 0..self.count() {
                let runs = design.col_as_slice(term).chunks(draws).zip(terminated.chunks(draws));
                for (mean, (values, ended)) in
                    means.col_as_slice_mut(term)[start..].iter_mut().zip(runs)
                {
                    let alive = values
                        .iter()
                        .zip(ended)
                        .map(|(&value, &ended)| if ended { 0.0 } else { value });
                    *mean = alive.sum::<f64>() / draws as f64;
                }
            }
        }
        Ok(means)
    }

    /// The function with a weight on each term.
    pub fn combine(&self, weights: &[f64]) -> Result<Expansion, Error> {
        if !Span::of(weights).size().is_finite() {
            return Err(Error::Overflow);
        }
        let last = self.count() - 1;
        let constant = if self.ridge.intercept { weights[last] } else { 0.0 };
        Ok(self.zero.with_coefficients(column(&weights[..last]).to_owned(), vec![constant])?)
    }
}
