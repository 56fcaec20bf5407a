//! Matrix products in tiles that stay in registers.
//!
//! The operands are read where they lie. A general product would first repack them, which costs
//! more than the arithmetic at the usual widths.

use crate::scratch::Number;
use core_linalg::simd::{Lanes, Simd, dispatch, prefetch};

/// A matrix whose rows start `stride` entries apart. Products borrow it: at small widths, a copy
/// for each call costs as much as the arithmetic.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a, T> {
    entries: &'a [T],
    pub rows: usize,
    pub columns: usize,
    stride: usize,
}

impl<'a, T> Matrix<'a, T> {
    /// The matrix whose rows follow each other in `entries`.
    pub fn new(entries: &'a [T], rows: usize, columns: usize) -> Self {
        Self { entries, rows, columns, stride: columns }
    }

    /// Those of the `count` rows from row `first` that there are.
    pub fn some_rows(self, first: usize, count: usize) -> Self {
        let entries = self.entries.get(first * self.stride..).unwrap_or(self.entries);
        Self { entries, rows: count.min(self.rows.saturating_sub(first)), ..self }
    }

    /// Those of the `count` columns from column `first` that there are.
    pub fn some_columns(self, first: usize, count: usize) -> Self {
        let entries = self.entries.get(first..).unwrap_or(self.entries);
        Self { entries, columns: count.min(self.columns.saturating_sub(first)), ..self }
    }

    /// `len` entries along a row, from `[row, column]`.
    #[inline(always)]
    pub fn run(self, row: usize, column: usize, len: usize) -> &'a [T] {
        let first = row * self.stride + column;
        &self.entries[first..first + len]
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub(super) enum Start<'a, T> {
    Zero,
    Bias(&'a [T]),
    Output,
}

/// Covers `0..total` with tiles, whose size is a constant: the largest of the `case`s, which end in
/// `4 3 2 1`, that is at most `largest` and fits.
macro_rules! tiles {
    ($total:expr, $largest:expr, [$($case:literal)*], |$at:ident, $size:ident| $body:expr) => {{
        let mut $at = 0;
        while $at < $total {
            // A very small last tile cannot hide the latency of its sums, so the last two are evened out.
            let left = $total - $at;
            let short_tail = left > $largest && left - $largest <= $largest / 3;
            let room = if short_tail { left.div_ceil(2) } else { left };
            $(if $case <= $largest && $case <= room {
                const $size: usize = $case;
                $body;
                $at += $case;
                continue;
            })*
        }
    }};
}

/// The second side of a tile: four with 32 registers, and otherwise `cramped`, which leaves room
/// for the operands.
const fn breadth<S: Simd>(cramped: usize) -> usize {
    if S::REGISTER_COUNT >= 32 { 4 } else { cramped }
}

/// The columns in a tile of [`multiply`], which reads all of `a` once for each tile of columns.
pub(super) fn span<T: Number>() -> usize {
    fn of<S: Simd, T: Number>(_: S) -> usize {
        breadth::<S>(2) * Lanes::<S, T>::COUNT
    }
    dispatch!(|simd| of::<_, T>(simd))
}

/// `output = start + a b`, or `start + aᵀ b` if `TRANSPOSED`, with the lanes along the rows of `b`.
///
/// Meanwhile `next`, the `a` of the following product, is prefetched.
pub(super) fn multiply<T: Number, const TRANSPOSED: bool>(
    [a, next]: [&Matrix<T>; 2],
    b: &Matrix<T>,
    start: Start<T>,
    output: &mut [T],
) {
    dispatch!(
        |simd| Product::<_, T, TRANSPOSED> { simd, a: *a, next: *next, b: *b, start }.write(output)
    );
}

#[derive(Clone, Copy)]
struct Product<'a, S, T, const TRANSPOSED: bool> {
    simd: S,
    a: Matrix<'a, T>,
    next: Matrix<'a, T>,
    b: Matrix<'a, T>,
    start: Start<'a, T>,
}

impl<S: Simd, T: Number, const TRANSPOSED: bool> Product<'_, S, T, TRANSPOSED> {
    #[inline(always)]
    fn write(self, output: &mut [T]) {
        let count = Lanes::<S, T>::COUNT;
        let rows = if TRANSPOSED { self.a.columns } else { self.a.rows };
        let (registers, ragged) = (self.b.columns / count, self.b.columns % count);
        tiles!(registers, const { breadth::<S>(2) }, [4 3 2 1], |register, V| {
            // One register across needs eight rows to keep the multipliers busy.
            tiles!(rows, if V == 1 { 8 } else { 6 }, [8 6 4 3 2 1], |row, R| {
                self.tile::<R, V, false>(row, register * count, output)
            })
        });
        if ragged > 0 {
            tiles!(rows, 8, [8 4 3 2 1], |row, R| {
                self.tile::<R, 1, true>(row, registers * count, output)
            });
        }
    }

    /// `R` rows by `V` registers of the product, or by what is left of a row if it is `RAGGED`.
    #[inline(always)]
    fn tile<const R: usize, const V: usize, const RAGGED: bool>(
        self,
        row: usize,
        column: usize,
        output: &mut [T],
    ) {
        let Self { simd, a, next, b, start } = self;
        let count = Lanes::<S, T>::COUNT;
        let span = if RAGGED { b.columns - column } else { V * count };
        let mut sums = [[Lanes::splat(simd, T::ZERO); V]; R];
        match start {
            Start::Zero => {}
            Start::Bias(bias) => {
                for (sums, &bias) in sums.iter_mut().zip(&bias[row..row + R]) {
                    *sums = [Lanes::splat(simd, bias); V];
                }
            }
            Start::Output => {
                for (r, sums) in sums.iter_mut().enumerate() {
                    *sums =
                        self.load::<V, RAGGED>(&output[(row + r) * b.columns + column..][..span]);
                }
            }
        }
        let mut lines: [&[T]; R] = [&[]; R];
        if !TRANSPOSED {
            for (r, line) in lines.iter_mut().enumerate() {
                *line = a.run(row + r, 0, b.rows);
            }
        }
        #[allow(clippy::needless_range_loop, reason = "`k` runs along the lines, not over them")]
        for k in 0..b.rows {
            let ahead = if TRANSPOSED { k * next.stride + row } else { row * next.stride + k * R };
            prefetch(next.entries, ahead);
            let inputs = self.load::<V, RAGGED>(b.run(k, column, span));
            let across = if TRANSPOSED { a.run(k, row, R) } else { &[] };
            for (r, sums) in sums.iter_mut().enumerate() {
                let factor = Lanes::splat(simd, if TRANSPOSED { across[r] } else { lines[r][k] });
                for (sum, input) in sums.iter_mut().zip(inputs) {
                    *sum = factor.mul_add(input, *sum);
                }
            }
        }
        for (r, sums) in sums.iter().enumerate() {
            let line = &mut output[(row + r) * b.columns + column..][..span];
            for (v, sum) in sums.iter().enumerate() {
                if RAGGED { sum.store_partial(line) } else { sum.store(&mut line[v * count..]) }
            }
        }
    }

    #[inline(always)]
    fn load<const V: usize, const RAGGED: bool>(self, values: &[T]) -> [Lanes<S, T>; V] {
        let mut registers = [Lanes::splat(self.simd, T::ZERO); V];
        for (v, register) in registers.iter_mut().enumerate() {
            *register = match RAGGED {
                true => Lanes::load_partial(self.simd, values),
                false => Lanes::load(self.simd, &values[v * Lanes::<S, T>::COUNT..]),
            };
        }
        registers
    }
}

/// `output += a bᵀ`, with the lanes along the rows of both. The output's rows start `stride` apart.
///
/// Rows are read in whole registers, so those of `b` must be followed by zeros up to one.
pub(super) fn add_inner_products<T: Number>(
    a: &Matrix<T>,
    b: &Matrix<T>,
    output: &mut [T],
    stride: usize,
) {
    dispatch!(|simd| inner_tiles(simd, *a, *b, output, stride));
}

#[inline(always)]
fn inner_tiles<S: Simd, T: Number>(
    simd: S,
    a: Matrix<T>,
    b: Matrix<T>,
    output: &mut [T],
    stride: usize,
) {
    tiles!(a.rows, 4, [4 3 2 1], |row, R| {
        tiles!(b.rows, const { breadth::<S>(3) }, [4 3 2 1], |column, C| {
            let sums = inner_tile::<S, T, R, C>(simd, a, b, row, column);
            for r in 0..R {
                let line = &mut output[(row + r) * stride + column..][..C];
                for (c, entry) in line.iter_mut().enumerate() {
                    *entry += sums[4 * r + c];
                }
            }
        })
    });
}

/// The inner products of `R` rows of `a` with `C` rows of `b`, as a four by four matrix.
#[inline(always)]
fn inner_tile<S: Simd, T: Number, const R: usize, const C: usize>(
    simd: S,
    a: Matrix<T>,
    b: Matrix<T>,
    row: usize,
    column: usize,
) -> [T; 16] {
    let registers = a.columns.div_ceil(Lanes::<S, T>::COUNT);
    let (left, right) =
        (lines::<S, T, R>(a, row, registers), lines::<S, T, C>(b, column, registers));
    let mut sums = [Lanes::splat(simd, T::ZERO); 16];
    for k in 0..registers {
        for (r, left) in left.iter().enumerate() {
            let left = Lanes::from_raw(simd, left[k]);
            for (c, right) in right.iter().enumerate() {
                sums[4 * r + c] = left.mul_add(Lanes::from_raw(simd, right[k]), sums[4 * r + c]);
            }
        }
    }
    Lanes::sums(sums)
}

/// The first `registers` registers of `R` rows, from row `first`.
#[inline(always)]
fn lines<'a, S: Simd, T: Number, const R: usize>(
    a: Matrix<'a, T>,
    first: usize,
    registers: usize,
) -> [&'a [T::Register<S>]; R] {
    let mut lines: [&[T::Register<S>]; R] = [&[]; R];
    for (r, line) in lines.iter_mut().enumerate() {
        let entries = a.run(first + r, 0, registers * Lanes::<S, T>::COUNT);
        *line = &bytemuck::cast_slice(entries)[..registers];
    }
    lines
}

/// Writes the columns of `a` to rows of `output` that start `stride` apart. The rows of both must
/// have room for whole registers, and those of `output` are filled up with zeros.
pub(super) fn transpose<T: Number>(a: Matrix<T>, output: &mut [T], stride: usize) {
    dispatch!(|simd| transpose_tiles(simd, a, output, stride));
}

#[inline(always)]
fn transpose_tiles<S: Simd, T: Number>(simd: S, a: Matrix<T>, output: &mut [T], stride: usize) {
    let count = Lanes::<S, T>::COUNT;
    for row in (0..a.rows).step_by(count) {
        for column in (0..a.columns).step_by(count) {
            let mut square = [Lanes::splat(simd, T::ZERO); 16];
            for (r, register) in square[..count].iter_mut().enumerate() {
                if row + r < a.rows {
                    *register = Lanes::load(simd, a.run(row + r, column, count));
                }
            }
            for (c, register) in Lanes::transposed(square)[..count].iter().enumerate() {
                if column + c < a.columns {
                    register.store(&mut output[(column + c) * stride + row..]);
                }
            }
        }
    }
}
