//! Feedback laws against closed forms.

mod hostile;
mod law;
mod learned;
mod plants;
mod solve;
mod stand_in;
mod stochastic;
mod undiscounted;
