//! A fitted regression or classifier.

use core_linalg::save;
use faer::{Mat, MatRef};
use numpy::PyArray1;
use pyo3::prelude::*;
use supervised_kernel::{Classifier, Error, Family, Kernel, Model};

use super::parameters::name;
use crate::bridge::{self, Any, Array2, Dict, Matrix, array, fields, run};
use crate::trace::PyFunction;

/// One factor of one term of a fitted kernel.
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
    x: Any<'_, 'py>,
    job: impl FnOnce(MatRef<f64>) -> Result<Mat<f64>, Error> + Send,
) -> PyResult<Array2<'py>> {
    let (py, x) = (x.py(), Matrix::new("X", x)?);
    let x = x.view();
    Ok(array(py, run(py, || job(x))?.as_ref()))
}

/// As [`at_rows`], for a job that gives several matrices.
fn several_at_rows<'py>(
    x: Any<'_, 'py>,
    job: impl FnOnce(MatRef<f64>) -> Result<Vec<Mat<f64>>, Error> + Send,
) -> PyResult<Vec<Array2<'py>>> {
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
    fn predict<'py>(&self, x: Any<'_, 'py>) -> PyResult<Array2<'py>> {
        at_rows(x, |x| match &self.0 {
            Kind::Regression(model) => model.predict(x),
            Kind::Classifier(classifier) => classifier.scores(x),
        })
    }

    fn probabilities<'py>(&self, x: Any<'_, 'py>) -> PyResult<Option<Array2<'py>>> {
        let Kind::Classifier(classifier) = &self.0 else { return Ok(None) };
        at_rows(x, |x| classifier.probabilities(x)).map(Some)
    }

    fn gradients<'py>(&self, x: Any<'_, 'py>) -> PyResult<Array2<'py>> {
        at_rows(x, |x| self.model().gradients(x))
    }

    fn variance<'py>(&self, x: Any<'_, 'py>) -> PyResult<Array2<'py>> {
        at_rows(x, |x| self.model().variance(x))
    }

    fn covariance<'py>(&self, x: Any<'_, 'py>) -> PyResult<Vec<Array2<'py>>> {
        several_at_rows(x, |x| self.model().covariance(x))
    }

    fn draws<'py>(&self, x: Any<'_, 'py>, count: Any, seed: u64) -> PyResult<Vec<Array2<'py>>> {
        let count = bridge::count("n_samples", count)?;
        several_at_rows(x, |x| self.model().draws(x, count, seed))
    }

    fn interval<'py>(&self, x: Any<'_, 'py>, coverage: Any) -> PyResult<Vec<Array2<'py>>> {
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

    fn diagnostics<'py>(&self, py: Python<'py>) -> PyResult<Dict<'py>> {
        let found = run(py, || self.model().diagnostics().cloned())?;
        fields!(py,
            leave_one_out_error: PyArray1::from_vec(py, found.leave_one_out_error),
            noise_variance: PyArray1::from_vec(py, found.noise_variance),
            signal_variance: PyArray1::from_vec(py, found.signal_variance),
        )
    }

    #[getter]
    fn inputs(&self) -> usize {
        self.model().inputs()
    }

    /// A regression's outputs, or a classifier's classes.
    #[getter]
    fn outputs(&self) -> usize {
        match &self.0 {
            Kind::Regression(model) => model.outputs(),
            Kind::Classifier(classifier) => classifier.classes(),
        }
    }

    fn ridge(&self) -> f64 {
        self.model().ridge()
    }

    fn monomials<'py>(&self, py: Python<'py>) -> PyResult<Option<Dict<'py>>> {
        let Some(all) = self.model().monomials() else { return Ok(None) };
        fields!(py, exponents: all.exponents(), origin: all.origin(), scales: all.scales())
            .map(Some)
    }

    fn centers<'py>(&self, py: Python<'py>) -> Option<Array2<'py>> {
        self.model().centers().map(|centers| array(py, centers))
    }

    fn coefficients<'py>(&self, py: Python<'py>) -> Array2<'py> {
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

    fn save(&self, py: Python, path: Any, note: &str) -> PyResult<()> {
        let path = bridge::path("path", path)?;
        run(py, || Ok::<(), Error>(save::write_atomically(path, &self.encode(note)?)?))
    }

    #[staticmethod]
    fn load(py: Python, path: Any, classifier: bool) -> PyResult<(Self, String)> {
        let path = bridge::path("path", path)?;
        run(py, || Self::decode(&save::read_bytes(path)?, classifier))
    }
}
