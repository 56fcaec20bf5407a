//! A line search for the weak Wolfe conditions, which also copes with kinks.

use crate::simd::{axpy, dot};

/// The constants of the two conditions: on the value, and on the slope.
const SUFFICIENT_DECREASE: f64 = 1e-4;
const SUFFICIENT_FLATTENING: f64 = 0.9;

const MAX_TRIALS: usize = 30;

/// The factor by which a step grows until one is too long.
const EXPANSION: f64 = 4.0;

/// After a step that is too long, the next lies between these shares of the bracket.
const LEAST_SHARE: f64 = 0.1;
const MOST_SHARE: f64 = 0.5;

pub type Objective<'a, E> = &'a mut dyn FnMut(&[f64], &mut [f64]) -> Result<f64, E>;

/// The objective at a point.
#[derive(Clone, Debug)]
pub struct Sample {
    pub point: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
}

/// A point along `direction` with a lower value than `from`, if one is found.
pub fn search<E>(
    objective: Objective<E>,
    from: &Sample,
    direction: &[f64],
) -> Result<Option<Sample>, E> {
    let slope = dot(&from.gradient, direction);
    if !(slope < 0.0 && slope.is_finite() && from.value.is_finite()) {
        return Ok(None);
    }
    // The longest length known to be too short, with its value and slope, and the shortest too long.
    let (mut low, mut low_value, mut low_slope) = (0.0, from.value, slope);
    let mut high = f64::INFINITY;
    let mut length = 1.0;
    let mut best = None;
    for _ in 0..MAX_TRIALS {
        let mut point = from.point.clone();
        axpy(&mut point, length, direction);
        let mut gradient = vec![0.0; point.len()];
        let value = objective(&point, &mut gradient)?;
        let new_slope = dot(&gradient, direction);
        let enough = value <= from.value + SUFFICIENT_DECREASE * length * slope;
        if enough && value < low_value && value.is_finite() && new_slope.is_finite() {
            best = Some(Sample { point, value, gradient });
            if new_slope >= SUFFICIENT_FLATTENING * slope {
                break;
            }
            (low, low_value, low_slope) = (length, value, new_slope);
            length = if high.is_finite() { low.midpoint(high) } else { EXPANSION * low };
        } else {
            high = length;
            let gain = -low_slope * (high - low);
            if gain <= f64::EPSILON * low_value.abs() {
                break;
            }
            // The lowest point of the parabola through what is known, kept inside the bracket.
            let share = 0.5 * gain / (value - low_value + gain);
            let share = if share > LEAST_SHARE { share.min(MOST_SHARE) } else { LEAST_SHARE };
            length = low + (high - low) * share;
        }
    }
    Ok(best)
}
