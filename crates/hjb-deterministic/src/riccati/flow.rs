//! The map from a terminal cost to the optimal cost some time earlier, and its doubling.
//!
//! Over any horizon that map is `X ↦ H + Aᵀ X (I + G X)⁻¹ A`. Composed with itself it has the same
//! form, so `k` doublings cover `2ᵏ` horizons. This is known as structure-preserving doubling.

use core_linalg::dense::symmetrize;
use core_linalg::progress::Cancelled;
use faer::Mat;

use super::Time;
use super::equation::{Equation, Expansion};
use super::matrix::precision::Precision;
use super::matrix::{self, Product, Square, invert, norm};

/// The three matrices of the map. `G` and `H` are symmetric.
#[derive(Clone, Debug)]
pub struct Flow<M = Mat<f64>> {
    pub a: M,
    pub g: M,
    pub h: M,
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

    /// `[[A, 0], [−H, I]]` and `[[I, G], [0, Aᵀ]]`, which take its place in discrete time.
    pub fn pencil(&self) -> [Mat<f64>; 2] {
        let n = self.a.nrows();
        let (mut m, mut l) = (Mat::identity(2 * n, 2 * n), Mat::identity(2 * n, 2 * n));
        m.submatrix_mut(0, 0, n, n).copy_from(&self.a);
        m.submatrix_mut(n, 0, n, n).copy_from(matrix::scaled(self.h.as_ref(), -1.0));
        l.submatrix_mut(0, n, n, n).copy_from(&self.g);
        l.submatrix_mut(n, n, n, n).copy_from(self.a.transpose());
        [m, l]
    }

    /// A map whose fixed points are the roots of the equation with these coefficients, and the
    /// stiffness that it hides. In continuous time it is a Cayley transform, which turns a mode `μ`
    /// into `(μ + γ)/(μ − γ)`.
    pub fn stepping(mut self, time: Time) -> Result<Option<(Self, f64)>, Cancelled> {
        if time == Time::Discrete {
            return Ok(Some((self, 1.0)));
        }
        // A step towards the sign finds the rate, keeps the roots, and does the work of one doubling.
        let (n, mut whole) = (self.a.nrows(), self.hamiltonian());
        let Some(stiffness) = sign_step(&mut whole)? else { return Ok(None) };
        // Real modes now range upwards from one. The odd factor keeps the shift off a lone one.
        let gamma = 1.09 * (norm(&whole) / (2.0 * n as f64).sqrt()).max(1.0).sqrt();
        (0..2 * n).for_each(|i| whole[(i, i)] -= if i < n { gamma } else { -gamma });
        invert(&mut whole)?;
        let (a, g, h, _) = whole.as_ref().split_at(n, n);
        for (to, from, sign) in
            [(&mut self.a, a, 1.0), (&mut self.g, g, -1.0), (&mut self.h, h, -1.0)]
        {
            faer::zip!(to, from).for_each(|faer::unzip!(to, from)| *to = sign * 2.0 * gamma * from);
        }
        matrix::shift(&mut self.a, 1.0);
        symmetrize(self.g.as_mut());
        symmetrize(self.h.as_mut());
        Ok(Some((self, stiffness)))
    }
}

impl<T: Precision> Flow<Mat<T>> {
    /// `[[A, −G], [−H, −Aᵀ]]`.
    pub fn hamiltonian(&self) -> Mat<T> {
        let n = self.a.nrows();
        let mut whole = Mat::full(2 * n, 2 * n, T::from(0.0));
        let (a, g, h, adjoint) = whole.as_mut().split_at_mut(n, n);
        let blocks = [(a, self.a.as_ref(), 1.0), (adjoint, self.a.transpose(), -1.0)];
        let weights = [(g, self.g.as_ref(), -1.0), (h, self.h.as_ref(), -1.0)];
        for (to, from, sign) in blocks.into_iter().chain(weights) {
            faer::zip!(to, from).for_each(|faer::unzip!(to, from)| *to = T::from(sign) * *from);
        }
        whole
    }
}

impl<M: Square> Flow<M> {
    /// The image of `x`.
    pub fn apply(&self, x: &M, [w, u, t]: &mut [M; 3]) -> Result<M, Cancelled> {
        w.multiply(Product::Plain, &self.g, x)?;
        w.invert_shifted()?;
        u.multiply(Product::Plain, w, &self.a)?;
        t.multiply(Product::Plain, x, u)?;
        let mut image = self.h.clone();
        image.multiply(Product::AddLeftTransposed, &self.a, t)?;
        Ok(image)
    }

    /// Doubles the horizon.
    pub fn double(&mut self, [w, u, t]: &mut [M; 3]) -> Result<Doubling, Cancelled> {
        let Self { a, g, h } = self;
        w.multiply(Product::Plain, g, h)?;
        w.invert_shifted()?;
        u.multiply(Product::Plain, w, a)?;
        t.multiply(Product::Plain, h, u)?;
        h.multiply(Product::AddLeftTransposed, a, t)?;
        let mut remaining = a.norm() * u.norm();
        if remaining > SETTLED {
            t.multiply(Product::Plain, a, u)?;
            remaining = t.norm();
        }
        if remaining <= SETTLED {
            a.clear();
            return Ok(Doubling::Settled);
        }
        u.multiply(Product::Symmetric, w, g)?;
        w.multiply(Product::Plain, a, u)?;
        g.multiply(Product::AddRightTransposed, w, a)?;
        std::mem::swap(a, t);
        let gramian = u.norm();
        let finite = (remaining + gramian).is_finite();
        Ok(if finite { Doubling::Moving { gramian } } else { Doubling::Overflowed })
    }

    /// The working matrices of [`Flow::apply`] and [`Flow::double`].
    pub fn workspace(&self) -> [M; 3] {
        std::array::from_fn(|_| self.a.clone())
    }
}

/// A scaled step of Newton's iteration for the sign function. Returns how far the modes' rates were
/// spread, or `None` if the matrix is singular.
pub fn sign_step(a: &mut Mat<f64>) -> Result<Option<f64>, Cancelled> {
    let Some((inverse, rate)) = middle_rate(a)? else { return Ok(None) };
    let stiffness = norm(a) * norm(&inverse) / a.nrows() as f64;
    for j in 0..a.ncols() {
        for (a, inverse) in a.col_as_slice_mut(j).iter_mut().zip(inverse.col_as_slice(j)) {
            *a = 0.5 / rate * *a + 0.5 * rate * inverse;
        }
    }
    Ok(Some(stiffness))
}

/// The inverse of `a`, and a rate between those of its fastest and its slowest mode, at which a
/// Cayley transform damps both alike. A singular matrix has none.
pub fn middle_rate(a: &Mat<f64>) -> Result<Option<(Mat<f64>, f64)>, Cancelled> {
    let mut inverse = a.clone();
    invert(&mut inverse)?;
    let rate = norm(a).sqrt() / norm(&inverse).sqrt();
    Ok(rate.is_normal().then_some((inverse, rate)))
}
