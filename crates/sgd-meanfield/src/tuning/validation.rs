//! Compares candidates with the best constant rate, on paths that the search never saw.

use super::particles::Particles;
use crate::{Error, Estimate, Rates};

/// A gain of this many standard errors is clear, and no further candidate is tried.
const CLEAR: f64 = 3.0;

/// A constant rate under which a path blows up is multiplied by `CUT`, down to `DEEPEST_CUT` of itself.
const CUT: f64 = 0.7;
const DEEPEST_CUT: f64 = 1e-24;

/// Tuned rates, and how well they do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned<R> {
    /// A rate for each step, or a feedback.
    pub rates: R,
    /// The comparison with the best constant rate.
    pub evidence: Evidence,
}

/// Measurements on fresh paths, none of which blew up. The search never saw these paths, but they
/// were used to choose among its few candidates.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evidence {
    /// The criterion under the tuned rates.
    pub criterion: Estimate,
    /// The best constant rate within the bounds.
    pub constant_rate: f64,
    /// The criterion under that rate.
    pub constant_criterion: Estimate,
    /// How much lower the tuned rates' criterion is. Both see the same draws.
    pub gain: Estimate,
    /// The number of fresh paths.
    pub paths: usize,
    /// The iterations of L-BFGS: none for a closed form.
    pub iterations: usize,
}

/// The fresh paths, and the best candidate on them so far.
pub(super) struct Validation<'a> {
    fresh: Particles<'a>,
    pub constant_rate: f64,
    /// Each path's share of the criterion under that rate.
    baseline: Vec<f64>,
    pub best: Option<Tuned<Rates>>,
}

impl<'a> Validation<'a> {
    /// A rate that all the particles survive may still lose one of the more numerous fresh paths, so
    /// `constant_rate` is lowered until none is lost.
    pub fn new(fresh: Particles<'a>, mut constant_rate: f64, floor: f64) -> Result<Self, Error> {
        let lowest = floor.max(DEEPEST_CUT * constant_rate);
        loop {
            match fresh.shares(&Rates::Constant(constant_rate))? {
                Some(baseline) => return Ok(Self { fresh, constant_rate, baseline, best: None }),
                None if constant_rate > lowest => constant_rate = floor.max(CUT * constant_rate),
                None => return Err(Error::NoStableRate { rate: constant_rate }),
            }
        }
    }

    /// Measures `candidates` in turn until one gains clearly, and keeps the best so far.
    pub fn consider(&mut self, candidates: impl IntoIterator<Item = Rates>) -> Result<(), Error> {
        for rates in candidates {
            let shares = match rates {
                Rates::Constant(_) => Some(self.baseline.clone()),
                _ => self.fresh.shares(&rates)?,
            };
            let Some(shares) = shares else { continue };
            let gains: Vec<f64> =
                self.baseline.iter().zip(&shares).map(|(old, new)| old - new).collect();
            let (criterion, gain) = (Estimate::of(&shares), Estimate::of(&gains));
            if self.best.as_ref().is_none_or(|best| criterion.value < best.evidence.criterion.value)
            {
                let evidence = Evidence {
                    criterion,
                    constant_rate: self.constant_rate,
                    constant_criterion: Estimate::of(&self.baseline),
                    gain,
                    paths: shares.len(),
                    iterations: 0,
                };
                self.best = Some(Tuned { rates, evidence });
            }
            if gain.value > CLEAR * gain.standard_error {
                break;
            }
        }
        Ok(())
    }
}
