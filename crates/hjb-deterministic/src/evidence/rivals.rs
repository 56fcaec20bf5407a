//! The cheapest paths that can be found from the tested states, on the problem's own cost.
//!
//! A plan is a local minimum, so several are tried: from the law's own path, from the paths of other
//! laws (doing nothing, and the regulator of each equilibrium), from no guess, and from a detour.

use std::sync::OnceLock;

use core_linalg::random::Stream;
use faer::{Mat, MatRef};

use super::course::{BLOCK, Care, Course};
use super::fate::{Fate, Outcome};
use super::improvement::Estimator;
use super::planning::{Baseline, SAVING, Search};
use super::tracker::Trail;
use crate::error::attempt;
use crate::law::Policy;
use crate::local::frame::Frame;
use crate::plan::Planner;
use crate::{Clock, Error, Horizon, Linearization, Problem};

/// The numbers that steer the search for better paths.
struct Settings {
    /// The most and the fewest states that the gap is measured from. Their plans may take about `work`
    /// nanoseconds in all, or else the gap is estimated if it can be.
    states: [usize; 2],
    work: f64,
    /// Other routes are first sought from this many states, and from the rest only if that finds
    /// one.
    scouts: usize,
    /// The most extra states to plan from, for each way in which the law can miss the equilibrium.
    failures: usize,
    /// Other equilibria are sought from this many starts, divided by the number of states.
    searches: usize,
    /// A path to another equilibrium is planned along if it costs under this share more than the
    /// best.
    other_margin: f64,
    /// The most steps of another law's paths.
    steps: usize,
    /// The planner's tolerance along the law's own path, and in a search for other routes.
    tolerances: [f64; 2],
    /// The planner's iterations. With limits they are doubled, since infeasibility takes longer to
    /// show.
    iterations: usize,
}

const SETTINGS: Settings = Settings {
    states: [32, 8],
    work: 3e8,
    scouts: 4,
    failures: 4,
    searches: 48,
    other_margin: 0.5,
    steps: 512,
    tolerances: [1e-5, 2e-3],
    iterations: 100,
};

pub struct Rivals<'a> {
    course: &'a Course<'a>,
    effort: f64,
    planner: OnceLock<Option<Planner>>,
}

/// About the nanoseconds of one plan: its stages and steps, each a factorisation and some Hessians.
fn work_of_a_plan(problem: &Problem) -> f64 {
    let points = if problem.clock() == Clock::Discrete { 1.0 } else { 3.0 };
    let size = (problem.states() + problem.controls()) as f64;
    1e3 * (1e3 + 0.01 * (points * size).powi(3) + points * size * problem.evaluation_cost())
}

/// A random path that bulges away from `trail`, between the same ends. Each angle goes the other
/// way round.
fn detour(frame: &Frame, trail: &Trail, stream: &mut Stream) -> Trail {
    let (mut other, states) = (trail.clone(), frame.problem.states());
    let last = &trail.states[trail.states.len() - states..];
    for (i, period) in frame.problem.periods().iter().enumerate() {
        let bow = frame.spreads[i] * stream.normal();
        let turn = period.map_or(0.0, |p| p.copysign(trail.states[i] - last[i]));
        for (k, x) in other.states.iter_mut().skip(i).step_by(states).enumerate() {
            let share = (2.0 * k as f64 / trail.times.len() as f64).min(1.0);
            *x += turn * share + 4.0 * bow * share * (1.0 - share);
        }
    }
    other
}

impl<'a> Rivals<'a> {
    pub fn new(course: &'a Course<'a>, effort: f64) -> Self {
        Self { course, effort, planner: OnceLock::new() }
    }

    /// The regulators of the equilibria near some of `cases`, beside the frame's own.
    fn other_regulators(&self, cases: &[Vec<f64>]) -> Result<Vec<Linearization>, Error> {
        let (frame, problem) = (self.course.frame, self.course.frame.problem);
        if problem.horizon() != Horizon::Endless
            || problem.is_time_dependent()
            || problem.parameters() > 0
        {
            return Ok(Vec::new());
        }
        let starts = cases.iter().take((SETTINGS.searches / problem.states()).clamp(1, 8));
        let starts: Vec<Vec<f64>> = starts.map(|case| case[..problem.states()].into()).collect();
        let is_same = |a: &[f64], b: &[f64]| frame.separation(a, b) <= self.course.care.settled;
        let mut found = problem.regulators_from(&starts, is_same)?;
        found.retain(|other| {
            frame.linearization.is_none_or(|own| !is_same(&other.state, &own.state))
        });
        Ok(found)
    }

    /// The number of states to plan from, and the planner. There is none if the gap is to be estimated.
    fn planner(&self, policy: &Policy) -> Result<Option<(usize, &Planner)>, Error> {
        let (problem, [most, fewest]) = (self.course.frame.problem, SETTINGS.states);
        let affordable = (SETTINGS.work * self.effort.max(1.0) / work_of_a_plan(problem)) as usize;
        if affordable < fewest && Estimator::takes(problem, policy) {
            return Ok(None);
        }
        if self.planner.get().is_none() {
            let tuned = |new: Planner| {
                new.tolerance(SETTINGS.tolerances[0]).max_iterations(SETTINGS.iterations)
            };
            let planner = attempt(Planner::new(problem))?.map(Planner::without_gains).map(tuned);
            self.planner.get_or_init(|| planner);
        }
        let planner = self.planner.get().and_then(Option::as_ref);
        Ok(planner.map(|planner| (affordable.clamp(fewest, most), planner)))
    }

    /// Follows other laws from the `chosen` states, and plans along their paths where those look
    /// cheaper.
    fn try_laws(
        &self,
        search: &mut Search,
        planner: Option<&Planner>,
        chosen: &[usize],
        outcomes: &[Outcome],
    ) -> Result<(), Error> {
        let (frame, problem) = (self.course.frame, self.course.frame.problem);
        let starts =
            Mat::from_fn(chosen.len(), search.cases[0].len(), |k, i| search.cases[chosen[k]][i]);
        let brief = Course {
            care: Care { steps: SETTINGS.steps, ..self.course.care },
            ..self.course.clone()
        };
        let others = self.other_regulators(&search.cases)?;
        // A path to another equilibrium may lead to a better plan even if it costs more itself.
        let regulator = |local, margin| (Policy::lqr(problem, local, 1.0), Some(local), margin);
        let own = frame.linearization.map(|own| regulator(own, -SAVING));
        let others = others.iter().map(|other| regulator(other, SETTINGS.other_margin));
        let idle = Policy::constant(problem.reference_control(), &frame.origin);
        for (rival, local, margin) in
            own.into_iter().chain(others).chain([(idle, frame.linearization, -SAVING)])
        {
            let ((ends, paths), mut jobs) = (brief.trails(&rival, starts.as_ref(), 0)?, Vec::new());
            for ((&s, end), path) in
                chosen.iter().zip(&ends).zip(&paths).filter(|job| job.0.1.is_sound())
            {
                let known = &mut search.found[s].cost;
                if end.cost < known.min(outcomes[s].cost) + margin * end.stake {
                    jobs.push((s, Some(path)));
                }
                *known = known.min(end.cost);
            }
            if let Some(planner) = planner.filter(|_| !jobs.is_empty()) {
                search.plan_along(planner, local, &jobs)?;
            }
        }
        Ok(())
    }

    /// Plans from no guess and from a detour: for the first `jobs`, and for all if that pays.
    fn try_routes(
        &self,
        search: &mut Search,
        planner: &Planner,
        jobs: &[(usize, &Trail)],
    ) -> Result<(), Error> {
        let (frame, mut stream) = (self.course.frame, Stream::new(0, 0));
        let detours: Vec<Trail> =
            jobs.iter().map(|job| detour(frame, job.1, &mut stream)).collect();
        for is_cold in [true, false] {
            let jobs =
                jobs.iter().zip(&detours).map(|(job, other)| (job.0, (!is_cold).then_some(other)));
            let jobs: Vec<_> = jobs.collect();
            let (scouts, rest) = jobs.split_at(SETTINGS.scouts.min(jobs.len()));
            if search.plan_along(planner, frame.linearization, scouts)? {
                search.plan_along(planner, frame.linearization, rest)?;
            }
        }
        Ok(())
    }

    /// The best that is found from each row of `cases`, where the law has these outcomes and
    /// trails. It tries a sample of the rows, the `suspects`, and some of each kind of failure.
    pub fn baselines(
        &self,
        policy: &Policy,
        cases: MatRef<f64>,
        outcomes: &[Outcome],
        trails: &[Trail],
        suspects: &[usize],
    ) -> Result<Vec<Baseline>, Error> {
        let (frame, count, is_limited) =
            (self.course.frame, outcomes.len(), !self.course.every_limit.is_empty());
        let nothing = Baseline {
            is_sampled: false,
            is_tried: false,
            cost: f64::INFINITY,
            plan: None,
            is_infeasible: false,
        };
        let rows = cases.row_iter().map(|row| row.iter().copied().collect()).collect();
        let mut search =
            Search { course: self.course, cases: rows, found: vec![nothing; count], polish: None };
        if frame.problem.sources() > 0 {
            return Ok(search.found);
        }
        let planner = self.planner(policy)?;
        let sampled = planner.map_or(BLOCK, |planner| planner.0).min(count);
        search.found[..sampled].iter_mut().for_each(|found| found.is_sampled = true);
        let mut chosen: Vec<usize> = (0..sampled).collect();
        chosen.extend(suspects.iter().filter(|&&s| s >= sampled));
        let Some((_, planner)) = planner else {
            return self.try_laws(&mut search, None, &chosen, outcomes).map(|()| search.found);
        };
        let (failures, sound): (Vec<usize>, Vec<usize>) = (sampled..count)
            .filter(|s| !suspects.contains(s))
            .partition(|&s| !outcomes[s].is_sound());
        let (first, failures) = failures.split_at(SETTINGS.failures.min(failures.len()));
        chosen.extend(first);
        let unsettled = sound.into_iter().filter(|&s| outcomes[s].fate != Fate::Stabilized);
        chosen.extend(unsettled.take(SETTINGS.failures));
        let along_the_law = |states: &[usize]| -> Vec<_> {
            states.iter().map(|&s| (s, outcomes[s].is_held().then_some(&trails[s]))).collect()
        };
        let (held, lost): (Vec<_>, Vec<_>) =
            along_the_law(&chosen).into_iter().partition(|job| job.1.is_some());
        search.plan_along(planner, frame.linearization, &held)?;
        let iterations = SETTINGS.iterations * (1 + usize::from(is_limited));
        let planner = &planner.clone().tolerance(SETTINGS.tolerances[1]).max_iterations(iterations);
        search.polish = Some(SETTINGS.tolerances[0]);
        search.plan_along(planner, frame.linearization, &lost)?;
        self.try_laws(&mut search, Some(planner), &chosen, outcomes)?;
        // Other routes are likeliest to pay on the dearest paths.
        chosen.sort_by(|&a, &b| outcomes[b].stake.total_cmp(&outcomes[a].stake));
        let held: Vec<_> =
            along_the_law(&chosen).into_iter().filter_map(|(s, trail)| Some((s, trail?))).collect();
        self.try_routes(&mut search, planner, &held)?;

        // Any remaining failure may be an infeasible state. All are tried if they are few, or if
        // one has been found infeasible already.
        let is_hopeless = |found: &Baseline| found.is_infeasible && found.cost.is_infinite();
        if is_limited
            && (failures.len() <= SETTINGS.states[0] || search.found.iter().any(is_hopeless))
        {
            search.plan_along(planner, frame.linearization, &along_the_law(failures))?;
        }
        for (found, outcome) in search.found.iter_mut().zip(outcomes) {
            found.is_infeasible = is_limited && is_hopeless(found) && !outcome.is_sound();
        }
        Ok(search.found)
    }
}
