//! Bartels and Stewart's method: back substitution in the Schur form, by recursive halving.

use core_linalg::dense::{self, product};
use core_linalg::progress::Cancelled;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, c64, fx128};

use super::leaf::{LEAF, solve_leaf};
use crate::riccati::matrix::precision::{Precision, lifted, rounded, sum};
use crate::riccati::matrix::{Schur, add, congruence, norm, pause};
use crate::riccati::{Error, Time};

/// Two modes that come nearer than this to mirroring each other, beside the largest entry, do so.
const MIRRORED: f64 = 1e-14;

/// Where the solution exceeds the right side by this factor, a small residual no longer shows that
/// it is accurate.
const AMPLIFIED: f64 = 1e7;

/// Each correction must be this much smaller than the last. Otherwise the rounding of the Schur form
/// matters as much as the equation does, and so would the rounding of its data.
const CONTRACTION: f64 = 0.1;

/// The relative size of a correction that ends the refinement.
const REFINED: f64 = 1e-10;

/// One of the two square matrices of an equation, with its Schur form.
struct Side<'a> {
    matrix: MatRef<'a, f64>,
    schur: Schur,
    modes: Vec<c64>,
}

impl<'a> Side<'a> {
    fn new(matrix: MatRef<'a, f64>) -> Result<Self, Error> {
        let schur = Schur::new(matrix)?;
        Ok(Self { matrix, modes: schur.modes(), schur })
    }
}

/// A regular equation `LX + XRᵀ + Q = 0`, or `LXRᵀ − X + Q = 0`, ready for any `Q`.
pub struct Substitution<'a> {
    time: Time,
    left: Side<'a>,
    /// There is none if it is `left`, and every `Q` is symmetric.
    right: Option<Side<'a>>,
}

impl<'a> Substitution<'a> {
    /// For the cost of the system `a`, and symmetric right sides.
    pub fn new(time: Time, a: MatRef<'a, f64>) -> Result<Self, Error> {
        Self { time, left: Side::new(a.transpose())?, right: None }.regular()
    }

    /// For any two matrices, and any right side.
    pub fn between(
        time: Time,
        left: MatRef<'a, f64>,
        right: MatRef<'a, f64>,
    ) -> Result<Self, Error> {
        Self { time, left: Side::new(left)?, right: Some(Side::new(right)?) }.regular()
    }

    fn sides(&self) -> [&Side<'a>; 2] {
        [&self.left, self.right.as_ref().unwrap_or(&self.left)]
    }

    fn largest_entries(&self) -> [f64; 2] {
        self.sides().map(|side| side.schur.largest_entry)
    }

    fn regular(self) -> Result<Self, Error> {
        let ([p, q], [left, right]) = (self.nearest_pair(), self.largest_entries());
        // Rounding moves each mode in proportion to the entries of its own matrix.
        let reach = match self.time {
            Time::Continuous => left.max(right),
            Time::Discrete => left * q.l1_norm() + right * p.l1_norm(),
        };
        if self.gap(p, q) <= MIRRORED * reach { Err(self.singular()) } else { Ok(self) }
    }

    /// The eigenvalue of the equation that two modes make, in size.
    fn gap(&self, p: c64, q: c64) -> f64 {
        match self.time {
            Time::Continuous => (p + q).l1_norm(),
            Time::Discrete => (p * q - 1.0).l1_norm(),
        }
    }

    /// The two modes that come nearest to mirroring each other.
    fn nearest_pair(&self) -> [c64; 2] {
        let [left, right] = self.sides().map(|side| &side.modes);
        let (mut nearest, mut least) = ([left[0], right[0]], f64::INFINITY);
        for (i, &p) in left.iter().enumerate() {
            for &q in &right[if self.right.is_some() { 0 } else { i }..] {
                if self.gap(p, q) < least {
                    std::hint::cold_path();
                    (nearest, least) = ([p, q], self.gap(p, q));
                }
            }
        }
        nearest
    }

    fn singular(&self) -> Error {
        Error::NoUniqueSolution { modes: self.nearest_pair() }
    }

    pub fn is_stable(&self) -> bool {
        self.sides().iter().flat_map(|side| &side.modes).all(|&mode| self.time.growth(mode) < 0.0)
    }

    /// The solution for the right side `q`.
    pub fn solve(&self, q: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let (t, z) = (self.left.schur.t.as_ref(), self.left.schur.z.as_ref());
        let Some(Side { schur: right, .. }) = &self.right else {
            let mut y = congruence(q, z);
            y *= -1.0;
            lyapunov(self.time, t, y.as_mut())?;
            return Ok(congruence(y.as_ref(), z.transpose()));
        };
        let mut y = product(product(z.transpose(), q).as_ref(), right.z.as_ref());
        y *= -1.0;
        sylvester(self.time, t, right.t.as_ref(), y.as_mut())?;
        Ok(product(product(z, y.as_ref()).as_ref(), right.z.transpose()))
    }

    /// Whether the solution `x` for `q` needs [`Self::refine`].
    pub fn amplifies(&self, x: &Mat<f64>, q: &Mat<f64>) -> bool {
        let [left, right] = self.largest_entries();
        let rate =
            if self.time == Time::Discrete { (left * right).max(1.0) } else { left.max(right) };
        norm(x) * rate > AMPLIFIED * norm(q)
    }

    /// Corrects the solution `x` for `q` by residuals in twice the precision, which see its error
    /// where ordinary ones see only their own rounding.
    pub fn refine(&self, x: Mat<f64>, q: &Mat<f64>) -> Result<Mat<f64>, Error> {
        let [left, right] = self.sides().map(|side| lifted::<fx128>(side.matrix, 1.0));
        let (size, q) = (norm(&x), lifted(q.as_ref(), 1.0));
        let (mut x, mut last) = (lifted(x.as_ref(), 1.0), f64::INFINITY);
        while last > REFINED * size {
            let moved = fx128::product(left.as_ref(), x.as_ref());
            let turned = |m: &Mat<fx128>| fx128::product(m.as_ref(), right.transpose());
            let change = match self.time {
                Time::Continuous => sum(moved.as_ref(), 1.0, turned(&x).as_ref()),
                Time::Discrete => sum(turned(&moved).as_ref(), -1.0, x.as_ref()),
            };
            let defect = rounded(sum(change.as_ref(), 1.0, q.as_ref()).as_ref());
            let correction = self.solve(defect.as_ref())?;
            last = match norm(&correction) {
                step if step <= CONTRACTION * last => step,
                step if step.is_nan() => return Err(Error::Overflow),
                _ => return Err(self.singular()),
            };
            x = sum(x.as_ref(), 1.0, lifted(correction.as_ref(), 1.0).as_ref());
        }
        Ok(rounded(x.as_ref()))
    }
}

/// Where to cut a Schur form in two, between its blocks.
fn middle(t: MatRef<f64>) -> usize {
    let half = t.nrows() / 2;
    half + usize::from(t[(half, half - 1)] != 0.0)
}

/// As [`sylvester`] with `t` on both sides. A symmetric `c` needs half of the work.
fn lyapunov(time: Time, t: MatRef<f64>, mut c: MatMut<f64>) -> Result<(), Cancelled> {
    if t.nrows() <= LEAF {
        return sylvester(time, t, t, c.rb_mut()).map(|()| dense::symmetrize(c));
    }
    let mid = middle(t);
    let (first, coupling, _, second) = t.split_at(mid, mid);
    let (mut top, mut beside, mut below, mut bottom) = c.split_at_mut(mid, mid);
    lyapunov(time, second, bottom.rb_mut())?;
    let carried = product(coupling, bottom.rb());
    match time {
        Time::Continuous => {
            faer::zip!(beside.rb_mut(), &carried).for_each(|faer::unzip!(c, y)| *c -= y)
        }
        Time::Discrete => subtract(beside.rb_mut(), carried.as_ref(), second.transpose()),
    }
    sylvester(time, first, second, beside.rb_mut())?;
    below.copy_from(beside.rb().transpose());
    let moved = (time == Time::Discrete).then(|| {
        let mut moved = product(first, beside.rb());
        add(&mut moved, 0.5, carried.as_ref());
        moved
    });
    let known = moved.as_ref().map_or(beside.rb(), Mat::as_ref);
    dense::multiply(top.rb_mut(), Accum::Add, known, coupling.transpose(), -2.0);
    dense::symmetrize(top.rb_mut());
    lyapunov(time, first, top)
}

fn subtract(c: MatMut<f64>, a: MatRef<f64>, b: MatRef<f64>) {
    dense::multiply(c, Accum::Add, a, b, -1.0);
}

/// Replaces `c` by the `Y` of `AY + YBᵀ = c`, or of `AYBᵀ − Y = c`, for two Schur forms.
fn sylvester(time: Time, a: MatRef<f64>, b: MatRef<f64>, c: MatMut<f64>) -> Result<(), Cancelled> {
    let n = a.nrows();
    if n < b.nrows() {
        return sylvester(time, b, a, c.transpose_mut());
    }
    if n <= LEAF {
        solve_leaf(time, a, b, c);
        return Ok(());
    }
    let mid = middle(a);
    let (first, coupling, _, second) = a.split_at(mid, mid);
    let (mut top, mut bottom) = c.split_at_row_mut(mid);
    sylvester(time, second, b, bottom.rb_mut())?;
    let carried = (time == Time::Discrete).then(|| product(bottom.rb(), b.transpose()));
    subtract(top.rb_mut(), coupling, carried.as_ref().map_or(bottom.rb(), Mat::as_ref));
    sylvester(time, first, b, top)?;
    pause(n)
}
