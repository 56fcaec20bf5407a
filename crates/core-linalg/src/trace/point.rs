//! Runs a program on one point, whose slots are plain numbers.

use super::instruction::{Instruction, ROWS, Slot};
use super::program::Program;

/// Runs the program `steps` times, as [`Batch`](super::batch::Batch) describes.
pub(super) fn run(
    program: &Program,
    (sizes, arguments): (&[usize], &[&[f64]]),
    steps: usize,
    slots: &mut [f64],
    out: &mut [f64],
) {
    // A single number is not worth a call.
    let copy = |from: &[f64], to: &mut [f64]| match (from, to) {
        ([from], [to]) => *to = *from,
        (from, to) => to.copy_from_slice(from),
    };
    for step in 0..steps {
        let mut end = 0;
        for (argument, (&size, &data)) in sizes.iter().zip(arguments).enumerate() {
            let from = if argument == 0 && step > 0 { &*out } else { &data[step * size..][..size] };
            if size > 0 {
                copy(from, &mut slots[end..][..size]);
            }
            end += size;
        }
        program.instructions.iter().for_each(|instruction| execute(program, instruction, slots));
        copy(&slots[end..][..out.len()], out);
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
