//! Bartels and Stewart's method: back substitution in the Schur form, by recursive halving.

use core_linalg::dense::{self, product};
use core_linalg::progress::{self, Cancelled};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, c64};

use crate::riccati::matrix::{Schur, congruence};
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
        let pairs = self.modes.iter().flat_map(|&p| self.modes.iter().map(move |&q| [p, q]));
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
        sylvester(self.time, t, t, y.as_mut())?;
        dense::symmetrize(y.as_mut());
        Ok(congruence(y.as_ref(), z.transpose()))
    }
}

/// Replaces `c` by the `Y` of `AY + YBᵀ = c`, or of `AYBᵀ − Y = c`, for two Schur forms.
fn sylvester(time: Time, a: MatRef<f64>, b: MatRef<f64>, c: MatMut<f64>) -> Result<(), Cancelled> {
    let n = a.nrows();
    if n < b.nrows() {
        return sylvester(time, b, a, c.transpose_mut());
    }
    if n <= 2 {
        solve_block(time, a, b, c);
        return Ok(());
    }
    if n >= 64 {
        progress::report("substitution", 0, None)?;
    }
    let mid = n / 2 + usize::from(a[(n / 2, n / 2 - 1)] != 0.0);
    let (first, coupling, _, second) = a.split_at(mid, mid);
    let (mut top, mut bottom) = c.split_at_row_mut(mid);
    sylvester(time, second, b, bottom.rb_mut())?;
    let carried = (time == Time::Discrete).then(|| product(bottom.rb(), b.transpose()));
    let known = carried.as_ref().map_or(bottom.rb(), Mat::as_ref);
    dense::multiply(top.rb_mut(), Accum::Add, coupling, known, -1.0);
    sylvester(time, first, b, top)
}

/// The same for orders up to two, as one linear system in the entries of `Y`.
fn solve_block(time: Time, a: MatRef<f64>, b: MatRef<f64>, mut c: MatMut<f64>) {
    let count = a.nrows() * b.nrows();
    let place = |k: usize| if a.nrows() == 2 { (k % 2, k / 2) } else { (0, k) };
    let mut rows = [[0.0; 5]; 4];
    for (k, row) in rows.iter_mut().enumerate().take(count) {
        for (l, entry) in row.iter_mut().enumerate().take(count) {
            let ((i, j), (p, q)) = (place(k), place(l));
            *entry = match time {
                Time::Continuous => a[(i, p)] * f64::from(j == q) + b[(j, q)] * f64::from(i == p),
                Time::Discrete => a[(i, p)] * b[(j, q)] - f64::from(k == l),
            };
        }
        row[4] = c[place(k)];
    }
    for k in 0..count {
        let largest = (k..count).max_by(|&p, &q| rows[p][k].abs().total_cmp(&rows[q][k].abs()));
        rows.swap(k, largest.unwrap_or(k));
        let reciprocal = rows[k][k].recip();
        let pivot = rows[k].map(|entry| entry * reciprocal);
        for row in &mut rows {
            *row = std::array::from_fn(|l| row[l] - row[k] * pivot[l]);
        }
        rows[k] = pivot;
    }
    (0..count).for_each(|k| c[place(k)] = rows[k][4]);
}
