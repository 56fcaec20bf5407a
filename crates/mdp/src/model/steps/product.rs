//! Some rows of a sparse matrix times a dense one.

use std::ops::Range;

use core_linalg::simd::{Lanes, Real, Simd};

use crate::model::least_weight;
use crate::sparse::Csr;

/// The numbers past the end of its operand and its result that a product may touch: a register's.
pub(super) const PADDING: usize = 16;

pub(super) struct Product<'p, T> {
    pub matrix: &'p Csr,
    pub rows: Range<usize>,
    /// The dense matrix, whose rows lie `stride` apart, and of which `width` columns are needed.
    pub ahead: &'p [T],
    pub stride: usize,
    pub width: usize,
}

impl<T: Real> Product<'_, T> {
    /// Writes `factor` times the product, row after row. An empty row gives +∞.
    ///
    /// A strip of the dense matrix stays in the first-level cache while all rows read it. The last
    /// strip comes first, since its last register spills into the next row.
    #[inline(always)]
    pub fn write<S: Simd>(&self, simd: S, factor: T, out: &mut [T]) {
        let mut left = self.width.div_ceil(Lanes::<S, T>::COUNT);
        while left > 0 {
            left = match left {
                1 => self.strip::<S, 1>(simd, left, factor, out),
                2 | 3 => self.strip::<S, 2>(simd, left, factor, out),
                4..8 => self.strip::<S, 4>(simd, left, factor, out),
                _ => self.strip::<S, 8>(simd, left, factor, out),
            };
        }
    }

    /// Writes the `N` registers of each row that end at the `end`-th, and returns where they start.
    #[inline(always)]
    fn strip<S: Simd, const N: usize>(
        &self,
        simd: S,
        end: usize,
        factor: T,
        out: &mut [T],
    ) -> usize {
        let (count, Csr { offsets, columns, weights }) = (Lanes::<S, T>::COUNT, self.matrix);
        let (first, factor, stride) = ((end - N) * count, Lanes::splat(simd, factor), self.stride);
        let ahead = &self.ahead[first..];
        for (row, ends) in offsets[self.rows.start..=self.rows.end].windows(2).enumerate() {
            let (entries, mut sums) =
                (ends[0] as usize..ends[1] as usize, [factor.constant(0.0); N]);
            for (&column, &weight) in columns[entries.clone()].iter().zip(&weights[entries.clone()])
            {
                let values = &ahead[column as usize * stride..][..N * count];
                let weight = factor.constant(weight + least_weight::<T>());
                for (k, sum) in sums.iter_mut().enumerate() {
                    *sum = Lanes::load(simd, &values[k * count..]).mul_add(weight, *sum);
                }
            }
            let fault = factor.constant(if entries.is_empty() { f64::INFINITY } else { 0.0 });
            let out = &mut out[row * self.width + first..][..N * count];
            for (k, sum) in sums.iter().enumerate() {
                sum.mul_add(factor, fault).store(&mut out[k * count..]);
            }
        }
        end - N
    }
}
