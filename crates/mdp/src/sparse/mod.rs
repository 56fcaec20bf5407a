//! Sparse matrices, graphs, and the solution of (I − αP)x = b.

mod censoring;
mod coupling;
mod frontal;
mod graph;
mod krylov;
mod plan;
mod resolvent;
mod row;

use std::hint::select_unpredictable;

pub(crate) use censoring::Censoring;
pub(crate) use graph::{Graph, Targets};
pub(crate) use resolvent::{Resolvent, System};
pub(crate) use row::{Row, least_weight};

/// A square matrix in compressed sparse rows.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Csr<T = f64> {
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
    pub weights: Vec<T>,
}

impl<T> Default for Csr<T> {
    fn default() -> Self {
        Self { offsets: vec![0], columns: vec![], weights: vec![] }
    }
}

impl Csr {
    #[inline(always)]
    pub fn order(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    pub fn push(&mut self, column: usize, weight: f64) {
        self.columns.push(column as u32);
        self.weights.push(weight);
    }

    #[inline(always)]
    pub fn end_row(&mut self) {
        self.offsets.push(self.columns.len() as u32);
    }

    #[inline(always)]
    fn slices(&self, row: usize) -> (&[u32], &[f64]) {
        let extent = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        (&self.columns[extent.clone()], &self.weights[extent])
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl ExactSizeIterator<Item = (usize, f64)> {
        let (columns, weights) = self.slices(row);
        columns.iter().zip(weights).map(|(&column, &weight)| (column as usize, weight))
    }

    /// One row times `x`.
    #[inline(always)]
    pub fn dot(&self, row: usize, x: &[f64]) -> f64 {
        let (columns, weights) = self.slices(row);
        let term = |k: usize| weights[k] * x[columns[k] as usize];
        match columns.len() {
            1 => term(0),
            2 => term(0) + term(1),
            3 => term(0) + term(1) + term(2),
            4 => (term(0) + term(1)) + (term(2) + term(3)),
            length @ ..=16 => (0..length).fold(0.0, |sum, k| sum + term(k)),
            _ => Row::weighted(columns, weights, x),
        }
    }

    /// The matrix of the entries that `entries` puts. It is called twice.
    #[inline(always)]
    pub fn from_entries(order: usize, entries: impl Fn(&mut Entries)) -> Self {
        let mut offsets = vec![0u32; order + 2];
        entries(&mut Entries { ends: &mut offsets[2..], columns: &mut [], weights: &mut [] });
        (2..order + 2).for_each(|row| offsets[row] += offsets[row - 1]);
        let count = offsets.pop().unwrap_or(0) as usize;
        let (mut columns, mut weights) = (vec![0; count], vec![0.0; count]);
        entries(&mut Entries {
            ends: &mut offsets[1..],
            columns: &mut columns,
            weights: &mut weights,
        });
        Self { offsets, columns, weights }
    }

    /// Calls `visit` with the row, the column and the weight of each entry.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for row in 0..self.order() {
            self.row(row).for_each(|(column, weight)| visit(row, column, weight));
        }
    }

    pub fn graph(&self) -> Graph {
        Graph { offsets: self.offsets.clone(), targets: self.columns.clone() }
    }
}

/// Takes a matrix's entries in any order. While it has no room for them, it only counts them.
pub(crate) struct Entries<'a> {
    ends: &'a mut [u32],
    columns: &'a mut [u32],
    weights: &'a mut [f64],
}

impl Entries<'_> {
    #[inline(always)]
    pub fn put(&mut self, row: usize, column: usize, weight: f64) {
        let place = self.ends[row] as usize;
        self.ends[row] += 1;
        if place < self.columns.len() {
            (self.columns[place], self.weights[place]) = (column as u32, weight);
        }
    }
}

/// `ranking`, except that a state follows the one to which it mostly leads.
pub(crate) fn along_the_flow(matrix: &Csr, ranking: &[u32]) -> Vec<u32> {
    let dominant = |state: usize| {
        let pick = |dominant, (next, p): (usize, f64)| {
            select_unpredictable((p > 0.5) & (next < ranking.len()), next, dominant)
        };
        matrix.row(state).fold(state, pick) as u32
    };
    let dominant: Vec<u32> = (0..ranking.len()).map(dominant).collect();
    let (mut placed, mut order) = (vec![false; ranking.len()], Vec::with_capacity(ranking.len()));
    for &first in ranking {
        let (start, mut state) = (order.len(), first);
        while !std::mem::replace(&mut placed[state as usize], true) {
            order.push(state);
            state = dominant[state as usize];
        }
        order[start..].reverse();
    }
    order
}

/// Solves (I − αP)x = b by the sparse LU alone, for the benchmark that compares it with faer's. P is a
/// valid chain's `transitions`.
#[doc(hidden)]
pub fn solve_by_lu(
    transitions: (&[u32], &[u32], &[f64]),
    discount: f64,
    b: &[f64],
) -> Option<Vec<f64>> {
    let (offsets, columns, weights) = transitions;
    let matrix = Csr { offsets: offsets.into(), columns: columns.into(), weights: weights.into() };
    let (plan, mut x) = (plan::Plan::new(&matrix, usize::MAX)?, b.to_vec());
    plan.solve(&matrix, discount, &mut vec![], &mut x).ok()?.then_some(x)
}

/// Where each item stands in `order`.
pub(crate) fn ranks(order: &[u32]) -> Vec<u32> {
    let mut ranks = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&item, rank)| ranks[item as usize] = rank);
    ranks
}

/// How many items ahead a loop over scattered memory prefetches.
pub(crate) const AHEAD: usize = 16;
