//! Follows a block of paths until the fate and the cost of each are known.

use core_linalg::progress::{self, Cancelled};
use core_linalg::random::Stream;

use super::closed_loop::ClosedLoop;
use super::noise;
use super::rest::Watch;
use super::stepper::{Paths, Stepper};
use crate::batch::{self, LANES};
use crate::local::frame::{Frame, half_squares, noise_rate};

/// How closely paths are followed. Distances are in the frame's scales.
#[derive(Clone, Copy, Debug)]
pub struct Care {
    /// The relative error of a step, and of the cost that is left uncounted.
    pub tolerance: f64,
    /// A path this near an attracting equilibrium has settled.
    pub settled: f64,
    /// A path this far away, after discounting, has escaped.
    pub escaped: f64,
    /// The most steps that a block may take.
    pub steps: usize,
    /// How many time constants a path gets in which to settle, once its cost no longer matters.
    pub patience: f64,
}

impl Care {
    /// The care that a report takes.
    pub const REPORT: Self =
        Self { tolerance: 2e-4, settled: 0.01, escaped: 1e4, steps: 20_000, patience: 30.0 };
    /// The care that training takes.
    pub const TRAINING: Self =
        Self { tolerance: 2e-3, settled: 0.08, escaped: 100.0, steps: 400, patience: 0.0 };
}

/// How a path ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// At the equilibrium, near it under noise, or at rest for free without a discount.
    Stabilized,
    /// Away from the equilibrium, at a finite cost.
    Drifting,
    /// Still paying when the steps ran out.
    Unfinished,
    /// At infinity, or where the model or the law is undefined.
    Lost,
}

/// What became of one path.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub fate: Fate,
    /// The cost beyond that of resting at the equilibrium; infinite if lost.
    pub cost: f64,
    /// What differences of cost are relative to: the cost less its part that is linear in the
    /// starting offset. For a cost that is least at the equilibrium, the two are the same.
    pub stake: f64,
    /// The estimated excess over the optimal cost, relative to the stake; NaN until estimated.
    pub gap: f64,
    /// The steps that it took to find out, or zero if it was lost.
    pub steps: usize,
}

impl Outcome {
    /// Whether its cost is known to be finite.
    pub fn is_held(&self) -> bool {
        matches!(self.fate, Fate::Stabilized | Fate::Drifting)
    }

    /// The logarithm of this cost over another, from the same start.
    pub fn log_ratio(&self, other: &Self) -> f64 {
        if self.cost == other.cost {
            return 0.0;
        }
        let change = self.cost - other.cost;
        (change.abs() / self.stake.min(other.stake)).ln_1p().copysign(change)
    }
}

/// One step of a block, as the adjoint needs it.
pub struct Step {
    /// The path in each lane.
    pub paths: Vec<usize>,
    pub lengths: Vec<f64>,
    /// The discounted time that `from` stands for.
    pub weights: Vec<f64>,
    pub from: Vec<f64>,
    pub to: Vec<f64>,
    /// The noise added to `to`, or nothing.
    pub kicks: Vec<f64>,
}

/// A block of paths on their way.
pub struct Rollout<'a, 'b> {
    frame: &'a Frame<'a>,
    stepper: &'a Stepper<'a>,
    system: &'a mut ClosedLoop<'b>,
    care: Care,
    paths: Paths,
    /// The path in each lane, and the length of its last step.
    lanes: Vec<usize>,
    previous: Vec<f64>,
    steps: usize,
    /// The linear and quadratic terms of the value at each start.
    expansion: (Vec<f64>, Vec<f64>),
    outcomes: Vec<Outcome>,
    tape: Option<Vec<Step>>,
    /// Present if there is no discount to end the paths.
    watch: Option<Watch>,
}

impl<'a, 'b> Rollout<'a, 'b> {
    pub fn new(
        frame: &'a Frame<'a>,
        stepper: &'a Stepper<'a>,
        system: &'a mut ClosedLoop<'b>,
        care: Care,
        starts: Vec<f64>,
        record: bool,
    ) -> Self {
        let expansion = frame.expansion(&starts);
        let paths = stepper.start(system, starts);
        let count = paths.live.len();
        let lost = Outcome {
            fate: Fate::Lost,
            cost: f64::INFINITY,
            stake: f64::INFINITY,
            gap: f64::NAN,
            steps: 0,
        };
        let (lanes, previous, outcomes) =
            ((0..count).collect(), vec![0.0; count], vec![lost; count]);
        let tape = record.then(Vec::new);
        let watch = (frame.problem.discount_rate() == 0.0).then(|| Watch::new(&paths));
        Self {
            frame,
            stepper,
            system,
            care,
            paths,
            lanes,
            previous,
            steps: 0,
            expansion,
            outcomes,
            tape,
            watch,
        }
    }

    /// The outcomes, and the steps if they were recorded.
    pub fn run(mut self, stream: &mut Stream) -> Result<(Vec<Outcome>, Vec<Step>), Cancelled> {
        if self.frame.problem.noise().is_some() {
            self.diffuse(stream)?;
        }
        while self.paths.live.contains(&true) {
            self.step(f64::INFINITY, 1.0)?;
            self.retire_resting();
            self.retire();
            self.compact();
        }
        Ok((self.outcomes, self.tape.unwrap_or_default()))
    }

    fn keep(&self, time: f64) -> f64 {
        (-self.frame.problem.discount_rate() * time).exp()
    }

    fn step(&mut self, until: f64, emphasis: f64) -> Result<(), Cancelled> {
        progress::report("following paths", self.steps, None)?;
        self.steps += 1;
        let before =
            self.tape.is_some().then(|| (self.paths.state.clone(), self.paths.time.clone()));
        let lengths = self.stepper.advance(self.system, &mut self.paths, until);
        if let Some((from, mut weights)) = before {
            for (lane, weight) in weights.iter_mut().enumerate() {
                let (length, share) = (lengths[lane], self.previous[lane].midpoint(lengths[lane]));
                *weight = if length > 0.0 { emphasis * self.keep(*weight) * share } else { 0.0 };
                self.previous[lane] = if length > 0.0 { length } else { self.previous[lane] };
            }
            let (paths, to) = (self.lanes.clone(), self.paths.state.clone());
            let step = Step { paths, lengths, weights, from, to, kicks: Vec::new() };
            self.tape.get_or_insert_default().push(step);
        }
        Ok(())
    }

    fn finish(&mut self, lane: usize, fate: Fate, cost: f64) {
        self.paths.live[lane] = false;
        let path = self.lanes[lane];
        if fate != Fate::Lost && cost.is_finite() {
            let floor = 0.1 * self.expansion.1[path].abs() + f64::MIN_POSITIVE;
            let stake = (cost - self.expansion.0[path]).abs().max(floor);
            self.outcomes[path] = Outcome { fate, cost, stake, gap: f64::NAN, steps: self.steps };
        }
    }

    fn is_lost(&self, lane: usize, distance: f64) -> bool {
        let (time, rate) = (self.paths.time[lane], self.paths.slope[self.paths.state.len() + lane]);
        let far = |distance: f64| distance > self.care.escaped;
        // Only a regulator says that the cost is quadratic. Under endless growth it need not be.
        let is_fading = self.frame.linearization.is_none()
            && self.watch.is_none()
            && rate.abs() * time < 0.1 * self.paths.cost[lane].abs();
        self.stepper.has_stalled(&self.paths, lane)
            || (far(distance) && far(distance * self.keep(0.5 * time)) && !is_fading)
    }

    /// Ends the undiscounted paths that have stopped paying.
    fn retire_resting(&mut self) {
        let Some(watch) = self.watch.as_mut().filter(|_| Watch::is_due(self.steps, self.care))
        else {
            return;
        };
        let verdicts = watch.review(self.frame, self.care, &self.paths, &self.lanes);
        for (lane, verdict) in verdicts.into_iter().enumerate() {
            let Some(rest) = verdict.filter(|_| self.paths.live[lane]) else { continue };
            if rest.is_still || self.steps >= self.care.steps {
                let fate = if rest.is_still { Fate::Stabilized } else { Fate::Drifting };
                self.finish(lane, fate, self.paths.cost[lane] + rest.tail);
                let stake = &mut self.outcomes[self.lanes[lane]].stake;
                *stake = stake.max(rest.resolution);
            }
        }
    }

    /// Ends the deterministic paths whose fate is known.
    fn retire(&mut self) {
        let (frame, care, rate) = (self.frame, self.care, self.frame.problem.discount_rate());
        let (distances, size) = (frame.distances(&self.paths.state), self.paths.state.len());
        let mut rest = None;
        for (lane, &distance) in distances.iter().enumerate() {
            if !self.paths.live[lane] {
                continue;
            }
            let (time, cost) = (self.paths.time[lane], self.paths.cost[lane]);
            let running = self.paths.slope[size + lane].abs();
            let paying = running / rate.min(frame.slowest);
            // Far along a neutral direction, rest may cost more than the linearisation says.
            let is_free =
                frame.neutral.is_none() || running <= care.settled * frame.slowest * cost.abs();
            let is_paid =
                rate * time > -care.tolerance.ln() && paying <= care.tolerance * cost.abs();
            let may_settle = frame.decay.is_some_and(|decay| decay * time < care.patience);
            let is_out_of_steps = self.steps >= care.steps;
            let fate = if self.is_lost(lane, distance) {
                Fate::Lost
            } else if frame.decay.is_some() && distance < care.settled && is_free {
                Fate::Stabilized
            } else if is_paid && (!may_settle || is_out_of_steps) {
                Fate::Drifting
            } else if is_out_of_steps {
                Fate::Unfinished
            } else {
                continue;
            };
            let (linear, quadratic) =
                rest.get_or_insert_with(|| frame.expansion(&self.paths.state));
            self.finish(lane, fate, cost + self.keep(time) * (linear[lane] + quadratic[lane]));
        }
    }

    /// Drops finished paths from the batch, as far as whole registers allow.
    fn compact(&mut self) {
        let live = self.paths.live.iter().filter(|&&live| live).count().next_multiple_of(LANES);
        if 0 < live && live < self.lanes.len() {
            let mut kept: Vec<usize> = (0..self.lanes.len()).collect();
            kept.sort_by_key(|&lane| !self.paths.live[lane]);
            kept.truncate(live);
            self.paths = self.paths.select(&kept);
            self.previous = kept.iter().map(|&lane| self.previous[lane]).collect();
            self.lanes = kept.iter().map(|&lane| self.lanes[lane]).collect();
        }
    }

    /// Follows noisy paths until they are discounted away or have forgotten their start. The
    /// second half of that time also stands for all later time.
    fn diffuse(&mut self, stream: &mut Stream) -> Result<(), Cancelled> {
        let (frame, count) = (self.frame, self.lanes.len());
        let Some(noise) = frame.problem.noise() else { return Ok(()) };
        let horizon = (0.5 * -self.care.tolerance.ln() / frame.problem.discount_rate())
            .min(40.0 / frame.slowest);
        let wanted = (0.5 * horizon / noise::longest_interval(frame, noise)).ceil() as usize;
        let half = wanted.clamp(10, self.care.steps / 8);
        let interval = horizon / (2 * half) as f64;
        let late = 1.0 / (1.0 - self.keep(0.5 * horizon));
        let heating = frame.linearization.map_or(0.0, |local| noise_rate(local, noise));
        let mut early_cost = vec![0.0; count];
        self.care.steps *= 4;
        for event in 0..=2 * half {
            let until = (event as f64 + 0.5) * interval;
            while self.paths.before(until) {
                self.step(until, if event > half { late } else { 1.0 })?;
                for (lane, distance) in frame.distances(&self.paths.state).into_iter().enumerate() {
                    let lags = self.steps >= self.care.steps && self.paths.time[lane] < until;
                    self.paths.live[lane] &= !(lags || self.is_lost(lane, distance));
                }
            }
            if event == half {
                early_cost = self.costs_to_rest(until);
            }
            if event < 2 * half {
                self.kick(noise::kicks(noise, interval, count, stream), until, interval * heating);
            }
        }
        let whole_cost = self.costs_to_rest(horizon + 0.5 * interval);
        for (lane, distance) in frame.distances(&self.paths.state).into_iter().enumerate() {
            let is_near = frame.decay.is_some() && distance < 8.0;
            let fate = if is_near { Fate::Stabilized } else { Fate::Drifting };
            let cost = early_cost[lane] + late * (whole_cost[lane] - early_cost[lane]);
            self.finish(lane, if self.paths.live[lane] { fate } else { Fate::Lost }, cost);
        }
        Ok(())
    }

    /// The costs up to `time`, plus the regulator's value there. That sum grows steadily long
    /// before a path has forgotten its start.
    fn costs_to_rest(&self, time: f64) -> Vec<f64> {
        let (linear, quadratic) = self.frame.expansion(&self.paths.state);
        let rests = linear.into_iter().zip(quadratic).map(|(a, b)| self.keep(time) * (a + b));
        rests.zip(&self.paths.cost).map(|(rest, cost)| rest + cost).collect()
    }

    /// `expected` is the mean of the second-order term of the value over such kicks.
    fn kick(&mut self, mut kicks: Vec<f64>, time: f64, expected: f64) {
        let live: Vec<f64> = self.paths.live.iter().map(|&live| f64::from(live)).collect();
        batch::scale(&mut kicks, &live);
        // What a kick adds to the value, less its mean, is most of the cost's variance.
        let mut luck = batch::dots(self.system.costates(&self.paths.state), &kicks, live.len());
        if let Some(local) = self.frame.linearization {
            let squares = half_squares(local, &kicks);
            luck.iter_mut().zip(squares).for_each(|(luck, square)| *luck += square - expected);
        }
        let keep = self.keep(time);
        core_linalg::simd::axpy(&mut self.paths.cost, -keep, &luck);
        core_linalg::simd::axpy(&mut self.paths.state, 1.0, &kicks);
        self.stepper.refresh(self.system, &mut self.paths);
        if let Some(step) = self.tape.as_mut().and_then(|tape| tape.last_mut()) {
            step.kicks = kicks;
        }
    }
}
