//! A graph as instructions on numbered slots: the inputs, then the outputs, then a few registers.
//!
//! All additions, scalings and multiplications whose results are used once fuse into one
//! instruction, [`Sum`], whose running total never leaves the processor's registers.

use super::lowering::lower;
use super::matrix::share_columns;
use super::node::{Binary, Entries, Id, Node, Unary};

pub(super) type Slot = u32;

/// The rows of a matrix that are multiplied together.
pub(super) const ROWS: usize = 4;

/// So many registers fit the first-level cache with a strip of useful width.
const FEW_REGISTERS: usize = 48;

/// Each instruction reads all its operands before it writes, so `to` may be one of them.
#[derive(Debug)]
pub(super) enum Instruction {
    Sum(Sum),
    Rows { to: [Slot; ROWS], columns: Box<[Column]> },
    Unary { to: Slot, op: Unary, a: Slot },
    SinCos { sin: Slot, cos: Slot, a: Slot },
    Binary { to: Slot, op: Binary, a: Slot, b: Slot },
    Select { to: Slot, condition: Slot, a: Slot, b: Slot },
    Take { to: Slot, table: u32, a: Slot },
}

/// `constant`, plus `factor · a` for each linear term, plus `factor · a · b` for each product,
/// plus `factor · a · b · c` for each triple.
#[derive(Debug)]
pub(super) struct Sum {
    pub to: Slot,
    pub constant: f64,
    pub linear: Box<[(f64, Slot)]>,
    pub products: Box<[(f64, Slot, Slot)]>,
    pub triples: Box<[(f64, [Slot; 3])]>,
}

/// An operand, with its factor in each row.
pub(super) type Column = ([f64; ROWS], Slot);

pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    pub tables: Vec<Entries>,
    pub inputs: usize,
    pub outputs: usize,
    pub registers: usize,
    /// Roughly the floating-point operations in one evaluation.
    pub operations: usize,
    #[cfg(feature = "jit")]
    pub native: super::native::Native,
}

impl Instruction {
    /// Shows `visit` each slot that is written, with `true`, and then each that is read.
    fn slots(&mut self, mut visit: impl FnMut(&mut Slot, bool)) {
        let mut each = |written: &mut [&mut Slot], read: &mut dyn Iterator<Item = &mut Slot>| {
            written.iter_mut().for_each(|slot| visit(slot, true));
            read.for_each(|slot| visit(slot, false));
        };
        match self {
            Self::Sum(Sum { to, linear, products, triples, .. }) => {
                let factors = products.iter_mut().flat_map(|(_, a, b)| [a, b]);
                let factors = factors.chain(triples.iter_mut().flat_map(|term| &mut term.1));
                each(&mut [to], &mut linear.iter_mut().map(|term| &mut term.1).chain(factors));
            }
            Self::Rows { to, columns } => {
                each(&mut to.each_mut(), &mut columns.iter_mut().map(|column| &mut column.1));
            }
            Self::Unary { to, a, .. } | Self::Take { to, a, .. } => {
                each(&mut [to], &mut [a].into_iter())
            }
            Self::SinCos { sin, cos, a } => each(&mut [sin, cos], &mut [a].into_iter()),
            Self::Binary { to, a, b, .. } => each(&mut [to], &mut [a, b].into_iter()),
            Self::Select { to, condition, a, b } => {
                each(&mut [to], &mut [condition, a, b].into_iter());
            }
        }
    }

    fn operations(&self) -> usize {
        match self {
            Self::Sum(sum) => {
                1 + 2 * (sum.linear.len() + sum.products.len()) + 5 * sum.triples.len()
            }
            Self::Rows { columns, .. } => 2 * ROWS * columns.len(),
            Self::Unary { .. } | Self::SinCos { .. } => 30,
            Self::Binary { .. } | Self::Select { .. } => 4,
            Self::Take { .. } => 10,
        }
    }
}

impl Program {
    pub fn new(inputs: usize, nodes: &[Node], outputs: &[Id], tables: &[Entries]) -> Self {
        let compile = |nodes: &[Node], outputs: &[Id]| {
            let fixed = inputs + outputs.len();
            let mut values = fixed + nodes.len();
            let mut instructions = share_columns(lower(inputs, nodes, outputs), &mut values);
            let registers = allocate(&mut instructions, fixed, values);
            let operations = 4 * fixed + instructions.iter().map(|i| i.operations()).sum::<usize>();
            Self {
                instructions,
                tables: tables.to_vec(),
                inputs,
                outputs: outputs.len(),
                registers,
                operations,
                #[cfg(feature = "jit")]
                native: Default::default(),
            }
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

    pub fn slots(&self) -> usize {
        self.inputs + self.outputs + self.registers
    }
}

/// Gives registers to the values from `fixed` on, and returns their number. Going backwards, a value
/// takes a register at its last use and gives it up where it is made.
fn allocate(instructions: &mut [Instruction], fixed: usize, values: usize) -> usize {
    let (mut held, mut free, mut next) = (vec![None; values], Vec::new(), fixed as Slot);
    for instruction in instructions.iter_mut().rev() {
        instruction.slots(|value, is_written| {
            if *value as usize >= fixed {
                *value = *held[*value as usize].get_or_insert_with(|| {
                    free.pop().unwrap_or_else(|| {
                        next += 1;
                        next - 1
                    })
                });
                free.extend(is_written.then_some(*value));
            }
        });
    }
    next as usize - fixed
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
