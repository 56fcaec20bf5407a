//! Householder reflections on columns that are padded to whole registers.

use core_linalg::simd::{Lanes, Simd};

/// Columns are padded to a multiple of this.
pub const PADDING: usize = 8;

/// Beside entries of order one, a shorter vector is zero, and its squares would underflow.
pub const TINY: f64 = 1e-140;

/// Adds `factor · x` to `y`, as far as both go.
#[inline(always)]
fn add<S: Simd>(simd: S, y: &mut [f64], factor: f64, x: &[f64]) {
    let (lanes, factor) = (Lanes::<S>::COUNT, Lanes::splat(simd, factor));
    for (y, x) in y.chunks_exact_mut(lanes).zip(x.chunks_exact(lanes)) {
        Lanes::load(simd, x).mul_add(factor, Lanes::load(simd, y)).store(y);
    }
}

/// The reflection `I + β v vᵀ`, where `v` is zero before the entry `first`.
#[derive(Clone, Copy)]
pub struct Long<'a> {
    pub v: &'a [f64],
    pub first: usize,
    pub beta: f64,
}

impl Long<'_> {
    /// Reflects each column.
    #[inline(always)]
    pub fn on_rows<S: Simd>(self, simd: S, columns: &mut [f64], height: usize) {
        let (lanes, from) = (Lanes::<S>::COUNT, self.first / PADDING * PADDING);
        for column in columns.chunks_exact_mut(height) {
            let (column, v) = (&mut column[from..], &self.v[from..]);
            let mut sum = Lanes::splat(simd, 0.0);
            for (x, v) in column.chunks_exact(lanes).zip(v.chunks_exact(lanes)) {
                sum = Lanes::load(simd, x).mul_add(Lanes::load(simd, v), sum);
            }
            add(simd, column, self.beta * sum.sum(), v);
        }
    }

    /// Reflects each row of the columns from `first` on, which are given. `sums` is as long as `v`.
    #[inline(always)]
    pub fn on_columns<S: Simd>(
        self,
        simd: S,
        columns: &mut [f64],
        height: usize,
        sums: &mut [f64],
    ) {
        sums.fill(0.0);
        for (column, &entry) in columns.chunks_exact(height).zip(&self.v[self.first..]) {
            add(simd, sums, entry, column);
        }
        for (column, &entry) in columns.chunks_exact_mut(height).zip(&self.v[self.first..]) {
            add(simd, column, self.beta * entry, sums);
        }
    }
}

/// The reflection `I − w vᵀ` of three coordinates. The first entry of `v` is one.
#[derive(Clone, Copy, Default)]
pub struct Reflection {
    v: [f64; 2],
    w: [f64; 3],
}

impl Reflection {
    /// The reflection that folds a vector onto its first entry, and what that entry becomes.
    #[inline(always)]
    pub fn folding([x, y, z]: [f64; 3]) -> (Self, f64) {
        let norm = (x * x + (y * y + z * z)).sqrt().copysign(x);
        if norm.abs() < TINY {
            return (Self::default(), x);
        }
        let head = x + norm;
        (Self { v: [y / head, z / head], w: [head / norm, y / norm, z / norm] }, -norm)
    }

    /// Reflects the entries `at..at + 3` of each column.
    #[inline(always)]
    pub fn on_rows(self, columns: &mut [f64], height: usize, at: usize) {
        let Self { v, w } = self;
        for column in columns.chunks_exact_mut(height) {
            let x = &mut column[at..at + 3];
            let sum = x[0] + v[0] * x[1] + v[1] * x[2];
            (0..3).for_each(|i| x[i] -= sum * w[i]);
        }
    }

    /// Reflects the first three columns, in the rows `from..to` at least.
    #[inline(always)]
    pub fn on_columns<S: Simd>(
        self,
        simd: S,
        columns: &mut [f64],
        height: usize,
        rows: [usize; 2],
    ) {
        let lanes = Lanes::<S>::COUNT;
        let rows = rows[0] / lanes * lanes..rows[1].next_multiple_of(lanes);
        let (first, rest) = columns.split_at_mut(height);
        let (second, third) = rest.split_at_mut(height);
        let (v0, v1) = (Lanes::splat(simd, self.v[0]), Lanes::splat(simd, self.v[1]));
        let (w0, w1) = (Lanes::splat(simd, -self.w[0]), Lanes::splat(simd, -self.w[1]));
        let w2 = Lanes::splat(simd, -self.w[2]);
        let triples = (first[rows.clone()].chunks_exact_mut(lanes))
            .zip(second[rows.clone()].chunks_exact_mut(lanes))
            .zip(third[rows].chunks_exact_mut(lanes));
        for ((first, second), third) in triples {
            let (x, y) = (Lanes::load(simd, first), Lanes::load(simd, second));
            let z = Lanes::load(simd, third);
            let sum = z.mul_add(v1, y.mul_add(v0, x));
            sum.mul_add(w0, x).store(first);
            sum.mul_add(w1, y).store(second);
            sum.mul_add(w2, z).store(third);
        }
    }
}

/// The reflections, each one row below the last, that together span one padded block of rows.
pub const RUN: usize = PADDING - 2;

/// Applies a run of reflections to the rows from `at` of each column, as one small matrix.
#[inline(always)]
pub fn run_on_rows<S: Simd>(
    simd: S,
    run: &[Reflection; RUN],
    columns: &mut [f64],
    height: usize,
    at: usize,
) {
    let (lanes, mut whole) = (Lanes::<S>::COUNT, [0.0; PADDING * PADDING]);
    (0..PADDING).for_each(|i| whole[i * PADDING + i] = 1.0);
    for (k, reflection) in run.iter().enumerate().rev() {
        reflection.on_columns(simd, &mut whole[k * PADDING..], PADDING, [0, PADDING]);
    }
    for column in columns.chunks_exact_mut(height) {
        let (x, mut image) = (&mut column[at..at + PADDING], [0.0; PADDING]);
        for row in (0..PADDING).step_by(lanes) {
            let mut sum = Lanes::splat(simd, 0.0);
            for k in 0..PADDING {
                sum = Lanes::load(simd, &whole[k * PADDING + row..])
                    .mul_add(Lanes::splat(simd, x[k]), sum);
            }
            sum.store(&mut image[row..]);
        }
        x.copy_from_slice(&image);
    }
}
