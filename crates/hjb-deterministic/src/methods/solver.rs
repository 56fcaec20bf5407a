//! One call from a problem to a tested law.

use core_linalg::check;

use crate::evidence::report::Report;
use crate::evidence::starts::Starts;
use crate::law::{Law, Method, Policy};
use crate::local::frame::Frame;
use crate::methods::contest::Contest;
use crate::methods::grid::{GridSolver, MAX_STATES};
use crate::methods::ridges::{Tactic, Trained, train};
use crate::methods::stand_in::StandIn;
use crate::{Error, Linearization, Problem};

/// The most rounds of training at unit effort, and the most where a grid already holds the region.
const ROUNDS: f64 = 30.0;
const BRIEF_ROUNDS: f64 = 5.0;

/// The share of the effort for a grid that only looks for a better route.
const SCOUTING: f64 = 0.06;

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

impl Solver {
    /// Finds a law, and tests it from fresh states.
    ///
    /// # Errors
    ///
    /// [`Error::StatesLost`] if the law loses any of those states. It holds the law, which may
    /// well be the best there is: some regions cannot be held. Beyond four states the problem
    /// needs an equilibrium or a steady motion that the controls can hold, and without one it
    /// fails as its [linearisation](Problem::linearization) does.
    pub fn solve(&self, problem: &Problem) -> Result<Law, Error> {
        problem.require("solve", &[crate::Feature::Noise])?;
        let is_in_range = (0.01..=100.0).contains(&self.effort);
        check::range("effort", self.effort, is_in_range, "from 0.01 to 100")?;
        let own = match problem.linearization() {
            Err(error @ Error::Cancelled(_)) => return Err(error),
            result => result.ok(),
        };
        let (secant, states) = (problem.secant_linearization()?, problem.states());
        // A discount sets a unit of time even where the equilibrium is flat.
        let units = secant.as_ref().filter(|_| problem.discount_rate() == 0.0);
        let frame = Frame::around(problem, own, units);
        // A fine grid takes a flat cost as it is.
        let suits_grid = units.is_some() && states < MAX_STATES;
        let stand_in = match self.method {
            Some(Method::Lqr) => None,
            None | Some(Method::Grid) if suits_grid => None,
            _ => StandIn::find(&frame, secant.is_some())?,
        };
        let regulator = stand_in.as_ref().map(|found| &found.regulator);
        let frame =
            if regulator.is_some() { Frame::around(problem, regulator, None) } else { frame };
        let smoothed = stand_in.as_ref().and_then(|found| found.smoothed.as_ref());
        let smoothed = smoothed.map(|problem| Frame::around(problem, regulator, None));

        let (starts, effort) = (Starts::new(problem.region(), self.seed), self.effort);
        let training = smoothed.as_ref().unwrap_or(&frame);
        let search = Search { frame: &frame, training, starts: &starts, effort };
        let policy = match (self.method, frame.linearization) {
            (Some(Method::Lqr), _) => Policy::lqr(problem, problem.linearization()?, 1.0),
            (Some(Method::Grid), _) => grid(problem, effort)?,
            (None, local) if suits_grid || (local.is_none() && states <= MAX_STATES) => {
                grid(problem, effort)?
            }
            (method, Some(local)) => search.run(local, method.is_none())?,
            (method, None) => search.run(problem.linearization()?, method.is_none())?,
        };
        let smoothed = smoothed.as_ref().filter(|_| policy.method() != Method::Grid);
        let report = Report::new(&frame, smoothed, &policy, &starts)?;
        let law = Law::new(policy, report);
        if law.report().law.lost == 0 {
            Ok(law)
        } else {
            Err(Error::StatesLost { law: Box::new(law) })
        }
    }
}

fn grid(problem: &Problem, effort: f64) -> Result<Policy, Error> {
    // The report judges the law, so a value that is still moving is no reason to give it up.
    let solution = match (GridSolver { effort, ..GridSolver::default() }).solve(problem) {
        Err(Error::GridNotConverged { last }) if last.iteration_change.is_finite() => *last,
        result => result?,
    };
    Ok(Policy::Grid(solution.value, problem.minimizer().clone()))
}

/// The search for the best law of a problem that has a regulator.
struct Search<'a> {
    frame: &'a Frame<'a>,
    /// The same, or the frame of the smoothed problem.
    training: &'a Frame<'a>,
    starts: &'a Starts<'a>,
    effort: f64,
}

impl Search<'_> {
    /// A grid, unless it fails: the other contenders still stand.
    fn grid(&self, share: f64) -> Result<Option<Policy>, Error> {
        match grid(self.frame.problem, share * self.effort) {
            Err(error @ Error::Cancelled(_)) => Err(error),
            result => Ok(result.ok()),
        }
    }

    fn enter_grid(&self, contest: &mut Contest) -> Result<(), Error> {
        self.grid(1.0)?.into_iter().try_for_each(|grid| Ok(contest.enter(grid)?))
    }

    /// Returns the score that training gave its network, or infinity if a linear law beats that.
    fn enter_network(
        &self,
        contest: &mut Contest,
        local: &Linearization,
        tactic: Tactic,
        rounds: f64,
    ) -> Result<f64, Error> {
        let Trained { opening, network, score } =
            train(self.training, local, self.starts, tactic, self.effort, rounds)?;
        let has_network = network.is_some();
        opening.into_iter().chain(network).try_for_each(|policy| contest.enter(policy))?;
        Ok(if has_network && contest.best.policy.method() == Method::Lqr {
            f64::INFINITY
        } else {
            score
        })
    }

    /// A grid finds the global optimum but is coarse beyond three states. A network scales, but
    /// improves only on paths that it already holds.
    fn run(&self, local: &Linearization, may_use_grid: bool) -> Result<Policy, Error> {
        let (problem, states) = (self.frame.problem, self.frame.problem.states());
        let mut contest = Contest::new(self.frame, self.starts, Policy::lqr(problem, local, 1.0))?;
        if may_use_grid && states <= 2 {
            self.enter_grid(&mut contest)?;
            // A fine grid leaves little to gain, and round an angle a network cannot gain it.
            let is_polish = contest.held() == 1.0;
            if !(is_polish && problem.periods().iter().any(Option::is_some)) {
                let rounds = if is_polish { BRIEF_ROUNDS } else { ROUNDS };
                self.enter_network(&mut contest, local, Tactic::Direct, rounds)?;
            }
            return Ok(contest.best.policy);
        }
        let mut score = self.enter_network(&mut contest, local, Tactic::Direct, ROUNDS)?;
        let needs_grid = match states {
            _ if !may_use_grid => false,
            3 if contest.held() == 1.0 && score < 5e-4 => match self.grid(SCOUTING)? {
                Some(scout) => contest.finds_a_better_route(&scout)?,
                None => false,
            },
            3 => true,
            4 => contest.held() < 0.9,
            _ => false,
        };
        if needs_grid {
            self.enter_grid(&mut contest)?;
        }
        for tactic in [Tactic::Gradual, Tactic::Gentle] {
            let is_good = contest.held() > 0.99 && score < 0.1;
            if is_good || contest.best.policy.method() == Method::Grid {
                break;
            }
            score = score.min(self.enter_network(&mut contest, local, tactic, ROUNDS)?);
        }
        // With four states the grid is slow, so for a few stray states it comes last.
        if may_use_grid && states == MAX_STATES && !needs_grid && contest.held() < 0.98 {
            self.enter_grid(&mut contest)?;
        }
        Ok(contest.best.policy)
    }
}
