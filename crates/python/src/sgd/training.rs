//! Trainings, their rates, and the tuner.

use numpy::{IntoPyArray, PyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use sgd_meanfield::{Ensemble, Error, Estimate, Feedback, Rates, Training, Tuned, Tuner};

use super::objective::PyObjective;
use super::paths;
use crate::bridge::{self, Any, Array1, Array2, Dict, Matrix, OrRaise, Settings, Vector};
use crate::bridge::{array, count, fields, number, settings, stopped};
use crate::trace::PyFunction;

settings!(Tuner {
    max_rate,
    min_rate,
    loss_weight = criterion.loss,
    variance_weight = criterion.variance,
    paths,
    max_iterations,
    closed_form,
    seed,
});

#[pyclass(name = "Feedback", frozen)]
pub struct PyFeedback(Feedback);

#[pymethods]
impl PyFeedback {
    #[new]
    fn new(law: &PyFunction, knots: Any, parameters: Any) -> PyResult<Self> {
        let (py, knots) = (knots.py(), Vector::new("knots", knots)?);
        let parameters = Matrix::new("parameters", parameters)?;
        Feedback::new(law.0.clone(), knots.view(), parameters.view()).map(Self).or_raise(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Feedback::from_bytes(bytes).map(Self).or_raise(py)
    }

    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn knots<'py>(&self, py: Python<'py>) -> Array1<'py> {
        PyArray1::from_slice(py, self.0.knots())
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Array2<'py> {
        array(py, self.0.parameters())
    }

    fn rate(&self, x: Any, mean: Any, progress: Any) -> PyResult<f64> {
        let (py, x, mean) = (x.py(), Vector::new("x", x)?, Vector::new("mean", mean)?);
        self.0.rate(x.view(), mean.view(), number("progress", progress)?).or_raise(py)
    }
}

fn read_rates(value: Any) -> PyResult<Rates> {
    Ok(if let Ok(feedback) = value.cast::<PyFeedback>() {
        Rates::Feedback(feedback.get().0.clone())
    } else if let Ok(rate) = value.cast::<PyFloat>() {
        Rates::Constant(rate.value())
    } else {
        Rates::Schedule(Vector::new("rates", value)?.view().to_vec())
    })
}

fn estimate(py: Python, estimate: Estimate) -> PyResult<Dict> {
    fields!(py, value: estimate.value, standard_error: estimate.standard_error)
}

/// Runs a search. If it runs out of iterations, the error holds the fields of its best so far.
fn tune<R>(
    py: Python,
    search: impl FnOnce() -> Result<Tuned<R>, Error> + Send,
    as_rates: fn(R) -> Rates,
) -> PyResult<Dict> {
    let (rates, evidence, fault) = bridge::run(py, || match search() {
        Ok(tuned) => Ok((as_rates(tuned.rates), tuned.evidence, None)),
        Err(ref error @ Error::NotConverged { ref last }) => {
            Ok((last.rates.clone(), last.evidence.clone(), Some(error.to_string())))
        }
        Err(error) => Err(error),
    })?;
    let rates = match rates {
        Rates::Feedback(feedback) => PyFeedback(feedback).into_py_any(py)?,
        Rates::Schedule(rates) => rates.into_pyarray(py).into_py_any(py)?,
        _ => unreachable!("a search returns a schedule or a feedback"),
    };
    let tuned = fields!(py,
        rates: rates,
        criterion: estimate(py, evidence.criterion)?,
        constant_rate: evidence.constant_rate,
        constant_criterion: estimate(py, evidence.constant_criterion)?,
        gain: estimate(py, evidence.gain)?,
        paths: evidence.paths,
        iterations: evidence.iterations,
    );
    match fault {
        Some(message) => Err(stopped(message, tuned)),
        None => tuned,
    }
}

#[pyclass(name = "Training", frozen)]
pub struct PyTraining(Training);

#[pymethods]
impl PyTraining {
    #[new]
    fn new(objective: &PyObjective, x0: Any, steps: Any) -> PyResult<Self> {
        let (py, x0, steps) = (x0.py(), Matrix::new("x0", x0)?, count("steps", steps)?);
        Training::sgd(&objective.0, x0.view(), steps).map(Self).or_raise(py)
    }

    #[staticmethod]
    fn diffusion(
        objective: &PyObjective,
        x0: Any,
        scale: Any,
        horizon: Any,
        steps: Any,
    ) -> PyResult<Self> {
        let (py, x0, steps) = (x0.py(), Matrix::new("x0", x0)?, count("steps", steps)?);
        let (scale, horizon) = (number("scale", scale)?, number("horizon", horizon)?);
        Training::diffusion(&objective.0, x0.view(), scale, horizon, steps).map(Self).or_raise(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Training::from_bytes(bytes).map(Self).or_raise(py)
    }

    fn objective(&self) -> PyObjective {
        PyObjective(self.0.objective().clone())
    }

    fn steps(&self) -> usize {
        self.0.steps()
    }

    fn simulate<'py>(&self, rates: Any<'_, 'py>, settings: &Dict) -> PyResult<Dict<'py>> {
        let (py, rates, ensemble) = (rates.py(), read_rates(rates)?, Ensemble::read(settings)?);
        paths::statistics(py, bridge::run(py, || ensemble.train(&self.0, &rates))?)
    }

    fn moments<'py>(&self, rates: Any<'_, 'py>, records: Any) -> PyResult<Dict<'py>> {
        let (py, rates, records) = (rates.py(), read_rates(rates)?, count("records", records)?);
        let moments = bridge::run(py, || self.0.moments(&rates, records))?;
        fields!(py,
            times: moments.times.into_pyarray(py),
            mean: array(py, moments.mean.as_ref()),
            variance: array(py, moments.variance.as_ref()),
            loss: moments.loss.into_pyarray(py),
            covariance: array(py, moments.covariance.as_ref()),
        )
    }

    fn sensitivity<'py>(&self, rates: Any<'_, 'py>, settings: &Dict) -> PyResult<Dict<'py>> {
        let (py, rates, tuner) = (rates.py(), read_rates(rates)?, Tuner::read(settings)?);
        let found = bridge::run(py, || tuner.sensitivity(&self.0, &rates))?;
        fields!(py,
            criterion: estimate(py, found.criterion)?,
            gradient: found.gradient.into_pyarray(py),
        )
    }

    fn schedule<'py>(&self, settings: &Dict<'py>) -> PyResult<Dict<'py>> {
        let tuner = Tuner::read(settings)?;
        tune(settings.py(), || tuner.schedule(&self.0), Rates::Schedule)
    }

    fn feedback<'py>(
        &self,
        family: Option<&PyFeedback>,
        settings: &Dict<'py>,
    ) -> PyResult<Dict<'py>> {
        let tuner = Tuner::read(settings)?;
        let search = || match family {
            Some(family) => tuner.fit(&self.0, &family.0),
            None => tuner.feedback(&self.0),
        };
        tune(settings.py(), search, Rates::Feedback)
    }
}
