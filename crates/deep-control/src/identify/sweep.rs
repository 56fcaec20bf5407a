//! The linearised fit, with the states eliminated segment by segment.
//!
//! A segment starts at `x + dx`, and the next at its end plus `slack * w`. The cost is the sum of the
//! squared residuals and of `w²`. Going back through a run, reflections reduce all that lies ahead to
//! one triangle in `dx`, as in a square-root information filter (Bierman, *Factorization Methods for
//! Discrete Sequential Estimation*). That is stable for chaotic paths too, and for a slack of zero.

use faer::Mat;

use super::reflections::{LINE, add_products, substitute, triangulate};
use super::shots::{Segmented, Shots};

/// Rows that no longer involve any state join the Gram matrix when they hold this many numbers.
const PENDING: usize = 1 << 18;

/// A quadratic in the change of the unknowns, and in that of each fitted start.
pub(super) struct Sweep {
    /// The lower triangle of its matrix in `[unknowns, 1]`.
    pub gram: Mat<f64>,
    /// For each run whose start is fitted, a triangle of further rows in `[dx, unknowns, 1]`.
    pub starts: Vec<Option<Vec<f64>>>,
    /// For each segment, the rows in `[w, dx, unknowns, 1]` that give its best `w`.
    links: Vec<f64>,
}

/// What the fit is linearised about.
#[derive(Clone, Copy)]
pub(super) struct Linear<'a> {
    pub problem: &'a Segmented<'a>,
    pub shots: &'a Shots,
    pub gaps: &'a [f64],
    /// The scale of the gap, for each state at the end of each segment.
    pub slack: &'a [f64],
    /// The scale of the residuals, for each output.
    pub noise: &'a [f64],
}

impl Linear<'_> {
    pub fn sweep(self) -> Sweep {
        let Self { problem, shots, gaps, slack, noise } = self;
        let (records, n, width) = (problem.records, problem.plant.states(), problem.width());
        let (outputs, wide, rest) = (noise.len(), (n + width).next_multiple_of(LINE), width - n);
        let precision: Vec<f64> = noise.iter().map(|noise| noise.recip()).collect();
        let (mut gram, mut starts) = (Mat::zeros(rest, rest), Vec::new());
        let mut links = vec![0.0; problem.segments.len() * n * (n + width)];
        let (mut rows, mut pending) = (Vec::new(), Vec::new());
        for (run, &is_fitted) in problem.runs.iter().zip(&records.fit_start) {
            let mut ahead = vec![0.0; n * width];
            for segment in run.clone().rev() {
                let points = &problem.segments[segment];
                rows.clear();
                rows.resize((2 * n + points.len() * outputs) * wide, 0.0);
                let ends = &shots.ends[segment * n * width..][..n * width];
                for (i, old) in ahead.chunks_exact(width).enumerate() {
                    rows[i * wide + i] = 1.0;
                    let (in_w, row) = rows[(n + i) * wide..][..n + width].split_at_mut(n);
                    row[n..].copy_from_slice(&old[n..]);
                    for (j, end) in ends.chunks_exact(width).enumerate().skip(i) {
                        in_w[j] = old[j] * slack[segment * n + j];
                        row.iter_mut().zip(&end[..width - 1]).for_each(|(to, a)| *to += old[j] * a);
                        row[width - 1] += old[j] * gaps[segment * n + j];
                    }
                }
                let residuals =
                    shots.residuals[points.start * outputs * width..].chunks_exact(width);
                let lower = rows[2 * n * wide..].chunks_exact_mut(wide);
                for ((row, residual), precision) in
                    lower.zip(residuals).zip(precision.iter().cycle())
                {
                    row[n..]
                        .iter_mut()
                        .zip(residual)
                        .for_each(|(to, residual)| *to = precision * residual);
                }
                triangulate(&mut rows[..2 * n * wide], wide, 0..n);
                triangulate(&mut rows[n * wide..], wide, n..2 * n);
                let mut done = rows.chunks_exact(wide);
                let link = links[segment * n * (n + width)..].chunks_exact_mut(n + width).take(n);
                link.zip(&mut done).for_each(|(to, row)| to.copy_from_slice(&row[..n + width]));
                for (i, (to, row)) in ahead.chunks_exact_mut(width).zip(&mut done).enumerate() {
                    to[i..].copy_from_slice(&row[n + i..n + width]);
                }
                done.for_each(|row| pending.extend(&row[2 * n..n + width]));
                if pending.len() > PENDING {
                    add_products(&mut gram, &pending);
                    pending.clear();
                }
            }
            if !is_fitted {
                ahead.chunks_exact(width).for_each(|row| pending.extend(&row[n..]));
            }
            starts.push(is_fitted.then_some(ahead));
        }
        add_products(&mut gram, &pending);
        Sweep { gram, starts, links }
    }

    /// The best change of every node, and each `w`, given that of the unknowns and of the starts.
    pub fn follow(self, sweep: &Sweep, change: &[f64], starts: &[f64]) -> [Vec<f64>; 2] {
        let (n, width) = (self.problem.plant.states(), self.problem.width());
        let (mut nodes, mut ws) = (vec![0.0; self.gaps.len()], vec![0.0; self.gaps.len()]);
        let mut values = [&vec![0.0; 2 * n], change, &[1.0]].concat();
        for (run, start) in self.problem.runs.iter().zip(starts.chunks_exact(n)) {
            nodes[run.start * n..][..n].copy_from_slice(start);
            for segment in run.start..run.end - 1 {
                values[n..2 * n].copy_from_slice(&nodes[segment * n..][..n]);
                substitute(&sweep.links[segment * n * (n + width)..], n + width, n, &mut values);
                for (at, w) in (segment * n..).zip(&values[..n]) {
                    let end = self.shots.ends[at * width..][..width - 1].iter().zip(&values[n..]);
                    let moved: f64 = end.map(|(a, b)| a * b).sum();
                    (nodes[at + n], ws[at]) = (moved + self.gaps[at] + self.slack[at] * w, *w);
                }
            }
        }
        [nodes, ws]
    }

    /// The change of each residual that follows from that of the nodes and of the unknowns.
    pub fn moves(self, nodes: &[f64], change: &[f64]) -> Vec<f64> {
        let (n, width, outputs) =
            (self.problem.plant.states(), self.problem.width(), self.noise.len());
        let mut rows = self.shots.residuals.chunks_exact(width);
        let (mut moves, mut values) =
            (Vec::with_capacity(rows.len()), [&nodes[..n], change].concat());
        for (points, node) in self.problem.segments.iter().zip(nodes.chunks_exact(n)) {
            values[..n].copy_from_slice(node);
            let product = |row: &[f64]| row.iter().zip(&values).map(|(a, b)| a * b).sum::<f64>();
            moves.extend(rows.by_ref().take(points.len() * outputs).map(product));
        }
        moves
    }
}
