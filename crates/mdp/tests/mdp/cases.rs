//! Small inputs with known answers, and inputs that must be refused.

use std::ops::ControlFlow;

use mdp::{
    Bellman, Builder, Error, Method, Model, Objective, Payoffs, Solver, Transitions, progress,
};

use crate::support::{METHODS, Small, distance, solver};

const FOREST: [f64; 3] = [74.6496, 78.1056, 82.1056];

/// The forest's pairs, in the given order. Action 7 waits, and action 9 cuts.
fn forest(order: [usize; 6]) -> Builder {
    let mut builder = Builder::new(3, Objective::Maximize);
    for state in order {
        match state.checked_sub(3) {
            None => builder.pair(
                state,
                7,
                [0.0, 0.0, 4.0][state],
                [((state + 1).min(2), 0.9), (0, 0.1)],
            ),
            Some(state) => builder.pair(state, 9, state as f64, [(0, 1.0)]),
        };
    }
    builder
}

#[test]
fn every_method_solves_the_forest_in_any_order() {
    for method in METHODS {
        let solve =
            |order| solver(method, 1e-9).solve(&forest(order).build().unwrap(), 0.96).unwrap();
        let sorted = solve([0, 3, 1, 4, 2, 5]);
        assert!(distance(&sorted.values, &FOREST) < 1e-7);
        assert_eq!(sorted.policy, [7; 3]);
        assert_eq!(sorted, solve([5, 1, 3, 2, 0, 4]));
    }
}

#[test]
fn one_state_sums_its_series() {
    let model = Model::from_arrays(1, 1, vec![1.0], Payoffs::rewards(&[1.0]), &[]).unwrap();
    assert!((model.solve(0.999).unwrap().values[0] - 1000.0).abs() < 1e-9);
    assert_eq!(model.solve(0.0).unwrap().values, [1.0]);
}

#[test]
fn zero_payoffs_take_one_sweep_from_any_start() {
    let small = Small { costs: vec![0.0; 8], ..Small::random(0, 4, 2, 0.5) };
    let found =
        Solver::default().solve_from(&small.model(&[]), 0.999, &[1.0, 2.0, 3.0, 4.0]).unwrap();
    assert_eq!((found.values, found.error_bound, found.sweeps), (vec![0.0; 4], 0.0, 1));
}

#[test]
fn a_start_at_the_solution_takes_one_sweep() {
    let small = Small::random(1, 30, 3, 0.1);
    for terminal in [&[][..], &[4]] {
        let model = small.model(terminal);
        let values = model.solve(0.99).unwrap().values;
        assert_eq!(Solver::default().solve_from(&model, 0.99, &values).unwrap().sweeps, 1);
    }
}

#[test]
fn ties_do_not_make_policy_iteration_cycle() {
    let small = Small { costs: vec![0.1; 400], ..Small::random(2, 20, 20, 0.3) };
    let found = solver(Method::PolicyIteration, 1e-9)
        .solve_from(&small.model(&[]), 0.99, &small.transitions[..20])
        .unwrap();
    assert!(found.sweeps <= 3 && distance(&found.values, &[10.0; 20]) < 1e-7);
}

#[test]
fn rounded_rows_count_as_divided_by_their_sums() {
    let mut small = Small::random(3, 5, 2, 1.0);
    small.transitions.iter_mut().for_each(|p| *p = f64::from(*p as f32) * (1.0 + 5e-7));
    let found = solver(Method::Auto, 1e-9).solve(&small.model(&[]), 0.9999).unwrap();
    for row in small.transitions.chunks_mut(5) {
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|p| *p /= total);
    }
    assert!(
        distance(&found.values, &small.evaluate(&found.policy, 0.9999, &[]))
            <= found.error_bound + 1e-8
    );
}

#[test]
fn forbidden_and_terminal_rows_are_not_read() {
    let (transitions, costs) =
        (vec![0.0, 1.0, f64::NAN, 7.0, 0.0, 0.0, 0.0, 0.0], [2.0, f64::INFINITY, 5.0, 5.0]);
    let model = Model::from_arrays(2, 2, transitions, Payoffs::costs(&costs), &[1]).unwrap();
    let found = model.solve(0.5).unwrap();
    assert_eq!((&found.values[..], &found.policy[..]), (&[2.0, 0.0][..], &[0, 0][..]));
    let q = Bellman::new(&model, 0.5).unwrap().q_values(&found.values).unwrap();
    assert_eq!(q, [2.0, f64::INFINITY, 0.0, 0.0]);
    assert!(model.chain(&[1, 0]).is_err());
}

#[test]
fn payoffs_per_transition_are_averaged() {
    let transitions = Transitions::sparse(2, vec![0, 3], vec![1, 0, 1], vec![0.25, 0.0, 0.75]);
    let rewards = Payoffs::rewards(&[4.0, f64::NEG_INFINITY, 8.0]).per_transition();
    let model = Model::from_pairs(transitions, &[0], &[0], rewards, &[1]).unwrap();
    assert_eq!(model.solve(0.9).unwrap().values, [7.0, 0.0]);
}

#[test]
fn each_fault_is_named_with_its_place() {
    let refusal = |state, action, payoff, outcomes: &[(usize, f64)]| {
        let mut builder = forest([0, 1, 2, 3, 4, 5]);
        builder.pair(state, action, payoff, outcomes.iter().copied());
        builder.build().unwrap_err().to_string()
    };
    let cases = [
        (refusal(1, 8, 0.0, &[(0, 1.05)]), "state 1, action 8 has probabilities that sum to 1.05"),
        (refusal(1, 8, 0.0, &[]), "state 1, action 8 has probabilities that sum to 0,"),
        (
            refusal(2, 8, 0.0, &[(0, 1.5), (1, -0.5)]),
            "state 2, action 8 leads to state 1 with probability -0.5",
        ),
        (
            refusal(0, 8, 0.0, &[(0, f64::NAN)]),
            "state 0, action 8 leads to state 0 with probability NaN",
        ),
        (refusal(0, 8, 0.0, &[(3, 1.0)]), "state 0, action 8 leads to state 3, but"),
        (refusal(0, 8, f64::NAN, &[(0, 1.0)]), "state 0, action 8 has the reward NaN"),
        (refusal(0, 8, f64::INFINITY, &[(0, 1.0)]), "state 0, action 8 has the reward inf"),
        (refusal(2, 9, 0.0, &[(0, 1.0)]), "state 2, action 9 is listed twice"),
        (refusal(3, 0, 0.0, &[(0, 1.0)]), "states[6] is 3.0, but must be a state from 0 to 2"),
    ];
    cases.iter().for_each(|(found, expected)| assert!(found.starts_with(expected), "{found}"));
    assert!(matches!(
        Builder::new(1 << 31, Objective::Maximize).build(),
        Err(Error::NoAction { state: 0 })
    ));
    let falling = Transitions::sparse(1, vec![0, 2, 1], vec![0], vec![1.0]);
    assert!(matches!(
        Model::from_fn(falling, |row| (0, row), Payoffs::costs(&[0.0; 2]), &[]),
        Err(Error::Input(_))
    ));
}

#[test]
fn bad_settings_and_overflow_are_refused() {
    let model = forest([0, 1, 2, 3, 4, 5]).build().unwrap();
    for discount in [-0.1, 1.1, f64::NAN] {
        assert!(matches!(model.solve(discount), Err(Error::Input(_))));
    }
    assert!(matches!(solver(Method::Auto, 0.0).solve(&model, 0.5), Err(Error::Input(_))));
    assert!(matches!(model.solve_horizon(1 << 40, 1.0, None), Err(Error::Input(_))));
    let huge = Model::from_arrays(1, 1, vec![1.0], Payoffs::rewards(&[1e308]), &[]).unwrap();
    assert!(matches!(huge.solve(0.9), Err(Error::Overflow)));
    let cancelled = progress::observe(|_| ControlFlow::Break(()), || model.solve(0.9));
    assert!(matches!(cancelled, Err(Error::Cancelled(_))));
}

#[test]
fn a_sweep_is_the_sum_of_its_parts() {
    let small = Small::random(4, 9, 3, 0.5);
    let (model, values) = (small.model(&[2]), &small.costs[..9]);
    let bellman = Bellman::new(&model, 0.9).unwrap();
    let parts = [0..4, 4..4, 4..9].map(|states| bellman.apply_to(states, values).unwrap().values);
    assert_eq!(parts.concat(), bellman.apply(values).unwrap().values);
    assert!(bellman.apply_to(4..10, values).is_err());
}
