//! A chain forward in time: its distribution, and sample paths.

use core_linalg::random::Stream;
use core_linalg::{check, parallel, progress};

use super::{Chain, checked_distribution};
use crate::Error;
use crate::checks::check_states;

/// The steps that share a random stream, unless one path is longer.
const BLOCK: usize = 1 << 14;

impl Chain {
    /// The distribution that follows `start` after so many steps. A terminal state stays where it is.
    pub fn advance(&self, start: &[f64], steps: usize) -> Result<Vec<f64>, Error> {
        let mut now = checked_distribution("start", start, self.states())?;
        let mut next = now.clone();
        for step in 0..steps {
            progress::report("stepping a distribution", step, Some(steps))?;
            self.step(&now, &mut next);
            if next == now {
                break;
            }
            std::mem::swap(&mut now, &mut next);
        }
        Ok(now)
    }

    pub(crate) fn step(&self, now: &[f64], next: &mut [f64]) {
        next.fill(0.0);
        for (state, &mass) in now.iter().enumerate().filter(|at| *at.1 > 0.0) {
            match self.matrix.row(state) {
                row if row.len() == 0 => next[state] += mass,
                row => row.for_each(|(to, p)| next[to] += p * mass),
            }
        }
    }

    /// A path from each of `starts`, one after another. Each lists its start, and then `steps` more states.
    pub fn sample(&self, starts: &[usize], steps: usize, seed: u64) -> Result<Vec<usize>, Error> {
        check_states("start", starts, self.states())?;
        check::memory("the paths", 8.0 * starts.len().max(1) as f64 * (steps as f64 + 1.0))?;
        let (offsets, columns, weights) = self.transitions();
        let mut sums = weights.to_vec();
        offsets
            .windows(2)
            .for_each(|ends| accumulate(&mut sums[ends[0] as usize..ends[1] as usize]));

        let (length, together) = (steps + 1, BLOCK.div_ceil(steps + 1));
        let mut paths = vec![0; starts.len() * length];
        let work = 10.0 * paths.len() as f64;
        let blocks = paths.chunks_mut(together * length).zip(starts.chunks(together)).zip(0..);
        parallel::try_for_each(blocks, work, |((paths, starts), block)| {
            let mut stream = Stream::new(seed, block);
            progress::report("sampling paths", block as usize * together, None)?;
            for (path, &start) in paths.chunks_mut(length).zip(starts) {
                let mut state = start;
                path[0] = state;
                for (step, slot) in path[1..].iter_mut().enumerate() {
                    crate::report_now_and_then("sampling paths", step, steps)?;
                    let row = offsets[state] as usize..offsets[state + 1] as usize;
                    if !row.is_empty() {
                        state = columns[row.start + drawn(&sums[row], &mut stream)] as usize;
                    }
                    *slot = state;
                }
            }
            Ok::<_, Error>(())
        })?;
        Ok(paths)
    }

    /// Draws `count` states from a `distribution`, to start paths from.
    pub fn draw(&self, distribution: &[f64], count: usize, seed: u64) -> Result<Vec<usize>, Error> {
        let mut sums = checked_distribution("distribution", distribution, self.states())?;
        check::memory("the paths", 8.0 * count as f64)?;
        sums.truncate(sums.iter().rposition(|&p| p > 0.0).unwrap_or(0) + 1);
        accumulate(&mut sums);
        // No block of paths has this stream.
        let mut stream = Stream::new(seed, u64::MAX);
        Ok((0..count).map(|_| drawn(&sums, &mut stream)).collect())
    }
}

fn accumulate(chances: &mut [f64]) {
    (1..chances.len()).for_each(|k| chances[k] += chances[k - 1]);
}

/// Draws a place, given the partial sums of the chances. The last takes what rounding leaves over.
#[inline(always)]
fn drawn(sums: &[f64], stream: &mut Stream) -> usize {
    let level = stream.uniform();
    sums[..sums.len() - 1].partition_point(|&sum| sum <= level)
}
