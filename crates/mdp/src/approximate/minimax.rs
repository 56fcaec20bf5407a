//! The penalised minimax fit, as a quadratic programme, by a primal-dual interior-point method.

use core_linalg::dense::{Cholesky, multiply, product};
use core_linalg::progress;
use faer::{Accum, Mat, MatRef};

use super::{column, flatten};
use crate::Error;

/// The most Newton steps.
const MOST_ITERATIONS: usize = 200;

/// The relative duality gap at which it stops.
const WANTED_GAP: f64 = 1e-10;

/// The gap that is accepted if the normal equations become singular, or the iterations run out.
const ACCEPTED_GAP: f64 = 1e-5;

/// The z of least |Pz|² + t² with |Az − f| ≤ t in every row, from a good `start`.
pub(super) fn solve(
    a: MatRef<f64>,
    p: MatRef<f64>,
    f: MatRef<f64>,
    start: Mat<f64>,
) -> Result<Mat<f64>, Error> {
    let (rows, count) = a.shape();
    let misfit = f - product(a, start.as_ref());
    let scale = misfit.norm_max();
    if scale <= 1e-13 * f.norm_max() {
        return Ok(start);
    }
    // The unknown y holds z and t, over `scale`. Each row gives two constraints, with slack h − Gy.
    let sign = |i: usize| if i < rows { 1.0 } else { -1.0 };
    let g = Mat::from_fn(2 * rows, count + 1, |i, j| {
        if j == count { -1.0 } else { sign(i) * a[(i % rows, j)] }
    });
    let mut curvature = product(p.transpose(), p);
    curvature.resize_with(count + 1, count + 1, |i, j| f64::from(i == j));
    let mut y =
        Mat::from_fn(count + 1, 1, |j, _| if j == count { 1.5 } else { start[(j, 0)] / scale });
    let mut slacks: Vec<f64> =
        (0..2 * rows).map(|i| 1.5 + sign(i) * misfit[(i % rows, 0)] / scale).collect();
    let mut prices = vec![0.75 / rows as f64; 2 * rows];
    // `imbalance` is the share of the first point's dual infeasibility that remains.
    let (mut imbalance, mut gap, mut length) = (1.0, f64::INFINITY, 0.0);
    for iteration in 0..MOST_ITERATIONS {
        progress::report("fitting", iteration, None)?;
        let gradient = product(curvature.as_ref(), y.as_ref());
        let complementarity: f64 = slacks.iter().zip(&prices).map(|(s, price)| s * price).sum();
        gap = (complementarity / product(y.transpose(), gradient.as_ref())[(0, 0)]).max(imbalance);
        if gap <= WANTED_GAP {
            break;
        }
        let goal = if length > 0.7 { 0.05 } else { 0.3 } * complementarity / (2 * rows) as f64;
        let weighted = Mat::from_fn(2 * rows, count + 1, |i, j| g[(i, j)] * prices[i] / slacks[i]);
        let mut normal = curvature.clone();
        multiply(normal.as_mut(), Accum::Add, g.transpose(), weighted.as_ref(), 1.0);
        let Ok(factor) = Cholesky::new(normal) else { break };
        let centred: Vec<f64> = slacks.iter().map(|slack| goal / slack).collect();
        let step = -factor.solve((gradient + product(g.transpose(), column(&centred))).as_ref());
        let used = flatten(product(g.as_ref(), step.as_ref()).as_ref());
        let repricing: Vec<f64> =
            (0..2 * rows).map(|i| centred[i] + prices[i] * (used[i] / slacks[i] - 1.0)).collect();
        let fastest = (0..2 * rows)
            .map(|i| (used[i] / slacks[i]).max(-repricing[i] / prices[i]))
            .fold(0.0, f64::max);
        length = (0.99 / fastest).min(1.0);
        y += length * step;
        core_linalg::simd::axpy(&mut slacks, -length, &used);
        core_linalg::simd::axpy(&mut prices, length, &repricing);
        imbalance *= 1.0 - length;
    }
    if gap <= ACCEPTED_GAP {
        Ok(scale * y.get(..count, ..))
    } else {
        Err(Error::MinimaxNotConverged { gap })
    }
}
