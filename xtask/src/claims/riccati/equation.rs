use anyhow::Result;
use core_linalg::dense::product;

use super::families::Plant;
use crate::reproduce::{Claim, Finding};

pub const CLAIM: Claim = Claim {
    section: "7.5",
    claim: "With a linear plant and a quadratic cost, the value's gradient is Px, and P solves a Riccati equation",
    paper: "P solves equation 7.26, whose last term is printed as PBN⁻¹B*.",
    correction: Some(
        "The last term is PBN⁻¹B*P, which makes 7.26 the usual Riccati equation for A − (α/2)I.",
    ),
    experiment,
};

fn experiment() -> Result<Finding> {
    let (plant, alpha) = (Plant::convex(0)?, 1.0);
    let regulator = plant.regulator(alpha)?;
    let p = regulator.solve()?.x;
    let drift = product(p.as_ref(), plant.a.as_ref());
    let linear = &plant.m + &drift + drift.transpose() - &p * alpha;
    let printed = product(product(p.as_ref(), plant.b.as_ref()).as_ref(), plant.b.transpose());
    let corrected = product(printed.as_ref(), p.as_ref());
    let [printed, corrected] =
        [printed, corrected].map(|last| (&linear - last).norm_l2() / linear.norm_l2());
    let long_run = regulator.over_times(&[0.0, 100.0], (&p * 0.0).as_ref())?;
    Ok(Finding::new(
        "The default solver's P, on a plant of 30 states and 10 inputs with α = 1, is put into both \
         forms of the equation, and compared with the optimal cost over a long finite horizon.",
    )
    .at_most("relative residual of the corrected equation", corrected, 1e-12)
    .at_least("relative residual of the printed equation", printed, 0.1)
    .at_most("relative distance from the cost over 100 units of time", (&long_run.x[0] - &p).norm_l2() / p.norm_l2(), 1e-9))
}
