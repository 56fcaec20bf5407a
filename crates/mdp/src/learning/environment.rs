//! A finite process that can only be tried.

use std::borrow::Cow;

use core_linalg::check;
use core_linalg::random::Stream;

use crate::model::Row;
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
    #[inline(always)]
    pub fn state(&mut self) -> Result<usize, Error> {
        let state = self.state.map_or_else(|| self.environment.reset(&mut self.stream), Ok)?;
        self.state = Some(state);
        self.checked(state)
    }

    #[inline(always)]
    pub fn step(&mut self, action: usize) -> Result<Transition, Error> {
        let step = self.environment.step(action, &mut self.stream)?;
        if !step.payoff.is_finite() {
            check::range("the environment's payoff", step.payoff, false, "finite")?;
        }
        self.state = (!step.terminated && !step.truncated).then_some(step.next);
        self.checked(step.next).map(|_| step)
    }

    #[inline(always)]
    fn checked(&self, state: usize) -> Result<usize, Error> {
        if state >= self.states {
            check::range(
                "the environment's state",
                state as isize as f64,
                false,
                "below its number of states",
            )?;
        }
        Ok(state)
    }
}

impl Model<'_> {
    /// An episode's length at which a discount of 0.95 has faded, and every state is often a start.
    pub const USUAL_EPISODE_LENGTH: usize = 100;

    /// The model as an environment. Each episode starts in a random state that is not terminal,
    /// and lasts at most `episode_length` steps.
    pub fn environment(&self, episode_length: usize) -> Result<impl Environment, Error> {
        check::at_least("episode_length", episode_length, 1)?;
        let starts: Vec<usize> =
            (0..self.states()).filter(|&state| !self.pairs().is_terminal(state)).collect();
        check::at_least("the number of states that are not terminal", starts.len(), 1)?;
        Ok(Trials {
            model: self.listed()?,
            state: starts[0],
            starts,
            peaks: vec![],
            episode_length,
            steps: 0,
        })
    }
}

struct Trials<'m> {
    model: Cow<'m, Model<'m>>,
    starts: Vec<usize>,
    /// The greatest probability in each long row that has been used.
    peaks: Vec<f64>,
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
        let (pairs, mut reader) = (self.model.pairs(), self.model.reader());
        let pair = pairs.find(self.state, action)?;
        let row = reader.chosen(self.state, pair);
        self.state = match row.len() {
            0 => self.state,
            1..=16 => by_scanning(row, stream),
            _ => {
                self.peaks.resize(pairs.len(), 0.0);
                by_rejection(row, &mut self.peaks[pair as usize], stream)
            }
        };
        self.steps += 1;
        Ok(Transition {
            next: self.state,
            payoff: pairs.objective.orient(pairs.reward(pair)),
            terminated: pairs.is_terminal(self.state),
            truncated: self.steps >= self.episode_length,
        })
    }
}

/// Draws a next state. Counting the partial sums that a draw passes takes no branch.
#[inline(always)]
fn by_scanning(row: Row, stream: &mut Stream) -> usize {
    let drawn = stream.uniform() * row.probabilities.iter().sum::<f64>();
    let count =
        |(sum, passed): (f64, usize), p: &f64| (sum + p, passed + usize::from(sum + p <= drawn));
    row.next[row.probabilities.iter().fold((0.0, 0), count).1.min(row.len() - 1)] as usize
}

/// Draws a next state from a long row, of which it reads little unless the row has a tall `peak`.
fn by_rejection(row: Row, peak: &mut f64, stream: &mut Stream) -> usize {
    if *peak == 0.0 {
        *peak = crate::span::Span::of(row.probabilities).high;
    }
    if *peak > 0.2 {
        return by_scanning(row, stream);
    }
    loop {
        let k = stream.below(row.len());
        if stream.uniform() * *peak < row.probabilities[k] {
            return row.next[k] as usize;
        }
    }
}
