//! Operations on whole slices.

use pulp::Simd;

use super::{Lanes, Real, dispatch};

/// Replaces each of `values` by `function` of it. For use inside [`dispatch!`].
#[inline(always)]
pub fn map<S: Simd, T: Real>(
    simd: S,
    values: &mut [T],
    function: impl Fn(Lanes<S, T>) -> Lanes<S, T>,
) {
    let mut chunks = values.chunks_exact_mut(Lanes::<S, T>::COUNT);
    for chunk in &mut chunks {
        function(Lanes::load(simd, chunk)).store(chunk);
    }
    let rest = chunks.into_remainder();
    if !rest.is_empty() {
        function(Lanes::load_partial(simd, rest)).store_partial(rest);
    }
}

macro_rules! in_place {
    ($($name:ident),*) => {$(
        #[doc = concat!("Applies [`Lanes::", stringify!($name), "`] to each of `values`.")]
        pub fn $name<T: Real>(values: &mut [T]) {
            dispatch!(|simd| map(simd, values, #[inline(always)] |x| x.$name()))
        }
    )*};
}

in_place!(exp, exp_m1, sin, cos, tanh);

/// The inner product of two slices of one length.
pub fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    #[inline(always)]
    fn kernel<S: Simd, T: Real>(simd: S, a: &[T], b: &[T]) -> T {
        let count = Lanes::<S, T>::COUNT;
        // Four sums hide the latency of the addition.
        let mut sums = [Lanes::splat(simd, T::ZERO); 4];
        let (a, b) = (a.chunks_exact(4 * count), b.chunks_exact(4 * count));
        let rest = a.remainder().chunks(count).zip(b.remainder().chunks(count));
        for (a, b) in a.zip(b) {
            for (i, sum) in sums.iter_mut().enumerate() {
                let at = i * count;
                *sum = Lanes::load(simd, &a[at..]).mul_add(Lanes::load(simd, &b[at..]), *sum);
            }
        }
        let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (a, b) in rest {
            sum = Lanes::load_partial(simd, a).mul_add(Lanes::load_partial(simd, b), sum);
        }
        sum.sum()
    }
    assert_eq!(a.len(), b.len());
    dispatch!(|simd| kernel(simd, a, b))
}

/// Adds `factor * x` to `y`, which is as long.
pub fn axpy<T: Real>(y: &mut [T], factor: T, x: &[T]) {
    #[inline(always)]
    fn kernel<T: Real>(y: &mut [T], factor: T, x: &[T]) {
        for (y, &x) in y.iter_mut().zip(x) {
            *y += factor * x;
        }
    }
    assert_eq!(y.len(), x.len());
    dispatch!(|_simd| kernel(y, factor, x))
}
