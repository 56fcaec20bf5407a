//! Kernel ridge regression: exact fits, predictions, tuning and Nyström centres.

use core_linalg::random::Stream;
use criterion::Criterion;
use faer::Mat;
use supervised_kernel::{Centers, Data, Family, KernelRidge, LengthScale, Penalty};

/// Ten inputs, and a noisy function of them.
fn regression(rows: usize) -> (Mat<f64>, Mat<f64>) {
    let mut stream = Stream::new(0, 0);
    let x = Mat::from_fn(rows, 10, |_, _| stream.between(-1.0, 1.0));
    let truth = |i: usize| (2.0 * x[(i, 0)] + x[(i, 1)]).sin() + x[(i, 2)] * x[(i, 3)];
    let y = Mat::from_fn(rows, 1, |i, _| truth(i) + 0.1 * stream.normal());
    (x, y)
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let (length_scale, ridge) = (LengthScale::Fixed(vec![5f64.sqrt()]), Penalty::Fixed(1e-2));
    let fixed = KernelRidge { length_scale, ridge, ..KernelRidge::default() };
    let ridges = Penalty::Among((0..20).map(|k| 10f64.powf(f64::from(k) / 4.0 - 4.0)).collect());
    let cases = [
        ("exact", 500, fixed.clone()),
        ("exact", 4000, fixed.clone()),
        ("exact Matérn", 4000, KernelRidge { kernel: Family::Matern12, ..fixed.clone() }),
        ("twenty ridges", 2000, KernelRidge { ridge: ridges, ..fixed.clone() }),
        ("defaults", 500, KernelRidge::default()),
        ("1000 centres", 50_000, KernelRidge { centers: Centers::Count(1000), ..fixed.clone() }),
    ];
    for (name, rows, settings) in cases {
        let (x, y) = regression(rows);
        let data = Data::new(x.as_ref(), y.as_ref());
        criterion.bench_function(&format!("kernel/fit/{name}/{rows}"), |bencher| {
            bencher.iter(|| settings.fit(&data).unwrap());
        });
    }
    let (x, y) = regression(2000);
    let model = fixed.fit(&Data::new(x.as_ref(), y.as_ref())).unwrap();
    criterion.bench_function("kernel/predict/2000", |bencher| {
        bencher.iter(|| model.predict(x.as_ref()).unwrap());
    });
    criterion.bench_function("kernel/gradients/2000", |bencher| {
        bencher.iter(|| model.gradients(x.as_ref()).unwrap());
    });
    criterion.final_summary();
}
