//! A graph as instructions on numbered slots: the inputs, then the outputs, then a few registers.

use std::sync::OnceLock;

use super::instruction::{Instruction, Slot};
use super::loops::Loops;
use super::lowering::lower;
use super::matrix::share_columns;
use super::node::{Entries, Id, Node};

/// So many registers fit the first-level cache with a strip of useful width.
const FEW_REGISTERS: usize = 48;

pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    pub tables: Vec<Entries>,
    pub inputs: usize,
    pub outputs: usize,
    pub registers: usize,
    /// Roughly the floating-point operations in one evaluation.
    pub operations: usize,
    loops: OnceLock<Option<Loops>>,
    #[cfg(feature = "jit")]
    pub native: super::native::Native,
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
                loops: OnceLock::new(),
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

    pub fn listing(&self) -> Listing<'_> {
        let &Self { ref instructions, ref tables, inputs, outputs, registers, .. } = self;
        Listing { instructions, tables, inputs, outputs, registers }
    }

    /// What takes the instructions' place at one point, if it is array arithmetic.
    pub fn loops(&self) -> Option<&Loops> {
        let find = || Loops::new(&self.instructions, [self.inputs, self.outputs]);
        self.loops.get_or_init(find).as_ref()
    }
}

/// What the interpreter reads of a program, or of a loop's body.
#[derive(Clone, Copy)]
pub(super) struct Listing<'a> {
    pub instructions: &'a [Instruction],
    pub tables: &'a [Entries],
    pub inputs: usize,
    pub outputs: usize,
    pub registers: usize,
}

impl Listing<'_> {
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
