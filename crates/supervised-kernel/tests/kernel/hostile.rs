//! Spoiled arguments, settings and files get an answer or an error.

use core_linalg::hostile::{self, Spoiler};
use supervised_kernel::faer::Mat;
use supervised_kernel::trace::Function;
use supervised_kernel::{Centers, Classifier, Data, Error, Family, FeatureMap, FeatureRidge};
use supervised_kernel::{Kernel, KernelRidge, LengthScale, Model, Penalty, Stream};

use crate::{data, fixed, surface, uniform};

const LABELS: [usize; 7] = [0, 1, 2, 0, 1, 2, 1];

fn rows() -> (Mat<f64>, Mat<f64>) {
    let x = uniform(LABELS.len(), 2, 1);
    (x.clone(), surface(&x, 0.1))
}

/// Everything that a model says at some points.
fn answers(model: &Model, at: &Mat<f64>) -> Result<impl std::fmt::Debug + use<>, Error> {
    let at = at.as_ref();
    let uncertainty = (model.variance(at)?, model.diagnostics()?.clone());
    let joint = (model.covariance(at)?, model.draws(at, 2, 0)?, model.traced()?);
    Ok((model.predict(at)?, model.gradients(at)?, uncertainty, joint, model.ridge()))
}

/// Fits spoiled rows, and asks at spoiled points.
fn spoil_rows(gradients: bool, fit: impl Fn(&Data) -> Result<Model, Error>) {
    let (x, y) = rows();
    hostile::calls(|spoil| {
        let [x, y, at] = [&x, &y, &x].map(|matrix| spoil.matrix(matrix.as_ref()));
        let (weights, slopes) = (spoil.vector(&[1.0; 7]), uniform(7, 2, 2));
        let slopes = gradients.then(|| spoil.matrix(slopes.as_ref()));
        let gradients = slopes.as_ref().map(Mat::as_ref);
        answers(&fit(&Data { gradients, ..data(&x, &y).with_weights(&weights) })?, &at)
    });
}

fn degree(spoil: &Spoiler) -> u32 {
    spoil.one_of(2, [0, 1000, u32::MAX])
}

#[test]
fn rows_for_each_way_to_fit() {
    let few = KernelRidge { centers: Centers::Count(3), ..fixed(Family::Matern52, 1.0, 0.1) };
    spoil_rows(false, |data| KernelRidge::default().fit(data));
    spoil_rows(true, |data| fixed(Family::Gaussian, 1.0, 0.1).fit(data));
    spoil_rows(true, |data| FeatureRidge::default().fit(data));
    spoil_rows(false, |data| few.fit_chunks(|sink| sink(data).and_then(|()| sink(data))));
    spoil_rows(false, |data| {
        let (x, y) = rows();
        let mut stream = few.resume(&few.fit(&crate::data(&x, &y))?)?;
        stream.push(data)?;
        stream.model()
    });
}

#[test]
fn sums_intervals_and_traced_variances() {
    let (x, y) = rows();
    hostile::calls(|spoil| {
        let periodic = Family::Periodic { periods: spoil.vector(&[1.5, 2.0]) };
        let model = fixed(Family::Linear + periodic, spoil.number(1.0), 0.1).fit(&data(&x, &y))?;
        let interval = model.interval(spoil.matrix(x.as_ref()).as_ref(), spoil.number(0.9))?;
        Ok::<_, Error>((
            interval,
            model.draws(x.as_ref(), spoil.count(2), 0)?,
            model.traced_variance()?,
        ))
    });
}

#[test]
fn settings_of_kernels() {
    let (x, y) = rows();
    let fit = |settings: KernelRidge| answers(&settings.fit(&data(&x, &y))?, &x);
    hostile::calls(|spoil| {
        fit(KernelRidge {
            kernel: Family::Periodic { periods: spoil.vector(&[1.5, 2.0]) },
            length_scale: LengthScale::Fixed(spoil.vector(&[1.0, 2.0])),
            ridge: Penalty::Among(spoil.vector(&[0.01, 1.0])),
            centers: Centers::Count(spoil.count(4)),
            gradient_weight: Some(spoil.number(1.0)),
            ..KernelRidge::default()
        })
    });
    hostile::calls(|spoil| {
        let kernel = Family::Polynomial { degree: degree(spoil), offset: spoil.number(1.0) };
        let centers = Centers::Given(spoil.matrix(x.subrows(0, 3)));
        fit(KernelRidge { centers, ..fixed(kernel, spoil.number(1.0), spoil.number(0.1)) })
    });
    hostile::calls(|spoil| fit(fixed(Family::Matern32, spoil.number(1.0), spoil.number(0.1))));
    for family in [Family::Matern52, Family::Linear] {
        hostile::calls(|spoil| {
            let kernel = Kernel::for_points(family.clone(), x.as_ref(), spoil.number(1.0))?;
            let [a, b] = [&x, &x].map(|x| spoil.matrix(x.as_ref()));
            kernel.centered_at(&spoil.vector(&[0.1, 0.2]))?.matrix(a.as_ref(), b.as_ref())
        });
    }
}

#[test]
fn settings_of_features() {
    let (x, y) = rows();
    let fit = |features, ridge| {
        let settings =
            FeatureRidge { features, ridge: Penalty::Fixed(ridge), ..Default::default() };
        answers(&settings.fit(&data(&x, &y))?, &x)
    };
    hostile::calls(|spoil| {
        fit(FeatureMap::Polynomial { degree: degree(spoil) }, spoil.number(0.1))
    });
    hostile::calls(|spoil| {
        let (length_scale, count) = (LengthScale::Fixed(spoil.vector(&[1.0, 2.0])), spoil.count(6));
        fit(FeatureMap::Fourier { kernel: Family::Laplacian, length_scale, count }, 0.1)
    });
}

#[test]
fn rows_and_labels_of_a_classifier() {
    let (x, settings) = (rows().0, fixed(Family::Gaussian, 1.0, 0.1));
    hostile::calls(|spoil| {
        let [x, at] = [&x, &x].map(|x| spoil.matrix(x.as_ref()));
        let (labels, weights) = (spoil.indices(&LABELS), spoil.vector(&[1.0; 7]));
        let fitted = settings.classify(x.as_ref(), &labels, Some(&weights))?;
        let at = at.as_ref();
        fitted.traced().and(fitted.traced_probabilities())?;
        Ok::<_, Error>((fitted.predict(at)?, fitted.scores(at)?, fitted.probabilities(at)?))
    });
}

#[test]
fn files_of_models_and_classifiers() {
    let (x, y) = rows();
    let (plain, exact) = (data(&x, &y), fixed(Family::Periodic { periods: vec![3.0] }, 1.0, 0.1));
    let length_scale = LengthScale::Fixed(vec![1.0]);
    let own = Function::trace([2], |[x]| vec![x[0].sin(), x[0] * x[1]]).unwrap();
    let features = [
        FeatureMap::Polynomial { degree: 2 },
        FeatureMap::Fourier { kernel: Family::Gaussian, length_scale, count: 3 },
        FeatureMap::Traced(own),
    ];
    let features = features.map(|features| FeatureRidge { features, ..Default::default() });
    let few = KernelRidge { centers: Centers::Count(3), ..exact.clone() };
    let kernels = [exact.fit(&plain.with_gradients(x.as_ref())), few.fit(&plain)];
    for model in features.iter().map(|settings| settings.fit(&plain)).chain(kernels) {
        hostile::files(&model.unwrap().to_bytes().unwrap(), |bytes| {
            let model = Model::from_bytes(bytes)?;
            few.resume(&model)?.push(&plain).ok();
            answers(&model, &x)
        });
    }
    let classifier = exact.classify(x.as_ref(), &LABELS, None).unwrap();
    hostile::files(&classifier.to_bytes().unwrap(), |bytes| {
        Classifier::from_bytes(bytes)?.probabilities(x.as_ref())
    });
}

#[test]
fn files_of_streams() {
    let (x, y) = rows();
    let settings = KernelRidge { centers: Centers::Count(3), ..fixed(Family::Gaussian, 1.0, 0.1) };
    let mut stream = settings.stream();
    stream.push(&data(&x, &y)).unwrap();
    hostile::files(&stream.to_bytes().unwrap(), |bytes| {
        let mut stream = Stream::from_bytes(bytes)?;
        stream.push(&data(&x, &y))?;
        answers(&stream.model()?, &x)
    });
}
