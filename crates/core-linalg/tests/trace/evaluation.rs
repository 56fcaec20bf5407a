use std::process::Command;

use core_linalg::trace::{Expr, Function, Table, Workspace, dot};
use proptest::prelude::*;

use crate::assert_close;
use crate::recipes::{INPUTS, OUTPUTS, config, point, recipe};

fn transposed(data: &[f64], columns: usize) -> Vec<f64> {
    (0..columns).flat_map(|j| data.iter().skip(j).step_by(columns).copied()).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_evaluation_equals_plain_arithmetic(
        recipe in recipe(),
        points in prop::collection::vec(point(), 0..70),
        repeats in prop_oneof![Just(1), Just(32)],
    ) {
        // Whole strips read their arguments in place; ragged ones copy them.
        let points = points.repeat(repeats);
        let (f, count, rows) = (recipe.traced(), points.len(), points.concat());
        let expected: Vec<f64> = points.iter().flat_map(|x| recipe.on_numbers(x)).collect();
        let singly: Vec<f64> = points.iter().flat_map(|x| f.at(&[x])).collect();
        assert_close(&singly, &expected, 1e-11);

        let (workspace, mut out) = (&mut Workspace::default(), vec![0.0; count * OUTPUTS]);
        f.eval_rows(workspace, count, &[&rows], &mut out);
        assert_close(&out, &expected, 1e-11);
        f.eval_block(workspace, count, &[&transposed(&rows, INPUTS)], &mut out);
        assert_close(&out, &transposed(&expected, OUTPUTS), 1e-11);
    }

    /// Rows that share operands are computed together, whatever else they hold.
    #[test]
    fn matrices_with_holes_equal_plain_arithmetic(
        rows in 1..14usize,
        columns in 8..30usize,
        holes in 5..200usize,
        count in 1..100usize,
    ) {
        let entry = |k: usize| if k % holes == 3 { 0.0 } else { (k as f64).sin() };
        let row = |i: usize| (0..columns).map(|j| entry(i * columns + j)).collect::<Vec<_>>();
        let body = |[x]: [&[Expr]; 1]| -> Vec<Expr> {
            let bent: Vec<Expr> = x.iter().map(|x| x.tanh()).collect();
            (0..rows).map(|i| dot(&row(i), &bent) + x[i % 8] + x[0] * x[i % 5]).collect()
        };
        let x: Vec<f64> = (0..count * columns).map(|k| (k as f64).cos()).collect();
        let on_numbers = |x: &[f64]| body([&x.iter().map(Expr::from).collect::<Vec<_>>()]);
        let expected: Vec<f64> =
            x.chunks(columns).flat_map(on_numbers).filter_map(Expr::as_constant).collect();
        let (f, mut out) = (Function::trace([columns], body).unwrap(), vec![0.0; count * rows]);
        f.eval_block(&mut Workspace::default(), count, &[&transposed(&x, columns)], &mut out);
        assert_close(&transposed(&out, count), &expected, 1e-12);
    }

    /// At one point, the lanes run along the arrays of a function that has any.
    #[test]
    fn array_arithmetic_at_a_point_equals_that_on_a_block(
        recipe in recipe(),
        points in prop::collection::vec(point(), 12..70),
        shift in 0..3usize,
    ) {
        let (inner, n) = (recipe.traced(), points.len());
        let table = Table::new(&[3], &[0.5, -1.0, 2.0]).unwrap();
        let f = Function::trace([n * INPUTS, 1], |[x, t]| {
            let each = |(k, x): (usize, &[Expr])| {
                let (y, c) = (inner.call(&[x]), (k as f64).cos());
                c * y[0].tanh() + c * x[0] * t[0] + c + x[1].sin() * x[1].cos()
            };
            let y: Vec<Expr> = x.chunks(INPUTS).enumerate().map(each).collect();
            let weights = |i: usize| (0..n).map(|j| ((i * n + j) as f64).sin()).collect::<Vec<_>>();
            let output = |i: usize| {
                let rises = y[(i + shift) % n].gt(y[i]);
                dot(&weights(i), &y) + rises.select(y[i].max(t[0]), table.take(&[rises]))
            };
            (0..n).map(output).chain([x[0], 1.5.into()]).collect::<Vec<_>>()
        });
        let (f, x) = (f.unwrap(), points.concat());
        let mut twice = vec![0.0; 2 * f.outputs()];
        f.eval_rows(&mut Workspace::default(), 2, &[&x, &[0.3]], &mut twice);
        assert_close(&f.at(&[&x, &[0.3]]), &twice[..f.outputs()], 1e-9);
    }

    #[test]
    fn iterating_equals_repeated_evaluation(count in 1..300usize, steps in 1..6usize) {
        let f = Function::trace([3, 1, 2], |[x, t, z]| [x[1], x[0].sin() + t[0] * z[1], z[0] - x[2]]);
        let (f, workspace) = (f.unwrap(), &mut Workspace::default());
        let numbers = |length: usize| (0..length).map(|k| (k as f64).cos()).collect::<Vec<_>>();
        let (mut x, times, z) = (numbers(3 * count), numbers(steps), numbers(2 * count * steps));
        let mut found = vec![0.0; x.len()];
        f.iterate(workspace, count, steps, &[&x, &times, &z], &mut found);
        for (t, z) in times.chunks(1).zip(z.chunks(2 * count)) {
            f.eval_block(workspace, count, &[&x.clone(), t, z], &mut x);
        }
        prop_assert_eq!(found, x);
    }

    /// Whatever a changed file holds, it is refused or runs safely.
    #[test]
    fn altered_definitions_are_refused_or_harmless(recipe in recipe(), at: usize, digit in 0..10u8) {
        let mut text = serde_json::to_vec(&recipe.traced()).unwrap();
        let digits: Vec<_> = (0..text.len()).filter(|&i| text[i].is_ascii_digit()).collect();
        text[digits[at % digits.len()]] = b'0' + digit;
        if let Ok(f) = serde_json::from_slice::<Function>(&text) {
            prop_assert_eq!(f.at(&[&[0.5; INPUTS]]).len(), OUTPUTS);
        }
    }
}

/// Every operation, on arguments `[a, b]`.
fn everything() -> Function {
    #[rustfmt::skip]
    let unary = [
        Expr::abs, Expr::sign, Expr::floor, Expr::sqrt, Expr::cbrt, Expr::exp, Expr::exp_m1,
        Expr::ln, Expr::ln_1p, Expr::sin, Expr::cos, Expr::tan, Expr::asin, Expr::acos, Expr::atan,
        Expr::sinh, Expr::cosh, Expr::tanh, Expr::asinh, Expr::acosh, Expr::atanh, Expr::sigmoid,
        Expr::softplus, Expr::erf, Expr::erfc,
    ];
    let traced = Function::trace([1, 1], |[a, b]| {
        let (a, b) = (a[0], b[0]);
        let binary = [a / b, a.powf(b), a.atan2(b), a.min(b), a.max(b), a.lt(b), a.le(b)];
        let others =
            [a.equals(b), a.select(b, f64::NEG_INFINITY), 1e-7 - a - 2.0 * a * b, a, 0.0.into()];
        let waves: Vec<Expr> = (1..12).map(|k| (a * f64::from(k)).atan()).collect();
        let row = |i| waves.iter().zip(1..).map(|(x, j)| x / f64::from(i + j)).sum();
        let table =
            Table::new(&[4, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, f64::INFINITY]).unwrap();
        let whole = [table.take(&[a, b]), a.bit_and(b)];
        let all = unary.map(|op| op(a)).into_iter().chain(binary).chain(others).chain(whole);
        all.chain([1, 2, 3, 4].map(row))
    });
    traced.unwrap()
}

fn awkward_pairs() -> Vec<[f64; 2]> {
    let values = [0.0, 1.0, -1.0, 0.3, -2.5, 3.0, 700.0, -800.0, 1e-200, f64::INFINITY, f64::NAN];
    values.iter().flat_map(|&a| values.map(|b| [a, b])).collect()
}

#[test]
fn blocks_and_points_agree_on_awkward_numbers() {
    let (f, pairs) = (everything(), awkward_pairs());
    let [a, b] = [0, 1].map(|k| pairs.iter().map(|pair| pair[k]).collect::<Vec<_>>());
    let mut out = vec![0.0; pairs.len() * f.outputs()];
    f.eval_rows(&mut Workspace::default(), pairs.len(), &[&a, &b], &mut out);
    let expected: Vec<f64> = pairs.iter().flat_map(|&[a, b]| f.at(&[&[a], &[b]])).collect();
    assert_close(&out, &expected, 1e-12);
}

#[test]
fn the_c_source_computes_the_same() {
    let (f, pairs) = (everything(), awkward_pairs());
    let literals = format!("{:?}", pairs.concat()).replace("inf", "INFINITY").replace("NaN", "NAN");
    let program = format!(
        "#include <math.h>\n#include <stdio.h>\n{}
        int main(void) {{
            const double x[] = {{{}}};
            double y[{outputs}];
            for (int i = 0; i < {}; i++) {{
                model(x + 2 * i, x + 2 * i + 1, y);
                for (int k = 0; k < {outputs}; k++) printf(\"%.17g\\n\", y[k]);
            }}
        }}\n",
        f.to_c("model").unwrap(),
        literals.trim_matches(['[', ']']),
        pairs.len(),
        outputs = f.outputs(),
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.c"), program).unwrap();
    let flags = "-std=c99 -pedantic -Wall -Wextra -Werror main.c -o main -lm".split(' ');
    assert!(Command::new("cc").args(flags).current_dir(&folder).status().unwrap().success());
    let printed = Command::new(folder.path().join("main")).output().unwrap().stdout;
    let found: Vec<f64> =
        String::from_utf8(printed).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    let expected: Vec<f64> = pairs.iter().flat_map(|&[a, b]| f.at(&[&[a], &[b]])).collect();
    assert_close(&found, &expected, 1e-12);

    for name in ["", "1st", "double", "sin", "f(void){} void g"] {
        assert!(f.to_c(name).is_err(), "{name}");
    }
}

#[test]
fn a_saved_function_comes_back_exactly() {
    assert_eq!(Function::from_bytes(&everything().to_bytes().unwrap()).unwrap(), everything());

    let cyclic = r#"{"arguments":[1],"nodes":[{"Input":0},{"Add":[0,1]}],"outputs":[1]}"#;
    let error = serde_json::from_str::<Function>(cyclic).unwrap_err();
    assert!(error.to_string().contains("out of order"));
}

#[test]
fn an_argument_of_one_point_is_shared() {
    let f = Function::trace([1, 2], |[x, line]| [line[0] * x[0] + line[1]]).unwrap();
    let mut out = [0.0; 3];
    f.eval_block(&mut Workspace::default(), 3, &[&[0.0, 1.0, 2.0], &[2.0, 5.0]], &mut out);
    assert_eq!(out, [5.0, 7.0, 9.0]);
}

#[test]
fn symbols_have_the_operators_and_methods_of_numbers() {
    macro_rules! each {
        ($x:ident, $weights:ident) => {{
            let a = $x[0];
            let references =
                $x.iter().zip(&$weights).map(|(x, w)| -x * x + w * x - 2.0 / x + x % w);
            let rounded =
                [a.ceil(), a.trunc(), a.fract(), a.round(), a.signum(), a.copysign($x[1])];
            let logs = [a.exp2(), a.abs().log2(), a.abs().log10(), a.abs().log(3.0)];
            let others = [a.to_radians(), a.to_degrees(), a.mul_add(2.0, a), a.sin_cos().1];
            references.chain(rounded).chain(logs).chain(others).collect::<Vec<_>>()
        }};
    }
    let weights = [0.75f64, -2.0];
    let f = Function::trace([2], |[x]| each!(x, weights)).unwrap();
    for x in [[2.5f64, -1.0], [-2.5, 3.0], [0.499_999_999_999_999_94, 7.3], [-1.7, -0.2]] {
        assert_close(&f.at(&[&x]), &each!(x, weights), 1e-14);
    }
}

#[test]
fn a_scaled_difference_keeps_its_digits() {
    let f = Function::trace([2], |[x]| [0.1 * (x[0] - x[1])]).unwrap();
    assert_eq!(f.at(&[&[1e15 + 1.0, 1e15]]), [0.1]);
}

#[test]
fn a_long_chain_needs_no_stack() {
    let f = Function::trace([1], |[x]| [(0..100_000).fold(x[0], |y, _| (y + x[0]).abs())]).unwrap();
    assert_eq!(f.at(&[&[1.0]]), [100_001.0]);
}

/// Array arithmetic on many entries is reordered to need few registers.
#[test]
fn a_wide_stencil_is_right_in_every_layout() {
    let n = 150;
    let f = Function::trace([n], |[x]| {
        let sines: Vec<Expr> = x.iter().map(|x| x.sin()).collect();
        let cosines: Vec<Expr> = x.iter().map(|x| x.cos()).collect();
        (0..n).map(|i| sines[i] * cosines[(i + 1) % n] - x[i]).chain([x[3]]).collect::<Vec<_>>()
    });
    let by_hand = |x: &[f64]| -> Vec<f64> {
        (0..n).map(|i| x[i].sin() * x[(i + 1) % n].cos() - x[i]).chain([x[3]]).collect()
    };
    let (f, rows): (_, Vec<f64>) = (f.unwrap(), (0..64 * n).map(|k| (k as f64).sqrt()).collect());
    let expected: Vec<f64> = rows.chunks(n).flat_map(by_hand).collect();
    assert_close(&f.at(&[&rows[..n]]), &expected[..=n], 1e-14);
    let mut out = vec![0.0; expected.len()];
    f.eval_block(&mut Workspace::default(), 64, &[&transposed(&rows, n)], &mut out);
    assert_close(&transposed(&out, 64), &expected, 1e-14);
}
