//! The sample cut into cells of neighbouring rows, on which settings are judged.

use core_linalg::kernel::{Columns, Data, Kernel};
use core_linalg::parallel;

use super::search::improves;
use super::{MOST, REFINE, Tuner, is_local, patches};
use crate::Error;
use crate::held_out::dual_factor;
use crate::table::{Table, kinds};

/// How some settings fare on all the rows.
pub(super) struct Verdict {
    pub loss: f64,
    /// Each observation's squared error.
    pub squares: Vec<f64>,
}

/// The sample as a kernel sees it: which rows are near which.
pub(super) struct Neighbors<'a> {
    tuner: &'a Tuner<'a>,
    rows: Data<'a>,
    /// The unit of distance along each input.
    units: Vec<f64>,
    /// A partition of the rows into boxes, each small enough for an exact fit.
    cells: Vec<Vec<usize>>,
}

impl<'a> Neighbors<'a> {
    pub fn new(tuner: &'a Tuner<'a>, kernel: &Kernel) -> Result<Self, Error> {
        let (rows, family) = (tuner.rows(MOST), kernel.family());
        let units = match is_local(family) {
            true => (0..rows.x.ncols()).map(|input| kernel.length_scale(input)).collect(),
            false => Columns::of(rows.x, None)?.spreads,
        };
        let mut neighbors = Self { tuner, rows, units, cells: Vec::new() };
        neighbors.split((0..rows.x.nrows()).collect());
        Ok(neighbors)
    }

    /// Halves the rows across their widest input, until they are few.
    fn split(&mut self, mut rows: Vec<usize>) {
        if rows.len() <= self.tuner.rows(REFINE).x.nrows() {
            return self.cells.push(rows);
        }
        let x = self.rows.x;
        let breadth = |a: usize| {
            let steps = rows.iter().zip(rows.iter().rev()).map(|(&i, &j)| x[(i, a)] - x[(j, a)]);
            steps.map(|step| (step / self.units[a]).abs()).sum::<f64>()
        };
        let wider = |best, a| if improves(breadth(best), breadth(a)) { a } else { best };
        let input = (1..x.ncols()).fold(0, wider);
        rows.sort_by(|&i, &j| x[(i, input)].total_cmp(&x[(j, input)]));
        let upper = rows.split_off(rows.len() / 2);
        for mut half in [rows, upper] {
            half.sort_unstable();
            self.split(half);
        }
    }

    /// The rows nearest to a few random ones. There are none if a trial sees all the rows anyway.
    pub fn patches(&self) -> Option<Table> {
        let (table, count) = (self.tuner.repeats.table, self.tuner.rows(REFINE).x.nrows());
        (self.cells.len() > 1).then(|| patches::nearest(table, &self.units, count))
    }

    /// An estimate of the loss of the exact fit to all the rows, at a cost in proportion to them.
    ///
    /// Each row is predicted from the rest of its cell. A kernel too stiff for the whole range may
    /// still suit each cell, so the estimate is at least what it leaves unfitted of random rows.
    pub fn judge(&self, kernel: &Kernel, ridge: f64) -> Result<Verdict, Error> {
        let (tuner, count, total) = (self.tuner, self.cells.len(), self.rows.x.nrows());
        if count == 1 {
            let squares = tuner.squares(kernel, ridge, &self.rows)?;
            return Ok(Verdict { loss: tuner.score(kernel, ridge, &self.rows)?, squares });
        }
        let work = count as f64 * ((total / count * kinds(&self.rows)) as f64).powi(3) / 50.0;
        let parts = parallel::try_map(self.cells.iter().enumerate(), work, |(place, cell)| {
            let table = tuner.repeats.table.select(cell.iter().copied());
            let repeats = tuner.repeats.within(&table);
            let near = tuner.on(&repeats).squares(kernel, ridge, &table.data())?;
            let random = self.rows.rows(place * total / count..(place + 1) * total / count);
            let settings = tuner.settings(kernel.clone().into(), ridge);
            let z = dual_factor(&settings, &random)?.solution(&random);
            let outputs = z.col_iter().zip(&tuner.sizes);
            let unfitted: f64 = outputs.map(|(z, size)| (z.norm_l2() * ridge / size).powi(2)).sum();
            Ok::<_, Error>((near, unfitted))
        })?;
        let unfitted: f64 = parts.iter().map(|part| part.1).sum();
        let squares: Vec<f64> = parts.into_iter().flat_map(|part| part.0).collect();
        let near: f64 = squares.iter().sum();
        let worse = if near.is_nan() { f64::INFINITY } else { near.max(unfitted) };
        Ok(Verdict { loss: worse / self.rows.total_weight(), squares })
    }
}
