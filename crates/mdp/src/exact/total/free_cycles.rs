//! Removes the cycles in which a policy can stay for ever at no payoff.
//!
//! Within a set of states that can reach each other for nothing, and need never leave, all values
//! are equal. So one member takes over the set's other actions, and the rest just move to it.

use std::sync::Arc;

use crate::exact::ordering;
use crate::model::{Generator, NO_PAIR, Outcomes, offsets};
use crate::{Error, Model, Objective};

/// A model with the same values, in rewards, and no free cycle; or `None` if `model` has none.
pub(super) fn contract<'m>(model: &'m Model) -> Result<Option<Model<'m>>, Error> {
    let pairs = model.pairs();
    let Some((circling, leader)) = end_components(model)? else { return Ok(None) };
    let mut actions = vec![];
    for (state, &leader) in (0..).zip(&leader) {
        let exits = pairs.of(state as usize).filter(|&pair| !circling[pair]);
        actions.extend(exits.map(|pair| (leader, state, pair as u32)));
        actions.extend((leader != state).then_some((state, leader, NO_PAIR)));
    }
    actions.sort_unstable();
    let mut counts = vec![0; model.states()];
    actions.iter().for_each(|action| counts[action.0 as usize] += 1);
    let contracted = Contracted { model, first: offsets(counts.into_iter()), actions };
    Model::from_generator(Arc::new(contracted), Objective::Maximize, model.index.payoff_error)
        .map(Some)
}

/// Which pairs stay within a component, and a leader for each state's component.
type Components = (Vec<bool>, Vec<u32>);

/// The maximal end components at no payoff.
fn end_components(model: &Model) -> Result<Option<Components>, Error> {
    let (pairs, mut reader) = (model.pairs(), model.reader());
    let mut circling: Vec<bool> = pairs.rewards.iter().map(|&reward| reward == 0.0).collect();
    while circling.contains(&true) {
        let graph = ordering::successors(model, |pair| circling[pair])?;
        let (mut component, predecessors) = (graph.components(), graph.reversed());
        // A pair that can leave its component goes, and a state with no pair left takes others along.
        let (mut unchecked, mut pruned) = ((0..model.states()).collect::<Vec<_>>(), false);
        while let Some(state) = unchecked.pop() {
            let home = component[state];
            for pair in pairs.of(state) {
                if circling[pair]
                    && reader.row(state, pair).support().any(|next| component[next] != home)
                {
                    (circling[pair], pruned) = (false, true);
                }
            }
            if home != u32::MAX && !circling[pairs.of(state)].contains(&true) {
                component[state] = u32::MAX;
                unchecked.extend(predecessors.targets(state).iter().map(|&state| state as usize));
            }
        }
        if !pruned {
            let leader = |(state, home)| if home == u32::MAX { state } else { home };
            return Ok(Some((circling, (0..).zip(component).map(leader).collect())));
        }
    }
    Ok(None)
}

struct Contracted<'m> {
    model: &'m Model<'m>,
    first: Vec<u32>,
    /// The state that has the action; then a state and pair of the model, or a leader to move to.
    actions: Vec<(u32, u32, u32)>,
}

impl Generator for Contracted<'_> {
    fn states(&self) -> usize {
        self.model.states()
    }

    fn actions(&self, state: usize) -> usize {
        (self.first[state + 1] - self.first[state]) as usize
    }

    fn transitions(&self, state: usize, action: usize, outcomes: &mut Outcomes) -> f64 {
        let (_, other, pair) = self.actions[self.first[state] as usize + action];
        if pair == NO_PAIR {
            outcomes.push(other as usize, 1.0);
        }
        let mut reader = self.model.reader();
        reader.chosen(other as usize, pair).entries().for_each(|(next, p)| outcomes.push(next, p));
        self.model.pairs().reward(pair)
    }
}
