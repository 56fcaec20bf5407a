//! Problems whose linearisation has no regulator, or a misleading one.

use hjb_deterministic::faer::Mat;
use hjb_deterministic::{Error, Expr, Law, Method, Noise, Problem, Region, Solver, solve};

use crate::plants::{
    RING_RATE, cube, gaps, half_squares, mean, ring, ring_value, scalar_curvature,
};

fn held(problem: &Problem) -> Law {
    let law = solve(problem).unwrap();
    let report = law.report();
    assert!(report.law.stabilized == report.states && report.gap.median < 5e-3, "{report}");
    law
}

#[test]
fn a_state_that_nothing_feels_may_run_off() {
    // The last state is an odometer.
    let model = ring(cube(4, 1.5, 4), 0.0).function().unwrap().clone();
    let problem = cube(5, 1.5, 4)
        .discount_rate(RING_RATE)
        .trace(
            |x, a| [&model.call(&[&x[..4], a])[..4], &[3.0 + x[0].cos()]].concat(),
            |x, a| model.call(&[&x[..4], a])[4],
        )
        .unwrap();
    assert!(matches!(problem.linearization(), Err(Error::NoEquilibrium)));
    let law = held(&problem);
    assert!(mean(&gaps(&problem, &law, |x| ring_value(&x[..4], 0.0))) < 2e-4);
    let [near, far] = [0.0, 1e6].map(|x| law.control(&[1.0, -0.5, 0.2, 0.7, x]).unwrap()[0]);
    assert!((near - far).abs() < 1e-6);
}

#[test]
fn agents_may_agree_on_any_position_without_a_discount() {
    // Each agent's offset from the mean is a scalar problem whose value is half its square.
    let spread = |x: &[Expr]| {
        let centre = x.iter().copied().sum::<Expr>() / 5.0;
        half_squares(&x.iter().map(|&x| x - centre).collect::<Vec<_>>())
    };
    let problem = cube(5, 1.0, 5).trace(|_, a| a.to_vec(), |x, a| spread(x) + half_squares(a));
    let law = held(&problem.unwrap());
    assert!((law.value(&[7.0, 5.0, 6.0, 6.0, 6.0]).unwrap() - 1.0).abs() < 1e-4);
}

#[test]
fn bang_bang_control_is_smoothed() {
    let builder = cube(5, 1.0, 5).control_bounds(&[-1.0], &[1.0]);
    let problem = builder.trace(|_, a| a.to_vec(), |x, _| half_squares(x)).unwrap();
    let law =
        Solver { method: Some(Method::Network), ..Solver::default() }.solve(&problem).unwrap();
    assert!(law.report().law.stabilized == 256 && law.report().gap.median < 5e-3);
    let gaps = gaps(&problem, &law, |x| x.iter().map(|x| x.abs().powi(3) / 6.0).sum());
    assert!(law.report().smoothed && gaps[32] < 0.01, "{gaps:?}");
}

#[test]
fn a_flat_cost_is_smoothed() {
    let quartic =
        |x: &[Expr], a: &[Expr]| x.iter().zip(a).map(|(x, a)| x.powi(4) + a.powi(2)).sum();
    let problem = cube(5, 1.0, 5).trace(|_, a| a.to_vec(), quartic).unwrap();
    let law = held(&problem);
    let gaps = gaps(&problem, &law, |x| x.iter().map(|x| x.abs().powi(3) / 1.5).sum());
    assert!(law.report().smoothed && gaps[32] < 0.01, "{gaps:?}");
}

#[test]
fn an_epidemic_is_steered_to_the_equilibrium_that_it_can_reach() {
    // Susceptible, exposed, infectious, in hospital and immune, which sum to one.
    let rows = Mat::from_fn(600, 5, |s, i| {
        let share =
            |k: usize, most: f64| most * (25.0 + (s * [7, 11, 13, 17][k] % 50) as f64) / 75.0;
        let others = [share(0, 0.04), share(1, 0.04), share(2, 0.002), share(3, 0.5)];
        if i == 0 { 1.0 - others.iter().sum::<f64>() } else { others[i - 1] }
    });
    let dynamics = |x: &[Expr], a: &[Expr]| {
        let flows =
            [0.5 * (1.0 - a[0]) * x[0] * x[2], x[1] / 4.0, x[2] / 7.0, x[3] / 2.0, x[4] / 100.0];
        (0..5).map(|i| flows[(i + 4) % 5] - flows[i]).collect::<Vec<_>>()
    };
    let problem = Problem::builder(Region::samples(rows.as_ref()).unwrap(), 1)
        .discount_rate(0.005)
        .control_bounds(&[0.0], &[0.6])
        .trace(dynamics, |x, a| 10.0 * x[2] + a[0] * a[0])
        .unwrap();
    assert!(held(&problem).report().cost_ratio.unwrap() < 0.9);
}

#[test]
fn a_state_that_only_noise_moves_is_not_conserved() {
    // The first state chases a random walk, which always starts from zero.
    let rows = Mat::from_fn(8, 2, |s, i| if i == 0 { s as f64 / 8.0 - 0.5 } else { 0.0 });
    let problem = Problem::builder(Region::samples(rows.as_ref()).unwrap(), 1)
        .discount_rate(1.0)
        .noise(Noise::Diagonal(vec![0.0, 0.3]))
        .trace(|x, a| [a[0], 0.0 * x[1]], |x, a| half_squares(&[x[0] - x[1], a[0]]))
        .unwrap();
    let solver = Solver { method: Some(Method::Network), ..Solver::default() };
    let control = solver.solve(&problem).unwrap().control(&[0.0, 1.0]).unwrap()[0];
    assert!((control - scalar_curvature(0.0, 1.0)).abs() < 1e-3, "{control}");
}
