//! The Gauss-Newton iteration, from lightly penalised gaps to closed ones.
//!
//! The penalty on gaps is stated as a [memory](Iterate::memory). With a short memory the cost is
//! nearly convex, whatever the guess. With one far longer than the record, it is that of a single path.

use core_linalg::progress;

use super::iterate::{Iterate, LOOSEST, TIGHTEST};
use super::merit::Proposal;
use super::noise::Persistence;
use super::quadratic::LEAST_DAMPING;
use super::trust_region::TrustRegion;
use crate::Error;

/// The most evaluations. A network's weights take more than constants do.
const EVALUATIONS: usize = 300;
const EVALUATIONS_WITH_NETWORK: usize = 1000;

/// The memory grows by the factor `LONGER` once a step would gain less than the share `SETTLED` of the
/// cost. If that takes more than `PATIENCE` evaluations, a search without a network is given up.
const LONGER: f64 = 8.0;
const SETTLED: f64 = 0.1;
const PATIENCE: usize = 30;

/// The search ends when a step would gain less than this for each unknown. A gain of one is a move
/// by one standard error.
const CONVERGED: f64 = 5e-4;

/// Residuals that persist widen the standard errors, and so that gain, by up to this factor.
const WIDEST: f64 = 100.0;

/// After this many rejected steps in a row, any further gain is hidden by the integration error.
const STALLED: usize = 14;

/// A stalled search has converged if its step promised at most this many times `CONVERGED`, which is a
/// move by about two standard errors.
const STALLED_GAIN: f64 = 1e4;

/// The share of the standard errors that the integration error may reach.
const INTEGRATION_ERROR: f64 = 0.1;

/// The paths are integrated again once their tolerance is this many times too loose.
const TOO_LOOSE: f64 = 100.0;

/// With a network, the search for a damping starts at the last one over this.
const DAMPING_DROP: f64 = 9.0;

/// Moves `at` to the minimum, and returns whether it converged.
pub(super) fn run(at: &mut Iterate) -> Result<bool, Error> {
    let (plant, points) = (at.problem.plant, at.problem.records.points() as f64);
    let has_network = plant.network.is_some();
    let most = if has_network { EVALUATIONS_WITH_NETWORK } else { EVALUATIONS };
    let (mut region, mut damping, mut began) =
        (TrustRegion::default(), LEAST_DAMPING, at.evaluations);
    // Derivatives in the unknowns are misleading until the hidden states have been fitted once.
    let mut holds_unknowns = true;
    while at.evaluations < most {
        progress::report("iterations", at.evaluations, None)?;
        let scales = at.scales();
        // Errors of steps add up along a record, while standard errors shrink with its root.
        let tolerance =
            (INTEGRATION_ERROR * scales.level / points.powf(1.5)).clamp(TIGHTEST, LOOSEST);
        if at.shots.tolerance > TOO_LOOSE * tolerance {
            let Ok(shots) = at.shoot(&at.point.clone(), tolerance)? else { return Ok(false) };
            at.shots = shots;
            continue;
        }
        let (sweep, sizes) = (at.linear(&scales, &scales.noise).sweep(), at.sizes());
        // Each damping that is tried costs a factorisation, which is slow with many weights.
        let least =
            if has_network { (damping / DAMPING_DROP).max(LEAST_DAMPING) } else { LEAST_DAMPING };
        let quadratic = at.quadratic(&sweep, &sizes);
        let step = if holds_unknowns {
            Some(quadratic.zero_step())
        } else {
            quadratic.step(region.radius, least)
        };
        let Some(step) = step else { return Ok(false) };
        let proposal = Proposal::new(at, &scales, &sweep, &step);
        let now = proposal.predicted(0.0);
        let (gain, is_stalled) = (now - proposal.predicted(1.0), region.rejections >= STALLED);
        let is_cut_short = region.rejections == 0 && step.damping > LEAST_DAMPING && !has_network;
        damping = step.damping;
        if holds_unknowns {
            holds_unknowns = gain > SETTLED * now && !is_stalled;
            if !holds_unknowns {
                region = TrustRegion::default();
                continue;
            }
        } else if at.memory.is_finite() {
            let is_settled = gain < SETTLED * now && !is_cut_short;
            let is_overdue = at.evaluations > began + PATIENCE;
            if !is_settled && (is_stalled || (is_overdue && !has_network)) {
                // A heavier penalty on the gaps would only make the cost more nonlinear.
                return Ok(false);
            }
            if is_settled || is_overdue {
                at.memory =
                    Some(LONGER * at.memory).filter(|&m| m < points).unwrap_or(f64::INFINITY);
                (began, region) = (
                    at.evaluations,
                    TrustRegion { radius: region.radius, ..TrustRegion::default() },
                );
                continue;
            }
        } else if !is_cut_short && is_negligible(at, gain) {
            return Ok(true);
        } else if is_stalled {
            return Ok(at.is_closed(&scales) && is_negligible(at, gain / STALLED_GAIN));
        }
        holds_unknowns &= !proposal.attempt(at, &mut region, tolerance)?;
    }
    Ok(false)
}

/// Whether a step of this `gain` is negligible beside the standard errors.
fn is_negligible(at: &Iterate, gain: f64) -> bool {
    let (records, least) = (at.problem.records, CONVERGED * at.fitted(true) as f64);
    let persistence = || {
        let residuals = at.residuals(&at.shots);
        let seen = (0..records.outputs).filter(|&j| records.counts[j] > 0);
        seen.map(|j| Persistence::of(records, &residuals, j).readings).fold(WIDEST, f64::min)
    };
    gain < least || (gain < WIDEST * least && gain < persistence() * least)
}
