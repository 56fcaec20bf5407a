//! The exact flow of the Riccati differential equation. Stiffness costs only its logarithm.

use core_linalg::{check, progress};
use faer::Mat;

use crate::riccati::Error;
use crate::riccati::flow::{Doubling, Flow};
use crate::riccati::matrix::precision::{Precision, rounded, sum, symmetrized};
use crate::riccati::matrix::{self, Square};
use crate::riccati::modes::eigenvalues;

/// The relative rounding that doubling may cause. That grows with the square of the flow's gain, so
/// a steeper flow is repeated instead.
const ROUNDING: f64 = 1e4 * f64::EPSILON;

/// The most repeats in one interval. Any more must find the cost already stationary.
const MOST_REPEATS: usize = 1 << 16;

/// The relative change in a repeat that counts as stationary.
const STATIONARY: f64 = 1e-12;

/// The flow over one interval, as a shorter flow and a number of repeats.
pub struct Leap<T> {
    pub interval: f64,
    flow: Flow<Mat<T>>,
    repeats: usize,
    /// Whether the cost is sure to stay bounded below.
    convex: bool,
}

/// Whether the cost stays bounded below over the flow's horizon, ending in the cost `x`. The flow
/// itself would pass through infinity without a sign.
fn is_bounded<T: Precision>(flow: &Flow<Mat<T>>, x: &Mat<T>) -> Result<bool, Error> {
    let mut coupling = rounded(T::product(flow.g.as_ref(), x.as_ref()).as_ref());
    matrix::shift(&mut coupling, 1.0);
    Ok(eigenvalues(coupling.as_ref())?.iter().all(|mode| mode.re > 0.0))
}

impl<T: Precision> Leap<T>
where
    Mat<T>: Square,
{
    /// The flow of the equation with these coefficients, up to point `index` of the horizon.
    pub fn new(
        coefficients: &Flow<Mat<T>>,
        interval: f64,
        convex: bool,
        index: usize,
    ) -> Result<Self, Error> {
        let (n, hamiltonian) = (coefficients.a.nrows(), coefficients.hamiltonian());
        let length = 2.0 * interval * hamiltonian.norm();
        let mut repeats = length.log2().ceil().max(0.0).exp2();
        if !(length + repeats).is_finite() {
            return Err(Error::Overflow);
        }
        let transition = T::exponential(hamiltonian.as_ref(), interval / repeats)?;
        let (_, upper, lower, last) = transition.as_ref().split_at(n, n);
        let mut a = Mat::from_fn(n, n, |i, j| last[(j, i)]);
        T::invert(&mut a)?;
        let (g, h) =
            (symmetrized(upper, a.transpose(), -1.0), symmetrized(a.transpose(), lower, -1.0));
        let mut flow = Flow { a, g, h };
        let (mut workspace, steepest) = (flow.workspace(), (ROUNDING / T::ROUNDING).sqrt());
        while repeats > 1.0 && rounded(flow.a.as_ref()).norm_max() <= steepest {
            progress::report("doubling", 0, None)?;
            if !convex && !is_bounded(&flow, &flow.h)? {
                return Err(Error::NoMinimum { index });
            }
            repeats = match flow.double(&mut workspace)? {
                Doubling::Overflowed => return Err(Error::Overflow),
                Doubling::Settled if convex => 1.0,
                _ => repeats / 2.0,
            };
        }
        Ok(Self { interval, flow, repeats: repeats as usize, convex })
    }

    /// The cost at point `index`, from the cost `x` one interval later.
    pub fn back(&self, mut x: Mat<T>, index: usize) -> Result<Mat<T>, Error> {
        let (mut change, mut workspace) = (0.0, self.flow.workspace());
        for done in 0..self.repeats.min(MOST_REPEATS) {
            progress::report("Riccati flow", done, Some(self.repeats))?;
            if !self.convex && !is_bounded(&self.flow, &x)? {
                return Err(Error::NoMinimum { index });
            }
            let image = self.flow.apply(&x, &mut workspace)?;
            (change, x) = (sum(x.as_ref(), -1.0, image.as_ref()).norm(), image);
            match change {
                0.0 => break,
                _ if change.is_nan() => return Err(Error::Overflow),
                _ => {}
            }
        }
        let reached = self.repeats <= MOST_REPEATS || change <= STATIONARY * x.norm();
        let requirement = "shorter, or the plant's growing modes weighted in Q";
        check::range("an interval of times", self.interval, reached, requirement)?;
        Ok(x)
    }
}
