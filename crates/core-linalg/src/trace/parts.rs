//! Cuts a function into parts that depend on fewer of its arguments.

use super::function::Definition;
use super::node::{Binary, Node};
use super::{Expr, Function, TraceError};

impl Expr {
    /// This where it is a whole number from zero to below `length`, and NaN elsewhere.
    pub fn index_below(self, length: usize) -> Self {
        self.binary(Binary::Index, (length as f64).into())
    }
}

impl Function {
    /// A function of the same arguments whose outputs add up to this one's `output`, and are not
    /// themselves sums.
    pub fn summands(&self, output: usize) -> Result<Self, TraceError> {
        let Definition { nodes, outputs, .. } = self.definition();
        let mut weights = vec![0.0; nodes.len()];
        outputs.get(output).into_iter().for_each(|&id| weights[id as usize] = 1.0);
        for (id, node) in nodes.iter().enumerate().rev() {
            let factor = match node {
                Node::Add(..) => 1.0,
                Node::Scale(factor, _) if factor.get().is_finite() => factor.get(),
                _ => continue,
            };
            let weight = factor * std::mem::take(&mut weights[id]);
            node.operands().for_each(|operand| weights[operand as usize] += weight);
        }
        Self::try_trace(self.arguments(), |arguments| {
            let terms = self.nodes_at(arguments).into_iter().zip(weights);
            Ok(terms.filter(|term| term.1 != 0.0).map(|(term, weight)| weight * term).collect())
        })
    }

    /// Writes this as `outer(inner(arguments), x)`, where x is one of the arguments and `inner` does
    /// all the work that does not depend on it. Returns `[inner, outer]`.
    pub fn hoisted(&self, argument: usize) -> Result<[Self; 2], TraceError> {
        let Definition { nodes, outputs, .. } = self.definition();
        let varies = self.depending_on(argument);
        let users = nodes.iter().zip(&varies).filter(|node| *node.1);
        let mut is_handed = vec![false; nodes.len()];
        for id in users.flat_map(|node| node.0.operands()).chain(outputs.iter().copied()) {
            let id = id as usize;
            is_handed[id] = !varies[id] && !matches!(nodes[id], Node::Constant(_));
        }
        let handed: Vec<usize> = (0..nodes.len()).filter(|&id| is_handed[id]).collect();
        let inner = Self::try_trace(self.arguments(), |arguments| {
            let values = self.nodes_at(arguments);
            Ok(handed.iter().map(|&id| values[id]).collect())
        })?;
        let own = self.entries(argument);
        let outer = Self::trace([handed.len(), own.len()], |[given, x]| {
            let given = |id: usize| handed.binary_search(&id).ok().map(|place| given[place]);
            let input = |id: usize| match own.contains(&id) {
                true => x[id - own.start],
                false => given(id).unwrap_or_default(),
            };
            let inputs = (0..self.arguments().len()).map(|k| self.entries(k).map(input).collect());
            let inputs: Vec<Vec<Expr>> = inputs.collect();
            let inputs: Vec<&[Expr]> = inputs.iter().map(Vec::as_slice).collect();
            self.call_with(&inputs, |id, value| given(id).unwrap_or(value))
        })?;
        Ok([inner, outer])
    }

    /// Whether each node depends on an argument.
    fn depending_on(&self, argument: usize) -> Vec<bool> {
        let (own, mut varies) = (self.entries(argument), vec![]);
        for (id, node) in self.definition().nodes.iter().enumerate() {
            let inherits = node.operands().any(|operand| varies[operand as usize]);
            varies.push(own.contains(&id) || inherits);
        }
        varies
    }

    /// The value of every node in a call.
    pub(super) fn nodes_at(&self, arguments: &[&[Expr]]) -> Vec<Expr> {
        let mut values = arguments.concat();
        self.call_with(arguments, |_, value| {
            values.push(value);
            value
        });
        values
    }
}
