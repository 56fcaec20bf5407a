//! Minimisation over a sorted list of candidates.
//!
//! Searching a fixed list, and not a continuum, gives the same answer for data that differ by
//! rounding, such as the same columns in other units.

use std::ops::RangeInclusive;

use crate::Error;

/// Candidates in ascending order, of which a scan tries every `stride`-th.
#[derive(Clone, Debug)]
pub struct Candidates {
    values: Vec<f64>,
    stride: usize,
}

/// Whether `loss` is lower than `best` by more than rounding.
pub fn improves(loss: f64, best: f64) -> bool {
    loss < best * (1.0 - 1e-7)
}

impl Candidates {
    /// `unit · ratio^k` for each of `powers`.
    pub fn geometric(unit: f64, ratio: f64, powers: RangeInclusive<i32>, stride: usize) -> Self {
        Self { values: powers.map(|power| unit * ratio.powi(power)).collect(), stride }
    }

    /// These candidates, scanned a decade apart if they are many.
    pub fn among(candidates: &[f64]) -> Self {
        let mut values = candidates.to_vec();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let within = |&(i, low): &(usize, &f64)| values[i..].partition_point(|&r| r <= 10.0 * low);
        let spans = values.iter().enumerate().map(|index| (index.0, within(&index)));
        let stride = spans.filter(|(i, span)| i + span < values.len()).map(|(_, span)| span).min();
        let stride = if values.len() <= 10 { 1 } else { stride.unwrap_or(values.len() / 4) };
        Self { stride: stride.max(1), values }
    }

    /// The candidates of a scan, from the largest down.
    pub fn scan(&self) -> Vec<f64> {
        self.scanned().map(|index| self.values[index]).collect()
    }

    fn scanned(&self) -> impl Iterator<Item = usize> {
        let lowest = (!(self.values.len() - 1).is_multiple_of(self.stride)).then_some(0);
        (0..self.values.len()).rev().step_by(self.stride).chain(lowest)
    }

    /// All the candidates, in ascending order.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The least and the greatest candidate.
    pub fn bounds(&self) -> (f64, f64) {
        (self.values[0], self.values[self.values.len() - 1])
    }

    /// The only candidate, if there is no choice.
    pub fn only(&self) -> Option<f64> {
        if let [only] = self.values[..] { Some(only) } else { None }
    }

    /// The best candidate and its loss. It starts from the one nearest `guess`, or from a scan, and
    /// walks downhill in steps that halve until they are `finest` places. Ties go to the larger.
    pub fn minimize(
        &self,
        guess: Option<f64>,
        finest: usize,
        mut loss: impl FnMut(f64) -> Result<f64, Error>,
    ) -> Result<(f64, f64), Error> {
        let last = self.values.len() - 1;
        let starts: Vec<usize> = match guess {
            Some(guess) => vec![self.values.partition_point(|&r| r < guess * 0.999).min(last)],
            None => self.scanned().collect(),
        };
        let (mut tried, mut best) = (vec![false; last + 1], (starts[0], f64::INFINITY));
        let mut visit = |index: usize, best: &mut (usize, f64)| {
            if std::mem::replace(&mut tried[index], true) {
                return Ok(false);
            }
            let found = loss(self.values[index])?;
            let better = improves(found, best.1);
            if better {
                *best = (index, found);
            }
            Ok::<bool, Error>(better)
        };
        for index in starts {
            visit(index, &mut best)?;
        }
        let mut step = self.stride;
        while step > 1 || guess.is_some() {
            step = step.div_ceil(2);
            while visit(last.min(best.0 + step), &mut best)? {}
            while visit(best.0.saturating_sub(step), &mut best)? {}
            if step <= finest {
                break;
            }
        }
        Ok((self.values[best.0], best.1))
    }
}
