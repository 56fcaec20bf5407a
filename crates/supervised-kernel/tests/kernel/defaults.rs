use std::sync::Arc;

use supervised_kernel::faer::{Mat, mat};
use supervised_kernel::trace::Function;
use supervised_kernel::{Centers, Data, KernelRidge, LengthScale, Model};
use supervised_kernel::{Classifier, CustomKernel, Error, Family, FeatureMap, FeatureRidge};

use crate::{data, gap, root_mean_square, surface, test_error, uniform};

#[test]
fn units_offsets_order_duplicates_and_constant_columns_change_nothing() {
    let x = uniform(80, 2, 1);
    let (y, test) = (surface(&x, 0.1), uniform(20, 2, 2));
    let clean = KernelRidge::default().fit(&data(&x, &y)).unwrap();
    assert!(test_error(&clean) < 0.1);

    let raw = |x: &Mat<f64>, i: usize, a: usize| [1e-6 * x[(i, 0)], 1e3 * x[(i, 1)] + 1e9, 0.1][a];
    let raw_x = Mat::from_fn(160, 3, |i, a| raw(&x, 79 - i % 80, a));
    let raw_y = Mat::from_fn(160, 1, |i, _| 1e4 * y[(79 - i % 80, 0)] - 1e7);
    let model = KernelRidge::default().fit(&data(&raw_x, &raw_y)).unwrap();
    let found = model.predict(Mat::from_fn(20, 3, |i, a| raw(&test, i, a)).as_ref()).unwrap();
    let found = Mat::from_fn(20, 1, |i, _| (found[(i, 0)] + 1e7) / 1e4);
    assert!((found - clean.predict(test.as_ref()).unwrap()).norm_max() < 1e-5);
}

#[test]
fn constants_and_single_samples_are_predicted() {
    let at = mat![[0.5], [40.0]];
    let cases = [(mat![[0.0], [1.0], [2.0]], 3), (mat![[7.0]], 1), (mat![[7.0], [7.0]], 2)];
    for (x, rows) in cases {
        let y = Mat::full(rows, 1, 100.0);
        let models =
            [KernelRidge::default().fit(&data(&x, &y)), FeatureRidge::default().fit(&data(&x, &y))];
        for model in models {
            assert_eq!(model.unwrap().predict(at.as_ref()).unwrap(), mat![[100.0], [100.0]]);
        }
    }
}

#[test]
fn rows_too_few_to_leave_one_out_are_interpolated() {
    let (x, y) = (mat![[10.0], [20.0]], mat![[1.0], [3.0]]);
    let model = KernelRidge::default().fit(&data(&x, &y)).unwrap();
    let found = model.predict(mat![[10.0], [20.0], [12.5]].as_ref()).unwrap();
    assert!((found.subrows(0, 2) - &y).norm_max() < 1e-6 && (found[(2, 0)] - 1.5).abs() < 0.05);
    let bare = KernelRidge { intercept: false, ..KernelRidge::default() };
    let model = bare.fit(&data(&x, &y).rows(1..2)).unwrap();
    assert!((model.predict(x.as_ref()).unwrap()[(1, 0)] - 3.0).abs() < 1e-6);
}

#[test]
fn the_unit_of_the_weights_changes_nothing() {
    let (x, test) = (uniform(40, 2, 1), uniform(9, 2, 2));
    let (y, weights) = (surface(&x, 0.1), (0..40).map(|i| 1.0 + f64::from(i % 3)));
    let few = KernelRidge { centers: Centers::Count(15), ..KernelRidge::default() };
    let fits: [&dyn Fn(&Data) -> _; 3] =
        [&|data| KernelRidge::default().fit(data), &|data| few.fit(data), &|data| {
            FeatureRidge::default().fit(data)
        }];
    for fit in fits {
        let scaled = |size: f64, unit: f64| {
            let weights: Vec<f64> = weights.clone().map(|weight| weight * unit).collect();
            let model: Model = fit(&data(&x, &(&y * size)).with_weights(&weights)).unwrap();
            (model.predict(test.as_ref()).unwrap() / size, model.ridge() / unit, model)
        };
        let (expected, ridge, plain) = scaled(1.0, 1.0);
        for (size, unit) in [(1e-250, 1e-280), (1e200, 1e280), (1.0, 1e-200)] {
            let (found, chosen, model) = scaled(size, unit);
            assert!((found - &expected).norm_max() < 1e-6 && (chosen / ridge - 1.0).abs() < 1e-6);
            if size == 1.0 {
                let [a, b] = [&model, &plain].map(|model| model.variance(test.as_ref()).unwrap());
                assert!((a - &b).norm_max() < 1e-6 * b.norm_max());
                let [a, b] = [&model, &plain].map(|m| m.diagnostics().unwrap().noise_variance[0]);
                assert!((a / unit / b - 1.0).abs() < 1e-6);
            }
        }
    }
}

#[test]
fn a_row_that_pins_the_fit_does_not_choose_its_settings() {
    let x = uniform(120, 2, 4);
    let (mut y, mut weights) = (surface(&x, 0.05), [1.0; 120]);
    (y[(0, 0)], weights[0]) = (surface(&x, 0.0)[(0, 0)], 1e14);
    let model = KernelRidge::default().fit(&data(&x, &y).with_weights(&weights)).unwrap();
    assert!((model.predict(x.as_ref()).unwrap()[(0, 0)] - y[(0, 0)]).abs() < 1e-9);
    assert!(test_error(&model) < 0.05);
    let features =
        FeatureRidge { features: FeatureMap::Polynomial { degree: 7 }, ..Default::default() };
    let plain = test_error(&features.fit(&data(&x, &y)).unwrap());
    let pinned = features.fit(&data(&x, &y).with_weights(&weights)).unwrap();
    assert!((pinned.predict(x.as_ref()).unwrap()[(0, 0)] - y[(0, 0)]).abs() < 1e-7);
    assert!(test_error(&pinned) < 1.2 * plain);
}

#[test]
fn features_of_any_sizes_are_all_fitted() {
    let x = uniform(50, 2, 1);
    let y = Mat::from_fn(50, 1, |i, _| x[(i, 0)] + x[(i, 1)]);
    let own = Function::trace([2], |[x]| vec![1e12 * x[0], 1e-12 * x[1]]).unwrap();
    let settings = FeatureRidge { features: FeatureMap::Traced(own), ..Default::default() };
    let model = settings.fit(&data(&x, &y)).unwrap();
    assert!((model.predict(x.as_ref()).unwrap() - y).norm_max() < 1e-6);
}

#[test]
fn inputs_that_do_not_matter_get_long_scales() {
    let x = uniform(150, 6, 3);
    let y = surface(&x, 0.05);
    let each = KernelRidge::default().fit(&data(&x, &y)).unwrap();
    let settings = KernelRidge { length_scale: LengthScale::Shared, ..KernelRidge::default() };
    assert!(test_error(&each) < 0.3 * test_error(&settings.fit(&data(&x, &y)).unwrap()));
    let kernel = each.kernel().unwrap();
    assert!((2..6).all(|input| kernel.length_scale(input) > 5.0 * kernel.length_scale(0)));
}

#[test]
fn a_few_inputs_are_found_among_many() {
    for (rows, inputs, rate) in [(200, 80, 3.0), (300, 10, 10.0)] {
        let (x, test, noise) =
            (uniform(rows, inputs, 3), uniform(200, inputs, 4), uniform(rows, 1, 5));
        let truth =
            |x: &Mat<f64>| Mat::from_fn(x.nrows(), 1, |i, _| (rate * x[(i, 7)]).sin() + x[(i, 2)]);
        let model = KernelRidge::default().fit(&data(&x, &(truth(&x) + 0.1 * noise))).unwrap();
        let errors = model.predict(test.as_ref()).unwrap() - truth(&test);
        assert!(root_mean_square(errors.as_ref()) < 0.08);
    }
}

#[test]
fn detail_that_few_rows_take_for_noise_is_fitted() {
    let (x, test, noise) = (uniform(950, 2, 1), uniform(200, 2, 2), uniform(950, 1, 3));
    let truth = |x: &Mat<f64>| {
        let ripple = |i| (24.0 * x[(i, 0)]).sin() * (24.0 * x[(i, 1)]).sin();
        Mat::from_fn(x.nrows(), 1, |i, _| 3.0 * x[(i, 0)] + ripple(i))
    };
    let settings = KernelRidge { length_scale: LengthScale::Shared, ..KernelRidge::default() };
    let model = settings.fit(&data(&x, &(truth(&x) + 0.1 * noise))).unwrap();
    let errors = model.predict(test.as_ref()).unwrap() - truth(&test);
    // The ripple alone has a root mean square of 0.5.
    assert!(root_mean_square(errors.as_ref()) < 0.25);
}

#[test]
fn records_repeated_in_single_precision_do_not_mislead_the_tuning() {
    let x = uniform(80, 2, 1);
    let y = surface(&x, 0.1);
    let rounded = |i, a| if i < 80 { x[(i, a)] } else { f64::from(x[(i - 80, a)] as f32) };
    let (twice_x, twice_y) =
        (Mat::from_fn(160, 2, rounded), Mat::from_fn(160, 1, |i, _| y[(i % 80, 0)]));
    let twice = KernelRidge::default().fit(&data(&twice_x, &twice_y)).unwrap();
    assert!(gap(&twice, &KernelRidge::default().fit(&data(&x, &y)).unwrap()) < 1e-4);
}

#[test]
fn one_wild_input_does_not_hide_its_column() {
    let mut x = uniform(120, 2, 4);
    let y = surface(&x, 0.05);
    x[(5, 0)] = -1e9;
    assert!(test_error(&KernelRidge::default().fit(&data(&x, &y)).unwrap()) < 0.1);
}

#[test]
fn gradients_sharpen_a_fit_to_few_points() {
    let x = uniform(14, 2, 5);
    let y = surface(&x, 0.0);
    let slopes = |i: usize, a: usize| [3.0 * (3.0 * x[(i, 0)]).cos() + x[(i, 1)], x[(i, 0)]][a];
    let gradients = Mat::from_fn(14, 2, slopes);
    let both = data(&x, &y).with_gradients(gradients.as_ref());
    let values = test_error(&KernelRidge::default().fit(&data(&x, &y)).unwrap());
    assert!(test_error(&KernelRidge::default().fit(&both).unwrap()) < 0.2 * values);
    let quintic =
        FeatureRidge { features: FeatureMap::Polynomial { degree: 5 }, ..Default::default() };
    let values = test_error(&quintic.fit(&data(&x, &y)).unwrap());
    assert!(test_error(&quintic.fit(&both).unwrap()) < 0.5 * values);
}

#[test]
fn the_variance_has_the_size_of_the_errors() {
    let (x, test) = (uniform(300, 2, 6), uniform(400, 2, 7));
    let y = surface(&x, 0.2);
    let fourier = FeatureMap::Fourier {
        kernel: Family::Gaussian,
        length_scale: LengthScale::Auto,
        count: 100,
    };
    let features = FeatureRidge { features: fourier, ..FeatureRidge::default() };
    for model in [KernelRidge::default().fit(&data(&x, &y)), features.fit(&data(&x, &y))] {
        let model = model.unwrap();
        assert!((model.diagnostics().unwrap().noise_variance[0].sqrt() - 0.2).abs() < 0.02);
        let errors = model.predict(test.as_ref()).unwrap() - surface(&test, 0.0);
        let variance = model.variance(test.as_ref()).unwrap();
        let standard = Mat::from_fn(400, 1, |i, _| errors[(i, 0)] / variance[(i, 0)].sqrt());
        assert!((0.5..1.6).contains(&root_mean_square(standard.as_ref())));
    }
}

#[derive(Debug)]
struct Bell;

impl CustomKernel for Bell {
    fn value(&self, x: &[f64], y: &[f64]) -> f64 {
        x.iter().zip(y).map(|(x, y)| -(x - y).powi(2) / 2.0).sum::<f64>().exp()
    }
}

#[test]
fn a_kernel_of_the_users_own_is_tuned_like_the_rest() {
    let x = uniform(40, 2, 8);
    let (y, length_scale) = (surface(&x, 0.1), LengthScale::Shared);
    let gaussian = KernelRidge { length_scale, ..KernelRidge::default() };
    let own = KernelRidge { kernel: Family::Custom(Arc::new(Bell)), ..gaussian.clone() };
    let model = own.fit(&data(&x, &y)).unwrap();
    assert!(gap(&model, &gaussian.fit(&data(&x, &y)).unwrap()) < 1e-8);
    assert!(matches!(model.gradients(x.as_ref()), Err(Error::NoGradient(_))));
    assert!(matches!(model.to_bytes(), Err(Error::Save(_))));
}

#[test]
fn rings_are_classified_and_the_models_survive_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let (x, test, path) = (uniform(400, 2, 9), uniform(500, 2, 10), folder.path().join("rings"));
    for classes in [2, 3] {
        let labels = |x: &Mat<f64>| -> Vec<usize> {
            x.row_iter().map(|row| ((2.0 * row.norm_l2()) as usize).min(classes - 1)).collect()
        };
        let fitted = KernelRidge::default().classify(x.as_ref(), &labels(&x), None).unwrap();
        fitted.save(&path).unwrap();
        assert!(matches!(Model::load(&path), Err(Error::Save(_))));
        let loaded = Classifier::load(&path).unwrap();
        let (found, chances) =
            (loaded.predict(test.as_ref()).unwrap(), loaded.probabilities(test.as_ref()).unwrap());
        assert_eq!(chances, fitted.probabilities(test.as_ref()).unwrap());
        let right = found.iter().zip(labels(&test)).filter(|(a, b)| *a == b).count() as f64 / 500.0;
        let confidence = (0..500).map(|i| chances[(i, found[i])]).sum::<f64>() / 500.0;
        assert!(right > 0.92 && (confidence - right).abs() < 0.04, "{right} {confidence}");

        fitted.model().save(&path).unwrap();
        let variance = Model::load(&path).unwrap().variance(test.as_ref()).unwrap();
        assert_eq!(variance, fitted.model().variance(test.as_ref()).unwrap());
    }
}
