//! Sections 6, 7.3 and 7.4: the deterministic Hamilton-Jacobi-Bellman equation.

mod algorithm;
mod control_step;
mod costate;
mod economies;
mod iterations;
mod line_solve;
mod splitting;
mod swing_up;
mod theorem;

use crate::reproduce::Claim;

pub const CLAIMS: &[Claim] = &[
    iterations::CLAIM,
    control_step::CLAIM,
    costate::CLAIM,
    swing_up::CLAIM,
    economies::MERTON,
    economies::PUT,
    splitting::CLAIM,
    line_solve::CLAIM,
    theorem::CLAIM,
    algorithm::CLAIM,
];
