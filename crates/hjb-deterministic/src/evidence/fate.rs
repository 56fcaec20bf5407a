//! How a path ends, and what can be told of that from ever longer stretches of it.
//!
//! A path need not near a known equilibrium: it may chatter, creep, cycle, or stop anywhere. So it is
//! reviewed each time that its steps have doubled, by its means over the stretch since the last review.

use super::walk::Walk;
use crate::batch;

/// How a path ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// At the equilibrium, near it under noise, or at a finite horizon. Where the problem has no one
    /// equilibrium, or no discount, also wherever it comes to rest at a finite cost.
    Stabilized,
    /// At rest, though not at the equilibrium that attracts.
    Resting,
    /// On the move for ever, at a finite cost.
    Drifting,
    /// Still paying when the steps ran out.
    Unfinished,
    /// At infinity, or where the model or the law is undefined.
    Lost,
}

/// What became of one path.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub fate: Fate,
    /// The cost beyond that of resting at the equilibrium; infinite if lost.
    pub cost: f64,
    /// The part of the optimal cost that is linear in the starting offset. It is zero for a cost that
    /// is least at the equilibrium.
    pub tangent: f64,
    /// What differences of cost are relative to: the cost less its tangent.
    pub stake: f64,
    /// The worst breach of a limit, in units of its scale.
    pub breach: f64,
    /// The estimated excess over the optimal cost, relative to the stake; NaN until estimated.
    pub gap: f64,
    /// The steps that it took to find out, or zero if it was lost.
    pub steps: usize,
}

impl Outcome {
    pub const LOST: Self = Self {
        fate: Fate::Lost,
        cost: f64::INFINITY,
        tangent: 0.0,
        stake: f64::INFINITY,
        breach: 0.0,
        gap: f64::NAN,
        steps: 0,
    };

    /// Whether its cost is known to be finite.
    pub fn is_held(&self) -> bool {
        !matches!(self.fate, Fate::Unfinished | Fate::Lost)
    }

    /// Whether it is held, and within the limits.
    pub fn is_sound(&self) -> bool {
        self.is_held() && self.breach <= crate::Breach::TOLERANCE
    }

    /// The logarithm of this cost over another, from the same start.
    pub fn log_ratio(&self, other: &Self) -> f64 {
        if self.cost == other.cost {
            return 0.0;
        }
        let change = self.cost - other.cost;
        (change.abs() / self.stake.min(other.stake)).ln_1p().copysign(change)
    }
}

/// How much dearer `new` is than `old`: the mean logarithm of the ratio of their costs, in which a
/// lost path counts as a ratio of `e²`.
pub fn regret(new: &[Outcome], old: &[Outcome]) -> f64 {
    let ratio = |(new, old): (&Outcome, &Outcome)| new.log_ratio(old).clamp(-2.0, 2.0);
    new.iter().zip(old).map(ratio).sum::<f64>() / new.len() as f64
}

/// The number of paths with this fate.
pub fn count(outcomes: &[Outcome], fate: Fate) -> usize {
    outcomes.iter().filter(|outcome| outcome.fate == fate).count()
}

/// The least value that a `share` of `values` do not exceed.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = ((share * values.len() as f64).ceil() as usize).max(1);
    values.get(rank - 1).copied().unwrap_or(f64::INFINITY)
}

/// The mean of `values`, if there are any.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, n), value| (sum + value, n + 1.0));
    (count > 0.0).then_some(sum / count)
}

/// What a path did between two reviews.
#[derive(Clone, Default)]
pub struct Stretch {
    /// The state, the time and the cost at its end.
    state: Vec<f64>,
    time: f64,
    pub cost: f64,
    /// How far it took the state.
    moved: f64,
    /// Its length in time, what it added to the cost, and that over what the one before added.
    pub span: f64,
    pub paid: f64,
    pub shrinkage: f64,
    /// For how many stretches in a row the path has been still.
    pub still: usize,
}

impl Stretch {
    /// Ends the stretch of the path in `lane`, and makes this its record.
    pub fn close(&mut self, walk: &Walk, lane: usize) {
        let (frame, paths) = (walk.course.frame, &walk.paths);
        let state: Vec<f64> = batch::sample(&paths.state, paths.count(), lane).collect();
        let (time, cost) = (paths.time[lane], paths.integrals[lane]);
        let (span, paid) = (time - self.time, cost - self.cost);
        // At its mean speed it would not get far in as long again. Chatter can hold its clock back.
        let pace = 2.0 * span / time.max(frame.unit_of_time());
        let moved = if span > 0.0 { frame.separation(&state, &self.state) } else { 0.0 };
        // Nor is it gathering speed.
        let is_still = span > 0.0
            && moved < walk.course.care.settled * pace
            && moved <= 2.0 * self.moved + walk.course.care.tolerance;
        let (shrinkage, still) =
            ((paid / self.paid).abs(), if is_still { self.still + 1 } else { 0 });
        *self = Self { state, time, cost, moved, span, paid, shrinkage, still };
    }

    /// The cost to come, if each stretch adds this one's share of the last. That is exact for a power
    /// of the time, and too much for an exponential.
    pub fn geometric_tail(&self, most: f64) -> f64 {
        let ratio = self.shrinkage.min(most);
        self.paid * ratio / (1.0 - ratio)
    }

    /// The cost to come, if the path keeps its mean running cost under the discount `rate`.
    pub fn steady_tail(&self, rate: f64) -> f64 {
        self.paid / (rate * self.span).exp_m1()
    }
}
