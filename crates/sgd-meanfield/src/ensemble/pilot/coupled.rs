//! Two chains that follow the same Brownian motion with different steps.

use std::ops::Range;

use core_linalg::check::InputError;
use core_linalg::simd::{Aligned, axpy};

use crate::population::{Block, Buffers, Chain};

/// Two chains on the same draws. The second takes `parts` steps for each of the first's.
pub(crate) struct Coupled<'a> {
    pub chains: [Box<dyn Chain + 'a>; 2],
    pub parts: usize,
}

impl Coupled<'_> {
    /// Nanoseconds for one pair of paths to take one whole step.
    pub fn cost(&self) -> f64 {
        1.0 + self.chains[0].cost() + self.parts as f64 * self.chains[1].cost()
    }
}

/// Whole steps of a chain whose steps are halves. Each adds up two that both start from the same
/// point, which gives it Euler's mean and covariance.
pub(crate) struct Doubled<'a>(pub &'a dyn Chain);

impl Chain for Doubled<'_> {
    fn cost(&self) -> f64 {
        2.0 * self.0.cost()
    }

    fn interacts(&self) -> bool {
        self.0.interacts()
    }

    fn advance(
        &self,
        steps: Range<usize>,
        mean: &[f64],
        block: &mut Block,
        buffers: &mut Buffers,
    ) -> Result<(), InputError> {
        let mut other = block.x.clone();
        for step in steps {
            let half = 2 * step..2 * step + 1;
            let before: Aligned = block.x.clone();
            self.0.advance(half.clone(), mean, block, buffers)?;
            other.copy_from_slice(&block.x);
            axpy(&mut other, -1.0, &before);
            block.x = before;
            self.0.advance(half, mean, block, buffers)?;
            axpy(&mut block.x, 1.0, &other);
        }
        Ok(())
    }
}
