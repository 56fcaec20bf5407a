use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;

use core_linalg::faer::Mat;
use core_linalg::kernel::{Basis, Data, Expansion, Family, Kernel, Observed, Polynomial, Ridge};
use core_linalg::{dense, progress, save};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{differences, distance, families, uniform};

fn weights(rows: usize, seed: u64) -> Vec<f64> {
    uniform(rows, 1, seed).col(0).iter().map(|u| (2.0 * u).exp()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn leaving_one_out_equals_refitting(
        rows in 3..14usize, family in 0..8usize, power in -4.0..1.0, intercept: bool, seed: u64,
    ) {
        let (x, y, mut w) = (uniform(rows, 2, seed), uniform(rows, 2, !seed), weights(rows, seed));
        w[0] = 0.0;
        let kernel = Kernel::new(families()[family].clone(), &[0.8])?;
        let nystrom = Basis::Nystrom { kernel: kernel.clone(), centers: uniform(5, 2, 1) };
        for basis in [kernel.into(), nystrom, Polynomial::new(2, 1..=2)?.into()] {
            let ridge = Ridge { intercept, ..Ridge::new(basis, 10f64.powf(power)) };
            let found = ridge.factor(x.as_ref(), Some(&w))?.leave_one_out(y.as_ref())?;
            for i in 0..rows {
                let mut others = w.clone();
                others[i] = 0.0;
                let f = ridge.fit(&Data::new(x.as_ref(), y.as_ref()).with_weights(&others))?;
                let expected = &y - f.predict(x.as_ref())?;
                prop_assert!((found.row(i) - expected.row(i)).norm_max() < 1e-7);
            }
        }
    }

    #[test]
    fn nystrom_with_every_centre_equals_the_exact_fit(
        rows in 1..70usize, family in 0..8usize, scale in 0.3..5.0, intercept: bool, seed: u64,
    ) {
        let (x, y, w) = (uniform(rows, 2, seed), uniform(rows, 3, !seed), weights(rows, seed));
        let (data, test) = (Data::new(x.as_ref(), y.as_ref()).with_weights(&w), uniform(9, 2, 7));
        let kernel = Kernel::new(families()[family].clone(), &[scale])?;
        let predict = |basis: Basis| {
            Ridge { intercept, ..Ridge::new(basis, 0.01) }.fit(&data)?.predict(test.as_ref())
        };
        let nystrom = predict(Basis::Nystrom { kernel: kernel.clone(), centers: x.clone() })?;
        prop_assert!(distance(&nystrom, &predict(kernel.into())?) < 1e-6);
    }
}

#[test]
fn the_exact_fit_interpolates_values_and_gradients() {
    let (x, y, g, test) = (uniform(7, 2, 1), uniform(7, 2, 2), uniform(7, 4, 3), uniform(5, 2, 4));
    for family in &families()[..4] {
        let kernel = Kernel::new(family.clone(), &[0.3, 0.4]).unwrap();
        let observed = Observed::Both { gradient_weight: 0.5 };
        let ridge = Ridge { observed, ..Ridge::new(kernel, 0.0) };
        let f = ridge.fit(&Data::new(x.as_ref(), y.as_ref()).with_gradients(g.as_ref())).unwrap();
        assert!(distance(&f.predict(x.as_ref()).unwrap(), &y) < 1e-8, "{family:?}");
        assert!(distance(&f.gradients(x.as_ref()).unwrap(), &g) < 1e-8, "{family:?}");
        let expected = differences(&test, |x| f.predict(x).unwrap());
        assert!(distance(&f.gradients(test.as_ref()).unwrap(), &expected) < 1e-4, "{family:?}");
        assert!(ridge.factor(x.as_ref(), None).unwrap().fit(y.as_ref()).is_err());
    }
}

#[test]
fn a_cubic_is_recovered_from_gradients_in_each_basis_that_holds_it() {
    let cubics = Polynomial::new(2, 0..=3).unwrap();
    let truth = Expansion::new(cubics.clone().into(), uniform(10, 2, 1), vec![50.0, 0.0]).unwrap();
    let (x, test) = (uniform(6, 2, 2), uniform(9, 2, 3));
    let (y, g) = (truth.predict(x.as_ref()).unwrap(), truth.gradients(x.as_ref()).unwrap());
    let kernel = Kernel::new(families()[4].clone(), &[0.9, 1.2]).unwrap();
    let nystrom = Basis::Nystrom { kernel: kernel.clone(), centers: uniform(15, 2, 4) };
    for basis in [cubics.into(), kernel.into(), nystrom] {
        let observed = Observed::PerInput { gradient_weights: vec![0.1, 3.0] };
        let ridge = Ridge { observed, ..Ridge::new(basis, 0.0) };
        let f = ridge.fit(&Data::new(x.as_ref(), y.as_ref()).with_gradients(g.as_ref())).unwrap();
        let expected = truth.predict(test.as_ref()).unwrap();
        assert!(distance(&f.predict(test.as_ref()).unwrap(), &expected) < 1e-6, "{ridge:?}");
    }
}

#[test]
fn iteration_agrees_with_the_factorisation_however_ill_conditioned() {
    let (x, y, w, test) =
        (uniform(3300, 3, 1), uniform(3300, 1, 2), weights(3300, 3), uniform(50, 3, 4));
    // Each case has the task that marks its method, and the task that ends it.
    let cases = [
        (Family::Gaussian, 1.0, 1e-1, "preconditioning", "iterating"),
        (Family::Matern12, 1.0, 1e-2, "factoring", "iterating"),
        (Family::Gaussian, 3.0, 1e-8, "preconditioning", "iterating"),
        (Family::Matern52, 1.0, 1e-9, "factoring", "factoring"),
    ];
    for (family, scale, gamma, method, last) in cases {
        let ridge = Ridge::new(Kernel::new(family, &[scale]).unwrap(), gamma);
        let data = Data::new(x.as_ref(), y.as_ref()).with_weights(&w);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let watched = || {
            let tasks = Rc::new(RefCell::new(Vec::new()));
            let heard = Rc::clone(&tasks);
            let observer = move |now: progress::Progress| {
                heard.borrow_mut().push(now.task);
                ControlFlow::Continue(())
            };
            (progress::observe(observer, || ridge.fit(&data)).unwrap(), tasks.take())
        };
        let (fast, tasks) = pool.install(watched);
        assert_eq!(fast.coefficients(), ridge.fit(&data).unwrap().coefficients());
        let plain = ridge.factor(x.as_ref(), Some(&w)).unwrap().fit(y.as_ref()).unwrap();
        let [fast, plain] = [fast, plain].map(|f| f.predict(test.as_ref()).unwrap());
        assert!(distance(&fast, &plain) < 1e-8 + 1e-12 / gamma, "{gamma}");

        assert!(tasks.contains(&method) && tasks.last() == Some(&last), "{gamma}");
    }
}

/// The sizes end within a panel, on its edge, and beyond several groups of them.
#[test]
fn the_factor_equals_a_general_librarys_with_weights_of_any_size() {
    for (rows, inputs, outputs) in [(23, 2, 1), (48, 45, 5), (650, 3, 30)] {
        let (x, y, test) =
            (uniform(rows, inputs, 1), uniform(rows, outputs, 2), uniform(30, inputs, 3));
        let w: Vec<f64> = weights(rows, 4).iter().map(|w| w.powi(4)).collect();
        let kernel = Kernel::for_points(Family::Matern32, x.as_ref(), 0.3).unwrap();
        let [gram, cross] = [&x, &test].map(|at| kernel.matrix(x.as_ref(), at.as_ref()).unwrap());
        let entry = |i: usize, j: usize| gram[(i, j)] + if i == j { 0.1 / w[i] } else { 0.0 };
        let general = dense::Lu::new(Mat::from_fn(rows, rows, entry)).unwrap();
        let inverse = general.solve(Mat::identity(rows, rows).as_ref());

        let ridge = Ridge { intercept: false, ..Ridge::new(kernel, 0.1) };
        let factor = ridge.factor(x.as_ref(), Some(&w)).unwrap();
        let found = factor.fit(y.as_ref()).unwrap().coefficients().to_owned();
        assert!(distance(&found, &general.solve(y.as_ref())) < 1e-9 * found.norm_max());
        let factor = factor.into_dual().unwrap();
        let (mut whole, diagonal) = (factor.cholesky().inverse(), factor.precisions().unwrap());
        dense::mirror_lower(whole.as_mut());
        let expected = Mat::from_fn(rows, rows, |i, j| inverse[(i, j)] / (w[i] * w[j]).sqrt());
        assert!(distance(&whole, &expected) < 1e-9);
        assert!((0..rows).all(|i| (diagonal[i] - expected[(i, i)]).abs() < 1e-9));
        let explained = dense::product(cross.transpose(), general.solve(cross.as_ref()).as_ref());
        let mut solved = Mat::from_fn(rows, 30, |i, j| factor.roots()[i] * cross[(i, j)]);
        factor.cholesky().forward(solved.as_mut());
        assert!(
            (0..30).all(|i| (explained[(i, i)] - solved.col(i).squared_norm_l2()).abs() < 1e-9)
        );
    }
}

#[test]
fn weighted_outputs_that_would_underflow_are_refused() {
    let (x, y) = (uniform(4, 1, 1), uniform(4, 1, 2) * 1e-200);
    let data = Data::new(x.as_ref(), y.as_ref()).with_weights(&[1e-200; 4]);
    let error = Ridge::new(Polynomial::new(1, 1..=2).unwrap(), 0.0).fit(&data).unwrap_err();
    assert!(error.to_string().starts_with("the largest weight is 1e-200"));
}

#[test]
fn a_saved_expansion_predicts_the_same() {
    let (x, y) = (uniform(12, 2, 1), uniform(12, 1, 2));
    let format = save::Format { kind: "expansion", version: 1 };
    let kernel = Kernel::for_points(families()[3].clone(), x.as_ref(), 0.5).unwrap();
    let ridge =
        Ridge { observed: Observed::Both { gradient_weight: 1.0 }, ..Ridge::new(kernel, 0.1) };
    let f = ridge.fit(&Data::new(x.as_ref(), y.as_ref()).with_gradients(x.as_ref())).unwrap();
    let loaded: Expansion = format.from_bytes(&format.to_bytes(&f).unwrap()).unwrap();
    let test: Mat<f64> = uniform(4, 2, 3);
    assert_eq!(loaded.predict(test.as_ref()), f.predict(test.as_ref()));
}
