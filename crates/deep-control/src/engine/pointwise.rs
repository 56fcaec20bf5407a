//! The passes over a block that treat each entry by itself.

use core_linalg::simd::{Lanes, Simd, dispatch};

use crate::Activation;
use crate::scratch::Number;

/// Runs `body` with `activation` as a constant, so that its loop holds no branch on it.
macro_rules! specialised {
    ($activation:ident => $body:expr) => {
        specialised!($activation => $body, Identity Tanh Sigmoid Relu Softplus)
    };
    ($activation:ident => $body:expr, $($case:ident)*) => {
        match $activation {
            $(Activation::$case => {
                let $activation = Activation::$case;
                $body
            })*
        }
    };
}

/// A block times a number.
pub(super) type Term<'a, T> = (f64, &'a [T]);

/// `output = base + factor * slope`, where the slope is still to be computed.
pub(super) struct Advance<'a, T> {
    pub base: &'a [T],
    pub factor: f64,
    pub output: &'a mut [T],
}

/// Applies `activation` to `values`, and advances along the result.
pub(super) fn activate<T: Number>(
    activation: Activation,
    values: &mut [T],
    advance: Option<Advance<T>>,
) {
    dispatch!(|simd| specialised!(activation => activate_lanes(simd, activation, values, advance)));
}

#[inline(always)]
fn activate_lanes<S: Simd, T: Number>(
    simd: S,
    activation: Activation,
    values: &mut [T],
    advance: Option<Advance<T>>,
) {
    let count = Lanes::<S, T>::COUNT;
    let values = values.chunks_exact_mut(count);
    let Some(Advance { base, factor, output }) = advance else {
        for value in values {
            activation.apply(Lanes::load(simd, value)).store(value);
        }
        return;
    };
    let factor = Lanes::splat(simd, T::of(factor));
    for ((value, base), output) in
        values.zip(base.chunks_exact(count)).zip(output.chunks_exact_mut(count))
    {
        let slope = activation.apply(Lanes::load(simd, value));
        slope.store(value);
        slope.mul_add(factor, Lanes::load(simd, base)).store(output);
    }
}

/// `delta = (first + second) σ'`, where `σ` gave `values`. Adds each row's sum to `bias_gradient`.
pub(super) fn deactivate<T: Number>(
    activation: Activation,
    values: &[T],
    terms: (Term<T>, Option<Term<T>>),
    delta: &mut [T],
    bias_gradient: &mut [T],
) {
    dispatch!(
        |simd| specialised!(activation => deactivate_lanes(simd, activation, values, terms, delta, bias_gradient))
    );
}

#[inline(always)]
fn deactivate_lanes<S: Simd, T: Number>(
    simd: S,
    activation: Activation,
    values: &[T],
    (first, second): (Term<T>, Option<Term<T>>),
    delta: &mut [T],
    bias_gradient: &mut [T],
) {
    let (count, n) = (Lanes::<S, T>::COUNT, values.len() / bias_gradient.len());
    let (other_factor, other) = second.unwrap_or(first);
    let [factor, other_factor] =
        [Lanes::splat(simd, T::of(first.0)), Lanes::splat(simd, T::of(other_factor))];
    for (row, bias) in bias_gradient.iter_mut().enumerate() {
        let line = row * n..(row + 1) * n;
        let terms =
            first.1[line.clone()].chunks_exact(count).zip(other[line.clone()].chunks_exact(count));
        let places =
            values[line.clone()].chunks_exact(count).zip(delta[line].chunks_exact_mut(count));
        let mut sum = Lanes::splat(simd, T::ZERO);
        for ((term, other), (value, delta)) in terms.zip(places) {
            let mut weight = factor * Lanes::load(simd, term);
            if second.is_some() {
                weight = other_factor.mul_add(Lanes::load(simd, other), weight);
            }
            let product = weight * activation.slope(Lanes::load(simd, value));
            product.store(delta);
            sum += product;
        }
        *bias += sum.sum();
    }
}

/// Sets `output` to the sum of `N` terms.
pub(super) fn combine<T: Number, const N: usize>(output: &mut [T], terms: [Term<T>; N]) {
    dispatch!(|simd| combine_lanes(simd, output, terms));
}

#[inline(always)]
fn combine_lanes<S: Simd, T: Number, const N: usize>(
    simd: S,
    output: &mut [T],
    terms: [Term<T>; N],
) {
    let count = Lanes::<S, T>::COUNT;
    let mut factors = [Lanes::splat(simd, T::ZERO); N];
    for (factor, term) in factors.iter_mut().zip(terms) {
        *factor = Lanes::splat(simd, T::of(term.0));
    }
    for (k, output) in output.chunks_exact_mut(count).enumerate() {
        let place = k * count..(k + 1) * count;
        let mut sum = factors[0] * Lanes::load(simd, &terms[0].1[place.clone()]);
        for (factor, term) in factors.iter().zip(terms).skip(1) {
            sum = factor.mul_add(Lanes::load(simd, &term.1[place.clone()]), sum);
        }
        sum.store(output);
    }
}
