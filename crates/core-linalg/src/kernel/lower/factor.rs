//! The factorisation, a group of rows at a time.
//!
//! Threads take groups in order, fill them, and solve against each earlier group as soon as it is
//! finished. So there is no barrier, and a group stays in one core's cache.

use std::f64::consts::SQRT_2;
use std::ops::Range;
use std::sync::OnceLock;

use faer::MatRef;

use super::Lower;
use super::solve::solve_columns;
use super::tiles::{self, Lengths, side};
use crate::dense::{self, Slot, wait};
use crate::kernel::{RidgeError, contiguous};
use crate::parallel;
use crate::progress::{self, Cancelled};
use crate::simd::{self, Lanes, Real, Simd};

pub const OVERFLOW: RidgeError =
    RidgeError::Overflow { what: "the values of the kernel or the features" };

/// Takes some columns of the rows that were asked for, given the place of the first.
pub type Put<'a> = dyn FnMut(usize, MatRef<f64>) + 'a;

/// The matrix `S A S`, of which `A` is evaluated as it is needed.
pub struct Symmetric<'a> {
    /// Hands over some rows of `A`, as far as the last one's diagonal.
    pub fill: &'a (dyn Fn(Range<usize>, &mut Put) + Sync),
    /// Nanoseconds for an entry of `A`.
    pub cost: f64,
    /// The diagonal of `S`.
    pub roots: &'a [f64],
    /// The diagonal of `S A S`.
    pub diagonal: &'a [f64],
}

impl Symmetric<'_> {
    /// The factor of this matrix plus `ridge I`.
    ///
    /// Rounding leaves a semidefinite matrix slightly indefinite. So no diagonal entry gets less
    /// than a few units of rounding of itself plus its floor, and that is raised until a factor
    /// exists.
    pub fn factor(&self, ridge: f64, floor: impl Fn(usize) -> f64) -> Result<Lower, RidgeError> {
        for units in [4.0, 1e2, 1e4, 1e6] {
            let rounding = units * f64::EPSILON * (self.roots.len() as f64).sqrt();
            let shifted = |(j, entry): (usize, &f64)| {
                let shift = ridge.max(rounding * (entry.abs() + floor(j)));
                // A zero row with no ridge has no bearing on the fit.
                let sum = entry + if shift > 0.0 { shift } else { 1.0 };
                if (sum + floor(j)).is_finite() { Ok(sum) } else { Err(OVERFLOW) }
            };
            let diagonal = self.diagonal.iter().enumerate().map(shifted);
            let diagonal = diagonal.collect::<Result<Vec<f64>, _>>()?;
            if let Some(lower) = (Symmetric { diagonal: &diagonal, ..*self }).try_factor()? {
                return Ok(lower);
            }
        }
        Err(RidgeError::NotPositiveDefinite)
    }

    /// The factor of this matrix as it is, or `None` if it has none.
    pub fn try_factor<T: Real + dense::Real>(&self) -> Result<Option<Lower<T>>, Cancelled> {
        let (order, side) = (self.roots.len(), side::<T>());
        // Scaling by powers of two is exact, and makes the factor's rows alike in length.
        let power = |entry: &f64| (SQRT_2 / entry.sqrt()).to_bits() & f64::INFINITY.to_bits();
        let scales: Vec<f64> = self.diagonal.iter().map(power).map(f64::from_bits).collect();
        let roots: Vec<f64> = self.roots.iter().zip(&scales).map(|(root, s)| root * s).collect();

        let mut lower = Lower::zeros(order);
        let mut panels = lower.panels_mut();
        let groups = groups(&mut panels);
        let finished: Vec<OnceLock<Option<&[&mut [T]]>>> =
            groups.iter().map(|_| OnceLock::new()).collect();
        let work = (order as f64).powi(2) * (order as f64 / 400.0 + self.cost / 2.0);
        parallel::try_for_each(groups.into_iter().enumerate(), work, |(place, group)| {
            let (slot, start) = (Slot(&finished[place]), group[0].len() / side - side);
            let failed = || finished.iter().any(|group| matches!(group.get(), Some(None)));
            progress::report("factoring", start, Some(order))?;
            if failed() {
                return Ok(());
            }
            let rows = start..order.min(start + group.len() * side);
            (self.fill)(rows.clone(), &mut |first, block| {
                put(group, block, &roots[rows.clone()], first, &roots);
            });
            for i in start..start + group.len() * side {
                let entry = scales.get(i).map_or(1.0, |scale| self.diagonal[i] * scale * scale);
                group[(i - start) / side][i * side + i % side] = T::of(entry);
            }
            let (mut solved, mut squared) = (0, 0);
            for (earlier, slot) in finished[..place].iter().enumerate() {
                progress::report("factoring", start, Some(order))?;
                if earlier + 1 == place {
                    // This much needs no waiting for the group that another thread may still hold.
                    subtract_squares(group, 0..solved, start);
                    squared = solved;
                }
                let Some(earlier) = wait(slot).filter(|_| !failed()) else { return Ok(()) };
                let earlier: Vec<&[T]> = earlier.iter().map(|panel| &**panel).collect();
                solve_columns(group, &earlier, Lengths::Alike);
                solved += earlier.len() * side;
            }
            subtract_squares(group, squared..start, start);
            if factor_corner(group, start) {
                slot.0.get_or_init(|| Some(group));
            }
            Ok(())
        })?;
        if finished.last().is_some_and(|last| wait(last).is_none()) {
            return Ok(None);
        }
        for (panel, scales) in panels.into_iter().zip(scales.chunks(side)) {
            if scales.iter().any(|&scale| scale != 1.0) {
                let inverses: Vec<T> = scales.iter().map(|scale| T::of(scale.recip())).collect();
                for column in panel.chunks_exact_mut(side) {
                    column.iter_mut().zip(&inverses).for_each(|(entry, &by)| *entry *= by);
                }
            }
        }
        Ok(Some(lower))
    }
}

/// Cuts the panels into groups. Large ones read less memory, and small ones leave less to wait for.
/// The last is halved, so that the thread before it finishes at the same time.
fn groups<'a, 'b, T>(panels: &'a mut [&'b mut [T]]) -> Vec<&'a mut [&'b mut [T]]> {
    let size = (panels.len() / 12).clamp(1, 8);
    let (most, last) = panels.split_at_mut(panels.len() - size / 2);
    most.rchunks_mut(size).rev().chain(last.chunks_mut(size)).collect()
}

/// Writes a block of a group's rows from the column `first` on, times the roots of each entry's row
/// and column.
fn put<T: Real>(
    group: &mut [&mut [T]],
    block: MatRef<f64>,
    own: &[f64],
    first: usize,
    all: &[f64],
) {
    #[inline(always)]
    fn scale<S: Simd, T: Real>(simd: S, to: &mut [T], values: &[f64], own: &[f64], root: f64) {
        // Entries that no longer matter are cut to zero, as subnormal numbers are slow.
        let least = Lanes::splat(simd, if T::EPSILON > f64::EPSILON { 1e-12 } else { 1e-100 });
        let mut scaled = [0.0; side::<f32>()];
        for i in (0..side::<T>()).step_by(Lanes::<S>::COUNT) {
            let entries = Lanes::load(simd, &values[i..]) * Lanes::load(simd, &own[i..]) * root;
            entries.abs().lt(least).select(least.constant(0.0), entries).store(&mut scaled[i..]);
        }
        to[..side::<T>()].iter_mut().zip(scaled).for_each(|(to, entry)| *to = T::of(entry));
    }
    let mut spare = Vec::new();
    for (place, (panel, own)) in group.iter_mut().zip(own.chunks(side::<T>())).enumerate() {
        let targets = panel.chunks_exact_mut(side::<T>()).skip(first);
        let columns = targets.zip(block.subrows(place * side::<T>(), own.len()).col_iter());
        let [mut roots, mut padded] = [[0.0; side::<f32>()]; 2];
        roots[..own.len()].copy_from_slice(own);
        simd::dispatch!(|simd| for ((to, from), root) in columns.zip(&all[first..]) {
            let mut from = contiguous(from, &mut spare);
            if from.len() < side::<T>() {
                padded[..from.len()].copy_from_slice(from);
                from = &padded;
            }
            scale(simd, to, from, &roots, *root);
        });
    }
}

/// Takes the products of a group's solved `columns` from its corner, which begins at `start`.
fn subtract_squares<T: Real + dense::Real>(
    group: &mut [&mut [T]],
    columns: Range<usize>,
    start: usize,
) {
    let side = side::<T>();
    let split = group.iter_mut().map(|panel| panel.split_at_mut(start * side));
    let mut rows: Vec<(&[T], &mut [T])> = split
        .map(|(solved, rest)| (&solved[columns.start * side..columns.end * side], rest))
        .collect();
    let others: Vec<&[T]> = rows.iter().map(|row| row.0).collect();
    tiles::subtract(&mut rows, &others, Lengths::Alike);
}

/// Factors a group's corner, and says whether it could.
fn factor_corner<T: Real + dense::Real>(group: &mut [&mut [T]], start: usize) -> bool {
    let side = side::<T>();
    (0..group.len()).all(|place| {
        let (above, rest) = group.split_at_mut(place);
        for other in above {
            tiles::substitute(&mut rest[0][start * side..], &other[start * side..]);
        }
        let own = start + place * side;
        subtract_squares(&mut rest[..1], start..own, own);
        tiles::factor(&mut rest[0][own * side..])
    })
}
