//! Finds the array arithmetic in a program, so that at one point the SIMD lanes can run along arrays.
//!
//! Tracing unrolls an array operation into an instruction for each entry. Instructions of one shape
//! and one depth in the graph are independent, so they are rolled up again: into one instruction
//! whose samples are the entries, or into a product with a matrix.

use std::collections::BTreeMap;
use std::ops::Range;

use faer::Mat;

use super::instruction::{Instruction, ROWS, Slot, Sum};

/// Fewer alike instructions than this do not repay the start of a loop.
const SHORTEST: usize = 12;

/// A product with fewer rows takes as long as one with so many.
const FULL_HEIGHT: usize = 32;

/// The most operands of a loop, whose addresses are passed in an array.
pub(super) const MOST_OPERANDS: usize = 32;

/// What starting a loop costs, and gathering one number, in operations of compiled code.
const START: usize = 400;
const GATHERING: usize = 3;

/// The interpreter is about this many times as slow as compiled code, and a loop as quick.
const INTERPRETING: usize = 3;
const LOOPING: usize = 6;

/// A longer program is not compiled: its code would not fit the caches, and would gain nothing.
pub(super) const MOST_COMPILED: usize = 20_000;

/// What a program without loops costs at one point, in operations of compiled code.
pub(super) fn unrolled_cost(operations: usize) -> usize {
    operations * if operations > MOST_COMPILED { INTERPRETING } else { 1 }
}

/// A program on slots that are each written once: the inputs, the outputs, and then all others.
pub(super) struct Loops {
    pub steps: Vec<Step>,
    pub slots: usize,
    /// In operations of compiled code.
    pub cost: usize,
}

pub(super) enum Step {
    Single(Instruction),
    /// Copies the slots `from` to those that start at `to`.
    Gather {
        to: usize,
        from: Box<[Slot]>,
    },
    /// `body` reads one slot for each operand, and writes the next ones.
    Loop {
        to: Range<usize>,
        length: usize,
        body: Instruction,
        operands: Vec<Operand>,
    },
    Product {
        to: usize,
        weights: Mat<f64>,
        from: Range<usize>,
    },
}

pub(super) enum Operand {
    /// A slot for each pass of the loop, or one for all.
    Slots(Range<usize>),
    Constants(Box<[f64]>),
}

impl Loops {
    /// There are none unless they are quicker than the `instructions` as they are.
    pub fn new(instructions: &[Instruction], [inputs, outputs]: [usize; 2]) -> Option<Self> {
        let operations: usize = instructions.iter().map(Instruction::operations).sum();
        if operations < 2 * START {
            return None;
        }
        let (groups, values) = alike(instructions, inputs);
        let loops = Self { steps: Vec::new(), slots: inputs + outputs, cost: 0 };
        let mut builder = Builder { loops, places: (0..inputs as Slot).collect() };
        builder.places.resize(inputs + ROWS * instructions.len(), 0);
        groups.into_values().for_each(|group| builder.add(group));
        let from = (inputs..inputs + outputs).map(|slot| builder.places[values[slot] as usize]);
        builder.loops.steps.push(Step::Gather { to: inputs, from: from.collect() });
        (builder.loops.cost < unrolled_cost(operations)).then_some(builder.loops)
    }
}

/// The instructions by depth and shape, on values that are numbered in the order of their making;
/// and the value that each slot ends with.
fn alike(instructions: &[Instruction], inputs: usize) -> (Groups, Vec<Slot>) {
    let (mut values, mut depths): (Vec<Slot>, _) = ((0..inputs as Slot).collect(), vec![0; inputs]);
    let mut groups = Groups::new();
    for mut instruction in instructions.iter().cloned() {
        let mut depth = 0;
        instruction.each_slot(false, |slot| {
            *slot = values[*slot as usize];
            depth = (depths[*slot as usize] + 1).max(depth);
        });
        instruction.each_slot(true, |slot| {
            values.resize(values.len().max(*slot as usize + 1), 0);
            (values[*slot as usize], *slot) = (depths.len() as Slot, depths.len() as Slot);
            depths.push(depth);
        });
        groups.entry((depth, Shape::of(&instruction))).or_default().push(instruction);
    }
    (groups, values)
}

type Groups = BTreeMap<(usize, Shape), Vec<Instruction>>;

/// What the instructions of one loop have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    /// The numbers of linear terms and of products, and the bits of the triples' factors.
    Sum(usize, usize, Vec<u64>),
    Rows(Vec<Slot>),
    Unary(u8),
    SinCos,
    Binary(u8),
    Select,
    Take(u32),
}

impl Shape {
    fn of(instruction: &Instruction) -> Self {
        match *instruction {
            Instruction::Sum(Sum { ref linear, ref products, ref triples, .. }) => {
                let factors = triples.iter().map(|term| term.0.to_bits()).collect();
                Self::Sum(linear.len(), products.len(), factors)
            }
            Instruction::Rows { ref columns, .. } => {
                Self::Rows(columns.iter().map(|column| column.1).collect())
            }
            Instruction::Unary { op, .. } => Self::Unary(op as u8),
            Instruction::SinCos { .. } => Self::SinCos,
            Instruction::Binary { op, .. } => Self::Binary(op as u8),
            Instruction::Select { .. } => Self::Select,
            Instruction::Take { table, .. } => Self::Take(table),
        }
    }
}

struct Builder {
    loops: Loops,
    /// The slot of each value.
    places: Vec<Slot>,
}

impl Builder {
    fn add(&mut self, mut group: Vec<Instruction>) {
        let (length, operations) = (group.len(), group.len() * group[0].operations());
        let mut reads = Vec::new();
        for instruction in &mut group {
            instruction.each_slot(false, |slot| {
                *slot = self.places[*slot as usize];
                reads.push(*slot);
            });
        }
        let (count, is_matrix) =
            (reads.len() / length, matches!(group[0], Instruction::Rows { .. }));
        // Each term of a sum may bring a constant too.
        if !is_matrix && (length < SHORTEST || 2 * count >= MOST_OPERANDS) {
            self.loops.cost += INTERPRETING * operations;
            for mut instruction in group {
                instruction.each_slot(true, |slot| self.place(slot));
                self.loops.steps.push(Step::Single(instruction));
            }
            return;
        }
        let idle = if is_matrix { FULL_HEIGHT.div_ceil(ROWS * length) } else { 1 };
        self.loops.cost += START + idle * operations / LOOPING;
        let step = match is_matrix {
            true => self.product(&mut group, &reads[..count]),
            false => self.roll(&mut group, &reads),
        };
        self.loops.steps.push(step);
    }

    fn product(&mut self, group: &mut [Instruction], reads: &[Slot]) -> Step {
        let (from, mut weights) =
            (self.in_a_row(reads), Mat::zeros(ROWS * group.len(), reads.len()));
        let to = self.loops.slots;
        for (block, instruction) in group.iter_mut().enumerate() {
            instruction.each_slot(true, |slot| self.place(slot));
            let Instruction::Rows { columns, .. } = instruction else { continue };
            for (j, (factors, _)) in columns.iter().enumerate() {
                weights.col_as_slice_mut(j)[ROWS * block..][..ROWS].copy_from_slice(factors);
            }
        }
        Step::Product { to, weights, from }
    }

    /// `reads` has the operands of one instruction after another.
    fn roll(&mut self, group: &mut [Instruction], reads: &[Slot]) -> Step {
        let (length, mut body, mut operands) = (group.len(), group[0].clone(), Vec::new());
        body.each_slot(false, |slot| {
            let all = reads[operands.len()..].iter().step_by(reads.len() / length);
            let mut all: Vec<Slot> = all.copied().collect();
            if all.iter().all(|other| other == slot) {
                all.truncate(1);
            }
            *slot = operands.len() as Slot;
            operands.push(Operand::Slots(self.in_a_row(&all)));
        });
        if let Instruction::Sum(sum) = &mut body {
            lift_constants(sum, group, &mut operands);
        }
        let (first, mut results) = (self.loops.slots, 0);
        body.each_slot(true, |slot| {
            *slot = (operands.len() + results) as Slot;
            results += 1;
        });
        for (pass, instruction) in group.iter_mut().enumerate() {
            let mut places = (first + pass..).step_by(length);
            instruction.each_slot(true, |value| {
                self.places[*value as usize] = places.next().unwrap_or_default() as Slot;
            });
        }
        self.loops.slots += results * length;
        Step::Loop { to: first..self.loops.slots, length, body, operands }
    }

    /// Gives a value the next slot.
    fn place(&mut self, value: &mut Slot) {
        (self.places[*value as usize], *value) =
            (self.loops.slots as Slot, self.loops.slots as Slot);
        self.loops.slots += 1;
    }

    /// Consecutive slots that hold what these do.
    fn in_a_row(&mut self, slots: &[Slot]) -> Range<usize> {
        let mut first = slots[0] as usize;
        if !slots.windows(2).all(|pair| pair[1] == pair[0] + 1) {
            first = self.loops.slots;
            self.loops.steps.push(Step::Gather { to: first, from: slots.into() });
            self.loops.slots += slots.len();
            self.loops.cost += GATHERING * slots.len();
        }
        first..first + slots.len()
    }
}

/// Makes an operand of each constant of `sum` that differs within its `group`.
fn lift_constants(sum: &mut Sum, group: &[Instruction], operands: &mut Vec<Operand>) {
    let mut lifted = |constant: &dyn Fn(&Sum) -> f64| {
        let sums = group.iter().filter_map(|each| match each {
            Instruction::Sum(sum) => Some(sum),
            _ => None,
        });
        let all: Box<[f64]> = sums.map(constant).collect();
        all.iter().any(|other| other.to_bits() != all[0].to_bits()).then(|| {
            operands.push(Operand::Constants(all));
            operands.len() as Slot - 1
        })
    };
    let (mut linear, mut products, mut triples) = (Vec::new(), Vec::new(), sum.triples.to_vec());
    if let Some(constant) = lifted(&|sum| sum.constant) {
        linear.push((1.0, constant));
        sum.constant = -0.0;
    }
    for (k, &(factor, a)) in sum.linear.iter().enumerate() {
        match lifted(&|sum| sum.linear[k].0) {
            Some(factor) => products.push((1.0, a, factor)),
            None => linear.push((factor, a)),
        }
    }
    for (k, &(factor, a, b)) in sum.products.iter().enumerate() {
        match lifted(&|sum| sum.products[k].0) {
            Some(factor) => triples.push((1.0, [a, b, factor])),
            None => products.push((factor, a, b)),
        }
    }
    (sum.linear, sum.products, sum.triples) = (linear.into(), products.into(), triples.into());
}

#[test]
fn only_array_arithmetic_is_rolled() {
    use super::{Expr, Function, dot};

    let steps = |f: Function| f.program().loops().map(|loops| loops.steps.len());
    let row = |i: usize| (0..64).map(|j| ((64 * i + j) as f64).cos()).collect::<Vec<_>>();
    let layer =
        Function::trace([64], |[x]| (0..64).map(|i| dot(&row(i), x).tanh()).collect::<Vec<_>>());
    assert!(steps(layer.unwrap()).is_some_and(|steps| steps < 8));
    let chain = Function::trace([1], |[x]| [(0..500).fold(x[0], |y: Expr, _| y.sin())]);
    assert_eq!(steps(chain.unwrap()), None);
}
