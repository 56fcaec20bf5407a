//! A block of noisy paths, followed for a window of steps and then differentiated back through it.
//!
//! Each lane has its own time, and starts again when its path ends. Vectors are batches.

use std::iter::zip;

use core_linalg::random::Stream;
use core_linalg::trace::{Function, Workspace};

use super::formulas::Steps;
use super::settings::SETTINGS;
use super::units::{Record, duration};
use crate::evidence::fate::quantile;
use crate::evidence::starts::Starts;
use crate::law::learned::Perceptron;
use crate::methods::neural::{Gradient, Learner, Pass};
use crate::{Horizon, Problem, batch};

const LANES: usize = 64;

/// A path this share of a step from the horizon has reached it.
const ARRIVED: f64 = 1e-3;

/// How a step ends.
#[derive(Clone, Copy, PartialEq)]
enum End {
    GoesOn,
    Arrives,
    /// The path went far out, or the model is undefined. The critic's own estimate is then its
    /// target.
    Fails,
}

/// The state, the time and the parameters of each lane.
#[derive(Clone, Default)]
struct Place([Vec<f64>; 3]);

impl Place {
    /// Evaluates one of the [`Steps`] here.
    fn eval(&self, function: &Function, more: &[&[f64]], workspace: &mut Workspace) -> Vec<f64> {
        let arguments = [&self.0.each_ref().map(Vec::as_slice), more].concat();
        let mut out = vec![0.0; function.outputs() * LANES];
        function.eval_block(workspace, LANES, &arguments, &mut out);
        out
    }
}

/// What the backward pass needs of a step.
struct Step {
    place: Place,
    lengths: Vec<f64>,
    draws: Vec<f64>,
    /// The actor's and the critic's.
    outputs: [Vec<f64>; 2],
    /// The critic's gradient and value.
    estimate: Vec<f64>,
    moved: Vec<f64>,
    ends: Vec<End>,
    /// The final cost's gradient and that cost, if any lane arrives.
    ending: Vec<f64>,
}

/// The networks' units at each step of a window, and the gradients of their weights over it.
pub struct Tape {
    passes: Vec<[Pass; 2]>,
    pulls: [Pass; 2],
    pub gradients: [Gradient; 2],
}

impl Tape {
    pub fn new(learners: &[Learner; 2]) -> Self {
        let passes = || learners.each_ref().map(|learner| Pass::new(&learner.network, LANES));
        Self {
            passes: (0..=SETTINGS.window).map(|_| passes()).collect(),
            pulls: passes(),
            gradients: learners.each_ref().map(Learner::no_gradient),
        }
    }
}

pub struct Paths<'a> {
    problem: &'a Problem,
    starts: &'a Starts<'a>,
    place: Place,
    /// The windows left until each lane restarts, whatever its time. NaN marks a lane with no path
    /// yet.
    lives: Vec<f64>,
    is_new: Vec<bool>,
    pub record: Record,
    stream: Stream,
    workspace: Workspace,
}

/// Multiplies each sample of `pulls` by its weight, scales all so that the median length is one,
/// and clips outliers. Returns the factors.
fn normalize(pulls: &mut [f64], weights: &[f64]) -> Vec<f64> {
    let squares = batch::dots(pulls, pulls, LANES);
    let sizes: Vec<f64> = zip(squares, weights).map(|(square, w)| w * square.sqrt()).collect();
    let usual = quantile(sizes.iter().copied().filter(|size| size.is_normal()), 0.5);
    let factor = |(&size, weight): (&f64, &f64)| match size.is_normal() {
        true => weight / usual.max(size / SETTINGS.outlier),
        false => 0.0,
    };
    let factors: Vec<f64> = zip(&sizes, weights).map(factor).collect();
    for line in pulls.chunks_exact_mut(LANES) {
        zip(line, &factors).for_each(|(pull, &f)| *pull = if f > 0.0 { f * *pull } else { 0.0 });
    }
    factors
}

/// Overwrites the chosen lanes of a batch with those of another.
fn replace(batch: &mut [f64], other: &[f64], is_chosen: impl Fn(usize) -> bool) {
    for lane in (0..LANES).filter(|&lane| is_chosen(lane)) {
        (lane..batch.len()).step_by(LANES).for_each(|k| batch[k] = other[k]);
    }
}

impl<'a> Paths<'a> {
    pub fn new(problem: &'a Problem, starts: &'a Starts, stream: Stream) -> Self {
        let sizes = [problem.states(), 1, problem.parameters()];
        Self {
            problem,
            starts,
            place: Place(sizes.map(|size| vec![0.0; size * LANES])),
            lives: vec![f64::NAN; LANES],
            is_new: vec![true; LANES],
            record: Record::default(),
            stream,
            workspace: Workspace::default(),
        }
    }

    /// Gives new paths to these lanes.
    fn restart(&mut self, lanes: &[usize], step: f64) {
        let (problem, stream, [x, t, p]) = (self.problem, &mut self.stream, &mut self.place.0);
        if lanes.is_empty() {
            return;
        }
        let cases = batch::from_rows(self.starts.cases(lanes.len(), stream.bits()).as_ref());
        let (states, parameters) = cases.split_at(problem.states() * lanes.len());
        batch::scatter(x, LANES, lanes, states);
        batch::scatter(p, LANES, lanes, parameters);
        let (steps, has_end) = (duration(problem) / step, problem.horizon() != Horizon::Endless);
        let windows = steps / SETTINGS.window as f64;
        for &lane in lanes {
            let is_late = has_end
                && problem.region().points().is_none()
                && stream.uniform() < SETTINGS.late_starts;
            t[lane] = if is_late { step * (steps * stream.uniform()).floor() } else { 0.0 };
            self.lives[lane] = match has_end {
                // The first paths are cut short, so that the lanes soon spread over the horizon.
                true if self.lives[lane].is_nan() => windows * stream.uniform(),
                true => f64::INFINITY,
                // Short paths cover the region, and long ones the states that are reached before
                // the discount ends them.
                false => (2.0 * windows).max(1.0).powf(stream.uniform()),
            };
            self.is_new[lane] = true;
        }
    }

    /// The outputs of a network here.
    fn outputs(pass: &mut Pass, network: &Perceptron, features: &[f64]) -> Vec<f64> {
        pass.run(network, features).iter().map(|&output| output.into()).collect()
    }

    fn advance(
        &mut self,
        steps: &Steps,
        networks: [&Perceptron; 2],
        passes: &mut [Pass; 2],
    ) -> Step {
        let (place, units, n) = (self.place.clone(), steps.encoding.units, self.problem.states());
        let (end, workspace) = (steps.encoding.end.unwrap_or(f64::INFINITY), &mut self.workspace);
        let features = place.eval(&steps.features, &[], workspace);
        let outputs = [0, 1].map(|k| Self::outputs(&mut passes[k], networks[k], &features));
        let estimate = place.eval(&steps.estimate, &[&outputs[1]], workspace);
        let mut draws = vec![0.0; self.problem.sources() * LANES];
        self.stream.fill_normal(&mut draws);
        // In continuous time the first step has a random length, so that training covers all times.
        let is_free = self.problem.clock().period().is_none();
        let length = |(is_new, time): (&mut bool, &f64)| {
            let share = if std::mem::take(is_new) && is_free { self.stream.uniform() } else { 0.0 };
            ((1.0 - share) * units.step).min(if is_free { end - time } else { end })
        };
        let lengths: Vec<f64> = zip(&mut self.is_new, &place.0[1]).map(length).collect();
        let more = [&lengths, &draws, &outputs[0], &estimate[..n * LANES]];
        let moved = place.eval(&steps.advance, &more, workspace);

        let [x, t, _] = &mut self.place.0;
        x.copy_from_slice(&moved[..n * LANES]);
        self.problem.wrap(x);
        zip(&mut *t, &lengths).for_each(|(time, length)| *time += length);
        let ending = |(time, cost): (&f64, &f64)| match cost.is_finite() {
            true if end - time > ARRIVED * units.step => End::GoesOn,
            true => End::Arrives,
            false => End::Fails,
        };
        let mut ends: Vec<End> = zip(&*t, &moved[n * LANES..]).map(ending).collect();
        for (line, unit) in zip(x.chunks_exact(LANES), &units.states) {
            for (x, end) in zip(line, &mut ends) {
                let is_near = (x - unit.middle).abs() < SETTINGS.astray * unit.spread;
                *end = if is_near { *end } else { End::Fails };
            }
        }
        let ending = match ends.contains(&End::Arrives) {
            true => self.place.eval(&steps.ending, &[], workspace),
            false => Vec::new(),
        };
        let ended: Vec<usize> = (0..LANES).filter(|&lane| ends[lane] != End::GoesOn).collect();
        self.restart(&ended, units.step);
        Step { place, lengths, draws, outputs, estimate, moved, ends, ending }
    }

    /// Follows the paths for a window, and leaves the gradients in `tape`. If `records`, it keeps
    /// samples for the units. Unless it `trusts` the critic, the final cost stands in for the value
    /// after the window.
    pub fn follow(
        &mut self,
        steps: &Steps,
        networks: [&Perceptron; 2],
        tape: &mut Tape,
        records: bool,
        trusts: bool,
    ) {
        let (units, size) = (steps.encoding.units, self.problem.states() * LANES);
        let spent = (0..LANES).filter(|&lane| self.lives[lane].is_nan() || self.lives[lane] <= 0.0);
        self.restart(&spent.collect::<Vec<_>>(), units.step);
        self.lives.iter_mut().for_each(|life| *life -= 1.0);
        let (passes, last) = tape.passes.split_at_mut(SETTINGS.window);
        let window: Vec<Step> =
            passes.iter_mut().map(|passes| self.advance(steps, networks, passes)).collect();

        let workspace = &mut self.workspace;
        let features = self.place.eval(&steps.features, &[], workspace);
        let outputs = Self::outputs(&mut last[0][1], networks[1], &features);
        let mut target = match trusts {
            true => self.place.eval(&steps.estimate, &[&outputs], workspace),
            false => self.place.eval(&steps.ending, &[], workspace),
        };
        tape.gradients.iter_mut().flatten().for_each(|layer| layer.fill(0.0));
        let spreads = || units.costates.iter().chain([&units.value]).map(|unit| unit.spread);
        let in_units = |all: &mut [f64]| {
            for (line, spread) in zip(all.chunks_exact_mut(LANES), spreads()) {
                line.iter_mut().for_each(|entry| *entry /= spread);
            }
        };
        for (step, passes) in zip(window, passes).rev() {
            let Step { place, lengths, draws, outputs, estimate, moved, ends, ending } = step;
            replace(&mut target, &ending, |lane| ends[lane] == End::Arrives);
            replace(&mut target, &estimate, |lane| ends[lane] == End::Fails);
            let more = [&lengths, &draws, &outputs[0], &estimate[..size], &target];
            target = place.eval(&steps.backward, &more, workspace);
            let mut pulls = target.split_off(size + LANES);

            // States where the value is steep get less weight. The weight comes from the critic,
            // because one that depended on the path's noise would bias the descent.
            let mut slopes = estimate[..size].to_vec();
            in_units(&mut slopes);
            let weight = |square: &f64| (1.0 + square / (size / LANES) as f64).sqrt().recip();
            let weights: Vec<f64> =
                batch::dots(&slopes, &slopes, LANES).iter().map(weight).collect();
            let factors = normalize(&mut pulls, &weights);
            let [actor, critic] = &mut tape.pulls;
            passes[0].pull_back(networks[0], &pulls, actor, &mut tape.gradients[0]);
            let mut through = actor.input_pulls(networks[0]);
            let undone =
                factors.iter().map(|&factor| if factor > 0.0 { 1.0 / factor } else { 0.0 });
            batch::scale(&mut through, &undone.collect::<Vec<_>>());
            let through = place.eval(&steps.features_vjp, &[&through], workspace);
            core_linalg::simd::axpy(&mut target[..size], 1.0, &through);

            let sizes = batch::dots(&target, &target, LANES);
            let fails = |lane: usize| ends[lane] == End::Fails || !sizes[lane].is_finite();
            replace(&mut target, &estimate, fails);
            let mut errors: Vec<f64> = zip(&estimate, &target).map(|(a, b)| a - b).collect();
            in_units(&mut errors);
            if steps.encoding.end.is_none() {
                // The value's constant would converge only at the discount rate, so it is left out
                // here and set afterwards.
                let level = errors[size..].iter().map(|error| error.clamp(-3.0, 3.0)).sum::<f64>()
                    / LANES as f64;
                errors[size..].iter_mut().for_each(|error| *error -= level);
            }
            let mut pulls = place.eval(&steps.critic_gradient, &[&outputs[1], &errors], workspace);
            normalize(&mut pulls, &weights);
            passes[1].pull_back(networks[1], &pulls, critic, &mut tape.gradients[1]);
            if records {
                let extras = place.eval(&steps.extras, &[], workspace);
                let (controls, moves) =
                    moved[size + LANES..].split_at(moved.len() - 3 * size - LANES);
                self.record.add(&[&place.0[0], controls, &target, &extras, moves], LANES);
            }
        }
    }
}
