//! Carries out the [`Plan`] of a multifrontal LU of I − αP. Unlike faer's sparse LU, it does not
//! pivot, reuses one plan for many policies, and can find each pivot as a sum, which
//! [`super::Censoring`] needs.

use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::{self, Aligned, Lanes, Simd};

use super::plan::{Plan, arrows};
use super::{Csr, Row};

/// Where pivots come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pivots {
    Diagonal,
    /// Minus the sum of the rest of the row. The last pivot is not eliminated.
    RowSums,
    /// Minus the sum of the rest of the column.
    ColumnSums,
}

impl Pivots {
    /// The end of the pivots that are eliminated together with `pivot`.
    fn panel_end(self, pivot: usize, pivots: usize) -> usize {
        let panel = if self == Self::Diagonal { PANEL } else { 1 };
        (pivot + 1).next_multiple_of(panel).min(pivots)
    }
}

impl Plan {
    /// Replaces `b` by (I − αP)⁻¹b, unless the matrix has an entry outside the plan.
    pub fn solve(
        &self,
        matrix: &Csr,
        discount: f64,
        upper: &mut Vec<f64>,
        b: &mut [f64],
    ) -> Result<bool, Cancelled> {
        let Some(mut x) =
            self.eliminate(matrix, discount, Pivots::Diagonal, upper, &mut vec![], b)?
        else {
            return Ok(false);
        };
        for (place, later, weights) in self.rows_backward(Pivots::Diagonal, upper) {
            x[place] -= Row::weighted(later, weights, &x);
        }
        self.ranks.iter().zip(b).for_each(|(&rank, b)| *b = x[rank as usize]);
        Ok(true)
    }

    /// Fills `upper`, and returns what has become of `b`, in the order of elimination. Fails if the
    /// matrix has an entry outside the plan, or if a sum is too small for a pivot.
    ///
    /// `b` is eliminated as each front's last column, so `lower` is stored only under
    /// [`Pivots::RowSums`].
    pub fn eliminate(
        &self,
        matrix: &Csr,
        discount: f64,
        rule: Pivots,
        upper: &mut Vec<f64>,
        lower: &mut Vec<f64>,
        b: &[f64],
    ) -> Result<Option<Vec<f64>>, Cancelled> {
        let (arrows, mut x) = (arrows(matrix, &self.ranks), vec![0.0; b.len()]);
        self.ranks.iter().zip(b).for_each(|(&rank, &b)| x[rank as usize] = b);
        let (mut place, mut places) = (vec![0u32; b.len()], vec![]);
        let (mut lines, mut updates, mut waiting) =
            (Aligned::<f64>::default(), vec![], Vec::<&[u32]>::new());
        upper.clear();
        lower.clear();
        upper.reserve(self.entries);
        for (index, front) in self.fronts.iter().enumerate() {
            let rows = &self.rows[front.rows.clone()];
            let (size, pivots, stride) =
                (rows.len(), front.pivots, (rows.len() + 1).next_multiple_of(PANEL));
            crate::report_now_and_then("factoring", index, self.fronts.len())?;
            rows.iter().zip(0..).for_each(|(&row, at)| place[row as usize] = at);
            if lines.len() < size * stride {
                lines = Aligned::zeros(2 * size * stride);
            }
            let work = &mut lines[..size * stride];
            work.fill(0.0);
            for (at, &k) in rows[..pivots].iter().enumerate() {
                work[at * stride + at] += 1.0;
                work[at * stride + size] = x[k as usize];
                for (code, weight) in arrows.row(k as usize) {
                    let other = place[code / 2] as usize;
                    if rows.get(other) != Some(&(code as u32 / 2)) {
                        return Ok(None);
                    }
                    let (i, j) =
                        std::hint::select_unpredictable(code % 2 == 0, (at, other), (other, at));
                    work[i * stride + j] -= discount * weight;
                }
            }
            for border in waiting.drain(waiting.len() - front.children..).rev() {
                places.clear();
                places.extend(border.iter().map(|&row| place[row as usize] as usize));
                let start = updates.len() - border.len().pow(2);
                for (&i, update) in places.iter().zip(updates[start..].chunks_exact(border.len())) {
                    let row = &mut work[i * stride..][..stride];
                    places.iter().zip(update).for_each(|(&j, value)| row[j] += value);
                }
                updates.truncate(start);
            }
            let mut start = 0;
            while start < pivots.min(size - usize::from(rule != Pivots::Diagonal)) {
                if size > 256 {
                    progress::report("factoring", index, Some(self.fronts.len()))?;
                }
                let end = rule.panel_end(start, pivots);
                if rule == Pivots::RowSums {
                    lower.push(-work[start * stride..][end..size].iter().sum::<f64>());
                    lower.extend((end..size).map(|row| -work[row * stride + start]));
                }
                if rule == Pivots::Diagonal {
                    simd::dispatch!(|simd| eliminate_panel(simd, work, stride, start, end));
                } else if !simd::dispatch!(|simd| eliminate_by_sum(simd, work, stride, start, rule))
                {
                    return Ok(None);
                }
                start = end;
            }
            for (i, line) in work.chunks_exact(stride).enumerate() {
                if i < pivots {
                    x[rows[i] as usize] = line[size];
                    upper.extend_from_slice(&line[rule.panel_end(i, pivots)..size]);
                } else {
                    x[rows[i] as usize] += line[size];
                    updates.extend_from_slice(&line[pivots..size]);
                }
            }
            if size > pivots {
                waiting.push(&rows[pivots..]);
            }
        }
        Ok(Some(x))
    }

    /// From the first to the last, each column of `lower`: its place, its pivot, its rows and its entries.
    pub fn columns_forward<'p>(
        &'p self,
        mut lower: &'p [f64],
    ) -> impl Iterator<Item = (usize, f64, &'p [u32], &'p [f64])> {
        let pivots = self.fronts.iter().flat_map(|front| {
            let rows = &self.rows[front.rows.clone()];
            (0..front.pivots).map(move |i| (rows[i], &rows[i + 1..]))
        });
        pivots.map_while(move |(place, later)| {
            let (&pivot, entries) = lower.split_off(..=later.len())?.split_first()?;
            Some((place as usize, pivot, later, entries))
        })
    }

    /// From the last to the first, each row of `upper`: its place, its columns and its entries.
    pub fn rows_backward<'p>(
        &'p self,
        rule: Pivots,
        mut upper: &'p [f64],
    ) -> impl Iterator<Item = (usize, &'p [u32], &'p [f64])> {
        let pivots = self.fronts.iter().rev().flat_map(move |front| {
            let rows = &self.rows[front.rows.clone()];
            (0..front.pivots)
                .rev()
                .map(move |i| (rows[i], &rows[rule.panel_end(i, front.pivots)..]))
        });
        pivots.map_while(move |(place, later)| {
            Some((place as usize, later, upper.split_off(upper.len() - later.len()..)?))
        })
    }
}

/// The pivots that are eliminated together. Rows are padded to a multiple of it.
const PANEL: usize = 8;

/// Eliminates pivot `k` of a matrix held by rows, which sum to zero or whose columns do. Fails if
/// the pivot underflows.
#[inline(always)]
fn eliminate_by_sum<S: Simd>(
    simd: S,
    matrix: &mut [f64],
    stride: usize,
    k: usize,
    rule: Pivots,
) -> bool {
    let (lanes, size) = (Lanes::<S>::COUNT, matrix.len() / stride);
    let (own, below) = matrix[k * stride..].split_at_mut(stride);
    let pivot: f64 = match rule {
        Pivots::RowSums => -own[k + 1..size].iter().sum::<f64>(),
        _ => -below.chunks_exact(stride).map(|row| row[k]).sum::<f64>(),
    };
    let start = (k + 1) / lanes * lanes;
    own[start.min(k)..=k].fill(0.0);
    own[k + 1..].iter_mut().for_each(|entry| *entry /= pivot);
    for row in below.chunks_exact_mut(stride).filter(|row| row[k] != 0.0) {
        let multiplier = Lanes::splat(simd, -row[k]);
        for (row, own) in row[start..].chunks_exact_mut(lanes).zip(own[start..].chunks_exact(lanes))
        {
            multiplier.mul_add(Lanes::load(simd, own), Lanes::load(simd, row)).store(row);
        }
    }
    pivot.is_normal()
}

/// Eliminates the pivots `start..end` of a matrix held by rows. The panel's own block becomes the
/// identity, so the rows below take their multipliers as they stand.
#[inline(always)]
fn eliminate_panel<S: Simd>(simd: S, matrix: &mut [f64], stride: usize, start: usize, end: usize) {
    let lanes = Lanes::<S>::COUNT;
    let (panel, below) = matrix[start * stride..].split_at_mut((end - start) * stride);
    for k in 0..end - start {
        let scale = panel[k * stride + start + k].recip();
        for j in (k * stride + start..(k + 1) * stride).step_by(lanes) {
            (Lanes::load(simd, &panel[j..]) * scale).store(&mut panel[j..]);
        }
        for i in (0..end - start).filter(|&i| i != k) {
            let multiplier = Lanes::splat(simd, -panel[i * stride + start + k]);
            for j in (start..stride).step_by(lanes) {
                let (pivot, own) = (
                    Lanes::load(simd, &panel[k * stride + j..]),
                    Lanes::load(simd, &panel[i * stride + j..]),
                );
                multiplier.mul_add(pivot, own).store(&mut panel[i * stride + j..]);
            }
        }
    }
    match end - start {
        1 => update::<S, 1>(simd, panel, below, stride, start),
        2 => update::<S, 2>(simd, panel, below, stride, start),
        3 | 4 => update::<S, 4>(simd, panel, below, stride, start),
        _ => update::<S, PANEL>(simd, panel, below, stride, start),
    }
}

/// Subtracts the panel, of at most `N` rows, from the rows below. It overwrites their multipliers.
#[inline(always)]
fn update<S: Simd, const N: usize>(
    simd: S,
    panel: &[f64],
    below: &mut [f64],
    stride: usize,
    start: usize,
) {
    let (lanes, count) = (Lanes::<S>::COUNT, panel.len() / stride);
    // A strip of the panel stays in registers. Strips run right to left, so that the multipliers
    // are overwritten last.
    for rows in below.chunks_mut(16 * stride) {
        for j in (start..stride).step_by(lanes).rev() {
            if j + lanes <= start + count {
                break;
            }
            let mut strip = [Lanes::splat(simd, 0.0); N];
            for (k, strip) in strip.iter_mut().enumerate().take(count) {
                *strip = -Lanes::load(simd, &panel[k * stride + j..]);
            }
            for row in rows.chunks_exact_mut(stride) {
                let mut sum = Lanes::load(simd, &row[j..]);
                for (strip, &multiplier) in strip.iter().zip(&row[start..start + N]) {
                    sum = strip.mul_add(Lanes::splat(simd, multiplier), sum);
                }
                sum.store(&mut row[j..]);
            }
        }
    }
}
