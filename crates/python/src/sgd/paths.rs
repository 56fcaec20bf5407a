//! Ensembles.

use numpy::npyffi::NPY_ORDER::NPY_FORTRANORDER;
use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use sgd_meanfield::trace::TraceError;
use sgd_meanfield::{Ensemble, Error, Function, Noise, Paths, Sde};

use crate::bridge::{self, Matrix, OrRaise, Vector, array, count, flag, number};
use crate::trace::PyFunction;

pub fn ensemble(settings: &Bound<PyAny>) -> PyResult<Ensemble> {
    let get = |name| settings.get_item(name);
    Ok(Ensemble {
        paths: count("paths", &get("paths")?)?,
        seed: bridge::seed("seed", &get("seed")?)?,
        records: count("records", &get("records")?)?,
        limit: bridge::optional("limit", &get("limit")?, number)?,
        loss_curve: flag("loss_curve", &get("loss_curve")?)?,
        tolerance: bridge::optional("tol", &get("tol")?, number)?,
        keep: count("keep", &get("keep")?)?,
        quantiles: Vector::new("quantiles", &get("quantiles")?)?.view().to_vec(),
    })
}

pub fn fields(py: Python, paths: Paths) -> PyResult<Bound<PyDict>> {
    let fields = PyDict::new(py);
    // The one large result keeps its order, by columns.
    let columns: Vec<_> = (0..paths.last.ncols()).map(|j| paths.last.col_as_slice(j)).collect();
    let last = columns.concat().into_pyarray(py);
    fields.set_item("final", last.reshape_with_order(paths.last.shape(), NPY_FORTRANORDER)?)?;
    fields.set_item("times", paths.times.into_pyarray(py))?;
    fields.set_item("mean", array(py, paths.mean.as_ref()))?;
    fields.set_item("variance", array(py, paths.variance.as_ref()))?;
    fields.set_item("standard_error", array(py, paths.standard_error.as_ref()))?;
    fields.set_item(
        "survivors",
        PyArray1::from_iter(py, paths.survivors.iter().map(|&n| n as i64)),
    )?;
    fields.set_item("step_error", paths.step_error)?;
    fields.set_item("steps", paths.steps)?;
    let (records, d) = paths.mean.shape();
    for (name, all) in [("kept", &paths.kept), ("quantiles", &paths.quantiles)] {
        let entries = all.iter().flat_map(|one| one.row_iter()).flat_map(|row| row.iter().copied());
        fields
            .set_item(name, PyArray1::from_iter(py, entries).reshape([all.len(), records, d])?)?;
    }
    fields.set_item("blown_up", paths.blown_up)?;
    fields.set_item("loss", PyArray1::from_iter(py, paths.loss.iter().map(|loss| loss.value)))?;
    let errors = paths.loss.iter().map(|loss| loss.standard_error);
    fields.set_item("loss_standard_error", PyArray1::from_iter(py, errors))?;
    Ok(fields)
}

/// An SDE's coefficients take x, then the time if there is a `clock`, and then perhaps the mean.
fn coefficient(traced: &PyFunction, clock: bool) -> Result<Function, TraceError> {
    match *traced.0.arguments() {
        [d, _] if !clock => Function::trace([d, 1, d], |[x, _, mean]| traced.0.call(&[x, mean])),
        _ => Ok(traced.0.clone()),
    }
}

#[pyfunction]
pub fn simulate<'py>(
    drift: &PyFunction,
    noise: &Bound<'py, PyAny>,
    is_matrix: bool,
    x0: &Bound<'py, PyAny>,
    settings: &Bound<PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, get) = (x0.py(), |name| settings.get_item(name));
    let clock = flag("time_dependent", &get("time_dependent")?)?;
    let traced = |function| coefficient(function, clock).map_err(Error::from).or_raise(py);
    let noise = match (noise.cast::<PyFunction>(), is_matrix) {
        (Ok(function), true) => Noise::TracedMatrix(traced(function.get())?),
        (Ok(function), false) => Noise::TracedDiagonal(traced(function.get())?),
        (Err(_), true) => Noise::Matrix(Matrix::new("noise", noise)?.view().to_owned()),
        (Err(_), false) => Noise::Diagonal(Vector::new("noise", noise)?.view().to_vec()),
    };
    let new =
        if flag("stratonovich", &get("stratonovich")?)? { Sde::stratonovich } else { Sde::new };
    let (sde, ensemble) = (new(&traced(drift)?, &noise).or_raise(py)?, ensemble(settings)?);
    let (x0, horizon) = (Matrix::new("x0", x0)?, number("horizon", &get("horizon")?)?);
    let (x0, steps) = (x0.view(), bridge::optional("steps", &get("steps")?, count)?);
    fields(py, bridge::run(py, || ensemble.simulate(&sde, x0, horizon, steps))?)
}
