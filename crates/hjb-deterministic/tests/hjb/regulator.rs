//! The equilibrium and its regulator, under each clock and at the limits.

use core_linalg::random::Stream;
use hjb_deterministic::{Clock, Expr, Problem, ProblemBuilder, Region};

fn line(states: usize) -> ProblemBuilder {
    Problem::builder(Region::between(&vec![-1.0; states], &vec![1.0; states]).unwrap(), states)
}

fn assert_near(found: f64, right: f64) {
    assert!((found - right).abs() < 1e-6 * (1.0 + right.abs()), "{found} is not {right}");
}

#[test]
fn brock_and_mirmans_growth_has_its_closed_form() {
    // The value is a constant less α ln(k) / (1 - αβ), and consumption is 1 - αβ of output.
    let (alpha, beta): (f64, f64) = (0.36, 0.96);
    let problem = Problem::builder(Region::between(&[0.05], &[0.5]).unwrap(), 1)
        .clock(Clock::Discrete)
        .discount(beta)
        .control_bounds(&[1e-3], &[10.0])
        .trace(|k, c| [k[0].powf(alpha) - c[0]], |_, c| -c[0].ln())
        .unwrap();
    let (local, kept) = (problem.linearization().unwrap(), 1.0 - alpha * beta);
    let capital = (alpha * beta).powf(1.0 / (1.0 - alpha));
    assert_near(local.state[0], capital);
    assert_near(local.costate[0], -alpha / (kept * capital));
    assert_near(local.curvature[(0, 0)], alpha / (kept * capital * capital));
    assert_near(local.gain[(0, 0)], -kept / beta);
}

#[test]
fn a_held_control_has_the_regulator_of_the_exactly_sampled_problem() {
    // For x' = u a period h costs h x² + h² x u + (h³/3 + h) u², so the value is √(1 + h²/12) x².
    for h in [1e-3, 0.5, 20.0] {
        let builder = line(1).clock(Clock::Sampled(h));
        let problem = builder.trace(|_, u| [u[0]], |x, u| x[0] * x[0] + u[0] * u[0]).unwrap();
        let (local, value) = (problem.linearization().unwrap(), (1.0 + h * h / 12.0).sqrt());
        assert_near(local.curvature[(0, 0)], 2.0 * value);
        assert_near(local.gain[(0, 0)], (h / 2.0 + value) / (h * h / 3.0 + 1.0 + value * h));
    }
}

#[test]
fn a_setpoint_beyond_a_limit_rests_on_the_limit() {
    let cost = |x: &[Expr], u: &[Expr]| (x[0] - 3.0).powi(2) + 0.1 * u[0] * u[0];
    let bounded = line(1).state_bounds(&[-2.0], &[1.5]);
    for builder in [bounded, line(1).constraints(|at| [at.x[0] + at.u[0] - 3.0])] {
        let problem = builder.discount_rate(0.1).trace(|x, u| [u[0] - x[0]], cost).unwrap();
        assert_near(problem.linearization().unwrap().state[0], 1.5);
    }
}

#[test]
fn the_best_steady_state_is_found_whichever_inputs_are_on_their_bounds() {
    // The state follows a mix of the inputs, so the best one solves a convex problem in them.
    for seed in 0..40 {
        let mut stream = Stream::new(seed, 0);
        let mix = [(); 3].map(|()| [(); 3].map(|()| stream.normal()));
        let target = [(); 3].map(|()| 3.0 * stream.normal());
        let steady = |u: &[Expr], i: usize| hjb_deterministic::trace::dot(&mix[i], u);
        let problem = line(3)
            .control_bounds(&[0.0], &[1.0])
            .trace(
                |x, u| [0, 1, 2].map(|i| steady(u, i) - x[i]),
                |x, u| (0..3).map(|i| (x[i] - target[i]).powi(2) + 0.01 * u[i] * u[i]).sum(),
            )
            .unwrap();
        let local = problem.linearization().unwrap_or_else(|error| panic!("{seed}: {error}"));
        for (j, &u) in local.control.iter().enumerate() {
            let slope: f64 = (0..3).map(|i| (local.state[i] - target[i]) * mix[i][j]).sum();
            assert_near((u - slope - 0.01 * u).clamp(0.0, 1.0), u);
        }
    }
}
