//! The methods that each propose a law, and the choice among them.

mod contest;
mod descent;
mod excess;
pub mod grid;
pub mod imitation;
mod neural;
mod restated;
mod ridges;
mod rollout;
pub mod solver;
mod stand_in;
pub mod testing;
