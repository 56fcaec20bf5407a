use hjb_deterministic::faer::mat;
use hjb_deterministic::stochastic::{ParametricSolver, Schedule, Start, ValueGradientSolver};
use hjb_deterministic::trace::Function;
use hjb_deterministic::{Error, Noise, Problem, Region};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::plants::{self, cube, half_squares, scalar, scalar_curvature};

fn linear_family() -> Function {
    Function::trace([1, 1], |[x, theta]| [-theta[0] * x[0]]).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_kernel_iteration_finds_the_gaussian_closed_form(
        drift in -1.0..1.0, rate in 0.2..3.0, noise in 0.1..1.0,
    ) {
        let solver = ValueGradientSolver { points: 24, start: Start::Zero, ..Default::default() };
        let field = solver.solve(&scalar(cube(1, 1.0, 1), drift, rate, noise)).unwrap();
        let (x, curvature) = (mat![[0.8]], scalar_curvature(drift, rate));
        prop_assert!((field.control_rows(x.as_ref()).unwrap()[(0, 0)] / (0.8 * curvature) + 1.0).abs() < 5e-3);
        let value = 0.5 * curvature * (0.64 + noise * noise / rate);
        prop_assert!((field.value_rows(x.as_ref()).unwrap()[0] / value - 1.0).abs() < 0.02);
    }

    #[test]
    fn a_constant_parameter_finds_the_gaussian_closed_form(
        drift in -1.0..0.5, rate in 0.5..2.0, noise in 0.1..1.0,
    ) {
        let problem = scalar(cube(1, 1.0, 1), drift, rate, noise);
        let found = ParametricSolver::default().solve(&problem, &linear_family(), &[2.0]).unwrap();
        let curvature = scalar_curvature(drift, rate);
        prop_assert!((found.parameters[(0, 0)] / curvature - 1.0).abs() < 0.06);
        let cost = 0.5 * curvature * (1.0 / 3.0 + noise * noise / rate);
        prop_assert!((found.cost - cost).abs() < 4.0 * found.standard_error);
        prop_assert!(found.history.is_sorted_by(|a, b| a > b));
    }
}

#[test]
fn the_kernel_iteration_couples_components_as_riccati_does() {
    let problem = cube(2, 1.0, 1)
        .discount_rate(0.5)
        .noise(Noise::Matrix(mat![[0.1], [0.5]]))
        .trace(|x, a| [x[1], x[0] + a[0]], |x, a| half_squares(x) + half_squares(a))
        .unwrap();
    let solver =
        ValueGradientSolver { points: 24, paths: 2, start: Start::Zero, ..Default::default() };
    let identity = mat![[1.0, 0.0], [0.0, 1.0]];
    let found = solver.solve(&problem).unwrap().gradient_rows(identity.as_ref()).unwrap();
    assert!((found - &problem.linearization().unwrap().curvature).norm_max() < 0.02);
}

#[test]
fn the_kernel_iteration_sees_the_laplacian_of_a_nonlinear_value() {
    let field = ValueGradientSolver::default().solve(&plants::ring(cube(1, 1.5, 1), 0.8)).unwrap();
    for x in [-1.2, 0.5, 1.0f64] {
        let found = field.gradient_rows(mat![[x]].as_ref()).unwrap()[(0, 0)];
        assert!((found / (2.0 * x.sinh()) - 1.0).abs() < 0.025, "{found} at {x}");
    }
}

#[test]
fn the_printed_iteration_needs_a_heavy_discount() {
    let solver = ValueGradientSolver {
        points: 16,
        shift: Some(0.0),
        start: Start::Zero,
        max_iterations: 40,
        ..Default::default()
    };
    let oscillator = |rate| {
        let builder = cube(2, 1.0, 1).discount_rate(rate).noise(Noise::Scalar(0.2));
        builder
            .trace(
                |x, a| [x[1], -x[0] - 5.0 * x[1] + a[0]],
                |x, a| half_squares(x) + half_squares(a),
            )
            .unwrap()
    };
    assert!(solver.solve(&oscillator(10.0)).is_ok());
    assert!(matches!(solver.solve(&oscillator(2.0)), Err(Error::GradientNotConverged { .. })));
}

#[test]
fn a_shift_too_small_to_end_the_paths_is_refused() {
    let problem = scalar(cube(1, 1.0, 1), 0.0, 0.0, 0.0);
    for shift in [1e-8, 1e-20] {
        let solver = ValueGradientSolver { points: 8, shift: Some(shift), ..Default::default() };
        assert!(solver.solve(&problem).unwrap_err().to_string().contains("too long to follow"));
    }
}

#[test]
fn a_varying_parameter_steers_the_mean_and_pays_for_the_noise() {
    let (rate, noise, start) = (1.0, 0.5, 2.0);
    let problem = scalar(
        Problem::builder(Region::samples(mat![[start]].as_ref()).unwrap(), 1),
        0.0,
        rate,
        noise,
    );
    let open_loop = Function::trace([1, 1], |[_, theta]| [theta[0]]).unwrap();
    let solver = ParametricSolver { schedule: Schedule::Varying, ..Default::default() };
    let (found, curvature) =
        (solver.solve(&problem, &open_loop, &[0.0]).unwrap(), scalar_curvature(0.0, rate));
    for k in [0, 10, 20] {
        let expected =
            -curvature * start * (-curvature * found.times[k].midpoint(found.times[k + 1])).exp();
        assert!((found.parameters[(k, 0)] - expected).abs() < 0.01);
    }
    let cost = 0.5 * curvature * start * start + 0.5 * noise * noise / (rate * rate);
    assert!((found.cost - cost).abs() < 4.0 * found.standard_error + 0.005);
}

#[test]
fn a_family_is_clipped_to_the_control_bounds() {
    let builder = Problem::builder(Region::samples(mat![[5.0]].as_ref()).unwrap(), 1);
    let problem = scalar(builder.control_bounds(&[-0.1], &[0.1]), 0.0, 2.0, 0.0);
    let found = ParametricSolver::default().solve(&problem, &linear_family(), &[0.001]).unwrap();
    // Saturated throughout, x = 5 - t/10.
    assert!((found.cost / (0.5 * (25.01 / 2.0 - 0.25 + 0.0025)) - 1.0).abs() < 1e-3);
}

#[test]
fn bad_input_is_refused() {
    let (problem, solver) = (plants::ring(cube(1, 1.5, 1), 0.5), ParametricSolver::default());
    assert!(matches!(solver.solve(&problem, &linear_family(), &[1.0, 2.0]), Err(Error::Input(_))));
    assert!(matches!(
        solver.solve(&problem, &linear_family(), &[0.0]),
        Err(Error::Diverged { .. })
    ));
    let endless = ParametricSolver { steps: Some(usize::MAX), ..solver };
    assert!(matches!(endless.solve(&problem, &linear_family(), &[5.0]), Err(Error::Input(_))));
    let hasty = ParametricSolver { max_iterations: 1, ..solver };
    assert!(matches!(
        hasty.solve(&problem, &linear_family(), &[5.0]),
        Err(Error::ParametersNotConverged { .. })
    ));
    let sparse = ValueGradientSolver { points: 1, ..Default::default() };
    assert!(matches!(sparse.solve(&problem), Err(Error::Input(_))));
}

#[test]
fn a_gain_too_fast_for_the_steps_does_not_look_cheap() {
    let builder = Problem::builder(Region::samples(mat![[2.0]].as_ref()).unwrap(), 1);
    let (problem, solver) =
        (scalar(builder, 0.0, 0.5, 1.0), ParametricSolver { paths: 256, ..Default::default() });
    for first in [0.0, 15.6] {
        let found = solver.solve(&problem, &linear_family(), &[first]).unwrap();
        assert!((found.parameters[(0, 0)] / scalar_curvature(0.0, 0.5) - 1.0).abs() < 0.08);
    }
    let coarse =
        ParametricSolver { steps: Some(144), ..solver }.solve(&problem, &linear_family(), &[15.6]);
    assert!(coarse.unwrap_err().to_string().starts_with("steps is 144"));
}
