//! The instructions of a program.
//!
//! All additions, scalings and multiplications whose results are used once fuse into one
//! instruction, [`Sum`], whose running total never leaves the processor's registers.

use super::node::{Binary, Unary};

pub(super) type Slot = u32;

/// The rows of a matrix that are multiplied together.
pub(super) const ROWS: usize = 4;

/// Each instruction reads all its operands before it writes, so `to` may be one of them.
#[derive(Clone, Debug)]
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
#[derive(Clone, Debug)]
pub(super) struct Sum {
    pub to: Slot,
    pub constant: f64,
    pub linear: Box<[(f64, Slot)]>,
    pub products: Box<[(f64, Slot, Slot)]>,
    pub triples: Box<[(f64, [Slot; 3])]>,
}

/// An operand, with its factor in each row.
pub(super) type Column = ([f64; ROWS], Slot);

impl Instruction {
    /// Shows `visit` each slot that is written, with `true`, and then each that is read.
    pub fn slots(&mut self, mut visit: impl FnMut(&mut Slot, bool)) {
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

    /// Shows `visit` only the slots that are `written`, or only those that are read.
    pub fn each_slot(&mut self, written: bool, mut visit: impl FnMut(&mut Slot)) {
        self.slots(|slot, is_written| {
            if is_written == written {
                visit(slot);
            }
        });
    }

    pub fn operations(&self) -> usize {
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
