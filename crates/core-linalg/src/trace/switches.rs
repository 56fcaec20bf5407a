//! The places at which a function may jump.

use std::f64::consts::PI;

use super::node::{Binary, Id, Node, Unary};
use super::{Expr, Function};

/// An operation whose value jumps: a comparison, a sign or a floor.
#[derive(Debug, Clone, Copy)]
pub struct Switch {
    /// It changes sign at each jump, and is smooth if the operands are.
    pub lead: Expr,
    /// The operation's value beyond the nearest jump.
    pub other: Expr,
}

impl Function {
    /// A [`call`](Self::call) in which `replace` sees each switch and its value, and gives the value
    /// to go on with. The switches come in the same order in every call, inner ones first.
    pub fn call_with_switches(
        &self,
        arguments: &[&[Expr]],
        mut replace: impl FnMut(Switch, Expr) -> Expr,
    ) -> Vec<Expr> {
        let (nodes, mut values) = (&self.definition().nodes, arguments.concat());
        self.call_with(arguments, |id, value| {
            let at = |id: Id| values[id as usize];
            let switch = match nodes[id] {
                Node::Binary(Binary::Less | Binary::LessOrEqual, a, b) => {
                    Some(Switch { lead: at(b) - at(a), other: 1.0 - value })
                }
                Node::Unary(Unary::Sign, a) => Some(Switch { lead: at(a), other: -value }),
                Node::Unary(Unary::Floor, a) => {
                    let other = value + (at(a) - value).lt(0.5).select(-1.0, 1.0);
                    Some(Switch { lead: (PI * at(a)).sin(), other })
                }
                _ => None,
            };
            values.push(switch.map_or(value, |switch| replace(switch, value)));
            values[id]
        })
    }
}
