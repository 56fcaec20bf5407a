//! The places at which a function is continuous but not smooth.

use super::node::{Binary, Id, Node, Unary};
use super::{Expr, Function};

/// An operation whose derivative jumps.
#[derive(Debug, Clone, Copy)]
pub enum Kink {
    /// The larger of two values. An absolute value is the larger of `a` and `−a`.
    Max(Expr, Expr),
    /// The smaller of two values.
    Min(Expr, Expr),
    /// The root of this sum of squares.
    Norm(Expr),
}

impl Function {
    /// A [`call`](Self::call) in which `replace` sees each kink and its value, and gives the value
    /// to go on with. The kinks come in the same order in every call, inner ones first.
    pub fn call_with_kinks(
        &self,
        arguments: &[&[Expr]],
        mut replace: impl FnMut(Kink, Expr) -> Expr,
    ) -> Vec<Expr> {
        let (nodes, mut values) = (&self.definition().nodes, arguments.concat());
        let mut is_squares = vec![false; values.len()];
        self.call_with(arguments, |id, value| {
            let (at, squares) = (|id: Id| values[id as usize], |id: Id| is_squares[id as usize]);
            let value = match nodes[id] {
                Node::Unary(Unary::Abs, a) => replace(Kink::Max(at(a), -at(a)), value),
                Node::Binary(Binary::Max, a, b) => replace(Kink::Max(at(a), at(b)), value),
                Node::Binary(Binary::Min, a, b) => replace(Kink::Min(at(a), at(b)), value),
                Node::Unary(Unary::Sqrt, a) if squares(a) => replace(Kink::Norm(at(a)), value),
                // A norm guards its root against zero, which a replaced root does not need.
                Node::Select(a, root, _)
                    if squares(a)
                        && nodes[root as usize] == Node::Unary(Unary::Sqrt, a)
                        && !at(root).is(at(a).sqrt()) =>
                {
                    at(root)
                }
                _ => value,
            };
            is_squares.push(match nodes[id] {
                Node::Mul(a, b) => a == b,
                Node::Scale(factor, a) => factor.get() > 0.0 && squares(a),
                Node::Add(a, b) => squares(a) && squares(b),
                _ => false,
            });
            values.push(value);
            value
        })
    }
}
