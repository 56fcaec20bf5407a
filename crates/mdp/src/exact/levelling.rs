//! Makes all residuals equal, each as nearly as the rounding of its own terms allows.
//!
//! Values are taken relative to that of a typical state, so that such states lose no precision to a
//! constant in the payoffs or to a huge penalty elsewhere.

use super::discounted::StoppingRule;
use super::refinement::RESOLUTION;
use super::search::Search;
use super::{Evidence, Solver, scale};
use crate::Error;

/// How far a residual is moved from the gain, in units of its rounding error: one for that error,
/// one for the slack of a correction, and a half to spare.
const PUSH: f64 = 2.5;

/// Chooses between actions that differ by less than the rounding error of the largest values. It
/// proves no bound, and leaves the caller one of `max_sweeps` to do so.
pub(super) fn sharpen(solver: &Solver, search: &mut Search) -> Result<(), Error> {
    let solver = Solver { max_sweeps: solver.max_sweeps - 1, ..*solver };
    let reference = scale::median_state(search.operator.share(), &search.iterate.values);
    level(&solver, search, reference, 0.0, |_| f64::INFINITY)?;
    search.is_sharpened = true;
    (search.iterate.aim, search.iterate.slack) = (vec![], vec![]);
    Ok(())
}

/// Brings each residual to the gain, which is that of `reference`, within twice the `slack` of that gain,
/// and near enough to settle the actions.
///
/// If `side` is 1 they stay below it by more than their rounding, and the result bounds the gain from
/// above. If it is −1, the reverse. There is no result if the corrections stall.
pub(super) fn level(
    solver: &Solver,
    search: &mut Search,
    reference: usize,
    side: f64,
    slack: impl Fn(f64) -> f64,
) -> Result<Option<f64>, Error> {
    /// The rounds that may fail to halve the residual. A round usually gains several digits.
    const PATIENCE: i32 = 30;
    search.centre_on(reference);
    let (operator, mut rule) = (search.operator, StoppingRule::new(solver, search.operator.model));
    while search.sweeps < solver.max_sweeps && search.stalled() < PATIENCE {
        let evidence = search.sweep()?;
        let iterate = &mut search.iterate;
        let (mut noise, rounding) = (
            scale::sizes(operator, &iterate.policy, &iterate.values),
            operator.relative_rounding(),
        );
        noise
            .iter_mut()
            .zip(&iterate.values)
            .for_each(|(size, own)| *size = rounding * (*size + own.abs()));
        let residual = |state: usize| iterate.image[state] - iterate.values[state];
        let share = operator.share();
        let gain =
            share.at(reference, |reference| residual(reference) + side * PUSH * noise[reference]);
        let widest = scale::widest_residual(operator, &evidence, &iterate.policy, solver.tolerance);
        let slack = slack(gain).min(scale::TIE * widest);
        let miss = |state: usize| residual(state) - gain + side * PUSH * noise[state];
        let is_near =
            |state: usize| miss(state).abs() <= ((PUSH - 1.0) * noise[state]).max(2.0 * slack);
        if share.all((0..noise.len()).all(is_near)) {
            let farthest = (0..noise.len()).map(|state| side * residual(state) + noise[state]);
            return Ok(Some(side * share.most([farthest.fold(f64::NEG_INFINITY, f64::max)])[0]));
        }
        iterate.aim = noise.iter().map(|noise| gain - side * PUSH * noise).collect();
        iterate.slack = noise.iter().map(|noise| noise.max(slack)).collect();
        let change = iterate.open_residuals(share);
        let evidence = Evidence { change, rounding: RESOLUTION * change.width(), ..evidence };
        if rule.stop(&evidence, search.sweeps).is_some() {
            break;
        }
        iterate.keep_only_misses();
        search.advance(&evidence, slack.max(evidence.rounding))?;
    }
    Ok(None)
}
