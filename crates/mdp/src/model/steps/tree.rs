//! The actions, in runs that form a tree.

/// A run is made of this many shorter ones. Two would double the levels, and eight would test more
/// runs that lose.
pub(super) const FAN: usize = 4;

/// The least and the greatest of the actions' features, over each run of each level. A level holds a
/// row for each feature, and the first has the single actions.
pub(super) struct Tree {
    pub levels: Vec<[Vec<f64>; 2]>,
    /// The number of runs in each level.
    pub runs: Vec<usize>,
}

/// Each run's extreme, by `pick`.
pub(super) fn coarser(
    fine: &[f64],
    pick: impl Fn(f64, f64) -> f64 + Copy,
) -> impl Iterator<Item = f64> {
    fine.chunks(FAN).map(move |run| run.iter().copied().fold(run[0], pick))
}

impl Tree {
    pub fn new(features: Vec<f64>, actions: usize) -> Self {
        let (mut levels, mut runs) = (vec![[features.clone(), features]], vec![actions]);
        while let (Some([low, high]), Some(&count)) = (levels.last(), runs.last())
            && count > 2 * FAN
        {
            // A feature that is NaN somewhere has no bound.
            let least = |a: f64, b: f64| if a < b || a.is_nan() { a } else { b };
            let most = |a: f64, b: f64| if a > b || a.is_nan() { a } else { b };
            let low = low.chunks(count).flat_map(|row| coarser(row, least)).collect();
            levels.push([low, high.chunks(count).flat_map(|row| coarser(row, most)).collect()]);
            runs.push(count.div_ceil(FAN));
        }
        Self { levels, runs }
    }

    /// A row for each feature, with an entry for each action.
    pub fn features(&self) -> &[f64] {
        &self.levels[0][0]
    }
}
