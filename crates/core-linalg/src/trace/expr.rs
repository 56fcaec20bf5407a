//! The symbolic scalar, and the simplifications made as it is computed with.

use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::graph::{self, Cone, record};
use super::node::{Binary, Bits, Id, Node, Unary};

/// A real number that is not known yet: a constant, or a function of a trace's arguments.
///
/// It has the arithmetic and the method names of `f64`. It cannot be compared with `<` or `==`,
/// because a trace sees only one side of a branch: use [`min`](Self::min), [`max`](Self::max), or
/// [`lt`](Self::lt) with [`select`](Self::select).
#[derive(Debug, Clone, Copy)]
pub struct Expr(pub(super) Value);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Value {
    Constant(f64),
    Symbol { epoch: u64, id: Id },
}

/// The inner product of two slices of numbers or symbols.
pub fn dot<A: Into<Expr> + Copy, B: Into<Expr> + Copy>(a: &[A], b: &[B]) -> Expr {
    if a.len() != b.len() {
        return graph::misuse(format!("dot of {} entries with {}", a.len(), b.len()), 1)[0];
    }
    a.iter().zip(b).map(|(&a, &b)| a.into() * b.into()).sum()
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

    /// √(x² + y²).
    pub fn hypot(self, other: impl Into<Self>) -> Self {
        (self.powi(2) + other.into().powi(2)).sqrt()
    }

    /// The remainder in [0, `period`), for a positive period.
    pub fn rem_euclid(self, period: impl Into<Self>) -> Self {
        let period = period.into();
        self - period * self.binary(Binary::Div, period).floor()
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

    pub(super) fn is(self, other: Self) -> bool {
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

    /// This as a constant factor times the rest.
    fn factored(self) -> (f64, Self) {
        if let Some(value) = self.as_constant() {
            return (value, 1.0.into());
        }
        graph::with(|graph| match graph.id(self).map(|id| graph.nodes()[id as usize]) {
            Some(Node::Scale(factor, rest)) => (factor.get(), graph.expr(rest)),
            _ => (1.0, self),
        })
    }

    /// The inverse of `factored`.
    fn scaled(self, factor: f64) -> Self {
        match (self.as_constant(), factor) {
            (Some(value), _) => (value * factor).into(),
            (None, 0.0) => Self::default(),
            (None, 1.0) => self,
            (None, _) => record([self], |[a]| Node::Scale(Bits::of(factor), a)),
        }
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self(Value::Constant(value))
    }
}

impl Default for Expr {
    fn default() -> Self {
        0.0.into()
    }
}

impl Add for Expr {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let ((c, a), (d, b)) = (self.factored(), other.factored());
        match (c, d) {
            (0.0, _) => other,
            (_, 0.0) => self,
            _ if a.is(b) => a.scaled(c + d),
            _ => record([self, other], |[a, b]| Node::Add(a.min(b), a.max(b))),
        }
    }
}

impl Mul for Expr {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let ((c, a), (d, b)) = (self.factored(), other.factored());
        match (a.as_constant(), b.as_constant()) {
            _ if c == 0.0 || d == 0.0 => Self::default(),
            (Some(_), _) => b.scaled(c * d),
            (_, Some(_)) => a.scaled(c * d),
            _ => record([a, b], |[a, b]| Node::Mul(a.min(b), a.max(b))).scaled(c * d),
        }
    }
}

impl Div for Expr {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        match (self.as_constant(), other.as_constant()) {
            (Some(0.0), None) => self,
            (None, Some(divisor)) if divisor.recip().is_normal() => self.mul(divisor.recip()),
            _ => self.binary(Binary::Div, other),
        }
    }
}

impl Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Sub for Expr {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

macro_rules! mixed_operators {
    ($($Op:ident $op:ident $Assign:ident $assign:ident,)*) => {$(
        impl $Op<f64> for Expr {
            type Output = Expr;

            fn $op(self, other: f64) -> Expr {
                self.$op(Expr::from(other))
            }
        }

        impl $Op<Expr> for f64 {
            type Output = Expr;

            fn $op(self, other: Expr) -> Expr {
                Expr::from(self).$op(other)
            }
        }

        impl<T: Into<Expr>> $Assign<T> for Expr {
            fn $assign(&mut self, other: T) {
                *self = (*self).$op(other.into());
            }
        }
    )*};
}

mixed_operators! {
    Add add AddAssign add_assign,
    Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign,
}

impl Sum for Expr {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

impl<'a> Sum<&'a Expr> for Expr {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.copied().sum()
    }
}

impl Product for Expr {
    fn product<I: Iterator<Item = Self>>(factors: I) -> Self {
        factors.fold(1.0.into(), Mul::mul)
    }
}
