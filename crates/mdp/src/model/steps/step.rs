//! A step as the user wrote it, and the faults that it can have.

use std::fmt;

use core_linalg::check::{self, InputError};
use core_linalg::trace::{Expr, Function, TraceError};
use serde::{Deserialize, Serialize};

use super::lattice::Lattice;
use crate::checks::check_states;
use crate::model::{Objective, Row, check_count};
use crate::ranks::Share;
use crate::{Error, PairFault};

/// The sizes of the coordinates of a state, an action and an event. Each counts from zero.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the summary says it")]
pub struct Sizes {
    pub states: Vec<usize>,
    pub actions: Vec<usize>,
    pub events: Vec<usize>,
}

impl Sizes {
    /// A model without choices has no coordinates of actions, and one without chance none of events.
    pub fn new(states: &[usize], actions: &[usize], events: &[usize]) -> Self {
        Self { states: states.into(), actions: actions.into(), events: events.into() }
    }

    /// Requires sizes that a model can have.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), InputError> {
        check::not_empty("states", self.states.len())?;
        let count =
            |sizes: &[usize]| sizes.iter().fold(1, |all: usize, &size| all.saturating_mul(size));
        let (states, actions) = (count(&self.states), count(&self.actions));
        check::at_least("the number of states", states, 1)?;
        check_size("actions", actions)?;
        check_size("events", count(&self.events))?;
        // A trace numbers the pairs in floating point, which is exact up to 2^53.
        let pairs = states as f64 * actions as f64;
        check::range(
            "the number of states times that of actions",
            pairs,
            pairs <= 2f64.powi(53),
            "at most 2^53",
        )
    }
}

fn check_size(name: &str, count: usize) -> Result<(), InputError> {
    check_count(&format!("the number of {name}"), count)?;
    check::memory(&format!("the number of {name}"), 160.0 * count as f64)
}

/// One step of a process: the next state, the payoff and the chance of the event, as arithmetic on
/// the coordinates of the state, the action and the event.
///
/// States and actions are numbered with their last coordinate running fastest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub(super) sizes: Sizes,
    /// Of the state, the action, the event and perhaps the period.
    function: Function,
    pub(super) terminal: Vec<usize>,
    /// The states that count here. All other numbers of states and pairs are from the first of them.
    #[serde(skip)]
    pub(super) share: Share,
}

/// The next state, the payoff and the chance.
pub(super) type Outcome = (Vec<Expr>, Expr, Expr);

fn outputs<N: IntoIterator<Item = Expr>>((next, payoff, chance): (N, Expr, Expr)) -> Vec<Expr> {
    next.into_iter().chain([payoff, chance]).collect()
}

impl Step {
    /// Traces `step(state, action, event)`.
    pub fn new<N: IntoIterator<Item = Expr>>(
        sizes: Sizes,
        step: impl FnOnce(&[Expr], &[Expr], &[Expr]) -> (N, Expr, Expr),
    ) -> Result<Self, Error> {
        let lengths = [sizes.states.len(), sizes.actions.len(), sizes.events.len()];
        let function = Function::trace(lengths, |[s, a, w]| outputs(step(s, a, w)));
        Self::traced(sizes, function.map_err(InputError::from)?)
    }

    /// Traces `step(state, action, event, period)`, for a finite horizon.
    pub fn by_period<N: IntoIterator<Item = Expr>>(
        sizes: Sizes,
        step: impl FnOnce(&[Expr], &[Expr], &[Expr], Expr) -> (N, Expr, Expr),
    ) -> Result<Self, Error> {
        let lengths = [sizes.states.len(), sizes.actions.len(), sizes.events.len(), 1];
        let function = Function::trace(lengths, |[s, a, w, t]| outputs(step(s, a, w, t[0])));
        Self::traced(sizes, function.map_err(InputError::from)?)
    }

    /// A step that is already traced: a function of the state, the action, the event and perhaps
    /// the period, whose outputs are the next state, the payoff and the chance.
    pub fn traced(sizes: Sizes, function: Function) -> Result<Self, Error> {
        let step = Self { sizes, function, terminal: vec![], share: Share::default() };
        step.check()?;
        Ok(step)
    }

    /// Makes the states with these numbers terminal: their value is zero, and their steps are ignored.
    pub fn terminal(self, states: &[usize]) -> Self {
        Self { terminal: states.into(), ..self }
    }

    pub(super) fn check(&self) -> Result<(), InputError> {
        self.sizes.check()?;
        let Sizes { states, actions, events } = &self.sizes;
        let (given, wanted) =
            (self.function.arguments(), [states.len(), actions.len(), events.len(), 1]);
        if given != wanted && given != &wanted[..3] {
            return Err(
                TraceError::Misuse(format!("arguments of lengths {given:?} for a step")).into()
            );
        }
        check::length("the next state", self.function.outputs().saturating_sub(2), states.len())?;
        check_states("terminal", &self.terminal, states.iter().product())
    }

    /// Requires no more states than one process can hold.
    pub(super) fn check_share(&self) -> Result<(), InputError> {
        check_size("states", self.states().count().max(1))
    }

    pub(super) fn takes_period(&self) -> bool {
        self.function.arguments().len() == 4
    }

    pub(super) fn states(&self) -> Lattice {
        Lattice { run: self.share.own(), ..Lattice::whole(&self.sizes.states) }
    }

    pub(super) fn pairs(&self) -> Lattice {
        let actions = self.actions().count();
        let run = self.share.own().map(|own| own.start * actions..own.end * actions);
        Lattice { run, ..Lattice::whole(&self.pair_sizes()) }
    }

    /// The terminal states among [`Step::states`].
    pub(super) fn own_terminal(&self) -> Vec<usize> {
        let (first, count) = (self.share.first(), self.states().count());
        let numbers = self.terminal.iter().map(|state| state.wrapping_sub(first));
        numbers.filter(|&state| state < count).collect()
    }

    pub(super) fn actions(&self) -> Lattice {
        Lattice::whole(&self.sizes.actions)
    }

    pub(super) fn events(&self) -> Lattice {
        Lattice::whole(&self.sizes.events)
    }

    /// The sizes of a state's coordinates and then an action's.
    pub(super) fn pair_sizes(&self) -> Vec<usize> {
        [&self.sizes.states[..], &self.sizes.actions].concat()
    }

    /// A function of the state, the action, the event and the period, made from the step's outcome.
    pub(super) fn derive(
        &self,
        make: impl FnOnce(Outcome) -> Vec<Expr>,
    ) -> Result<Function, TraceError> {
        let lengths = self.function.arguments();
        Function::trace([lengths[0], lengths[1], lengths[2], 1], |arguments| {
            let mut next = self.function.call(&arguments[..lengths.len()]);
            let rest = next.split_off(lengths[0]);
            make((next, rest[0], rest[1]))
        })
    }

    /// The first fault in `state`, found by taking each of its steps in turn.
    pub(super) fn fault(&self, objective: Objective, state: usize, period: usize) -> Option<Error> {
        let place = |action, event| StepPlace {
            state: self.states().point(state),
            action,
            event,
            period: self.takes_period().then_some(period),
        };
        let (actions, events, mut has_action) = (self.actions(), self.events(), false);
        for action in (0..actions.count()).map(|action| actions.point(action)) {
            let outcome = |event| {
                let point =
                    [self.states().point(state), action.clone(), events.point(event), vec![period]];
                let point =
                    point.map(|part| part.into_iter().map(|k| k as f64).collect::<Vec<_>>());
                self.function
                    .at(&point.each_ref().map(Vec::as_slice)[..self.function.arguments().len()])
            };
            let outcomes: Vec<Vec<f64>> = (0..events.count()).map(outcome).collect();
            let end = self.sizes.states.len();
            let forbids = |outcome: &Vec<f64>| objective.orient(outcome[end]) == f64::NEG_INFINITY;
            let possible = outcomes.iter().filter(|outcome| outcome[end + 1] != 0.0);
            let expected: f64 = possible.map(|outcome| outcome[end + 1] * outcome[end]).sum();
            if outcomes.iter().all(forbids) || objective.orient(expected) == f64::NEG_INFINITY {
                continue;
            }
            has_action = true;
            let mass: f64 = outcomes.iter().map(|outcome| outcome[end + 1]).sum();
            let faults = outcomes.iter().map(|outcome| self.outcome_fault(objective, outcome));
            let fault = faults.enumerate().find_map(|(event, fault)| Some((Some(event), fault?)));
            let sum = (!Row::is_one(mass, events.count())).then_some((None, PairFault::Sum(mass)));
            if let Some((event, fault)) = fault.or(sum) {
                let place = place(Some(action), event.map(|event| events.point(event)));
                return Some(Error::Step { place: Box::new(place), fault });
            }
        }
        (!has_action)
            .then(|| Error::Step { place: Box::new(place(None, None)), fault: PairFault::NoAction })
    }

    fn outcome_fault(&self, objective: Objective, outcome: &[f64]) -> Option<PairFault> {
        let (next, &[payoff, chance]) = outcome.split_last_chunk()?;
        if !(0.0..f64::INFINITY).contains(&chance) {
            return Some(PairFault::Chance(chance));
        }
        let stray = |(axis, (&value, &size)): (usize, (&f64, &usize))| {
            let is_index = value.fract() == 0.0 && (0.0..size as f64).contains(&value);
            (!is_index).then_some(PairFault::Coordinate { axis, value, size })
        };
        let is_payoff = objective.orient(payoff) < f64::INFINITY;
        let unpaid = (!is_payoff).then(|| objective.fault(payoff));
        next.iter()
            .zip(&self.sizes.states)
            .enumerate()
            .find_map(stray)
            .or(unpaid)
            .filter(|_| chance > 0.0)
    }
}

/// Where a [`Step`] has a fault, by coordinates.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub struct StepPlace {
    pub state: Vec<usize>,
    pub action: Option<Vec<usize>>,
    pub event: Option<Vec<usize>>,
    pub period: Option<usize>,
}

impl fmt::Display for StepPlace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.period.iter().try_for_each(|period| write!(f, "in period {period}, "))?;
        write!(f, "state {:?}", self.state)?;
        self.action.iter().try_for_each(|action| write!(f, ", action {action:?}"))?;
        self.event.iter().try_for_each(|event| write!(f, ", event {event:?}"))
    }
}
