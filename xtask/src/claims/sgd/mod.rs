//! Section 4: stochastic gradient descent as a control problem.

mod diffusion;
mod race;
mod schedule;
mod variance;

use faer::mat;
use sgd_meanfield::{Error, Objective};

use crate::reproduce::Claim;

pub const CLAIMS: &[Claim] = &[schedule::CLAIM, race::CLAIM, diffusion::CLAIM, variance::CLAIM];

/// x²/2, with gradient noise of variance one.
fn parabola() -> Result<Objective, Error> {
    Objective::quadratic(mat![[1.0]].as_ref(), &[0.0], mat![[1.0]].as_ref())
}
