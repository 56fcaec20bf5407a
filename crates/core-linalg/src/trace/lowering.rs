//! Chooses the instructions for a graph.

use super::HashMap;
use super::instruction::{Instruction, Slot, Sum};
use super::node::{Id, Node, Unary};

/// A value that is read more often than this is worth a register, which is aligned and close to the
/// others. Other inputs and outputs are used where they lie.
const FEW_USES: u32 = 8;

/// The instructions, in which each value that needs a register still has a slot of its own.
pub(super) fn lower(inputs: usize, nodes: &[Node], outputs: &[Id]) -> Vec<Instruction> {
    let mut stores: Vec<(Id, Slot)> = outputs.iter().copied().zip(inputs as Slot..).collect();
    stores.sort_unstable();
    let mut lowering = Lowering::new(nodes, &stores, inputs);
    let (twins, mut reversed) = (lowering.sine_cosine_twins(), Vec::new());
    for id in (0..nodes.len() as Id).rev() {
        while let Some((_, output)) = stores.pop_if(|store| store.0 == id) {
            reversed.extend(copy(output, lowering.read(id)));
        }
        let twin = twins.get(&id).copied();
        if lowering.needed[id as usize] && twin.is_none_or(|twin| twin > id) {
            reversed.extend(lowering.instruction(id, twin));
        }
    }
    reversed.reverse();
    reversed
}

/// Adding −0 changes no number, not even the sign of a zero.
const NOTHING: f64 = -0.0;

fn copy(to: Slot, from: Slot) -> Option<Instruction> {
    let sum = || Sum {
        to,
        constant: NOTHING,
        linear: [(1.0, from)].into(),
        products: [].into(),
        triples: [].into(),
    };
    (to != from).then(|| Instruction::Sum(sum()))
}

struct Lowering<'a> {
    nodes: &'a [Node],
    /// How often each node is used, counting a use of its multiple as its own.
    uses: Vec<u32>,
    slots: Vec<Slot>,
    /// Whether a later instruction reads the node, which must then be made.
    needed: Vec<bool>,
    pending: Vec<(f64, Id)>,
}

impl<'a> Lowering<'a> {
    fn new(nodes: &'a [Node], stores: &[(Id, Slot)], inputs: usize) -> Self {
        let mut uses = vec![0u32; nodes.len()];
        stores.iter().for_each(|&(id, _)| uses[id as usize] += 1);
        for (id, node) in nodes.iter().enumerate().rev() {
            let count = if let Node::Scale(..) = node { uses[id] } else { uses[id].min(1) };
            for operand in node.operands() {
                uses[operand as usize] = uses[operand as usize].saturating_add(count);
            }
        }
        let mut slots: Vec<Slot> = ((inputs + stores.len()) as Slot..).take(nodes.len()).collect();
        let arguments = (0..).zip(nodes).filter_map(|(id, node)| match *node {
            Node::Input(input) => Some((id, input)),
            _ => None,
        });
        for (id, slot) in stores.iter().copied().chain(arguments) {
            if uses[id as usize] <= FEW_USES {
                slots[id as usize] = slot;
            }
        }
        Self { nodes, uses, slots, needed: vec![false; nodes.len()], pending: Vec::new() }
    }

    fn read(&mut self, id: Id) -> Slot {
        self.needed[id as usize] = true;
        self.slots[id as usize]
    }

    fn instruction(&mut self, id: Id, twin: Option<Id>) -> Option<Instruction> {
        let to = self.slots[id as usize];
        Some(match (self.nodes[id as usize], twin.map(|twin| self.slots[twin as usize])) {
            (Node::Input(input), _) => return copy(to, input),
            (Node::Unary(Unary::Sin, a), Some(cos)) => {
                Instruction::SinCos { sin: to, cos, a: self.read(a) }
            }
            (Node::Unary(_, a), Some(sin)) => Instruction::SinCos { sin, cos: to, a: self.read(a) },
            (Node::Unary(op, a), None) => Instruction::Unary { to, op, a: self.read(a) },
            (Node::Binary(op, a, b), _) => {
                Instruction::Binary { to, op, a: self.read(a), b: self.read(b) }
            }
            (Node::Select(condition, a, b), _) => {
                let [condition, a, b] = [condition, a, b].map(|id| self.read(id));
                Instruction::Select { to, condition, a, b }
            }
            (Node::Take(table, a), _) => Instruction::Take { to, table, a: self.read(a) },
            _ => Instruction::Sum(self.sum(id)),
        })
    }

    /// Pairs the sine and the cosine of one angle, both ways: together they cost little more than one.
    fn sine_cosine_twins(&self) -> HashMap<Id, Id> {
        let of = |wanted: Unary| {
            (0..).zip(self.nodes).filter_map(move |(id, node): (Id, _)| match *node {
                Node::Unary(op, a) if op == wanted && self.uses[id as usize] > 0 => Some((a, id)),
                _ => None,
            })
        };
        let mut sines: HashMap<Id, Id> = of(Unary::Sin).collect();
        let pairs = of(Unary::Cos).filter_map(|(angle, cos)| Some((sines.remove(&angle)?, cos)));
        pairs.flat_map(|(sin, cos)| [(sin, cos), (cos, sin)]).collect()
    }

    /// The three factors of `product` times `c`, if nothing else uses that product.
    fn triple(&self, product: Id, c: Id) -> Option<[Id; 3]> {
        match self.nodes[product as usize] {
            Node::Mul(a, b) if self.uses[product as usize] == 1 => Some([a, b, c]),
            _ => None,
        }
    }

    fn sum(&mut self, root: Id) -> Sum {
        let (mut constant, mut linear, mut products) = (NOTHING, Vec::new(), Vec::new());
        let mut triples = Vec::new();
        self.pending.push((1.0, root));
        while let Some((factor, id)) = self.pending.pop() {
            let fuses = id == root || self.uses[id as usize] == 1;
            match self.nodes[id as usize] {
                Node::Constant(value) => constant += factor * value.get(),
                Node::Scale(scale, a) => self.pending.push((factor * scale.get(), a)),
                // Multiplying out c (a − b) would lose the digits that cancel.
                Node::Add(a, b) if fuses && f64::abs(factor) == 1.0 => {
                    self.pending.extend([(factor, b), (factor, a)]);
                }
                Node::Mul(a, b) if fuses => match self.triple(a, b).or(self.triple(b, a)) {
                    Some(operands) => triples.push((factor, operands.map(|id| self.read(id)))),
                    None => products.push((factor, self.read(a), self.read(b))),
                },
                _ => linear.push((factor, self.read(id))),
            }
        }
        // Inputs come first, and the total waits for the newest value last.
        linear.sort_by_key(|term| term.1);
        let to = self.slots[root as usize];
        Sum {
            to,
            constant,
            linear: linear.into(),
            products: products.into(),
            triples: triples.into(),
        }
    }
}
