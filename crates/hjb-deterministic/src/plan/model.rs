//! A problem's functions and sizes, as a plan needs them.

use core_linalg::random::Stream;
use core_linalg::trace::{Expr, Function, TraceError, gradient, jacobian};

use super::interior::Unit;
use super::kinks::{Kinked, Samples};
use crate::problem::Probes;
use crate::{Error, Problem};

/// The points at which kinks are sized up.
const SAMPLES: usize = 64;

#[derive(Debug)]
pub struct Model {
    pub problem: Problem,
    /// From `(x, u, t, p)` to the dynamics and the constraints.
    pub motion: Kinked,
    pub cost: Kinked,
    /// From `(t, p)` to the outputs that change with time, if any do, at a typical `x` and `u`.
    pub timed: Option<Function>,
    /// Whether each constraint reads a control.
    pub is_mixed: Vec<bool>,
    /// The states' units, and then the controls'.
    pub units: Vec<Unit>,
    /// Batches of typical `x`, `u`, `t` and `p`.
    samples: [Vec<f64>; 4],
}

/// The outputs of `function` that `pick` keeps.
pub fn part(function: &Function, pick: impl Fn(usize) -> bool) -> Result<Function, TraceError> {
    Function::try_trace(function.arguments(), |arguments| {
        let outputs = function.call(arguments).into_iter().enumerate();
        Ok(outputs.filter(|output| pick(output.0)).map(|output| output.1).collect::<Vec<Expr>>())
    })
}

impl Model {
    pub fn new(problem: &Problem) -> Result<Self, Error> {
        problem.refuse_regimes_and_stopping("plan")?;
        let (running, n) = (&problem.require_traced("plan")?.running, problem.states());
        let (units, samples);
        units = self::units(problem);
        samples = self::samples(problem, &units);
        let arguments = samples.each_ref().map(Vec::as_slice);
        let at = Samples { count: SAMPLES, arguments: &arguments, variables: 2 };
        let constraints = part(running, |output| output > n)?;
        let reads_time = running.dependencies(2);
        let timed = part(running, |output| !reads_time[output].is_empty())?;
        let timed = Function::trace([1, problem.parameters()], |[t, p]| {
            let [x, u] = [0, 1].map(|i| {
                samples[i]
                    .iter()
                    .step_by(SAMPLES)
                    .map(|&value| Expr::from(value))
                    .collect::<Vec<_>>()
            });
            timed.call(&[&x, &u, t, p])
        })?;
        Ok(Self {
            problem: problem.clone(),
            timed: (timed.outputs() > 0).then_some(timed),
            motion: Kinked::new(part(running, |output| output != n)?, &at)?,
            cost: Kinked::new(part(running, |output| output == n)?, &at)?.with_slacks(&at)?,
            is_mixed: constraints.dependencies(1).iter().map(|read| !read.is_empty()).collect(),
            units,
            samples,
        })
    }

    /// The cost and the constraints of a function of `(x, p)`.
    pub fn ending(&self, terminal: &Function) -> Result<[Kinked; 2], TraceError> {
        let arguments = [&self.samples[0][..], &self.samples[3]];
        let at = Samples { count: SAMPLES, arguments: &arguments, variables: 1 };
        let cost = Kinked::new(part(terminal, |output| output == 0)?, &at)?.with_slacks(&at)?;
        Ok([cost, Kinked::new(part(terminal, |output| output > 0)?, &at)?])
    }
}

/// From `(x, p)` to the gradients of the conditions that a good last state meets, and their values.
pub fn aim([cost, constraints]: &[Kinked; 2]) -> Result<Function, TraceError> {
    Function::try_trace(cost.exact.arguments(), |at| {
        let conditions =
            [gradient(cost.exact.call(at)[0], at[0]), constraints.exact.call(at)].concat();
        Ok([jacobian(&conditions, at[0]), conditions].concat())
    })
}

fn units(problem: &Problem) -> Vec<Unit> {
    let (region, controls) = (problem.region(), problem.control_ranges());
    let is_wide = |i: usize| region.high()[i] > region.low()[i];
    let states = problem.scales().states.iter().copied().enumerate();
    let states =
        states.map(|(i, size)| if is_wide(i) { Unit::Stated(size) } else { Unit::Guessed(size) });
    // A control's scale is measured against the region's width, so a point gives it none.
    let is_measured = (0..problem.states()).any(is_wide);
    let controls = (0..problem.controls()).map(|j| match controls.high[j] - controls.low[j] {
        _ if is_measured => Unit::Stated(controls.scales[j]),
        range if range.is_normal() => Unit::Guessed(0.5 * range),
        _ => Unit::Guessed(controls.scales[j].max(controls.reference[j].abs())),
    });
    states.chain(controls).collect()
}

/// The problem's probes, spread over the units even where the region is one point.
fn samples(problem: &Problem, units: &[Unit]) -> [Vec<f64>; 4] {
    let mut stream = Stream::new(0, 0);
    let mut around = |centers: &[f64], units: &[Unit], (low, high): (&[f64], &[f64])| {
        let mut draw = |i: usize| {
            (centers[i] + units[i].size() * stream.between(-1.0, 1.0)).clamp(low[i], high[i])
        };
        (0..centers.len() * SAMPLES).map(|at| draw(at / SAMPLES)).collect()
    };
    let x = around(&problem.region().center(), units, problem.state_bounds());
    let u =
        around(problem.reference_control(), &units[problem.states()..], problem.control_bounds());
    let Probes { t, p, .. } = problem.probes(SAMPLES);
    [x, u, t, p]
}
