//! Without a discount, nothing but the path itself says when it has stopped paying.

use hjb_deterministic::{Error, Expr, Law, Method, Problem, Solver, solve};

use crate::plants::cube;

/// Checks the law's value, and the report's mean cost over `[-half, half]`, against a closed form.
fn check(problem: &Problem, half: f64, exact: impl Fn(f64) -> f64) -> Law {
    let law = solve(problem).unwrap();
    let report = law.report();
    assert!(report.law.stabilized == 256 && report.warnings().is_empty(), "{report}");
    assert!(report.value_error.unwrap() < 0.01, "{:?}", report.value_error);
    for x in [-0.9 * half, 0.7 * half] {
        assert!((law.value(&[x]).unwrap() / exact(x) - 1.0).abs() < 0.01, "at {x}");
    }
    let mean = (-500..500).map(|s| exact(half * f64::from(s) / 500.0)).sum::<f64>() / 1000.0;
    assert!((report.law.mean_cost / mean - 1.0).abs() < 0.2, "{report} against {mean}");
    law
}

fn even_if_lost(result: Result<Law, Error>) -> Law {
    match result {
        Err(Error::StatesLost { law }) => *law,
        result => result.unwrap(),
    }
}

#[test]
fn chatter_at_the_equilibrium_is_rest() {
    let builder = cube(1, 1.0, 1).control_bounds(&[-1.0], &[1.0]);
    check(&builder.trace(|_, a| [a[0]], |x, _| x[0].abs()).unwrap(), 1.0, |x| 0.5 * x * x);
}

#[test]
fn slow_decay_has_a_finite_cost() {
    let flat = cube(1, 1.0, 1).trace(|_, a| [a[0]], |x, a| x[0].powi(4) + a[0] * a[0]);
    check(&flat.unwrap(), 1.0, |x| x.abs().powi(3) / 1.5);
    let bilinear = cube(1, 1.0, 1).trace(|x, a| [x[0] * a[0]], |x, a| x[0] * x[0] + a[0] * a[0]);
    check(&bilinear.unwrap(), 1.0, |x| 2.0 * x.abs());
}

#[test]
fn a_path_may_rest_wherever_that_is_free() {
    let wells =
        cube(1, 2.0, 1).trace(|_, a| [a[0]], |x, a| (x[0] * x[0] - 1.0).powi(2) + a[0] * a[0]);
    check(&wells.unwrap(), 2.0, |x| 2.0 * (x.abs().powi(3) / 3.0 - x.abs() + 2.0 / 3.0));
}

#[test]
fn only_the_states_that_cannot_be_held_are_lost() {
    let builder = cube(1, 2.0, 1).control_bounds(&[-1.0], &[1.0]);
    let problem = builder.trace(|x, a| [x[0] + a[0]], |x, _| x[0] * x[0]).unwrap();
    let law = solve(&problem).unwrap();
    assert!((100..156).contains(&law.report().law.lost));
    assert!(law.report().lost_states.iter().all(|x| x[0].abs() > 0.95));
}

#[test]
fn rest_at_a_cost_is_lost() {
    let problem = cube(1, 1.0, 1).trace(|x, _| [0.0 * x[0]], |x, a| x[0] * x[0] + a[0] * a[0]);
    let law = even_if_lost(solve(&problem.unwrap()));
    assert!(law.report().law.lost > 240);
}

#[test]
fn a_wrong_value_loses_a_tie_and_is_warned_of() {
    // The clipped LQR is the optimal law, but its quadratic is not the value where it is clipped.
    let problem = cube(1, 1.0, 1)
        .control_bounds(&[0.0], &[f64::INFINITY])
        .trace(|x, a| [a[0] - x[0]], |x, a| x[0] * x[0] + a[0] * a[0])
        .unwrap();
    check(&problem, 1.0, |x| x * x * if x > 0.0 { 0.5 } else { 2f64.sqrt() - 1.0 });
    let lqr = Solver { method: Some(Method::Lqr), ..Solver::default() }.solve(&problem).unwrap();
    assert!(lqr.report().to_string().starts_with("WARNING: the law's value differs"));
}

#[test]
fn rest_at_a_tiny_cost_is_lost() {
    // Nothing moves the second state, which costs next to nothing.
    let cost = |x: &[Expr], a: &[Expr]| x[0] * x[0] + 1e-4 * x[1] * x[1] + a[0] * a[0];
    let problem = cube(2, 1.0, 1).trace(|x, a| [a[0], 0.0 * x[1]], cost).unwrap();
    let solver = Solver { effort: 0.01, ..Solver::default() };
    let law = even_if_lost(solver.solve(&problem));
    assert!(law.report().law.lost > 150, "{}", law.report());
}
