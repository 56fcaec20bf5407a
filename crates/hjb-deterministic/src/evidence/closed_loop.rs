//! A problem under a policy, as equations for the integrator.

use core_linalg::dynamics::{System, Trial};
use core_linalg::simd;
use core_linalg::trace::{Function, Workspace};

use super::course::Course;
use crate::law::{Inputs, Policy, Scratch};
use crate::{Clock, Evaluator, batch};

/// How a path is found to be sliding along a switch of the law, which no step would resolve.
struct Chatter {
    /// The step that a sliding path takes, as a share of the fastest time constant.
    step: f64,
    /// It slides after this many tries in a row with steps near that, of which `crossings` met a
    /// jump.
    tries: usize,
    crossings: usize,
    /// A jump is a change in the control or the velocity by this share of its usual size.
    jump: f64,
    /// The largest relative error of a step that is accepted across a jump.
    error: f64,
}

const CHATTER: Chatter = Chatter { step: 5e-4, tries: 40, crossings: 8, jump: 0.2, error: 0.1 };

/// What a lane has seen of switches.
#[derive(Clone, Copy, Default)]
struct Switch {
    /// The tries since its last long step, and how many of them were accepted across a jump.
    short_tries: usize,
    crossings: usize,
    /// Whether the last try met a jump, and whether it was then taken as sliding.
    jumped: bool,
    slides: bool,
}

/// Across a jump in the rates, a tableau's estimate of its error can be this many times too small.
const UNDERSTATED: f64 = 100.0;

/// A jump is located once the step across it is this share of the time.
const INSTANT: f64 = 1e-9;

/// Errors of the state are relative to its distance from the origin, plus this.
const NEAR: f64 = 0.03;

/// The closed loop, with the controls and costates of its last evaluation.
pub struct ClosedLoop<'a> {
    pub course: &'a Course<'a>,
    pub policy: &'a Policy,
    pub evaluator: Evaluator<'a>,
    pub scratch: Scratch,
    pub workspace: Workspace,
    pub controls: Vec<f64>,
    /// A batch of the plant's or the policy's parameters, or of both.
    pub parameters: Vec<f64>,
    /// Each lane's running cost at rest, which is subtracted from its own.
    pub resting: Vec<f64>,
    switches: Vec<Switch>,
    /// The controls at the start of the present try.
    first_controls: Vec<f64>,
    buffer: Vec<f64>,
}

impl<'a> ClosedLoop<'a> {
    pub fn new(course: &'a Course<'a>, policy: &'a Policy, parameters: Vec<f64>) -> Self {
        Self {
            course,
            policy,
            evaluator: course.frame.problem.evaluator(),
            scratch: Scratch::default(),
            workspace: Workspace::default(),
            controls: Vec::new(),
            parameters,
            resting: Vec::new(),
            switches: Vec::new(),
            first_controls: Vec::new(),
            buffer: Vec::new(),
        }
    }

    /// Sets the controls.
    pub fn act(&mut self, times: &[f64], states: &[f64]) {
        let problem = self.course.frame.problem;
        self.controls.resize(states.len() / problem.states() * problem.controls(), 0.0);
        let inputs = Inputs { states, times, parameters: &self.parameters };
        self.policy.control(inputs, &mut self.controls, &mut self.scratch);
        // The plant may have tighter bounds than the one that the law was made for.
        let ((low, high), count) = (problem.control_bounds(), states.len() / problem.states());
        for (line, (&low, &high)) in self.controls.chunks_exact_mut(count).zip(low.iter().zip(high))
        {
            line.iter_mut().for_each(|control| *control = control.clamp(low, high));
        }
    }

    /// Writes the rows of the dynamics and then that of the running cost. Under a clock that holds the
    /// controls, they are those of the last [`Self::act`].
    pub fn evaluate(&mut self, times: &[f64], states: &[f64], out: &mut [f64]) {
        if self.course.frame.problem.clock() == Clock::Continuous {
            self.act(times, states);
        }
        // A cost may be written for one turn of an angle.
        let (problem, mut wrapped) = (self.course.frame.problem, Vec::new());
        if problem.periods().iter().any(Option::is_some) {
            wrapped.extend(states);
            problem.wrap(&mut wrapped);
        }
        let x = if wrapped.is_empty() { states } else { &wrapped };
        match &self.course.model {
            Some(model) => self.apply(model, times, x, out),
            None => self.evaluator.evaluate(x, &self.controls, out),
        }
        if problem.clock() == Clock::Discrete {
            let turns = states.iter().zip(&wrapped).map(|(x, wrapped)| x - wrapped);
            out.iter_mut().zip(turns).for_each(|(next, turns)| *next += turns);
        }
    }

    /// Evaluates a function of `(x, u, t, p)` under the present controls.
    pub fn apply(&mut self, function: &Function, times: &[f64], x: &[f64], out: &mut [f64]) {
        let parameters = &self.parameters[..function.arguments()[3] * times.len()];
        function.eval_block(
            &mut self.workspace,
            times.len(),
            &[x, &self.controls, times, parameters],
            out,
        );
    }

    /// The gradients of the policy's value function.
    pub fn costates(&mut self, times: &[f64], states: &[f64]) -> &[f64] {
        let inputs = Inputs { states, times, parameters: &self.parameters };
        self.policy.costates(inputs, &mut self.scratch);
        &self.scratch.costates
    }

    /// Bounds on how far the dynamics, in the frame's scales, and the running cost vary within a
    /// step. They reveal a narrow feature that the step's samples missed.
    fn strays(&mut self, trial: &Trial) -> Option<[Vec<f64>; 2]> {
        let (strays, count) = (self.course.strays.as_ref()?, trial.lengths.len());
        let (mut out, mut times) = (vec![0.0; trial.rates.len()], trial.from.time.clone());
        simd::axpy(&mut times, 1.0, trial.lengths);
        let (u, p) = (&self.controls, &self.parameters[..strays.arguments()[3] * count]);
        let ends = [&trial.from.state, u, &trial.from.time, p, trial.to, u, &times, p];
        strays.eval_block(&mut self.workspace, count, &ends, &mut out);
        out.iter_mut().filter(|stray| stray.is_nan()).for_each(|stray| *stray = 0.0);
        let cost = out.split_off(trial.to.len());
        Some([self.course.frame.norms(&out), cost])
    }
}

impl System for ClosedLoop<'_> {
    /// The integrand is the discounted running cost, beyond that of resting.
    fn rates(&mut self, times: &[f64], states: &[f64], rates: &mut [f64]) {
        let (course, count) = (self.course, times.len());
        self.switches.resize(count, Switch::default());
        self.buffer.clear();
        if course.care.is_final || self.switches.iter().any(|lane| lane.short_tries > CHATTER.tries)
        {
            self.buffer.extend(&self.controls);
        }
        self.evaluate(times, states, rates);
        let lines = self.buffer.chunks_exact(count).zip(self.controls.chunks_exact(count));
        for ((old, new), scale) in lines.zip(&course.frame.problem.scales().controls) {
            for ((lane, old), new) in self.switches.iter_mut().zip(old).zip(new) {
                lane.jumped |= (new - old).abs() > CHATTER.jump * scale;
            }
        }
        let (discounts, rate) = (&mut self.buffer, course.frame.problem.discount_rate());
        discounts.clear();
        discounts.extend(times.iter().map(|time| -rate * time));
        simd::exp(discounts);
        let costs = rates[states.len()..].iter_mut().zip(discounts).zip(&self.resting);
        costs.for_each(|((cost, discount), resting)| *cost = *discount * (*cost - resting));
    }

    fn errors(&mut self, trial: &Trial, ratios: &mut [f64]) -> bool {
        let (Course { frame, care, .. }, size) = (self.course, trial.to.len());
        let [errors, speeds] = [trial.errors, trial.rates].map(|all| frame.norms(&all[..size]));
        let (distances, strays) = (frame.distances(&trial.from.state), self.strays(trial));
        // Over a step that meets the tolerance, a smooth model varies by less than this share of
        // itself.
        let smooth = care.tolerance.sqrt().sqrt();
        let shortest = CHATTER.step / frame.fastest;
        let (is_stationary, slowest) = (!frame.problem.is_time_dependent(), frame.slowest);
        let is_exact = care.is_final && frame.problem.sources() == 0;
        for (lane, &length) in trial.lengths.iter().enumerate().filter(|entry| *entry.1 > 0.0) {
            let (rate, reach) = (trial.means[size + lane].abs(), distances[lane] + NEAR);
            let stake = trial.from.integrals[lane].abs() + rate / slowest + f64::MIN_POSITIVE;
            let mut cost = trial.errors[size + lane].abs() / stake;
            // At rest the cost's error is all rounding, and must not shorten the step.
            if is_stationary {
                cost = cost.min(distances[lane] + length * speeds[lane]);
            }
            let doubt = if is_exact && self.switches[lane].jumped { UNDERSTATED } else { 1.0 };
            let mut ratio = cost.max(doubt * errors[lane] / reach) / care.tolerance;
            if let Some([moves, costs]) = &strays {
                let cost = costs[lane] * self.course.discount(trial.from.time[lane]);
                // The smaller end sets the scale, so that a spike in the cost does not excuse its
                // own error.
                let calm = trial.from.rates[size + lane].abs().min(trial.rates[size + lane].abs());
                let floor = 1e-3 * (rate + cost) + care.tolerance * self.resting[lane].abs();
                let stake = trial.from.integrals[lane].abs() + (calm + floor) / slowest;
                for (stray, usual, whole) in
                    [(moves[lane], speeds[lane], reach), (cost, rate, stake)]
                {
                    let hidden = (stray / (smooth * usual)).powi(2);
                    ratio =
                        ratio.max(hidden.min(length * stray / (care.tolerance * whole)).max(0.0));
                }
                self.switches[lane].jumped |= moves[lane] > CHATTER.jump * speeds[lane];
            }
            let Switch { short_tries: tries, crossings, jumped, slides } = &mut self.switches[lane];
            (*tries, *crossings) = match ratio <= 1.0 {
                true if length > 8.0 * shortest => (0, 0),
                is_taken => (*tries + 1, *crossings + usize::from(is_taken && *jumped)),
            };
            let chatters = *tries > CHATTER.tries && *crossings > CHATTER.crossings;
            let is_small = *jumped && errors[lane] < CHATTER.error * reach;
            *slides = chatters && is_small && length <= shortest;
            let is_located =
                is_small && length < INSTANT * (trial.from.time[lane] + frame.fastest.recip());
            ratios[lane] = if *slides || is_located { ratio.min(1.0) } else { ratio };
            if is_exact && ratios[lane] > 1.0 {
                // Restores the controls, so that the retry does not see a jump from the rejected
                // step's end.
                let first = batch::sample(&self.first_controls, ratios.len(), lane);
                let controls = self.controls.iter_mut().skip(lane).step_by(ratios.len());
                controls.zip(first).for_each(|(now, first)| *now = first);
            }
        }
        true
    }
}

impl ClosedLoop<'_> {
    /// Keeps only these of `count` lanes.
    pub fn keep(&mut self, count: usize, lanes: &[usize]) {
        self.controls = batch::gather(&self.controls, count, lanes);
        self.parameters = batch::gather(&self.parameters, count, lanes);
        self.resting = batch::gather(&self.resting, count, lanes);
        self.switches = lanes.iter().map(|&lane| self.switches[lane]).collect();
    }

    /// Bounds the `proposals` for the next try. Returns whether the last one met a jump.
    pub fn begin_try(&mut self, proposals: &mut [f64]) -> bool {
        let (shortest, mut jumped) = (CHATTER.step / self.course.frame.fastest, false);
        self.first_controls.clone_from(&self.controls);
        for (proposal, lane) in proposals.iter_mut().zip(&mut self.switches) {
            *proposal = proposal.max(f64::from(lane.slides) * shortest).min(self.course.longest);
            jumped |= std::mem::take(&mut lane.jumped);
            lane.slides = false;
        }
        jumped
    }
}
