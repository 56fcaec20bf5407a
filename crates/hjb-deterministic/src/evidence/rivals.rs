//! The cheapest paths that can be found from the tested states, on the problem's own cost.
//!
//! A plan is a local minimum, so several are tried: from the law's own path, from the paths of other
//! laws (doing nothing, and the regulator of each equilibrium), from no guess, and from a detour.

use std::sync::OnceLock;

use core_linalg::random::Stream;
use core_linalg::trace::{Expr, Function, dot};
use faer::{Mat, MatRef};

use super::course::{BLOCK, Care, Course};
use super::fate::{Fate, Outcome};
use super::improvement::Estimator;
use super::tracker::Trail;
use crate::error::attempt;
use crate::law::Policy;
use crate::local::equilibrium;
use crate::local::frame::{Frame, lifetime};
use crate::local::probes::cost_spread;
use crate::plan::{Guess, Plan, Planner, Start, Status};
use crate::{Clock, Error, Horizon, Linearization, Problem};

/// The numbers that steer the search for better paths.
struct Settings {
    /// The most and the fewest states that the gap is measured from. Their plans may take about `work`
    /// nanoseconds in all, or else the gap is estimated if it can be.
    states: [usize; 2],
    work: f64,
    /// The states from which other routes are sought. If one saves the share `saving`, all are.
    scouts: usize,
    saving: f64,
    /// The most further states to plan from, of each kind that the law does not bring to the equilibrium.
    suspects: usize,
    /// The states from which other equilibria are sought, times the number of states.
    searches: usize,
    /// The most steps of another law's paths.
    steps: usize,
    /// The planner's settings.
    tolerance: f64,
    iterations: usize,
}

const SETTINGS: Settings = Settings {
    states: [32, 8],
    work: 3e8,
    scouts: 4,
    saving: 0.01,
    suspects: 4,
    searches: 48,
    steps: 512,
    tolerance: 1e-5,
    iterations: 150,
};

/// What was found from one state.
#[derive(Clone)]
pub struct Challenge {
    /// Whether it belongs to the random sample, and whether a plan was tried at all.
    pub is_sampled: bool,
    pub is_tried: bool,
    /// The least cost of a path that keeps the limits, as an [`Outcome`] counts it.
    pub cost: f64,
    /// The cheapest plan that was solved.
    pub plan: Option<Plan>,
    /// Whether the planner found that the limits cannot be kept, and no path keeps them.
    pub is_infeasible: bool,
}

pub struct Rivals<'a> {
    course: &'a Course<'a>,
    effort: f64,
    planner: OnceLock<Option<Planner>>,
}

/// About the nanoseconds of one plan: its stages and steps, each a factorisation and some Hessians.
fn work_of_a_plan(problem: &Problem) -> f64 {
    let points = if problem.clock() == Clock::Discrete { 1.0 } else { 3.0 };
    let size = (problem.states() + problem.controls()) as f64;
    1e3 * (1e3 + 0.3 * (points * size).powi(3) + points * size * problem.evaluation_cost())
}

/// The regulator's value, beyond that of rest, as a final cost.
fn closing(problem: &Problem, local: &Linearization) -> Result<Function, Error> {
    Ok(Function::trace([problem.states(), problem.parameters()], |[x, _]| {
        let wrapped = |offset: Expr, period: f64| offset - period * (offset / period).round();
        let offsets = x.iter().zip(&local.state).map(|(&x, rest)| x - *rest).zip(problem.periods());
        let offsets: Vec<Expr> =
            offsets.map(|(e, period)| period.map_or(e, |p| wrapped(e, p))).collect();
        let slope =
            |i: usize| local.costate[i] + 0.5 * dot(local.curvature.col_as_slice(i), &offsets);
        [dot(&(0..x.len()).map(slope).collect::<Vec<_>>(), &offsets)]
    })?)
}

/// A path with the same ends as `trail`, or a turn further on, which swings out between them.
fn detour(frame: &Frame, trail: &Trail, stream: &mut Stream) -> Trail {
    let (mut other, states) = (trail.clone(), frame.scales.len());
    let last = &trail.states[trail.states.len() - states..];
    for (i, period) in frame.problem.periods().iter().enumerate() {
        let (bow, turn) = (
            frame.scales[i] * stream.normal(),
            period.map_or(0.0, |p| p.copysign(trail.states[i] - last[i])),
        );
        for (k, x) in other.states.iter_mut().skip(i).step_by(states).enumerate() {
            let share = (2.0 * k as f64 / trail.times.len() as f64).min(1.0);
            *x += turn * share + 4.0 * bow * share * (1.0 - share);
        }
    }
    other
}

/// The search from one set of states.
struct Search<'a> {
    course: &'a Course<'a>,
    cases: Vec<Vec<f64>>,
    found: Vec<Challenge>,
}

impl Search<'_> {
    /// Plans from each of some states, with its guess. `closed` is the regulator whose value ends a
    /// window, if the planner has one. Returns whether any found a cheaper route than the plans before.
    fn plan(
        &mut self,
        planner: &Planner,
        closed: Option<&Linearization>,
        jobs: &[(usize, Option<&Trail>)],
    ) -> Result<bool, Error> {
        let (frame, problem) = (self.course.frame, self.course.frame.problem);
        let starts = jobs.iter().map(|&(s, trail)| {
            let (state, parameters) = self.cases[s].split_at(problem.states());
            let guess = trail.filter(|trail| trail.is_finite());
            let guess = guess.map(|Trail { times, states, controls, .. }| Guess {
                times,
                states,
                controls,
                ..Guess::default()
            });
            Start { state, parameters: &parameters[..problem.parameters()], time: 0.0, guess }
        });
        let (plans, mut is_news) = (attempt(planner.plans(&starts.collect::<Vec<_>>()))?, false);
        for (&(s, _), plan) in jobs.iter().zip(plans.into_iter().flatten()) {
            let found = &mut self.found[s];
            found.is_tried = true;
            found.is_infeasible |= matches!(plan.status, Status::Infeasible { .. });
            if !plan.is_solved() {
                continue;
            }
            let mut cost = problem.sign() * plan.cost - frame.resting_cost();
            let (last, rate) = (plan.times().len() - 1, problem.discount_rate());
            let (end, tail) = (plan.times()[last], problem.sign() * plan.costs_to_go()[last]);
            if self.course.resting.is_none() {
                cost -= frame.resting_rate_at(&self.cases[s][problem.states()..]) * end;
            }
            if let Some(local) = closed {
                let rest = local.cost_rate * lifetime(problem) * self.course.keep(end);
                cost += if rate > 0.0 { rest } else { -frame.resting_rate() * end };
                // Only near the equilibrium is that value the cost to come.
                let linear: f64 = plan
                    .state(last)
                    .iter()
                    .zip(&local.state)
                    .zip(&local.costate)
                    .map(|((x, at), p)| (x - at) * p)
                    .sum();
                if (tail - linear).abs() * self.course.keep(end) > SETTINGS.saving * cost.abs() {
                    continue;
                }
            }
            is_news |= found.plan.is_none() || cost < found.cost - SETTINGS.saving * cost.abs();
            if found.plan.is_none() || cost < found.cost {
                found.plan = Some(plan);
            }
            found.cost = found.cost.min(cost);
        }
        Ok(is_news)
    }

    /// Plans along `trails`. Where they lead to another equilibrium than the planner's own, that one's
    /// regulator closes a window as long as they are.
    fn plan_along(
        &mut self,
        planner: &Planner,
        local: Option<&Linearization>,
        jobs: &[(usize, Option<&Trail>)],
    ) -> Result<bool, Error> {
        let (frame, problem) = (self.course.frame, self.course.frame.problem);
        // Where rest has a cost that nothing discounts, a plan's length must be known too.
        let is_own = |local: &&Linearization| {
            problem.linearization().is_ok_and(|own| std::ptr::eq(own, *local))
                && (problem.discount_rate() > 0.0
                    || local.cost_rate.abs() <= 1e-12 * cost_spread(problem))
        };
        let Some(local) = local.filter(|local| !is_own(local)) else {
            return self.plan(planner, None, jobs);
        };
        let ends = jobs.iter().filter_map(|job| job.1?.times.last().copied());
        let length = super::fate::quantile(ends.chain([5.0 / frame.slowest]), 0.9);
        let length =
            problem.clock().period().map_or(length, |period| period * (length / period).ceil());
        let Some(window) =
            attempt(planner.clone().window(length, Some(&closing(problem, local)?)))?
        else {
            return Ok(false);
        };
        self.plan(&window, Some(local), jobs)
    }
}

impl<'a> Rivals<'a> {
    pub fn new(course: &'a Course<'a>, effort: f64) -> Self {
        Self { course, effort, planner: OnceLock::new() }
    }

    /// The regulators of the equilibria near some of `cases`, beside the frame's own.
    fn other_regulators(&self, cases: &[Vec<f64>]) -> Result<Vec<Linearization>, Error> {
        let (frame, problem) = (self.course.frame, self.course.frame.problem);
        let mut found: Vec<Linearization> = Vec::new();
        if problem.horizon() != Horizon::Endless
            || problem.is_time_dependent()
            || problem.parameters() > 0
        {
            return Ok(found);
        }
        let starts = cases.iter().take((SETTINGS.searches / problem.states()).clamp(1, 8));
        let starts: Vec<Vec<f64>> = starts.map(|case| case[..problem.states()].into()).collect();
        for root in equilibrium::find_from(problem, &starts, f64::NEG_INFINITY)? {
            let state = &root.point[..problem.states()];
            let is_new = |known: &Linearization| {
                frame.separation(state, &known.state) > self.course.care.settled
            };
            if found.iter().chain(frame.linearization).all(is_new) {
                found.extend(Linearization::at(problem, &root).ok());
            }
        }
        Ok(found)
    }

    /// The states to plan from: a random sample, and then some on which the law is suspect.
    fn choose(&self, policy: &Policy, outcomes: &[Outcome]) -> (usize, Vec<usize>) {
        let (problem, [most, fewest]) = (self.course.frame.problem, SETTINGS.states);
        let affordable = (SETTINGS.work * self.effort.max(1.0) / work_of_a_plan(problem)) as usize;
        if problem.traced().is_none() || affordable < fewest && Estimator::takes(problem, policy) {
            return (BLOCK.min(outcomes.len()), Vec::new());
        }
        let sampled = affordable.clamp(fewest, most).min(outcomes.len());
        let mut chosen: Vec<usize> = (0..sampled).collect();
        let is_limited = !self.course.every_limit.is_empty();
        let others = || sampled..outcomes.len();
        // Any state that breaks a limit may be one from which nothing keeps it.
        let failures = others().filter(|&s| !outcomes[s].is_sound());
        chosen.extend(failures.take(if is_limited { outcomes.len() } else { SETTINGS.suspects }));
        let strays =
            others().filter(|&s| outcomes[s].is_sound() && outcomes[s].fate != Fate::Stabilized);
        chosen.extend(strays.take(SETTINGS.suspects));
        (sampled, chosen)
    }

    /// What can be had from each row of `cases`, where the law has these outcomes and trails.
    pub fn challenge(
        &self,
        policy: &Policy,
        cases: MatRef<f64>,
        outcomes: &[Outcome],
        trails: &[Trail],
    ) -> Result<Vec<Challenge>, Error> {
        let (frame, problem) = (self.course.frame, self.course.frame.problem);
        let nothing = Challenge {
            is_sampled: false,
            is_tried: false,
            cost: f64::INFINITY,
            plan: None,
            is_infeasible: false,
        };
        let rows = cases.row_iter().map(|row| row.iter().copied().collect()).collect();
        let mut search =
            Search { course: self.course, cases: rows, found: vec![nothing; outcomes.len()] };
        if problem.sources() > 0 {
            return Ok(search.found);
        }
        let (sampled, chosen) = self.choose(policy, outcomes);
        search.found[..sampled].iter_mut().for_each(|found| found.is_sampled = true);
        if !chosen.is_empty() && self.planner.get().is_none() {
            let planner = attempt(Planner::new(problem))?;
            self.planner.get_or_init(|| {
                planner.map(|new| {
                    new.tolerance(SETTINGS.tolerance).max_iterations(SETTINGS.iterations)
                })
            });
        }
        let planner = self.planner.get().and_then(Option::as_ref).filter(|_| !chosen.is_empty());
        let own: Vec<_> =
            chosen.iter().map(|&s| (s, outcomes[s].is_held().then_some(&trails[s]))).collect();
        if let Some(planner) = planner {
            search.plan_along(planner, frame.linearization, &own)?;
        }

        let tried: Vec<usize> =
            if chosen.is_empty() { (0..sampled).collect() } else { chosen.clone() };
        let starts = Mat::from_fn(tried.len(), cases.ncols(), |k, i| cases[(tried[k], i)]);
        let brief = Course {
            care: Care { steps: SETTINGS.steps, ..self.course.care },
            ..self.course.clone()
        };
        let others = self.other_regulators(&search.cases)?;
        let regulators = frame
            .linearization
            .into_iter()
            .chain(&others)
            .map(|local| (Policy::lqr(problem, local, 1.0), Some(local)));
        let idle =
            (Policy::constant(problem.reference_control(), &frame.origin), frame.linearization);
        for (rival, local) in regulators.chain([idle]) {
            let (ends, paths) = brief.trails(&rival, starts.as_ref(), 0)?;
            let mut jobs = Vec::new();
            for ((&s, end), path) in
                tried.iter().zip(&ends).zip(&paths).filter(|job| job.0.1.is_sound())
            {
                let best = search.found[s].cost.min(outcomes[s].cost);
                search.found[s].cost = search.found[s].cost.min(end.cost);
                let is_elsewhere =
                    !local.zip(frame.linearization).is_some_and(|(a, b)| std::ptr::eq(a, b));
                jobs.extend(
                    (end.cost
                        < best + if is_elsewhere { 0.5 } else { -SETTINGS.saving } * end.stake)
                        .then_some((s, Some(path))),
                );
            }
            if let Some(planner) = planner.filter(|_| !jobs.is_empty()) {
                search.plan_along(planner, local, &jobs)?;
            }
        }

        if let Some(planner) = planner {
            let mut stream = Stream::new(0, 0);
            let detours: Vec<_> = own
                .iter()
                .map(|job| job.1.map(|trail| detour(frame, trail, &mut stream)))
                .collect();
            for is_cold in [true, false] {
                let jobs = own.iter().zip(&detours).filter(|job| job.1.is_some());
                let mut jobs: Vec<_> =
                    jobs.map(|(job, other)| (job.0, other.as_ref().filter(|_| !is_cold))).collect();
                // Other routes are likeliest to pay on the dearest paths.
                jobs.sort_by(|a, b| outcomes[b.0].stake.total_cmp(&outcomes[a.0].stake));
                let (scouts, rest) = jobs.split_at(SETTINGS.scouts.min(jobs.len()));
                if search.plan_along(planner, frame.linearization, scouts)? {
                    search.plan_along(planner, frame.linearization, rest)?;
                }
            }
        }
        for (found, outcome) in search.found.iter_mut().zip(outcomes) {
            found.is_infeasible &= found.cost.is_infinite()
                && !outcome.is_sound()
                && !self.course.every_limit.is_empty();
        }
        Ok(search.found)
    }
}
