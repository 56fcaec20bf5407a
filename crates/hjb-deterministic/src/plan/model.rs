//! A problem's functions and sizes, as a plan needs them.

use core_linalg::random::Stream;
use core_linalg::trace::{Expr, Function, TraceError, Workspace, gradient, jacobian};

use super::interior::Unit;
use super::jumps::{self, Timetable};
use super::kinks::{Kinked, Samples, part};
use crate::problem::Probes;
use crate::{Clock, Error, Horizon, Problem};

/// The number of points at which the kinks' sizes are measured.
const SAMPLES: usize = 64;

#[derive(Debug)]
pub struct Model {
    pub problem: Problem,
    /// From `(x, u, t, p)` to the dynamics and the constraints. The ramps' width follows the time.
    pub motion: Kinked,
    pub cost: Kinked,
    /// From the same to the place on each ramp.
    pub ramps: Function,
    pub timetable: Option<Timetable>,
    /// From the same and the states' units to the [pace](Self::pace), in continuous time.
    pace: Option<Function>,
    /// Whether each constraint reads a control.
    pub is_mixed: Vec<bool>,
    /// The states' units, and then the controls'.
    pub units: Vec<Unit>,
    /// Batches of typical `x`, `u`, `t` and `p`.
    samples: [Vec<f64>; 4],
}

impl Model {
    pub fn new(problem: &Problem) -> Result<Self, Error> {
        problem.refuse_regimes_and_stopping("plan")?;
        let (stated, n) = (&problem.require_traced("plan")?.running, problem.states());
        let sizes = [n, problem.controls(), 2, problem.parameters()];
        let exact = Function::trace(sizes, |[x, u, t, p]| stated.call(&[x, u, &t[..1], p]))?;
        let (clock, units) = (problem.clock(), self::units(problem));
        let samples = self::samples(problem, &units);
        let arguments = samples.each_ref().map(Vec::as_slice);
        let at = Samples { count: SAMPLES, arguments: &arguments, variables: 2 };
        // Outputs that are read only at samples need no ramps: all in discrete time, and the
        // constraints in sampled time.
        let (ramped, is_free) = match clock {
            Clock::Discrete => (0, false),
            Clock::Sampled(_) => (n + 1, false),
            Clock::Continuous => {
                (exact.outputs(), matches!(problem.horizon(), Horizon::Free { .. }))
            }
        };
        let [running, ramps] = jumps::with_ramps(&exact, ramped, is_free, &at)?;
        let constraints = part(&exact, |output| output > n)?;
        Ok(Self {
            problem: problem.clone(),
            ramps,
            timetable: Timetable::new(&part(&exact, |output| output < ramped)?)?,
            pace: (clock == Clock::Continuous).then(|| pace(&exact)).transpose()?,
            motion: Kinked::new(part(&running, |output| output != n)?, &at)?,
            cost: Kinked::new(part(&running, |output| output == n)?, &at)?.with_slacks(&at)?,
            is_mixed: constraints.dependencies(1).iter().map(|read| !read.is_empty()).collect(),
            units,
            samples,
        })
    }

    /// About the fastest rate at which the optimal closed loop moves near a state and a control. It
    /// errs on the high side.
    pub fn pace(
        &self,
        workspace: &mut Workspace,
        [x, u]: [&[f64]; 2],
        time: f64,
        p: &[f64],
        units: &[f64],
    ) -> f64 {
        let mut out = [0.0];
        self.pace
            .iter()
            .for_each(|pace| pace.eval(workspace, &[x, u, &[time, 0.0], p, units], &mut out));
        if out[0].is_finite() { out[0] } else { 0.0 }
    }

    /// The cost and the constraints of a function of `(x, p)`.
    pub fn ending(&self, terminal: &Function) -> Result<[Kinked; 2], TraceError> {
        let arguments = [&self.samples[0][..], &self.samples[3]];
        let at = Samples { count: SAMPLES, arguments: &arguments, variables: 1 };
        let cost = Kinked::new(part(terminal, |output| output == 0)?, &at)?.with_slacks(&at)?;
        Ok([cost, Kinked::new(part(terminal, |output| output > 0)?, &at)?])
    }
}

/// The plant's own fastest rate, plus an estimate of the rate that optimal feedback adds.
fn pace(running: &Function) -> Result<Function, TraceError> {
    let (n, sizes) = (running.arguments()[0], running.arguments());
    Function::try_trace(&[sizes, &[n]].concat(), |at| {
        let (outputs, z, units) = (running.call(&at[..4]), at[..2].concat(), at[4]);
        let (slopes, curvatures) =
            (jacobian(&outputs[..n], &z), jacobian(&gradient(outputs[n], &z), &z));
        let most = |term: &dyn Fn(usize) -> Expr| (0..n).map(term).fold(0.0.into(), Expr::max);
        let (slope, curvature) = (
            |i: usize, j: usize| slopes[i * z.len() + j].abs(),
            |j: usize| curvatures[j * z.len() + j].abs(),
        );
        // The fourth root of the fourth power of the Jacobian estimates its spectral radius,
        // whatever the units.
        let times = |sizes: Vec<Expr>, _| {
            (0..n).map(|i| (0..n).map(|j| slope(i, j) * sizes[j]).sum()).collect()
        };
        let grown = (0..4).fold(units.to_vec(), times);
        let own = most(&|i| grown[i] / units[i]).sqrt().sqrt();
        let authority = |j: usize| {
            curvature(j).select(most(&|i| slope(i, j) / units[i]).powi(2) / curvature(j), 0.0)
        };
        let state_weight = most(&|i| curvature(i) * units[i].powi(2));
        Ok(vec![own + (state_weight * (n..z.len()).map(authority).sum::<Expr>()).sqrt()])
    })
}

/// From `(x, p)` to the Jacobian and then the values of the conditions on an ideal last state: the
/// final cost is stationary, and the final constraints hold.
pub fn final_conditions([cost, constraints]: &[Kinked; 2]) -> Result<Function, TraceError> {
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
    // A control's scale is measured against the region's width, so a one-point region gives none.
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
    [x, u, [t, vec![0.0; SAMPLES]].concat(), p]
}
