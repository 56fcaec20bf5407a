//! The chain under a randomised policy.

use core_linalg::check;

use super::{Chain, SUM_TOLERANCE, checked_chances};
use crate::sparse::Csr;
use crate::{Error, Model};

impl Model<'_> {
    /// The chain under a policy that chooses the action of each row with the given probability.
    pub fn randomized_chain(&self, probabilities: &[f64]) -> Result<Chain, Error> {
        let model = self.listed()?;
        model.mixture(&model.chances(probabilities)?)
    }

    /// Each pair's chance, given one for each row.
    pub(crate) fn chances(&self, probabilities: &[f64]) -> Result<Vec<f64>, Error> {
        let pairs = self.pairs();
        check::length("probabilities", probabilities.len(), self.rows())?;
        check::finite_slice("probabilities", probabilities)?;
        let mut chances: Vec<f64> =
            (0..pairs.len()).map(|pair| probabilities[pairs.origin(pair)]).collect();
        for state in (0..self.states()).filter(|&state| !pairs.is_terminal(state)) {
            let own = &mut chances[pairs.of(state)];
            let sum: f64 = own.iter().sum();
            if (sum - 1.0).abs() > SUM_TOLERANCE || own.iter().any(|&chance| chance < 0.0) {
                checked_chances(
                    &format!("the probabilities of state {state}'s allowed actions"),
                    own,
                )?;
            }
            own.iter_mut().for_each(|chance| *chance /= sum);
        }
        Ok(chances)
    }

    /// The chain under a policy with these `chances` of the pairs.
    pub(crate) fn mixture(&self, chances: &[f64]) -> Result<Chain, Error> {
        let (pairs, states, mut reader) = (self.pairs(), self.states(), self.reader());
        let (mut matrix, mut payoffs) = (Csr::default(), vec![0.0; states]);
        // Where each next state was last listed.
        let mut places = vec![usize::MAX; states];
        for (state, payoff) in payoffs.iter_mut().enumerate() {
            crate::report_now_and_then("making the chain", state, states)?;
            let start = matrix.columns.len();
            if state % 64 == 0 {
                check::memory("the chain", 36.0 * start as f64)?;
                check::range(
                    "the chain's number of transitions",
                    start as f64,
                    start <= 1 << 28,
                    "at most 2^28",
                )?;
            }
            for pair in pairs.of(state).filter(|&pair| chances[pair] > 0.0) {
                let row = reader.row(state, pair);
                let weight = chances[pair] / row.mass();
                *payoff += chances[pair] * pairs.objective.orient(pairs.rewards[pair]);
                for (next, p) in
                    row.entries().map(|(next, p)| (next, weight * p)).filter(|step| step.1 > 0.0)
                {
                    if (start..matrix.columns.len()).contains(&places[next]) {
                        matrix.weights[places[next]] += p;
                    } else {
                        places[next] = matrix.columns.len();
                        matrix.push(next, p);
                    }
                }
            }
            matrix.end_row();
        }
        Ok(Chain { matrix, payoffs, objective: pairs.objective })
    }
}
