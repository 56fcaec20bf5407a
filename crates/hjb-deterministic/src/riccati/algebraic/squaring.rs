//! Lyapunov equations of stable systems, by Smith's squaring. Convergence proves stability.

use core_linalg::progress::{self, Cancelled};
use faer::{Accum, Mat, MatRef};

use crate::riccati::Time;
use crate::riccati::flow::cayley_shift;
use crate::riccati::matrix::{self, congruence, invert, multiply_symmetric, set_product};

/// A mode that needs more doublings than this to decay is on the boundary, up to rounding.
pub const MOST_DOUBLINGS: usize = 50;

/// Replaces `cost` by its integral, or sum, along the paths of `a`, to the relative `accuracy`.
///
/// Returns the squarings that it took, or `None` if `a` is not stable. Without a cost it only
/// tests that.
pub fn sum_series(
    time: Time,
    a: MatRef<f64>,
    mut cost: Option<&mut Mat<f64>>,
    accuracy: f64,
) -> Result<Option<usize>, Cancelled> {
    let mut power = a.to_owned();
    if time == Time::Continuous {
        let Some(gamma) = cayley_shift(power.clone()) else { return Ok(None) };
        matrix::shift(&mut power, -gamma);
        invert(&mut power);
        power *= 2.0 * gamma;
        if let Some(cost) = &mut cost {
            **cost = congruence(cost.as_ref(), power.as_ref());
            **cost *= 0.5 / gamma;
        }
        matrix::shift(&mut power, 1.0);
    }
    let mut spare = Mat::zeros(a.nrows(), a.nrows());
    for squarings in 0..=MOST_DOUBLINGS {
        progress::report("squaring", squarings, None)?;
        let tail = matrix::norm(&power).powi(2);
        if !tail.is_finite() {
            break;
        }
        if tail <= accuracy {
            return Ok(Some(squarings));
        }
        if let Some(cost) = &mut cost {
            set_product(&mut spare, cost.as_ref(), power.as_ref());
            multiply_symmetric(cost, Accum::Add, power.transpose(), spare.as_ref());
        }
        if tail * tail <= accuracy {
            return Ok(Some(squarings + 1));
        }
        set_product(&mut spare, power.as_ref(), power.as_ref());
        std::mem::swap(&mut power, &mut spare);
    }
    Ok(None)
}
