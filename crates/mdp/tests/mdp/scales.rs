//! Accuracy at each state, whatever the sizes of the other states and the level of the payoffs.

use mdp::{Builder, Method, Model, Objective, Payoffs, Solver, Stream};
use proptest::prelude::*;

use crate::support::{METHODS, Small, config, solver};

/// Costs of either sign over many decades, or zero, in a model whose states lead only downward.
fn graded(seed: u64, states: usize, decades: f64) -> Small {
    let (mut small, mut stream) = (Small::random(seed, states, 3, 0.2), Stream::new(seed, 1));
    for (pair, row) in small.transitions.chunks_mut(states).enumerate() {
        let state = pair / 3;
        row[state + 1..].fill(0.0);
        row[stream.below(state + 1)] += 0.3;
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|p| *p /= total);
        let size = 10f64.powf(decades * state as f64 / states as f64);
        small.costs[pair] = size * stream.between(-0.3, 1.0) * f64::from(stream.uniform() < 0.7);
    }
    small
}

/// Plain value iteration from zero, whose rounding at a state is that of its own terms.
fn iterated(small: &Small, discount: f64, allows: impl Fn(usize, usize) -> bool) -> Vec<f64> {
    (0..2200).fold(vec![0.0; small.states], |values, _| {
        let q = |s, a| {
            let later = values.iter().enumerate().map(|(next, v)| small.p(s, a, next) * v);
            small.cost(s, a) + discount * later.sum::<f64>()
        };
        let best = |s| (0..3).filter(|&a| allows(s, a)).map(|a| q(s, a)).fold(f64::MAX, f64::min);
        (0..small.states).map(best).collect()
    })
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn each_value_is_right_for_its_own_size(seed: u64, states in 2..14usize, decades in -60.0..60.0, discount in 0.1..0.7) {
        let small = graded(seed, states, decades);
        let optimum = iterated(&small, discount, |_, _| true);
        let absolute = Small { costs: small.costs.iter().map(|cost| cost.abs()).collect(), ..small.clone() };
        for method in METHODS {
            let found = solver(method, 1e-6).solve(&small.model(&[]), discount)?;
            let [earned, sizes] = [&small, &absolute].map(|of| iterated(of, discount, |s, a| found.policy[s] == a));
            for (state, value) in found.values.iter().enumerate() {
                let error = (value - optimum[state]).abs().max((value - earned[state]).abs());
                prop_assert!(error <= 1e-6 * sizes[state] + 1e-250, "{method:?} {state}: {value} for {}", optimum[state]);
            }
        }
    }

    #[test]
    fn a_constant_in_the_payoffs_changes_no_action(seed: u64, decades in 3..10) {
        let small = Small::random(seed, 40, 4, 0.05);
        let model = small.model(&[]);
        let raised: Vec<f64> = small.costs.iter().map(|cost| cost + 10f64.powi(decades)).collect();
        let raised = model.with_payoffs(Payoffs::costs(&raised))?;
        prop_assert_eq!(model.solve(0.95)?.policy, raised.solve(0.95)?.policy);
        if let Ok(average) = Solver::default().solve_average(&model) {
            prop_assert_eq!(average.policy, Solver::default().solve_average(&raised)?.policy);
        }
    }
}

/// A growth model in which every action of the poorest state pays a `penalty`.
fn growth(constant: f64, penalty: f64) -> Model<'static> {
    let capital = |index: usize| 0.05 + 0.04 * index as f64;
    let mut builder = Builder::new(200, Objective::Maximize);
    for (now, next) in (0..200).flat_map(|now| (0..200).map(move |next| (now, next))) {
        let eaten = capital(now).powf(0.33) + 0.9 * capital(now) - capital(next);
        if eaten > 0.0 {
            let reward = constant - 1.0 / eaten - if now == 0 { penalty } else { 0.0 };
            builder.pair(now, next, reward, [(next, 1.0)]);
        }
    }
    builder.build().unwrap()
}

#[test]
fn a_constant_beside_a_huge_penalty_changes_no_action() {
    let policies = |model: Model| {
        let average = Solver::default().solve_average(&model).unwrap().policy;
        let classic = solver(Method::PolicyIteration, 1e-6).solve(&model, 0.9999).unwrap().policy;
        [model.solve(0.9999).unwrap().policy, classic, average].map(|policy| policy[1..].to_vec())
    };
    let plain = policies(growth(0.0, 0.0));
    let cases = [(1e3, 1e13), (1e6, 1e13), (1e8, 1e13), (1e8, 1e10), (1e8, 1e19), (1e6, 1e30)];
    for (constant, penalty) in cases {
        assert_eq!(policies(growth(constant, penalty)), plain, "{constant} {penalty}");
    }
}

#[test]
fn a_distant_prize_is_found_to_every_digit() {
    let mut corridor = Builder::new(600, Objective::Maximize);
    corridor.pair(0, 0, 0.0, [(0, 1.0)]).pair(1, 0, 1.0, [(0, 1.0)]);
    for state in 2..600 {
        corridor.pair(state, 0, 0.0, [((state + 1).min(599), 1.0)]);
        corridor.pair(state, 1, 0.0, [(state - 1, 0.5), (state, 0.5)]);
    }
    let found = corridor.build().unwrap().solve(0.8).unwrap();
    assert_eq!(found.values[0], 0.0);
    for state in 1..600 {
        assert!((found.values[state] / (2f64 / 3.0).powi(state as i32 - 1) - 1.0).abs() < 1e-6);
    }
}

#[test]
fn a_finite_horizon_may_grow() {
    let small = Small::random(5, 30, 6, 0.9);
    let plan = small.model(&[]).solve_horizon(12, 1.7, None).unwrap();
    for (now, later) in plan.values.chunks(30).zip(plan.values.chunks(30).skip(1)) {
        for (s, value) in now.iter().enumerate() {
            let q = |a| {
                small.cost(s, a) + 1.7 * (0..30).map(|j| small.p(s, a, j) * later[j]).sum::<f64>()
            };
            assert!((value - (0..6).map(q).fold(f64::MAX, f64::min)).abs() <= plan.error_bound);
        }
    }
}

#[test]
fn new_payoffs_give_the_model_made_with_them() {
    let mut small = Small::random(6, 9, 3, 0.5);
    small.costs[4] = f64::INFINITY;
    let mut other = Small { costs: Small::random(7, 9, 3, 0.5).costs, ..small.clone() };
    let model = small.model(&[2, 3, 8]);
    assert!(
        model
            .with_payoffs(Payoffs::costs(&other.costs))
            .unwrap_err()
            .to_string()
            .contains("costs[4]")
    );
    (other.costs[4], other.costs[0]) = (f64::INFINITY, f64::INFINITY);
    let repaid = model.with_payoffs(Payoffs::costs(&other.costs)).unwrap();
    assert_eq!(repaid.solve(0.9).unwrap(), other.model(&[2, 3, 8]).solve(0.9).unwrap());
}

#[test]
fn the_average_starts_from_a_bias() {
    let (small, solver) = (Small::random(8, 50, 3, 0.1), Solver::default());
    let cold = solver.solve_average(&small.model(&[])).unwrap();
    let warm = solver.solve_average_from(&small.model(&[]), &cold.bias).unwrap();
    assert_eq!((warm.sweeps, warm.policy), (1, cold.policy));
}

#[test]
fn a_gain_is_right_beside_huge_and_rare_costs() {
    // A queue that pays only when it is full, and one more state, which is left at a price.
    for (length, price) in [(25, 0.0), (60, 0.0), (60, 1e12), (3, 1e19), (700, 1.0)] {
        let mut queue = Builder::new(length + 2, Objective::Minimize);
        for state in 0..=length {
            for (action, up) in [0.4, 0.3].into_iter().enumerate() {
                let moves = [((state + 1).min(length), up), (state.saturating_sub(1), 1.0 - up)];
                queue.pair(state, action, f64::from(state == length), moves);
            }
        }
        queue.pair(length + 1, 0, price, [(0, 1.0)]);
        let found = Solver::default().solve_average(&queue.build().unwrap()).unwrap();
        let power = (3f64 / 7.0).powi(length as i32);
        let right = power * (4.0 / 7.0) / (1.0 - power * 3.0 / 7.0);
        assert!((found.gain - right).abs() <= found.error_bound + 1e-12 * right);
        assert!(found.error_bound <= 1e-6 * right, "{length} {price}");
    }
}
