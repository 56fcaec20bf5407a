//! The finite chain.

use mdp::{Chain, Class, Error, Objective, Solver};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::approximate::residual_fit;
use super::arrays::{Arrays, labels};
use super::integers;
use super::model::{PyPayoffs, payoffs};
use crate::bridge::{self, Matrix, Vector, count, number};

#[pyclass(frozen, name = "Chain")]
pub struct PyChain(pub Chain);

type Values<'py> = PyResult<Bound<'py, PyArray1<f64>>>;

fn values(py: Python, job: impl FnOnce() -> Result<Vec<f64>, Error> + Send) -> Values {
    Ok(bridge::run(py, job)?.into_pyarray(py))
}

#[pymethods]
impl PyChain {
    #[new]
    fn new(
        matrix: &Bound<PyAny>,
        given: PyPayoffs,
        terminal: Option<PyReadonlyArray1<i64>>,
    ) -> PyResult<Self> {
        let (py, payoffs, terminal) =
            (matrix.py(), payoffs(&given)?, terminal.map(labels).unwrap_or_default());
        let chain = Arrays::new(matrix)?
            .with(py, |matrix| bridge::run(py, || Chain::new(matrix, payoffs, &terminal)));
        chain.map(Self)
    }

    #[staticmethod]
    fn load(py: Python, saved: &[u8]) -> PyResult<Self> {
        bridge::run(py, || Chain::from_bytes(saved)).map(Self)
    }

    fn save(&self, py: Python) -> PyResult<Vec<u8>> {
        bridge::run(py, || self.0.to_bytes())
    }

    fn states(&self) -> usize {
        self.0.states()
    }

    fn payoffs<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.payoffs().to_pyarray(py)
    }

    fn transitions(&self, py: Python) -> PyResult<Py<PyAny>> {
        let (offsets, next, probabilities) = self.0.transitions();
        (probabilities.to_pyarray(py), next.to_pyarray(py), offsets.to_pyarray(py)).into_py_any(py)
    }

    fn expectation<'py>(&self, of: &Bound<'py, PyAny>) -> Values<'py> {
        let (py, of) = (of.py(), Vector::new("values", of)?);
        let of = of.view();
        values(py, || self.0.expectation(of))
    }

    fn evaluate(&self, discount: &Bound<PyAny>, tolerance: &Bound<PyAny>) -> PyResult<Py<PyAny>> {
        let (py, discount) = (discount.py(), number("discount", discount)?);
        let solver = Solver { tolerance: number("tol", tolerance)?, ..Solver::default() };
        super::solution(py, bridge::run(py, || solver.solve(&self.0.model()?, discount))?)
    }

    fn series<'py>(&self, discount: &Bound<'py, PyAny>, terms: &Bound<PyAny>) -> Values<'py> {
        let (py, discount, terms) =
            (discount.py(), number("discount", discount)?, count("terms", terms)?);
        values(py, || self.0.series(discount, terms))
    }

    fn stationary<'py>(&self, start: &Bound<'py, PyAny>) -> Values<'py> {
        let (py, start) = (start.py(), Vector::optional("start", start)?);
        let start = start.as_ref().map(Vector::view);
        values(py, || {
            start.map_or_else(|| self.0.stationary(), |start| self.0.stationary_from(start))
        })
    }

    fn stationary_distributions(&self, py: Python) -> PyResult<Py<PyAny>> {
        bridge::array(py, bridge::run(py, || self.0.stationary_distributions())?.as_ref())
            .into_py_any(py)
    }

    fn classes(&self, py: Python) -> PyResult<Py<PyAny>> {
        let parts = |class: Class| {
            (integers(py, class.states), class.recurrent, class.period, integers(py, class.phases))
        };
        py.detach(|| self.0.classes()).into_iter().map(parts).collect::<Vec<_>>().into_py_any(py)
    }

    fn visits<'py>(&self, start: &Bound<'py, PyAny>, discount: &Bound<PyAny>) -> Values<'py> {
        let (py, start, discount) =
            (start.py(), Vector::new("start", start)?, number("discount", discount)?);
        let start = start.view();
        values(py, || self.0.visits(start, discount))
    }

    fn advance<'py>(&self, start: &Bound<'py, PyAny>, steps: &Bound<PyAny>) -> Values<'py> {
        let (py, start, steps) = (start.py(), Vector::new("start", start)?, count("steps", steps)?);
        let start = start.view();
        values(py, || self.0.advance(start, steps))
    }

    fn sample(
        &self,
        starts: PyReadonlyArray1<i64>,
        steps: &Bound<PyAny>,
        seed: &Bound<PyAny>,
    ) -> PyResult<Py<PyAny>> {
        let (py, starts, steps, seed) =
            (steps.py(), labels(starts), count("steps", steps)?, bridge::seed("seed", seed)?);
        integers(py, bridge::run(py, || self.0.sample(&starts, steps, seed))?).into_py_any(py)
    }

    fn draw(
        &self,
        distribution: &Bound<PyAny>,
        paths: &Bound<PyAny>,
        seed: &Bound<PyAny>,
    ) -> PyResult<Py<PyAny>> {
        let (py, distribution) = (paths.py(), Vector::new("distribution", distribution)?);
        let (distribution, paths, seed) =
            (distribution.view(), count("paths", paths)?, bridge::seed("seed", seed)?);
        integers(py, bridge::run(py, || self.0.draw(distribution, paths, seed))?).into_py_any(py)
    }

    fn reach(
        &self,
        goal: PyReadonlyArray1<i64>,
        avoid: PyReadonlyArray1<i64>,
        tolerance: &Bound<PyAny>,
    ) -> PyResult<Py<PyAny>> {
        let (py, goal, avoid) = (tolerance.py(), labels(goal), labels(avoid));
        let solver = Solver { tolerance: number("tol", tolerance)?, ..Solver::default() };
        super::solution(
            py,
            bridge::run(py, || solver.reach(&self.0.model()?, &goal, &avoid, Objective::Maximize))?,
        )
    }

    fn fit(
        &self,
        features: &Bound<PyAny>,
        discount: &Bound<PyAny>,
        norm: &str,
        ridge: &Bound<PyAny>,
    ) -> PyResult<Py<PyAny>> {
        let (py, features, discount) =
            (ridge.py(), Matrix::new("features", features)?, number("discount", discount)?);
        let (settings, features) = (residual_fit(norm, ridge)?, features.view());
        let fit = bridge::run(py, || settings.fit_chain(&self.0, discount, features))?;
        (fit.weights.into_pyarray(py), fit.values.into_pyarray(py), fit.error_bound).into_py_any(py)
    }
}
