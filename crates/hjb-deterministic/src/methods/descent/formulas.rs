//! The traced functions around the networks: their features, the meaning of their outputs, and a
//! step of the plant, each with its derivative.

use std::f64::consts::TAU;
use std::iter::zip;

use core_linalg::dynamics::Scheme;
use core_linalg::trace::{self, Expr, Function};

use super::settings::SETTINGS;
use super::units::{Unit, Units};
use crate::law::Formulas;
use crate::law::learned::Perceptron;
use crate::local::limits::{Limits, guard};
use crate::{Clock, Error, Horizon, Instant, Problem, Traced};

/// How the networks' inputs and outputs relate to the problem.
pub struct Encoding<'a> {
    pub problem: &'a Problem,
    traced: &'a Traced,
    guard: Function,
    pub units: &'a Units,
    pub end: Option<f64>,
}

/// The state, the time and the parameters.
type At<'a> = [&'a [Expr]; 3];

impl Encoding<'_> {
    fn maps(&self) -> usize {
        if self.end.is_some() { SETTINGS.maps } else { 1 }
    }

    /// The costs and the parameters, as extra features. The costs reveal the directions in which
    /// the value curves, which a narrow network would not find among a hundred states.
    fn extras(&self, [x, t, p]: At) -> Vec<Expr> {
        let u: Vec<Expr> = self.problem.reference_control().iter().map(|&u| u.into()).collect();
        let running = Instant { x, u: &u, t: t[0], p }.call(&self.traced.running)[x.len()];
        [&[running, self.traced.terminal.call(&[x, p])[0]], p].concat()
    }

    fn features(&self, at @ [x, t, _]: At) -> Vec<Expr> {
        let mut features = Vec::new();
        for ((&x, unit), period) in zip(zip(x, &self.units.states), self.problem.periods()) {
            match period {
                Some(period) => features.extend(<[_; 2]>::from((x * (TAU / period)).sin_cos())),
                None => features.push(unit.of(x)),
            }
        }
        for (extra, unit) in zip(self.extras(at), &self.units.extras) {
            let extra = extra.abs().lt(f64::INFINITY).select(unit.of(extra).asinh(), 0.0);
            features.extend(extra.as_constant().is_none().then_some(extra));
        }
        if let Some(end) = self.end {
            // A law changes fastest just before the end, however far off that is.
            let nearness = (1.0 + (end - t[0]) / self.units.time_constant).recip();
            features.extend([4.0 * t[0] / end - 2.0, 3.0 * nearness - 1.0]);
        }
        features
    }

    /// Sums the vectors in `outputs`, each times its gate, which follow them. The outputs are
    /// partly linear in the features, so this gives a gain that can vary with the time and the
    /// state.
    fn blend(&self, t: Expr, outputs: &[Expr]) -> Vec<Expr> {
        let size = outputs.len() / self.maps() - 1;
        let (maps, gates) = outputs.split_at(self.maps() * size);
        let phase = self.end.map_or(0.0.into(), |end| t * (0.5 * TAU / end));
        let gates: Vec<Expr> =
            gates.iter().enumerate().map(|(k, &gate)| (k as f64 * phase).cos() + gate).collect();
        (0..size)
            .map(|i| zip(maps.chunks(size), &gates).map(|(map, &g)| map[i] * g).sum())
            .collect()
    }

    fn control(&self, [x, t, p]: At, outputs: &[Expr]) -> Vec<Expr> {
        let (low, high) = self.problem.control_bounds();
        let within = |(j, level): (usize, Expr)| {
            let Unit { middle, spread } = self.units.controls[j];
            let width = SETTINGS.rounding * spread.min(high[j] - low[j]);
            if width == 0.0 {
                return low[j].into();
            }
            let u = middle.clamp(low[j], high[j]) + spread * level;
            let beyond = |bound: f64, sign: f64| match bound.is_finite() {
                true => sign * width * (sign * (u - bound) / width).softplus(),
                false => 0.0.into(),
            };
            u - beyond(low[j], -1.0) - beyond(high[j], 1.0)
        };
        let u: Vec<Expr> = self.blend(t[0], outputs).into_iter().enumerate().map(within).collect();
        self.guard.call(&[x, &u, t, p])
    }

    /// The gradient and then the value, from the critic's outputs. The trapezoid rule on the
    /// gradient is exact for a quadratic value, so the value's own output learns only the
    /// remainder.
    fn estimate(&self, [x, t, _]: At, outputs: &[Expr]) -> Vec<Expr> {
        let (own, outputs) = (outputs[0], &outputs[1..]);
        let Units { states, costates, value, .. } = self.units;
        let mut all: Vec<Expr> =
            zip(self.blend(t[0], outputs), costates).map(|(level, unit)| unit.at(level)).collect();
        let rises = (0..x.len()).filter(|&i| self.problem.periods()[i].is_none());
        let rises = rises.map(|i| 0.5 * (x[i] - states[i].middle) * (all[i] + costates[i].middle));
        all.push(value.at(own) + rises.sum::<Expr>());
        all
    }

    /// The final cost's gradient, and that cost.
    fn ending(&self, x: &[Expr], p: &[Expr]) -> Vec<Expr> {
        let cost = self.traced.terminal.call(&[x, p])[0];
        [trace::gradient(cost, x), vec![cost]].concat()
    }
}

/// The traced parts of training. Each takes the state, the time and the parameters first.
pub struct Steps<'a> {
    pub encoding: Encoding<'a>,
    /// The numbers of the actor's outputs, and of the critic's.
    pub outputs: [usize; 2],
    /// See [`Encoding::extras`].
    pub extras: Function,
    pub features: Function,
    /// From a gradient in the features to that in the state.
    pub features_vjp: Function,
    /// From the critic's outputs to the gradient and the value.
    pub estimate: Function,
    /// From the critic's outputs, and scaled errors in the gradient and the value, to the gradient
    /// of half the squared errors in those outputs.
    pub critic_gradient: Function,
    /// The final cost's gradient, and that cost.
    pub ending: Function,
    /// From `(the step's length, draws, the actor's outputs, the critic's gradient)` to `[next
    /// state, cost, control, drift, kick]`. The kick's effect on the value has mean zero, and is
    /// subtracted from the cost as a control variate.
    pub advance: Function,
    /// From those and the next state's gradient and value, to the present gradient and value, and
    /// then the gradient in the actor's outputs. The gradient in the state holds those outputs
    /// fixed.
    pub backward: Function,
}

impl<'a> Steps<'a> {
    pub fn new(problem: &'a Problem, units: &'a Units) -> Result<Self, Error> {
        let end = if let Horizon::Fixed(end) = problem.horizon() { Some(end) } else { None };
        let (traced, guard) = (problem.require_traced("descent")?, guard(problem, units.step)?);
        let encoding = Encoding { problem, traced, guard, units, end };
        let [n, m, q, sources] =
            [problem.states(), problem.controls(), problem.parameters(), problem.sources()];
        let outputs @ [acts, appraises] =
            [encoding.maps() * (m + 1), encoding.maps() * (n + 1) + 1];
        let features = Function::trace([n, 1, q], |at| encoding.features(at))?;

        // A step needs substeps only if it is a sample time that is long for the dynamics.
        let substeps = (units.step / units.time_constant).ceil().min(SETTINGS.steps[0]);
        let (stage, limits) =
            (problem.stage(Scheme::Heun, substeps as usize)?, Limits::new(problem)?);
        let discount = |length: &[Expr]| (-problem.discount_rate() * length[0]).exp();
        let sizes = [n, 1, q, 1, sources, acts, n];
        let advance = Function::trace(sizes, |[x, t, p, length, draws, outputs, slope]| {
            let u = encoding.control([x, t, p], outputs);
            let [noisy, calm] = [draws, &vec![0.0.into(); sources]]
                .map(|draws| stage.call(&[x, &u, t, p, draws, length]));
            let change = |to: &[Expr], from: &[Expr]| (0..n).map(|i| to[i] - from[i]).collect();
            let (drift, kick): (Vec<_>, Vec<_>) = (change(&calm, x), change(&noisy, &calm));
            let mut cost = noisy[n];
            if problem.clock() != Clock::Discrete {
                cost -= discount(length) * trace::dot(slope, &kick);
            }
            for Limits { function, each } in limits.iter() {
                let now = Instant { x, u: &u, t: t[0], p };
                let later = Instant { x: &noisy[..n], t: t[0] + length[0], ..now }.call(function);
                for ((limit, now), later) in zip(zip(each, now.call(function)), later) {
                    let breach = if limit.reads_control { now } else { later } / limit.scale;
                    cost += SETTINGS.penalty * units.value.spread * breach.max(0.0).powi(2);
                }
            }
            [&noisy[..n], &[cost], &u, &drift, &kick].concat()
        })?;
        let backward = Function::trace([n, 1, q, 1, sources, acts, n, n + 1], |all| {
            let ([x, _, _, length, _, outputs, _, later], step) = (all, advance.call(&all[..7]));
            let rise = step[n] + discount(length) * trace::dot(&later[..n], &step[..n]);
            let mut back = trace::gradient(rise, &[x, outputs].concat());
            back.insert(n, step[n] + discount(length) * later[n]);
            back
        })?;
        let critic_gradient =
            Function::trace([n, 1, q, appraises, n + 1], |[_, t, _, outputs, errors]| {
                let levels = encoding.blend(t[0], &outputs[1..]);
                // The value's error gets more weight, or the gradient's many outputs would swamp
                // it.
                let own = errors[n] * (n as f64).powf(0.25);
                [vec![own], trace::vjp(&levels, &errors[..n], &outputs[1..])].concat()
            })?;
        Ok(Self {
            extras: Function::trace([n, 1, q], |at| encoding.extras(at))?,
            features_vjp: Function::trace([n, 1, q, features.outputs()], |[x, t, p, pull]| {
                trace::vjp(&features.call(&[x, t, p]), pull, x)
            })?,
            estimate: Function::trace([n, 1, q, appraises], |[x, t, p, outputs]| {
                encoding.estimate([x, t, p], outputs)
            })?,
            ending: Function::trace([n, 1, q], |[x, _, p]| encoding.ending(x, p))?,
            encoding,
            outputs,
            features,
            critic_gradient,
            advance,
            backward,
        })
    }

    /// The law of trained networks.
    pub fn law(&self, actor: &Perceptron, critic: &Perceptron) -> Result<Formulas, Error> {
        let (encoding, problem) = (&self.encoding, self.encoding.problem);
        let sizes @ [n, ..] = [problem.states(), 1, problem.parameters()];
        let read = |network: &Perceptron, [x, t, p]: At| {
            let turned = |((&x, period), center): ((&Expr, &Option<f64>), f64)| {
                period.map_or(x, |period| x - period * ((x - center) / period).round())
            };
            let x = zip(zip(x, problem.periods()), problem.region().center()).map(turned);
            network.call(&encoding.features([&x.collect::<Vec<_>>(), t, p]))
        };
        let estimate = Function::trace(sizes, |at @ [x, t, p]| {
            let learned = encoding.estimate(at, &read(critic, at));
            let is_over = encoding.end.map_or(0.0.into(), |end| t[0].ge(end));
            zip(encoding.ending(x, p), learned).map(move |(last, own)| is_over.select(last, own))
        })?;
        Ok(Formulas {
            control: Function::trace(sizes, |at| encoding.control(at, &read(actor, at)))?,
            gradient: Function::trace(sizes, |at| estimate.call(&at).into_iter().take(n))?,
            value: Function::trace(sizes, |at| [estimate.call(&at)[n]])?,
            last_time: encoding.end,
        })
    }
}
