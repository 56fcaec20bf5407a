//! Elementary functions, minimisers and Runge-Kutta steps against `std` and closed forms.

mod dynamics;
mod optimize;
mod simd;
