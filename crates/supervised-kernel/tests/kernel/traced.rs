//! Fits and their variances as traced functions.

use supervised_kernel::faer::Mat;
use supervised_kernel::trace::{self, Function};
use supervised_kernel::{
    Centers, Family, FeatureMap, FeatureRidge, KernelRidge, LengthScale, Model,
};

use crate::{data, fixed, surface, uniform};

/// Compares values, variances and gradients, at new points and at a centre.
fn agrees(model: &Model, center: &Mat<f64>) {
    let (mean, variance) = (model.traced().unwrap(), model.traced_variance().unwrap());
    let slopes = Function::trace([2], |[x]| trace::gradient(mean.call(&[x])[0], x)).unwrap();
    for x in [uniform(1, 2, 8), uniform(1, 2, 9), center.subrows(0, 1).to_owned()] {
        let (row, x) = ([x[(0, 0)], x[(0, 1)]], x.as_ref());
        let expected = [model.predict(x), model.variance(x), model.gradients(x)];
        for (traced, expected) in [&mean, &variance, &slopes].into_iter().zip(expected) {
            for (found, expected) in traced.at(&[&row]).iter().zip(expected.unwrap().row(0).iter())
            {
                assert!((found - expected).abs() < 1e-7, "{found} {expected} {:?}", model.kernel());
            }
        }
    }
}

#[test]
fn every_kernel_is_traced() {
    let (x, slopes) = (uniform(12, 2, 1), uniform(12, 2, 2));
    let (y, weights) = (surface(&x, 0.1), (1..=12).map(f64::from).collect::<Vec<_>>());
    let rows = data(&x, &y).with_weights(&weights);
    let periodic = Family::Periodic { periods: vec![1.5, f64::INFINITY] };
    let cubic = Family::Polynomial { degree: 3, offset: 0.5 };
    let sum = (Family::Linear + periodic.clone()) * Family::Matern52;
    let smooth = [Family::Gaussian, Family::Matern52, Family::Linear, periodic, cubic];
    for family in smooth.iter().cloned().chain([Family::Matern12, Family::Matern32, sum]) {
        let exact = fixed(family, 0.8, 0.1);
        agrees(&exact.fit(&rows).unwrap(), &x);
        agrees(&KernelRidge { centers: Centers::Count(2), ..exact }.fit(&rows).unwrap(), &x);
    }
    agrees(&fixed(Family::Laplacian, 0.8, 0.1).fit(&rows).unwrap(), &uniform(1, 2, 3));
    for family in smooth {
        agrees(&fixed(family, 0.8, 0.1).fit(&rows.with_gradients(slopes.as_ref())).unwrap(), &x);
    }
}

#[test]
fn features_and_chosen_settings_are_traced() {
    let x = uniform(12, 2, 1);
    let y = surface(&x, 0.2);
    let (kernel, length_scale) = (Family::Gaussian, LengthScale::Fixed(vec![1.0]));
    let own = Function::trace([2], |[x]| vec![x[0].sin(), x[0] * x[1]]).unwrap();
    let maps = [
        FeatureMap::Polynomial { degree: 2 },
        FeatureMap::Fourier { kernel, length_scale, count: 6 },
        FeatureMap::Traced(own),
    ];
    for features in maps {
        agrees(&FeatureRidge { features, ..Default::default() }.fit(&data(&x, &y)).unwrap(), &x);
    }
    agrees(&KernelRidge::default().fit(&data(&x, &y)).unwrap(), &uniform(1, 2, 3));
}

#[test]
fn classifiers_are_traced() {
    let x = uniform(12, 2, 1);
    for classes in [2, 3] {
        let labels: Vec<usize> = (0..12).map(|i| i % classes).collect();
        let fit = fixed(Family::Gaussian, 0.8, 0.1).classify(x.as_ref(), &labels, None).unwrap();
        let traced = [fit.traced(), fit.traced_probabilities()];
        for (traced, right) in
            traced.into_iter().zip([fit.scores(x.as_ref()), fit.probabilities(x.as_ref())])
        {
            let found = traced.unwrap().at(&[&[x[(0, 0)], x[(0, 1)]]]);
            let right = right.unwrap();
            assert!((0..classes).all(|class| (found[class] - right[(0, class)]).abs() < 1e-9));
        }
    }
}
