//! Closed-loop trajectories for the user.

use core_linalg::random::Stream;
use core_linalg::{check, parallel, progress, simd};
use faer::{Mat, MatRef};

use crate::batch;
use crate::evidence::paths::{BLOCK, ClosedLoop, Paths, Stepper, noise};
use crate::law::Law;
use crate::local::frame::Frame;
use crate::{Error, Problem};

/// The most steps that the integrator may take between two recorded times.
const MOST_STEPS: usize = 1_000_000;

/// The longest horizon, in time constants.
const LONGEST: f64 = 1e9;

/// The settings of a closed-loop simulation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Simulation {
    /// The time at which it ends.
    pub horizon: f64,
    /// The equal intervals at whose ends the path is recorded. The integrator chooses its own
    /// steps between them.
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
    /// The discounted cost up to the horizon.
    pub cost: f64,
}

impl Simulation {
    /// A simulation to `horizon`, recorded over 200 intervals.
    pub fn new(horizon: f64) -> Self {
        Self { horizon, steps: 200, seed: 0 }
    }

    /// The path of `problem` under `law` from each row of `starts`.
    ///
    /// The problem need not be the one that the law was made for, which tests its robustness. A
    /// path that blows up is an [`Error::Diverged`].
    pub fn run(
        &self,
        problem: &Problem,
        law: &Law,
        starts: MatRef<f64>,
    ) -> Result<Vec<Trajectory>, Error> {
        problem.require("simulate", &[crate::Feature::Noise])?;
        check::positive("horizon", self.horizon)?;
        check::at_least("steps", self.steps, 1)?;
        check::length("the problem's state", problem.states(), law.states())?;
        check::length("the problem's control", problem.controls(), law.controls())?;
        check::not_empty("starts", starts.nrows())?;
        check::matrix("starts", starts, starts.nrows(), law.states())?;
        let rows = starts.nrows() as f64 * (self.steps as f64 + 1.0);
        check::memory("the trajectories", 8.0 * rows * (law.states() + law.controls() + 1) as f64)?;
        let frame = Frame::new(problem);
        let is_short = self.horizon * frame.slowest < LONGEST;
        check::range(
            "horizon",
            self.horizon,
            is_short,
            "under 10⁹ of the problem's time constants",
        )?;
        // The fastest mode sets an explicit method's steps, and noise sets any method's.
        let is_stiff =
            self.horizon * frame.fastest > 1.5 * self.steps.max(1000) as f64 && frame.is_stiff();
        let stepper =
            if is_stiff || problem.noise().is_some() { Stepper::new } else { Stepper::precise };
        let stepper = stepper(&frame, 1e-6);
        let work = 4.0 * rows * (problem.evaluation_cost() + law.policy().cost());
        let blocks = parallel::try_map((0..starts.nrows()).step_by(BLOCK), work, |first| {
            let starts = starts.subrows(first, BLOCK.min(starts.nrows() - first));
            self.block(&frame, &stepper, law, starts, first)
        })?;
        Ok(blocks.into_iter().flatten().collect())
    }

    fn block(
        &self,
        frame: &Frame,
        stepper: &Stepper,
        law: &Law,
        starts: MatRef<f64>,
        first: usize,
    ) -> Result<Vec<Trajectory>, Error> {
        let (problem, rate) = (frame.problem, frame.problem.discount_rate());
        let times: Vec<f64> =
            (0..=self.steps).map(|k| self.horizon * (k as f64 / self.steps as f64)).collect();
        let empty = Trajectory {
            states: Mat::zeros(times.len(), law.states()),
            controls: Mat::zeros(times.len(), law.controls()),
            cost: frame.resting_cost() * -(-rate * self.horizon).exp_m1(),
            times: times.clone(),
        };
        let mut trajectories = vec![empty; starts.nrows()];
        let (mut system, mut stream) =
            (ClosedLoop::new(problem, law.policy()), Stream::new(self.seed, first as u64));
        let mut paths = stepper.start(&mut system, batch::padded(starts));
        let (count, interval) = (paths.live.len(), times[1]);
        paths.live[starts.nrows()..].fill(false);
        for (k, &time) in times.iter().enumerate() {
            if let Some(noise) = problem.noise().filter(|_| k > 0) {
                let kicks = (4.0 * interval / noise::longest_interval(frame, noise)).ceil();
                for kick in (0..kicks as usize).rev() {
                    let until = time - (kick as f64 + 0.5) * interval / kicks;
                    follow(stepper, &mut system, &mut paths, until, first)?;
                    let kicks = noise::kicks(noise, interval / kicks, count, &mut stream);
                    simd::axpy(&mut paths.state, 1.0, &kicks);
                    stepper.refresh(&mut system, &mut paths);
                }
            }
            progress::report("simulating", k, Some(self.steps))?;
            follow(stepper, &mut system, &mut paths, time, first)?;
            let [states, controls] =
                [&paths.state, &system.controls].map(|v| batch::rows(v, count));
            for (lane, trajectory) in trajectories.iter_mut().enumerate() {
                trajectory.states.row_mut(k).copy_from(states.row(lane));
                trajectory.controls.row_mut(k).copy_from(controls.row(lane));
            }
        }
        for (lane, trajectory) in trajectories.iter_mut().enumerate() {
            trajectory.cost += paths.cost[lane];
            if !(trajectory.cost.is_finite() && trajectory.controls.is_all_finite()) {
                return Err(Error::Diverged { path: first + lane, time: self.horizon });
            }
        }
        Ok(trajectories)
    }
}

/// Takes the live paths to the time `until`. They are numbered from `first`.
fn follow(
    stepper: &Stepper,
    system: &mut ClosedLoop,
    paths: &mut Paths,
    until: f64,
    first: usize,
) -> Result<(), Error> {
    for step in 0..MOST_STEPS {
        progress::report("following paths", step, None)?;
        if !paths.before(until) {
            return Ok(());
        }
        stepper.advance(system, paths, until);
        let is_stuck = |&lane: &usize| {
            paths.live[lane] && paths.time[lane] < until && stepper.has_stalled(paths, lane)
        };
        if let Some(lane) = (0..paths.live.len()).find(is_stuck) {
            return Err(Error::Diverged { path: first + lane, time: paths.time[lane] });
        }
    }
    Err(Error::Unsupported(format!(
        "the paths need over {MOST_STEPS} steps of the integrator to reach the recorded time {until}: \
         record more `steps`, or shorten the horizon"
    )))
}

impl Law {
    /// The path of `problem` from one state, with the defaults of [`Simulation::new`].
    pub fn simulate(
        &self,
        problem: &Problem,
        start: &[f64],
        horizon: f64,
    ) -> Result<Trajectory, Error> {
        let start = MatRef::from_row_major_slice(start, 1, start.len());
        Ok(Simulation::new(horizon).run(problem, self, start)?.swap_remove(0))
    }
}
