//! A few first plans, which choose the length of a step and of a plan, and find the setpoints.

use core_linalg::trace::{Function, Workspace};

use super::lesson::Origin;
use super::plant::{Plant, crossing_time, last_time, quantile};
use super::setpoints::Setpoints;
use crate::plan::{Guess, Plan, Planner, Start};

use crate::{Clock, Error, Problem};

/// The steps of the first plans, and the most that any has.
const FIRST_STEPS: usize = 48;
const MOST_STEPS: usize = 384;

/// The most times that the length of a step or of a plan is changed.
const TRIALS: usize = 12;

/// A plan has settled once only this share of its cost is left, counting costs above its final
/// rate.
const SETTLED: f64 = 0.005;

/// A flow's steps are short enough once halving them saves less than this share of the cost.
const HOLDING_LOSS: f64 = 0.005;

/// The planner's limits. A network cannot fit more accuracy, and a slow plan is not worth its time.
const TOLERANCE: f64 = 1e-4;
const ITERATIONS: usize = 80;

/// How the problem is to be planned.
pub struct Setup<'a> {
    pub plant: Plant<'a>,
    pub setpoints: Setpoints,
    pub planner: Planner,
    /// The steps of a plan from time zero.
    pub steps: usize,
    /// The share of a plan's steps that its end does not distort.
    pub trusted_share: f64,
    /// The mean iterations of a plan with no guess.
    pub cold_iterations: f64,
    /// The cost from a plan's last state on, as a function of it and the parameters, if it is known.
    pub ending: Option<Function>,
}

/// The plans with one choice of steps. Over an endless horizon they have no final cost.
struct Trial<'a> {
    plant: Plant<'a>,
    planner: Planner,
    steps: usize,
    plans: Vec<Plan>,
}

impl<'a> Trial<'a> {
    /// The plans of an `earlier` trial serve as guesses, without their distorted ends.
    fn new(
        plant: Plant<'a>,
        steps: usize,
        origins: &[Origin],
        earlier: Option<&Self>,
    ) -> Result<Self, Error> {
        let planner =
            Planner::new(&plant.discrete(steps)?)?.tolerance(TOLERANCE).max_iterations(ITERATIONS);
        let [n, m, _] = plant.sizes();
        let kept = earlier
            .map_or(0, |old| if plant.steps().is_some() { old.steps } else { 3 * old.steps / 4 });
        let ratio = earlier.map_or(1.0, |old| old.plant.period / plant.period);
        let times: Vec<f64> = (0..kept).map(|k| k as f64 * ratio).collect();
        let starts = origins.iter().enumerate().map(|(s, origin)| {
            let plan = earlier.map(|old| &old.plans[s]).filter(|plan| plan.is_solved());
            let guess = plan.map(Plan::as_guess).map(|old| Guess {
                times: &times,
                states: &old.states[..kept * n],
                controls: &old.controls[..kept * m],
                ..Guess::default()
            });
            Start { state: &origin.state, parameters: &origin.parameters, time: 0.0, guess }
        });
        let plans = planner.plans(&starts.collect::<Vec<_>>())?;
        Ok(Self { plant, planner, steps, plans })
    }

    fn solved<'b>(&'b self, origins: &'b [Origin]) -> Vec<(&'b Plan, &'b [f64])> {
        let all =
            self.plans.iter().zip(origins).map(|(plan, origin)| (plan, &origin.parameters[..]));
        all.filter(|(plan, _)| plan.is_solved()).collect()
    }

    /// The step by which most plans have settled, judged on their first three quarters.
    fn settling(&self, origins: &[Origin]) -> Result<usize, Error> {
        let (cost, end) = (self.plant.step_cost()?, 3 * self.steps / 4);
        let ([n, m, _], mut costs) = (self.plant.sizes(), vec![0.0; end]);
        let steps = self.solved(origins).into_iter().map(|(plan, p)| {
            let path = plan.as_guess();
            let arguments = [&path.states[..end * n], &path.controls[..end * m], &[0.0], p];
            cost.eval_rows(&mut Workspace::default(), end, &arguments, &mut costs);
            let excess =
                |k: usize| self.plant.discount.powi(k as i32) * (costs[k] - costs[end - 1]).abs();
            let mut allowed = SETTLED * (0..end).map(excess).sum::<f64>();
            let mut spend = |&k: &usize| {
                allowed -= excess(k);
                allowed < 0.0
            };
            (0..end).rev().find(&mut spend).map_or(0.0, |k| k as f64 + 1.0)
        });
        Ok(quantile(steps, 0.8).min(end as f64) as usize)
    }

    /// The share of the cost that `finer` steps save.
    fn holding_loss(&self, finer: &Self) -> f64 {
        let pairs =
            self.plans.iter().zip(&finer.plans).filter(|(a, b)| a.is_solved() && b.is_solved());
        // A constant added to the cost must not hide the loss, so the scale is at most the spread
        // of the costs.
        let costs = || pairs.clone().map(|(_, finer)| finer.cost);
        let spread = quantile(costs(), 0.9) - quantile(costs(), 0.0);
        quantile(pairs.map(|(a, b)| (a.cost - b.cost).abs() / b.cost.abs().min(spread)), 0.7)
    }
}

impl<'a> Setup<'a> {
    pub fn new(problem: &'a Problem, origins: &[Origin]) -> Result<Self, Error> {
        let traced = problem.require_traced("learning from plans")?;
        let (is_flow, end) = (problem.clock() == Clock::Continuous, last_time(problem));
        let try_out = |mut period: f64, mut steps: usize, earlier: Option<&Trial<'a>>| loop {
            match Plant::new(problem, traced, period)? {
                Some(plant) => {
                    let steps = plant.steps().unwrap_or(steps);
                    break Trial::new(plant, steps, origins, earlier);
                }
                None if is_flow && 2 * steps <= MOST_STEPS => {
                    (period, steps) = (period / 2.0, 2 * steps)
                }
                None => {
                    break Err(Error::Unsupported(
                        "the plant is too stiff to learn a law from plans".into(),
                    ));
                }
            }
        };
        let period = match (problem.clock().period(), end) {
            (Some(period), _) => period,
            (None, Some(end)) => end / FIRST_STEPS as f64,
            (None, None) => 4.0 * crossing_time(problem) / FIRST_STEPS as f64,
        };
        let mut trial = try_out(period, FIRST_STEPS, None)?;
        let cold_iterations = trial.plans.iter().map(|plan| plan.iterations as f64).sum::<f64>()
            / origins.len() as f64;
        // Lengthens endless plans until they settle within their first half.
        for _ in 0..if end.is_none() { TRIALS } else { 0 } {
            let (period, steps) = (trial.plant.period, trial.steps);
            if trial.solved(origins).is_empty() || 2 * trial.settling(origins)? <= steps {
                break;
            } else if is_flow
                && steps > FIRST_STEPS
                && Plant::new(problem, traced, 2.0 * period)?.is_some()
            {
                trial = try_out(2.0 * period, steps, Some(&trial))?;
            } else if 2 * steps <= MOST_STEPS {
                trial = try_out(period, 2 * steps, Some(&trial))?;
            }
        }
        // Halves a flow's steps until that saves little.
        for _ in 0..if is_flow { TRIALS } else { 0 } {
            let steps = if end.is_none() {
                (2 * trial.settling(origins)?).clamp(FIRST_STEPS / 2, trial.steps)
            } else {
                trial.steps
            };
            if 2 * steps > MOST_STEPS {
                break;
            }
            let coarse = if steps < trial.steps {
                try_out(trial.plant.period, steps, Some(&trial))?
            } else {
                trial
            };
            let finer = try_out(coarse.plant.period / 2.0, 2 * steps, Some(&coarse))?;
            if coarse.holding_loss(&finer) < HOLDING_LOSS {
                trial = coarse;
                break;
            }
            trial = finer;
        }
        Self::finish(trial, origins, cold_iterations)
    }

    /// About how many seconds one iteration of a plan takes.
    pub fn iteration_time(&self) -> f64 {
        let [n, m, _] = self.plant.sizes();
        let (size, operations) = ((n + m) as f64, self.plant.operations() as f64);
        1e-9 * self.steps as f64 * (400.0 + 0.2 * size.powi(3) + 0.05 * size * operations)
    }

    /// Ends endless plans with the value near their setpoints, which lets them be shorter.
    fn finish(trial: Trial<'a>, origins: &[Origin], cold_iterations: f64) -> Result<Self, Error> {
        let (solved, mut setpoints) = (trial.solved(origins), Setpoints::default());
        if solved.is_empty() {
            // Planning one start alone returns the reason for the failure as an error.
            let start =
                Start { parameters: &origins[0].parameters, ..Start::at(&origins[0].state) };
            trial.planner.plan(start)?;
        }
        let (mut planner, mut steps, mut trusted_share) = (trial.planner.clone(), trial.steps, 1.0);
        let ([n, _, q], terminal) = (trial.plant.sizes(), &trial.plant.traced.terminal);
        let mut ending = Some(Function::trace([n, q], |at| [terminal.call(&at)[0]])?);
        if trial.plant.steps().is_none() {
            setpoints = Setpoints::find(&trial.plant, &solved, 5 * steps / 8)?;
            (ending, trusted_share) = (setpoints.terminal_cost(&trial.plant)?, 0.5);
            if ending.is_some() {
                // With a control on its bound at rest, the plant settles at its own pace, which may
                // be far slower. These plans miss that if it happens for few parameters.
                let slowest = setpoints.settling(&trial.plant, SETTLED, 3 * MOST_STEPS / 4);
                let settling = trial.settling(origins)?.max(slowest);
                (steps, trusted_share) = ((5 * settling / 4).max(FIRST_STEPS / 2), 0.85);
                planner = planner.window(steps as f64, ending.as_ref())?;
            }
        }
        Ok(Self {
            plant: trial.plant,
            setpoints,
            planner,
            steps,
            trusted_share,
            cold_iterations,
            ending,
        })
    }
}
