//! Conjugate gradients on a large dual system, which never hold its matrix in `f64`.
//!
//! Two preconditioners are tried, each only where a model of its cost says that it beats the
//! plain factorisation: a low-rank part plus a diagonal, for kernels whose spectrum falls quickly,
//! and then a Cholesky factor in `f32`. An answer is accepted on its true residual alone.

use faer::{Accum, Mat, MatMut, MatRef};

use super::centers::{Centers, PANEL};
use super::dual::Dual;
use super::lower::{Put, Symmetric};
use super::{Basis, RidgeError, blocks};
use crate::dense::{self, Cholesky, column_blocks};
use crate::random::Stream;
use crate::simd::{self, Aligned};
use crate::{check, parallel, progress};

/// The residual of an answer, relative to its right-hand side.
const TOLERANCE: f64 = 1e-10;

/// Multiply-adds that one core does in a nanosecond, in `f64`: in products, and in the factor.
const RATE: f64 = 50.0;
const FACTOR_RATE: f64 = 80.0;

/// Below this order the factorisation always wins.
const SMALLEST: usize = 1200;

/// `A⁻¹ sides`, or `None` if the system is better factored.
pub(super) fn solve(dual: &Dual, sides: MatRef<f64>) -> Result<Option<Mat<f64>>, RidgeError> {
    let order = dual.roots.len();
    if order < SMALLEST || dual.centers.slopes {
        return Ok(None);
    }
    let n = order as f64;
    let product = 0.5 * n * n * (dual.centers.entry_cost() + 0.1 * sides.ncols() as f64);
    let double = n * n * n / 6.0 / FACTOR_RATE + 0.5 * n * n * (dual.centers.entry_cost() + 2.0);
    let single = 0.5 * double + 5.0 * (product + 0.15 * n * n * sides.ncols() as f64);
    let diagonal = dual.centers.weighted_diagonal(&dual.roots);
    let largest = diagonal.iter().copied().fold(0.0, f64::max);
    let single_suits = single < double && dual.ridge >= 4e-7 * n.sqrt() * largest;
    let budget = if single_suits { single } else { double };
    // The residual that rounding leaves in a factorisation too, for an answer of unit length.
    let rounding = 2.0 * f64::EPSILON * n.sqrt() * largest;
    if dual.ridge < 50.0 * rounding {
        return Ok(None);
    }
    if let Some((low_rank, steps)) = LowRank::new(dual, &diagonal, product, budget)?
        && let Some(x) = conjugate_gradients(dual, sides, steps, rounding, &|r| low_rank.solve(r))?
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
    let Some(lower) = matrix.try_factor::<f32>()? else { return Ok(None) };
    conjugate_gradients(dual, sides, 30, rounding, &|r| {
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
    rounding: f64,
    precondition: &dyn Fn(MatRef<f64>) -> Mat<f64>,
) -> Result<Option<Mat<f64>>, RidgeError> {
    let (order, count) = sides.shape();
    let within = |r: &Mat<f64>, x: &Mat<f64>, j: usize, share: f64| {
        let allowed = TOLERANCE * sides.col(j).norm_l2() + rounding * x.col(j).norm_l2();
        r.col(j).norm_l2() <= share * allowed
    };
    let (mut x, mut p) = (Mat::zeros(order, count), Mat::zeros(order, count));
    let (mut r, mut previous) = (sides.to_owned(), vec![1.0; count]);
    for step in 0..=steps {
        progress::report("iterating", step, None)?;
        let open: Vec<usize> = (0..count).filter(|&j| !within(&r, &x, j, 0.5)).collect();
        if open.is_empty() {
            let residual = sides - dual.times(&x);
            return Ok((0..count).all(|j| within(&residual, &x, j, 1.0)).then_some(x));
        }
        let z = precondition(r.as_ref());
        for &j in &open {
            let (z, p) = (z.col_as_slice(j), p.col_as_slice_mut(j));
            let current = simd::dot(r.col_as_slice(j), z);
            let kept = current / std::mem::replace(&mut previous[j], current);
            p.iter_mut().zip(z).for_each(|(p, z)| *p = z + kept * *p);
        }
        let q = dual.times(&p);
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
    fn points(&self) -> (&super::Kernel, MatRef<'_, f64>) {
        let Basis::Nystrom { kernel, centers } = &*self.terms.basis else { unreachable!() };
        (kernel, centers.as_ref())
    }

    /// `A v`. Each block below the diagonal is evaluated once, and used on both sides.
    fn times(&self, v: &Mat<f64>) -> Mat<f64> {
        const SHARES: usize = 16;
        const CHUNK: usize = 16 * PANEL;
        let (centers, (order, count)) = (&*self.centers, v.shape());
        let scaled = Mat::from_fn(order, count, |i, j| self.roots[i] * v[(i, j)]);
        let work = 0.5 * (order as f64).powi(2) * centers.entry_cost();
        let shares = parallel::map((0..SHARES).rev(), work, |share| {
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
            sum
        });
        Mat::from_fn(order, count, |i, j| {
            let total: f64 = shares.iter().map(|share| share[(i, j)]).sum();
            self.roots[i] * total + self.ridge * v[(i, j)]
        })
    }
}

/// `D + Fᵀ F`, where `F` comes from Nyström's approximation and `D` restores the diagonal.
struct LowRank {
    /// `D^-1/2`.
    scales: Vec<f64>,
    /// `F D^-1/2`.
    factor: Mat<f64>,
    /// Of `I + factor factorᵀ`.
    core: Cholesky,
}

impl LowRank {
    /// The preconditioner of the cheapest rank and a limit on the steps, if the whole solve would
    /// take less than `budget` nanoseconds, when a product takes `product`.
    fn new(
        dual: &Dual,
        diagonal: &[f64],
        product: f64,
        budget: f64,
    ) -> Result<Option<(Self, usize)>, RidgeError> {
        const SPARE: usize = 96;
        let ((kernel, x), order) = (dual.points(), diagonal.len());
        let (n, most) = (order as f64, (order / 4).min(14 * order.isqrt()));
        if 10.0 * product > budget || check::memory("x", 16.0 * n * most as f64).is_err() {
            return Ok(None);
        }
        let mut shuffled: Vec<usize> = (0..order).collect();
        Stream::new(0, 0).shuffle(&mut shuffled);
        let marks = Mat::from_fn(most + SPARE, x.ncols(), |i, a| x[(shuffled[i], a)]);
        let cholesky =
            Centers::new(kernel, marks.as_ref(), false)?.factor(&vec![1.0; most + SPARE], 0.0)?;

        // A column of the factor samples what the landmarks before it leave of the kernel.
        let weight = simd::dot(&dual.roots, &dual.roots);
        let plan = |rank: usize| {
            let below = |i, j| cholesky.entry(rank + 16 + i, rank + j);
            let left = Mat::from_fn(most + SPARE - rank - 16, 16, below);
            let mean_square = left.squared_norm_l2() / (left.nrows() * left.ncols()) as f64;
            let root = (1.0 + 2.5 * weight * mean_square / dual.ridge).sqrt();
            let steps = 3.0 + (2.0 / TOLERANCE).ln() / ((root + 1.0) / (root - 1.0)).ln();
            let size = n * rank as f64;
            (size * (rank as f64 / RATE + 4.0) + steps * (product + 0.5 * size), steps, rank)
        };
        let plans =
            (1..=16).map(|sixteenths| plan((most * sixteenths / 16 / PANEL).max(1) * PANEL));
        let best = plans.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 < budget);
        let Some((_, steps, rank)) = best else { return Ok(None) };

        let lower = cholesky.corner(rank);
        let landmarks = Centers::new(kernel, marks.get(..rank, ..), false)?;
        let (mut factor, mut scales) = (Mat::zeros(rank, order), vec![0.0; order]);
        let strips = column_blocks(factor.as_mut(), 192).zip(scales.chunks_mut(192));
        parallel::try_for_each(
            strips,
            n * (rank * rank) as f64 / RATE,
            |((rows, mut to), scales)| {
                progress::report("preconditioning", rows.start, Some(order))?;
                let mut values = vec![0.0; rank * rows.len()];
                landmarks.block(&landmarks.embed(x.get(rows.clone(), ..)), 0..rank, &mut values);
                let matrix = MatMut::from_column_major_slice_mut(&mut values, rank, rows.len());
                lower.forward(matrix);
                for ((i, f), scale) in rows.clone().zip(values.chunks_exact_mut(rank)).zip(scales) {
                    let root = dual.roots[i];
                    let left = (diagonal[i] - root * root * simd::dot(f, f)).max(0.0);
                    *scale = (dual.ridge + left).sqrt().recip();
                    f.iter_mut().for_each(|f| *f *= root * *scale);
                }
                to.copy_from(MatRef::from_column_major_slice(&values, rank, rows.len()));
                Ok::<(), RidgeError>(())
            },
        )?;
        let mut core = Mat::identity(rank, rank);
        dense::multiply_lower(core.as_mut(), Accum::Add, factor.as_ref(), factor.transpose(), 1.0);
        let limit = (2.0 * steps).max(0.5 * budget / product).min(1000.0) as usize;
        Ok(Cholesky::new(core).ok().map(|core| (Self { scales, factor, core }, limit)))
    }

    /// The inverse times `r`, by Woodbury's identity.
    fn solve(&self, r: MatRef<f64>) -> Mat<f64> {
        let scaled =
            |r: MatRef<f64>| Mat::from_fn(r.nrows(), r.ncols(), |i, j| self.scales[i] * r[(i, j)]);
        let mut z = scaled(r);
        let mut small = dense::product(self.factor.as_ref(), z.as_ref());
        self.core.solve_in_place(small.as_mut());
        dense::multiply(z.as_mut(), Accum::Add, self.factor.transpose(), small.as_ref(), -1.0);
        scaled(z.as_ref())
    }
}
