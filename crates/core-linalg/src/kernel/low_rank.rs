//! A preconditioner for kernels whose spectrum falls quickly.

use faer::{Accum, Mat, MatMut, MatRef};

use super::centers::{Centers, PANEL};
use super::dual::Dual;
use super::factor::add_squares;
use super::{Basis, Kernel, RidgeError};
use crate::dense::{self, Cholesky, column_blocks};
use crate::random::Stream;
use crate::{check, parallel, progress, simd};

/// The residual of an answer, relative to its right-hand side.
pub(super) const TOLERANCE: f64 = 1e-10;

/// Multiply-adds that one core does in a nanosecond, in `f64`.
pub(super) const RATE: f64 = 60.0;

/// The rows that are added to the landmarks in a round, and the extra ones on which a rank is tested.
const SPARE: usize = 96;

/// `D + Fᵀ F`, where `F` comes from Nyström's approximation and `D` restores the diagonal.
pub(super) struct LowRank {
    /// `D^-1/2`.
    scales: Vec<f64>,
    /// `F D^-1/2`.
    factor: Mat<f64>,
    /// Of `I + factor factorᵀ`.
    core: Cholesky,
}

/// The kernel at some rows of `x`.
fn landmarks(kernel: &Kernel, x: MatRef<f64>, rows: &[usize]) -> Result<Centers, RidgeError> {
    let marks = Mat::from_fn(rows.len(), x.ncols(), |i, a| x[(rows[i], a)]);
    Ok(Centers::new(kernel, marks.as_ref(), false)?)
}

/// `F D^-1/2` for these landmarks, and the part of each diagonal entry that they do not explain.
fn project(
    dual: &Dual,
    diagonal: &[f64],
    x: MatRef<f64>,
    landmarks: &Centers,
) -> Result<(Mat<f64>, Vec<f64>), RidgeError> {
    let (rank, order) = (landmarks.len, diagonal.len());
    let lower = landmarks.factor(&vec![1.0; rank], 0.0)?;
    let (mut factor, mut residuals) = (Mat::zeros(rank, order), vec![0.0; order]);
    let strips = column_blocks(factor.as_mut(), 192).zip(residuals.chunks_mut(192));
    let work = (order * rank * rank) as f64 / RATE;
    parallel::try_for_each(strips, work, |((rows, mut to), residuals)| {
        progress::report("preconditioning", rows.start, Some(order))?;
        let mut values = vec![0.0; rank * rows.len()];
        landmarks.block(&landmarks.embed(x.get(rows.clone(), ..)), 0..rank, &mut values);
        lower.forward(MatMut::from_column_major_slice_mut(&mut values, rank, rows.len()));
        for ((i, f), residual) in rows.clone().zip(values.chunks_exact_mut(rank)).zip(residuals) {
            let root = dual.roots[i];
            *residual = (diagonal[i] - root * root * simd::dot(f, f)).max(0.0);
            let scale = root / (dual.ridge + *residual).sqrt();
            f.iter_mut().for_each(|f| *f *= scale);
        }
        to.copy_from(MatRef::from_column_major_slice(&values, rank, rows.len()));
        Ok::<(), RidgeError>(())
    })?;
    Ok((factor, residuals))
}

impl LowRank {
    /// The preconditioner of the cheapest rank and a limit on the steps, if the whole solve would
    /// take less than `budget` nanoseconds, when a product takes `product`.
    pub fn new(
        dual: &Dual,
        diagonal: &[f64],
        product: f64,
        budget: f64,
    ) -> Result<Option<(Self, usize)>, RidgeError> {
        let Basis::Nystrom { kernel, centers: x } = &*dual.terms.basis else { return Ok(None) };
        let (x, order) = (x.as_ref(), diagonal.len());
        let (n, most) = (order as f64, (order / 4).min(14 * order.isqrt()));
        if 10.0 * product > budget || check::memory("x", 16.0 * n * most as f64).is_err() {
            return Ok(None);
        }
        let mut marks: Vec<usize> = (0..order).collect();
        Stream::new(0, 0).shuffle(&mut marks);
        marks.truncate(most + SPARE);
        let cholesky = landmarks(kernel, x, &marks)?.factor(&vec![1.0; marks.len()], 0.0)?;

        // Columns of the factor from `rank` on sample the error of the approximation of that rank.
        // That estimates the condition number, and so the steps and the time.
        let weight = simd::dot(&dual.roots, &dual.roots);
        let plan = |rank: usize| {
            let below = |i, j| cholesky.entry(rank + 16 + i, rank + j);
            let residual = Mat::from_fn(most + SPARE - rank - 16, 16, below);
            let mean_square =
                residual.squared_norm_l2() / (residual.nrows() * residual.ncols()) as f64;
            let root = (1.0 + 2.5 * weight * mean_square / dual.ridge).sqrt();
            let steps = 3.0 + (2.0 / TOLERANCE).ln() / ((root + 1.0) / (root - 1.0)).ln();
            let size = n * rank as f64;
            (size * (rank as f64 / RATE + 4.0) + steps * (product + 0.5 * size), steps, rank)
        };
        let plans = (1..=16).map(|share| plan((most * share / 16 / PANEL).max(1) * PANEL));
        let best = plans.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 < budget);
        let Some((_, steps, rank)) = best else { return Ok(None) };

        // Random landmarks miss the few rows at the edges, each of which would cost a step.
        marks.truncate(rank);
        let (factor, residuals) = loop {
            let (factor, residuals) = project(dual, diagonal, x, &landmarks(kernel, x, &marks)?)?;
            let mut worst: Vec<usize> = (0..order).collect();
            worst.select_nth_unstable_by(SPARE, |&i, &j| residuals[j].total_cmp(&residuals[i]));
            let missed: f64 = worst[..SPARE].iter().map(|&i| residuals[i]).sum();
            let matters = missed > (10.0 * dual.ridge).max(residuals.iter().sum::<f64>() / 2.0);
            if !matters || marks.len() == rank + 2 * SPARE {
                break (factor, residuals);
            }
            marks.extend_from_slice(&worst[..SPARE]);
        };
        let scales =
            residuals.iter().map(|residual| (dual.ridge + residual).sqrt().recip()).collect();
        let mut core = Mat::identity(marks.len(), marks.len());
        add_squares(&mut core, factor.as_ref())?;
        let limit = (2.0 * steps).max(0.5 * budget / product).min(1000.0) as usize;
        Ok(Cholesky::new(core).ok().map(|core| (Self { scales, factor, core }, limit)))
    }

    /// The inverse times `r`, by Woodbury's identity.
    pub fn solve(&self, r: MatRef<f64>) -> Mat<f64> {
        let scaled =
            |r: MatRef<f64>| Mat::from_fn(r.nrows(), r.ncols(), |i, j| self.scales[i] * r[(i, j)]);
        let mut z = scaled(r);
        let mut small = dense::product(self.factor.as_ref(), z.as_ref());
        self.core.solve_in_place(small.as_mut());
        dense::multiply(z.as_mut(), Accum::Add, self.factor.transpose(), small.as_ref(), -1.0);
        scaled(z.as_ref())
    }
}
