//! TD(λ) and LSTD(λ) with a value for each state.

use core_linalg::dense::Lu;
use core_linalg::{check, simd};
use faer::Mat;

use super::{Experience, StepSizes, TailMean};
use crate::approximate::column;
use crate::sparse::Csr;
use crate::{Builder, Error, Fault, Objective, report_now_and_then};

/// With up to this many states, LSTD(λ) forms its matrix.
const DENSE: usize = 512;

#[derive(Clone, Copy)]
struct Step {
    state: u32,
    next: u32,
    terminated: bool,
    /// Whether it goes on from the step before it.
    continues: bool,
}

pub(super) struct Tabular<'t> {
    steps: Vec<Step>,
    payoffs: &'t [f64],
    /// What is taken from each payoff.
    baseline: f64,
    pub visits: Vec<usize>,
    discount: f64,
    lambda: f64,
}

/// The state that `value` numbers, at a step of the experience.
#[inline(always)]
fn number(name: &str, step: usize, value: f64, states: usize) -> Result<u32, Error> {
    let state = value as u32;
    if f64::from(state) == value && (state as usize) < states {
        return Ok(state);
    }
    std::hint::cold_path();
    let requirement = format!("a whole number below {states}");
    Err(Fault::OutOfRange { value, requirement }.of(format!("{name}[{step}]")).into())
}

impl<'t> Tabular<'t> {
    pub fn new(
        experience: &'t Experience,
        states: usize,
        discount: f64,
        lambda: f64,
    ) -> Result<Self, Error> {
        let (from, to, payoffs) =
            (experience.states(), experience.next_states(), experience.payoffs());
        check::length("each state of a table", from.ncols(), 1)?;
        check::memory("the number of states", 128.0 * states as f64)?;
        check::memory("the experience", 64.0 * payoffs.len() as f64)?;
        let (mut steps, mut visits) = (Vec::<Step>::with_capacity(payoffs.len()), vec![0; states]);
        for (i, &terminated) in experience.terminated().iter().enumerate() {
            let (state, next) = (
                number("states", i, from[(i, 0)], states)?,
                number("next_states", i, to[(i, 0)], states)?,
            );
            let continues = steps.last().is_some_and(|last| !last.terminated && last.next == state);
            steps.push(Step { state, next, terminated, continues });
            visits[state as usize] += 1;
        }
        Ok(Self {
            steps,
            payoffs,
            baseline: experience.baseline(discount),
            visits,
            discount,
            lambda,
        })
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

    pub fn incremental(&self, passes: usize) -> Result<Vec<f64>, Error> {
        let (total, states) = (passes.saturating_mul(self.steps.len()), self.visits.len());
        let (mut table, mut mean) = (Traces::new(states), TailMean::new(total, states));
        let (sizes, mut seen) =
            (StepSizes::new(self.discount, self.discount * self.lambda), vec![0; states]);
        let replayed = self.steps.iter().zip(self.payoffs).cycle();
        for (done, (&step, payoff)) in (0..total).zip(replayed) {
            report_now_and_then("learning", done, total)?;
            let (state, next, (discount, kept)) =
                (step.state as usize, step.next as usize, self.factors(step));
            let (rate, payoff) = (sizes.after(seen[state]), payoff - self.baseline);
            seen[state] += 1;
            if self.lambda == 0.0 {
                table.values[state] +=
                    rate * (payoff + discount * table.values[next] - table.values[state]);
            } else {
                table.visit(state, kept, rate);
                table.errors +=
                    table.fade * (payoff + discount * table.value(next) - table.values[state]);
            }
            if mean.is_due(done) {
                table.settle(1.0);
                mean.take(&table.values);
            }
        }
        mean.finish()
    }

    pub fn least_squares(&self) -> Result<Vec<f64>, Error> {
        let states = self.visits.len();
        if self.lambda == 0.0 || states > DENSE {
            return self.solve_the_observed_chain();
        }
        let mut a = Mat::from_fn(states, states, |i, j| f64::from(i == j && self.visits[i] == 0));
        let (mut b, mut trace) = (vec![0.0; states], vec![0.0; states]);
        simd::dispatch!(|_simd| self.accumulate(&mut a, &mut b, &mut trace))?;
        let values = Lu::new(a)?.solve(column(&b));
        if values.is_all_finite() {
            Ok(values.col_as_slice(0).into())
        } else {
            Err(Error::Overflow)
        }
    }

    /// Adds each step's trace, times its temporal difference, to the equations.
    #[inline(always)]
    fn accumulate(&self, a: &mut Mat<f64>, b: &mut [f64], trace: &mut [f64]) -> Result<(), Error> {
        for (done, (&step, payoff)) in self.steps.iter().zip(self.payoffs).enumerate() {
            report_now_and_then("learning", done, self.steps.len())?;
            let (state, (discount, kept)) = (step.state as usize, self.factors(step));
            let own = a.col_as_slice_mut(state).iter_mut().zip(&mut *b);
            for (k, (trace, (own, b))) in trace.iter_mut().zip(own).enumerate() {
                // A trace that faded on would turn subnormal, and slow.
                *trace = if *trace > 1e-30 { kept * *trace } else { 0.0 } + f64::from(k == state);
                *own += *trace;
                *b += (payoff - self.baseline) * *trace;
            }
            let next = a.col_as_slice_mut(step.next as usize);
            next.iter_mut().zip(&*trace).for_each(|(next, trace)| *next -= discount * trace);
        }
        Ok(())
    }

    /// The equations are those of a sparse chain. From a state it replays one of the steps seen
    /// there, and after each step it replays the following one with the chance λ.
    fn solve_the_observed_chain(&self) -> Result<Vec<f64>, Error> {
        let (states, replays) =
            (self.visits.len(), if self.lambda > 0.0 { self.steps.len() } else { 0 });
        let end = states + replays;
        let outcomes = |at: usize| {
            let goes_on = self.steps.get(at + 1).is_some_and(|step| step.continues);
            let (step, chance) = (self.steps[at], if goes_on { self.lambda } else { 0.0 });
            let next = if step.terminated { end } else { step.next as usize };
            [(next, 1.0 - chance), (states + at + 1, chance)]
        };
        let by_state = Csr::from_entries(states, |put| {
            (0..)
                .zip(&self.steps)
                .for_each(|(at, step)| put(step.state as usize, at, self.payoffs[at]));
        });
        let mut builder = Builder::new(end + 1, Objective::Maximize);
        let (mut chances, mut reached) = (vec![0.0; end + 1], vec![]);
        for (state, &visits) in self.visits.iter().enumerate() {
            report_now_and_then("learning", state, states)?;
            if visits == 0 {
                builder.terminal(state);
                continue;
            }
            let (share, mut payoff) = ((visits as f64).recip(), 0.0);
            for (at, seen) in by_state.row(state) {
                payoff += share * (seen - self.baseline);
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
        for at in 0..replays {
            builder.pair(
                states + at,
                0,
                self.payoffs[at] - self.baseline,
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
        // Differences of the sum of errors lose as many digits as the traces have faded.
        if self.fade * kept < 1e-6 {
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
                (if trace > 1e-9 { trace } else { 0.0 }, 0.0);
            trace > 1e-9
        });
        (self.traced, self.fade, self.errors) = (traced, 1.0, 0.0);
    }
}
