//! The discrete plant that a sampled controller sees.

use core_linalg::check;
use faer::{Mat, MatRef};

use super::Error;
use super::matrix::{Units, exponential};
use super::regulator::check_plant;

/// The plant `x⁺ = A x + B u`.
#[derive(Clone, Debug)]
pub struct Sampled {
    /// `exp(A h)`.
    pub a: Mat<f64>,
    /// `∫₀ʰ exp(A s) ds · B`.
    pub b: Mat<f64>,
}

/// The plant `ẋ = A x + B u`, seen every `period` with the input held in between. It is exact,
/// for a singular or a stiff `A` too.
pub fn zero_order_hold(a: MatRef<f64>, b: MatRef<f64>, period: f64) -> Result<Sampled, Error> {
    check_plant(a, b)?;
    check::positive("period", period)?;
    let units = Units::of(a);
    let (a, b) = exponential(
        units.dynamics(a.to_owned()).as_ref(),
        units.input(b.to_owned()).as_ref(),
        period,
    )?;
    let back = units.reversed();
    let (a, b) = (back.dynamics(a), back.input(b));
    if a.is_all_finite() && b.is_all_finite() { Ok(Sampled { a, b }) } else { Err(Error::Overflow) }
}
