//! A Markov chain with payoffs: a process without actions, or one under a fixed policy.

mod classes;
mod forward;
mod mixed;

use core_linalg::check::{self, InputError};
use core_linalg::save::{Format, SaveError};

use crate::span::Span;
use crate::sparse::Csr;
use crate::{Bellman, Error, Model, Objective, Payoffs, Solution, Solver, Transitions};
pub use classes::Class;

/// A Markov chain with a payoff in each state.
#[derive(Clone, Debug)]
pub struct Chain {
    /// A terminal state's row is empty.
    matrix: Csr,
    payoffs: Vec<f64>,
    objective: Objective,
}

impl Model<'_> {
    /// The chain that `policy`, an action for each state, makes of this model.
    pub fn chain(&self, policy: &[usize]) -> Result<Chain, Error> {
        self.require_whole()?;
        if let Some(stepped) = self.stepped() {
            return stepped.restricted(&self.policy(policy)?)?.chain(&vec![0; self.states()]);
        }
        let (pairs, policy) = (self.pairs(), self.pairs().policy(policy)?);
        let entries = self.policy_entries() as f64;
        check::range(
            "the chain's number of transitions",
            entries,
            self.policies_fit(),
            "at most 2^28",
        )?;
        check::memory("the chain", 24.0 * entries)?;
        let (mut matrix, mut reader) = (Csr::default(), self.reader());
        matrix.offsets.reserve(policy.len());
        matrix.columns.reserve(entries as usize);
        matrix.weights.reserve(entries as usize);
        for (state, &pair) in policy.iter().enumerate() {
            crate::report_now_and_then("making the chain", state, policy.len())?;
            let row = reader.chosen(state, pair);
            let mass = row.mass();
            row.entries()
                .filter(|&(_, p)| p > 0.0)
                .for_each(|(next, p)| matrix.push(next, p / mass));
            matrix.end_row();
        }
        let payoffs =
            policy.iter().map(|&pair| pairs.objective.orient(pairs.reward(pair))).collect();
        Ok(Chain { matrix, payoffs, objective: pairs.objective })
    }
}

/// How far a caller's chances may sum from one, as single precision may leave them.
const SUM_TOLERANCE: f64 = 1e-5;

/// Requires `chances` to sum to one, and divides them by their sum.
fn checked_chances(name: &str, chances: &mut [f64]) -> Result<(), InputError> {
    if let Some(&chance) =
        chances.iter().find(|chance| !(0.0..=1.0 + SUM_TOLERANCE).contains(*chance))
    {
        return check::range(&format!("a chance in {name}"), chance, false, "from 0 to 1");
    }
    let sum: f64 = chances.iter().sum();
    chances.iter_mut().for_each(|chance| *chance /= sum);
    check::range(&format!("the sum of {name}"), sum, (sum - 1.0).abs() <= SUM_TOLERANCE, "1")
}

/// A caller's distribution over so many states.
pub(crate) fn checked_distribution(
    name: &str,
    given: &[f64],
    states: usize,
) -> Result<Vec<f64>, InputError> {
    check::length(name, given.len(), states)?;
    check::finite_slice(name, given)?;
    let mut chances = given.to_vec();
    checked_chances(name, &mut chances).map(|()| chances)
}

impl Chain {
    const FORMAT: Format = Format { kind: "mdp-chain", version: 1 };

    /// A chain with a row of `transitions` for each state.
    pub fn new(
        transitions: Transitions,
        payoffs: Payoffs,
        terminal: &[usize],
    ) -> Result<Self, Error> {
        check::length("the transitions' rows", transitions.rows(), transitions.states())?;
        let model = Model::from_fn(transitions, |state| (state, 0), payoffs, terminal)?;
        model.chain(&vec![0; model.states()])
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.payoffs.len()
    }

    /// Each state's expected payoff.
    pub fn payoffs(&self) -> &[f64] {
        &self.payoffs
    }

    /// The offsets, next states and probabilities, as in [`Transitions::sparse`]. A terminal
    /// state's row is empty.
    pub fn transitions(&self) -> (&[u32], &[u32], &[f64]) {
        (&self.matrix.offsets, &self.matrix.columns, &self.matrix.weights)
    }

    /// The chain as a model whose one action is 0, to use any [`Solver`] or [`Bellman`] on it.
    pub fn model(&self) -> Result<Model<'_>, Error> {
        let (offsets, next, probabilities) = self.transitions();
        let is_terminal = |&state: &usize| offsets[state] == offsets[state + 1];
        let terminal: Vec<usize> = (0..self.states()).filter(is_terminal).collect();
        let transitions = Transitions::sparse(self.states(), offsets, next, probabilities);
        let payoffs = Payoffs::new(self.objective, &self.payoffs);
        Model::from_fn(transitions, |state| (state, 0), payoffs, &terminal)
    }

    /// The operator Φ of equation 2.1: the expectation of `values` one step on from each state.
    /// A terminal state stays where it is.
    pub fn expectation(&self, values: &[f64]) -> Result<Vec<f64>, Error> {
        check::length("values", values.len(), self.states())?;
        check::finite_slice("values", values)?;
        let expect = |state| match self.matrix.row(state).len() {
            0 => values[state],
            _ => self.matrix.dot(state, values),
        };
        let expected: Vec<f64> = (0..self.states()).map(expect).collect();
        if Span::of(&expected).size().is_finite() { Ok(expected) } else { Err(Error::Overflow) }
    }

    /// The discounted sum of payoffs (I − αΦ)⁻¹f of equation 2.5, by the default [`Solver`].
    pub fn evaluate(&self, discount: f64) -> Result<Solution, Error> {
        Solver::default().solve(&self.model()?, discount)
    }

    /// The first `terms` terms of the series 2.6.
    pub fn series(&self, discount: f64, terms: usize) -> Result<Vec<f64>, Error> {
        let model = self.model()?;
        let bellman = Bellman::new(&model, discount)?;
        (0..terms).try_fold(vec![0.0; self.states()], |sum, term| {
            core_linalg::progress::report("summing", term, Some(terms))?;
            Ok(bellman.apply(&sum)?.values)
        })
    }

    core_linalg::saved!(Error);

    /// The chain in a versioned, checksummed format.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        Ok(Self::FORMAT.to_bytes(&(&self.matrix, &self.payoffs, self.objective))?)
    }

    /// Reads what [`Chain::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (matrix, payoffs, objective) = Self::FORMAT.from_bytes(bytes)?;
        let chain = Self { matrix, payoffs, objective };
        let offsets = check::length("the offsets", chain.matrix.offsets.len(), chain.states() + 1);
        offsets.map_err(SaveError::damaged)?;
        chain.model().map_err(SaveError::damaged)?;
        check::finite_slice("the payoffs", &chain.payoffs).map_err(SaveError::damaged)?;
        if chain.matrix.weights.contains(&0.0) {
            return Err(SaveError::damaged("it lists a transition that cannot happen").into());
        }
        Ok(chain)
    }
}
