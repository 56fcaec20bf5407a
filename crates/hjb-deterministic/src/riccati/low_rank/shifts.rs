//! Which shifts to take. A factorisation costs many steps, so each is used for as long as it serves.

use std::collections::VecDeque;

use core_linalg::dense::{self, Lu, SymmetricEigen, product};
use core_linalg::{check, progress};
use faer::{Accum, Mat, MatRef, c64};

use super::iteration::{Remainder, Shifted, as_real, side_by_side};
use super::pencil::Factors;
use crate::riccati::Error;
use crate::riccati::matrix::{norm, scaled};
use crate::riccati::modes::eigenvalues;

/// A shift stands in for another if it shrinks the other's mode to this share in a step.
const NEAR: f64 = 0.5;

/// The next shift is chosen in the span of the last steps: so many columns for each output, within
/// these bounds.
const WINDOW: (usize, [usize; 2]) = (4, [8, 24]);

/// New shifts lie this much further left than the modes that they stand for. A mode's mirror image may
/// be an eigenvalue of the open loop, where the matrix to be factored is singular.
const ASIDE: f64 = 1.03;

/// A residual that has grown so far belongs to a mode that no law makes decay.
const DIVERGED: f64 = 1e30;

/// Takes at most `patience` steps, and says whether the remainder fell to `goal`.
pub fn reduce(
    factors: &mut Factors,
    remainder: &mut Remainder,
    goal: f64,
    patience: usize,
    mut keep: impl FnMut(Mat<f64>),
) -> Result<bool, Error> {
    let (n, outputs) = remainder.w.shape();
    let width = (WINDOW.0 * outputs).clamp(WINDOW.1[0], WINDOW.1[1]);
    let (mut recent, mut serving) = (VecDeque::<Mat<f64>>::new(), None);
    for step in 0..patience {
        let before = remainder.size();
        if !(goal < before && before < DIVERGED) {
            break;
        }
        progress::report("low-rank steps", step, None)?;
        check::memory("the solution's factor", 48.0 * (n * outputs) as f64 * (step + 1) as f64)?;
        let sigma = match serving {
            Some(sigma) => sigma,
            None => {
                let span = recent.iter().map(Mat::as_ref).chain([remainder.w.as_ref()]);
                best_shift(factors, remainder, side_by_side(n, span))?
            }
        };
        let Some(block) = remainder.step(factors, sigma)? else { return Ok(false) };
        serving = (remainder.size() <= NEAR * NEAR * before).then_some(sigma);
        recent.push_back(block.clone());
        while recent.iter().skip(1).map(Mat::ncols).sum::<usize>() >= width {
            recent.pop_front();
        }
        keep(block);
    }
    Ok(remainder.size() <= goal)
}

/// The shift that does most for the equation's projection on `span`. The candidates are the poles
/// that the projection would end with.
fn best_shift(factors: &Factors, remainder: &Remainder, span: Mat<f64>) -> Result<c64, Error> {
    let basis = orthonormal(span)?;
    let project = |x: &Mat<f64>| product(basis.transpose(), x.as_ref());
    let [a, e] = factors.pencil.times(basis.as_ref());
    // The plant's own rate serves where the projection has no pole to offer.
    let fallback = Some(norm(&a) / norm(&e)).filter(|rate| rate.is_normal()).unwrap_or(1.0);
    let mut small = Small { a: project(&a), e: project(&e) };
    let [w, b, gain] = [&remainder.w, &remainder.b, &remainder.gain].map(project);
    let seen = Remainder { w, b, gain, learns: remainder.learns, sizes: remainder.sizes.clone() };
    let (mut best, mut tried) = ((f64::INFINITY, c64::new(-fallback, 0.0)), Vec::new());
    for pole in small.poles(&seen)? {
        let (sigma, mut after) = (cheapest_near(factors, pole), seen.clone());
        if !tried.contains(&sigma) && after.step(&mut small, sigma)?.is_some() {
            let rate = (after.size() / seen.size()).powf(if sigma.im == 0.0 { 1.0 } else { 0.5 });
            best = if rate < best.0 { (rate, sigma) } else { best };
        }
        tried.push(sigma);
    }
    Ok(best.1)
}

/// A shift that is already factored, or else a real one, or else the pole itself.
fn cheapest_near(factors: &Factors, pole: c64) -> c64 {
    let real = c64::new(-pole.norm(), 0.0);
    let left = |sigma: &c64, pole: c64| (pole - sigma).norm() / (pole + sigma.conj()).norm();
    // A symmetric pair has real modes, and a law moves only a few of them.
    let pole =
        if factors.pencil.is_symmetric || left(&real, pole) <= 0.5 * NEAR { real } else { pole };
    let nearest = factors.shifts().min_by(|p, q| left(p, pole).total_cmp(&left(q, pole)));
    nearest.filter(|sigma| left(sigma, pole) <= NEAR).unwrap_or(c64::new(ASIDE * pole.re, pole.im))
}

/// A basis of the directions that stand out from the rounding of their products.
fn orthonormal(mut span: Mat<f64>) -> Result<Mat<f64>, Error> {
    for mut column in span.col_iter_mut() {
        column *= column.norm_l2().max(f64::MIN_POSITIVE).recip();
    }
    let SymmetricEigen { values, vectors } =
        SymmetricEigen::new(product(span.transpose(), span.as_ref()).as_ref())?;
    let first = values.partition_point(|&value| value < 1e3 * f64::EPSILON);
    let mixture = |i, j| vectors[(i, first + j)] / f64::sqrt(values[first + j]);
    Ok(product(span.as_ref(), Mat::from_fn(values.len(), values.len() - first, mixture).as_ref()))
}

/// A projection of the pair.
struct Small {
    a: Mat<f64>,
    e: Mat<f64>,
}

impl Small {
    /// The stable eigenvalues of the equation's Hamiltonian, one of each conjugate pair.
    fn poles(&self, seen: &Remainder) -> Result<Vec<c64>, Error> {
        let Ok(mass) = Lu::new(self.e.clone()) else { return Ok(Vec::new()) };
        let mut closed = self.a.clone();
        dense::multiply(closed.as_mut(), Accum::Add, seen.gain.as_ref(), seen.b.transpose(), -1.0);
        let (closed, w) = (mass.solve(closed.as_ref()), mass.solve(seen.w.as_ref()));
        let coupling = if seen.learns { norm(&w) * norm(&seen.b) } else { 0.0 };
        let [cost, reach] = [&w, &seen.b].map(|x| {
            let unit = scaled(x.as_ref(), norm(x).max(f64::MIN_POSITIVE).recip());
            product(unit.as_ref(), unit.transpose()) * -coupling
        });
        let hamiltonian = faer::concat![[closed.transpose(), reach], [cost, -&closed]];
        let poles = eigenvalues(hamiltonian.as_ref()).unwrap_or_default();
        Ok(poles
            .into_iter()
            .filter(|pole| -pole.re > 1e-9 * pole.norm() && pole.im >= 0.0)
            .collect())
    }
}

impl Shifted for Small {
    fn solve(&mut self, sigma: c64, x: MatRef<f64>) -> Result<Option<Mat<f64>>, Error> {
        let (n, parts) = (x.nrows(), if sigma.im == 0.0 { 1 } else { 2 });
        // Columns `[re; im]` are multiplied by the conjugate's form for rows.
        let both = [&self.a + &self.e * sigma.re, &self.e * -sigma.im];
        let matrix =
            as_real(side_by_side(n, both[..parts].iter().map(Mat::as_ref)).as_ref(), sigma);
        let Ok(factors) = Lu::new(matrix) else { return Ok(None) };
        let mut stacked = Mat::zeros(parts * n, x.ncols());
        stacked.subrows_mut(0, n).copy_from(x);
        factors.solve_in_place(stacked.as_mut());
        Ok(Some(side_by_side(n, (0..parts).map(|part| stacked.subrows(part * n, n)))))
    }

    fn mass(&self, x: MatRef<f64>) -> Mat<f64> {
        product(self.e.as_ref(), x)
    }
}
