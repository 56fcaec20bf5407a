//! Seeded plants, and measurements that share no code with the solvers.

use core_linalg::random::Stream;
use faer::linalg::solvers::DenseSolveCore;
use faer::sparse::{SparseColMat, Triplet};
use faer::{Mat, c64};
use hjb_deterministic::riccati::{Regulator, Time};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub const TIMES: [Time; 2] = [Time::Continuous, Time::Discrete];

pub fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::with_cases(96)
    }
}

pub fn any_time() -> impl Strategy<Value = Time> {
    proptest::sample::select(&TIMES)
}

pub fn any_plant() -> impl Strategy<Value = Plant> {
    (1..12usize, any::<u64>()).prop_map(|(n, seed)| Plant::random(n, 1 + n / 3, seed))
}

pub fn gaussian(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    let mut stream = Stream::new(seed, (1000 * rows + columns) as u64);
    Mat::from_fn(rows, columns, |_, _| stream.normal() / (columns as f64).sqrt())
}

pub fn identity(n: usize) -> Mat<f64> {
    Mat::identity(n, n)
}

pub fn sparse(a: &Mat<f64>) -> SparseColMat<usize, f64> {
    let places = (0..a.nrows()).flat_map(|i| (0..a.ncols()).map(move |j| (i, j)));
    let entries: Vec<_> = places.map(|(i, j)| Triplet::new(i, j, a[(i, j)])).collect();
    SparseColMat::try_new_from_triplets(a.nrows(), a.ncols(), &entries).unwrap()
}

pub fn inverse(a: &Mat<f64>) -> Mat<f64> {
    a.partial_piv_lu().inverse()
}

pub fn modes(a: &Mat<f64>) -> Vec<c64> {
    a.eigenvalues().unwrap()
}

pub fn spectral_norm(a: &Mat<f64>) -> f64 {
    core_linalg::dense::spectral_norm(a.as_ref()).unwrap()
}

/// A change of coordinates that mixes every state, and is well conditioned.
pub fn mixing(n: usize, seed: u64) -> Mat<f64> {
    let z = gaussian(n, n, seed);
    identity(n) + (&z - z.transpose()) + &z * (0.5 / spectral_norm(&z))
}

#[track_caller]
pub fn assert_close(found: &Mat<f64>, expected: &Mat<f64>, tolerance: f64) {
    let (error, size) = ((found - expected).norm_l2(), expected.norm_l2());
    assert!(
        error <= tolerance * size,
        "off by {error:e} in {size:e}: {found:?} against {expected:?}"
    );
}

#[derive(Clone, Debug)]
pub struct Plant {
    pub a: Mat<f64>,
    pub b: Mat<f64>,
    pub q: Mat<f64>,
    pub r: Mat<f64>,
}

impl Plant {
    pub fn scalar(a: f64, b: f64, q: f64, r: f64) -> Self {
        let [a, b, q, r] = [a, b, q, r].map(|entry| Mat::full(1, 1, entry));
        Self { a, b, q, r }
    }

    /// Usually unstable in both times, with definite weights.
    pub fn random(n: usize, m: usize, seed: u64) -> Self {
        let (c, d) = (gaussian(n, n, seed ^ 1), gaussian(m, m, seed ^ 2));
        Self {
            a: gaussian(n, n, seed ^ 3) * 1.2,
            b: gaussian(n, m, seed ^ 4),
            q: c.transpose() * &c + identity(n) * 0.1,
            r: d.transpose() * &d + identity(m),
        }
    }

    pub fn regulator(&self, time: Time) -> Regulator<'_> {
        let Self { a, b, q, r } = self;
        Regulator::new(time, a.as_ref(), b.as_ref(), q.as_ref(), r.as_ref()).unwrap()
    }

    /// The same plant in the coordinates `x = T z`.
    pub fn in_coordinates(&self, t: &Mat<f64>) -> Self {
        let (back, q) = (inverse(t), t.transpose() * &self.q * t);
        Self { a: &back * &self.a * t, b: &back * &self.b, q, r: self.r.clone() }
    }

    /// Asserts that `x` is a root to this relative residual, and stabilising.
    #[track_caller]
    pub fn assert_solved(&self, time: Time, x: &Mat<f64>, tolerance: f64) {
        let Self { a, b, q, r } = self;
        let (weight, pull, flow) = match time {
            Time::Continuous => (r.clone(), b.transpose() * x, [a.transpose() * x, x * a]),
            Time::Discrete => {
                (r + b.transpose() * x * b, b.transpose() * x * a, [a.transpose() * x * a, -x])
            }
        };
        let gain = inverse(&weight) * &pull;
        let saving = pull.transpose() * &gain;
        let size = flow[0].norm_l2() + flow[1].norm_l2() + saving.norm_l2() + q.norm_l2();
        let residual = (&flow[0] + &flow[1] - saving + q).norm_l2();
        assert!(residual <= tolerance * size, "residual {:e}", residual / size);
        for pole in modes(&(a - b * gain)) {
            let stable = if time == Time::Continuous { pole.re < 0.0 } else { pole.norm() < 1.0 };
            assert!(stable, "pole at {pole}");
        }
    }
}
