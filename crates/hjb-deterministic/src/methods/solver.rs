//! One call from a problem to a tested law.

use std::iter::zip;

use core_linalg::check;

use super::contest::Contest;
use super::descent;
use super::excess;
use super::grid::{self, MAX_STATES};
use super::imitation;
use super::ridges;
use super::rollout;
use super::stand_in::StandIn;
use crate::evidence::course::{Care, Course};
use crate::evidence::fate::Fate;
use crate::evidence::judge::{Judge, Route, Verdict};
use crate::evidence::starts::{REPORT, Starts};
use crate::law::report::{POOR_GAPS, POOR_VALUE};
use crate::law::{Basis, Gap, Law, Method, Policy};
use crate::local::frame::Frame;
use crate::plan::Start;
use crate::{Error, Feature, Problem};

/// The numbers that steer the choice of methods, at unit effort.
struct Settings {
    /// The median and the mean gap beyond which a further method is tried.
    median: f64,
    mean: f64,
    /// Up to this many states a grid is fine and quick, and comes first. With one or two more it is ever
    /// slower, and is tried at these multiples of those gaps.
    few: usize,
    bars: [f64; 2],
    /// The most rounds of the network's training, and the most where a grid already holds the region.
    rounds: f64,
    polish: f64,
    /// Beyond this many states, what plans teach of a strongly nonlinear law is no nearer than this mean
    /// gap. A network that is already as near is improved by a rollout instead.
    many: usize,
    near: f64,
    /// A smaller table is as good as a larger if its cost is higher by at most this share.
    as_good: f64,
}

const SETTINGS: Settings = Settings {
    median: 5e-3,
    mean: 0.02,
    few: 2,
    bars: [0.1, 3.0],
    rounds: 30.0,
    polish: 5.0,
    many: 12,
    near: 0.1,
    as_good: 5e-4,
};

/// Finds a near-optimal feedback law with the default [`Solver`].
pub fn solve(problem: &Problem) -> Result<Law, Error> {
    Solver::default().solve(problem)
}

/// The settings of [`solve`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Solver {
    /// Trades time for accuracy, from 0.01 to 100. The gap sought is inversely proportional to
    /// it. The default is 1.
    pub effort: f64,
    /// The same seed gives the same law, on any number of threads. The default is 0.
    pub seed: u64,
    /// Insists on one method. By default the solver tries those that suit the problem, and keeps
    /// the law that costs least.
    pub method: Option<Method>,
    /// The most bytes that the exported law may take. By default there is no limit. If the limit
    /// makes the law much worse, either the report's gap shows that or it is an error.
    pub max_size: Option<usize>,
}

impl Default for Solver {
    fn default() -> Self {
        Self { effort: 1.0, seed: 0, method: None, max_size: None }
    }
}

/// One way to look for a law.
#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    Lqr,
    Grid,
    Ridges,
    Rollout,
    Plans,
    Paths,
}

/// The search for the best law of a problem.
struct Search<'a> {
    solver: Solver,
    course: &'a Course<'a>,
    frame: &'a Frame<'a>,
    stand_in: &'a StandIn,
    starts: &'a Starts<'a>,
    contest: Contest<'a>,
    /// The laws that take more than `max_size`, from the smallest.
    oversized: Vec<Policy>,
    /// The size of the first of those that is much cheaper than the best law that fits, and the share
    /// by which the one that fits costs more, at the least.
    sacrifice: Option<(usize, f64)>,
    /// Why the first method that failed did.
    failure: Option<Error>,
}

impl Solver {
    /// Finds a law, and tests it from fresh states. Read its [warnings](crate::Report::warnings): the
    /// best law there is may lose part of a region, or break a limit from it.
    ///
    /// # Errors
    ///
    /// [`Error::StatesLost`] if the law holds none of those states, [`Error::Unsupported`] if no
    /// method takes the problem, and [`Error::Input`] if `max_size` is too small.
    pub fn solve(&self, problem: &Problem) -> Result<Law, Error> {
        let is_in_range = (0.01..=100.0).contains(&self.effort);
        check::range("effort", self.effort, is_in_range, "from 0.01 to 100")?;
        if problem.has(Feature::FreeHorizon) {
            return Err(Error::Unsupported("solve cannot take a free horizon: `plan` does".into()));
        }
        problem.refuse_regimes_and_stopping("solve")?;
        let (stand_in, starts) = (&StandIn::find(problem)?, &Starts::of(problem, self.seed));
        let frame = &stand_in.frame(problem);
        let course = Course::new(frame, Care::REPORT)?;
        let search = Search {
            solver: *self,
            course: &course,
            frame,
            stand_in,
            starts,
            contest: Contest::new(&course, starts),
            oversized: Vec::new(),
            sacrifice: None,
            failure: None,
        };
        let (policy, mut report) = search.run(&Judge::new(&course, self.effort))?;
        let is_local = matches!(policy.method(), Method::Lqr | Method::Network);
        report.smoothed = stand_in.is_smoothed && is_local;
        let is_held = report.law.stabilized + report.law.drifting > 0;
        let law = Law::new(problem, policy, report);
        if is_held { Ok(law) } else { Err(Error::StatesLost { law: Box::new(law) }) }
    }
}

impl Search<'_> {
    /// The attempts that are always made, and those that are made in turn while the law falls short.
    ///
    /// A grid finds the global optimum but is coarse beyond three states. A network of ridges is quick
    /// and scales, but improves only on paths that it already holds. Learning from plans takes seconds,
    /// and any route or limit, but leaves noise out. Descent on paths takes seconds, and any noise.
    fn attempts(&self) -> [&'static [Attempt]; 2] {
        use Attempt::*;
        let (states, is_noisy) = (self.frame.problem.states(), self.frame.problem.sources() > 0);
        let diffusion = self.frame.problem.traced().and_then(|traced| traced.diffusion.as_ref());
        let steers_noise = diffusion.is_some_and(|noise| noise.degree(1) != Some(0));
        match self.solver.method {
            Some(Method::Lqr) => [&[Lqr], &[]],
            Some(Method::Grid) => [&[Grid], &[]],
            Some(Method::Plans) => [&[Plans], &[]],
            Some(Method::Paths) => [&[Paths], &[]],
            Some(Method::Network) => [&[Lqr, Ridges], &[]],
            None if steers_noise && states <= SETTINGS.few => [&[Lqr, Grid], &[Paths]],
            None if steers_noise => [&[Lqr], &[Grid, Paths]],
            None if states <= SETTINGS.few && is_noisy => [&[Lqr, Grid, Ridges], &[Paths, Plans]],
            None if states <= SETTINGS.few => [&[Lqr, Grid, Ridges], &[Plans]],
            None if is_noisy => [&[Lqr, Ridges], &[Grid, Paths, Plans]],
            None if states < MAX_STATES => [&[Lqr, Ridges], &[Grid, Plans]],
            None if imitation::takes(self.frame.problem) => [&[Lqr, Ridges], &[Rollout, Plans]],
            None => [&[Lqr, Ridges], &[Grid]],
        }
    }

    /// The frame of the problem that the network is trained on, whose cost may be smoothed.
    fn training(&self) -> Frame<'_> {
        let smoothed = self.stand_in.training.as_ref();
        smoothed.map_or_else(|| self.frame.clone(), |other| self.stand_in.frame(other))
    }

    fn propose(&self, attempt: Attempt, routes: &[Route]) -> Result<Vec<Policy>, Error> {
        let (problem, effort) = (self.frame.problem, self.solver.effort);
        match attempt {
            Attempt::Lqr => {
                let own = problem.linearization();
                let other =
                    self.frame.linearization.filter(|_| self.solver.method != Some(Method::Lqr));
                let other =
                    other.filter(|&other| !own.as_ref().is_ok_and(|&own| std::ptr::eq(own, other)));
                let regulators: Vec<_> = if other.is_some() {
                    own.into_iter().chain(other).collect()
                } else {
                    vec![own?]
                };
                Ok(regulators.into_iter().map(|local| Policy::lqr(problem, local, 1.0)).collect())
            }
            Attempt::Grid => grid::propose(problem, effort, self.max_size(), |small, large| {
                Ok(excess::between(self.course, self.starts, small, large)?[1]
                    <= SETTINGS.as_good / effort)
            }),
            Attempt::Paths => Ok(vec![descent::propose(self.course, self.starts, effort)?]),
            Attempt::Plans => {
                // A region of rows has no other states to test the new law from.
                let routes = routes.iter().filter(|_| problem.region().points().is_none());
                let routes: Vec<Start> = routes.map(Route::as_start).collect();
                Ok(vec![imitation::propose(
                    problem,
                    effort,
                    self.solver.seed,
                    self.solver.max_size,
                    &routes,
                )?])
            }
            Attempt::Rollout => match self.contest.best.as_ref().map(|best| &best.policy) {
                Some(Policy::Network(network, _)) => {
                    Ok(rollout::propose(&self.training(), network)?.into_iter().collect())
                }
                _ => Ok(Vec::new()),
            },
            Attempt::Ridges => {
                problem.require("the network", &[Feature::Noise, Feature::Reward])?;
                let local = self.frame.linearization.map_or_else(|| problem.linearization(), Ok)?;
                let best =
                    self.contest.best.as_ref().filter(|best| best.policy.method() == Method::Grid);
                let is_polish = best.is_some_and(|best| {
                    best.outcomes.iter().all(|path| path.fate == Fate::Stabilized)
                });
                // A fine grid leaves little to gain, and round an angle a network cannot gain it.
                if is_polish && problem.periods().iter().any(Option::is_some) {
                    return Ok(Vec::new());
                }
                let rounds = if is_polish { SETTINGS.polish } else { SETTINGS.rounds };
                ridges::train(&self.training(), local, self.starts, effort, rounds)
            }
        }
    }

    /// Returns whether the attempt gave a better law. If it fails, the others still stand.
    fn make(&mut self, attempt: Attempt, routes: &[Route]) -> Result<bool, Error> {
        let policies = match self.propose(attempt, routes) {
            Err(error @ Error::Cancelled(_)) => return Err(error),
            Err(error) if self.solver.method.is_some() => return Err(error),
            Err(error) => {
                self.failure.get_or_insert(error);
                return Ok(false);
            }
            Ok(policies) => policies,
        };
        let mut has_won = false;
        for policy in policies {
            if policy.size() <= self.max_size() {
                has_won |= self.contest.enter(policy)?;
            } else {
                self.oversized.push(policy);
            }
        }
        self.oversized.sort_by_key(Policy::size);
        self.sacrifice = self.find_sacrifice()?;
        Ok(has_won)
    }

    fn max_size(&self) -> usize {
        self.solver.max_size.unwrap_or(usize::MAX)
    }

    /// The error for a `max_size` that does not meet a requirement.
    fn refuse(&self, requirement: &str) -> Result<(), Error> {
        Ok(check::range("max_size", self.max_size() as f64, false, requirement)?)
    }

    fn find_sacrifice(&self) -> Result<Option<(usize, f64)>, Error> {
        let Some(best) = &self.contest.best else { return Ok(None) };
        for large in &self.oversized {
            let [least, _] = excess::between(self.course, self.starts, &best.policy, large)?;
            if least > POOR_GAPS[0] {
                return Ok(Some((large.size(), least)));
            }
        }
        Ok(None)
    }

    /// Whether the best law so far leaves enough to gain for the `next` attempt to be made.
    fn falls_short(&self, verdict: &Verdict, next: Attempt) -> bool {
        let (problem, report) = (self.frame.problem, &verdict.report);
        if problem.sources() > 0 {
            match report.method {
                // A grid's law is optimal, unless it was thinned too far.
                Method::Grid => return self.sacrifice.is_some(),
                // Plans leave the noise out, and can only do better by keeping a limit.
                Method::Paths => return !report.breaching_states.is_empty(),
                // With no gap to go by, only the regulator of a linear plant is known to be optimal.
                method if report.gap.basis == Basis::Unknown && next != Attempt::Plans => {
                    return !(method == Method::Lqr && problem.is_linear_quadratic());
                }
                _ => {}
            }
        }
        // A large network that is nearly optimal gets a rollout, and any other law gets plans.
        let suits_rollout = problem.states() > SETTINGS.many
            && report.method == Method::Network
            && report.law.lost == 0
            && verdict.shortfall <= SETTINGS.near;
        let has_poor_value = report.value_error.is_some_and(|error| error > POOR_VALUE);
        match next {
            // A rollout keeps the network's value, so a poor value is no reason for one.
            Attempt::Rollout => suits_rollout && self.has_gap(verdict, 1.0),
            Attempt::Plans if suits_rollout => false,
            Attempt::Grid => {
                let more = problem.states().checked_sub(SETTINGS.few + 1);
                let bar = more.and_then(|more| SETTINGS.bars.get(more)).unwrap_or(&1.0);
                has_poor_value || self.has_gap(verdict, *bar)
            }
            _ => has_poor_value || self.has_gap(verdict, 1.0),
        }
    }

    /// Whether the mean or the median gap is over this multiple of the one that is sought.
    fn has_gap(&self, verdict: &Verdict, multiple: f64) -> bool {
        let (share, median) = (multiple / self.solver.effort, verdict.report.gap.median);
        verdict.shortfall > share * SETTINGS.mean
            || (median.is_finite() && median > share * SETTINGS.median)
    }

    fn run(mut self, judge: &Judge) -> Result<(Policy, crate::Report), Error> {
        let [first, further] = self.attempts();
        for &attempt in first {
            self.make(attempt, &[])?;
        }
        // What is learned from one report's states must not be tested on them.
        let mut draws = std::iter::once(REPORT).chain((0..=u64::MAX).rev());
        let mut test = |search: &Self| {
            let (best, draw) = (search.contest.best.as_ref(), draws.next().unwrap_or(REPORT));
            let (cases, seed) = (search.starts.tests(draw), search.starts.seed(draw));
            best.map(|best| judge.verdict(&best.policy, cases.as_ref(), seed)).transpose()
        };
        let mut verdict = test(&self)?;
        for &attempt in further {
            if verdict.as_ref().is_none_or(|verdict| self.falls_short(verdict, attempt))
                && self.make(attempt, verdict.as_ref().map_or(&[], |verdict| &verdict.routes))?
            {
                verdict = test(&self)?;
            }
        }
        // Unless the report warns of the gap, nothing else would tell what the size has cost.
        let is_warned = verdict.as_ref().is_some_and(|verdict| {
            let Gap { median, p90, .. } = verdict.report.gap;
            zip([median, p90], POOR_GAPS).any(|(gap, poor)| gap.is_finite() && gap > poor)
        });
        if let Some((size, excess)) = self.sacrifice.filter(|_| !is_warned) {
            let percent = (100.0 * excess).floor().min(1000.0);
            self.refuse(&format!(
                "larger: the best law that fits costs over {percent}% more than one of {size} bytes"
            ))?;
        }
        if let Some(size) = self.oversized.first().map(Policy::size).filter(|_| verdict.is_none()) {
            self.refuse(&format!("at least the {size} bytes of the smallest law that was found"))?;
        }
        match self.contest.best.zip(verdict) {
            Some((best, verdict)) => Ok((best.policy, verdict.report)),
            None => Err(self.failure.unwrap_or(Error::NoEquilibrium)),
        }
    }
}
