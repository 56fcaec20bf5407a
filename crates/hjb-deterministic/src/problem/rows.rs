//! A problem's functions at the user's rows of states.

use std::ops::Range;

use core_linalg::check::{self, Fault, InputError};
use core_linalg::progress;
use faer::{Mat, MatRef};

use super::{Feature, Problem};
use crate::{Error, batch};

/// The rows that are evaluated between two reports of progress.
const BLOCK: usize = 1024;

impl Problem {
    /// The dynamics and then the running cost, for each row of `states` and `controls`. Where the
    /// model is not defined, that is an error.
    pub fn evaluate(&self, states: MatRef<f64>, controls: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.evaluate_at(0..self.states() + 1, states, controls, None, None)
    }

    /// The dynamics alone, as in [`Self::evaluate`].
    pub fn dynamics(&self, states: MatRef<f64>, controls: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.evaluate_at(0..self.states(), states, controls, None, None)
    }

    /// The running cost alone, in one column, as in [`Self::evaluate`].
    pub fn cost(&self, states: MatRef<f64>, controls: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.evaluate_at(self.states()..self.states() + 1, states, controls, None, None)
    }

    /// The `wanted` columns among the dynamics, the running cost and the constraints. `times` and
    /// `parameters` have one row for all states or one for each, and are needed if the problem
    /// depends on them.
    pub fn evaluate_at(
        &self,
        wanted: Range<usize>,
        states: MatRef<f64>,
        controls: MatRef<f64>,
        times: Option<&[f64]>,
        parameters: Option<MatRef<f64>>,
    ) -> Result<Mat<f64>, Error> {
        let (n, count) = (self.states(), states.nrows());
        let width = n + 1 + self.constraints();
        let within = wanted.start <= wanted.end && wanted.end <= width;
        let requirement = format!("at least the first, and at most {width}");
        check::range("the last wanted column", wanted.end as f64, within, &requirement)?;
        let times = times.or((!self.is_time_dependent()).then_some(&[0.0]));
        let times = times.map(|times| MatRef::from_column_major_slice(times, times.len(), 1));
        let times = for_each_row("time", times, count, 1)?;
        let parameters = for_each_row("parameters", parameters, count, self.parameters())?;
        let inputs = [
            ("states", states, n),
            ("controls", controls, self.controls()),
            ("time", times.as_ref(), 1),
            ("parameters", parameters.as_ref(), self.parameters()),
        ];
        let (mut evaluator, mut workspace) = (self.evaluator(), Default::default());
        let mut all = on_rows(inputs, width, |[x, u, t, p], out| match self.traced() {
            Some(traced) => traced.running.eval_block(&mut workspace, t.len(), &[x, u, t, p], out),
            None => evaluator.evaluate(x, u, out),
        })?;
        all.col_mut(n).iter_mut().for_each(|cost| *cost *= self.sign());
        let name = match (wanted.start, wanted.end) {
            (_, end) if end <= n => "the result of dynamics",
            (start, end) if (start, end) == (n, n + 1) => "the result of cost",
            _ => "the model's result",
        };
        check::finite(name, all.get(.., wanted.clone()))?;
        Ok(all.get(.., wanted).to_owned())
    }

    /// The control that minimises the Hamiltonian, for each row of `states` and `costates`. Where
    /// the problem maximises a reward, so does this.
    pub fn best_control(
        &self,
        states: MatRef<f64>,
        costates: MatRef<f64>,
    ) -> Result<Mat<f64>, Error> {
        use Feature::*;
        let taken =
            [StateBounds, FixedHorizon, FreeHorizon, FinalConstraints, Noise, Reflection, Reward];
        self.require("best_control", &taken)?;
        let inputs = [("states", states, self.states()), ("costates", costates, self.states())];
        let mut evaluator = self.evaluator();
        let controls = on_rows(inputs, self.controls(), |[x, costate], out| {
            self.wrap(x);
            costate.iter_mut().for_each(|entry| *entry *= self.sign());
            evaluator.minimize(x, costate, out);
        })?;
        let failure = controls.row_iter().position(|row| !row.is_all_finite());
        match failure {
            Some(row) => Err(Error::NoMinimum { state: states.row(row).iter().copied().collect() }),
            None => Ok(controls),
        }
    }
}

/// `given` with `count` rows, where a single row serves all. It may be left out if it has no columns.
pub(crate) fn for_each_row(
    name: &str,
    given: Option<MatRef<f64>>,
    count: usize,
    columns: usize,
) -> Result<Mat<f64>, InputError> {
    let Some(given) = given else {
        let missing = || Fault::Empty.of(format!("{name}, on which the problem depends,"));
        return if columns == 0 { Ok(Mat::zeros(count, 0)) } else { Err(missing()) };
    };
    check::matrix(name, given, if given.nrows() == 1 { 1 } else { count }, columns)?;
    check::memory(name, 8.0 * count as f64 * columns as f64)?;
    Ok(Mat::from_fn(count, columns, |i, j| given[(i % given.nrows(), j)]))
}

/// Has `job` turn batches of the named `inputs`, each of a known width, into batches of `width`.
fn on_rows<const N: usize>(
    inputs: [(&str, MatRef<f64>, usize); N],
    width: usize,
    mut job: impl FnMut([&mut [f64]; N], &mut [f64]),
) -> Result<Mat<f64>, Error> {
    let count = inputs[0].1.nrows();
    check::memory("the result", 16.0 * count as f64 * width as f64)?;
    for (name, rows, columns) in inputs {
        check::matrix(name, rows, count, columns)?;
    }
    let (mut result, mut out) = (Mat::zeros(count, width), Vec::new());
    for first in (0..count).step_by(BLOCK) {
        progress::report("evaluating the model", first, Some(count))?;
        let rows = BLOCK.min(count - first);
        let mut batches = inputs.map(|(_, all, _)| batch::from_rows(all.subrows(first, rows)));
        out.resize(rows * width, 0.0);
        job(batches.each_mut().map(Vec::as_mut_slice), &mut out);
        result.subrows_mut(first, rows).copy_from(batch::rows(&out, rows));
    }
    Ok(result)
}
