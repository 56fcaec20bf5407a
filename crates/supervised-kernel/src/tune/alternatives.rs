//! Other settings that are plausible given the rows, over which a variance is averaged.

use core_linalg::kernel::{Family, Kernel};
use core_linalg::parallel;
use serde::{Deserialize, Serialize};

use super::{PER_DECADE, Tuner};
use crate::Error;

/// The draws that stand for the posterior of the settings.
const DRAWS: usize = 16;

/// Widths are tried within this many half octaves of the chosen one.
const REACH: i32 = 8;

/// Which settings of a model were chosen from its rows, and are therefore in doubt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chosen {
    pub family: bool,
    pub width: bool,
    pub ridge: bool,
}

/// Settings, with their weight in a model's variance.
pub struct Alternative {
    pub kernel: Kernel,
    pub ridge: f64,
    pub weight: f64,
}

impl Tuner<'_> {
    /// Evenly spaced draws from the posterior over a grid about `kernel`, in which the score stands
    /// for the variance of normal errors. There are none if the outputs are constant.
    pub fn alternatives(&self, kernel: &Kernel, chosen: Chosen) -> Result<Vec<Alternative>, Error> {
        let inputs = 0..self.sample.x.ncols();
        let origin: Vec<f64> = inputs.clone().map(|input| kernel.origin(input)).collect();
        let families =
            if chosen.family { self.families() } else { std::slice::from_ref(kernel.family()) };
        let reach =
            if chosen.width && !matches!(kernel.family(), Family::Linear) { REACH } else { 0 };
        let mut grid = Vec::new();
        for (family, step) in families.iter().flat_map(|f| (-reach..=reach).map(move |k| (f, k))) {
            let width = 2f64.powf(0.5 * f64::from(step));
            let scales: Vec<f64> = inputs.clone().map(|a| width * kernel.length_scale(a)).collect();
            let kernel = Kernel::new(family.clone(), &scales)?.centered_at(&origin)?;
            let ridges = self.ridges(&kernel)?;
            grid.extend(
                ridges.values().iter().step_by(PER_DECADE).map(|&ridge| (kernel.clone(), ridge)),
            );
        }
        let work = grid.len() as f64 * (self.sample.x.nrows() as f64 + 50.0).powi(3) / 100.0;
        let scores = parallel::try_map(&grid, work, |(kernel, ridge)| {
            self.score(kernel, *ridge, &self.sample).map(|score| score.loss)
        })?;
        let (least, freedom) = (
            scores.iter().copied().fold(f64::INFINITY, f64::min),
            self.readings(&self.sample) - 1.0,
        );
        if !least.is_normal() {
            return Ok(Vec::new());
        }
        let odds: Vec<f64> = scores.iter().map(|s| (least / s).powf(0.5 * freedom)).collect();
        // The signal's variance is an estimate too, which makes the errors Student's.
        let each = freedom.max(3.0) / (freedom - 2.0).max(1.0) / DRAWS as f64;
        let (step, mut reached) = (odds.iter().sum::<f64>() / DRAWS as f64, 0.5f64);
        let alternative = |((kernel, ridge), odds): ((Kernel, f64), f64)| {
            let before = reached.floor();
            reached += odds / step;
            let draws = reached.floor() - before;
            (draws > 0.0).then_some(Alternative { kernel, ridge, weight: draws * each })
        };
        Ok(grid.into_iter().zip(odds).filter_map(alternative).collect())
    }
}
