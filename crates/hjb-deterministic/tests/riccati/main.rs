//! Linear-quadratic control, against closed forms, theorems and independent computations.

mod algebraic;
mod failures;
mod horizon;
mod hostile;
mod plants;
mod systems;
mod theorems;
