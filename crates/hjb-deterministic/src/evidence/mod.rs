//! The closed-loop simulator, and the report that judges every method alike.
//!
//! A [`closed_loop`] is a problem under a policy, and a [`walk`] takes a block of its paths through
//! time, on any clock and under any noise. [`simulate`] records a walk, and a [`rollout`] follows
//! one until its [`fate`] and cost are known. The [`judge`] compares those costs with the best that
//! the [`rivals`] reach. Where plans cannot serve as rivals, the gap is estimated from one step of
//! policy [`improvement`], or bounded by [`hindsight`].

mod adjoint;
mod closed_loop;
pub mod course;
pub mod fate;
mod hindsight;
pub mod improvement;
pub mod judge;
pub mod noise;
mod planning;
mod rivals;
mod rollout;
pub mod simulate;
pub mod starts;
mod stretch;
pub mod tracker;
pub mod walk;
