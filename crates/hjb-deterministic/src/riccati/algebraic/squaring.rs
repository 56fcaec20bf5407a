//! Lyapunov and Sylvester equations of stable systems, by Smith's squaring. Convergence proves stability.

use core_linalg::dense::multiply;
use core_linalg::progress::{self, Cancelled};
use faer::{Accum, Mat, MatRef};

use crate::riccati::Time;
use crate::riccati::flow::middle_rate;
use crate::riccati::matrix::{self, invert, multiply_symmetric, set_product};

/// A mode that needs more doublings than this to decay is on the boundary, up to rounding.
pub const MOST_DOUBLINGS: usize = 50;

/// A system that takes longer than this to decay, in units of its own time, may make the equation
/// singular. Its Schur form shows whether it does.
const SLOW: f64 = 1e11;

/// Squaring loses digits to a system whose paths swell before they decay. This is the most by which
/// that may raise the solution.
const SWELLING: f64 = 1e3;

/// Whether the sum `x` of the cost `q` can be trusted, for a system of this `rate` that took a time `decay`.
pub fn is_trusted(decay: f64, rate: f64, x: &Mat<f64>, q: &Mat<f64>) -> bool {
    decay * rate <= SLOW && matrix::norm(x) <= SWELLING * decay * matrix::norm(q)
}

fn trace(a: &Mat<f64>) -> f64 {
    a.diagonal().column_vector().iter().sum()
}

/// A system in discrete time, or a continuous one's Cayley transform, raised to a power of two.
struct Power {
    matrix: Mat<f64>,
    spare: Mat<f64>,
}

impl Power {
    fn new(matrix: Mat<f64>) -> Self {
        Self { spare: Mat::zeros(matrix.nrows(), matrix.nrows()), matrix }
    }

    /// Its squared norm, unless it is seen to grow.
    fn size(&self) -> Option<f64> {
        let size = matrix::norm(&self.matrix).powi(2);
        // The trace is the sum of the modes, and shows most growth long before it overflows.
        let grows = trace(&self.matrix).abs() > 1.01 * self.matrix.nrows() as f64 + 1e-8 * size;
        (size.is_finite() && !grows).then_some(size)
    }

    fn square(&mut self) {
        set_product(&mut self.spare, self.matrix.as_ref(), self.matrix.as_ref());
        std::mem::swap(&mut self.matrix, &mut self.spare);
    }
}

/// Replaces `cost` by its integral, or sum, along the paths of `a`, to the relative `accuracy`.
///
/// Returns the time in which the paths decayed, to within a factor of two, or `None` if `a` is not
/// stable. Without a cost it only tests that.
pub fn sum_series(
    time: Time,
    a: MatRef<f64>,
    cost: Option<&mut Mat<f64>>,
    accuracy: f64,
) -> Result<Option<f64>, Cancelled> {
    sum_between(time, [a], cost, accuracy)
}

/// The same for `Lᵀ cost R`, where `L` and `R` follow the first and the last of one or two systems.
/// With one system, the cost must be symmetric.
pub fn sum_between<const N: usize>(
    time: Time,
    systems: [MatRef<f64>; N],
    mut cost: Option<&mut Mat<f64>>,
    accuracy: f64,
) -> Result<Option<f64>, Cancelled> {
    let (mut powers, mut horizon) = (systems.map(|a| Power::new(a.to_owned())), 1.0);
    let mut half = cost.as_ref().map_or(Mat::new(), |cost| Mat::zeros(cost.nrows(), cost.ncols()));
    let mut transform = |cost: &mut Mat<f64>, accum, powers: &[Power; N]| {
        let left = powers[0].matrix.transpose();
        set_product(&mut half, cost.as_ref(), powers[N - 1].matrix.as_ref());
        match N {
            1 => multiply_symmetric(cost, accum, left, half.as_ref()),
            _ => multiply(cost.as_mut(), accum, left, half.as_ref(), 1.0),
        }
    };
    if time == Time::Continuous {
        let mut rates = [0.0; N];
        for (Power { matrix, .. }, rate) in powers.iter().zip(&mut rates) {
            let middle = if trace(matrix) > 0.0 { None } else { middle_rate(matrix)? };
            let Some((_, middle)) = middle else { return Ok(None) };
            *rate = middle;
        }
        let gamma = rates[0] * (rates[N - 1] / rates[0]).sqrt();
        for Power { matrix, .. } in &mut powers {
            matrix::shift(matrix, -gamma);
            invert(matrix)?;
            *matrix *= 2.0 * gamma;
        }
        if let Some(cost) = &mut cost {
            transform(cost, Accum::Replace, &powers);
            **cost *= 0.5 / gamma;
        }
        powers.iter_mut().for_each(|power| matrix::shift(&mut power.matrix, 1.0));
        horizon = 2.0 / gamma;
    }
    progress::report("squaring", 0, None)?;
    for _ in 0..=MOST_DOUBLINGS {
        matrix::pause(systems[0].nrows().max(systems[N - 1].nrows()))?;
        let tail = powers.iter().try_fold(0f64, |most, power| Some(most.max(power.size()?)));
        let Some(tail) = tail else { break };
        if tail <= accuracy {
            return Ok(Some(horizon));
        }
        if let Some(cost) = &mut cost {
            transform(cost, Accum::Add, &powers);
        }
        horizon *= 2.0;
        if tail * tail <= accuracy {
            return Ok(Some(horizon));
        }
        powers.iter_mut().for_each(Power::square);
    }
    Ok(None)
}
