//! Small sparse matrices, one for each stage, multiplied with the stages in SIMD lanes.
//!
//! Entry `i` of stage `k` is at `i * stride + k`, in matrices and vectors alike.

use core_linalg::simd::{Aligned, Lanes, Simd};
use core_linalg::trace::Expr;

/// Strides are multiples of this: the lanes of the widest register.
pub const PAD: usize = 8;

/// The row and the column of each entry that is not always zero.
#[derive(Clone, Debug, Default)]
pub struct Pattern(pub Vec<(u32, u32)>);

pub fn is_zero(entry: Expr) -> bool {
    entry.as_constant() == Some(0.0)
}

impl Pattern {
    /// Adds the places of the wanted entries of a matrix, held by rows, and returns those entries.
    pub fn take(
        &mut self,
        matrix: &[Expr],
        columns: usize,
        is_wanted: impl Fn(usize, usize) -> bool,
    ) -> Vec<Expr> {
        let places = (0..matrix.len()).filter(|&at| !is_zero(matrix[at]));
        let places = places.filter(|at| is_wanted(at / columns, at % columns));
        self.0.extend(places.clone().map(|at| ((at / columns) as u32, (at % columns) as u32)));
        places.map(|at| matrix[at]).collect()
    }
}

/// A pattern with its values.
#[derive(Clone, Copy)]
pub struct Sparse<'a> {
    pub places: &'a [(u32, u32)],
    pub values: &'a [f64],
    pub stride: usize,
}

impl<'a> Sparse<'a> {
    /// The row, the column, and the value at every stage, of each entry.
    #[inline(always)]
    pub fn entries(self) -> impl Iterator<Item = (usize, usize, &'a [f64])> {
        let entries = self.places.iter().zip(self.values.chunks_exact(self.stride));
        entries.map(|(&(i, j), values)| (i as usize, j as usize, values))
    }

    /// `out += self x`, or with the transpose.
    #[inline(always)]
    pub fn add_product<S: Simd>(self, simd: S, transposed: bool, x: &[f64], out: &mut [f64]) {
        let (stride, lanes) = (self.stride, Lanes::<S>::COUNT);
        for (i, j, values) in self.entries() {
            let (to, from) = if transposed { (j, i) } else { (i, j) };
            let out = out[to * stride..][..stride].chunks_exact_mut(lanes);
            let x = x[from * stride..][..stride].chunks_exact(lanes);
            for ((out, x), a) in out.zip(x).zip(values.chunks_exact(lanes)) {
                get(simd, a, 0).mul_add(get(simd, x, 0), get(simd, out, 0)).store(out);
            }
        }
    }

    /// `out += self x`, for a lower triangle whose diagonal comes first.
    #[inline(always)]
    pub fn add_symmetric_product<S: Simd>(self, simd: S, x: &[f64], out: &mut [f64]) {
        let (places, values) = (&self.places[x.len() / self.stride..], &self.values[x.len()..]);
        self.add_product(simd, false, x, out);
        Self { places, values, ..self }.add_product(simd, true, x, out);
    }
}

#[inline(always)]
pub fn lanes<S: Simd>(_: S) -> usize {
    Lanes::<S>::COUNT
}

#[inline(always)]
pub fn get<S: Simd>(simd: S, values: &[f64], at: usize) -> Lanes<S> {
    Lanes::load(simd, &values[at..at + Lanes::<S>::COUNT])
}

#[inline(always)]
pub fn put<S: Simd>(values: &mut [f64], at: usize, lanes: Lanes<S>) {
    lanes.store(&mut values[at..at + Lanes::<S>::COUNT]);
}

/// `to += factor · from`, register by register.
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, to: &mut [f64], factor: Lanes<S>, from: &[f64]) {
    let lanes = Lanes::<S>::COUNT;
    for (to, from) in to.chunks_exact_mut(lanes).zip(from.chunks_exact(lanes)) {
        get(simd, from, 0).mul_add(factor, get(simd, to, 0)).store(to);
    }
}

/// The sum of the products of two slices' registers, lane by lane.
#[inline(always)]
pub fn inner<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> Lanes<S> {
    let (mut sum, lanes) = (Lanes::splat(simd, 0.0), Lanes::<S>::COUNT);
    for (a, b) in a.chunks_exact(lanes).zip(b.chunks_exact(lanes)) {
        sum = get(simd, a, 0).mul_add(get(simd, b, 0), sum);
    }
    sum
}

/// The largest of the lanes.
#[inline(always)]
pub fn largest<S: Simd>(lanes: Lanes<S>) -> f64 {
    let mut all = [f64::NEG_INFINITY; PAD];
    lanes.store(&mut all);
    all.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

/// Makes a buffer `length` zeros long, without allocating if it has been that long.
pub fn clear(buffer: &mut Aligned, length: usize) {
    buffer.resize(length);
    buffer.fill(0.0);
}
