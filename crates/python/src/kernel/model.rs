//! A fitted regression or classifier.

use core_linalg::save;
use faer::{Mat, MatRef};
use numpy::PyArray2;
use pyo3::prelude::*;
use supervised_kernel::{Classifier, Error, Family, Kernel, Model};

use super::parameters::name;
use crate::bridge::{self, Matrix, array, run};
use crate::trace::PyFunction;

type Array<'py> = Bound<'py, PyArray2<f64>>;

/// The exponents of monomials, and the origin and the scales of their inputs.
type Monomials = (Vec<Vec<u32>>, [Vec<f64>; 2]);

/// One of the kernels that a fit's is made of.
#[derive(IntoPyObject)]
struct Part {
    term: usize,
    weight: f64,
    kernel: &'static str,
    length_scale: Vec<f64>,
    period: Vec<f64>,
}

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

/// As [`at_rows`], for a job that gives several matrices.
fn several_at_rows<'py>(
    x: &Bound<'py, PyAny>,
    job: impl FnOnce(MatRef<f64>) -> Result<Vec<Mat<f64>>, Error> + Send,
) -> PyResult<Vec<Array<'py>>> {
    let (py, x) = (x.py(), Matrix::new("X", x)?);
    let x = x.view();
    Ok(run(py, || job(x))?.iter().map(|matrix| array(py, matrix.as_ref())).collect())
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

    fn covariance<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Vec<Array<'py>>> {
        several_at_rows(x, |x| self.model().covariance(x))
    }

    fn draws<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        count: &Bound<PyAny>,
        seed: u64,
    ) -> PyResult<Vec<Array<'py>>> {
        let count = bridge::count("n_samples", count)?;
        several_at_rows(x, |x| self.model().draws(x, count, seed))
    }

    fn interval<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        coverage: &Bound<PyAny>,
    ) -> PyResult<Vec<Array<'py>>> {
        let coverage = bridge::number("coverage", coverage)?;
        several_at_rows(x, |x| self.model().interval(x, coverage).map(Vec::from))
    }

    fn traced_predict(&self, py: Python) -> PyResult<PyFunction> {
        let traced = || match &self.0 {
            Kind::Regression(model) => model.traced(),
            Kind::Classifier(classifier) => classifier.traced(),
        };
        run(py, traced).map(PyFunction)
    }

    fn traced_probabilities(&self, py: Python) -> PyResult<Option<PyFunction>> {
        let Kind::Classifier(classifier) = &self.0 else { return Ok(None) };
        run(py, || classifier.traced_probabilities()).map(|function| Some(PyFunction(function)))
    }

    fn traced_variance(&self, py: Python) -> PyResult<PyFunction> {
        run(py, || self.model().traced_variance()).map(PyFunction)
    }

    /// The factors of each term of the kernel. Features have none.
    fn parts(&self) -> Vec<Part> {
        let Some(kernel) = self.model().kernel() else { return Vec::new() };
        let inputs = || 0..self.model().inputs();
        let part = |term, weight, family: &Family, factor: Option<&Kernel>| {
            let scale = |a| kernel.length_scale(a) * factor.map_or(1.0, |own| own.length_scale(a));
            let period = inputs().map(|a| family.period(a).unwrap_or(f64::INFINITY)).collect();
            let length_scale = inputs().map(scale).collect();
            Part { term, weight, kernel: name(family), length_scale, period }
        };
        let Family::Sum(terms) = kernel.family() else {
            return vec![part(0, 1.0, kernel.family(), None)];
        };
        let factors = terms.iter().enumerate().flat_map(|(place, term)| {
            term.factors.iter().map(move |factor| (place, term.weight, factor))
        });
        factors.map(|(place, weight, own)| part(place, weight, own.family(), Some(own))).collect()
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
