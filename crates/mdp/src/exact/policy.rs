//! A policy's own transition matrix, and its operator.

use std::iter::repeat_n;

use core_linalg::parallel;
use core_linalg::simd::Real;

use super::Operator;
use crate::model::{Model, NO_PAIR, Row, block_length, blocks, least_weight, offsets};
use crate::sparse::{AHEAD, Csr};

/// Rows longer than this lose their negligible entries.
const LONG: usize = 64;

/// A compact copy of the rows that a policy chooses, each divided by its sum.
///
/// Each row of `matrix` interleaves those of `LANES` states, and the last state fills any lanes left
/// over. Rows are padded with zeros to the usual length. Their ends are then predictable, and a
/// change of action seldom needs more room.
#[derive(Default)]
pub(super) struct PolicyMatrix<T, const LANES: usize> {
    pub matrix: Csr<T>,
    /// The policy that the matrix is of.
    policy: Vec<u32>,
    /// The length of every row, if they have the same.
    pub width: Option<usize>,
}

impl Model<'_> {
    /// Roughly the entries of a policy's matrix.
    pub(crate) fn policy_entries(&self) -> usize {
        self.states().saturating_mul(self.row_length())
    }

    /// Whether every policy's matrix is small enough to copy.
    pub(crate) fn policies_fit(&self) -> bool {
        let most = self.index.entries.min(self.states() * self.index.longest_row);
        self.policy_entries() <= 1 << 28 && most <= 1 << 31
    }
}

impl<T: Real, const LANES: usize> PolicyMatrix<T, LANES> {
    /// Makes this the matrix of `policy`, rewriting as little as it can. Fails if that is too large.
    pub fn load(&mut self, model: &Model, policy: &[u32]) -> bool {
        if self.policy == policy || (!self.policy.is_empty() && self.write(model, policy)) {
            return true;
        }
        self.policy.clear();
        let Some(offsets) = self.layout(model, policy) else { return false };
        let entries = offsets[offsets.len() - 1] as usize;
        if entries > self.matrix.columns.capacity() {
            // Zeroed pages cost nothing until the threads write them. The extra room is for later
            // policies.
            let room = entries + entries / 8;
            self.matrix = Csr::default();
            (self.matrix.columns, self.matrix.weights) = (vec![0; room], vec![T::ZERO; room]);
        }
        self.matrix.offsets = offsets;
        self.matrix.columns.resize(entries, 0);
        self.matrix.weights.resize(entries, T::ZERO);
        self.policy.extend(policy.iter().map(|pair| !pair));
        self.write(model, policy)
    }

    /// Where each group of states starts, unless padding would take most of the room.
    fn layout(&mut self, model: &Model, policy: &[u32]) -> Option<Vec<u32>> {
        let (usual, longest) = (model.row_length(), model.index.longest_row);
        let (groups, work) = (policy.len().div_ceil(LANES), model.policy_entries());
        if !model.policies_fit() {
            return None;
        }
        self.width = (longest <= LONG && 2 * longest <= 3 * usual + 2).then_some(longest.max(1));
        if let Some(width) = self.width {
            return Some(offsets(repeat_n(width * LANES, groups)));
        }
        let least = if usual <= 8 { usual } else { 0 };
        let pieces = parallel::map(blocks(groups, work), work as f64, |groups| {
            let (mut reader, mut filled) = (model.reader(), 0);
            let mut length = |state: usize| {
                let row = reader.chosen(state, policy[state]);
                let length = if row.len() <= LONG { row.len() } else { Self::kept(row).count() };
                filled += length.max(least);
                length.max(least)
            };
            let members = |group: usize| group * LANES..policy.len().min((group + 1) * LANES);
            let room = |group| LANES * members(group).map(&mut length).max().unwrap_or(0);
            (groups.map(room).collect::<Vec<usize>>(), filled)
        });
        let rooms = || pieces.iter().flat_map(|piece| piece.0.iter().copied());
        let filled: usize = pieces.iter().map(|piece| piece.1).sum();
        (rooms().sum::<usize>() <= (4 * filled + 1024).min(u32::MAX as usize))
            .then(|| offsets(rooms()))
    }

    /// Rewrites the rows whose action has changed. Fails if one of them needs more room.
    fn write(&mut self, model: &Model, policy: &[u32]) -> bool {
        let Self { matrix: Csr { offsets, columns, weights }, policy: held, .. } = self;
        let changed = policy.iter().zip(&*held).filter(|(new, old)| new != old).count();
        let work = (policy.len() + changed * (10 + 2 * model.row_length())) as f64;
        let (mut rest, last) = ((&mut columns[..], &mut weights[..]), policy.len() - 1);
        let tasks = blocks(offsets.len() - 1, model.policy_entries()).filter_map(|groups| {
            let length = (offsets[groups.end] - offsets[groups.start]) as usize;
            Some((groups, rest.0.split_off_mut(..length)?, rest.1.split_off_mut(..length)?))
        });
        let written = parallel::try_for_each(tasks, work, |(groups, columns, weights)| {
            let (mut reader, base) = (model.reader(), offsets[groups.start]);
            let (mut changed, mut count) = (vec![0; groups.len() * LANES], 0);
            for lane in groups.start * LANES..groups.end * LANES {
                changed[count] = lane as u32;
                count += usize::from(policy[lane.min(last)] != held[lane.min(last)]);
            }
            for (k, &lane) in changed[..count].iter().enumerate() {
                if let Some(&later) = changed[..count].get(k + AHEAD) {
                    reader.stored.fetch(policy[last.min(later as usize)] as usize);
                }
                let (lane, state) = (lane as usize, last.min(lane as usize));
                let [start, end] =
                    [0, 1].map(|side| (offsets[lane / LANES + side] - base) as usize);
                let (row, room) = (reader.chosen(state, policy[state]), start..end);
                Self::copy(
                    row,
                    state,
                    lane % LANES,
                    &mut columns[room.clone()],
                    &mut weights[room],
                )?;
            }
            Ok::<_, ()>(())
        });
        held.copy_from_slice(policy);
        written.is_ok()
    }

    /// The entries of a long row, without those whose sum is below the rounding error. That
    /// shortens the rows of a discretised Gaussian.
    fn kept(row: Row) -> impl Iterator<Item = (usize, f64)> {
        let negligible = 0.1 * T::EPSILON / row.len() as f64;
        row.entries().filter(move |&(_, p)| p > negligible)
    }

    /// Writes `row` into one lane of its group. Fails if it does not fit.
    #[inline(always)]
    fn copy(
        row: Row,
        state: usize,
        lane: usize,
        columns: &mut [u32],
        weights: &mut [T],
    ) -> Result<(), ()> {
        let (columns, weights) =
            (columns.as_chunks_mut::<LANES>(), weights.as_chunks_mut::<LANES>());
        let (mut slots, scale) = (columns.0.iter_mut().zip(weights.0), row.mass().recip());
        let mut put = |(next, p): (usize, f64)| {
            let (column, weight) = slots.next().ok_or(())?;
            (column[lane], weight[lane]) = (next as u32, T::of(p * scale + least_weight::<T>()));
            Ok(())
        };
        if row.len() <= LONG {
            row.entries().try_for_each(&mut put)?
        } else {
            Self::kept(row).try_for_each(&mut put)?
        }
        slots.for_each(|(column, weight)| (column[lane], weight[lane]) = (state as u32, T::ZERO));
        Ok(())
    }
}

impl Operator<'_> {
    /// Writes the image of `values` under `policy`. Without a `copy` of its rows, the model's are read.
    pub(crate) fn under(
        &self,
        policy: &[u32],
        copy: Option<&Csr>,
        values: &[f64],
        image: &mut [f64],
    ) {
        self.expect_under(policy, copy, values, image, |reward, expected| {
            reward + self.discount * expected
        });
    }

    /// Writes what `finish` makes of each state's reward and expectation, or zero if it is terminal.
    pub(super) fn expect_under(
        &self,
        policy: &[u32],
        copy: Option<&Csr>,
        values: &[f64],
        image: &mut [f64],
        finish: impl Fn(f64, f64) -> f64 + Sync,
    ) {
        self.expect_from(policy, copy, &self.share().extended(values), image, finish);
    }

    /// As [`Operator::expect_under`], given the values of the ghosts too.
    pub(super) fn expect_from(
        &self,
        policy: &[u32],
        copy: Option<&Csr>,
        values: &[f64],
        image: &mut [f64],
        finish: impl Fn(f64, f64) -> f64 + Sync,
    ) {
        if let Some(stepped) = self.model.stepped() {
            stepped.expect(policy, values, image);
            let chosen = self.model.chosen_rewards(policy, 1).into_iter().zip(policy);
            for (image, (reward, &action)) in image.iter_mut().zip(chosen) {
                *image = if action == NO_PAIR { 0.0 } else { finish(reward, *image) };
            }
            return;
        }
        let work = self.model.policy_entries() + 2 * policy.len();
        let length = block_length(policy.len(), work);
        let tasks = image.chunks_mut(length).zip(policy.chunks(length)).enumerate();
        // The work is understated, since threads also pay for moving the values between their
        // caches.
        parallel::for_each(tasks, 0.4 * work as f64, |(block, (image, policy))| {
            let (mut reader, pairs) = (self.model.reader(), self.model.pairs());
            for (state, (image, &pair)) in (block * length..).zip(image.iter_mut().zip(policy)) {
                *image = match (pair, copy) {
                    (NO_PAIR, _) => 0.0,
                    (_, Some(copy)) => finish(pairs.reward(pair), copy.dot(state, values)),
                    _ => {
                        finish(pairs.reward(pair), reader.row(state, pair as usize).expect(values))
                    }
                };
            }
        });
    }
}
