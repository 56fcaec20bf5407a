//! Ranks give one process's answers, within their bounds.

use mdp::ranks::{Ranks, on_threads};
use mdp::trace::Expr;
use mdp::{Error, Method, Model, Objective, Sizes, Solver, Step};

use super::{Table, same};
use crate::support::{METHODS, distance, size, solver};

/// Even, uneven and empty shares.
const SHARES: [&[usize]; 4] = [&[1], &[1, 1], &[0, 5, 1], &[2, 0, 7, 3]];

/// What all ranks gather of a solution's values, policy and bound.
fn solved(model: &Model, solver: &Solver, discount: f64) -> (Vec<f64>, Vec<usize>, f64) {
    let found = solver.solve(model, discount).unwrap();
    (model.gather(&found.values).unwrap(), model.gather(&found.policy).unwrap(), found.error_bound)
}

/// The values are within their bound and the tolerance, and the policy earns them.
#[track_caller]
fn check(whole: &Model, discount: f64, (values, policy, bound): (Vec<f64>, Vec<usize>, f64)) {
    let truth = solver(Method::Auto, 1e-8).solve(whole, discount).unwrap();
    assert!(distance(&values, &truth.values) <= bound + truth.error_bound);
    assert!(bound <= 1e-6 * size(&values));
    for (found, truth) in values.iter().zip(&truth.values) {
        assert!((found - truth).abs() <= 1.02e-6 * truth.abs(), "{found} is not {truth}");
    }
    let earned = whole.chain(&policy).unwrap().evaluate(discount).unwrap();
    assert!(distance(&earned.values, &values) <= bound + earned.error_bound);
}

fn on_shares(table: &Table, solver: &Solver, discount: f64) {
    for weights in SHARES {
        let solve = |ranks: &Ranks| solved(&table.split(ranks, weights).unwrap(), solver, discount);
        check(&table.whole(), discount, same(on_threads(weights.len(), solve)));
    }
}

#[test]
fn every_method_solves_a_discounted_model() {
    for (seed, method) in (0..).zip(METHODS) {
        on_shares(&Table::random(seed, 50, [2, 20][seed as usize % 2]), &solver(method, 1e-6), 0.9);
    }
}

#[test]
fn slow_deterministic_and_merged_models_are_solved() {
    on_shares(&Table::queue(300), &Solver::default(), 0.9999);
    on_shares(&Table::random(1, 200, 1), &Solver::default(), 0.999);
    on_shares(&Table::maze(16), &Solver::default(), 0.999);
    let order = |s: usize, a: usize| {
        let row = (0..10).map(|demand| ((s + a).min(59).saturating_sub(demand), 0.1));
        (1.0 + (s as f64 - 30.0).abs() + 5.0 * f64::from(a > 0), row.collect())
    };
    on_shares(&Table::new(60, 64, order), &Solver::default(), 0.95);
}

#[test]
fn each_state_meets_the_tolerance_beside_a_penalty_on_another_rank() {
    let penalty = |state, cost| if state == 199 { 1e13 } else { cost };
    on_shares(&Table::queue(200).costing(penalty), &Solver::default(), 0.9);
    let shifted = Table::random(3, 40, 3).costing(|_, cost| cost + 1e9);
    on_shares(&shifted, &Solver::default(), 0.99);
    let policy = |ranks: &Ranks| {
        solved(&shifted.split(ranks, SHARES[3]).unwrap(), &Solver::default(), 0.99).1
    };
    assert_eq!(
        same(on_threads(4, policy)),
        Table::random(3, 40, 3).whole().solve(0.99).unwrap().policy
    );
}

#[test]
fn a_long_exchange_goes_in_rounds() {
    let states = 150_001;
    let mirror = Table::new(states, 1, |s, _| (s as f64, vec![(states - 1 - s, 1.0)]));
    on_threads(2, |ranks| {
        let model = Model::split_generated(ranks, mirror.clone(), Objective::Minimize).unwrap();
        let found = model.solve_horizon(2, 1.0, None).unwrap();
        assert!(found.values[..model.states()].iter().all(|&sum| sum == (states - 1) as f64));
    });
}

#[test]
fn a_total_with_costs_is_solved() {
    on_shares(&Table::maze(20), &Solver::default(), 1.0);
    let mut random = Table::random(5, 100, 3);
    random.0[0].clear();
    random.0[70].clear();
    on_shares(&random, &Solver::default(), 1.0);
}

/// All three criteria, on the models that `split` makes.
fn criteria(
    whole: &Model,
    size: usize,
    split: impl Fn(&Ranks) -> Result<Model<'static>, Error> + Sync,
) {
    let last: Vec<f64> = (0..whole.states()).map(|state| (state % 7) as f64).collect();
    let (discounted, average, horizon) = same(on_threads(size, |ranks| {
        let model = split(ranks).unwrap();
        let average = Solver::default().solve_average(&model).unwrap();
        let horizon = model.solve_horizon(4, 0.9, Some(&last[model.own_states()])).unwrap();
        (
            solved(&model, &Solver::default(), 0.9),
            (average.gain, average.error_bound, model.gather(&average.bias).unwrap()[0]),
            (model.gather(&horizon.values[..model.states()]).unwrap(), horizon.error_bound),
        )
    }));
    check(whole, 0.9, discounted);
    let truth = Solver::default().solve_average(whole).unwrap();
    assert!((average.0 - truth.gain).abs() <= average.1 + truth.error_bound);
    assert!(average.1 <= 1e-6 * truth.gain && average.2 == 0.0);
    let truth = whole.solve_horizon(4, 0.9, Some(&last)).unwrap();
    assert!(distance(&horizon.0, &truth.values[..last.len()]) <= horizon.1 + truth.error_bound);
}

#[test]
fn listed_and_generated_models_have_all_criteria() {
    for table in [Table::random(7, 3, 2), Table::random(8, 60, 4), Table::queue(150)] {
        criteria(&table.whole(), 4, |ranks| table.split(ranks, SHARES[3]));
        let generated =
            |ranks: &Ranks| Model::split_generated(ranks, table.clone(), Objective::Minimize);
        criteria(&table.whole(), 4, generated);
    }
}

#[test]
fn a_gain_that_rounding_hides_is_found() {
    let table = Table::new(60, 1, |s, _| {
        (f64::from(s == 59), vec![(s.saturating_sub(1), 0.7), ((s + 1).min(59), 0.3)])
    });
    let truth = (3f64 / 7.0).powi(59) * (4.0 / 7.0);
    let gain = same(on_threads(3, |ranks| {
        Solver::default().solve_average(&table.split(ranks, SHARES[2]).unwrap()).unwrap().gain
    }));
    assert!((gain / truth - 1.0).abs() <= 1e-6, "{gain} is not {truth}");
}

/// An inventory whose demand shifts with the period, beside a mood that is redrawn.
#[expect(clippy::type_complexity, reason = "a closure has no name")]
fn inventory(
    stock: usize,
    demands: usize,
) -> (Sizes, impl Fn(&[Expr], &[Expr], &[Expr], Expr) -> ([Expr; 2], Expr, Expr)) {
    let step = move |s: &[Expr], a: &[Expr], w: &[Expr], t: Expr| {
        let left = (s[0] + 9.0 * a[0] - w[0] - 7.0 * t).max(0.0).min((stock - 1) as f64);
        let cost = 1.0 + (s[0] - 0.5 * stock as f64).abs() * (1.0 + s[1]) + 0.1 * a[0];
        ([left, w[1]], cost, Expr::from(0.5 / demands as f64))
    };
    (Sizes::new(&[stock, 2], &[12], &[demands, 2]), step)
}

#[test]
fn steps_have_all_criteria_with_or_without_stored_rows() {
    for (stock, demands, size) in [(1, 2, 4), (20, 30, 3), (300, 160, 2)] {
        let (sizes, step) = inventory(stock, demands);
        let step = Step::new(sizes, |s, a, w| step(s, a, w, 0.0.into())).unwrap();
        let whole = Model::from_step(step.clone(), Objective::Minimize).unwrap();
        criteria(&whole, size, |ranks| Model::split_step(ranks, step.clone(), Objective::Minimize));
    }
}

#[test]
fn a_step_may_read_other_ranks_in_each_period() {
    for stock in [1, 50] {
        let (sizes, step) = inventory(stock, 3);
        let step = Step::by_period(sizes, step).unwrap().terminal(&[2 * stock - 1]);
        let whole = Model::from_step(step.clone(), Objective::Minimize).unwrap();
        let truth = whole.solve_horizon(5, 1.0, None).unwrap();
        let (values, bound) = same(on_threads(4, |ranks| {
            let model = Model::split_step(ranks, step.clone(), Objective::Minimize).unwrap();
            let found = model.solve_horizon(5, 1.0, None).unwrap();
            (model.gather(&found.values[..model.states()]).unwrap(), found.error_bound)
        }));
        assert!(distance(&values, &truth.values[..2 * stock]) <= bound + truth.error_bound);
    }
}
