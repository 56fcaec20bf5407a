//! Ensembles.

use numpy::npyffi::NPY_ORDER::NPY_FORTRANORDER;
use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use sgd_meanfield::{Ensemble, Noise, Paths, Sde};

use crate::bridge::{self, Matrix, OrRaise, Vector, array, count, flag, number};
use crate::trace::PyFunction;

pub fn ensemble(settings: &Bound<PyAny>) -> PyResult<Ensemble> {
    let [paths, seed, records, limit, loss_curve, tol] =
        &settings.extract::<[Bound<PyAny>; 6]>()?;
    Ok(Ensemble {
        paths: count("paths", paths)?,
        seed: bridge::seed("seed", seed)?,
        records: count("records", records)?,
        limit: bridge::optional("limit", limit, number)?,
        loss_curve: flag("loss_curve", loss_curve)?,
        tolerance: number("tol", tol)?,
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
    fields.set_item("blown_up", paths.blown_up)?;
    fields.set_item("loss", PyArray1::from_iter(py, paths.loss.iter().map(|loss| loss.value)))?;
    let errors = paths.loss.iter().map(|loss| loss.standard_error);
    fields.set_item("loss_standard_error", PyArray1::from_iter(py, errors))?;
    Ok(fields)
}

#[pyfunction]
pub fn simulate<'py>(
    drift: &PyFunction,
    noise: &Bound<'py, PyAny>,
    is_matrix: bool,
    x0: &Bound<'py, PyAny>,
    horizon: &Bound<PyAny>,
    steps: &Bound<PyAny>,
    settings: &Bound<PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let noise = match (noise.cast::<PyFunction>(), is_matrix) {
        (Ok(traced), true) => Noise::TracedMatrix(traced.get().0.clone()),
        (Ok(traced), false) => Noise::TracedDiagonal(traced.get().0.clone()),
        (Err(_), true) => Noise::Matrix(Matrix::new("noise", noise)?.view().to_owned()),
        (Err(_), false) => Noise::Diagonal(Vector::new("noise", noise)?.view().to_vec()),
    };
    let (py, x0) = (x0.py(), Matrix::new("x0", x0)?);
    let (sde, ensemble) = (Sde::new(&drift.0, &noise).or_raise(py)?, ensemble(settings)?);
    let (x0, horizon, steps) = (x0.view(), number("horizon", horizon)?, count("steps", steps)?);
    fields(py, bridge::run(py, || ensemble.simulate(&sde, x0, horizon, steps))?)
}
