//! The finite chain.

use mdp::{Chain, Class, Error, Objective, ResidualFit, Solver};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;

use super::arrays::{Arrays, GivenMatrix};
use super::convert::{GivenPayoffs, integers, labels, solution};
use crate::bridge::{
    self, Any, Array1, Array2, Dict, Matrix, Settings, Vector, count, fields, number,
};

#[pyclass(frozen, name = "Chain")]
pub struct PyChain(pub Chain);

type Indices<'py> = Bound<'py, PyArray1<u32>>;
type States<'py> = PyResult<Bound<'py, PyArray1<i64>>>;
type Values<'py> = PyResult<Array1<'py>>;

fn values(py: Python, job: impl FnOnce() -> Result<Vec<f64>, Error> + Send) -> Values {
    Ok(bridge::run(py, job)?.into_pyarray(py))
}

#[pymethods]
impl PyChain {
    #[new]
    fn new(
        py: Python,
        matrix: GivenMatrix,
        payoffs: GivenPayoffs,
        terminal: Option<PyReadonlyArray1<i64>>,
    ) -> PyResult<Self> {
        let (payoffs, terminal) = (payoffs.view()?, terminal.map(labels).unwrap_or_default());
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

    fn payoffs<'py>(&self, py: Python<'py>) -> Array1<'py> {
        self.0.payoffs().to_pyarray(py)
    }

    /// The arrays of a CSR matrix, in SciPy's order.
    fn transitions<'py>(&self, py: Python<'py>) -> (Array1<'py>, Indices<'py>, Indices<'py>) {
        let (offsets, next, probabilities) = self.0.transitions();
        (probabilities.to_pyarray(py), next.to_pyarray(py), offsets.to_pyarray(py))
    }

    fn expectation<'py>(&self, of: Any<'_, 'py>) -> Values<'py> {
        let (py, of) = (of.py(), Vector::new("values", of)?);
        let of = of.view();
        values(py, || self.0.expectation(of))
    }

    fn evaluate<'py>(&self, discount: Any, settings: &Dict<'py>) -> PyResult<Dict<'py>> {
        let (py, discount) = (settings.py(), number("discount", discount)?);
        let solver = Solver::read(settings)?;
        solution(py, bridge::run(py, || solver.solve(&self.0.model()?, discount))?)
    }

    fn series<'py>(&self, discount: Any<'_, 'py>, terms: Any) -> Values<'py> {
        let (py, discount, terms) =
            (discount.py(), number("discount", discount)?, count("terms", terms)?);
        values(py, || self.0.series(discount, terms))
    }

    fn stationary<'py>(&self, start: Any<'_, 'py>) -> Values<'py> {
        let (py, start) = (start.py(), Vector::optional("start", start)?);
        let start = start.as_ref().map(Vector::view);
        values(py, || {
            start.map_or_else(|| self.0.stationary(), |start| self.0.stationary_from(start))
        })
    }

    fn stationary_distributions<'py>(&self, py: Python<'py>) -> PyResult<Array2<'py>> {
        Ok(bridge::array(py, bridge::run(py, || self.0.stationary_distributions())?.as_ref()))
    }

    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Dict<'py>>> {
        let class = |class: Class| {
            fields!(py,
                states: integers(py, class.states),
                recurrent: class.recurrent,
                period: class.period,
                phases: integers(py, class.phases),
            )
        };
        py.detach(|| self.0.classes()).into_iter().map(class).collect()
    }

    fn visits<'py>(&self, start: Any<'_, 'py>, discount: Any) -> Values<'py> {
        let (py, start, discount) =
            (start.py(), Vector::new("start", start)?, number("discount", discount)?);
        let start = start.view();
        values(py, || self.0.visits(start, discount))
    }

    fn advance<'py>(&self, start: Any<'_, 'py>, steps: Any) -> Values<'py> {
        let (py, start, steps) = (start.py(), Vector::new("start", start)?, count("steps", steps)?);
        let start = start.view();
        values(py, || self.0.advance(start, steps))
    }

    fn sample<'py>(
        &self,
        starts: PyReadonlyArray1<i64>,
        steps: Any<'_, 'py>,
        seed: Any,
    ) -> States<'py> {
        let (py, starts, steps, seed) =
            (steps.py(), labels(starts), count("steps", steps)?, bridge::seed("seed", seed)?);
        Ok(integers(py, bridge::run(py, || self.0.sample(&starts, steps, seed))?))
    }

    fn draw<'py>(&self, distribution: Any, paths: Any<'_, 'py>, seed: Any) -> States<'py> {
        let (py, distribution) = (paths.py(), Vector::new("distribution", distribution)?);
        let (distribution, paths, seed) =
            (distribution.view(), count("paths", paths)?, bridge::seed("seed", seed)?);
        Ok(integers(py, bridge::run(py, || self.0.draw(distribution, paths, seed))?))
    }

    fn reach<'py>(
        &self,
        goal: PyReadonlyArray1<i64>,
        avoid: PyReadonlyArray1<i64>,
        settings: &Dict<'py>,
    ) -> PyResult<Dict<'py>> {
        let (py, solver) = (settings.py(), Solver::read(settings)?);
        let (goal, avoid) = (labels(goal), labels(avoid));
        let job = || solver.reach(&self.0.model()?, &goal, &avoid, Objective::Maximize);
        solution(py, bridge::run(py, job)?)
    }

    fn fit<'py>(&self, features: Any, discount: Any, settings: &Dict<'py>) -> PyResult<Dict<'py>> {
        let (py, solver) = (settings.py(), ResidualFit::read(settings)?);
        let (features, discount) =
            (Matrix::new("features", features)?, number("discount", discount)?);
        let features = features.view();
        let fit = bridge::run(py, || solver.fit_chain(&self.0, discount, features))?;
        fields!(py,
            weights: fit.weights.into_pyarray(py),
            values: fit.values.into_pyarray(py),
            error_bound: fit.error_bound,
        )
    }
}
