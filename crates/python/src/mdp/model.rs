//! The finite model and its exact methods.

use std::sync::Arc;
use std::time::Duration;

use core_linalg::check;
use mdp::{Bellman, Checkpoints, Detached, Error, Method, Model, Objective, Sizes, Solver, Step};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Arrays, GivenMatrix};
use super::chain::PyChain;
use super::convert::{GivenPayoffs, average_solution, integers, labels, solution};
use super::ranks::PyRanks;
use crate::bridge::{
    self, Any, Array1, Dict, OrRaise, Setting, Settings, Vector, count, fields, number,
};
use crate::trace::PyFunction;

#[pyclass(frozen, name = "Model")]
pub struct PyModel {
    detached: Detached,
    /// The caller's arrays, unless the model made its own copy.
    arrays: Option<Arc<Arrays>>,
}

impl PyModel {
    /// A model that has its own matrix.
    pub fn owning(model: Model<'static>) -> Result<Self, Error> {
        Ok(Self { detached: model.detach().ok_or(Error::Changed)?, arrays: None })
    }

    /// Runs `job` on the model, and fails if it depends on borrowed arrays that have changed.
    pub fn run<T: Send>(
        &self,
        py: Python,
        job: impl FnOnce(&Model) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        match &self.arrays {
            Some(arrays) => {
                arrays.with(py, |matrix| bridge::run(py, || self.detached.with(matrix, job)))
            }
            None => bridge::run(py, || job(&self.detached.owned().ok_or(Error::Changed)?)),
        }
    }
}

/// A folder or `None`, and the seconds between checkpoints.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct GivenCheckpoints<'py> {
    folder: Bound<'py, PyAny>,
    every: Bound<'py, PyAny>,
}

impl GivenCheckpoints<'_> {
    fn checked(&self) -> PyResult<Option<Checkpoints>> {
        let seconds = number("checkpoint_every", &self.every)?;
        check::non_negative("checkpoint_every", seconds).or_raise(self.every.py())?;
        let every = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        let folder = bridge::optional("checkpoint", &self.folder, bridge::path)?;
        Ok(folder.map(|folder| Checkpoints { folder, every }))
    }
}

#[pymethods]
impl PyModel {
    #[new]
    fn new(
        py: Python,
        matrix: GivenMatrix,
        states: PyReadonlyArray1<i64>,
        actions: PyReadonlyArray1<i64>,
        payoffs: GivenPayoffs,
        terminal: Option<PyReadonlyArray1<i64>>,
        ranks: Option<&Bound<PyRanks>>,
    ) -> PyResult<Self> {
        let payoffs = payoffs.view()?;
        let (states, actions) = (states.as_array(), actions.as_array());
        let terminal = terminal.map(labels).unwrap_or_default();
        let pair = |row: usize| (states[row] as usize, actions[row] as usize);
        let check_lengths = |rows: usize| {
            check::length("states", states.len(), rows)?;
            check::length("actions", actions.len(), rows)
        };
        let (arrays, detached);
        if let Some(ranks) = ranks.map(|ranks| &ranks.get().0).filter(|ranks| ranks.size() > 1) {
            let next;
            (arrays, next) = Arrays::of_rank(matrix)?;
            macro_rules! split {
                ($index:ty) => {
                    arrays.with_next::<$index, _>(&next, |rows| {
                        bridge::run(py, || {
                            check_lengths(rows.offsets.len().saturating_sub(1))?;
                            let model = Model::split_pairs(ranks, rows, pair, payoffs, &terminal);
                            model?.detach().ok_or(Error::Changed)
                        })
                    })?
                };
            }
            detached = if next.cast::<PyArray1<i32>>().is_ok() { split!(i32) } else { split!(i64) };
        } else {
            arrays = Arrays::new(matrix)?;
            detached = arrays.with(py, |matrix| {
                bridge::run(py, || {
                    check::at_least("the number of states", matrix.states(), 1)?;
                    check_lengths(matrix.rows())?;
                    Model::from_fn(matrix, pair, payoffs, &terminal)?.detach().ok_or(Error::Changed)
                })
            })?;
        }
        Ok(Self { arrays: detached.owned().is_none().then(|| Arc::new(arrays)), detached })
    }

    /// `sizes` are those of the coordinates of the states, the actions and the events.
    #[staticmethod]
    fn check_sizes(py: Python, sizes: [Vec<usize>; 3]) -> PyResult<()> {
        Sizes::new(&sizes[0], &sizes[1], &sizes[2]).check().or_raise(py)
    }

    #[staticmethod]
    fn from_step(
        function: &Bound<PyFunction>,
        sizes: [Vec<usize>; 3],
        objective: Any,
        terminal: Option<PyReadonlyArray1<i64>>,
        ranks: Option<&Bound<PyRanks>>,
    ) -> PyResult<Self> {
        let ranks = ranks.map(|ranks| &ranks.get().0);
        let (py, function) = (function.py(), function.get().0.clone());
        let objective = Objective::read("objective", objective)?;
        let terminal = terminal.map(labels).unwrap_or_default();
        bridge::run(py, || {
            let sizes = Sizes::new(&sizes[0], &sizes[1], &sizes[2]);
            let step = Step::traced(sizes, function)?.terminal(&terminal);
            Self::owning(match ranks {
                Some(ranks) => Model::split_step(ranks, step, objective)?,
                None => Model::from_step(step, objective)?,
            })
        })
    }

    #[staticmethod]
    fn load(py: Python, saved: &[u8]) -> PyResult<Self> {
        bridge::run(py, || Self::owning(Model::from_bytes(saved)?))
    }

    fn own_states(&self) -> (usize, usize) {
        let own = self.detached.own_states();
        (own.start, own.end)
    }

    fn save(&self, py: Python) -> PyResult<Vec<u8>> {
        self.run(py, |model| model.to_bytes())
    }

    fn solve<'py>(
        &self,
        discount: Any,
        settings: &Dict<'py>,
        method: Any,
        evaluation_sweeps: Any,
        start: Any,
        checkpoints: GivenCheckpoints,
    ) -> PyResult<Dict<'py>> {
        let (py, sweeps) = (settings.py(), count("evaluation_sweeps", evaluation_sweeps)?);
        let methods = [
            ("auto", Method::Auto),
            ("value_iteration", Method::ValueIteration),
            ("q_iteration", Method::QIteration),
            ("policy_iteration", Method::PolicyIteration),
            ("modified_policy_iteration", Method::ModifiedPolicyIteration { sweeps }),
        ];
        let method = bridge::choice("method", method, &methods)?;
        let solver = Solver { method, ..Solver::read(settings)? };
        let (discount, start) = (number("discount", discount)?, Vector::optional("start", start)?);
        let start = start.as_ref().map(Vector::view);
        let saving = checkpoints.checked()?;
        let found =
            self.run(py, |model| solver.solve_resumable(model, discount, start, saving.as_ref()))?;
        solution(py, found)
    }

    fn solve_average<'py>(
        &self,
        settings: &Dict<'py>,
        start: Any,
        checkpoints: GivenCheckpoints,
    ) -> PyResult<Dict<'py>> {
        let (py, solver) = (settings.py(), Solver::read(settings)?);
        let start = Vector::optional("start", start)?;
        let start = start.as_ref().map(Vector::view);
        let saving = checkpoints.checked()?;
        let found =
            self.run(py, |model| solver.solve_average_resumable(model, start, saving.as_ref()))?;
        average_solution(py, found)
    }

    fn with_payoffs(&self, py: Python, payoffs: GivenPayoffs) -> PyResult<Self> {
        let payoffs = payoffs.view()?;
        let detached =
            self.run(py, |model| model.with_payoffs(payoffs)?.detach().ok_or(Error::Changed))?;
        Ok(Self { detached, arrays: self.arrays.clone() })
    }

    fn solve_horizon<'py>(
        &self,
        periods: Any<'_, 'py>,
        discount: Any,
        final_values: Any,
    ) -> PyResult<Dict<'py>> {
        let (py, periods, discount) =
            (periods.py(), count("periods", periods)?, number("discount", discount)?);
        let last = Vector::optional("final_values", final_values)?;
        let last = last.as_ref().map(Vector::view);
        // NumPy allocates the tables because it uses huge pages, which halve the time of a model
        // with few transitions.
        let states = self.detached.states();
        let length = Model::horizon_length(states, periods).or_raise(py)?;
        let values = PyArray1::<f64>::zeros(py, length + states, false);
        let policy = PyArray1::<usize>::zeros(py, length, false);
        let (mut first, mut second) = (values.try_readwrite()?, policy.try_readwrite()?);
        let tables = (first.as_slice_mut()?, second.as_slice_mut()?);
        let bound = self.run(py, |model| {
            model.solve_horizon_into(periods, discount, last, tables.0, tables.1)
        })?;
        fields!(py,
            values: values.reshape([periods + 1, states])?,
            policy: policy.reshape([periods, states])?.call_method1("view", ("intp",))?,
            error_bound: bound,
        )
    }

    fn backup<'py>(
        &self,
        values: Any<'_, 'py>,
        discount: Any,
        part: Option<(usize, usize)>,
    ) -> PyResult<Dict<'py>> {
        let (py, values, discount) =
            (values.py(), Vector::new("values", values)?, number("discount", discount)?);
        let values = values.view();
        let found = self.run(py, |model| match part {
            Some((start, end)) => Bellman::new(model, discount)?.apply_to(start..end, values),
            None => Bellman::new(model, discount)?.apply(values),
        })?;
        fields!(py,
            values: found.values.into_pyarray(py),
            policy: integers(py, found.policy),
            error_bound: found.error_bound,
        )
    }

    fn q_values<'py>(&self, values: Any<'_, 'py>, discount: Any) -> PyResult<Array1<'py>> {
        let (py, values, discount) =
            (values.py(), Vector::new("values", values)?, number("discount", discount)?);
        let values = values.view();
        Ok(self.run(py, |model| Bellman::new(model, discount)?.q_values(values))?.into_pyarray(py))
    }

    fn chain(&self, py: Python, policy: PyReadonlyArray1<i64>) -> PyResult<PyChain> {
        let policy = labels(policy);
        self.run(py, |model| model.chain(&policy)).map(PyChain)
    }
}
