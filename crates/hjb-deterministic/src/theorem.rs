//! The survey's Theorem 2, as a certificate that value-gradient iteration converges.
//!
//! The theorem is about `g = A(x) + Ba` and `f = F(x) + a*Na/2` on all of space, with `A(0) = 0`,
//! `DF(0) = 0` and `N` positive definite. It is false as printed: it needs bounds on `DA` and
//! `D²F`, not only on `A` and `DF`, and condition 7.10 has `√(s/M)` for `√(sM)`. This is the
//! corrected theorem.
//!
//! ```
//! use hjb_deterministic::theorem::Constants;
//!
//! let constants =
//!     Constants { drift_slope: 1.0, drift_curvature: 0.5, cost_curvature: 1.0, authority: 1.0 };
//! let certificate = constants.certify(6.0)?;
//! assert!(certificate.contraction < 0.3);
//! assert_eq!(certificate.iterations(1e-6)?, 10);
//! assert!(constants.certify(4.0).is_err());
//! # Ok::<(), hjb_deterministic::Error>(())
//! ```

use core_linalg::check::{self, InputError};

use crate::Error;

/// Bounds on a problem, in Euclidean and spectral norms, that hold at every state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constants {
    /// γ, with `‖DA(x)‖ ≤ γ`.
    pub drift_slope: f64,
    /// b, with `‖DA(x) − DA(y)‖ ≤ b |x − y| / (1 + |x| + |y|)`.
    pub drift_curvature: f64,
    /// M, with `‖D²F(x)‖ ≤ M`.
    pub cost_curvature: f64,
    /// s, which is `‖B N⁻¹ B*‖`.
    pub authority: f64,
}

/// The hypothesis of Theorem 2 that fails.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Hypothesis {
    /// Condition 7.5: `α > 2γ + 2√(Ms)`.
    #[error("condition 7.5 fails: the discount rate must be above {least}")]
    Discount {
        /// The right side.
        least: f64,
    },
    /// Condition 7.10, corrected: `(α − 2γ)² > 4s(M + bϖ)`.
    #[error(
        "condition 7.10 fails: at this discount rate the drift's curvature must be below {most}"
    )]
    Curvature {
        /// The `b` at which the two sides are equal.
        most: f64,
    },
}

/// What Theorem 2 guarantees, in the norm `sup |λ(x)| / |x|`.
///
/// Equation 7.4 has exactly one solution within the two bounds. The iteration 7.23 keeps them,
/// and converges to it from any start that meets them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Certificate {
    /// ϖ of equation 7.7: `|λ(x)| ≤ ϖ |x|`.
    pub growth: f64,
    /// ν of equation 7.11: `‖Dλ(x)‖ ≤ ν`.
    pub lipschitz: f64,
    /// The factor of equation 7.20, by which each iteration shrinks the error at least.
    pub contraction: f64,
}

/// The lesser root of `s z² − r z + c`, in a form that does not cancel. NaN if it is not real.
fn lesser_root(s: f64, r: f64, c: f64) -> f64 {
    2.0 * (c / r) / (1.0 + (1.0 - 4.0 * (s / r) * (c / r)).sqrt())
}

impl Constants {
    fn check(&self) -> Result<(), InputError> {
        check::non_negative("drift_slope", self.drift_slope)?;
        check::non_negative("drift_curvature", self.drift_curvature)?;
        check::non_negative("cost_curvature", self.cost_curvature)?;
        check::non_negative("authority", self.authority)
    }

    /// The certificate at this discount rate, or [`Error::Hypothesis`].
    pub fn certify(&self, discount_rate: f64) -> Result<Certificate, Error> {
        self.check()?;
        check::non_negative("discount_rate", discount_rate)?;
        let Self { drift_slope: gamma, drift_curvature: b, cost_curvature: m, authority: s } =
            *self;
        let r = discount_rate - 2.0 * gamma;
        let threshold = 2.0 * m.sqrt() * s.sqrt();
        let growth = lesser_root(s, r, m);
        if r <= threshold || growth.is_nan() {
            return Err(Hypothesis::Discount { least: 2.0 * gamma + threshold }.into());
        }
        let lipschitz = lesser_root(s, r, m + b * growth);
        let most = (r - threshold) / (2.0 * s * growth) * (0.5 * (r + threshold));
        if b >= most || lipschitz.is_nan() {
            return Err(Hypothesis::Curvature { most }.into());
        }
        let contraction = (gamma + s * lipschitz) / (discount_rate - gamma - s * growth);
        Ok(Certificate { growth, lipschitz, contraction })
    }

    /// The discount rate above which the hypotheses hold.
    pub fn least_discount_rate(&self) -> Result<f64, InputError> {
        self.check()?;
        let Self { drift_slope: gamma, drift_curvature: b, cost_curvature: m, authority: s } =
            *self;
        // As ϖ ≤ √(M/s), the hypotheses hold beyond `high`.
        let mean = m.sqrt() * s.sqrt();
        let (mut low, mut high) =
            (2.0 * (gamma + mean), 2.0 * (gamma + mean.sqrt() * (mean + b).sqrt()));
        for _ in 0..200 {
            let middle = 0.5 * (low + high);
            *(if self.certify(middle).is_ok() { &mut high } else { &mut low }) = middle;
        }
        Ok(high)
    }
}

impl Certificate {
    /// The iterations from `λ = 0` after which the error is at most `tolerance`.
    pub fn iterations(&self, tolerance: f64) -> Result<usize, InputError> {
        check::positive("tolerance", tolerance)?;
        if self.growth <= tolerance {
            return Ok(0);
        }
        Ok(((tolerance.ln() - self.growth.ln()) / self.contraction.ln()).ceil().max(1.0) as usize)
    }
}
