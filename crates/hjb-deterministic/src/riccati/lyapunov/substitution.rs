//! Bartels and Stewart's method: back substitution in the Schur form, by recursive halving.

use core_linalg::dense::{self, product};
use core_linalg::progress::Cancelled;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, c64};

use super::leaf::{LEAF, solve_leaf};
use crate::riccati::matrix::{Schur, add, congruence, pause};
use crate::riccati::{Error, Time};

/// The Schur form of `Aᵀ`, for a regular equation.
pub struct Substitution {
    time: Time,
    schur: Schur,
    modes: Vec<c64>,
}

impl Substitution {
    pub fn new(time: Time, a: MatRef<f64>) -> Result<Self, Error> {
        let schur = Schur::new(a.transpose())?;
        let method = Self { time, modes: schur.modes(), schur };
        if method.nearest_pair().1 <= 1e-14 * a.norm_max() {
            Err(method.singular())
        } else {
            Ok(method)
        }
    }

    /// The two modes that come nearest to mirroring each other, and how far either must move.
    fn nearest_pair(&self) -> ([c64; 2], f64) {
        let distance = |p: c64, q: c64| match self.time {
            Time::Continuous => (p + q).l1_norm(),
            Time::Discrete => (p * q - 1.0).l1_norm() / (p.l1_norm() + q.l1_norm()),
        };
        let modes = self.modes.iter().enumerate();
        let pairs = modes.flat_map(|(i, &p)| self.modes[i..].iter().map(move |&q| [p, q]));
        let measured = pairs.map(|[p, q]| ([p, q], distance(p, q)));
        measured.min_by(|p, q| p.1.total_cmp(&q.1)).expect("a system has a state")
    }

    pub fn singular(&self) -> Error {
        Error::NoUniqueSolution { modes: self.nearest_pair().0 }
    }

    pub fn is_stable(&self) -> bool {
        self.modes.iter().all(|&mode| self.time.growth(mode) < 0.0)
    }

    /// The solution for the right side `q`.
    pub fn solve(&self, q: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let (t, z) = (self.schur.t.as_ref(), self.schur.z.as_ref());
        let mut y = congruence(q, z);
        y *= -1.0;
        lyapunov(self.time, t, y.as_mut())?;
        Ok(congruence(y.as_ref(), z.transpose()))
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
