//! Policy iteration whose accuracy does not depend on how long a policy takes to terminate.
//!
//! Where a policy can take astronomically long, as on FrozenLake, neighbouring values agree to
//! dozens of digits, and the later digits decide the policy. So values are [`Wide`], and each pair
//! is judged on its own scale: its advantage r + Σ p (v(next) − v(here)), over the sum of those
//! terms' sizes.
//!
//! If no such ratio exceeds η, v bounds the values of a model whose probabilities differ from the
//! true ones by the factors 1 ± η. By the Markov chain tree theorem, each policy's visits to a state
//! are a ratio of two sums of products of at most n probabilities, so they differ by about 2nη at
//! most. Raising every reward by that share of its size makes v a true ceiling, and lowering it
//! makes the policy's own values a floor.

use core_linalg::progress;

use super::bracket::{Answer, Bracket};
use super::part::{Pair, Part};
use super::structure::Target;
use super::wide::Wide;
use crate::Error;
use crate::span::Span;
use crate::sparse::{Censoring, Csr};

/// The largest value is about 2 to this power.
const TOP: i32 = 990;

/// The nanoseconds that one factorisation may take.
const AFFORDABLE: f64 = 3e10;

/// The most policies, in addition to one for each state. Rounding could otherwise make policy
/// iteration cycle.
const MOST_POLICIES: usize = 2000;

/// Improves on `policy`, and counts each policy in `sweeps`. Gives `None` if the part is too large,
/// or needs more precision still.
pub(super) fn solve(
    part: &Part,
    mut policy: Vec<u32>,
    sweeps: &mut usize,
    max_sweeps: usize,
) -> Result<Option<Answer>, Error> {
    let states = part.states();
    // An advantage of twice its pair's rounding counts as none, so η is three times that rounding.
    let rounding =
        |state| part.choices(state).fold(0.0, |most, pair| part.pair(pair).rounding.max(most));
    let perturbed =
        Perturbed { part, share: (6.3 * (0..states).map(rounding).sum::<f64>()).exp_m1() };
    let (limit, mut factors) =
        (max_sweeps.min(*sweeps + MOST_POLICIES + states), None::<Censoring>);
    part.make_ending(&mut policy)?;
    while *sweeps < limit {
        progress::report("solving", *sweeps, None)?;
        *sweeps += 1;
        let chain = part.chain(&policy);
        let found = match factors {
            Some(earlier) => earlier.again(&chain, AFFORDABLE)?,
            None => Censoring::new(&chain, Some(states), AFFORDABLE)?,
        };
        let Some(found) = found else { break };
        let Some(values) = perturbed.evaluate(&found, &chain, &policy)? else { break };
        if !perturbed.improve(&values, &mut policy)? {
            return Ok(Some(Answer {
                values: perturbed.brackets(&found, &values, &policy),
                policy,
            }));
        }
        if part.make_ending(&mut policy)? {
            break;
        }
        factors = Some(found);
    }
    Ok(None)
}

/// A value for each state and for the exits, in units of `size` / 2^[`TOP`].
struct Values {
    counts: Vec<Wide>,
    /// A power of two.
    size: f64,
}

impl Values {
    fn in_units(&self, payoff: f64) -> f64 {
        (payoff / self.size * 2f64.powi(TOP)).clamp(-1e307, 1e307)
    }
}

/// The part with its rewards raised by a `share` of their size.
struct Perturbed<'p> {
    part: &'p Part,
    share: f64,
}

impl Perturbed<'_> {
    fn reward(&self, pair: u32) -> f64 {
        self.part.pair(pair as usize).payoff.rounded(self.share).high
    }

    /// A pair's advantage, and the threshold below which it counts as zero.
    fn advantage(&self, values: &Values, state: usize, pair: u32) -> (f64, f64) {
        let (reward, here) = (values.in_units(self.reward(pair)), &values.counts[state]);
        let Pair { exit, rounding, .. } = *self.part.pair(pair as usize);
        let steps = self.part.row(pair as usize).entries().chain([(self.part.states(), exit)]);
        let terms =
            steps.filter(|step| step.1 > 0.0).map(|(next, p)| p * values.counts[next].above(here));
        let (sum, size) =
            terms.fold((reward, reward.abs()), |(a, b), term| (a + term, b + term.abs()));
        (sum, 2.0 * rounding * size)
    }

    /// Switches to the best pair wherever it has an advantage. Says whether any had.
    fn improve(&self, values: &Values, policy: &mut [u32]) -> Result<bool, Error> {
        let (part, mut switched) = (self.part, vec![]);
        let mut is_harmless = vec![false; part.pairs()];
        for (state, choice) in policy.iter_mut().enumerate() {
            crate::report_now_and_then("improving the policy", state, part.states())?;
            let (held, mut best) = (*choice as usize, 0.0);
            for pair in part.choices(state) {
                let (gain, none) = self.advantage(values, state, pair as u32);
                is_harmless[pair] = pair == held || (gain == 0.0 && none == 0.0);
                if gain > none && gain * part.pair(pair).scale > best {
                    (*choice, best) = (pair as u32, gain * part.pair(pair).scale);
                }
            }
            switched.extend((best > 0.0).then_some(state as u32));
        }
        // Where values are equal, an improvement would otherwise propagate by one state for each
        // policy.
        part.attract(
            Target { states: &switched, or_exit: false },
            |pair| is_harmless[pair],
            policy,
        );
        Ok(!switched.is_empty())
    }

    /// Values under which no pair of `policy` has an advantage of either sign.
    fn evaluate(
        &self,
        factors: &Censoring,
        chain: &Csr,
        policy: &[u32],
    ) -> Result<Option<Values>, Error> {
        let totals = factors.totals(|state| [self.reward(policy[state]).abs()]);
        let size =
            Span::of(totals.as_flattened()).size().max(f64::MIN_POSITIVE).log2().ceil().exp2();
        if !size.is_finite() {
            return Ok(None);
        }
        // Each correction for the exact residual gains some 45 bits.
        let mut values = Values { counts: vec![Wide::default(); chain.order()], size };
        for round in 0..TOP / 35 {
            progress::report("evaluating a policy", round as usize, None)?;
            let constants = factors.reduced(|state| {
                let rise =
                    |(next, p): (usize, f64)| (values.counts[next] - values.counts[state]).times(p);
                let reward = Wide::new(values.in_units(self.reward(policy[state])));
                [chain.row(state).map(rise).fold(reward, |a, b| a + b).to_f64()]
            });
            let Some(largest) = correct(factors, constants.as_flattened(), &mut values.counts)
            else {
                break;
            };
            // Rounding off the bits that are not yet accurate makes equal values exactly equal.
            let bits = (largest.max(1.0).log2() as u32).saturating_sub(22);
            let counts = values.counts.iter().map(|count| count.rounded(bits)).collect();
            let rounded = Values { counts, size };
            let balances = |(state, &pair): (usize, &u32)| {
                let (gain, none) = self.advantage(&rounded, state, pair);
                gain.abs() <= none
            };
            if policy.iter().enumerate().all(balances) {
                return Ok(Some(rounded));
            }
        }
        Ok(None)
    }

    /// The values are the upper bounds. The lower bounds are less by the total of the rewards'
    /// widths.
    fn brackets(&self, factors: &Censoring, values: &Values, policy: &[u32]) -> Vec<Bracket> {
        let payoff =
            |state: usize| self.part.pair(policy[state] as usize).payoff.rounded(self.share);
        let totals =
            factors.totals(|state| [payoff(state).high - payoff(state).low, payoff(state).size]);
        let error = factors.rounding();
        let bracket = |state: usize| {
            let high = values.counts[state].to_f64() * 0.5f64.powi(TOP) * values.size;
            let [gap, size] = totals[state];
            let low = high - gap * (error + 2.0 * self.share).exp();
            Bracket { low, high, size }.rounded(4.0 * f64::EPSILON)
        };
        (0..policy.len()).map(bracket).collect()
    }
}

/// Adds the solution of the factored equations to `values`, and returns its size unless it would
/// overflow.
///
/// Each unknown is found as its distance from the one that it mostly leads to, so its error is in
/// proportion to that distance.
fn correct(factors: &Censoring, constants: &[f64], values: &mut [Wide]) -> Option<f64> {
    let (mut steps, mut largest) = (vec![Wide::default(); values.len()], 0.0f64);
    for (place, terms) in factors.equations() {
        let anchor = steps[terms.clone().max_by(|a, b| a.1.total_cmp(&b.1))?.0];
        let rise =
            terms.fold(constants[place], |rise, (later, w)| rise + w * steps[later].above(&anchor));
        steps[place] = anchor + Wide::new((rise.abs() < 2f64.powi(TOP + 4)).then_some(rise)?);
        largest = largest.max(steps[place].to_f64().abs());
    }
    for (value, &place) in values.iter_mut().zip(factors.places()) {
        *value = *value + steps[place as usize];
    }
    Some(largest)
}
