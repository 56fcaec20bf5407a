//! Minimisation over a sorted list of candidates.
//!
//! Searching a fixed list, and not a continuum, gives the same answer for data that differ by
//! rounding, such as the same columns in other units.

use std::ops::RangeInclusive;

use crate::Error;

/// Candidates in ascending order, of which a scan tries every `stride`-th.
#[derive(Clone, Debug)]
pub struct Ladder {
    rungs: Vec<f64>,
    stride: usize,
}

/// Whether `loss` is lower than `best` by more than rounding.
pub fn improves(loss: f64, best: f64) -> bool {
    loss < best * (1.0 - 1e-7)
}

impl Ladder {
    /// `unit · ratio^k` for each of `powers`.
    pub fn geometric(unit: f64, ratio: f64, powers: RangeInclusive<i32>, stride: usize) -> Self {
        Self { rungs: powers.map(|power| unit * ratio.powi(power)).collect(), stride }
    }

    /// These candidates, scanned a decade apart if they are many.
    pub fn among(candidates: &[f64]) -> Self {
        let mut rungs = candidates.to_vec();
        rungs.sort_by(f64::total_cmp);
        rungs.dedup();
        let within = |&(i, low): &(usize, &f64)| rungs[i..].partition_point(|&r| r <= 10.0 * low);
        let spans = rungs.iter().enumerate().map(|rung| (rung.0, within(&rung)));
        let stride = spans.filter(|(i, span)| i + span < rungs.len()).map(|(_, span)| span).min();
        let stride = if rungs.len() <= 10 { 1 } else { stride.unwrap_or(rungs.len() / 4) };
        Self { stride: stride.max(1), rungs }
    }

    /// The candidates of a scan, from the largest down.
    pub fn scan(&self) -> impl Iterator<Item = f64> {
        self.scanned().map(|rung| self.rungs[rung])
    }

    fn scanned(&self) -> impl Iterator<Item = usize> {
        let lowest = (!(self.rungs.len() - 1).is_multiple_of(self.stride)).then_some(0);
        (0..self.rungs.len()).rev().step_by(self.stride).chain(lowest)
    }

    /// All the candidates, in ascending order.
    pub fn rungs(&self) -> &[f64] {
        &self.rungs
    }

    /// The least and the greatest candidate.
    pub fn bounds(&self) -> (f64, f64) {
        (self.rungs[0], self.rungs[self.rungs.len() - 1])
    }

    /// The best candidate and its loss. It starts from the one nearest `guess`, or from a scan, and
    /// walks downhill in steps that halve until they are `finest` rungs. Ties go to the larger.
    ///
    /// If `finest` is one, a lone candidate is returned unscored, with a loss of NaN. Zero walks as
    /// finely, and scores it.
    pub fn minimize(
        &self,
        guess: Option<f64>,
        finest: usize,
        mut loss: impl FnMut(f64) -> Result<f64, Error>,
    ) -> Result<(f64, f64), Error> {
        let last = self.rungs.len() - 1;
        if last == 0 && finest == 1 {
            return Ok((self.rungs[0], f64::NAN));
        }
        let starts: Vec<usize> = match guess {
            Some(guess) => vec![self.rungs.partition_point(|&r| r < guess * 0.999).min(last)],
            None => self.scanned().collect(),
        };
        let (mut tried, mut best) = (vec![false; last + 1], (starts[0], f64::INFINITY));
        let mut visit = |rung: usize, best: &mut (usize, f64)| {
            if std::mem::replace(&mut tried[rung], true) {
                return Ok(false);
            }
            let found = loss(self.rungs[rung])?;
            let better = improves(found, best.1);
            if better {
                *best = (rung, found);
            }
            Ok::<bool, Error>(better)
        };
        for rung in starts {
            visit(rung, &mut best)?;
        }
        let mut step = self.stride;
        while step > 1 || guess.is_some() {
            step = step.div_ceil(2);
            while visit(last.min(best.0 + step), &mut best)? {}
            while visit(best.0.saturating_sub(step), &mut best)? {}
            if step <= finest.max(1) {
                break;
            }
        }
        Ok((self.rungs[best.0], best.1))
    }
}
