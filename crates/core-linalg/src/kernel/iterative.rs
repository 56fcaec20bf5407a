//! Conjugate gradients on a large dual system, which never hold its matrix in `f64`.
//!
//! Two preconditioners are tried, each only where a model of its cost says that it beats the
//! plain factorisation: a low-rank part plus a diagonal, for kernels whose spectrum falls quickly,
//! and then a Cholesky factor in `f32`. An answer is accepted only if its true residual is a tiny
//! share of the right-hand side, or no more than rounding would leave in a factorisation.

use faer::{Mat, MatRef};

use super::centers::PANEL;
use super::dual::{Dual, DualFactor, Intercept};
use super::low_rank::{LowRank, RATE, TOLERANCE};
use super::{Data, Expansion, RidgeError, factor};
use crate::dense::panels::{Put, Symmetric};
use crate::parallel::{self, blocks};
use crate::progress::{self, Cancelled};
use crate::simd::{self, Aligned};

/// Below this order the factorisation always wins.
const SMALLEST: usize = 1200;

/// A factor in `f32` preconditions well if the ridge is this share of the diagonal times the root
/// of the order: a few times its rounding.
const SINGLE_RIDGE: f64 = 4e-7;

/// The steps after which that preconditioner is abandoned. It usually needs five.
const SINGLE_STEPS: usize = 30;

/// Iteration stalls unless the ridge is this many times the rounding of the system.
const LEAST_RIDGE: f64 = 50.0;

/// The residual that a factorisation leaves, for a unit diagonal and an answer of unit length.
fn rounding(order: usize) -> f64 {
    3.0 * f64::EPSILON * (order as f64).sqrt()
}

/// Fits once, by whichever of iteration and factorisation is quicker.
pub(super) fn fit(dual: Dual, data: &Data) -> Result<Expansion, RidgeError> {
    let (mut levels, constant) = (data.levels(dual.intercept), dual.constant());
    let (mut sides, outputs) = (dual.targets(data, &levels), levels.len());
    if dual.intercept {
        sides.resize_with(constant.len(), outputs + 1, |j, _| constant[j]);
    }
    let Some(mut solved) = solve(&dual, sides.as_ref())? else {
        return DualFactor::new(dual)?.fit(data);
    };
    if dual.intercept {
        let intercept = Intercept::new(solved.col_as_slice(outputs).to_vec(), constant);
        solved.truncate(sides.nrows(), outputs);
        intercept.absorb(&mut solved, &mut levels);
    }
    dual.expansion(solved, levels)
}

/// `A⁻¹ sides`, or `None` if the system is better factored.
fn solve(dual: &Dual, sides: MatRef<f64>) -> Result<Option<Mat<f64>>, RidgeError> {
    let order = dual.roots.len();
    if order < SMALLEST || dual.centers.derivatives {
        return Ok(None);
    }
    let n = order as f64;
    // Nanoseconds for a product with the matrix, and for a solve in each precision.
    let product = 0.5 * n * n * (dual.centers.entry_cost() + 0.1 * sides.ncols() as f64);
    let double = n * n * n / 6.0 / RATE + 0.5 * n * n * (dual.centers.entry_cost() + 3.0);
    let single = 0.5 * double + 5.0 * (product + 0.25 * n * n * (1 + sides.ncols()) as f64);
    let diagonal = dual.centers.weighted_diagonal(&dual.roots);
    let largest = diagonal.iter().copied().fold(0.0, f64::max);
    let single_suits = single < double && dual.ridge >= SINGLE_RIDGE * n.sqrt() * largest;
    let budget = if single_suits { single } else { double };
    if dual.ridge < LEAST_RIDGE * rounding(order) * largest {
        return Ok(None);
    }
    if let Some((low_rank, steps)) = LowRank::new(dual, &diagonal, product, budget)?
        && let Some(x) = conjugate_gradients(dual, sides, steps, &|r| low_rank.solve(r))?
    {
        return Ok(Some(x));
    }
    if !single_suits {
        return Ok(None);
    }
    dual.check_memory(size_of::<f32>())?;
    let scale = (largest + dual.ridge).recip();
    let roots: Vec<f64> = dual.roots.iter().map(|root| root * scale.sqrt()).collect();
    let diagonal: Vec<f64> = diagonal.iter().map(|entry| (entry + dual.ridge) * scale).collect();
    let (fill, cost) =
        (&|rows, put: &mut Put| dual.centers.fill(rows, put), dual.centers.entry_cost());
    let matrix = Symmetric { fill, cost, roots: &roots, diagonal: &diagonal };
    let Some(lower) = factor::exactly::<f32>(&matrix)? else { return Ok(None) };
    conjugate_gradients(dual, sides, SINGLE_STEPS, &|r| {
        let sizes: Vec<f64> = r.col_iter().map(|r| r.norm_max().max(f64::MIN_POSITIVE)).collect();
        let mut z = Mat::from_fn(order, r.ncols(), |i, j| (r[(i, j)] / sizes[j]) as f32);
        lower.solve_in_place(z.as_mut());
        Mat::from_fn(order, r.ncols(), |i, j| f64::from(z[(i, j)]) * sizes[j])
    })
}

/// Runs one recurrence per column, in step. `None` if `steps` are not enough.
fn conjugate_gradients(
    dual: &Dual,
    sides: MatRef<f64>,
    steps: usize,
    precondition: &dyn Fn(MatRef<f64>) -> Mat<f64>,
) -> Result<Option<Mat<f64>>, RidgeError> {
    let (order, count) = sides.shape();
    // Norms are taken as if the diagonal were one, so that a heavy row cannot hide the others' errors.
    let diagonal = dual.centers.weighted_diagonal(&dual.roots);
    let sizes: Vec<f64> = diagonal.iter().map(|entry| (entry + dual.ridge).sqrt()).collect();
    let length = |v: faer::ColRef<f64>, power: i32| {
        faer::Col::from_fn(order, |i| v[i] * sizes[i].powi(power)).norm_l2()
    };
    let within = |r: &Mat<f64>, x: &Mat<f64>, j: usize, share: f64| {
        let allowed = TOLERANCE * length(sides.col(j), -1) + rounding(order) * length(x.col(j), 1);
        length(r.col(j), -1) <= share * allowed
    };
    let (mut x, mut p) = (Mat::zeros(order, count), Mat::zeros(order, count));
    let (mut r, mut previous) = (sides.to_owned(), vec![1.0; count]);
    for step in 0..=steps {
        let mut open: Vec<usize> = (0..count).filter(|&j| !within(&r, &x, j, 0.5)).collect();
        if open.is_empty() {
            // The recurrence drifts from the true residual. If that matters, it starts afresh.
            (r, p) = (sides - dual.times(&x, step)?, Mat::zeros(order, count));
            open.extend((0..count).filter(|&j| !within(&r, &x, j, 1.0)));
            if open.is_empty() {
                return Ok(Some(x));
            }
        }
        let z = precondition(r.as_ref());
        for &j in &open {
            let (z, p) = (z.col_as_slice(j), p.col_as_slice_mut(j));
            let current = simd::dot(r.col_as_slice(j), z);
            let kept = current / std::mem::replace(&mut previous[j], current);
            p.iter_mut().zip(z).for_each(|(p, z)| *p = z + kept * *p);
        }
        let q = dual.times(&p, step)?;
        for &j in &open {
            let length = previous[j] / simd::dot(p.col_as_slice(j), q.col_as_slice(j));
            if !(length > 0.0 && length.is_finite()) {
                return Ok(None);
            }
            simd::axpy(x.col_as_slice_mut(j), length, p.col_as_slice(j));
            simd::axpy(r.col_as_slice_mut(j), -length, q.col_as_slice(j));
        }
    }
    Ok(None)
}

impl Dual {
    /// `A v`. Each block below the diagonal is evaluated once, and used on both sides.
    fn times(&self, v: &Mat<f64>, step: usize) -> Result<Mat<f64>, Cancelled> {
        const SHARES: usize = 16;
        const CHUNK: usize = 16 * PANEL;
        let (centers, (order, count)) = (&*self.centers, v.shape());
        let scaled = Mat::from_fn(order, count, |i, j| self.roots[i] * v[(i, j)]);
        let work = 0.5 * (order as f64).powi(2) * centers.entry_cost();
        let shares = parallel::try_map((0..SHARES).rev(), work, |share| {
            progress::report("iterating", step, None)?;
            let (mut sum, mut buffer) = (Mat::zeros(order, count), Aligned::zeros(PANEL * CHUNK));
            for rows in blocks(order, PANEL).skip(share).step_by(SHARES) {
                for columns in blocks(rows.start, CHUNK).chain([rows.clone()]) {
                    let block = &mut buffer[..rows.len() * columns.len()];
                    centers.gram(rows.clone(), columns.clone(), block);
                    for j in 0..count {
                        let (v, sum) = (scaled.col_as_slice(j), sum.col_as_slice_mut(j));
                        for (i, row) in rows.clone().zip(block.chunks_exact(columns.len())) {
                            sum[i] += simd::dot(row, &v[columns.clone()]);
                            if columns != rows {
                                simd::axpy(&mut sum[columns.clone()], v[i], row);
                            }
                        }
                    }
                }
            }
            Ok(sum)
        })?;
        Ok(Mat::from_fn(order, count, |i, j| {
            let total: f64 = shares.iter().map(|share| share[(i, j)]).sum();
            self.roots[i] * total + self.ridge * v[(i, j)]
        }))
    }
}
