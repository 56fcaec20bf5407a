//! Makes the report on a policy, whichever method found it.

use core_linalg::random::derive;
use faer::MatRef;

use super::course::{Care, Course};
use super::fate::{Fate, Outcome, mean, quantile};
use super::hindsight;
use super::improvement::Estimator;
use super::planning::Baseline;
use super::rivals::Rivals;
use super::tracker::Trail;
use crate::law::report::{POOR_GAPS, POOR_VALUE};
use crate::law::{Basis, Breach, Gap, Inputs, Policy, Report, Scratch, Tally};
use crate::local::frame::Frame;
use crate::plan::{Plan, Start};
use crate::{Error, Problem, batch};

/// The least scale of a value's error, and of a gap, as shares of the [large stake](large_stake).
/// They keep a path that costs next to nothing from deciding a mean of relative errors.
const SMALL_STAKE: f64 = 0.05;
const TINY_STAKE: f64 = 0.01;

/// The gap that a failure counts as in the shortfall. Other gaps are capped at one.
const FAILURE: f64 = 10.0;

/// The most states that are planned from because the law seems to do badly there.
const SUSPECTS: usize = 8;

/// The states that are followed again under noise to judge the value, and the most paths from each.
const REPEATED: usize = 128;
const MOST_PATHS: usize = 12;

/// A report, and what a search can learn from it.
pub struct Verdict {
    pub report: Report,
    /// The mean gap, in which a state that the law fails on, and a plan does not, counts as [`FAILURE`].
    pub shortfall: f64,
    /// The plans that clearly beat the law.
    pub routes: Vec<Route>,
}

/// A plan from a tested state.
pub struct Route {
    plan: Plan,
    parameters: Vec<f64>,
}

impl Route {
    /// Its start, with itself as the guess.
    pub fn as_start(&self) -> Start<'_> {
        let Self { plan, parameters } = self;
        Start { state: plan.state(0), parameters, time: 0.0, guess: Some(plan.as_guess()) }
    }
}

/// The value of `policy` less the cost of each path that it holds, relative to that cost.
fn value_errors(
    course: &Course,
    policy: &Policy,
    cases: MatRef<f64>,
    outcomes: &[Outcome],
) -> Vec<Option<f64>> {
    let floor = SMALL_STAKE * large_stake(outcomes);
    let error = |(value, path): (f64, &Outcome)| {
        path.is_sound().then_some(at_most_one((value - path.cost) / path.stake.max(floor)))
    };
    values_above_rest(course, policy, cases).into_iter().zip(outcomes).map(error).collect()
}

/// The value of each case at time zero, and then some padding.
pub fn values(policy: &Policy, cases: MatRef<f64>) -> Vec<f64> {
    let (states, parameters) = cases.split_at_col(policy.states());
    let [states, parameters] = [states, parameters].map(batch::padded);
    let mut values = vec![0.0; states.len() / policy.states()];
    let inputs = Inputs { states: &states, times: &[0.0], parameters: &parameters };
    policy.batch_values(inputs, &mut values, &mut Scratch::default());
    values
}

/// The same less the cost of resting, as a path's cost is counted.
fn values_above_rest(course: &Course, policy: &Policy, cases: MatRef<f64>) -> Vec<f64> {
    values(policy, cases).into_iter().map(|value| value - course.frame.resting_cost()).collect()
}

/// The ninth decile of the stakes of the paths that are held.
fn large_stake(outcomes: &[Outcome]) -> f64 {
    quantile(outcomes.iter().filter(|path| path.is_held()).map(|path| path.stake), 0.9)
}

/// Caps a relative error, NaN included, so that one path cannot decide a mean.
fn at_most_one(error: f64) -> f64 {
    if error.abs() < 1.0 { error } else { 1f64.copysign(error) }
}

/// How far the value of `policy` is from the costs of its paths, which have no noise.
pub fn value_error(
    course: &Course,
    policy: &Policy,
    cases: MatRef<f64>,
    outcomes: &[Outcome],
) -> Option<f64> {
    mean(value_errors(course, policy, cases, outcomes).into_iter().flatten().map(f64::abs))
}

/// The states whose paths cost most beyond the law's own value. A random sample would miss a rare
/// bad path, but the value seldom predicts one either. This only chooses where to plan from.
fn suspects(errors: &[Option<f64>]) -> Vec<usize> {
    let excess = |s: usize| -errors[s].unwrap_or(0.0);
    let mut states: Vec<usize> = (0..errors.len()).filter(|&s| excess(s) > POOR_GAPS[0]).collect();
    states.sort_by(|&a, &b| excess(b).total_cmp(&excess(a)));
    states.truncate(SUSPECTS);
    states
}

fn tally<'a>(frame: &Frame, outcomes: impl Iterator<Item = &'a Outcome> + Clone) -> Tally {
    let count =
        |fates: [Fate; 2]| outcomes.clone().filter(|path| fates.contains(&path.fate)).count();
    let costs = outcomes.clone().map(|path| if path.is_held() { path.cost } else { f64::INFINITY });
    let usual = mean(costs.clone()).unwrap_or(f64::INFINITY);
    let variance = mean(costs.map(|cost| (cost - usual).powi(2)));
    let error = variance.map(|variance| (variance / (outcomes.clone().count() - 1) as f64).sqrt());
    Tally {
        stabilized: count([Fate::Stabilized, Fate::Resting]),
        drifting: count([Fate::Drifting; 2]),
        lost: count([Fate::Unfinished, Fate::Lost]),
        mean_cost: frame.problem.sign() * (frame.resting_cost() + usual),
        standard_error: error.filter(|error| error.is_finite()),
    }
}

/// The box of the states and parameters on the paths that are held.
fn visited(
    problem: &Problem,
    cases: MatRef<f64>,
    outcomes: &[Outcome],
    trails: &[Trail],
) -> [Vec<f64>; 2] {
    let (mut low, mut high) = (vec![f64::MAX; cases.ncols()], vec![f64::MIN; cases.ncols()]);
    for (s, trail) in trails.iter().enumerate().filter(|(s, _)| outcomes[*s].is_sound()) {
        let states = trail.states.iter().enumerate().map(|(k, x)| (k % problem.states(), x));
        for (i, &x) in states.chain(cases.row(s).iter().enumerate()) {
            (low[i], high[i]) = (low[i].min(x), high[i].max(x));
        }
    }
    for i in (0..problem.states()).filter(|&i| problem.periods()[i].is_some()) {
        (low[i], high[i]) = (f64::NEG_INFINITY, f64::INFINITY);
    }
    [low, high]
}

/// Judges policies for one problem.
pub struct Judge<'a> {
    pub course: &'a Course<'a>,
    rivals: Rivals<'a>,
    effort: f64,
}

impl<'a> Judge<'a> {
    pub fn new(course: &'a Course<'a>, effort: f64) -> Self {
        Self { course, rivals: Rivals::new(course, effort), effort }
    }

    /// The gaps of all the states, and their basis. Each suspect and each lost state counts once.
    /// The gaps of the random sample are repeated to stand for all the others.
    fn gaps(
        &self,
        policy: &Policy,
        (cases, seed): (MatRef<f64>, u64),
        outcomes: &[Outcome],
        baselines: &[Baseline],
        suspects: &[usize],
    ) -> Result<(Vec<f64>, Basis), Error> {
        let floor = TINY_STAKE * large_stake(outcomes);
        let measured = |s: usize| {
            let (Outcome { cost, tangent, stake, .. }, best) = (outcomes[s], baselines[s].cost);
            // The stake may have a floor of its own.
            let optimal = (best - tangent).abs() + (stake - (cost - tangent).abs()).max(0.0);
            match outcomes[s].is_held() {
                true if best < cost => (cost - best) / optimal.max(floor),
                true => 0.0,
                false => f64::INFINITY,
            }
        };
        let feasible = || (0..outcomes.len()).filter(|&s| !baselines[s].is_infeasible);
        let spread = |is_known: &dyn Fn(usize) -> bool, gap: &dyn Fn(usize) -> f64| {
            let (apart, rest): (Vec<_>, Vec<_>) = feasible()
                .partition(|&s| !outcomes[s].is_held() || suspects.contains(&s) && is_known(s));
            let is_sampled = |s: usize| baselines[s].is_sampled || !baselines[0].is_sampled;
            let sample = rest.iter().copied().filter(|&s| is_sampled(s) && is_known(s));
            apart.into_iter().chain(sample.cycle().take(rest.len())).map(gap).collect()
        };
        let is_planned = |s: usize| baselines[s].plan.is_some();
        let sample = feasible().filter(|&s| baselines[s].is_sampled);
        let known = mean(sample.map(|s| f64::from(is_planned(s) || !outcomes[s].is_held())));
        let solved = feasible().filter(|&s| is_planned(s)).count();
        let is_estimable = Estimator::takes(self.course.frame.problem, policy);
        if solved > 0 && (known >= Some(0.5) || !is_estimable) {
            return Ok((spread(&is_planned, &measured), Basis::Plans(solved)));
        }
        if !is_estimable {
            let seed = derive(seed, 3);
            let gaps = hindsight::gaps(self.course, policy, cases, outcomes, (seed, self.effort))?;
            let basis = if gaps.is_empty() { Basis::Unknown } else { Basis::Hindsight(gaps.len()) };
            return Ok((gaps, basis));
        }
        let estimates =
            Estimator::new(self.course.frame, Care::ESTIMATE)?.best_gaps(policy, cases, seed)?;
        Ok((spread(&|_| true, &|s| estimates[s].max(measured(s))), Basis::Estimate))
    }

    /// The root mean square of the value's error, given one noisy path from each state.
    ///
    /// The noise of two independent paths averages out of the product of their errors. Few products
    /// can make a good value look poor, so more paths are followed while it does.
    fn noisy_value_error(
        &self,
        policy: &Policy,
        (cases, seed): (MatRef<f64>, u64),
        outcomes: &[Outcome],
    ) -> Result<Option<f64>, Error> {
        let (cases, floor) =
            (cases.subrows(0, cases.nrows().min(REPEATED)), SMALL_STAKE * large_stake(outcomes));
        let values = values_above_rest(self.course, policy, cases);
        let mut draws = vec![outcomes.to_vec()];
        loop {
            let seed = derive(derive(seed, 2), draws.len() as u64);
            draws.push(self.course.costs(policy, cases, seed)?);
            let square = |s: usize| {
                let paths = || draws.iter().map(|paths| &paths[s]).filter(|path| path.is_sound());
                let misses: Vec<f64> = paths().map(|path| values[s] - path.cost).collect();
                let pairs = (0..misses.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
                // A single path's stake would be correlated with its error.
                let stake = mean(paths().map(|path| path.stake))?.max(floor);
                let product = mean(pairs.map(|(a, b)| misses[a] * misses[b]))?;
                Some(at_most_one(product / (stake * stake)))
            };
            let error =
                mean((0..cases.nrows()).filter_map(square)).map(|mean| mean.max(0.0).sqrt());
            if draws.len() == MOST_PATHS || error.is_none_or(|error| error <= POOR_VALUE) {
                return Ok(error);
            }
        }
    }

    /// The verdict from the rows of `cases`, each a state and then the parameters.
    pub fn verdict(
        &self,
        policy: &Policy,
        cases: MatRef<f64>,
        seed: u64,
    ) -> Result<Verdict, Error> {
        let (course, frame, problem) = (self.course, self.course.frame, self.course.frame.problem);
        let (outcomes, trails) = course.trails(policy, cases, seed)?;
        let errors = value_errors(course, policy, cases, &outcomes);
        let suspects = suspects(&errors);
        let baselines = self.rivals.baselines(policy, cases, &outcomes, &trails, &suspects)?;
        let (gaps, basis) = self.gaps(policy, (cases, seed), &outcomes, &baselines, &suspects)?;
        let [median, p90, p99] =
            [0.5, 0.9, 0.99].map(|share| quantile(gaps.iter().copied(), share));

        let is_bound =
            matches!(basis, Basis::Hindsight(_)) && hindsight::is_convex(problem, &trails)?;
        let bound = is_bound.then(|| hindsight::bound(&gaps));

        let value_error = if problem.sources() > 0 {
            self.noisy_value_error(policy, (cases, seed), &outcomes)?
        } else {
            mean(errors.into_iter().flatten().map(f64::abs))
        };
        let lqr = problem.linearization().ok().map(|local| Policy::lqr(problem, local, 1.0));
        let lqr = lqr.map(|lqr| course.costs(&lqr, cases, seed)).transpose()?;
        // A geometric mean, so that a few paths that the LQR lets run away do not decide it.
        let pairs = lqr.iter().flatten().zip(&outcomes);
        let both = pairs.filter(|(lqr, law)| lqr.is_sound() && law.is_sound());
        let cost_ratio = mean(both.map(|(lqr, law)| law.log_ratio(lqr))).map(f64::exp);

        let feasible = || (0..outcomes.len()).filter(|&s| !baselines[s].is_infeasible);
        let held = || feasible().filter(|&s| outcomes[s].is_held());
        let rows = |chosen: &mut dyn Iterator<Item = usize>| {
            chosen.map(|s| cases.row(s).iter().copied().collect()).collect()
        };
        let breaches = course.every_limit.iter().enumerate().map(|(k, limit)| Breach {
            limit: limit.name.clone(),
            worst: held().map(|s| trails[s].breaches[k]).fold(0.0, f64::max),
            scale: limit.scale,
        });
        let is_beaten = |s: usize, by: f64| {
            let Outcome { cost, stake, .. } = outcomes[s];
            baselines[s].cost.is_finite()
                && (!outcomes[s].is_sound() || baselines[s].cost < cost - by * stake)
        };
        let drifting = || feasible().filter(|&s| outcomes[s].fate == Fate::Drifting);
        // Under a fuel cost, say, the best paths stop short of the equilibrium too.
        let plans = drifting().filter_map(|s| baselines[s].plan.as_ref());
        let ends = plans.map(|plan| frame.distances(plan.state(plan.times().len() - 1))[0]);
        let returning = mean(ends.map(|distance| f64::from(distance < course.care.settled)));
        let mut infeasible = (0..outcomes.len()).filter(|&s| baselines[s].is_infeasible);
        let is_any_sound = outcomes.iter().any(Outcome::is_sound);
        let report = Report {
            method: policy.method(),
            size: policy.size(),
            states: outcomes.len(),
            law: tally(frame, feasible().map(|s| &outcomes[s])),
            lqr: lqr.as_ref().map(|lqr| tally(frame, feasible().map(|s| &lqr[s]))),
            cost_ratio,
            gap: Gap { median, p90, p99, basis },
            bound,
            value_error,
            smoothed: false,
            maximizes: problem.sign() < 0.0,
            equilibrium_attracts: frame.decay.is_some(),
            drift_is_best: returning.is_some_and(|share| {
                share < 0.5 || !drifting().any(|s| is_beaten(s, POOR_GAPS[0]))
            }),
            breaches: breaches.collect(),
            lost_states: rows(&mut feasible().filter(|&s| !outcomes[s].is_held())),
            drifting_states: rows(&mut drifting()),
            breaching_states: rows(&mut held().filter(|&s| !outcomes[s].is_sound())),
            infeasible_states: rows(&mut infeasible),
            visited: is_any_sound.then(|| visited(problem, cases, &outcomes, &trails)),
        };
        // The share of avoidable failures is estimated from those that were planned from.
        let failures: Vec<usize> = feasible().filter(|&s| !outcomes[s].is_sound()).collect();
        let tried = failures.iter().filter(|&&s| baselines[s].is_tried);
        let avoidable = mean(tried.map(|&s| f64::from(is_beaten(s, 0.0)))).unwrap_or(1.0);
        let finite = gaps.iter().filter(|gap| gap.is_finite()).map(|gap| gap.min(1.0));
        let shortfall = mean(finite).unwrap_or(0.0)
            + FAILURE * avoidable * failures.len() as f64 / outcomes.len() as f64;
        let route = |s: usize| {
            let parameters = cases.row(s).iter().skip(problem.states()).copied().collect();
            Some(Route { plan: baselines[s].plan.clone()?, parameters })
        };
        let better = (0..outcomes.len()).filter(|&s| is_beaten(s, POOR_GAPS[0]));
        Ok(Verdict { report, shortfall, routes: better.filter_map(route).collect() })
    }
}
