//! What the paths look like beyond their moments: some of them whole, and the quantiles of all.

use core_linalg::{check, parallel};
use faer::Mat;

use crate::Error;
use crate::population::Population;

/// Each matrix has a row for each record.
pub(super) struct Shape<'a> {
    levels: &'a [f64],
    pub kept: Vec<Mat<f64>>,
    pub quantiles: Vec<Mat<f64>>,
}

impl<'a> Shape<'a> {
    pub fn new(
        keep: usize,
        levels: &'a [f64],
        records: usize,
        population: &Population,
    ) -> Result<Self, Error> {
        let Population { paths, dimension, .. } = *population;
        check::range("keep", keep as f64, keep <= paths, &format!("at most paths, {paths}"))?;
        for &level in levels {
            check::range("a quantile", level, (0.0..=1.0).contains(&level), "from 0 to 1")?;
        }
        let each = 8.0 * (records + 8) as f64 * dimension as f64;
        check::memory("keep", 2.0 * each * (keep + levels.len()) as f64)?;
        let blank = |count| (0..count).map(|_| Mat::zeros(records, dimension)).collect();
        Ok(Self { levels, kept: blank(keep), quantiles: blank(levels.len()) })
    }

    pub fn is_wanted(&self) -> bool {
        !(self.kept.is_empty() && self.levels.is_empty())
    }

    pub fn record(&mut self, record: usize, population: &Population) {
        if !self.is_wanted() {
            return;
        }
        let points = population.surviving_points(0);
        for (path, point) in self.kept.iter_mut().zip(points.row_iter()) {
            path.row_mut(record).copy_from(point);
        }
        let work = 3.0 * (self.levels.len() * population.paths * population.dimension) as f64;
        let entries = 0..if self.levels.is_empty() { 0 } else { population.dimension };
        let found =
            parallel::map(entries, work, |i| quantiles(points.col_as_slice(i), self.levels));
        for (i, values) in found.iter().enumerate() {
            self.quantiles
                .iter_mut()
                .zip(values)
                .for_each(|(all, &value)| all[(record, i)] = value);
        }
    }
}

/// Interpolates linearly between the ordered values, as NumPy does. NaN is left out.
fn quantiles(values: &[f64], levels: &[f64]) -> Vec<f64> {
    let mut values: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
    let Some(last) = values.len().checked_sub(1) else { return Vec::new() };
    let quantile = |level: &f64| {
        let place = level * last as f64;
        let (_, &mut below, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
        below + place.fract() * (above.iter().copied().reduce(f64::min).unwrap_or(below) - below)
    };
    levels.iter().map(quantile).collect()
}
