//! Stages and networks.

use deep_control::{Activation, Architecture, Field, Flow, Network, Precision, Scheme, Stage};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bridge::{self, Any, Array1, Array2, Dict, Matrix, OrRaise, Setting, Vector};
use crate::bridge::{array, count, fields, named, number, run};
use crate::trace::PyFunction;

named!(Activation);
named!(Scheme);

#[pyfunction]
pub fn usual_width(samples: usize, inputs: usize, outputs: usize) -> usize {
    Architecture::usual_width(samples, inputs, outputs)
}

#[pyfunction]
pub fn activation_for_classes(inputs: usize) -> &'static str {
    Activation::for_classes(inputs).name()
}

#[pyclass(frozen, name = "Stage")]
pub struct PyStage(Stage);

#[pymethods]
impl PyStage {
    #[staticmethod]
    fn dense(width: Any, activation: Any) -> PyResult<Self> {
        Ok(Self(Stage::Dense {
            outputs: count("width", width)?,
            activation: Activation::read("activation", activation)?,
        }))
    }

    #[staticmethod]
    fn resize(width: Any) -> PyResult<Self> {
        Ok(Self(Stage::Resize { outputs: count("width", width)? }))
    }

    /// `field` is a traced function if there is a `guess`, and otherwise names an activation.
    #[staticmethod]
    fn flow(
        field: Any,
        guess: Any,
        network: Option<&PyNetwork>,
        layers: Any,
        horizon: Any,
        scheme: Any,
        shared: Any,
    ) -> PyResult<Self> {
        let field = match Vector::optional("guess", guess)? {
            Some(guess) => {
                let function = field.cast::<PyFunction>()?.get().0.clone();
                match network {
                    Some(network) => Field::around_network(&function, guess.view(), &network.0),
                    None => Field::from_function(function, guess.view()),
                }
                .or_raise(field.py())?
            }
            None => Field::Neural(Activation::read("activation", field)?),
        };
        let (layers, horizon) = (count("layers", layers)?, number("horizon", horizon)?);
        let scheme = Scheme::read("scheme", scheme)?;
        let shared = bridge::flag("shared", shared)?;
        Ok(Self(Stage::Flow(Flow { field, layers, horizon, scheme, shared })))
    }
}

#[pyclass(frozen, name = "Network")]
pub struct PyNetwork(pub Network);

#[pymethods]
impl PyNetwork {
    #[new]
    fn new(
        inputs: Any,
        stages: Vec<PyRef<PyStage>>,
        parameters: Any,
        single: bool,
        seed: Any,
    ) -> PyResult<Self> {
        let (py, stages) = (inputs.py(), stages.iter().map(|stage| stage.0.clone()));
        let precision = if single { Precision::Single } else { Precision::Double };
        let architecture = Architecture::new(count("inputs", inputs)?, stages)
            .or_raise(py)?
            .with_precision(precision);
        let seed = bridge::seed("seed", seed)?;
        Ok(Self(match Vector::optional("parameters", parameters)? {
            Some(parameters) => {
                Network::new(&architecture, parameters.view().to_vec()).or_raise(py)?
            }
            None => Network::random(&architecture, seed),
        }))
    }

    /// The fields of `covalue.deep._objective.Layout`, for each stage.
    fn layout<'py>(&self, py: Python<'py>) -> PyResult<Vec<Dict<'py>>> {
        let architecture = self.0.architecture();
        let describe = |(index, stage): (usize, &Stage)| {
            let (kind, controls) = match stage {
                Stage::Dense { .. } => ("dense", None),
                Stage::Resize { .. } => ("resize", None),
                Stage::Flow(flow @ Flow { field: Field::Neural(_), .. }) => {
                    ("flow", Some(flow.controls()))
                }
                Stage::Flow(flow) => ("equation", Some(flow.controls())),
            };
            let range = architecture.parameters_of(index);
            fields!(py,
                kind: kind,
                start: range.start,
                end: range.end,
                inputs: architecture.width_before(index),
                outputs: architecture.width_before(index + 1),
                controls: controls,
            )
        };
        architecture.stages().iter().enumerate().map(describe).collect()
    }

    fn is_single(&self) -> bool {
        self.0.architecture().precision() == Precision::Single
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Array1<'py> {
        PyArray1::from_slice(py, self.0.parameters())
    }

    fn input_scaling(&self) -> [&[f64]; 2] {
        [self.0.input_scaling().offset(), self.0.input_scaling().spread()]
    }

    fn output_scaling(&self) -> [&[f64]; 2] {
        [self.0.output_scaling().offset(), self.0.output_scaling().spread()]
    }

    fn with_parameters(&self, parameters: Any) -> PyResult<Self> {
        let values = Vector::new("parameters", parameters)?.view().to_vec();
        self.0.with_parameters(values).map(Self).or_raise(parameters.py())
    }

    fn predict<'py>(&self, x: Any<'_, 'py>, softmax: bool) -> PyResult<Array2<'py>> {
        let (py, x) = (x.py(), Matrix::new("x", x)?);
        let x = x.view();
        let outputs =
            run(py, || if softmax { self.0.probabilities(x) } else { self.0.predict(x) })?;
        Ok(array(py, outputs.as_ref()))
    }

    fn classify<'py>(&self, x: Any<'_, 'py>, labels: Any) -> PyResult<Array1<'py>> {
        let (py, x, labels) = (x.py(), Matrix::new("x", x)?, Vector::new("labels", labels)?);
        let (x, labels) = (x.view(), labels.view());
        Ok(PyArray1::from_vec(py, run(py, || self.0.classify(x, labels))?))
    }

    fn states<'py>(&self, x: Any<'_, 'py>) -> PyResult<Vec<Array2<'py>>> {
        let (py, x) = (x.py(), Matrix::new("x", x)?);
        let x = x.view();
        Ok(run(py, || self.0.states(x))?
            .into_iter()
            .map(|state| array(py, state.as_ref()))
            .collect())
    }

    fn refine(&self, factor: Any) -> PyResult<Self> {
        self.0.refine(count("factor", factor)?).map(Self).or_raise(factor.py())
    }

    fn lipschitz_bound(&self, py: Python) -> PyResult<f64> {
        run(py, || self.0.lipschitz_bound())
    }

    fn function(&self, py: Python, parametric: bool) -> PyResult<PyFunction> {
        let function = if parametric { self.0.parametric_function() } else { self.0.function() };
        function.map(PyFunction).or_raise(py)
    }

    fn notes(&self) -> &str {
        self.0.notes()
    }

    fn with_notes(&self, notes: String) -> Self {
        Self(self.0.clone().with_notes(notes))
    }

    fn save(&self, py: Python, path: Any) -> PyResult<()> {
        let path = bridge::path("path", path)?;
        run(py, || self.0.save(path))
    }

    #[staticmethod]
    fn load(py: Python, path: Any) -> PyResult<Self> {
        let path = bridge::path("path", path)?;
        run(py, || Network::load(path)).map(Self)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.0.to_bytes().or_raise(py)?))
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Network::from_bytes(bytes).map(Self).or_raise(py)
    }
}
