//! The linear-quadratic problem, as its caller states it.

use core_linalg::check::{self, InputError};
use faer::{Mat, MatRef, c64};

use super::matrix::congruence;
use super::matrix::precision::symmetrized;

/// Whether a plant flows or steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// `ẋ = A x + B u`; stable modes have a negative real part.
    Continuous,
    /// `x⁺ = A x + B u`; stable modes lie inside the unit circle.
    Discrete,
}

impl Time {
    /// How far a mode lies beyond the stability boundary: negative if it is stable.
    pub(super) fn growth(self, mode: c64) -> f64 {
        match self {
            Self::Continuous => mode.re,
            Self::Discrete => mode.norm() - 1.0,
        }
    }

    /// The change in the form `x` along the paths of `a`: its rate, or that of one step.
    pub(super) fn change(self, x: MatRef<f64>, a: MatRef<f64>) -> Mat<f64> {
        match self {
            Self::Continuous => symmetrized(x, a, 2.0),
            Self::Discrete => congruence(x, a) - x,
        }
    }

    /// The mirror image of a mode in the stability boundary.
    pub(super) fn mirror(self, mode: c64) -> c64 {
        match self {
            Self::Continuous => -mode.conj(),
            Self::Discrete => mode / mode.norm_sqr(),
        }
    }

    /// The point of the stability boundary nearest to a mode.
    pub(super) fn onto_boundary(self, mode: c64) -> c64 {
        match self {
            Self::Continuous => c64::new(0.0, mode.im),
            Self::Discrete => c64::cis(mode.arg()),
        }
    }
}

/// Refuses a problem of this order if its working matrices would not fit in memory.
pub fn check_order(order: usize) -> Result<(), InputError> {
    check::memory("the problem", 16.0 * 8.0 * (order as f64).powi(2))
}

/// Checks the shapes and entries of a plant, and returns its numbers of states and inputs.
pub(super) fn check_plant(a: MatRef<f64>, b: MatRef<f64>) -> Result<(usize, usize), InputError> {
    check_order(a.nrows().max(b.ncols()))?;
    let (states, inputs) = (check::square("A", a)?, b.ncols());
    check::not_empty("B", inputs)?;
    check::matrix("B", b, states, inputs).map(|()| (states, inputs))
}

/// A linear plant with a quadratic cost. It borrows its matrices, which are checked once.
///
/// `Q` and `R` are symmetric up to rounding. Neither need be definite, and in discrete time `R`
/// may be singular.
#[derive(Clone, Copy, Debug)]
pub struct Regulator<'a> {
    pub(super) time: Time,
    pub(super) a: MatRef<'a, f64>,
    pub(super) b: MatRef<'a, f64>,
    pub(super) q: MatRef<'a, f64>,
    pub(super) r: MatRef<'a, f64>,
    pub(super) s: Option<MatRef<'a, f64>>,
    pub(super) e: Option<MatRef<'a, f64>>,
    pub(super) discount: Discount,
}

/// A discount, as the map `μ ↦ factor · μ − shift` of the modes that removes it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Discount {
    pub shift: f64,
    pub factor: f64,
}

impl Discount {
    pub const NONE: Self = Self { shift: 0.0, factor: 1.0 };

    /// The caller's mode, from one of the equation without a discount.
    pub fn restore(self, mode: c64) -> c64 {
        (mode + self.shift) / self.factor
    }
}

impl<'a> Regulator<'a> {
    /// The plant `(a, b)` with the weights `q` on the state and `r` on the input.
    pub fn new(
        time: Time,
        a: MatRef<'a, f64>,
        b: MatRef<'a, f64>,
        q: MatRef<'a, f64>,
        r: MatRef<'a, f64>,
    ) -> Result<Self, InputError> {
        let (states, inputs) = check_plant(a, b)?;
        check::symmetric("Q", q, states)?;
        check::symmetric("R", r, inputs)?;
        Ok(Self { time, a, b, q, r, s: None, e: None, discount: Discount::NONE })
    }

    /// The plant `ẋ = A x + B u`, with the cost `∫ xᵀQx + uᵀRu dt`.
    pub fn continuous(
        a: MatRef<'a, f64>,
        b: MatRef<'a, f64>,
        q: MatRef<'a, f64>,
        r: MatRef<'a, f64>,
    ) -> Result<Self, InputError> {
        Self::new(Time::Continuous, a, b, q, r)
    }

    /// The plant `x⁺ = A x + B u`, with the cost `Σ xᵀQx + uᵀRu`.
    pub fn discrete(
        a: MatRef<'a, f64>,
        b: MatRef<'a, f64>,
        q: MatRef<'a, f64>,
        r: MatRef<'a, f64>,
    ) -> Result<Self, InputError> {
        Self::new(Time::Discrete, a, b, q, r)
    }

    /// Adds `2 xᵀS u` to the running cost.
    pub fn with_cross_term(self, s: MatRef<'a, f64>) -> Result<Self, InputError> {
        check::matrix("S", s, self.states(), self.inputs())?;
        Ok(Self { s: Some(s), ..self })
    }

    /// Puts a nonsingular `E` on the left of the plant's equation. The cost from `x` is then
    /// `xᵀEᵀXEx`, as in SciPy.
    pub fn with_descriptor(self, e: MatRef<'a, f64>) -> Result<Self, InputError> {
        check::matrix("E", e, self.states(), self.states())?;
        Ok(Self { e: Some(e), ..self })
    }

    /// Weights the cost at time `t` by `exp(−rate · t)`, in continuous time. Stabilising then means
    /// that every pole has a real part below `rate / 2`.
    pub fn with_discount_rate(self, rate: f64) -> Result<Self, InputError> {
        check::non_negative("discount_rate", rate)?;
        let applies = self.time == Time::Continuous || rate == 0.0;
        check::range("discount_rate", rate, applies, "zero in discrete time: give a discount")?;
        let discount = Discount { shift: rate / 2.0, ..self.discount };
        Ok(Self { discount, ..self })
    }

    /// Weights the cost at step `k` by `factorᵏ`, in discrete time. Stabilising then means that
    /// every pole has a modulus below `1 / √factor`.
    pub fn with_discount(self, factor: f64) -> Result<Self, InputError> {
        check::range("discount", factor, factor > 0.0 && factor <= 1.0, "above 0 and at most 1")?;
        let applies = self.time == Time::Discrete || factor == 1.0;
        check::range("discount", factor, applies, "one in continuous time: give a discount_rate")?;
        let discount = Discount { factor: factor.sqrt(), ..self.discount };
        Ok(Self { discount, ..self })
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.a.nrows()
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.b.ncols()
    }

    /// Requires the time in which `method` is defined.
    pub(super) fn require(&self, time: Time) -> Result<(), InputError> {
        let name = |time| if time == Time::Continuous { "continuous" } else { "discrete" };
        check::choice("the regulator's time", name(self.time), &[(name(time), ())])
    }
}
