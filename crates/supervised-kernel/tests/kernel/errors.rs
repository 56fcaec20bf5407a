use std::ops::ControlFlow;
use std::sync::Arc;

use supervised_kernel::faer::Mat;
use supervised_kernel::{Centers, CustomKernel, Error, Family, FeatureMap, FeatureRidge};
use supervised_kernel::{KernelRidge, LengthScale, Penalty, progress};

use crate::{data, fixed, surface, uniform};

#[test]
fn bad_data_are_named_with_their_place() {
    let (x, y, empty) = (uniform(6, 2, 1), uniform(6, 1, 2), Mat::zeros(0, 2));
    let mut holed = x.clone();
    holed[(4, 1)] = f64::NAN;
    let cases = [
        (data(&holed, &y), "x holds NaN at [4, 1]"),
        (data(&x, &holed), "y holds NaN at [4, 1]"),
        (data(&x, &empty), "y is 0 x 2"),
        (data(&empty, &empty), "x is empty"),
        (data(&x, &y).with_weights(&[1.0; 5]), "weights has length 5"),
        (data(&x, &y).with_weights(&[1.0, 1.0, -1.0, 1.0, 1.0, 1.0]), "weights[2] is -1"),
        (data(&x, &y).with_weights(&[0.0; 6]), "the sum of the weights is 0"),
        (data(&x, &y).with_gradients(y.as_ref()), "gradients is 6 x 1"),
    ];
    for (data, message) in cases {
        let fits = [
            KernelRidge::default().fit(&data),
            fixed(Family::Linear, 1.0, 1.0).fit(&data),
            FeatureRidge::default().fit(&data),
        ];
        for error in fits.map(|fit| fit.unwrap_err().to_string()) {
            assert!(error.starts_with(message), "{error}");
        }
    }
    let model = KernelRidge::default().fit(&data(&x, &y)).unwrap();
    assert!(model.predict(holed.as_ref()).is_err() && model.variance(y.as_ref()).is_err());
    assert_eq!(model.predict(empty.as_ref()).unwrap().shape(), (0, 1));
}

#[test]
fn bad_settings_are_named() {
    let (x, y, base) = (uniform(6, 2, 1), uniform(6, 1, 2), KernelRidge::default);
    let cases = [
        (KernelRidge { ridge: Penalty::Fixed(-1.0), ..base() }, "ridge is -1"),
        (KernelRidge { ridge: Penalty::Among(vec![]), ..base() }, "ridge is empty"),
        (
            KernelRidge { length_scale: LengthScale::Fixed(vec![1.0; 3]), ..base() },
            "length_scale has",
        ),
        (
            KernelRidge { length_scale: LengthScale::Fixed(vec![0.0]), ..base() },
            "length_scale is 0",
        ),
        (KernelRidge { centers: Centers::Count(0), ..base() }, "centers is 0"),
        (KernelRidge { centers: Centers::Given(y.clone()), ..base() }, "centers is 6 x 1"),
        (KernelRidge { kernel: Family::Periodic { periods: vec![0.0] }, ..base() }, "period is 0"),
    ];
    for (settings, message) in cases {
        let error = settings.fit(&data(&x, &y)).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn work_too_large_for_memory_is_refused() {
    let x = uniform(100_000, 2, 1);
    let y = surface(&x, 0.0);
    let exact = KernelRidge { centers: Centers::All, ..fixed(Family::Gaussian, 1.0, 0.0) };
    let many = KernelRidge { centers: Centers::Count(50_000), ..exact.clone() };
    let high =
        FeatureRidge { features: FeatureMap::Polynomial { degree: 400 }, ..Default::default() };
    for fit in [exact.fit(&data(&x, &y)), many.fit(&data(&x, &y)), high.fit(&data(&x, &y))] {
        assert!(fit.unwrap_err().to_string().contains("GiB of memory"));
    }
}

#[derive(Debug)]
struct Distance;

impl CustomKernel for Distance {
    fn value(&self, x: &[f64], y: &[f64]) -> f64 {
        (x[0] - y[0]).abs()
    }
}

#[test]
fn unusable_kernels_and_cancellation_have_their_own_errors() {
    let (x, y) = (uniform(20, 1, 1), uniform(20, 1, 2));
    let indefinite = fixed(Family::Custom(Arc::new(Distance)), 1.0, 1e-3).fit(&data(&x, &y));
    assert!(matches!(indefinite, Err(Error::NotPositiveDefinite)));
    let rough = fixed(Family::Laplacian, 1.0, 1e-3).fit(&data(&x, &y).with_gradients(y.as_ref()));
    assert!(matches!(rough, Err(Error::NoGradient(_))));
    let fit = || KernelRidge::default().fit(&data(&x, &y));
    assert!(matches!(progress::observe(|_| ControlFlow::Break(()), fit), Err(Error::Cancelled(_))));
}
