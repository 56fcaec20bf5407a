//! Kernel and parametric regression: each fit and prediction at three sizes.

use core_linalg::random::Stream;
use criterion::Criterion;
use faer::Mat;
use supervised_kernel::{Centers, Data, Family, FeatureRidge, KernelRidge, LengthScale, Penalty};

/// Ten inputs, and a noisy function of them.
fn regression(rows: usize) -> (Mat<f64>, Mat<f64>) {
    let mut stream = Stream::new(0, 0);
    let x = Mat::from_fn(rows, 10, |_, _| stream.between(-1.0, 1.0));
    let truth = |i: usize| (2.0 * x[(i, 0)] + x[(i, 1)]).sin() + x[(i, 2)] * x[(i, 3)];
    let y = Mat::from_fn(rows, 1, |i, _| truth(i) + 0.1 * stream.normal());
    (x, y)
}

/// Times a job on a tiny number of rows, a usual one, and ten times that.
fn sizes<T>(criterion: &mut Criterion, name: &str, usual: usize, job: impl Fn(&Data) -> T) {
    for rows in [10, usual, 10 * usual] {
        let (x, y) = regression(rows);
        let data = Data::new(x.as_ref(), y.as_ref());
        criterion.bench_function(&format!("kernel/{name}/{rows}"), |b| b.iter(|| job(&data)));
    }
}

fn main() {
    let criterion = &mut benches::quick().configure_from_args();
    let (length_scale, ridge) = (LengthScale::Fixed(vec![5f64.sqrt()]), Penalty::Fixed(1e-2));
    let fixed = KernelRidge { length_scale, ridge, ..KernelRidge::default() };
    let fits = [
        ("exact", 500, fixed.clone()),
        ("exact Matérn", 500, KernelRidge { kernel: Family::Matern12, ..fixed.clone() }),
        ("defaults", 100, KernelRidge::default()),
        ("500 centres", 20_000, KernelRidge { centers: Centers::Count(500), ..fixed.clone() }),
    ];
    for (name, usual, settings) in fits {
        sizes(criterion, name, usual, |data| settings.fit(data).unwrap());
    }
    sizes(criterion, "quadratic", 20_000, |data| FeatureRidge::default().fit(data).unwrap());
    sizes(criterion, "classify", 200, |data| {
        let labels: Vec<usize> = data.y.col(0).iter().map(|&y| usize::from(y > 0.0)).collect();
        fixed.classify(data.x, &labels, None).unwrap()
    });
    let (x, y) = regression(1000);
    let model = fixed.fit(&Data::new(x.as_ref(), y.as_ref())).unwrap();
    sizes(criterion, "predict", 2000, |data| model.predict(data.x).unwrap());
    sizes(criterion, "gradients", 2000, |data| model.gradients(data.x).unwrap());
    sizes(criterion, "variance", 2000, |data| model.variance(data.x).unwrap());
    criterion.final_summary();
}
