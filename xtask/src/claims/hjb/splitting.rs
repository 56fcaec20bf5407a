use hjb_deterministic::splitting::{Method, Splitting, SplittingSteps, Transport};
use hjb_deterministic::{Error, Region};

use crate::reproduce::{Claim, Finding, Plot, figure, largest, smallest};

pub const CLAIM: Claim = Claim {
    section: "6.2",
    claim: "Splitting solves the linear equation by independent line solves, once it is repaired",
    paper: "Equation 6.13 is solved by averaging one-dimensional solves along each axis (6.14, 6.15), \
            which can run in parallel.",
    correction: Some(
        "As printed the iteration diverges once the discount rate is below about |G|/h. Keeping the \
         other directions' upwind diagonal on the left gives the same fixed point, and a contraction.",
    ),
    experiment,
};

/// A spiral sink `G`, and the source for which the solution is `sin Σx`.
fn spiral(states: usize, nodes: usize) -> Result<Transport, Error> {
    let region = Region::between(&vec![-1.0; states], &vec![1.0; states])?;
    let at = |x: &[f64], g: &mut [f64]| {
        let beside = |i: usize| x.get(i).copied().unwrap_or(0.0);
        (0..states).for_each(|i| g[i] = -x[i] + 2.0 * (beside(i + 1) - beside(i.wrapping_sub(1))));
        let sum: f64 = x.iter().sum();
        sum.sin() - sum.cos() * g.iter().sum::<f64>()
    };
    Ok(Transport::from_fn(&region, &vec![nodes; states], 1.0, at)?)
}

fn bounds(equation: &Transport, method: Method, count: usize) -> Vec<f64> {
    let mut steps = SplittingSteps::new(equation, method);
    (0..count).map(|_| steps.step().error_bound).collect()
}

fn experiment() -> anyhow::Result<Finding> {
    let (mut rows, mut printed, mut counts) = (Vec::new(), Vec::new(), Vec::new());
    for (states, nodes) in [(2, 65), (3, 17), (4, 9)] {
        let equation = spiral(states, nodes)?;
        let iterations = |method| {
            Splitting { method, ..Splitting::default() }.solve(&equation).map(|s| s.iterations)
        };
        let (repaired, sequential) =
            (iterations(Method::Repaired)?, iterations(Method::Sequential)?);
        let bound = bounds(&equation, Method::Printed, 20)[19];
        rows.push(vec![
            format!("{nodes}^{states}"),
            figure(bound),
            repaired.to_string(),
            sequential.to_string(),
        ]);
        printed.push(bound);
        counts.push(repaired as f64);
    }
    let (equation, mut plot) =
        (spiral(2, 65)?, Plot::new("On 65 by 65 nodes", "iteration", "error bound").log_y());
    for (name, method, count) in [
        ("printed", Method::Printed, 8),
        ("repaired", Method::Repaired, 100),
        ("sequential", Method::Sequential, 50),
    ] {
        plot = plot.line(name, (1..).map(f64::from).zip(bounds(&equation, method, count)));
    }
    Ok(Finding::new(
        "A spiral flow at α = 1, with upwind differences, solved to a relative error of 1e-8.",
    )
    .at_least("least error bound of the printed method after 20 iterations", smallest(printed), 1e3)
    .at_most("most iterations of the repaired method", largest(counts), 250.0)
    .table(
        &["grid", "printed: bound after 20", "repaired: iterations", "sequential: iterations"],
        rows,
    )
    .plot(plot))
}
