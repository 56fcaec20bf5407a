//! The minimiser as a formula, where the Hamiltonian is quadratic in the controls.

use core_linalg::dense::Cholesky;
use core_linalg::trace::{self, Expr, Function, TraceError};
use faer::Mat;

/// The least point of `slope · a + curvature · a² / 2` from `low` to `high`.
fn parabola(slope: Expr, curvature: Expr, low: f64, high: f64) -> Option<Expr> {
    // Written so that NaN passes through, which `min` and `max` would hide.
    let clamp = |mut a: Expr| {
        if low.is_finite() {
            a = a.lt(low).select(low, a);
        }
        if high.is_finite() {
            a = a.gt(high).select(high, a);
        }
        a
    };
    let end = || (slope + curvature * (0.5 * (low + high))).gt(0.0).select(low, high);
    match (curvature.as_constant(), low.is_finite(), high.is_finite()) {
        (Some(curvature), ..) if curvature > 0.0 => Some(clamp(slope * (-1.0 / curvature))),
        (Some(_), true, true) => Some(end()),
        (None, true, true) => Some(curvature.gt(0.0).select(clamp(-slope / curvature), end())),
        // Dividing by the root twice gives NaN for a negative curvature, which has no minimum.
        (None, false, false) => Some(-slope / curvature.sqrt() / curvature.sqrt()),
        _ => None,
    }
}

/// `−curvature⁻¹ slope`, for a constant positive definite curvature.
fn coupled(slope: &[Expr], curvature: &[Expr]) -> Option<Vec<Expr>> {
    let m = slope.len();
    let entries: Vec<f64> = curvature.iter().map(|r| r.as_constant()).collect::<Option<_>>()?;
    let factor = Cholesky::new(Mat::from_fn(m, m, |i, j| entries[i * m + j])).ok()?;
    let inverse = factor.solve(Mat::identity(m, m).as_ref());
    Some((0..m).map(|j| -trace::dot(inverse.col_as_slice(j), slope)).collect())
}

/// The formula from state and costate to control, if there is one. `expansion` is the Hamiltonian's,
/// which must be quadratic in the controls.
pub(super) fn derive(
    expansion: &Function,
    low: &[f64],
    high: &[f64],
) -> Result<Option<Function>, TraceError> {
    let (sizes, m) = ([0, 2].map(|k| expansion.arguments()[k]), low.len());
    let mut exists = false;
    let formula = Function::trace(sizes, |[x, costate]| {
        let at_zero = expansion.call(&[x, &vec![Expr::from(0.0); m], costate]);
        let (slope, curvature) = at_zero[1..].split_at(m);
        let uncoupled =
            (0..m * m).all(|k| k / m == k % m || curvature[k].as_constant() == Some(0.0));
        let controls = if uncoupled {
            (0..m).map(|j| parabola(slope[j], curvature[j * m + j], low[j], high[j])).collect()
        } else if low.iter().chain(high).all(|bound| bound.is_infinite()) {
            coupled(slope, curvature)
        } else {
            None
        };
        exists = controls.is_some();
        controls.unwrap_or_else(|| slope.into())
    })?;
    Ok(exists.then_some(formula))
}
