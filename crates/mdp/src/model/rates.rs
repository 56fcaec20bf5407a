//! Turns rates of jumping into chances for each tick of a Poisson clock.

use core_linalg::check;

use super::{Builder, Model, Payoffs, Row, Transitions};
use crate::{Error, PairFault};

/// How far a generator's diagonal may be from minus the sum of its row, as single precision may leave it.
const IMBALANCE: f64 = 1e-5;

impl Model<'static> {
    /// The model from tick to tick, and the rate of ticks. That is a power of two, so it rounds nothing.
    pub(crate) fn uniformized(
        rates: &Transitions,
        states: &[usize],
        actions: &[usize],
        payoffs: Payoffs,
        terminal: &[usize],
    ) -> Result<(Self, f64), Error> {
        rates.check_shape()?;
        check::length("states", states.len(), rates.rows())?;
        check::length("actions", actions.len(), rates.rows())?;
        let (objective, payoffs) = (payoffs.objective, payoffs.listed(rates.rows())?);
        let mut ends = terminal.to_vec();
        ends.sort_unstable();
        let is_used =
            |row: usize| payoffs[row].is_finite() && ends.binary_search(&states[row]).is_err();
        let mut totals = vec![0.0; rates.rows()];
        for row in (0..rates.rows()).filter(|&row| is_used(row)) {
            crate::report_now_and_then("checking the rates", row, rates.rows())?;
            let blame = |fault| Error::Pair { state: states[row], action: actions[row], fault };
            totals[row] = leaving(rates.row(row), states[row]).map_err(blame)?;
        }
        let rate = Some(totals.iter().copied().fold(0.0, f64::max)).filter(|&most| most > 0.0);
        let rate = rate.unwrap_or(1.0).log2().floor().exp2() * 2.0;
        check::range(
            "the greatest sum of rates",
            rate,
            (1e-200..1e200).contains(&rate),
            "from 1e-200 to 1e200",
        )?;

        let mut builder = Builder::new(rates.states, objective);
        terminal.iter().for_each(|&state| _ = builder.terminal(state));
        for (row, &state) in states.iter().enumerate() {
            let jumps = rates
                .row(row)
                .entries()
                .filter(|&(next, q)| next != state && q > 0.0 && totals[row] > 0.0);
            let steps =
                jumps.map(|(next, q)| (next, q / rate)).chain([(state, 1.0 - totals[row] / rate)]);
            let payoff = payoffs[row] / rate;
            if payoff.is_finite() != payoffs[row].is_finite() {
                return Err(Error::Overflow);
            }
            builder.pair(state, actions[row], payoff, steps);
        }
        Ok((builder.build()?, rate))
    }
}

/// The rate at which a row leaves `state`.
fn leaving(row: Row, state: usize) -> Result<f64, PairFault> {
    let (mut total, mut diagonal) = (0.0, 0.0);
    for (next, value) in row.entries() {
        if !value.is_finite() || (value < 0.0 && next != state) {
            return Err(PairFault::Rate { next, value });
        }
        *if next == state { &mut diagonal } else { &mut total } += value;
    }
    let is_balanced = diagonal >= 0.0 || (total + diagonal).abs() <= IMBALANCE * total;
    if is_balanced { Ok(total) } else { Err(PairFault::Diagonal { diagonal, total }) }
}
