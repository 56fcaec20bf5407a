//! The theorems of section 7.5, and the symmetries of the equation.

use faer::{Mat, mat};
use hjb_deterministic::riccati::Time::Continuous;
use hjb_deterministic::riccati::{Contraction, Error, Iteration, Regulator};
use proptest::prelude::*;

use crate::plants::*;

/// The regulator whose discount rate is `margin` times the threshold 7.27.
fn discounted(plant: &Plant, margin: f64) -> Regulator<'_> {
    let threshold = Contraction::new(&plant.regulator(Continuous)).unwrap().threshold;
    plant.regulator(Continuous).with_discount_rate(margin * threshold).unwrap()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn above_the_threshold_every_step_stays_bounded_and_contracts(
        mut plant in any_plant(), negative: bool, margin in 1.001..3.0, share in 0.0..=1.0f64, seed: u64,
    ) {
        let n = plant.a.nrows();
        plant.q *= if negative { -1.0 } else { 1.0 };
        let regulator = discounted(&plant, margin);
        let bounds = Contraction::new(&regulator).unwrap();
        let (radius, factor) = (bounds.radius.unwrap(), bounds.factor.unwrap());
        prop_assert!(factor < 1.0);
        let (direction, solution) = (gaussian(n, n, seed), regulator.solve().unwrap().x);
        let start = &direction * (share * radius / spectral_norm(&direction));
        let mut iteration = Iteration::fixed_point(&regulator, start.as_ref()).unwrap();
        let mut error = spectral_norm(&(start - &solution));
        for _ in 0..25 {
            iteration.step().unwrap();
            let next = spectral_norm(&(iteration.current() - &solution));
            prop_assert!(spectral_norm(&iteration.current().to_owned()) <= radius * (1.0 + 1e-12));
            prop_assert!(next <= factor * error + 1e-12 * radius);
            error = next;
        }
    }

    /// The error would reach rounding before its rate settled, so it is scaled back up after each
    /// step. The ratios then oscillate with complex poles, and their geometric mean converges.
    #[test]
    fn the_rate_tends_to_the_predicted_one(plant in any_plant(), margin in 1.001..3.0, shift in 0.0..1.0) {
        let (n, regulator) = (plant.a.nrows(), discounted(&plant, margin));
        let solution = regulator.solve().unwrap().x;
        let from = |start: Mat<f64>| Iteration::shifted(&regulator, start.as_ref(), Some(shift)).unwrap();
        let (size, mut error, mut logs) = (1e-6 * solution.norm_l2(), gaussian(n, n, 0), Vec::new());
        for _ in 0..200 {
            let mut iteration = from(&solution + &error * (size / error.norm_l2()));
            iteration.step().unwrap();
            error = iteration.current() - &solution;
            logs.push((error.norm_l2() / size).ln());
        }
        let observed = (logs[50..].iter().sum::<f64>() / 150.0).exp();
        let predicted = from(solution).predicted_rate().unwrap();
        prop_assert!((observed / predicted - 1.0).abs() < 0.02, "{observed} against {predicted}");
    }

    #[test]
    fn all_methods_agree(plant in any_plant(), margin in 1.01..3.0, small_rate in 0.0..1.0) {
        let (n, m) = plant.b.shape();
        let (zero, no_gain) = (Mat::zeros(n, n), Mat::zeros(m, n));
        let heavy = discounted(&plant, margin);
        let light = plant.regulator(Continuous).with_discount_rate(small_rate).unwrap();
        let methods = [
            (heavy, Iteration::fixed_point(&heavy, zero.as_ref())),
            (heavy, Iteration::newton_kleinman(&heavy, no_gain.as_ref())),
            (light, Iteration::shifted(&light, zero.as_ref(), None)),
        ];
        for (regulator, iteration) in methods {
            let limit = iteration.unwrap().solve(1e-11, 100_000).unwrap();
            assert_close(&limit.x, &regulator.solve().unwrap().x, 1e-7);
        }
    }

    #[test]
    fn policy_iteration_lowers_the_cost_to_the_optimum(time in any_time(), plant in any_plant()) {
        let eager = Plant { q: &plant.q * 100.0, ..plant.clone() }.regulator(time).solve().unwrap().gain;
        let regulator = plant.regulator(time);
        let mut iteration = Iteration::newton_kleinman(&regulator, eager.as_ref()).unwrap();
        for _ in 0..12 {
            let before = iteration.current().to_owned();
            iteration.step().unwrap();
            let saved = modes(&(&before - iteration.current()));
            prop_assert!(saved.iter().all(|saving| saving.re >= -1e-9 * before.norm_l2()));
        }
        assert_close(&iteration.current().to_owned(), &regulator.solve().unwrap().x, 1e-8);
    }

    #[test]
    fn the_solution_follows_a_change_of_coordinates(
        time in any_time(), plant in any_plant(), seed: u64, decades in 0.0..8.0f64,
    ) {
        let n = plant.a.nrows();
        let unit = |i: usize| 10f64.powf(decades * (i as f64).sin());
        let t = mixing(n, seed) * Mat::from_fn(n, n, |i, j| unit(i) * f64::from(i == j));
        let (expected, back) = (plant.regulator(time).solve().unwrap(), inverse(&t));
        let found = plant.in_coordinates(&t).regulator(time).solve().unwrap();
        assert_close(&(back.transpose() * found.x * &back), &expected.x, 1e-9);
        assert_close(&(found.gain * back), &expected.gain, 1e-9);
    }
}

#[test]
fn below_the_threshold_a_wrong_root_is_caught() {
    let (a, b) = (mat![[0.0, 1.0], [0.0, -3.0]], mat![[0.0], [1.0]]);
    let (plant, zero) = (Plant { a, b, q: identity(2), r: identity(1) }, Mat::zeros(2, 2));
    let regulator = plant.regulator(Continuous).with_discount_rate(1.0).unwrap();
    assert_eq!(Contraction::new(&regulator).unwrap().radius, None);
    let mut printed = Iteration::fixed_point(&regulator, zero.as_ref()).unwrap();
    assert!(printed.predicted_rate().unwrap() > 1.0);
    assert!(matches!(printed.clone().solve(1e-12, 3), Err(Error::NotConverged { .. })));
    assert!(matches!(printed.solve(1e-12, 10_000), Err(Error::WrongRoot { .. })));
    let shifted = Iteration::shifted(&regulator, zero.as_ref(), None).unwrap().solve(1e-12, 10_000);
    assert_close(&shifted.unwrap().x, &mat![[0.94899, 0.22586], [0.22586, 0.20158]], 1e-5);
}

#[test]
fn the_bound_does_not_cancel_under_a_huge_discount() {
    let plant = Plant::scalar(0.0, 1.0, 1.0, 1.0);
    let bounds = Contraction::new(&plant.regulator(Continuous).with_discount_rate(1e9).unwrap());
    assert!((bounds.unwrap().radius.unwrap() / 1e-9 - 1.0).abs() < 1e-12);
}

#[test]
fn policy_iteration_refuses_a_law_of_infinite_cost() {
    let plant = Plant::scalar(2.0, 1.0, 1.0, 1.0);
    let outcome = Iteration::newton_kleinman(&plant.regulator(Continuous), mat![[0.5]].as_ref());
    assert!(matches!(outcome, Err(Error::UnstableGain { mode }) if mode.re == 1.5));
}
