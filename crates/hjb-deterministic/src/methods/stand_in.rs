//! A regulator for a problem whose own linearisation has none, or a misleading one.
//!
//! It is the exact regulator of the problem with these changes, of which only the last alters the
//! optimal law:
//!
//! - Directions that the cost never feels stand still, so that a steady cruise is an equilibrium.
//! - Conserved quantities are drawn to the region's, so that the equilibrium is one that paths can reach.
//! - If no path reaches the cheapest equilibrium, it is sought where paths do come to rest.
//! - A vanishing discount lets the Riccati equation leave modes at zero alone.
//! - Where the cost is flat at the equilibrium, or linear in a control, it gains a small square.

use core_linalg::progress::Cancelled;
use core_linalg::trace::{Function, dot};

use crate::batch;
use crate::error::attempt;
use crate::evidence::course::{Care, Course};
use crate::evidence::fate::{Fate, count};
use crate::law::Policy;
use crate::local::frame::Frame;
use crate::local::symmetry;
use crate::methods::restated::Rest;
use crate::{Error, Feature, Linearization, Problem};

/// The size of an added square across the region, as a share of the running cost. The law's
/// excess cost is of second order in it.
const SMOOTHING: f64 = 0.01;

/// The discounts that are tried in turn, in units of the fastest rate.
const DISCOUNTS: [f64; 3] = [1e-8, 1e-6, 1e-4];

/// What a law is built on in place of the problem's own linearisation. Most problems need none of it.
#[derive(Default)]
pub struct StandIn {
    regulator: Option<Linearization>,
    /// The problem to train on, if it has conserved quantities or added squares.
    pub training: Option<Problem>,
    pub is_smoothed: bool,
    /// A regulator for the units alone, where the cost is flat and nothing else sets one of time.
    units: Option<Linearization>,
}

/// For each control in which the Hamiltonian is linear, the curvature to give it; else zero.
fn control_curvatures(problem: &Problem, point: &[f64], cost_rate: f64) -> Vec<f64> {
    const COUNT: usize = 64;
    let (states, (low, high)) = (problem.states(), problem.control_bounds());
    let (control, costate) = point[states..].split_at(low.len());
    let (x, costates) = (problem.region().sample(COUNT, 0), batch::repeat(costate, COUNT));
    let (mut evaluator, mut rates) = (problem.evaluator(), vec![0.0; x.len() + COUNT]);
    let mut hamiltonians = |j: usize, value: f64| {
        let mut controls = batch::repeat(control, COUNT);
        controls[j * COUNT..][..COUNT].fill(value);
        evaluator.evaluate(&x, &controls, &mut rates);
        let mut sums = batch::dots(&costates, &rates, COUNT);
        sums.iter_mut().zip(&rates[x.len()..]).for_each(|(sum, f)| *sum += f - cost_rate);
        sums
    };
    let usual = hamiltonians(0, control[0]).iter().map(|h| h.abs()).sum::<f64>() / COUNT as f64;
    let curvature = |j: usize| {
        // The longer side alone is tried, since a cost such as `|a|` bends at the equilibrium.
        let end = if high[j] - control[j] > control[j] - low[j] { high[j] } else { low[j] };
        let side = end - control[j];
        let [a, b, c] = [0.2, 0.6, 1.0].map(|share| hamiltonians(j, control[j] + share * side));
        let is_linear = (0..COUNT).all(|s| (a[s] - 2.0 * b[s] + c[s]).abs() <= 1e-10 * usual);
        if is_linear && side.is_normal() { 2.0 * usual / (side * side) } else { 0.0 }
    };
    (0..low.len()).map(curvature).collect()
}

/// The problem in which `conserved` quantities are drawn to the region's.
fn anchored(own: &Frame, conserved: &Function) -> Result<Problem, Error> {
    // The frame's slowest mode may be the conserved one itself.
    let (problem, pull) = (own.problem, (own.slowest.max(0.1 * own.fastest) * own.fastest).sqrt());
    problem.restated(problem.discount_rate(), None, &|point, outputs| {
        let offsets = conserved.call(&[&point[..problem.states()]]);
        outputs.iter_mut().zip(offsets).for_each(|(rate, offset)| *rate -= pull * offset);
    })
}

/// The problem in which ignored directions stand still, with its equilibrium near `guess`.
fn halted(problem: &Problem, guess: Option<&Rest>) -> Result<Problem, Error> {
    let ignored = symmetry::ignored(problem);
    if ignored.is_none() && guess.is_none() {
        return Ok(problem.clone());
    }
    problem.restated(problem.discount_rate(), guess, &|_, outputs| {
        let rates = outputs[..problem.states()].to_vec();
        for (rate, row) in outputs.iter_mut().zip(ignored.iter().flat_map(|all| all.row_iter())) {
            *rate -= dot(&row.iter().copied().collect::<Vec<_>>(), &rates);
        }
    })
}

/// The problem with a square about `rest` added for each state and control.
fn smoothed(problem: &Problem, rest: &Rest, curvatures: &[f64]) -> Result<Problem, Error> {
    problem.restated(problem.discount_rate(), Some(rest), &|point, outputs| {
        for (j, curvature) in curvatures.iter().enumerate() {
            let offset = point[j] - rest.point[j];
            let half_square = match problem.periods().get(j) {
                Some(Some(period)) => {
                    let turn = std::f64::consts::TAU / period;
                    (1.0 - (offset * turn).cos()) / (turn * turn)
                }
                _ => 0.5 * offset * offset,
            };
            outputs[problem.states()] += SMOOTHING * curvature * half_square;
        }
    })
}

/// The problem's regulator, or the limit of its regulators as a discount vanishes.
fn regulator(
    problem: &Problem,
    rest: &Rest,
    own: &Frame,
) -> Result<Option<Linearization>, Cancelled> {
    let exact = attempt(problem.linearization())?;
    if exact.is_some() || problem.discount_rate() > 0.0 {
        return Ok(exact.cloned());
    }
    let discounted = |share: f64| {
        let problem = problem.restated(share * own.fastest, Some(rest), &|_, _| ());
        attempt(problem.and_then(|problem| problem.linearization().cloned()))
    };
    let size = |local: &Linearization| -> f64 {
        own.spreads.iter().enumerate().map(|(i, s)| local.curvature[(i, i)].abs() * s * s).sum()
    };
    for share in DISCOUNTS {
        let Some(found) = discounted(share)? else { continue };
        // A mode that costs and cannot be moved makes the value grow without end.
        let has_limit =
            discounted(4.0 * share)?.is_some_and(|other| size(&other) > 0.99 * size(&found));
        return Ok(has_limit.then_some(found));
    }
    Ok(None)
}

/// The starts from which a regulator or a constant control is tried.
const TRIALS: usize = 16;

/// Where a path from the region comes to rest under a constant control, if one does.
fn settling(own: &Frame, control: &[f64]) -> Result<Option<Rest>, Error> {
    let (x, policy) =
        (own.problem.region().sample(TRIALS, 0), Policy::constant(control, &own.origin));
    let (_, trails) = Course::new(own, Care { steps: 2048, ..Care::ESTIMATE })?.trails(
        &policy,
        batch::rows(&x, TRIALS),
        0,
    )?;
    let rest = trails.iter().find_map(|trail| {
        let point = |k: usize| trail.states.chunks_exact(own.problem.states()).nth(k);
        let last = trail.times.len() - 1;
        point(last).filter(|end| {
            last > 0 && point(3 * last / 4).is_some_and(|x| own.separation(end, x) < 0.1)
        })
    });
    Ok(rest.map(|state| Rest {
        point: [state, control].concat(),
        cost_rate: 0.0,
        secants: Vec::new(),
    }))
}

impl StandIn {
    /// The frame of `problem`, or of the one to train on.
    pub fn frame<'a>(&'a self, problem: &'a Problem) -> Frame<'a> {
        match (&self.regulator, &self.units) {
            (Some(regulator), _) => Frame::around(problem, Some(regulator), None),
            (None, Some(units)) => {
                Frame::around(problem, problem.linearization().ok(), Some(units))
            }
            (None, None) => Frame::new(problem),
        }
    }

    /// Whether the regulator stabilises any of some paths, and their mean cost.
    fn trial(&self, problem: &Problem) -> Result<(bool, f64), Error> {
        let (frame, x) = (self.frame(problem), problem.region().sample(TRIALS, 0));
        let Some(regulator) = frame.linearization else { return Ok((false, f64::INFINITY)) };
        let policy = Policy::lqr(problem, regulator, 1.0);
        let outcomes =
            Course::new(&frame, Care::TRAINING)?.costs(&policy, batch::rows(&x, TRIALS), 0)?;
        let cost = outcomes.iter().map(|outcome| outcome.cost).sum::<f64>() / TRIALS as f64;
        Ok((count(&outcomes, Fate::Stabilized) > 0, frame.resting_cost() + cost))
    }

    /// It is empty if the problem's own regulator serves, or if no change gives it one.
    pub fn find(problem: &Problem) -> Result<Self, Error> {
        attempt(problem.linearization())?;
        if problem.require("", &[Feature::Noise, Feature::Reward, Feature::Sampling]).is_err() {
            return Ok(Self::default());
        }
        let secant = problem.secant_linearization()?;
        let is_flat = secant.is_some();
        let plain =
            Self { units: secant.filter(|_| problem.discount_rate() == 0.0), ..Self::default() };
        let own = plain.frame(problem);
        let anchored = symmetry::conserved(problem).map(|conserved| anchored(&own, &conserved));
        let anchored = anchored.map(attempt).transpose()?.flatten();
        let near = |guess: Option<&Rest>| Self::near(&own, anchored.as_ref(), is_flat, guess);
        let cheapest = near(None)?;
        let regulator =
            cheapest.as_ref().map_or(own.linearization, |found| found.regulator.as_ref());
        let (is_reached, cost) = cheapest.as_ref().unwrap_or(&plain).trial(problem)?;
        // Among a continuum of equilibria, the search is surer under a discount.
        if regulator.is_none()
            && problem.discount_rate() == 0.0
            && let Some(discounted) =
                attempt(problem.restated(0.01 * own.fastest, None, &|_, _| ()))?
            && let Some(guess) = discounted.rest()?
            && let Some(other) = near(Some(&guess))?
        {
            return Ok(other);
        }
        // The cheapest rest may be out of reach, as the end of an epidemic is.
        let controls =
            regulator.map(|at| &at.control[..]).into_iter().chain([problem.reference_control()]);
        for control in controls.filter(|_| !is_reached) {
            let Some(guess) = settling(&own, control)? else { continue };
            let Some(other) = near(Some(&guess))? else { continue };
            if matches!(other.trial(problem)?, (true, other) if other < cost) {
                return Ok(other);
            }
        }
        Ok(cheapest.unwrap_or(plain))
    }

    /// The stand-in at the equilibrium near `guess`, or else at the cheapest, if one is needed and found.
    /// `is_flat` says that the problem's own regulator has next to no value along some state.
    fn near(
        own: &Frame,
        anchored: Option<&Problem>,
        is_flat: bool,
        guess: Option<&Rest>,
    ) -> Result<Option<Self>, Cancelled> {
        let (problem, mut training) = (anchored.unwrap_or(own.problem), anchored.cloned());
        let is_moved = anchored.is_some() || guess.is_some() || own.linearization.is_none();
        let is_bang_bang = |at: &Linearization| {
            let point = [&at.state[..], &at.control, &at.costate].concat();
            control_curvatures(problem, &point, at.cost_rate).iter().any(|&c| c > 0.0)
        };
        if !(is_moved || is_flat || own.linearization.is_some_and(is_bang_bang)) {
            return Ok(None);
        }
        let regular = if is_moved { halted(problem, guess) } else { Ok(problem.clone()) };
        let Some(mut regular) = attempt(regular)? else { return Ok(None) };
        let Some(rest) = regular.rest()? else { return Ok(None) };

        let (mut curvatures, states) = (rest.secants.clone(), problem.states());
        if !is_flat && own.linearization.is_some() {
            curvatures.fill(0.0);
        }
        let linear = control_curvatures(&regular, &rest.point, rest.cost_rate);
        curvatures[states..].iter_mut().zip(linear).for_each(|(c, linear)| *c = c.max(linear));
        let is_smoothed = curvatures.iter().any(|&c| c > 0.0);
        if is_smoothed {
            let Some(both) = attempt(smoothed(&regular, &rest, &curvatures))? else {
                return Ok(None);
            };
            (regular, training) = (both, attempt(smoothed(problem, &rest, &curvatures))?);
        }
        let regulator = regulator(&regular, &rest, own)?;
        Ok(regulator.is_some().then_some(Self { regulator, training, is_smoothed, units: None }))
    }
}
