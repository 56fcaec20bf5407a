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

/// How far the repaired method ends from `sin Σx`, in two states.
fn error(nodes: usize) -> Result<f64, Error> {
    let settings = Splitting { method: Method::Repaired, ..Splitting::default() };
    let exact = |k: usize| (2.0 * (k / nodes + k % nodes) as f64 / (nodes - 1) as f64 - 2.0).sin();
    let values = settings.solve(&spiral(2, nodes)?)?.values;
    // Paths from the corners leave the box, where the scheme has no data.
    let is_inner =
        |k: &usize| [k / nodes, k % nodes].iter().all(|i| i.abs_diff(nodes / 2) < nodes / 4);
    Ok(largest((0..nodes * nodes).filter(is_inner).map(|k| (values[k] - exact(k)).abs())))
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
        let bound = bounds(&equation, Method::Printed, 20);
        let bound = bound[19] / bound[0];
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
    .at_least(
        "least growth of the printed method's error bound in 20 iterations",
        smallest(printed),
        1e3,
    )
    .between(
        "order of its error from the exact solution",
        (error(33)? / error(65)?).log2(),
        0.8,
        1.2,
    )
    .at_most("most iterations of the repaired method", largest(counts), 250.0)
    .table(
        &["grid", "printed: growth of the bound", "repaired: iterations", "sequential: iterations"],
        rows,
    )
    .plot(plot))
}
