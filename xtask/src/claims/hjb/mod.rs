//! Sections 6 and 7.3: the deterministic Hamilton-Jacobi-Bellman equation.

mod iterations;
mod splitting;
mod swing_up;
mod theorem;

use crate::reproduce::Claim;

pub const CLAIMS: &[Claim] =
    &[iterations::CLAIM, swing_up::CLAIM, splitting::CLAIM, theorem::CLAIM];
