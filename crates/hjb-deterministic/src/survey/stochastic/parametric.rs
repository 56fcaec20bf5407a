//! The best member of a family of laws, by the stochastic maximum principle (5.4 to 5.8).

use core_linalg::check::{self, InputError};
use core_linalg::optimize::Lbfgs;
use core_linalg::parallel;
use core_linalg::random::derive;
use core_linalg::trace::Function;
use faer::Mat;

use super::objective::Objective;
use crate::batch;
use crate::evidence::course::BLOCK;
use crate::local::frame::Frame;
use crate::{Error, Problem};

/// How the parameters may depend on time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// One `θ` for all times, which makes a stationary law for the whole region.
    Constant,
    /// A deterministic `θ(t)`, as in equation 5.5. It is meant for a region of one state.
    Varying,
}

/// Minimises the expected cost from the region over the parameters `θ` of laws `a(x, θ)`.
///
/// The gradient is that of equation 5.8, from the adjoint along each simulated path. The step is
/// chosen on the cost itself, by L-BFGS, with the noise held fixed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParametricSolver {
    /// The default is [`Schedule::Constant`].
    pub schedule: Schedule,
    /// The paths that the expectation is taken over, in multiples of 64. The default is 1024.
    pub paths: usize,
    /// Where the cost is cut off. By default, where the discount reaches 10⁻⁴ or, without noise,
    /// where optimal paths have long settled.
    pub horizon: Option<f64>,
    /// The time steps. By default, ten for the optimal loop's fastest time constant, and more if the
    /// family's loop turns out faster.
    pub steps: Option<usize>,
    /// The relative fall of the cost in three iterations that ends the search. The default is 10⁻⁶.
    pub tolerance: f64,
    /// The default is 200.
    pub max_iterations: usize,
    /// The seed of the initial states and the noise.
    pub seed: u64,
}

impl Default for ParametricSolver {
    fn default() -> Self {
        let schedule = Schedule::Constant;
        Self {
            schedule,
            paths: 1024,
            horizon: None,
            steps: None,
            tolerance: 1e-6,
            max_iterations: 200,
            seed: 0,
        }
    }
}

/// The parameters found, and what they cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ParametricFeedback {
    /// The time from which each row of `parameters` applies.
    pub times: Vec<f64>,
    /// One row, or one for each time step.
    pub parameters: Mat<f64>,
    /// The mean cost up to the horizon, on fresh initial states and noise.
    pub cost: f64,
    /// The standard error of that mean.
    pub standard_error: f64,
    /// The cost on the training paths, at the start and after each iteration.
    pub history: Vec<f64>,
}

/// Steps this coarse can make a law that is too fast for them look cheap.
const TOO_COARSE: f64 = 1.0;
/// Steps this coarse are refined, unless the caller chose them.
const COARSE: f64 = 0.3;
/// The default horizon ends where the discount has fallen this many times.
const LAST_DISCOUNT: f64 = 1e4;
/// Without noise, or without a discount, it ends after this many of the slowest time constant.
const TIME_CONSTANTS: f64 = 20.0;
/// The default steps in the fastest time constant, and the least in all.
const STEPS_PER_TIME_CONSTANT: f64 = 10.0;
const LEAST_STEPS: usize = 50;
/// The most times that the default steps are quartered.
const REFINEMENTS: usize = 3;

impl ParametricSolver {
    fn check(
        &self,
        problem: &Problem,
        family: &Function,
        parameters: &[f64],
    ) -> Result<(), InputError> {
        check::not_empty("parameters", parameters.len())?;
        check::finite_slice("parameters", parameters)?;
        check::length("the family's list of arguments", family.arguments().len(), 2)?;
        check::length("the family's state", family.arguments()[0], problem.states())?;
        check::length("parameters", parameters.len(), family.arguments()[1])?;
        check::length("the family's result", family.outputs(), problem.controls())?;
        check::at_least("paths", self.paths, 1)?;
        check::at_least("steps", self.steps.unwrap_or(1), 1)?;
        check::positive("horizon", self.horizon.unwrap_or(1.0))?;
        check::non_negative("tolerance", self.tolerance)
    }

    fn check_memory(&self, states: usize, width: usize, steps: usize) -> Result<(), InputError> {
        let rows = if self.schedule == Schedule::Varying { steps } else { 1 };
        let tapes = 2.0 * steps as f64 * (states * BLOCK * parallel::threads(f64::MAX)) as f64;
        let gradients = (self.paths / BLOCK + 50) as f64 * rows as f64 * width as f64;
        check::memory("these steps and paths", 8.0 * (tapes + gradients + self.paths as f64))
    }

    /// Starts from `parameters`, whose law must have a finite cost. `family` maps a state and the
    /// parameters to the controls, which are then clipped to their bounds.
    pub fn solve(
        &self,
        problem: &Problem,
        family: &Function,
        parameters: &[f64],
    ) -> Result<ParametricFeedback, Error> {
        problem.require("the search over a family", &[crate::Feature::Noise])?;
        self.check(problem, family, parameters)?;
        let (frame, rate) = (Frame::new(problem), problem.discount_rate());
        let settling =
            frame.decay.filter(|_| problem.noise().is_none()).map(|decay| TIME_CONSTANTS / decay);
        let fading =
            if rate > 0.0 { LAST_DISCOUNT.ln() / rate } else { TIME_CONSTANTS / frame.slowest };
        let horizon =
            self.horizon.unwrap_or(settling.map_or(fading, |settling| settling.min(fading)));
        let mut steps = self.steps.unwrap_or(
            ((STEPS_PER_TIME_CONSTANT * horizon * frame.fastest).ceil() as usize).max(LEAST_STEPS),
        );
        let mut refinements = if self.steps.is_none() { REFINEMENTS } else { 0 };
        loop {
            self.check_memory(problem.states(), parameters.len(), steps)?;
            let objective = Objective::new(&frame, family, horizon, steps, self.paths)?;
            match self.descend(&objective, parameters) {
                Ok((found, coarseness)) if coarseness < COARSE => return Ok(found),
                Ok(_) | Err(Error::Diverged { .. }) if refinements > 0 => {}
                Ok((found, coarseness)) => {
                    let requirement = "enough to follow the closed loop";
                    check::range(
                        "steps",
                        steps as f64,
                        coarseness < 0.9 * TOO_COARSE,
                        requirement,
                    )?;
                    return Ok(found);
                }
                Err(error) => return Err(error),
            }
            (steps, refinements) = (steps.saturating_mul(4), refinements - 1);
        }
    }

    /// The best parameters, and the coarseness of the steps there.
    fn descend(
        &self,
        objective: &Objective,
        parameters: &[f64],
    ) -> Result<(ParametricFeedback, f64), Error> {
        let spans = match self.schedule {
            Schedule::Constant => vec![objective.weights.iter().sum()],
            Schedule::Varying => objective.weights.clone(),
        };
        // Dividing by the discounted time leaves the mean of the Hamiltonian's gradient, as in 5.8.
        let precondition = |vector: &mut [f64]| {
            for (row, span) in vector.chunks_exact_mut(parameters.len()).zip(&spans) {
                row.iter_mut().for_each(|entry| *entry /= span.max(1e-12 * spans[0]));
            }
        };
        let mut cost = |point: &[f64], gradient: &mut [f64]| match objective
            .evaluate(point, self.seed, gradient)
        {
            Ok(estimate) if estimate.coarseness < TOO_COARSE => Ok(estimate.mean),
            Ok(_) | Err(Error::Diverged { .. }) => Ok(f64::INFINITY),
            Err(error) => Err(error),
        };
        let (mut search, mut history) =
            (Lbfgs::start(parameters.repeat(spans.len()), &mut cost)?, Vec::new());
        if search.value().is_finite() {
            check::finite_slice("the gradient at the first parameters", search.gradient())?;
        }
        let is_converged = loop {
            history.push(search.value());
            let fall = history.iter().rev().nth(3).map(|before| before - search.value());
            if fall.is_some_and(|fall| fall <= self.tolerance * search.value().abs()) {
                break true;
            }
            if history.len() > self.max_iterations {
                break false;
            }
            if !search.step_preconditioned(&mut cost, &precondition)? {
                break true;
            }
        };
        // If the start had no finite cost, evaluate it on the same paths again, to report why.
        let point = search.point();
        let seed = if search.value().is_finite() { derive(self.seed, 1) } else { self.seed };
        let fresh = objective.evaluate(point, seed, &mut point.to_vec())?;
        let last = ParametricFeedback {
            times: (0..spans.len()).map(|k| k as f64 * objective.length).collect(),
            parameters: batch::rows(point, parameters.len()).transpose().to_owned(),
            cost: fresh.mean,
            standard_error: fresh.standard_error,
            history,
        };
        if is_converged {
            Ok((last, fresh.coarseness))
        } else {
            Err(Error::ParametersNotConverged { last: Box::new(last) })
        }
    }
}
