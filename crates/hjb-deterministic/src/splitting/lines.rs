//! The tridiagonal systems along one axis, factored once and solved side by side.

use core_linalg::parallel;

use super::transport::{BLOCK, Transport};

/// The lines that are solved together, so that their recurrences overlap.
const WIDTH: usize = 8;

/// One node's row of the factors, for each line of a bundle.
#[derive(Clone, Copy, Debug, Default)]
struct Row {
    before: [f64; WIDTH],
    after: [f64; WIDTH],
    inverse_pivot: [f64; WIDTH],
}

#[derive(Clone, Debug)]
pub(super) struct Lines {
    length: usize,
    stride: usize,
    /// The first node of each line, by bundles. The last bundle repeats its last line.
    firsts: Vec<[usize; WIDTH]>,
    /// By bundle, and then along the lines.
    rows: Vec<Row>,
    changes: Vec<[f64; WIDTH]>,
    /// Where each node's change is, in the flattened `changes`.
    places: Vec<usize>,
}

impl Lines {
    /// With `repaired`, the diagonal also holds the other directions' rates.
    pub fn new(equation: &Transport, axis: usize, repaired: bool) -> Self {
        let (length, stride) = (equation.shape()[axis], equation.stride(axis));
        let count = equation.len() / length;
        let first = |line: usize| line / stride * stride * length + line % stride;
        let bundle = |start: usize| std::array::from_fn(|w| first((start + w).min(count - 1)));
        let firsts: Vec<[usize; WIDTH]> = (0..count).step_by(WIDTH).map(bundle).collect();
        let (mut rows, mut places) = (Vec::new(), vec![0; equation.len()]);
        for firsts in &firsts {
            let mut row = Row::default();
            for i in 0..length {
                for (w, first) in firsts.iter().enumerate() {
                    let node = first + i * stride;
                    let rate = equation.rates()[axis][node];
                    let all = || equation.rates().iter().map(|rates| rates[node].abs()).sum();
                    let diagonal =
                        equation.discount_rate() + if repaired { all() } else { rate.abs() };
                    let inverse = 1.0 / (diagonal - (-rate).max(0.0) * row.after[w]);
                    row.inverse_pivot[w] = inverse;
                    (row.before[w], row.after[w]) =
                        ((-rate).max(0.0) * inverse, rate.max(0.0) * inverse);
                    places[node] = rows.len() * WIDTH + w;
                }
                rows.push(row);
            }
        }
        Self { length, stride, firsts, changes: vec![[0.0; WIDTH]; rows.len()], rows, places }
    }
}

/// Solves every line of every direction for the residual.
pub(super) fn solve(directions: &mut [Lines], residual: &[f64]) {
    let work = 2.0 * (directions.len() * residual.len()) as f64;
    let tasks = directions.iter_mut().flat_map(
        |Lines { length, stride, firsts, rows, changes, .. }| {
            let (length, stride) = (*length, *stride);
            let bundles = BLOCK.div_ceil(length * WIDTH);
            let factors = firsts.chunks(bundles).zip(rows.chunks(bundles * length));
            factors
                .zip(changes.chunks_mut(bundles * length))
                .map(move |task| (length, stride, task))
        },
    );
    parallel::for_each(tasks, work, |(length, stride, ((firsts, rows), changes))| {
        for ((firsts, rows), changes) in
            firsts.iter().zip(rows.chunks(length)).zip(changes.chunks_mut(length))
        {
            let mut carried = [0.0; WIDTH];
            for (i, (row, change)) in rows.iter().zip(&mut *changes).enumerate() {
                for w in 0..WIDTH {
                    let source = residual[firsts[w] + i * stride];
                    carried[w] = source * row.inverse_pivot[w] + row.before[w] * carried[w];
                }
                *change = carried;
            }
            for (row, change) in rows.iter().zip(changes).rev().skip(1) {
                carried = std::array::from_fn(|w| change[w] + row.after[w] * carried[w]);
                *change = carried;
            }
        }
    });
}

/// Adds the mean of the directions' changes (equation 6.15).
pub(super) fn add_mean(directions: &[Lines], values: &mut [f64]) {
    let (share, work) = (1.0 / directions.len() as f64, (directions.len() * values.len()) as f64);
    parallel::for_each(values.chunks_mut(BLOCK).enumerate(), work, |(block, values)| {
        for lines in directions {
            let changes = lines.changes.as_flattened();
            for (value, &place) in values.iter_mut().zip(&lines.places[block * BLOCK..]) {
                *value += share * changes[place];
            }
        }
    });
}
