//! A finite horizon in continuous time, solved twice so that its rounding shows.

use core_linalg::check::{self, Fault};
use faer::{Mat, MatRef, fx128};

use super::leap::Leap;
use super::{Schedule, finite};
use crate::riccati::equation::Equation;
use crate::riccati::flow::Flow;
use crate::riccati::matrix::precision::{Precision, lifted, rounded, sum, symmetrized};
use crate::riccati::matrix::{self, Square, is_definite, is_semidefinite, norm};
use crate::riccati::{Error, Regulator, Time};

/// The second solve's unit of time. Any that is not a power of two changes every rounding.
const OTHER_UNIT: f64 = 0.731;

/// The largest difference between the two solves that is left to double precision, and the largest
/// that is accepted at twice that precision.
const AGREEMENT: [f64; 2] = [1e-10, 1e-7];

/// A cost that passes through zero is compared with this share of its size one point later.
const FADING: f64 = 1e-6;

/// A state's cost that the cross term cancels to this share is zero, as in `|Cx + Du|²`. What is left
/// is the rounding of the data, which an unstable zero would magnify without bound.
const CANCELLED: f64 = 64.0 * f64::EPSILON;

/// One solve on its way back from the horizon, in some precision and some unit of time.
struct Pass<T> {
    unit: f64,
    coefficients: Flow<Mat<T>>,
    /// The gain is `offset + slope X`.
    offset: Mat<T>,
    slope: Mat<T>,
    convex: bool,
    leap: Option<Leap<T>>,
    x: Mat<T>,
}

impl<T: Precision> Pass<T>
where
    Mat<T>: Square,
{
    fn new(equation: &Equation, terminal: &Mat<f64>, unit: f64) -> Result<Self, Error> {
        let none = Mat::zeros(equation.b.ncols(), equation.states());
        let Equation { a, b, q, r, cross, .. } = equation;
        let [a, b, q, mut inverse, cross] =
            [a, b, q, r, cross.as_ref().unwrap_or(&none)].map(|m| lifted::<T>(m.as_ref(), unit));
        T::invert(&mut inverse)?;
        let offset = T::product(inverse.as_ref(), cross.as_ref());
        let slope = T::product(inverse.as_ref(), b.transpose());
        let mut h =
            sum(q.as_ref(), 1.0, symmetrized(cross.transpose(), offset.as_ref(), -1.0).as_ref());
        let left = rounded(h.as_ref());
        let cancels = |i: usize, j: usize| {
            let size = equation.q[(i, i)].abs().sqrt() * equation.q[(j, j)].abs().sqrt();
            left[(i, j)].abs() <= CANCELLED * unit * size
        };
        let n = left.nrows();
        let kept: Vec<bool> = (0..n).map(|j| !(0..n).all(|i| cancels(i, j))).collect();
        if kept.contains(&false) {
            let mask = Mat::from_fn(n, n, |i, j| f64::from(i == j && kept[i]));
            let mask = lifted::<T>(mask.as_ref(), 1.0);
            h = T::product(mask.as_ref(), T::product(h.as_ref(), mask.as_ref()).as_ref());
        }
        let coefficients = Flow {
            a: sum(a.as_ref(), -1.0, T::product(b.as_ref(), offset.as_ref()).as_ref()),
            g: symmetrized(b.as_ref(), slope.as_ref(), 1.0),
            h,
        };
        let convex =
            is_semidefinite(rounded(coefficients.h.as_ref()).as_ref(), equation.q.as_ref())
                && is_semidefinite(terminal.as_ref(), terminal.as_ref());
        let x = lifted(terminal.as_ref(), 1.0);
        Ok(Self { unit, coefficients, offset, slope, convex, leap: None, x })
    }

    /// `X` and `K` at point `index`, which comes just before the last one asked for.
    fn at(&mut self, times: &[f64], index: usize) -> Result<(Mat<f64>, Mat<f64>), Error> {
        let interval = times.get(index + 1).map_or(0.0, |later| later - times[index]);
        if interval > 0.0 {
            // The intervals of an even grid differ by the rounding of its times, and share a flow.
            let rounding = 4.0 * f64::EPSILON * (times[index].abs() + interval).max(times[0].abs());
            let rounding = rounding.min(AGREEMENT[1] * interval);
            let fits = |leap: &Leap<T>| (leap.interval * self.unit - interval).abs() <= rounding;
            let leap = match self.leap.take().filter(fits) {
                Some(leap) => leap,
                None => Leap::new(&self.coefficients, interval / self.unit, self.convex, index)?,
            };
            self.x = leap.back(self.x.clone(), index)?;
            self.leap = Some(leap);
        }
        let moving = T::product(self.slope.as_ref(), self.x.as_ref());
        let gain = sum(self.offset.as_ref(), 1.0, moving.as_ref());
        finite(rounded(self.x.as_ref()), rounded(gain.as_ref()))
    }
}

/// The schedule in the precision `T`, if two solves agree to within `agreement`.
fn solve<T: Precision>(
    equation: &Equation,
    times: &[f64],
    terminal: &Mat<f64>,
    agreement: f64,
) -> Result<Schedule, Error>
where
    Mat<T>: Square,
{
    let mut schedule = Schedule::with_room(times.len(), equation.states(), equation.b.ncols())?;
    let mut first = Pass::<T>::new(equation, terminal, 1.0)?;
    let mut second = Pass::<T>::new(equation, terminal, OTHER_UNIT)?;
    let [a, q, r] = [&equation.a, &equation.q, &equation.r].map(norm);
    let (back, mut later, mut error) = (equation.units.reversed(), 0.0, 0f64);
    for index in (0..times.len()).rev() {
        let ((x, gain), other) = (first.at(times, index)?, second.at(times, index)?);
        let size = norm(&x).max(FADING * later);
        // A smaller gain than this adds less to the equation than its other terms do.
        let gain_size = norm(&gain).max((q + a * size).sqrt() / r.sqrt());
        for (one, other, size) in [(&x, other.0, size), (&gain, other.1, gain_size)] {
            error = error.max(norm(&sum(one.as_ref(), -1.0, other.as_ref())) / size);
        }
        later = norm(&x);
        let (x, gain) = finite(back.form(x), back.output(gain))?;
        if error > agreement {
            return Err(Error::NotConverged { residual: error, last: x });
        }
        schedule.x.push(x);
        schedule.gains.push(gain);
    }
    Ok(Schedule { error: Some(error), ..schedule.reversed() })
}

impl Regulator<'_> {
    /// The optimal law of a continuous plant at each of `times`, which increase. The horizon ends
    /// at the last, with the cost `xᵀ terminal x`. `R` must be positive definite.
    ///
    /// There is no step size: the values are exact up to rounding, however far apart the times are.
    /// A state's cost that the cross term cancels up to rounding counts as zero.
    /// The solve's own rounding is [measured](Schedule::error), and the precision is doubled if it is large.
    pub fn over_times(&self, times: &[f64], terminal: MatRef<f64>) -> Result<Schedule, Error> {
        self.require(Time::Continuous)?;
        check::symmetric("terminal", terminal, self.states())?;
        check::not_empty("times", times.len())?;
        check::finite_slice("times", times)?;
        if let Some(i) = (1..times.len()).find(|&i| times[i] < times[i - 1]) {
            check::range(&format!("times[{i}]"), times[i], false, "no less than the time before")?;
        }
        let equation = Equation::new(self)?.balanced();
        if !is_definite(equation.r.as_ref(), equation.r.as_ref(), 0.0) {
            return Err(Fault::NotPositiveDefinite.of("R").into());
        }
        let terminal = equation.units.form(matrix::symmetric_part(terminal));
        match solve::<f64>(&equation, times, &terminal, AGREEMENT[0]) {
            // Rounding can also cause a false refusal.
            Err(error) if !matches!(error, Error::Cancelled(_)) => {
                solve::<fx128>(&equation, times, &terminal, AGREEMENT[1])
            }
            answer => answer,
        }
    }
}
