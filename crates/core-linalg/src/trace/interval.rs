//! Bounds a function over a box, by interval arithmetic that is itself traced.

use super::node::{Binary, Id, Node, Unary};
use super::{Expr, Function, TraceError};

/// The ends between which a node lies wherever it is defined. An end that is not known is NaN, and
/// every rule below either passes that on or draws no conclusion from it.
#[derive(Clone, Copy)]
struct Interval {
    low: Expr,
    high: Expr,
    /// Whether the node is never negative, on any box. This spares the tests of its sign.
    non_negative: bool,
    /// Whether the node is one number. Equal ends do not show that, since both may be unknown.
    is_point: bool,
}

impl Function {
    /// For a function of `[x, y]`, one of `[x, low, high]` that no output exceeds, rounding aside,
    /// while y is from `low` to `high`. It is NaN where no bound is known.
    pub fn upper_bound(&self) -> Result<Self, TraceError> {
        let &[fixed, size] = self.arguments() else {
            return Err(TraceError::Misuse("a bound needs a function of two arguments".into()));
        };
        let definition = self.definition();
        Self::trace([fixed, size, size], |[x, low, high]| {
            let boxed = low.iter().zip(high).map(|(&low, &high)| Interval::new(low, high));
            let mut all: Vec<_> = x.iter().map(|&x| Interval::point(x)).chain(boxed).collect();
            self.call_with(&[x, low], |id, value| {
                let (node, of) = (definition.nodes[id], |id: Id| all[id as usize]);
                let is_fixed = node.operands().all(|operand| of(operand).is_point);
                all.push(if is_fixed { Interval::point(value) } else { Interval::of(node, of) });
                value
            });
            definition.outputs.iter().map(|&id| all[id as usize].high).collect::<Vec<_>>()
        })
    }
}

impl Interval {
    fn new(low: Expr, high: Expr) -> Self {
        Self { low, high, non_negative: false, is_point: false }
    }

    fn non_negative(low: Expr, high: Expr) -> Self {
        Self { non_negative: true, ..Self::new(low, high) }
    }

    fn point(value: Expr) -> Self {
        Self { is_point: true, ..Self::new(value, value) }
    }

    fn unknown() -> Self {
        Self::new(f64::NAN.into(), f64::NAN.into())
    }

    fn constant(self) -> Option<f64> {
        self.low.as_constant().filter(|_| self.is_point)
    }

    /// The image under a function that rises, or else falls.
    fn monotone(self, rises: bool, f: impl Fn(Expr) -> Expr) -> Self {
        let (low, high) = (f(self.low), f(self.high));
        if rises { Self::new(low, high) } else { Self::new(high, low) }
    }

    /// This where `condition` holds, and unknown elsewhere.
    fn provided(self, condition: Expr) -> Self {
        self.monotone(true, |end| condition.select(end, f64::NAN))
    }

    /// The range of a function that is monotone in each operand.
    fn corners(self, other: Self, f: impl Fn(Expr, Expr) -> Expr) -> Self {
        let [a, b] = [self.low, self.high].map(|end| [f(end, other.low), f(end, other.high)]);
        Self::new(a[0].min(a[1]).min(b[0].min(b[1])), a[0].max(a[1]).max(b[0].max(b[1])))
    }

    fn abs(self) -> Self {
        Self::non_negative(self.low.max(-self.high).max(0.0), self.high.max(-self.low))
    }

    /// Whether the interval lies on one side of a pole at zero.
    fn has_one_sign(self) -> Expr {
        if self.non_negative { 1.0.into() } else { self.low.ge(0.0).max(self.high.lt(0.0)) }
    }

    fn of(node: Node, of: impl Fn(Id) -> Self) -> Self {
        match node {
            Node::Scale(factor, a) => of(a).monotone(factor.get() > 0.0, |end| factor.get() * end),
            Node::Add(a, b) => Self::new(of(a).low + of(b).low, of(a).high + of(b).high),
            Node::Mul(a, b) if a == b => {
                let size = of(a).abs();
                Self::non_negative(size.low * size.low, size.high * size.high)
            }
            Node::Mul(a, b) if of(a).non_negative && of(b).non_negative => {
                Self::non_negative(of(a).low * of(b).low, of(a).high * of(b).high)
            }
            Node::Mul(a, b) => of(a).corners(of(b), |a, b| a * b),
            Node::Unary(op, a) => of(a).unary(op),
            Node::Binary(op, a, b) => of(a).binary(op, of(b)),
            Node::Select(condition, a, b) => of(condition).select(of(a), of(b)),
            _ => Self::unknown(),
        }
    }

    fn unary(self, op: Unary) -> Self {
        use Unary::*;
        match op {
            Abs => self.abs(),
            Cosh => self.abs().monotone(true, Expr::cosh),
            Sin | Cos => Self::new((-1.0).into(), 1.0.into()),
            Acos | Erfc => self.monotone(false, |end| end.unary(op)),
            Sign | Floor | Sqrt | Cbrt | Exp | ExpM1 | Ln | Ln1p | Asin | Atan | Sinh | Tanh
            | Asinh | Acosh | Atanh | Sigmoid | Softplus | Erf => {
                self.monotone(true, |end| end.unary(op))
            }
            _ => Self::unknown(),
        }
    }

    fn binary(self, op: Binary, other: Self) -> Self {
        let apply = |a: Expr, b: Expr| a.binary(op, b);
        // A comparison with NaN is false, so each asks whether the answer is certain.
        let unless = |is_ruled_out: Expr| is_ruled_out.select(0.0, 1.0);
        match (op, self.constant(), other.constant()) {
            (Binary::Min | Binary::Max, ..) => Self {
                non_negative: self.non_negative && other.non_negative,
                ..Self::new(apply(self.low, other.low), apply(self.high, other.high))
            },
            (Binary::Less, ..) => {
                Self::non_negative(self.high.lt(other.low), unless(other.high.le(self.low)))
            }
            (Binary::LessOrEqual, ..) => {
                Self::non_negative(self.high.le(other.low), unless(other.high.lt(self.low)))
            }
            (Binary::Equal, ..) => Self::non_negative(
                self.high.le(other.low).min(other.high.le(self.low)),
                unless(self.high.lt(other.low).max(other.high.lt(self.low))),
            ),
            (Binary::Div, _, Some(divisor)) => {
                self.monotone(divisor > 0.0, |a| apply(a, other.low))
            }
            (Binary::Div, Some(dividend), _) => other
                .monotone(dividend < 0.0, |b| apply(self.low, b))
                .provided(other.has_one_sign()),
            (Binary::Div, ..) => self.corners(other, apply).provided(other.has_one_sign()),
            // A fractional power is defined from zero up.
            (Binary::Pow, _, Some(power)) if power.fract() != 0.0 => {
                self.monotone(power > 0.0, |base| apply(base, other.low))
            }
            (Binary::Pow, ..) => self.corners(other, apply).provided(self.low.gt(0.0)),
            _ => Self::unknown(),
        }
    }

    fn select(self, then: Self, otherwise: Self) -> Self {
        let (always, never) = match self.non_negative {
            _ if self.is_point => (self.low, self.low.equals(0.0)),
            true => (self.low.gt(0.0), self.high.equals(0.0)),
            false => (self.abs().low.gt(0.0), self.abs().high.equals(0.0)),
        };
        let pick = |a: Expr, b: Expr, either: Expr| never.select(b, always.select(a, either));
        Self::new(
            pick(then.low, otherwise.low, then.low.min(otherwise.low)),
            pick(then.high, otherwise.high, then.high.max(otherwise.high)),
        )
    }
}
