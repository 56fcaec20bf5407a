//! How a path ends, what it costs, and statistics over many.

/// How a path ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It reached the equilibrium, stayed near it under noise, or reached a finite horizon. If the
    /// problem has no discount or no single equilibrium, rest anywhere at a finite cost counts too.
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
    /// The scale of relative differences in cost: the size of the cost less its tangent.
    pub stake: f64,
    /// The worst breach of a limit, in units of its scale.
    pub breach: f64,
    /// The estimated excess over the optimal cost, relative to the stake; NaN until estimated.
    pub gap: f64,
    /// The steps for which it was followed, or zero if it was lost.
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
