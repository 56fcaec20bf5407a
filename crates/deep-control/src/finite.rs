//! Checks that results are finite.

use core_linalg::parallel;
use core_linalg::simd::dot;

use crate::Error;

/// Whether all `values` are finite. Their sum of squares is tried first, since it runs in SIMD.
pub(crate) fn all_finite(values: &[f64]) -> bool {
    let check = |part: &[f64]| {
        let finite = dot(part, part).is_finite() || part.iter().all(|value| value.is_finite());
        finite.then_some(()).ok_or(())
    };
    parallel::try_for_each(values.chunks(1 << 16), 0.2 * values.len() as f64, check).is_ok()
}

pub(crate) fn finite(what: &str, value: f64) -> Result<f64, Error> {
    if value.is_finite() { Ok(value) } else { Err(Error::NotFinite { what: what.into() }) }
}
