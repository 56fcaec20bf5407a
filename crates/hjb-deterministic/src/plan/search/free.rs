//! The search for the best time at which to end.

use std::mem::{swap, take};

use core_linalg::check;

use super::{Search, Work};
use crate::Error;
use crate::plan::guess::STRETCH;
use crate::plan::path::{Plan, Start};
use crate::plan::status::Status;

/// The first guesses of a free end, past its earliest time. Each is the least of: a share of its
/// range; a multiple of the time in which a typical state crosses the region; and a multiple of the
/// discount's time constant, after which the end hardly affects the cost.
const GUESSES: [[f64; 3]; 4] =
    [[0.25, 10.0, 1.0], [0.6, 300.0, 5.0], [0.004, 0.1, 0.02], [0.95, 3e4, 20.0]];
/// After an end from which no path was found, the next is at least this many times as far.
const LONGER: f64 = 1.5;
/// The most solves in a row in which an end moves as far as it may.
const MOST_MOVES: usize = 12;
/// The most whole horizons that are compared for a free end.
const MOST_ENDS: f64 = 2000.0;
/// The crossing time is taken to be at least this share of the earliest end.
const CROSSING_SHARE: f64 = 0.1;
/// A guessed end keeps this share of the first guess's length away from its bounds.
const INSIDE: f64 = 1e-6;
/// An end that used this share of the stretch that one solve allows, in logarithms, may want more.
const AT_STRETCH: f64 = 0.8;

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
        let (problem, scales) = (self.compiled.problem(), self.compiled.problem().scales());
        let crossings =
            scales.states.iter().zip(&scales.speeds).map(|(scale, speed)| scale / speed);
        let crossings = crossings.filter(|time| time.is_normal());
        let lesser = |time: f64| crossings.clone().filter(|&other| other <= time).count();
        let medians =
            crossings.clone().filter(|&time| 2 * lesser(time) > crossings.clone().count());
        let crossing = medians.reduce(f64::min).unwrap_or(1.0).max(CROSSING_SHARE * low);
        let spans = GUESSES.map(|[share, crossings, time_constants]| {
            let longest =
                (crossings * crossing).min(time_constants / problem.discount_rate().abs());
            low + longest.min(share * (high - low))
        });
        let room = INSIDE * (spans[0] - low);
        let guessed = start.guess.and_then(|guess| Some(guess.times.last()? - start.time));
        let guessed = guessed.map(|span| span.max(low + room).min(high - room));
        let (mut other, mut has_path) = (take(&mut work.spares.horizon), false);
        for (attempt, span) in guessed.into_iter().chain(spans).enumerate() {
            let span = span.max((LONGER * work.shortest).min(work.shortest.midpoint(high)));
            self.open(work, start, span, &mut other)?;
            self.follow(work, start, span, &mut other)?;
            self.polish(work, start, &mut other)?;
            if other.is_solved() && work.shortest > 0.0 {
                has_path = true;
                self.release(work, start, &mut other)?;
            } else if other.is_infeasible() {
                // The breach need not fall steadily with the time, so the next try must end well
                // after this one.
                let failed = work.meshes[0].span().max(work.shortest);
                work.shortest = (LONGER * failed).min(failed.midpoint(high));
            }
            let is_nearer =
                other.is_infeasible() && (!plan.is_infeasible() || other.breach < plan.breach);
            if attempt == 0 || other.is_solved() || is_nearer {
                swap(plan, &mut other);
            }
            if matches!(plan.status, Status::Solved | Status::Unsettled)
                || work.iterations / GUESSES.len() >= self.max_iterations
            {
                break;
            }
        }
        if has_path && plan.is_infeasible() {
            plan.status = Status::Stalled;
        }
        work.spares.horizon = other;
        Ok(())
    }

    /// Plans again from `plan`, without the lower bound that earlier failures put on its end.
    fn release(self, work: &mut Work, start: Start, plan: &mut Plan) -> Result<(), Error> {
        let (mut late, span) = (take(&mut work.spares.route), work.meshes[0].span());
        swap(plan, &mut late);
        work.shortest = 0.0;
        self.attempt(work, Start { guess: Some(late.as_guess()), ..start }, plan)?;
        work.spares.route = late;
        self.follow(work, start, span, plan)?;
        self.polish(work, start, plan)
    }

    /// Plans again from `plan`, whose first guess lasted `span`, until its end stops moving far.
    pub(super) fn follow(
        self,
        work: &mut Work,
        start: Start,
        mut span: f64,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let mut before = take(&mut work.spares.mesh);
        for moves in 0.. {
            let change = work.meshes[0].span() / span;
            // An infeasible plan may only need more time than one solve can add.
            let needs_time = change > 1.0 && plan.is_infeasible();
            if !(plan.is_solved() || needs_time && moves < MOST_MOVES)
                || change.ln().abs() < AT_STRETCH * STRETCH.ln()
            {
                break;
            } else if moves == MOST_MOVES {
                // An end that keeps shrinking has converged to the start. One that keeps growing
                // has no optimum.
                plan.status = if change < 1.0 { Status::Solved } else { Status::Unsettled };
                break;
            }
            span = work.meshes[0].span();
            swap(plan, &mut before);
            self.attempt(work, Start { guess: Some(before.as_guess()), ..start }, plan)?;
        }
        work.spares.mesh = before;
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
        let (mut other, sign) = (take(&mut work.spares.horizon), self.compiled.problem().sign());
        for steps in low as usize..=high as usize {
            let guess =
                (steps > low as usize && plan.is_solved()).then(|| plan.as_guess()).or(start.guess);
            self.resolve(work, Start { guess, ..start }, steps as f64 * period, &mut other)?;
            if other.status == Status::Unbounded {
                swap(plan, &mut other);
                break;
            }
            // A cheaper path within the limits is kept even if its search did not converge.
            let is_feasible = |plan: &Plan| plan.is_solved() || plan.breach <= self.tolerance;
            let is_better =
                is_feasible(&other) && sign * (plan.cost - other.cost) > self.tolerance * plan.size;
            if steps == low as usize || !is_feasible(plan) || is_better {
                swap(plan, &mut other);
            }
        }
        work.spares.horizon = other;
        Ok(())
    }
}
