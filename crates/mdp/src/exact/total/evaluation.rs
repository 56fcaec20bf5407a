//! Evaluates one policy after another by a linear solve, where sweeps would converge slowly.
//!
//! Elimination is exact in every state however small its value, and comes first where it is cheap.
//! Elsewhere BiCGSTAB works on each state's relative error, until it has cost as much.

use core_linalg::krylov::{self, Goal};
use core_linalg::progress;

use super::bracket::{Answer, Bracket, LEAST_PADDING};
use super::part::Part;
use super::skeleton::Skeleton;
use crate::Error;
use crate::span::Span;
use crate::sparse::{Censoring, Csr};

/// Elimination counts as cheap within these nanoseconds: for each state and transition, and as a
/// fixed allowance.
const CHEAP: [f64; 2] = [200.0, 1e6];

/// A chain this many times smaller than its part is worth the search for the best order of elimination.
const SMALL_SHARE: f64 = 4.0;

/// Roughly the nanoseconds of an iteration of BiCGSTAB, for each state and transition.
const ITERATION_COST: f64 = 4.0;

/// The iterations of the first solve. They double whenever they do not suffice, up to the second number.
const ITERATIONS: [usize; 2] = [40, 2560];

/// The policies after which elimination is weighed again, even if each was quickly solved.
const REVIEW: usize = 24;

/// The share of its residual to which a policy is evaluated: if it has just changed, and if not.
const REDUCTIONS: [f64; 2] = [0.05, 1e-5];

/// The share of the values that the accumulated padding may reach before it misleads the policy.
const MOST_DISTORTION: f64 = 1e-3;

/// The share of the width that the accumulated padding takes, where a policy is evaluated exactly.
const PADDING_SHARE: f64 = 1e-5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    /// The brackets of the heads are nearer to the policy's.
    Nearer,
    /// They are the policy's, with the padding.
    Exact,
    /// They are the part's own, and narrow enough.
    Proved,
    /// The policy takes so long that even the least padding would swamp its values.
    Endless,
}

pub(super) struct Evaluation<'p> {
    part: &'p Part,
    factors: Option<Censoring>,
    /// Whether the chains have been cheap to factor without a search for the best order.
    is_thin: bool,
    policies: usize,
    max_iterations: usize,
    /// The nanoseconds that BiCGSTAB has taken, and those after which elimination is next weighed.
    spent: f64,
    due: f64,
    has_fallen_short: bool,
}

impl<'p> Evaluation<'p> {
    pub fn new(part: &'p Part) -> Self {
        let (max_iterations, has_fallen_short) = (ITERATIONS[0], false);
        let (factors, policies, spent, due) = Default::default();
        Self {
            part,
            factors,
            is_thin: true,
            policies,
            max_iterations,
            spent,
            due,
            has_fallen_short,
        }
    }

    /// Whether policies are evaluated by elimination, which needs no guess at their values.
    pub fn is_exact(&self) -> bool {
        self.factors.is_some()
    }

    /// Makes the policy sure to end, and evaluates it at the `heads`. It may lower the `padding` to suit
    /// the `width`.
    pub fn run(
        &mut self,
        Answer { values, policy }: &mut Answer,
        heads: &[bool],
        padding: &mut f64,
        width: f64,
        has_switched: bool,
    ) -> Result<Outcome, Error> {
        let mut skeleton = self.part.skeleton(policy, heads, values);
        if skeleton.is_none() && self.part.make_ending(policy)? {
            skeleton = self.part.skeleton(policy, heads, values);
        }
        let Some(skeleton) = skeleton else { return Ok(Outcome::Endless) };
        let states = || skeleton.states.iter().map(|&state| state as usize);
        let mut kept =
            Kept { skeleton: &skeleton, values: states().map(|state| values[state]).collect() };
        self.factor(&skeleton.chain)?;
        let outcome = match &self.factors {
            Some(factors) => {
                kept.eliminate(factors, self.part.pairs() > heads.len(), padding, width)?
            }
            None => {
                self.iterate(&mut kept, *padding, width, has_switched).map(|()| Outcome::Nearer)?
            }
        };
        states().zip(kept.values).for_each(|(state, value)| values[state] = value);
        let padding =
            if matches!(outcome, Outcome::Proved | Outcome::Endless) { 0.0 } else { *padding };
        for state in skeleton.others.iter().map(|&state| state as usize) {
            let value = self.part.value(policy[state] as usize, values);
            values[state] = value.widened(f64::from(heads[state]) * padding * value.scale());
        }
        Ok(outcome)
    }

    /// Factors the chain if that is cheap, or has come to be the cheaper way.
    fn factor(&mut self, chain: &Csr) -> Result<(), Error> {
        let (items, root) = ((chain.order() + chain.columns.len()) as f64, Some(chain.order() - 1));
        self.policies += 1;
        let is_due = self.has_fallen_short || self.policies.is_multiple_of(REVIEW);
        let most = (CHEAP[0] * items + CHEAP[1]).max(4.0 * self.spent);
        self.factors = match self.factors.take() {
            Some(earlier) if earlier.places().len() == chain.order() => {
                earlier.again(chain, 4.0 * most)?
            }
            None if is_due && self.spent >= self.due => {
                (self.due, self.is_thin) = (4.0 * self.spent, false);
                Censoring::new(chain, root, most)?
            }
            Some(_) if !self.is_thin => Censoring::new(chain, root, 4.0 * most)?,
            _ if self.is_thin => Censoring::along_the_flow(chain, most)?,
            _ => None,
        };
        let was_thin = std::mem::replace(&mut self.is_thin, false);
        if was_thin && self.factors.is_none() && SMALL_SHARE * items <= self.part.entries() as f64 {
            self.factors = Censoring::new(chain, root, 4.0 * most)?;
        } else {
            self.is_thin = was_thin && self.factors.is_some();
        }
        Ok(())
    }

    /// Solves for the upper bounds, and shifts the sizes and lower bounds with them. Those two get
    /// their own solves only once the policy has settled.
    fn iterate(
        &mut self,
        kept: &mut Kept,
        padding: f64,
        width: f64,
        has_switched: bool,
    ) -> Result<(), Error> {
        let (chain, reduction) = (&kept.skeleton.chain, REDUCTIONS[usize::from(!has_switched)]);
        let scales: Vec<f64> = kept.values.iter().map(|value| value.scale()).collect();
        let (mut matrix, mut factors) = (Csr::default(), Vec::with_capacity(scales.len()));
        for (state, scale) in scales.iter().enumerate() {
            let factor = (chain.row(state).map(|entry| entry.1).sum::<f64>() * scale).recip();
            let inside = chain.row(state).filter(|entry| entry.0 < scales.len());
            inside.for_each(|(next, p)| matrix.push(next, p * scales[next] * factor));
            matrix.end_row();
            factors.push(factor);
        }
        let mut steps = |kept: &Kept, lane: fn(Bracket) -> f64, goal: f64| {
            let residual =
                |(state, factor): (usize, &f64)| kept.residual(state, padding, lane) * factor;
            let steps = self.solve(
                &matrix,
                factors.iter().enumerate().map(residual).collect(),
                goal,
                reduction,
            )?;
            Ok::<Vec<f64>, Error>(
                steps.iter().zip(&scales).map(|(step, scale)| step * scale).collect(),
            )
        };
        for (step, value) in
            steps(kept, |v| v.high, 0.2 * padding)?.into_iter().zip(&mut kept.values)
        {
            let (high, low) = (value.high + step, value.low + step);
            let size = value.size + high.abs() - value.high.abs();
            *value = Bracket { low, high, size: size.max(high.abs()).max(low.abs()) };
        }
        if has_switched {
            return Ok(());
        }
        for (step, value) in
            steps(kept, |v| v.size, 0.02 * padding / width)?.into_iter().zip(&mut kept.values)
        {
            value.size = (value.size + step).max(value.high.abs()).max(value.low.abs());
        }
        for (step, value) in
            steps(kept, |v| v.low, 0.2 * padding)?.into_iter().zip(&mut kept.values)
        {
            value.low += step;
            value.size = value.size.max(value.low.abs());
        }
        Ok(())
    }

    /// Solves x = b + Mx, preconditioned by a sweep, until the residual is within `goal` or has fallen by
    /// the `reduction`.
    fn solve(
        &mut self,
        matrix: &Csr,
        mut b: Vec<f64>,
        goal: f64,
        reduction: f64,
    ) -> Result<Vec<f64>, Error> {
        let (size, mut swept) = (Span::of(&b).size(), vec![0.0; b.len()]);
        if size <= goal || !size.is_finite() {
            return Ok(swept);
        }
        (0..b.len()).for_each(|state| swept[state] = b[state] + matrix.dot(state, &swept));
        let apply = |x: &[f64], image: &mut [f64]| {
            b.copy_from_slice(x);
            for (state, image) in image.iter_mut().enumerate() {
                b[state] = matrix.dot(state, &b);
                *image = x[state] - b[state];
            }
            progress::report("evaluating a policy", self.policies, None)
        };
        let reduction = reduction.max(0.25 * goal / Span::of(&swept).size()).min(REDUCTIONS[0]);
        let goal = Goal { reduction, max_iterations: self.max_iterations };
        let found = krylov::solve(apply, |_| {}, &swept, goal)?;
        self.spent +=
            ITERATION_COST * (found.iterations * (3 * b.len() + matrix.columns.len())) as f64;
        if found.reduction > reduction {
            self.has_fallen_short = true;
            self.max_iterations = (2 * self.max_iterations).min(ITERATIONS[1]);
        }
        Ok(if Span::of(&found.x).size().is_finite() { found.x } else { vec![0.0; b.len()] })
    }
}

/// The brackets of a skeleton's states.
struct Kept<'k> {
    skeleton: &'k Skeleton,
    values: Vec<Bracket>,
}

impl Kept<'_> {
    /// The share of its size by which a sweep widens a state's bracket.
    fn widening(&self, state: usize, padding: f64) -> f64 {
        self.skeleton.legs[state].rounding + self.skeleton.legs[state].heads * padding
    }

    /// How far a backup under the policy moves one of a bracket's three numbers.
    fn residual(&self, state: usize, padding: f64, lane: fn(Bracket) -> f64) -> f64 {
        let (own, payoff) = (self.values[state], self.skeleton.legs[state].payoff);
        let earned = lane(payoff.widened(self.widening(state, padding) * own.scale()));
        let rise =
            |next: usize| self.values.get(next).map_or(0.0, |&value| lane(value)) - lane(own);
        self.skeleton.chain.row(state).fold(earned, |sum, (next, p)| sum + p * rise(next))
    }

    fn eliminate(
        &mut self,
        factors: &Censoring,
        has_choices: bool,
        padding: &mut f64,
        width: f64,
    ) -> Result<Outcome, Error> {
        let legs = &self.skeleton.legs;
        let totals = factors.totals(|state| {
            let Bracket { low, high, size } = legs[state].payoff;
            [low, high, size]
        });
        if !totals.iter().all(|total| total[2].is_finite()) {
            return if has_choices { Ok(Outcome::Nearer) } else { Err(Error::Overflow) };
        }
        self.values =
            totals.into_iter().map(|[low, high, size]| Bracket { low, high, size }).collect();
        if !has_choices {
            let rows: f64 = legs.iter().map(|leg| 2.0 * leg.rounding).sum();
            let error = (factors.rounding() + rows).exp_m1();
            if 2.0 * error <= width {
                self.values.iter_mut().for_each(|value| *value = value.rounded(error));
                return Ok(Outcome::Proved);
            }
        }

        // The totals of the least padding, and of the rounding errors.
        let margins = factors.totals(|state| {
            [LEAST_PADDING * legs[state].heads, legs[state].rounding]
                .map(|share| share * self.values[state].scale())
        });
        let shares =
            margins.iter().zip(&self.values).map(|(margin, value)| margin[0] / value.scale());
        let distortion = shares.fold(0.0, f64::max);
        *padding =
            (LEAST_PADDING * PADDING_SHARE * width / distortion).clamp(LEAST_PADDING, *padding);
        if distortion > MOST_DISTORTION {
            return Ok(Outcome::Endless);
        }
        for (value, [least, rounding]) in self.values.iter_mut().zip(margins) {
            *value = value.widened(least * (*padding / LEAST_PADDING) + rounding);
        }
        Ok(Outcome::Exact)
    }
}
