//! Solves a process one strong component at a time, each after those that it leads to.
//!
//! A lone state takes one backup. A larger component is first reduced by what its graph shows, and what
//! is left is again a process. Only a component that the graph leaves whole needs numbers.

use super::bracket::{Answer, Bracket};
use super::iteration::Iteration;
use super::part::{OUTSIDE, Part, Quitting};
use super::process::Process;
use super::skeleton::Heads;
use super::structure::{FreeCycles, Target};
use crate::model::NO_PAIR;
use crate::{Error, Stop};

/// How many times over the states that are sure of the best end are set aside. Each time costs a pass.
const PEELS: usize = 2;

/// A component of this many states is not worth putting in another order.
const SMALL: usize = 32;

/// The relative error that rounding alone may leave between two equal rates of payoff.
const TIE: f64 = 1e-12;

/// What a process may use up.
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

pub(super) struct Components<'c> {
    pub quitting: Quitting,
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
        // With the whole order known, rows can be fetched from memory before they are needed.
        let (mut order, mut larger) = (Vec::with_capacity(open.len()), vec![]);
        process.graph(open)?.try_for_each_component(|members| {
            match *members {
                [state] => order.push(state),
                _ => {
                    larger.push(order.len()..order.len() + members.len());
                    order.extend_from_slice(members);
                }
            }
            crate::report_now_and_then("searching the states", order.len(), open.len())
        })?;
        let (mut places, mut done) = (vec![], 0);
        for extent in larger.into_iter().chain(std::iter::once(order.len()..order.len())) {
            for place in (done..extent.start).filter(|&place| open[order[place] as usize]) {
                crate::report_now_and_then("solving", place, open.len())?;
                process.fetch(&order[place..]);
                self.lone(process, order[place] as usize, answer)?;
            }
            done = extent.end;
            let members @ [_, ..] = &order[extent] else { break };
            // Widths add up along a path, so each component gets a share by its size.
            let width = budget.width * members.len() as f64 / open.len() as f64;
            places.resize(open.len(), OUTSIDE);
            (0..).zip(members).for_each(|(place, &state)| places[state as usize] = place);
            let part = Part::of(process, members, &places, &answer.values, self.quitting)?;
            let found = self.connected(&part, Budget { width, ..budget })?;
            adopt(process, members, &places, &part, &found, answer);
            members.iter().for_each(|&state| places[state as usize] = OUTSIDE);
        }
        Ok(())
    }

    #[inline(always)]
    fn lone(
        &self,
        process: &mut impl Process,
        state: usize,
        answer: &mut Answer,
    ) -> Result<(), Error> {
        let (name, mut best, mut winner) = (process.name(state), Bracket::LOST, NO_PAIR);
        for pair in process.pairs(state) {
            let choice = process.choice(state, pair);
            let (mut total, mut mass) = (choice.payoff, choice.exit);
            for (next, p) in choice.row.entries().filter(|&(next, p)| p > 0.0 && next != state) {
                (total, mass) = (total.plus(p, answer.values[next]), mass + p);
            }
            let value = match mass {
                0.0 if self.quitting.ends(total, name)? => Bracket::default(),
                0.0 => continue,
                _ => total.times(mass.recip()).rounded(choice.rounding),
            };
            if !value.size.is_finite() {
                return Err(Error::Overflow);
            }
            if value.high > best.high {
                (best, winner) = (value, pair as u32);
            }
        }
        (answer.values[state], answer.policy[state]) = (best, winner);
        Ok(())
    }

    /// Solves a part that was a strong component.
    fn connected(&mut self, part: &Part, mut budget: Budget) -> Result<Answer, Error> {
        let mut answer = Answer::zero(part.states());
        if let Some(FreeCycles { staying, sets }) = part.free_cycles()? {
            self.merge(part, &staying, &sets, &mut answer, budget)?;
            return Ok(answer);
        }
        let mut open = self.set_traps_aside(part, &mut answer, budget)?;
        if open.is_none() && budget.peels > 0 {
            open = set_the_sure_aside(part, &mut answer, TIE.min(budget.width))?;
            budget.peels -= 1;
        }
        match open {
            Some(open) => self.solve(&mut &*part, &open, &mut answer, budget).map(|()| answer),
            None => self.by_numbers(part, budget.width.max(self.finest)),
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
        let merged = Part::of(&mut part, &members, &places, &[], self.quitting)?;
        let mut found = Answer::zero(merged.states());
        self.solve(&mut &merged, &vec![true; merged.states()], &mut found, budget)?;
        adopt(&part, &members, &places, &merged, &found, answer);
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
        if part.is_intact && part.pairs.iter().any(|pair| pair.exit > 0.0) {
            return Ok(None);
        }
        let open = part.sure_to_exit(&mut vec![true; part.pairs.len()])?;
        let trapped: Vec<u32> = (0..).zip(&open).filter(|at| !at.1).map(|at| at.0).collect();
        let may_gain = |&state: &u32| {
            part.pairs[part.choices(state as usize)].iter().any(|pair| pair.may_gain())
        };
        if trapped.iter().any(may_gain) {
            // A trap that gains is no loss but an error, which shows if its states may quit.
            let mut places = vec![OUTSIDE; open.len()];
            (0..).zip(&trapped).for_each(|(place, &state)| places[state as usize] = place);
            let traps = Part::of(&mut part, &trapped, &places, &answer.values, Quitting::Anywhere)?;
            let (all, mut unused) = (vec![true; trapped.len()], Answer::zero(trapped.len()));
            self.solve(&mut &traps, &all, &mut unused, budget)?;
        }
        trapped.iter().for_each(|&state| answer.values[state as usize] = Bracket::LOST);
        Ok((!trapped.is_empty()).then_some(open))
    }

    /// Iterates in an order in which most of the flow leads to earlier states: that of the search which
    /// found the component, or else outward from the exits.
    fn by_numbers(&mut self, mut part: &Part, width: f64) -> Result<Answer, Error> {
        let heads = part.heads();
        if heads.is_thin || part.states() <= SMALL {
            return self.iterate(part, heads, false, width);
        }
        let order = part.leading_to(Target::EXIT, |_| true);
        let (places, mut answer) = (crate::sparse::ranks(&order), Answer::zero(order.len()));
        let sorted = Part::of(&mut part, &order, &places, &[], self.quitting)?;
        let found = self.iterate(&sorted, sorted.heads(), true, width)?;
        adopt(&part, &order, &places, &sorted, &found, &mut answer);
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

/// Copies what was `found` for a part to the `members` that it was made of.
fn adopt(
    process: &impl Process,
    members: &[u32],
    places: &[u32],
    part: &Part,
    found: &Answer,
    answer: &mut Answer,
) {
    for state in members.iter().map(|&state| state as usize) {
        let place = places[state] as usize;
        let origin = part.origin.get(found.policy[place] as usize);
        let own = origin.filter(|&&pair| process.pairs(state).contains(&(pair as usize)));
        (answer.values[state], answer.policy[state]) =
            (found.values[place], *own.unwrap_or(&NO_PAIR));
    }
}

/// Settles the states that can be sure of [`Part::best_end`], however long they take. If there are any, it lists the others.
fn set_the_sure_aside(
    part: &Part,
    answer: &mut Answer,
    tie: f64,
) -> Result<Option<Vec<bool>>, Error> {
    let Some(best) = part.best_end() else { return Ok(None) };
    if best.size > 0.0 && !part.pairs.iter().any(|pair| pair.is_free()) {
        return Ok(None);
    }
    let (mut sure, least) = (best, best.low - tie * best.size);
    let mut usable = Vec::with_capacity(part.pairs.len());
    for pair in &part.pairs {
        let mut is_best = pair.is_free();
        if pair.exit > 0.0 {
            let rate = pair.rate();
            is_best = rate.low >= least && rate.size <= 2.0 * best.size;
            if is_best {
                (sure.low, sure.size) = (sure.low.min(rate.low), sure.size.max(rate.size));
            }
        }
        usable.push(is_best);
    }
    let is_sure = part.sure_to_exit(&mut usable)?;
    if !is_sure.contains(&true) {
        return Ok(None);
    }
    part.attract(Target::EXIT, |pair| usable[pair], &mut answer.policy);
    answer.values.iter_mut().zip(&is_sure).filter(|at| *at.1).for_each(|at| *at.0 = sure);
    Ok(Some(is_sure.into_iter().map(|is_sure| !is_sure).collect()))
}
