//! Totals until termination, over the policies that are sure to terminate; and chances of reaching a goal.
//!
//! Each value is held as a [`bracket`] of two bounds. States with a [`zero_chance`] of a goal are
//! set aside. The strong [`components`] of the rest are solved in [`stages`], each copied into a
//! [`part`]. Searches of its graph ([`structure`], [`sure`]) settle some states. The others go to
//! an [`iteration`], which the [`evaluation`] of policies speeds up, or to [`precise`] if a policy
//! can take astronomically long. A model that is [`costly`] at every step uses the discounted
//! solver's search instead, and ranks use [`interval`] iteration for chances.

mod bracket;
mod components;
pub(super) mod costly;
mod evaluation;
pub(super) mod gain;
mod interval;
mod iteration;
pub(super) mod ordered;
mod part;
mod policy;
mod precise;
mod probe;
mod process;
mod skeleton;
mod stages;
mod structure;
mod sure;
mod wide;
mod zero_chance;

use core_linalg::check;

use super::{Solution, Solver, ordering};
use crate::checks::check_states;
use crate::model::NO_PAIR;
use crate::{Error, Model, Objective, Stop};
use bracket::{Answer, Bracket, larger};
use components::{Budget, Components};
use part::{Outside, Part};
use process::{RewardMap, Whole};

/// The loosest tolerance that is used. The [`iteration`]'s padding must stay far below the values.
const LOOSEST: f64 = 1e-3;

/// A bracket this narrow that holds a chance of 0 or 1 is reported as that.
const CERTAIN: f64 = 1e-9;

/// How much narrower than the width of the whole a component, or a second attempt, may be asked to
/// be.
const TIGHTENING: f64 = 1e-3;

/// A total to find.
struct Problem<'q> {
    model: &'q Model<'q>,
    objective: Objective,
    terms: RewardMap,
    /// The states whose value is not given.
    open: Vec<bool>,
    /// The other states whose value is not zero, with it.
    given: Vec<(usize, f64)>,
    /// Whether the values are chances of a goal.
    is_chance: bool,
    start: Option<Vec<f64>>,
    /// The policy in the states that are not open.
    settled: Vec<u32>,
}

pub(super) fn solve(
    solver: &Solver,
    model: &Model,
    start: Option<Vec<f64>>,
) -> Result<Solution, Error> {
    if let Some(found) = costly::solve(solver, model, start.as_deref())? {
        return Ok(found);
    }
    let (pairs, mut reader) = (model.pairs(), model.reader());
    let mut is_end = |state: usize| {
        let mut stays = |pair: usize| {
            pairs.rewards[pair] == 0.0
                && reader.row(state, pair).support().all(|next| next == state)
        };
        // A model without terminal states ends in the absorbing states that have no payoff.
        if pairs.has_terminal { pairs.is_terminal(state) } else { pairs.of(state).all(&mut stays) }
    };
    let open: Vec<bool> = (0..model.states()).map(|state| !is_end(state)).collect();
    if !open.contains(&false) {
        return Err(Error::CannotTerminate { state: 0 });
    }
    Problem::of_total(model, open, RewardMap::new(model, solver.tolerance, 0.0), start)
        .answer(solver)
}

/// Names each state's end component by a member. That is a largest set of states that can reach each other,
/// and need never leave. A state that is in none has a name of its own.
pub(crate) fn end_components(model: &Model) -> Result<Vec<u32>, Error> {
    let all: Vec<u32> = (0..model.states() as u32).collect();
    let mut whole = Whole { model, reader: model.reader(), terms: RewardMap::default() };
    let part = Part::of(&mut whole, &all, &all, Outside::default())?;
    Ok(part.free_cycles()?.map_or(all, |found| found.sets))
}

impl Solver {
    /// The total of a process that at each step may also end, with these odds and before its payoff.
    pub(crate) fn solve_with_odds(&self, model: &Model, odds: f64) -> Result<Solution, Error> {
        self.check(1.0)?;
        let model = &*model.listed()?;
        if odds == 0.0 {
            return solve(self, model, None);
        }
        let open = (0..model.states()).map(|state| !model.pairs().is_terminal(state)).collect();
        Problem::of_total(model, open, RewardMap::new(model, self.tolerance, odds), None)
            .answer(self)
    }

    /// Each state's greatest or least chance of getting to a state in `goal` without first entering one in
    /// `avoid`, or a terminal one; and a policy that has it. Payoffs play no part.
    ///
    /// The tolerance is relative to each chance, however small. A state in both lists is a goal.
    /// Where there are ranks, any of them may name any state.
    pub fn reach(
        &self,
        model: &Model,
        goal: &[usize],
        avoid: &[usize],
        objective: Objective,
    ) -> Result<Solution, Error> {
        if model.share().is_split() {
            return model.share().together(|| interval::reach(self, model, goal, avoid, objective));
        }
        self.check(1.0)?;
        let model = &*model.listed()?;
        let mut open = vec![true; model.states()];
        for (name, states) in [("goal", goal), ("avoid", avoid)] {
            check_states(name, states, open.len())?;
            states.iter().for_each(|&state| open[state] = false);
        }
        let settled = zero_chance::close_states(model, goal, objective, &mut open)?;
        let (terms, given) = (
            RewardMap::default(),
            goal.iter().map(|&state| (state, objective.orient(1.0))).collect(),
        );
        Problem { model, objective, terms, open, given, is_chance: true, start: None, settled }
            .answer(self)
    }
}

impl Model<'_> {
    /// [`Solver::reach`] with the default settings.
    pub fn reach(
        &self,
        goal: &[usize],
        avoid: &[usize],
        objective: Objective,
    ) -> Result<Solution, Error> {
        Solver::default().reach(self, goal, avoid, objective)
    }
}

impl<'q> Problem<'q> {
    fn of_total(
        model: &'q Model,
        open: Vec<bool>,
        terms: RewardMap,
        mut start: Option<Vec<f64>>,
    ) -> Self {
        start.iter_mut().flatten().for_each(|value| *value *= terms.unit);
        let settled = model.pairs().first_policy();
        Self {
            model,
            objective: model.objective(),
            terms,
            open,
            given: vec![],
            is_chance: false,
            start,
            settled,
        }
    }

    /// A second attempt is needed where payoffs cancel, or where very many components lie in a row.
    fn answer(&self, solver: &Solver) -> Result<Solution, Error> {
        let (entries, fits) = (self.model.index.entries, ordering::graph_fits(self.model));
        check::range(
            "the number of transitions",
            entries as f64,
            fits,
            "at most 2^30 with no discount",
        )?;
        let (mut width, mut is_last) = (solver.tolerance.min(LOOSEST), false);
        loop {
            let (answer, sweeps, stop) = self.brackets(width, solver.max_sweeps)?;
            let (mut last, shortfall) = self.solution(answer, sweeps, solver.tolerance)?;
            if stop.is_none() && shortfall <= 1.0 {
                return Ok(last);
            }
            if stop.is_some() || is_last {
                last.error_bound = stop.map_or(last.error_bound, |_| f64::INFINITY);
                let (last, cause) = (Box::new(last), stop.unwrap_or(Stop::Precision));
                return Err(Error::NotConverged { last, cause });
            }
            (width, is_last) = ((TIGHTENING * width / shortfall).max(f64::EPSILON), true);
        }
    }

    fn brackets(
        &self,
        width: f64,
        max_sweeps: usize,
    ) -> Result<(Answer, usize, Option<Stop>), Error> {
        let Self { model, terms, .. } = *self;
        let mut answer = Answer::zero(model.states());
        self.given
            .iter()
            .for_each(|&(state, value)| answer.values[state] = Bracket::exactly(value));
        let mut components = Components {
            always_ends: self.is_chance && self.objective == Objective::Minimize,
            finest: TIGHTENING * width,
            max_sweeps,
            start: self.start.as_deref(),
            sweeps: 1,
            stop: None,
        };
        let mut whole = Whole { model, reader: model.reader(), terms };
        components.solve(&mut whole, &self.open, &mut answer, Budget::new(width))?;
        Ok((answer, components.sweeps, components.stop))
    }

    /// The middle of each bracket, and the greatest ratio of an error to what `tolerance` allows.
    fn solution(
        &self,
        Answer { values, mut policy }: Answer,
        sweeps: usize,
        tolerance: f64,
    ) -> Result<(Solution, f64), Error> {
        let (pairs, unit) =
            (self.model.pairs(), if self.is_chance { 1.0 } else { self.terms.unit });
        let (mut error_bound, mut largest, mut relative) = (0.0f64, 0.0f64, 0.0f64);
        let (goal, back) = (self.objective.orient(1.0), unit.recip());
        let estimate = |bracket: &Bracket| {
            if *bracket == Bracket::default() {
                return 0.0;
            }
            let mut value = bracket.middle();
            if self.is_chance {
                let holds = |value: f64| (bracket.low..=bracket.high).contains(&value);
                let is_narrow = bracket.high - bracket.low <= CERTAIN.min(0.5 * tolerance);
                let sure = if holds(goal) { 1.0 } else { 0.0 };
                let is_sure = is_narrow && (holds(goal) || holds(0.0));
                value = goal * if is_sure { sure } else { (goal * value).clamp(0.0, 1.0) };
            }
            if !bracket.is_lost() {
                let error = (bracket.high - value).max(value - bracket.low);
                (error_bound, largest) = (larger(error_bound, error), larger(largest, value.abs()));
                relative = larger(relative, error / bracket.scale());
            }
            self.objective.orient(value * back) + 0.0
        };
        let values = values.iter().map(estimate).collect();
        if !largest.is_finite() {
            return Err(Error::Overflow);
        }
        for (pair, &settled) in policy.iter_mut().zip(&self.settled) {
            *pair = if *pair == NO_PAIR { settled } else { *pair };
        }
        let error = relative.max(error_bound / (largest + bracket::TINY));
        let error_bound = error_bound * back * (1.0 + 2.0 * f64::EPSILON);
        let solution = Solution { values, policy: pairs.labels(&policy), error_bound, sweeps };
        Ok((solution, error * (1.0 + tolerance) / tolerance))
    }
}
