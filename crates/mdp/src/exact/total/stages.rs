//! The order in which a process's strong components are solved.

use std::ops::Range;

use core_linalg::progress::Cancelled;

use crate::sparse::Graph;

/// Lone states, in order; and then larger components that do not lead to each other.
#[derive(Default)]
pub(super) struct Stage {
    pub lone: Vec<u32>,
    /// Where their members lie in [`Stages::order`].
    pub larger: Vec<Range<usize>>,
}

/// Every state leads only to its own component and to what comes earlier.
pub(super) struct Stages {
    pub order: Vec<u32>,
    pub stages: Vec<Stage>,
}

impl Stages {
    pub fn of(graph: &Graph, open: &[bool]) -> Result<Self, Cancelled> {
        let (order, larger) = graph.components_in_order(open)?;
        let mut stages = vec![Stage::default()];
        // The first stage in which each value is known. With at most one larger component, it is
        // not needed.
        let mut ready = vec![0; if larger.len() > 1 { open.len() } else { 0 }];
        let earliest = |ready: &[u32], state: u32| {
            graph
                .targets(state as usize)
                .iter()
                .map(|&next| ready[next as usize])
                .max()
                .unwrap_or(0)
        };
        let mut done = 0;
        for members in larger.into_iter().chain(std::iter::once(order.len()..order.len())) {
            let mut stage = stages.len() - 1;
            if ready.is_empty() {
                stages[stage].lone.extend(&order[done..members.start]);
            } else {
                for &state in &order[done..members.start] {
                    ready[state as usize] = earliest(&ready, state);
                    stages[ready[state as usize] as usize].lone.push(state);
                }
                let states = &order[members.clone()];
                stage =
                    states.iter().map(|&state| earliest(&ready, state)).max().unwrap_or(0) as usize;
                states.iter().for_each(|&state| ready[state as usize] = stage as u32 + 1);
            }
            done = members.end;
            if !members.is_empty() {
                stages.resize_with(stages.len().max(stage + 2), Stage::default);
                stages[stage].larger.push(members);
            }
        }
        Ok(Self { order, stages })
    }
}
