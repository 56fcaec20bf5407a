//! Lyapunov equations of stable systems, by Smith's squaring. Convergence proves stability.

use core_linalg::progress::{self, Cancelled};
use faer::{Accum, Mat, MatRef};

use crate::riccati::Time;
use crate::riccati::flow::middle_rate;
use crate::riccati::matrix::{self, congruence, invert, multiply_symmetric, set_product};

/// A mode that needs more doublings than this to decay is on the boundary, up to rounding.
pub const MOST_DOUBLINGS: usize = 50;

fn trace(a: &Mat<f64>) -> f64 {
    a.diagonal().column_vector().iter().sum()
}

/// Replaces `cost` by its integral, or sum, along the paths of `a`, to the relative `accuracy`.
///
/// Returns the time in which the paths decayed, to within a factor of two, or `None` if `a` is not
/// stable. Without a cost it only tests that.
pub fn sum_series(
    time: Time,
    a: MatRef<f64>,
    mut cost: Option<&mut Mat<f64>>,
    accuracy: f64,
) -> Result<Option<f64>, Cancelled> {
    let (mut power, mut horizon) = (a.to_owned(), 1.0);
    if time == Time::Continuous {
        if trace(&power) > 0.0 {
            return Ok(None);
        }
        let Some((_, gamma)) = middle_rate(&power)? else { return Ok(None) };
        matrix::shift(&mut power, -gamma);
        invert(&mut power)?;
        power *= 2.0 * gamma;
        if let Some(cost) = &mut cost {
            **cost = congruence(cost.as_ref(), power.as_ref());
            **cost *= 0.5 / gamma;
        }
        matrix::shift(&mut power, 1.0);
        horizon = 2.0 / gamma;
    }
    let mut spare = Mat::zeros(a.nrows(), a.nrows());
    for squarings in 0..=MOST_DOUBLINGS {
        progress::report("squaring", squarings, None)?;
        let tail = matrix::norm(&power).powi(2);
        // The trace is the sum of the modes, and shows most growth long before it overflows.
        if !tail.is_finite() || trace(&power).abs() > 1.01 * a.nrows() as f64 + 1e-8 * tail {
            break;
        }
        if tail <= accuracy {
            return Ok(Some(horizon));
        }
        if let Some(cost) = &mut cost {
            set_product(&mut spare, cost.as_ref(), power.as_ref());
            multiply_symmetric(cost, Accum::Add, power.transpose(), spare.as_ref());
        }
        horizon *= 2.0;
        if tail * tail <= accuracy {
            return Ok(Some(horizon));
        }
        set_product(&mut spare, power.as_ref(), power.as_ref());
        std::mem::swap(&mut power, &mut spare);
    }
    Ok(None)
}
