//! Units from each input's own effect on the outputs.
//!
//! When a few inputs of many matter, or one varies far faster than the rest, no common width finds
//! anything, and there is no slope to descend. Means over bins of one input at a time do find them.

use core_linalg::kernel::{Columns, Data};
use faer::{ColRef, Mat};

use crate::Error;

/// The fewest rows in a bin, on average.
const BIN: usize = 6;

/// The units of the inputs that show no effect, in standard deviations times the root of their
/// number. They are finite so that descent can bring back an input that acts only with others.
const INACTIVE: f64 = 20.0;

/// A length scale spans this many of the bins that best show an input's effect.
const BINS_PER_SCALE: f64 = 4.0;

/// An input's rows in rising order, cut into bins.
struct Bins {
    order: Vec<usize>,
    /// Where each bin begins in that order, and then the number of rows.
    edges: Vec<usize>,
    /// Mallows' criterion, by which the means of the bins beat a constant.
    gain: f64,
}

impl Bins {
    /// The best bins of a column, if their means differ by more than has the chance `exp(−level)`.
    /// The columns of `y` have mean zero.
    fn best(x: ColRef<f64>, y: &Mat<f64>, level: f64) -> Option<Self> {
        let rows = x.nrows();
        let mut order: Vec<usize> = (0..rows).collect();
        order.sort_by(|&i, &j| x[i].total_cmp(&x[j]));
        let variance = y.squared_norm_l2() / rows as f64;
        let counts = (1..).map(|power| 1 << power).take_while(|count| count * BIN <= rows);
        let trials = counts.filter_map(|count| {
            // Equal values share a bin.
            let edge =
                |bin: usize| order.partition_point(|&i| x[i] <= x[order[bin * rows / count]]);
            let mut edges: Vec<usize> = [0].into_iter().chain((1..count).map(edge)).collect();
            edges.push(rows);
            edges.dedup();
            let explained = |bin: &[usize]| {
                let sum = |o| order[bin[0]..bin[1]].iter().map(|&i| y[(i, o)]).sum::<f64>();
                (0..y.ncols()).map(|o| sum(o).powi(2)).sum::<f64>() / (bin[1] - bin[0]) as f64
            };
            let statistic = edges.windows(2).map(explained).sum::<f64>() / variance;
            // Laurent and Massart's bound on the tail of χ².
            let freedom = (edges.len() - 2) as f64;
            let chance = freedom + 2.0 * (freedom * level).sqrt() + 2.0 * level;
            (freedom > 0.0 && statistic > chance).then_some((statistic - 2.0 * freedom, edges))
        });
        let (gain, edges) = trials.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(Self { order, edges, gain })
    }

    /// The median distance from the start of a bin to that of the next.
    fn width(&self, x: ColRef<f64>) -> f64 {
        let starts = self.edges[..self.edges.len() - 1].windows(2);
        let mut widths: Vec<f64> =
            starts.map(|bin| x[self.order[bin[1]]] - x[self.order[bin[0]]]).collect();
        widths.sort_by(f64::total_cmp);
        widths[(widths.len() - 1) / 2]
    }

    /// Subtracts each bin's mean from its rows.
    fn subtract(&self, y: &mut Mat<f64>) {
        for bin in self.edges.windows(2) {
            let rows = &self.order[bin[0]..bin[1]];
            for o in 0..y.ncols() {
                let mean = rows.iter().map(|&i| y[(i, o)]).sum::<f64>() / rows.len() as f64;
                rows.iter().for_each(|&i| y[(i, o)] -= mean);
            }
        }
    }
}

/// A unit for each input, or `None` if none shows an effect.
pub fn units(data: &Data) -> Result<Option<Vec<f64>>, Error> {
    let (spreads, inputs) = (Columns::of(data.x, None)?.spreads, data.x.ncols());
    let Columns { means, spreads: sizes, .. } = Columns::of(data.y, None)?;
    let mut y =
        Mat::from_fn(data.y.nrows(), means.len(), |i, o| (data.y[(i, o)] - means[o]) / sizes[o]);
    let varying = spreads.iter().filter(|spread| spread.is_finite()).count() as f64;
    let (level, mut widths) = (varying.ln() + 1.0, vec![None; inputs]);
    let gain = |a| Some((Bins::best(data.x.col(a), &y, level)?.gain, a));
    let mut found: Vec<(f64, usize)> =
        (0..inputs).filter(|&a| spreads[a].is_finite()).filter_map(gain).collect();
    // The strongest effects are subtracted first, since correlated inputs would show them too.
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, a) in found {
        if let Some(bins) = Bins::best(data.x.col(a), &y, level) {
            bins.subtract(&mut y);
            widths[a] = Some(bins.width(data.x.col(a)));
        }
    }
    let active = widths.iter().flatten().count();
    let unit = |(width, spread): (&Option<f64>, &f64)| match width {
        Some(width) => BINS_PER_SCALE * (active as f64).sqrt() * width,
        None => INACTIVE * varying.sqrt() * spread,
    };
    Ok((active > 0).then(|| widths.iter().zip(&spreads).map(unit).collect()))
}
