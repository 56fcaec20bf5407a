//! The tridiagonal systems along one axis, factored once and solved side by side.

use std::iter::zip;

use core_linalg::{parallel, simd};
use faer::MatMut;

use super::transport::{Transport, positive};

/// The most lines in one task, where neighbouring lines have neighbouring nodes.
const ABREAST: usize = 128;

/// The lines in one task along the last axis, whose recurrences then overlap.
const INTERLEAVED: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Lines {
    axis: usize,
    /// One over each node's pivot, in elimination from the start of its line.
    reciprocals: Vec<f64>,
}

/// What the lines of one task read, from their first node on.
struct Systems<'a> {
    residual: &'a [f64],
    rates: &'a [f64],
    reciprocals: &'a [f64],
    share: f64,
}

impl Systems<'_> {
    /// Each row of `values` is a line, and each column is `stride` nodes after the one before.
    #[inline(always)]
    fn solve_abreast(&self, values: MatMut<f64>, stride: usize, changes: &mut Vec<f64>) {
        let (width, length) = values.shape();
        // Zeros stand before the first node and after the last.
        changes.resize((length + 2) * width, 0.0);
        changes[..width].fill(0.0);
        changes[(length + 1) * width..].fill(0.0);
        let factors = |i: usize| {
            zip(&self.rates[i * stride..][..width], &self.reciprocals[i * stride..][..width])
        };
        for i in 0..length {
            let (before, own) = changes[i * width..][..2 * width].split_at_mut(width);
            let known = zip(&*before, &self.residual[i * stride..][..width]);
            for (own, ((before, residual), (rate, reciprocal))) in zip(own, zip(known, factors(i)))
            {
                *own = (residual + positive(-rate) * before) * reciprocal;
            }
        }
        for (i, values) in values.col_iter_mut().enumerate().rev() {
            let values = values.try_as_col_major_mut().expect("stored by columns").as_slice_mut();
            let (own, after) = changes[(i + 1) * width..][..2 * width].split_at_mut(width);
            let known = zip(&*after, factors(i));
            for ((own, value), (after, (rate, reciprocal))) in zip(zip(own, values), known) {
                *own += positive(*rate) * reciprocal * after;
                *value += self.share * *own;
            }
        }
    }

    /// `values` holds whole lines of this `length`, one after another.
    #[inline(always)]
    fn solve_interleaved(&self, values: &mut [f64], length: usize, changes: &mut Vec<f64>) {
        let (count, lines) = (values.len(), values.len() / length);
        changes.resize(count, 0.0);
        let (residual, rates) = (&self.residual[..count], &self.rates[..count]);
        let (reciprocals, changes) = (&self.reciprocals[..count], &mut changes[..count]);
        let mut carried = [0.0; INTERLEAVED];
        for i in 0..length {
            for (line, carried) in carried.iter_mut().enumerate().take(lines) {
                let node = line * length + i;
                *carried = (residual[node] + positive(-rates[node]) * *carried) * reciprocals[node];
                changes[node] = *carried;
            }
        }
        for i in (0..length - 1).rev() {
            for (line, carried) in carried.iter_mut().enumerate().take(lines) {
                let node = line * length + i;
                *carried = changes[node] + positive(rates[node]) * reciprocals[node] * *carried;
                changes[node] = *carried;
            }
        }
        zip(values, changes).for_each(|(value, change)| *value += self.share * *change);
    }
}

impl Lines {
    /// With `repaired`, the diagonal also holds the other directions' rates.
    pub fn new(equation: &Transport, axis: usize, repaired: bool) -> Self {
        let (stride, rates) = (equation.stride(axis), &equation.rates()[axis]);
        let mut reciprocals = vec![equation.discount_rate(); equation.len()];
        for (_, rates) in equation.rates().iter().enumerate().filter(|k| repaired || k.0 == axis) {
            zip(&mut reciprocals, rates).for_each(|(diagonal, rate)| *diagonal += rate.abs());
        }
        // Upwind differences couple two nodes both ways only where the flow converges between them.
        for node in 0..reciprocals.len() {
            if rates[node] < 0.0 && rates[node - stride] > 0.0 {
                reciprocals[node] +=
                    rates[node] * (rates[node - stride] * reciprocals[node - stride]);
            }
            reciprocals[node] = reciprocals[node].recip();
        }
        Self { axis, reciprocals }
    }

    /// Solves the lines of the last axis one after another, each from the newest values beside it.
    /// The order runs backwards along the axes for which `backwards` holds.
    #[inline(always)]
    pub fn sweep(
        &self,
        equation: &Transport,
        backwards: impl Fn(usize) -> bool,
        values: &mut [f64],
    ) {
        let (shape, length) = (&equation.shape()[..self.axis], equation.shape()[self.axis]);
        let strides: Vec<usize> = (0..self.axis).map(|axis| equation.stride(axis)).collect();
        let (mut counts, mut sums) = (vec![0; self.axis], vec![0.0; length]);
        for _ in 0..values.len() / length {
            let index = |axis: usize| {
                if backwards(axis) { shape[axis] - 1 - counts[axis] } else { counts[axis] }
            };
            let first: usize = (0..self.axis).map(|axis| index(axis) * strides[axis]).sum();
            sums.copy_from_slice(&equation.source()[first..][..length]);
            for (rates, &stride) in zip(equation.rates(), &strides) {
                // A line off the grid has no weight, so any stands in for it.
                let before = &values[first.checked_sub(stride).unwrap_or(first)..];
                let after = &values[(first + stride).min(values.len() - length)..];
                for ((sum, rate), (before, after)) in
                    zip(zip(&mut sums, &rates[first..]), zip(before, after))
                {
                    *sum += positive(*rate) * after + positive(-rate) * before;
                }
            }
            let factors = || {
                zip(
                    &equation.rates()[self.axis][first..][..length],
                    &self.reciprocals[first..][..length],
                )
            };
            let mut carried = 0.0;
            for (sum, (rate, reciprocal)) in zip(&mut sums, factors()) {
                carried = *sum * reciprocal + positive(-rate) * reciprocal * carried;
                *sum = carried;
            }
            for ((value, sum), (rate, reciprocal)) in
                zip(zip(&mut values[first..][..length], &sums), factors()).rev()
            {
                carried = sum + positive(*rate) * reciprocal * carried;
                *value = carried;
            }
            for (count, &nodes) in zip(&mut counts, shape).rev() {
                *count = if *count + 1 < nodes { *count + 1 } else { 0 };
                if *count > 0 {
                    break;
                }
            }
        }
    }

    /// Solves every line for the residual, and adds this `share` of the solution to `values`.
    pub fn correct(&self, equation: &Transport, residual: &[f64], share: f64, values: &mut [f64]) {
        let (length, stride) = (equation.shape()[self.axis], equation.stride(self.axis));
        let systems = |first: usize| Systems {
            residual: &residual[first..],
            rates: &equation.rates()[self.axis][first..],
            reciprocals: &self.reciprocals[first..],
            share,
        };
        let work = values.len() as f64;
        if stride == 1 {
            let tasks = values.chunks_mut(INTERLEAVED * length).enumerate();
            return parallel::for_each_with(tasks, work, Vec::new, |changes, (task, values)| {
                let systems = systems(task * INTERLEAVED * length);
                simd::dispatch!(|_simd| systems.solve_interleaved(values, length, changes));
            });
        }
        let (mut tasks, width) = (Vec::new(), stride.div_ceil(stride.div_ceil(ABREAST)));
        for (slab, values) in values.chunks_mut(stride * length).enumerate() {
            let mut rest = MatMut::from_column_major_slice_mut(values, stride, length);
            for line in (0..stride).step_by(width) {
                let lines;
                (lines, rest) = rest.split_at_row_mut(width.min(stride - line));
                tasks.push((slab * stride * length + line, lines));
            }
        }
        parallel::for_each_with(tasks, work, Vec::new, |changes, (first, values)| {
            let systems = systems(first);
            simd::dispatch!(|_simd| systems.solve_abreast(values, stride, changes));
        });
    }
}
