//! Reverse-mode differentiation. Derivatives are symbols too, and can be differentiated again.

use std::collections::BTreeMap;
use std::f64::consts::FRAC_2_SQRT_PI;

use super::graph;
use super::node::{Binary, Id, Node, Unary};
use super::{Expr, dot};

/// The derivatives of `y` in each of `x`, which are arguments of the trace.
pub fn gradient(y: Expr, x: &[Expr]) -> Vec<Expr> {
    jacobian(&[y], x)
}

/// The derivatives of each of `ys` in each of `x`, a row for each of `ys`.
pub fn jacobian(ys: &[Expr], x: &[Expr]) -> Vec<Expr> {
    match Sweep::new(ys, x) {
        Ok(sweep) => ys.iter().flat_map(|&y| sweep.pull_back(y)).collect(),
        Err(cause) => graph::misuse(cause.into(), ys.len() * x.len()),
    }
}

/// `weights` times the Jacobian of `ys` in `x`, at a few times the cost of `ys`. The weights are
/// not differentiated, even if they depend on `x`.
pub fn vjp(ys: &[Expr], weights: &[Expr], x: &[Expr]) -> Vec<Expr> {
    match Sweep::new(ys, x) {
        Ok(sweep) if ys.len() == weights.len() => sweep.pull_back_all(ys, weights),
        Ok(_) => {
            graph::misuse(format!("{} weights for {} values", weights.len(), ys.len()), x.len())
        }
        Err(cause) => graph::misuse(cause.into(), x.len()),
    }
}

/// The derivative of `ys` along `direction` in `x`.
pub fn jvp(ys: &[Expr], x: &[Expr], direction: &[Expr]) -> Vec<Expr> {
    // The reverse sweep is linear in its weights, so its own reverse is the forward sweep.
    let weights = graph::inputs(ys.len());
    gradient(dot(&vjp(ys, &weights, x), direction), &weights)
}

/// The derivative of the result in one node.
#[derive(Clone, Copy)]
struct Adjoint {
    value: Expr,
    /// Zero where the node lies only on sides of `select` that are not taken. There `value` is zero,
    /// and must stay so when multiplied by a partial derivative that is NaN or infinite.
    taken: Expr,
}

impl Adjoint {
    fn times(self, partial: Expr) -> Self {
        let value = match partial.as_constant() {
            Some(_) => self.value * partial,
            None => self.taken.select(self.value * partial, 0.0),
        };
        Self { value, ..self }
    }

    /// The shares of two operands, of which `condition` picks one.
    fn split(self, condition: Expr) -> [Self; 2] {
        let values = [condition.select(self.value, 0.0), condition.select(0.0, self.value)];
        values.map(|value| Self { value, ..self })
    }

    fn plus(self, other: Self) -> Self {
        let always = [self.taken, other.taken].iter().any(|taken| taken.as_constant().is_some());
        let taken = match always {
            true => 1.0.into(),
            false if self.taken.is(other.taken) => self.taken,
            false => self.taken + other.taken,
        };
        Self { value: self.value + other.value, taken }
    }
}

struct Sweep {
    variables: Vec<Id>,
    /// Whether each node depends on the variables.
    active: Vec<bool>,
}

impl Sweep {
    fn new(ys: &[Expr], x: &[Expr]) -> Result<Self, &'static str> {
        graph::with(|graph| {
            let nodes = graph.nodes();
            let is_input = |&id: &Id| matches!(nodes[id as usize], Node::Input(_));
            let variables: Option<Vec<Id>> =
                x.iter().map(|&x| graph.id(x).filter(is_input)).collect();
            let variables =
                variables.ok_or("derivatives are taken in the trace's own arguments")?;
            if ys.iter().any(|&y| y.as_constant().is_none() && graph.id(y).is_none()) {
                return Err("the value to differentiate is not of this trace");
            }
            let ends = ys.iter().filter_map(|&y| graph.id(y)).chain(variables.iter().copied());
            let mut active = vec![false; ends.max().map_or(0, |last| last as usize + 1)];
            variables.iter().for_each(|&id| active[id as usize] = true);
            for id in 0..active.len() {
                active[id] |= nodes[id].operands().any(|operand| active[operand as usize]);
            }
            Ok(Self { variables, active })
        })
    }

    fn pull_back(&self, y: Expr) -> Vec<Expr> {
        self.pull_back_all(&[y], &[1.0.into()])
    }

    fn pull_back_all(&self, ys: &[Expr], weights: &[Expr]) -> Vec<Expr> {
        // An ordered map visits only what `ys` depend on, so a sparse Jacobian costs its entries.
        let mut pending = BTreeMap::new();
        let add = |pending: &mut BTreeMap<Id, Adjoint>, id: Id, share: Adjoint| {
            if self.active[id as usize] && !share.value.is(Expr::default()) {
                pending.entry(id).and_modify(|sum| *sum = sum.plus(share)).or_insert(share);
            }
        };
        for (&y, &value) in ys.iter().zip(weights) {
            if let Some(id) = graph::with(|graph| graph.id(y)) {
                add(&mut pending, id, Adjoint { value, taken: 1.0.into() });
            }
        }
        let mut derivatives = BTreeMap::new();
        while let Some((id, adjoint)) = pending.pop_last() {
            let node = graph::with(|graph| graph.nodes()[id as usize]);
            if let Node::Input(_) = node {
                derivatives.insert(id, adjoint.value);
            }
            for (slot, operand) in node.operands().enumerate() {
                if self.active[operand as usize] {
                    add(&mut pending, operand, share(id, node, slot, adjoint));
                }
            }
        }
        self.variables.iter().map(|id| derivatives.get(id).copied().unwrap_or_default()).collect()
    }
}

/// What the operand in `slot` of a node receives of the node's adjoint.
fn share(id: Id, node: Node, slot: usize, adjoint: Adjoint) -> Adjoint {
    let expr = |id| graph::with(|graph| graph.expr(id));
    match node {
        Node::Input(_) | Node::Constant(_) | Node::Add(..) => adjoint,
        Node::Scale(factor, _) => adjoint.times(factor.get().into()),
        Node::Mul(a, b) => adjoint.times(expr([b, a][slot])),
        Node::Unary(op, a) => adjoint.times(slope(op, expr(a), expr(id))),
        Node::Binary(op, a, b) => {
            let (a, b, y) = (expr(a), expr(b), expr(id));
            adjoint.times(match (op, slot) {
                (Binary::Min, _) => return adjoint.split(a.le(b))[slot],
                (Binary::Max, _) => return adjoint.split(a.ge(b))[slot],
                (Binary::Div, 0) => b.recip(),
                (Binary::Div, _) => -y * b.recip(),
                (Binary::Pow, 0) => b * a.powf(b - 1.0),
                (Binary::Pow, _) => y.select(y * a.ln(), 0.0),
                (Binary::Atan2, _) => [b, -a][slot] * (a * a + b * b).recip(),
                (Binary::Less | Binary::LessOrEqual | Binary::Equal, _) => Expr::default(),
                (Binary::Index | Binary::And, _) => Expr::default(),
            })
        }
        Node::Take(..) => adjoint.times(Expr::default()),
        Node::Select(..) if slot == 0 => adjoint.times(Expr::default()),
        Node::Select(condition, ..) => {
            let side = |value| Adjoint { value, ..adjoint }.split(expr(condition))[slot - 1].value;
            Adjoint { value: side(adjoint.value), taken: side(adjoint.taken) }
        }
    }
}

/// The derivative of y = op(a).
fn slope(op: Unary, a: Expr, y: Expr) -> Expr {
    match op {
        Unary::Abs => a.sign(),
        Unary::Sign | Unary::Floor => Expr::default(),
        Unary::Sqrt => 0.5 * y.recip(),
        Unary::Cbrt => (y * y).recip() / 3.0,
        Unary::Exp => y,
        Unary::ExpM1 => a.exp(),
        Unary::Ln => a.recip(),
        Unary::Ln1p => (1.0 + a).recip(),
        Unary::Sin => a.cos(),
        Unary::Cos => -a.sin(),
        Unary::Tan => 1.0 + y * y,
        Unary::Asin => (1.0 - a * a).sqrt().recip(),
        Unary::Acos => -(1.0 - a * a).sqrt().recip(),
        Unary::Atan => (1.0 + a * a).recip(),
        Unary::Sinh => a.cosh(),
        Unary::Cosh => a.sinh(),
        Unary::Tanh => 1.0 - y * y,
        Unary::Asinh => (a * a + 1.0).sqrt().recip(),
        Unary::Acosh => (a * a - 1.0).sqrt().recip(),
        Unary::Atanh => (1.0 - a * a).recip(),
        Unary::Sigmoid => y * (1.0 - y),
        Unary::Softplus => a.sigmoid(),
        Unary::Erf => FRAC_2_SQRT_PI * (-a * a).exp(),
        Unary::Erfc => -FRAC_2_SQRT_PI * (-a * a).exp(),
    }
}
