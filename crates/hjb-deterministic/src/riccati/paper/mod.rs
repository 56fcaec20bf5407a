//! Section 7.5 of the survey, for study. In its symbols `M` is `Q`, `N` is `R` and `P` is `X`.

mod contraction;
mod iteration;

pub use contraction::Contraction;
pub use iteration::Iteration;
