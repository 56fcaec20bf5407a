//! Runs a program on many points, a tile of four SIMD vectors at a time.
//!
//! A tile is wide enough to hide the cost of interpreting an instruction, and narrow enough that
//! the hundred registers of a dense product stay in the first-level cache.

use super::node::{Binary, Unary};
use super::program::{Instruction, Program, Register, Sum, Term};
use crate::simd::{Lanes, Simd};

/// Blocks whose size is a multiple of this waste no SIMD lanes.
pub const LANES: usize = 32;

const VECTORS: usize = 4;

type Tile<S> = [Lanes<S>; VECTORS];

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

/// `[f(0), f(1), f(2), f(3)]` without a closure, which might be compiled outside the dispatch.
macro_rules! tile {
    (|$i:ident| $lanes:expr) => {
        tile!(@ $i, $lanes, 0 1 2 3)
    };
    (@ $i:ident, $lanes:expr, $($index:literal)*) => {
        [$({
            let $i: usize = $index;
            $lanes
        }),*]
    };
}

struct Registers<'a, S> {
    simd: S,
    data: &'a mut [f64],
}

impl<S: Simd> Registers<'_, S> {
    const WIDTH: usize = VECTORS * Lanes::<S>::COUNT;

    #[inline(always)]
    fn numbers(&mut self, register: Register) -> &mut [f64] {
        let start = register as usize * Self::WIDTH;
        &mut self.data[start..start + Self::WIDTH]
    }

    #[inline(always)]
    fn get(&mut self, register: Register) -> Tile<S> {
        load(self.simd, self.numbers(register))
    }

    #[inline(always)]
    fn set(&mut self, register: Register, tile: Tile<S>) {
        store(tile, self.numbers(register));
    }

    #[inline(always)]
    fn splat(&self, value: f64) -> Lanes<S> {
        Lanes::splat(self.simd, value)
    }

    #[inline(always)]
    fn add_term(&mut self, total: Tile<S>, term: &Term) -> Tile<S> {
        let (a, factor) = (self.get(term.a), self.splat(term.factor));
        tile!(|i| a[i].mul_add(factor, total[i]))
    }

    #[inline(always)]
    fn sum(&mut self, program: &Program, sum: &Sum) -> Tile<S> {
        let (mut linear, products) = program.terms(sum);
        let mut total = [self.splat(sum.constant); VECTORS];
        if linear.len() >= 8 {
            // Eight running totals keep both multiply-add units busy.
            let (pairs, rest) = linear.as_chunks::<2>();
            let mut other = [self.splat(0.0); VECTORS];
            for [first, second] in pairs {
                total = self.add_term(total, first);
                other = self.add_term(other, second);
            }
            total = tile!(|i| total[i] + other[i]);
            linear = rest;
        }
        for term in linear {
            total = self.add_term(total, term);
        }
        for term in products {
            let (a, b, factor) = (self.get(term.a), self.get(term.b), self.splat(term.factor));
            total = tile!(|i| (a[i] * b[i]).mul_add(factor, total[i]));
        }
        total
    }

    #[inline(always)]
    fn unary(&mut self, op: Unary, a: Tile<S>) -> Tile<S> {
        let (zero, one) = (self.splat(0.0), self.splat(1.0));
        let mut y = a;
        macro_rules! each {
            (|$v:ident| $value:expr) => {
                for lanes in &mut y {
                    let $v = *lanes;
                    *lanes = $value;
                }
            };
        }
        match op {
            Unary::Abs => each!(|v| v.abs()),
            Unary::Sign => each!(|v| v.abs().gt(zero).select(one.copysign(v), v)),
            Unary::Floor => each!(|v| v.round() - v.round().gt(v).select(one, zero)),
            Unary::Sqrt => each!(|v| v.sqrt()),
            Unary::Exp => each!(|v| v.exp()),
            Unary::ExpM1 => each!(|v| v.exp_m1()),
            Unary::Ln => each!(|v| v.ln()),
            Unary::Ln1p => each!(|v| v.ln_1p()),
            Unary::Sin => each!(|v| v.sin()),
            Unary::Cos => each!(|v| v.cos()),
            Unary::Tan => each!(|v| {
                let (sin, cos) = v.sin_cos();
                sin / cos
            }),
            Unary::Sinh => each!(|v| v.sinh()),
            Unary::Cosh => each!(|v| v.cosh()),
            Unary::Tanh => each!(|v| v.tanh()),
            Unary::Sigmoid => each!(|v| one / ((-v).exp() + one)),
            Unary::Softplus => each!(|v| v.gt(zero).select(v, zero) + (-v.abs()).exp().ln_1p()),
            _ => each!(|v| v.each(|x| op.apply(x))),
        }
        y
    }

    #[inline(always)]
    fn binary(&mut self, op: Binary, a: Tile<S>, b: Tile<S>) -> Tile<S> {
        let (zero, one) = (self.splat(0.0), self.splat(1.0));
        match op {
            Binary::Div => tile!(|i| a[i] / b[i]),
            Binary::Min => tile!(|i| a[i].lt(b[i]).select(a[i], unless_nan(a[i], b[i]))),
            Binary::Max => tile!(|i| a[i].gt(b[i]).select(a[i], unless_nan(a[i], b[i]))),
            Binary::Less => tile!(|i| a[i].lt(b[i]).select(one, zero)),
            Binary::LessOrEqual => tile!(|i| a[i].le(b[i]).select(one, zero)),
            Binary::Equal => tile!(|i| a[i].eq(b[i]).select(one, zero)),
            Binary::Pow | Binary::Atan2 => {
                let mut y = [zero; VECTORS];
                if op == Binary::Pow {
                    for i in 0..VECTORS {
                        y[i] = (a[i].ln() * b[i]).exp();
                    }
                }
                // What is left at zero or NaN, as for a negative base, goes lane by lane.
                let (mut y, a, b) = (spill(y), spill(a), spill(b));
                for lane in 0..Self::WIDTH {
                    if !y[lane].is_normal() {
                        y[lane] = op.apply(a[lane], b[lane]);
                    }
                }
                load(self.simd, &y)
            }
        }
    }
}

#[inline(always)]
pub(super) fn run<S: Simd>(simd: S, program: &Program, data: &mut [f64], batch: Batch) {
    let Batch { count, layout, sizes, arguments, outputs, out } = batch;
    let mut r = Registers { simd, data };
    let width = Registers::<S>::WIDTH;
    for first in (0..count).step_by(width) {
        let used = width.min(count - first);
        let contiguous = |size| used == width && (layout == Layout::Components || size == 1);
        // Where the first sample's entry is, and the distance to the next sample's.
        let place = |entry: u32, size: usize| match layout {
            Layout::Components => (entry as usize * count + first, 1),
            Layout::Rows => (first * size + entry as usize, size),
        };
        for instruction in &program.instructions {
            match *instruction {
                Instruction::Load { to, argument, entry } => {
                    let (data, size) = (arguments[argument as usize], sizes[argument as usize]);
                    let (start, stride) = place(entry, size);
                    if data.len() == size {
                        r.set(to, [r.splat(data[entry as usize]); VECTORS]);
                    } else if contiguous(size) {
                        r.set(to, load(simd, &data[start..]));
                    } else {
                        // Spare lanes repeat a real sample, so that they meet no slow special case.
                        for (lane, value) in r.numbers(to).iter_mut().enumerate() {
                            *value = data[start + lane.min(used - 1) * stride];
                        }
                    }
                }
                Instruction::Store { from, output } => {
                    let (start, stride) = place(output, outputs);
                    if contiguous(outputs) {
                        store(r.get(from), &mut out[start..]);
                    } else {
                        for (lane, &value) in r.numbers(from)[..used].iter().enumerate() {
                            out[start + lane * stride] = value;
                        }
                    }
                }
                Instruction::Sum { to, ref sum } => {
                    let total = r.sum(program, sum);
                    r.set(to, total);
                }
                Instruction::Unary { to, op, a } => {
                    let a = r.get(a);
                    let y = r.unary(op, a);
                    r.set(to, y);
                }
                Instruction::SinCos { sin, cos, a } => {
                    let (mut sines, mut cosines) = (r.get(a), r.get(a));
                    for i in 0..VECTORS {
                        (sines[i], cosines[i]) = sines[i].sin_cos();
                    }
                    r.set(sin, sines);
                    r.set(cos, cosines);
                }
                Instruction::Binary { to, op, a, b } => {
                    let (a, b) = (r.get(a), r.get(b));
                    let y = r.binary(op, a, b);
                    r.set(to, y);
                }
                Instruction::Select { to, condition, a, b } => {
                    let (condition, a, b) = (r.get(condition), r.get(a), r.get(b));
                    let zero = r.splat(0.0);
                    r.set(to, tile!(|i| condition[i].eq(zero).select(b[i], a[i])));
                }
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, numbers: &[f64]) -> Tile<S> {
    let numbers = &numbers[..Registers::<S>::WIDTH];
    tile!(|i| Lanes::load(simd, &numbers[i * Lanes::<S>::COUNT..]))
}

#[inline(always)]
fn store<S: Simd>(tile: Tile<S>, numbers: &mut [f64]) {
    let numbers = &mut numbers[..Registers::<S>::WIDTH];
    tile!(|i| tile[i].store(&mut numbers[i * Lanes::<S>::COUNT..]));
}

#[inline(always)]
fn spill<S: Simd>(tile: Tile<S>) -> [f64; LANES] {
    let mut numbers = [0.0; LANES];
    store(tile, &mut numbers);
    numbers
}

/// `b`, but `a` where that is NaN.
#[inline(always)]
fn unless_nan<S: Simd>(a: Lanes<S>, b: Lanes<S>) -> Lanes<S> {
    a.eq(a).select(b, a)
}
