use core_linalg::dense::{Lu, product};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use supervised_kernel::faer::Mat;
use supervised_kernel::trace::Function;
use supervised_kernel::{Centers, Family, FeatureMap, FeatureRidge, KernelRidge, Penalty};

use crate::{data, fixed, gap, root_mean_square, surface, uniform};

fn family() -> impl Strategy<Value = Family> {
    prop::sample::select(vec![
        Family::Gaussian,
        Family::Matern12,
        Family::Matern32,
        Family::Matern52,
        Family::Laplacian,
        Family::Polynomial { degree: 3, offset: 1.0 },
        Family::Linear,
        Family::Periodic { periods: vec![1.5] },
    ])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default()
    })]

    /// Rivals may have centres anywhere, so this is the representer theorem and not only algebra.
    #[test]
    fn the_representer_solution_minimises_the_objective(
        family in family(), rows in 1..25usize, power in -3.0..1.0, step in -4.0..0.0, seed: u32,
    ) {
        let (seed, ridge) = (u64::from(seed), 10f64.powf(power));
        let (x, y) = (uniform(rows + 5, 2, seed), uniform(rows, 1, seed + 1));
        let weights: Vec<f64> = uniform(rows, 1, seed + 2).col(0).iter().map(|u| u + 1.1).collect();
        let seen = x.subrows(0, rows).to_owned();
        let model = fixed(family, 0.7, ridge).fit(&data(&seen, &y).with_weights(&weights))?;
        let gram = model.kernel().unwrap().matrix(x.as_ref(), x.as_ref())?;
        let objective = |c: &Mat<f64>, intercept: f64| {
            let f = product(gram.as_ref(), c.as_ref());
            let misfit = |i: usize| weights[i] * (f[(i, 0)] + intercept - y[(i, 0)]).powi(2);
            (0..rows).map(misfit).sum::<f64>() + ridge * product(c.transpose(), f.as_ref())[(0, 0)]
        };
        let own = model.coefficients();
        let best = Mat::from_fn(rows + 5, 1, |i, _| if i < rows { own[(i, 0)] } else { 0.0 });
        let (direction, intercept) = (uniform(rows + 5, 1, seed + 3), model.intercept()[0]);
        for step in [10f64.powf(step), -(10f64.powf(step))] {
            let rival = objective(&(&best + &direction * step), intercept + step);
            prop_assert!(rival > objective(&best, intercept));
        }
    }

    #[test]
    fn the_fit_and_its_variance_equal_a_plain_solve(
        family in family(), rows in 2..40usize, power in -9.0..0.0, seed: u32,
    ) {
        let (x, test, ridge) = (uniform(rows, 2, seed.into()), uniform(7, 2, 1), 10f64.powf(power));
        let y = surface(&x, 0.0);
        let model = KernelRidge { intercept: false, ..fixed(family, 1.5, ridge) }.fit(&data(&x, &y))?;
        let matrix = |a: &Mat<f64>, b: &Mat<f64>| model.kernel().unwrap().matrix(a.as_ref(), b.as_ref());
        let (cross, prior) = (matrix(&x, &test)?, matrix(&test, &test)?);
        let lu = Lu::new(matrix(&x, &x)? + Mat::<f64>::identity(rows, rows) * ridge)?;
        let expected = product(cross.transpose(), lu.solve(y.as_ref()).as_ref());
        prop_assert!((model.predict(test.as_ref())? - expected).norm_max() < 1e-13 / ridge);
        let posterior = prior - product(cross.transpose(), lu.solve(cross.as_ref()).as_ref());
        let unit = model.variance(test.as_ref())? / model.diagnostics()?.signal_variance[0];
        prop_assert!((unit.col(0) - posterior.diagonal().column_vector()).norm_max() < 1e-10);
    }

    #[test]
    fn nystrom_with_every_centre_equals_the_exact_fit(
        family in family(), rows in 2..50usize, intercept: bool, seed: u32,
    ) {
        let (x, y) = (uniform(rows, 2, seed.into()), uniform(rows, 2, u64::from(seed) + 1));
        let settings = KernelRidge { intercept, ..fixed(family, 0.8, 0.02) };
        let exact = settings.fit(&data(&x, &y))?;
        let every = KernelRidge { centers: Centers::Given(x.clone()), ..settings }.fit(&data(&x, &y))?;
        prop_assert!(gap(&exact, &every) < 1e-6);
        let test = uniform(9, 2, 2);
        let (expected, found) = (exact.variance(test.as_ref())?, every.variance(test.as_ref())?);
        prop_assert!((&expected - found).norm_max() < 1e-6 * expected.norm_max());
    }

    #[test]
    fn the_chosen_ridge_is_the_best_by_refitting(rows in 5..16usize, noise in 0.0..1.0, seed: u32) {
        let (x, ridges) = (uniform(rows, 2, seed.into()), vec![1e-4, 1e-2, 0.1, 1.0, 10.0]);
        let y = surface(&x, noise);
        let refitted = |ridge: f64| {
            let residual = |i, _| {
                let weights: Vec<f64> = (0..rows).map(|j| f64::from(j != i)).collect();
                let others = fixed(Family::Gaussian, 0.6, ridge).fit(&data(&x, &y).with_weights(&weights));
                y[(i, 0)] - others.unwrap().predict(x.subrows(i, 1)).unwrap()[(0, 0)]
            };
            root_mean_square(Mat::from_fn(rows, 1, residual).as_ref())
        };
        let least = ridges.iter().map(|&ridge| refitted(ridge)).fold(f64::INFINITY, f64::min);
        for centers in [Centers::All, Centers::Given(x.clone())] {
            let ridge = Penalty::Among(ridges.clone());
            let settings = KernelRidge { ridge, centers, ..fixed(Family::Gaussian, 0.6, 0.0) };
            let model = settings.fit(&data(&x, &y))?;
            prop_assert!((model.diagnostics()?.leave_one_out_error[0] - least).abs() < 1e-6);
        }
    }

    #[test]
    fn the_parametric_fit_solves_its_normal_equations(
        rows in 1..30usize, power in -4.0..1.0, seed: u32,
    ) {
        let (x, y, ridge) = (uniform(rows, 2, seed.into()), uniform(rows, 1, 5), 10f64.powf(power));
        let features = Function::trace([2], |[x]| [x[0].sin(), x[0] * x[1], x[1].exp()])?;
        let (features, penalty) = (FeatureMap::Traced(features), Penalty::Fixed(ridge));
        let settings = FeatureRidge { features, ridge: penalty, ..FeatureRidge::default() };
        let model = settings.fit(&data(&x, &y))?;
        let (residuals, c) = (&y - model.predict(x.as_ref())?, model.coefficients());
        let row = |i: usize| [x[(i, 0)].sin(), x[(i, 0)] * x[(i, 1)], x[(i, 1)].exp()];
        let design = Mat::from_fn(3, rows, |j, i| row(i)[j]);
        prop_assert!((product(design.as_ref(), residuals.as_ref()) - c * ridge).norm_max() < 1e-10);
        prop_assert!(residuals.sum().abs() < 1e-10);
        let slope = c[(1, 0)] * x[(0, 0)] + c[(2, 0)] * x[(0, 1)].exp();
        prop_assert!((model.gradients(x.as_ref())?[(0, 1)] - slope).abs() < 1e-10);
    }
}
