use anyhow::Result;
use faer::{Mat, mat};
use hjb_deterministic::riccati::{Iteration, Regulator};

use super::families::{Plant, STATES, curve, steps};
use crate::reproduce::{Claim, Finding, Plot, largest};

pub const CLAIM: Claim = Claim {
    section: "7.5",
    claim: "A shifted 7.29 and policy iteration 6.6 reach the solution with a small discount too",
    paper: "Iteration 7.29 is offered as the way to find P, and section 8 takes vanishing steps as convergence.",
    correction: Some(
        "Below the threshold, the steps of 7.29 can vanish at a root that is neither symmetric nor \
         stabilising. Adding τP to both sides, with τ the threshold, makes the right root attract at any discount.",
    ),
    experiment,
};

fn experiment() -> Result<Finding> {
    let (a, b) = (mat![[0.0, 1.0], [0.0, -3.0]], mat![[0.0], [1.0]]);
    let (m, n, zero) = (Mat::identity(2, 2), Mat::identity(1, 1), Mat::zeros(2, 2));
    let regulator = Regulator::continuous(a.as_ref(), b.as_ref(), m.as_ref(), n.as_ref())?
        .with_discount_rate(1.0)?;
    let solution = regulator.solve()?.x;
    let errors = |mut iteration: Iteration| -> Result<Vec<f64>> {
        (0..150)
            .map(|_| Ok(iteration.step().map(|_| (iteration.current() - &solution).norm_l2())?))
            .collect()
    };
    let as_printed = Iteration::fixed_point(&regulator, zero.as_ref())?;
    let last_step = steps(as_printed.clone(), 500)?[499];
    let printed = errors(as_printed)?;
    let shifted = errors(Iteration::shifted(&regulator, zero.as_ref(), None)?)?;
    let newton = errors(Iteration::newton_kleinman(&regulator, zero.subrows(0, 1))?)?;

    let large = (0..4).map(|seed| {
        let (plant, zero) = (Plant::convex(seed)?, Mat::zeros(STATES, STATES));
        let regulator = plant.regulator(1.0)?;
        let limit = Iteration::shifted(&regulator, zero.as_ref(), None)?.solve(1e-12, 20_000)?.x;
        Ok((&limit - regulator.solve()?.x).norm_l2() / limit.norm_l2())
    });
    let large = largest(large.collect::<Result<Vec<_>>>()?);
    Ok(Finding::new(
        "A = [[0, 1], [0, −3]], B = (0, 1), M = I and N = α = 1, from P = 0; then the four plants of \
         Figure 1's kind, on which 7.29 does not converge.",
    )
    .at_most("size of step 500 as printed", last_step, 1e-12)
    .at_least("its distance from the solution, over that of its start", printed[149] / solution.norm_l2(), 5.0)
    .at_most("distance after 150 shifted steps", shifted[149], 1e-7)
    .at_most("distance after 5 steps of policy iteration", newton[4], 1e-12)
    .at_most("relative error of the shifted form at 30 states", large, 1e-9)
    .plot(
        Plot::new("Three iterations below the threshold", "step", "distance from P")
            .log_y()
            .line("7.29 as printed", curve(&printed))
            .line("7.29 shifted", curve(&shifted))
            .line("policy iteration 6.6", curve(&newton[..5])),
    ))
}
