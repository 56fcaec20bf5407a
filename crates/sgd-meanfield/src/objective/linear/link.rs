//! The losses of linear models, as functions of the fit a·x and of a target.

use core_linalg::simd::{Lanes, Simd};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    /// (fit − y)² / 2.
    Squares,
    /// ln(1 + exp(−y fit)), for y = ±1.
    Logistic,
}

impl Link {
    /// The sum of the losses. Each fit is replaced by the loss's slope there.
    #[inline(always)]
    pub fn total<S: Simd>(self, simd: S, fits: &mut [f64], targets: &[f64]) -> f64 {
        let (lanes, mut sum) = (Lanes::<S>::COUNT, Lanes::splat(simd, 0.0));
        for (fits, y) in fits.chunks_mut(lanes).zip(targets.chunks(lanes)) {
            let (fit, y) = (Lanes::load_partial(simd, fits), Lanes::load_partial(simd, y));
            sum += self.value(fit, y);
            self.slope(fit, y).store_partial(fits);
        }
        sum.sum()
    }

    /// Zero in spare lanes, where both arguments are.
    #[inline(always)]
    fn value<S: Simd>(self, fit: Lanes<S>, y: Lanes<S>) -> Lanes<S> {
        match self {
            Self::Squares => (fit - y) * (fit - y) * 0.5,
            Self::Logistic => {
                (-y * fit).max(y.constant(0.0)) + y.abs() * (-fit.abs()).exp().ln_1p()
            }
        }
    }

    #[inline(always)]
    pub fn slope<S: Simd>(self, fit: Lanes<S>, y: Lanes<S>) -> Lanes<S> {
        match self {
            Self::Squares => fit - y,
            Self::Logistic => -y / ((y * fit).exp() + 1.0),
        }
    }

    /// The second derivative, from the first.
    #[inline(always)]
    pub fn curvature(self, slope: f64) -> f64 {
        match self {
            Self::Squares => 1.0,
            Self::Logistic => slope.abs() * (1.0 - slope.abs()),
        }
    }
}
