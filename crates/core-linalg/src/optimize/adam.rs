//! Kingma and Ba's Adam.

use crate::simd::{Lanes, Real, Simd, dispatch};

const MEAN_DECAY: f64 = 0.9;
const SQUARE_DECAY: f64 = 0.999;
const EPSILON: f64 = 1e-8;

/// The running moments of Adam, with the usual decay rates 0.9 and 0.999.
#[derive(Clone, Debug)]
pub struct Adam<T = f64> {
    mean: Vec<T>,
    square: Vec<T>,
    steps: i32,
}

impl<T: Real> Adam<T> {
    /// The state before the first step, for `len` parameters.
    pub fn new(len: usize) -> Self {
        Self { mean: vec![T::ZERO; len], square: vec![T::ZERO; len], steps: 0 }
    }

    /// Moves each of `parameters` by about `rate` at most, against its `gradient`.
    pub fn step(&mut self, rate: f64, parameters: &mut [T], gradient: &[T]) {
        assert!(parameters.len() == self.mean.len() && gradient.len() == self.mean.len());
        self.steps = self.steps.saturating_add(1);
        let unbiased = (1.0 - SQUARE_DECAY.powi(self.steps)).sqrt();
        let rate = T::of(rate * unbiased / (1.0 - MEAN_DECAY.powi(self.steps)));
        let floor = T::of(EPSILON * unbiased);
        let state = [parameters, &mut self.mean, &mut self.square];
        dispatch!(|simd| update(simd, rate, floor, state, gradient));
    }
}

#[inline(always)]
fn update<S: Simd, T: Real>(simd: S, rate: T, floor: T, state: [&mut [T]; 3], gradient: &[T]) {
    let count = Lanes::<S, T>::COUNT;
    let [parameters, means, squares] = state;
    let whole = gradient.len() / count * count;
    for at in (0..whole).step_by(count) {
        let old = [
            Lanes::load(simd, &parameters[at..]),
            Lanes::load(simd, &means[at..]),
            Lanes::load(simd, &squares[at..]),
        ];
        let new = advance(rate, floor, old, Lanes::load(simd, &gradient[at..]));
        new[0].store(&mut parameters[at..]);
        new[1].store(&mut means[at..]);
        new[2].store(&mut squares[at..]);
    }
    let old = [
        Lanes::load_partial(simd, &parameters[whole..]),
        Lanes::load_partial(simd, &means[whole..]),
        Lanes::load_partial(simd, &squares[whole..]),
    ];
    let new = advance(rate, floor, old, Lanes::load_partial(simd, &gradient[whole..]));
    new[0].store_partial(&mut parameters[whole..]);
    new[1].store_partial(&mut means[whole..]);
    new[2].store_partial(&mut squares[whole..]);
}

#[inline(always)]
fn advance<S: Simd, T: Real>(
    rate: T,
    floor: T,
    [parameter, mean, square]: [Lanes<S, T>; 3],
    gradient: Lanes<S, T>,
) -> [Lanes<S, T>; 3] {
    // The moments of a dead unit would decay into subnormal numbers, which are slow.
    let tiny = mean.constant(1e-30);
    let mean = (gradient - mean).mul_add(mean.constant(1.0 - MEAN_DECAY), mean);
    let mean = mean.abs().lt(tiny).select(mean.constant(0.0), mean);
    let change = gradient.mul_add(gradient, -square);
    let square = change.mul_add(square.constant(1.0 - SQUARE_DECAY), square).max(tiny);
    [parameter - mean * rate / (square.sqrt() + floor), mean, square]
}
