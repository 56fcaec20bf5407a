//! TD(λ) and LSTD(λ) with a value for each state.

use std::ops::Range;

use core_linalg::dense::Lu;
use core_linalg::{check, progress, simd};
use faer::Mat;

use super::{StepSizes, Table, TailMean, baseline};
use crate::approximate::column;
use crate::sparse::Csr;
use crate::{Builder, Error, Fault, Objective, report_now_and_then};

/// With up to this many states, LSTD(λ) forms its matrix.
const DENSE: usize = 512;

/// The most steps of TD(λ) between two chances to cancel.
const BETWEEN_REPORTS: usize = 1 << 14;

/// A trace below this is dropped before it turns subnormal, and slow.
const FADED: f64 = 1e-30;

/// A type that can hold the number of a state.
pub trait StateNumber: Copy + Sync {
    /// The number. If it is negative or not whole, this is beyond any state.
    fn index(self) -> usize;

    /// The same, to be shown in an error.
    fn shown(self) -> f64;
}

impl StateNumber for i64 {
    #[inline(always)]
    fn index(self) -> usize {
        usize::try_from(self.cast_unsigned()).unwrap_or(usize::MAX)
    }

    fn shown(self) -> f64 {
        self as f64
    }
}

impl StateNumber for usize {
    #[inline(always)]
    fn index(self) -> usize {
        self
    }

    fn shown(self) -> f64 {
        self as f64
    }
}

impl StateNumber for f64 {
    #[inline(always)]
    fn index(self) -> usize {
        if f64::from(self as u32) == self { self as usize } else { usize::MAX }
    }

    fn shown(self) -> f64 {
        self
    }
}

/// The steps of a finite chain, borrowed from wherever they are held, as in [`Experience`](super::Experience).
#[derive(Clone, Copy, Debug)]
pub struct Numbered<'a, S> {
    /// Each step's first state.
    pub states: &'a [S],
    /// Each step's payoff.
    pub payoffs: &'a [f64],
    /// Each step's next state.
    pub next_states: &'a [S],
    /// Whether each step ended the process.
    pub terminated: &'a [bool],
}

#[derive(Clone, Copy)]
struct Step {
    state: usize,
    next: usize,
    payoff: f64,
    terminated: bool,
    /// Whether it goes on from the step before it.
    continues: bool,
}

pub(super) struct Tabular<'a, S> {
    seen: Numbered<'a, S>,
    states: usize,
    /// What is taken from each payoff.
    pub baseline: f64,
    discount: f64,
    lambda: f64,
}

impl<'a, S: StateNumber> Tabular<'a, S> {
    pub fn new(
        seen: Numbered<'a, S>,
        states: usize,
        discount: f64,
        lambda: f64,
    ) -> Result<Self, Error> {
        let count = seen.states.len();
        check::not_empty("states", count)?;
        check::length("next_states", seen.next_states.len(), count)?;
        check::length("payoffs", seen.payoffs.len(), count)?;
        check::length("terminated", seen.terminated.len(), count)?;
        check::memory("the number of states", 128.0 * states as f64)?;
        let baseline = baseline(seen.payoffs, seen.terminated, discount);
        Ok(Self { seen, states, baseline, discount, lambda })
    }

    /// Some of the steps, with the baseline taken from their payoffs. They are checked as they are read,
    /// since a pass of its own would take nearly as long as learning from them.
    #[inline(always)]
    fn steps(&self, range: Range<usize>) -> impl Iterator<Item = Result<Step, Error>> {
        let Numbered { states, payoffs, next_states, terminated } = self.seen;
        let (count, baseline, first) = (self.states, self.baseline, range.start);
        let goes_to = |next: S, ended: bool| if ended { usize::MAX } else { next.index() };
        let mut last =
            first.checked_sub(1).map_or(usize::MAX, |at| goes_to(next_states[at], terminated[at]));
        let ends = states[range].iter().zip(&next_states[first..]);
        let steps = ends.zip(payoffs[first..].iter().zip(&terminated[first..])).enumerate();
        steps.map(move |(at, ((from, &to), (payoff, &terminated)))| {
            let (state, next) = (from.index(), to.index());
            if state >= count || next >= count || !payoff.is_finite() {
                return Err(self.fault(first + at));
            }
            let continues = std::mem::replace(&mut last, goes_to(to, terminated)) == state;
            Ok(Step { state, next, payoff: payoff - baseline, terminated, continues })
        })
    }

    #[cold]
    fn fault(&self, at: usize) -> Error {
        let Numbered { states, payoffs, next_states, .. } = self.seen;
        if let Err(error) = check::finite_slice("payoffs", &payoffs[..=at]) {
            return error.into();
        }
        let is_first = states[at].index() >= self.states;
        let (name, numbers) =
            if is_first { ("states", states) } else { ("next_states", next_states) };
        let requirement = format!("a whole number below {}", self.states);
        Fault::OutOfRange { value: numbers[at].shown(), requirement }
            .of(format!("{name}[{at}]"))
            .into()
    }

    /// The discount on a step's next state, and the factor by which the step fades the traces.
    #[inline(always)]
    fn factors(&self, step: Step) -> (f64, f64) {
        let only_if = |condition: bool, value: f64| if condition { value } else { 0.0 };
        (
            only_if(!step.terminated, self.discount),
            only_if(step.continues, self.discount * self.lambda),
        )
    }

    pub fn incremental(&self, passes: usize) -> Result<Table, Error> {
        let (count, states) = (self.seen.states.len(), self.states);
        let total = passes.saturating_mul(count);
        let (mut table, mut mean) = (Traces::new(states), TailMean::new(total, states));
        let (sizes, mut visits) =
            (StepSizes::new(self.discount, self.discount * self.lambda), vec![0; states]);
        let mut done = 0;
        while done < total {
            progress::report("learning", done, Some(total))?;
            let first = done % count;
            let length = (count - first).min(mean.steps_until_due(done)).min(BETWEEN_REPORTS);
            if self.lambda == 0.0 {
                self.without_traces(first..first + length, sizes, &mut table.values, &mut visits)?;
            } else {
                self.with_traces(first..first + length, sizes, &mut table, &mut visits)?;
            }
            done += length;
            if mean.is_due(done - 1) {
                table.settle(1.0);
                mean.take(&table.values);
            }
        }
        visits.iter_mut().for_each(|visits| *visits /= passes);
        Ok(Table { values: mean.finish()?, visits })
    }

    /// Out of line, the loop has the processor's registers to itself.
    #[inline(never)]
    fn without_traces(
        &self,
        steps: Range<usize>,
        sizes: StepSizes,
        values: &mut [f64],
        visits: &mut [usize],
    ) -> Result<(), Error> {
        let (visits, &Self { seen, discount, baseline, .. }) = (&mut visits[..values.len()], self);
        let (states, next_states) = (&seen.states[steps.clone()], &seen.next_states[steps.clone()]);
        let (payoffs, terminated) = (&seen.payoffs[steps.clone()], &seen.terminated[steps.clone()]);
        for at in 0..states.len() {
            let (state, next) = (states[at].index(), next_states[at].index());
            if state >= values.len() || next >= values.len() || !payoffs[at].is_finite() {
                return Err(self.fault(steps.start + at));
            }
            let later = if terminated[at] { 0.0 } else { discount * values[next] };
            let error = payoffs[at] - baseline - values[state] + later;
            values[state] += error / sizes.reciprocal(visits[state]);
            visits[state] += 1;
        }
        Ok(())
    }

    fn with_traces(
        &self,
        steps: Range<usize>,
        sizes: StepSizes,
        table: &mut Traces,
        visits: &mut [usize],
    ) -> Result<(), Error> {
        for step in self.steps(steps) {
            let step @ Step { state, next, payoff, .. } = step?;
            let (discount, kept) = self.factors(step);
            table.visit(state, kept, sizes.after(visits[state]));
            table.errors +=
                table.fade * (payoff + discount * table.value(next) - table.values[state]);
            visits[state] += 1;
        }
        Ok(())
    }

    pub fn least_squares(&self) -> Result<Table, Error> {
        let (count, states) = (self.seen.states.len(), self.states);
        check::memory("the experience", 96.0 * count as f64)?;
        let steps = self.steps(0..count).collect::<Result<Vec<_>, _>>()?;
        let mut visits = vec![0; states];
        steps.iter().for_each(|step| visits[step.state] += 1);
        if self.lambda == 0.0 || states > DENSE {
            return Ok(Table { values: self.solve_the_observed_chain(&steps, &visits)?, visits });
        }
        let mut a = Mat::from_fn(states, states, |i, j| f64::from(i == j && visits[i] == 0));
        let (mut b, mut trace) = (vec![0.0; states], vec![0.0; states]);
        simd::dispatch!(|_simd| self.accumulate(&steps, &mut a, &mut b, &mut trace))?;
        let values = Lu::new(a)?.solve(column(&b));
        if values.is_all_finite() {
            Ok(Table { values: values.col_as_slice(0).into(), visits })
        } else {
            Err(Error::Overflow)
        }
    }

    /// Adds each step's trace, times its temporal difference, to the equations.
    #[inline(always)]
    fn accumulate(
        &self,
        steps: &[Step],
        a: &mut Mat<f64>,
        b: &mut [f64],
        trace: &mut [f64],
    ) -> Result<(), Error> {
        for (done, &step) in steps.iter().enumerate() {
            report_now_and_then("learning", done, steps.len())?;
            let (state, (discount, kept)) = (step.state, self.factors(step));
            let own = a.col_as_slice_mut(state).iter_mut().zip(&mut *b);
            for (k, (trace, (own, b))) in trace.iter_mut().zip(own).enumerate() {
                *trace = if *trace > FADED { kept * *trace } else { 0.0 } + f64::from(k == state);
                *own += *trace;
                *b += step.payoff * *trace;
            }
            let next = a.col_as_slice_mut(step.next);
            next.iter_mut().zip(&*trace).for_each(|(next, trace)| *next -= discount * trace);
        }
        Ok(())
    }

    /// The equations are those of a sparse chain. From a state it replays one of the steps seen
    /// there, and after each step it replays the following one with the chance λ.
    fn solve_the_observed_chain(
        &self,
        steps: &[Step],
        visits: &[usize],
    ) -> Result<Vec<f64>, Error> {
        let (states, replays) = (self.states, if self.lambda > 0.0 { steps.len() } else { 0 });
        let end = states + replays;
        let outcomes = |at: usize| {
            let goes_on = steps.get(at + 1).is_some_and(|step| step.continues);
            let (step, chance) = (steps[at], if goes_on { self.lambda } else { 0.0 });
            let next = if step.terminated { end } else { step.next };
            [(next, 1.0 - chance), (states + at + 1, chance)]
        };
        let by_state = Csr::from_entries(states, |all| {
            steps.iter().enumerate().for_each(|(at, step)| all.put(step.state, at, step.payoff));
        });
        let mut builder = Builder::new(end + 1, Objective::Maximize);
        let (mut chances, mut reached) = (vec![0.0; end + 1], vec![]);
        for (state, &visits) in visits.iter().enumerate() {
            report_now_and_then("learning", state, states)?;
            if visits == 0 {
                builder.terminal(state);
                continue;
            }
            let (share, mut payoff) = ((visits as f64).recip(), 0.0);
            for (at, seen) in by_state.row(state) {
                payoff += share * seen;
                for (next, chance) in outcomes(at).into_iter().filter(|outcome| outcome.1 > 0.0) {
                    reached.extend((chances[next] == 0.0).then_some(next));
                    chances[next] += chance;
                }
            }
            builder.pair(
                state,
                0,
                payoff,
                reached.drain(..).map(|next| (next, share * std::mem::take(&mut chances[next]))),
            );
        }
        for (at, step) in steps[..replays].iter().enumerate() {
            builder.pair(
                states + at,
                0,
                step.payoff,
                outcomes(at).into_iter().filter(|outcome| outcome.1 > 0.0),
            );
        }
        builder.terminal(end);
        let of_the_states = |values: &mut Vec<f64>| values.drain(..states).collect();
        match builder.build()?.solve(self.discount) {
            Ok(mut solution) => {
                match solution.values.iter().position(|value| value.is_infinite()) {
                    Some(state) => Err(Error::CannotTerminate { state }),
                    None => Ok(of_the_states(&mut solution.values)),
                }
            }
            Err(Error::NotConverged { mut last, cause }) => {
                (last.values, last.policy) = (of_the_states(&mut last.values), vec![0; states]);
                Err(Error::NotConverged { last, cause })
            }
            Err(error) => Err(error),
        }
    }
}

/// All values are brought up to date once the traces have faded by this, since differences of the sum
/// of errors lose as many digits.
const LEAST_FADE: f64 = 1e-6;

/// A smaller trace is dropped: it would change a value far less than the samples' noise does.
const LEAST_TRACE: f64 = 1e-9;

/// Values with eligibility traces. An error reaches a state only when its value is next read, so a
/// step takes the same time however long the traces are (after Wiering and Schmidhuber).
struct Traces {
    /// Each value, as of its state's mark.
    values: Vec<f64>,
    marks: Vec<Mark>,
    /// The states that have a trace.
    traced: Vec<usize>,
    /// The factor by which all traces have faded, and the sum of errors, each times that factor.
    fade: f64,
    errors: f64,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    /// The trace, over the common factor.
    trace: f64,
    rate: f64,
    /// The sum of errors that the value has had.
    errors: f64,
}

impl Traces {
    fn new(states: usize) -> Self {
        let (values, marks) = (vec![0.0; states], vec![Mark::default(); states]);
        Self { values, marks, traced: vec![], fade: 1.0, errors: 0.0 }
    }

    #[inline(always)]
    fn value(&self, state: usize) -> f64 {
        let mark = self.marks[state];
        self.values[state] + mark.rate * mark.trace * (self.errors - mark.errors)
    }

    /// Fades the traces by `kept`, and adds one to that of `state`, whose value is then current.
    #[inline(always)]
    fn visit(&mut self, state: usize, kept: f64, rate: f64) {
        if self.fade * kept < LEAST_FADE {
            self.settle(kept)
        } else {
            self.fade *= kept
        }
        let trace = self.marks[state].trace;
        self.traced.extend((trace == 0.0).then_some(state));
        self.values[state] = self.value(state);
        self.marks[state] = Mark { trace: trace + self.fade.recip(), rate, errors: self.errors };
    }

    /// Brings every value up to date, and fades the traces by `kept`.
    fn settle(&mut self, kept: f64) {
        let mut traced = std::mem::take(&mut self.traced);
        traced.retain(|&state| {
            self.values[state] = self.value(state);
            let trace = self.marks[state].trace * self.fade * kept;
            (self.marks[state].trace, self.marks[state].errors) =
                (if trace > LEAST_TRACE { trace } else { 0.0 }, 0.0);
            trace > LEAST_TRACE
        });
        (self.traced, self.fade, self.errors) = (traced, 1.0, 0.0);
    }
}
