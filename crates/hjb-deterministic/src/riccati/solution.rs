//! The answer to an infinite-horizon problem.

use faer::{Mat, MatRef, c64};

use super::Error;
use super::matrix::Units;
use crate::riccati::modes::eigenvalues;

/// The stabilising solution of an algebraic Riccati equation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution {
    /// The symmetric matrix `X`.
    pub x: Mat<f64>,
    /// `K`, in the optimal law `u = −K x`.
    pub gain: Mat<f64>,
    /// `E⁻¹(A − BK)`: the plant under that law.
    pub closed_loop: Mat<f64>,
    /// The Frobenius norm of the equation's residual over the sum of its terms' norms, once the
    /// plant is multiplied by `E⁻¹`. It is the larger of that ratio in the caller's units and in
    /// balanced ones, where small states count as much as large.
    pub residual: f64,
}

impl Solution {
    /// The closed loop's eigenvalues, by real and then by imaginary part. They cost about as much
    /// as the solution did.
    pub fn poles(&self) -> Result<Vec<c64>, Error> {
        poles(self.closed_loop.as_ref())
    }
}

pub(super) fn poles(a: MatRef<f64>) -> Result<Vec<c64>, Error> {
    let mut poles = eigenvalues(Units::of(a).dynamics(a.to_owned()).as_ref())?;
    poles.sort_by(|p, q| p.re.total_cmp(&q.re).then(p.im.total_cmp(&q.im)));
    Ok(poles)
}
