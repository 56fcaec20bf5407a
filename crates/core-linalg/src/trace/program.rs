//! Turns a graph into instructions on a small set of registers.
//!
//! All additions, scalings and multiplications whose results are used once fuse into one
//! instruction, [`Sum`], whose running total never leaves the processor's registers. A row of a
//! matrix product is a single instruction.

use std::collections::HashMap;
use std::ops::Range;

use super::node::{Binary, Id, Node, Unary};

pub(super) type Register = u32;

/// So many registers fit the first-level cache with a strip of useful width.
const FEW_REGISTERS: usize = 48;

/// Each instruction reads all its operands before it writes, so `to` may be one of them.
///
/// A value that is `reread` many times is worth a copy, which is aligned and close to the others.
#[derive(Debug, Clone)]
pub(super) enum Instruction {
    Load { to: Register, argument: u32, entry: u32, reread: bool },
    Store { from: Register, output: u32, reread: bool },
    Sum { to: Register, sum: Sum },
    Unary { to: Register, op: Unary, a: Register },
    SinCos { sin: Register, cos: Register, a: Register },
    Binary { to: Register, op: Binary, a: Register, b: Register },
    Select { to: Register, condition: Register, a: Register, b: Register },
}

/// `constant`, plus `factor · a` for each linear term, plus `factor · a · b` for each product.
#[derive(Debug, Clone)]
pub(super) struct Sum {
    pub constant: f64,
    start: u32,
    first_product: u32,
    end: u32,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Term {
    pub factor: f64,
    pub a: Register,
    pub b: Register,
}

#[derive(Debug, Default)]
pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    terms: Vec<Term>,
    pub registers: usize,
}

impl Sum {
    fn terms(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Program {
    pub fn new(arguments: &[usize], nodes: &[Node], outputs: &[Id]) -> Self {
        let compile = |nodes: &[Node], outputs: &[Id]| {
            let mut program = Lowering::new(arguments, nodes, outputs).finish();
            program.allocate(nodes.len());
            program
        };
        // As recorded, neighbouring instructions are mostly independent, and overlap. But array
        // arithmetic then keeps whole arrays in registers, which may not fit the cache.
        let recorded = compile(nodes, outputs);
        if recorded.registers <= FEW_REGISTERS {
            return recorded;
        }
        let (nodes, outputs) = depth_first(nodes, outputs);
        let reordered = compile(&nodes, &outputs);
        if 2 * reordered.registers <= recorded.registers { reordered } else { recorded }
    }

    /// The linear terms and the products.
    #[inline(always)]
    pub fn terms(&self, sum: &Sum) -> (&[Term], &[Term]) {
        self.terms[sum.terms()].split_at((sum.first_product - sum.start) as usize)
    }

    /// Roughly the floating-point operations in one evaluation.
    pub fn operations(&self) -> usize {
        let cost = |instruction: &Instruction| match instruction {
            Instruction::Sum { sum, .. } => 1 + 2 * sum.terms().len(),
            Instruction::Unary { .. } | Instruction::SinCos { .. } => 30,
            _ => 4,
        };
        self.instructions.iter().map(cost).sum()
    }

    /// Replaces node numbers by registers. Going backwards, a value takes a register at its last
    /// use and gives it up where it is made.
    fn allocate(&mut self, nodes: usize) {
        let mut held: Vec<Option<Register>> = vec![None; nodes];
        let mut free = Vec::new();
        for instruction in self.instructions.iter_mut().rev() {
            let (written, read): (Vec<_>, Vec<_>) = match instruction {
                Instruction::Load { to, .. } => (vec![to], vec![]),
                Instruction::Store { from, .. } => (vec![], vec![from]),
                Instruction::Sum { to, sum } => {
                    let terms = self.terms[sum.terms()].iter_mut();
                    (vec![to], terms.flat_map(|term| [&mut term.a, &mut term.b]).collect())
                }
                Instruction::Unary { to, a, .. } => (vec![to], vec![a]),
                Instruction::SinCos { sin, cos, a } => (vec![sin, cos], vec![a]),
                Instruction::Binary { to, a, b, .. } => (vec![to], vec![a, b]),
                Instruction::Select { to, condition, a, b } => (vec![to], vec![condition, a, b]),
            };
            for value in written {
                *value = held[*value as usize].expect("every value that is made is used");
                free.push(*value);
            }
            for value in read {
                *value = *held[*value as usize].get_or_insert_with(|| {
                    free.pop().unwrap_or_else(|| {
                        self.registers += 1;
                        self.registers as Register - 1
                    })
                });
            }
        }
    }
}

/// The graph with each node just before its first use by an output. Inputs keep their numbers.
fn depth_first(nodes: &[Node], outputs: &[Id]) -> (Vec<Node>, Vec<Id>) {
    let (mut ordered, mut new) = (Vec::with_capacity(nodes.len()), vec![Id::MAX; nodes.len()]);
    let mut pending: Vec<Id> = outputs.iter().rev().copied().collect();
    while let Some(&id) = pending.last() {
        let node = nodes[id as usize];
        if let Some(operand) = node.operands().find(|&operand| new[operand as usize] == Id::MAX) {
            pending.push(operand);
            continue;
        }
        pending.pop();
        if new[id as usize] == Id::MAX {
            new[id as usize] = ordered.len() as Id;
            ordered.push(match node {
                Node::Input(_) => node,
                _ => node.renumbered(|operand| new[operand as usize]),
            });
        }
    }
    (ordered, outputs.iter().map(|&id| new[id as usize]).collect())
}

/// Chooses the instructions, last first. Their registers are still node numbers.
struct Lowering<'a> {
    nodes: &'a [Node],
    outputs: &'a [Id],
    /// The argument and entry of each input.
    inputs: Vec<(u32, u32)>,
    /// How often each node is used, counting a use of its multiple as its own.
    uses: Vec<u32>,
    /// Whether an instruction reads the node, which must then be made.
    needed: Vec<bool>,
    program: Program,
}

impl<'a> Lowering<'a> {
    fn new(arguments: &[usize], nodes: &'a [Node], outputs: &'a [Id]) -> Self {
        let entries = |(argument, &size)| (0..size as u32).map(move |entry| (argument, entry));
        let (mut uses, mut needed) = (vec![0u32; nodes.len()], vec![false; nodes.len()]);
        for &id in outputs {
            uses[id as usize] += 1;
            needed[id as usize] = true;
        }
        for (id, node) in nodes.iter().enumerate().rev() {
            let count = if let Node::Scale(..) = node { uses[id] } else { uses[id].min(1) };
            for operand in node.operands() {
                uses[operand as usize] = uses[operand as usize].saturating_add(count);
            }
        }
        let inputs = (0..).zip(arguments).flat_map(entries).collect();
        Self { nodes, outputs, inputs, uses, needed, program: Program::default() }
    }

    fn finish(mut self) -> Program {
        let mut stores: Vec<(Id, u32)> = self.outputs.iter().copied().zip(0..).collect();
        stores.sort_unstable();
        let twins = self.sine_cosine_twins();
        for (id, &node) in self.nodes.iter().enumerate().rev() {
            let (to, reread) = (id as Id, self.uses[id] > 8);
            while let Some((from, output)) = stores.pop_if(|store| store.0 == to) {
                self.program.instructions.push(Instruction::Store { from, output, reread });
            }
            let twin = twins.get(&to).copied();
            if !self.needed[id] || twin.is_some_and(|twin| twin < to) {
                continue;
            }
            let instruction = match (node, twin) {
                (Node::Input(input), _) => {
                    let (argument, entry) = self.inputs[input as usize];
                    Instruction::Load { to, argument, entry, reread }
                }
                (Node::Unary(Unary::Sin, a), Some(cos)) => Instruction::SinCos { sin: to, cos, a },
                (Node::Unary(_, a), Some(sin)) => Instruction::SinCos { sin, cos: to, a },
                (Node::Unary(op, a), None) => Instruction::Unary { to, op, a },
                (Node::Binary(op, a, b), _) => Instruction::Binary { to, op, a, b },
                (Node::Select(condition, a, b), _) => Instruction::Select { to, condition, a, b },
                _ => Instruction::Sum { to, sum: self.sum(to) },
            };
            if !matches!(instruction, Instruction::Sum { .. }) {
                node.operands().for_each(|operand| self.needed[operand as usize] = true);
            }
            self.program.instructions.push(instruction);
        }
        self.program.instructions.reverse();
        self.program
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

    fn sum(&mut self, root: Id) -> Sum {
        let terms = &mut self.program.terms;
        // Adding −0 changes no number, not even the sign of a zero.
        let (start, mut constant, mut products) = (terms.len(), -0.0, Vec::new());
        let mut pending = vec![(1.0, root)];
        while let Some((factor, id)) = pending.pop() {
            let fuses = id == root || self.uses[id as usize] == 1;
            match self.nodes[id as usize] {
                Node::Constant(value) => constant += factor * value.get(),
                Node::Scale(scale, a) => pending.push((factor * scale.get(), a)),
                // Multiplying out c (a − b) would lose the digits that cancel.
                Node::Add(a, b) if fuses && f64::abs(factor) == 1.0 => {
                    pending.extend([(factor, b), (factor, a)]);
                }
                Node::Mul(a, b) if fuses => products.push(Term { factor, a, b }),
                _ => terms.push(Term { factor, a: id, b: id }),
            }
        }
        terms[start..].sort_by_key(|term| term.a);
        let first_product = terms.len() as u32;
        terms.append(&mut products);
        for term in &terms[start..] {
            self.needed[term.a as usize] = true;
            self.needed[term.b as usize] = true;
        }
        Sum { constant, start: start as u32, first_product, end: terms.len() as u32 }
    }
}
