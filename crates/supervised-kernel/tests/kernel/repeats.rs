//! Inputs that recur: levels, categories and replicated experiments.

use core_linalg::random::Stream;
use supervised_kernel::faer::Mat;
use supervised_kernel::{Centers, Family, FeatureRidge, KernelRidge};

use crate::{data, fixed, gap, root_mean_square, surface, uniform};

/// `readings` rows at each of `levels` inputs, and a function that has no order in them.
fn table(levels: usize, readings: usize) -> (Mat<f64>, Mat<f64>) {
    let x = Mat::from_fn(levels * readings, 1, |i, _| (i % levels) as f64);
    let truth = Mat::from_fn(x.nrows(), 1, |i, _| x[(i, 0)].powi(2).sin());
    (x, truth)
}

fn noisy(truth: &Mat<f64>, noise: f64) -> Mat<f64> {
    let mut stream = Stream::new(5, 0);
    Mat::from_fn(truth.nrows(), 1, |i, _| truth[(i, 0)] + noise * stream.normal())
}

#[test]
fn levels_get_their_means_and_not_a_constant() {
    for (levels, readings, noise) in [(2, 50, 0.1), (5, 40, 0.0), (30, 20, 0.1), (100, 4, 0.1)] {
        let (x, truth) = table(levels, readings);
        let model = KernelRidge::default().fit(&data(&x, &noisy(&truth, noise))).unwrap();
        let errors = model.predict(x.as_ref()).unwrap() - truth;
        assert!(root_mean_square(errors.as_ref()) < 0.02 + noise, "{levels}");
    }
}

#[test]
fn the_scatter_of_readings_is_the_noise() {
    let (x, truth) = table(3, 200);
    let y = noisy(&truth, 0.1);
    let on_centers = KernelRidge { centers: Centers::Given(table(3, 1).0), ..Default::default() };
    let rows = data(&x, &y);
    let fits = [
        KernelRidge::default().fit(&rows),
        on_centers.fit(&rows),
        FeatureRidge::default().fit(&rows),
    ];
    for model in fits.map(Result::unwrap) {
        let found = model.diagnostics().unwrap();
        assert!((found.leave_one_out_error[0] - 0.1).abs() < 0.01);
        assert!((found.noise_variance[0].sqrt() - 0.1).abs() < 0.03);
        let of_a_mean = model.variance(x.as_ref()).unwrap()[(0, 0)] / (0.01 / 200.0);
        assert!(of_a_mean > 0.7, "{of_a_mean}");
    }
}

#[test]
fn leaving_out_one_reading_equals_refitting() {
    let (x, truth) = table(4, 5);
    let (y, settings) = (noisy(&truth, 0.3), fixed(Family::Gaussian, 1.0, 0.5));
    let error = |i: usize, _| {
        let weights: Vec<f64> = (0..20).map(|j| f64::from(j != i)).collect();
        let model = settings.fit(&data(&x, &y).with_weights(&weights)).unwrap();
        y[(i, 0)] - model.predict(x.as_ref()).unwrap()[(i, 0)]
    };
    let expected = root_mean_square(Mat::from_fn(20, 1, error).as_ref());
    let model = settings.fit(&data(&x, &y)).unwrap();
    assert!((model.diagnostics().unwrap().leave_one_out_error[0] - expected).abs() < 1e-12);
}

#[test]
fn copies_of_a_record_are_not_readings() {
    let x = uniform(50, 2, 1);
    let y = surface(&x, 0.2);
    let copied = |a: &Mat<f64>| Mat::from_fn(500, a.ncols(), |i, j| a[(i % 50, j)]);
    let copies = KernelRidge::default().fit(&data(&copied(&x), &copied(&y))).unwrap();
    assert!(gap(&copies, &KernelRidge::default().fit(&data(&x, &y)).unwrap()) < 1e-6);
}

#[test]
fn a_truth_table_is_classified_with_the_confidence_that_it_deserves() {
    let x = Mat::from_fn(400, 2, |i, a| (i >> a & 1) as f64);
    for (every, confidence) in [(400, 1.0), (5, 0.8)] {
        let label = |i: usize| (i ^ i >> 1) & 1 ^ usize::from(i / 4 % every == every - 1);
        let labels: Vec<usize> = (0..400).map(label).collect();
        let kernel = KernelRidge::default().classify(x.as_ref(), &labels, None);
        for fit in [kernel, FeatureRidge::default().classify(x.as_ref(), &labels, None)] {
            let chances = fit.unwrap().probabilities(x.get(..4, ..)).unwrap();
            assert!((0..4).all(|i| (chances[(i, labels[i])] - confidence).abs() < 0.03));
        }
    }
}

#[test]
fn a_stream_that_goes_on_from_a_model_remembers_its_readings() {
    let (x, truth) = table(5, 20);
    let (y, settings) = (noisy(&truth, 0.1), KernelRidge::default());
    let all = data(&x, &y);
    let mut stream = settings.resume(&settings.fit(&all.rows(0..99)).unwrap()).unwrap();
    stream.push(&all.rows(99..100)).unwrap();
    assert_eq!(stream.rows(), 100);
    assert!(gap(&stream.model().unwrap(), &settings.fit(&all).unwrap()) < 1e-9);
}

#[test]
fn duplicates_show_the_whole_noise() {
    let (x, truth) = table(300, 2);
    let model = KernelRidge::default().fit(&data(&x, &noisy(&truth, 0.1))).unwrap();
    assert!((model.diagnostics().unwrap().noise_variance[0] / 0.01 - 1.0).abs() < 0.3);
}
