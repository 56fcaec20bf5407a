//! The search for the best time at which to end.

use std::mem::{swap, take};

use core_linalg::check;

use super::{FAINTEST, ROUGHLY, Search, Work};
use crate::Error;
use crate::plan::path::{Guess, Plan, Start, Status};

/// The first guesses of a free end, as shares of its range, or of one unit of time if that is open.
const SHARES: [[f64; 4]; 2] = [[0.25, 0.6, 0.02, 0.95], [0.5, 100.0, 1e4, 1e-3]];
/// The most whole horizons that are compared for a free end.
const MOST_ENDS: f64 = 2000.0;

impl Search<'_> {
    /// A free end in continuous time, whose first guess may be far too long or too short.
    pub(super) fn free(
        self,
        work: &mut Work,
        start: Start,
        ends: [f64; 2],
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let [low, high] = ends.map(|end| (end - start.time).max(0.0));
        let range = if high.is_finite() { high - low } else { 2.0 * low.max(1.0) };
        let longest = 0.1 * FAINTEST / self.compiled.problem().discount_rate().abs();
        let guessed = start.guess.and_then(|guess| Some(guess.times.last()? - start.time));
        let guessed = guessed.map(|span| span.max(low + 1e-6 * range).min(high - 1e-6 * range));
        let shares = if high.is_finite() { SHARES[0] } else { SHARES[1] };
        let spans = shares.map(|share| low + share * range);
        let mut other = take(&mut work.spares[2]);
        for (attempt, span) in [guessed.unwrap_or(spans[0])].into_iter().chain(spans).enumerate() {
            let (mut span, mut start, mut pinned) =
                (span.min(low + longest), start, take(&mut work.spares[4]));
            if attempt > 0 {
                // A path that is not yet feasible may shrink to nothing, where no step helps it.
                work.is_pinned = true;
                Self { tolerance: self.tolerance.max(ROUGHLY), ..self }.resolve(
                    work,
                    start,
                    span,
                    &mut pinned,
                )?;
                work.is_pinned = false;
                if pinned.is_solved() {
                    span = pinned.times[pinned.times.len() - 1] - start.time;
                    start.guess = Some(Guess { costates: &[], ..pinned.as_guess() });
                }
            }
            self.resolve(work, start, span, &mut other)?;
            work.spares[4] = pinned;
            let is_named = |plan: &Plan| matches!(plan.status, Status::Infeasible { .. });
            let is_nearer = is_named(&other) && (!is_named(plan) || other.breach < plan.breach);
            if attempt == 0 || other.is_solved() || is_nearer {
                swap(plan, &mut other);
            }
            if plan.is_solved() || work.iterations / SHARES[0].len() >= self.max_iterations {
                break;
            }
        }
        work.spares[2] = other;
        Ok(())
    }

    /// A free end in whole periods: the best of them all.
    pub(super) fn scan(
        self,
        work: &mut Work,
        start: Start,
        ends: [f64; 2],
        period: f64,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let [low, high] = ends.map(|end| (end - start.time) / period);
        let (low, high) = ((low - 1e-9).ceil().max(1.0), (high + 1e-9).floor());
        let requirement = "from 1 to 2000, since each is tried";
        let count = high - low + 1.0;
        check::range(
            "the number of ends in the horizon",
            count,
            (1.0..=MOST_ENDS).contains(&count),
            requirement,
        )?;
        let (mut other, sign) = (take(&mut work.spares[2]), self.compiled.problem().sign());
        for steps in low as usize..=high as usize {
            let guess =
                (steps > low as usize && plan.is_solved()).then(|| plan.as_guess()).or(start.guess);
            self.resolve(work, Start { guess, ..start }, steps as f64 * period, &mut other)?;
            let is_better =
                other.is_solved() && sign * (plan.cost - other.cost) > self.tolerance * plan.size;
            if steps == low as usize || !plan.is_solved() || is_better {
                swap(plan, &mut other);
            }
        }
        work.spares[2] = other;
        Ok(())
    }
}
