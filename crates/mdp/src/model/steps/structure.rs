//! What the transitions depend on, as read from the trace.
//!
//! A coordinate of the state or the action is *carried* if it becomes a coordinate of the next
//! state and has no other effect on the transitions. It is *ignored* if it has none at all. The
//! rest are the *core*. Each combination of the core has one row, over the next state's other
//! coordinates, and that row serves all values of the carried ones, side by side.

use std::ops::Range;

use core_linalg::trace::{Expr, Function, TraceError};

use super::batch::Batch;
use super::lattice::{Lattice, Layout};
use super::step::Step;
use crate::ranks::Share;

pub(super) struct Structure {
    /// The column and the chance in the row of a core.
    pub outcome: Function,
    /// What renumbers the columns.
    pub share: Share,
    /// The core of the state, and then of the action.
    pub cores: Lattice,
    /// The states in the order of a sweep: by their core, what is carried, and what is ignored.
    pub order: Lattice,
    /// How many values each of these parts of a state, or of an action, takes.
    pub carried_states: usize,
    pub ignored_states: usize,
    pub core_actions: usize,
    pub carried_actions: usize,
    /// The number of each action's core, and of what it carries.
    pub action_parts: Vec<[u32; 2]>,
    /// From the states' own order to that of a sweep, and back.
    pub inward: Layout,
    pub outward: Layout,
    /// From each of those orders to that of the next states: by column, and then by what the state
    /// and the action carry.
    pub ahead: Layout,
    pub ahead_of_sweep: Layout,
}

impl Step {
    /// The number of the next state, and the chance.
    pub(super) fn outcome(&self) -> Result<Function, TraceError> {
        self.derive(|(next, _, chance)| vec![column(&self.states(), &next), chance])
    }
}

/// The number of a next state among the points of `lattice`, or NaN if it is none of them.
fn column(lattice: &Lattice, next: &[Expr]) -> Expr {
    let term =
        |&(axis, size): &(usize, usize)| next[axis].index_below(size) * lattice.stride(axis) as f64;
    lattice.axes.iter().map(term).sum()
}

/// For each output of a function of a state and an action, the places in the pair that it reads.
pub(super) fn pair_dependencies(function: &Function) -> Vec<Vec<usize>> {
    let (mut places, offset) = (function.dependencies(0), function.arguments()[0]);
    for (places, of_action) in places.iter_mut().zip(function.dependencies(1)) {
        places.extend(of_action.into_iter().map(|place| offset + place));
    }
    places
}

impl Structure {
    pub fn read(step: &Step) -> Result<Self, TraceError> {
        let (sizes, axes) = (step.pair_sizes(), step.sizes.states.len());
        let (sources, is_read) = sources(step)?;
        let is_carried = |place: &usize| sources.contains(&Some(*place));
        let is_core = |place: &usize| is_read[*place] && !is_carried(place);
        let part = |places: Range<usize>, test: &dyn Fn(&usize) -> bool| {
            Lattice::new(&sizes, places.filter(test))
        };
        let [core, carried, ignored] =
            [&is_core as &dyn Fn(&usize) -> bool, &is_carried, &|at| !is_read[*at]]
                .map(|test| part(0..axes, test));
        let action = axes..sizes.len();
        let (core_action, carried_action) =
            (part(action.clone(), &is_core), part(action.clone(), &is_carried));
        let order = Lattice {
            run: step.share.own(),
            ..Lattice::of([&core.axes[..], &carried.axes, &ignored.axes].concat())
        };

        let columns = part(0..axes, &|&axis| sources[axis].is_none());
        let target = |&(place, size): &(usize, usize)| {
            (sources.iter().position(|&source| source == Some(place)).unwrap_or(0), size)
        };
        let targets = carried.axes.iter().chain(&carried_action.axes).map(target);
        let next = Lattice {
            run: step.share.numbering().map(|numbering| 0..numbering.columns),
            ..Lattice::of(columns.axes.iter().copied().chain(targets))
        };
        let (states, actions) = (step.states(), Lattice::new(&sizes, action));
        let numbers = |part: &Lattice| {
            let numbers: Vec<u32> = (0..part.count() as u32).collect();
            actions.reading(|place| part.stride(place)).copied(&numbers)
        };
        let parts = numbers(&core_action).into_iter().zip(numbers(&carried_action));
        Ok(Self {
            outcome: step.derive(|(next, _, chance)| vec![column(&columns, &next), chance])?,
            cores: Lattice { run: step.pairs().run, ..part(0..sizes.len(), &is_core) },
            share: step.share.clone(),
            carried_states: carried.count(),
            ignored_states: ignored.count(),
            core_actions: core_action.count(),
            carried_actions: carried_action.count(),
            action_parts: parts.map(<[u32; 2]>::from).collect(),
            inward: order.reading(|axis| states.stride(axis)),
            outward: states.reading(|axis| order.stride(axis)),
            ahead: next.reading(|axis| states.stride(axis)),
            ahead_of_sweep: next.reading(|axis| order.stride(axis)),
            order,
        })
    }

    /// How many expectations each row gives.
    pub fn width(&self) -> usize {
        self.carried_states * self.carried_actions
    }
}

/// The place in the pair that each coordinate of the next state carries, if it carries one, and
/// whether the transitions read each place.
fn sources(step: &Step) -> Result<(Vec<Option<usize>>, Vec<bool>), TraceError> {
    let sizes = step.pair_sizes();
    if step.share.is_split() {
        // A run of states is no product of ranges of coordinates, so all of them count as core.
        return Ok((vec![None; step.sizes.states.len()], vec![true; sizes.len()]));
    }
    let moves = step.derive(|(next, _, chance)| next.into_iter().chain([chance]).collect())?;
    let (reads, of_event, of_period) =
        (pair_dependencies(&moves), moves.dependencies(2), moves.dependencies(3));
    let mut readers = vec![0; sizes.len()];
    reads.iter().flatten().for_each(|&place| readers[place] += 1);
    let (lengths, mut batch) = (moves.arguments(), Batch::default());
    let next = Function::trace([lengths[0], lengths[1], 1], |[s, a, t]| {
        moves.call(&[s, a, &vec![Expr::default(); lengths[2]], t])
    })?;
    let source = |axis: usize| {
        let &[place] = &reads[axis][..] else { return None };
        let is_alone =
            readers[place] == 1 && of_event[axis].is_empty() && of_period[axis].is_empty();
        let is_copied = |values: Range<usize>| {
            let found = batch.on(&next, &Lattice::new(&sizes, [place]), values.clone(), 0);
            found[axis * values.len()..]
                .iter()
                .zip(values)
                .all(|(&found, value)| found == value as f64)
        };
        let fits = sizes[place] <= sizes[axis];
        (is_alone && fits && Batch::cut(0..sizes[place], 1).all(is_copied)).then_some(place)
    };
    let sources = (0..lengths[0]).map(source).collect();
    Ok((sources, readers.iter().map(|&count| count > 0).collect()))
}
