//! When iteration 7.29 is certain to converge.

use core_linalg::dense::spectral_norm;

use crate::riccati::equation::Equation;
use crate::riccati::flow::Flow;
use crate::riccati::{Error, Regulator, Time, matrix};
use crate::theorem::Constants;

/// [Theorem 2](crate::theorem) for a continuous regulator. Norms are spectral, and are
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
        let constants = Constants {
            drift_slope: gamma?,
            drift_curvature: 0.0,
            cost_curvature: m?,
            authority: s?,
        };
        let threshold = constants.least_discount_rate()?;
        let certificate = constants.certify(2.0 * equation.discount.shift).ok();
        Ok(Self {
            threshold: threshold.is_finite().then_some(threshold).ok_or(Error::Overflow)?,
            radius: certificate.map(|certificate| certificate.growth),
            factor: certificate.map(|certificate| certificate.contraction),
        })
    }
}
