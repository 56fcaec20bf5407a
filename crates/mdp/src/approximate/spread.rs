//! Scales for sampled values that neither a constant added to all, nor one vast value, can inflate.

/// The middle one of some values, which are at least one.
pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The median of some values, and the median distance from it among those that differ.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    pub centre: f64,
    pub typical: f64,
}

impl Spread {
    pub fn of(values: &[f64]) -> Self {
        let centre = median(values.iter().copied());
        let distances = values.iter().map(|value| (value - centre).abs());
        let mut distances =
            distances.filter(|&distance| distance > 1e-13 * centre.abs()).peekable();
        Self { centre, typical: if distances.peek().is_some() { median(distances) } else { 0.0 } }
    }

    /// What a change in `value` is relative to.
    pub fn at(self, value: f64) -> f64 {
        self.typical + (value - self.centre).abs() + 1e-10 * value.abs() + f64::MIN_POSITIVE
    }
}

/// The mean over the states of each one's improvement, relative to how far it lies below the best
/// twelfth of them.
pub(super) fn relative_gain(before: &[f64], after: &[f64]) -> f64 {
    let mut sorted: Vec<f64> = before.iter().zip(after).map(|(old, new)| old.max(*new)).collect();
    sorted.sort_unstable_by(|a, b| b.total_cmp(a));
    let (top, middle) = (sorted[sorted.len() / 12], sorted[sorted.len() / 2]);
    let least = 0.1 * (top - middle) + 1e-10 * top.abs() + f64::MIN_POSITIVE;
    let gain =
        |(old, new): (&f64, &f64)| (new - old) / (least + (top - old).abs().max((top - new).abs()));
    before.iter().zip(after).map(gain).sum::<f64>() / before.len() as f64
}
