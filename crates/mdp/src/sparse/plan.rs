//! The plan of a multifrontal LU: an order of elimination, and the dense fronts that it leads to.
//!
//! I − αP is diagonally dominant, so it needs no pivoting. The plan is therefore fixed by the
//! pattern of P + Pᵀ, and serves each policy that fits it.

use std::ops::Range;

use core_linalg::memory;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use super::{Csr, Graph, ranks};

const NONE: u32 = u32::MAX;

/// Consecutive pivots that share their later rows, and are eliminated in one dense matrix.
pub(super) struct Front {
    /// Its rows' place in [`Plan::rows`]: the pivots, and then the border, in ascending order.
    pub rows: Range<usize>,
    pub pivots: usize,
    /// How many earlier fronts pass their borders on to it.
    pub children: usize,
}

/// The order of elimination, and the fronts.
pub(super) struct Plan {
    pub ranks: Vec<u32>,
    pub fronts: Vec<Front>,
    pub rows: Vec<u32>,
    /// The numbers that the factors hold.
    pub entries: usize,
    /// Roughly the nanoseconds that factoring takes.
    pub cost: f64,
}

/// The entries of `matrix` in the given numbering, each filed under its earlier index. The column
/// is twice the other index, plus one if the entry lies below the diagonal.
pub(super) fn arrows(matrix: &Csr, ranks: &[u32]) -> Csr {
    Csr::from_entries(ranks.len(), |all| {
        matrix.for_each(|i, j, weight| {
            let (i, j) = (ranks[i] as usize, ranks[j] as usize);
            all.put(i.min(j), 2 * i.max(j) + usize::from(i > j), weight);
        });
    })
}

/// An order of little fill in which every subtree of the elimination tree is consecutive.
///
/// `propose` gives, from the pattern, an order with the same fill.
fn elimination_order(
    matrix: &Csr,
    propose: &dyn Fn(&Graph) -> Option<Vec<u32>>,
) -> Option<Vec<u32>> {
    let n = matrix.order();
    let backward = matrix.graph().reversed();
    // Reversing a symmetric graph sorts its rows.
    let graph = Graph::new(n, |i, targets| {
        matrix.row(i).for_each(|(j, _)| targets.add(j));
        backward.targets(i).iter().for_each(|&j| targets.add(j as usize));
    })
    .reversed();
    let order = propose(&graph)?;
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
    // Number the tree in postorder: each subtree takes the end of what is left of its parent's
    // range. The roots count as children of one extra node.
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
    if 2 * edges >= n.saturating_mul(n - 1) {
        return Some((0..n as u32).collect());
    }
    i32::try_from(3 * (edges + n)).ok()?;
    let (mut order, mut ranks) = (vec![0u32; n], vec![0u32; n]);
    let pattern = SymbolicSparseColMatRef::new_checked(n, n, &graph.offsets, None, &graph.targets);
    let mut memory = MemBuffer::try_new(amd::order_scratch::<u32>(n, edges)).ok()?;
    amd::order(&mut order, &mut ranks, pattern, Default::default(), MemStack::new(&mut memory))
        .ok()?;
    Some(order)
}

/// Single pivots take about this many times as long as blocks of them.
const SINGLE_PIVOTS: f64 = 4.0;

/// Roughly the nanoseconds for a pivot that has so many rows after it.
fn pivot_cost(rest: usize) -> f64 {
    60.0 + 2.0 * rest as f64 + 0.04 * (rest * rest) as f64
}

impl Plan {
    /// Plans the factorisation, unless it would hold more than `most` numbers.
    pub fn new(matrix: &Csr, most: usize) -> Option<Self> {
        Self::in_order(matrix, &elimination_order(matrix, &minimum_degree)?, most)
    }

    /// A plan for a similar matrix, in the same order, unless that would be much worse.
    pub fn adapt(&self, matrix: &Csr) -> Option<Self> {
        Self::in_order(
            matrix,
            &elimination_order(matrix, &|_| Some(ranks(&self.ranks)))?,
            self.entries + self.entries / 3,
        )
    }

    /// A plan that leaves `last` to the end, unless it takes more than `most` nanoseconds by single pivots.
    pub fn ending_at(matrix: &Csr, last: Option<usize>, most: f64) -> Option<Self> {
        let n = matrix.order();
        if last.is_none_or(|last| last + 1 == n) && 2 * matrix.columns.len() >= n.saturating_mul(n)
        {
            return Self::dense(n).if_within(most);
        }
        let propose = |graph: &Graph| {
            let mut order = minimum_degree(graph)?;
            order.sort_by_key(|&node| Some(node as usize) == last);
            Some(order)
        };
        Self::within(matrix, &elimination_order(matrix, &propose)?, most)
    }

    /// As [`Plan::ending_at`], in a given order.
    pub fn following(matrix: &Csr, order: &[u32], most: f64) -> Option<Self> {
        Self::within(matrix, &elimination_order(matrix, &|_| Some(order.into()))?, most)
    }

    fn if_within(self, most: f64) -> Option<Self> {
        (SINGLE_PIVOTS * self.cost <= most).then_some(self)
    }

    /// One front, in the matrix's own order.
    fn dense(n: usize) -> Self {
        let all: Vec<u32> = (0..n as u32).collect();
        let fronts = vec![Front { rows: 0..n, pivots: n, children: 0 }];
        let (entries, cost) = (n * (n - 1) / 2, (0..n).map(pivot_cost).sum());
        Self { ranks: all.clone(), fronts, rows: all, entries, cost }
    }

    fn within(matrix: &Csr, order: &[u32], most: f64) -> Option<Self> {
        let entries = matrix.columns.len() as f64 + (0.1 * most).min(memory::limit() / 64.0);
        Self::in_order(matrix, order, entries as usize)?.if_within(most)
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
            cost += pivot_cost(rest);
            if entries > most {
                return None;
            }
            if rest > 0 {
                waiting.push(fronts.len() - 1);
            }
        }
        Some(Self { ranks, fronts, rows, entries, cost })
    }
}
