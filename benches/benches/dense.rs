//! Each hand-written dense routine beside the faer routine that it replaces.
//!
//! faer is timed on one thread and on the whole pool. Ours choose for themselves, so set
//! `RAYON_NUM_THREADS=1` to compare one thread with one.

use core_linalg::dense::{self, Cholesky, PanelCholesky};
use core_linalg::random::Stream;
use criterion::Criterion;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, inverse};
use faer::linalg::{matmul, triangular_inverse, triangular_solve};
use faer::{Accum, Mat, MatMut, MatRef, Par};

fn random(rows: usize, columns: usize) -> Mat<f64> {
    let mut stream = Stream::new(0, 0);
    Mat::from_fn(rows, columns, |_, _| stream.between(-1.0, 1.0))
}

fn compare<A, B>(
    criterion: &mut Criterion,
    name: String,
    mut ours: impl FnMut() -> A,
    mut theirs: impl FnMut(Par) -> B,
) {
    let mut group = criterion.benchmark_group(format!("dense/{name}"));
    group.bench_function("ours", |b| b.iter(&mut ours));
    for (name, threads) in [("faer", Par::Seq), ("faer with threads", Par::rayon(0))] {
        group.bench_function(name, |b| b.iter(|| theirs(threads)));
    }
}

fn cholesky<T: dense::Real>(criterion: &mut Criterion, name: &str, a: &Mat<T>) {
    let (order, settings) = (a.nrows(), Default::default());
    let ours = || Cholesky::new(a.clone()).unwrap();
    compare(criterion, format!("Cholesky in {name}/{order}"), ours, |threads| {
        let size = factor::cholesky_in_place_scratch::<T>(order, threads, settings);
        let (mut a, mut buffer) = (a.clone(), MemBuffer::new(size));
        let stack = MemStack::new(&mut buffer);
        factor::cholesky_in_place(a.as_mut(), Default::default(), threads, stack, settings).unwrap()
    });
}

/// A factor, and what kernel fits need from it: variances, leave-one-out errors and their gradient.
fn factors(criterion: &mut Criterion, order: usize) {
    let mut a = random(order, order) + Mat::<f64>::identity(order, order) * order as f64;
    dense::symmetrize(a.as_mut());
    cholesky(criterion, "f64", &a);
    cholesky(criterion, "f32", &Mat::from_fn(order, order, |i, j| a[(i, j)] as f32));

    let (panels, plain) = (PanelCholesky::new(&a).unwrap(), Cholesky::new(a).unwrap());
    let (lower, sides) = (plain.lower(), random(order, 384));
    let ours = || panels.forward(sides.clone().as_mut());
    compare(criterion, format!("triangular solve/{order}"), ours, |threads| {
        triangular_solve::solve_lower_triangular_in_place(lower, sides.clone().as_mut(), threads);
    });
    let ours = || panels.inverse_diagonal().unwrap();
    compare(criterion, format!("diagonal of the inverse/{order}"), ours, |threads| {
        let mut inverse = Mat::zeros(order, order);
        triangular_inverse::invert_lower_triangular(inverse.as_mut(), lower, threads);
        (0..order).map(|j| inverse.get(j.., j).squared_norm_l2()).collect::<Vec<f64>>()
    });
    let ours = || panels.inverse();
    compare(criterion, format!("inverse/{order}"), ours, |threads| {
        let mut buffer = MemBuffer::new(inverse::inverse_scratch::<f64>(order, threads));
        let mut out = Mat::zeros(order, order);
        inverse::inverse(out.as_mut(), lower, threads, MemStack::new(&mut buffer));
        out
    });
}

/// A block of predictions: a kernel's values at 1,000 centres times their coefficients.
fn narrow_product(criterion: &mut Criterion, columns: usize) {
    let (rows, depth) = (12, 1000);
    let a = dense::row_major(random(rows, depth).as_ref()).into_owned();
    let (b, mut out) = (random(depth, columns), vec![0.0; rows * columns]);
    let mut same = out.clone();
    let ours = || dense::multiply_rows(&mut out, &a, b.as_ref());
    compare(criterion, format!("narrow product/{columns}"), ours, |threads| {
        let out = MatMut::from_row_major_slice_mut(&mut same, rows, columns);
        let a = MatRef::from_row_major_slice(&a, rows, depth);
        matmul::matmul(out, Accum::Replace, a, b.as_ref(), 1.0, threads);
    });
}

fn tiny_product(criterion: &mut Criterion, order: usize) {
    let a = random(order, order);
    let (mut out, mut same) = (a.clone(), a.clone());
    let ours = || dense::multiply(out.as_mut(), Accum::Replace, a.transpose(), a.as_ref(), 1.0);
    compare(criterion, format!("tiny product/{order}"), ours, |threads| {
        matmul::matmul(same.as_mut(), Accum::Replace, a.transpose(), a.as_ref(), 1.0, threads);
    });
}

fn main() {
    let criterion = &mut benches::quick().configure_from_args();
    [400, 1000, 3000].into_iter().for_each(|order| factors(criterion, order));
    (1..=4).for_each(|columns| narrow_product(criterion, columns));
    [2, 4].into_iter().for_each(|order| tiny_product(criterion, order));
    criterion.final_summary();
}
