//! The map from a terminal cost to the optimal cost some time earlier, and its doubling.
//!
//! Over any horizon that map is `X ↦ H + Aᵀ X (I + G X)⁻¹ A`. Composed with itself it has the same
//! form, so `k` doublings cover `2ᵏ` horizons. This is known as structure-preserving doubling.

use core_linalg::dense::{product, symmetrize};
use faer::{Accum, Mat, MatRef};

use super::Time;
use super::equation::{Equation, Expansion};
use super::matrix::{self, invert, multiply_symmetric, norm, set_product};

/// The three matrices of the map. `G` and `H` are symmetric.
#[derive(Clone)]
pub struct Flow {
    pub a: Mat<f64>,
    pub g: Mat<f64>,
    pub h: Mat<f64>,
}

/// What a doubling led to.
pub enum Doubling {
    /// The norm of the closed loop's controllability Gramian so far, `(I + G H)⁻¹ G`.
    Moving {
        gramian: f64,
    },
    /// The terminal cost is forgotten: `H` is the stabilising fixed point.
    Settled,
    Overflowed,
}

/// Once `A` is this small, its square no longer changes `H`.
const SETTLED: f64 = 3e-8;

impl Flow {
    /// The coefficients of the equation for a correction. In discrete time they are one step's map.
    pub fn coefficients(equation: &Equation, expansion: Expansion) -> Self {
        let g = equation.reach(&expansion);
        Self { a: expansion.closed_loop, g, h: expansion.defect }
    }

    /// `[[A, −G], [−H, −Aᵀ]]`.
    pub fn hamiltonian(&self) -> Mat<f64> {
        let n = self.a.nrows();
        let mut whole = Mat::zeros(2 * n, 2 * n);
        let (a, g, h, adjoint) = whole.as_mut().split_at_mut(n, n);
        let blocks = [(a, self.a.as_ref(), 1.0), (adjoint, self.a.transpose(), -1.0)];
        let weights = [(g, self.g.as_ref(), -1.0), (h, self.h.as_ref(), -1.0)];
        for (to, from, sign) in blocks.into_iter().chain(weights) {
            faer::zip!(to, from).for_each(|faer::unzip!(to, from)| *to = sign * from);
        }
        whole
    }

    /// A map whose fixed points are the roots of the equation with these coefficients, and the
    /// stiffness that it hides. In continuous time it is a Cayley transform, which turns a mode `μ`
    /// into `(μ + γ)/(μ − γ)`.
    pub fn stepping(mut self, time: Time) -> Option<(Self, f64)> {
        if time == Time::Discrete {
            return Some((self, 1.0));
        }
        // The inverse that finds the rate also makes a step of Newton's iteration for the sign
        // function, which keeps the roots and does the work of one doubling.
        let (n, mut whole) = (self.a.nrows(), self.hamiltonian());
        let (inverse, rate) = middle_rate(&whole)?;
        let stiffness = norm(&whole) * norm(&inverse) / (2 * n) as f64;
        faer::zip!(&mut whole, &inverse).for_each(|faer::unzip!(whole, inverse)| {
            *whole = 0.5 / rate * *whole + 0.5 * rate * inverse;
        });
        drop(inverse);
        // Real modes now range upwards from one. The odd factor keeps the shift off a lone one.
        let gamma = 1.09 * (norm(&whole) / (2.0 * n as f64).sqrt()).max(1.0).sqrt();
        (0..2 * n).for_each(|i| whole[(i, i)] -= if i < n { gamma } else { -gamma });
        invert(&mut whole);
        let (a, g, h, _) = whole.as_ref().split_at(n, n);
        for (to, from, sign) in
            [(&mut self.a, a, 1.0), (&mut self.g, g, -1.0), (&mut self.h, h, -1.0)]
        {
            faer::zip!(to, from).for_each(|faer::unzip!(to, from)| *to = sign * 2.0 * gamma * from);
        }
        matrix::shift(&mut self.a, 1.0);
        symmetrize(self.g.as_mut());
        symmetrize(self.h.as_mut());
        Some((self, stiffness))
    }

    /// Sets `coupling` to `I + G x`. The optimum over the horizon exists while that is regular.
    pub fn couple(&self, x: MatRef<f64>, coupling: &mut Mat<f64>) {
        set_product(coupling, self.g.as_ref(), x);
        matrix::shift(coupling, 1.0);
    }

    /// The image of `x`.
    pub fn apply(&self, x: MatRef<f64>) -> Mat<f64> {
        let mut coupling = Mat::zeros(x.nrows(), x.nrows());
        self.couple(x, &mut coupling);
        invert(&mut coupling);
        let carried = product(x, product(coupling.as_ref(), self.a.as_ref()).as_ref());
        let mut image = self.h.clone();
        multiply_symmetric(&mut image, Accum::Add, self.a.transpose(), carried.as_ref());
        image
    }

    /// Doubles the horizon.
    pub fn double(&mut self, [w, u, t]: &mut [Mat<f64>; 3]) -> Doubling {
        self.couple(self.h.as_ref(), w);
        invert(w);
        set_product(u, w.as_ref(), self.a.as_ref());
        set_product(t, self.h.as_ref(), u.as_ref());
        multiply_symmetric(&mut self.h, Accum::Add, self.a.transpose(), t.as_ref());
        let mut remaining = norm(&self.a) * norm(u);
        if remaining > SETTLED {
            set_product(t, self.a.as_ref(), u.as_ref());
            remaining = norm(t);
        }
        if remaining <= SETTLED {
            self.a.fill(0.0);
            return Doubling::Settled;
        }
        multiply_symmetric(u, Accum::Replace, w.as_ref(), self.g.as_ref());
        set_product(w, self.a.as_ref(), u.as_ref());
        multiply_symmetric(&mut self.g, Accum::Add, w.as_ref(), self.a.transpose());
        std::mem::swap(&mut self.a, t);
        let gramian = norm(u);
        if (remaining + gramian).is_finite() {
            Doubling::Moving { gramian }
        } else {
            Doubling::Overflowed
        }
    }

    /// The working matrices of [`Flow::double`].
    pub fn workspace(&self) -> [Mat<f64>; 3] {
        std::array::from_fn(|_| Mat::zeros(self.a.nrows(), self.a.nrows()))
    }
}

/// The inverse of `a`, and a rate between those of its fastest and its slowest mode, at which a
/// Cayley transform damps both alike. A singular matrix has none.
pub fn middle_rate(a: &Mat<f64>) -> Option<(Mat<f64>, f64)> {
    let mut inverse = a.clone();
    invert(&mut inverse);
    let rate = norm(a).sqrt() / norm(&inverse).sqrt();
    rate.is_normal().then_some((inverse, rate))
}
