//! Arithmetic on symbols, and the simplifications that it makes.

use std::iter::{Product, Sum};
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::ops::{AddAssign, DivAssign, MulAssign, RemAssign, SubAssign};

use super::graph::{self, record};
use super::node::{Bits, Node, Unary};
use super::symbol::{Expr, Value};

impl Expr {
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

    /// The square of a norm or of an absolute value is smooth, though they are not.
    fn smooth_square(self) -> Option<Self> {
        let (inner, power) = graph::with(|graph| {
            let node = |id| graph.nodes()[id as usize];
            let is_norm = |square, root, zero| {
                node(root) == Node::Unary(Unary::Sqrt, square) && graph.expr(zero).is(0.0.into())
            };
            match node(graph.id(self)?) {
                Node::Unary(Unary::Abs, a) => Some((graph.expr(a), 2)),
                Node::Unary(Unary::Sqrt, square) => Some((graph.expr(square), 1)),
                Node::Select(square, a, b) if is_norm(square, a, b) => {
                    Some((graph.expr(square), 1))
                }
                _ => None,
            }
        })?;
        Some(if power == 2 { inner * inner } else { inner })
    }

    fn plus(self, other: Self) -> Self {
        let ((c, a), (d, b)) = (self.factored(), other.factored());
        match (c, d) {
            (0.0, _) => other,
            (_, 0.0) => self,
            _ if a.is(b) => a.scaled(c + d),
            _ => record([self, other], |[a, b]| Node::Add(a.min(b), a.max(b))),
        }
    }

    fn minus(self, other: Self) -> Self {
        self + -other
    }

    fn times(self, other: Self) -> Self {
        let ((c, a), (d, b)) = (self.factored(), other.factored());
        match (a.as_constant(), b.as_constant()) {
            _ if c == 0.0 || d == 0.0 => Self::default(),
            (Some(_), _) => b.scaled(c * d),
            (_, Some(_)) => a.scaled(c * d),
            _ => match a.is(b).then(|| a.smooth_square()).flatten() {
                Some(square) => square * (c * d),
                None => record([a, b], |[a, b]| Node::Mul(a.min(b), a.max(b))).scaled(c * d),
            },
        }
    }

    fn over(self, other: Self) -> Self {
        match (self.as_constant(), other.as_constant()) {
            (Some(0.0), None) => self,
            (None, Some(divisor)) if divisor.recip().is_normal() => self * divisor.recip(),
            _ => self.quotient(other),
        }
    }

    fn modulo(self, other: Self) -> Self {
        self - other * self.quotient(other).trunc()
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self(Value::Constant(value))
    }
}

impl From<&f64> for Expr {
    fn from(value: &f64) -> Self {
        (*value).into()
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        *expr
    }
}

impl Default for Expr {
    fn default() -> Self {
        0.0.into()
    }
}

impl Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Neg for &Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        -*self
    }
}

/// As with `f64`, either side may be a reference, which is what an iterator gives.
macro_rules! operators {
    ($($Op:ident $op:ident $Assign:ident $assign:ident $rule:ident,)*) => {$(
        operators!(@one $Op $op $rule: Expr, T, T);
        operators!(@one $Op $op $rule: &Expr, T, T);
        operators!(@one $Op $op $rule: f64, Expr);
        operators!(@one $Op $op $rule: f64, &Expr);
        operators!(@one $Op $op $rule: &f64, Expr);
        operators!(@one $Op $op $rule: &f64, &Expr);

        impl<T: Into<Expr>> $Assign<T> for Expr {
            fn $assign(&mut self, other: T) {
                *self = self.$rule(other.into());
            }
        }
    )*};
    (@one $Op:ident $op:ident $rule:ident: $Left:ty, $Right:ty $(, $T:ident)?) => {
        impl$(<$T: Into<Expr>>)? $Op<$Right> for $Left {
            type Output = Expr;

            fn $op(self, other: $Right) -> Expr {
                Expr::from(self).$rule(other.into())
            }
        }
    };
}

operators! {
    Add add AddAssign add_assign plus,
    Sub sub SubAssign sub_assign minus,
    Mul mul MulAssign mul_assign times,
    Div div DivAssign div_assign over,
    Rem rem RemAssign rem_assign modulo,
}

impl<T: Into<Expr>> Sum<T> for Expr {
    fn sum<I: Iterator<Item = T>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

impl<T: Into<Expr>> Product<T> for Expr {
    fn product<I: Iterator<Item = T>>(factors: I) -> Self {
        factors.fold(1.0.into(), Mul::mul)
    }
}
