//! The cost of an endless horizon past a plan's end: that of the regulator at the equilibrium.

use std::f64::consts::TAU;

use core_linalg::trace::{Expr, dot};

use crate::error::attempt;
use crate::local::frame::lifetime;
use crate::local::modes::eigenvalues;
use crate::{Error, Linearization, Problem};

/// A first plan lasts this many of the regulator's slowest time constant.
const TIME_CONSTANTS: f64 = 5.0;
/// A mode this much slower than the fastest does not set that length. It may come from rounding in
/// the cost's weights, and so long a first mesh would step over all the other modes.
const NEGLIGIBLE_RATE: f64 = 1e-6;
/// A first plan has at least and at most so many steps, in discrete or sampled time.
const STEPS: [f64; 2] = [16.0, 128.0];

/// The numbers that describe a tail: the cost at rest, the state there, the costate, and the
/// curvature's lower triangle.
pub fn numbers(states: usize) -> usize {
    1 + 2 * states + states * (states + 1) / 2
}

/// The regulator's cost from `x`.
pub fn cost(problem: &Problem, x: &[Expr], numbers: &[Expr]) -> Expr {
    let n = x.len();
    let (rest, costate, mut curvature) =
        (&numbers[1..], &numbers[1 + n..][..n], &numbers[1 + 2 * n..]);
    // An angle's offset and half its square, as smooth functions that repeat.
    let offset = |i: usize| match (x[i] - rest[i], problem.periods()[i].map(|period| period / TAU))
    {
        (offset, None) => (offset, 0.5 * offset * offset),
        (offset, Some(radian)) => (
            radian * (offset / radian).sin(),
            2.0 * (radian * (0.5 * offset / radian).sin()).powi(2),
        ),
    };
    let (offsets, squares): (Vec<_>, Vec<_>) = (0..n).map(offset).unzip();
    let mut cost = numbers[0] + dot(costate, &offsets);
    for i in 0..n {
        cost += offsets[i] * dot(&curvature[..i], &offsets[..i]) + curvature[i] * squares[i];
        curvature = &curvature[i + 1..];
    }
    cost
}

/// The tail of a problem at some parameters. Without a regulator it costs nothing.
#[derive(Clone, Debug, Default)]
pub struct Tail {
    pub parameters: Vec<f64>,
    pub numbers: Vec<f64>,
    pub regulator: Option<Linearization>,
    /// The running cost at rest, if nothing discounts it. Only the cost beyond it has a finite sum.
    pub resting_rate: f64,
    /// The length of a first plan.
    pub span: f64,
}

impl Tail {
    pub fn new(problem: &Problem, parameters: &[f64]) -> Result<Self, Error> {
        let (n, clock, rate) = (problem.states(), problem.clock(), problem.discount_rate());
        let found = problem.at_parameters(parameters).and_then(|at| at.linearization().cloned());
        let regulator = attempt(found)?.filter(|_| !problem.is_time_dependent());
        let (mut numbers, mut decay) = (vec![0.0; self::numbers(n)], rate);
        if let Some(at) = &regulator {
            let at_rest = at.cost_rate * lifetime(problem);
            let curvature = (0..n).flat_map(|i| (0..=i).map(move |j| at.curvature[(i, j)]));
            numbers = [&[at_rest], &at.state[..], &at.costate].concat();
            numbers.extend(curvature);
            let poles = eigenvalues(at.generator.as_ref()).unwrap_or_default();
            let decays = poles.iter().map(|pole| match clock.period() {
                None => -pole.re,
                Some(period) => -(1.0 + period * pole).norm().ln() / period,
            });
            let fastest = decays.clone().filter(|decay| decay.is_finite()).fold(0.0, f64::max);
            let significant =
                decays.filter(|decay| 0.5 * rate + decay >= NEGLIGIBLE_RATE * fastest);
            decay = 0.5 * rate + significant.reduce(f64::min).unwrap_or(0.0);
        }
        let span = if decay > 0.0 { TIME_CONSTANTS / decay } else { 1.0 };
        let span = clock
            .period()
            .map_or(span, |period| period * (span / period).ceil().clamp(STEPS[0], STEPS[1]));
        let resting_rate =
            regulator.as_ref().filter(|_| rate == 0.0).map_or(0.0, |at| at.cost_rate);
        Ok(Self { parameters: parameters.into(), numbers, regulator, resting_rate, span })
    }

    /// The part of the regulator's cost from `x` that is of second order, which bounds its error.
    pub fn error_bound(&self, problem: &Problem, x: &[f64]) -> Option<f64> {
        let at = self.regulator.as_ref()?;
        let offset = |i: usize| {
            let offset = x[i] - at.state[i];
            problem.periods()[i]
                .map_or(offset, |period| offset - period * (offset / period).round())
        };
        let row = |i: usize| {
            offset(i) * (0..x.len()).map(|j| at.curvature[(i, j)] * offset(j)).sum::<f64>()
        };
        Some(0.5 * (0..x.len()).map(row).sum::<f64>().abs())
    }
}
