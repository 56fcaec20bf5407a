//! What a solver can read off a function's graph.

use super::Function;
use super::function::Definition;
use super::graph::Cone;
use super::node::{Binary, Id, Node};

impl Function {
    /// The degree of the outputs as polynomials in one argument, whatever their coefficients are:
    /// 0 if they ignore it, 1 if they are affine in it, `None` if they are not written as polynomials.
    pub fn degree(&self, argument: usize) -> Option<u32> {
        let Definition { nodes, outputs, .. } = self.definition();
        let entries = self.entries(argument);
        let mut degrees: Vec<Option<u32>> = Vec::with_capacity(nodes.len());
        for node in nodes {
            let of = |id: Id| degrees[id as usize];
            let larger = |a, b| Some(of(a)?.max(of(b)?));
            degrees.push(match *node {
                Node::Input(id) => Some(entries.contains(&(id as usize)).into()),
                Node::Scale(_, a) => of(a),
                Node::Add(a, b) => larger(a, b),
                Node::Mul(a, b) => of(a).zip(of(b)).and_then(|(a, b)| a.checked_add(b)),
                Node::Binary(Binary::Div, a, b) if of(b) == Some(0) => of(a),
                Node::Select(condition, a, b) if of(condition) == Some(0) => larger(a, b),
                _ => node.operands().all(|operand| of(operand) == Some(0)).then_some(0),
            });
        }
        outputs.iter().try_fold(0, |most, &id| Some(degrees[id as usize]?.max(most)))
    }

    /// For each output, the entries of one argument that it depends on, in increasing order.
    pub fn dependencies(&self, argument: usize) -> Vec<Vec<usize>> {
        let Definition { nodes, outputs, .. } = self.definition();
        let (entries, mut cone) = (self.entries(argument), Cone::new(nodes));
        let read_by = |&output: &Id| {
            let ids = cone.of(&[output]).into_iter().map(|id| id as usize);
            let mut read: Vec<_> =
                ids.filter(|id| entries.contains(id)).map(|id| id - entries.start).collect();
            read.sort_unstable();
            read
        };
        outputs.iter().map(read_by).collect()
    }

    /// For each output, its value if it is a constant.
    pub fn constants(&self) -> Vec<Option<f64>> {
        let Definition { nodes, outputs, .. } = self.definition();
        let constant = |&id: &Id| match nodes[id as usize] {
            Node::Constant(value) => Some(value.get()),
            _ => None,
        };
        outputs.iter().map(constant).collect()
    }

    /// The nodes that are an argument's entries. There are none past the last argument.
    fn entries(&self, argument: usize) -> std::ops::Range<usize> {
        let before = |count: usize| self.arguments().iter().take(count).sum();
        before(argument)..before(argument.saturating_add(1))
    }
}
