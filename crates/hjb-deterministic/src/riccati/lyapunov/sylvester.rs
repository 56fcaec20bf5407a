//! Sylvester equations.

use core_linalg::check::{self, InputError};
use core_linalg::dense::product;
use faer::{Mat, MatRef};

use super::substitution::Substitution;
use crate::riccati::algebraic::{is_trusted, sum_between};
use crate::riccati::matrix::{Units, add, norm};
use crate::riccati::regulator::check_order;
use crate::riccati::{Error, Time};

/// A larger residual from squaring is more than substitution would leave.
const ROUNDING: f64 = 1e-14;

/// The equation `AX + XB + Q = 0`, or in discrete time `AXB − X + Q = 0`.
#[derive(Clone, Copy, Debug)]
pub struct Sylvester<'a> {
    time: Time,
    a: MatRef<'a, f64>,
    b: MatRef<'a, f64>,
    q: MatRef<'a, f64>,
}

/// The unique solution of a Sylvester equation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SylvesterSolution {
    /// The matrix `X`.
    pub x: Mat<f64>,
    /// The Frobenius norm of the residual over the sum of the terms' norms.
    pub residual: f64,
    /// Whether both `A` and `B` are stable.
    pub stable: bool,
}

impl<'a> Sylvester<'a> {
    /// Checks and borrows the matrices. `A` and `B` are square, and need not be of one order.
    pub fn new(
        time: Time,
        a: MatRef<'a, f64>,
        b: MatRef<'a, f64>,
        q: MatRef<'a, f64>,
    ) -> Result<Self, InputError> {
        check_order(a.nrows().max(b.nrows()))?;
        check::matrix("Q", q, check::square("A", a)?, check::square("B", b)?)?;
        Ok(Self { time, a, b, q })
    }

    /// The solution, unless an eigenvalue of `A` mirrors one of `B` in the stability boundary.
    pub fn solve(&self) -> Result<SylvesterSolution, Error> {
        let [(rows, left), (columns, right)] = [self.a, self.b.transpose()].map(|side| {
            let units = Units::of(side);
            (units.clone(), units.dynamics(side.to_owned()))
        });
        let q = columns.reversed().output(rows.input(self.q.to_owned()));
        let restored = |x: Mat<f64>, stable| {
            let x = columns.output(rows.reversed().input(x));
            SylvesterSolution { residual: self.residual(&x), x, stable }
        };
        let quick = self.by_squaring([&left, &right], &q)?.map(|x| restored(x, true));
        if let Some(found) = quick.filter(|found| found.residual <= ROUNDING) {
            return Ok(found);
        }
        let method = Substitution::between(self.time, left.as_ref(), right.as_ref())?;
        let mut x = method.solve(q.as_ref())?;
        if method.amplifies(&x, &q) {
            x = method.refine(x, &q)?;
        }
        let found = restored(x, method.is_stable());
        if found.residual.is_nan() { Err(Error::Overflow) } else { Ok(found) }
    }

    /// The quick way, where `A` and `Bᵀ` are both clearly stable.
    fn by_squaring(&self, sides: [&Mat<f64>; 2], q: &Mat<f64>) -> Result<Option<Mat<f64>>, Error> {
        let mut x = q.clone();
        let decay = sum_between(self.time, sides.map(Mat::transpose), Some(&mut x), f64::EPSILON)?;
        let rate =
            if self.time == Time::Discrete { 1.0 } else { norm(sides[0]).max(norm(sides[1])) };
        Ok(decay.is_some_and(|decay| is_trusted(decay, rate, &x, q)).then_some(x))
    }

    fn residual(&self, x: &Mat<f64>) -> f64 {
        let moved = product(self.a, x.as_ref());
        let (first, sign, second) = match self.time {
            Time::Continuous => (moved, 1.0, product(x.as_ref(), self.b)),
            Time::Discrete => (product(moved.as_ref(), self.b), -1.0, x.clone()),
        };
        let mut defect = self.q.to_owned();
        let size = norm(&defect) + norm(&first) + norm(&second);
        add(&mut defect, 1.0, first.as_ref());
        add(&mut defect, sign, second.as_ref());
        norm(&defect) / size.max(f64::MIN_POSITIVE)
    }
}
