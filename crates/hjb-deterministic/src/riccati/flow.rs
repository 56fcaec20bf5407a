//! The map from a terminal cost to the optimal cost some time earlier, and its doubling.
//!
//! Over any horizon that map is `X ↦ H + Aᵀ X (I + G X)⁻¹ A`. Composed with itself it has the same
//! form, so `k` doublings cover `2ᵏ` horizons: structure-preserving doubling (Chu, Fan and Lin,
//! *A structure-preserving doubling algorithm for continuous-time algebraic Riccati equations*).

use core_linalg::dense::{Lu, product, symmetrize};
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
    /// `reach` is the size of the open and the closed loop's controllability Gramians so far.
    Moving {
        reach: f64,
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

    /// A map whose fixed points are the roots of the equation with these coefficients. In
    /// continuous time it is the Cayley transform, which turns a mode `μ` into `(μ + γ)/(μ − γ)`.
    pub fn stepping(mut self, time: Time) -> Option<Self> {
        if time == Time::Discrete {
            return Some(self);
        }
        let (n, gamma) = (self.a.nrows(), cayley_shift(self.hamiltonian())?);
        let mut whole = self.hamiltonian();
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
        Some(self)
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
        let reach = norm(u) + norm(&self.g);
        if (remaining + reach).is_finite() {
            Doubling::Moving { reach }
        } else {
            Doubling::Overflowed
        }
    }

    /// The working matrices of [`Flow::double`].
    pub fn workspace(&self) -> [Mat<f64>; 3] {
        std::array::from_fn(|_| Mat::zeros(self.a.nrows(), self.a.nrows()))
    }
}

/// The growth per step of a vector under `apply`: an estimate of the spectral radius. Steps are
/// taken in pairs, since a Hamiltonian matrix has each eigenvalue with both signs.
fn radius(order: usize, mut apply: impl FnMut(&mut Mat<f64>)) -> f64 {
    let mut vector = matrix::arbitrary(order, 1);
    let mut roots = [0.0; 2];
    for step in 0..4 {
        apply(&mut vector);
        let growth = norm(&vector);
        vector.col_as_slice_mut(0).iter_mut().for_each(|entry| *entry /= growth);
        roots[step % 2] = growth.sqrt();
    }
    roots[0] * roots[1]
}

/// The shift at which the Cayley transform damps the fastest and the slowest mode of `a` alike.
/// It halves the doublings of a stiff problem. A singular matrix has none.
pub fn cayley_shift(a: Mat<f64>) -> Option<f64> {
    let order = a.nrows();
    let mut image = Mat::zeros(order, 1);
    let fastest = radius(order, |vector| {
        set_product(&mut image, a.as_ref(), vector.as_ref());
        std::mem::swap(vector, &mut image);
    });
    let factors = Lu::new(a).ok()?;
    let slowest = radius(order, |vector| factors.solve_in_place(vector.as_mut())).recip();
    // The odd factor keeps the shift off the eigenvalue of a plant that has only one.
    Some(1.09 * fastest.sqrt() * slowest.sqrt()).filter(|shift| shift.is_normal())
}
