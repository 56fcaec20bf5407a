//! The factorisation, a group of rows at a time.
//!
//! Threads take groups in order, fill them, and solve against each earlier group as soon as it is
//! finished. So there is no barrier, and a group stays in one core's cache.

use std::f64::consts::SQRT_2;
use std::ops::Range;
use std::sync::OnceLock;

use faer::{Mat, MatRef};

use super::PanelCholesky;
use super::solve::solve_columns;
use super::tiles::{self, Lengths, side};
use crate::dense::{self, FactorError, contiguous};
use crate::parallel::{self, blocks};
use crate::progress::Cancelled;
use crate::simd::{self, Lanes, Real, Simd};

/// How often a thread looks for a group before it sleeps. Most waits are shorter than waking takes.
const SPINS: usize = 4000;

/// Where a group appears when it is finished. If its thread fails or panics, dropping this stores
/// `None`, so that no other thread waits for ever.
struct Slot<'a, T>(&'a OnceLock<Option<T>>);

impl<T> Drop for Slot<'_, T> {
    fn drop(&mut self) {
        self.0.get_or_init(|| None);
    }
}

/// The finished group, or `None` if it failed.
fn wait<T: Copy>(slot: &OnceLock<Option<T>>) -> Option<T> {
    (0..SPINS).take_while(|_| slot.get().is_none()).for_each(|_| std::hint::spin_loop());
    *slot.wait()
}

impl<T: dense::Real> PanelCholesky<T> {
    /// Factors the matrix whose lower triangle `a` holds.
    pub fn new(a: &Mat<T>) -> Result<Self, FactorError> {
        let fill = &|rows: Range<usize>, put: &mut Put| {
            let mut block = Vec::new();
            for columns in blocks(rows.end, side::<T>()) {
                block.clear();
                for j in columns.clone() {
                    block.extend(a.col_as_slice(j)[rows.clone()].iter().map(|x| x.to_f64()));
                }
                let block = MatRef::from_column_major_slice(&block, rows.len(), columns.len());
                put(columns.start, block);
            }
        };
        let diagonal: Vec<f64> = (0..a.nrows()).map(|j| a[(j, j)].to_f64()).collect();
        let matrix =
            Symmetric { fill, cost: 0.2, roots: &vec![1.0; a.nrows()], diagonal: &diagonal };
        matrix.factor(&|_| Ok(())).ok().flatten().ok_or(FactorError::NotPositiveDefinite)
    }
}

/// Receives a block of the rows that were asked for, with the index of its first column.
pub type Put<'a> = dyn FnMut(usize, MatRef<f64>) + 'a;

/// The matrix `S A S`, of which `A` is evaluated as it is needed.
pub struct Symmetric<'a> {
    /// Passes these rows of `A` to a [`Put`], from the first column to the last row's diagonal.
    pub fill: &'a (dyn Fn(Range<usize>, &mut Put) + Sync),
    /// Nanoseconds for an entry of `A`.
    pub cost: f64,
    /// The diagonal of `S`.
    pub roots: &'a [f64],
    /// The diagonal of `S A S`.
    pub diagonal: &'a [f64],
}

impl Symmetric<'_> {
    /// The factor, or `None` if the matrix is not positive definite. `report` is told how many rows
    /// are finished, and can stop the work.
    #[inline(never)]
    pub fn factor<T: dense::Real>(
        &self,
        report: &(dyn Fn(usize) -> Result<(), Cancelled> + Sync),
    ) -> Result<Option<PanelCholesky<T>>, Cancelled> {
        let (order, side) = (self.roots.len(), side::<T>());
        // Scaling by powers of two is exact, and makes the factor's rows alike in length.
        let power = |entry: &f64| (SQRT_2 / entry.sqrt()).to_bits() & f64::INFINITY.to_bits();
        let scales: Vec<f64> = self.diagonal.iter().map(power).map(f64::from_bits).collect();
        let roots: Vec<f64> = self.roots.iter().zip(&scales).map(|(root, s)| root * s).collect();

        let mut lower = PanelCholesky::zeros(order);
        let mut panels = lower.panels_mut();
        let groups = groups(&mut panels);
        let finished: Vec<OnceLock<Option<&[&mut [T]]>>> =
            groups.iter().map(|_| OnceLock::new()).collect();
        let work = (order as f64).powi(2) * (order as f64 / 400.0 + self.cost / 2.0);
        parallel::try_for_each(groups.into_iter().enumerate(), work, |(place, group)| {
            let (slot, start) = (Slot(&finished[place]), group[0].len() / side - side);
            let failed = || finished.iter().any(|group| matches!(group.get(), Some(None)));
            report(start)?;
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
                report(start)?;
                if earlier + 1 == place {
                    // Another thread may still hold the previous group, so do this before waiting.
                    subtract_squares(group, 0..solved, start);
                    squared = solved;
                }
                let Some(earlier) = wait(slot).filter(|_| !failed()) else { return Ok(()) };
                let earlier: Vec<&[T]> = earlier.iter().map(|panel| &**panel).collect();
                solve_columns(group, &earlier, Lengths::Alike);
                solved += earlier.len() * side;
            }
            subtract_squares(group, squared..start, start);
            if factor_diagonal(group, start) {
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

/// Subtracts the products of a group's solved `columns` from its diagonal block, at column `start`.
fn subtract_squares<T: dense::Real>(group: &mut [&mut [T]], columns: Range<usize>, start: usize) {
    let side = side::<T>();
    let split = group.iter_mut().map(|panel| panel.split_at_mut(start * side));
    let mut rows: Vec<(&[T], &mut [T])> = split
        .map(|(solved, rest)| (&solved[columns.start * side..columns.end * side], rest))
        .collect();
    let others: Vec<&[T]> = rows.iter().map(|row| row.0).collect();
    tiles::subtract(&mut rows, &others, Lengths::Alike);
}

/// Factors a group's diagonal block, and says whether it could.
fn factor_diagonal<T: dense::Real>(group: &mut [&mut [T]], start: usize) -> bool {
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
