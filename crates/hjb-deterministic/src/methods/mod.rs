//! The methods that each propose a law, and the choice among them.

pub mod contest;
pub mod grid;
mod restated;
pub mod ridges;
pub mod solver;
pub mod stand_in;
