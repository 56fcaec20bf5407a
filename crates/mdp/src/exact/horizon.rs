//! Problems with a fixed number of periods, by backward induction.

use core_linalg::{check, progress};

use super::Operator;
use super::elimination::Elimination;
use crate::{Error, Model};

/// While action elimination leaves over a third of the pairs to be read, it is tried only in this
/// many periods out of [`RETRY_PERIODS`].
const TRIED_PERIODS: usize = 3;

/// See [`TRIED_PERIODS`].
const RETRY_PERIODS: usize = 12;

/// The solution of a finite-horizon problem.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HorizonSolution {
    /// For each period and then for the end, the value of each state: `values[t * states + s]`.
    pub values: Vec<f64>,
    /// For each period, the action in each state: `policy[t * states + s]`.
    pub policy: Vec<usize>,
    /// No value is further than this from the true one. It is all rounding.
    pub error_bound: f64,
}

impl Model<'_> {
    /// Solves `periods` periods, after which the process stops with `final_values`, or with zero.
    /// The discount may be above 1.
    pub fn solve_horizon(
        &self,
        periods: usize,
        discount: f64,
        final_values: Option<&[f64]>,
    ) -> Result<HorizonSolution, Error> {
        self.share().together(|| {
            let length = Self::horizon_length(self.states(), periods)?;
            let (mut values, mut policy) = (vec![0.0; length + self.states()], vec![0; length]);
            let error_bound =
                self.solve_horizon_into(periods, discount, final_values, &mut values, &mut policy)?;
            Ok(HorizonSolution { values, policy, error_bound })
        })
    }

    /// The length of [`HorizonSolution::policy`], if the solution fits in memory.
    #[doc(hidden)]
    pub fn horizon_length(states: usize, periods: usize) -> Result<usize, Error> {
        check::memory("periods", 16.0 * (periods as f64 + 1.0) * states as f64)?;
        Ok(periods * states)
    }

    /// As [`Model::solve_horizon`], into tables of zeros, for bindings, which call it inside
    /// [`Ranks::together`](crate::ranks::Ranks::together). Returns the error bound.
    #[doc(hidden)]
    pub fn solve_horizon_into(
        &self,
        periods: usize,
        discount: f64,
        final_values: Option<&[f64]>,
        values: &mut [f64],
        policy: &mut [usize],
    ) -> Result<f64, Error> {
        check::non_negative("discount", discount)?;
        let (pairs, states) = (self.pairs(), self.states());
        self.share().agree("periods or discounts", || format!("{periods} {discount}").into())?;
        check::length("policy", policy.len(), periods * states)?;
        check::length("values", values.len(), (periods + 1) * states)?;
        if let Some(last) = final_values {
            values[periods * states..].copy_from_slice(&self.oriented("final_values", last)?);
        }
        let (mut choices, mut error_bound, mut error) = (self.first_policy(), 0.0, 0.0);
        let (mut elimination, mut futile) = (Elimination::default(), 0usize);
        for period in (0..periods).rev() {
            progress::report("solving", periods - 1 - period, Some(periods))?;
            let (now, later) = values[period * states..][..2 * states].split_at_mut(states);
            let model = self.in_period(period)?;
            let mut sweep = Operator::new(&model, discount).sweep_from(later);
            sweep.reads_all |= futile % RETRY_PERIODS >= TRIED_PERIODS;
            let evidence = elimination.run(sweep, now, &mut choices)?;
            futile = if 3 * evidence.tally.rivals > pairs.len() { futile + 1 } else { 0 };
            error = (discount * error + evidence.rounding) * (1.0 + 2.0 * f64::EPSILON);
            if !error.is_finite() {
                // A rank without a fault of its own returns `Ok`, so that all report the error of
                // one that has.
                let fault = model.find_fault(now);
                let is_faultless = self.share().all(fault.is_none());
                return fault.or(is_faultless.then_some(Error::Overflow)).map_or(Ok(error), Err);
            }
            error_bound = error.max(error_bound);
            pairs.objective.orient_in_place(later);
            self.write_labels(&choices, &mut policy[period * states..][..states]);
        }
        pairs.objective.orient_in_place(&mut values[..states]);
        Ok(error_bound)
    }
}
