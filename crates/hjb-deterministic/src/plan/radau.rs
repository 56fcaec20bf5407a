//! Collocation at three Radau points: of order five, and stable however stiff the plant is.
//!
//! Within an interval of length one, the state is the cubic through its start and the points, and
//! the control is the parabola through the points.

pub const POINTS: usize = 3;

/// `(4 ∓ √6) / 10`, and the interval's end.
pub const PLACES: [f64; POINTS] = [0.155_051_025_721_682_2, 0.644_948_974_278_317_8, 1.0];

/// The start, and the points.
pub const KNOTS: [f64; POINTS + 1] = [0.0, PLACES[0], PLACES[1], PLACES[2]];

/// The weights that give, from values at `knots`, their polynomial's value at `place`.
pub fn values<const N: usize>(knots: [f64; N], place: f64) -> [f64; N] {
    std::array::from_fn(|i| {
        (0..N).filter(|&j| j != i).map(|j| (place - knots[j]) / (knots[i] - knots[j])).product()
    })
}

/// The weights that give the state's slope at `place`, from its values at the [`KNOTS`].
pub fn slopes(place: f64) -> [f64; POINTS + 1] {
    std::array::from_fn(|i| {
        let others = || (0..=POINTS).filter(move |&j| j != i);
        let without = |k| others().filter(|&j| j != k).map(|j| place - KNOTS[j]).product::<f64>();
        others().map(without).sum::<f64>() / others().map(|j| KNOTS[i] - KNOTS[j]).product::<f64>()
    })
}

/// The weights that give the integral up to `place`, from values at the points.
pub fn integrals(place: f64) -> [f64; POINTS] {
    // Simpson's rule is exact for a parabola.
    let [a, b, c] = [0.0, 0.5 * place, place].map(|at| values(PLACES, at));
    std::array::from_fn(|i| place * (a[i] + 4.0 * b[i] + c[i]) / 6.0)
}
