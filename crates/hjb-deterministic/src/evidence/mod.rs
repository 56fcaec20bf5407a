//! The closed-loop simulator, and the report that judges every method alike.
//!
//! A [`closed_loop`] is a problem under a policy, and a [`walk`] takes a block of its paths through
//! time, on any clock and under any noise. [`simulate`] records a walk, and the [`tracker`] follows
//! one to its [`fate`]. The [`judge`] sets those costs against the best that [`rivals`] reach.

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
pub mod tracker;
pub mod walk;
