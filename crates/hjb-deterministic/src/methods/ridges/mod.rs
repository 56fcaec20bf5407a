//! Policy iteration along characteristics (equations 6.5 to 6.8), on a growing ridge network.
//!
//! Each round follows the present law from fresh states, finds the gradient of its cost along the
//! paths, fits the value to that, and keeps as much of the change as lowers the simulated cost.

mod coordinates;
mod curvature;
mod data;
mod directions;
mod fit;
mod opening;
mod settings;
mod units;

use core_linalg::progress;
use core_linalg::random::Stream;
use faer::Mat;

use crate::evidence::course::{BLOCK, Care};
use crate::evidence::fate::{self, Fate, Outcome, regret};
use crate::evidence::improvement::{Estimator, Sample};
use crate::evidence::starts::{COMPARISON, FIRST_ROUND, Starts};
use crate::law::profile::FIRST_CUBIC_TERM;
use crate::law::{Method, Network, Policy};
use crate::local::frame::Frame;
use crate::{Error, Linearization};
use coordinates::Coordinates;
use data::{Data, Precision};
use fit::Freedom;
use opening::{Opening, typical_steps};
use settings::SETTINGS;
use units::Ridges;

/// The best network of about `rounds` rounds on the quadratic of the regulator `local`, after the linear
/// law that it started from if that is not the LQR.
pub fn train(
    frame: &Frame,
    local: &Linearization,
    starts: &Starts,
    effort: f64,
    rounds: f64,
) -> Result<Vec<Policy>, Error> {
    let opening = Opening::new(frame, local, starts)?;
    let frame = &opening.frame;
    let coordinates = Coordinates::new(frame, local, opening.stake)
        .map_err(|cause| Error::Unsupported(format!("the region's scales overflow: {cause}")))?;
    let trainer = Trainer {
        natural: directions::natural(frame, local, &coordinates, starts.seed(COMPARISON))?,
        estimator: Estimator::new(frame, Care::TRAINING)?,
        quadratic: Network::quadratic(frame.problem, local),
        frame,
        starts,
        effort,
        coordinates,
        reach: 1.0,
        hard: Vec::new(),
        steps: opening.steps,
        caution: 1.0,
    };
    let best = trainer.run(opening.policy.clone(), rounds)?;
    let network = (best.method() == Method::Network).then_some(best);
    Ok((!opening.is_lqr).then_some(opening.policy).into_iter().chain(network).collect())
}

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
    /// From the fresh states: the share of paths that are lost, and the mean of the clipped gaps.
    lost: f64,
    gap: f64,
}

struct Trainer<'a> {
    frame: &'a Frame<'a>,
    starts: &'a Starts<'a>,
    effort: f64,
    estimator: Estimator<'a>,
    coordinates: Coordinates,
    quadratic: Network,
    natural: Vec<Vec<f64>>,
    /// Starts are drawn in to this share of their offset while the law fails on too many.
    reach: f64,
    /// The starts that the last round found hardest, and the steps of its typical path.
    hard: Vec<Vec<f64>>,
    steps: f64,
    /// It grows from one while fits fail, and makes the next ones more timid.
    caution: f64,
}

impl Trainer<'_> {
    /// The best law.
    fn run(mut self, first: Policy, rounds: f64) -> Result<Policy, Error> {
        let most = (rounds * self.effort.sqrt()).ceil().max(4.0) as usize;
        let ridges = Ridges { states: first.states(), parameters: Vec::new() };
        let opening = Candidate { policy: first.clone(), ridges };
        let (mut law, mut restarts) = (opening.clone(), SETTINGS.step.restarts);
        let (mut best, mut scores) = ((first, f64::INFINITY), Vec::new());
        for index in 0..=most {
            progress::report("improving the law", index, Some(most))?;
            let round = self.explore(&law.policy, index)?;
            // Replayed starts count here: they are where a law that loses a rare state shows it.
            let is_failed = |path: &&Outcome| path.gap > 1.0 && !path.is_held();
            let failed = round.outcomes.iter().filter(is_failed).count() as f64;
            let score = round.gap
                + SETTINGS.goal.failure * (failed / round.outcomes.len() as f64 + 1.0 - self.reach);
            if score < self.good_enough(index) {
                return Ok(self.calibrated(&law.policy, &round));
            }
            if best.0.method() == Method::Lqr || (score < best.1 && law.ridges.count() > 0) {
                best = (self.calibrated(&law.policy, &round), score);
            }
            scores.push(score);
            // Lost paths give no samples, so a first fit that loses many may never be mended.
            let is_spoiled = failed > 0.0
                && self.caution >= SETTINGS.step.restart_caution
                && scores[1..].iter().all(|&score| score > scores[0]);
            if is_spoiled && restarts > 0 && index < most {
                (law, restarts, self.caution, self.reach) =
                    (opening.clone(), restarts - 1, 1.0, 1.0);
                self.hard.clear();
                scores.clear();
                continue;
            }
            let is_stuck = (self.reach == 1.0 && self.caution > SETTINGS.step.most_caution)
                || self.reach < SETTINGS.reach.least;
            if index == most || is_stuck || has_stalled(&scores) {
                break;
            }
            if round.lost < SETTINGS.reach.hopeless && !round.samples.is_empty() {
                let fitted = self.fit(&law.ridges, &round)?;
                law = self.step_towards(&law, &fitted, &round)?.unwrap_or(law);
            }
            let settings::Reach { closer, many_lost: many, further, few_lost: few, .. } =
                SETTINGS.reach;
            let change = if round.lost > many {
                closer
            } else if round.lost < few {
                further
            } else {
                1.0
            };
            self.reach = (self.reach * change).min(1.0);
        }
        Ok(best.0)
    }

    /// The mean gap at which to stop. A noisy or a large problem settles for more sooner.
    fn good_enough(&self, round: usize) -> f64 {
        let by_noise =
            if self.frame.problem.noise().is_some() { SETTINGS.goal.noisy_expense } else { 1.0 };
        let expense =
            by_noise * (self.coordinates.rank as f64 / SETTINGS.goal.cheap_states).max(1.0).sqrt();
        (SETTINGS.goal.first * SETTINGS.goal.growth.powf(expense * round as f64))
            .min(SETTINGS.goal.last)
            / self.effort
    }

    /// Follows the law from some states beside the hardest of the last round, and then fresh ones.
    fn explore(&mut self, policy: &Policy, index: usize) -> Result<Round, Error> {
        // Points far apart on a path are nearly as good as points on different paths.
        let settings::Samples { first, added, rounds, per_step, per_path: [fewest, most], .. } =
            SETTINGS.samples;
        let wanted = (first + added * index.min(rounds) as f64) * self.effort.max(0.25).sqrt();
        let count = ((wanted / (per_step * self.steps).clamp(fewest, most)) as usize)
            .next_multiple_of(2 * BLOCK);
        self.hard.truncate((SETTINGS.samples.replayed * count as f64) as usize);
        let (draw, replayed) = (FIRST_ROUND + index as u64, self.hard.len());
        let (mut states, seed) = (self.starts.draw(count, draw), self.starts.seed(draw));
        for (column, origin) in states.col_iter_mut().zip(&self.frame.origin.state) {
            column.iter_mut().for_each(|x| *x = origin + self.reach * (*x - origin));
        }
        let mut stream = Stream::new(seed, u64::MAX - 1);
        for (state, hard) in states.row_iter_mut().zip(&self.hard) {
            let share = stream.between(0.0, SETTINGS.samples.jitter);
            state.iter_mut().zip(hard).for_each(|(x, hard)| *x = hard + share * (*x - hard));
        }
        let (outcomes, samples) =
            self.estimator.gaps(policy, states.as_ref(), seed, wanted / count as f64)?;
        (self.hard, self.steps) = (hardest(&states, &outcomes), typical_steps(&outcomes));
        let mean = |measure: fn(&Outcome) -> f64| {
            outcomes[replayed..].iter().map(measure).sum::<f64>() / (count - replayed) as f64
        };
        let lost = mean(|path| f64::from(path.fate == Fate::Lost));
        let gap = mean(|path| path.gap.min(SETTINGS.goal.clipped));
        Ok(Round { index, seed, states, outcomes, samples, lost, gap })
    }

    /// The ridges that fit the round's samples.
    fn fit(&self, ridges: &Ridges, round: &Round) -> Result<Ridges, Error> {
        let doubted = SETTINGS.weights.doubted_gap / self.caution;
        let data =
            Data::new(self.frame, &self.coordinates, &self.quadratic, &round.samples, doubted);
        match data.single() {
            Some(single) => self.fit_to(&single, ridges, round),
            None => self.fit_to(&data, ridges, round),
        }
    }

    /// Adds ridges where the error is, and fits them all: twice, while there is room for more.
    fn fit_to<T: Precision>(
        &self,
        data: &Data<T>,
        ridges: &Ridges,
        round: &Round,
    ) -> Result<Ridges, Error> {
        let is_noisy = self.frame.problem.noise().is_some();
        let freedom = Freedom {
            // Without noise the linearisation is exact at an equilibrium that paths come to.
            first: if !is_noisy && self.frame.decay.is_some() { FIRST_CUBIC_TERM } else { 0 },
            restraint: self.caution * self.caution,
        };
        let settings::Room { base, per_state, growth, rounds, .. } = SETTINGS.room;
        let rank = self.coordinates.rank;
        let room = (base + per_state * rank as f64)
            * (1.0 + growth * round.index.min(rounds) as f64)
            * self.effort.clamp(0.25, 16.0).sqrt();
        let (room, usual) =
            (room.min(SETTINGS.room.most) as usize, (rank / 2).max(SETTINGS.room.later_added));
        let [twice, once] = SETTINGS.fit.steps;
        let passes = if ridges.count() + usual < room { vec![twice; 2] } else { vec![once] };
        let (mut ridges, mut stream) = (ridges.clone(), Stream::new(round.seed, u64::MAX));
        for steps in passes {
            let wanted =
                if ridges.count() == 0 { rank.max(SETTINGS.room.first_added) } else { usual };
            let added = wanted.min(room.saturating_sub(ridges.count()));
            if added > 0 {
                directions::grow(&mut ridges, data, &self.natural, added, &mut stream);
            }
            fit::fit(&mut ridges, data, freedom, steps, stream.bits())?;
        }
        Ok(ridges)
    }

    /// Moves as far towards `fitted` as does no harm from the round's first states.
    fn step_towards(
        &mut self,
        law: &Candidate,
        fitted: &Ridges,
        round: &Round,
    ) -> Result<Option<Candidate>, Error> {
        let count = (round.outcomes.len() / 3).next_multiple_of(2 * BLOCK);
        let (states, before) = (round.states.subrows(0, count), &round.outcomes[..count]);
        let (lost, mut least) = (fate::count(before, Fate::Lost), None::<(f64, Candidate)>);
        let shares =
            SETTINGS.step.shares.into_iter().take(if law.ridges.count() == 0 { 4 } else { 3 });
        for share in shares {
            let ridges = fitted.blend(&law.ridges, share);
            let network = ridges.network(&self.quadratic, &self.coordinates);
            let policy = Policy::Network(network, self.frame.problem.minimizer().clone());
            let outcomes = self.estimator.course.costs(&policy, states, round.seed)?;
            let (regret, trial) = (regret(&outcomes, before), Candidate { policy, ridges });
            // Within the error of the comparison, a step counts as good if it loses nothing.
            let slack = SETTINGS.step.relative_slack * round.gap + SETTINGS.step.slack;
            if regret < if fate::count(&outcomes, Fate::Lost) <= lost { slack } else { -slack } {
                self.caution =
                    (self.caution * SETTINGS.step.caution[usize::from(share < 1.0)]).max(1.0);
                return Ok(Some(trial));
            }
            if least.as_ref().is_none_or(|least| regret < least.0) {
                least = Some((regret, trial));
            }
        }
        self.caution *= SETTINGS.step.caution[2];
        // No network lies near a linear law, so the first one is taken even if it is worse.
        Ok(least.filter(|_| law.ridges.count() == 0).map(|least| least.1))
    }

    /// The policy with the value's constant set. The gradient leaves that open, unless paths come
    /// to rest.
    fn calibrated(&self, policy: &Policy, round: &Round) -> Policy {
        let mut calibrated = policy.clone();
        if let Policy::Network(network, _) = &mut calibrated
            && (self.frame.problem.noise().is_some() || self.frame.decay.is_none())
        {
            let paths = policy.values(round.states.as_ref()).into_iter().zip(&round.outcomes);
            let shortfalls =
                paths.map(|(value, path)| self.frame.resting_cost() + path.cost - value);
            let shortfalls: Vec<f64> =
                shortfalls.filter(|shortfall| shortfall.is_finite()).collect();
            network.level += shortfalls.iter().sum::<f64>() / shortfalls.len().max(1) as f64;
        }
        calibrated
    }
}

/// The starts whose gaps stand out, the worst first.
fn hardest(states: &Mat<f64>, outcomes: &[Outcome]) -> Vec<Vec<f64>> {
    let usual = fate::quantile(outcomes.iter().map(|outcome| outcome.gap), 0.5);
    let mut order: Vec<usize> =
        (0..outcomes.len()).filter(|&s| outcomes[s].gap > SETTINGS.samples.hard * usual).collect();
    order.sort_by(|&a, &b| outcomes[b].gap.total_cmp(&outcomes[a].gap));
    order.into_iter().map(|s| states.row(s).iter().copied().collect()).collect()
}

/// Whether the last rounds did no better than the ones before them.
fn has_stalled(scores: &[f64]) -> bool {
    let settings::Goal { stall_rounds: window, stall_share: share, .. } = SETTINGS.goal;
    let total = |skipped: usize| scores.iter().rev().skip(skipped).take(window).sum::<f64>();
    scores.len() >= 3 * window && total(0) > share * total(window)
}
