//! Ensembles.

use faer::Mat;
use numpy::npyffi::NPY_ORDER::NPY_FORTRANORDER;
use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use sgd_meanfield::{Ensemble, Error, Function, Noise, Paths, Sde};

use crate::bridge::{self, Any, Dict, Matrix, OrRaise, Settings, Vector};
use crate::bridge::{array, count, fields, flag, number, settings};
use crate::trace::PyFunction;

settings!(Ensemble { paths, seed, records, limit, loss_curve, tol = tolerance, keep, quantiles });

pub fn statistics(py: Python, paths: Paths) -> PyResult<Dict> {
    // The final states are the one large result, so they stay in column order.
    let columns: Vec<_> = (0..paths.last.ncols()).map(|j| paths.last.col_as_slice(j)).collect();
    let last = columns.concat().into_pyarray(py);
    let (records, d) = paths.mean.shape();
    let stack = |all: &[Mat<f64>]| {
        let entries = all.iter().flat_map(|one| one.row_iter()).flat_map(|row| row.iter().copied());
        PyArray1::from_iter(py, entries).reshape([all.len(), records, d])
    };
    let loss_errors = paths.loss.iter().map(|loss| loss.standard_error);
    fields!(py,
        final: last.reshape_with_order(paths.last.shape(), NPY_FORTRANORDER)?,
        times: paths.times.into_pyarray(py),
        mean: array(py, paths.mean.as_ref()),
        variance: array(py, paths.variance.as_ref()),
        standard_error: array(py, paths.standard_error.as_ref()),
        survivors: PyArray1::from_iter(py, paths.survivors.iter().map(|&n| n as i64)),
        blown_up: paths.blown_up,
        loss: PyArray1::from_iter(py, paths.loss.iter().map(|loss| loss.value)),
        loss_standard_error: PyArray1::from_iter(py, loss_errors),
        step_error: paths.step_error,
        steps: paths.steps,
        kept: stack(&paths.kept)?,
        quantiles: stack(&paths.quantiles)?,
    )
}

/// An SDE as Python gives it. Its functions take `x`, then the time if they are `time_dependent`,
/// and then the mean if they read it.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct GivenSde<'py> {
    drift: Bound<'py, PyAny>,
    /// A traced function or an array.
    noise: Bound<'py, PyAny>,
    noise_is_matrix: bool,
    time_dependent: bool,
    stratonovich: Bound<'py, PyAny>,
}

impl GivenSde<'_> {
    /// The function with the arguments that `Sde` expects, where the time comes before the mean.
    fn coefficient(&self, function: Any) -> PyResult<Function> {
        let traced = &function.cast::<PyFunction>()?.get().0;
        match *traced.arguments() {
            [d, _] if !self.time_dependent => {
                let timed = Function::trace([d, 1, d], |[x, _, mean]| traced.call(&[x, mean]));
                timed.map_err(Error::from).or_raise(function.py())
            }
            _ => Ok(traced.clone()),
        }
    }

    fn sde(&self) -> PyResult<Sde> {
        let given = &self.noise;
        let noise = match (given.is_instance_of::<PyFunction>(), self.noise_is_matrix) {
            (true, true) => Noise::TracedMatrix(self.coefficient(given)?),
            (true, false) => Noise::TracedDiagonal(self.coefficient(given)?),
            (false, true) => Noise::Matrix(Matrix::new("noise", given)?.view().to_owned()),
            (false, false) => Noise::Diagonal(Vector::new("noise", given)?.view().to_vec()),
        };
        let new =
            if flag("stratonovich", &self.stratonovich)? { Sde::stratonovich } else { Sde::new };
        new(&self.coefficient(&self.drift)?, &noise).or_raise(given.py())
    }
}

#[pyfunction]
pub fn simulate<'py>(
    sde: GivenSde,
    x0: Any<'_, 'py>,
    horizon: Any,
    steps: Any,
    settings: &Dict,
) -> PyResult<Dict<'py>> {
    let (py, sde, ensemble) = (x0.py(), sde.sde()?, Ensemble::read(settings)?);
    let (x0, horizon) = (Matrix::new("x0", x0)?, number("horizon", horizon)?);
    let (x0, steps) = (x0.view(), bridge::optional("steps", steps, count)?);
    statistics(py, bridge::run(py, || ensemble.simulate(&sde, x0, horizon, steps))?)
}
