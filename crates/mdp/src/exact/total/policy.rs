//! A policy of a part: its chain, and whether that ends.

use super::part::Part;
use super::structure::Target;
use crate::sparse::Csr;
use crate::{Error, stationary};

/// The share of a cycle's absolute payoffs below which their sum cannot be told from zero.
const BALANCE: f64 = 1e-12;

impl Part {
    /// The policy's weights, with one more state that stands for the exits.
    pub fn chain(&self, policy: &[u32]) -> Csr {
        let mut chain = Csr::default();
        for pair in policy.iter().map(|&pair| pair as usize) {
            self.row(pair).entries().for_each(|(next, p)| chain.push(next, p));
            if self.pair(pair).exit > 0.0 {
                chain.push(policy.len(), self.pair(pair).exit);
            }
            chain.end_row();
        }
        chain.end_row();
        chain
    }

    /// Turns `policy` toward an exit where it would never end, and says whether it had to.
    /// Fails if it has a cycle that does not lose.
    pub fn make_ending(&self, policy: &mut [u32]) -> Result<bool, Error> {
        let owners = &self.backward().owners;
        let ending =
            self.leading_to(Target::EXIT, |pair| policy[owners[pair] as usize] == pair as u32);
        if ending.len() == policy.len() {
            return Ok(false);
        }
        if policy.iter().any(|&pair| self.pair(pair as usize).may_gain()) {
            self.check_cycles(policy)?;
        }
        self.attract(Target { states: &ending, or_exit: true }, |_| true, policy);
        Ok(true)
    }

    fn check_cycles(&self, policy: &[u32]) -> Result<(), Error> {
        let (mut chain, pair) =
            (self.chain(policy), |state: u32| self.pair(policy[state as usize] as usize));
        for (state, ends) in (0..policy.len() as u32).zip(chain.offsets.windows(2)) {
            let weights = &mut chain.weights[ends[0] as usize..ends[1] as usize];
            weights.iter_mut().for_each(|weight| *weight *= pair(state).scale);
        }
        let mut balanced = None;
        for class in chain.graph().closed_classes() {
            if class[0] as usize == policy.len()
                || !class.iter().any(|&state| pair(state).may_gain())
            {
                continue;
            }
            let (mut low, mut high) = (0.0, 0.0);
            for (&state, share) in class.iter().zip(stationary::of_closed(&chain, &class)?) {
                let payoff = pair(state).payoff.times(share * pair(state).scale).rounded(BALANCE);
                (low, high) = (low + payoff.low, high + payoff.high);
            }
            let state =
                class.iter().map(|&state| self.names[state as usize] as usize).min().unwrap_or(0);
            if low > 0.0 {
                return Err(Error::Unbounded { state });
            }
            balanced = balanced.or((high >= 0.0).then_some(state));
        }
        balanced.map_or(Ok(()), |state| Err(Error::BalancedCycle { state }))
    }
}
