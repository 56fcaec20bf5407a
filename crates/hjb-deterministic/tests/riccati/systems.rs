//! Lyapunov equations, the Kalman gain, and sampling.

use faer::{Mat, mat};
use hjb_deterministic::riccati::Time::{Continuous, Discrete};
use hjb_deterministic::riccati::{
    Error, Kalman, Lyapunov, Regulator, Sparse, Sylvester, zero_order_hold,
};
use proptest::prelude::*;

use crate::plants::*;

proptest! {
    #![proptest_config(config())]

    #[test]
    fn sylvester_recovers_a_planted_solution(time in any_time(), m in 1..20usize, n in 1..20usize, seed: u64) {
        let [a, b] = [m, n].map(|order| {
            let a = gaussian(order, order, seed ^ order as u64);
            &a * (0.9 / spectral_norm(&a)) - identity(order) * f64::from(time == Continuous)
        });
        let x = gaussian(m, n, !seed);
        let q = if time == Continuous { -(&a * &x + &x * &b) } else { &x - &a * &x * &b };
        let found = Sylvester::new(time, a.as_ref(), b.as_ref(), q.as_ref()).unwrap().solve().unwrap();
        assert_close(&found.x, &x, 1e-10);
    }

    /// RADI converges to the stabilising root, which doubling finds by other means.
    #[test]
    fn a_low_rank_gain_is_the_dense_one(n in 2..30usize, seed: u64) {
        let Plant { a, b, r, .. } = Plant::random(n, 2, seed);
        let (a, c) = (&a * (1.0 / spectral_norm(&a)) - identity(n), gaussian(2, n, !seed));
        let q = c.transpose() * &c;
        let dense = Regulator::continuous(a.as_ref(), b.as_ref(), q.as_ref(), r.as_ref()).unwrap();
        let found = Sparse::new(sparse(&a).as_ref()).unwrap().regulator(b.as_ref(), c.as_ref(), r.as_ref());
        assert_close(&found.unwrap().gain, &dense.solve().unwrap().gain, 1e-7);
    }

    /// The right side is made from a known `X`, for stable and unstable systems alike.
    #[test]
    fn lyapunov_recovers_a_planted_solution(time in any_time(), n in 1..40usize, seed: u64, damped: bool) {
        let Plant { mut a, q: x, .. } = Plant::random(n, 1, seed);
        if damped {
            a = &a * (0.9 / spectral_norm(&a)) - identity(n) * f64::from(time == Continuous);
        }
        let q = if time == Continuous { -(a.transpose() * &x + &x * &a) } else { &x - a.transpose() * &x * &a };
        let cost = Lyapunov::new(time, a.as_ref(), q.as_ref()).unwrap().cost().unwrap();
        let covariance = Lyapunov::new(time, a.transpose(), q.as_ref()).unwrap().covariance().unwrap();
        assert_close(&cost.x, &x, 1e-8);
        assert_close(&covariance.x, &x, 1e-8);
        let stable = modes(&a).iter().all(|m| if time == Continuous { m.re < 0.0 } else { m.norm() < 1.0 });
        prop_assert!(cost.residual < 1e-12 && cost.stable == stable);
    }

    /// The error's covariance solves the Lyapunov equation of the filter that was returned.
    #[test]
    fn the_kalman_covariance_is_that_of_its_own_filter(time in any_time(), plant in any_plant()) {
        let Plant { a, b, q: w, r: v } = plant;
        let (c, cross) = (b.transpose(), gaussian(b.nrows(), b.ncols(), 0) * 0.02);
        let kalman = Kalman::new(time, a.as_ref(), c, w.as_ref(), v.as_ref()).unwrap();
        let filter = kalman.with_correlation(cross.as_ref()).unwrap().solve().unwrap();
        let (l, p) = (&filter.gain, &filter.covariance);
        let noise = &w + l * &v * l.transpose() - l * cross.transpose() - &cross * l.transpose();
        let error = Lyapunov::new(time, (&a - l * c).as_ref(), noise.as_ref()).unwrap().covariance().unwrap();
        prop_assert!(error.stable);
        assert_close(&error.x, p, 1e-8);
        prop_assert_eq!(filter.update_gain.is_some(), time == Discrete);
        if let Some(update) = filter.update_gain {
            assert_close(&(update * (c * p * &b + &v)), &(p * &b), 1e-10);
        }
    }
}

#[test]
fn a_singular_lyapunov_equation_is_refused() {
    let rotation = mat![[0.6, 0.8], [-0.8, 0.6]];
    let chain = mat![[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.0, 0.0, 0.0]];
    let cases = [
        (Continuous, mat![[0.0, 1.0], [-1.0, 0.0]]),
        (Continuous, mat![[2.0, 1.0], [0.0, -2.0]]),
        (Continuous, chain),
        (Discrete, rotation),
        (Discrete, mat![[2.0, 1.0], [0.0, 0.5]]),
    ];
    for (time, a) in cases {
        for t in (0..8).map(|seed| mixing(a.nrows(), seed)).chain([identity(a.nrows())]) {
            let (a, q) = (inverse(&t) * &a * &t, identity(a.nrows()));
            let outcome = Lyapunov::new(time, a.as_ref(), q.as_ref()).unwrap().cost();
            assert!(matches!(outcome, Err(Error::NoUniqueSolution { .. })), "{a:?}: {outcome:?}");
        }
    }
}

/// Shifts from the trailing block make no progress on a cyclic permutation.
#[test]
fn a_cycle_has_a_schur_form() {
    let (a, q) = (Mat::from_fn(7, 7, |i, j| 2.0 * f64::from(j == (i + 1) % 7)), identity(7));
    let solution = Lyapunov::new(Discrete, a.as_ref(), q.as_ref()).unwrap().cost().unwrap();
    assert_close(&solution.x, &(q * (-1.0 / 3.0)), 1e-13);
}

#[test]
fn a_filter_fails_in_its_own_words() {
    let solve = |a, c, w| {
        let Plant { a, b, q, r } = Plant::scalar(a, c, w, 1.0);
        Kalman::new(Continuous, a.as_ref(), b.as_ref(), q.as_ref(), r.as_ref())?.solve()
    };
    assert!(matches!(solve(1.0, 0.0, 1.0), Err(Error::NotDetectable { .. })));
    assert!(matches!(solve(0.0, 1.0, 0.0), Err(Error::UnexcitedMode { .. })));
    assert_eq!(solve(-9.0, 1.0, -1.0).unwrap_err().to_string(), "W must be positive semidefinite");
}

#[test]
fn the_hold_matches_closed_forms() {
    let b = mat![[0.0], [1.0]];
    let hold = |a: Mat<f64>, h| zero_order_hold(a.as_ref(), b.as_ref(), h).unwrap();
    let integrator = hold(mat![[0.0, 1.0], [0.0, 0.0]], 3.0);
    assert_close(&integrator.a, &mat![[1.0, 3.0], [0.0, 1.0]], 1e-15);
    assert_close(&integrator.b, &mat![[4.5], [3.0]], 1e-15);

    let (oscillator, (sin, cos)) = (hold(mat![[0.0, 1.0], [-1.0, 0.0]], 50.0), 50f64.sin_cos());
    assert_close(&oscillator.a, &mat![[cos, sin], [-sin, cos]], 1e-13);
    assert_close(&oscillator.b, &mat![[1.0 - cos], [sin]], 1e-13);

    let stiff = hold(mat![[-1e12, 0.0], [0.0, -1.0]], 0.5);
    assert_close(&stiff.a, &mat![[0.0, 0.0], [0.0, (-0.5f64).exp()]], 1e-14);
    let decayed = hold(identity(2) * -100.0, 1.0);
    assert_close(&decayed.a, &(identity(2) * (-100f64).exp()), 1e-12);
    assert!(matches!(zero_order_hold(identity(2).as_ref(), b.as_ref(), 1e3), Err(Error::Overflow)));
}
