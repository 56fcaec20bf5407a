//! Copies between panels and contiguous rows.

use super::tiles::side;
use crate::simd::{self, Lanes, Real, Simd};

/// Copies rows of one length to the first rows and columns of a panel.
pub fn pack<T: Real>(panel: &mut [T], rows: &[&[T]]) {
    #[inline(always)]
    fn kernel<S: Simd, T: Real>(simd: S, panel: &mut [T], rows: &[&[T]]) {
        let (lanes, len) = (Lanes::<S, T>::COUNT, rows[0].len());
        for (left, top, whole) in squares(lanes, rows.len(), len) {
            let to = &mut panel[left * side::<T>() + top..];
            if whole {
                let mut square = [Lanes::splat(simd, T::ZERO); 16];
                for i in 0..lanes {
                    square[i] = Lanes::load(simd, &rows[top + i][left..]);
                }
                for (j, column) in Lanes::transposed(square).iter().enumerate().take(lanes) {
                    column.store(&mut to[j * side::<T>()..]);
                }
            } else {
                for (i, row) in rows[top..].iter().take(lanes).enumerate() {
                    for (j, &entry) in row[left..].iter().take(lanes).enumerate() {
                        to[j * side::<T>() + i] = entry;
                    }
                }
            }
        }
    }
    simd::dispatch!(|simd| kernel(simd, panel, rows));
}

/// The reverse of [`pack`].
pub fn unpack<T: Real>(panel: &[T], rows: &mut [&mut [T]]) {
    #[inline(always)]
    fn kernel<S: Simd, T: Real>(simd: S, panel: &[T], rows: &mut [&mut [T]]) {
        let (lanes, len) = (Lanes::<S, T>::COUNT, rows[0].len());
        for (left, top, whole) in squares(lanes, rows.len(), len) {
            let from = &panel[left * side::<T>() + top..];
            if whole {
                let mut square = [Lanes::splat(simd, T::ZERO); 16];
                for j in 0..lanes {
                    square[j] = Lanes::load(simd, &from[j * side::<T>()..]);
                }
                for (i, row) in Lanes::transposed(square).iter().enumerate().take(lanes) {
                    row.store(&mut rows[top + i][left..]);
                }
            } else {
                for (i, row) in rows[top..].iter_mut().take(lanes).enumerate() {
                    for (j, entry) in row[left..].iter_mut().take(lanes).enumerate() {
                        *entry = from[j * side::<T>() + i];
                    }
                }
            }
        }
    }
    simd::dispatch!(|simd| kernel(simd, panel, rows));
}

/// The first column and row of each square of this size, and whether it is whole.
#[inline(always)]
fn squares(size: usize, rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize, bool)> {
    (0..columns).step_by(size).flat_map(move |left| {
        (0..rows)
            .step_by(size)
            .map(move |top| (left, top, left + size <= columns && top + size <= rows))
    })
}
