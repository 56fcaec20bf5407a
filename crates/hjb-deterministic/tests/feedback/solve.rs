use std::ops::ControlFlow;

use hjb_deterministic::faer::Mat;
use hjb_deterministic::{
    Error, Expr, Law, Method, Model, Problem, Region, Simulation, Solver, Trajectory, progress,
    solve,
};

use crate::plants::{self, cube, gaps, half_squares, mean, ring, ring_value};

fn by(method: Method, problem: &Problem) -> Law {
    Solver { method: Some(method), ..Solver::default() }.solve(problem).unwrap()
}

#[test]
fn a_linear_problem_gets_its_lqr() {
    let problem = cube(5, 1.0, 5)
        .trace(|_, a| a.to_vec(), |x, a| 4.0 * half_squares(x) + half_squares(a))
        .unwrap();
    let law = solve(&problem).unwrap();
    assert_eq!(law.report().method, Method::Lqr);
    // The gap is a difference of two integrals, and no smaller than their errors.
    assert!(law.report().gap.p99 < 1e-4);
    // Riccati's equation gives P = 2I, so the gain is 2I and the value x·x.
    for i in 0..5 {
        let x: Vec<f64> = (0..5).map(|j| f64::from(i == j)).collect();
        let errors = law.control(&x).unwrap().into_iter().zip(&x).map(|(u, x)| u + 2.0 * x);
        assert!(errors.chain([law.value(&x).unwrap() - 1.0]).all(|error| error.abs() < 1e-12));
    }
    assert!((law.report().law.mean_cost - 5.0 / 3.0).abs() < 0.15);
}

#[test]
fn the_law_and_its_value_are_near_optimal() {
    let problem = ring(cube(6, 1.5, 6), 0.0);
    let law = solve(&problem).unwrap();
    let gaps = gaps(&problem, &law, |x| ring_value(x, 0.0));
    assert!(gaps[0] > -1e-5 && mean(&gaps) < 2e-4, "{gaps:?}");
    assert_eq!(law.report().law.stabilized, 256);
    assert!(law.report().warnings().is_empty());
    for x in plants::states(&problem, 16) {
        assert!((law.value(&x).unwrap() / ring_value(&x, 0.0) - 1.0).abs() < 0.01);
        assert!((law.gradient(&x).unwrap()[0] - 2.0 * x[0].sinh()).abs() < 0.05);
    }
}

#[test]
fn the_estimated_gap_is_the_true_one() {
    let problem = ring(cube(6, 1.0, 6), 0.0);
    let law = by(Method::Lqr, &problem);
    let ratio = law.report().gap.median / gaps(&problem, &law, |x| ring_value(x, 0.0))[32];
    assert!((0.75..1.3).contains(&ratio), "{ratio}");
    assert_eq!(law.report().cost_ratio, Some(1.0));
}

#[test]
fn it_starts_where_the_lqr_loses_most_of_the_region() {
    let problem = ring(cube(5, 3.0, 5), 0.0);
    let law = solve(&problem).unwrap();
    assert!(law.report().lqr.unwrap().lost > 200);
    assert!(mean(&gaps(&problem, &law, |x| ring_value(x, 0.0))) < 1e-3);
}

#[test]
fn noise_is_part_of_the_optimum() {
    let law = solve(&ring(cube(5, 1.5, 5), 0.8)).unwrap();
    let x = [1.2, -0.6, 0.0, 0.3, -1.4];
    for (control, x) in law.control(&x).unwrap().iter().zip(x) {
        assert!((control + 2.0 * x.sinh()).abs() < 0.05, "{control} at {x}");
    }
    assert!((law.value(&x).unwrap() / ring_value(&x, 0.8) - 1.0).abs() < 0.03);
}

#[test]
fn under_noise_the_report_measures_the_gap_and_the_values_error() {
    // A law's excess cost is the integral of half its squared distance from the optimal law.
    let problem = ring(cube(5, 0.3, 5), 0.3);
    let law = by(Method::Lqr, &problem);
    let starts = plants::states(&problem, 256);
    let paths = Simulation { steps: 400, ..Simulation::new(12.0) }.run(
        &problem,
        &law,
        plants::matrix(&starts).as_ref(),
    );
    let gap = |(path, start): (&Trajectory, &Vec<f64>)| {
        let excess = |k: usize, i: usize| {
            let miss = path.controls[(k, i)] + 2.0 * path.states[(k, i)].sinh();
            0.5 * miss * miss * (-plants::RING_RATE * path.times[k]).exp() * path.times[1]
        };
        (0..400 * 5).map(|n| excess(n / 5, n % 5)).sum::<f64>() / ring_value(start, 0.3)
    };
    let mut gaps: Vec<f64> = paths.unwrap().iter().zip(&starts).map(gap).collect();
    gaps.sort_by(f64::total_cmp);
    let ratio = law.report().gap.median / gaps[128];
    assert!((0.5..1.6).contains(&ratio), "{ratio}");
    assert!(law.report().value_error.unwrap() < 0.03, "{:?}", law.report().value_error);
}

#[test]
fn a_noisy_cost_has_its_closed_form() {
    let (drift, noise) = (0.5, 0.7);
    for rate in [0.01, 1.0] {
        let law = by(Method::Lqr, &plants::scalar(cube(1, 1.0, 1), drift, rate, noise));
        let expected =
            0.5 * plants::scalar_curvature(drift, rate) * (1.0 / 3.0 + noise * noise / rate);
        let found = law.report().law.mean_cost;
        assert!((found / expected - 1.0).abs() < 0.06, "{found} against {expected}");
    }
}

#[test]
fn units_and_stiffness_do_not_matter() {
    // Three cells of the ring in other units and about another origin, and a fast state that they drive.
    let (units, origin) = ([1e-4, 1.0, 1e5, 1.0], [3e-4, -2.0, 0.0, 0.0]);
    let corner = |side: f64| [0, 1, 2, 3].map(|i| origin[i] + side * units[i]);
    let model = ring(cube(3, 1.5, 3), 0.0).function().unwrap().clone();
    let plain = |x: &[Expr], a: &[Expr]| {
        let x: Vec<Expr> = (0..3).map(|i| (x[i] - origin[i]) / units[i]).collect();
        model.call(&[&x, &[a[0] * 1e3, a[1], a[2]]])
    };
    let problem = Problem::builder(Region::between(&corner(-1.5), &corner(1.5)).unwrap(), 3)
        .discount_rate(plants::RING_RATE)
        .trace(
            |x, a| {
                let rates = plain(x, a);
                [rates[0] * units[0], rates[1], rates[2] * units[2], 1e5 * (x[1] + 2.0 - x[3])]
            },
            |x, a| 1e6 * plain(x, a)[3],
        )
        .unwrap();
    let optimal =
        |x: &[f64]| 1e6 * ring_value(&[0, 1, 2].map(|i| (x[i] - origin[i]) / units[i]), 0.0);
    let gaps = gaps(&problem, &solve(&problem).unwrap(), optimal);
    assert!(mean(&gaps) < 1e-3, "{gaps:?}");
}

#[test]
fn the_estimate_survives_stiffness_that_the_equilibrium_lacks() {
    // The second state is fast wherever the first is large, and follows it. It costs nothing.
    let model = ring(cube(1, 1.5, 1), 0.0).function().unwrap().clone();
    let problem = cube(2, 1.5, 1)
        .discount_rate(plants::RING_RATE)
        .trace(
            |x, a| [model.call(&[&x[..1], a])[0], (1.0 + 60.0 * x[0] * x[0]) * (x[0] - x[1])],
            |x, a| model.call(&[&x[..1], a])[1],
        )
        .unwrap();
    let law = by(Method::Network, &problem);
    assert!(mean(&gaps(&problem, &law, |x| ring_value(&x[..1], 0.0))) < 1e-3);
    assert!(law.report().gap.p90 < 1e-3);
}

#[test]
fn bounded_and_non_affine_controls_reach_the_grids_cost() {
    let problem = cube(2, 1.0, 1)
        .discount_rate(0.1)
        .control_bounds(&[-1.0], &[1.5])
        .trace(
            |x, a| [x[1], -x[0] + 0.3 * x[0] * x[0] - 0.2 * x[1] + (1.5 * a[0]).tanh()],
            |x, a| 4.0 * half_squares(x) + half_squares(a) + 0.1 * a[0].powi(4),
        )
        .unwrap();
    let [network, grid] = [Method::Network, Method::Grid].map(|method| by(method, &problem));
    let ratio = network.report().law.mean_cost / grid.report().law.mean_cost;
    assert!((ratio - 1.0).abs() < 2e-3, "{ratio}");
    assert!(network.report().cost_ratio.unwrap() < 0.99);
}

#[test]
fn a_region_that_cannot_be_held_is_warned_of_or_else_an_error() {
    let problem = plants::scalar(cube(1, 2.0, 1).control_bounds(&[-1.0], &[1.0]), 1.0, 0.1, 0.0);
    let law = solve(&problem).unwrap();
    let report = law.report();
    assert!(
        (100..156).contains(&report.law.lost) && report.law.stabilized + report.law.lost == 256
    );
    assert!(report.lost_states.iter().all(|x| x[0].abs() > 0.99));
    assert!(report.law.mean_cost.is_infinite() && report.gap.p90.is_infinite());
    assert!(report.to_string().starts_with("WARNING: the law loses"));
    let beyond = cube(1, 2.0, 1).region(Region::between(&[1.5], &[2.0]).unwrap());
    let beyond = plants::scalar(beyond.control_bounds(&[-1.0], &[1.0]), 1.0, 0.1, 0.0);
    assert!(matches!(solve(&beyond), Err(Error::StatesLost { .. })));
}

#[test]
fn a_heavy_discount_lets_the_state_drift() {
    let law = solve(&plants::scalar(cube(1, 1.0, 1), 1.0, 5.0, 0.0)).unwrap();
    assert!((law.control(&[1.0]).unwrap()[0] + plants::scalar_curvature(1.0, 5.0)).abs() < 1e-3);
    assert!(!law.report().equilibrium_attracts && law.report().law.drifting == 256);
    assert!(law.report().to_string().contains("optimal to let the state drift"));
}

#[test]
fn a_cost_that_pulls_away_from_the_equilibrium_has_its_closed_form() {
    // In growth with output √k and utility 2√c, consumption is a fixed multiple of capital.
    let (rate, decay) = (0.1, 0.05);
    let problem = Problem::builder(Region::between(&[3.0], &[25.0]).unwrap(), 1)
        .discount_rate(rate)
        .control_bounds(&[1e-3], &[50.0])
        .trace(|k, c| [k[0].sqrt() - decay * k[0] - c[0]], |_, c| -2.0 * c[0].sqrt())
        .unwrap();
    let law = by(Method::Network, &problem);
    for capital in [4.0, 11.0, 24.0] {
        let share = law.control(&[capital]).unwrap()[0] / capital;
        assert!((share / (2.0 * rate + decay) - 1.0).abs() < 0.02, "{share}");
    }
}

#[test]
fn a_black_box_is_solved_but_not_saved() {
    struct Cubic;
    impl Model for Cubic {
        fn evaluate(&self, x: &[f64], a: &[f64], g: &mut [f64]) -> f64 {
            g[0] = x[0].powi(3) + a[0];
            0.5 * (x[0] * x[0] + a[0] * a[0])
        }
    }
    let law = by(Method::Network, &cube(1, 1.5, 1).model(Cubic).unwrap());
    assert!((law.control(&[1.0]).unwrap()[0] + 1.0 + 2f64.sqrt()).abs() < 0.03);
    assert!(matches!(law.to_bytes(), Err(Error::Save(_))) && law.to_c("law").is_err());
}

#[test]
fn the_report_tests_samples_that_training_never_saw() {
    let rows = Mat::from_fn(400, 1, |s, _| s as f64 / 200.0 - 1.0);
    let builder = Problem::builder(Region::samples(rows.as_ref()).unwrap(), 1);
    assert_eq!(by(Method::Network, &ring(builder, 0.0)).report().states, 100);
    let few = Problem::builder(Region::samples(rows.subrows(200, 2)).unwrap(), 1);
    assert_eq!(by(Method::Lqr, &ring(few, 0.1)).report().states, 256);
}

#[test]
fn a_seed_gives_one_law_on_any_number_of_threads() {
    let problem = ring(cube(3, 1.5, 3), 0.3);
    let bytes = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let solver = Solver { seed, effort: 0.01, method: Some(Method::Network), max_size: None };
        pool.install(|| solver.solve(&problem).unwrap().to_bytes().unwrap())
    };
    assert!(bytes(1, 5) == bytes(3, 5) && bytes(1, 5) != bytes(1, 6));
}

#[test]
fn bad_settings_and_cancellation_are_errors() {
    let problem = ring(cube(5, 1.5, 5), 0.0);
    for effort in [0.0, f64::NAN, 1e9] {
        assert!(matches!(
            Solver { effort, ..Solver::default() }.solve(&problem),
            Err(Error::Input(_))
        ));
    }
    let grid = Solver { method: Some(Method::Grid), ..Solver::default() };
    assert!(matches!(grid.solve(&problem), Err(Error::Unsupported(_))));
    let cancelled = progress::observe(|_| ControlFlow::Break(()), || solve(&problem));
    assert!(matches!(cancelled, Err(Error::Cancelled(_))));
}
