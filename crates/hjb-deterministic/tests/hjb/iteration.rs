use hjb_deterministic::faer::{Mat, mat};
use hjb_deterministic::iteration::{Approximator, ControlUpdate, Iteration, Method, Start};
use hjb_deterministic::trace::Function;
use hjb_deterministic::{Error, Problem, Region};
use proptest::prelude::*;

use crate::plants::{self, cube, rows};
use crate::{assert_close, seeded};

const METHODS: [Method; 3] = [Method::ValueGradient, Method::Policy, Method::PolicyGradient];

fn linear_iteration(method: Method) -> Iteration {
    let approximator = Approximator::Polynomial { degree: Some(1) };
    Iteration {
        method,
        approximator,
        samples: Some(16),
        start: Start::Zero,
        ..Iteration::default()
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn linear_quadratic_problems_recover_the_riccati_solution(entries: [i8; 8]) {
        let [a, b] = [0, 4].map(|first| Mat::from_fn(2, 2, |i, j| f64::from(entries[first + 2 * i + j]) / 128.0));
        // Condition 7.27 holds, as neither norm is above 2.
        let (problem, curvature) = plants::linear(Problem::builder(cube(2, 1.0), 2).discount_rate(8.5), &a, &b);
        let x = rows(&problem, 8);
        let expected = core_linalg::dense::product(x.as_ref(), curvature.as_ref());
        for method in METHODS {
            for control_update in [ControlUpdate::Minimize, ControlUpdate::GradientStep] {
                let solution = Iteration { control_update, ..linear_iteration(method) }.solve(&problem).unwrap();
                let error = (solution.iterate.gradient_rows(x.as_ref()).unwrap() - &expected).norm_max();
                prop_assert!(error < 1e-5 * curvature.norm_max(), "{:?}: {}", method, error);
            }
        }
    }
}

#[test]
fn each_approximator_finds_a_value_that_no_polynomial_equals() {
    let problem = plants::hyperbolic(Problem::builder(cube(1, 1.5), 1), 4.0, 0.0);
    let features = Function::trace([1], |[x]| [x[0].sinh(), x[0].cosh()]).unwrap();
    let approximators = [
        (Approximator::default(), 1e-4),
        (Approximator::Gaussian { width: 0.6 }, 3e-3),
        (Approximator::Features(features), 2e-5),
    ];
    let x = mat![[-1.2], [0.0], [0.3], [1.0]];
    for (approximator, tolerance) in approximators {
        for method in METHODS {
            let settings =
                Iteration { method, approximator: approximator.clone(), ..Iteration::default() };
            let solution = settings.solve(&problem).unwrap();
            let (iterate, x) = (solution.iterate, x.as_ref());
            assert!(
                solution.gradient_error < 3.0 * tolerance,
                "{settings:?} {}",
                solution.gradient_error
            );
            for s in 0..4 {
                let state: f64 = x[(s, 0)];
                assert_close(iterate.control_rows(x).unwrap()[(s, 0)], -state.sinh(), tolerance);
                assert_close(iterate.value_rows(x).unwrap()[s], state.cosh() - 1.0, 2e-5);
                assert_close(iterate.printed_value(x).unwrap()[s], state.cosh() - 1.0, tolerance);
            }
        }
    }
}

#[test]
fn policy_iteration_is_newtons_method_and_needs_no_discount() {
    proptest!(seeded(8), |(decay in 0.5..3.0f64, b in 0.3..2.0f64)| {
        let (problem, _) = plants::linear(Problem::builder(cube(1, 1.0), 1), &mat![[-decay]], &mat![[b]]);
        let (mut steps, mut p) = (linear_iteration(Method::Policy).steps(&problem).unwrap(), 0.0);
        for _ in 0..3 {
            p = (1.0 + b * b * p * p) / (2.0 * (decay + b * b * p));
            assert_close(steps.step().unwrap().gradient_rows(mat![[1.0]].as_ref()).unwrap()[(0, 0)] / p, 1.0, 5e-5);
        }
        prop_assert!(steps.iterate().printed_value(mat![[1.0]].as_ref()).is_err());
    });
}

#[test]
fn a_stiff_plant_and_a_region_of_one_row_recover_the_riccati_solution() {
    let (a, b) = (mat![[0.5, 1.0], [0.0, -300.0]], mat![[0.0], [300.0]]);
    for region in [cube(2, 1.0), Region::samples(mat![[1.0, 0.0]].as_ref()).unwrap()] {
        let (problem, curvature) = plants::linear(Problem::builder(region, 1), &a, &b);
        let settings =
            Iteration { start: Start::Regulator, ..linear_iteration(Method::PolicyGradient) };
        let found =
            settings.solve(&problem).unwrap().iterate.gradient_rows(Mat::identity(2, 2).as_ref());
        assert!((found.unwrap() - &curvature).norm_max() < 1e-4 * curvature.norm_max());
    }
}

#[test]
fn a_fixed_point_that_is_far_from_its_own_laws_gradient_is_refused() {
    let builder = Problem::builder(cube(1, 1.0), 1).discount_rate(4.0);
    let (problem, _) = plants::linear(builder, &mat![[-1.0]], &mat![[1.0]]);
    let ripple = Approximator::Features(Function::trace([1], |[x]| [(9.0 * x[0]).sin()]).unwrap());
    let outcome = Iteration { approximator: ripple, ..Iteration::default() }.solve(&problem);
    assert!(matches!(outcome, Err(Error::SpuriousFixedPoint { .. })), "{outcome:?}");
}

#[test]
fn damping_rescues_an_oscillating_value_gradient_iteration() {
    // Without discount the printed iteration's factor is −1 at the solution.
    let (problem, curvature) =
        plants::linear(Problem::builder(cube(1, 1.0), 1), &mat![[-1.0]], &mat![[1.0]]);
    let start = Start::Function(Function::trace([1], |[x]| [0.2 * x[0]]).unwrap());
    let printed =
        Iteration { start, max_iterations: 30, ..linear_iteration(Method::ValueGradient) };
    assert!(
        matches!(printed.solve(&problem), Err(Error::IterationNotConverged { last }) if last.iterations() == 30)
    );
    let damped = Iteration { damping: 0.5, ..printed }.solve(&problem).unwrap();
    assert_close(
        damped.iterate.gradient_rows(mat![[1.0]].as_ref()).unwrap()[(0, 0)],
        curvature[(0, 0)],
        1e-5,
    );
}

#[test]
fn a_start_of_infinite_cost_is_an_error() {
    let builder = Problem::builder(cube(1, 1.0), 1).discount_rate(0.1);
    let (problem, _) = plants::linear(builder, &mat![[1.0]], &mat![[1.0]]);
    for method in METHODS {
        assert!(matches!(
            linear_iteration(method).solve(&problem),
            Err(Error::IterateDiverged { .. })
        ));
    }
    assert!(Iteration { damping: 1.0, ..Iteration::default() }.solve(&problem).is_err());
}

#[test]
fn the_gradient_step_respects_the_bounds() {
    proptest!(seeded(6), |(bound in 0.1..0.3f64, x in -40.0..40.0)| {
        let builder = Problem::builder(cube(1, 3.0), 1).discount_rate(2.0);
        let (problem, _) = plants::linear(builder.control_bounds(&[-bound], &[bound]), &mat![[-1.0]], &mat![[1.0]]);
        let settings = Iteration { control_update: ControlUpdate::GradientStep, ..Iteration::default() };
        let mut steps = settings.steps(&problem).unwrap();
        let law = steps.step().unwrap().control_rows(mat![[-30.0], [2.0], [x]].as_ref()).unwrap();
        prop_assert!(law[(0, 0)] == bound && law[(2, 0)].abs() <= bound);
        assert_close(law[(1, 0)], -bound, 0.02);
    });
}
