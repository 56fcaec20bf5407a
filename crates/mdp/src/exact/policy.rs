//! A policy's own transition matrix, and sweeps under it.

use core_linalg::parallel;

use super::Operator;
use crate::model::{Model, NO_PAIR, Row, block_length, blocks, offsets};
use crate::span::Span;
use crate::sparse::{AHEAD, Csr, prefetch};

/// A compact copy of the rows that a policy chooses, each divided by its sum.
///
/// Rows are padded with zeros to the usual length. Their ends are then predictable, and a change of
/// action seldom needs more room.
#[derive(Default)]
pub(crate) struct PolicyMatrix {
    pub matrix: Csr,
    /// The policy that the matrix is of.
    policy: Vec<u32>,
    /// The length of every row, if they have the same.
    width: Option<usize>,
}

impl PolicyMatrix {
    /// Roughly the entries of a policy's matrix.
    pub fn entries(model: &Model) -> usize {
        model.states() * model.row_length()
    }

    /// Whether every policy's copy is small enough to make.
    pub fn fits(model: &Model) -> bool {
        let most = model.index.entries.min(model.states() * model.index.longest_row);
        Self::entries(model) <= 1 << 28 && most <= 1 << 31
    }

    /// Makes this the matrix of `policy`, rewriting as little as it can.
    pub fn load(&mut self, model: &Model, policy: &[u32]) {
        if self.policy == policy || (!self.policy.is_empty() && self.write(model, policy)) {
            return;
        }
        let (work, usual, longest) =
            (Self::entries(model), model.row_length(), model.index.longest_row);
        let width = if (7..12).contains(&longest) { longest.next_multiple_of(2) } else { longest };
        self.width = (longest <= LONG && 2 * longest <= 3 * usual + 2).then_some(width);
        self.matrix.offsets = if self.width.is_some() {
            offsets(policy.iter().map(|_| width))
        } else {
            let least = if usual <= 8 { usual } else { 0 };
            let lengths = parallel::map(blocks(policy.len(), work), work as f64, |states| {
                let mut reader = model.reader();
                let length = |state| match reader.chosen(state, policy[state]) {
                    row if row.len() <= LONG => row.len().max(least),
                    row => significant(row).count(),
                };
                states.map(length).collect::<Vec<usize>>()
            });
            offsets(lengths.into_iter().flatten())
        };
        let entries = self.matrix.offsets[policy.len()] as usize;
        if entries > self.matrix.columns.capacity() {
            // Fresh zeros cost nothing until the threads write them. The excess is for later policies.
            let room = entries + entries / 8;
            (self.matrix.columns, self.matrix.weights) = (vec![0; room], vec![0.0; room]);
        }
        self.matrix.columns.resize(entries, 0);
        self.matrix.weights.resize(entries, 0.0);
        self.policy = policy.iter().map(|pair| !pair).collect();
        self.write(model, policy);
    }

    /// This matrix, if it is that of `policy`.
    pub fn of(&self, policy: &[u32]) -> Option<&Self> {
        (self.policy == policy).then_some(self)
    }

    /// Sets `image` to `rewards` plus `discount` times the product with `values`, from row `first`.
    pub fn sweep(
        &self,
        first: usize,
        rewards: &[f64],
        discount: f64,
        values: &[f64],
        image: &mut [f64],
    ) {
        let sweep = match self.width {
            Some(1) => Self::sweep_even::<1>,
            Some(2) => Self::sweep_even::<2>,
            Some(3) => Self::sweep_even::<3>,
            Some(4) => Self::sweep_even::<4>,
            Some(5) => Self::sweep_even::<5>,
            Some(6) => Self::sweep_even::<6>,
            Some(8) => Self::sweep_even::<8>,
            Some(10) => Self::sweep_even::<10>,
            Some(12) => Self::sweep_even::<12>,
            _ => {
                for (state, (image, reward)) in (first..).zip(image.iter_mut().zip(rewards)) {
                    *image = reward + discount * self.matrix.dot(state, values);
                }
                return;
            }
        };
        sweep(self, first, rewards, discount, values, image);
    }

    fn sweep_even<const WIDTH: usize>(
        &self,
        first: usize,
        rewards: &[f64],
        discount: f64,
        values: &[f64],
        image: &mut [f64],
    ) {
        let columns = self.matrix.columns[first * WIDTH..].as_chunks::<WIDTH>().0;
        let weights = self.matrix.weights[first * WIDTH..].as_chunks::<WIDTH>().0;
        for ((image, reward), (columns, weights)) in
            image.iter_mut().zip(rewards).zip(columns.iter().zip(weights))
        {
            if WIDTH > 4 {
                // The scattered reads of the values crowd out the hardware's own fetching.
                prefetch(columns, 320);
                prefetch(weights, 320);
                prefetch(weights, 328);
            }
            let term = |k: usize| weights[k] * values[columns[k] as usize];
            *image = reward + discount * (1..WIDTH).fold(term(0), |sum, k| sum + term(k));
        }
    }

    /// Rewrites the rows whose action has changed. Fails if one of them needs more room.
    fn write(&mut self, model: &Model, policy: &[u32]) -> bool {
        let Self { matrix: Csr { offsets, columns, weights }, policy: held, .. } = self;
        let changed = policy.iter().zip(&*held).filter(|(new, old)| new != old).count();
        let work = (policy.len() + changed * (10 + 2 * model.row_length())) as f64;
        let mut rest = (&mut columns[..], &mut weights[..]);
        let tasks = blocks(policy.len(), Self::entries(model)).filter_map(|states| {
            let length = (offsets[states.end] - offsets[states.start]) as usize;
            Some((states, rest.0.split_off_mut(..length)?, rest.1.split_off_mut(..length)?))
        });
        let written = parallel::try_for_each(tasks, work, |(states, columns, weights)| {
            let (mut reader, base) = (model.reader(), offsets[states.start]);
            let changed: Vec<usize> =
                states.filter(|&state| policy[state] != held[state]).collect();
            for (k, &state) in changed.iter().enumerate() {
                if let Some(&later) = changed.get(k + AHEAD) {
                    reader.stored.fetch(policy[later] as usize);
                }
                let room = (offsets[state] - base) as usize..(offsets[state + 1] - base) as usize;
                copy(
                    reader.chosen(state, policy[state]),
                    state,
                    &mut columns[room.clone()],
                    &mut weights[room],
                )?;
            }
            Ok::<_, ()>(())
        });
        held.copy_from_slice(policy);
        written.is_ok()
    }
}

/// Rows longer than this lose their negligible entries.
const LONG: usize = 64;

/// Leaving out less than rounding loses anyway thins the rows of a discretised Gaussian.
fn significant(row: Row) -> impl Iterator<Item = (usize, f64)> {
    let negligible = 0.1 * f64::EPSILON / row.len() as f64;
    row.entries().filter(move |&(_, p)| p > negligible)
}

/// Fails if the row does not fit.
#[inline(always)]
fn copy(row: Row, state: usize, columns: &mut [u32], weights: &mut [f64]) -> Result<(), ()> {
    let (mut slots, scale) = (columns.iter_mut().zip(weights), row.mass().recip());
    let mut put = |(next, p): (usize, f64)| {
        let (column, weight) = slots.next().ok_or(())?;
        (*column, *weight) = (next as u32, p * scale);
        Ok(())
    };
    if row.len() <= LONG {
        row.entries().try_for_each(&mut put)?
    } else {
        significant(row).try_for_each(&mut put)?
    }
    slots.for_each(|(column, weight)| (*column, *weight) = (state as u32, 0.0));
    Ok(())
}

/// The operator of one policy.
pub(crate) struct PolicyOperator<'p> {
    operator: Operator<'p>,
    policy: &'p [u32],
    rewards: Vec<f64>,
    /// Without a copy, the rows are read from the model.
    copy: Option<&'p PolicyMatrix>,
}

impl<'p> PolicyOperator<'p> {
    pub fn new(operator: Operator<'p>, policy: &'p [u32], copy: Option<&'p PolicyMatrix>) -> Self {
        let rewards = &operator.model.pairs().rewards;
        let reward = |&pair: &u32| rewards.get(pair as usize).map_or(0.0, |r| r + operator.bonus);
        Self { operator, policy, rewards: policy.iter().map(reward).collect(), copy }
    }

    /// Writes the image of `values`, and returns the range of the change.
    pub fn apply(&self, values: &[f64], image: &mut [f64]) -> Span {
        let Operator { model, discount, .. } = self.operator;
        let entries =
            self.copy.map_or(PolicyMatrix::entries(model), |copy| copy.matrix.columns.len());
        let work = entries + 2 * values.len();
        let length = block_length(values.len(), work);
        let sweep = |(block, image): (usize, &mut [f64])| {
            let states = block * length..block * length + image.len();
            let rewards = &self.rewards[states.clone()];
            if let Some(copy) = self.copy {
                copy.sweep(states.start, rewards, discount, values, image);
            } else {
                let mut reader = model.reader();
                for (state, (image, reward)) in states.clone().zip(image.iter_mut().zip(rewards)) {
                    *image = match self.policy[state] {
                        NO_PAIR => 0.0,
                        pair => reward + discount * reader.row(state, pair as usize).expect(values),
                    };
                }
            }
            Span::of_change(&values[states], image)
        };
        if length == values.len() {
            return sweep((0, image));
        }
        // Each sweep moves the values between the cores' caches, so threads pay later than usual.
        let spans = parallel::map(image.chunks_mut(length).enumerate(), 0.3 * work as f64, sweep);
        spans.into_iter().fold(Span::EMPTY, Span::join)
    }
}
