//! Collocation at three Radau points: of order five, and stable however stiff the plant is.
//!
//! Within an interval of length one, the state is the cubic through its start and the points, and
//! the control is the parabola through the points.

use std::iter::Sum;
use std::ops::{Div, Mul, Sub};

pub const POINTS: usize = 3;

/// `(4 ∓ √6) / 10`, and the interval's end.
pub const PLACES: [f64; POINTS] = [0.155_051_025_721_682_2, 0.644_948_974_278_317_8, 1.0];

/// The start, and the points.
pub const KNOTS: [f64; POINTS + 1] = [0.0, PLACES[0], PLACES[1], PLACES[2]];

/// A number, or a symbol for one.
pub trait Place:
    Copy + From<f64> + Sum + Mul<Output = Self> + Sub<f64, Output = Self> + Div<f64, Output = Self>
{
}

impl Place for f64 {}
impl Place for core_linalg::trace::Expr {}

/// The product of the factors of Lagrange's polynomial for knot `i`, but that of knot `skipped`.
fn factors<T: Place>(knots: &[f64], [i, skipped]: [usize; 2], place: T) -> T {
    let others = (0..knots.len()).filter(|&j| j != i && j != skipped);
    others.fold(T::from(1.0), |product, j| product * ((place - knots[j]) / (knots[i] - knots[j])))
}

/// The weights that give, from values at `knots`, their polynomial's value at `place`.
pub fn values<const N: usize, T: Place>(knots: [f64; N], place: T) -> [T; N] {
    std::array::from_fn(|i| factors(&knots, [i, i], place))
}

/// The weights that give the state's slope at `place`, from its values at the [`KNOTS`].
pub fn slopes<T: Place>(place: T) -> [T; POINTS + 1] {
    std::array::from_fn(|i| {
        let others = (0..=POINTS).filter(|&j| j != i);
        others.map(|j| factors(&KNOTS, [i, j], place) / (KNOTS[i] - KNOTS[j])).sum()
    })
}

/// The weights that give the integral up to `place`, from values at the points.
pub fn integrals(place: f64) -> [f64; POINTS] {
    // Simpson's rule is exact for a parabola.
    let [a, b, c] = [0.0, 0.5 * place, place].map(|at| values(PLACES, at));
    std::array::from_fn(|i| place * (a[i] + 4.0 * b[i] + c[i]) / 6.0)
}
