use std::f64::consts::PI;
use std::ops::ControlFlow;

use core_linalg::dynamics::{Scheme, Stepper};
use core_linalg::save::Format;
use hjb_deterministic::faer::{Mat, mat};
use hjb_deterministic::grid::{GridSolver, ValueGrid};
use hjb_deterministic::{Error, Expr, Noise, Problem, Region, progress};
use proptest::prelude::*;

use crate::plants::{self, Pendulum, cube, rows, squares};
use crate::{assert_close, run_c, seeded};

fn solve(problem: &Problem, effort: f64) -> ValueGrid {
    GridSolver { effort, ..GridSolver::default() }.solve(problem).unwrap().value
}

fn gradient(grid: &ValueGrid, state: &[f64]) -> Vec<f64> {
    let mut gradient = vec![0.0; state.len()];
    grid.gradient(state, &mut gradient);
    gradient
}

/// The state after `horizon` under the grid's law, and then the cost so far.
fn simulate(problem: &Problem, grid: &ValueGrid, start: &[f64], horizon: f64) -> Vec<f64> {
    let (d, step) = (start.len(), horizon / 2000.0);
    let (mut state, mut control) = ([start, &[0.0]].concat(), vec![0.0; problem.controls()]);
    let (mut stepper, mut evaluator) = (Stepper::new(Scheme::Rk4, d + 1), problem.evaluator());
    for k in 0..2000 {
        stepper.step(f64::from(k) * step, step, &mut state, |time, at, slope| {
            evaluator.minimize(&at[..d], &gradient(grid, &at[..d]), &mut control);
            evaluator.evaluate(&at[..d], &control, slope);
            slope[d] *= (-problem.discount_rate() * time).exp();
        });
    }
    state
}

/// The largest error of the value over the region, relative to the largest value.
fn error(problem: &Problem, grid: &ValueGrid, exact: impl Fn(&[f64]) -> f64) -> f64 {
    let states = rows(problem, 64);
    let states: Vec<Vec<f64>> =
        states.row_iter().map(|row| row.iter().copied().collect()).collect();
    let largest = |of: &dyn Fn(&[f64]) -> f64| {
        states.iter().map(|x| of(x).abs()).max_by(f64::total_cmp).unwrap()
    };
    largest(&|x| grid.value(x) - exact(x)) / largest(&exact)
}

fn quadratic(curvature: &Mat<f64>, x: &[f64]) -> f64 {
    let d = x.len();
    (0..d * d).map(|k| 0.5 * x[k / d] * curvature[(k / d, k % d)] * x[k % d]).sum()
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn linear_quadratic_problems_recover_the_riccati_solution(entries: [i8; 6], discounted: bool) {
        let entry = |k: usize| f64::from(entries[k]) / 128.0;
        let (a, b) = (Mat::from_fn(2, 2, |i, j| entry(2 * i + j)), mat![[1.0, entry(4)], [0.0, 1.0 + 0.5 * entry(5)]]);
        let builder = Problem::builder(cube(2, 1.0), 2).discount_rate(if discounted { 0.5 } else { 0.0 });
        let (problem, curvature) = plants::linear(builder, &a, &b);
        let error = error(&problem, &solve(&problem, 0.1), |x| quadratic(&curvature, x));
        prop_assert!(error < 5e-3, "{}", error);
    }
}

#[test]
fn a_weakly_controllable_plant_whose_paths_go_far_recovers_it_too() {
    let (a, b) = (mat![[1.0, 0.0], [0.0, 1.2]], mat![[1.0], [1.0]]);
    let (problem, curvature) = plants::linear(Problem::builder(cube(2, 1.0), 1), &a, &b);
    let grid = solve(&problem, 1.0);
    assert!(grid.axes()[0].high() > 8.0);
    assert_close(error(&problem, &grid, |x| quadratic(&curvature, x)), 0.0, 1e-2);
    let body =
        "double g[2]; slope((double[]){0.7, -0.4}, g); printf(\"%.17g %.17g\\n\", g[0], g[1]);";
    let found = run_c(&grid.to_c("slope").unwrap(), body).concat();
    (0..2).for_each(|k| assert_close(found[k] / gradient(&grid, &[0.7, -0.4])[k], 1.0, 1e-10));
}

#[test]
fn a_smooth_value_is_found_in_each_dimension() {
    for (states, effort, tolerance) in
        [(1, 1.0, 1e-3), (2, 0.1, 3e-3), (3, 0.05, 1e-2), (4, 0.05, 2e-2)]
    {
        let problem = plants::hyperbolic(Problem::builder(cube(states, 1.5), states), 0.2, 0.0);
        let error =
            error(&problem, &solve(&problem, effort), |x| x.iter().map(|x| x.cosh() - 1.0).sum());
        assert!(error < tolerance, "{states}: {error}");
    }
}

#[test]
fn noise_adds_its_expected_cost() {
    let problem = plants::hyperbolic(Problem::builder(cube(2, 1.5), 2), 0.2, 0.6);
    let exact = |x: &[f64]| x[0].cosh() + x[1].cosh() - 2.0 + 0.36 / 0.2;
    assert_close(error(&problem, &solve(&problem, 0.1), exact), 0.0, 5e-3);

    // One Brownian motion drives both states.
    let builder = Problem::builder(cube(2, 1.0), 1)
        .discount_rate(0.3)
        .noise(Noise::Matrix(mat![[0.3], [-0.4]]));
    let (problem, curvature) =
        plants::linear(builder, &mat![[0.0, 1.0], [0.5, 0.0]], &mat![[0.0], [1.0]]);
    let exact = |x: &[f64]| quadratic(&curvature, x) + quadratic(&curvature, &[0.3, -0.4]) / 0.3;
    assert_close(error(&problem, &solve(&problem, 0.1), exact), 0.0, 5e-3);
}

#[test]
fn the_pendulum_swings_up_at_the_optimal_cost() {
    // The least costs that IPOPT found by collocation, from eight guesses.
    let optima = [
        ([1.104780879346, -1.71406079257], 3.100717178),
        ([-3.112503746651, -0.209284803547], 8.396279246),
    ];
    let problem = plants::pendulum(plants::swing_up());
    let grid = solve(&problem, 1.0);
    for (start, optimum) in optima {
        assert_close(simulate(&problem, &grid, &start, 40.0)[2] / optimum, 1.0, 1e-2);
    }
    // At rest and hanging, the two ways up tie exactly.
    let end = simulate(&problem, &grid, &[PI, 0.0], 40.0);
    assert_close((end[0] / 2.0).sin().hypot(end[1]), 0.0, 1e-6);
}

#[test]
fn a_black_box_has_the_value_of_its_trace() {
    let builder = plants::swing_up().control_bounds(&[-2.0], &[2.0]);
    let (traced, boxed) = (plants::pendulum(builder.clone()), builder.model(Pendulum).unwrap());
    let grid = solve(&traced, 0.02);
    assert_close(error(&boxed, &solve(&boxed, 0.02), |x| grid.value(x)), 0.0, 2e-3);
}

#[test]
fn the_value_has_a_kink_between_two_wells() {
    // With g = a and f = (F + a²)/2, the value is the lesser integral of √F to a zero of F.
    let builder = Problem::builder(Region::between(&[-1.5], &[2.0]).unwrap(), 1);
    let problem = builder
        .trace(|_, a| [a[0]], |x, a| 0.5 * ((x[0] * x[0] - 1.0).powi(2) + squares(a)))
        .unwrap();
    let exact = |x: &[f64]| x[0].abs().powi(3) / 3.0 - x[0].abs() + 2.0 / 3.0;
    for second_order in [true, false] {
        let grid =
            GridSolver { second_order, ..GridSolver::default() }.solve(&problem).unwrap().value;
        assert_close(error(&problem, &grid, exact), 0.0, 3e-3);
        assert_close(gradient(&grid, &[0.1])[0] - gradient(&grid, &[-0.1])[0], -1.98, 0.01);
    }
}

#[test]
fn the_mesh_grows_to_hold_paths_that_leave_the_region() {
    // Fuller's problem has no regulator. From speed 2 the state brakes until x = 3.
    let builder = Problem::builder(Region::between(&[-1.0, -2.0], &[1.0, 2.0]).unwrap(), 1);
    let problem = builder
        .control_bounds(&[-1.0], &[1.0])
        .trace(|x, a| [x[1], a[0]], |x, _| x[0] * x[0])
        .unwrap();
    let solution = GridSolver { effort: 0.25, ..GridSolver::default() }.solve(&problem).unwrap();
    assert!(solution.escaped == 0.0 && solution.value.axes()[0].high() > 3.0);
    let exact = |x: &[f64]| {
        let side = (x[0] + 0.444623560 * x[1] * x[1].abs()).signum();
        let (x, v) = (side * x[0], side * x[1]);
        x * x * v
            + 2.0 / 3.0 * x * v.powi(3)
            + 2.0 / 15.0 * v.powi(5)
            + 0.764017548 * (x + 0.5 * v * v).powf(2.5)
    };
    assert_close(error(&problem, &solution.value, exact), 0.0, 5e-3);
}

#[test]
fn states_that_cannot_be_held_are_counted() {
    let builder =
        Problem::builder(cube(1, 2.0), 1).discount_rate(0.1).control_bounds(&[-1.0], &[1.0]);
    let (problem, _) = plants::linear(builder, &mat![[1.0]], &mat![[1.0]]);
    let solution = GridSolver::default().solve(&problem).unwrap();
    assert_close(solution.escaped, 0.5, 0.1);
    assert_close(simulate(&problem, &solution.value, &[0.98], 30.0)[0], 0.0, 1e-9);
}

#[test]
fn a_model_that_is_undefined_beyond_the_region_follows_its_saddle_path() {
    // With a capital share equal to the risk aversion, consumption is linear in capital.
    let builder = Problem::builder(Region::between(&[0.1], &[8.0]).unwrap(), 1).discount_rate(0.1);
    let problem = builder
        .control_bounds(&[0.0], &[f64::INFINITY])
        .trace(|k, c| [k[0].sqrt() - 0.1 * k[0] - c[0]], |_, c| -2.0 * c[0].sqrt())
        .unwrap();
    let grid = solve(&problem, 1.0);
    for capital in [0.2, 1.0, 6.25, 8.0] {
        assert_close(gradient(&grid, &[capital])[0].powi(-2) / capital, 0.3, 1e-3);
    }
}

#[test]
fn consumption_needs_no_bound_to_stay_feasible() {
    let builder = Problem::builder(Region::between(&[0.2], &[6.0]).unwrap(), 1).discount_rate(0.05);
    let free =
        builder.trace(|k, c| [k[0].powf(0.3) - 0.1 * k[0] - c[0]], |_, c| -c[0].ln()).unwrap();
    let bounded = solve(&plants::growth(), 1.0);
    assert_close(error(&free, &solve(&free, 1.0), |k| bounded.value(k)), 0.0, 1e-4);
}

#[test]
fn leaving_a_local_equilibrium_wins_where_it_is_cheaper() {
    let builder = Problem::builder(cube(1, 2.0), 1).discount_rate(0.05);
    let [found, given] = [builder.clone(), builder.equilibrium(&[1.0])].map(|builder| {
        let cost = |x: &[_], a: &[_]| (squares(x) - 1.0).powi(2) + 0.3 * x[0] + squares(a);
        solve(&builder.trace(|_, a| [a[0]], cost).unwrap(), 1.0)
    });
    assert_close(given.value(&[1.0]), found.value(&[1.0]), 0.01);
    assert!(gradient(&given, &[1.0])[0] > 1.0);
}

#[test]
fn an_equilibrium_with_no_useful_regulator_is_resolved() {
    let builder = Problem::builder(Region::between(&[-1.0], &[2.0]).unwrap(), 1);
    let flat = builder.clone().trace(|_, a| [a[0]], |x, a| x[0].powi(4) + squares(a)).unwrap();
    assert_close(error(&flat, &solve(&flat, 1.0), |x| x[0].abs().powi(3) / 1.5), 0.0, 1e-3);
    let bang_bang =
        builder.control_bounds(&[-1.0], &[1.0]).trace(|_, a| [a[0]], |x, _| x[0].abs()).unwrap();
    assert_close(error(&bang_bang, &solve(&bang_bang, 1.0), |x| 0.5 * x[0] * x[0]), 0.0, 1e-4);
}

#[test]
fn a_state_that_never_rests_gains_nothing_from_the_walls() {
    // The state is the logarithm of wealth, and the control the share consumed.
    let builder = Problem::builder(cube(1, 1.0), 1).discount_rate(0.1);
    for noise in [0.0, 0.2] {
        let saver = (builder.clone().noise(Noise::Scalar(noise)))
            .control_bounds(&[0.0], &[f64::INFINITY])
            .trace(|_, a| [0.03 - a[0]], |x, a| -a[0].ln() - x[0])
            .unwrap();
        let exact = |x: &[f64]| 10.0 * (0.7 - 0.1f64.ln() - x[0]);
        assert_close(error(&saver, &solve(&saver, 1.0), exact), 0.0, 1e-3);
    }
    let ramp = builder.trace(|_, _| [1.0.into()], |x, a| squares(x) + squares(a)).unwrap();
    let exact = |x: &[f64]| 10.0 * x[0] * x[0] + 200.0 * x[0] + 2000.0;
    assert_close(error(&ramp, &solve(&ramp, 1.0), exact), 0.0, 0.01);
}

#[test]
fn the_grid_stops_short_of_a_pole_at_zero() {
    let builder = Problem::builder(Region::between(&[0.5], &[2.0]).unwrap(), 1).discount_rate(0.04);
    let growth = builder
        .control_bounds(&[0.0], &[f64::INFINITY])
        .trace(|k, a| [(0.08 - a[0]) * k[0]], |k, a| 1.0 / (a[0] * k[0]))
        .unwrap();
    assert_close(error(&growth, &solve(&growth, 1.0), |k| 1.0 / (0.0036 * k[0])), 0.0, 1e-3);
}

#[test]
fn a_debt_that_can_only_grow_does_not_attract_the_paths() {
    let builder =
        Problem::builder(Region::between(&[1.0], &[10.0]).unwrap(), 1).discount_rate(0.04);
    let growth = builder
        .control_bounds(&[0.0], &[f64::INFINITY])
        .trace(|k, c| [0.07 * k[0] - c[0]], |_, c| 1.0 / c[0])
        .unwrap();
    assert_close(error(&growth, &solve(&growth, 1.0), |k| 1.0 / (0.055 * 0.055 * k[0])), 0.0, 1e-3);
}

#[test]
fn letting_the_state_go_wins_where_its_cost_saturates() {
    let builder = Problem::builder(cube(1, 1.5), 1).discount_rate(1.0);
    let problem =
        builder.trace(|x, a| [x[0] + a[0]], |x, a| squares(a) + 1.0 - (-squares(x)).exp());
    // Doing nothing costs 0.97754, and bringing the state home 2.73.
    let value = solve(&problem.unwrap(), 1.0).value(&[1.4]);
    assert!((0.97..=0.97755).contains(&value), "{value}");
}

#[test]
fn a_cost_without_bound_gets_no_value() {
    let beyond = Problem::builder(Region::between(&[2.0], &[3.0]).unwrap(), 1);
    let problems = [
        beyond.control_bounds(&[-1.0], &[1.0]).trace(|x, a| [x[0] + a[0]], |x, _| squares(x)),
        (Problem::builder(cube(1, 1.0), 1).discount_rate(0.1))
            .trace(|_, a| [a[0]], |x, a| squares(a) - squares(x)),
        Problem::builder(cube(1, 1.0), 1)
            .trace(|_, _| [0.0.into()], |x, a| squares(x) + squares(a)),
    ];
    for problem in problems {
        let result = GridSolver::default().solve(&problem.unwrap());
        assert!(matches!(result, Err(Error::GridNotConverged { .. })));
    }
}

#[test]
fn units_and_threads_do_not_matter() {
    let spring = |unit: f64, threads: usize| {
        let builder = Problem::builder(Region::between(&[-unit, -1.0], &[unit, 1.0]).unwrap(), 1);
        let dynamics =
            |x: &[hjb_deterministic::Expr], a: &[_]| [unit * x[1], (x[0] / unit).powi(3) + a[0]];
        let problem =
            builder.trace(dynamics, |x, a| ((x[0] / unit).powi(2) + squares(a)) / unit).unwrap();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| solve(&problem, 0.06))
    };
    let plain = spring(1.0, 1);
    assert_eq!(plain, spring(1.0, 3));
    for unit in [1e-9, 1e7] {
        assert_close(
            unit * spring(unit, 1).value(&[0.7 * unit, 0.4]) / plain.value(&[0.7, 0.4]),
            1.0,
            1e-4,
        );
    }
}

#[test]
fn a_saved_or_exported_grid_gives_the_same_gradient() {
    let grid = solve(&plants::pendulum(plants::swing_up()), 0.02);
    let format = Format { kind: "grid", version: 1 };
    assert_eq!(format.from_bytes::<ValueGrid>(&format.to_bytes(&grid).unwrap()).unwrap(), grid);

    let states = [[0.01, -0.02], [1.0, 2.0], [-20.0, 0.5], [7.0, -30.0], [PI, 0.0]];
    let call = |[x, v]: [f64; 2]| {
        format!("slope((double[]){{{x}, {v}}}, g); printf(\"%.17g %.17g\\n\", g[0], g[1]);")
    };
    let found =
        run_c(&grid.to_c("slope").unwrap(), &format!("double g[2]; {}", states.map(call).concat()));
    assert_eq!(found.len(), states.len());
    for (found, state) in found.iter().zip(states) {
        found
            .iter()
            .zip(gradient(&grid, &state))
            .for_each(|(&c, rust)| assert_close(c, rust, 1e-10));
    }
}

#[test]
fn far_outliers_do_not_blur_the_rest() {
    let drift = |x: &[Expr]| 2.0 * (2.0 * x[0]).sin() - 5.0 * x[0];
    let mut rows = Mat::from_fn(40, 1, |s, _| 0.05 * s as f64 - 1.0);
    (rows[(0, 0)], rows[(1, 0)]) = (-300.0, 20_000.0);
    // The cost is made so that the value is x² / 2 + sin²(x) / 4.
    let slope = |x: &[Expr]| x[0] + 0.25 * (2.0 * x[0]).sin();
    let cost = |x: &[Expr], a: &[Expr]| slope(x) * (0.5 * slope(x) - drift(x)) + 0.5 * squares(a);
    let builder = Problem::builder(Region::samples(rows.as_ref()).unwrap(), 1).equilibrium(&[0.0]);
    let problem = builder.trace(|x, a| [drift(x) + a[0]], cost);
    let grid = solve(&problem.unwrap(), 0.1);
    for (x, found) in rows.col(0).iter().zip(grid.value_rows(rows.as_ref()).unwrap()) {
        let exact = 0.5 * x * x + 0.25 * x.sin().powi(2);
        assert_close(found, exact, 2e-3 * exact + 1e-5);
    }
    let call = |x: &f64| format!("slope((double[]){{{x:?}}}, g); printf(\"%.17g\\n\", g[0]);");
    let body = format!("double g[1]; {}", rows.col(0).iter().map(call).collect::<String>());
    let (c, rust) =
        (run_c(&grid.to_c("slope").unwrap(), &body), grid.gradient_rows(rows.as_ref()).unwrap());
    (0..40).for_each(|s| assert_close(c[s][0], rust[(s, 0)], 1e-8));
}

/// The reference is from central differences on 8,001 nodes from −7 to 7.
#[test]
fn the_mesh_holds_the_paths_that_noise_drives_from_the_region() {
    let builder = Problem::builder(cube(1, 1.0), 1).discount_rate(0.1).noise(Noise::Scalar(0.5));
    let problem =
        builder.trace(|x, a| [x[0].sin() - x[0].powi(3) + a[0]], |x, a| squares(x) + squares(a));
    assert_close(solve(&problem.unwrap(), 1.0).value(&[0.8]), 4.66544, 2e-4);
}

#[test]
fn impossible_requests_are_refused() {
    let (solver, problem) = (GridSolver::default(), plants::pendulum(plants::swing_up()));
    for effort in [0.0, f64::NAN, 1e9] {
        assert!(matches!(GridSolver { effort, ..solver }.solve(&problem), Err(Error::Input(_))));
    }
    let large = plants::hyperbolic(Problem::builder(cube(5, 1.0), 5), 0.1, 0.0);
    assert!(matches!(solver.solve(&large), Err(Error::Unsupported(_))));
    let dear = Problem::builder(cube(1, 1.0), 1)
        .trace(|_, a| [a[0]], |x, a| 1.0 + squares(x) + squares(a));
    assert!(matches!(solver.solve(&dear.unwrap()), Err(Error::InfiniteCost(_))));
    let cancelled = progress::observe(|_| ControlFlow::Break(()), || solver.solve(&problem));
    assert!(matches!(cancelled, Err(Error::Cancelled(_))));
}
