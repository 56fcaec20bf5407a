//! What a network gives for new inputs.

use core_linalg::{check, simd};
use faer::{Mat, MatRef};

use crate::finite::all_finite;
use crate::{Error, Network, engine};

impl Network {
    /// The output for each row of `x`. After training on the cross-entropy these are logits.
    ///
    /// # Errors
    ///
    /// [`Error::CoarseSteps`] if an equation's steps are too long for a row.
    pub fn predict(&self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let outputs = engine::predict(self, x)?;
        engine::check_steps(self, x)?;
        finite_results("the output", &outputs)?;
        Ok(outputs)
    }

    /// The softmax of the output for each row of `x`: the probability of each class.
    pub fn probabilities(&self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let mut odds = self.predict(x)?;
        let (mut tops, mut totals) = (vec![f64::MIN; x.nrows()], vec![0.0; x.nrows()]);
        for class in 0..odds.ncols() {
            let logits = odds.col_as_slice(class);
            tops.iter_mut().zip(logits).for_each(|(top, logit)| *top = logit.max(*top));
        }
        for class in 0..odds.ncols() {
            let column = odds.col_as_slice_mut(class);
            simd::axpy(column, -1.0, &tops);
            simd::exp(column);
            simd::axpy(&mut totals, 1.0, column);
        }
        for class in 0..odds.ncols() {
            let column = odds.col_as_slice_mut(class);
            column.iter_mut().zip(&totals).for_each(|(odds, total)| *odds /= total);
        }
        Ok(odds)
    }

    /// The slides' classification rule, for a network of one output that was fitted to numeric
    /// `labels` by least squares: for each row of `x`, the label that is nearest to its output.
    /// Midway between two, it is the lower.
    pub fn classify(&self, x: MatRef<f64>, labels: &[f64]) -> Result<Vec<f64>, Error> {
        check::length("the network's output", self.architecture().outputs(), 1)?;
        check::not_empty("labels", labels.len())?;
        check::finite_slice("labels", labels)?;
        let mut labels = labels.to_vec();
        labels.sort_by(f64::total_cmp);
        let midpoints: Vec<f64> = labels.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect();
        let nearest = |output: &f64| labels[midpoints.partition_point(|middle| middle < output)];
        Ok(self.predict(x)?.col_as_slice(0).iter().map(nearest).collect())
    }

    /// The state of each row of `x` before each layer and after the last, in the network's units.
    pub fn states(&self, x: MatRef<f64>) -> Result<Vec<Mat<f64>>, Error> {
        let states = engine::states(self, x)?;
        engine::check_steps(self, x)?;
        states.iter().try_for_each(|state| finite_results("a state", state))?;
        Ok(states)
    }
}

fn finite_results(what: &str, results: &Mat<f64>) -> Result<(), Error> {
    if (0..results.ncols()).all(|j| all_finite(results.col_as_slice(j))) {
        return Ok(());
    }
    let row = results.row_iter().take_while(|row| row.is_all_finite()).count();
    Err(Error::NotFinite { what: format!("{what} for row {row}") })
}
