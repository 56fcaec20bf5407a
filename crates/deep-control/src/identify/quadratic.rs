//! The step in the unknowns and the starts: damped to stay within a radius, and within the bounds.

use core_linalg::dense::Cholesky;
use faer::Mat;

use super::Plant;
use super::reflections::{LINE, add_products, substitute, triangulate};
use super::sweep::Sweep;

/// The cost of changing an unknown by its own size is never less than this, so that what the data do
/// not determine stays where it is.
pub(super) const LEAST_DAMPING: f64 = 1e-3;

/// The factor by which the damping rises until the step is short enough.
const FIRMER: f64 = 3.0;

/// A step may shrink a constant to no less than this share, until it is as near zero as three such
/// steps from its guess. Most constants should keep their sign, and many equations are singular at zero.
const SHRINK: f64 = 0.2;

/// A quadratic, and the sizes that its variables are measured by.
pub(super) struct Quadratic<'a> {
    pub plant: &'a Plant,
    pub sweep: &'a Sweep,
    pub unknowns: &'a [f64],
    pub sizes: &'a [f64],
    /// The sizes of the entries of a start.
    pub start_sizes: &'a [f64],
}

/// A change of the unknowns, and of each run's start.
pub(super) struct Step {
    pub change: Vec<f64>,
    pub starts: Vec<f64>,
    /// Its largest entry, over that entry's size.
    pub length: f64,
    pub damping: f64,
}

impl Quadratic<'_> {
    /// The step with the least damping from `damping` up that is no longer than `radius`.
    pub fn step(&self, radius: f64, mut damping: f64) -> Option<Step> {
        while damping.is_finite() {
            match self.damped(damping) {
                Some(step) if step.length <= radius => return Some(step),
                // A step shrinks no faster than the damping grows.
                Some(step) if step.length.is_finite() => {
                    damping *= FIRMER.max(step.length / radius)
                }
                _ => damping *= FIRMER.powi(4),
            }
        }
        None
    }

    /// The step that changes nothing.
    pub fn zero_step(&self) -> Step {
        let (change, starts) = (self.unknowns.len(), self.sweep.starts.len() * self.plant.states());
        Step {
            change: vec![0.0; change],
            starts: vec![0.0; starts],
            length: 0.0,
            damping: LEAST_DAMPING,
        }
    }

    /// The matrix in `[unknowns / sizes, 1]` once the starts are eliminated, with the prior of a
    /// network's weights, and the rows that give each start.
    pub fn reduced(&self, damping: f64) -> (Mat<f64>, Vec<Vec<f64>>) {
        let (n, m) = (self.plant.states(), self.unknowns.len());
        let (width, wide) = (n + m + 1, (n + m + 1).next_multiple_of(LINE));
        let (mut gram, mut left) = (self.sweep.gram.clone(), Vec::new());
        let eliminate = |start: &Option<Vec<f64>>| {
            let Some(triangle) = start else { return Vec::new() };
            let mut rows = vec![0.0; 2 * n * wide];
            for (i, row) in triangle.chunks_exact(width).enumerate() {
                rows[i * wide..][..width].copy_from_slice(row);
                rows[(n + i) * wide + i] = damping.sqrt() / self.start_sizes[i];
            }
            triangulate(&mut rows, wide, 0..n);
            rows.chunks_exact(wide).skip(n).for_each(|row| left.extend(&row[n..width]));
            rows
        };
        let starts = self.sweep.starts.iter().map(eliminate).collect();
        add_products(&mut gram, &left);
        for j in self.plant.constants..m {
            gram[(j, j)] += 1.0;
            gram[(m, j)] += self.unknowns[j] - self.plant.unknowns[j];
        }
        for (j, size) in self.sizes.iter().enumerate() {
            let column = gram.col_as_slice_mut(j)[j..].iter_mut();
            column
                .zip(self.sizes[j..].iter().chain([&1.0]))
                .for_each(|(a, other)| *a *= size * other);
        }
        (gram, starts)
    }

    fn damped(&self, damping: f64) -> Option<Step> {
        let (n, m) = (self.plant.states(), self.unknowns.len());
        let (gram, rows) = self.reduced(damping);
        let scaled = self.bounded(&gram, damping)?;
        let change: Vec<f64> =
            scaled.iter().zip(self.sizes).map(|(step, size)| step * size).collect();
        let (mut starts, mut values) = (Vec::new(), [&vec![0.0; n], &change[..], &[1.0]].concat());
        for rows in &rows {
            values[..n].fill(0.0);
            if !rows.is_empty() {
                substitute(rows, (n + m + 1).next_multiple_of(LINE), n, &mut values);
            }
            starts.extend(&values[..n]);
        }
        let of_starts =
            starts.iter().zip(self.start_sizes.iter().cycle()).map(|(step, size)| step / size);
        let length = of_starts.chain(scaled).map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0);
        Some(Step { change, starts, length, damping })
    }

    /// The furthest that an unknown may move either way, over its size.
    fn limits(&self, j: usize) -> (f64, f64) {
        let (value, size, guess) = (self.unknowns[j], self.sizes[j], self.plant.unknowns[j]);
        let (mut low, mut high) = (self.plant.low[j], self.plant.high[j]);
        if j < self.plant.constants && guess != 0.0 && value / guess > SHRINK.powi(3) {
            if value > 0.0 {
                low = low.max(SHRINK * value);
            } else {
                high = high.min(SHRINK * value);
            }
        }
        ((low - value) / size, (high - value) / size)
    }

    /// The minimum within the bounds, by an active set. Each round stays feasible and lowers the
    /// quadratic, so the last is usable even if the rounds run out.
    fn bounded(&self, gram: &Mat<f64>, damping: f64) -> Option<Vec<f64>> {
        let m = self.unknowns.len();
        let entry = |i: usize, j: usize| gram[(i.max(j), i.min(j))] + damping * f64::from(i == j);
        let slope = |step: &[f64], j: usize| {
            gram[(m, j)]
                + (0..m).filter(|&i| step[i] != 0.0).map(|i| entry(i, j) * step[i]).sum::<f64>()
        };
        let (mut step, mut held) = (vec![0.0; m], Vec::new());
        for _ in 0..=3 * self.plant.constants {
            let free: Vec<usize> = (0..m).filter(|j| !held.contains(j)).collect();
            let matrix = Mat::from_fn(free.len(), free.len(), |i, j| match i >= j {
                true => entry(free[i], free[j]),
                false => 0.0,
            });
            let mut descent = Mat::from_fn(free.len(), 1, |i, _| -slope(&step, free[i]));
            Cholesky::new(matrix).ok()?.solve_in_place(descent.as_mut());
            let moves = || free.iter().copied().zip(descent.col_as_slice(0).iter().copied());
            let bound =
                |j: usize, by: f64| if by < 0.0 { self.limits(j).0 } else { self.limits(j).1 };
            let shares =
                moves().map(|(j, by)| (((bound(j, by) - step[j]) / by).abs(), j, bound(j, by)));
            let blocked = shares.filter(|share| share.0 < 1.0).min_by(|a, b| a.0.total_cmp(&b.0));
            moves().for_each(|(j, by)| step[j] += blocked.map_or(1.0, |blocked| blocked.0) * by);
            if let Some((_, j, bound)) = blocked {
                step[j] = bound;
                held.push(j);
                continue;
            }
            let pulls_in = |&j: &usize| step[j] != bound(j, -slope(&step, j));
            let Some(place) = held.iter().position(pulls_in) else { break };
            held.swap_remove(place);
        }
        Some(step)
    }
}
