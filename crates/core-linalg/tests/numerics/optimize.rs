use std::convert::Infallible;

use core_linalg::optimize::{Adam, Lbfgs};

fn minimise(start: &[f64], steps: usize, f: impl Fn(&[f64], &mut [f64]) -> f64) -> Lbfgs {
    let mut objective = |x: &[f64], gradient: &mut [f64]| Ok::<_, Infallible>(f(x, gradient));
    let Ok(mut lbfgs) = Lbfgs::start(start.to_vec(), &mut objective);
    for _ in 0..steps {
        let before = lbfgs.value();
        if lbfgs.step(&mut objective) == Ok(false) {
            return lbfgs;
        }
        assert!(lbfgs.value() < before);
    }
    panic!("still descending at {}", lbfgs.value());
}

#[test]
fn lbfgs_solves_rosenbrock_and_stops() {
    let found = minimise(&[-1.2, 1.0], 100, |x, gradient| {
        let valley = x[1] - x[0] * x[0];
        gradient.copy_from_slice(&[-400.0 * x[0] * valley - 2.0 * (1.0 - x[0]), 200.0 * valley]);
        100.0 * valley * valley + (1.0 - x[0]).powi(2)
    });
    assert!(found.point().iter().all(|x| (x - 1.0).abs() < 1e-8));
}

#[test]
fn lbfgs_backs_away_from_nan() {
    let found = minimise(&[0.5], 100, |x, gradient| {
        gradient[0] = 1000.0 - 1.0 / x[0];
        1000.0 * x[0] - x[0].ln()
    });
    assert!((found.point()[0] - 1e-3).abs() < 1e-9);
}

#[test]
fn an_exact_preconditioner_needs_one_step() {
    let mut objective = |x: &[f64], gradient: &mut [f64]| {
        gradient.copy_from_slice(&[x[0], 1e6 * x[1]]);
        Ok::<_, Infallible>((x[0] * x[0] + 1e6 * x[1] * x[1]) / 2.0)
    };
    let Ok(mut lbfgs) = Lbfgs::start(vec![3.0, 2.0], &mut objective);
    assert_eq!(lbfgs.step_preconditioned(&mut objective, &|v| v[1] /= 1e6), Ok(true));
    assert!(lbfgs.value() < 1e-20);
}

#[test]
fn adam_follows_its_recursion() {
    let mut parameters: Vec<f64> = (1..=19).map(f64::from).collect();
    let mut expected: Vec<_> = parameters.iter().map(|&x| (x, 0.0, 0.0)).collect();
    let mut adam = Adam::new(parameters.len());
    for k in 1..=20 {
        let gradient: Vec<f64> = parameters.iter().map(|x| x.sin()).collect();
        adam.step(0.1, &mut parameters, &gradient);
        for ((x, mean, square), found) in expected.iter_mut().zip(&parameters) {
            *mean = 0.9 * *mean + 0.1 * x.sin();
            *square = 0.999 * *square + 0.001 * x.sin().powi(2);
            let scale = (*square / (1.0 - 0.999f64.powi(k))).sqrt() + 1e-8;
            *x -= 0.1 * *mean / (1.0 - 0.9f64.powi(k)) / scale;
            assert!((*x - found).abs() < 1e-12);
        }
    }
}
