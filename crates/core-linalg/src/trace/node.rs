//! The operations of an expression graph, and their values on numbers.

use serde::{Deserialize, Serialize};

/// A node's place in its graph. Operands come before their users.
pub(super) type Id = u32;

/// A number held as its bits, so that it hashes, and saves exactly even when infinite.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Bits(u64);

impl Bits {
    pub fn of(value: f64) -> Self {
        Self(value.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// Negation and subtraction are scalings by −1, so that every linear expression has one form.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Node {
    /// Holds its own place, which keeps inputs distinct.
    Input(Id),
    Constant(Bits),
    Scale(Bits, Id),
    Add(Id, Id),
    Mul(Id, Id),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    /// The second operand where the first is not zero, else the third.
    Select(Id, Id, Id),
}

impl Node {
    pub fn operands(self) -> impl Iterator<Item = Id> {
        let (ids, count) = match self {
            Self::Input(_) | Self::Constant(_) => ([0; 3], 0),
            Self::Scale(_, a) | Self::Unary(_, a) => ([a, 0, 0], 1),
            Self::Add(a, b) | Self::Mul(a, b) | Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select(a, b, c) => ([a, b, c], 3),
        };
        ids.into_iter().take(count)
    }

    pub fn renumbered(self, new: impl Fn(Id) -> Id) -> Self {
        match self {
            Self::Input(own) => Self::Input(new(own)),
            Self::Constant(_) => self,
            Self::Scale(factor, a) => Self::Scale(factor, new(a)),
            Self::Add(a, b) => Self::Add(new(a), new(b)),
            Self::Mul(a, b) => Self::Mul(new(a), new(b)),
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Select(a, b, c) => Self::Select(new(a), new(b), new(c)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Unary {
    Abs,
    Sign,
    Floor,
    Sqrt,
    Cbrt,
    Exp,
    ExpM1,
    Ln,
    Ln1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Sigmoid,
    Softplus,
    Erf,
    Erfc,
}

impl Unary {
    #[inline]
    pub fn apply(self, a: f64) -> f64 {
        match self {
            Self::Abs => a.abs(),
            Self::Sign if a == 0.0 => a,
            Self::Sign => a.signum(),
            Self::Floor => a.floor(),
            Self::Sqrt => a.sqrt(),
            Self::Cbrt => a.cbrt(),
            Self::Exp => a.exp(),
            Self::ExpM1 => a.exp_m1(),
            Self::Ln => a.ln(),
            Self::Ln1p => a.ln_1p(),
            Self::Sin => a.sin(),
            Self::Cos => a.cos(),
            Self::Tan => a.tan(),
            Self::Asin => a.asin(),
            Self::Acos => a.acos(),
            Self::Atan => a.atan(),
            Self::Sinh => a.sinh(),
            Self::Cosh => a.cosh(),
            Self::Tanh => a.tanh(),
            Self::Asinh => a.asinh(),
            Self::Acosh => a.acosh(),
            Self::Atanh => a.atanh(),
            Self::Sigmoid => 1.0 / (1.0 + (-a).exp()),
            Self::Softplus => a.max(0.0) + (-a.abs()).exp().ln_1p(),
            Self::Erf => libm::erf(a),
            Self::Erfc => libm::erfc(a),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Binary {
    Div,
    Pow,
    Atan2,
    Min,
    Max,
    Less,
    LessOrEqual,
    Equal,
}

impl Binary {
    /// Unlike `f64::min` and `f64::max`, these pass NaN on, so that a bound cannot hide a fault.
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Div => a / b,
            Self::Pow => a.powf(b),
            Self::Atan2 => a.atan2(b),
            Self::Min if a < b || a.is_nan() => a,
            Self::Max if a > b || a.is_nan() => a,
            Self::Min | Self::Max => b,
            Self::Less => f64::from(a < b),
            Self::LessOrEqual => f64::from(a <= b),
            Self::Equal => f64::from(a == b),
        }
    }
}
