//! The ways to fit an estimator's settings.

use std::sync::{Mutex, MutexGuard, PoisonError};

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use supervised_kernel::{Data, Error, FeatureRidge, KernelRidge, Sink};

use super::model::Fitted;
use super::parameters::Parameters;
use crate::bridge::{Any, Matrix, Raise, Vector, exit, run};
use crate::trace::PyFunction;

/// The arrays of a chunk of rows, borrowed.
struct Chunk<'py> {
    x: Matrix<'py>,
    y: Matrix<'py>,
    weights: Option<Vector<'py>>,
    gradients: Option<Matrix<'py>>,
}

impl<'py> Chunk<'py> {
    fn new(chunk: Any<'_, 'py>) -> PyResult<Self> {
        Ok(Self {
            x: Matrix::new("X", &chunk.get_item("x")?)?,
            y: Matrix::new("y", &chunk.get_item("y")?)?,
            weights: Vector::optional("sample_weight", &chunk.get_item("weights")?)?,
            gradients: Matrix::optional("gradients", &chunk.get_item("gradients")?)?,
        })
    }

    fn data(&self) -> Data<'_> {
        Data {
            x: self.x.view(),
            y: self.y.view(),
            weights: self.weights.as_ref().map(Vector::view),
            gradients: self.gradients.as_ref().map(Matrix::view),
        }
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
    while let Some((x, y, gradients, weights)) = exit::attach(next).map_err(Failure)? {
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
    fn for_kernel(estimator: Bound<PyAny>, seed: u64) -> PyResult<Self> {
        Ok(Self(Settings::Kernel(Parameters(estimator).kernel_ridge(seed)?)))
    }

    #[staticmethod]
    fn for_features(
        estimator: Bound<PyAny>,
        seed: u64,
        traced: Option<&PyFunction>,
    ) -> PyResult<Self> {
        let traced = traced.map(|function| function.0.clone());
        Ok(Self(Settings::Features(Parameters(estimator).feature_ridge(seed, traced)?)))
    }

    fn fit(&self, py: Python, chunk: Any) -> PyResult<Fitted> {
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
        x: Any,
        labels: PyReadonlyArray1<isize>,
        weights: Any,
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
    fn push(&self, py: Python, chunk: Any) -> PyResult<()> {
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
