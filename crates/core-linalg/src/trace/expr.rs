//! The functions of the symbolic scalar.

use std::f64::consts::{LN_2, LN_10, PI};

use super::graph::{self, Cone, record};
use super::node::{Binary, Node, Unary};
use super::symbol::{Expr, Value};

/// The inner product of two slices of numbers or symbols.
pub fn dot<A: Into<Expr> + Copy, B: Into<Expr> + Copy>(a: &[A], b: &[B]) -> Expr {
    if a.len() != b.len() {
        return graph::misuse(format!("dot of {} entries with {}", a.len(), b.len()), 1)[0];
    }
    a.iter().zip(b).map(|(&a, &b)| a.into() * b.into()).sum()
}

/// The Euclidean length. Its derivative at zero is zero, so that `norm(v) * v` has one there.
pub fn norm(entries: &[Expr]) -> Expr {
    let square = dot(entries, entries);
    square.select(square.sqrt(), 0.0)
}

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $name:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(self) -> Self {
            self.unary(Unary::$op)
        }
    )*};
}

impl Expr {
    /// The value, if it depends on no argument.
    pub fn as_constant(self) -> Option<f64> {
        match self.0 {
            Value::Constant(value) => Some(value),
            Value::Symbol { .. } => None,
        }
    }

    /// Whether any of `symbols` is used in computing this.
    pub fn depends_on(self, symbols: &[Expr]) -> bool {
        graph::with(|graph| {
            let mut used = Cone::new(graph.nodes()).of(graph.id(self).as_slice());
            used.sort_unstable();
            symbols.iter().filter_map(|&s| graph.id(s)).any(|id| used.binary_search(&id).is_ok())
        })
    }

    unary_methods! {
        /// The absolute value. Its derivative at zero is zero.
        abs => Abs,
        /// −1, 0 or 1.
        sign => Sign,
        /// The largest integer not above this.
        floor => Floor,
        /// The square root.
        sqrt => Sqrt,
        /// The cube root.
        cbrt => Cbrt,
        /// eˣ.
        exp => Exp,
        /// eˣ − 1, accurate near zero.
        exp_m1 => ExpM1,
        /// The natural logarithm.
        ln => Ln,
        /// ln(1 + x), accurate near zero.
        ln_1p => Ln1p,
        /// The sine.
        sin => Sin,
        /// The cosine.
        cos => Cos,
        /// The tangent.
        tan => Tan,
        /// The inverse sine.
        asin => Asin,
        /// The inverse cosine.
        acos => Acos,
        /// The inverse tangent.
        atan => Atan,
        /// The hyperbolic sine.
        sinh => Sinh,
        /// The hyperbolic cosine.
        cosh => Cosh,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// The inverse hyperbolic sine.
        asinh => Asinh,
        /// The inverse hyperbolic cosine.
        acosh => Acosh,
        /// The inverse hyperbolic tangent.
        atanh => Atanh,
        /// 1 / (1 + e⁻ˣ).
        sigmoid => Sigmoid,
        /// ln(1 + eˣ), without overflow.
        softplus => Softplus,
        /// The error function.
        erf => Erf,
        /// 1 − erf x, accurate for large x.
        erfc => Erfc,
    }

    /// The sine and the cosine.
    pub fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    /// 2ˣ.
    pub fn exp2(self) -> Self {
        (LN_2 * self).exp()
    }

    /// The logarithm to a base.
    pub fn log(self, base: impl Into<Self>) -> Self {
        self.ln() / base.into().ln()
    }

    /// The logarithm to base 2.
    pub fn log2(self) -> Self {
        self.ln() / LN_2
    }

    /// The logarithm to base 10.
    pub fn log10(self) -> Self {
        self.ln() / LN_10
    }

    /// From degrees.
    pub fn to_radians(self) -> Self {
        self * (PI / 180.0)
    }

    /// From radians.
    pub fn to_degrees(self) -> Self {
        self * (180.0 / PI)
    }

    /// `self * factor + addend`.
    pub fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        self * factor.into() + addend.into()
    }

    /// −1 below zero, else 1.
    pub fn signum(self) -> Self {
        self.sign().select(self.sign(), 1.0)
    }

    /// The size of this, with the [`signum`](Self::signum) of `sign`.
    pub fn copysign(self, sign: impl Into<Self>) -> Self {
        self.abs() * sign.into().signum()
    }

    /// The smallest integer not below this.
    pub fn ceil(self) -> Self {
        -(-self).floor()
    }

    /// The integer part.
    pub fn trunc(self) -> Self {
        self.sign() * self.abs().floor()
    }

    /// What is left without the integer part.
    pub fn fract(self) -> Self {
        self - self.trunc()
    }

    /// The nearest integer; halves go away from zero.
    pub fn round(self) -> Self {
        self.trunc() + (2.0 * self.fract()).trunc()
    }

    /// 1 / x.
    pub fn recip(self) -> Self {
        1.0 / self
    }

    /// An integer power, by multiplication, so that polynomials are seen as such.
    pub fn powi(self, exponent: i32) -> Self {
        let magnitude = exponent.unsigned_abs();
        let bits = (0..u32::BITS - magnitude.leading_zeros()).rev();
        let power = bits.fold(Self::from(1.0), |power, bit| match magnitude >> bit & 1 {
            0 => power * power,
            _ => power * power * self,
        });
        if exponent < 0 { power.recip() } else { power }
    }

    /// Any power.
    pub fn powf(self, exponent: impl Into<Self>) -> Self {
        let exponent = exponent.into();
        match exponent.as_constant() {
            Some(0.5) => self.sqrt(),
            Some(p) if p.fract() == 0.0 && p.abs() <= 64.0 => self.powi(p as i32),
            _ => self.binary(Binary::Pow, exponent),
        }
    }

    /// The angle of the point (`x`, `self`).
    pub fn atan2(self, x: impl Into<Self>) -> Self {
        self.binary(Binary::Atan2, x.into())
    }

    /// √(x² + y²), as [`norm`] has it.
    pub fn hypot(self, other: impl Into<Self>) -> Self {
        norm(&[self, other.into()])
    }

    /// The remainder in [0, `period`), for a positive period.
    pub fn rem_euclid(self, period: impl Into<Self>) -> Self {
        let period = period.into();
        self - period * self.quotient(period).floor()
    }

    /// The quotient, rounded as that of two `f64` is. The operator `/` multiplies by a constant's
    /// reciprocal, which is faster, but may miss a whole number by a rounding.
    pub fn quotient(self, divisor: impl Into<Self>) -> Self {
        self.binary(Binary::Div, divisor.into())
    }

    /// The bits that two whole numbers share, as `&` gives for `i64`. NaN if either is not whole.
    pub fn bit_and(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::And, other.into())
    }

    /// The smaller of the two, or NaN if either is. At a tie the derivative is that of `self`.
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.bounded(Binary::Min, other.into(), f64::INFINITY)
    }

    /// The larger of the two, or NaN if either is. At a tie the derivative is that of `self`.
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.bounded(Binary::Max, other.into(), f64::NEG_INFINITY)
    }

    /// The nearest value between `low` and `high`, which may be infinite.
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// 1 where `self < other`, else 0.
    pub fn lt(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Less, other.into())
    }

    /// 1 where `self <= other`, else 0.
    pub fn le(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::LessOrEqual, other.into())
    }

    /// 1 where `self > other`, else 0.
    pub fn gt(self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    /// 1 where `self >= other`, else 0.
    pub fn ge(self, other: impl Into<Self>) -> Self {
        other.into().le(self)
    }

    /// 1 where `self == other`, else 0.
    pub fn equals(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Equal, other.into())
    }

    /// `then` where this is not zero, else `otherwise`. NaN on the side not taken reaches neither
    /// the value nor its derivatives.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let (then, otherwise) = (then.into(), otherwise.into());
        match self.as_constant() {
            Some(0.0) => otherwise,
            Some(_) => then,
            None if then.is(otherwise) => then,
            None => record([self, then, otherwise], |[c, a, b]| Node::Select(c, a, b)),
        }
    }

    pub(crate) fn is(self, other: Self) -> bool {
        self.0 == other.0
    }

    pub(super) fn unary(self, op: Unary) -> Self {
        match self.as_constant() {
            Some(a) => op.apply(a).into(),
            None => record([self], |[a]| Node::Unary(op, a)),
        }
    }

    pub(super) fn binary(self, op: Binary, other: Self) -> Self {
        match (self.as_constant(), other.as_constant()) {
            (Some(a), Some(b)) => op.apply(a, b).into(),
            _ => record([self, other], |[a, b]| Node::Binary(op, a, b)),
        }
    }

    fn bounded(self, op: Binary, bound: Self, no_bound: f64) -> Self {
        if bound.is(no_bound.into()) || bound.is(self) { self } else { self.binary(op, bound) }
    }
}
