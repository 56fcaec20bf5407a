//! Closed-loop trajectories for the user.

use core_linalg::random::Stream;
use core_linalg::{check, parallel};
use faer::{Mat, MatRef};

use super::course::{BLOCK, Care, Course};
use super::starts::joined;
use super::walk::Walk;
use crate::law::{Law, Rows};
use crate::local::frame::Frame;
use crate::{Clock, Error, Horizon, Problem, batch};

/// The most steps that the integrator may take between two recorded times.
const MOST_STEPS: usize = 1_000_000;

/// The longest horizon, in time constants.
const LONGEST: f64 = 1e9;

/// The intervals that are recorded by default.
const RECORDS: usize = 200;

/// The settings of a closed-loop simulation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Simulation {
    /// The time at which it ends.
    pub horizon: f64,
    /// The equal intervals at whose ends the path is recorded. The integrator chooses its own
    /// steps between them. In discrete time they are rounded to whole steps.
    pub steps: usize,
    /// The seed of the noise, if the problem has any.
    pub seed: u64,
}

/// One closed-loop path, with a row for each time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trajectory {
    /// The recorded times, from zero to the horizon.
    pub times: Vec<f64>,
    /// The states. Periodic ones are not wrapped.
    pub states: Mat<f64>,
    /// The controls.
    pub controls: Mat<f64>,
    /// The discounted cost or reward, with the final one if the path reaches the problem's horizon.
    pub cost: f64,
    /// The worst breach of a limit, as a share of its [scale](crate::Breach::scale). It is infinite
    /// if the path goes where a limit is undefined.
    pub breach: f64,
}

/// Many closed-loop paths in a few arrays. Each holds what a [`Trajectory`] does, path after path and
/// row after row.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Trajectory` describes each")]
pub struct Trajectories {
    pub times: Vec<f64>,
    pub states: Vec<f64>,
    pub controls: Vec<f64>,
    pub costs: Vec<f64>,
    pub breaches: Vec<f64>,
}

impl Simulation {
    /// A simulation to `horizon`, recorded over 200 intervals.
    pub fn new(horizon: f64) -> Self {
        Self { horizon, steps: RECORDS, seed: 0 }
    }

    /// The same, to the problem's own horizon unless one is given. In discrete time it records each step.
    pub fn of(problem: &Problem, horizon: Option<f64>) -> Result<Self, Error> {
        let horizon = match (horizon, problem.horizon()) {
            (Some(end), _) | (None, Horizon::Fixed(end)) => end,
            _ => {
                return Err(Error::Unsupported(
                    "simulate needs a horizon, as the problem has none".into(),
                ));
            }
        };
        let steps =
            if problem.clock() == Clock::Discrete { horizon.max(1.0) as usize } else { RECORDS };
        Ok(Self { steps, ..Self::new(horizon) })
    }

    /// The path of `problem` under `law` from each row of `starts`.
    ///
    /// The problem need not be the one that the law was made for, which tests its robustness. A
    /// path that blows up is an [`Error::Diverged`].
    pub fn run<'a>(
        &self,
        problem: &Problem,
        law: &Law,
        starts: impl Into<Rows<'a>>,
    ) -> Result<Vec<Trajectory>, Error> {
        let all = self.record(problem, law, starts)?;
        let (count, rows) = (all.costs.len(), all.times.len());
        // A matrix pads its columns.
        let columns = (law.states() + law.controls() + 1) as f64;
        check::memory("the trajectories", 8.0 * count as f64 * (rows + 32) as f64 * columns)?;
        let matrix = |all: &[f64], path: usize| {
            let size = all.len() / count;
            MatRef::from_row_major_slice(&all[path * size..][..size], rows, size / rows).to_owned()
        };
        let trajectory = |path: usize| Trajectory {
            times: all.times.clone(),
            states: matrix(&all.states, path),
            controls: matrix(&all.controls, path),
            cost: all.costs[path],
            breach: all.breaches[path],
        };
        Ok((0..count).map(trajectory).collect())
    }

    /// The same paths, in the least memory.
    pub fn record<'a>(
        &self,
        problem: &Problem,
        law: &Law,
        starts: impl Into<Rows<'a>>,
    ) -> Result<Trajectories, Error> {
        let (horizon, is_discrete) = (self.horizon, problem.clock() == Clock::Discrete);
        check::positive("horizon", horizon)?;
        let is_whole = !is_discrete || horizon.fract() == 0.0;
        check::range("horizon", horizon, is_whole, "a whole number of steps")?;
        check::at_least("steps", self.steps, 1)?;
        law.check_plant(problem, Some(horizon))?;
        let cases = joined(problem, law.policy(), starts.into())?;
        let steps = if is_discrete { self.steps.min(horizon as usize) } else { self.steps };
        let (count, [states, controls]) = (cases.nrows(), [law.states(), law.controls()]);
        let rows = count as f64 * (steps as f64 + 1.0);
        let numbers = rows * (states + controls) as f64 + steps as f64;
        check::memory("the trajectories", 8.0 * numbers)?;
        let frame = Frame::new(problem);
        let pace = frame.slowest.max(problem.clock().period().map_or(0.0, f64::recip));
        let is_short = horizon * pace < LONGEST;
        check::range("horizon", horizon, is_short, "under 10⁹ of the problem's time constants")?;
        let course = Course { resting: Some(0.0), ..Course::new(&frame, Care::SIMULATION)? };

        let time = |k: usize| horizon * (k as f64 / steps as f64);
        let times: Vec<f64> =
            (0..=steps).map(|k| if is_discrete { time(k).round() } else { time(k) }).collect();
        let widths = [times.len() * states, times.len() * controls, 1, 1];
        let mut all = widths.map(|width| vec![0.0; count * width]);
        let mut parts: Vec<_> =
            all.iter_mut().zip(widths).map(|(all, width)| all.chunks_mut(BLOCK * width)).collect();
        let blocks = (0..count)
            .step_by(BLOCK)
            .map(|first| (first, [0, 1, 2, 3].map(|k| parts[k].next().unwrap_or_default())));
        let work = 4.0 * rows * (problem.evaluation_cost() + law.policy().cost());
        parallel::try_for_each(blocks, work, |(first, out)| {
            let (cases, stream) =
                (cases.subrows(first, out[2].len()), Stream::new(self.seed, first as u64));
            let walk = Walk::new(&course, law.policy(), cases, (times[1], f64::INFINITY), stream);
            record(walk, &times, first, out)
        })?;
        let [states, controls, costs, breaches] = all;
        Ok(Trajectories { times, states, controls, costs, breaches })
    }
}

/// Writes the states, controls, costs and breaches of the paths of `walk`, numbered from `first`.
fn record(
    mut walk: Walk,
    times: &[f64],
    first: usize,
    [states, controls, costs, breaches]: [&mut [f64]; 4],
) -> Result<(), Error> {
    let (problem, count, lanes) = (walk.course.frame.problem, walk.live.len(), 0..costs.len());
    let diverged = |walk: &Walk, lane: usize| Error::Diverged {
        path: first + lane,
        time: walk.paths.time[lane],
    };
    for (k, &time) in times.iter().enumerate() {
        let arrived = walk.reach(time, MOST_STEPS)?;
        let is_finite = |lane| {
            batch::sample(&walk.system.controls, count, lane)
                .chain(batch::sample(&walk.paths.state, count, lane))
                .all(f64::is_finite)
        };
        if let Some(lane) = lanes.clone().find(|&lane| !(walk.live[lane] && is_finite(lane))) {
            return Err(diverged(&walk, lane));
        }
        if !arrived {
            return Err(Error::Unsupported(format!(
                "the paths need over {MOST_STEPS} steps of the integrator to reach the recorded time {time}: \
                 record more `steps`, or shorten the horizon"
            )));
        }
        for (out, now) in
            [(&mut *states, &walk.paths.state), (&mut *controls, &walk.system.controls)]
        {
            let width = now.len() / count;
            for (lane, path) in out.chunks_exact_mut(times.len() * width).enumerate() {
                let row = path[k * width..][..width].iter_mut();
                row.zip(batch::sample(now, count, lane)).for_each(|(to, x)| *to = x);
            }
        }
    }
    let end = times[times.len() - 1];
    let terminal =
        if problem.horizon() == Horizon::Fixed(end) { walk.terminal() } else { vec![0.0; count] };
    for lane in lanes {
        costs[lane] = problem.sign()
            * (walk.paths.integrals[lane] + walk.course.discount(end) * terminal[lane]);
        breaches[lane] = walk.breach(lane);
        if !costs[lane].is_finite() {
            return Err(diverged(&walk, lane));
        }
    }
    Ok(())
}

impl Law {
    /// The path of `problem` from one state, with the defaults of [`Simulation::of`].
    pub fn simulate(
        &self,
        problem: &Problem,
        start: &[f64],
        horizon: f64,
    ) -> Result<Trajectory, Error> {
        let start = MatRef::from_row_major_slice(start, 1, start.len());
        Ok(Simulation::of(problem, Some(horizon))?.run(problem, self, start)?.swap_remove(0))
    }

    /// Requires a plant that this law can steer until `end`, or else to the plant's own horizon.
    pub(crate) fn check_plant(&self, problem: &Problem, end: Option<f64>) -> Result<(), Error> {
        problem.refuse_regimes_and_stopping("a simulation")?;
        check::length("the problem's state", problem.states(), self.states())?;
        check::length("the problem's control", problem.controls(), self.controls())?;
        if problem.parameters().min(self.parameters()) > 0 {
            check::length("the problem's parameters", problem.parameters(), self.parameters())?;
        }
        let last = match problem.horizon() {
            Horizon::Fixed(last) => last,
            Horizon::Endless => f64::INFINITY,
            Horizon::Free { .. } => {
                return Err(Error::Unsupported("a law cannot take a free horizon".into()));
            }
        };
        let (end, last) =
            (end.unwrap_or(last), last.min(self.policy().last_time().unwrap_or(last)));
        let requirement = format!("at most that of the problem and the law, {last}");
        Ok(check::range("horizon", end, end <= last, &requirement)?)
    }
}
