//! Single samples in and out of component-major batches.

/// The components of sample `s`, in a batch of `count`.
pub(crate) fn sample(batch: &[f64], count: usize, s: usize) -> impl Iterator<Item = f64> {
    batch.iter().skip(s).step_by(count).copied()
}

/// Writes the first components of sample `s`.
pub(crate) fn set_sample(batch: &mut [f64], count: usize, s: usize, values: &[f64]) {
    for (i, &value) in values.iter().enumerate() {
        batch[i * count + s] = value;
    }
}

/// A batch of `count` copies of one sample.
pub(crate) fn repeat(values: &[f64], count: usize) -> Vec<f64> {
    values.iter().flat_map(|&value| std::iter::repeat_n(value, count)).collect()
}

/// The batch whose samples are the rows.
pub(crate) fn from_rows(rows: faer::MatRef<f64>) -> Vec<f64> {
    rows.col_iter().flat_map(|column| column.iter().copied()).collect()
}
