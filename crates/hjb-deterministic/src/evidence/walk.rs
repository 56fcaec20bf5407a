//! A block of closed-loop paths on its way through time: the flow, the ticks of the clock, the kicks of
//! noise, and the limits that it breaks.

use core_linalg::dynamics::Paths;
use core_linalg::progress::{self, Cancelled};
use core_linalg::random::Stream;
use core_linalg::simd::axpy;
use faer::MatRef;

use super::closed_loop::ClosedLoop;
use super::course::Course;
use super::noise;
use crate::batch::{self, LANES};
use crate::law::Policy;
use crate::local::frame::{half_squares, noise_rate};
use crate::{Clock, Horizon};

/// A tick this near a stop, in periods, is at that stop.
const SIMULTANEOUS: f64 = 1e-7;

/// Where in a step the limits on the state are checked, beside its end.
const INSIDE: [f64; 3] = [0.25, 0.5, 0.75];

pub struct Walk<'a> {
    pub course: &'a Course<'a>,
    pub system: ClosedLoop<'a>,
    pub paths: Paths,
    /// The index of the path in each lane, and whether it is still followed.
    pub lanes: Vec<usize>,
    pub live: Vec<bool>,
    /// For each path, the largest value of each limit so far, or zero.
    pub breaches: Vec<Vec<f64>>,
    /// The noise that the last step ended with, or nothing.
    pub kicks: Vec<f64>,
    /// If set, each lane's sum of the changes that the noise made in the value. It has mean zero
    /// and explains most of the cost's variance, so it serves as a control variate.
    pub martingale: Option<Vec<f64>>,
    /// The time between kicks, and the kicks and ticks so far.
    interval: f64,
    kicked: f64,
    ticks: f64,
    pub stream: Stream,
}

impl<'a> Walk<'a> {
    /// Each row of `cases` is a state and then the parameters. The interval between kicks of noise
    /// divides the clock's period or, without one, `span`. It is no shorter than about `span /
    /// most`.
    pub fn new(
        course: &'a Course<'a>,
        policy: &'a Policy,
        cases: MatRef<f64>,
        (span, most): (f64, f64),
        stream: Stream,
    ) -> Self {
        let (frame, problem) = (course.frame, course.frame.problem);
        let (states, parameters) = cases.split_at_col(problem.states());
        let (x, mut system) =
            (batch::padded(states), ClosedLoop::new(course, policy, batch::padded(parameters)));
        let count = x.len() / problem.states();
        let rate = |lane| {
            let parameters: Vec<f64> = batch::sample(&system.parameters, count, lane).collect();
            frame.resting_rate_at(&parameters)
        };
        system.resting =
            (0..count).map(|lane| course.resting.unwrap_or_else(|| rate(lane))).collect();
        system.act(&vec![0.0; count], &x);
        let paths = course.integrator.start(&mut system, x, 1, 0.0, 0.1 / frame.fastest);
        let shortest = noise::longest_interval(frame).max(span / most);
        let span = problem.clock().period().unwrap_or(span);
        let mut walk = Self {
            course,
            system,
            paths,
            lanes: (0..count).collect(),
            live: (0..count).map(|lane| lane < cases.nrows()).collect(),
            breaches: vec![vec![0.0; course.every_limit.len()]; count],
            kicks: Vec::new(),
            martingale: None,
            interval: if problem.sources() > 0 {
                span / (span / shortest).ceil()
            } else {
                f64::INFINITY
            },
            kicked: 0.0,
            ticks: 0.0,
            stream,
        };
        walk.note_limits(None);
        walk
    }

    pub fn live_lanes(&self) -> Vec<usize> {
        (0..self.live.len()).filter(|&lane| self.live[lane]).collect()
    }

    /// Whether a live path has yet to reach `time`.
    pub fn is_before(&self, time: f64) -> bool {
        self.live.iter().zip(&self.paths.time).any(|(&live, &now)| live && now < time)
    }

    /// The time of the clock's next tick, if it has any.
    pub fn next_tick(&self) -> Option<f64> {
        self.course.frame.problem.clock().period().map(|period| (self.ticks + 1.0) * period)
    }

    /// The times of the next tick and the next kick. A tick within rounding of `until` is moved to
    /// it.
    fn next_events(&self, until: f64) -> [f64; 2] {
        let (clock, tick) = (self.course.frame.problem.clock(), self.next_tick());
        let tick = tick.unwrap_or(f64::INFINITY);
        let is_at_end = (tick - until).abs() < SIMULTANEOUS * clock.period().unwrap_or(0.0);
        [if is_at_end { until } else { tick }, (self.kicked + 0.5) * self.interval]
    }

    /// Where paths next wait for each other, on their way to `until`.
    pub fn next_stop(&self, until: f64) -> f64 {
        self.next_events(until).into_iter().fold(until, f64::min)
    }

    /// Steps until the live paths are at `time`, and returns whether `most` tries were enough.
    pub fn reach(&mut self, time: f64, most: usize) -> Result<bool, Cancelled> {
        for _ in 0..most {
            if !self.is_before(time) {
                break;
            }
            self.step(time)?;
        }
        Ok(!self.is_before(time))
    }

    /// Tries one step on each live path, which ends no later than `until` or the next tick or kick.
    pub fn step(&mut self, until: f64) -> Result<(), Cancelled> {
        progress::report("following paths", self.ticks as usize, None)?;
        self.kicks.clear();
        let clock = self.course.frame.problem.clock();
        if clock == Clock::Discrete {
            self.jump();
            return Ok(());
        }
        let ([tick, kick], stop) = (self.next_events(until), self.next_stop(until));
        let paths = &mut self.paths;
        for (end, &live) in paths.end.iter_mut().zip(&self.live) {
            *end = if live { stop } else { 0.0 };
        }
        if self.system.begin_try(&mut paths.proposal) {
            // A jump shortens steps as stiffness does, but must not switch the integrator to
            // implicit steps.
            paths.held_back = 0;
        }
        let is_limited = clock == Clock::Continuous && self.course.limits.is_some();
        let before = is_limited.then(|| [paths.state.clone(), paths.rates.clone()]);
        self.course.integrator.advance(&mut self.system, paths);
        for (lane, live) in self.live.iter_mut().enumerate() {
            *live &= !paths.has_stalled(lane, self.course.frame.fastest.recip());
        }
        if let Some(before) = before {
            self.note_limits(Some(before));
        }
        if stop.is_finite() && !self.is_before(stop) {
            if stop == kick {
                self.kicked += 1.0;
                let kicks = draw(&mut self.system, &self.paths, self.interval, &mut self.stream);
                self.add_kicks(kicks);
                self.paths.refresh(&mut self.system);
            }
            if stop == tick {
                self.tick();
            }
        }
        Ok(())
    }

    /// One step in discrete time.
    fn jump(&mut self) {
        let (paths, count) = (&mut self.paths, self.live.len());
        // The noise's strength is that at the step's start.
        let kicks = (self.interval.is_finite())
            .then(|| draw(&mut self.system, paths, 1.0, &mut self.stream));
        for (lane, live) in self.live.iter_mut().enumerate() {
            *live &= batch::sample(&paths.rates, count, lane).all(f64::is_finite);
            paths.taken[lane] = f64::from(*live);
            if *live {
                let entries = (lane..paths.state.len()).step_by(count);
                entries.for_each(|k| paths.state[k] = paths.rates[k]);
                paths.integrals[lane] += paths.rates[paths.state.len() + lane];
                paths.time[lane] += 1.0;
            }
        }
        if let Some(kicks) = kicks {
            self.add_kicks(kicks);
        }
        self.tick();
    }

    fn tick(&mut self) {
        self.ticks += 1.0;
        self.system.act(&self.paths.time, &self.paths.state);
        self.paths.refresh(&mut self.system);
        self.note_limits(None);
    }

    fn add_kicks(&mut self, [mut kicks, means]: [Vec<f64>; 2]) {
        let (frame, paths, count) = (self.course.frame, &mut self.paths, self.live.len());
        let live: Vec<f64> = self.live.iter().map(|&live| live.into()).collect();
        batch::scale(&mut kicks, &live);
        if let Some(martingale) = &mut self.martingale {
            // What a kick adds to the value, less its mean.
            let mut gains =
                batch::dots(self.system.costates(&paths.time, &paths.state), &kicks, count);
            if let Some(local) = frame.linearization {
                axpy(&mut gains, 1.0, &half_squares(local, &kicks));
                axpy(&mut gains, -1.0, &means);
            }
            for lane in (0..count).filter(|&lane| self.live[lane] && gains[lane].is_finite()) {
                martingale[lane] += self.course.discount(paths.time[lane]) * gains[lane];
            }
        }
        axpy(&mut paths.state, 1.0, &kicks);
        if frame.problem.reflects() {
            let (low, high) = frame.problem.state_bounds();
            for (line, (&low, &high)) in
                paths.state.chunks_exact_mut(count).zip(low.iter().zip(high))
            {
                line.iter_mut().for_each(|x| *x = (2.0 * x.clamp(low, high) - *x).clamp(low, high));
            }
        }
        self.kicks = kicks;
    }

    /// Records the breaches now and, given the states and rates `before` a step, within that step.
    fn note_limits(&mut self, before: Option<[Vec<f64>; 2]>) {
        let (Some(limits), paths, count) = (&self.course.limits, &self.paths, self.live.len())
        else {
            return;
        };
        let end = match self.course.frame.problem.horizon() {
            Horizon::Fixed(end) => end * (1.0 - SIMULTANEOUS),
            _ => f64::INFINITY,
        };
        let (mut values, mut x, mut times) =
            (vec![0.0; limits.each.len() * count], paths.state.clone(), paths.time.clone());
        for share in std::iter::once(1.0).chain(INSIDE.into_iter().filter(|_| before.is_some())) {
            if let Some([from, rates]) = &before {
                // Hermite's cubic.
                for first in (0..x.len()).step_by(count) {
                    for (k, &h) in (first..first + count).zip(&paths.taken) {
                        let change = paths.state[k] - from[k];
                        let bow = (1.0 - share) * (h * rates[k] - change)
                            - share * (h * paths.rates[k] - change);
                        x[k] = from[k] + share * (change + (1.0 - share) * bow);
                    }
                }
                times.copy_from_slice(&paths.time);
                axpy(&mut times, share - 1.0, &paths.taken);
            }
            self.system.apply(&limits.function, &times, &x, &mut values);
            for lane in (0..count)
                .filter(|&lane| self.live[lane] && (before.is_none() || paths.taken[lane] > 0.0))
            {
                let worst = self.breaches[self.lanes[lane]].iter_mut().zip(&limits.each);
                for ((worst, limit), value) in worst.zip(batch::sample(&values, count, lane)) {
                    let binds = if limit.reads_control {
                        share == 1.0 && times[lane] < end
                    } else {
                        times[lane] > 0.0
                    };
                    // An interpolated point may lie outside a limit's domain although the path does not.
                    let value = if share == 1.0 { broken_if_undefined(value) } else { value };
                    *worst = if binds { worst.max(value) } else { *worst };
                }
            }
        }
    }

    /// The worst breach of each lane's path, in units of the limits' scales.
    pub fn breach(&self, lane: usize) -> f64 {
        let limits = self.course.every_limit.iter().zip(&self.breaches[self.lanes[lane]]);
        limits.map(|(limit, worst)| worst / limit.scale).fold(0.0, f64::max)
    }

    /// The final cost of each lane. It notes how far the final constraints are from zero.
    pub fn terminal(&mut self) -> Vec<f64> {
        let (problem, count) = (self.course.frame.problem, self.live.len());
        let mut out = vec![0.0; (1 + problem.final_constraints()) * count];
        if let Some(traced) = problem.traced() {
            let mut x = self.paths.state.clone();
            problem.wrap(&mut x);
            let arguments = [&x[..], &self.system.parameters[..problem.parameters() * count]];
            traced.terminal.eval_block(&mut self.system.workspace, count, &arguments, &mut out);
        }
        let first = self.course.every_limit.len() - problem.final_constraints();
        for (k, value) in out.drain(count..).enumerate() {
            self.breaches[self.lanes[k % count]][first + k / count] =
                broken_if_undefined(value.abs());
        }
        out
    }

    /// Drops the paths that have ended, as far as whole registers allow.
    pub fn compact(&mut self) {
        let (count, live) = (self.live.len(), self.live.iter().filter(|&&live| live).count());
        if 0 < live && live.next_multiple_of(LANES) < count {
            let mut kept: Vec<usize> = (0..count).collect();
            kept.sort_by_key(|&lane| !self.live[lane]);
            kept.truncate(live.next_multiple_of(LANES));
            self.paths.keep(&kept);
            self.system.keep(count, &kept);
            self.lanes = kept.iter().map(|&lane| self.lanes[lane]).collect();
            self.live = kept.iter().map(|&lane| self.live[lane]).collect();
        }
    }
}

/// A limit that has no value at a point of the path must not count as kept.
fn broken_if_undefined(value: f64) -> f64 {
    if value.is_nan() { f64::INFINITY } else { value }
}

/// The kicks of the problem's noise over `interval` at the present states and controls, and the
/// mean that each adds to the regulator's value.
fn draw(
    system: &mut ClosedLoop,
    paths: &Paths,
    interval: f64,
    stream: &mut Stream,
) -> [Vec<f64>; 2] {
    let (frame, count) = (system.course.frame, paths.count());
    let diffusion = frame.problem.traced().and_then(|traced| traced.diffusion.as_ref());
    let (None, Some(diffusion)) = (frame.problem.noise(), diffusion) else {
        let Some(noise) = frame.problem.noise() else {
            return [paths.state.len(), count].map(|size| vec![0.0; size]);
        };
        let rate = frame.linearization.map_or(0.0, |local| noise_rate(local, noise));
        return [noise::kicks(noise, interval, count, stream), vec![interval * rate; count]];
    };
    let draws = noise::draws(frame.problem.sources(), interval, count, stream);
    let (mut matrix, mut means) = (vec![0.0; diffusion.outputs() * count], vec![0.0; count]);
    system.apply(diffusion, &paths.time, &paths.state, &mut matrix);
    let squares = frame.linearization.map(|local| half_squares(local, &matrix)).unwrap_or_default();
    squares.chunks_exact(count).for_each(|source| axpy(&mut means, interval, source));
    [
        matrix.chunks_exact(draws.len()).flat_map(|row| batch::dots(row, &draws, count)).collect(),
        means,
    ]
}
