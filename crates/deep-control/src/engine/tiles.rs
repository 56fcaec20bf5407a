//! Matrix products on a block of `n` samples, in tiles that stay in registers.
//!
//! The weights are read where they lie. A general product would first repack its operands, which
//! costs more than the arithmetic at the usual widths.

use core_linalg::simd::{Lanes, Simd, dispatch};

use super::Number;

/// A layer's `W`, by rows.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a, T> {
    pub entries: &'a [T],
    pub rows: usize,
    pub columns: usize,
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub(super) enum Start<'a, T> {
    Zero,
    Bias(&'a [T]),
    Output,
}

/// Covers `start..total` with tiles of at most `largest` (up to four), whose size is a constant.
macro_rules! tiles {
    ($start:expr, $total:expr, $largest:expr, |$at:ident, $size:ident| $body:expr) => {{
        let mut $at = $start;
        while $at < $total {
            // A last tile of one would leave the multipliers waiting for their results.
            let left = $total - $at;
            let size = if left == 5 && $largest > 2 { 3 } else { left.min($largest) };
            tiles!(@each size, $largest, $size, $body, 4 3 2 1);
            $at += size;
        }
    }};
    (@each $found:ident, $largest:expr, $size:ident, $body:expr, $($case:literal)*) => {
        match $found {
            $($case if $case <= $largest => {
                const $size: usize = $case;
                $body
            })*
            _ => unreachable!(),
        }
    };
}

/// The second side of a tile of four by it: four with 32 registers, and otherwise `cramped`, which
/// leaves room for the operands.
const fn breadth<S: Simd>(cramped: usize) -> usize {
    if S::REGISTER_COUNT >= 32 { 4 } else { cramped }
}

/// `output = start + W x`, or `start + Wᵀ x` if `TRANSPOSED`.
pub(super) fn multiply<T: Number, const TRANSPOSED: bool>(
    w: Matrix<T>,
    x: &[T],
    n: usize,
    start: Start<T>,
    output: &mut [T],
) {
    dispatch!(|simd| multiply_tiles::<_, T, TRANSPOSED>(simd, w, x, n, start, output));
}

#[inline(always)]
fn multiply_tiles<S: Simd, T: Number, const TRANSPOSED: bool>(
    simd: S,
    w: Matrix<T>,
    x: &[T],
    n: usize,
    start: Start<T>,
    output: &mut [T],
) {
    let count = Lanes::<S, T>::COUNT;
    let rows = if TRANSPOSED { w.columns } else { w.rows };
    tiles!(0, n / count, const { breadth::<S>(2) }, |register, V| {
        let sample = register * count;
        // One register across needs eight rows to keep the multipliers busy.
        let tall = if V == 1 { rows / 8 * 8 } else { 0 };
        for row in (0..tall).step_by(8) {
            multiply_tile::<S, T, TRANSPOSED, 8, 1>(simd, w, x, n, start, output, [row, sample]);
        }
        tiles!(tall, rows, 4, |row, R| {
            multiply_tile::<S, T, TRANSPOSED, R, V>(simd, w, x, n, start, output, [row, sample])
        })
    });
}

/// `R` rows by `V` registers of the product.
#[inline(always)]
fn multiply_tile<S: Simd, T: Number, const TRANSPOSED: bool, const R: usize, const V: usize>(
    simd: S,
    w: Matrix<T>,
    x: &[T],
    n: usize,
    start: Start<T>,
    output: &mut [T],
    [row, sample]: [usize; 2],
) {
    let span = V * Lanes::<S, T>::COUNT;
    let mut sums = [[Lanes::splat(simd, T::ZERO); V]; R];
    for (r, sums) in sums.iter_mut().enumerate() {
        match start {
            Start::Zero => {}
            Start::Bias(bias) => *sums = [Lanes::splat(simd, bias[row + r]); V],
            Start::Output => *sums = load(simd, &output[(row + r) * n + sample..][..span]),
        }
    }
    let mut lines: [&[T]; R] = [&[]; R];
    if !TRANSPOSED {
        for (r, line) in lines.iter_mut().enumerate() {
            *line = &w.entries[(row + r) * w.columns..][..w.columns];
        }
    }
    for k in 0..if TRANSPOSED { w.rows } else { w.columns } {
        let inputs: [_; V] = load(simd, &x[k * n + sample..k * n + sample + span]);
        let across =
            if TRANSPOSED { &w.entries[k * w.columns + row..k * w.columns + row + R] } else { &[] };
        for (r, sums) in sums.iter_mut().enumerate() {
            let weight = Lanes::splat(simd, if TRANSPOSED { across[r] } else { lines[r][k] });
            for (sum, input) in sums.iter_mut().zip(inputs) {
                *sum = weight.mul_add(input, *sum);
            }
        }
    }
    for (r, sums) in sums.iter().enumerate() {
        let line = &mut output[(row + r) * n + sample..][..span];
        for (v, sum) in sums.iter().enumerate() {
            sum.store(&mut line[v * Lanes::<S, T>::COUNT..]);
        }
    }
}

#[inline(always)]
fn load<S: Simd, T: Number, const V: usize>(simd: S, values: &[T]) -> [Lanes<S, T>; V] {
    let mut registers = [Lanes::splat(simd, T::ZERO); V];
    for (v, register) in registers.iter_mut().enumerate() {
        *register = Lanes::load(simd, &values[v * Lanes::<S, T>::COUNT..]);
    }
    registers
}

/// `gradient += delta xᵀ`: the sum over the samples of the gradient in `W`.
pub(super) fn add_outer<T: Number>(delta: &[T], x: &[T], n: usize, gradient: &mut [T]) {
    dispatch!(|simd| outer_tiles(simd, delta, x, n, gradient));
}

#[inline(always)]
fn outer_tiles<S: Simd, T: Number>(simd: S, delta: &[T], x: &[T], n: usize, gradient: &mut [T]) {
    let (rows, columns) = (delta.len() / n, x.len() / n);
    tiles!(0, rows, 4, |row, R| {
        tiles!(0, columns, const { breadth::<S>(3) }, |column, C| {
            let sums = outer_tile::<S, T, R, C>(simd, &delta[row * n..], &x[column * n..], n);
            for r in 0..R {
                let line = &mut gradient[(row + r) * columns + column..][..C];
                for (c, entry) in line.iter_mut().enumerate() {
                    *entry += sums[4 * r + c];
                }
            }
        })
    });
}

/// The inner products of `R` rows of `delta` with `C` rows of `x`, as a four by four matrix.
#[inline(always)]
fn outer_tile<S: Simd, T: Number, const R: usize, const C: usize>(
    simd: S,
    delta: &[T],
    x: &[T],
    n: usize,
) -> [T; 16] {
    let zero = Lanes::splat(simd, T::ZERO);
    let registers = n / Lanes::<S, T>::COUNT;
    let (deltas, inputs) =
        (lines::<S, T, R>(delta, n, registers), lines::<S, T, C>(x, n, registers));
    let mut sums = [zero; 16];
    for k in 0..registers {
        for (r, delta) in deltas.iter().enumerate() {
            let delta = Lanes::from_raw(simd, delta[k]);
            for (c, input) in inputs.iter().enumerate() {
                sums[4 * r + c] = delta.mul_add(Lanes::from_raw(simd, input[k]), sums[4 * r + c]);
            }
        }
    }
    Lanes::sums(sums)
}

/// The first `R` rows of a block, as registers.
#[inline(always)]
fn lines<S: Simd, T: Number, const R: usize>(
    block: &[T],
    n: usize,
    registers: usize,
) -> [&[T::Register<S>]; R] {
    let mut lines: [&[T::Register<S>]; R] = [&[]; R];
    for (r, line) in lines.iter_mut().enumerate() {
        *line = &bytemuck::cast_slice(&block[r * n..][..n])[..registers];
    }
    lines
}
