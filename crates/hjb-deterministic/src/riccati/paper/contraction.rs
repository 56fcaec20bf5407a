//! When iteration 7.29 is certain to converge.

use core_linalg::dense::spectral_norm;

use crate::riccati::equation::Equation;
use crate::riccati::flow::Flow;
use crate::riccati::{Error, Regulator, Time, matrix};

/// The constants of the survey's theorem for a continuous regulator. Norms are spectral, and are
/// taken once the descriptor and the cross term are absorbed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Contraction {
    /// The right side of 7.27, `2‖A‖ + 2√(‖M‖ ‖BN⁻¹Bᵀ‖)`, which the discount rate must exceed.
    pub threshold: f64,
    /// If it does, `ϖ` of 7.28: iterates that start within this norm stay within it.
    pub radius: Option<f64>,
    /// If it does, the factor 7.20, by which every step shrinks the distance between iterates.
    pub factor: Option<f64>,
}

impl Contraction {
    /// Computes the three norms.
    pub fn new(regulator: &Regulator) -> Result<Self, Error> {
        regulator.require(Time::Continuous)?;
        let equation = Equation::new(regulator)?;
        let mut flow = Flow::coefficients(&equation, equation.expand(None).ok_or(Error::Overflow)?);
        matrix::shift(&mut flow.a, equation.discount.shift);
        let [gamma, s, m] = [&flow.a, &flow.g, &flow.h].map(|m| spectral_norm(m.as_ref()));
        let (gamma, s, m, alpha) = (gamma?, s?, m?, 2.0 * equation.discount.shift);
        let (r, edge) = (alpha - 2.0 * gamma, 2.0 * m.sqrt() * s.sqrt());
        // As printed, 7.28 subtracts two nearly equal numbers when the discount is large.
        let radius = (r > edge).then(|| 2.0 * m / (r + (r - edge).sqrt() * (r + edge).sqrt()));
        let factor = radius.map(|varpi| (gamma + s * varpi) / (alpha - gamma - s * varpi));
        Ok(Self { threshold: 2.0 * gamma + edge, radius, factor })
    }
}
