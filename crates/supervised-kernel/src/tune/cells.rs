//! The sample cut into cells of neighbouring rows, on which settings are scored.

use core_linalg::kernel::{Columns, Data, Kernel};
use core_linalg::parallel;

use super::candidates::improves;
use super::{MOST, REFINE, Score, Tuner, is_local, patches};
use crate::Error;
use crate::table::{Table, kinds};

/// The sample as a kernel sees it: which rows are near which.
pub(super) struct Cells<'a> {
    tuner: &'a Tuner<'a>,
    rows: Data<'a>,
    /// The unit of distance along each input.
    units: Vec<f64>,
    /// A partition of the rows into boxes, each small enough for an exact fit.
    cells: Vec<Vec<usize>>,
}

impl<'a> Cells<'a> {
    pub fn new(tuner: &'a Tuner<'a>, kernel: &Kernel) -> Result<Self, Error> {
        let (rows, family) = (tuner.rows(MOST), kernel.family());
        let units = match is_local(family) {
            true => (0..rows.x.ncols()).map(|input| kernel.length_scale(input)).collect(),
            false => Columns::of(rows.x, None)?.spreads,
        };
        let mut cells = Self { tuner, rows, units, cells: Vec::new() };
        cells.split((0..rows.x.nrows()).collect());
        Ok(cells)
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
    /// Each row is predicted from the rest of its cell.
    pub fn score(&self, kernel: &Kernel, ridge: f64) -> Result<Score, Error> {
        let (tuner, count, total) = (self.tuner, self.cells.len(), self.rows.x.nrows());
        if count == 1 {
            return tuner.score(kernel, ridge, &self.rows);
        }
        let work = count as f64 * ((total / count * kinds(&self.rows)) as f64).powi(3) / 100.0;
        let parts = parallel::try_map(&self.cells, work, |cell| {
            let table = tuner.repeats.table.select(cell.iter().copied());
            let repeats = tuner.repeats.within(&table);
            tuner.on(&repeats).score(kernel, ridge, &table.data()).map(|score| score.squares)
        })?;
        let squares = parts.concat();
        let loss = squares.iter().sum::<f64>() / self.rows.total_weight();
        Ok(Score { loss: if loss.is_nan() { f64::INFINITY } else { loss }, squares })
    }
}
