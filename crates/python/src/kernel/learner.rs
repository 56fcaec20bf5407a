//! An estimator's parameters as settings, and the ways to fit them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use core_linalg::check;
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyString};
use supervised_kernel::{Centers, Data, Error, Family, FeatureMap, FeatureRidge, KernelRidge};
use supervised_kernel::{LengthScale, Penalty, Sink};

use super::model::Fitted;
use crate::bridge::{self, InputError, Matrix, OrRaise, Raise, Vector, run};
use crate::trace::PyFunction;

/// Looks up a parameter that is one of `words`, or else has `convert` read it.
fn parameter<T: Clone>(
    estimator: &Bound<PyAny>,
    name: &str,
    words: &[(&'static str, T)],
    convert: impl FnOnce(&Bound<PyAny>) -> PyResult<T>,
) -> PyResult<T> {
    let value = estimator.getattr(name)?;
    match value.cast::<PyString>() {
        Ok(word) => check::choice(name, &word.to_cow()?, words).or_raise(value.py()),
        Err(_) => convert(&value),
    }
}

fn numbers(name: &str, value: &Bound<PyAny>) -> PyResult<Vec<f64>> {
    if value.is_none() {
        return Err(InputError::new_err(format!("{name} is None, but must be given")));
    }
    Ok(Vector::new(name, value)?.view().to_vec())
}

fn degree(estimator: &Bound<PyAny>) -> PyResult<u32> {
    let degree = bridge::count("degree", &estimator.getattr("degree")?)?;
    check::range("degree", degree as f64, degree <= 1000, "at most 1000")
        .or_raise(estimator.py())?;
    Ok(degree as u32)
}

fn family(estimator: &Bound<PyAny>) -> PyResult<Family> {
    let words = [
        ("rbf", Family::Gaussian),
        ("gaussian", Family::Gaussian),
        ("matern12", Family::Matern12),
        ("matern32", Family::Matern32),
        ("matern52", Family::Matern52),
        ("laplacian", Family::Laplacian),
        ("polynomial", Family::Polynomial { degree: 1, offset: 0.0 }),
        ("linear", Family::Linear),
        ("periodic", Family::Periodic { periods: Vec::new() }),
    ];
    let by_name = |value: &Bound<PyAny>| {
        check::choice("kernel", &format!("{value:?}"), &words).or_raise(value.py())
    };
    let optional = |name| Ok::<_, PyErr>(estimator.getattr_opt(name)?.filter(|v| !v.is_none()));
    Ok(match parameter(estimator, "kernel", &words, by_name)? {
        Family::Polynomial { .. } => {
            let offset = optional("offset")?.map_or(Ok(1.0), |v| bridge::number("offset", &v))?;
            Family::Polynomial { degree: degree(estimator)?, offset }
        }
        Family::Periodic { .. } => {
            let period =
                optional("period")?.unwrap_or(estimator.py().None().into_bound(estimator.py()));
            Family::Periodic { periods: numbers("period", &period)? }
        }
        other => other,
    })
}

fn length_scale(estimator: &Bound<PyAny>) -> PyResult<LengthScale> {
    let words = [("auto", LengthScale::Auto), ("shared", LengthScale::Shared)];
    let fixed = |value: &Bound<PyAny>| numbers("length_scale", value).map(LengthScale::Fixed);
    parameter(estimator, "length_scale", &words, fixed)
}

fn centers(estimator: &Bound<PyAny>) -> PyResult<Centers> {
    parameter(estimator, "centers", &[("auto", Centers::Auto)], |value| {
        if value.is_none() {
            Ok(Centers::All)
        } else if value.len().is_ok() {
            Ok(Centers::Given(Matrix::new("centers", value)?.view().to_owned()))
        } else if value.is_instance_of::<PyBool>() {
            Err(InputError::new_err("centers must be \"auto\", None, a count or rows"))
        } else {
            bridge::count("centers", value).map(Centers::Count)
        }
    })
}

/// The ridge, the intercept and the gradients' weight, which every estimator has.
fn common(estimator: &Bound<PyAny>) -> PyResult<(Penalty, bool, Option<f64>)> {
    let ridge = parameter(estimator, "ridge", &[("auto", Penalty::Auto)], |value| {
        Ok(match numbers("ridge", value)?[..] {
            [ridge] => Penalty::Fixed(ridge),
            ref candidates => Penalty::Among(candidates.into()),
        })
    })?;
    let intercept = parameter(estimator, "fit_intercept", &[], |value| value.is_truthy())?;
    let given = |value: &Bound<PyAny>| bridge::number("gradient_weight", value).map(Some);
    let weight = match estimator.hasattr("gradient_weight")? {
        true => parameter(estimator, "gradient_weight", &[("auto", None)], given)?,
        false => None,
    };
    Ok((ridge, intercept, weight))
}

/// The arrays of a chunk `(x, y, weights, gradients)`, borrowed.
struct Chunk<'py>(Matrix<'py>, Matrix<'py>, Option<Vector<'py>>, Option<Matrix<'py>>);

impl<'py> Chunk<'py> {
    fn new(chunk: &Bound<'py, PyAny>) -> PyResult<Self> {
        let [x, y, weights, gradients]: [Bound<PyAny>; 4] = chunk.extract()?;
        let (x, y) = (Matrix::new("X", &x)?, Matrix::new("y", &y)?);
        let weights = Vector::optional("sample_weight", &weights)?;
        Ok(Self(x, y, weights, Matrix::optional("gradients", &gradients)?))
    }

    fn data(&self) -> Data<'_> {
        let (weights, gradients) = (self.2.as_ref(), self.3.as_ref());
        let (weights, gradients) = (weights.map(Vector::view), gradients.map(Matrix::view));
        Data { x: self.0.view(), y: self.1.view(), gradients, weights }
    }
}

/// An error of the fit, or of the code that makes the chunks.
struct Failure(PyErr);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(Python::attach(|py| error.raise(py)))
    }
}

impl Raise for Failure {
    fn raise(self, _: Python) -> PyErr {
        self.0
    }
}

/// Hands each chunk that `chunks()` yields to `sink`.
fn read(chunks: &Py<PyAny>, sink: &mut Sink) -> Result<(), Failure> {
    let iterator = Python::attach(|py| Ok(chunks.bind(py).call0()?.try_iter()?.unbind()));
    let iterator = iterator.map_err(Failure)?;
    // Each chunk is copied, so that other Python threads can run while it is summed.
    let next = |py: Python| {
        let Some(chunk) = iterator.bind(py).clone().next().transpose()? else { return Ok(None) };
        let chunk = Chunk::new(&chunk)?;
        let Data { x, y, gradients, weights } = chunk.data();
        Ok(Some((
            x.to_owned(),
            y.to_owned(),
            gradients.map(|g| g.to_owned()),
            weights.map(Vec::from),
        )))
    };
    while let Some((x, y, gradients, weights)) = Python::attach(next).map_err(Failure)? {
        let (gradients, weights) = (gradients.as_ref().map(|g| g.as_ref()), weights.as_deref());
        sink(&Data { x: x.as_ref(), y: y.as_ref(), gradients, weights })?;
    }
    Ok(())
}

enum Settings {
    Kernel(KernelRidge),
    Features(FeatureRidge),
}

/// Calls the method that both kinds of settings have.
macro_rules! either {
    ($learner:expr, $($call:tt)*) => {
        match &$learner.0 {
            Settings::Kernel(settings) => settings.$($call)*,
            Settings::Features(settings) => settings.$($call)*,
        }
    };
}

#[pyclass(frozen)]
pub struct Learner(Settings);

#[pymethods]
impl Learner {
    #[staticmethod]
    fn kernel(estimator: &Bound<PyAny>, seed: u64) -> PyResult<Self> {
        let (ridge, intercept, gradient_weight) = common(estimator)?;
        let (kernel, length_scale) = (family(estimator)?, length_scale(estimator)?);
        let centers = centers(estimator)?;
        let settings =
            KernelRidge { kernel, length_scale, ridge, intercept, centers, gradient_weight, seed };
        Ok(Self(Settings::Kernel(settings)))
    }

    #[staticmethod]
    fn features(
        estimator: &Bound<PyAny>,
        seed: u64,
        traced: Option<&PyFunction>,
    ) -> PyResult<Self> {
        let (ridge, intercept, gradient_weight) = common(estimator)?;
        let words = [("polynomial", false), ("fourier", true)];
        let unknown = |_: &Bound<PyAny>| {
            Err(InputError::new_err("features must be \"polynomial\", \"fourier\" or a function"))
        };
        let features = if let Some(function) = traced {
            FeatureMap::Traced(function.0.clone())
        } else if parameter(estimator, "features", &words, unknown)? {
            let count = bridge::count("n_components", &estimator.getattr("n_components")?)?;
            let (kernel, length_scale) = (family(estimator)?, length_scale(estimator)?);
            FeatureMap::Fourier { kernel, length_scale, count }
        } else {
            FeatureMap::Polynomial { degree: degree(estimator)? }
        };
        let settings = FeatureRidge { features, ridge, intercept, gradient_weight, seed };
        Ok(Self(Settings::Features(settings)))
    }

    fn fit(&self, py: Python, chunk: &Bound<PyAny>) -> PyResult<Fitted> {
        let chunk = Chunk::new(chunk)?;
        let data = chunk.data();
        run(py, || either!(self, fit(&data))).map(Fitted::from)
    }

    fn fit_chunks(&self, py: Python, chunks: Py<PyAny>) -> PyResult<Fitted> {
        run(py, || either!(self, fit_chunks(|sink| read(&chunks, sink)))).map(Fitted::from)
    }

    /// A stream that begins with the rows of an earlier fit, if there was one.
    fn stream(&self, py: Python, earlier: Option<&Fitted>) -> PyResult<Stream> {
        let stream = match earlier {
            Some(earlier) => run(py, || either!(self, resume(earlier.model())))?,
            None => either!(self, stream()),
        };
        Ok(Stream(Mutex::new(stream)))
    }

    fn classify(
        &self,
        py: Python,
        x: &Bound<PyAny>,
        labels: PyReadonlyArray1<isize>,
        weights: &Bound<PyAny>,
    ) -> PyResult<Fitted> {
        let (x, weights) = (Matrix::new("X", x)?, Vector::optional("sample_weight", weights)?);
        let labels: Vec<usize> = labels.as_array().iter().map(|&label| label as usize).collect();
        let (x, weights) = (x.view(), weights.as_ref().map(Vector::view));
        run(py, || either!(self, classify(x, &labels, weights))).map(Fitted::from)
    }
}

#[pyclass(frozen)]
pub struct Stream(Mutex<supervised_kernel::Stream>);

impl Stream {
    fn lock(&self) -> MutexGuard<'_, supervised_kernel::Stream> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Stream {
    fn push(&self, py: Python, chunk: &Bound<PyAny>) -> PyResult<()> {
        let chunk = Chunk::new(chunk)?;
        let data = chunk.data();
        run(py, || self.lock().push(&data))
    }

    fn model(&self, py: Python) -> PyResult<Fitted> {
        run(py, || self.lock().model()).map(Fitted::from)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        run(py, || self.lock().to_bytes())
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        run(py, || supervised_kernel::Stream::from_bytes(bytes)).map(Mutex::new).map(Self)
    }
}
