//! The search for the best time at which to end.

use std::mem::{swap, take};

use core_linalg::check;

use super::{Search, Work};
use crate::Error;
use crate::plan::guess::STRETCH;
use crate::plan::path::{Plan, Start};
use crate::plan::status::Status;

/// The first guesses of a free end. Each is the least of a share of its range, a multiple of the time
/// in which a typical state crosses the region, and a multiple of the discount's time, after which
/// all ends look alike.
const GUESSES: [[f64; 3]; 4] =
    [[0.25, 10.0, 1.0], [0.6, 300.0, 5.0], [0.004, 0.1, 0.02], [0.95, 3e4, 20.0]];
/// After an end from which no path was found, the next is at least this many times as far.
const LONGER: f64 = 1.5;
/// The most times that an end moves on, each as far as one solve lets it.
const MOST_MOVES: usize = 12;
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
        let (problem, scales) = (self.compiled.problem(), self.compiled.problem().scales());
        let crossings =
            scales.states.iter().zip(&scales.speeds).map(|(scale, speed)| scale / speed);
        let crossings = crossings.filter(|time| time.is_normal());
        let lesser = |time: f64| crossings.clone().filter(|&other| other <= time).count();
        let medians =
            crossings.clone().filter(|&time| 2 * lesser(time) > crossings.clone().count());
        let crossing = medians.reduce(f64::min).unwrap_or(1.0).max(0.1 * low);
        let spans = GUESSES.map(|[share, crossings, fadings]| {
            let longest = (crossings * crossing).min(fadings / problem.discount_rate().abs());
            low + longest.min(share * (high - low))
        });
        let room = 1e-6 * (spans[0] - low);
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
            } else if matches!(other.status, Status::Infeasible { .. }) {
                // The breach need not fall steadily with the time, so the next try keeps clear of this end.
                let failed = work.meshes[0].span().max(work.shortest);
                work.shortest = (LONGER * failed).min(failed.midpoint(high));
            }
            let is_named = |plan: &Plan| matches!(plan.status, Status::Infeasible { .. });
            let is_nearer = is_named(&other) && (!is_named(plan) || other.breach < plan.breach);
            if attempt == 0 || other.is_solved() || is_nearer {
                swap(plan, &mut other);
            }
            if matches!(plan.status, Status::Solved | Status::Unsettled)
                || work.iterations / GUESSES.len() >= self.max_iterations
            {
                break;
            }
        }
        if has_path && matches!(plan.status, Status::Infeasible { .. }) {
            plan.status = Status::Stalled;
        }
        work.spares.horizon = other;
        Ok(())
    }

    /// Plans again from `plan`, whose end was kept late, with that end free.
    fn release(self, work: &mut Work, start: Start, plan: &mut Plan) -> Result<(), Error> {
        let (mut late, span) = (take(&mut work.spares.route), work.meshes[0].span());
        swap(plan, &mut late);
        work.shortest = 0.0;
        self.attempt(work, Start { guess: Some(late.as_guess()), ..start }, plan)?;
        work.spares.route = late;
        self.follow(work, start, span, plan)?;
        self.polish(work, start, plan)
    }

    /// Plans again from `plan`, which began as long as `span`, for as long as its end moves far.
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
            // More time than one solve may take can be all that an infeasible plan lacks.
            let needs_time = change > 1.0 && matches!(plan.status, Status::Infeasible { .. });
            if !(plan.is_solved() || needs_time && moves < MOST_MOVES)
                || change.ln().abs() < 0.8 * STRETCH.ln()
            {
                break;
            } else if moves == MOST_MOVES {
                // An end that is by now as good as the start is one. No end is as good as never.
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
            // A cheaper path within the limits stands, though its search stopped short.
            let is_path = |plan: &Plan| plan.is_solved() || plan.breach <= self.tolerance;
            let is_better =
                is_path(&other) && sign * (plan.cost - other.cost) > self.tolerance * plan.size;
            if steps == low as usize || !is_path(plan) || is_better {
                swap(plan, &mut other);
            }
        }
        work.spares.horizon = other;
        Ok(())
    }
}
