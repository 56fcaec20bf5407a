//! Trainings, their rates, and the tuner.

use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use sgd_meanfield::{
    Criterion, Error, Estimate, Evidence, Feedback, Rates, Training, Tuned, Tuner,
};

use super::objective::PyObjective;
use super::paths;
use crate::bridge::{self, Matrix, OrRaise, Vector, array, count, flag, number};
use crate::trace::PyFunction;

type Any<'a, 'py> = &'a Bound<'py, PyAny>;
type Array<'py> = Bound<'py, PyArray1<f64>>;
type Fields<'py> = Bound<'py, PyDict>;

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

    fn knots<'py>(&self, py: Python<'py>) -> Array<'py> {
        PyArray1::from_slice(py, self.0.knots())
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        array(py, self.0.parameters())
    }

    fn rate(&self, x: Any, mean: Any, progress: Any) -> PyResult<f64> {
        let (py, x, mean) = (x.py(), Vector::new("x", x)?, Vector::new("mean", mean)?);
        self.0.rate(x.view(), mean.view(), number("progress", progress)?).or_raise(py)
    }
}

fn rates(value: Any) -> PyResult<Rates> {
    Ok(if let Ok(feedback) = value.cast::<PyFeedback>() {
        Rates::Feedback(feedback.get().0.clone())
    } else if let Ok(rate) = value.cast::<pyo3::types::PyFloat>() {
        Rates::Constant(rate.value())
    } else {
        Rates::Schedule(Vector::new("rates", value)?.view().to_vec())
    })
}

/// A tuner that has the settings for judging rates, and defaults for searching.
fn judge(criterion: Any) -> PyResult<Tuner> {
    let [loss, variance, paths, seed] = &criterion.extract::<[Bound<PyAny>; 4]>()?;
    let (loss, variance) = (number("loss_weight", loss)?, number("variance_weight", variance)?);
    Ok(Tuner {
        criterion: Criterion { loss, variance },
        paths: bridge::optional("paths", paths, count)?,
        seed: bridge::seed("seed", seed)?,
        ..Tuner::default()
    })
}

fn tuner(criterion: Any, search: Any) -> PyResult<Tuner> {
    let [min_rate, max_rate, most, closed_form] = &search.extract::<[Bound<PyAny>; 4]>()?;
    Ok(Tuner {
        min_rate: number("min_rate", min_rate)?,
        max_rate: number("max_rate", max_rate)?,
        max_iterations: count("max_iterations", most)?,
        closed_form: flag("closed_form", closed_form)?,
        ..judge(criterion)?
    })
}

fn pair(estimate: Estimate) -> (f64, f64) {
    (estimate.value, estimate.standard_error)
}

/// The fields of a tuned result, and what is wrong with it if the search ran out of iterations.
fn tune<R>(
    py: Python,
    search: impl FnOnce() -> Result<Tuned<R>, Error> + Send,
    as_rates: fn(R) -> Rates,
) -> PyResult<(Fields, Option<String>)> {
    let (rates, evidence, fault) = bridge::run(py, || match search() {
        Ok(tuned) => Ok((as_rates(tuned.rates), tuned.evidence, None)),
        Err(ref error @ Error::NotConverged { ref last }) => {
            Ok((last.rates.clone(), last.evidence.clone(), Some(error.to_string())))
        }
        Err(error) => Err(error),
    })?;
    let fields = measurements(py, &evidence)?;
    match rates {
        Rates::Feedback(feedback) => fields.set_item("rates", PyFeedback(feedback))?,
        Rates::Schedule(rates) => fields.set_item("rates", rates.into_pyarray(py))?,
        _ => unreachable!("a search returns a schedule or a feedback"),
    }
    Ok((fields, fault))
}

fn measurements<'py>(py: Python<'py>, evidence: &Evidence) -> PyResult<Fields<'py>> {
    let fields = PyDict::new(py);
    fields.set_item("criterion", pair(evidence.criterion))?;
    fields.set_item("constant_rate", evidence.constant_rate)?;
    fields.set_item("constant_criterion", pair(evidence.constant_criterion))?;
    fields.set_item("gain", pair(evidence.gain))?;
    fields.set_item("paths", evidence.paths)?;
    fields.set_item("iterations", evidence.iterations)?;
    Ok(fields)
}

#[pyclass(name = "Training", frozen)]
pub struct PyTraining(Training);

#[pymethods]
impl PyTraining {
    /// SGD, or with a scale and a horizon its diffusion.
    #[new]
    fn new(
        objective: &PyObjective,
        x0: Any,
        steps: Any,
        diffusion: Option<(Bound<PyAny>, Bound<PyAny>)>,
    ) -> PyResult<Self> {
        let (py, x0, steps) = (x0.py(), Matrix::new("x0", x0)?, count("steps", steps)?);
        let training = match diffusion {
            None => Training::sgd(&objective.0, x0.view(), steps),
            Some((scale, horizon)) => {
                let (scale, horizon) = (number("scale", &scale)?, number("horizon", &horizon)?);
                Training::diffusion(&objective.0, x0.view(), scale, horizon, steps)
            }
        };
        training.map(Self).or_raise(py)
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

    fn simulate<'py>(&self, given: Any<'_, 'py>, settings: Any) -> PyResult<Fields<'py>> {
        let (py, rates, ensemble) = (given.py(), rates(given)?, paths::ensemble(settings)?);
        paths::fields(py, bridge::run(py, || ensemble.train(&self.0, &rates))?)
    }

    fn moments<'py>(&self, given: Any<'_, 'py>, records: Any) -> PyResult<Fields<'py>> {
        let (py, rates, records) = (given.py(), rates(given)?, count("records", records)?);
        let moments = bridge::run(py, || self.0.moments(&rates, records))?;
        let fields = PyDict::new(py);
        fields.set_item("times", moments.times.into_pyarray(py))?;
        fields.set_item("mean", array(py, moments.mean.as_ref()))?;
        fields.set_item("variance", array(py, moments.variance.as_ref()))?;
        fields.set_item("loss", moments.loss.into_pyarray(py))?;
        fields.set_item("covariance", array(py, moments.covariance.as_ref()))?;
        Ok(fields)
    }

    fn sensitivity<'py>(
        &self,
        given: Any<'_, 'py>,
        criterion: Any,
    ) -> PyResult<((f64, f64), Array<'py>)> {
        let (py, rates, tuner) = (given.py(), rates(given)?, judge(criterion)?);
        let found = bridge::run(py, || tuner.sensitivity(&self.0, &rates))?;
        Ok((pair(found.criterion), found.gradient.into_pyarray(py)))
    }

    fn schedule<'py>(
        &self,
        criterion: Any<'_, 'py>,
        search: Any,
    ) -> PyResult<(Fields<'py>, Option<String>)> {
        let (py, tuner) = (criterion.py(), tuner(criterion, search)?);
        tune(py, || tuner.schedule(&self.0), Rates::Schedule)
    }

    fn feedback<'py>(
        &self,
        family: Option<&PyFeedback>,
        criterion: Any<'_, 'py>,
        search: Any,
    ) -> PyResult<(Fields<'py>, Option<String>)> {
        let (py, tuner) = (criterion.py(), tuner(criterion, search)?);
        let search = || match family {
            Some(family) => tuner.fit(&self.0, &family.0),
            None => tuner.feedback(&self.0),
        };
        tune(py, search, Rates::Feedback)
    }
}
