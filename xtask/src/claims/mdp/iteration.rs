use mdp::{Bellman, Method, Solver};

use super::{DISCOUNT, STATES, distance, queue, resolvent};
use crate::reproduce::{Claim, Finding, Plot, largest, smallest};

pub const VALUES: Claim = Claim {
    section: "2.4",
    claim: "Value iteration rises from zero to the value function, through the values of k periods",
    paper: "With costs that are not negative, 2.19 converges monotonically, and its iterate is 2.21.",
    correction: None,
    experiment: values,
};

fn values() -> anyhow::Result<Finding> {
    const PERIODS: usize = 200;
    let model = queue()?;
    let (bellman, optimum) = (
        Bellman::new(&model, DISCOUNT)?,
        resolvent(&model.chain(&model.solve(DISCOUNT)?.policy)?)?,
    );
    let mut iterates = vec![vec![0.0; STATES]];
    for k in 0..PERIODS {
        iterates.push(bellman.apply(&iterates[k])?.values);
    }
    let rises =
        iterates.windows(2).flat_map(|two| two[0].iter().zip(&two[1]).map(|(old, new)| new - old));
    let errors: Vec<f64> = iterates.iter().map(|iterate| distance(iterate, &optimum)).collect();

    // The plan's cost is summed forward, over the distribution of the state.
    let plan = model.solve_horizon(30, DISCOUNT, None)?;
    let (mut shares, mut cost) = (vec![1.0 / STATES as f64; STATES], 0.0);
    for (period, policy) in (0..).zip(plan.policy.chunks(STATES)) {
        let chain = model.chain(policy)?;
        cost += DISCOUNT.powi(period) * core_linalg::simd::dot(&shares, chain.payoffs());
        let ((offsets, next, probabilities), before) =
            (chain.transitions(), std::mem::replace(&mut shares, vec![0.0; STATES]));
        for (state, share) in before.iter().enumerate() {
            (offsets[state] as usize..offsets[state + 1] as usize)
                .for_each(|k| shares[next[k] as usize] += share * probabilities[k]);
        }
    }
    let plot = Plot::new("Value iteration", "iteration", "largest error")
        .log_y()
        .line("error", (0..).map(f64::from).zip(errors.clone()));
    Ok(Finding::new("A queue of 40 states and three speeds of service, with α = 0.95.")
        .at_least("the least rise of any value", smallest(rises), 0.0)
        .at_most(
            "the largest ratio of successive errors",
            largest(errors.windows(2).map(|two| two[1] / two[0])),
            DISCOUNT,
        )
        .at_most(
            "distance of the mean of iterate 30 from the cost of the best 30-period plan",
            (iterates[30].iter().sum::<f64>() / STATES as f64 - cost).abs(),
            1e-11,
        )
        .at_most(
            "distance of that plan's own values from iterate 30",
            distance(&plan.values[..STATES], &iterates[30]),
            1e-11,
        )
        .plot(plot))
}

pub const POLICIES: Claim = Claim {
    section: "2.4",
    claim: "Policy iteration improves at each step and ends, at the values that 2.18 and 2.19 reach",
    paper: "Policy iteration (2.22), from the policy of least immediate cost, solves the Bellman equation.",
    correction: None,
    experiment: policies,
};

fn policies() -> anyhow::Result<Finding> {
    let model = queue()?;
    let bellman = Bellman::new(&model, DISCOUNT)?;
    let (mut policy, mut iterates) = (bellman.apply(&[0.0; STATES])?.policy, vec![]);
    let optimum = loop {
        let values = resolvent(&model.chain(&policy)?)?;
        let improved = bellman.apply(&values)?.policy;
        iterates.push(values.clone());
        if std::mem::replace(&mut policy, improved) == policy || iterates.len() > 50 {
            break values;
        }
    };
    let rises =
        iterates.windows(2).flat_map(|two| two[0].iter().zip(&two[1]).map(|(old, new)| new - old));
    let (mut rows, mut excess, mut bounds) = (vec![], vec![], vec![]);
    for (name, method) in [
        ("value iteration", Method::ValueIteration),
        ("Q-iteration", Method::QIteration),
        ("policy iteration", Method::PolicyIteration),
        ("modified policy iteration", Method::ModifiedPolicyIteration { sweeps: 20 }),
        ("the default", Method::Auto),
    ] {
        let found = Solver { method, ..Solver::default() }.solve(&model, DISCOUNT)?;
        bounds.push(found.error_bound / largest(optimum.iter().copied()));
        excess.push(distance(&found.values, &optimum) - found.error_bound);
        rows.push(vec![
            name.into(),
            found.sweeps.to_string(),
            crate::reproduce::figure(found.error_bound),
        ]);
    }
    Ok(Finding::new("The same queue, with each policy evaluated by a dense LU solve.")
        .at_most("the largest rise of any cost", largest(rises), 1e-12)
        .at_most("policies until it ends", iterates.len() as f64, 10.0)
        .at_most("any method's error beyond its own bound", largest(excess), 1e-12)
        .at_most("the loosest of those bounds, over the largest value", largest(bounds), 1e-6)
        .table(&["method", "Bellman sweeps", "bound"], rows))
}
