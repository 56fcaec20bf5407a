//! Regions and problems.

use hjb_deterministic::{Noise, Problem, Region};
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::bridge::{self, Matrix, OrRaise, Vector, array};
use crate::trace::PyFunction;

#[pyclass(frozen, name = "Region")]
pub struct PyRegion(pub Region);

#[pymethods]
impl PyRegion {
    #[staticmethod]
    fn between(low: &Bound<PyAny>, high: &Bound<PyAny>) -> PyResult<Self> {
        let region =
            Region::between(Vector::new("low", low)?.view(), Vector::new("high", high)?.view());
        region.map(Self).or_raise(low.py())
    }

    #[staticmethod]
    fn samples(rows: &Bound<PyAny>) -> PyResult<Self> {
        Region::samples(Matrix::new("region", rows)?.view()).map(Self).or_raise(rows.py())
    }

    #[getter]
    fn states(&self) -> usize {
        self.0.states()
    }
}

#[pyclass(frozen, name = "Problem")]
pub struct PyProblem(pub Problem);

fn noise(value: &Bound<PyAny>) -> PyResult<Noise> {
    Ok(match value.getattr("ndim")?.extract()? {
        0 => Noise::Scalar(bridge::number("noise", value)?),
        1 => Noise::Diagonal(Vector::new("noise", value)?.view().into()),
        _ => Noise::Matrix(Matrix::new("noise", value)?.view().to_owned()),
    })
}

#[pymethods]
impl PyProblem {
    #[new]
    fn new(
        dynamics: &PyFunction,
        cost: &PyFunction,
        region: &PyRegion,
        settings: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let get = |name| settings.get_item(name);
        let [low, high] = [get("low")?, get("high")?];
        let mut builder =
            Problem::builder(region.0.clone(), bridge::count("controls", &get("controls")?)?)
                .discount_rate(bridge::number("discount_rate", &get("discount_rate")?)?)
                .noise(noise(&get("noise")?)?)
                .control_bounds(
                    Vector::new("the low control bound", &low)?.view(),
                    Vector::new("the high control bound", &high)?.view(),
                );
        for (state, period) in get("periodic")?.cast::<PyDict>()? {
            let state = bridge::count("a periodic state", &state)?;
            builder = builder.periodic(state, bridge::number("a period", &period)?);
        }
        if let Some(state) = Vector::optional("equilibrium", &get("equilibrium")?)? {
            builder = builder.equilibrium(state.view());
        }
        if let Some(control) =
            Vector::optional("equilibrium_control", &get("equilibrium_control")?)?
        {
            builder = builder.equilibrium_control(control.view());
        }
        bridge::run(settings.py(), || builder.functions(&dynamics.0, &cost.0)).map(Self)
    }

    /// The running cost, or the dynamics.
    fn evaluate<'py>(
        &self,
        cost: bool,
        x: &Bound<'py, PyAny>,
        u: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, x, u) = (x.py(), Matrix::new("x", x)?, Matrix::new("u", u)?);
        let (x, u) = (x.view(), u.view());
        let job = || if cost { self.0.cost(x, u) } else { self.0.dynamics(x, u) };
        Ok(array(py, bridge::run(py, job)?.as_ref()))
    }

    fn best_control<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        costate: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, x, costate) = (x.py(), Matrix::new("x", x)?, Matrix::new("costate", costate)?);
        let (x, costate) = (x.view(), costate.view());
        Ok(array(py, bridge::run(py, || self.0.best_control(x, costate))?.as_ref()))
    }

    fn linearization<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (at, fields) = (bridge::run(py, || self.0.linearization())?, PyDict::new(py));
        for (name, vector) in
            [("state", &at.state), ("control", &at.control), ("costate", &at.costate)]
        {
            fields.set_item(name, PyArray1::from_slice(py, vector))?;
        }
        let matrices = [&at.a, &at.b, &at.q, &at.r, &at.s, &at.curvature, &at.gain];
        for (name, matrix) in ["A", "B", "Q", "R", "S", "X", "K"].into_iter().zip(matrices) {
            fields.set_item(name, array(py, matrix.as_ref()))?;
        }
        fields.set_item("cost_rate", at.cost_rate)?;
        Ok(fields)
    }
}
