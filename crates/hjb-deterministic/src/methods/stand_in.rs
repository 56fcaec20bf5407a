//! A regulator for a problem whose own linearisation has none, or a misleading one.
//!
//! It is the exact regulator of the problem with these changes, of which only the last alters the
//! optimal law:
//!
//! - Directions that the cost never feels stand still, so that a steady cruise is an equilibrium.
//! - Conserved sums are drawn to the region's, so that the equilibrium is one that paths can reach.
//! - If no path reaches the cheapest equilibrium, it is sought where paths do come to rest.
//! - A vanishing discount lets the Riccati equation leave modes at zero alone.
//! - Where the cost is flat at the equilibrium, or linear in a control, it gains a small square.

use core_linalg::progress::{self, Cancelled};
use core_linalg::trace::{Expr, dot};
use faer::Mat;

use crate::batch::{self, LANES};
use crate::evidence::paths::{Care, ClosedLoop, Fate, Stepper, Tracker, count};
use crate::law::Policy;
use crate::local::frame::Frame;
use crate::local::symmetry;
use crate::methods::restated::Rest;
use crate::{Error, Linearization, Problem};

/// The size of an added square across the region, as a share of the running cost. The law's
/// excess cost is of second order in it.
const SMOOTHING: f64 = 0.01;

/// The discounts that are tried in turn, in units of the fastest rate.
const DISCOUNTS: [f64; 3] = [1e-8, 1e-6, 1e-4];

/// What a law is built on in place of the problem's own linearisation.
pub struct StandIn {
    pub regulator: Linearization,
    /// The problem with its added squares, if it has any.
    pub smoothed: Option<Problem>,
}

/// `None` for any failure but a cancellation.
fn attempt<T>(result: Result<T, Error>) -> Result<Option<T>, Cancelled> {
    match result {
        Err(Error::Cancelled(cancelled)) => Err(cancelled),
        result => Ok(result.ok()),
    }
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

/// Subtracts `factor · matrix · vector` from `rates`.
fn subtract(rates: &mut [Expr], factor: f64, matrix: &Mat<f64>, vector: &[Expr]) {
    for (rate, row) in rates.iter_mut().zip(matrix.row_iter()) {
        *rate -= factor * dot(&row.iter().copied().collect::<Vec<_>>(), vector);
    }
}

/// The problem in which ignored directions stand still and conserved sums are the region's.
fn anchored(
    own: &Frame,
    conserved: Option<Mat<f64>>,
    guess: Option<&Rest>,
) -> Result<Problem, Error> {
    let (problem, ignored) = (own.problem, symmetry::ignored(own.problem));
    if ignored.is_none() && conserved.is_none() && guess.is_none() {
        return Ok(problem.clone());
    }
    problem.restated(problem.discount_rate(), guess, &|point, outputs| {
        if let Some(ignored) = &ignored {
            let rates = outputs[..problem.states()].to_vec();
            subtract(outputs, 1.0, ignored, &rates);
        }
        if let Some(conserved) = &conserved {
            let member = problem.region().sample(1, 0);
            let offset: Vec<Expr> =
                point.iter().zip(member).map(|(&x, member)| x - member).collect();
            subtract(outputs, (own.slowest * own.fastest).sqrt(), conserved, &offset);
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
        own.scales.iter().enumerate().map(|(i, s)| local.curvature[(i, i)].abs() * s * s).sum()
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

/// Where a path from the region comes to rest under a constant control, if it does.
fn settling(own: &Frame, control: &[f64]) -> Result<Option<Rest>, Cancelled> {
    const STEPS: usize = 2000;
    let (problem, stepper) = (own.problem, Stepper::new(own, 1e-4));
    let policy = Policy::constant(control, &own.origin);
    let mut system = ClosedLoop::new(problem, &policy);
    let mut paths = stepper.start(&mut system, problem.region().sample(LANES, 0));
    let size = paths.state.len();
    for step in 0..STEPS {
        progress::report("looking for another equilibrium", step, Some(STEPS))?;
        stepper.advance(&mut system, &mut paths, f64::INFINITY);
        let mut moves = own.norms(&paths.slope[..size]).into_iter().zip(&paths.time);
        if let Some(lane) = moves.position(|(speed, time)| step > 20 && speed * time < 0.01) {
            let point = batch::sample(&paths.state, LANES, lane).chain(control.iter().copied());
            return Ok(Some(Rest { point: point.collect(), cost_rate: 0.0, secants: Vec::new() }));
        }
    }
    Ok(None)
}

/// The share of some paths that the regulator stabilises, and their mean cost.
fn trial(problem: &Problem, regulator: &Linearization) -> Result<(f64, f64), Cancelled> {
    const COUNT: usize = 16;
    let (frame, x) =
        (Frame::around(problem, Some(regulator), None), problem.region().sample(COUNT, 0));
    let policy = Policy::lqr(problem, regulator, 1.0);
    let outcomes =
        Tracker::new(&frame, Care::TRAINING).costs(&policy, batch::rows(&x, COUNT), 0)?;
    let cost = outcomes.iter().map(|outcome| outcome.cost).sum::<f64>() / COUNT as f64;
    Ok((count(&outcomes, Fate::Stabilized) as f64 / COUNT as f64, frame.resting_cost() + cost))
}

impl StandIn {
    /// `None` if the problem's own regulator serves, or if no change gives it one. `is_flat` says
    /// that it has next to no value along some state.
    pub fn find(own: &Frame, is_flat: bool) -> Result<Option<Self>, Cancelled> {
        let (problem, cheapest) = (own.problem, Self::near(own, is_flat, None)?);
        let regulator = cheapest.as_ref().map(|found| &found.regulator).or(own.linearization);
        let (share, cost) = regulator.map_or(Ok((0.0, f64::INFINITY)), |at| trial(problem, at))?;
        if share > 0.0 {
            return Ok(cheapest);
        }
        // Among a continuum of equilibria, the search is surer under a discount.
        if regulator.is_none()
            && problem.discount_rate() == 0.0
            && let Some(discounted) =
                attempt(problem.restated(0.01 * own.fastest, None, &|_, _| ()))?
            && let Some(guess) = discounted.rest()?
            && let Some(other) = Self::near(own, is_flat, Some(&guess))?
        {
            return Ok(Some(other));
        }
        // The cheapest rest may be out of reach, as the end of an epidemic is.
        let controls = regulator.map(|at| &at.control[..]).into_iter();
        for control in controls.chain([problem.reference_control()]) {
            let Some(guess) = settling(own, control)? else { continue };
            let Some(other) = Self::near(own, is_flat, Some(&guess))? else { continue };
            let (other_share, other_cost) = trial(problem, &other.regulator)?;
            if other_share > 0.0 && other_cost < cost {
                return Ok(Some(other));
            }
        }
        Ok(cheapest)
    }

    /// The stand-in at the equilibrium near `guess`, or else at the cheapest.
    fn near(own: &Frame, is_flat: bool, guess: Option<&Rest>) -> Result<Option<Self>, Cancelled> {
        let (problem, conserved) = (own.problem, symmetry::conserved(own.problem));
        let is_moved = conserved.is_some() || guess.is_some() || own.linearization.is_none();
        let is_bang_bang = |at: &Linearization| {
            let point = [&at.state[..], &at.control, &at.costate].concat();
            control_curvatures(problem, &point, at.cost_rate).iter().any(|&c| c > 0.0)
        };
        if !(is_moved || is_flat || own.linearization.is_some_and(is_bang_bang)) {
            return Ok(None);
        }
        let anchored = if is_moved { anchored(own, conserved, guess) } else { Ok(problem.clone()) };
        let Some(mut regular) = attempt(anchored)? else { return Ok(None) };
        let Some(rest) = regular.rest()? else { return Ok(None) };

        let (mut curvatures, states) = (rest.secants.clone(), problem.states());
        if !is_flat && own.linearization.is_some() {
            curvatures.fill(0.0);
        }
        let linear = control_curvatures(&regular, &rest.point, rest.cost_rate);
        curvatures[states..].iter_mut().zip(linear).for_each(|(c, linear)| *c = c.max(linear));
        let mut smooth = None;
        if curvatures.iter().any(|&c| c > 0.0) {
            let Some(both) = attempt(smoothed(&regular, &rest, &curvatures))? else {
                return Ok(None);
            };
            (regular, smooth) = (both, attempt(smoothed(problem, &rest, &curvatures))?);
        }
        Ok(regulator(&regular, &rest, own)?.map(|regulator| Self { regulator, smoothed: smooth }))
    }
}
