//! Runs a program on one point, whose slots are plain numbers.

use faer::{Accum, MatMut, MatRef};

use super::batch::{Batch, Layout, Workspace};
use super::instruction::{Instruction, ROWS, Slot};
use super::loops::{MOST_OPERANDS, Operand, Step};
use super::program::{Listing, Program};
use crate::dense;

/// Runs a batch of one sample.
pub(super) fn run(program: &Program, batch: Batch, workspace: &mut Workspace, out: &mut [f64]) {
    // A single number is not worth a call.
    let copy = |from: &[f64], to: &mut [f64]| match (from, to) {
        ([from], [to]) => *to = *from,
        (from, to) => to.copy_from_slice(from),
    };
    let (loops, mut numbers) = (program.loops(), std::mem::take(&mut workspace.numbers));
    numbers.resize(loops.map_or(program.listing().slots(), |loops| loops.slots));
    let slots = &mut numbers[..];
    for step in 0..batch.steps {
        let mut end = 0;
        for (argument, (&size, &data)) in batch.sizes.iter().zip(batch.arguments).enumerate() {
            let from = if argument == 0 && step > 0 { &*out } else { &data[step * size..][..size] };
            if size > 0 {
                copy(from, &mut slots[end..][..size]);
            }
            end += size;
        }
        match loops {
            Some(loops) => {
                loops.steps.iter().for_each(|step| perform(program, step, slots, workspace))
            }
            None => program.instructions.iter().for_each(|each| execute(program, each, slots)),
        }
        copy(&slots[end..][..out.len()], out);
    }
    workspace.numbers = numbers;
}

fn perform(program: &Program, step: &Step, slots: &mut [f64], workspace: &mut Workspace) {
    match *step {
        Step::Single(ref instruction) => execute(program, instruction, slots),
        Step::Gather { to, ref from } => {
            (to..).zip(from).for_each(|(to, &from)| slots[to] = slots[from as usize]);
        }
        Step::Product { to, ref weights, ref from } => {
            let ((known, new), (rows, columns)) = (slots.split_at_mut(to), weights.shape());
            let x = MatRef::from_column_major_slice(&known[from.clone()], columns, 1);
            let y = MatMut::from_column_major_slice_mut(&mut new[..rows], rows, 1);
            dense::multiply(y, Accum::Replace, weights.as_ref(), x, 1.0);
        }
        Step::Loop { ref to, length: count, ref body, ref operands } => {
            let (known, new) = slots[..to.end].split_at_mut(to.start);
            let (mut arguments, inputs) = ([&[][..]; MOST_OPERANDS], operands.len());
            for (argument, operand) in arguments.iter_mut().zip(operands) {
                *argument = match operand {
                    Operand::Slots(slots) => &known[slots.clone()],
                    Operand::Constants(constants) => constants,
                };
            }
            let (instructions, tables) = (std::slice::from_ref(body), &program.tables);
            let body =
                Listing { instructions, tables, inputs, outputs: to.len() / count, registers: 0 };
            let (sizes, arguments) = (&[1; MOST_OPERANDS][..inputs], &arguments[..inputs]);
            let batch = Batch { count, steps: 1, layout: Layout::Components, sizes, arguments };
            batch.run(&body, workspace, new);
        }
    }
}

#[inline(always)]
fn execute(program: &Program, instruction: &Instruction, r: &mut [f64]) {
    let (to, value) = match *instruction {
        Instruction::Sum(ref sum) => {
            let (at, mut total) = (|slot: Slot| r[slot as usize], sum.constant);
            sum.linear.iter().for_each(|&(f, a)| total += f * at(a));
            sum.products.iter().for_each(|&(f, a, b)| total += f * (at(a) * at(b)));
            sum.triples.iter().for_each(|&(f, [a, b, c])| total += f * (at(a) * at(b) * at(c)));
            (sum.to, total)
        }
        Instruction::Rows { to, ref columns } => {
            let add = |totals: [f64; ROWS], &(factors, a): &([f64; ROWS], _)| {
                std::array::from_fn(|row| totals[row] + factors[row] * r[a as usize])
            };
            for (to, total) in to.into_iter().zip(columns.iter().fold([0.0; ROWS], add)) {
                r[to as usize] = total;
            }
            return;
        }
        Instruction::Unary { to, op, a } => (to, op.apply(r[a as usize])),
        Instruction::SinCos { sin, cos, a } => {
            let values = r[a as usize].sin_cos();
            r[sin as usize] = values.0;
            (cos, values.1)
        }
        Instruction::Binary { to, op, a, b } => (to, op.apply(r[a as usize], r[b as usize])),
        Instruction::Take { to, table, a } => {
            (to, program.tables[table as usize].at(r[a as usize]))
        }
        Instruction::Select { to, condition, a, b } => {
            (to, r[if r[condition as usize] != 0.0 { a } else { b } as usize])
        }
    };
    r[to as usize] = value;
}
