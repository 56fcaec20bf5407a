//! Traced models beside the same models written by hand, on 256 states.
#![allow(missing_docs, reason = "criterion's macros")]

use std::hint::black_box;

use core_linalg::dense;
use core_linalg::random::Stream;
use core_linalg::simd::{self, Aligned, Lanes, Simd};
use core_linalg::trace::{Function, Workspace, dot};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use faer::{Accum, MatMut, MatRef};

const COUNT: usize = 256;

// One text serves numbers, SIMD lanes and symbols.
macro_rules! cart_pole {
    ($x:expr, $sin_cos:expr) => {{
        let ([_, _, speed, spin, force], (s, c)) = ($x, $sin_cos);
        let push = (force + s * (spin * spin * 0.5 - c * 9.81) * 0.3) / (s * s * 0.3 + 1.0);
        [speed, spin, push, (s * 9.81 - c * push) * 2.0]
    }};
}

macro_rules! rigid_body {
    ($x:expr) => {{
        let [p, q, r, a, b, c] = $x;
        let s = p * a + q * b + r * c;
        let turn =
            [a + q * c - r * b + p * s, b + r * a - p * c + q * s, c + p * b - q * a + r * s];
        [turn[0] * 0.5, turn[1] * 0.5, turn[2] * 0.5, b * c * -0.5, c * a * 0.6, a * b * -0.25]
    }};
}

fn states(size: usize) -> Aligned {
    let mut x = Aligned::zeros(size * COUNT);
    Stream::new(0, 0).fill_normal(&mut x);
    x
}

#[inline(always)]
fn load<S: Simd, const N: usize>(simd: S, x: &[f64], first: usize) -> [Lanes<S>; N] {
    let mut lanes = [Lanes::splat(simd, 0.0); N];
    for (i, lanes) in lanes.iter_mut().enumerate() {
        *lanes = Lanes::load(simd, &x[i * COUNT + first..]);
    }
    lanes
}

#[inline(always)]
fn store<S: Simd, const N: usize>(lanes: [Lanes<S>; N], out: &mut [f64], first: usize) {
    for (i, lanes) in lanes.into_iter().enumerate() {
        lanes.store(&mut out[i * COUNT + first..]);
    }
}

#[inline(always)]
fn by_hand<S: Simd>(simd: S, is_cart_pole: bool, x: &[f64], out: &mut [f64]) {
    for first in (0..COUNT).step_by(Lanes::<S>::COUNT) {
        if is_cart_pole {
            let x = load::<S, 5>(simd, x, first);
            store(cart_pole!(x, x[1].sin_cos()), out, first);
        } else {
            store(rigid_body!(load::<S, 6>(simd, x, first)), out, first);
        }
    }
}

/// Times `traced` on a block and point by point, then a plain loop, then hand-written SIMD.
fn compare(
    c: &mut Criterion,
    name: &str,
    traced: &Function,
    plain: impl Fn(&[f64], &mut [f64]),
    vectorised: impl Fn(&[f64], &mut [f64]),
) {
    let (size, outputs) = (traced.arguments()[0], traced.outputs());
    let (x, mut out, mut workspace) = (states(size), states(outputs), Workspace::default());
    let mut group = c.benchmark_group(name);
    group.throughput(Throughput::Elements(COUNT as u64));
    group.bench_function("traced block", |b| {
        b.iter(|| traced.eval_block(&mut workspace, COUNT, &[black_box(&x)], &mut out));
    });
    group.bench_function("SIMD by hand", |b| b.iter(|| vectorised(black_box(&x), &mut out)));
    group.bench_function("traced points", |b| {
        b.iter(|| {
            for (x, out) in black_box(&x).chunks(size).zip(out.chunks_mut(outputs)) {
                traced.eval(&mut workspace, &[x], out);
            }
        });
    });
    group.bench_function("points by hand", |b| {
        b.iter(|| {
            black_box(&x).chunks(size).zip(out.chunks_mut(outputs)).for_each(|(x, y)| plain(x, y))
        });
    });
}

fn small_models(c: &mut Criterion) {
    let traced = Function::trace([5], |[x]| {
        cart_pole!(<[_; 5]>::try_from(x).unwrap(), (x[1].sin(), x[1].cos()))
    });
    compare(
        c,
        "cart-pole",
        &traced.unwrap(),
        |x, out| out.copy_from_slice(&cart_pole!(<[_; 5]>::try_from(x).unwrap(), x[1].sin_cos())),
        |x, out| simd::dispatch!(|simd| by_hand(simd, true, x, out)),
    );
    let traced = Function::trace([6], |[x]| rigid_body!(<[_; 6]>::try_from(x).unwrap()));
    compare(
        c,
        "rigid body",
        &traced.unwrap(),
        |x, out| out.copy_from_slice(&rigid_body!(<[_; 6]>::try_from(x).unwrap())),
        |x, out| simd::dispatch!(|simd| by_hand(simd, false, x, out)),
    );
}

/// tanh(Q x), with 100 states and a dense Q.
fn dense_model(c: &mut Criterion) {
    let (n, q) = (100, states(100));
    let rows = || q.chunks(n).take(n);
    let traced =
        Function::trace([n], |[x]| rows().map(|row| dot(row, x).tanh()).collect::<Vec<_>>());
    compare(
        c,
        "dense 100",
        &traced.unwrap(),
        |x, out| out.iter_mut().zip(rows()).for_each(|(y, row)| *y = simd::dot(row, x).tanh()),
        |x, out| {
            let (q, x) = (
                MatRef::from_row_major_slice(&q[..n * n], n, n),
                MatRef::from_row_major_slice(x, n, COUNT),
            );
            dense::multiply(
                MatMut::from_row_major_slice_mut(out, n, COUNT),
                Accum::Replace,
                q,
                x,
                1.0,
            );
            simd::tanh(out);
        },
    );
}

fn gaussians(c: &mut Criterion) {
    let (mut stream, mut out) = (Stream::new(0, 0), vec![0.0; 1024]);
    let mut group = c.benchmark_group("1024 Gaussians");
    group.bench_function("in lanes", |b| b.iter(|| stream.fill_normal(black_box(&mut out))));
    group.bench_function("one by one", |b| {
        b.iter(|| black_box(&mut out).fill_with(|| stream.normal()))
    });
}

criterion_group!(name = all; config = benches::quick(); targets = small_models, dense_model, gaussians);
criterion_main!(all);
