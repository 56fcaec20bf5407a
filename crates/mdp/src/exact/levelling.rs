//! Makes all residuals equal, each as nearly as the rounding of its own terms allows.
//!
//! Values are measured from an ordinary state's. Neither a constant in the payoffs nor a huge
//! penalty elsewhere then costs the ordinary states any digits.

use super::discounted::Referee;
use super::refinement::RESOLUTION;
use super::search::Search;
use super::{Evidence, Solver, scale};
use crate::Error;

/// How far a residual is pushed from the gain, in its own roundings: one for its error, one for the
/// slack of a correction, and a half to spare.
const PUSH: f64 = 2.5;

/// Settles the actions that the rounding of the largest values had blurred. It proves nothing, and
/// leaves the caller a sweep with which to do so.
pub(super) fn sharpen(solver: &Solver, search: &mut Search) -> Result<(), Error> {
    let solver = Solver { max_sweeps: solver.max_sweeps - 1, ..*solver };
    let home = scale::median_state(search.operator.share(), &search.iterate.values);
    level(&solver, search, home, 0.0, |_| f64::INFINITY)?;
    search.is_sharpened = true;
    (search.iterate.aim, search.iterate.slack) = (vec![], vec![]);
    Ok(())
}

/// Brings each residual to the gain, which is that of `home`, within twice the `slack` of that gain,
/// and near enough to settle the actions.
///
/// If `side` is 1 they stay below it by more than their rounding, and the result bounds the gain from
/// above. If it is −1, the reverse. There is no result if the corrections stall.
pub(super) fn level(
    solver: &Solver,
    search: &mut Search,
    home: usize,
    side: f64,
    slack: impl Fn(f64) -> f64,
) -> Result<Option<f64>, Error> {
    /// Each round gains several digits, so one that does not halve the residual is a bad sign.
    const PATIENCE: i32 = 30;
    search.centre_on(home);
    let (operator, mut referee) = (search.operator, Referee::new(solver, search.operator.model));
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
        let gain = share.at(home, |home| residual(home) + side * PUSH * noise[home]);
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
        if referee.stop(&evidence, search.sweeps).is_some() {
            break;
        }
        iterate.forgive();
        search.advance(&evidence, slack.max(evidence.rounding))?;
    }
    Ok(None)
}
