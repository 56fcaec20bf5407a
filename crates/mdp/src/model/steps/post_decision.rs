//! Finds a post-decision state: a few whole numbers through which alone a pair affects what follows.
//!
//! In an inventory it is the stock plus the order. All pairs that share one share their row.

use core_linalg::progress;
use core_linalg::trace::{Expr, Function, TraceError};

use super::batch::Batch;
use super::lattice::Lattice;
use crate::Error;
use core_linalg::check::InputError;

pub(super) struct PostDecision {
    /// The number of a pair's post-decision state, or NaN if it has none.
    pub number: Function,
    pub states: Lattice,
    /// The column and the chance, with a post-decision state in the place of the state.
    pub outcome: Function,
}

/// The whole numbers from `low` to `high`, `step` apart.
#[derive(Clone, Copy)]
struct Progression {
    low: f64,
    high: f64,
    step: f64,
}

impl Progression {
    const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, step: 0.0 };

    /// Grows to hold `value`, and fails if that is not whole. NaN marks a faulty pair, and is
    /// skipped.
    #[inline(always)]
    fn include(&mut self, value: f64) -> Option<()> {
        let (steps, is_whole) = ((value - self.low) / self.step, |x: f64| x == f64::from(x as i32));
        if !is_whole(steps) && !value.is_nan() {
            is_whole(value).then_some(())?;
            // Euclid's algorithm.
            let mut rest = if self.low.is_finite() { (value - self.low).abs() } else { 0.0 };
            while rest != 0.0 {
                (self.step, rest) = (rest, self.step % rest);
            }
        }
        (self.low, self.high) = (self.low.min(value), self.high.max(value));
        Some(())
    }

    fn count(self) -> usize {
        ((self.high - self.low) / self.step.max(1.0)) as usize + 1
    }
}

impl PostDecision {
    /// The post-decision state of `outcome` on these `pairs`, if it takes at most `most` values.
    pub fn find(
        outcome: &Function,
        pairs: &Lattice,
        period: usize,
        most: usize,
    ) -> Result<Option<Self>, Error> {
        let lengths = outcome.arguments();
        let [inner, outer] = outcome.hoisted(2).map_err(InputError::from)?;
        let event = vec![Expr::default(); lengths[2]];
        let features = Function::trace([lengths[0], lengths[1], 1], |[s, a, t]| {
            inner.call(&[s, a, &event, t])
        });
        let features = features.map_err(InputError::from)?;
        let (mut ranges, mut batch) =
            (vec![Progression::EMPTY; features.outputs()], Batch::default());
        for points in Batch::cut(0..pairs.count(), 1) {
            progress::report("making the model", points.start, Some(pairs.count()))?;
            let found = batch.on(&features, pairs, points.clone(), period).chunks(points.len());
            let grow = |(range, values): (&mut Progression, &[f64])| {
                values.iter().try_for_each(|&value| range.include(value))
            };
            let are_whole = ranges.iter_mut().zip(found).try_for_each(grow).is_some();
            if !are_whole
                || ranges.iter().fold(1, |all: usize, range| all.saturating_mul(range.count()))
                    > most
            {
                return Ok(None);
            }
        }
        Ok(Some(Self::new(&features, &outer, &ranges).map_err(InputError::from)?))
    }

    fn new(
        features: &Function,
        outer: &Function,
        ranges: &[Progression],
    ) -> Result<Self, TraceError> {
        let states = Lattice::whole(&ranges.iter().map(|range| range.count()).collect::<Vec<_>>());
        let number = Function::try_trace(features.arguments(), |pair| {
            let term = |(axis, (value, range)): (usize, (Expr, &Progression))| {
                (value - range.low).quotient(range.step.max(1.0)) * states.stride(axis) as f64
            };
            Ok(vec![features.call(pair).into_iter().zip(ranges).enumerate().map(term).sum()])
        })?;
        let outcome =
            Function::trace([ranges.len(), 0, outer.arguments()[1], 1], |[z, _, w, _]| {
                let values = z.iter().zip(ranges).map(|(&z, range)| range.low + range.step * z);
                outer.call(&[&values.collect::<Vec<_>>(), w])
            })?;
        Ok(Self { number, states, outcome })
    }
}
