//! The operations of an expression graph, and their values on numbers.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytemuck::cast_slice;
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

/// The numbers of a table. They are compared and saved by their bits.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub(super) struct Entries(pub Arc<[f64]>);

impl Entries {
    /// The entry at `place`, or NaN if there is none.
    #[inline]
    pub fn at(&self, place: f64) -> f64 {
        let is_index = (place as usize) as f64 == place;
        self.0.get(place as usize).copied().filter(|_| is_index).unwrap_or(f64::NAN)
    }

    fn bits(&self) -> &[u64] {
        cast_slice(&self.0)
    }
}

impl From<Vec<u64>> for Entries {
    fn from(bits: Vec<u64>) -> Self {
        Self(cast_slice(&bits).into())
    }
}

impl From<Entries> for Vec<u64> {
    fn from(entries: Entries) -> Self {
        entries.bits().into()
    }
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.bits() == other.bits()
    }
}

impl Eq for Entries {}

impl Hash for Entries {
    /// Of a sample, so that recording a look-up costs no more in a large table.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().iter().step_by(1 + self.0.len() / 64).for_each(|bits| bits.hash(state));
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
    /// The number of a table, and the operand that is a place in it.
    Take(u32, Id),
}

impl Node {
    pub fn operands(self) -> impl Iterator<Item = Id> {
        let (ids, count) = match self {
            Self::Input(_) | Self::Constant(_) => ([0; 3], 0),
            Self::Scale(_, a) | Self::Unary(_, a) | Self::Take(_, a) => ([a, 0, 0], 1),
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
            Self::Take(table, a) => Self::Take(table, new(a)),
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
    /// The first operand if it is a whole number from zero to below the second, else NaN.
    Index,
    /// The bits that two whole numbers share, in two's complement. NaN for other numbers.
    And,
}

/// From here on, not every whole number is an `f64`.
pub(super) const WHOLE_LIMIT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

fn is_whole(a: f64) -> bool {
    a.abs() < WHOLE_LIMIT && (a as i64) as f64 == a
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
            Self::Index if (a as usize) as f64 == a && a < b => a,
            Self::And if is_whole(a) && is_whole(b) => (a as i64 & b as i64) as f64,
            Self::Index | Self::And => f64::NAN,
        }
    }
}
