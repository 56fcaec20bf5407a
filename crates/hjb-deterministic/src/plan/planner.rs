//! The planner, and the checks of what it is given.

use std::sync::{Arc, Mutex, PoisonError};

use core_linalg::check::{self, InputError};
use core_linalg::trace::{Expr, Function};
use core_linalg::{parallel, progress};

use super::compiled::Compiled;
use super::path::{Guess, Plan, Start};
use super::search::{FINEST, Search, Work};
use super::status::Status;
use super::transcription::Closure;
use crate::{Error, Horizon, Problem};

/// About the iterations of a plan, and its stages if they are not known, for sharing out the work.
const TYPICAL_ITERATIONS: f64 = 15.0;
const TYPICAL_STAGES: f64 = 50.0;

/// A problem's stages with their derivatives, ready to plan from any start. Clones share them.
#[derive(Clone, Debug)]
pub struct Planner {
    pub(super) compiled: Arc<Compiled>,
    /// Working memory that no thread is using.
    idle: Arc<Mutex<Vec<Work>>>,
    tolerance: f64,
    max_iterations: usize,
    wants_gains: bool,
}

impl Planner {
    /// Traces the problem's stages and their derivatives.
    pub fn new(problem: &Problem) -> Result<Self, Error> {
        let compiled = Arc::new(Compiled::new(problem)?);
        Ok(Self {
            compiled,
            idle: Arc::default(),
            tolerance: 1e-6,
            max_iterations: 1000,
            wants_gains: true,
        })
    }

    /// The relative accuracy of the cost and of the conditions of optimality, from 10⁻¹⁰ to 0.1.
    /// It is 10⁻⁶ by default.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most Newton steps on one mesh, from all first guesses together. It is 1000 by default.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// Skips the work that only the gains need, for a caller that reads none.
    pub(crate) fn without_gains(self) -> Self {
        Self { wants_gains: false, ..self }
    }

    /// Plans for this `length` from each start's time, in place of the problem's horizon, final
    /// cost and final constraints. `final_cost` takes `(x, p)`, and is minimised.
    pub fn window(self, length: f64, final_cost: Option<&Function>) -> Result<Self, Error> {
        let (model, problem) = (Arc::clone(&self.compiled.model), self.problem());
        let (horizon, sizes) = (Horizon::Fixed(length), [problem.states(), problem.parameters()]);
        horizon.check(problem.clock())?;
        let nothing = Function::trace(sizes, |_| [Expr::default()])?;
        let final_cost = final_cost.unwrap_or(&nothing);
        check::length("the arguments of final_cost", final_cost.arguments().len(), 2)?;
        check::length("the state of final_cost", final_cost.arguments()[0], sizes[0])?;
        check::length("the parameters of final_cost", final_cost.arguments()[1], sizes[1])?;
        check::length("the result of final_cost", final_cost.outputs(), 1)?;
        let closure = Closure::Stated(model.ending(final_cost)?);
        let compiled = Compiled::with_ending(model, horizon, closure, Some(&self.compiled))?;
        Ok(Self { compiled: Arc::new(compiled), idle: Arc::default(), ..self })
    }

    /// The problem.
    pub fn problem(&self) -> &Problem {
        self.compiled.problem()
    }

    /// The optimal path from one start. A search that fails is an error that holds its last path.
    pub fn plan(&self, start: Start) -> Result<Plan, Error> {
        let plan = self.plans(&[start])?.swap_remove(0);
        if plan.is_solved() { Ok(plan) } else { Err(failure(plan)) }
    }

    /// The optimal path from each start, on all threads. Each has its own [status](Plan::status).
    pub fn plans(&self, starts: &[Start]) -> Result<Vec<Plan>, Error> {
        let recedes = self.compiled.recedes;
        for (row, start) in starts.iter().enumerate() {
            self.check(start, recedes).map_err(|error| match starts.len() {
                1 => error,
                _ => error.fault.of(format!("{} of row {row}", error.name)),
            })?;
        }
        let (layout, count) = (self.compiled.layout, starts.len() as f64);
        let stages = match (self.compiled.horizon, layout.clock.period()) {
            (Horizon::Fixed(end), Some(period)) => end / period,
            _ => TYPICAL_STAGES,
        };
        let row =
            layout.states * (layout.controls + 2) + layout.controls + layout.multipliers() + 2;
        check::memory("the plans", 8.0 * count * stages * row as f64)?;
        let mut plans = vec![Plan::default(); starts.len()];
        let work = count * TYPICAL_ITERATIONS * stages * self.compiled.work_per_stage();
        parallel::try_for_each(
            starts.iter().zip(&mut plans).enumerate(),
            work,
            |(row, (start, plan))| {
                progress::report("planning", row, Some(starts.len()))?;
                let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
                let mut work = idle().pop().unwrap_or_default();
                let result = self.plan_into(&mut work, *start, recedes, plan);
                idle().push(work);
                result
            },
        )?;
        Ok(plans)
    }

    /// Plans from a start that has been checked.
    pub(super) fn plan_into(
        &self,
        work: &mut Work,
        start: Start,
        recedes: bool,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let Self { tolerance, max_iterations, wants_gains, .. } = *self;
        let span = match self.compiled.horizon {
            Horizon::Fixed(end) if recedes => end,
            Horizon::Fixed(end) => end - start.time,
            _ => f64::NAN,
        };
        Search { compiled: &self.compiled, tolerance, max_iterations, wants_gains }
            .plan(work, start, span, plan)?;
        if !plan.is_solved() {
            plan.names.clone_from(self.problem().names());
        }
        Ok(())
    }

    pub(super) fn check(&self, start: &Start, recedes: bool) -> Result<(), InputError> {
        let is_reachable = (FINEST..=0.1).contains(&self.tolerance);
        check::range("the tolerance", self.tolerance, is_reachable, "from 1e-10 to 0.1")?;
        check::at_least("max_iterations", self.max_iterations, 1)?;
        let (problem, time) = (self.problem(), start.time);
        for (name, values, length) in [
            ("x0", start.state, problem.states()),
            ("parameters", start.parameters, problem.parameters()),
        ] {
            check::length(name, values.len(), length)?;
            check::finite_slice(name, values)?;
        }
        check::range("time", time, time.is_finite(), "finite")?;
        match self.compiled.horizon {
            Horizon::Fixed(end) if !recedes => {
                check::range("time", time, time < end, "before the horizon")?;
                let is_whole = Horizon::Fixed(end - time).check(problem.clock()).is_ok();
                check::range("time", time, is_whole, "a whole number of steps before the horizon")?;
            }
            Horizon::Free { high, .. } => {
                check::range("time", time, time < high, "before the latest horizon")?
            }
            _ => {}
        }
        start.guess.map_or(Ok(()), |guess| self.check_guess(guess))
    }

    fn check_guess(&self, guess: Guess) -> Result<(), InputError> {
        let layout = self.compiled.layout;
        for (name, values, width) in [
            ("the guess's times", guess.times, 1),
            ("the guess's states", guess.states, layout.states),
            ("the guess's controls", guess.controls, layout.controls),
            ("the guess's costates", guess.costates, layout.states),
            ("the guess's multipliers", guess.multipliers, layout.multipliers()),
            ("the guess's final multipliers", guess.final_multipliers, 1),
        ] {
            check::length(name, values.len(), values.len().next_multiple_of(width))?;
            check::finite_slice(name, values)?;
        }
        let earlier = guess.times.windows(2).find(|pair| pair[1] < pair[0]);
        earlier.map_or(Ok(()), |pair| {
            check::range("a time of the guess", pair[1], false, "no earlier than the one before")
        })
    }
}

/// The error for a plan that is not solved.
pub(super) fn failure(plan: Plan) -> Error {
    let last = Box::new(plan);
    match last.status {
        Status::Infeasible { .. } | Status::Unbounded => Error::NoPlan { last },
        _ => Error::PlanNotConverged { last },
    }
}
