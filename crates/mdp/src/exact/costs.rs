//! Estimates of what the steps of a search cost. Ranks must choose alike, so each takes the
//! greatest.

use super::ordering;
use crate::Model;

/// The transitions for each state above which a serial sweep costs more than the rounds that it
/// saves.
const MOST_ORDERED_ENTRIES: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Costs {
    /// See [`slow_round`].
    pub slow_round: f64,
    /// See [`bellman_work`].
    pub bellman: f64,
    pub is_merged: bool,
    /// Whether Gauss-Seidel sweeps are worth making.
    pub sweeps_in_order: bool,
}

impl Costs {
    pub fn of(model: &Model) -> Self {
        let is_heavy = model.is_merged()
            || model.stepped().is_some()
            || model.index.entries > MOST_ORDERED_ENTRIES * model.states()
            || !ordering::graph_fits(model);
        let own =
            [slow_round(model), bellman_work(model), model.is_merged().into(), is_heavy.into()];
        let [slow_round, bellman, merged, heavy] =
            model.share().most(if model.states() == 0 { [0.0; 4] } else { own });
        Self { slow_round, bellman, is_merged: merged > 0.0, sweeps_in_order: heavy == 0.0 }
    }
}

/// Roughly what a round of the methods for slow models costs, in sweeps under a policy.
fn slow_round(model: &Model) -> f64 {
    // A linear solve has an overhead for each state, and a step must first list the policy's rows.
    let rows =
        model.stepped().map_or(1.0, |step| (step.chain_work() / step.following_work()).max(1.0));
    rows * (30.0 + 1000.0 / model.row_length().max(4) as f64)
}

/// Roughly what a Bellman sweep costs, in sweeps under a policy.
fn bellman_work(model: &Model) -> f64 {
    if let Some(step) = model.stepped() {
        return step.sweep_work() / step.following_work().min(step.chain_work());
    }
    let actions = model.pairs().len() as f64 / model.states() as f64;
    match (model.is_merged(), model.has_short_rows()) {
        (true, _) => actions / model.row_length() as f64,
        (_, true) => 3.0 * actions,
        _ => actions,
    }
}
