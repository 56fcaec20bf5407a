//! The survey's two iterations for a linear plant, one step at a time.

use core_linalg::dense::{self, product};
use core_linalg::{check, progress};
use faer::{Accum, Mat, MatRef, c64};

use super::Contraction;
use crate::riccati::algebraic::climb;
use crate::riccati::equation::Equation;
use crate::riccati::flow::Flow;
use crate::riccati::matrix::{self, add, scaled};
use crate::riccati::solution::poles;
use crate::riccati::{Error, Lyapunov, Regulator, Solution, Time};

#[derive(Clone, Debug)]
enum Rule {
    /// `P⁺(σI − A + GP) = H + (Aᵀ + σI)P`, where `A` has absorbed half of the discount rate.
    FixedPoint {
        coefficients: Flow,
        sigma: f64,
    },
    NewtonKleinman,
}

/// An iteration for the matrix `P` of the cost `xᵀPx`. Steps check nothing but finiteness, so that
/// divergence can be watched; [`Iteration::solve`] checks the limit.
#[derive(Clone, Debug)]
pub struct Iteration {
    equation: Equation,
    rule: Rule,
    current: Mat<f64>,
}

/// The caller's pole that grows fastest in this closed loop, if it does not decay.
fn unstable_pole(equation: &Equation, closed_loop: MatRef<f64>) -> Result<Option<c64>, Error> {
    let growth = |pole: &c64| equation.time.growth(*pole);
    let fastest = poles(closed_loop)?.into_iter().max_by(|p, q| growth(p).total_cmp(&growth(q)));
    Ok(fastest.filter(|pole| growth(pole) >= 0.0).map(|pole| equation.discount.restore(pole)))
}

/// The cost of the law `u = −K x`: equation 6.6 for a linear plant.
fn evaluate(equation: &Equation, gain: MatRef<f64>) -> Result<Mat<f64>, Error> {
    let (closed_loop, cost) = (equation.closed_loop(gain), equation.running_cost(gain));
    let lyapunov = Lyapunov::new(equation.time, closed_loop.as_ref(), cost.as_ref());
    let value = lyapunov.map_err(|_| Error::Overflow)?.cost();
    if !value.as_ref().is_ok_and(|value| value.stable)
        && let Some(mode) = unstable_pole(equation, closed_loop.as_ref())?
    {
        return Err(Error::UnstableGain { mode });
    }
    Ok(value?.x)
}

impl Iteration {
    /// A tolerance for [`Self::solve`] that is a little above rounding.
    pub const USUAL_TOLERANCE: f64 = 1e-12;

    /// A limit for it that lets an iteration contract by as little as 0.997 a step.
    pub const USUAL_MAX_ITERATIONS: usize = 10_000;

    /// Iteration 7.29 from `start`: `P⁺(αI − A + BN⁻¹BᵀP) = M + AᵀP`, for a continuous regulator.
    ///
    /// Its iterates are not symmetric. [`Contraction`] says when it must converge; with a smaller
    /// discount it may diverge, or converge to the wrong root.
    pub fn fixed_point(regulator: &Regulator, start: MatRef<f64>) -> Result<Self, Error> {
        Self::shifted(regulator, start, Some(0.0))
    }

    /// 7.29 with `τP⁺` added on the left and `τP` on the right. For any `shift` `τ > 0` the
    /// stabilising solution attracts it, whatever the discount. The default is the threshold 7.27.
    pub fn shifted(
        regulator: &Regulator,
        start: MatRef<f64>,
        shift: Option<f64>,
    ) -> Result<Self, Error> {
        regulator.require(Time::Continuous)?;
        check::matrix("start", start, regulator.states(), regulator.states())?;
        let tau = shift.map_or_else(|| Contraction::new(regulator).map(|c| c.threshold), Ok)?;
        check::non_negative("shift", tau)?;
        let equation = Equation::new(regulator)?;
        let coefficients =
            Flow::coefficients(&equation, equation.expand(None).ok_or(Error::Overflow)?);
        let rule = Rule::FixedPoint { coefficients, sigma: equation.discount.shift + tau };
        Ok(Self { equation, rule, current: start.to_owned() })
    }

    /// Policy iteration 6.6, which for a linear plant is Newton's method in Kleinman's form, in
    /// either time. The first iterate is the cost of `gain`, which must be stabilising.
    pub fn newton_kleinman(regulator: &Regulator, gain: MatRef<f64>) -> Result<Self, Error> {
        check::matrix("gain", gain, regulator.inputs(), regulator.states())?;
        let equation = Equation::new(regulator)?;
        Ok(Self { current: evaluate(&equation, gain)?, equation, rule: Rule::NewtonKleinman })
    }

    /// The latest iterate.
    pub fn current(&self) -> MatRef<'_, f64> {
        self.current.as_ref()
    }

    /// Goes on from another iterate, such as one that was stored.
    pub fn restart(&mut self, iterate: MatRef<f64>) -> Result<(), Error> {
        check::matrix("iterate", iterate, self.current.nrows(), self.current.ncols())?;
        self.current.copy_from(iterate);
        Ok(())
    }

    fn stopped(&self) -> Error {
        let expansion = self.equation.expand(Some(&matrix::symmetric_part(self.current())));
        let residual = expansion.map_or(f64::INFINITY, |expansion| expansion.residual);
        Error::NotConverged { residual, last: self.current.clone() }
    }

    /// Takes a step, and returns its Frobenius norm. A failed step leaves the iterate as it was.
    pub fn step(&mut self) -> Result<f64, Error> {
        let p = self.current();
        let next = match &self.rule {
            Rule::FixedPoint { coefficients: Flow { a, g, h }, sigma } => {
                let mut left = scaled(a.as_ref(), -1.0);
                matrix::shift(&mut left, *sigma);
                dense::multiply(left.as_mut(), Accum::Add, g.as_ref(), p, 1.0);
                matrix::invert(&mut left)?;
                let mut right = product(a.transpose(), p);
                add(&mut right, *sigma, p);
                add(&mut right, 1.0, h.as_ref());
                product(right.as_ref(), left.as_ref())
            }
            Rule::NewtonKleinman => {
                let expansion =
                    self.equation.expand(Some(&self.current)).ok_or_else(|| self.stopped())?;
                evaluate(&self.equation, expansion.gain.as_ref())?
            }
        };
        if !next.is_all_finite() {
            return Err(self.stopped());
        }
        let mut change = std::mem::replace(&mut self.current, next);
        add(&mut change, -1.0, self.current());
        Ok(change.norm_l2().min(f64::MAX))
    }

    /// The factor by which the error shrinks per step near the stabilising solution, whose poles
    /// are `μ`: `max |μ + τ| / min |α + τ − μ|`. Above one, that solution repels the iterates. For
    /// Newton's method it is zero.
    pub fn predicted_rate(&self) -> Result<f64, Error> {
        let Rule::FixedPoint { sigma, .. } = self.rule else { return Ok(0.0) };
        let poles = climb(&self.equation.clone().balanced())?.poles()?;
        let modes = || poles.iter().map(|pole| pole - self.equation.discount.shift);
        let largest = modes().map(|mode| (mode + sigma).norm()).fold(0.0, f64::max);
        Ok(largest / modes().map(|mode| (sigma - mode).norm()).fold(f64::INFINITY, f64::min))
    }

    /// Steps until the relative residual is at most `tolerance`, at most `max_iterations` times, and
    /// checks that the limit is the stabilising solution.
    pub fn solve(&mut self, tolerance: f64, max_iterations: usize) -> Result<Solution, Error> {
        check::positive("tolerance", tolerance)?;
        for done in 0..max_iterations {
            progress::report("Riccati iteration", done, Some(max_iterations))?;
            let (change, size) = (self.step()?, self.current.norm_l2());
            if change > tolerance * size {
                continue;
            }
            let x = matrix::symmetric_part(self.current());
            let expansion = self.equation.expand(Some(&x)).ok_or_else(|| self.stopped())?;
            let wrong = || Error::WrongRoot { last: self.current.clone() };
            if expansion.residual <= tolerance {
                return match unstable_pole(&self.equation, expansion.closed_loop.as_ref())? {
                    Some(_) => Err(wrong()),
                    None => self.equation.solution(x, expansion),
                };
            }
            let mut asymmetry = x;
            add(&mut asymmetry, -1.0, self.current());
            if change <= 1e-9 * asymmetry.norm_l2() && asymmetry.norm_l2() > 1e-6 * size {
                return Err(wrong());
            }
        }
        Err(self.stopped())
    }
}
