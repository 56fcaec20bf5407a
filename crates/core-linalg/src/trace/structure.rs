//! What a solver can read off a function's graph.

use super::function::Definition;
use super::graph::Cone;
use super::node::{Binary, Id, Node, Unary};
use super::{Expr, Function};

impl Function {
    /// The degree of the outputs as polynomials in one argument, whatever their coefficients are:
    /// 0 if they ignore it, 1 if they are affine in it, `None` if they are not written as polynomials.
    pub fn degree(&self, argument: usize) -> Option<u32> {
        let degrees = self.degrees(argument);
        let outputs = &self.definition().outputs;
        outputs.iter().try_fold(0, |most, &id| Some(degrees[id as usize]?.max(most)))
    }

    /// Whether one argument passes through no jump, kink or root.
    pub fn is_smooth(&self, argument: usize) -> bool {
        let is_rough = |node: &Node| match node {
            Node::Unary(op, _) => {
                matches!(op, Unary::Abs | Unary::Sign | Unary::Floor | Unary::Sqrt | Unary::Cbrt)
            }
            Node::Binary(op, ..) => !matches!(op, Binary::Div | Binary::Atan2),
            _ => false,
        };
        let mut nodes = self.definition().nodes.iter().zip(self.degrees(argument));
        nodes.all(|(node, degree)| degree == Some(0) || !is_rough(node))
    }

    /// A [`call`](Self::call) in which every comparison that ignores one argument has this truth.
    pub(crate) fn call_with_gates(
        &self,
        arguments: &[&[Expr]],
        ignored: usize,
        truth: bool,
    ) -> Vec<Expr> {
        let (nodes, degrees) = (&self.definition().nodes, self.degrees(ignored));
        self.call_with(arguments, |id, value| {
            let compares =
                matches!(nodes[id], Node::Binary(Binary::Less | Binary::LessOrEqual, ..));
            if compares && degrees[id] == Some(0) { f64::from(truth).into() } else { value }
        })
    }

    /// The degree of each node.
    fn degrees(&self, argument: usize) -> Vec<Option<u32>> {
        let (nodes, entries) = (&self.definition().nodes, self.entries(argument));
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
        degrees
    }

    /// Writes a function of `[x, z]` as `outer(x, z, inner(x, z))`, if its terms that are affine in x
    /// with coefficients in z all flow into one number, `inner`. Returns `[inner, outer]`.
    pub fn through_affine_form(&self) -> Option<[Self; 2]> {
        let (&[d, size], form) = (self.arguments(), self.affine_form()?) else { return None };
        let inner = Self::trace([d, size], |[x, z]| {
            let mut found = None;
            self.call_with(
                &[x, z],
                |id, value| if id == form { *found.insert(value) } else { value },
            );
            found
        });
        let outer = Self::trace([d, size, 1], |[x, z, inner]| {
            self.call_with(&[x, z], |id, value| if id == form { inner[0] } else { value })
        });
        Some([inner.ok()?, outer.ok()?])
    }

    /// The first node that every path from those terms passes through.
    fn affine_form(&self) -> Option<usize> {
        let (nodes, [in_x, in_z]) = (&self.definition().nodes, [0, 1].map(|k| self.degrees(k)));
        let is_of_x_alone = |id: Id| in_x[id as usize] != Some(0) && in_z[id as usize] == Some(0);
        let is_term = |id: usize| {
            in_x[id] == Some(1) && in_z[id] != Some(0) && nodes[id].operands().any(is_of_x_alone)
        };
        let last_term = (0..nodes.len()).rfind(|&id| is_term(id))?;
        let mut uses = vec![0; nodes.len()];
        nodes.iter().flat_map(|node| node.operands()).for_each(|id| uses[id as usize] += 1);
        // The uses still to come of the nodes that the terms have reached.
        let (mut is_reached, mut open) = (vec![false; nodes.len()], 0);
        for (id, node) in nodes.iter().enumerate() {
            let reached = node.operands().filter(|&operand| is_reached[operand as usize]).count();
            open -= reached;
            if reached > 0 || is_term(id) {
                if open == 0 && id >= last_term {
                    return (in_x[id] == Some(1)).then_some(id);
                }
                (is_reached[id], open) = (true, open + uses[id]);
            }
        }
        None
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

    /// Whether each output depends on no entry of one argument but that of its own index.
    pub fn is_entrywise(&self, argument: usize) -> bool {
        let Definition { nodes, outputs, .. } = self.definition();
        let entries = self.entries(argument);
        // The first and the last of the entries that each node depends on.
        let mut spans: Vec<Option<(usize, usize)>> = Vec::with_capacity(nodes.len());
        for (id, node) in nodes.iter().enumerate() {
            let own = entries.contains(&id).then_some((id, id));
            let all = node.operands().filter_map(|operand| spans[operand as usize]).chain(own);
            spans.push(all.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))));
        }
        let mut pairs = outputs.iter().zip(entries.start..);
        pairs.all(|(&output, entry)| {
            spans[output as usize].is_none_or(|span| span == (entry, entry))
        })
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
    pub(super) fn entries(&self, argument: usize) -> std::ops::Range<usize> {
        let before = |count: usize| self.arguments().iter().take(count).sum();
        before(argument)..before(argument.saturating_add(1))
    }
}
