//! A length scale for each input, by gradient descent on the leave-one-out error.
//!
//! With `P` the inverse of the system and `z = P y`, the residuals are `eᵢ = zᵢ / Pᵢᵢ`. A change
//! `dA` of the system changes `Σ eᵢ²` by `Σᵢⱼ Zᵢⱼ dAᵢⱼ`, where `Z = 2 P diag(e²/Pᵢᵢ) P − u zᵀ − z uᵀ`
//! and `u = P (e / Pᵢᵢ)`.

use core_linalg::kernel::{Data, Family, Kernel};
use core_linalg::optimize::Lbfgs;
use core_linalg::{dense, progress};
use faer::{Accum, Mat};

use super::shape::Shape;
use super::{PER_DECADE, Tuner, gains, is_local};
use crate::Error;
use crate::held_out::dual_factor;
use crate::process::precision_matrix;
use crate::table::first;

/// The prior standard deviation of the logarithm of a scale about their mean.
const PRIOR: f64 = 1.0;

/// An error below this share of the outputs' spread counts as zero. Otherwise, on rows that repeat
/// in some inputs, descent would go on to scales that fit only rounding.
const EXACT: f64 = 1e-7;

/// The most steps of a descent. It usually stalls within ten.
const STEPS: usize = 25;

/// Scales are tuned only with at least this many rows, and this many for each input.
const FEWEST_ROWS: usize = 30;
const ROWS_PER_INPUT: usize = 4;

/// No variable may move by more than this, which keeps every scale finite.
const REACH: f64 = 30.0;

/// Whether each input can have a scale of its own.
pub(super) fn suits(family: &Family, rows: &Data) -> bool {
    is_local(family) && rows.gradients.is_none() && rows.x.ncols() > 1
}

/// Better length scales and their ridge, if there are any. Those of `shape` are `width` times the
/// columns' own units.
///
/// So many numbers can overfit even the leave-one-out error. So they are first tuned on part of the
/// rows, and only if the others clearly gain by that, on them all.
pub(super) fn improve(
    tuner: &Tuner,
    shape: &Shape,
    width: f64,
    ridge: f64,
    rows: &Data,
) -> Result<Option<(Vec<f64>, f64)>, Error> {
    let active: Vec<usize> =
        (0..shape.units.len()).filter(|&a| shape.units[a].is_finite()).collect();
    let (count, n) = (active.len(), rows.x.nrows());
    if count < 2 || n < FEWEST_ROWS.max(ROWS_PER_INPUT * count) {
        return Ok(None);
    }
    let bounds = tuner.ridges(&shape.at(1.0)?)?.bounds();
    let search = Search { tuner, shape, active, ridge: ridge.max(f64::MIN_POSITIVE), bounds };
    let seen = n * 3 / 5;
    // Where the kernel is nearly flat no input's scale matters by itself, and descent would stall.
    let (part, narrower) = (first(rows, seen), width.recip().min(1.0));
    let (first_ridge, _) = tuner.best_ridge(&shape.at(narrower)?, None, PER_DECADE, &part)?;
    let mut start = vec![narrower.ln(); count];
    start.push((first_ridge / search.ridge).ln().clamp(1.0 - REACH, REACH - 1.0));
    let trial = search.descend(start, &part)?;
    let (kernel, tuned_ridge) = search.kernel(&trial)?;
    let before = tuner.score(&shape.at(1.0)?, ridge, rows)?.squares;
    let after = tuner.score(&kernel, tuned_ridge, rows)?.squares;
    if !gains(&before[seen..], &after[seen..]) {
        return Ok(None);
    }
    Ok(Some(search.settings(&search.descend(trial, rows)?)))
}

/// Its variables are the logarithms of the changes: of each active input's scale, and of the ridge.
struct Search<'a> {
    tuner: &'a Tuner<'a>,
    shape: &'a Shape,
    active: Vec<usize>,
    ridge: f64,
    bounds: (f64, f64),
}

impl Search<'_> {
    fn settings(&self, point: &[f64]) -> (Vec<f64>, f64) {
        let mut units = self.shape.units.clone();
        self.active.iter().zip(point).for_each(|(&a, change)| units[a] *= change.exp());
        (units, (self.ridge * point[self.active.len()].exp()).clamp(self.bounds.0, self.bounds.1))
    }

    fn kernel(&self, point: &[f64]) -> Result<(Kernel, f64), Error> {
        let (units, ridge) = self.settings(point);
        Ok((Shape { units, ..self.shape.clone() }.at(1.0)?, ridge))
    }

    /// The negative logarithm of a posterior density, in which the residuals are taken as normal.
    fn objective(&self, point: &[f64], gradient: &mut [f64], rows: &Data) -> Result<f64, Error> {
        if !point.iter().all(|change| change.abs() < REACH) {
            return Ok(f64::INFINITY);
        }
        let ((kernel, ridge), (lowest, highest)) = (self.kernel(point)?, self.bounds);
        let (count, half) = (self.active.len(), 0.5 * rows.x.nrows() as f64);
        let (loss, by_scale, by_ridge) =
            loss_and_gradient(self.tuner, &kernel, ridge, &self.shape.origin, rows)?;
        let loss = loss + rows.x.nrows() as f64 * EXACT * EXACT;
        let (prior, slope) = self.tuner.ridge_prior(ridge, highest);
        let (mut value, by_ridge) = (half * loss.ln() + prior, half * by_ridge / loss + slope);
        let mean = point[..count].iter().sum::<f64>() / count as f64;
        for (place, &a) in self.active.iter().enumerate() {
            let deviation = (point[place] - mean) / PRIOR;
            value += 0.5 * deviation * deviation;
            gradient[place] = half * by_scale[a] / loss + deviation / PRIOR;
        }
        let is_at_bound = if by_ridge > 0.0 { ridge <= lowest } else { ridge >= highest };
        gradient[count] = if is_at_bound { 0.0 } else { by_ridge };
        Ok(if value.is_finite() { value } else { f64::INFINITY })
    }

    fn descend(&self, start: Vec<f64>, rows: &Data) -> Result<Vec<f64>, Error> {
        let mut objective =
            |point: &[f64], gradient: &mut [f64]| self.objective(point, gradient, rows);
        let (mut descent, mut idle) = (Lbfgs::start(start, &mut objective)?, 0);
        for step in 0..STEPS {
            progress::report("tuning each input", step, Some(STEPS))?;
            let before = descent.value();
            if idle == 2 || !before.is_finite() || !descent.step(&mut objective)? {
                break;
            }
            // Two steps in a row that each gain less log-likelihood than this end the descent.
            let worthwhile = 0.1 + 0.002 * rows.x.nrows() as f64;
            idle = if before - descent.value() < worthwhile { idle + 1 } else { 0 };
        }
        Ok(descent.point().into())
    }
}

/// `Σ e²`, and its derivatives in the logarithm of each length scale and of the ridge.
fn loss_and_gradient(
    tuner: &Tuner,
    kernel: &Kernel,
    ridge: f64,
    origin: &[f64],
    rows: &Data,
) -> Result<(f64, Vec<f64>, f64), Error> {
    let factor = dual_factor(&tuner.settings(kernel.clone().into(), ridge), rows)?;
    let (mut p, z, (n, inputs)) =
        (precision_matrix(&factor), factor.solution(rows), rows.x.shape());
    let z = Mat::from_fn(n, z.ncols(), |i, o| z[(i, o)] / tuner.sizes[o]);
    let e = Mat::from_fn(n, z.ncols(), |i, o| z[(i, o)] / p[(i, i)]);
    let scaled = Mat::from_fn(n, z.ncols(), |i, o| e[(i, o)] / p[(i, i)]);
    let u = dense::product(p.as_ref(), scaled.as_ref());
    for j in 0..n {
        let root = e.row(j).norm_l2() / p[(j, j)].sqrt();
        p.col_as_slice_mut(j).iter_mut().for_each(|entry| *entry *= root);
    }
    let mut change = Mat::zeros(n, n);
    dense::multiply_lower(change.as_mut(), Accum::Replace, p.as_ref(), p.transpose(), 2.0);
    dense::multiply_lower(change.as_mut(), Accum::Add, u.as_ref(), z.transpose(), -1.0);
    dense::multiply_lower(change.as_mut(), Accum::Add, z.as_ref(), u.transpose(), -1.0);
    dense::mirror_lower(change.as_mut());
    let by_ridge = ridge * change.diagonal().column_vector().sum();

    // For a stationary kernel, ∂k/∂ln ℓₐ = −(xₐ − yₐ) ∂k/∂xₐ, whose two halves sum alike.
    let roots: Vec<f64> = (0..n).map(|i| rows.weight(i).sqrt()).collect();
    for i in 0..n {
        change.col_as_slice_mut(i).iter_mut().zip(&roots).for_each(|(z, root)| *z *= root);
    }
    let sums = kernel.gradient_sums(rows.x, &change)?;
    let term = |i: usize, a: usize| -2.0 * roots[i] * (rows.x[(i, a)] - origin[a]) * sums[(i, a)];
    let by_scale = (0..inputs).map(|a| (0..n).map(|i| term(i, a)).sum()).collect();
    Ok((e.squared_norm_l2(), by_scale, by_ridge))
}

#[cfg(test)]
mod tests {
    use core_linalg::kernel::Observed;
    use core_linalg::random::Stream;

    use super::*;
    use crate::Penalty;
    use crate::repeats::Repeats;
    use crate::table::Table;

    #[test]
    fn the_gradient_equals_differences_of_the_loss() {
        let mut stream = Stream::new(0, 0);
        let [x, y] = [(); 2].map(|()| Mat::from_fn(15, 2, |_, _| stream.normal()));
        let weights: Vec<f64> = (0..15).map(|_| stream.between(0.5, 2.0)).collect();
        let rows = Data::new(x.as_ref(), y.as_ref()).with_weights(&weights);
        let table = Table::of(&rows);
        let repeats = Repeats::new(&table);
        let tuner = Tuner::new(&repeats, &Penalty::Auto, true, Observed::Values, 0).unwrap();
        for family in [Family::Gaussian, Family::Matern12, Family::Laplacian] {
            let kernel = |scale: f64| Kernel::new(family.clone(), &[0.8, scale]).unwrap();
            let loss = |scale: f64, ridge: f64| {
                let score = tuner.score(&kernel(1.5 * scale.exp()), 0.1 * ridge.exp(), &rows);
                score.unwrap().squares.iter().sum::<f64>()
            };
            let found = loss_and_gradient(&tuner, &kernel(1.5), 0.1, &[0.3, 0.1], &rows).unwrap();
            assert!((found.0 - loss(0.0, 0.0)).abs() < 1e-9);
            assert!((found.1[1] - (loss(1e-5, 0.0) - loss(-1e-5, 0.0)) / 2e-5).abs() < 1e-6);
            assert!((found.2 - (loss(0.0, 1e-5) - loss(0.0, -1e-5)) / 2e-5).abs() < 1e-6);
        }
    }
}
