//! Elementary functions, minimisers, BiCGSTAB and Runge-Kutta steps against `std` and closed forms.

mod dynamics;
mod krylov;
mod optimize;
mod simd;
