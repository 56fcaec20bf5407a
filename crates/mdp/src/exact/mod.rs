//! Exact solution, with bounds that hold in floating point.

mod average;
mod checkpoint;
mod classic;
mod costs;
mod discounted;
mod elimination;
mod evaluation;
mod horizon;
mod levelling;
pub(crate) mod ordering;
mod policy;
mod refinement;
mod scale;
mod search;
mod series;
mod small_gain;
mod stencil;
mod sweep;
mod total;

use core_linalg::check::{self, InputError};

pub use average::AverageSolution;
use checkpoint::Checkpointer;
pub use checkpoint::Checkpoints;
pub(crate) use discounted::Certificate;
use discounted::{StoppingRule, Verdict};

pub use horizon::HorizonSolution;
pub(crate) use sweep::{Evidence, Expiry, Operator};
pub(crate) use total::end_components;

use crate::checks::check_discount;
use crate::{Error, Model};

/// How to solve a discounted problem.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Chooses its steps from the model's behaviour. It alone solves undiscounted problems.
    #[default]
    Auto,
    /// Equation 2.19: repeats the Bellman operator.
    ValueIteration,
    /// Equation 2.18: repeats the Bellman operator on Q-values.
    QIteration,
    /// Equation 2.22: evaluates each greedy policy in full.
    PolicyIteration,
    /// Evaluates each greedy policy by a fixed number of sweeps.
    ModifiedPolicyIteration {
        /// The sweeps under each policy.
        sweeps: usize,
    },
}

impl Method {
    /// The sweeps of modified policy iteration that suit most models.
    pub const USUAL_SWEEPS: usize = 20;
}

/// The settings of the exact solver.
#[derive(Clone, Debug, PartialEq)]
pub struct Solver {
    /// The error allowed in each value, relative both to that state's expected sum of absolute
    /// payoffs and to the largest absolute value. Default 1e-6.
    pub tolerance: f64,
    /// Default [`Method::Auto`].
    pub method: Method,
    /// The Bellman sweeps after which the solver gives up. Default ten million.
    pub max_sweeps: usize,
}

impl Default for Solver {
    fn default() -> Self {
        Self { tolerance: 1e-6, method: Method::Auto, max_sweeps: 10_000_000 }
    }
}

/// Optimal values and a policy, with their evidence.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Solution {
    /// The value of each state.
    pub values: Vec<f64>,
    /// An action for each state. Following it earns within `error_bound` of `values`.
    pub policy: Vec<usize>,
    /// No value is further than this from the optimal one, rounding included.
    pub error_bound: f64,
    /// The Bellman sweeps that were made.
    pub sweeps: usize,
}

impl Solver {
    /// Solves the problem with a discount factor from 0 to 1.
    ///
    /// A discount of 1 asks for the total until termination, over the policies that terminate.
    pub fn solve(&self, model: &Model, discount: f64) -> Result<Solution, Error> {
        self.solve_resumable(model, discount, None, None)
    }

    /// As [`Solver::solve`], from a guess at the values.
    pub fn solve_from(
        &self,
        model: &Model,
        discount: f64,
        start: &[f64],
    ) -> Result<Solution, Error> {
        self.solve_resumable(model, discount, Some(start), None)
    }

    /// As [`Solver::solve`], saving `checkpoints` as it goes. It starts from the newest of those that
    /// is whole, whatever the number of ranks that wrote it, or else from `start`.
    pub fn solve_resumable(
        &self,
        model: &Model,
        discount: f64,
        start: Option<&[f64]>,
        checkpoints: Option<&Checkpoints>,
    ) -> Result<Solution, Error> {
        self.launch(model, Some(discount), start, checkpoints, |operator, start| {
            // If all values are zero, a relative tolerance needs them exactly, so start from zero.
            let is_zero = start.is_some()
                && model.share().all(model.best_rewards()?.iter().all(|&best| best == 0.0));
            self.run(operator, start.filter(|_| !is_zero))
        })
    }

    /// Finds the best long-run payoff per step. The tolerance is relative to the long-run absolute
    /// payoff per step.
    ///
    /// Periodic chains are fine. A model whose gain differs between states is refused.
    pub fn solve_average(&self, model: &Model) -> Result<AverageSolution, Error> {
        self.solve_average_resumable(model, None, None)
    }

    /// As [`Solver::solve_average`], from a guess at the bias.
    pub fn solve_average_from(
        &self,
        model: &Model,
        bias: &[f64],
    ) -> Result<AverageSolution, Error> {
        self.solve_average_resumable(model, Some(bias), None)
    }

    /// As [`Solver::solve_resumable`], for the average.
    pub fn solve_average_resumable(
        &self,
        model: &Model,
        start: Option<&[f64]>,
        checkpoints: Option<&Checkpoints>,
    ) -> Result<AverageSolution, Error> {
        self.launch(model, None, start, checkpoints, |operator, start| {
            let start = if start.is_some() { start } else { total::ordered::bias(self, model)? };
            average::solve(self, operator, start, 0)
        })
    }

    /// Checks the settings, on all ranks, and gives `method` its start. The average has no `discount`.
    fn launch<T>(
        &self,
        model: &Model,
        discount: Option<f64>,
        start: Option<&[f64]>,
        checkpoints: Option<&Checkpoints>,
        method: impl FnOnce(Operator, Option<Vec<f64>>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        model.share().together(|| {
            let operator = Operator::checked(model, discount.unwrap_or(1.0))?;
            self.check(operator.discount)?;
            let start = start.map(|start| model.oriented("start", start)).transpose()?;
            let settings =
                || format!("{:?}", (self, discount, start.is_some(), checkpoints)).into();
            model.share().agree("settings for the solver", settings)?;
            let Some(checkpoints) = checkpoints else { return method(operator, start) };
            let criterion = discount
                .map_or("the average".into(), |discount| format!("a discount of {discount}"));
            let (checkpointer, saved) = Checkpointer::open(checkpoints, model, &criterion)?;
            method(Operator { checkpointer: Some(&checkpointer), ..operator }, saved.or(start))
        })
    }

    fn run(&self, operator: Operator, start: Option<Vec<f64>>) -> Result<Solution, Error> {
        // The methods that go by components need the whole graph, and have no iterate to save.
        let is_search = operator.share().is_split() || operator.checkpointer.is_some();
        match self.method {
            Method::Auto if is_search && operator.discount == 1.0 => {
                let model = &*operator.model.listed_share()?;
                total::costly::solve_or_fail(self, Operator { model, ..operator }, start)
            }
            Method::Auto if operator.discount == 1.0 => {
                total::solve(self, &*operator.model.listed()?, start)
            }
            Method::Auto => self.by_search(operator, start),
            _ => classic::solve(self, operator, start),
        }
    }

    /// The default method, with a discount below 1.
    fn by_search(&self, operator: Operator, start: Option<Vec<f64>>) -> Result<Solution, Error> {
        if start.is_none()
            && let Some(found) =
                total::ordered::discounted(self, operator.model, operator.discount)?
        {
            return Ok(found);
        }
        self.conclude(search::Search::new(operator, start), StoppingRule::new(self, operator.model))
    }

    /// Continues a discounted search until the stopping rule ends it.
    fn conclude(
        &self,
        mut search: search::Search,
        mut rule: StoppingRule,
    ) -> Result<Solution, Error> {
        let operator = search.operator;
        loop {
            let evidence = search.sweep()?;
            match rule.verdict(operator, &evidence, &search.iterate, search.sweeps)? {
                Verdict::Continue(target) => search.advance(&evidence, target)?,
                Verdict::Done(solution) => return Ok(solution),
                Verdict::Sharpen => levelling::sharpen(self, &mut search)?,
                Verdict::Refine(proven) => return refinement::solve(self, search, &proven),
            }
        }
    }

    pub(crate) fn check_limits(&self) -> Result<(), InputError> {
        check::positive("the tolerance", self.tolerance)?;
        check::at_least("max_sweeps", self.max_sweeps, 1)
    }

    pub(crate) fn check(&self, discount: f64) -> Result<(), InputError> {
        self.check_limits()?;
        let is_solvable = discount < 1.0 || self.method == Method::Auto;
        check::range("discount", discount, is_solvable, "below 1 for any method but the default")
    }
}

impl<'m> Operator<'m> {
    pub(crate) fn checked(model: &'m Model<'m>, discount: f64) -> Result<Self, Error> {
        model.require_timeless()?;
        check_discount(discount)?;
        Ok(Self::new(model, discount))
    }
}

impl Model<'_> {
    /// Solves the problem with the default [`Solver`].
    pub fn solve(&self, discount: f64) -> Result<Solution, Error> {
        Solver::default().solve(self, discount)
    }

    /// A caller's values as rewards to go, with zero in terminal states.
    pub(crate) fn oriented(&self, name: &str, values: &[f64]) -> Result<Vec<f64>, InputError> {
        check::length(name, values.len(), self.states())?;
        check::finite_slice(name, values)?;
        let pairs = self.pairs();
        let orient = |(state, &value)| {
            if pairs.is_terminal(state) { 0.0 } else { pairs.objective.orient(value) }
        };
        Ok(values.iter().enumerate().map(orient).collect())
    }
}
