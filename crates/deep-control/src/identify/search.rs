//! Gauss and Newton's iteration, from gaps that are cheap to gaps that are closed.
//!
//! A gap's price is stated as a memory: the number of points over which a path must follow the
//! equation before it may give way to the readings. With a short memory the cost is nearly convex,
//! whatever the guess. With one far longer than the record, it is that of a single path.

use core_linalg::progress;

use super::iterate::{Iterate, TOLERANCES};
use super::merit::Proposal;
use super::noise::Persistence;
use super::trust::LEAST_DAMPING;
use crate::Error;

/// The most evaluations. A network's weights take more than constants do.
const EVALUATIONS: usize = 300;
const EVALUATIONS_WITH_NETWORK: usize = 1000;

/// The memory grows by this factor when a step would gain less than this share of the cost, or after
/// this many evaluations.
const LONGER: f64 = 8.0;
const SETTLED: f64 = 0.1;
const PATIENCE: usize = 20;

/// The search ends when a step would gain less than this for each unknown. A gain of one is a move
/// by one standard error.
const CONVERGED: f64 = 5e-4;

/// Misses that persist widen the standard errors, and so that gain, by up to this factor.
const WIDEST: f64 = 100.0;

/// The first radius, which lets no constant change its sign.
const RADIUS: f64 = 0.7;

/// After this many rejected steps in a row, the cost is as low as its own accuracy can show.
const STALLED: usize = 10;

/// Moves `at` to the minimum, and returns whether it converged.
pub(super) fn run(at: &mut Iterate) -> Result<bool, Error> {
    let (plant, points) = (at.course.plant, at.course.records.points() as f64);
    let has_network = plant.constants < plant.unknowns.len();
    let (mut radius, mut damping, mut share) = (RADIUS, LEAST_DAMPING, 1.0_f64);
    let mut began = 0;
    'points: while at.evaluations < if has_network { EVALUATIONS_WITH_NETWORK } else { EVALUATIONS }
    {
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
        for rejections in 0.. {
            // Each damping costs a factorisation, so a network starts near its last.
            let least =
                if has_network { (damping / 9.0).max(LEAST_DAMPING) } else { LEAST_DAMPING };
            let Some(step) = at.quadratic(&sweep, &sizes).step(radius, least) else {
                return Ok(false);
            };
            let proposal = Proposal::new(at, &prices, &sweep, &step);
            let (now, gain) =
                (proposal.predicted(0.0), proposal.predicted(0.0) - proposal.predicted(1.0));
            let is_cut_short = rejections == 0 && step.damping > LEAST_DAMPING && !has_network;
            damping = step.damping;
            if at.memory.is_finite() {
                let is_settled = gain < SETTLED * now && !is_cut_short;
                if is_settled || rejections == STALLED || at.evaluations > began + PATIENCE {
                    at.memory = Some(LONGER * at.memory)
                        .filter(|&memory| memory < points)
                        .unwrap_or(f64::INFINITY);
                    (began, share, radius) = (at.evaluations, 1.0, radius.max(0.1 * RADIUS));
                    continue 'points;
                }
            } else if !is_cut_short && is_negligible(at, gain) {
                return Ok(true);
            } else if rejections == STALLED {
                return Ok(at.is_closed(&prices));
            }
            let trial = proposal.point(share);
            let expected = now - proposal.predicted(share);
            let shots = at.shoot(&trial, tolerance)?;
            let ratio = shots
                .as_ref()
                .map_or(f64::NAN, |shots| (now - proposal.actual(at, &trial, shots)) / expected);
            if std::env::var("DBG").is_ok_and(|v| v == "2") {
                eprintln!(
                    "ev {} mem {} now {now:.4e} gain {gain:.2e} ratio {ratio:.2} share {share} rad {radius:.1e} len {:.1e} damp {damping:.0e} lvl {:.2e} tries {} spr {:.2?} p {:.4?}",
                    at.evaluations,
                    at.memory,
                    step.length,
                    prices.level,
                    at.shots.tries,
                    at.spreads,
                    &at.point.unknowns[..plant.constants]
                );
            } //DBG
            if let (Ok(shots), true) = (shots, ratio > 1e-3) {
                if ratio > 0.6 {
                    (radius, share) = (radius.max(2.5 * step.length), (2.0 * share).min(1.0));
                } else if ratio < 0.25 {
                    radius = (step.length / 2.0).max(radius / 10.0);
                }
                at.move_to(trial, shots);
                continue 'points;
            }
            // The damping shortens only the unknowns' step. That of the states is cut outright.
            radius = (step.length / 3.0).max(radius / 10.0);
            if rejections > 0 || step.length <= radius {
                share /= 2.0;
            }
        }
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
