use std::f64::consts::PI;
use std::sync::Arc;

use core_linalg::dense;
use core_linalg::faer::{Mat, mat};
use core_linalg::kernel::{Basis, CustomKernel, Expansion, Family, Features, Fourier, Kernel};
use core_linalg::kernel::{NoGradient, Polynomial, RidgeError};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{differences, distance, families, uniform};

const SCALES: [f64; 2] = [0.7, 1.9];

fn formula(family: &Family, x: [f64; 2], y: [f64; 2]) -> f64 {
    let [u, v] = [0, 1].map(|a| (x[a] - y[a]) / SCALES[a]);
    let (r, product) = (u.hypot(v), (0..2).map(|a| x[a] * y[a] / SCALES[a].powi(2)).sum::<f64>());
    let (r3, r5) = (3f64.sqrt() * r, 5f64.sqrt() * r);
    match family {
        Family::Gaussian => (-r * r / 2.0).exp(),
        Family::Matern12 => (-r).exp(),
        Family::Matern32 => (1.0 + r3) * (-r3).exp(),
        Family::Matern52 => (1.0 + r5 + r5 * r5 / 3.0) * (-r5).exp(),
        Family::Laplacian => (-u.abs() - v.abs()).exp(),
        Family::Polynomial { .. } => (product + 0.5).powi(3),
        Family::Periodic { .. } => {
            (-2.0 * ((PI * (x[0] - y[0]) / 2.5).sin() / SCALES[0]).powi(2) - v * v / 2.0).exp()
        }
        _ => product,
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn kernels_equal_their_formulas(rows in 1..60usize, columns in 1..22usize, seed: u32) {
        let (x, y) = (uniform(rows, 2, seed.into()), uniform(columns, 2, u64::from(seed) + 1));
        for family in families() {
            let entry = |i, j| formula(&family, [x[(i, 0)], x[(i, 1)]], [y[(j, 0)], y[(j, 1)]]);
            let expected = Mat::from_fn(rows, columns, entry);
            let found = Kernel::new(family, &SCALES)?.matrix(x.as_ref(), y.as_ref())?;
            prop_assert!(distance(&found, &expected) < 1e-13);
        }
    }

    #[test]
    fn gram_matrices_are_positive_semidefinite(
        rows in 1..40usize, scale in 0.05..20.0, seed: u64,
    ) {
        let x = uniform(rows, 2, seed);
        for family in families().into_iter().chain([Family::Periodic { periods: vec![0.9] }]) {
            let gram = Kernel::new(family, &[scale])?.matrix(x.as_ref(), x.as_ref())?;
            prop_assert_eq!(&gram, &gram.transpose().to_owned());
            prop_assert!(dense::SymmetricEigen::new(gram.as_ref())?.values[0] > -1e-13 * gram.norm_l2());
        }
    }
}

#[test]
fn offsets_and_great_distances_lose_nothing() {
    let x = mat![[1e8], [1e8 + 1.0], [1e300]];
    let gram = |family| Kernel::new(family, &[0.5f64.sqrt()])?.matrix(x.as_ref(), x.as_ref());
    assert!((gram(Family::Gaussian).unwrap()[(0, 1)] - (-1f64).exp()).abs() < 1e-15);
    assert_eq!(gram(Family::Matern52).unwrap()[(0, 2)], 0.0);
}

#[test]
fn many_inputs_keep_the_digits_of_close_points() {
    for inputs in [41, 200] {
        let (base, shifts) = (uniform(61, inputs, 1), [0.0, 30.0, 1e7, 1e200]);
        let x = Mat::from_fn(61, inputs, |i, a| base[(i, a)] + shifts[i % 7 / 2]);
        let y = Mat::from_fn(40, inputs, |i, a| x[(i, a)] + [0.0, 1e-7, 0.3][i % 3]);
        let kernel = Kernel::new(Family::Matern12, &[8.0]).unwrap();
        let expected = Mat::from_fn(61, 40, |i, j| (-(x.row(i) - y.row(j)).norm_l2() / 8.0).exp());
        assert!(distance(&kernel.matrix(x.as_ref(), y.as_ref()).unwrap(), &expected) < 1e-9);
    }
}

#[derive(Debug)]
struct Cauchy;

impl CustomKernel for Cauchy {
    fn value(&self, x: &[f64], y: &[f64]) -> f64 {
        x.iter().zip(y).fold(1.0, |sum, (x, y)| sum + (x - y).powi(2)).recip()
    }

    fn gradient(&self, x: &[f64], y: &[f64], out: &mut [f64]) -> Result<(), NoGradient> {
        (0..x.len()).for_each(|a| out[a] = -2.0 * (x[a] - y[a]) * self.value(x, y).powi(2));
        Ok(())
    }
}

#[test]
fn gradients_equal_differences_in_every_basis() {
    let (x, centers) = (uniform(9, 2, 1), uniform(28, 2, 2));
    let kernel = |family| Kernel::new(family, &SCALES).unwrap();
    let nystrom = |family| Basis::Nystrom { kernel: kernel(family), centers: centers.clone() };
    let polynomial = Polynomial::new(2, 0..=6).unwrap().scaled(&[0.1, 0.2], &[1.1, 2.0]).unwrap();
    let fourier = Fourier::new(&kernel(Family::Gaussian), 2, 28, 0).unwrap();
    let others = [nystrom(Family::Custom(Arc::new(Cauchy))), polynomial.into(), fourier.into()];
    for basis in families().map(nystrom).into_iter().chain(others) {
        for outputs in [1, 5] {
            let f = Expansion::new(basis.clone(), uniform(28, outputs, 3), vec![0.0; outputs]);
            let f = f.unwrap();
            let expected = differences(&x, |x| f.predict(x).unwrap());
            assert!(distance(&f.gradients(x.as_ref()).unwrap(), &expected) < 1e-6, "{basis:?}");
            let product = dense::product(f.design(x.as_ref()).unwrap().as_ref(), f.coefficients());
            assert!(distance(&product, &f.predict(x.as_ref()).unwrap()) < 1e-12);
        }
    }
}

#[test]
fn fourier_features_tend_to_their_kernel() {
    let (x, count) = (uniform(6, 2, 4), 20_000);
    let [gaussian, matern32, matern52, .., matern12, laplacian] = families();
    for family in [gaussian, matern32, matern52, matern12, laplacian] {
        let kernel = Kernel::new(family, &SCALES).unwrap();
        let mut values = vec![0.0; 6 * count];
        Fourier::new(&kernel, 2, count, 5).unwrap().values(x.as_ref(), &mut values);
        let values = core_linalg::faer::MatRef::from_row_major_slice(&values, 6, count);
        let exact = kernel.matrix(x.as_ref(), x.as_ref()).unwrap();
        assert!(distance(&dense::product(values, values.transpose()), &exact) < 0.025);
    }
}

#[test]
fn monomials_are_listed_once_by_degree() {
    let exponents = Polynomial::new(2, 1..=2).unwrap().exponents();
    assert_eq!(exponents, [[1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]);
    assert_eq!(Polynomial::new(5, 0..=4).unwrap().count(), 126);
    assert!(Polynomial::new(1000, 0..=5).is_err());
}

#[test]
fn overflow_is_an_error() {
    let cubes = Polynomial::from_exponents(1, &[vec![3]]).unwrap();
    let f = Expansion::new(cubes.into(), mat![[1.0]], vec![0.0]).unwrap();
    assert!(matches!(f.predict(mat![[1e200]].as_ref()), Err(RidgeError::Overflow { .. })));
}
