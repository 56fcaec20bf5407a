//! A finite process that can only be tried.

use core_linalg::check;
use core_linalg::random::Stream;

use crate::model::Reader;
use crate::{Error, Model, Objective};

/// What one step of an environment led to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition {
    /// The next state.
    pub next: usize,
    /// The reward or the cost.
    pub payoff: f64,
    /// Whether the process has ended, so that nothing more accrues.
    pub terminated: bool,
    /// Whether the episode was cut off, though the process could go on.
    pub truncated: bool,
}

/// A process with finitely many states and actions, whose transitions are learned by trial.
pub trait Environment {
    /// The number of states.
    fn states(&self) -> usize;

    /// The actions that `state` allows.
    fn actions(&self, state: usize) -> Vec<usize>;

    /// Whether payoffs are rewards or costs.
    fn objective(&self) -> Objective;

    /// Begins an episode, and returns its first state.
    fn reset(&mut self, stream: &mut Stream) -> Result<usize, Error>;

    /// Takes an action in the present state.
    fn step(&mut self, action: usize, stream: &mut Stream) -> Result<Transition, Error>;
}

/// Runs episode after episode, and checks what the environment says.
pub(super) struct Episodes<'e> {
    environment: &'e mut dyn Environment,
    states: usize,
    state: Option<usize>,
    stream: Stream,
}

impl<'e> Episodes<'e> {
    pub fn new(environment: &'e mut dyn Environment, seed: u64) -> Self {
        Self {
            states: environment.states(),
            environment,
            state: None,
            stream: Stream::new(seed, 0),
        }
    }

    /// The present state, after a reset if the last episode is over.
    pub fn state(&mut self) -> Result<usize, Error> {
        let state = self.state.map_or_else(|| self.environment.reset(&mut self.stream), Ok)?;
        self.state = Some(state);
        self.checked(state)
    }

    pub fn step(&mut self, action: usize) -> Result<Transition, Error> {
        let step = self.environment.step(action, &mut self.stream)?;
        check::range("the environment's payoff", step.payoff, step.payoff.is_finite(), "finite")?;
        self.state = (!step.terminated && !step.truncated).then_some(step.next);
        self.checked(step.next).map(|_| step)
    }

    fn checked(&self, state: usize) -> Result<usize, Error> {
        check::range(
            "the environment's state",
            state as f64,
            state < self.states,
            "below its number of states",
        )?;
        Ok(state)
    }
}

impl Model<'_> {
    /// The model as an environment. Each episode starts in a random state that is not terminal,
    /// and lasts at most `episode_length` steps.
    pub fn environment(&self, episode_length: usize) -> Result<impl Environment, Error> {
        check::at_least("episode_length", episode_length, 1)?;
        let starts: Vec<usize> =
            (0..self.states()).filter(|&state| !self.pairs().is_terminal(state)).collect();
        check::at_least("the number of states that are not terminal", starts.len(), 1)?;
        Ok(Trials {
            model: self,
            reader: self.reader(),
            state: starts[0],
            starts,
            episode_length,
            steps: 0,
        })
    }
}

struct Trials<'m> {
    model: &'m Model<'m>,
    reader: Reader<'m>,
    starts: Vec<usize>,
    episode_length: usize,
    state: usize,
    steps: usize,
}

impl Environment for Trials<'_> {
    fn states(&self) -> usize {
        self.model.states()
    }

    fn actions(&self, state: usize) -> Vec<usize> {
        self.model.actions(state).collect()
    }

    fn objective(&self) -> Objective {
        self.model.objective()
    }

    fn reset(&mut self, stream: &mut Stream) -> Result<usize, Error> {
        (self.state, self.steps) = (self.starts[stream.below(self.starts.len())], 0);
        Ok(self.state)
    }

    fn step(&mut self, action: usize, stream: &mut Stream) -> Result<Transition, Error> {
        let pairs = self.model.pairs();
        let pair = pairs.find(self.state, action)?;
        let row = self.reader.chosen(self.state, pair);
        let mut left = stream.uniform() * row.mass();
        for (next, p) in row.entries().filter(|&(_, p)| p > 0.0) {
            (self.state, left) = (next, left - p);
            if left < 0.0 {
                break;
            }
        }
        self.steps += 1;
        Ok(Transition {
            next: self.state,
            payoff: pairs.objective.orient(pairs.reward(pair)),
            terminated: pairs.is_terminal(self.state),
            truncated: self.steps >= self.episode_length,
        })
    }
}
