use core_linalg::kernel::{Basis, Kernel, Ridge};
use supervised_kernel::faer::Mat;
use supervised_kernel::{Centers, Data, Error, Family, FeatureRidge, KernelRidge, Penalty, Stream};

use crate::{data, fixed, gap, root_mean_square, surface, test_error, uniform};

const ROWS: usize = 30_000;

fn settings() -> KernelRidge {
    KernelRidge {
        ridge: Penalty::Among(vec![1e-4, 1e-2, 1.0]),
        ..fixed(Family::Gaussian, 0.8, 0.0)
    }
}

fn chunks<'a>(all: &Data<'a>) -> impl DoubleEndedIterator<Item = Data<'a>> {
    let all = *all;
    (0..ROWS / 1500).map(move |chunk| all.rows(1500 * chunk..1500 * (chunk + 1)))
}

/// Rows that sweep from left to right.
fn sorted() -> Mat<f64> {
    let x = uniform(ROWS, 2, 1);
    Mat::from_fn(
        ROWS,
        2,
        |i, a| if a == 0 { 2.0 * i as f64 / ROWS as f64 - 1.0 } else { x[(i, a)] },
    )
}

#[test]
fn chunks_in_any_order_on_any_threads_give_one_model() {
    let x = sorted();
    let y = surface(&x, 0.3);
    let all = data(&x, &y);
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| settings().fit(&all).unwrap())
    };
    let whole = on(1);
    assert_eq!(gap(&whole, &on(3)), 0.0);
    assert!(whole.centers().unwrap().nrows() < 200 && test_error(&whole) < 0.015);
    let backwards = settings().fit_chunks(|sink| chunks(&all).rev().try_for_each(|c| sink(&c)));
    assert!(gap(&whole, &backwards.unwrap()) < 1e-7);

    let mut once = chunks(&all);
    let spent = settings().fit_chunks(|sink| once.try_for_each(|chunk| sink(&chunk)));
    assert!(matches!(spent, Err(Error::ChunksChanged { first: ROWS, second: 0 })));
}

#[test]
fn a_stream_follows_its_rows_and_survives_being_saved() {
    let x = uniform(ROWS, 2, 2);
    let y = surface(&x, 0.3);
    let (all, mut stream, mut features) =
        (data(&x, &y), settings().stream(), FeatureRidge::default().stream());
    stream.push(&all.rows(0..100)).unwrap();
    assert_eq!(gap(&stream.model().unwrap(), &settings().fit(&all.rows(0..100)).unwrap()), 0.0);
    stream = settings().stream();
    for (place, chunk) in chunks(&all).enumerate() {
        stream.push(&chunk).unwrap();
        features.push(&chunk).unwrap();
        if place % 8 == 7 {
            stream = Stream::from_bytes(&stream.to_bytes().unwrap()).unwrap();
        }
    }
    assert!(stream.push(&data(&y, &y)).is_err());
    assert_eq!(stream.rows(), ROWS);
    assert!(gap(&stream.model().unwrap(), &settings().fit(&all).unwrap()) < 1e-3);
    assert!(gap(&features.model().unwrap(), &FeatureRidge::default().fit(&all).unwrap()) < 1e-2);
}

#[test]
fn tiny_weights_and_outputs_survive_being_summed() {
    let x = uniform(ROWS, 2, 2);
    let (y, weights) = (surface(&x, 0.3), vec![1e-250; ROWS]);
    let with = |ridge| FeatureRidge { ridge: Penalty::Fixed(ridge), ..FeatureRidge::default() };
    let (tiny, settings) = (&y * 1e-200, with(1e-247));
    let (rows, mut stream) = (data(&x, &tiny).with_weights(&weights), settings.stream());
    chunks(&rows).for_each(|chunk| stream.push(&chunk).unwrap());
    let expected = with(1e3).fit(&data(&x, &y)).unwrap().predict(x.as_ref()).unwrap();
    let stream = Stream::from_bytes(&stream.to_bytes().unwrap()).unwrap();
    for model in [settings.fit(&rows), stream.model()] {
        assert!(
            (model.unwrap().predict(x.as_ref()).unwrap() * 1e200 - &expected).norm_max() < 2e-3
        );
    }
}

#[test]
fn a_stream_refuses_rows_that_leave_its_centres() {
    let x = sorted();
    let y = surface(&x, 0.1);
    let settings =
        KernelRidge { centers: Centers::Count(100), ..fixed(Family::Gaussian, 0.3, 1e-3) };
    let mut stream = settings.stream();
    let outcome = chunks(&data(&x, &y)).try_for_each(|chunk| stream.push(&chunk));
    assert!(matches!(outcome, Err(Error::Uncovered)));
    assert!(stream.rows() > 20_000 && stream.model().is_ok());
}

#[test]
fn centres_reach_a_small_distant_cluster() {
    let mut x = uniform(2000, 2, 3);
    let mut y = surface(&x, 0.0);
    for i in 0..4 {
        (x[(i, 0)], y[(i, 0)]) = (50.0 + 10.0 * i as f64, 5.0);
    }
    let settings =
        KernelRidge { centers: Centers::Count(64), ..fixed(Family::Gaussian, 0.8, 1e-4) };
    let found = settings.fit(&data(&x, &y)).unwrap().predict(x.subrows(0, 4)).unwrap();
    assert!(root_mean_square((found - y.subrows(0, 4)).as_ref()) < 1e-2);
}

#[test]
fn whitening_the_sums_agrees_with_whitening_each_row() {
    let (x, centers, test) = (uniform(ROWS, 10, 4), uniform(270, 10, 5), uniform(50, 10, 6));
    let y = surface(&x, 0.1);
    for scale in [2.0, 20.0] {
        let kernel = Kernel::new(Family::Gaussian, &[scale]).unwrap();
        let ridge = Ridge::new(Basis::Nystrom { kernel, centers: centers.clone() }, 1e-2);
        let careful = ridge.factor(x.as_ref(), None).unwrap().fit(y.as_ref()).unwrap();
        let quick = ridge.fit(&data(&x, &y)).unwrap();
        let [careful, quick] = [careful, quick].map(|f| f.predict(test.as_ref()).unwrap());
        assert!((careful - quick).norm_max() < 1e-6);
    }
}
