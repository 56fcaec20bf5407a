//! The end of a call, at which the ranks agree on how it went.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

use core_linalg::progress::Cancelled;

use super::collective::Ranks;
use crate::Error;

/// An error that can go from one rank to the others.
pub trait Failure: Display + From<Error> {
    /// What the others need to know.
    fn pack(&self) -> Vec<u8>;

    /// The error that `rank` has packed. That rank still has its `own`.
    fn unpack(rank: usize, packed: &[u8], own: Option<Self>) -> Self;
}

impl Failure for Error {
    fn pack(&self) -> Vec<u8> {
        if let Self::Cancelled(_) = self { vec![] } else { self.to_string().into() }
    }

    fn unpack(rank: usize, packed: &[u8], _: Option<Self>) -> Self {
        match packed {
            [] => Cancelled.into(),
            message => Self::OnRank { rank, message: String::from_utf8_lossy(message).into() },
        }
    }
}

/// What a rank sends at the end of a call, unless it sends the digest of its error.
const DONE: f64 = -1.0;
const HALTED: f64 = -2.0;

/// A number, not negative, that is unlikely to be the same for other bytes (the FNV-1a hash).
pub(super) fn digest(bytes: &[u8]) -> f64 {
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    (bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix) % (1 << 53)) as f64
}

impl Ranks {
    /// Runs `job` on every rank. If it fails on any, it fails on all, with the same error.
    #[doc(hidden)]
    pub fn together<T, E: Failure>(&self, job: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if self.size() == 1 || std::mem::replace(&mut self.state().is_busy, true) {
            return job();
        }
        let outcome = match panic::catch_unwind(AssertUnwindSafe(job)) {
            Ok(outcome) => self.settle(outcome),
            Err(panic) => {
                let _ = self.settle::<(), E>(Err(Error::Caller("a panic".into()).into()));
                self.state().is_busy = false;
                panic::resume_unwind(panic)
            }
        };
        self.state().is_busy = false;
        outcome
    }

    fn settle<T, E: Failure>(&self, outcome: Result<T, E>) -> Result<T, E> {
        let own = match &outcome {
            _ if self.state().is_halted => HALTED,
            Ok(_) => DONE,
            Err(error) => digest(error.to_string().as_bytes()),
        };
        let broken = || self.state().broken.clone().map(|cause| Error::Communicator { cause });
        // Ranks that are still working halt at the first handshake, and then join the second.
        let all = loop {
            if let Some(error) = broken() {
                return Err(error.into());
            }
            self.state().is_halted = false;
            if let Some(all) = self.handshake([own]) {
                break all;
            }
        };
        if own != HALTED && all.iter().all(|other| other[0] == own) {
            return outcome;
        }
        let rank = all.iter().position(|other| other[0] >= 0.0).ok_or(Error::OutOfStep)?;
        let own = outcome.err().filter(|_| rank == self.rank());
        let words: Vec<u32> = own.iter().flat_map(E::pack).map(u32::from).collect();
        let all = self.gather(&words).ok_or_else(|| broken().unwrap_or(Error::OutOfStep))?;
        Err(E::unpack(rank, &all[rank].iter().map(|&word| word as u8).collect::<Vec<u8>>(), own))
    }
}
