//! The kernels. Each built-in one is a *profile* applied to a distance or an inner product.

use std::fmt::Debug;
use std::ops::{Add, Mul};
use std::sync::Arc;

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::{Columns, NoGradient};
use crate::check::{self, InputError};
use crate::simd::{self, Lanes, Simd};

/// A kernel of the user's own. It must be symmetric and positive semidefinite.
///
/// Its arguments arrive divided by the length scales.
pub trait CustomKernel: Debug + Send + Sync {
    /// `k(x, y)`.
    fn value(&self, x: &[f64], y: &[f64]) -> f64;

    /// Writes the gradient of `k(x, y)` in `x`. Only a model's gradients need it.
    fn gradient(&self, _x: &[f64], _y: &[f64], _out: &mut [f64]) -> Result<(), NoGradient> {
        Err(NoGradient)
    }
}

/// The shape of a kernel. `x` and `y` are divided by the length scales, and `r = |x − y|`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Family {
    /// Left to a fit that tunes itself. Where nothing chooses, it is Gaussian.
    Auto,
    /// `exp(−r²/2)`.
    #[default]
    Gaussian,
    /// `exp(−r)`.
    Matern12,
    /// `(1 + √3 r) exp(−√3 r)`.
    Matern32,
    /// `(1 + √5 r + 5r²/3) exp(−√5 r)`.
    Matern52,
    /// `exp(−Σ |xₐ − yₐ|)`.
    Laplacian,
    /// `(x·y + offset)^degree`.
    Polynomial {
        /// At least one.
        degree: u32,
        /// Not negative.
        offset: f64,
    },
    /// `x·y`.
    Linear,
    /// `exp(−2 Σ sin²(π (xₐ − yₐ) / pₐ) / ℓₐ²)` on the inputs as given, so that `ℓ` has no unit.
    Periodic {
        /// One period, or one per input. An input with an infinite period is Gaussian. With
        /// none, a fit that tunes itself learns them.
        periods: Vec<f64>,
    },
    /// What `+` and `*` make of families. The length scales multiply those of every factor.
    Sum(Vec<Term>),
    /// The user's own. A model that holds one cannot be saved.
    #[serde(skip)]
    Custom(Arc<dyn CustomKernel>),
}

/// A weight times a product of kernels: one term of a [`Family::Sum`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Term {
    /// Positive.
    pub weight: f64,
    /// None of them is a sum.
    pub factors: Vec<Kernel>,
}

impl Family {
    /// The kernel as a sum of products.
    pub fn terms(self) -> Vec<Term> {
        match self {
            Self::Sum(terms) => terms,
            family => vec![Term { weight: 1.0, factors: vec![Kernel::unscaled(family)] }],
        }
    }
}

impl Add for Family {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::Sum([self.terms(), other.terms()].concat())
    }
}

impl Mul for Family {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (left, right) = (self.terms(), other.terms());
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        let product = |(a, b): (&Term, &Term)| Term {
            weight: a.weight * b.weight,
            factors: [&a.factors[..], &b.factors].concat(),
        };
        Self::Sum(pairs.map(product).collect())
    }
}

/// Requires positive weights, and products that are neither empty nor hold sums.
fn check_terms(terms: &[Term]) -> Result<(), InputError> {
    check::not_empty("the sum of kernels", terms.len())?;
    terms.iter().try_for_each(|Term { weight, factors }| {
        check::positive("the weight of a kernel", *weight)?;
        check::not_empty("the product of kernels", factors.len())?;
        let sums = factors.iter().filter(|factor| matches!(factor.family(), Family::Sum(_)));
        check::length("the list of sums within a product", sums.count(), 0)
    })
}

/// What a profile is applied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Metric {
    Squared,
    Absolute,
    Product,
}

/// Which derivative of a profile is wanted.
#[derive(Clone, Copy, Debug)]
pub(super) enum Order {
    Value,
    Slope,
    Curvature,
}

impl Family {
    /// Whether the kernel is known to depend on `x − y` alone.
    pub fn is_stationary(&self) -> bool {
        !matches!(self, Self::Polynomial { .. } | Self::Linear | Self::Sum(_) | Self::Custom(_))
    }

    /// The period of an input, if it has one.
    pub fn period(&self, input: usize) -> Option<f64> {
        let Self::Periodic { periods } = self else { return None };
        periods.get(input).or(periods.last()).copied().filter(|period| period.is_finite())
    }

    /// Whether the functions that the kernel spans have gradients that can be fitted.
    pub(super) fn is_smooth(&self) -> bool {
        !matches!(self, Self::Matern12 | Self::Laplacian | Self::Sum(_) | Self::Custom(_))
    }

    pub(super) fn metric(&self) -> Metric {
        match self {
            Self::Laplacian => Metric::Absolute,
            Self::Polynomial { .. } | Self::Linear => Metric::Product,
            _ => Metric::Squared,
        }
    }

    /// Replaces each value of the metric by the profile there, or by a derivative of it.
    pub(super) fn apply(&self, order: Order, metrics: &mut [f64]) {
        simd::dispatch!(|simd| self.apply_with(simd, order, metrics));
    }

    #[inline(always)]
    fn apply_with<S: Simd>(&self, simd: S, order: Order, metrics: &mut [f64]) {
        macro_rules! map {
            (|$s:ident| $body:expr) => {
                simd::map(
                    simd,
                    metrics,
                    #[inline(always)]
                    |$s| $body,
                )
            };
        }
        let by_order = |values: [f64; 3]| values[order as usize];
        // A Matérn profile and its derivatives are (a + b r + c r²) e⁻ʳ, or e⁻ʳ times pole / r.
        let (stretch, [a, b, c, pole]) = match (self, order) {
            (Self::Matern12, Order::Value) => (1.0, [1.0, 0.0, 0.0, 0.0]),
            (Self::Matern12, _) => (1.0, [0.0, 0.0, 0.0, -0.5]),
            (Self::Matern32, Order::Value) => (3.0, [1.0, 1.0, 0.0, 0.0]),
            (Self::Matern32, Order::Slope) => (3.0, [-1.5, 0.0, 0.0, 0.0]),
            (Self::Matern32, Order::Curvature) => (3.0, [0.0, 0.0, 0.0, 2.25]),
            (Self::Matern52, Order::Value) => (5.0, [1.0, 1.0, 1.0 / 3.0, 0.0]),
            (Self::Matern52, Order::Slope) => (5.0, [-5.0 / 6.0, -5.0 / 6.0, 0.0, 0.0]),
            (Self::Matern52, Order::Curvature) => (5.0, [25.0 / 12.0, 0.0, 0.0, 0.0]),
            (Self::Auto | Self::Gaussian | Self::Periodic { .. } | Self::Laplacian, _) => {
                let rate = if matches!(self, Self::Laplacian) { -1.0 } else { -0.5 };
                let factor = by_order([1.0, rate, rate * rate]);
                return map!(|s| (s * rate).exp() * factor);
            }
            (&Self::Polynomial { degree, offset }, _) => {
                let p = f64::from(degree);
                let factor = by_order([1.0, p, p * (p - 1.0)]);
                let exponent = degree.saturating_sub(order as u32);
                return map!(|s| power(s + offset, exponent) * factor);
            }
            (Self::Linear | Self::Sum(_) | Self::Custom(_), Order::Value) => return,
            (Self::Linear | Self::Sum(_) | Self::Custom(_), _) => {
                return metrics.fill(by_order([0.0, 1.0, 0.0]));
            }
        };
        // Beyond this e⁻ʳ is zero, and an infinite r would turn the product into NaN.
        let far = Lanes::<S>::splat(simd, 800.0);
        if pole == 0.0 {
            map!(|s| {
                let r = (s * stretch).sqrt().min(far);
                (r.mul_add(r.constant(c), r.constant(b))).mul_add(r, r.constant(a)) * (-r).exp()
            });
        } else {
            // The pole is always multiplied by differences that vanish with r.
            map!(|s| {
                let (r, zero) = ((s * stretch).sqrt(), s.constant(0.0));
                r.gt(zero).select((-r).exp() * pole / r, zero)
            });
        }
    }
}

#[inline(always)]
fn power<S: Simd>(mut base: Lanes<S>, mut exponent: u32) -> Lanes<S> {
    let mut result = base.constant(1.0);
    while exponent > 0 {
        if exponent % 2 == 1 {
            result *= base;
        }
        base *= base;
        exponent /= 2;
    }
    result
}

/// The entry for an input, of a list that has one entry or one per input.
fn each(values: &[f64], input: usize) -> f64 {
    values[input.min(values.len() - 1)]
}

/// Requires one number, or one per input, each above zero and possibly infinite.
pub(super) fn check_sizes(name: &str, sizes: &[f64], inputs: usize) -> Result<(), InputError> {
    check::not_empty(name, sizes.len())?;
    if sizes.len() != 1 {
        check::length(name, sizes.len(), inputs)?;
    }
    sizes.iter().try_for_each(|&size| check::range(name, size, size > 0.0, "positive"))
}

/// A family with its length scales.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernel {
    family: Family,
    length_scales: Vec<f64>,
    origin: Vec<f64>,
}

impl Kernel {
    /// A kernel with one length scale, or one per input. An infinite scale ignores its input.
    pub fn new(family: Family, length_scales: &[f64]) -> Result<Self, InputError> {
        check_sizes("length_scale", length_scales, length_scales.len())?;
        let kernel = Self { length_scales: length_scales.into(), ..Self::unscaled(family) };
        kernel.check_family().map(|()| kernel)
    }

    /// A kernel with length scales of one, which is yet to be checked.
    fn unscaled(family: Family) -> Self {
        let family = if matches!(family, Family::Auto) { Family::Gaussian } else { family };
        Self { family, length_scales: vec![1.0], origin: vec![0.0] }
    }

    /// A kernel for the points `x`: each scale is `width √inputs` standard deviations of its
    /// column. A width of 1 is smooth, and 0.3 is local.
    pub fn for_points(family: Family, x: MatRef<f64>, width: f64) -> Result<Self, InputError> {
        check::positive("width", width)?;
        let mut spreads = Columns::of(x, None)?.spreads;
        if let Family::Periodic { periods } = &family {
            check_sizes("period", periods, spreads.len())?;
        }
        for (input, spread) in spreads.iter_mut().enumerate() {
            let unit = if family.period(input).is_some() { 1.0 } else { *spread };
            *spread = unit * width * (x.ncols() as f64).sqrt();
        }
        Self::new(family, &spreads)
    }

    /// The same kernel on `x − origin`, which changes no stationary kernel.
    pub fn centered_at(self, origin: &[f64]) -> Result<Self, InputError> {
        let kernel = Self { origin: origin.into(), ..self };
        kernel.check(origin.len()).map(|()| kernel)
    }

    /// The family.
    pub fn family(&self) -> &Family {
        &self.family
    }

    /// The length scale of an input.
    pub fn length_scale(&self, input: usize) -> f64 {
        each(&self.length_scales, input)
    }

    /// What is subtracted from an input.
    pub fn origin(&self, input: usize) -> f64 {
        each(&self.origin, input)
    }

    fn check_family(&self) -> Result<(), InputError> {
        match &self.family {
            Family::Polynomial { degree, offset } => {
                check::at_least("degree", *degree as usize, 1)?;
                check::non_negative("offset", *offset)
            }
            Family::Periodic { periods } => check_sizes("period", periods, periods.len()),
            Family::Sum(terms) => check_terms(terms),
            _ => Ok(()),
        }
    }

    /// Requires settings that suit points with this many inputs.
    pub fn check(&self, inputs: usize) -> Result<(), InputError> {
        check::at_least("the number of inputs", inputs, 1)?;
        check_sizes("length_scale", &self.length_scales, inputs)?;
        if let Family::Periodic { periods } = &self.family {
            check_sizes("period", periods, inputs)?;
        }
        if let Family::Sum(terms) = &self.family {
            terms.iter().flat_map(|term| &term.factors).try_for_each(|own| own.check(inputs))?;
        }
        if self.origin.len() != 1 {
            check::length("origin", self.origin.len(), inputs)?;
        }
        check::finite_slice("origin", &self.origin)?;
        self.check_family()
    }
}
