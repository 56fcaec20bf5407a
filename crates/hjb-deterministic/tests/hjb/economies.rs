//! The grid with bounds, deadlines, discrete time, noise that varies, regimes and stopping.

use hjb_deterministic::faer::{Mat, mat};
use hjb_deterministic::grid::{GridSolution, GridSolver};
use hjb_deterministic::{Clock, Error, Horizon, Noise, Problem, ProblemBuilder, Region, Rows};
use proptest::prelude::*;

use crate::plants::{cube, squares};
use crate::{assert_close, seeded};

const FREE: f64 = f64::INFINITY;

fn solve(problem: &Problem, effort: f64) -> GridSolution {
    GridSolver { effort, ..GridSolver::default() }.solve(problem).unwrap()
}

/// One stock that cannot be negative.
fn stock(low: f64, high: f64, controls: usize) -> ProblemBuilder {
    Problem::builder(Region::between(&[low], &[high]).unwrap(), controls)
        .state_bounds(&[0.0], &[FREE])
}

fn at_time<'a>(states: &'a Mat<f64>, time: &'a [f64]) -> Rows<'a> {
    Rows { times: Some(time), ..states.as_ref().into() }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn mertons_shares_are_found_in_any_unit(aversion in 1.5..8.0f64, volatility in 0.15..0.4f64, digits in -3..6) {
        let (unit, premium, rate) = (10f64.powi(digits), 0.05, 0.02);
        let problem = (stock(0.5 * unit, 5.0 * unit, 2).maximize().discount_rate(0.05))
            .control_bounds(&[0.0, -FREE], &[FREE])
            .diffusion(|at| [volatility * at.u[1]])
            .trace(|w, u| [rate * w[0] + premium * u[1] - u[0]], |_, u| u[0].powf(1.0 - aversion) / (1.0 - aversion))
            .unwrap();
        let held = premium / (aversion * volatility * volatility);
        let eaten = (0.05 + (aversion - 1.0) * (rate + 0.5 * premium * held)) / aversion;
        let (grid, wealth) = (solve(&problem, 0.1), mat![[0.5 * unit], [2.0 * unit], [5.0 * unit]]);
        let (controls, values) = (grid.control_rows(&problem, wealth.as_ref()).unwrap(), grid.value_rows(wealth.as_ref()).unwrap());
        for (s, w) in wealth.col(0).iter().enumerate() {
            assert_close(controls[(s, 0)] / (eaten * w), 1.0, 5e-3);
            assert_close(controls[(s, 1)] / (held * w), 1.0, 5e-3);
            assert_close(values[s] * (1.0 - aversion) * eaten.powf(aversion) * w.powf(aversion - 1.0), 1.0, 5e-3);
        }
    }

    #[test]
    fn a_perpetual_put_has_its_closed_form(rate in 0.02..0.1f64, volatility in 0.15..0.5f64) {
        let problem = (stock(0.2, 2.0, 1).maximize().discount_rate(rate).control_bounds(&[0.0], &[0.0]))
            .diffusion(|at| [volatility * at.x[0]])
            .stopping_cost(|x, _| (1.0 - x[0]).max(0.0))
            .trace(|x, _| [rate * x[0]], |_, _| 0.0.into())
            .unwrap();
        let power = 2.0 * rate / (volatility * volatility);
        let (grid, edge) = (solve(&problem, 1.0), power / (1.0 + power));
        let prices = mat![[0.99 * edge], [1.01 * edge], [1.0], [2.0]];
        let nodes = grid.value.axes()[0].nodes();
        let above = nodes.partition_point(|&node| node < edge);
        let cell = nodes[above] - nodes[above - 1];
        prop_assert!(cell < 0.03 * edge);
        let sides = mat![[edge - cell], [edge + cell], [1.0], [2.0]];
        prop_assert_eq!(grid.stops(sides.as_ref()).unwrap(), [true, false, false, false]);
        for (x, found) in prices.col(0).iter().zip(grid.value_rows(prices.as_ref()).unwrap()) {
            assert_close(found, if *x < edge { 1.0 - x } else { (1.0 - edge) * (x / edge).powf(-power) }, 5e-5);
        }
    }
}

#[test]
fn a_put_is_exercised_up_to_its_expiry() {
    let builder = stock(0.5, 1.5, 1).maximize().control_bounds(&[0.0], &[0.0]);
    let builder = builder.horizon(Horizon::Fixed(2.0)).stopping_cost(|x, _| (1.0 - x[0]).max(0.0));
    let flowing = (builder.clone().discount_rate(0.1), 0.1);
    let stepping = (builder.clock(Clock::Discrete).discount(0.9), 1.1);
    for (builder, growth) in [flowing, stepping] {
        let problem = builder.trace(|x, _| [growth * x[0]], |_, _| 0.0.into());
        let grid = solve(&problem.unwrap(), 0.02);
        for time in [1.0, 2.0 - 1e-9, 2.0] {
            assert_eq!(grid.stops(at_time(&mat![[0.6]], &[time])).unwrap(), [true]);
        }
        assert_eq!(grid.stops(at_time(&mat![[1.4]], &[2.0])).unwrap(), [false]);
    }
}

#[test]
fn a_cake_is_eaten_at_the_rate_of_impatience() {
    let builder = stock(0.5, 5.0, 1).control_bounds(&[0.0], &[FREE]).maximize();
    let flowing = builder.clone().discount_rate(0.05).trace(|_, c| [-c[0]], |_, c| c[0].ln());
    let stepping =
        builder.clock(Clock::Discrete).discount(0.95).trace(|w, c| [w[0] - c[0]], |_, c| c[0].ln());
    for problem in [flowing.unwrap(), stepping.unwrap()] {
        let eaten =
            solve(&problem, 0.2).control_rows(&problem, mat![[0.5], [5.0]].as_ref()).unwrap();
        assert_close(eaten[(0, 0)] / 0.025, 1.0, 2e-3);
        assert_close(eaten[(1, 0)] / 0.25, 1.0, 2e-3);
    }
}

#[test]
fn a_deadline_gives_the_riccati_flow() {
    // With dx = a dt + dw/2, the value is x² tanh(T − t) + ln cosh(T − t) / 4.
    let builder =
        Problem::builder(cube(1, 1.0), 1).horizon(Horizon::Fixed(2.0)).noise(Noise::Scalar(0.5));
    let problem = builder.trace(|_, a| [a[0]], |x, a| squares(x) + squares(a)).unwrap();
    let (grid, x) = (solve(&problem, 0.05), mat![[0.8]]);
    for time in [0.0, 0.7, 1.9] {
        let (times, left) = ([time], 2.0f64 - time);
        assert_close(
            grid.value_rows(at_time(&x, &times)).unwrap()[0],
            0.64 * left.tanh() + 0.25 * left.cosh().ln(),
            1e-3,
        );
        assert_close(
            grid.control_rows(&problem, at_time(&x, &times)).unwrap()[(0, 0)],
            -0.8 * left.tanh(),
            1e-3,
        );
    }
    assert!(grid.value_rows(x.as_ref()).is_err() && grid.value_rows(at_time(&x, &[2.1])).is_err());
}

#[test]
fn a_life_cycle_spreads_its_wealth_over_the_steps_left() {
    let problem =
        (stock(0.5, 2.0, 1).clock(Clock::Discrete).horizon(Horizon::Fixed(6.0)).maximize())
            .control_bounds(&[0.0], &[FREE])
            .final_cost(|w, _| w[0].ln())
            .trace_at(|at| [at.x[0] - at.u[0]], |at| (1.0 + at.t) * at.u[0].ln())
            .unwrap();
    let (grid, wealth) = (solve(&problem, 0.1), mat![[1.0]]);
    for step in 0..6 {
        let weights = f64::from(1 + (step + 1..=6).sum::<i32>());
        let eaten = grid.control_rows(&problem, at_time(&wealth, &[step.into()])).unwrap()[(0, 0)];
        assert_close(eaten * weights / f64::from(step + 1), 1.0, 2e-3);
    }
}

#[test]
fn a_fixed_cost_gives_an_order_up_to_a_level() {
    // With a unit sold in each step, ordering for n steps costs 5 + 0.4 n (n − 1) / 2, or least a step at n = 5.
    let problem = (stock(0.0, 6.0, 1)
        .clock(Clock::Discrete)
        .discount(0.999)
        .control_bounds(&[0.0], &[10.0]))
    .trace(|x, a| [x[0] + a[0] - 1.0], |x, a| 5.0 * a[0].gt(0.0) + 0.4 * (x[0] + a[0] - 1.0))
    .unwrap();
    let grid = solve(&problem, 0.1);
    let orders = grid.control_rows(&problem, mat![[0.3], [2.5]].as_ref()).unwrap();
    assert_close(orders[(0, 0)], 4.7, 0.1);
    assert_close(orders[(1, 0)], 0.0, 1e-9);
}

#[test]
fn noise_across_a_bound_is_refused_unless_it_is_reflected() {
    let builder = stock(0.0, 8.0, 1)
        .discount_rate(0.5)
        .noise(Noise::Scalar(1.0))
        .control_bounds(&[0.0], &[0.0]);
    let [crossing, reflected] = [builder.clone(), builder.reflect()]
        .map(|builder| builder.trace(|_, _| [(-1.0).into()], |x, _| x[0]).unwrap());
    let refusal = GridSolver::default().solve(&crossing).unwrap_err();
    assert!(matches!(&refusal, Error::Unsupported(cause) if cause.contains("reflect")));

    // A queue's length: v/2 = x − v′ + v″/2 with v′(0) = 0, and an exponential law of mean 1/2.
    let (grid, root) = (solve(&reflected, 1.0), 1.0 - 2f64.sqrt());
    assert_close(grid.value.value(&[1.0]), -2.0 - 2.0 / root * root.exp(), 1e-3);
    let masses = grid.distribution(&reflected).unwrap();
    assert_close(
        masses.iter().zip(grid.value.axes()[0].nodes()).map(|(mass, x)| mass * x).sum(),
        0.5,
        5e-3,
    );
}

#[test]
fn a_speed_limit_holds_exactly() {
    let builder = Problem::builder(Region::between(&[-2.0, -0.5], &[2.0, 0.5]).unwrap(), 1);
    let problem = (builder.state_bounds(&[-FREE, -0.5], &[FREE, 0.5]))
        .trace(|x, a| [x[1], a[0]], |x, a| squares(x) + squares(a))
        .unwrap();
    let grid = solve(&problem, 0.25);
    // Along the limit the value falls by the running cost, x² + 1/4, at the speed 1/2.
    let cruising = mat![[2.0, -0.5], [1.5, -0.5]];
    let values = grid.value_rows(cruising.as_ref()).unwrap();
    assert_close(values[0] - values[1], 2.0 * (8.0 - 3.375) / 3.0 + 0.25, 5e-3);
    assert!(
        grid.control_rows(&problem, cruising.as_ref())
            .unwrap()
            .col(0)
            .iter()
            .all(|a| (0.0..1e-9).contains(a))
    );
}

#[test]
fn regimes_solve_the_coupled_riccati_equations() {
    let (growths, rates) = (mat![[-1.0], [0.8]], mat![[0.0, 0.5], [2.0, 0.0]]);
    let problem = (Problem::builder(cube(1, 1.0), 1).discount_rate(0.1))
        .parameters(Region::samples(growths.as_ref()).unwrap())
        .switching(rates.as_ref())
        .trace_at(|at| [at.p[0] * at.x[0] + at.u[0]], |at| squares(at.x) + squares(at.u))
        .unwrap();
    let mut curvatures = [0.0f64; 2];
    for i in (0..200).map(|round| round % 2) {
        let (rate, half) = (rates[(i, 1 - i)], growths[(i, 0)] - 0.5 * (0.1 + rates[(i, 1 - i)]));
        curvatures[i] = half + (half * half + 1.0 + rate * curvatures[1 - i]).sqrt();
    }
    let (grid, states) = (solve(&problem, 0.1), mat![[0.9], [0.9]]);
    let controls = grid.control_rows(
        &problem,
        Rows { parameters: Some(growths.as_ref()), ..states.as_ref().into() },
    );
    (0..2)
        .for_each(|i| assert_close(controls.as_ref().unwrap()[(i, 0)], -0.9 * curvatures[i], 1e-3));
    assert!(
        grid.value_rows(Rows { parameters: Some(mat![[0.0]].as_ref()), ..states.as_ref().into() })
            .is_err()
    );
}
