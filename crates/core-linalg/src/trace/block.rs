//! Runs a program on many points in SIMD lanes.
//!
//! Each instruction covers a strip of samples. A strip is as wide as lets all the registers stay in
//! the first-level cache, which hides the cost of interpreting the instruction.

use bytemuck::{cast_slice, cast_slice_mut};

use super::node::{Binary, Unary};
use super::program::{Instruction, Program, Register, Sum, Term};
use crate::simd::{Lanes, Simd};

/// Blocks whose size is a multiple of this waste no SIMD lanes.
pub const LANES: usize = 32;

/// The vectors of a sum that are held in the processor's registers together.
const TILE: usize = 4;

/// The numbers that the registers of a strip may hold, unless it is already the narrowest: 16 KiB.
const CACHED: usize = 2048;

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

struct Registers<'a, S: Simd> {
    simd: S,
    vectors: &'a mut [S::f64s],
    /// The vectors from one register to the next.
    stride: usize,
    /// The vectors of each register that this strip uses: a multiple of `TILE`.
    used: usize,
}

/// Sets register `to` to an expression in other registers, vector by vector. It is no closure,
/// because that might be compiled outside the dispatch.
macro_rules! map {
    ($r:ident, $to:ident, |$($operand:ident),*| $value:expr) => {
        for i in 0..$r.used {
            $(let $operand = $r.get($operand, i);)*
            let value = $value;
            $r.set($to, i, value);
        }
    };
}

impl<S: Simd> Registers<'_, S> {
    #[inline(always)]
    fn get(&self, register: Register, i: usize) -> Lanes<S> {
        Lanes::from_raw(self.simd, self.vectors[register as usize * self.stride + i])
    }

    #[inline(always)]
    fn set(&mut self, register: Register, i: usize, value: Lanes<S>) {
        self.vectors[register as usize * self.stride + i] = value.raw();
    }

    #[inline(always)]
    fn whole(&mut self, register: Register) -> &mut [S::f64s] {
        &mut self.vectors[register as usize * self.stride..][..self.used]
    }

    #[inline(always)]
    fn tile(&self, register: Register, first: usize) -> &[S::f64s] {
        let start = register as usize * self.stride + first;
        &self.vectors[start..start + TILE]
    }

    #[inline(always)]
    fn add_term(&self, total: &mut [S::f64s; TILE], term: &Term, first: usize) {
        let (a, factor) = (self.tile(term.a, first), self.simd.splat_f64s(term.factor));
        for i in 0..TILE {
            total[i] = self.simd.mul_add_e_f64s(a[i], factor, total[i]);
        }
    }

    #[inline(always)]
    fn sum(&mut self, to: Register, program: &Program, sum: &Sum) {
        let (simd, (linear, products)) = (self.simd, program.terms(sum));
        // Long sums keep a second running total, so that both multiply-add units stay busy.
        let (paired, linear) =
            linear.split_at(if linear.len() < 8 { 0 } else { linear.len() & !1 });
        for first in (0..self.used).step_by(TILE) {
            let mut total = [simd.splat_f64s(sum.constant); TILE];
            if !paired.is_empty() {
                let mut other = [simd.splat_f64s(0.0); TILE];
                for [even, odd] in paired.as_chunks().0 {
                    self.add_term(&mut total, even, first);
                    self.add_term(&mut other, odd, first);
                }
                for i in 0..TILE {
                    total[i] = simd.add_f64s(total[i], other[i]);
                }
            }
            for term in linear {
                self.add_term(&mut total, term, first);
            }
            for term in products {
                let (a, b) = (self.tile(term.a, first), self.tile(term.b, first));
                let factor = simd.splat_f64s(term.factor);
                for i in 0..TILE {
                    total[i] = simd.mul_add_e_f64s(simd.mul_f64s(a[i], b[i]), factor, total[i]);
                }
            }
            let start = to as usize * self.stride + first;
            for (vector, total) in self.vectors[start..start + TILE].iter_mut().zip(total) {
                *vector = total;
            }
        }
    }

    #[inline(always)]
    fn unary(&mut self, to: Register, op: Unary, a: Register) {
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
    fn binary(&mut self, to: Register, op: Binary, a: Register, b: Register) {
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

    /// Fills a register with `count` numbers that lie `stride` apart.
    #[inline(always)]
    fn load(&mut self, to: Register, data: &[f64], stride: usize, count: usize) {
        let (simd, lanes, register) = (self.simd, Lanes::<S>::COUNT, self.whole(to));
        let whole = if stride == 1 { count / lanes } else { 0 };
        for (vector, numbers) in register.iter_mut().zip(data[..whole * lanes].chunks_exact(lanes))
        {
            *vector = Lanes::<S>::load(simd, numbers).raw();
        }
        // Spare lanes repeat a real sample, so that they meet no slow special case.
        for (k, value) in cast_slice_mut::<_, f64>(&mut register[whole..]).iter_mut().enumerate() {
            *value = data[(whole * lanes + k).min(count - 1) * stride];
        }
    }

    /// The inverse of `load`.
    #[inline(always)]
    fn store(&mut self, from: Register, data: &mut [f64], stride: usize, count: usize) {
        let (simd, lanes, register) = (self.simd, Lanes::<S>::COUNT, self.whole(from));
        let whole = if stride == 1 { count / lanes } else { 0 };
        for (&vector, numbers) in register.iter().zip(data[..whole * lanes].chunks_exact_mut(lanes))
        {
            Lanes::<S>::from_raw(simd, vector).store(numbers);
        }
        for (k, &value) in
            cast_slice::<_, f64>(register)[..count].iter().enumerate().skip(whole * lanes)
        {
            data[k * stride] = value;
        }
    }
}

#[inline(always)]
pub(super) fn run<S: Simd>(simd: S, program: &Program, scratch: &mut [f64], batch: Batch) {
    let Batch { count, layout, sizes, arguments, outputs, out } = batch;
    let (width, lanes) = (strip(program), Lanes::<S>::COUNT);
    let vectors = cast_slice_mut(&mut scratch[..program.registers * width]);
    let mut r = Registers { simd, vectors, stride: width / lanes, used: 0 };
    for first in (0..count).step_by(width) {
        let samples = width.min(count - first);
        r.used = samples.div_ceil(TILE * lanes) * TILE;
        // Where the first sample's entry is, and the distance to the next sample's.
        let place = |entry: u32, size: usize| match layout {
            Layout::Components => (entry as usize * count + first, 1),
            Layout::Rows => (first * size + entry as usize, size),
        };
        for instruction in &program.instructions {
            match *instruction {
                Instruction::Load { to, argument, entry } => {
                    let (data, size) = (arguments[argument as usize], sizes[argument as usize]);
                    if data.len() == size {
                        r.whole(to).fill(simd.splat_f64s(data[entry as usize]));
                    } else {
                        let (start, stride) = place(entry, size);
                        r.load(to, &data[start..], stride, samples);
                    }
                }
                Instruction::Store { from, output } => {
                    let (start, stride) = place(output, outputs);
                    r.store(from, &mut out[start..], stride, samples);
                }
                Instruction::Sum { to, ref sum } => r.sum(to, program, sum),
                Instruction::Unary { to, op, a } => r.unary(to, op, a),
                Instruction::SinCos { sin, cos, a } => {
                    for i in 0..r.used {
                        let values = r.get(a, i).sin_cos();
                        r.set(sin, i, values.0);
                        r.set(cos, i, values.1);
                    }
                }
                Instruction::Binary { to, op, a, b } => r.binary(to, op, a, b),
                Instruction::Select { to, condition, a, b } => {
                    map!(r, to, |condition, a, b| condition.eq(a.constant(0.0)).select(b, a));
                }
            }
        }
    }
}
