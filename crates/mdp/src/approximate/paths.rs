//! Samples steps and paths of a simulator, in batches.

use std::ops::Range;

use core_linalg::random::Stream;
use core_linalg::{check, parallel, progress};

use super::simulator::{Simulator, Steps};
use crate::Error;
use crate::span::Span;

/// The steps in one call of a simulator.
pub(super) const BATCH: usize = 8192;

/// Sampled steps that are known to be finite.
#[derive(Default)]
pub(super) struct Sample {
    pub next: Vec<f64>,
    pub payoffs: Vec<f64>,
    pub terminated: Vec<bool>,
}

impl Sample {
    /// Replaces the sample by one step from each state.
    pub fn step(
        &mut self,
        simulator: &dyn Simulator,
        states: &[f64],
        actions: &[f64],
        stream: &mut Stream,
    ) -> Result<(), Error> {
        let Self { next, payoffs, terminated } = self;
        let (n, m) = (simulator.state_size(), simulator.action_size());
        next.resize(states.len(), 0.0);
        payoffs.resize(states.len() / n, 0.0);
        terminated.clear();
        terminated.resize(states.len() / n, false);
        simulator.step(states, actions, stream, Steps { next, payoffs, terminated })?;
        let place = |values: &[f64]| {
            let is_suspect = Span::of(values).size() == f64::INFINITY;
            is_suspect.then(|| values.iter().position(|value| !value.is_finite())).flatten()
        };
        match place(payoffs).or_else(|| place(next).map(|place| place / n)) {
            Some(i) => Err(Error::NotFiniteStep {
                state: states[i * n..][..n].into(),
                action: actions[i * m..][..m].into(),
            }),
            None => Ok(()),
        }
    }

    /// `draws` steps from each state, which lie together. A seed always gives the same noise.
    pub fn draw(
        simulator: &dyn Simulator,
        states: &[f64],
        actions: &[f64],
        draws: usize,
        seed: u64,
    ) -> Result<Self, Error> {
        let (n, m) = (simulator.state_size(), simulator.action_size());
        let (count, block) = (states.len() / n, BATCH.div_ceil(draws));
        check::memory("draws", 24.0 * (n + m + 2) as f64 * count as f64 * draws as f64)?;
        let work = simulator.cost() * (count * draws) as f64;
        let pieces = parallel::try_map((0..count).step_by(block), work, |start| {
            progress::report("simulating", start, Some(count))?;
            let repeat = |rows: &[f64], width: usize| -> Vec<f64> {
                let copies = (start..count.min(start + block))
                    .map(|i| rows[i * width..][..width].repeat(draws));
                copies.collect::<Vec<_>>().concat()
            };
            let (mut piece, mut stream) = (Self::default(), Stream::new(seed, start as u64));
            piece
                .step(simulator, &repeat(states, n), &repeat(actions, m), &mut stream)
                .map(|()| piece)
        })?;
        Ok(pieces.into_iter().fold(Self::default(), |mut all, mut piece| {
            all.next.append(&mut piece.next);
            all.payoffs.append(&mut piece.payoffs);
            all.terminated.append(&mut piece.terminated);
            all
        }))
    }
}

/// Paths of a chain without actions, followed side by side.
pub(super) struct Paths<'p> {
    chain: &'p dyn Simulator,
    discount: f64,
    pub stream: Stream,
    sample: Sample,
    /// The paths that have not terminated, and their states.
    pub alive: Vec<usize>,
    pub states: Vec<f64>,
    /// Each path's discounted sum so far: of its payoffs, and of their absolute values.
    pub totals: Vec<f64>,
    pub sizes: Vec<f64>,
    pub steps: usize,
    /// The discount on the next step.
    pub weight: f64,
}

impl<'p> Paths<'p> {
    pub fn new(chain: &'p dyn Simulator, discount: f64, states: Vec<f64>, stream: Stream) -> Self {
        let count = states.len() / chain.state_size();
        let (alive, totals, sizes) = ((0..count).collect(), vec![0.0; count], vec![0.0; count]);
        Self {
            chain,
            discount,
            stream,
            sample: Sample::default(),
            alive,
            states,
            totals,
            sizes,
            steps: 0,
            weight: 1.0,
        }
    }

    /// The positions in `alive` of those of these paths that have not terminated.
    pub fn places(&self, paths: &Range<usize>) -> Range<usize> {
        if self.alive.len() == self.totals.len() {
            return paths.clone();
        }
        let place = |path: usize| self.alive.partition_point(|&other| other < path);
        place(paths.start)..place(paths.end)
    }

    /// The payoffs of the last step, by the paths' places before it.
    pub fn payoffs(&self) -> &[f64] {
        &self.sample.payoffs
    }

    /// Whether the last step is known to have left the paths in these places where they were.
    pub fn are_at_rest(&self, places: Range<usize>) -> bool {
        let (size, before) = (self.chain.state_size(), &self.sample.next);
        let entries = places.start * size..places.end * size;
        let none_ended = before.len() == self.states.len();
        places.is_empty() || (none_ended && before[entries.clone()] == self.states[entries])
    }

    pub fn step(&mut self) -> Result<(), Error> {
        let (size, sample) = (self.chain.state_size(), &mut self.sample);
        sample.step(self.chain, &self.states, &[], &mut self.stream)?;
        let (weight, count) = (self.weight, self.alive.len());
        let add = |total: &mut f64, size: &mut f64, payoff: f64| {
            *total += weight * payoff;
            *size += weight * payoff.abs();
        };
        if count == self.totals.len() {
            let all = self.totals.iter_mut().zip(&mut self.sizes).zip(&sample.payoffs);
            all.for_each(|((total, size), &payoff)| add(total, size, payoff));
        } else {
            for (&path, &payoff) in self.alive.iter().zip(&sample.payoffs) {
                add(&mut self.totals[path], &mut self.sizes[path], payoff);
            }
        }
        std::mem::swap(&mut self.states, &mut sample.next);
        if sample.terminated.iter().fold(false, |any, &ended| any | ended) {
            let mut kept = 0;
            for (i, &ended) in sample.terminated.iter().enumerate() {
                self.alive[kept] = self.alive[i];
                (0..size).for_each(|j| self.states[kept * size + j] = self.states[i * size + j]);
                kept += usize::from(!ended);
            }
            self.alive.truncate(kept);
            self.states.truncate(kept * size);
        }
        (self.weight, self.steps) = (self.weight * self.discount, self.steps + 1);
        Ok(())
    }
}

/// The mean of each run of `draws` values.
pub(super) fn means(values: &[f64], draws: usize) -> Vec<f64> {
    values.chunks(draws).map(|run| run.iter().sum::<f64>() / draws as f64).collect()
}
