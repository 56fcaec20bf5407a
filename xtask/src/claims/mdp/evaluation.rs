use super::{DISCOUNT, chain, distance};
use crate::reproduce::{Claim, Finding, Plot, largest};

pub const CLAIM: Claim = Claim {
    section: "2.2",
    claim: "The fixed point 2.4, the resolvent 2.5 and the series 2.6 are one function",
    paper: "A chain's discounted sum solves u = f + αΦu, and is the sum of the powers of αΦ on f.",
    correction: None,
    experiment,
};

fn experiment() -> anyhow::Result<Finding> {
    let (chain, resolvent) = chain()?;
    let solved = chain.evaluate(DISCOUNT)?;
    let bound = |terms: f64| {
        DISCOUNT.powf(terms) * largest(chain.payoffs().iter().copied()) / (1.0 - DISCOUNT)
    };
    let error =
        |terms: usize| Ok((terms as f64, distance(&chain.series(DISCOUNT, terms)?, &resolvent)));
    let errors = (0..=400).step_by(20).map(error).collect::<anyhow::Result<Vec<_>>>()?;
    let step = |later: Vec<f64>, _| chain.expectation(&later);
    let later = (0..20).try_fold(resolvent.clone(), step)?;
    let head: Vec<f64> =
        resolvent.iter().zip(later).map(|(all, later)| all - DISCOUNT.powi(20) * later).collect();
    let plot = Plot::new("Error of the partial sums", "terms", "largest error")
        .log_y()
        .line("measured", errors.clone())
        .dashed("αⁿ‖f‖/(1 − α)", errors.iter().map(|&(terms, _)| (terms, bound(terms))));
    Ok(Finding::new("A queue of 40 states with α = 0.95, against a dense LU solve.")
        .at_most(
            "distance of the solver's fixed point from the resolvent",
            distance(&solved.values, &resolvent),
            solved.error_bound + 1e-12,
        )
        .at_most(
            "that bound, over the largest value",
            solved.error_bound / largest(resolvent.iter().copied()),
            1e-6,
        )
        .at_most(
            "error of the partial sums over its bound",
            largest(errors.iter().map(|&(terms, error)| error / bound(terms))),
            1.0,
        )
        .at_most(
            "distance of twenty terms from u − (αΦ)²⁰u",
            distance(&chain.series(DISCOUNT, 20)?, &head),
            1e-10,
        )
        .plot(plot))
}
