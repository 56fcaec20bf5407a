//! A policy's matrix by its diagonals, for models in which neighbouring states move alike, as on a lattice.
//!
//! A product then gathers nothing, and a register takes many states at once. Equal runs of weights are
//! held once, so that little but the vectors passes through the cache.

use std::ops::Range;

use core_linalg::parallel;
use core_linalg::simd::{self, Aligned, Lanes, Simd};

use crate::model::{Model, least_weight};

/// Added to each term, so that its tails do not fade into subnormal numbers, which are slow.
pub(super) const TINY: f64 = 1e-20;

/// The states of a group, which share their diagonals.
const GROUP: usize = 64;

/// The most diagonals that groups may have, for each entry of a row, and in all.
const MOST_DIAGONALS: [usize; 2] = [4, 64];

/// The limit on the mean number of diagonals is applied to at least this many groups.
const LEAST_SAMPLE: usize = 16;

/// How many entries of diagonals cost as much as one that is gathered.
const ADVANTAGE: usize = 16;

/// How many recent runs of weights are remembered, as a power of two.
const RECENT_BITS: u32 = 12;

#[derive(Clone, Copy, PartialEq)]
#[repr(align(64))]
struct Weights([f32; GROUP]);

/// A group's piece of a diagonal.
#[derive(Clone, Copy)]
struct Segment {
    /// Where the entries that it multiplies start, in a vector with a group of zeros on either side.
    start: u32,
    weights: u32,
}

#[derive(Default)]
pub(super) struct Stencil {
    /// Each group's first segment, and the number of segments.
    first: Vec<u32>,
    segments: Vec<Segment>,
    weights: Vec<Weights>,
    recent: Vec<u32>,
    policy: Vec<u32>,
    /// The most groups by which a move can leave its own.
    reach: usize,
    /// Two vectors for each block of states.
    scratch: Vec<[Aligned<f32>; 2]>,
}

impl Stencil {
    /// Makes this the matrix of `policy`, and returns how many products cost as much as one by rows.
    /// Gives `None` if there are too many diagonals.
    pub fn load(&mut self, model: &Model, policy: &[u32]) -> Option<usize> {
        if self.policy.is_empty() || self.weights.len() > 2 * self.segments.len() {
            *self = Self { recent: vec![0; 1 << RECENT_BITS], ..Self::default() };
        }
        let (held, old_first, old) = (
            std::mem::take(&mut self.policy),
            std::mem::take(&mut self.first),
            std::mem::take(&mut self.segments),
        );
        let usual = (MOST_DIAGONALS[0] * model.row_length()).min(MOST_DIAGONALS[1]);
        let (mut reader, mut diagonals) = (model.reader(), Vec::<(usize, Weights)>::new());
        self.first.push(0);
        for (group, pairs) in policy.chunks(GROUP).enumerate() {
            let states = GROUP * group..GROUP * group + pairs.len();
            if held.get(states.clone()) == Some(pairs) {
                self.segments
                    .extend(&old[old_first[group] as usize..old_first[group + 1] as usize]);
            } else {
                // The k-th entry of a row usually lies on the same diagonal as the k-th of the row
                // before.
                let mut places = [0; 8];
                for (lane, (state, &pair)) in states.zip(pairs).enumerate() {
                    let row = reader.chosen(state, pair);
                    let scale = row.mass().recip();
                    for (k, (next, p)) in row.entries().enumerate() {
                        let (start, mut place) = (next + GROUP - lane, places[k % 8]);
                        if diagonals.get(place).is_none_or(|diagonal| diagonal.0 != start) {
                            place =
                                diagonals.iter().take_while(|diagonal| diagonal.0 != start).count();
                            places[k % 8] = place;
                        }
                        if place == diagonals.len() {
                            (place < 2 * usual)
                                .then(|| diagonals.push((start, Weights([0.0; GROUP]))))?;
                        }
                        diagonals[place].1.0[lane] += (p * scale + least_weight::<f32>()) as f32;
                    }
                }
                for (start, weights) in diagonals.drain(..) {
                    self.reach =
                        self.reach.max(start.abs_diff(GROUP * (group + 1)).div_ceil(GROUP));
                    self.push(start, weights);
                }
            }
            self.first.push(self.segments.len() as u32);
            if self.segments.len() > usual * (group + 1).max(LEAST_SAMPLE) {
                return None;
            }
        }
        self.policy = policy.into();
        Some(
            (ADVANTAGE * model.policy_entries() / (GROUP * self.segments.len().max(1)))
                .clamp(1, ADVANTAGE),
        )
    }

    fn push(&mut self, start: usize, weights: Weights) {
        let mix = |hash: u32, weight: &f32| hash.rotate_left(5).wrapping_add(weight.to_bits());
        let hash = weights.0.iter().fold(0, mix).wrapping_mul(0x9e37_79b9) >> (32 - RECENT_BITS);
        let known = &mut self.recent[hash as usize];
        if self.weights.get(*known as usize) != Some(&weights) {
            *known = self.weights.len() as u32;
            self.weights.push(weights);
        }
        self.segments.push(Segment { start: start as u32, weights: *known });
    }

    /// Takes `steps` from `x`, each to `discount` times its expectation, and writes the result to `image`.
    /// If it `accumulates`, each step also adds `x`.
    pub fn apply(
        &mut self,
        steps: usize,
        discount: f32,
        accumulates: bool,
        x: &[f32],
        image: &mut [f32],
    ) {
        let (groups, work) =
            (self.first.len() - 1, (steps * GROUP * self.segments.len() / ADVANTAGE) as f64);
        // Each block recomputes the overlap that its steps depend on, so the result does not depend
        // on the blocks.
        let blocks = (groups / (steps * self.reach + 1)).clamp(1, parallel::threads(2.0 * work));
        let (length, mut scratch) = (groups.div_ceil(blocks), std::mem::take(&mut self.scratch));
        scratch.resize_with(scratch.len().max(blocks), Default::default);
        let tasks = image.chunks_mut(GROUP * length).zip(&mut scratch).enumerate();
        parallel::for_each(tasks, 2.0 * work, |(block, (image, [now, next]))| {
            let around = |steps: usize| {
                let margin = steps * self.reach;
                (block * length).saturating_sub(margin)..groups.min((block + 1) * length + margin)
            };
            let all = around(steps);
            let given = |part: &Range<usize>| &x[GROUP * part.start..x.len().min(GROUP * part.end)];
            let place = |part: &Range<usize>| GROUP * (part.start - all.start + 1);
            now.resize(GROUP * (all.len() + 2));
            next.resize(GROUP * (all.len() + 2));
            now[GROUP..][..given(&all).len()].copy_from_slice(given(&all));
            for part in (0..steps).rev().map(around) {
                let to = &mut next[place(&part)..][..GROUP * part.len()];
                simd::dispatch!(|simd| self.multiply(
                    simd,
                    part.start,
                    now,
                    GROUP * all.start,
                    discount,
                    to
                ));
                if accumulates {
                    simd::axpy(&mut to[..given(&part).len()], 1.0, given(&part));
                }
                std::mem::swap(now, next);
            }
            image.copy_from_slice(&now[place(&around(0))..][..image.len()]);
        });
        self.scratch = scratch;
    }

    /// Writes `discount` times the products of the groups from `first` on, with a vector that lacks its
    /// first `skipped` entries.
    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        first: usize,
        x: &[f32],
        skipped: usize,
        discount: f32,
        image: &mut [f32],
    ) {
        let (segments, weights) = (&self.segments[..], &self.weights[..]);
        let (count, discount) = (Lanes::<S, f32>::COUNT, Lanes::splat(simd, discount));
        for (image, ends) in
            image.as_chunks_mut::<GROUP>().0.iter_mut().zip(self.first[first..].windows(2))
        {
            let mut totals = [Lanes::splat(simd, TINY as f32); GROUP];
            for segment in &segments[ends[0] as usize..ends[1] as usize] {
                let start = (segment.start - skipped as u32) as usize;
                let (weights, x) = (&weights[segment.weights as usize].0, &x[start..start + GROUP]);
                for k in 0..GROUP / count {
                    let weights = Lanes::load(simd, &weights[k * count..]);
                    totals[k] = weights.mul_add(Lanes::load(simd, &x[k * count..]), totals[k]);
                }
            }
            for k in 0..GROUP / count {
                (totals[k] * discount).store(&mut image[k * count..]);
            }
        }
    }
}

#[test]
fn steps_agree_with_the_rows() {
    use crate::{Builder, Objective};
    // Enough states for several blocks, and a last group that is not full.
    let (n, width) = (40_003, 70);
    let mut builder = Builder::new(n, Objective::Minimize);
    for (state, action) in (1..n).flat_map(|state| [(state, 0), (state, 1)]) {
        let up = 0.1 * (1 + state % 3) as f64;
        let steps = [
            (if state + width < n { state + width * action } else { state }, up),
            (state.checked_sub(width).unwrap_or(state), 0.5),
            (state - 1, 0.5 - up),
        ];
        builder.pair(state, action, 0.0, steps);
    }
    builder.terminal(0);
    let (model, mut stencil) = (builder.build().unwrap(), Stencil::default());
    let x: Vec<f64> = (0..n).map(|state| (state as f64).sin()).collect();
    for turned in [0, 30_000] {
        let policy =
            model.policy(&Vec::from_iter((0..n).map(|state| usize::from(state > turned)))).unwrap();
        assert!(stencil.load(&model, &policy).unwrap() > 4);
        let (mut found, mut exact, mut image) = (vec![0.0; n], x.clone(), vec![0.0; n]);
        stencil.apply(9, 0.9, true, &Vec::from_iter(x.iter().map(|&x| x as f32)), &mut found);
        for _ in 0..9 {
            super::Operator::new(&model, 0.9).under(&policy, None, &exact, &mut image);
            exact = image.iter().zip(&x).map(|(image, x)| image + x).collect();
        }
        assert!(
            found.iter().zip(exact).all(|(&found, exact)| (f64::from(found) - exact).abs() < 1e-5)
        );
    }
}
