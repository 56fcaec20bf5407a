//! Solves a process one strong component at a time, each after those that it leads to.
//!
//! A component of one state takes one backup. A larger one is first reduced by searches of its
//! graph, and what remains is solved recursively. Only a component that they cannot reduce is
//! iterated on.

use core_linalg::parallel;

use super::bracket::{Answer, Bracket};
use super::iteration::Iteration;
use super::part::{OUTSIDE, Outside, Part};
use super::process::Process;
use super::skeleton::Heads;
use super::stages::Stages;
use super::structure::{FreeCycles, Target};
use super::sure;
use crate::model::NO_PAIR;
use crate::{Error, Stop};

/// The depth of recursion up to which states that are sure of the best exit are set aside. Each
/// time costs a pass.
const PEELS: usize = 2;

/// A component of this many states is not worth putting in another order.
const SMALL: usize = 32;

/// Roughly the least nanoseconds that solving a part takes for each pair.
const PAIR_WORK: f64 = 100.0;

/// The pairs that are copied at a time, to be solved side by side.
const BATCH: usize = 1 << 16;

/// What is left for a level of the recursion.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// The relative width that it may add to the values.
    pub width: f64,
    pub peels: usize,
}

impl Budget {
    pub fn new(width: f64) -> Self {
        Self { width, peels: PEELS }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Components<'c> {
    /// Whether every policy is known to be sure to end.
    pub always_ends: bool,
    /// The least width that a component is asked for.
    pub finest: f64,
    pub max_sweeps: usize,
    /// A guess at the model's values.
    pub start: Option<&'c [f64]>,
    /// The most sweeps that a component has taken.
    pub sweeps: usize,
    /// Why the bounds are not proved, if they are not.
    pub stop: Option<Stop>,
}

impl Components<'_> {
    /// Completes `answer` in the states that are `open`.
    pub fn solve(
        &mut self,
        process: &mut impl Process,
        open: &[bool],
        answer: &mut Answer,
        budget: Budget,
    ) -> Result<(), Error> {
        let Stages { order, stages } = Stages::of(&process.graph(open)?, open)?;
        let mut places = vec![];
        for stage in stages {
            settle_lone(process, &stage.lone, answer)?;
            let (mut batch, mut pairs) = (vec![], 0);
            for (done, extent) in stage.larger.iter().enumerate() {
                let members = &order[extent.clone()];
                places.resize(open.len(), OUTSIDE);
                (0..).zip(members).for_each(|(place, &state)| places[state as usize] = place);
                let outside = Outside { values: &answer.values, may_quit: false };
                let part = Part::of(process, members, &places, outside)?;
                members.iter().for_each(|&state| places[state as usize] = OUTSIDE);
                pairs += part.pairs();
                batch.push((members, part));
                if pairs < BATCH && done + 1 < stage.larger.len() {
                    continue;
                }
                let work = PAIR_WORK * std::mem::take(&mut pairs) as f64;
                let solved =
                    parallel::try_map(std::mem::take(&mut batch), work, |(members, part)| {
                        // Widths add up along a path, so each component gets a share by its size.
                        let (mut own, width) =
                            (*self, budget.width * members.len() as f64 / order.len() as f64);
                        let found = own.connected(&part, Budget { width, ..budget })?;
                        Ok::<_, Error>((members, part.origin, found, own))
                    })?;
                for (members, origin, found, own) in solved {
                    adopt(process, members.iter().copied().zip(0..), &origin, &found, answer);
                    (self.stop, self.sweeps) =
                        (self.stop.or(own.stop), self.sweeps.max(own.sweeps));
                }
            }
        }
        Ok(())
    }

    /// Solves a part that was a strong component.
    fn connected(&mut self, part: &Part, mut budget: Budget) -> Result<Answer, Error> {
        let has_exit = part.is_intact && part.kinds.iter().any(|pair| pair.exit > 0.0);
        if self.always_ends || (has_exit && part.pairs() == part.states()) {
            let found = sure::everywhere(part, budget.width);
            return found
                .map_or_else(|| self.by_iteration(part, budget.width.max(self.finest)), Ok);
        }
        let mut answer = Answer::zero(part.states());
        let mut open = None;
        if budget.peels > 0 {
            open = sure::set_aside(part, &mut answer, budget.width)?;
            budget.peels -= usize::from(open.is_some());
        }
        if open.is_none()
            && let Some(FreeCycles { staying, sets }) = part.free_cycles()?
        {
            self.merge(part, &staying, &sets, &mut answer, budget)?;
            return Ok(answer);
        }
        if open.is_none() && !has_exit {
            open = self.set_traps_aside(part, &mut answer, budget)?;
        }
        match open {
            Some(open) => self.solve(&mut &*part, &open, &mut answer, budget).map(|()| answer),
            None => self.by_iteration(part, budget.width.max(self.finest)),
        }
    }

    /// States that reach each other for nothing have one value, so each such set becomes one state.
    fn merge(
        &mut self,
        mut part: &Part,
        staying: &[bool],
        sets: &[u32],
        answer: &mut Answer,
        budget: Budget,
    ) -> Result<(), Error> {
        let mut members: Vec<u32> = (0..sets.len() as u32).collect();
        members.sort_by_key(|&state| sets[state as usize]);
        let mut places = vec![0; sets.len()];
        for (place, set) in
            (0..).zip(members.chunk_by(|&a, &b| sets[a as usize] == sets[b as usize]))
        {
            set.iter().for_each(|&state| places[state as usize] = place);
        }
        let merged = Part::of(&mut part, &members, &places, Outside::default())?;
        let mut found = Answer::zero(merged.states());
        self.solve(&mut &merged, &vec![true; merged.states()], &mut found, budget)?;
        adopt(&part, (0..).zip(places), &merged.origin, &found, answer);
        members.retain(|&state| answer.policy[state as usize] != NO_PAIR);
        let leavers = Target { states: &members, or_exit: false };
        part.attract(leavers, |pair| staying[pair], &mut answer.policy);
        Ok(())
    }

    /// Marks as lost the states from which no policy is sure to end. If there are any, lists the others.
    fn set_traps_aside(
        &mut self,
        mut part: &Part,
        answer: &mut Answer,
        budget: Budget,
    ) -> Result<Option<Vec<bool>>, Error> {
        let open = part.sure_to_exit(&mut vec![true; part.pairs()])?;
        let trapped: Vec<u32> = (0..).zip(&open).filter(|at| !at.1).map(|at| at.0).collect();
        let may_gain =
            |&state: &u32| part.choices(state as usize).any(|pair| part.pair(pair).may_gain());
        if trapped.iter().any(may_gain) {
            // A cycle that gains must be reported even inside a trap. Letting the trap's states
            // quit makes the solver find it.
            let mut places = vec![OUTSIDE; open.len()];
            (0..).zip(&trapped).for_each(|(place, &state)| places[state as usize] = place);
            let outside = Outside { values: &answer.values, may_quit: true };
            let traps = Part::of(&mut part, &trapped, &places, outside)?;
            let (all, mut unused) = (vec![true; trapped.len()], Answer::zero(trapped.len()));
            self.solve(&mut &traps, &all, &mut unused, budget)?;
        }
        trapped.iter().for_each(|&state| answer.values[state as usize] = Bracket::LOST);
        Ok((!trapped.is_empty()).then_some(open))
    }

    /// Iterates in an order in which most of the flow leads to earlier states: that of the search which
    /// found the component, or else outward from the exits.
    fn by_iteration(&mut self, mut part: &Part, width: f64) -> Result<Answer, Error> {
        let heads = part.heads();
        if heads.is_thin || part.states() <= SMALL {
            return self.iterate(part, heads, false, width);
        }
        let order = part.leading_to(Target::EXIT, |_| true);
        let (places, mut answer) = (crate::sparse::ranks(&order), Answer::zero(order.len()));
        let sorted = Part::of(&mut part, &order, &places, Outside::default())?;
        let found = self.iterate(&sorted, sorted.heads(), true, width)?;
        adopt(&part, (0..).zip(places), &sorted.origin, &found, &mut answer);
        Ok(answer)
    }

    fn iterate(
        &mut self,
        part: &Part,
        heads: Heads,
        is_outward: bool,
        width: f64,
    ) -> Result<Answer, Error> {
        let mut iteration = Iteration::new(part, heads, width);
        match self.start {
            Some(start) => iteration.start_from(start),
            None if is_outward => iteration.guess_outward(),
            None => {}
        }
        // After a failure, the other components only fill in the last iterate.
        let stop = iteration.run(if self.stop.is_some() { 1 } else { self.max_sweeps })?;
        (self.stop, self.sweeps) = (self.stop.or(stop), self.sweeps.max(iteration.sweeps));
        Ok(iteration.answer)
    }
}

/// Backs up states that each lead only to themselves and to known values, or to those of earlier ones.
#[inline(never)]
fn settle_lone(
    process: &mut impl Process,
    order: &[u32],
    Answer { values, policy }: &mut Answer,
) -> Result<(), Error> {
    for (place, state) in order.iter().map(|&state| state as usize).enumerate() {
        crate::report_now_and_then("solving", place, order.len())?;
        process.fetch(&order[place..]);
        let (name, mut best, mut winner) = (process.name(state), Bracket::LOST, NO_PAIR);
        for pair in process.choices(state) {
            let choice = process.choice(state, pair);
            let (mut total, mut mass) = (choice.payoff, choice.exit);
            for (next, p) in choice.row.entries().filter(|&(next, p)| p > 0.0 && next != state) {
                (total, mass) = (total.plus(p, values[next]), mass + p);
            }
            if mass == 0.0 {
                total.may_repeat(name)?;
                continue;
            }
            let value = total.times(mass.recip()).rounded(choice.rounding);
            if !value.size.is_finite() {
                return Err(Error::Overflow);
            }
            if value.high > best.high {
                (best, winner) = (value, pair as u32);
            }
        }
        (values[state], policy[state]) = (best, winner);
    }
    Ok(())
}

/// Copies what was `found` for a part to the states that it was made of, given with their places in it.
fn adopt(
    process: &impl Process,
    members: impl Iterator<Item = (u32, u32)>,
    origin: &[u32],
    found: &Answer,
    answer: &mut Answer,
) {
    for (state, place) in members.map(|(state, place)| (state as usize, place as usize)) {
        let origin = origin.get(found.policy[place] as usize);
        let own = origin.filter(|&&pair| process.choices(state).contains(&(pair as usize)));
        (answer.values[state], answer.policy[state]) =
            (found.values[place], *own.unwrap_or(&NO_PAIR));
    }
}
