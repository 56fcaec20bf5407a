//! Elementary functions, minimisers and Runge-Kutta steps against `std` and closed forms.

mod ode;
mod optimize;
mod simd;
