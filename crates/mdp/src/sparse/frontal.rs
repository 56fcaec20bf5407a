//! Multifrontal LU of I − αP.
//!
//! The matrix is diagonally dominant, so it needs no pivoting. The order of elimination and every
//! front are therefore fixed by the pattern of P + Pᵀ, and serve each policy that fits them.

use std::ops::Range;

use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::{self, Aligned, Lanes, Simd};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use super::{Csr, Graph, ranks};
use crate::model::Row;

const NONE: u32 = u32::MAX;

/// Consecutive pivots that share their later rows, and are eliminated in one dense matrix.
struct Front {
    /// Its rows' place in [`Plan::rows`]: the pivots, and then the border, in ascending order.
    rows: Range<usize>,
    pivots: usize,
    /// How many earlier fronts pass their borders on to it.
    children: usize,
}

/// The order of elimination, and the fronts.
pub(super) struct Plan {
    ranks: Vec<u32>,
    fronts: Vec<Front>,
    rows: Vec<u32>,
    /// The numbers that the factors hold.
    pub entries: usize,
    /// Roughly the nanoseconds that factoring takes.
    pub cost: f64,
}

/// The entries of `matrix` in the given numbering, each filed under its earlier index. The column
/// is twice the other index, plus one if the entry lies below the diagonal.
fn arrows(matrix: &Csr, ranks: &[u32]) -> Csr {
    Csr::from_entries(ranks.len(), |put| {
        matrix.for_each(|i, j, weight| {
            let (i, j) = (ranks[i] as usize, ranks[j] as usize);
            put(i.min(j), 2 * i.max(j) + usize::from(i > j), weight);
        });
    })
}

/// An order of little fill in which every subtree of the elimination tree is consecutive.
///
/// An `earlier` order, given by its ranks, saves the search for one.
fn elimination_order(matrix: &Csr, earlier: Option<&[u32]>) -> Option<Vec<u32>> {
    let n = matrix.order();
    let backward = matrix.graph().reversed();
    // Reversing a symmetric graph sorts its rows.
    let graph = Graph::new(n, |i, targets| {
        matrix.row(i).for_each(|(j, _)| targets.add(j));
        backward.targets(i).iter().for_each(|&j| targets.add(j as usize));
    })
    .reversed();
    let order = earlier.map_or_else(|| minimum_degree(&graph), |earlier| Some(ranks(earlier)))?;
    let ranks = ranks(&order);

    let (mut parent, mut ancestor) = (vec![NONE; n], vec![NONE; n]);
    for (k, &node) in (0..).zip(&order) {
        for &neighbour in graph.targets(node as usize) {
            let mut i = ranks[neighbour as usize];
            while i < k {
                let above = std::mem::replace(&mut ancestor[i as usize], k);
                if above == NONE {
                    parent[i as usize] = k;
                }
                i = above;
            }
        }
    }
    // Each subtree fills the end of what is left of its parent's range; roots share a last one.
    let above = |k: usize| (parent[k] as usize).min(n);
    let mut sizes = vec![1; n + 1];
    (0..n).for_each(|k| sizes[above(k)] += sizes[k]);
    let (mut ends, mut postorder) = (vec![n; n + 1], vec![0; n]);
    for k in (0..n).rev() {
        ends[k] = ends[above(k)] - 1;
        ends[above(k)] -= sizes[k];
        postorder[ends[k]] = order[k];
    }
    Some(postorder)
}

fn minimum_degree(graph: &Graph) -> Option<Vec<u32>> {
    let (n, edges) = (graph.nodes(), graph.targets.len());
    i32::try_from(3 * (edges + n)).ok()?;
    let (mut order, mut ranks) = (vec![0u32; n], vec![0u32; n]);
    let pattern = SymbolicSparseColMatRef::new_checked(n, n, &graph.offsets, None, &graph.targets);
    let mut memory = MemBuffer::try_new(amd::order_scratch::<u32>(n, edges)).ok()?;
    amd::order(&mut order, &mut ranks, pattern, Default::default(), MemStack::new(&mut memory))
        .ok()?;
    Some(order)
}

impl Plan {
    /// Plans the factorisation, unless it would hold more than `most` numbers.
    pub fn new(matrix: &Csr, most: usize) -> Option<Self> {
        Self::in_order(matrix, &elimination_order(matrix, None)?, most)
    }

    /// A plan for a similar matrix, in the same order, unless that would be much worse.
    pub fn adapt(&self, matrix: &Csr) -> Option<Self> {
        Self::in_order(
            matrix,
            &elimination_order(matrix, Some(&self.ranks))?,
            self.entries + self.entries / 3,
        )
    }

    fn in_order(matrix: &Csr, order: &[u32], most: usize) -> Option<Self> {
        let ranks = ranks(order);
        let arrows = arrows(matrix, &ranks);

        let (mut fronts, mut rows) = (Vec::<Front>::new(), Vec::<u32>::new());
        let (mut waiting, mut member) = (Vec::<usize>::new(), vec![usize::MAX; ranks.len()]);
        let (mut added, mut entries, mut cost) = (vec![], 0, 0.0);
        for k in 0..ranks.len() {
            let border = |front: &Front| front.rows.start + front.pivots..front.rows.end;
            let is_child = |front: &Front| rows[border(front)].first() == Some(&(k as u32));
            let mut extends = fronts.last().is_some_and(is_child);
            let mut children = 0;
            // The rows that this pivot needs beyond those of the last front, if that is a child.
            let mark = fronts.len() - usize::from(extends);
            let mut add = |row: usize| {
                if std::mem::replace(&mut member[row], mark) != mark {
                    added.push(row as u32);
                }
            };
            add(k);
            arrows.row(k).for_each(|(code, _)| add(code / 2));
            while let Some(child) = waiting.pop_if(|child| is_child(&fronts[*child])) {
                children += 1;
                if child != mark {
                    rows[border(&fronts[child])].iter().for_each(|&row| add(row as usize));
                }
            }
            // A few stored zeros cost less than another front.
            if let Some(last) = fronts.last().filter(|_| extends)
                && added.len() * last.pivots > 8 + last.rows.len() / 2
            {
                added.extend_from_slice(&rows[border(last)]);
                added.iter().for_each(|&row| member[row as usize] = mark + 1);
                extends = false;
            }
            if !extends {
                fronts.push(Front { rows: rows.len()..rows.len(), pivots: 0, children: 1 });
            }
            let front = fronts.last_mut()?;
            entries += added.len() * front.pivots;
            if !added.is_empty() {
                rows.append(&mut added);
                rows[front.rows.start + front.pivots..].sort_unstable();
            }
            front.rows.end = rows.len();
            front.pivots += 1;
            front.children = front.children + children - 1;
            let rest = front.rows.len() - front.pivots;
            entries += rest;
            cost += 60.0 + 2.0 * rest as f64 + 0.04 * (rest * rest) as f64;
            if entries > most {
                return None;
            }
            if rest > 0 {
                waiting.push(fronts.len() - 1);
            }
        }
        Some(Self { ranks, fronts, rows, entries, cost })
    }

    /// Replaces `b` by (I − αP)⁻¹b, unless the matrix has an entry outside the plan.
    ///
    /// `b` rides along as each front's last column, so only the upper factor is kept, in `upper`.
    pub fn solve(
        &self,
        matrix: &Csr,
        discount: f64,
        upper: &mut Vec<f64>,
        b: &mut [f64],
    ) -> Result<bool, Cancelled> {
        let (arrows, mut x) = (arrows(matrix, &self.ranks), vec![0.0; b.len()]);
        self.ranks.iter().zip(&*b).for_each(|(&rank, &b)| x[rank as usize] = b);
        let (mut place, mut places) = (vec![0u32; b.len()], vec![]);
        let (mut lines, mut updates, mut waiting) =
            (Aligned::<f64>::default(), vec![], Vec::<&[u32]>::new());
        upper.clear();
        upper.reserve(self.entries);
        for front in &self.fronts {
            let rows = &self.rows[front.rows.clone()];
            let (size, pivots, stride) =
                (rows.len(), front.pivots, (rows.len() + 1).next_multiple_of(PANEL));
            if size > 256 {
                progress::report("factoring", upper.len(), Some(self.entries))?;
            }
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
                        return Ok(false);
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
            simd::dispatch!(|simd| eliminate(simd, work, stride, pivots));
            for (i, line) in work.chunks_exact(stride).enumerate() {
                if i < pivots {
                    x[rows[i] as usize] = line[size];
                    upper.extend_from_slice(&line[panel_end(i, pivots)..size]);
                } else {
                    x[rows[i] as usize] += line[size];
                    updates.extend_from_slice(&line[pivots..size]);
                }
            }
            if size > pivots {
                waiting.push(&rows[pivots..]);
            }
        }
        self.substitute(upper, &mut x);
        self.ranks.iter().zip(b).for_each(|(&rank, b)| *b = x[rank as usize]);
        Ok(true)
    }

    fn substitute(&self, mut upper: &[f64], x: &mut [f64]) {
        for front in self.fronts.iter().rev() {
            let rows = &self.rows[front.rows.clone()];
            for i in (0..front.pivots).rev() {
                let later = &rows[panel_end(i, front.pivots)..];
                let (rest, weights) = upper.split_at(upper.len() - later.len());
                upper = rest;
                x[rows[i] as usize] -= Row::weighted(later, weights, x);
            }
        }
    }
}

/// The pivots that are eliminated together. Rows are padded to a multiple of it.
const PANEL: usize = 8;

fn panel_end(pivot: usize, pivots: usize) -> usize {
    (pivot + 1).next_multiple_of(PANEL).min(pivots)
}

/// Eliminates the first pivots of a matrix held by rows. Each panel's own block becomes the
/// identity, so the rows below take their multipliers as they stand.
#[inline(always)]
fn eliminate<S: Simd>(simd: S, matrix: &mut [f64], stride: usize, pivots: usize) {
    let lanes = Lanes::<S>::COUNT;
    for start in (0..pivots).step_by(PANEL) {
        let end = panel_end(start, pivots);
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
}

/// Subtracts the panel, of at most `N` rows, from the rows below. Columns of the panel are spoiled.
#[inline(always)]
fn update<S: Simd, const N: usize>(
    simd: S,
    panel: &[f64],
    below: &mut [f64],
    stride: usize,
    start: usize,
) {
    let (lanes, count) = (Lanes::<S>::COUNT, panel.len() / stride);
    // A strip of the panel stays in registers. Strips run right to left, to spoil nothing in use.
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
