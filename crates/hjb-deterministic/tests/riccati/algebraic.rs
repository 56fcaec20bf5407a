//! Infinite horizons that have a solution.

use faer::{Mat, mat};
use hjb_deterministic::riccati::Time::{Continuous, Discrete};

use crate::plants::*;

#[test]
fn scalar_equations_match_the_quadratic_formula() {
    for (a, q, rate) in [(1.0, 0.0, 0.0), (-2.0, 3.0, 0.0), (-2.0, -3.0, 0.0), (3.0, 1.0, 10.0)] {
        let plant = Plant::scalar(a, 1.0, q, 1.0);
        let solution =
            plant.regulator(Continuous).with_discount_rate(rate).unwrap().solve().unwrap();
        let drift: f64 = a - rate / 2.0;
        let x = drift + (drift * drift + q).sqrt();
        assert_close(&solution.x, &mat![[x]], 1e-13);
        assert!((solution.poles().unwrap()[0].re - (a - x)).abs() < 1e-13);
    }
    for (a, q, factor) in [(0.5, 1.0, 1.0), (2.0, 0.0, 1.0), (3.0, 2.0, 0.01)] {
        let plant = Plant::scalar(a, 1.0, q, 1.0);
        let solution = plant.regulator(Discrete).with_discount(factor).unwrap().solve().unwrap();
        let half: f64 = (factor * (a * a + q) - 1.0) / 2.0;
        let x = (half + (half * half + factor * q).sqrt()) / factor;
        assert_close(&solution.x, &mat![[x]], 1e-13);
        assert_close(&solution.closed_loop, &mat![[a / (1.0 + factor * x)]], 1e-13);
    }
}

#[test]
fn every_size_of_the_blocked_kernels_is_solved() {
    for n in (1..=20).chain([31, 33, 65, 170]) {
        let plant = Plant::random(n, 1 + n / 3, 0);
        for time in TIMES {
            let solution = plant.regulator(time).solve().unwrap();
            plant.assert_solved(time, &solution.x, 1e-12);
            assert_close(&solution.closed_loop, &(&plant.a - &plant.b * &solution.gain), 1e-12);
        }
    }
}

#[test]
fn a_cross_term_and_a_descriptor_reduce_to_a_plain_plant() {
    let plain = Plant::random(6, 2, 1);
    let (e, k) = (mixing(6, 2), gaussian(2, 6, 3));
    // Putting u = v + Kx in the plain problem makes the cross term.
    let s = k.transpose() * &plain.r;
    let (a, q) = (&e * (&plain.a + &plain.b * &k), &plain.q + &s * &k);
    let full = Plant { a, b: &e * &plain.b, q, r: plain.r.clone() };
    for time in TIMES {
        let expected = plain.regulator(time).solve().unwrap();
        let regulator = full.regulator(time).with_cross_term(s.as_ref()).unwrap();
        let regulator = regulator.with_descriptor(e.as_ref()).unwrap();
        let found = regulator.solve().unwrap();
        assert_close(&(e.transpose() * &found.x * &e), &expected.x, 1e-11);
        assert_close(&found.gain, &(&expected.gain + &k), 1e-11);
        assert_close(&found.closed_loop, &expected.closed_loop, 1e-11);
        assert_close(&regulator.solve_from(found.x.as_ref()).unwrap().x, &found.x, 1e-11);
    }
}

#[test]
fn undetectable_indefinite_and_singular_problems_are_solved() {
    for seed in 0..30 {
        let plant = Plant::random(5, 3, seed);
        let free = Plant { q: Mat::zeros(5, 5), ..plant.clone() };
        let maximised = Plant { q: -&plant.q, r: -&plant.r, ..plant.clone() };
        for time in TIMES {
            for plant in [&free, &maximised] {
                plant.assert_solved(time, &plant.regulator(time).solve().unwrap().x, 1e-11);
            }
        }
        let deadbeat = Plant { r: Mat::zeros(3, 3), ..plant };
        deadbeat.assert_solved(Discrete, &deadbeat.regulator(Discrete).solve().unwrap().x, 1e-11);
    }
}

/// A chain of integrators has Butterworth poles, so its gain has a closed form.
#[test]
fn an_ill_conditioned_gain_keeps_its_digits() {
    let n = 16;
    let unit = |i, j, at| f64::from((i, j) == at);
    let chain = Plant {
        a: Mat::from_fn(n, n, |i, j| f64::from(j == i + 1)),
        b: Mat::from_fn(n, 1, |i, j| unit(i, j, (n - 1, 0))),
        q: Mat::from_fn(n, n, |i, j| unit(i, j, (0, 0))),
        r: identity(1),
    };
    let angle = std::f64::consts::FRAC_PI_2 / n as f64;
    let ratio = |k: usize| (angle * (k - 1) as f64).cos() / (angle * k as f64).sin();
    let butterworth = Mat::from_fn(1, n, |_, j| (1..=j).map(ratio).product::<f64>());
    assert_close(&chain.regulator(Continuous).solve().unwrap().gain, &butterworth, 1e-10);
}

/// Without a state cost, the optimal law mirrors the unstable poles, whose sum is a trace.
#[test]
fn one_input_for_many_unstable_modes() {
    for seed in 0..20 {
        let plant = Plant { q: Mat::zeros(14, 14), ..Plant::random(14, 1, seed) };
        let solution = plant.regulator(Continuous).solve().unwrap();
        let mirrored: f64 = modes(&plant.a).iter().map(|mode| -mode.re.abs()).sum();
        let trace = solution.closed_loop.diagonal().column_vector().sum();
        assert!((trace / mirrored - 1.0).abs() < 1e-9, "seed {seed}: {trace} against {mirrored}");
    }
}

/// Here doubling reaches nothing that resembles the root.
#[test]
fn one_input_for_thirty_states() {
    for (time, n) in [(Continuous, 30), (Discrete, 14)] {
        for seed in 0..10 {
            let a = gaussian(n, n, seed) * (n as f64).sqrt();
            let plant = Plant { a, b: gaussian(n, 1, seed), q: identity(n), r: identity(1) };
            plant.assert_solved(time, &plant.regulator(time).solve().unwrap().x, 1e-7);
        }
    }
}

#[test]
fn a_slow_mode_that_is_truly_damped_is_accepted() {
    let q = mat![[1e-20, 0.0], [0.0, 1.0]];
    let plant = Plant { a: mat![[0.0, 0.0], [0.0, -1.0]], b: identity(2), q, r: identity(2) };
    let x = plant.regulator(Continuous).solve().unwrap().x;
    assert!((x[(0, 0)] / 1e-10 - 1.0).abs() < 1e-6, "{x:?}");
}

#[test]
fn a_guess_never_changes_the_answer() {
    let plant = Plant::random(8, 3, 5);
    let drifted = Plant { a: &plant.a + gaussian(8, 8, 6) * 1e-5, ..plant.clone() };
    for time in TIMES {
        let expected = drifted.regulator(time).solve().unwrap().x;
        for guess in
            [plant.regulator(time).solve().unwrap().x, Mat::zeros(8, 8), identity(8) * -1e200]
        {
            assert_close(
                &drifted.regulator(time).solve_from(guess.as_ref()).unwrap().x,
                &expected,
                1e-11,
            );
        }
    }
    let unstable_root = mat![[0.0]];
    let plant = Plant::scalar(1.0, 1.0, 0.0, 1.0);
    assert_close(
        &plant.regulator(Continuous).solve_from(unstable_root.as_ref()).unwrap().x,
        &mat![[2.0]],
        1e-13,
    );
}

#[test]
fn the_thread_count_changes_no_bit() {
    let plant = Plant::random(180, 60, 0);
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| plant.regulator(Continuous).solve().unwrap().x)
    });
    assert!(one == three);
}
