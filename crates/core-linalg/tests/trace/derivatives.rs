use core_linalg::trace::{Expr, Function, dot, gradient, jacobian, jvp, vjp};
use proptest::prelude::*;

use crate::assert_close;
use crate::recipes::{INPUTS, OUTPUTS, config, point, recipe};

/// The Jacobian by central differences, row by row.
fn differences(f: impl Fn(&[f64]) -> Vec<f64>, x: &[f64]) -> Vec<f64> {
    let entry = |row: usize, column: usize| {
        let at = |step: f64| {
            let mut moved = x.to_vec();
            moved[column] += step;
            f(&moved)[row]
        };
        (at(1e-6) - at(-1e-6)) / 2e-6
    };
    (0..f(x).len() * x.len()).map(|k| entry(k / x.len(), k % x.len())).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn first_and_second_derivatives_equal_finite_differences(recipe in recipe(), x in point()) {
        let first = Function::trace([INPUTS], |[x]| jacobian(&recipe.on_symbols(x), x)).unwrap();
        assert_close(&first.at(&[&x]), &differences(|x| recipe.on_numbers(x), &x), 1e-6);
        let second = Function::trace([INPUTS], |[x]| jacobian(&first.call(&[x]), x)).unwrap();
        assert_close(&second.at(&[&x]), &differences(|x| first.at(&[x]), &x), 1e-6);
    }

    #[test]
    fn products_with_the_jacobian_agree_with_it(recipe in recipe(), x in point(), v in point()) {
        let gaps = Function::trace([INPUTS, INPUTS], |[x, v]| {
            let y = recipe.on_symbols(x);
            let rows = jacobian(&y, x);
            let column = |j| (0..OUTPUTS).map(|i| v[i] * rows[i * INPUTS + j]).sum::<Expr>();
            let forward = jvp(&y, x, v).into_iter().zip(rows.chunks(INPUTS)).map(|(d, row)| d - dot(row, v));
            let backward = vjp(&y, v, x).into_iter().enumerate().map(|(j, d)| d - column(j));
            forward.chain(backward).collect::<Vec<_>>()
        });
        assert_close(&gaps.unwrap().at(&[&x, &v]), &[0.0; INPUTS + OUTPUTS], 1e-10);
    }
}

/// The value and its first two derivatives.
fn jet(f: impl Fn(Expr) -> Expr, at: f64) -> Vec<f64> {
    let traced = Function::trace([1], |[x]| {
        let slope = gradient(f(x[0]), x)[0];
        [f(x[0]), slope, gradient(slope, x)[0]]
    });
    traced.unwrap().at(&[&[at]])
}

#[test]
fn the_side_not_taken_leaves_no_nan_in_derivatives() {
    let root = |x: Expr| x.gt(0.0).select(x.sqrt() * x.ln(), 3.0 * x * x);
    assert_eq!(jet(root, -1.0), [3.0, -6.0, 6.0]);
    assert_eq!(jet(root, 0.0), [0.0, 0.0, 6.0]);
    assert_eq!(jet(root, 1.0), [0.0, 1.0, 0.0]);
    let sinc = |x: Expr| x.abs().lt(1e-4).select(1.0 - x * x / 8.0, x.sin() / x);
    assert_eq!(jet(sinc, 0.0), [1.0, 0.0, -0.25]);
    assert_eq!(jet(|x| x.max(0.0).sqrt(), -1.0), [0.0; 3]);
}

#[test]
fn piecewise_functions_have_the_derivatives_of_their_pieces() {
    let saturated = |x: Expr| (x * x).clamp(1.0, 9.0);
    assert_eq!(jet(saturated, 0.5), [1.0, 0.0, 0.0]);
    assert_eq!(jet(saturated, 2.0), [4.0, 4.0, 2.0]);
    assert_eq!(jet(saturated, 4.0), [9.0, 0.0, 0.0]);
    assert_eq!(jet(|x| x * x.abs(), -3.0), [-9.0, 6.0, -2.0]);
    assert_eq!(jet(|x| x.rem_euclid(2.0), -0.5), [1.5, 1.0, 0.0]);
    assert_eq!(jet(|x| x.powf(2.5), 0.0), [0.0; 3]);
}

#[test]
fn the_error_function_has_its_tabulated_value_and_slopes() {
    let (value, slope) = (0.842_700_792_949_714_9, 0.415_107_497_420_594_7);
    assert_close(&jet(Expr::erf, 1.0), &[value, slope, -2.0 * slope], 1e-15);
    assert_close(&jet(Expr::erfc, 1.0), &[1.0 - value, -slope, 2.0 * slope], 1e-15);
}

#[test]
fn softplus_is_smooth_at_zero_and_finite_far_out() {
    assert_close(&jet(Expr::softplus, 0.0), &[2f64.ln(), 0.5, 0.25], 1e-15);
    assert_eq!(jet(Expr::softplus, 1000.0), [1000.0, 1.0, 0.0]);
    assert_eq!(jet(Expr::softplus, -1000.0), [0.0; 3]);
}

#[test]
fn a_dense_adjoint_costs_two_products() {
    let n = 100;
    let q: Vec<f64> = (0..n * n).map(|k| (k as f64).sin()).collect();
    let adjoint = Function::trace([n, n], |[x, p]| {
        vjp(&q.chunks(n).map(|row| dot(row, x).tanh()).collect::<Vec<_>>(), p, x)
    });
    let adjoint = adjoint.unwrap();
    assert!(adjoint.operations() < 5 * n * n);
    let (x, p) = (vec![0.01; n], vec![0.5; n]);
    let slope = |row: &[f64]| 0.5 / (0.01 * row.iter().sum::<f64>()).cosh().powi(2);
    let expected: Vec<f64> = (0..n).map(|j| q.chunks(n).map(|r| slope(r) * r[j]).sum()).collect();
    assert_close(&adjoint.at(&[&x, &p]), &expected, 1e-12);
}

#[test]
fn squared_norms_and_drag_are_differentiable_at_rest() {
    let f = Function::trace([2], |[v]| {
        let (speed, size) = (core_linalg::trace::norm(v), v[0].abs());
        let hessian = jacobian(&gradient(0.5 * speed.powi(2) + size * size, v), v);
        [hessian, gradient(speed * v[0], v)].concat()
    });
    assert_eq!(f.unwrap().at(&[&[0.0, 0.0]]), [3.0, 0.0, 0.0, 1.0, 0.0, 0.0]);
}
