//! The papers' claims, each an experiment on the public API.
//!
//! To add one, write a file with a `pub const CLAIM` in its subject's folder, and list it in that
//! folder's `mod.rs`.

#[cfg(feature = "deep")]
mod deep;

#[cfg(feature = "hjb")]
mod feedback;

#[cfg(feature = "hjb")]
mod hjb;

#[cfg(feature = "kernel")]
mod kernel;

#[cfg(feature = "mdp")]
mod mdp;

#[cfg(feature = "hjb")]
mod riccati;

#[cfg(feature = "sgd")]
mod sgd;

use crate::reproduce::Claim;

/// Every claim. The report sorts them by section, and keeps this order within one.
pub const ALL: &[&[Claim]] = &[
    #[cfg(feature = "mdp")]
    mdp::CLAIMS,
    #[cfg(feature = "kernel")]
    kernel::CLAIMS,
    #[cfg(feature = "deep")]
    deep::CLAIMS,
    #[cfg(feature = "sgd")]
    sgd::CLAIMS,
    #[cfg(feature = "hjb")]
    feedback::CLAIMS,
    #[cfg(feature = "hjb")]
    hjb::CLAIMS,
    #[cfg(feature = "hjb")]
    riccati::CLAIMS,
];
