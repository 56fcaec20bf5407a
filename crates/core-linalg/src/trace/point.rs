//! Runs a program on one point.

use super::program::{Instruction, Program, Term};

pub(super) fn run(program: &Program, r: &mut [f64], arguments: &[&[f64]], out: &mut [f64]) {
    for instruction in &program.instructions {
        let (to, value) = match *instruction {
            Instruction::Load { to, argument, entry, .. } => {
                (to, arguments[argument as usize][entry as usize])
            }
            Instruction::Store { from, output, .. } => {
                out[output as usize] = r[from as usize];
                continue;
            }
            Instruction::Sum { to, ref sum } => {
                let (linear, products) = program.terms(sum);
                let product = |t: &Term| t.factor * (r[t.a as usize] * r[t.b as usize]);
                let total = add_linear(sum.constant, linear, r);
                (to, products.iter().fold(total, |total, term| total + product(term)))
            }
            Instruction::Unary { to, op, a } => (to, op.apply(r[a as usize])),
            Instruction::SinCos { sin, cos, a } => {
                let values = r[a as usize].sin_cos();
                r[sin as usize] = values.0;
                (cos, values.1)
            }
            Instruction::Binary { to, op, a, b } => (to, op.apply(r[a as usize], r[b as usize])),
            Instruction::Select { to, condition, a, b } => {
                (to, r[if r[condition as usize] != 0.0 { a } else { b } as usize])
            }
        };
        r[to as usize] = value;
    }
}

/// Adds four terms among themselves first, so that a long sum does not wait on every addition.
#[inline(always)]
fn add_linear(start: f64, terms: &[Term], r: &[f64]) -> f64 {
    let value = |term: &Term| term.factor * r[term.a as usize];
    let (fours, rest) = terms.as_chunks::<4>();
    let four = |[a, b, c, d]: &[Term; 4]| (value(a) + value(b)) + (value(c) + value(d));
    let total = fours.iter().fold(start, |total, terms| total + four(terms));
    rest.iter().fold(total, |total, term| total + value(term))
}
