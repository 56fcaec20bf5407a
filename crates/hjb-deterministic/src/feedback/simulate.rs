//! Closed-loop trajectories for the user.

use core_linalg::random::Stream;
use core_linalg::{check, parallel, progress, simd};
use faer::{Mat, MatRef};

use super::batch;
use super::frame::Frame;
use super::law::Law;
use super::paths::{BLOCK, ClosedLoop, Stepper, noise};
use crate::{Error, Problem};

/// The most steps that the integrator may take between two recorded times.
const MOST_STEPS: usize = 1_000_000;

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
        check::positive("horizon", self.horizon)?;
        check::at_least("steps", self.steps, 1)?;
        check::length("the problem's state", problem.states(), law.states())?;
        check::length("the problem's control", problem.controls(), law.controls())?;
        check::not_empty("starts", starts.nrows())?;
        check::matrix("starts", starts, starts.nrows(), law.states())?;
        let rows = starts.nrows() as f64 * (self.steps as f64 + 1.0);
        check::memory("the trajectories", 8.0 * rows * (law.states() + law.controls() + 1) as f64)?;
        let frame = Frame::new(problem);
        let stepper = Stepper::new(&frame, 1e-6);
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
        let kicks = problem
            .noise()
            .map_or(0.0, |noise| (4.0 * interval / noise::longest_interval(frame, noise)).ceil());
        for (k, &time) in times.iter().enumerate() {
            for kick in (0..if k == 0 { 0 } else { kicks as usize } + 1).rev() {
                let until =
                    if kick == 0 { time } else { time - (kick as f64 - 0.5) * interval / kicks };
                for step in 0.. {
                    if !paths.before(until) {
                        break;
                    }
                    progress::report("simulating", k, Some(self.steps))?;
                    stepper.advance(&mut system, &mut paths, until);
                    let is_stuck = |&lane: &usize| {
                        paths.time[lane] < until
                            && (step == MOST_STEPS || stepper.has_stalled(&paths, lane))
                    };
                    if let Some(lane) = (0..starts.nrows()).find(is_stuck) {
                        return Err(Error::Diverged { path: first + lane, time: paths.time[lane] });
                    }
                }
                if let Some(noise) = problem.noise().filter(|_| kick > 0) {
                    simd::axpy(
                        &mut paths.state,
                        1.0,
                        &noise::kicks(noise, interval / kicks, count, &mut stream),
                    );
                }
                stepper.refresh(&mut system, &mut paths);
            }
            for (lane, trajectory) in trajectories.iter_mut().enumerate() {
                trajectory.states.row_mut(k).copy_from(batch::rows(&paths.state, count).row(lane));
                trajectory
                    .controls
                    .row_mut(k)
                    .copy_from(batch::rows(&system.controls, count).row(lane));
            }
        }
        trajectories
            .iter_mut()
            .zip(&paths.cost)
            .for_each(|(trajectory, cost)| trajectory.cost += cost);
        Ok(trajectories)
    }
}
