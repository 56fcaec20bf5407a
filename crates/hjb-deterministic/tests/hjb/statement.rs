//! Limits, parameters, horizons and clocks.

use std::f64::consts::TAU;

use hjb_deterministic::faer::mat;
use hjb_deterministic::iteration::Iteration;
use hjb_deterministic::{Clock, Feature, Horizon, Noise, Problem, ProblemBuilder, Region, Scheme};

use crate::assert_close;
use crate::plants::{Pendulum, cube, squares};

fn scalar() -> ProblemBuilder {
    Problem::builder(cube(1, 1.0), 1)
}

fn decay(builder: ProblemBuilder) -> Result<Problem, hjb_deterministic::Error> {
    builder.trace(|x, u| [u[0] - x[0]], |x, u| squares(x) + squares(u))
}

fn everything() -> Problem {
    scalar()
        .parameters(Region::between(&[1.0], &[3.0]).unwrap())
        .horizon(Horizon::Fixed(2.0))
        .maximize()
        .state_bounds(&[-4.0], &[4.0])
        .constraints(|at| [at.u[0] - at.p[0]])
        .diffusion(|at| [at.p[0] * at.x[0], at.u[0]])
        .final_cost(|x, p| -p[0] * squares(x))
        .final_constraints(|x, p| [x[0] - p[0]])
        .trace_at(|at| [at.t * at.u[0] - at.p[0] * at.x[0]], |at| -squares(at.u))
        .unwrap()
}

#[test]
fn bad_statements_are_named() {
    let discrete = || scalar().clock(Clock::Discrete);
    for (builder, words) in [
        (scalar().horizon(Horizon::Fixed(0.0)), "horizon is 0"),
        (scalar().horizon(Horizon::Free { low: 2.0, high: 1.0 }), "the latest horizon"),
        (discrete().horizon(Horizon::Fixed(2.5)), "a whole multiple of 1"),
        (scalar().clock(Clock::Sampled(0.3)).horizon(Horizon::Fixed(1.0)), "multiple of 0.3"),
        (scalar().clock(Clock::Sampled(f64::NAN)), "sample_time is NaN"),
        (discrete().discount_rate(0.1), "as `discount`"),
        (scalar().discount(0.9), "give a `discount_rate`"),
        (discrete().discount(1.5), "at most 1"),
        (scalar().state_bounds(&[1.0], &[0.0]), "high bound of state 0"),
        (scalar().periodic(0, TAU).state_bounds(&[0.0], &[1.0]), "the state is periodic"),
        (scalar().reflect(), "needs state_bounds"),
        (scalar().final_cost(|x, _| x[0]), "a horizon that ends"),
        (scalar().constraints(|at| [at.x[0], (at.x[0] - 2.0).sqrt()]), "constraints[1] is NaN"),
    ] {
        let message = decay(builder).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_method_names_each_feature_that_it_cannot_take() {
    let message = Iteration::default().solve(&everything()).unwrap_err().to_string();
    assert_eq!(everything().features().len(), 9);
    for feature in everything().features() {
        assert!(message.contains(&feature.to_string()), "{message}");
    }
    let boxed = Problem::builder(cube(2, 1.0), 1).horizon(Horizon::Fixed(1.0)).model(Pendulum);
    assert!(boxed.unwrap_err().to_string().contains("a finite horizon"));
}

#[test]
fn functions_are_shown_as_they_were_written() {
    let (problem, x, u) = (everything(), mat![[0.5], [1.0]], mat![[2.0], [-1.0]]);
    let p = mat![[3.0]];
    let all =
        problem.evaluate_at(0..3, x.as_ref(), u.as_ref(), Some(&[1.0, 2.0]), Some(p.as_ref()));
    assert_eq!(all.unwrap(), mat![[0.5, -4.0, -1.0], [-5.0, -1.0, -4.0]]);
    assert!(problem.evaluate(x.as_ref(), u.as_ref()).unwrap_err().to_string().contains("time"));
}

#[test]
fn a_variant_keeps_every_function() {
    let problem = everything();
    let running = &problem.traced().unwrap().running;
    let copy = problem.to_builder().trace_at(|at| [at.call(running)[0]], |at| at.call(running)[1]);
    for (variant, p) in [(copy.unwrap(), &[3.0][..]), (problem.at_parameters(&[3.0]).unwrap(), &[])]
    {
        let (traced, at) = (variant.traced().unwrap(), [&[0.5], &[2.0], &[1.0], p]);
        assert_eq!(traced.running.at(&at), [0.5, 4.0, -1.0]);
        assert_eq!(traced.diffusion.as_ref().unwrap().at(&at), [1.5, 2.0]);
        assert_eq!(traced.terminal.at(&[&[0.5], p]), [0.75, -2.5]);
        assert!(variant.has(Feature::StateBounds));
    }
}

#[test]
fn the_stage_of_a_flow_integrates_its_discounted_cost() {
    let problem = decay(scalar().discount_rate(0.5).noise(Noise::Scalar(3.0))).unwrap();
    let stage = problem.stage(Scheme::Rk4, 16).unwrap();
    let end = stage.at(&[&[2.0], &[0.0], &[0.0], &[], &[-1.0], &[0.25]]);
    assert_close(end[0], 2.0 * (-0.25f64).exp() - 1.5, 1e-9);
    assert_close(end[1], 4.0 * (1.0 - (-0.625f64).exp()) / 2.5, 1e-8);
}

#[test]
fn the_stage_of_a_map_is_the_map() {
    let builder = scalar().clock(Clock::Discrete).discount(0.9).noise(Noise::Scalar(3.0));
    let problem = decay(builder).unwrap();
    let stage = problem.stage(Scheme::Rk4, 4).unwrap();
    assert_eq!(stage.at(&[&[2.0], &[1.0], &[0.0], &[], &[1.0], &[7.0]]), [2.0, 5.0]);
    assert_close(problem.discount_rate(), -0.9f64.ln(), 1e-15);
}

#[test]
fn a_map_may_wrap_its_angle_or_not() {
    let builder = || scalar().clock(Clock::Discrete).periodic(0, TAU);
    let cost = |_: &[_], u: &[_]| squares(u);
    builder().trace(|x, u| [x[0] + x[0].sin() + u[0]], cost).unwrap();
    builder().trace(|x, u| [(x[0] + x[0].sin() + u[0]).rem_euclid(TAU)], cost).unwrap();
    assert!(builder().trace(|x, u| [0.5 * x[0] + u[0]], cost).is_err());
}
