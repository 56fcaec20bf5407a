//! The papers' claims, each an experiment on the public API.
//!
//! To add one, write a file with a `pub const CLAIM` in its subject's folder, and list it in that
//! folder's `mod.rs`.

mod deep;
mod feedback;
mod hjb;
mod kernel;
mod mdp;
mod riccati;
mod sgd;

use crate::reproduce::Claim;

/// Every claim. The report sorts them by section, and keeps this order within one.
pub const ALL: &[&[Claim]] = &[
    mdp::CLAIMS,
    kernel::CLAIMS,
    deep::CLAIMS,
    sgd::CLAIMS,
    feedback::CLAIMS,
    hjb::CLAIMS,
    riccati::CLAIMS,
];
