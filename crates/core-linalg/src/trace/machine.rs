//! Runs a program's instructions on one strip of samples, in SIMD lanes.

use bytemuck::{cast_slice, cast_slice_mut};

use super::instruction::{Column, Instruction, ROWS, Slot, Sum};
use super::node::{Binary, Unary};
use super::program::Listing;
use super::strip::Slots;
use crate::simd::{self, Lanes, Simd};

/// The most vectors of a sum that are held in the processor's registers together.
const TILE: usize = 8;

/// The most vectors, up to `wanted`, that a strip can have.
#[inline(always)]
pub(super) fn usable(wanted: usize) -> usize {
    if wanted >= TILE { wanted / TILE * TILE } else { wanted.min(4) }
}

/// Writes to `to` an expression in slots, vector by vector. It is no closure, because that might be
/// compiled outside the dispatch.
macro_rules! map {
    ($strip:ident, $to:ident, |$($operand:ident),*| $value:expr) => {
        for i in 0..$strip.used() {
            $(let $operand = $strip.lanes($operand, i);)*
            let value = $value;
            $strip.set($to, i, [value.raw()]);
        }
    };
}

impl<S: Simd> Slots<'_, S> {
    /// Runs the program on a strip whose width is [`usable`].
    #[inline(always)]
    pub fn run(&mut self, program: &Listing) {
        match self.used() {
            1 => self.in_tiles::<1>(program),
            2 => self.in_tiles::<2>(program),
            _ => self.reborrow().run_wide(program),
        }
    }

    /// Out of line, the loops have the processor's registers to themselves. Only the narrowest
    /// strips would feel the call.
    #[inline(never)]
    fn run_wide(&mut self, program: &Listing) {
        simd::compiled_for(
            self.simd,
            #[inline(always)]
            || match self.used() {
                3 => self.in_tiles::<3>(program),
                4 => self.in_tiles::<4>(program),
                _ => self.in_tiles::<TILE>(program),
            },
        );
    }

    #[inline(always)]
    fn in_tiles<const N: usize>(&mut self, program: &Listing) {
        let tiles = if N == TILE { self.used() / TILE } else { 1 };
        let mut strip = self.reborrow();
        for instruction in program.instructions {
            if let Instruction::Sum(sum) = instruction {
                for tile in 0..tiles {
                    strip.sum::<N>(sum, N * tile);
                }
            } else {
                strip.reborrow().apart(program, instruction);
            }
        }
    }

    #[inline(always)]
    fn sum<const N: usize>(&mut self, sum: &Sum, first: usize) {
        let simd = self.simd;
        let mut total = [simd.splat_f64s(sum.constant); N];
        for &(factor, a) in &sum.linear {
            let (factor, a) = (simd.splat_f64s(factor), self.get::<N>(a, first));
            for i in 0..N {
                total[i] = simd.mul_add_e_f64s(a[i], factor, total[i]);
            }
        }
        for &(factor, a, b) in &sum.products {
            let factor = simd.splat_f64s(factor);
            let (a, b) = (self.get::<N>(a, first), self.get::<N>(b, first));
            for i in 0..N {
                total[i] = simd.mul_add_e_f64s(simd.mul_f64s(a[i], b[i]), factor, total[i]);
            }
        }
        for &(factor, [a, b, c]) in &sum.triples {
            let (factor, c) = (simd.splat_f64s(factor), self.get::<N>(c, first));
            let (a, b) = (self.get::<N>(a, first), self.get::<N>(b, first));
            for i in 0..N {
                let product = simd.mul_f64s(simd.mul_f64s(a[i], b[i]), c[i]);
                total[i] = simd.mul_add_e_f64s(product, factor, total[i]);
            }
        }
        self.set(sum.to, first, total);
    }

    /// Every instruction but a sum. Out of line, it is compiled once and not for each tile.
    #[inline(never)]
    fn apart(&mut self, program: &Listing, instruction: &Instruction) {
        simd::compiled_for(
            self.simd,
            #[inline(always)]
            || self.reborrow().other(program, instruction),
        );
    }

    #[inline(always)]
    fn other(mut self, program: &Listing, instruction: &Instruction) {
        match *instruction {
            Instruction::Sum(_) => unreachable!("sums are run in tiles"),
            Instruction::Rows { to, ref columns } => match self.used() {
                1 => self.rows::<1>(to, columns),
                3 => self.rows::<3>(to, columns),
                4.. if S::REGISTER_COUNT > 4 * ROWS => self.rows::<4>(to, columns),
                _ => self.rows::<2>(to, columns),
            },
            Instruction::Unary { to, op, a } => self.unary(to, op, a),
            Instruction::SinCos { sin, cos, a } => {
                for i in 0..self.used() {
                    let values = self.lanes(a, i).sin_cos();
                    self.set(sin, i, [values.0.raw()]);
                    self.set(cos, i, [values.1.raw()]);
                }
            }
            Instruction::Binary { to, op, a, b } => self.binary(to, op, a, b),
            Instruction::Take { to, table, a } => {
                let entries = &*program.tables[table as usize].0;
                map!(self, to, |a| a.gather(entries));
            }
            Instruction::Select { to, condition, a, b } => {
                map!(self, to, |condition, a, b| condition.eq(a.constant(0.0)).select(b, a));
            }
        }
    }

    #[inline(always)]
    fn lanes(&self, slot: Slot, i: usize) -> Lanes<S> {
        Lanes::from_raw(self.simd, self.get::<1>(slot, i)[0])
    }

    #[inline(always)]
    fn rows<const N: usize>(&mut self, to: [Slot; ROWS], columns: &[Column]) {
        let simd = self.simd;
        for tile in 0..self.used() / N {
            let mut totals = [[simd.splat_f64s(0.0); N]; ROWS];
            for (factors, a) in columns {
                let a = self.get::<N>(*a, N * tile);
                for row in 0..ROWS {
                    let factor = simd.splat_f64s(factors[row]);
                    for (total, &a) in totals[row].iter_mut().zip(&a) {
                        *total = simd.mul_add_e_f64s(a, factor, *total);
                    }
                }
            }
            for row in 0..ROWS {
                self.set(to[row], N * tile, totals[row]);
            }
        }
    }

    #[inline(always)]
    fn unary(&mut self, to: Slot, op: Unary, a: Slot) {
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
    fn binary(&mut self, to: Slot, op: Binary, a: Slot, b: Slot) {
        let (zero, one) = (Lanes::splat(self.simd, 0.0), Lanes::splat(self.simd, 1.0));
        match op {
            Binary::Div => map!(self, to, |a, b| a / b),
            Binary::Min => map!(self, to, |a, b| b.eq(b).select(a.min(b), b)),
            Binary::Max => map!(self, to, |a, b| b.eq(b).select(a.max(b), b)),
            Binary::Less => map!(self, to, |a, b| a.lt(b).select(one, zero)),
            Binary::LessOrEqual => map!(self, to, |a, b| a.le(b).select(one, zero)),
            Binary::Equal => map!(self, to, |a, b| a.eq(b).select(one, zero)),
            Binary::Index => map!(self, to, |a, b| a.index_or(b, a.constant(f64::NAN))),
            Binary::Atan2 | Binary::And => map!(self, to, |a, b| self.lane_by_lane(op, a, b)),
            Binary::Pow => map!(self, to, |a, b| {
                // This is NaN for a negative base, and not exact for a whole exponent.
                let power = (a.ln() * b).exp();
                let fails = power.eq(power).select(b.round().eq(b).select(one, zero), one).eq(one);
                if fails.any() { fails.select(self.lane_by_lane(op, a, b), power) } else { power }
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
