use faer::Mat;
use mdp::{Norm, ResidualFit};

use super::{DISCOUNT, STATES, chain, distance};
use crate::reproduce::{Claim, Finding, figure, largest};

pub const CLAIM: Claim = Claim {
    section: "2.3",
    claim: "A parametric fit errs by at most its largest residual over 1 − α, which the minimax fit makes least",
    paper: "The weights of 2.7 minimise a quadratic functional, the squared sup-norm of the residual.",
    correction: Some(
        "A squared sup-norm is not quadratic. Least squares is, and has another minimiser; both are offered.",
    ),
    experiment,
};

fn experiment() -> anyhow::Result<Finding> {
    let (chain, exact) = chain()?;
    let (mut rows, mut tightness, mut gains, mut last) = (vec![], vec![], vec![], f64::NAN);
    for degree in [1, 2, 4, 8, 16] {
        let angle = |state: usize| (2.0 * state as f64 / (STATES - 1) as f64 - 1.0).acos();
        let features = Mat::from_fn(STATES, degree + 1, |state, k| (k as f64 * angle(state)).cos());
        let mut bounds = vec![];
        for (name, norm) in [("least squares", Norm::LeastSquares), ("minimax", Norm::Minimax)] {
            let fit = ResidualFit { norm, ..ResidualFit::default() }.fit_chain(
                &chain,
                DISCOUNT,
                features.as_ref(),
            )?;
            last = distance(&fit.values, &exact);
            rows.push(vec![degree.to_string(), name.into(), figure(last), figure(fit.error_bound)]);
            tightness.push(last / fit.error_bound);
            bounds.push(fit.error_bound);
        }
        gains.push(bounds[1] / bounds[0]);
    }
    Ok(Finding::new("Chebyshev polynomials on a queue of 40 states, with α = 0.95.")
        .at_most("error over its bound", largest(tightness), 1.0)
        .at_most("the minimax bound over that of least squares", largest(gains), 0.99)
        .at_most("error at degree 16", last, 1e-3)
        .table(&["degree", "norm", "error", "bound"], rows))
}
