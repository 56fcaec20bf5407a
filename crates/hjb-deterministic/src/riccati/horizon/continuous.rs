//! The Riccati differential equation, by its exact flow. Stiffness costs only its logarithm.

use core_linalg::check::{self, Fault};
use core_linalg::dense::product;
use core_linalg::progress;
use faer::{Mat, MatRef};

use super::{Schedule, finite};
use crate::local::modes::eigenvalues;
use crate::riccati::equation::Equation;
use crate::riccati::flow::{Doubling, Flow};
use crate::riccati::matrix::{
    self, add, exponential, is_definite, is_semidefinite, norm, symmetric_product,
};
use crate::riccati::{Error, Regulator, Time};

/// A flow is not doubled past this gain, since its rounding grows with the square. It is repeated.
const STEEP: f64 = 1e2;

/// The most repeats in one interval. Any more must find the cost already stationary.
const MOST_REPEATS: usize = 1 << 16;

/// The flow over one interval, as a shorter flow and a number of repeats.
struct Leap {
    interval: f64,
    flow: Flow,
    repeats: usize,
    /// Whether the cost is sure to stay bounded below.
    convex: bool,
}

/// Whether the cost stays bounded below over the flow's horizon, ending in the cost `x`. The flow
/// itself would pass through infinity without a sign.
fn is_bounded(flow: &Flow, x: MatRef<f64>) -> Result<bool, Error> {
    Ok(eigenvalues(flow.coupling(x).as_ref())?.iter().all(|mode| mode.re > 0.0))
}

impl Leap {
    fn new(coefficients: &Flow, interval: f64, convex: bool, index: usize) -> Result<Self, Error> {
        let (n, hamiltonian) = (coefficients.a.nrows(), coefficients.hamiltonian());
        let mut repeats = (2.0 * interval * hamiltonian.norm_l2()).log2().ceil().max(0.0).exp2();
        if !repeats.is_finite() {
            return Err(Error::Overflow);
        }
        let (transition, _) =
            exponential(hamiltonian.as_ref(), hamiltonian.subcols(0, 0), interval / repeats)?;
        let (_, upper, lower, last) = transition.as_ref().split_at(n, n);
        let mut a = last.transpose().to_owned();
        matrix::invert(&mut a)?;
        let (mut g, mut h) =
            (symmetric_product(upper, a.transpose()), symmetric_product(a.transpose(), lower));
        g *= -1.0;
        h *= -1.0;
        let mut flow = Flow { a, g, h };
        let mut workspace = flow.workspace();
        while repeats > 1.0 && flow.a.norm_max() <= STEEP {
            progress::report("doubling", 0, None)?;
            if !convex && !is_bounded(&flow, flow.h.as_ref())? {
                return Err(Error::NoMinimum { index });
            }
            repeats = match flow.double(&mut workspace)? {
                Doubling::Overflowed => return Err(Error::Overflow),
                Doubling::Settled if convex => 1.0,
                _ => repeats / 2.0,
            };
        }
        Ok(Self { interval, flow, repeats: repeats as usize, convex })
    }

    /// The cost at point `index`, from the cost `x` one interval later.
    fn back(&self, mut x: Mat<f64>, index: usize) -> Result<Mat<f64>, Error> {
        let mut change = 0.0;
        for done in 0..self.repeats.min(MOST_REPEATS) {
            progress::report("Riccati flow", done, Some(self.repeats))?;
            if !self.convex && !is_bounded(&self.flow, x.as_ref())? {
                return Err(Error::NoMinimum { index });
            }
            let image = self.flow.apply(x.as_ref())?;
            add(&mut x, -1.0, image.as_ref());
            (change, x) = (norm(&x), image);
            match change {
                0.0 => break,
                _ if change.is_nan() => return Err(Error::Overflow),
                _ => {}
            }
        }
        let reached = self.repeats <= MOST_REPEATS || change <= 1e-12 * norm(&x);
        let requirement = "shorter, or the plant's growing modes weighted in Q";
        check::range("an interval of times", self.interval, reached, requirement)?;
        Ok(x)
    }
}

impl Regulator<'_> {
    /// The optimal law of a continuous plant at each of `times`, which increase. The horizon ends
    /// at the last, with the cost `xᵀ terminal x`. `R` must be positive definite.
    ///
    /// There is no step size: the values are exact up to rounding, however far apart the times are.
    pub fn over_times(&self, times: &[f64], terminal: MatRef<f64>) -> Result<Schedule, Error> {
        self.require(Time::Continuous)?;
        check::symmetric("terminal", terminal, self.states())?;
        check::not_empty("times", times.len())?;
        check::finite_slice("times", times)?;
        if let Some(i) = (1..times.len()).find(|&i| times[i] < times[i - 1]) {
            check::range(&format!("times[{i}]"), times[i], false, "no less than the time before")?;
        }
        let mut schedule = Schedule::with_room(times.len(), self.states(), self.inputs())?;
        let equation = Equation::new(self)?.balanced();
        if !is_definite(equation.r.as_ref(), equation.r.as_ref(), 0.0) {
            return Err(Fault::NotPositiveDefinite.of("R").into());
        }
        let free = equation.expand(None).ok_or(Error::Overflow)?;
        let (offset, slope) =
            (free.gain.clone(), product(free.weight_inverse.as_ref(), equation.b.transpose()));
        let coefficients = Flow::coefficients(&equation, free);
        let mut x = equation.units.form(matrix::symmetric_part(terminal));
        let convex = is_semidefinite(coefficients.h.as_ref(), equation.q.as_ref())
            && is_semidefinite(x.as_ref(), x.as_ref());

        let (back, mut leap) = (equation.units.reversed(), None::<Leap>);
        for (index, &time) in times.iter().enumerate().rev() {
            let interval = times.get(index + 1).map_or(0.0, |later| later - time);
            // The intervals of an even grid differ by the rounding of its times, and share a flow.
            let rounding = 4.0 * f64::EPSILON * (time.abs() + interval).max(times[0].abs());
            if interval > 0.0 {
                let reused =
                    leap.take().filter(|leap| (leap.interval - interval).abs() <= rounding);
                let current =
                    reused.map_or_else(|| Leap::new(&coefficients, interval, convex, index), Ok)?;
                x = current.back(x, index)?;
                leap = Some(current);
            }
            let mut gain = product(slope.as_ref(), x.as_ref());
            add(&mut gain, 1.0, offset.as_ref());
            let (cost, gain) = finite(back.form(x.clone()), back.output(gain))?;
            schedule.x.push(cost);
            schedule.gains.push(gain);
        }
        Ok(schedule.reversed())
    }
}
