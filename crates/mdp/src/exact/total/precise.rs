//! Policy iteration whose accuracy does not depend on how long a policy takes to terminate.
//!
//! Where a policy can dawdle, as on a slippery lake, neighbouring values agree to dozens of digits,
//! and the rest still decides where it ends. So values are [`Wide`], and each pair is judged on its
//! own scale: its advantage r + Σ p (v(next) − v(here)), over the sum of those terms' sizes.
//!
//! If no such ratio exceeds η, v bounds the values of a model whose probabilities differ from the
//! true ones by the factors 1 ± η. By the Markov chain tree theorem, each policy's visits to a state
//! are a ratio of two sums of products of at most n probabilities, so they differ by about 2nη at
//! most. Raising every reward by that share of its size makes v a true ceiling, and lowering it
//! makes the policy's own values a floor.

use core_linalg::progress;

use super::wide::Wide;
use super::{attract, terminates, terminating};
use crate::exact::{Solution, Solver};
use crate::model::{NO_PAIR, Row};
use crate::sparse::{Censoring, Csr};
use crate::{Error, Model};

/// The largest value is about 2 to this power.
const TOP: i32 = 990;

/// The nanoseconds that one factorisation may take.
const AFFORDABLE: f64 = 3e9;

/// Rounding could keep policy iteration from ending. It seldom needs a tenth of this.
const MOST_POLICIES: usize = 2000;

/// Improves on `policy`. Gives `None` if the model is too large, or too delicate even for this.
pub(super) fn solve(
    solver: &Solver,
    model: &Model,
    mut policy: Vec<u32>,
    mut sweeps: usize,
) -> Result<Option<Solution>, Error> {
    let roundings = (model.index.longest_row + 4) as f64 * f64::EPSILON;
    let (slack, eta) = (2.0 * roundings, 3.0 * roundings);
    let share = (2.1 * (model.states() + 1) as f64 * eta).exp_m1();
    if share >= solver.tolerance.min(1e-3) || !model.policies_fit() {
        return Ok(None);
    }
    let ending = terminating(model, &policy)?.into_iter().map(|state| state as usize);
    attract(model, ending, |_| true, &mut policy)?;

    let raised = Judge { model, slack, share, side: 1.0 };
    let limit = solver.max_sweeps.min(sweeps + MOST_POLICIES);
    let ceiling = loop {
        progress::report("solving", sweeps, None)?;
        if sweeps >= limit {
            return Ok(None);
        }
        sweeps += 1;
        let Some(values) = raised.evaluate(&policy)? else { return Ok(None) };
        if !raised.improve(&values, &mut policy)? {
            break values;
        }
        if !terminates(model, &policy)? {
            return Ok(None);
        }
    };
    let Some(floor) = (Judge { side: -1.0, ..raised }).evaluate(&policy)? else { return Ok(None) };
    let solution = Solution::between(model, &floor.to_f64(), &ceiling.to_f64(), &policy, sweeps);
    Ok(solution.meets(solver.tolerance).then_some(solution))
}

/// A value for each state, in units of `size` / 2^[`TOP`].
struct Values {
    counts: Vec<Wide>,
    /// A power of two.
    size: f64,
}

impl Values {
    fn in_units(&self, payoff: f64) -> f64 {
        (payoff / self.size * 2f64.powi(TOP)).clamp(-1e307, 1e307)
    }

    fn to_f64(&self) -> Vec<f64> {
        self.counts.iter().map(|count| count.to_f64() * 0.5f64.powi(TOP) * self.size).collect()
    }
}

/// The model with its rewards raised or lowered.
#[derive(Clone, Copy)]
struct Judge<'m> {
    model: &'m Model<'m>,
    /// The share of its own scale below which an advantage counts as none.
    slack: f64,
    /// The share of its size by which each reward moves, and the sign of the move.
    share: f64,
    side: f64,
}

impl Judge<'_> {
    /// A pair's moved reward, times the sum of its `row`.
    fn reward(&self, pair: usize, row: Row) -> f64 {
        let (reward, error) = (self.model.pairs().rewards[pair], self.model.index.payoff_error);
        let doubt = (self.share + error.relative) * reward.abs() + 2.0 * error.absolute;
        (reward + self.side * doubt) * row.mass()
    }

    /// A pair's advantage, and the most that counts as none.
    fn advantage(&self, values: &Values, state: usize, pair: usize, row: Row) -> (f64, f64) {
        let (reward, here) = (values.in_units(self.reward(pair, row)), &values.counts[state]);
        let terms = row.entries().map(|(next, p)| p * values.counts[next].above(here));
        let (sum, size) =
            terms.fold((reward, reward.abs()), |(a, b), term| (a + term, b + term.abs()));
        (sum, self.slack * size)
    }

    /// Switches to the best pair wherever it has an advantage. Says whether any had.
    fn improve(&self, values: &Values, policy: &mut [u32]) -> Result<bool, Error> {
        let (pairs, mut reader) = (self.model.pairs(), self.model.reader());
        let (mut is_harmless, mut switched) = (vec![false; pairs.len()], vec![]);
        for (state, choice) in policy.iter_mut().enumerate() {
            crate::report_now_and_then("improving the policy", state, pairs.states())?;
            let (held, mut best) = (*choice as usize, 0.0);
            for pair in pairs.of(state) {
                let (gain, none) = self.advantage(values, state, pair, reader.row(state, pair));
                is_harmless[pair] = pair == held || (gain == 0.0 && none == 0.0);
                if gain > none.max(best) {
                    (*choice, best) = (pair as u32, gain);
                }
            }
            switched.extend((best > 0.0).then_some(state));
        }
        // Across level values, news of a gain would otherwise travel one state for each policy.
        attract(self.model, switched.iter().copied(), |pair| is_harmless[pair], policy)?;
        Ok(!switched.is_empty())
    }

    /// Values under which no pair of `policy` has an advantage of either sign.
    fn evaluate(&self, policy: &[u32]) -> Result<Option<Values>, Error> {
        let (states, (matrix, rewards)) = (policy.len(), self.chain(policy));
        let sizes: Vec<f64> = rewards.iter().map(|reward| reward.abs()).collect();
        let Some(mut factors) = Censoring::new(&matrix, Some(states), &sizes, AFFORDABLE)? else {
            return Ok(None);
        };
        let mut totals = vec![0.0; states + 1];
        for (place, constant, terms) in factors.equations() {
            totals[place] = terms.fold(constant, |total, (later, w)| total + w * totals[later]);
        }
        let size =
            crate::span::Span::of(&totals).size().max(f64::MIN_POSITIVE).log2().ceil().exp2();
        if !size.is_finite() {
            return Ok(None);
        }

        // Each correction for the exact residual gains some 45 bits.
        let mut values = Values { counts: vec![Wide::default(); states + 1], size };
        for round in 0..TOP / 35 {
            let residual = |(state, &reward): (usize, &f64)| {
                let rise =
                    |(next, p): (usize, f64)| (values.counts[next] - values.counts[state]).times(p);
                matrix
                    .row(state)
                    .map(rise)
                    .fold(Wide::new(values.in_units(reward)), |a, b| a + b)
                    .to_f64()
            };
            progress::report("evaluating a policy", round as usize, None)?;
            factors.reduce(&rewards.iter().enumerate().map(residual).collect::<Vec<f64>>())?;
            let Some(largest) = correct(&factors, &mut values.counts) else { break };
            // Rounding off what is still in doubt makes equal values exactly equal.
            let bits = (largest.max(1.0).log2() as u32).saturating_sub(22);
            let counts = values.counts[..states].iter().map(|count| count.rounded(bits)).collect();
            let rounded = Values { counts, size };
            if self.balances(&rounded, policy) {
                return Ok(Some(rounded));
            }
        }
        Ok(None)
    }

    fn balances(&self, values: &Values, policy: &[u32]) -> bool {
        let mut reader = self.model.reader();
        policy.iter().enumerate().filter(|(_, pair)| **pair != NO_PAIR).all(|(state, &pair)| {
            let row = reader.row(state, pair as usize);
            let (gain, none) = self.advantage(values, state, pair as usize, row);
            gain.abs() <= none
        })
    }

    /// The policy's moves and rewards, with one more state that stands for all the terminal ones.
    fn chain(&self, policy: &[u32]) -> (Csr, Vec<f64>) {
        let (pairs, mut reader, end) = (self.model.pairs(), self.model.reader(), policy.len());
        let (mut matrix, mut rewards) = (Csr::default(), vec![0.0; end + 1]);
        for (state, &pair) in policy.iter().enumerate() {
            if pair == NO_PAIR {
                matrix.push(end, 1.0);
            } else {
                let row = reader.row(state, pair as usize);
                for (next, p) in row.entries().filter(|&(next, p)| p > 0.0 && next != state) {
                    matrix.push(if pairs.is_terminal(next) { end } else { next }, p);
                }
                rewards[state] = self.reward(pair as usize, row);
            }
            matrix.end_row();
        }
        matrix.end_row();
        (matrix, rewards)
    }
}

/// Adds the solution of the factored equations to `values`, and returns its size if that is sane.
///
/// Each unknown is found as its distance from the one that it mostly leads to, so its error is in
/// proportion to that distance.
fn correct(factors: &Censoring, values: &mut [Wide]) -> Option<f64> {
    let (mut steps, mut largest) = (vec![Wide::default(); values.len()], 0.0f64);
    for (place, constant, terms) in factors.equations() {
        let anchor = steps[terms.clone().max_by(|a, b| a.1.total_cmp(&b.1))?.0];
        let rise = terms.fold(constant, |rise, (later, w)| rise + w * steps[later].above(&anchor));
        steps[place] = anchor + Wide::new((rise.abs() < 2f64.powi(TOP + 4)).then_some(rise)?);
        largest = largest.max(steps[place].to_f64().abs());
    }
    for (value, &place) in values.iter_mut().zip(factors.places()) {
        *value = *value + steps[place as usize];
    }
    Some(largest)
}
