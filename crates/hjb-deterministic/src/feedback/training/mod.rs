//! Policy iteration along characteristics (equations 6.5 to 6.8), on a growing ridge network.
//!
//! Each round follows the present law from fresh states, finds the gradient of its cost along the
//! paths, fits the value to that, and keeps as much of the change as lowers the simulated cost.

mod coordinates;
mod data;
mod directions;
mod fit;
mod ridges;

use core_linalg::progress;
use core_linalg::random::Stream;
use faer::{Mat, RowRef};

use super::frame::Frame;
use super::law::profile::FIRST_CUBIC_TERM;
use super::law::{Network, Policy, Scratch};
use super::paths::{self, BLOCK, Care, Fate, Outcome, Sample, Tracker, regret};
use super::starts::Starts;
use crate::{Error, Linearization};
use coordinates::Coordinates;
use data::Data;
use fit::Freedom;
use ridges::Ridges;

/// The draws of initial states: one to compare laws on, and then one for each round.
pub const COMPARISON: u64 = 1;
const FIRST_ROUND: u64 = 2;

const CARE: Care =
    Care { tolerance: 2e-3, settled: 0.08, escaped: 100.0, steps: 400, patience: 0.0 };

/// The gap of a path beyond which its gradient is doubted.
const DOUBTED: f64 = 0.3;

/// The fit's matrix has the square of this size.
const MOST_RIDGES: f64 = 600.0;

/// A law in training.
#[derive(Clone)]
struct Candidate {
    policy: Policy,
    ridges: Ridges,
}

/// What a law did in one round.
struct Round {
    index: usize,
    seed: u64,
    states: Mat<f64>,
    outcomes: Vec<Outcome>,
    samples: Vec<Sample>,
    /// The share of lost paths, and the mean of the clipped gaps, from the fresh states.
    lost: f64,
    gap: f64,
}

/// Trains a network.
pub struct Trainer<'a> {
    frame: &'a Frame<'a>,
    local: &'a Linearization,
    starts: &'a Starts<'a>,
    effort: f64,
    tracker: Tracker<'a>,
    coordinates: Coordinates,
    quadratic: Network,
    natural: Vec<Vec<f64>>,
    /// Starts are drawn in to this share of their offset while the law loses most of them.
    reach: f64,
    /// The starts that the last round found hardest, and the steps of its typical path.
    hard: Vec<Vec<f64>>,
    steps: f64,
    /// It grows from one while fits fail, and makes the next ones more timid.
    caution: f64,
}

impl<'a> Trainer<'a> {
    pub fn new(frame: &'a Frame<'a>, starts: &'a Starts<'a>, effort: f64) -> Result<Self, Error> {
        let local = frame.problem.linearization()?;
        let coordinates = Coordinates::new(frame, local).map_err(|cause| {
            Error::Unsupported(format!("the region's scales overflow: {cause}"))
        })?;
        Ok(Self {
            natural: directions::natural(frame, local, &coordinates, starts.seed(COMPARISON)),
            tracker: Tracker::new(frame, CARE),
            quadratic: Network::quadratic(frame, local),
            frame,
            local,
            starts,
            effort,
            coordinates,
            reach: 1.0,
            hard: Vec::new(),
            steps: 0.0,
            caution: 1.0,
        })
    }

    /// The best law of about `rounds` rounds.
    pub fn train(mut self, rounds: f64) -> Result<Policy, Error> {
        let most = (rounds * self.effort.sqrt()).ceil().max(4.0) as usize;
        let mut law = self.first_law()?;
        let (mut best, mut scores) = (law.policy.clone(), Vec::new());
        for index in 0..=most {
            progress::report("improving the law", index, Some(most))?;
            let round = self.explore(&law.policy, index)?;
            // Replayed starts count here: they are where a law that loses a rare state shows it.
            let lost =
                paths::count(&round.outcomes, Fate::Lost) as f64 / round.outcomes.len() as f64;
            let score = round.gap + 10.0 * (lost + 1.0 - self.reach);
            if score < self.good_enough(index) {
                return Ok(self.calibrated(&law.policy, &round));
            }
            // An earlier law may have been lucky in its states, so a later one is given the benefit.
            if scores.iter().all(|&earlier| score < 1.2 * earlier) {
                best = self.calibrated(&law.policy, &round);
            }
            let is_slow = index > 4 && scores.last().is_some_and(|&last| score > 0.5 * last);
            scores.push(score);
            let is_stuck = self.reach == 1.0 && self.caution > 500.0;
            if index == most || is_stuck || has_stalled(&scores) {
                break;
            }
            if round.lost < 0.8 && !round.samples.is_empty() {
                // Once a fit is mostly the noise of its samples, shorter steps average that out.
                let fitted = self.fit(&law.ridges, &round)?;
                let next =
                    self.step_towards(&law, &fitted, if is_slow { 0.6 } else { 1.0 }, &round)?;
                law = next.unwrap_or(law);
            }
            self.reach *= if round.lost > 0.6 {
                0.7
            } else if round.lost < 0.2 {
                1.25
            } else {
                1.0
            };
            self.reach = self.reach.min(1.0);
        }
        Ok(best)
    }

    /// The mean gap at which to stop. An easy problem is polished; a hard or costly one settles for more.
    fn good_enough(&self, round: usize) -> f64 {
        let by_noise = if self.frame.problem.noise().is_some() { 1.5 } else { 1.0 };
        let expense = by_noise * (self.coordinates.rank as f64 / 12.0).max(1.0).sqrt();
        (2e-5 * 1.4f64.powf(expense * round as f64)).min(4e-3) / self.effort
    }

    /// The LQR or, where that loses many states and a higher gain does better, that gain.
    fn first_law(&mut self) -> Result<Candidate, Error> {
        let (states, seed) = (self.starts.draw(BLOCK, COMPARISON), self.starts.seed(COMPARISON));
        let mut policy = Policy::lqr(self.frame, self.local, 1.0);
        let mut outcomes = self.tracker.costs(&policy, states.as_ref(), seed)?;
        for boost in [2.0, 4.0, 8.0] {
            if 16 * paths::count(&outcomes, Fate::Lost) <= outcomes.len() {
                break;
            }
            let other = Policy::lqr(self.frame, self.local, boost);
            let others = self.tracker.costs(&other, states.as_ref(), seed)?;
            if regret(&others, &outcomes) < 0.0 {
                (policy, outcomes) = (other, others);
            }
        }
        if 2 * paths::count(&outcomes, Fate::Unfinished) > outcomes.len() {
            // Lightly damped paths need longer, or laws are compared by where they were cut off.
            self.tracker = Tracker::new(self.frame, Care { steps: 6 * CARE.steps, ..CARE });
        }
        self.steps = typical_steps(&outcomes);
        Ok(Candidate { policy, ridges: Ridges { states: states.ncols(), parameters: Vec::new() } })
    }

    /// Follows the law from some states beside the hardest of the last round, and then fresh ones.
    fn explore(&mut self, policy: &Policy, index: usize) -> Result<Round, Error> {
        // Points far apart on a path are nearly as good as points on different paths.
        let wanted = 256.0 * (6 + index.min(16)) as f64 * self.effort.max(0.25).sqrt();
        let count =
            ((wanted / (0.1 * self.steps).clamp(3.0, 32.0)) as usize).next_multiple_of(2 * BLOCK);
        self.hard.truncate(count / 8);
        let (draw, replayed) = (FIRST_ROUND + index as u64, self.hard.len());
        let (mut states, seed) = (self.starts.draw(count, draw), self.starts.seed(draw));
        for (column, origin) in states.col_iter_mut().zip(&self.frame.origin.state) {
            column.iter_mut().for_each(|x| *x = origin + self.reach * (*x - origin));
        }
        let mut stream = Stream::new(seed, u64::MAX - 1);
        for (state, hard) in states.row_iter_mut().zip(&self.hard) {
            let share = stream.between(0.0, 0.2);
            state.iter_mut().zip(hard).for_each(|(x, hard)| *x = hard + share * (*x - hard));
        }
        let (outcomes, samples) =
            self.tracker.gaps(policy, states.as_ref(), seed, wanted / count as f64)?;
        (self.hard, self.steps) = (hardest(&states, &outcomes), typical_steps(&outcomes));
        let fresh = &outcomes[replayed..];
        let lost = paths::count(fresh, Fate::Lost) as f64 / fresh.len() as f64;
        let gap =
            fresh.iter().map(|outcome| outcome.gap.min(0.2)).sum::<f64>() / fresh.len() as f64;
        Ok(Round { index, seed, states, outcomes, samples, lost, gap })
    }

    /// Twice adds ridges where the error is, and fits them all.
    fn fit(&self, ridges: &Ridges, round: &Round) -> Result<Ridges, Error> {
        let data = Data::new(
            self.frame,
            &self.coordinates,
            &self.quadratic,
            &round.samples,
            DOUBTED / self.caution,
        );
        let is_noisy = self.frame.problem.noise().is_some();
        let freedom = Freedom {
            // Without noise the linearisation is exact at an equilibrium that paths come to.
            first: if !is_noisy && self.frame.decay.is_some() { FIRST_CUBIC_TERM } else { 0 },
            // The drift that noise gives the gradient grows with the cube of a ridge's sharpness.
            length: if is_noisy { 1.0 } else { 3.0 },
            restraint: self.caution * self.caution,
        };
        // A law that is still poor after some rounds is short of fitting more than of samples.
        let steps = if round.index > 4 && round.gap > 0.02 { 60 } else { 25 };
        let (rank, age) = (self.coordinates.rank, round.index.min(20) as f64);
        let room = (40.0 + 2.0 * age + (2.0 + 0.1 * age) * rank as f64)
            * self.effort.clamp(0.25, 16.0).sqrt();
        let (mut ridges, mut stream) = (ridges.clone(), Stream::new(round.seed, u64::MAX));
        for _ in 0..2 {
            let wanted = if ridges.count() == 0 { rank.max(16) } else { (rank / 2).max(8) };
            let added = wanted.min((room.min(MOST_RIDGES) as usize).saturating_sub(ridges.count()));
            if added > 0 {
                directions::grow(&mut ridges, &data, &self.natural, added, &mut stream);
            }
            fit::fit(&mut ridges, &data, freedom, steps, stream.bits())?;
        }
        Ok(ridges)
    }

    /// Moves up to `most` of the way to `fitted`, if that does no harm from the round's first states.
    fn step_towards(
        &mut self,
        law: &Candidate,
        fitted: &Ridges,
        most: f64,
        round: &Round,
    ) -> Result<Option<Candidate>, Error> {
        let count = (round.outcomes.len() / 3).next_multiple_of(2 * BLOCK);
        let (states, before) = (round.states.subrows(0, count), &round.outcomes[..count]);
        let (lost, mut least) = (paths::count(before, Fate::Lost), None::<(f64, Candidate)>);
        for share in [most, 0.5 * most, 0.2 * most] {
            let ridges = fitted.blend(&law.ridges, share);
            let network = ridges.network(&self.quadratic, &self.coordinates);
            let policy = Policy::Network(network, self.frame.problem.minimizer().clone());
            let outcomes = self.tracker.costs(&policy, states, round.seed)?;
            let (regret, trial) = (regret(&outcomes, before), Candidate { policy, ridges });
            // Within the error of the comparison, a step counts as good if it loses nothing.
            let slack = 0.1 * round.gap + 1e-4;
            if regret < if paths::count(&outcomes, Fate::Lost) <= lost { slack } else { -slack } {
                self.caution = (self.caution * if share == most { 0.5 } else { 2.0 }).max(1.0);
                return Ok(Some(trial));
            }
            if least.as_ref().is_none_or(|least| regret < least.0) {
                least = Some((regret, trial));
            }
        }
        self.caution *= 4.0;
        // No network lies near a linear law, so the first one is taken even if it is worse.
        Ok(least.filter(|_| law.ridges.count() == 0).map(|least| least.1))
    }

    /// The policy with the value's constant set. The gradient leaves that open, unless paths come
    /// to rest.
    fn calibrated(&self, policy: &Policy, round: &Round) -> Policy {
        let (mut calibrated, mut scratch) = (policy.clone(), Scratch::default());
        if let Policy::Network(network, _) = &mut calibrated
            && (self.frame.problem.noise().is_some() || self.frame.decay.is_none())
        {
            let shortfall = |(state, outcome): (RowRef<f64>, &Outcome)| {
                let value = policy.value(&state.iter().copied().collect::<Vec<_>>(), &mut scratch);
                self.frame.resting_cost() + outcome.cost - value
            };
            let shortfalls = round.states.row_iter().zip(&round.outcomes).map(shortfall);
            let shortfalls: Vec<f64> =
                shortfalls.filter(|shortfall| shortfall.is_finite()).collect();
            network.level += shortfalls.iter().sum::<f64>() / shortfalls.len().max(1) as f64;
        }
        calibrated
    }
}

fn typical_steps(outcomes: &[Outcome]) -> f64 {
    paths::quantile(outcomes.iter().map(|outcome| outcome.steps as f64), 0.5)
}

/// The starts whose gaps stand out, the worst first.
fn hardest(states: &Mat<f64>, outcomes: &[Outcome]) -> Vec<Vec<f64>> {
    let usual = paths::quantile(outcomes.iter().map(|outcome| outcome.gap), 0.5);
    let mut order: Vec<usize> =
        (0..outcomes.len()).filter(|&s| outcomes[s].gap > 15.0 * usual).collect();
    order.sort_by(|&a, &b| outcomes[b].gap.total_cmp(&outcomes[a].gap));
    order.into_iter().map(|s| states.row(s).iter().copied().collect()).collect()
}

/// Whether the last rounds did no better than the ones before them.
fn has_stalled(scores: &[f64]) -> bool {
    const WINDOW: usize = 5;
    let total = |skipped: usize| scores.iter().rev().skip(skipped).take(WINDOW).sum::<f64>();
    scores.len() >= 3 * WINDOW && total(0) > 0.9 * total(WINDOW)
}
