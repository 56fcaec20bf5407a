//! One call from a problem to a tested law.

use core_linalg::check;
use faer::Mat;

use super::frame::Frame;
use super::law::{Law, Method, Policy};
use super::paths::{self, BLOCK, Care, Fate, Outcome, Tracker, regret};
use super::report::{Report, value_error};
use super::starts::Starts;
use super::training::{COMPARISON, Trainer};
use crate::grid::{GridSolver, MAX_STATES};
use crate::{Error, Problem};

/// The most rounds of training at unit effort, and the most where a grid already holds the region.
const ROUNDS: f64 = 30.0;
const BRIEF_ROUNDS: f64 = 5.0;

/// The share of the cost that is worth giving up for a true value.
const NEAR_TIE: f64 = 1e-3;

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
}

impl Default for Solver {
    fn default() -> Self {
        Self { effort: 1.0, seed: 0, method: None }
    }
}

/// The best law so far, by its costs from a common set of states.
struct Contest<'a> {
    frame: &'a Frame<'a>,
    tracker: Tracker<'a>,
    states: Mat<f64>,
    seed: u64,
    best: Option<(Policy, Vec<Outcome>)>,
}

impl Contest<'_> {
    /// Keeps `policy` if it loses no more states and is cheaper. A near tie goes to the law whose
    /// value is much the truer, and otherwise a tie goes to the smaller law.
    fn enter(&mut self, policy: Policy) -> Result<(), Error> {
        let outcomes = self.tracker.costs(&policy, self.states.as_ref(), self.seed)?;
        let lost = |outcomes: &[Outcome]| paths::count(outcomes, Fate::Lost);
        let error = |policy: &Policy, outcomes: &[Outcome]| {
            value_error(self.frame, policy, self.states.as_ref(), outcomes).unwrap_or(0.0)
        };
        let beats = |(holder, best): &(Policy, Vec<Outcome>)| {
            let (new, old) = (error(&policy, &outcomes), error(holder, best));
            let margin = if new.max(old) > 0.01 + 2.0 * new.min(old) {
                NEAR_TIE.copysign(old - new)
            } else if holder.method() == Method::Grid {
                1e-4
            } else {
                -1e-5
            };
            lost(&outcomes) <= lost(best) && regret(&outcomes, best) < margin
        };
        if self.best.as_ref().is_none_or(beats) {
            self.best = Some((policy, outcomes));
        }
        Ok(())
    }

    /// The share of the states that the best law stabilises.
    fn stabilized(&self) -> f64 {
        let count = self.best.as_ref().map_or(0, |best| paths::count(&best.1, Fate::Stabilized));
        count as f64 / self.states.nrows() as f64
    }
}

impl Solver {
    /// Finds a law, and tests it from fresh states.
    ///
    /// # Errors
    ///
    /// [`Error::StatesLost`] if the law loses any of those states. It holds the law, which may
    /// well be the best there is: some regions cannot be held. Beyond four states the problem
    /// needs a [linearisation](Problem::linearization), and fails as that does.
    pub fn solve(&self, problem: &Problem) -> Result<Law, Error> {
        check::range(
            "effort",
            self.effort,
            (0.01..=100.0).contains(&self.effort),
            "from 0.01 to 100",
        )?;
        // A discount sets a unit of time even where the equilibrium is flat.
        let needs_secant = problem.discount_rate() == 0.0 && problem.states() <= MAX_STATES;
        let secant = if needs_secant { problem.secant_linearization()? } else { None };
        let frame = Frame::with_secant(problem, secant.as_ref());
        let starts = Starts::new(problem.region(), self.seed);
        let policy = match self.method {
            // The other methods build on the exact LQR, which does next to nothing here.
            None if secant.is_some() && problem.states() < MAX_STATES => self.grid(problem)?,
            None => self.choose(&frame, &starts)?,
            Some(Method::Lqr) => Policy::lqr(&frame, problem.linearization()?, 1.0),
            Some(Method::Network) => Trainer::new(&frame, &starts, self.effort)?.train(ROUNDS)?,
            Some(Method::Grid) => self.grid(problem)?,
        };
        let report = Report::new(&frame, &policy, &starts)?;
        let law = Law::new(policy, report);
        if law.report().law.lost == 0 {
            Ok(law)
        } else {
            Err(Error::StatesLost { law: Box::new(law) })
        }
    }

    fn grid(&self, problem: &Problem) -> Result<Policy, Error> {
        // The report judges the law, so a value that is still moving is no reason to give it up.
        let solution =
            match (GridSolver { effort: self.effort, ..GridSolver::default() }).solve(problem) {
                Err(Error::GridNotConverged { last }) if last.iteration_change.is_finite() => *last,
                result => result?,
            };
        Ok(Policy::Grid(solution.value, problem.minimizer().clone()))
    }

    /// A grid finds the global optimum but is coarse beyond three states. A network scales, but
    /// improves only on paths that it already holds.
    fn choose(&self, frame: &Frame, starts: &Starts) -> Result<Policy, Error> {
        let (problem, states) = (frame.problem, frame.problem.states());
        let local = match problem.linearization() {
            Err(_) if states <= MAX_STATES => return self.grid(problem),
            result => result?,
        };
        let lqr = Policy::lqr(frame, local, 1.0);
        let mut contest = Contest {
            frame,
            tracker: Tracker::new(frame, Care { tolerance: 3e-4, ..Care::REPORT }),
            states: starts.draw(BLOCK * (16 / states).clamp(2, 4), COMPARISON),
            seed: starts.seed(COMPARISON),
            best: None,
        };
        let enter_grid = |contest: &mut Contest| match self.grid(problem) {
            Ok(policy) => contest.enter(policy),
            Err(Error::Cancelled(cancelled)) => Err(cancelled.into()),
            // The other contenders still stand.
            Err(_) => Ok(()),
        };
        contest.enter(lqr.clone())?;
        if states < MAX_STATES {
            enter_grid(&mut contest)?;
        }
        // A fine grid leaves little to gain, and round an angle a network cannot gain it.
        let is_polish = states <= 2 && contest.stabilized() == 1.0;
        if !(is_polish && problem.periods().iter().any(Option::is_some)) {
            let rounds = if is_polish { BRIEF_ROUNDS } else { ROUNDS };
            contest.enter(Trainer::new(frame, starts, self.effort)?.train(rounds)?)?;
        }
        if states == MAX_STATES && frame.decay.is_some() && contest.stabilized() < 0.98 {
            enter_grid(&mut contest)?;
        }
        Ok(contest.best.map_or(lqr, |best| best.0))
    }
}
