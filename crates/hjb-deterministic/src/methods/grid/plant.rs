//! A problem as the grid reads it: its functions on batches, and its typical sizes.
//!
//! The functions take a *situation*: the state, then the time if they read it, then the parameters
//! of a regime.

use std::iter::zip;

use core_linalg::dense;
use core_linalg::trace::{self, Expr, Function, Workspace};
use faer::Mat;

use super::settings::SETTINGS;
use crate::local::frame::Frame;
use crate::local::guesses;
use crate::local::modes::eigenvalues;
use crate::{
    Clock, Error, Evaluator, Feature, Horizon, Instant, Linearization, Minimizer, Problem, batch,
};

/// The states from which typical sizes are judged.
const SAMPLES: usize = 64;

/// An equilibrium is free if its running cost is below this share of the typical one.
const FREE: f64 = 1e-9;

/// Equilibria within this share of the region's scales are the same one.
const SAME: f64 = 1e-4;

pub(super) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The regulator's value at a state, less that at its equilibrium.
pub(super) fn quadratic<const D: usize>(at: &Linearization, state: [f64; D]) -> f64 {
    let offset: [f64; D] = std::array::from_fn(|k| state[k] - at.state[k]);
    let pull = |k: usize| (0..D).map(|j| at.curvature[(k, j)] * offset[j]).sum::<f64>();
    (0..D).map(|k| offset[k] * (at.costate[k] + 0.5 * pull(k))).sum()
}

pub(super) struct Plant<'a> {
    pub problem: &'a Problem,
    /// Whether the best control follows from the state and the value's gradient alone.
    pub is_plain: bool,
    pub is_discrete: bool,
    pub is_noisy: bool,
    pub horizon: Option<f64>,
    /// The parameters of each regime. Most problems have one regime, with none.
    pub regimes: Vec<Vec<f64>>,
    /// From a situation and a control to the dynamics, the cost and, under noise, ½σσᵀ.
    model: Option<Function>,
    /// Its costate is the value's gradient, then the value's second derivatives if
    /// [`Self::needs_hessians`], and then in discrete time the state at which those were taken.
    pub minimizer: Minimizer,
    /// For each state, whether the control enters its dynamics, and its noise.
    pub steered: Vec<[bool; 2]>,
    /// The regulator at the equilibrium, or one that suits the region if that is flat.
    pub regulator: Option<Linearization>,
    /// The regulators of the other equilibria at which paths may come to rest.
    pub other_equilibria: Vec<Linearization>,
    /// The control that every node tries first: the one that holds the equilibrium, if it is known.
    pub usual_control: Vec<f64>,
    /// The problem's discount rate, or one that stands in for none.
    pub discount_rate: f64,
    /// The rates of the regulator's slowest and fastest modes, or that of crossing the region.
    pub slowest_rate: f64,
    pub fastest_rate: f64,
    pub typical_cost: f64,
    pub typical_value: f64,
}

/// One thread's working memory for a [`Plant`].
pub(super) struct Scratch<'a> {
    black_box: Evaluator<'a>,
    workspace: Workspace,
}

/// The time and the parameters in a situation.
fn instant<'a>(problem: &Problem, situation: &'a [Expr], u: &'a [Expr]) -> Instant<'a> {
    let (x, rest) = situation.split_at(problem.states());
    let (t, p) = rest.split_at(problem.is_time_dependent().into());
    Instant { x, u, t: t.first().copied().unwrap_or_default(), p }
}

fn model(problem: &Problem) -> Result<Option<Function>, Error> {
    let (Some(traced), n) = (problem.traced(), problem.states()) else { return Ok(None) };
    let size = n + usize::from(problem.is_time_dependent()) + problem.parameters();
    Ok(Some(Function::trace([size, problem.controls()], |[situation, u]| {
        let at = instant(problem, situation, u);
        let mut outputs = at.call(&traced.running);
        if let Some(diffusion) = &traced.diffusion {
            let noise = at.call(diffusion);
            let rows: Vec<_> = noise.chunks(problem.sources()).collect();
            outputs.extend((0..n * n).map(|k| 0.5 * trace::dot(rows[k / n], rows[k % n])));
        }
        outputs
    })?))
}

impl<'a> Plant<'a> {
    pub fn new(problem: &'a Problem) -> Result<Self, Error> {
        let (n, model) = (problem.states(), model(problem)?);
        let reads = model.as_ref().map(|model| model.dependencies(1));
        let is_steered = |output: usize| {
            reads
                .as_ref()
                .map_or(output < n, |reads| reads.get(output).is_some_and(|read| !read.is_empty()))
        };
        let rows = problem.parameter_region().and_then(|range| range.points());
        let regimes =
            rows.map(|rows| rows.row_iter().map(|row| row.iter().copied().collect()).collect());
        let is_plain =
            problem.features().iter().all(|each| matches!(each, Feature::Noise | Feature::Reward));
        // Noise that varies or a deadline leaves no equilibrium. With bounds there is one, but only
        // its control is of use.
        let has_rest =
            is_plain || (problem.sources() == 0 && problem.horizon() == Horizon::Endless);
        let regulator = if has_rest { regulator(problem, is_plain)? } else { None };
        let usual_control =
            regulator.as_ref().map_or(problem.reference_control(), |at| &at.control).into();
        let mut plant = Self {
            problem,
            is_plain,
            is_discrete: problem.clock() == Clock::Discrete,
            is_noisy: problem.sources() > 0,
            horizon: if let Horizon::Fixed(end) = problem.horizon() { Some(end) } else { None },
            regimes: regimes.unwrap_or_else(|| vec![Vec::new()]),
            steered: (0..n).map(|k| [k, n + 1 + k * n + k].map(is_steered)).collect(),
            minimizer: problem.minimizer().clone(),
            model,
            usual_control,
            regulator: regulator.filter(|_| is_plain),
            other_equilibria: Vec::new(),
            discount_rate: problem.discount_rate(),
            slowest_rate: 1.0,
            fastest_rate: 1.0,
            typical_cost: 1.0,
            typical_value: 1.0,
        };
        if let Some(model) = plant.model.as_ref().filter(|_| !is_plain) {
            let hamiltonian = plant.hamiltonian(model)?;
            let sample = |count| plant.situations(problem.region().sample(count, 0), 0.0, 0);
            plant.minimizer = Minimizer::of(&hamiltonian, problem.control_ranges(), &sample)?;
        }
        plant.measure()?;
        plant.other_equilibria = plant.find_other_equilibria()?;
        Ok(plant)
    }

    /// A coarse mesh can miss a narrow basin of attraction, and a fine one needs too many
    /// iterations to spread its value. So equilibria are found in advance, and every mesh lets
    /// paths end at them.
    fn find_other_equilibria(&self) -> Result<Vec<Linearization>, Error> {
        let problem = self.problem;
        if self.is_noisy || self.horizon.is_some() || problem.parameters() > 0 {
            return Ok(Vec::new());
        }
        let is_same = |a: &[f64], b: &[f64]| {
            zip(zip(a, b), &problem.scales().states)
                .all(|((a, b), scale)| (a - b).abs() < SAME * scale)
        };
        let mut other_equilibria = problem.regulators_from(&guesses::wells(problem), is_same)?;
        other_equilibria.retain(|at| {
            problem.equilibrium().is_none_or(|own| !is_same(own.0, &at.state))
                && !(self.is_undiscounted() && at.cost_rate.abs() > FREE * self.typical_cost)
                && Frame::around(problem, Some(at), None).decay.is_some()
        });
        Ok(other_equilibria)
    }

    pub fn needs_hessians(&self) -> bool {
        self.is_discrete || self.steers_noise()
    }

    pub fn steers_noise(&self) -> bool {
        self.steered.iter().any(|[_, noise]| *noise)
    }

    /// The number of independent draws that a step needs, at most.
    pub fn noisy_states(&self) -> usize {
        let (n, Some(model)) = (self.problem.states(), &self.model) else { return 0 };
        let constants = model.constants();
        let noisy = (0..n)
            .filter(|k| constants.get(n + 1 + k * n + k).is_some_and(|&entry| entry != Some(0.0)));
        noisy.count().min(self.problem.sources())
    }

    /// The length of the minimiser's costate.
    pub fn costates(&self) -> usize {
        let n = self.problem.states();
        n + usize::from(self.needs_hessians()) * n * n + usize::from(self.is_discrete) * n
    }

    /// The cost of a control, plus the change that it makes in a quadratic model of the value.
    fn hamiltonian(&self, model: &Function) -> Result<Function, Error> {
        let (n, sizes) = (self.problem.states(), model.arguments());
        Ok(Function::trace([sizes[0], sizes[1], self.costates()], |[situation, u, costate]| {
            let (outputs, (slope, rest)) = (model.call(&[situation, u]), costate.split_at(n));
            let (hessian, center) = rest.split_at(rest.len().min(n * n));
            let shift: Vec<Expr> =
                (0..n).map(|k| outputs[k] - center.get(k).copied().unwrap_or_default()).collect();
            let spread = |k: usize| {
                let square =
                    if self.is_discrete { 0.5 * shift[k / n] * shift[k % n] } else { 0.0.into() };
                hessian[k] * (square + outputs.get(n + 1 + k).copied().unwrap_or_default())
            };
            [outputs[n] + trace::dot(slope, &shift) + (0..hessian.len()).map(spread).sum::<Expr>()]
        })?)
    }

    /// Sets the typical sizes, from the region under the strongest controls.
    fn measure(&mut self) -> Result<(), Error> {
        let (problem, n) = (self.problem, self.problem.states());
        let (x, scales) = (problem.region().sample(SAMPLES, 0), &problem.scales().states);
        let (mut rates, mut costs) = (Vec::new(), Vec::new());
        for bound in <[_; 2]>::from(problem.control_bounds()) {
            let finite =
                |(&bound, &usual): (&f64, &f64)| if bound.is_finite() { bound } else { usual };
            let control: Vec<f64> =
                bound.iter().zip(problem.reference_control()).map(finite).collect();
            let out = self.at_states(x.clone(), &control);
            let speed = |i: usize| out[i] - if self.is_discrete { x[i] } else { 0.0 };
            rates.extend((0..SAMPLES).map(|s| {
                (0..n).fold(0.0, |rate, k| (speed(k * SAMPLES + s).abs() / scales[k]).max(rate))
            }));
            costs.extend_from_slice(&out[n * SAMPLES..][..SAMPLES]);
        }
        let typical =
            |all: &[f64]| median(all.iter().filter(|each| each.is_normal()).map(|each| each.abs()));
        let mut rates = vec![typical(&rates).unwrap_or(1.0)];
        if let Some(at) = &self.regulator {
            let closed_loop: Mat<f64> = &at.a - dense::product(at.b.as_ref(), at.gain.as_ref());
            let poles = eigenvalues(closed_loop.as_ref()).unwrap_or_default();
            let sizes = poles.iter().map(|pole| pole.re.hypot(pole.im));
            let modes: Vec<f64> = sizes.filter(|&rate| rate > 0.0).collect();
            rates = if modes.is_empty() { rates } else { modes };
        }
        self.slowest_rate = rates.iter().copied().fold(f64::INFINITY, f64::min);
        self.fastest_rate = rates.iter().copied().fold(self.discount_rate, f64::max);
        self.typical_cost = typical(&costs).unwrap_or(0.0);
        let ends = [Some(self.final_costs(&x, 0)), self.stopping_costs(&x, 0)];
        let end = ends.iter().flatten().filter_map(|costs| typical(costs)).fold(0.0, f64::max);
        let value = self.typical_cost / self.slowest_rate.max(self.discount_rate) + end;
        self.typical_value = if value > 0.0 { value } else { 1.0 };
        if self.discount_rate == 0.0 && self.horizon.is_none() {
            self.discount_rate = SETTINGS.stand_in_discount * self.slowest_rate;
            if let Some((state, cost)) =
                problem.equilibrium().filter(|at| at.1.abs() > FREE * self.typical_cost)
            {
                return Err(Error::InfiniteCost(format!(
                    "the running cost at the equilibrium {state:?} is {cost} \
                     (if there is a cheaper one, give it as `equilibrium`)"
                )));
            }
        }
        Ok(())
    }

    /// Whether a path must come to rest, or stop, for its cost to be finite.
    pub fn is_undiscounted(&self) -> bool {
        self.problem.discount_rate() == 0.0 && self.horizon.is_none()
    }

    /// The rate at which the future stops mattering.
    pub fn forgetting_rate(&self) -> f64 {
        let rate = self.problem.discount_rate() + self.horizon.map_or(0.0, f64::recip);
        if rate > 0.0 { rate } else { self.slowest_rate }
    }

    pub fn scratch(&self) -> Scratch<'a> {
        Scratch { black_box: self.problem.evaluator(), workspace: Workspace::default() }
    }

    /// The situations of a batch of states.
    pub fn situations(&self, mut x: Vec<f64>, time: f64, regime: usize) -> Vec<f64> {
        let count = x.len() / self.problem.states();
        self.problem.wrap(&mut x);
        x.extend(std::iter::repeat_n(time, count * usize::from(self.problem.is_time_dependent())));
        x.extend(batch::repeat(&self.regimes[regime], count));
        x
    }

    /// Writes the dynamics, the cost and, under noise, the rows of ½σσᵀ.
    pub fn evaluate(
        &self,
        scratch: &mut Scratch,
        situations: &[f64],
        u: &[f64],
        out: &mut Vec<f64>,
    ) {
        let (n, count) = (self.problem.states(), u.len() / self.problem.controls());
        out.resize((n + 1 + usize::from(self.is_noisy) * n * n) * count, 0.0);
        if let Some(model) = &self.model {
            return model.eval_block(&mut scratch.workspace, count, &[situations, u], out);
        }
        let (out, spread) = out.split_at_mut((n + 1) * count);
        scratch.black_box.evaluate(situations, u, out);
        if let Some(noise) = self.problem.noise() {
            for (k, row) in spread.chunks_mut(count).enumerate() {
                let products =
                    zip(noise.row(k / n).iter(), noise.row(k % n).iter()).map(|(a, b)| a * b);
                row.fill(0.5 * products.sum::<f64>());
            }
        }
    }

    /// The same for some states under one control, at time zero and in the first regime.
    pub fn at_states(&self, x: Vec<f64>, control: &[f64]) -> Vec<f64> {
        let (u, mut out) = (batch::repeat(control, x.len() / self.problem.states()), Vec::new());
        self.evaluate(&mut self.scratch(), &self.situations(x, 0.0, 0), &u, &mut out);
        out
    }

    fn costs(&self, function: &Function, x: &[f64], regime: usize) -> Vec<f64> {
        let mut costs = vec![0.0; x.len() / self.problem.states()];
        let arguments = [x, &self.regimes[regime]];
        function.eval_block(&mut Workspace::default(), costs.len(), &arguments, &mut costs);
        costs
    }

    pub fn final_costs(&self, x: &[f64], regime: usize) -> Vec<f64> {
        self.problem
            .traced()
            .map_or_else(Vec::new, |traced| self.costs(&traced.terminal, x, regime))
    }

    pub fn stopping_costs(&self, x: &[f64], regime: usize) -> Option<Vec<f64>> {
        Some(self.costs(self.problem.traced()?.stopping.as_ref()?, x, regime))
    }
}

fn regulator(problem: &Problem, is_plain: bool) -> Result<Option<Linearization>, Error> {
    let secant = if is_plain { problem.secant_linearization()? } else { None };
    match (secant, problem.linearization()) {
        (_, Err(error @ Error::Cancelled(_))) => Err(error),
        (secant, exact) => Ok(secant.or(exact.ok().cloned())),
    }
}
