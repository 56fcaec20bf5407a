use std::f64::consts::{PI, TAU};

use hjb_deterministic::faer::{Mat, mat};
use hjb_deterministic::{Error, Expr, Noise, Problem, ProblemBuilder, Region};

use crate::assert_close;
use crate::plants::{self, Pendulum, cube, squares};

fn scalar() -> ProblemBuilder {
    Problem::builder(cube(1, 1.0), 1)
}

fn message(builder: ProblemBuilder) -> String {
    builder.trace(|x, a| [x[0] + a[0]], |x, a| squares(x) + squares(a)).unwrap_err().to_string()
}

#[test]
fn bad_settings_are_named() {
    for (builder, words) in [
        (scalar().discount_rate(-1.0), "discount_rate is -1"),
        (scalar().control_bounds(&[1.0], &[0.0]), "high bound of control 0"),
        (scalar().control_bounds(&[f64::NAN], &[0.0]), "low bound of control 0"),
        (scalar().control_bounds(&[0.0, 0.0], &[1.0]), "has length 2"),
        (scalar().periodic(1, 1.0), "a periodic state is 1"),
        (scalar().periodic(0, 0.0), "the period of state 0"),
        (scalar().periodic(0, 2.0), "the dynamics repeat"),
        (scalar().noise(Noise::Scalar(1.0)), "give a positive discount_rate"),
        (scalar().discount_rate(1.0).noise(Noise::Matrix(Mat::zeros(2, 1))), "noise is 2 x 1"),
        (scalar().equilibrium(&[f64::NAN]), "equilibrium holds NaN"),
        (Problem::builder(cube(1, 1.0), 0), "controls is 0"),
        (Problem::builder(cube(1, 1.0), 1 << 40), "GiB"),
        (Problem::builder(cube(2, 1.0), 1), "the result of dynamics has length 1"),
    ] {
        let message = message(builder);
        assert!(message.contains(words), "{message}");
    }
    assert!(Region::between(&[0.0], &[0.0]).is_err());
    assert!(Region::between(&[], &[]).is_err());
    assert!(Region::samples(mat![[f64::INFINITY]].as_ref()).is_err());
}

#[test]
fn nan_inside_the_region_is_located() {
    match scalar().trace(|x, a| [x[0].sqrt() + a[0]], |_, a| squares(a)) {
        Err(Error::NotFinite { output, state, .. }) => {
            assert!(output == "dynamics[0]" && state[0] < 0.0)
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_hamiltonian_without_a_minimum_is_refused() {
    for power in [0, 1, 2, 3] {
        let problem = scalar().trace(|x, a| [x[0] + a[0]], |x, a| squares(x) - a[0].powi(power));
        assert!(matches!(problem, Err(Error::NoMinimum { .. })), "{power}: {problem:?}");
    }
    let concave_somewhere = scalar().trace(|_, a| [a[0]], |x, a| x[0] * squares(a));
    assert!(matches!(concave_somewhere, Err(Error::NoMinimum { state }) if state[0] < 0.0));
}

#[test]
fn the_upright_equilibrium_is_found_from_a_region_about_the_hanging_one() {
    let region = Region::between(&[2.0, -1.0], &[4.0, 1.0]).unwrap();
    let problem = plants::pendulum(Problem::builder(region, 1).periodic(0, TAU));
    assert_close(problem.linearization().unwrap().state[0].cos(), 1.0, 1e-12);
}

#[test]
fn the_growth_model_rests_at_the_modified_golden_rule() {
    let problem = plants::growth();
    let (at, capital) = (problem.linearization().unwrap(), 2f64.powf(1.0 / 0.7));
    let consumption = capital.powf(0.3) - 0.1 * capital;
    assert_close(at.state[0], capital, 1e-9);
    assert_close(at.control[0], consumption, 1e-9);
    assert_close(at.costate[0], -1.0 / consumption, 1e-9);
    // The slope of the saddle path of the Euler equation.
    let bend = 0.21 * capital.powf(-1.7) * consumption;
    assert_close(-at.gain[(0, 0)], 0.025 + (0.025f64.powi(2) + bend).sqrt(), 1e-7);
}

#[test]
fn the_equilibrium_does_not_depend_on_units() {
    for (length, force) in [(1.0, 1.0), (1e-6, 1e5), (1e7, 1e-4)] {
        let region = Region::between(&[-2.0 * length, -2.0], &[2.0 * length, 2.0]).unwrap();
        let problem = Problem::builder(region, 1).discount_rate(0.1).trace(
            |x, a| [length * x[1], (x[0] / length).sin() + a[0] / force],
            |x, a| (x[0] / length - 1.0).powi(2) + (a[0] / force + 1f64.sin()).powi(2),
        );
        let problem = problem.unwrap();
        let at = problem.linearization().unwrap();
        assert_close(at.state[0] / length, 1.0, 1e-9);
        assert_close(at.control[0] / force, -1f64.sin(), 1e-9);
    }
}

#[test]
fn the_users_equilibrium_picks_among_several() {
    let wells = |builder: ProblemBuilder| {
        builder.trace(|_, a| [a[0]], |x, a| (x[0] * x[0] - 0.25).powi(2) + squares(a)).unwrap()
    };
    for side in [-0.5, 0.5] {
        let problem = wells(scalar().equilibrium(&[0.9 * side]));
        assert_close(problem.linearization().unwrap().state[0], side, 1e-10);
    }
    assert_close(wells(scalar()).linearization().unwrap().state[0].abs(), 0.5, 1e-10);
}

#[test]
fn a_control_that_presses_on_its_bound_stays_there() {
    let builder = scalar().discount_rate(0.1).control_bounds(&[-0.5], &[0.5]);
    let problem =
        builder.trace(|x, a| [a[0] - x[0]], |x, a| (x[0] - 2.0).powi(2) + 0.1 * squares(a));
    let problem = problem.unwrap();
    let at = problem.linearization().unwrap();
    assert_close(at.state[0], 0.5, 1e-10);
    assert_eq!((at.control[0], at.gain[(0, 0)]), (0.5, 0.0));
    assert_close(at.curvature[(0, 0)], 2.0 / 2.1, 1e-7);
}

#[test]
fn a_missing_equilibrium_or_regulator_is_reported() {
    let drifting =
        Problem::builder(cube(2, 1.0), 1).trace(|_, a| [1.0.into(), a[0]], |_, a| squares(a));
    assert!(matches!(drifting.unwrap().linearization(), Err(Error::NoEquilibrium)));
    let unreachable = Problem::builder(cube(2, 1.0), 1)
        .trace(|x, a| [x[0], a[0]], |x, a| squares(x) + squares(a));
    assert!(matches!(unreachable.unwrap().linearization(), Err(Error::NoRegulator { .. })));
}

#[test]
fn a_black_box_agrees_with_its_trace() {
    let (traced, boxed) =
        (plants::pendulum(plants::swing_up()), plants::swing_up().model(Pendulum).unwrap());
    let [x, costate] = [0, 1].map(|seed| traced.region().sample(9, seed));
    let [from_trace, from_box] = [&traced, &boxed].map(|problem| {
        let (mut evaluator, mut a, mut out) = (problem.evaluator(), vec![0.0; 9], vec![0.0; 54]);
        let costate: Vec<f64> = costate.iter().map(|p| 0.3 * p).collect();
        evaluator.minimize(&x, &costate, &mut a);
        evaluator.evaluate(&x, &a, &mut out[..27]);
        evaluator.hamiltonian_gradient(&x, &a, &costate, 0.7, &mut out[27..]);
        let gain = &problem.linearization().unwrap().gain;
        [a, out, vec![gain[(0, 0)], gain[(0, 1)]]].concat()
    });
    from_trace.iter().zip(from_box).for_each(|(&traced, boxed)| assert_close(boxed, traced, 1e-6));
}

#[test]
fn angles_wrap_about_the_regions_centre() {
    let mut x = [7.0, -PI - 0.5, 100.0, -100.0];
    plants::pendulum(plants::swing_up()).wrap(&mut x);
    x.iter()
        .zip([7.0 - TAU, PI - 0.5, 100.0, -100.0])
        .for_each(|(&x, want)| assert_close(x, want, 1e-12));
}

#[test]
fn a_kink_at_the_equilibrium_gives_a_moderate_regulator() {
    let problem =
        scalar().trace(|x, a| [x[0] + a[0]], |x, a| squares(x) + a[0].abs() + squares(a)).unwrap();
    // A short difference across the kink would give about a million.
    assert!((2.0..200.0).contains(&problem.linearization().unwrap().r[(0, 0)]));
}

#[test]
fn a_target_is_found_among_the_equilibria_of_many_wells() {
    let wells = |x: &[Expr], a: &[Expr]| {
        (0..10)
            .map(|i| x[i] - x[i].powi(3) + 0.3 * (x[(i + 9) % 10] - x[i]) + a[i])
            .collect::<Vec<_>>()
    };
    let cost = |x: &[Expr], a: &[Expr]| {
        x.iter().map(|&x| (x - 1.0).powi(2)).sum::<Expr>() + 2.0 * squares(a)
    };
    let problem =
        Problem::builder(cube(10, 1.5), 10).discount_rate(0.5).trace(wells, cost).unwrap();
    problem.linearization().unwrap().state.iter().for_each(|&x| assert_close(x, 1.0, 1e-9));
}
