//! Many paths at one instant, cut into blocks that advance on threads.

mod statistics;

use std::ops::Range;

use core_linalg::check::{self, InputError};
use core_linalg::random::{self, ROUND, Stream};
use core_linalg::simd::{self, Aligned};
use core_linalg::trace::LANES;
use core_linalg::{parallel, progress};
use faer::Mat;

use crate::objective::{CHUNK, Loss, Sampler, Scratch};
use crate::{Error, Start};
pub use statistics::Estimate;
use statistics::is_within;
pub(crate) use statistics::{Tally, has_heavy_tail, mean_and_squares};

/// No block runs for longer than this many nanoseconds without a chance to cancel.
const LONGEST_SPAN: f64 = 2e7;

/// A step of a block should take this many nanoseconds, or the calls cost more than the work.
const SHORTEST_STEP: f64 = 128.0;

/// So few paths are quicker one by one as compiled code than in a block.
pub(crate) const FEW_PATHS: usize = 4;

/// Paths that share SIMD lanes and a random stream. Entry `i` of path `s` is `x[i * count + s]`.
#[derive(Clone)]
#[repr(align(128))] // Neighbours run on different threads, and must not share a cache line.
pub(crate) struct Block {
    pub count: usize,
    pub x: Aligned,
    pub stream: Stream,
    /// Gaussian draws that are made, and not yet used.
    spare: Vec<f64>,
    /// The paths that were given up, which are NaN.
    lost: Vec<usize>,
    /// The mean of all paths a step ago, if the chain asked for it.
    earlier_mean: Vec<f64>,
}

impl Block {
    /// The next `count` Gaussian draws, which do not depend on how the earlier ones were asked for.
    pub fn draw(&mut self, count: usize, draws: &mut Aligned) {
        let held = self.spare.len();
        draws.resize(held + count.saturating_sub(held).next_multiple_of(ROUND));
        draws[..held].copy_from_slice(&self.spare);
        self.stream.fill_normal(&mut draws[held..]);
        self.spare.clear();
        self.spare.extend_from_slice(&draws[count..]);
        draws.resize(count);
    }

    /// The present `mean`, and then the one that its last change points to for the next step.
    pub fn extrapolate(&mut self, mean: &[f64]) -> Vec<f64> {
        let earlier = std::mem::replace(&mut self.earlier_mean, mean.to_vec());
        let next =
            mean.iter().enumerate().map(|(i, now)| 2.0 * now - earlier.get(i).unwrap_or(now));
        mean.iter().copied().chain(next).collect()
    }

    /// Gives up the paths that are beyond `limit`, so that they cannot come back.
    pub fn retire(&mut self, limit: f64) {
        let Self { count, x, lost, .. } = self;
        if simd::dispatch!(|_simd| x.iter().fold(false, |any, x| any | (x.abs() > limit))) {
            *lost = (0..*count).filter(|&s| !is_within(x, *count, s, limit)).collect();
            self.blank_lost();
        }
    }

    /// Called after each step, since a step can turn NaN back into a number.
    fn blank_lost(&mut self) {
        for &s in &self.lost {
            self.x[s..].iter_mut().step_by(self.count).for_each(|x| *x = f64::NAN);
        }
    }
}

/// A thread's scratch memory.
#[derive(Default)]
pub(crate) struct Buffers {
    pub scratch: Scratch,
    pub first: Aligned,
    pub second: Aligned,
    pub parameters: Vec<f64>,
}

/// A Markov chain on blocks of paths.
pub(crate) trait Chain: Sync {
    /// Nanoseconds for one step of one path.
    fn cost(&self) -> f64;

    /// Whether so many paths are quicker one by one than in a block.
    fn prefers_alone(&self, paths: usize) -> bool {
        paths <= FEW_PATHS
    }

    /// Whether a step reads the mean of all paths. If not, it is given zeros.
    fn interacts(&self) -> bool;

    fn advance(
        &self,
        steps: Range<usize>,
        mean: &[f64],
        block: &mut Block,
        buffers: &mut Buffers,
    ) -> Result<(), InputError>;
}

#[derive(Clone)]
pub(crate) struct Population {
    pub blocks: Vec<Block>,
    pub paths: usize,
    pub dimension: usize,
    /// A path with an entry beyond this has blown up.
    pub limit: f64,
    seed: u64,
}

impl Population {
    /// Paths for a chain whose steps take `cost` nanoseconds each.
    pub fn new(
        start: &Start,
        paths: usize,
        seed: u64,
        limit: f64,
        cost: f64,
        alone: bool,
    ) -> Result<Self, Error> {
        let (points, dimension) = (&start.0, start.dimension());
        check::at_least("paths", paths, 1)?;
        let all_taken = paths >= points.nrows();
        let requirement = format!("at least {}, one for each row of x0", points.nrows());
        check::range("paths", paths as f64, all_taken, &requirement)?;
        check::memory("paths", paths as f64 * (32.0 * dimension as f64 + 40.0))?;
        // Wide blocks spread the cost of a call; narrow ones fit the cache and keep threads busy.
        let half = if alone { 1 } else { (paths / 2).next_power_of_two().max(LANES / 4) };
        let narrowest = ((SHORTEST_STEP / cost) as usize / LANES).clamp(1, 4) * LANES;
        let widest = (1024 / dimension).clamp(4 * LANES, 512).min(paths / 8) / LANES * LANES;
        let width = widest.max(narrowest.min(half));
        let block = |index: usize| {
            let (first, count) = (index * width, width.min(paths - index * width));
            let mut x = Aligned::zeros(dimension * count);
            for (i, row) in x.chunks_mut(count).enumerate() {
                let column = points.col_as_slice(i);
                if let [start] = *column {
                    row.fill(start);
                    continue;
                }
                let starts = column[first % column.len()..].iter().chain(column.iter().cycle());
                row.iter_mut().zip(starts).for_each(|(x, &start)| *x = start);
            }
            Block {
                count,
                x,
                stream: Stream::new(seed, index as u64),
                spare: Vec::new(),
                lost: Vec::new(),
                earlier_mean: Vec::new(),
            }
        };
        let blocks =
            parallel::map(0..paths.div_ceil(width), 2.0 * (paths * dimension) as f64, block);
        Ok(Self { blocks, paths, dimension, limit, seed })
    }

    /// Where the paths are, one a row.
    pub fn points(&self) -> Mat<f64> {
        let (mut points, width) = (Mat::zeros(self.paths, self.dimension), self.blocks[0].count);
        for (index, block) in self.blocks.iter().enumerate() {
            for (i, row) in block.x.chunks(block.count).enumerate() {
                points.col_as_slice_mut(i)[index * width..][..block.count].copy_from_slice(row);
            }
        }
        points
    }

    /// The same, with NaN for the paths that have blown up, which are all but at least `survivors`.
    pub fn surviving_points(&self, survivors: usize) -> Mat<f64> {
        let mut points = self.points();
        let lost = self.survival().enumerate().filter(|(_, survived)| !survived);
        for (path, _) in lost.take(self.paths - survivors) {
            points.row_mut(path).fill(f64::NAN);
        }
        points
    }

    pub fn tally(&self) -> Tally {
        let mut total = Tally::empty(self.dimension);
        let work = 0.3 * (self.paths * self.dimension) as f64;
        let tallies = parallel::map(&self.blocks, work, |b| Tally::of(&b.x, b.count, self.limit));
        tallies.iter().for_each(|tally| total.merge(tally));
        total
    }

    pub fn mean(&self) -> Vec<f64> {
        let tally = self.tally();
        (0..self.dimension).map(|i| tally.mean(i)).collect()
    }

    /// Whether each path is still within the limit.
    pub fn survival(&self) -> impl Iterator<Item = bool> {
        let within = move |b: &Block, s| is_within(&b.x, b.count, s, self.limit);
        self.blocks.iter().flat_map(move |b| (0..b.count).map(move |s| within(b, s)))
    }

    /// How many steps the blocks may take without waiting for each other.
    pub fn span(&self, chain: &dyn Chain) -> usize {
        let step = chain.cost() * self.blocks[0].count.max(LANES) as f64;
        if chain.interacts() { 1 } else { (LONGEST_SPAN / step).clamp(1.0, 1e6) as usize }
    }

    /// Takes `steps` out of `total`. `watch` sees the step that comes next, the mean, a block and
    /// its log, and returns the step before which it must be called again. It may be called sooner.
    pub fn advance<Log: Send>(
        &mut self,
        chain: &dyn Chain,
        (steps, total): (Range<usize>, usize),
        logs: &mut [Log],
        watch: impl Fn(usize, &[f64], &mut Block, &mut Log) -> usize + Sync,
    ) -> Result<(), Error> {
        let (span, blocks) = (self.span(chain), self.blocks.len());
        for first in steps.clone().step_by(span) {
            let length = span.min(steps.end - first);
            let mean = if chain.interacts() { self.mean() } else { vec![0.0; self.dimension] };
            let work = chain.cost() * self.paths.max(blocks * LANES / 4) as f64 * length as f64;
            let items = self.blocks.iter_mut().zip(&mut *logs).enumerate();
            parallel::try_for_each_with(
                items,
                work,
                Buffers::default,
                |buffers, (i, (block, log))| {
                    let mut step = first;
                    while step < first + length {
                        let end = watch(step, &mean, block, log).min(first + length);
                        chain.advance(step..end, &mean, block, buffers)?;
                        block.blank_lost();
                        step = end;
                    }
                    let done = first + length * i / blocks;
                    Ok::<_, Error>(progress::report("advancing paths", done, Some(total))?)
                },
            )?;
        }
        Ok(())
    }

    /// For each block, the gradient of the objective at its paths, then a row of its values.
    pub fn losses(&self, loss: &dyn Loss) -> Result<Vec<Vec<f64>>, Error> {
        let (terms, cost) = (loss.terms(), loss.mean_cost() / loss.terms() as f64);
        let span = LONGEST_SPAN / (cost * self.blocks[0].count.max(LANES) as f64);
        let span = (span as usize).clamp(1, terms).next_multiple_of(CHUNK);
        let mut all: Vec<_> = self.blocks.iter().map(|b| vec![0.0; b.x.len() + b.count]).collect();
        for first in (0..terms).step_by(span) {
            let part = first..terms.min(first + span);
            let work = cost * part.len() as f64 * self.paths as f64;
            let items = self.blocks.iter().zip(&mut all).enumerate();
            parallel::try_for_each_with(
                items,
                work,
                Scratch::default,
                |scratch, (i, (block, out))| {
                    let stream = &mut Stream::new(random::derive(self.seed, u64::MAX), i as u64);
                    loss.means(&block.x, part.clone(), Sampler { stream, scratch }, out);
                    let done = first + part.len() * i / self.blocks.len();
                    progress::report("evaluating the objective", done, Some(terms))
                },
            )?;
        }
        Ok(all)
    }
}

/// Step 0, and `records` evenly spaced steps of which the last is `steps`.
pub(crate) fn marks(steps: usize, records: usize, dimension: usize) -> Result<Vec<usize>, Error> {
    check::at_least("records", records, 1)?;
    let records = records.min(steps);
    check::memory("records", records as f64 * 64.0 * (dimension + 1) as f64)?;
    Ok((0..=records).map(|r| (r as u128 * steps as u128 / records as u128) as usize).collect())
}

/// The times of `marks`, which end exactly at `horizon`.
pub(crate) fn times(marks: &[usize], horizon: f64) -> Vec<f64> {
    let steps = marks[marks.len() - 1];
    let time = |&k: &usize| if k == steps { horizon } else { k as f64 * (horizon / steps as f64) };
    marks.iter().map(time).collect()
}
