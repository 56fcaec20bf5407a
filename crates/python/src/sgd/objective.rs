//! Objectives, and single runs on them.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use sgd_meanfield::{Descent, Error, Objective};

use crate::bridge::{self, Any, Array1, Array2, Dict, Matrix, OrRaise, Settings, Vector};
use crate::bridge::{array, count, number, settings};
use crate::trace::PyFunction;

settings!(Descent { seed, records });

#[pyclass(name = "Objective", frozen)]
pub struct PyObjective(pub Objective);

fn batched(objective: Result<Objective, Error>, batch_size: Any) -> PyResult<PyObjective> {
    let size = count("batch_size", batch_size)?;
    objective.and_then(|each| each.with_batch_size(size)).map(PyObjective).or_raise(batch_size.py())
}

#[pymethods]
impl PyObjective {
    #[staticmethod]
    fn traced(loss: &PyFunction, data: Any, batch_size: Any) -> PyResult<Self> {
        let objective = match Matrix::optional("data", data)? {
            Some(data) => Objective::over_rows(&loss.0, data.view()),
            None => Objective::gaussian(&loss.0),
        };
        batched(objective, batch_size)
    }

    #[staticmethod]
    fn linear(
        logistic: bool,
        features: Any,
        y: Any,
        ridge: Any,
        batch_size: Any,
    ) -> PyResult<Self> {
        let make = if logistic { Objective::logistic } else { Objective::least_squares };
        let y = Vector::new(if logistic { "labels" } else { "targets" }, y)?;
        batched(
            make(Matrix::new("features", features)?.view(), y.view(), number("ridge", ridge)?),
            batch_size,
        )
    }

    #[staticmethod]
    fn quadratic(hessian: Any, minimizer: Any, covariance: Any, batch_size: Any) -> PyResult<Self> {
        let objective = Objective::quadratic(
            Matrix::new("hessian", hessian)?.view(),
            Vector::new("minimizer", minimizer)?.view(),
            Matrix::new("noise_covariance", covariance)?.view(),
        );
        batched(objective, batch_size)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Objective::from_bytes(bytes).map(Self).or_raise(py)
    }

    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn batch_size(&self) -> usize {
        self.0.batch_size()
    }

    fn evaluate<'py>(&self, x: Any<'_, 'py>) -> PyResult<(f64, Array1<'py>)> {
        let (py, x) = (x.py(), Vector::new("x", x)?);
        let x = x.view();
        let found = bridge::run(py, || self.0.evaluate(x))?;
        Ok((found.value, found.gradient.into_pyarray(py)))
    }

    fn noise<'py>(&self, x: Any<'_, 'py>, root: bool) -> PyResult<Array2<'py>> {
        let (py, x) = (x.py(), Vector::new("x", x)?);
        let (compute, x) =
            (if root { Objective::noise_root } else { Objective::noise_covariance }, x.view());
        Ok(array(py, bridge::run(py, || compute(&self.0, x))?.as_ref()))
    }

    /// The steps that were recorded, and the points there.
    fn descend<'py>(
        &self,
        x0: Any<'_, 'py>,
        rates: Any,
        stochastic: bool,
        settings: &Dict,
    ) -> PyResult<(Vec<usize>, Array2<'py>)> {
        let run = if stochastic { Descent::stochastic } else { Descent::exact };
        let descent = Descent::read(settings)?;
        let (py, x0, rates) = (x0.py(), Vector::new("x0", x0)?, Vector::new("rates", rates)?);
        let (x0, rates) = (x0.view(), rates.view());
        let trajectory = bridge::run(py, || run(&descent, &self.0, x0, rates))?;
        Ok((trajectory.steps, array(py, trajectory.points.as_ref())))
    }
}
