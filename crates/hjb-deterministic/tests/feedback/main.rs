//! Feedback laws against closed forms.

mod law;
mod plants;
mod solve;
mod stochastic;
mod undiscounted;
