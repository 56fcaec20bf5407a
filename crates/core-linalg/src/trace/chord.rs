//! How far a function may stray between two points, from the operations that it is made of.

use super::node::{Binary, Id, Node, Unary};
use super::{Expr, Function, TraceError};

/// A quantity along a segment: its values at the ends, and how far it may stray from its chord.
#[derive(Clone, Copy)]
struct Span {
    from: Expr,
    to: Expr,
    stray: Expr,
}

impl Span {
    fn size(self) -> Expr {
        self.from.abs().max(self.to.abs())
    }

    fn minus(self, other: Self) -> Self {
        Self {
            from: self.from - other.from,
            to: self.to - other.to,
            stray: self.stray + other.stray,
        }
    }

    /// How far the product with `other` strays.
    fn times(self, other: Self) -> Expr {
        let bow = 0.25 * ((self.to - self.from) * (other.to - other.from)).abs();
        bow + self.size() * other.stray + (other.size() + other.stray) * self.stray
    }

    /// The image under a function that has no feature narrower than its distance from zero, as each
    /// elementary one. It is tried beyond both ends, in the middle, and nearest to zero.
    fn through(self, function: impl Fn(Expr) -> Expr) -> Self {
        let (from, to) = (function(self.from), function(self.to));
        let (low, high) = (self.from.min(self.to), self.from.max(self.to));
        let nearest = Expr::from(0.0).clamp(low - self.stray, high + self.stray);
        let tried = [low - self.stray, high + self.stray, 0.5 * (low + high), nearest];
        let stray = tried.into_iter().fold(Expr::from(0.0), |most, point| {
            let share = (point.clamp(low, high) - self.from) / (self.to - self.from);
            let chord = from + low.lt(high).select(share, 0.0) * (to - from);
            // A point outside the function's domain says nothing.
            let miss = (function(point) - chord).abs();
            most.lt(miss).select(miss, most)
        });
        Self { from, to, stray }
    }
}

impl Function {
    /// The function that estimates how far each output strays from its chord, along a segment.
    ///
    /// It takes all arguments at the segment's start, and then all at its end. The estimate shrinks
    /// with the square of the length where this function is smooth. It also shows a spike or a switch
    /// that lies between any points at which the function could be sampled.
    pub fn strays(&self) -> Result<Self, TraceError> {
        let (definition, sizes) = (self.definition(), self.arguments());
        Self::try_trace(&[sizes, sizes].concat(), |ends| {
            let [from, to] =
                [&ends[..sizes.len()], &ends[sizes.len()..]].map(|end| self.nodes_at(end));
            let mut spans: Vec<Span> = Vec::with_capacity(from.len());
            for (id, &node) in definition.nodes.iter().enumerate() {
                let stray = stray(node, |id| spans[id as usize]);
                spans.push(Span { from: from[id], to: to[id], stray });
            }
            Ok(definition.outputs.iter().map(|&id| spans[id as usize].stray).collect())
        })
    }
}

fn stray(node: Node, span: impl Fn(Id) -> Span) -> Expr {
    match node {
        Node::Input(_) | Node::Constant(_) | Node::Take(..) => Expr::from(0.0),
        Node::Scale(factor, a) => factor.get().abs() * span(a).stray,
        Node::Add(a, b) => span(a).stray + span(b).stray,
        Node::Mul(a, b) => span(a).times(span(b)),
        Node::Unary(op, a) => span(a).through(|a| a.unary(op)).stray,
        Node::Binary(op, a, b) => {
            let (a, b) = (span(a), span(b));
            match op {
                Binary::Div => a.times(b.through(Expr::recip)),
                Binary::Pow | Binary::Atan2 => {
                    let by_first = a.through(|a| a.binary(op, b.from)).stray;
                    let moves = b.from.as_constant().is_none();
                    by_first + f64::from(moves) * b.through(|b| a.from.binary(op, b)).stray
                }
                Binary::Min | Binary::Max => {
                    // Where one side wins throughout, the other plays no part.
                    let lead = if op == Binary::Max { a.minus(b) } else { b.minus(a) };
                    let kink = lead.through(|lead| lead.max(0.0)).stray;
                    lead.stray.lt(lead.from.min(lead.to)).select(a.stray, b.stray + kink)
                }
                Binary::Less | Binary::LessOrEqual => {
                    0.5 * a.minus(b).through(|lead| lead.unary(Unary::Sign)).stray
                }
                Binary::Equal | Binary::Index | Binary::And => Expr::from(0.0),
            }
        }
        Node::Select(condition, a, b) => {
            let (condition, a, b) = (span(condition), span(a), span(b));
            let switch = condition.stray.select(condition.stray * a.minus(b).size(), 0.0);
            switch + condition.from.select(a.stray, b.stray)
        }
    }
}
