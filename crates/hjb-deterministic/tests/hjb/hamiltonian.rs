use hjb_deterministic::faer::mat;
use hjb_deterministic::{Expr, Problem, trace};
use proptest::prelude::*;

use crate::plants::{self, cube, squares};
use crate::{assert_close, run_c, seeded};

fn hamiltonian(problem: &Problem, x: &[f64], a: &[f64], costate: &[f64]) -> f64 {
    let mut out = [0.0; 3];
    problem.evaluator().evaluate(x, a, &mut out);
    out[2] + costate[0] * out[0] + costate[1] * out[1]
}

fn best(problem: &Problem, x: &[f64], costate: &[f64]) -> Vec<f64> {
    let mut a = vec![0.0; problem.controls() * x.len() / problem.states()];
    problem.evaluator().minimize(x, costate, &mut a);
    a
}

/// Problems of two states and two controls in the unit box, and whether each has a formula.
fn kinds() -> Vec<(Problem, bool)> {
    type Dynamics = fn(&[Expr], &[Expr]) -> [Expr; 2];
    type Cost = fn(&[Expr], &[Expr]) -> Expr;
    let affine: Dynamics = |x, a| [x[1] + a[0], x[0].cos() * a[1]];
    let kinds: [(Dynamics, Cost, bool); 14] = [
        (affine, |_, a| squares(a) + 0.3 * a[0], true),
        (affine, |x, _| squares(x), true),
        (affine, |x, a| x[0] * squares(a), true),
        (affine, |_, a| squares(a) + 1.9 * a[0] * a[1], false),
        (affine, |_, a| a[0].powi(4) + a[1].cosh(), false),
        (affine, |_, a| a[0].abs() + a[0] * a[0] + a[1] * a[1], true),
        (affine, |x, a| a[0].abs() + (2.0 + x[0]) * a[1].powi(4), true),
        (affine, |_, a| a[0].max(0.0).powi(2) + a[1].abs().powf(1.5), true),
        (affine, |_, a| (a[0] - 0.7).abs() + squares(a), false),
        (affine, |_, a| (a[0] - a[1]).abs().min(1e-9) + a[0].powi(4) + a[1].powi(4), false),
        (affine, |_, a| a[0].gt(0.0).select(0.1, 0.0) + a[0].powi(4) + a[1].powi(4), false),
        (|x, a| [x[1] + (2.0 * a[0]).tanh(), a[1].powi(3)], |_, a| 0.5 * squares(a), false),
        (affine, |_, a| (a[0] + a[1]).abs() + squares(a), false),
        (affine, |_, a| a[0].abs().max(a[1].abs()) + 0.5 * (a[0] - 2.0 * a[1] - 0.3).abs(), false),
    ];
    let builder = Problem::builder(cube(2, 1.0), 2).control_bounds(&[-1.0], &[1.0]);
    kinds.map(|(g, f, formula)| (builder.clone().trace(g, f).unwrap(), formula)).into()
}

#[test]
fn no_control_on_a_fine_lattice_is_better() {
    let kinds = kinds();
    proptest!(seeded(24), |(x: [i8; 2], costate: [i8; 2])| {
        let (x, costate) = (x.map(|x| f64::from(x) / 128.0), costate.map(|p| f64::from(p) / 50.0));
        for (kind, (problem, formula)) in kinds.iter().enumerate() {
            prop_assert_eq!(problem.minimizer().function().is_some(), *formula);
            let a = best(problem, &x, &costate);
            prop_assert!(a.iter().all(|a| a.abs() <= 1.0));
            let lattice = (0..41 * 41).map(|k| [k / 41, k % 41].map(|i| f64::from(i) / 20.0 - 1.0));
            let least = lattice.map(|a| hamiltonian(problem, &x, &a, &costate)).fold(f64::INFINITY, f64::min);
            let found = hamiltonian(problem, &x, &a, &costate);
            // Newton's method is blind to a jump, which must only keep the formula out.
            prop_assert!(found <= least + if *formula { 1e-12 } else { 1e-8 } || kind == 10, "kind {}: {} at {:?}, not {}", kind, found, a, least);
        }
    });
}

/// The least of `w |n·a − b| + |a − c|²/2` is `c` moved along `n`, until it meets the kink.
#[test]
fn a_kink_across_the_controls_is_followed() {
    proptest!(seeded(12), |(m in 2..6usize, entries: [i8; 10], weight in 0.1..3.0f64, offset in -1.0..1.0f64)| {
        let entry = |k: usize| (f64::from(entries[k]) + 0.5) / 64.0;
        let (normal, center): (Vec<f64>, Vec<f64>) = (0..m).map(|j| (entry(j), entry(5 + j))).unzip();
        let cost = |_: &[Expr], a: &[Expr]| weight * (trace::dot(&normal, a) - offset).abs() + 0.5 * squares(a);
        let problem = Problem::builder(cube(m, 1.0), m).trace(|_, a| a.to_vec(), cost).unwrap();
        let dot = |a: &[f64]| a.iter().zip(&normal).map(|(a, n)| a * n).sum::<f64>();
        let pull = ((dot(&center) - offset) / dot(&normal)).clamp(-weight, weight);
        let found = best(&problem, &vec![0.0; m], &center.iter().map(|c| -c).collect::<Vec<_>>());
        (0..m).for_each(|j| assert_close(found[j], center[j] - pull * normal[j], 1e-4));
    });
}

#[test]
fn coupled_controls_are_not_clipped() {
    let cost = |_: &[Expr], a: &[Expr]| squares(a) + a[0] * a[1];
    let builder = Problem::builder(cube(2, 1.0), 2);
    let free = builder.clone().trace(|_, a| [a[0], a[1]], cost).unwrap();
    let bounded = builder.control_bounds(&[-1.0], &[1.0]).trace(|_, a| [a[0], a[1]], cost).unwrap();
    for (problem, expected) in [(free, [2.0, -1.0]), (bounded, [1.0, -0.5])] {
        let a = best(&problem, &[0.0; 2], &[-3.0, 0.0]);
        (0..2).for_each(|j| assert_close(a[j], expected[j], 1e-12));
    }
}

#[test]
fn logarithmic_utility_has_a_minimum_for_one_sign() {
    let problem = plants::growth();
    let a = best(&problem, &[1.0; 4], &[-1e-4, -2.0, -1e4, 1.0]);
    a.iter().zip([1e4, 0.5, 1e-4]).for_each(|(a, expected)| assert_close(a / expected, 1.0, 1e-10));
    assert!(a[3].is_nan());
    assert!(problem.best_control(mat![[1.0]].as_ref(), mat![[1.0]].as_ref()).is_err());
}

#[test]
fn constant_elasticity_utility_has_a_formula() {
    proptest!(seeded(16), |(aversion in 0.1..6.0f64, exponent in -3.0..3.0f64, capped: bool)| {
        let high = if capped { 5.0 } else { f64::INFINITY };
        let builder = Problem::builder(cube(1, 1.0), 1).control_bounds(&[0.0], &[high]);
        let cost = |x: &[Expr], c: &[Expr]| x[0].exp() * c[0].powf(1.0 - aversion) / (aversion - 1.0);
        let problem = builder.trace(|_, c| [-c[0]], cost).unwrap();
        prop_assert!(problem.minimizer().function().is_some());
        let consumption = 10f64.powf(exponent);
        let found = best(&problem, &[0.5; 2], &[-0.5f64.exp() * consumption.powf(-aversion), 1.0]);
        assert_close(found[0] / consumption.min(high), 1.0, 1e-9);
        prop_assert!(if capped { found[1] == high } else { found[1].is_nan() }, "{:?}", found);
    });
}

#[test]
fn the_c_function_gives_the_same_controls() {
    let (kinds, x, costates) = (kinds(), [0.3, -0.2], [[0.4, -0.3], [-2.0, 0.7], [0.9, 1.6]]);
    let (mut definitions, mut body, mut expected) =
        (String::new(), String::from("double a[2];"), Vec::new());
    for (kind, (problem, _)) in kinds.iter().enumerate() {
        definitions += &problem.minimizer().to_c(&format!("best{kind}")).unwrap();
        for [p, q] in costates {
            body += &format!("best{kind}((double[]){{0.3, -0.2}}, (double[]){{{p}, {q}}}, a);");
            body += "printf(\"%.17g %.17g\\n\", a[0], a[1]);";
            expected.extend(best(problem, &x, &[p, q]));
        }
        assert!(problem.minimizer().to_c("a; b").is_err());
    }
    let found = run_c(&definitions, &body).concat();
    assert_eq!(found.len(), expected.len());
    found
        .into_iter()
        .zip(expected)
        .for_each(|(found, expected)| assert_close(found, expected, 1e-7));
}
