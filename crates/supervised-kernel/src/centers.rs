//! Nyström centres, drawn in rounds where the earlier ones explain least.
//!
//! This is randomly pivoted Cholesky in blocks (Chen, Epperly, Tropp and Webber). Unlike a uniform
//! draw it reaches small clusters, and it knows when the kernel has nothing left to explain.

use core_linalg::check;
use core_linalg::kernel::{Data, Kernel, Whitening};
use core_linalg::random::Stream;
use faer::Mat;

use crate::Error;
use crate::process::unexplained;
use crate::table::first;

/// Candidates for each centre.
pub const POOL: usize = 4;

/// The fewest candidates, so that a few centres can still reach a small cluster.
const LEAST_POOL: usize = 2000;

/// The mean of `k(x, x)` over the first rows.
pub fn prior_variance(kernel: &Kernel, data: &Data) -> Result<f64, Error> {
    if kernel.family().is_stationary() {
        return Ok(1.0);
    }
    let x = first(data, 32).x;
    let mean = kernel.matrix(x, x)?.diagonal().column_vector().sum() / x.nrows() as f64;
    Ok(if mean.is_normal() { mean.abs() } else { 1.0 })
}

/// The unexplained variance, per centre, that is too small to change a fit with this ridge to rows
/// of total weight `weight`.
pub fn negligible(ridge: f64, weight: f64) -> f64 {
    0.1 * ridge / weight
}

/// Up to `most` of the first rows of a sample. It stops early if the mean variance that is left
/// unexplained falls below `enough` times the number of centres.
pub fn choose(
    kernel: &Kernel,
    sample: &Data,
    most: usize,
    enough: Option<f64>,
    seed: u64,
) -> Result<Mat<f64>, Error> {
    check::memory("centers", 40.0 * (most.min(sample.x.nrows()) as f64).powi(2))?;
    let pool = first(sample, most.saturating_mul(POOL).max(LEAST_POOL));
    let most = most.min(pool.x.nrows());
    let rounding = 1e-12 * prior_variance(kernel, &pool)?;
    let mut order: Vec<usize> = (0..pool.x.nrows()).collect();
    let (mut count, mut stream) = (most.min(16), Stream::new(seed, 1));
    loop {
        let centers = Mat::from_fn(count, pool.x.ncols(), |j, a| pool.x[(order[j], a)]);
        if count == most {
            return Ok(centers);
        }
        let left = unexplained(&Whitening::new(kernel, centers.as_ref())?, pool.x)?;
        let rest = &mut order[count..];
        let mean = rest.iter().map(|&row| left[row]).sum::<f64>() / rest.len() as f64;
        if enough.is_some_and(|enough| mean <= rounding.max(enough * count as f64)) {
            return Ok(centers);
        }
        // Sorting exponential draws with these rates samples without replacement, in proportion to
        // the unexplained variance.
        let key = |left: &f64| -(-stream.uniform()).ln_1p() / (left + rounding);
        let keys: Vec<f64> = left.iter().map(key).collect();
        rest.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        count = most.min(count * if enough.is_some() { 3 } else { 4 } / 2);
    }
}
