//! What a choice of learning rates is judged by.

use core_linalg::check::{self, InputError};

use crate::Error;
use crate::objective::Loss;
use crate::population::Population;

/// `loss` × E f(X) + `variance` × E |X − E X|², at the end of the run.
///
/// The variance alone (equations 4.4 and 4.10) is least when the paths barely move, and does not
/// lead to the minimiser.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Criterion {
    /// The weight of the expected objective: 1 by default.
    pub loss: f64,
    /// The weight of the variance: 0 by default.
    pub variance: f64,
}

impl Default for Criterion {
    fn default() -> Self {
        Self { loss: 1.0, variance: 0.0 }
    }
}

/// The criterion of an ensemble.
pub(super) struct Score {
    /// Each path's share, whose mean is the criterion.
    pub shares: Vec<f64>,
    /// The criterion's derivative in each block's points.
    pub costates: Vec<Vec<f64>>,
}

impl Criterion {
    pub(super) fn check(self) -> Result<(), InputError> {
        check::non_negative("loss_weight", self.loss)?;
        check::non_negative("variance_weight", self.variance)?;
        check::positive("loss_weight + variance_weight", self.loss + self.variance)
    }

    /// `None` if a path has blown up, since leaving it out would favour unstable rates.
    pub(super) fn score(
        self,
        population: &Population,
        loss: &dyn Loss,
    ) -> Result<Option<Score>, Error> {
        if population.tally().count < population.paths {
            return Ok(None);
        }
        let (paths, mean) = (population.paths as f64, population.mean());
        let mut costates = match self.loss > 0.0 {
            true => population.losses(loss)?,
            false => population.blocks.iter().map(|b| vec![0.0; b.x.len() + b.count]).collect(),
        };
        let unbiased = self.variance * paths / (paths - 1.0);
        let mut shares = Vec::with_capacity(population.paths);
        for (block, costate) in population.blocks.iter().zip(&mut costates) {
            let first = shares.len();
            shares.extend(costate.drain(block.x.len()..).map(|value| self.loss * value));
            let rows = block.x.chunks(block.count).zip(costate.chunks_mut(block.count));
            for ((x, p), mean) in rows.zip(&mean) {
                // The mean's own dependence on a path drops out, as the deviations sum to zero.
                for ((x, p), share) in x.iter().zip(p).zip(&mut shares[first..]) {
                    *share += unbiased * (x - mean).powi(2);
                    *p = (self.loss * *p + 2.0 * unbiased * (x - mean)) / paths;
                }
            }
        }
        Ok(shares.iter().all(|share| share.is_finite()).then_some(Score { shares, costates }))
    }
}
