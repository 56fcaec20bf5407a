//! Gauss and Newton's iteration, from gaps that are cheap to gaps that are closed.
//!
//! A gap's price is stated as a memory: the number of points over which a path must follow the
//! equation before it may give way to the readings. With a short memory the cost is nearly convex,
//! whatever the guess. With one far longer than the record, it is that of a single path.

use core_linalg::progress;

use super::caution::Caution;
use super::iterate::{Iterate, TOLERANCES};
use super::merit::Proposal;
use super::noise::Persistence;
use super::trust::LEAST_DAMPING;
use crate::Error;

/// The most evaluations. A network's weights take more than constants do.
const EVALUATIONS: usize = 300;
const EVALUATIONS_WITH_NETWORK: usize = 1000;

/// The memory grows by this factor when a step would gain less than this share of the cost. A search
/// that is not so far after this many evaluations is given up, unless it has a network.
const LONGER: f64 = 8.0;
const SETTLED: f64 = 0.1;
const PATIENCE: usize = 30;

/// The search ends when a step would gain less than this for each unknown. A gain of one is a move
/// by one standard error.
const CONVERGED: f64 = 5e-4;

/// Misses that persist widen the standard errors, and so that gain, by up to this factor.
const WIDEST: f64 = 100.0;

/// After this many rejected steps in a row, the cost is as low as its own accuracy can show.
const STALLED: usize = 14;

/// That is a minimum only if the step promised no more than this many times the final gain, which is
/// a move by about two standard errors.
const STALLED_GAIN: f64 = 1e4;

/// Moves `at` to the minimum, and returns whether it converged.
pub(super) fn run(at: &mut Iterate) -> Result<bool, Error> {
    let (plant, points) = (at.course.plant, at.course.records.points() as f64);
    let has_network = plant.network.is_some();
    let most = if has_network { EVALUATIONS_WITH_NETWORK } else { EVALUATIONS };
    let (mut caution, mut damping, mut began) = (Caution::default(), LEAST_DAMPING, at.evaluations);
    // Slopes in the unknowns mean little until hidden states have been fitted once.
    let mut holds_unknowns = true;
    while at.evaluations < most {
        progress::report("iterations", at.evaluations, None)?;
        let prices = at.prices();
        // Errors of steps add up along a record, while standard errors shrink with its root.
        let tolerance = (0.1 * prices.level / points.powf(1.5)).clamp(TOLERANCES.0, TOLERANCES.1);
        if at.shots.tolerance > 100.0 * tolerance {
            let Ok(shots) = at.shoot(&at.point.clone(), tolerance)? else { return Ok(false) };
            at.shots = shots;
            continue;
        }
        let (sweep, sizes) = (at.linear(&prices, &prices.noise).sweep(), at.sizes());
        // Each damping costs a factorisation, so a network starts near its last.
        let least = if has_network { (damping / 9.0).max(LEAST_DAMPING) } else { LEAST_DAMPING };
        let quadratic = at.quadratic(&sweep, &sizes);
        let step = if holds_unknowns {
            Some(quadratic.rest())
        } else {
            quadratic.step(caution.radius, least)
        };
        let Some(step) = step else { return Ok(false) };
        let proposal = Proposal::new(at, &prices, &sweep, &step);
        let now = proposal.predicted(0.0);
        let (gain, is_stalled) = (now - proposal.predicted(1.0), caution.rejections >= STALLED);
        let is_cut_short = caution.rejections == 0 && step.damping > LEAST_DAMPING && !has_network;
        damping = step.damping;
        if holds_unknowns {
            holds_unknowns = gain > SETTLED * now && !is_stalled;
            if !holds_unknowns {
                caution = Caution::default();
                continue;
            }
        } else if at.memory.is_finite() {
            let is_settled = gain < SETTLED * now && !is_cut_short;
            let is_overdue = at.evaluations > began + PATIENCE;
            if !is_settled && (is_stalled || (is_overdue && !has_network)) {
                // Dearer gaps would only make the cost less like its linearisation.
                return Ok(false);
            }
            if is_settled || is_overdue {
                at.memory =
                    Some(LONGER * at.memory).filter(|&m| m < points).unwrap_or(f64::INFINITY);
                (began, caution) =
                    (at.evaluations, Caution { radius: caution.radius, ..Caution::default() });
                continue;
            }
        } else if !is_cut_short && is_negligible(at, gain) {
            return Ok(true);
        } else if is_stalled {
            return Ok(at.is_closed(&prices) && is_negligible(at, gain / STALLED_GAIN));
        }
        holds_unknowns &= !proposal.attempt(at, &mut caution, tolerance)?;
    }
    Ok(false)
}

/// Whether a step of this `gain` would be lost in the standard errors.
fn is_negligible(at: &Iterate, gain: f64) -> bool {
    let (records, least) = (at.course.records, CONVERGED * at.fitted(true) as f64);
    let persistence = || {
        let misses = at.misses(&at.shots);
        let seen = (0..records.outputs).filter(|&j| records.counts[j] > 0);
        seen.map(|j| Persistence::of(records, &misses, j).readings).fold(WIDEST, f64::min)
    };
    gain < least || (gain < WIDEST * least && gain < persistence() * least)
}
