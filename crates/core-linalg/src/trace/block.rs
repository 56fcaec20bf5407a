//! Runs a program on many points in SIMD lanes.
//!
//! Each instruction covers a strip of samples. A strip is as wide as lets all the registers stay in
//! the first-level cache, which hides the cost of interpreting the instruction.

use bytemuck::{cast_slice, cast_slice_mut};

use super::node::{Binary, Unary};
use super::program::{Instruction, Program, Register, Sum, Term};
use super::registers::{Registers, TILE, Target};
use crate::simd::{Lanes, Simd};

/// Blocks whose size is a multiple of this waste no SIMD lanes.
pub const LANES: usize = 32;

/// The numbers that the registers of a strip may hold, unless it is already the narrowest: 24 KiB.
const CACHED: usize = 3072;

/// How samples and their entries are laid out in a slice.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// `data[entry * count + sample]`
    Components,
    /// `data[sample * size + entry]`
    Rows,
}

pub(super) struct Batch<'a> {
    pub count: usize,
    pub layout: Layout,
    pub sizes: &'a [usize],
    pub arguments: &'a [&'a [f64]],
    pub outputs: usize,
    pub out: &'a mut [f64],
}

/// The samples in a strip of this program.
pub(super) fn strip(program: &Program) -> usize {
    (CACHED / program.registers.max(1) / LANES).clamp(1, 8) * LANES
}

/// Writes to `to` an expression in registers, vector by vector. It is no closure,
/// because that might be compiled outside the dispatch.
macro_rules! map {
    ($r:ident, $to:ident, |$($operand:ident),*| $value:expr) => {
        for i in 0..$r.used() {
            $(let $operand = $r.get($operand, i);)*
            let value = $value;
            $r.set($to, i, value.raw());
        }
    };
}

impl<S: Simd> Registers<'_, S> {
    #[inline(always)]
    fn add_term(&self, total: &mut [S::f64s; TILE], term: &Term, tile: usize) {
        let (a, factor) = (self.tile(term.a, tile), self.simd.splat_f64s(term.factor));
        for i in 0..TILE {
            total[i] = self.simd.mul_add_e_f64s(a[i], factor, total[i]);
        }
    }

    #[inline(always)]
    fn sum(&mut self, to: Target, program: &Program, sum: &Sum) {
        let (simd, (linear, products)) = (self.simd, program.terms(sum));
        // Long sums keep a second running total, so that both multiply-add units stay busy.
        let (paired, linear) =
            linear.split_at(if linear.len() < 8 { 0 } else { linear.len() & !1 });
        for tile in 0..self.used() / TILE {
            let mut total = [simd.splat_f64s(sum.constant); TILE];
            if !paired.is_empty() {
                let mut other = [simd.splat_f64s(0.0); TILE];
                for [even, odd] in paired.as_chunks().0 {
                    self.add_term(&mut total, even, tile);
                    self.add_term(&mut other, odd, tile);
                }
                for i in 0..TILE {
                    total[i] = simd.add_f64s(total[i], other[i]);
                }
            }
            for term in linear {
                self.add_term(&mut total, term, tile);
            }
            for term in products {
                let (a, b) = (self.tile(term.a, tile), self.tile(term.b, tile));
                let factor = simd.splat_f64s(term.factor);
                for i in 0..TILE {
                    total[i] = simd.mul_add_e_f64s(simd.mul_f64s(a[i], b[i]), factor, total[i]);
                }
            }
            for (i, total) in total.into_iter().enumerate() {
                self.set(to, TILE * tile + i, total);
            }
        }
    }

    #[inline(always)]
    fn unary(&mut self, to: Target, op: Unary, a: Register) {
        let (zero, one) = (Lanes::splat(self.simd, 0.0), Lanes::splat(self.simd, 1.0));
        match op {
            Unary::Abs => map!(self, to, |a| a.abs()),
            Unary::Sign => map!(self, to, |a| a.abs().gt(zero).select(one.copysign(a), a)),
            Unary::Floor => map!(self, to, |a| a.round() - a.round().gt(a).select(one, zero)),
            Unary::Sqrt => map!(self, to, |a| a.sqrt()),
            Unary::Exp => map!(self, to, |a| a.exp()),
            Unary::ExpM1 => map!(self, to, |a| a.exp_m1()),
            Unary::Ln => map!(self, to, |a| a.ln()),
            Unary::Ln1p => map!(self, to, |a| a.ln_1p()),
            Unary::Sin => map!(self, to, |a| a.sin()),
            Unary::Cos => map!(self, to, |a| a.cos()),
            Unary::Tan => map!(self, to, |a| {
                let (sin, cos) = a.sin_cos();
                sin / cos
            }),
            Unary::Sinh => map!(self, to, |a| a.sinh()),
            Unary::Cosh => map!(self, to, |a| a.cosh()),
            Unary::Tanh => map!(self, to, |a| a.tanh()),
            Unary::Sigmoid => map!(self, to, |a| one / ((-a).exp() + one)),
            Unary::Softplus => map!(self, to, |a| a.max(zero) + (-a.abs()).exp().ln_1p()),
            _ => map!(self, to, |a| a.each(|x| op.apply(x))),
        }
    }

    #[inline(always)]
    fn binary(&mut self, to: Target, op: Binary, a: Register, b: Register) {
        let (zero, one) = (Lanes::splat(self.simd, 0.0), Lanes::splat(self.simd, 1.0));
        match op {
            Binary::Div => map!(self, to, |a, b| a / b),
            Binary::Min => map!(self, to, |a, b| b.eq(b).select(a.min(b), b)),
            Binary::Max => map!(self, to, |a, b| b.eq(b).select(a.max(b), b)),
            Binary::Less => map!(self, to, |a, b| a.lt(b).select(one, zero)),
            Binary::LessOrEqual => map!(self, to, |a, b| a.le(b).select(one, zero)),
            Binary::Equal => map!(self, to, |a, b| a.eq(b).select(one, zero)),
            Binary::Atan2 => map!(self, to, |a, b| self.lane_by_lane(op, a, b)),
            Binary::Pow => map!(self, to, |a, b| {
                // This is NaN for a negative base, and for 0⁰.
                let power = (a.ln() * b).exp();
                let is_nan = power.eq(power).select(zero, one).eq(one);
                if is_nan.any() { is_nan.select(self.lane_by_lane(op, a, b), power) } else { power }
            }),
        }
    }

    #[inline(always)]
    fn lane_by_lane(&self, op: Binary, a: Lanes<S>, b: Lanes<S>) -> Lanes<S> {
        let (mut a, b) = ([a.raw()], [b.raw()]);
        for (a, &b) in cast_slice_mut::<_, f64>(&mut a).iter_mut().zip(cast_slice(&b)) {
            *a = op.apply(*a, b);
        }
        Lanes::from_raw(self.simd, a[0])
    }
}

#[inline(always)]
pub(super) fn run<S: Simd>(
    simd: S,
    program: &Program,
    scratch: (&mut [usize], &mut [f64]),
    batch: Batch,
) {
    let (Batch { count, layout, sizes, arguments, outputs, out }, (places, homes)) =
        (batch, scratch);
    let width = strip(program);
    for first in (0..count).step_by(width) {
        let samples = width.min(count - first);
        let mut r = Registers::new(simd, (&mut *places, &mut *homes), [samples, width], &mut *out);
        let full = samples == r.used() * Lanes::<S>::COUNT;
        // Where the first sample's entry is, and the distance to the next sample's.
        let place = |entry: u32, size: usize| match layout {
            Layout::Components => (entry as usize * count + first, 1),
            Layout::Rows => (first * size + entry as usize, size),
        };
        let mut rest = &program.instructions[..];
        while let [instruction, later @ ..] = rest {
            rest = later;
            // A value that goes next to the result is computed in place there.
            macro_rules! compute {
                ($to:ident, |$target:ident| $work:expr) => {{
                    let target = match *rest {
                        [Instruction::Store { from, output, reread: false }, ref later @ ..]
                            if from == $to && full && place(output, outputs).1 == 1 =>
                        {
                            rest = later;
                            r.result(place(output, outputs).0)
                        }
                        _ => r.home($to),
                    };
                    let (register, $target) = ($to, target);
                    $work;
                    r.bind(register, target);
                }};
            }
            match *instruction {
                Instruction::Load { to, argument, entry, reread } => {
                    let (data, size) = (arguments[argument as usize], sizes[argument as usize]);
                    let (start, stride) = place(entry, size);
                    if data.len() == size {
                        let value = simd.splat_f64s(data[entry as usize]);
                        compute!(to, |to| for i in 0..r.used() {
                            r.set(to, i, value);
                        });
                    } else if full && stride == 1 && !reread {
                        r.borrow(to, &data[start..]);
                    } else {
                        r.load(to, &data[start..], stride, samples);
                    }
                }
                Instruction::Store { from, output, .. } => {
                    let (start, stride) = place(output, outputs);
                    r.store(from, start, stride, samples);
                }
                Instruction::Sum { to, ref sum } => compute!(to, |to| r.sum(to, program, sum)),
                Instruction::Unary { to, op, a } => compute!(to, |to| r.unary(to, op, a)),
                Instruction::SinCos { sin, cos, a } => {
                    let homes = (r.home(sin), r.home(cos));
                    for i in 0..r.used() {
                        let values = r.get(a, i).sin_cos();
                        r.set(homes.0, i, values.0.raw());
                        r.set(homes.1, i, values.1.raw());
                    }
                    r.bind(sin, homes.0);
                    r.bind(cos, homes.1);
                }
                Instruction::Binary { to, op, a, b } => compute!(to, |to| r.binary(to, op, a, b)),
                Instruction::Select { to, condition, a, b } => compute!(to, |to| {
                    map!(r, to, |condition, a, b| condition.eq(a.constant(0.0)).select(b, a));
                }),
            }
        }
    }
}
