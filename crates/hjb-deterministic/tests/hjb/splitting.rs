use core_linalg::dense::Lu;
use hjb_deterministic::faer::Mat;
use hjb_deterministic::splitting::{Method, Splitting, SplittingSteps, Transport};
use hjb_deterministic::{Error, Region};
use proptest::prelude::*;

use crate::plants::cube;
use crate::{assert_close, seeded};

/// The upwind equations on the cube from −1 to 1, by Gaussian elimination.
fn direct(shape: &[usize], alpha: f64, velocity: &[f64], source: &[f64]) -> Mat<f64> {
    let (nodes, d) = (source.len(), shape.len());
    let mut matrix = Mat::from_fn(nodes, nodes, |i, j| if i == j { alpha } else { 0.0 });
    for node in 0..nodes {
        for axis in 0..d {
            let (g, stride) =
                (velocity[node * d + axis], shape[axis + 1..].iter().product::<usize>());
            let index = node / stride % shape[axis];
            if (g > 0.0 && index + 1 < shape[axis]) || (g < 0.0 && index > 0) {
                let rate = g.abs() * (shape[axis] - 1) as f64 / 2.0;
                matrix[(node, node)] += rate;
                matrix[(node, if g > 0.0 { node + stride } else { node - stride })] -= rate;
            }
        }
    }
    Lu::new(matrix).unwrap().solve(Mat::from_fn(nodes, 1, |i, _| source[i]).as_ref())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn the_repaired_method_converges_to_the_direct_solution(
        shape in prop::collection::vec(2..6usize, 1..=3),
        exponent in -2.0..2.0,
        entries in prop::collection::vec(-1.0..1.0, 500),
    ) {
        let (alpha, nodes, d) = (10f64.powf(exponent), shape.iter().product::<usize>(), shape.len());
        let (velocity, source) = (&entries[..nodes * d], &entries[375..375 + nodes]);
        let equation = Transport::new(&cube(d, 1.0), &shape, alpha, velocity, source).unwrap();
        let exact = direct(&shape, alpha, velocity, source);
        let error = |values: &[f64]| (0..nodes).map(|i| (values[i] - exact[(i, 0)]).abs()).fold(0.0, f64::max);
        for method in [Method::Repaired, Method::Sequential, Method::Sweeping] {
            let solution = Splitting { method, ..Splitting::default() }.solve(&equation).unwrap();
            prop_assert!(error(&solution.values) <= solution.error_bound + 1e-12 * exact.norm_max());
            prop_assert!(solution.error_bound <= 1.01e-8 * exact.norm_max());

            // No node has rates above 2 in any of the other directions.
            let (mut steps, others) = (SplittingSteps::new(&equation, method), 2.0 * (d - 1) as f64);
            let first = error(&steps.step().values);
            prop_assert!(first <= (others / (alpha + others) + 1e-12) * exact.norm_max());
        }
    }
}

fn spiral(nodes: usize, alpha: f64) -> Transport {
    let at = |x: &[f64], g: &mut [f64]| {
        g.copy_from_slice(&[-x[0] + 2.0 * x[1], -x[1] - 2.0 * x[0]]);
        x[0].sin() + x[1] * x[1]
    };
    Transport::from_fn(&cube(2, 1.0), &[nodes; 2], alpha, at).unwrap()
}

#[test]
fn the_printed_method_diverges_on_a_fine_grid() {
    let printed = Splitting { method: Method::Printed, ..Splitting::default() };
    assert!(matches!(printed.solve(&spiral(65, 1.0)), Err(Error::SplittingNotConverged { .. })));
    let coarse = spiral(9, 40.0);
    let [one, other] =
        [printed, Splitting::default()].map(|method| method.solve(&coarse).unwrap().values);
    one.into_iter().zip(other).for_each(|(one, other)| assert_close(one, other, 1e-9));
}

#[test]
fn a_line_solve_integrates_from_where_the_flow_ends() {
    proptest!(seeded(6), |(alpha in 2.0..5.0, node in 0..2000usize)| {
        let solve = |low: f64, high: f64, at: fn(f64) -> [f64; 2]| {
            let line = |x: &[f64], g: &mut [f64]| {
                g[0] = at(x[0])[0];
                at(x[0])[1]
            };
            let region = Region::between(&[low], &[high]).unwrap();
            let equation = Transport::from_fn(&region, &[20_001], alpha, line).unwrap();
            let value = SplittingSteps::new(&equation, Method::Printed).step().values[node];
            (low + (high - low) * node as f64 / 2e4, value)
        };
        let (x, value) = solve(0.0, 10.0, |x| [1.0, x.cos()]);
        assert_close(value, (alpha * x.cos() - x.sin()) / (1.0 + alpha * alpha), 1e-4);
        let (x, value) = solve(-1.0, 1.0, |x| [-x, 1.0 + x]);
        assert_close(value, 1.0 / alpha + x / (alpha + 1.0), 1e-9);
    });
}

/// Each axis is longer than one task's share of the lines, and no multiple of it.
#[test]
fn the_methods_agree_on_a_large_grid() {
    let at = |x: &[f64], g: &mut [f64]| {
        g.copy_from_slice(&[x[2] - x[0], x[0] - x[1], -x[0] - x[2]]);
        x[0].sin() + x[1] * x[2]
    };
    let equation = Transport::from_fn(&cube(3, 1.0), &[5, 11, 131], 2.0, at).unwrap();
    let swept = Splitting::default().solve(&equation).unwrap();
    for method in [Method::Repaired, Method::Sequential] {
        let split = Splitting { method, ..Splitting::default() }.solve(&equation).unwrap();
        let bound = split.error_bound + swept.error_bound;
        split.values.iter().zip(&swept.values).for_each(|(&a, &b)| assert_close(a, b, bound));
    }
}

#[test]
fn the_result_does_not_depend_on_the_threads() {
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            SplittingSteps::new(&spiral(301, 1.0), Method::Repaired).step().values.clone()
        })
    });
    assert_eq!(one, three);
}

#[test]
fn bad_grids_are_refused() {
    let build = |shape: &[usize], alpha, value| {
        Transport::from_fn(&cube(2, 1.0), shape, alpha, |_, _| value)
    };
    assert!(build(&[3], 1.0, 0.0).is_err() && build(&[3, 1], 1.0, 0.0).is_err());
    assert!(build(&[3, 3], 0.0, 0.0).is_err() && build(&[3, 3], 1.0, f64::NAN).is_err());
    assert!(build(&[1 << 40, 1 << 40], 1.0, 0.0).is_err());
}
