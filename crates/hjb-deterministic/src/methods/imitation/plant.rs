//! The problem in equal time steps, which planning, simulation and the look-ahead all use.

use core_linalg::dynamics::Scheme;
use core_linalg::trace::{Expr, Function};

use crate::local::limits::{Limit, Limits};
use crate::problem::{Instant, Traced};
use crate::{Clock, Error, Horizon, Problem, batch};

/// The random points at which the sizes of things are measured.
const PROBES: usize = 64;

/// The error that a step of a flow may have, in the region's scales.
const STEP_ERROR: f64 = 3e-4;

/// The most Runge-Kutta steps in one step. A stiffer flow needs shorter steps.
const MOST_SUBSTEPS: usize = 16;

/// The median size of each output of `function(x, u, t, p)` in the region.
fn typical(problem: &Problem, body: impl FnOnce(Instant) -> Vec<Expr>) -> Result<Vec<f64>, Error> {
    let sizes = [problem.states(), problem.controls(), problem.parameters()];
    let values = problem.probes(PROBES).values(&Instant::trace(sizes, body)?);
    let median = |line: &[f64]| quantile(line.iter().map(|v| v.abs()), 0.5);
    Ok(values.chunks_exact(PROBES).map(median).collect())
}

/// The value that this share of `values` do not exceed. NaN counts as large.
pub fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut sorted: Vec<f64> = values.map(|v| if v.is_nan() { f64::INFINITY } else { v }).collect();
    sorted.sort_by(f64::total_cmp);
    sorted.get((share * sorted.len() as f64) as usize).copied().unwrap_or(f64::INFINITY)
}

/// `size`, unless it is zero or not finite.
pub fn unit_or(size: f64, otherwise: f64) -> f64 {
    if size.is_normal() { size } else { otherwise }
}

/// `count` random parameters.
pub fn parameters(problem: &Problem, count: usize, seed: u64) -> Vec<Vec<f64>> {
    let all = problem.parameter_region().map_or(vec![], |range| range.sample(count, seed));
    (0..count).map(|s| batch::sample(&all, count, s).collect()).collect()
}

/// The end of a fixed horizon.
pub fn last_time(problem: &Problem) -> Option<f64> {
    match problem.horizon() {
        Horizon::Fixed(end) => Some(end),
        _ => None,
    }
}

/// About how long a flow takes to cross its region.
pub fn crossing_time(problem: &Problem) -> f64 {
    let scales = problem.scales();
    let squares =
        scales.speeds.iter().zip(&scales.states).map(|(speed, scale)| (speed / scale).powi(2));
    unit_or((squares.sum::<f64>() / problem.states() as f64).sqrt().recip(), 1.0)
}

/// Whether each state affects the costs or the limits, directly or through other states.
fn relevant_states(problem: &Problem, traced: &Traced) -> Vec<bool> {
    let (n, (low, high)) = (problem.states(), problem.state_bounds());
    let reads = traced.running.dependencies(0);
    let mut found: Vec<usize> =
        (0..n).filter(|&i| low[i].is_finite() || high[i].is_finite()).collect();
    found.extend(reads[n..].iter().chain(&traced.terminal.dependencies(0)).flatten());
    let mut relevant = vec![false; n];
    while let Some(i) = found.pop() {
        if !std::mem::replace(&mut relevant[i], true) {
            found.extend(&reads[i]);
        }
    }
    relevant
}

/// A problem without its noise, whose control is held over equal steps.
pub struct Plant<'a> {
    pub problem: &'a Problem,
    pub traced: &'a Traced,
    /// The time that a step takes.
    pub period: f64,
    /// The discount over a step.
    pub discount: f64,
    pub relevant: Vec<bool>,
    /// The typical cost of a step.
    pub cost_scale: f64,
    stage: Function,
    limits: Option<Limits>,
}

/// What a step leads to.
pub struct Step {
    pub next: Vec<Expr>,
    pub cost: Expr,
    /// Values of order one that must not be positive.
    pub limits: Vec<Expr>,
}

impl<'a> Plant<'a> {
    /// There is none if the flow is too stiff for steps of this length.
    pub fn new(
        problem: &'a Problem,
        traced: &'a Traced,
        period: f64,
    ) -> Result<Option<Self>, Error> {
        let (n, quiet) = (problem.states(), vec![Expr::from(0.0); problem.sources()]);
        let take = |stage: &Function, at: Instant| {
            stage.call(&[at.x, at.u, &[at.t], at.p, &quiet, &[period.into()]])
        };
        let (mut substeps, mut stage) = (1, problem.stage(Scheme::Rk4, 1)?);
        while problem.clock() != Clock::Discrete {
            let finer = problem.stage(Scheme::Rk4, 2 * substeps)?;
            let error = typical(problem, |at| {
                let pairs = take(&stage, at).into_iter().zip(take(&finer, at));
                let errors = pairs
                    .zip(&problem.scales().states)
                    .map(|((a, b), scale)| (a - b).abs() / scale);
                vec![errors.fold(0.0.into(), Expr::max)]
            })?;
            if error[0] <= STEP_ERROR {
                break;
            } else if substeps == MOST_SUBSTEPS {
                return Ok(None);
            }
            (substeps, stage) = (2 * substeps, finer);
        }
        let cost = typical(problem, |at| vec![take(&stage, at)[n]])?[0];
        Ok(Some(Self {
            problem,
            traced,
            period,
            discount: (-problem.discount_rate() * period).exp(),
            relevant: relevant_states(problem, traced),
            cost_scale: unit_or(cost, 1.0),
            stage,
            limits: Limits::new(problem)?,
        }))
    }

    /// The numbers of states, controls and parameters.
    pub fn sizes(&self) -> [usize; 3] {
        [self.problem.states(), self.problem.controls(), self.problem.parameters()]
    }

    /// The arithmetic of one step.
    pub fn operations(&self) -> usize {
        self.stage.operations()
    }

    /// The number of steps to a fixed horizon.
    pub fn steps(&self) -> Option<usize> {
        last_time(self.problem).map(|end| (end / self.period).round() as usize)
    }

    /// The next state, the cost and the constraints, for a step of this length.
    fn stage(&self, at: Instant, length: Expr) -> Vec<Expr> {
        let quiet = vec![Expr::from(0.0); self.problem.sources()];
        self.stage.call(&[at.x, at.u, &[at.t], at.p, &quiet, &[length]])
    }

    /// The limits that the control at `at` must keep: those that read it, and those on the state
    /// `next` that it reaches after `length`.
    pub fn limits(&self, at: Instant, next: &[Expr], length: Expr) -> Vec<Expr> {
        let Some(Limits { function, each }) = &self.limits else { return Vec::new() };
        let [now, then] =
            [at, Instant { x: next, t: at.t + length, ..at }].map(|at| at.call(function));
        let scaled = |(k, limit): (usize, &Limit)| {
            let value = if limit.reads_control { now[k] } else { then[k] };
            value / limit.scale
        };
        each.iter().enumerate().map(scaled).collect()
    }

    /// One step from `at`, which stops at the horizon. Beyond that nothing is a breach.
    pub fn step(&self, at: Instant) -> Step {
        self.step_for(at, self.period)
    }

    /// The cost of a step, as a function of `(x, u, t, p)`.
    pub fn step_cost(&self) -> Result<Function, Error> {
        Ok(Instant::trace(self.sizes(), |at| [self.step(at).cost])?)
    }

    /// How often a law acts in a step. A law for continuous time has a higher gain than plans with
    /// held controls, and could be unstable if it were held as long.
    pub fn pace(&self) -> usize {
        if self.problem.clock() == Clock::Continuous { 2 } else { 1 }
    }

    /// The time for which a law's control is held.
    pub fn hold(&self) -> f64 {
        self.period / self.pace() as f64
    }

    /// As [`Self::step`], for a step that takes this long.
    pub fn step_for(&self, at: Instant, period: f64) -> Step {
        let (n, end) = (self.problem.states(), last_time(self.problem));
        let length = end.map_or(period.into(), |end| (end - at.t).clamp(0.0, period));
        let mut next = self.stage(at, length);
        let cost = next.split_off(n)[0];
        let mut limits = self.limits(at, &next, length);
        if let Some(end) = end {
            let (is_last, finals) =
                ((end - at.t).lt(1.001 * period), self.traced.terminal.call(&[&next, at.p]));
            for (&miss, &scale) in finals[1..].iter().zip(&self.problem.scales().finals) {
                limits.push(is_last.select(miss.abs() / scale, -1.0));
            }
            let is_running = length.gt(1e-6 * self.period);
            limits.iter_mut().for_each(|limit| *limit = is_running.select(*limit, -1.0));
        }
        Step { next, cost, limits }
    }

    /// Whether there is anything to keep but the bounds on the controls.
    pub fn has_limits(&self) -> bool {
        self.limits.is_some() || self.problem.final_constraints() > 0
    }

    /// The problem in discrete time. An endless one is given `steps`.
    pub fn discrete(&self, steps: usize) -> Result<Problem, Error> {
        let (problem, n, terminal) = (self.problem, self.problem.states(), &self.traced.terminal);
        let stage =
            |at: Instant| self.stage(Instant { t: at.t * self.period, ..at }, self.period.into());
        let (controls, states) = (problem.control_bounds(), problem.state_bounds());
        let mut builder = Problem::builder(problem.region().clone(), problem.controls())
            .clock(Clock::Discrete)
            .horizon(Horizon::Fixed(self.steps().unwrap_or(steps) as f64))
            .discount(self.discount)
            .control_bounds(controls.0, controls.1)
            .state_bounds(states.0, states.1)
            .equilibrium_control(problem.reference_control());
        if let Some(range) = problem.parameter_region() {
            builder = builder.parameters(range.clone());
        }
        for (i, period) in problem.periods().iter().enumerate() {
            builder = period.iter().fold(builder, |builder, &period| builder.periodic(i, period));
        }
        builder
            .constraints(|at| stage(at).split_off(n + 1))
            .final_cost(|x, p| terminal.call(&[x, p])[0])
            .final_constraints(|x, p| terminal.call(&[x, p]).split_off(1))
            .trace_at(|at| stage(at)[..n].to_vec(), |at| stage(at)[n])
    }

    /// `a - b` in state `i`, the short way round.
    pub fn difference(&self, i: usize, a: f64, b: f64) -> f64 {
        self.problem.periods()[i]
            .map_or(a - b, |period| a - b - period * ((a - b) / period).round())
    }

    /// The square of the distance between two states, in these units.
    pub fn distance(&self, a: &[f64], b: &[f64], units: &[f64]) -> f64 {
        let relevant = (0..units.len()).filter(|&i| self.relevant[i]);
        relevant.map(|i| (self.difference(i, a[i], b[i]) / units[i]).powi(2)).sum()
    }

    /// Smooth coordinates of `x - origin` in state `i`. An angle has two, of which the second is
    /// small beside the origin.
    pub fn offset(&self, i: usize, x: &[Expr], origin: &[Expr]) -> (Expr, Option<Expr>) {
        let Some(period) = self.problem.periods()[i] else { return (x[i] - origin[i], None) };
        let radius = period / std::f64::consts::TAU;
        let (sin, cos) = ((x[i] - origin[i]) / radius).sin_cos();
        (radius * sin, Some(radius * (1.0 - cos)))
    }

    /// The parameters, centred and of order one.
    pub fn scaled_parameters(&self, p: &[Expr]) -> Vec<Expr> {
        let Some(range) = self.problem.parameter_region() else { return Vec::new() };
        let all = p.iter().zip(range.center()).zip(range.scales());
        all.map(|((&p, center), scale)| (p - center) / scale).collect()
    }
}
