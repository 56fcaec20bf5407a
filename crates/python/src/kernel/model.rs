//! A fitted regression or classifier.

use core_linalg::save;
use faer::{Mat, MatRef};
use numpy::PyArray2;
use pyo3::prelude::*;
use supervised_kernel::{Classifier, Error, Model};

use crate::bridge::{self, Matrix, array, run};

type Array<'py> = Bound<'py, PyArray2<f64>>;

/// The exponents of monomials, and the origin and the scales of their inputs.
type Monomials = (Vec<Vec<u32>>, [Vec<f64>; 2]);

enum Kind {
    Regression(Model),
    Classifier(Classifier),
}

#[pyclass(frozen)]
pub struct Fitted(Kind);

impl From<Model> for Fitted {
    fn from(model: Model) -> Self {
        Self(Kind::Regression(model))
    }
}

impl From<Classifier> for Fitted {
    fn from(classifier: Classifier) -> Self {
        Self(Kind::Classifier(classifier))
    }
}

fn at_rows<'py>(
    x: &Bound<'py, PyAny>,
    job: impl FnOnce(MatRef<f64>) -> Result<Mat<f64>, Error> + Send,
) -> PyResult<Array<'py>> {
    let (py, x) = (x.py(), Matrix::new("X", x)?);
    let x = x.view();
    Ok(array(py, run(py, || job(x))?.as_ref()))
}

impl Fitted {
    pub fn model(&self) -> &Model {
        match &self.0 {
            Kind::Regression(model) => model,
            Kind::Classifier(classifier) => classifier.model(),
        }
    }

    fn encode(&self, note: &str) -> Result<Vec<u8>, Error> {
        match &self.0 {
            Kind::Regression(model) => model.to_bytes_with_note(note),
            Kind::Classifier(classifier) => classifier.to_bytes_with_note(note),
        }
    }

    fn decode(bytes: &[u8], classifier: bool) -> Result<(Self, String), Error> {
        match classifier {
            true => Classifier::from_bytes_with_note(bytes).map(|(it, note)| (it.into(), note)),
            false => Model::from_bytes_with_note(bytes).map(|(it, note)| (it.into(), note)),
        }
    }
}

#[pymethods]
impl Fitted {
    /// A regression's outputs, or a classifier's scores.
    fn predict<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        at_rows(x, |x| match &self.0 {
            Kind::Regression(model) => model.predict(x),
            Kind::Classifier(classifier) => classifier.scores(x),
        })
    }

    fn probabilities<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Option<Array<'py>>> {
        let Kind::Classifier(classifier) = &self.0 else { return Ok(None) };
        at_rows(x, |x| classifier.probabilities(x)).map(Some)
    }

    fn gradients<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        at_rows(x, |x| self.model().gradients(x))
    }

    fn variance<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        at_rows(x, |x| self.model().variance(x))
    }

    fn diagnostics(&self, py: Python) -> PyResult<[Vec<f64>; 3]> {
        let found = run(py, || self.model().diagnostics().cloned())?;
        Ok([found.leave_one_out_error, found.noise_variance, found.signal_variance])
    }

    /// The inputs, and the outputs or classes.
    fn shape(&self) -> (usize, usize) {
        match &self.0 {
            Kind::Regression(model) => (model.inputs(), model.outputs()),
            Kind::Classifier(classifier) => (classifier.model().inputs(), classifier.classes()),
        }
    }

    fn ridge(&self) -> f64 {
        self.model().ridge()
    }

    fn length_scales(&self) -> Option<Vec<f64>> {
        let kernel = self.model().kernel()?;
        Some((0..self.model().inputs()).map(|input| kernel.length_scale(input)).collect())
    }

    fn monomials(&self) -> Option<Monomials> {
        let monomials = self.model().monomials()?;
        Some((monomials.exponents(), [monomials.origin().into(), monomials.scales().into()]))
    }

    fn centers<'py>(&self, py: Python<'py>) -> Option<Array<'py>> {
        self.model().centers().map(|centers| array(py, centers))
    }

    fn coefficients<'py>(&self, py: Python<'py>) -> Array<'py> {
        array(py, self.model().coefficients())
    }

    fn intercept(&self) -> Vec<f64> {
        self.model().intercept().into()
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        run(py, || self.encode(""))
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8], classifier: bool) -> PyResult<Self> {
        Ok(run(py, || Self::decode(bytes, classifier))?.0)
    }

    fn save(&self, py: Python, path: &Bound<PyAny>, note: &str) -> PyResult<()> {
        let path = bridge::path("path", path)?;
        run(py, || Ok::<(), Error>(save::write_atomically(path, &self.encode(note)?)?))
    }

    #[staticmethod]
    fn load(py: Python, path: &Bound<PyAny>, classifier: bool) -> PyResult<(Self, String)> {
        let path = bridge::path("path", path)?;
        run(py, || Self::decode(&save::read_bytes(path)?, classifier))
    }
}
