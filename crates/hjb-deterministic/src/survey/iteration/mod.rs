//! The survey's iterations of section 6.1, on a function approximator of your choice.
//!
//! Each iteration solves a linear equation along its characteristics, which are the paths of the
//! present law, from fixed sample states, and fits the approximator to the result. These methods
//! are local: they need a start of finite cost and a smooth value.
//!
//! ```
//! use hjb_deterministic::faer::mat;
//! use hjb_deterministic::iteration::{Iteration, Method};
//! use hjb_deterministic::{Problem, Region};
//!
//! let problem = Problem::builder(Region::between(&[-1.0], &[1.0])?, 1)
//!     .discount_rate(6.0)
//!     .trace(|x, a| [x[0].sin() + a[0]], |x, a| 0.5 * (x[0] * x[0] + a[0] * a[0]))?;
//! let method = Iteration { method: Method::ValueGradient, ..Iteration::default() };
//! let solution = method.solve(&problem)?;
//! assert!(solution.gradient_error < 1e-3);
//! assert!(solution.iterate.control_rows(mat![[0.5]].as_ref())?[(0, 0)] < 0.0);
//! # Ok::<(), hjb_deterministic::Error>(())
//! ```

mod approximator;
mod characteristics;
mod field;
mod gradient_step;
mod iterate;

use core_linalg::kernel::{Ridge, RidgeFactor};
use core_linalg::trace::{self, Function};
use core_linalg::{check, progress, random};
use faer::{Mat, MatRef};

pub use approximator::Approximator;
pub use iterate::{Iterate, Snapshot};

use crate::error::attempt;
use crate::{Error, Problem, Region, batch};
use field::{Field, Fitting};

/// A fixed point whose gradient is further than this from that of its law's cost is no solution.
const SPURIOUS: f64 = 0.5;
/// The states on which that is measured.
const FRESH_STATES: usize = 64;

/// The linear equation that an iteration solves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Equations 6.3 and 7.23, for the value's gradient. It converges when the discount rate is
    /// large beside the closed loop's rates (see [`crate::theorem`]), and often not otherwise.
    ValueGradient,
    /// Policy iteration (6.5 to 6.8), which fits the value and differentiates the fit.
    Policy,
    /// The gradient of equation 6.6: policy iteration that fits the gradient of the law's cost.
    /// It has the fixed point of 6.3, and needs no large discount rate.
    #[default]
    PolicyGradient,
}

/// How the law follows the new gradient.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ControlUpdate {
    /// It minimises the Hamiltonian (6.8).
    #[default]
    Minimize,
    /// It takes one step of steepest descent, with a line search (6.10 to 6.12), projected onto
    /// the bounds. The law is then a second function on the approximator.
    GradientStep,
}

/// The first guess at the value's gradient.
#[derive(Clone, Debug, Default)]
pub enum Start {
    /// That of the problem's linearisation.
    #[default]
    Regulator,
    /// Zero.
    Zero,
    /// A traced function of the state.
    Function(Function),
}

/// The settings of an iteration.
#[derive(Clone, Debug)]
pub struct Iteration {
    /// The equation.
    pub method: Method,
    /// The step on the control.
    pub control_update: ControlUpdate,
    /// The share of the old iterate that is kept, from 0 (the default, as printed) to below 1.
    pub damping: f64,
    /// The first guess.
    pub start: Start,
    /// The functions among which the iterates are sought.
    pub approximator: Approximator,
    /// The number of sample states. By default it suits the approximator.
    pub samples: Option<usize>,
    /// The seed that draws them.
    pub seed: u64,
    /// The relative change of the iterate that ends [`Self::solve`]. The default is `1e-6`.
    pub tolerance: f64,
    /// The default is 200.
    pub max_iterations: usize,
}

impl Default for Iteration {
    fn default() -> Self {
        Self {
            method: Method::default(),
            control_update: ControlUpdate::default(),
            damping: 0.0,
            start: Start::default(),
            approximator: Approximator::default(),
            samples: None,
            seed: 0,
            tolerance: 1e-6,
            max_iterations: 200,
        }
    }
}

/// A fixed point of the iteration, and how well the approximator holds it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IterationSolution {
    /// The fixed point.
    pub iterate: Iterate,
    /// The relative distance, on fresh states, between the iterate's gradient and the gradient of
    /// its law's true cost. It is zero at a solution, and grows where the approximator is too
    /// poor. Above 0.5 the fixed point is refused.
    pub gradient_error: f64,
}

/// An iteration, step by step.
#[derive(Debug)]
pub struct IterationSteps {
    settings: Iteration,
    /// Where the points are drawn.
    region: Region,
    points: Mat<f64>,
    factor: RidgeFactor,
    /// What the last iterate was fitted to.
    targets: Option<Mat<f64>>,
    iterate: Iterate,
}

/// `|new − old| / |new|`, in the root mean square.
fn distance(old: MatRef<f64>, new: MatRef<f64>) -> f64 {
    let difference = (new - old).norm_l2();
    if difference == 0.0 { 0.0 } else { difference / new.norm_l2() }
}

fn sample_rows(region: &Region, count: usize, seed: u64) -> Mat<f64> {
    batch::rows(&region.sample(count, seed), count).to_owned()
}

impl Start {
    fn function(&self, problem: &Problem) -> Result<Function, Error> {
        let d = problem.states();
        Ok(match self {
            Self::Zero => Function::trace([d], |_| vec![0.0.into(); d])?,
            Self::Regulator => {
                let at = problem.linearization()?;
                Function::trace([d], |[x]| {
                    let offset: Vec<_> =
                        x.iter().zip(&at.state).map(|(&x, &rest)| x - rest).collect();
                    let entry =
                        |i| trace::dot(at.curvature.col_as_slice(i), &offset) + at.costate[i];
                    (0..d).map(entry).collect::<Vec<_>>()
                })?
            }
            Self::Function(function) => {
                check::length("the argument list of start", function.arguments().len(), 1)?;
                check::length("the state of start", function.arguments()[0], d)?;
                check::length("the result of start", function.outputs(), d)?;
                function.clone()
            }
        })
    }
}

impl Iteration {
    /// The first iterate, ready to step.
    pub fn steps(&self, problem: &Problem) -> Result<IterationSteps, Error> {
        problem.require("the iterations of section 6", &[])?;
        check::positive("tolerance", self.tolerance)?;
        let damped = (0.0..1.0).contains(&self.damping);
        check::range("damping", self.damping, damped, "at least 0 and below 1")?;
        // Later uses of the linearisation ignore its errors, so a cancellation must surface here.
        attempt(problem.linearization())?;
        let (_, suited) = self.approximator.basis(problem.region(), self.method)?;
        let region = approximator::support(problem, suited)?;
        let (basis, _) = self.approximator.basis(&region, self.method)?;
        let samples = self.samples.unwrap_or(suited);
        check::at_least("samples", samples, 2)?;
        check::memory("the samples", 64.0 * samples as f64 * problem.states() as f64)?;
        let points = sample_rows(&region, samples, self.seed);
        let factor = Ridge::new(basis, self.approximator.ridge()).factor(points.as_ref(), None)?;
        let iterate = Iterate::new(problem, Field::traced(self.start.function(problem)?));
        Ok(IterationSteps {
            settings: self.clone(),
            region,
            points,
            factor,
            targets: None,
            iterate,
        })
    }

    /// Iterates to a fixed point.
    pub fn solve(&self, problem: &Problem) -> Result<IterationSolution, Error> {
        let mut steps = self.steps(problem)?;
        for done in 0..self.max_iterations {
            progress::report("iterating", done, None)?;
            if steps.step()?.change() <= self.tolerance {
                let fresh = sample_rows(&steps.region, FRESH_STATES, random::derive(self.seed, 1));
                let fitted = steps.iterate.gradient_rows(fresh.as_ref())?;
                let actual = characteristics::cost_gradient(&steps.iterate, fresh.as_ref())?;
                let gradient_error = distance(fitted.as_ref(), actual.as_ref());
                if gradient_error > SPURIOUS {
                    let last = Box::new(steps.iterate);
                    return Err(Error::SpuriousFixedPoint { gradient_error, last });
                }
                return Ok(IterationSolution { iterate: steps.iterate, gradient_error });
            }
        }
        Err(Error::IterationNotConverged { last: Box::new(steps.iterate) })
    }
}

impl IterationSteps {
    /// The present iterate.
    pub fn iterate(&self) -> &Iterate {
        &self.iterate
    }

    /// Makes one iteration. After an error the iterate is as it was.
    pub fn step(&mut self) -> Result<&Iterate, Error> {
        let Iteration { method, control_update, damping, .. } = self.settings;
        let (old, points) = (&self.iterate, self.points.as_ref());
        let (problem, old_gradient) = (&old.problem, old.gradient_rows(points)?);
        let mut targets = match method {
            Method::ValueGradient => old.mapped_gradient(points)?,
            Method::Policy => characteristics::cost(old, points)?,
            Method::PolicyGradient => characteristics::cost_gradient(old, points)?,
        };
        // Policy iteration starts from a gradient alone, so its first step has no value to keep.
        let first = (method != Method::Policy).then_some(&old_gradient);
        if let Some(kept) = self.targets.as_ref().or(first) {
            targets = Mat::from_fn(kept.nrows(), kept.ncols(), |s, i| {
                damping * kept[(s, i)] + (1.0 - damping) * targets[(s, i)]
            });
        }
        let features = self.settings.approximator.features();
        let fitting = Fitting { problem, region: &self.region, features };
        let fit = |targets: MatRef<f64>, differentiate, at_rest| {
            fitting.field(self.factor.fit(targets)?, differentiate, at_rest)
        };
        let mut new = Iterate::new(
            problem,
            fit(targets.as_ref(), method == Method::Policy, |rest| &rest.costate)?,
        );
        let gradient = new.gradient_rows(points)?;
        (new.parts.number, new.parts.change) =
            (old.iterations() + 1, distance(old_gradient.as_ref(), gradient.as_ref()));
        if control_update == ControlUpdate::GradientStep {
            let control = old.control_rows(points)?;
            let stepped =
                gradient_step::take(problem, points, control.as_ref(), gradient.as_ref())?;
            new.parts.law = Some(fit(stepped.as_ref(), false, |rest| &rest.control)?);
            new.parts.change =
                new.change().max(distance(control.as_ref(), new.control_rows(points)?.as_ref()));
        }
        (self.targets, self.iterate) = (Some(targets), new);
        Ok(&self.iterate)
    }
}
