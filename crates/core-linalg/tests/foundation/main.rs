//! Validation, threads and dense factorisations.

mod check;
mod dense;
mod parallel;
