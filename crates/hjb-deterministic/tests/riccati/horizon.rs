//! Finite horizons.

use faer::{Mat, mat};
use hjb_deterministic::riccati::Time::{Continuous, Discrete};
use hjb_deterministic::riccati::{Error, time_varying};

use crate::plants::*;

/// The whole horizon as one least-squares problem in the stacked inputs.
#[test]
fn a_time_varying_schedule_is_the_minimum_over_all_input_sequences() {
    let (n, m, steps, discount) = (3, 2, 5, 0.9f64);
    let plants: Vec<Plant> = (0..steps as u64).map(|seed| Plant::random(n, m, 10 * seed)).collect();
    let (terminal, s) = (Plant::random(n, m, 99).q, gaussian(n, m, 7) * 0.1);
    let total = n + steps * m;
    let (mut state, mut cost) = (Mat::<f64>::identity(n, total), Mat::<f64>::zeros(total, total));
    for (k, Plant { a, b, q, r }) in plants.iter().enumerate() {
        let input = Mat::from_fn(m, total, |i, j| f64::from(j == n + k * m + i));
        let cross = state.transpose() * &s * &input;
        let stage = state.transpose() * q * &state + input.transpose() * r * &input;
        cost += (stage + &cross + cross.transpose()) * discount.powi(k as i32);
        state = a * state + b * input;
    }
    cost += state.transpose() * &terminal * &state * discount.powi(steps as i32);
    let inputs = inverse(&cost.get(n.., n..).to_owned()) * cost.get(n.., ..n);

    let stages = plants.iter().map(|plant| {
        plant
            .regulator(Discrete)
            .with_cross_term(s.as_ref())
            .unwrap()
            .with_discount(discount)
            .unwrap()
    });
    let schedule = time_varying(&stages.collect::<Vec<_>>(), terminal.as_ref()).unwrap();
    assert_eq!((schedule.x.len(), schedule.gains.len()), (steps + 1, steps));
    assert_close(&schedule.x[0], &(cost.get(..n, ..n) - cost.get(..n, n..) * &inputs), 1e-11);
    assert_close(&schedule.gains[0], &inputs.get(..m, ..).to_owned(), 1e-11);
}

#[test]
fn long_horizons_reach_the_algebraic_solution() {
    let (plant, s, end) = (Plant::random(5, 2, 3), gaussian(5, 2, 1) * 0.1, Mat::zeros(5, 5));
    let stepping = plant.regulator(Discrete).with_cross_term(s.as_ref()).unwrap();
    let flowing = plant
        .regulator(Continuous)
        .with_cross_term(s.as_ref())
        .unwrap()
        .with_discount_rate(0.2)
        .unwrap();
    let schedules =
        [stepping.over_steps(400, end.as_ref()), flowing.over_times(&[0.0, 1e9], end.as_ref())];
    for (regulator, schedule) in [stepping, flowing].iter().zip(schedules) {
        let (schedule, limit) = (schedule.unwrap(), regulator.solve().unwrap());
        assert_close(&schedule.x[0], &limit.x, 1e-10);
        assert_close(&schedule.gains[0], &limit.gain, 1e-10);
    }
}

/// With `A = 0` and `B = R = I`, each eigenvalue of `X` is `√q tanh(√q τ)`.
#[test]
fn a_stiff_flow_is_exact_on_an_uneven_grid() {
    let (roots, t) = ([1e-2, 1.0, 1e5], mixing(3, 0));
    let diagonal = |entries: [f64; 3]| Mat::from_fn(3, 3, |i, j| entries[i] * f64::from(i == j));
    let plant = Plant {
        a: Mat::zeros(3, 3),
        b: identity(3),
        q: diagonal(roots.map(|r| r * r)),
        r: identity(3),
    };
    let (times, end) = ([-30.0, 0.0, 0.0, 1.5, 1.99999, 2.0], Mat::zeros(3, 3));
    let schedule = plant.regulator(Continuous).over_times(&times, end.as_ref()).unwrap();
    let mixed =
        plant.in_coordinates(&t).regulator(Continuous).over_times(&times, end.as_ref()).unwrap();
    for (k, time) in times.iter().enumerate() {
        let expected = roots.map(|root| root * (root * (2.0 - time)).tanh());
        for (i, expected) in expected.iter().enumerate() {
            assert!((schedule.x[k][(i, i)] - expected).abs() <= 1e-9 * expected, "{k} {i}");
        }
        assert_close(&mixed.x[k], &(t.transpose() * diagonal(expected) * &t), 1e-8);
    }
}

/// The open loop's flow overflows long before the horizon ends, while `X` tends to `2a`.
#[test]
fn an_unstable_mode_that_only_the_terminal_cost_sees() {
    let plant = Plant::scalar(1.0, 1.0, 0.0, 1.0);
    for horizon in [1.0f64, 2000.0, 1e12] {
        let schedule =
            plant.regulator(Continuous).over_times(&[0.0, horizon], mat![[1.0]].as_ref());
        assert_close(&schedule.unwrap().x[0], &mat![[2.0 / (1.0 + (-2.0 * horizon).exp())]], 1e-12);
    }
}

/// `X = −tan τ` escapes at `π/2`, and would come back finite after it.
#[test]
fn an_escape_to_infinity_is_an_error() {
    let (plant, end) = (Plant::scalar(0.0, 1.0, -1.0, 1.0), mat![[0.0]]);
    let over = |horizon| plant.regulator(Continuous).over_times(&[0.0, horizon], end.as_ref());
    assert_close(&over(1.5).unwrap().x[0], &mat![[-1.5f64.tan()]], 1e-12);
    for horizon in [1.6, 3.2, 6.3, 1e6] {
        assert!(matches!(over(horizon), Err(Error::NoMinimum { index: 0 })));
    }
    let concave = Plant::scalar(1.0, 1.0, -2.0, 1.0);
    let outcome = concave.regulator(Discrete).over_steps(5, end.as_ref());
    assert!(matches!(outcome, Err(Error::NoMinimum { index: 3 })));
}

#[test]
fn bad_horizons_are_refused() {
    let (plant, end) = (Plant::scalar(2.0, 0.0, 1.0, 1.0), mat![[0.0]]);
    let (flowing, stepping) = (plant.regulator(Continuous), plant.regulator(Discrete));
    assert!(matches!(flowing.over_times(&[1.0, 0.0], end.as_ref()), Err(Error::Input(_))));
    assert!(matches!(flowing.over_steps(3, end.as_ref()), Err(Error::Input(_))));
    assert!(matches!(stepping.over_steps(usize::MAX, end.as_ref()), Err(Error::Input(_))));
    assert!(matches!(stepping.over_steps(2000, end.as_ref()), Err(Error::Overflow)));
    assert!(matches!(flowing.over_times(&[0.0, 1e3], end.as_ref()), Err(Error::Overflow)));
}

/// A schedule that has become stationary is copied, which the same stages one by one are not.
#[test]
fn a_small_state_that_still_grows_is_not_taken_for_stationary() {
    let (a, b) = (mat![[0.5, 0.0], [0.0, 1.1]], mat![[1.0], [0.0]]);
    let plant = Plant { a, b, q: mat![[1.0, 0.0], [0.0, 1e-60]], r: identity(1) };
    for plant in [plant, Plant::random(5, 2, 0)] {
        let (regulator, n) = (plant.regulator(Discrete), plant.a.nrows());
        let terminal = Mat::zeros(n, n);
        let whole = regulator.over_steps(300, terminal.as_ref()).unwrap();
        let stepped = time_varying(&[regulator; 300], terminal.as_ref()).unwrap();
        assert_close(&whole.gains[0], &stepped.gains[0], 1e-12);
        assert!((whole.x[0][(1, 1)] / stepped.x[0][(1, 1)] - 1.0).abs() < 1e-12);
    }
}
