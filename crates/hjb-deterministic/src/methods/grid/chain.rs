//! The Markov chain that a law makes of the nodes, and its linear equations.
//!
//! Row `i` says `loss · vᵢ = source + Σ weight · (vⱼ − vᵢ)`. No weight is negative, so the matrix has
//! an incomplete factorisation `(P − L) P⁻¹ (P − U)` that differs from it only by positive terms
//! (Meijerink and van der Vorst). That is exact with one state.

use std::iter::zip;

use core_linalg::krylov::{self, Goal};
use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::axpy;

use super::settings::SETTINGS;

/// The links to the nodes before, or to those after, row by row.
#[derive(Clone, Default)]
struct Links {
    ends: Vec<u32>,
    entries: Vec<(u32, f64)>,
}

impl Links {
    #[inline(always)]
    fn row(&self, i: usize) -> &[(u32, f64)] {
        let start = if i == 0 { 0 } else { self.ends[i - 1] };
        &self.entries[start as usize..self.ends[i] as usize]
    }

    #[inline(always)]
    fn dot(&self, i: usize, values: &[f64]) -> f64 {
        let mut sum = 0.0;
        for &(j, weight) in self.row(i) {
            sum += weight * values[j as usize];
        }
        sum
    }

    fn transposed(&self) -> Self {
        let mut ends = vec![0; self.ends.len()];
        self.entries.iter().for_each(|entry| ends[entry.0 as usize] += 1);
        ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut entries = self.entries.clone();
        for i in 0..ends.len() {
            for &(j, weight) in self.row(i) {
                entries[ends[j as usize] as usize] = (i as u32, weight);
                ends[j as usize] += 1;
            }
        }
        Self { ends, entries }
    }
}

/// How far to solve a chain's equations.
#[derive(Clone, Copy)]
pub(super) struct Accuracy {
    pub goal: Goal,
    /// Whether to use BiCGSTAB. Without a discount, a law that never arrives has a huge value.
    /// Plain sweeps approach that slowly, which lets the next law correct it.
    pub accelerates: bool,
    /// Whether to follow that with a plain sweep, as graded cells need.
    pub smooths: bool,
    /// Errors count relative to the size of each value, plus this.
    pub unit: f64,
}

impl Accuracy {
    /// For doubts and occupation times, whose small entries matter too.
    pub fn of_coverage(unit: f64) -> Self {
        Self { goal: SETTINGS.coverage, accelerates: true, smooths: false, unit }
    }
}

#[derive(Clone, Default)]
pub(super) struct Chain {
    links: [Links; 2],
    /// The sum of each row's weights.
    pub outflow: Vec<f64>,
    pub loss: Vec<f64>,
    pub source: Vec<f64>,
}

impl Chain {
    pub fn clear(&mut self) {
        for links in &mut self.links {
            links.ends.clear();
            links.entries.clear();
        }
        [&mut self.outflow, &mut self.loss, &mut self.source].into_iter().for_each(Vec::clear);
    }

    /// Adds the row of a node.
    #[inline(always)]
    pub fn push(&mut self, node: usize, links: &[(usize, f64)], loss: f64, source: f64) {
        let mut outflow = 0.0;
        for &(other, weight) in links.iter().filter(|link| link.0 != node && link.1 > 0.0) {
            self.links[usize::from(other > node)].entries.push((other as u32, weight));
            outflow += weight;
        }
        self.links.iter_mut().for_each(|links| links.ends.push(links.entries.len() as u32));
        self.outflow.push(outflow);
        self.loss.push(loss);
        self.source.push(source);
    }

    pub fn append(&mut self, rows: &Self) {
        for (links, more) in zip(&mut self.links, &rows.links) {
            let start = links.entries.len() as u32;
            links.ends.extend(more.ends.iter().map(|end| start + end));
            links.entries.extend_from_slice(&more.entries);
        }
        self.outflow.extend_from_slice(&rows.outflow);
        self.loss.extend_from_slice(&rows.loss);
        self.source.extend_from_slice(&rows.source);
    }

    /// Makes the paths end at a node, with this value.
    pub fn absorb(&mut self, node: usize, value: f64) {
        for links in &mut self.links {
            let end = links.ends[node] as usize;
            let start = end - links.row(node).len();
            links.entries[start..end].iter_mut().for_each(|entry| entry.1 = 0.0);
        }
        (self.outflow[node], self.loss[node], self.source[node]) = (0.0, 1.0, value);
    }

    /// The equations for the time that paths spend at each node, if they start as `source` says.
    pub fn transposed(&self) -> Self {
        let links = [1, 0].map(|side| self.links[side].transposed());
        Self {
            links,
            outflow: self.outflow.clone(),
            loss: self.loss.clone(),
            source: self.source.clone(),
        }
    }

    pub fn residual(&self, values: &[f64]) -> Vec<f64> {
        let of = |(i, value): (usize, &f64)| {
            let inflow = self.links[0].dot(i, values) + self.links[1].dot(i, values);
            self.source[i] - self.loss[i] * value + (inflow - self.outflow[i] * value)
        };
        values.iter().enumerate().map(of).collect()
    }

    /// One over each entry of `P`. The link back from a neighbour is sought only among its first
    /// few, which keeps this cheap for long rows.
    fn per_pivots(&self) -> Vec<f64> {
        let mut inverse: Vec<f64> = Vec::with_capacity(self.loss.len());
        for (i, (outflow, loss)) in zip(&self.outflow, &self.loss).enumerate() {
            let mut returns = 0.0;
            for &(j, weight) in self.links[0].row(i) {
                let back =
                    self.links[1].row(j as usize).iter().take(8).find(|link| link.0 == i as u32);
                returns += back.map_or(0.0, |back| weight * (back.1 * inverse[j as usize]));
            }
            inverse.push(1.0 / (loss + outflow - returns).max(*loss));
        }
        inverse
    }

    /// Moves `values` towards the solution, and returns the number of sweeps. Errors are relative
    /// to `others` if given, and otherwise to `values`.
    pub fn solve(
        &self,
        values: &mut [f64],
        others: Option<&[f64]>,
        accuracy: Accuracy,
    ) -> Result<usize, Cancelled> {
        let Accuracy { goal, accelerates, smooths, unit } = accuracy;
        let (inverse, count, mut sweeps) = (self.per_pivots(), values.len(), 0);
        // (P − L)⁻¹, and (P − U)⁻¹ P.
        let forward = |v: &mut [f64]| {
            for i in 0..count {
                v[i] = (v[i] + self.links[0].dot(i, v)) * inverse[i];
            }
        };
        let backward = |v: &mut [f64]| {
            for i in (0..count).rev() {
                v[i] += self.links[1].dot(i, v) * inverse[i];
            }
        };
        let (mut first, mut swept) = (None, vec![0.0; count]);
        for _ in 0..goal.max_iterations {
            progress::report("sweeping the grid", sweeps, None)?;
            let sizes: Vec<f64> =
                others.unwrap_or(values).iter().map(|value| value.abs() + unit).collect();
            let mut change = self.residual(values);
            forward(&mut change);
            if accelerates {
                // Eisenstat's form of the preconditioned product, in units of each value's size.
                let apply = |v: &[f64], image: &mut [f64]| {
                    sweeps += 2;
                    (0..count).for_each(|i| swept[i] = v[i] * sizes[i]);
                    backward(&mut swept);
                    for i in 0..count {
                        let own = (self.outflow[i] + self.loss[i]) * swept[i];
                        let pivoted = (own + self.links[0].dot(i, image)) * inverse[i];
                        image[i] = pivoted + v[i] * sizes[i] - 2.0 * swept[i];
                    }
                    (0..count).for_each(|i| image[i] = (image[i] + swept[i]) / sizes[i]);
                    progress::report("sweeping the grid", sweeps, None)
                };
                zip(&mut change, &sizes).for_each(|(change, size)| *change /= size);
                change = krylov::solve(apply, |_| {}, &change, goal)?.x;
                zip(&mut change, &sizes).for_each(|(change, size)| *change *= size);
            }
            backward(&mut change);
            sweeps += 2;
            if accelerates && smooths {
                // The error may be small relative to the value but not to its change across a cell.
                axpy(values, 1.0, &change);
                change = self.residual(values);
                forward(&mut change);
                backward(&mut change);
            }
            let (mut total, mut has_shrunk) = (0.0, false);
            for ((value, change), size) in zip(zip(&mut *values, change), sizes) {
                *value += change;
                total += change.abs() / size;
                has_shrunk |= others.is_none() && value.abs() + unit < 0.25 * size;
            }
            // Where a value has shrunk, an error that was small for its old size may be large now.
            let is_done = match accelerates {
                true => !has_shrunk,
                false => total <= goal.reduction * *first.get_or_insert(total),
            };
            if is_done {
                break;
            }
        }
        Ok(sweeps)
    }
}
