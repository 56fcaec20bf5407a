use hjb_deterministic::faer::Mat;
use hjb_deterministic::iteration::{Approximator, Iterate, Iteration, Method, Start};
use hjb_deterministic::theorem::{Certificate, Constants, Hypothesis};
use hjb_deterministic::trace::Function;
use hjb_deterministic::{Error, Expr, Problem};
use proptest::prelude::*;

use crate::plants::{cube, rows, squares, times};
use crate::{assert_close, seeded};

fn norm(a: &Mat<f64>) -> f64 {
    core_linalg::dense::spectral_norm(a.as_ref()).unwrap()
}

fn matrix(rows: usize, columns: usize) -> impl Strategy<Value = Mat<f64>> {
    let entries = prop::collection::vec(-1.0..1.0, rows * columns);
    entries.prop_map(move |entries| Mat::from_fn(rows, columns, |i, j| entries[i * columns + j]))
}

/// `A(x) = Lx + v (√(1 + |x|²) − 1)` and `F(x) = |Cx|²/2 + 1 − cos w·x`, at a discount rate that
/// meets the hypotheses. The Dunkl-Williams inequality gives `b = 2√2 |v|`.
fn certified() -> impl Strategy<Value = (Problem, Certificate)> {
    let parts = (matrix(2, 2), matrix(2, 1), matrix(2, 1), matrix(2, 2), matrix(1, 2), 1.02..2.0);
    parts.prop_map(|(l, v, b, c, w, margin)| {
        let constants = Constants {
            drift_slope: norm(&l) + norm(&v),
            drift_curvature: 8f64.sqrt() * norm(&v),
            cost_curvature: norm(&c).powi(2) + norm(&w).powi(2),
            authority: norm(&b).powi(2),
        };
        let alpha = margin * constants.least_discount_rate().unwrap();
        let dynamics = |x: &[Expr], a: &[Expr]| {
            let (linear, bowl) = (times(&l, x), (1.0 + squares(x)).sqrt() - 1.0);
            [0, 1].map(|i| linear[i] + v[(i, 0)] * bowl + b[(i, 0)] * a[0])
        };
        let cost = |x: &[Expr], a: &[Expr]| {
            0.5 * (squares(&times(&c, x)) + squares(a)) + 1.0 - times(&w, x)[0].cos()
        };
        let problem = Problem::builder(cube(2, 1.0), 1).discount_rate(alpha).trace(dynamics, cost);
        (problem.unwrap(), constants.certify(alpha).unwrap())
    })
}

/// `λ = size (R sin x + Ux) / 2` with `R` and `U` of unit norm, which meets the bounds 7.12.
fn start(size: f64, r: &Mat<f64>, u: &Mat<f64>) -> Start {
    let function = Function::trace([2], |[x]| {
        let (waves, line) = (times(r, &[x[0].sin(), x[1].sin()]), times(u, x));
        [0, 1].map(|i| 0.5 * size * (waves[i] / norm(r) + line[i] / norm(u)))
    });
    Start::Function(function.unwrap())
}

fn first_iterate(problem: &Problem, start: Start) -> Iterate {
    Iteration { start, ..Iteration::default() }.steps(problem).unwrap().iterate().clone()
}

/// The largest ratio of a row of `top` to that of `bottom`.
fn ratio(top: Mat<f64>, bottom: &Mat<f64>) -> f64 {
    top.row_iter()
        .zip(bottom.row_iter())
        .map(|(a, b)| a.norm_l2() / b.norm_l2())
        .fold(0.0, f64::max)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_map_keeps_the_bounds_and_contracts(
        (problem, certificate) in certified(),
        (r, u, v) in (matrix(2, 2), matrix(2, 2), matrix(2, 2)),
        reach in 0.1..10.0,
    ) {
        let Certificate { growth, lipschitz, contraction, .. } = certificate;
        let x = Mat::from_fn(16, 2, { let x = rows(&problem, 16); move |s, i| reach * x[(s, i)] });
        let near = Mat::from_fn(16, 2, |s, i| x[(s, i)] + 0.02 * (s as f64 + 1.6 * i as f64).cos());
        let [one, other] = [&u, &v].map(|u| first_iterate(&problem, start(growth, &r, u)));
        let image = one.mapped_gradient(x.as_ref()).unwrap();

        prop_assert!(ratio(image.clone(), &x) <= growth);
        let rise = one.mapped_gradient(near.as_ref()).unwrap() - &image;
        prop_assert!(ratio(rise, &(near - &x)) <= lipschitz);
        let apart = Mat::from_fn(2, 2, |i, j| u[(i, j)] / norm(&u) - v[(i, j)] / norm(&v));
        let moved = other.mapped_gradient(x.as_ref()).unwrap() - image;
        prop_assert!(ratio(moved, &x) <= contraction * 0.5 * growth * norm(&apart));
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn the_iteration_converges_at_the_certified_rate(
        (problem, certificate) in certified(),
        (r, u) in (matrix(2, 2), matrix(2, 2)),
    ) {
        let method = Iteration {
            method: Method::ValueGradient,
            start: start(certificate.growth, &r, &u),
            approximator: Approximator::Polynomial { degree: Some(6) },
            ..Iteration::default()
        };
        let solution = method.solve(&problem).unwrap();
        prop_assert!(solution.gradient_error < 5e-3, "{}", solution.gradient_error);
        let (x, mut steps) = (rows(&problem, 16), method.steps(&problem).unwrap());
        let limit = solution.iterate.gradient_rows(x.as_ref()).unwrap();
        for k in 1..=4 {
            let error = ratio(steps.step().unwrap().gradient_rows(x.as_ref()).unwrap() - &limit, &x);
            prop_assert!(error <= 2.0 * certificate.growth * certificate.contraction.powi(k));
        }
    }
}

const UNIT: Constants =
    Constants { drift_slope: 1.0, drift_curvature: 0.0, cost_curvature: 1.0, authority: 1.0 };

#[test]
fn the_failing_hypothesis_is_named() {
    assert!(matches!(
        UNIT.certify(4.0),
        Err(Error::Hypothesis(Hypothesis::Discount { least: 4.0 }))
    ));
    // As printed, condition 7.10 would allow a curvature of up to 22.39 here.
    match (Constants { cost_curvature: 0.25, drift_curvature: 10.0, ..UNIT }).certify(4.0) {
        Err(Error::Hypothesis(Hypothesis::Curvature { most })) => assert_close(most, 5.598, 1e-3),
        other => panic!("{other:?}"),
    }
    assert!(matches!(Constants { authority: f64::NAN, ..UNIT }.certify(9.0), Err(Error::Input(_))));
}

#[test]
fn the_constants_solve_their_equations_without_cancellation() {
    assert_close(UNIT.certify(20.0).unwrap().growth, 9.0 - 80f64.sqrt(), 1e-15);
    assert_close(UNIT.certify(1e9 + 2.0).unwrap().growth, 1e-9, 1e-22);
    let free = Constants { authority: 0.0, drift_curvature: 3.0, ..UNIT }.certify(4.0).unwrap();
    assert_eq!((free.growth, free.lipschitz), (0.5, 1.25));
    let curved = Constants { drift_curvature: 3.0, ..UNIT };
    let least = curved.least_discount_rate().unwrap();
    assert!(curved.certify(least * 1.000001).is_ok() && curved.certify(least * 0.999999).is_err());
}
