//! Solves with a factor, and its inverse.

use std::ops::Range;

use faer::{Accum, Mat, MatMut, MatRef};

use super::tiles::{self, Lengths, side};
use super::{PanelCholesky, layout};
use crate::dense::{self, column_blocks};
use crate::parallel::{self, blocks, even_share};
use crate::progress::{self, Cancelled};
use crate::simd::Aligned;

/// Up to this many right-hand sides are solved one at a time: a panel of them would be mostly padding.
const FEW: usize = 3;

/// Solves `X Lᵀ = B` for the columns of the panels `x` that some consecutive panels of `L` have on
/// their diagonal. The columns before those are solved, and all the panels begin at the same one.
pub(super) fn solve_columns<T: dense::Real>(x: &mut [&mut [T]], factor: &[&[T]], lengths: Lengths) {
    let solved = factor[0].len() - side::<T>().pow(2);
    let split = x.iter_mut().map(|panel| panel.split_at_mut(solved));
    tiles::subtract(&mut split.map(|(a, c)| (&*a, c)).collect::<Vec<_>>(), factor, lengths);
    for panel in x {
        factor.iter().for_each(|l| tiles::substitute(&mut panel[solved..], &l[solved..]));
    }
}

impl<T: dense::Real> PanelCholesky<T> {
    /// The order, with the rows that fill the last panel.
    fn padded(&self) -> usize {
        self.order.next_multiple_of(side::<T>())
    }

    /// The right-hand sides that share a pass over the factor.
    fn group(&self) -> usize {
        side::<T>() * (self.order / 300).clamp(1, 192 / side::<T>())
    }

    /// Solves `X Lᵀ = B` in panels that begin at the column `start`, before which they are zero.
    fn solve_panels(&self, x: &mut [T], start: usize) {
        let side = side::<T>();
        let mut x: Vec<&mut [T]> = x.chunks_exact_mut((self.padded() - start) * side).collect();
        let factor: Vec<&[T]> =
            self.panels()[start / side..].iter().map(|panel| &panel[start * side..]).collect();
        factor
            .chunks(if factor.len() > 40 { 8 } else { 4 })
            .for_each(|factor| solve_columns(&mut x, factor, Lengths::Any));
    }

    /// Calls `job` on a padded copy of each column.
    fn each_column(&self, b: MatMut<T>, job: impl Fn(&mut [T])) {
        for mut column in b.col_iter_mut() {
            let mut copy = vec![T::ZERO; self.padded()];
            copy.iter_mut().zip(column.as_ref().iter()).for_each(|(to, &from)| *to = from);
            job(&mut copy);
            column.copy_from(faer::ColRef::from_slice(&copy[..self.order]));
        }
    }

    /// Replaces `b`, whose columns are contiguous, by `L⁻¹ b`.
    #[inline(never)]
    pub fn forward<'b>(&self, b: MatMut<'b, T>) {
        let (side, padded) = (side::<T>(), self.padded());
        if b.ncols() <= FEW {
            return self.each_column(b, |b| {
                for (place, panel) in self.panels().into_iter().enumerate() {
                    let (solved, open) = b.split_at_mut(place * side);
                    tiles::subtract_combination(open, panel, solved);
                    for (j, column) in panel[solved.len() * side..].chunks(side).enumerate() {
                        let value = open[j] / column[j];
                        open.iter_mut().zip(column).for_each(|(b, &l)| *b -= l * value);
                        open[j] = value;
                    }
                }
            });
        }
        let work = (padded * b.ncols()) as f64 * (padded as f64 / 120.0 + 0.5);
        let size = even_share(b.ncols(), self.group(), side);
        let groups = column_blocks(b, size);
        parallel::for_each_with(groups, work, Aligned::default, |x, (range, b)| {
            x.resize(range.len().next_multiple_of(side) * padded);
            let contiguous = |column: faer::ColMut<'b, T>| {
                column.try_as_col_major_mut().expect("columns are contiguous").as_slice_mut()
            };
            let mut sides: Vec<&mut [T]> = b.col_iter_mut().map(contiguous).collect();
            for (panel, sides) in x.chunks_exact_mut(side * padded).zip(sides.chunks(side)) {
                let unused = if sides.len() < side { 0 } else { self.order * side };
                panel[unused..].fill(T::ZERO);
                layout::pack(panel, &sides.iter().map(|side| &**side).collect::<Vec<_>>());
            }
            self.solve_panels(x, 0);
            for (panel, sides) in x.chunks_exact(side * padded).zip(sides.chunks_mut(side)) {
                layout::unpack(panel, sides);
            }
        });
    }

    /// Replaces `b` by `L⁻ᵀ b`.
    #[inline(never)]
    pub fn backward(&self, b: MatMut<T>) {
        let (side, panels) = (side::<T>(), self.panels());
        if b.ncols() <= FEW {
            return self.each_column(b, |b| {
                for (place, panel) in panels.iter().enumerate().rev() {
                    let (open, own) = b.split_at_mut(place * side);
                    for (j, column) in panel[open.len() * side..].chunks(side).enumerate().rev() {
                        let known = (j + 1..side).fold(T::ZERO, |sum, i| sum + column[i] * own[i]);
                        own[j] = (own[j] - known) / column[j];
                    }
                    tiles::subtract_projections(open, panel, own);
                }
            });
        }
        let work = (self.order as f64).powi(2) * b.ncols() as f64 / 60.0;
        parallel::for_each(column_blocks(b, 32), work, |(_, mut b)| {
            for (place, panel) in panels.iter().enumerate().rev() {
                let rows = place * side..self.order.min((place + 1) * side);
                let panel = MatRef::from_row_major_slice(panel, panel.len() / side, side);
                let (above, corner) = panel.get(..rows.end, ..rows.len()).split_at_row(rows.start);
                let (open, mut own) =
                    b.as_mut().get_mut(..rows.end, ..).split_at_row_mut(rows.start);
                dense::solve_upper(corner, own.as_mut());
                dense::multiply(open, Accum::Add, above, own.as_ref(), -1.0);
            }
        });
    }

    /// Replaces `b` by `(L Lᵀ)⁻¹ b`.
    pub fn solve_in_place(&self, mut b: MatMut<T>) {
        self.forward(b.as_mut());
        self.backward(b);
    }
}

impl PanelCholesky {
    /// Some rows of `L⁻ᵀ`, in panels that begin at the first one's diagonal.
    fn inverse_rows(&self, rows: Range<usize>) -> Aligned {
        let (side, depth) = (side::<f64>(), self.padded() - rows.start);
        let mut x = Aligned::zeros(rows.len() * depth);
        (0..rows.len()).for_each(|i| x[(i / side * depth + i) * side + i % side] = 1.0);
        self.solve_panels(&mut x, rows.start);
        x
    }

    /// Nanoseconds for all the rows of `L⁻ᵀ`.
    fn inverse_cost(&self) -> f64 {
        (self.order as f64).powi(3) / 350.0
    }

    /// The diagonal of `(L Lᵀ)⁻¹`.
    pub fn inverse_diagonal(&self) -> Result<Vec<f64>, Cancelled> {
        const SIDE: usize = side::<f64>();
        let lengths = |panel: &[f64]| {
            let mut sums = [0.0; SIDE];
            for column in panel.as_chunks::<SIDE>().0 {
                sums.iter_mut().zip(column).for_each(|(sum, x)| *sum += x * x);
            }
            sums
        };
        let padded = self.padded();
        let groups =
            parallel::try_map(blocks(padded, self.group()), self.inverse_cost(), |rows| {
                progress::report("leaving one out", rows.start, Some(padded))?;
                let (len, x) = ((padded - rows.start) * SIDE, self.inverse_rows(rows));
                Ok(x.chunks_exact(len).flat_map(lengths).collect::<Vec<f64>>())
            })?;
        Ok(groups.into_iter().flatten().take(self.order).collect())
    }

    /// The lower triangle of `(L Lᵀ)⁻¹`.
    pub fn inverse(&self) -> Mat<f64> {
        let (side, order, padded) = (side::<f64>(), self.order, self.padded());
        let solved = |rows: Range<usize>| (rows.clone(), self.inverse_rows(rows));
        let groups = parallel::map(blocks(padded, self.group()), self.inverse_cost(), solved);
        let mut inverse = Mat::zeros(order, order);
        let strips = column_blocks(inverse.as_mut().transpose_mut(), self.group());
        parallel::for_each(strips, self.inverse_cost(), |(rows, strip)| {
            // These rows are zero before their diagonal, so only the columns from there on count.
            let len = (padded - rows.start) * side;
            let above = groups[..=rows.start / self.group()].iter().flat_map(|(own, x)| {
                x.chunks_exact((padded - own.start) * side).map(|panel| &panel[panel.len() - len..])
            });
            let above: Vec<&[f64]> = above.collect();
            let (own, width) = (&above[rows.start / side..], above.len() * side);
            let mut sums = Aligned::zeros(own.len() * side * width);
            let mut parts: Vec<_> =
                own.iter().copied().zip(sums.chunks_mut(side * width)).collect();
            tiles::subtract(&mut parts, &above, Lengths::Any);
            for ((_, part), (_, sums)) in column_blocks(strip, side).zip(parts) {
                for (to, sums) in part.row_iter_mut().zip(sums.chunks_exact(side)) {
                    to.iter_mut().zip(sums).for_each(|(to, sum)| *to = -sum);
                }
            }
        });
        inverse
    }
}
