//! Follows a block of paths until the fate and the cost of each are known.

use core_linalg::progress::Cancelled;
use core_linalg::random::Stream;
use core_linalg::simd::axpy;
use faer::MatRef;

use super::course::Course;
use super::fate::{Fate, Outcome, mean};
use super::stretch::Stretch;
use super::walk::Walk;
use crate::law::Policy;
use crate::{Clock, Horizon};

/// The numbers that decide when a path's fate is known. Distances are in the frame's scales.
struct Settings {
    /// The steps before the first review, and more of them if the problem depends on the time,
    /// because a path that looks settled may then be disturbed later.
    first_review: usize,
    timed_review: usize,
    /// The time constants in which a path may yet settle, once its cost no longer matters.
    patience: f64,
    /// A path beyond this is not about to settle, nor near the equilibrium under noise.
    far: f64,
    /// A path beyond this is ended before its state overflows, and assumed to keep its running
    /// cost.
    gone: f64,
    /// The share of the usual running cost below which rest counts as free.
    free: f64,
    /// Costs that shrink by this from one stretch to the next have a finite sum.
    converging: f64,
    /// A noisy path is followed for at most this many time constants. In half of them it forgets
    /// its start.
    memory: f64,
}

const SETTINGS: Settings = Settings {
    first_review: 32,
    timed_review: 1024,
    patience: 30.0,
    far: 8.0,
    gone: 1e50,
    free: 1e-6,
    converging: 0.7,
    memory: 40.0,
};

/// Called at the start of a walk and after each step, with the step's weight in the cost.
pub type Observer<'o> = &'o mut dyn FnMut(&Walk, f64);

/// A block of paths on their way.
pub struct Rollout<'a, 'o> {
    pub walk: Walk<'a>,
    pub outcomes: Vec<Outcome>,
    observer: Observer<'o>,
    steps: usize,
    /// The linear and quadratic terms of the value at each start.
    expansion: (Vec<f64>, Vec<f64>),
    /// How far each start is from the origin.
    first_distances: Vec<f64>,
    stretches: Vec<Stretch>,
    /// The mean running cost at the starts.
    usual_rate: f64,
}

/// The time to which a noisy or finite path is followed.
fn horizon(course: &Course) -> f64 {
    let (frame, problem) = (course.frame, course.frame.problem);
    if let Horizon::Fixed(end) = problem.horizon() {
        return end;
    }
    let fading = -0.5 * course.care.remainder.ln() / problem.discount_rate();
    let end = fading.min(SETTINGS.memory / frame.slowest);
    problem.clock().period().map_or(end, |period| 2.0 * period * (0.5 * end / period).ceil())
}

impl<'a, 'o> Rollout<'a, 'o> {
    /// Follows the rows of `cases` to their ends.
    pub fn run(
        course: &'a Course<'a>,
        policy: &'a Policy,
        cases: MatRef<f64>,
        stream: Stream,
        observer: Observer<'o>,
    ) -> Result<Self, Cancelled> {
        let (problem, end) = (course.frame.problem, horizon(course));
        // Half the horizon is a whole number of intervals between kicks, and at least ten.
        let walk =
            Walk::new(course, policy, cases, (0.05 * end, course.care.steps as f64 / 80.0), stream);
        let (paths, count) = (&walk.paths, walk.live.len());
        let rates = paths.rates[paths.state.len()..].iter().map(|rate| rate.abs());
        let mut stretches = vec![Stretch::default(); count];
        stretches.iter_mut().enumerate().for_each(|(lane, stretch)| stretch.close(&walk, lane));
        observer(&walk, 1.0);
        let mut rollout = Self {
            outcomes: vec![Outcome::LOST; count],
            observer,
            steps: 0,
            expansion: course.frame.expansion(&paths.state),
            first_distances: course.frame.distances(&paths.state),
            usual_rate: mean(rates.filter(|rate| rate.is_finite())).unwrap_or(0.0),
            stretches,
            walk,
        };
        rollout.walk.martingale = (problem.sources() > 0).then(|| vec![0.0; count]);
        match problem.horizon() {
            Horizon::Fixed(_) => rollout.run_to(end)?,
            _ if problem.sources() > 0 => rollout.diffuse(end)?,
            _ => rollout.settle()?,
        }
        rollout.outcomes.truncate(cases.nrows());
        Ok(rollout)
    }

    fn finish(&mut self, lane: usize, fate: Fate, cost: f64) {
        let path = self.walk.lanes[lane];
        if std::mem::take(&mut self.walk.live[lane]) && fate != Fate::Lost && cost.is_finite() {
            let (tangent, quadratic) = (self.expansion.0[path], self.expansion.1[path]);
            // The tangent may cancel the cost by accident.
            let floor = tangent.abs().min(0.1 * quadratic.abs()) + f64::MIN_POSITIVE;
            let (stake, breach) = ((cost - tangent).abs().max(floor), self.walk.breach(lane));
            self.outcomes[path] =
                Outcome { fate, cost, tangent, stake, breach, gap: f64::NAN, steps: self.steps };
        }
    }

    /// Whether the path in `lane` is far away even after discounting, and its cost is not fading. A
    /// running cost as large as a quadratic one would be at that distance counts too, which catches
    /// steep costs before they overflow.
    fn has_escaped(&self, lane: usize, distance: f64) -> bool {
        let (Walk { course, paths, .. }, time) = (&self.walk, self.walk.paths.time[lane]);
        let (running, escaped) = (paths.rates[paths.state.len() + lane], course.care.escaped);
        let is_dear = self.usual_rate > 0.0 && running > escaped * escaped * self.usual_rate;
        // Under a discount it is enough that the cost is no more than its mean so far.
        let share = if course.frame.problem.discount_rate() > 0.0 { 1.0 } else { 0.1 };
        let is_fading = running.abs() * time < share * paths.integrals[lane].abs();
        distance > SETTINGS.far
            && !is_fading
            && (is_dear || distance * course.discount(0.5 * time) > escaped)
    }

    /// Takes the live paths to `time`. Those that escape, or spend their budget of steps, are lost.
    /// Paths wait for each other at each tick and kick, which does not count against the budget.
    fn reach(&mut self, time: f64, weight: f64) -> Result<(), Cancelled> {
        let (course, problem) = (self.walk.course, self.walk.course.frame.problem);
        let from = self.walk.paths.time.iter().copied().fold(0.0, f64::max);
        let ticks = problem.clock().period().map_or(0.0, |period| (time - from) / period);
        let mut budgets = vec![2 * course.care.steps + 4 * ticks as usize; self.walk.live.len()];
        while self.walk.is_before(time) {
            let stop = self.walk.next_stop(time);
            for (budget, &now) in budgets.iter_mut().zip(&self.walk.paths.time) {
                *budget = budget.saturating_sub(usize::from(now < stop));
            }
            self.walk.step(time)?;
            (self.observer)(&self.walk, weight);
            self.steps += usize::from(self.walk.martingale.is_some());
            let distances = course.frame.distances(&self.walk.paths.state);
            for (lane, distance) in distances.into_iter().enumerate() {
                let is_gone =
                    problem.horizon() == Horizon::Endless && self.has_escaped(lane, distance);
                self.walk.live[lane] &= budgets[lane] > 0 && !is_gone;
            }
        }
        Ok(())
    }

    /// The costs so far less their control variates, plus the discounted `rests`.
    fn costs_with(&self, rests: &[f64]) -> Vec<f64> {
        let (walk, mut costs) = (&self.walk, self.walk.paths.integrals.clone());
        walk.martingale.iter().for_each(|martingale| axpy(&mut costs, -1.0, martingale));
        let lanes = costs.iter_mut().zip(rests).zip(&walk.paths.time);
        lanes.for_each(|((cost, rest), &time)| *cost += walk.course.discount(time) * rest);
        costs
    }

    /// The same with the regulator's value for the rest.
    fn costs_to_rest(&self) -> Vec<f64> {
        let (mut linear, quadratic) = self.walk.course.frame.expansion(&self.walk.paths.state);
        axpy(&mut linear, 1.0, &quadratic);
        self.costs_with(&linear)
    }

    fn run_to(&mut self, end: f64) -> Result<(), Cancelled> {
        self.reach(end, 1.0)?;
        let terminal = self.walk.terminal();
        for (lane, cost) in self.costs_with(&terminal).into_iter().enumerate() {
            self.finish(lane, Fate::Stabilized, cost);
        }
        Ok(())
    }

    /// Follows noisy paths until they are discounted away or have forgotten their start. The cost
    /// of the second half of that time is extrapolated to all later time. Adding the regulator's
    /// value removes most of the transient, which makes that accurate.
    fn diffuse(&mut self, end: f64) -> Result<(), Cancelled> {
        let (frame, discount) = (self.walk.course.frame, self.walk.course.discount(0.5 * end));
        let late = if discount < 1.0 { 1.0 / (1.0 - discount) } else { 1.0 };
        self.reach(0.5 * end, 1.0)?;
        let early = self.costs_to_rest();
        self.reach(end, late)?;
        let whole = self.costs_to_rest();
        for (lane, distance) in frame.distances(&self.walk.paths.state).into_iter().enumerate() {
            let is_near =
                distance < SETTINGS.far && (frame.decay.is_some() || frame.linearization.is_none());
            let fate = if is_near { Fate::Stabilized } else { Fate::Drifting };
            self.finish(lane, fate, early[lane] + late * (whole[lane] - early[lane]));
        }
        Ok(())
    }

    /// Follows endless paths without noise.
    fn settle(&mut self) -> Result<(), Cancelled> {
        let Course { frame, care, .. } = self.walk.course;
        let is_timed = frame.problem.is_time_dependent();
        let first =
            if is_timed { SETTINGS.timed_review.min(care.steps) } else { SETTINGS.first_review };
        while self.walk.live.contains(&true) {
            if let Some(tick) = self.walk.next_tick() {
                self.reach(tick, 1.0)?;
            } else {
                self.walk.step(f64::INFINITY)?;
                (self.observer)(&self.walk, 1.0);
            }
            self.steps += 1;
            self.retire();
            if self.steps.is_power_of_two() && 2 * self.steps >= first {
                for lane in self.walk.live_lanes() {
                    self.stretches[self.walk.lanes[lane]].close(&self.walk, lane);
                }
                if self.steps >= first {
                    self.retire();
                    self.review();
                }
            }
            self.walk.compact();
        }
        Ok(())
    }

    /// How far each path moves in a unit of time.
    fn speeds(&self) -> Vec<f64> {
        let (frame, paths) = (self.walk.course.frame, &self.walk.paths);
        let mut velocities = paths.rates[..paths.state.len()].to_vec();
        if frame.problem.clock() == Clock::Discrete {
            axpy(&mut velocities, -1.0, &paths.state);
        }
        frame.lengths(velocities)
    }

    /// The fate of a path that has come to rest, and not at the frame's origin.
    fn at_rest(&self) -> Fate {
        let frame = self.walk.course.frame;
        if self.walk.course.has_target && frame.problem.discount_rate() > 0.0 {
            Fate::Resting
        } else {
            Fate::Stabilized
        }
    }

    /// Ends the paths that have escaped, come to the equilibrium, or been discounted away.
    fn retire(&mut self) {
        let Course { frame, care, .. } = self.walk.course;
        let (rate, size) = (frame.problem.discount_rate(), self.walk.paths.state.len());
        let (mut to_rest, mut speeds) = (None, None);
        for (lane, distance) in frame.distances(&self.walk.paths.state).into_iter().enumerate() {
            if !self.walk.live[lane] {
                continue;
            }
            let (time, cost) = (self.walk.paths.time[lane], self.walk.paths.integrals[lane]);
            let running = self.walk.paths.rates[size + lane];
            // Far along a neutral direction, rest may cost more than the linearisation says.
            let is_free = frame.neutral.is_none()
                || running.abs() <= care.settled * frame.slowest * cost.abs();
            let is_paid = rate * time > -care.remainder.ln()
                && running.abs() / rate.min(frame.slowest) <= care.remainder * cost.abs();
            // A path that starts near the equilibrium must first approach it or stop, since it may
            // be leaving.
            let path = self.walk.lanes[lane];
            let has_come =
                distance <= 0.1 * self.first_distances[path] || self.stretches[path].still > 0;
            let is_there = distance < care.settled && is_free && (has_come || !care.is_final);
            if self.has_escaped(lane, distance) {
                self.finish(lane, Fate::Lost, cost);
            } else if self.walk.course.has_target && is_there {
                let cost = to_rest.get_or_insert_with(|| self.costs_to_rest())[lane];
                self.finish(lane, Fate::Stabilized, cost);
            } else if is_paid || rate > 0.0 && distance > SETTINGS.gone {
                let speed = speeds.get_or_insert_with(|| self.speeds())[lane];
                let is_still = speed * time.max(frame.unit_of_time()) < 0.1 * care.settled
                    || self.stretches[path].still > 0;
                let is_late = time
                    > SETTINGS.patience
                        * frame.unit_of_time().max(frame.decay.map_or(0.0, f64::recip));
                if is_still || is_late || distance > SETTINGS.far || !care.is_final {
                    let fate = if is_still { self.at_rest() } else { Fate::Drifting };
                    self.finish(lane, fate, cost + running / rate);
                }
            }
        }
    }

    /// Ends the paths that have come to rest or stopped paying, and all if the steps have run out.
    fn review(&mut self) {
        let Course { frame, care, .. } = self.walk.course;
        let (rate, share, is_last) =
            (frame.problem.discount_rate(), 10.0 * care.remainder, self.steps >= care.steps);
        // A path that starts almost at rest costs too little to give a scale, so the others' costs
        // do.
        let paths = self.outcomes.iter().zip(&self.stretches);
        let known = paths.filter(|(outcome, stretch)| outcome.is_held() || stretch.still > 0);
        let usual_cost =
            mean(known.map(|(outcome, stretch)| outcome.cost.abs().min(stretch.cost.abs())))
                .unwrap_or(0.0);
        let (speeds, distances, to_rest) =
            (self.speeds(), frame.distances(&self.walk.paths.state), self.costs_to_rest());
        for lane in self.walk.live_lanes() {
            let (stretch, time) =
                (&self.stretches[self.walk.lanes[lane]], self.walk.paths.time[lane]);
            let (running, is_far) =
                (stretch.paid.abs() / stretch.span, distances[lane] > SETTINGS.far);
            let resolution = share * (stretch.cost.abs() + usual_cost);
            // Chatter can keep the elapsed time small, so the running cost must also be small in
            // itself.
            let is_paid = running * time.max(frame.decay.map_or(0.0, f64::recip)) <= resolution
                && running <= share * self.usual_rate;
            // A path that has stopped where the running cost is not zero pays that for ever.
            let is_stuck = speeds[lane] * time < 1e-3 * care.settled
                && running > SETTINGS.free * self.usual_rate;
            let moving = if stretch.still > 0 { self.at_rest() } else { Fate::Drifting };
            let (fate, tail) = if rate > 0.0 && stretch.still > 1 {
                (moving, stretch.steady_tail(rate))
            } else if rate == 0.0
                && is_paid
                && !is_stuck
                && (stretch.still > 0 || is_far || is_last)
            {
                (moving, stretch.geometric_tail(0.5))
            } else if rate == 0.0 && is_stuck && stretch.still > 1 && stretch.shrinkage > 1.5 {
                (Fate::Unfinished, to_rest[lane] - stretch.cost)
            } else if !is_last {
                continue;
            } else if care.is_final && stretch.shrinkage < SETTINGS.converging {
                (moving, stretch.geometric_tail(SETTINGS.converging))
            } else if care.is_final && rate > 0.0 && !is_far {
                (moving, stretch.steady_tail(rate))
            } else {
                (Fate::Unfinished, to_rest[lane] - stretch.cost)
            };
            self.finish(lane, fate, stretch.cost + tail);
            let outcome = &mut self.outcomes[self.walk.lanes[lane]];
            if rate == 0.0 {
                outcome.stake = outcome.stake.max(resolution);
            }
        }
    }
}
