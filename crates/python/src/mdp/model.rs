//! The finite model and its exact methods.

use std::sync::Arc;
use std::time::Duration;

use core_linalg::check;
use mdp::{
    Bellman, Checkpoints, Detached, Error, Method, Model, Objective, Payoffs, Sizes, Solver, Step,
};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::{Arrays, labels};
use super::chain::PyChain;
use super::ranks::PyRanks;
use super::{average_solution, integers, objective, solution};
use crate::bridge::{self, OrRaise, Vector, count, number};
use crate::trace::PyFunction;

#[pyclass(frozen, name = "Model")]
pub struct PyModel {
    detached: Detached,
    /// The caller's arrays, unless the model made its own copy.
    arrays: Option<Arc<Arrays>>,
}

/// Whether to maximise, the payoffs, and whether there is one for each transition.
pub type PyPayoffs<'py> = (bool, PyReadonlyArray1<'py, f64>, bool);

pub fn payoffs<'p>((maximize, values, per_transition): &'p PyPayoffs) -> PyResult<Payoffs<'p>> {
    let payoffs = Payoffs::new(objective(*maximize), values.as_slice()?);
    Ok(if *per_transition { payoffs.per_transition() } else { payoffs })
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

fn solver(tolerance: &Bound<PyAny>, max_sweeps: &Bound<PyAny>, method: Method) -> PyResult<Solver> {
    Ok(Solver {
        tolerance: number("tol", tolerance)?,
        max_sweeps: count("max_sweeps", max_sweeps)?,
        method,
    })
}

/// A folder or `None`, and the seconds between checkpoints.
type PyCheckpoints<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

fn checkpoints((folder, every): PyCheckpoints) -> PyResult<Option<Checkpoints>> {
    let seconds = number("checkpoint_every", &every)?;
    check::non_negative("checkpoint_every", seconds).or_raise(every.py())?;
    let every = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    let folder = (!folder.is_none()).then(|| bridge::path("checkpoint", &folder)).transpose()?;
    Ok(folder.map(|folder| Checkpoints { folder, every }))
}

#[pymethods]
impl PyModel {
    #[new]
    fn new(
        matrix: &Bound<PyAny>,
        states: PyReadonlyArray1<i64>,
        actions: PyReadonlyArray1<i64>,
        given: PyPayoffs,
        terminal: Option<PyReadonlyArray1<i64>>,
        ranks: Option<&Bound<PyRanks>>,
    ) -> PyResult<Self> {
        let (py, payoffs) = (matrix.py(), payoffs(&given)?);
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

    /// Requires sizes that a step can have.
    #[staticmethod]
    fn check_sizes(py: Python, sizes: [Vec<usize>; 3]) -> PyResult<()> {
        Sizes::new(&sizes[0], &sizes[1], &sizes[2]).check().or_raise(py)
    }

    #[staticmethod]
    fn from_step(
        function: &Bound<PyFunction>,
        sizes: [Vec<usize>; 3],
        objective: &Bound<PyAny>,
        terminal: Option<PyReadonlyArray1<i64>>,
        ranks: Option<&Bound<PyRanks>>,
    ) -> PyResult<Self> {
        let ranks = ranks.map(|ranks| &ranks.get().0);
        let (py, function) = (function.py(), function.get().0.clone());
        let objectives = [("maximize", Objective::Maximize), ("minimize", Objective::Minimize)];
        let objective = bridge::choice("objective", objective, &objectives)?;
        let terminal = terminal.map(labels).unwrap_or_default();
        let detached = bridge::run(py, || {
            let step = Step::traced(Sizes::new(&sizes[0], &sizes[1], &sizes[2]), function)?
                .terminal(&terminal);
            let model = match ranks {
                Some(ranks) => Model::split_step(ranks, step, objective),
                None => Model::from_step(step, objective),
            };
            model?.detach().ok_or(Error::Changed)
        })?;
        Ok(Self { detached, arrays: None })
    }

    #[staticmethod]
    fn load(py: Python, saved: &[u8]) -> PyResult<Self> {
        let detached =
            bridge::run(py, || Model::from_bytes(saved)?.detach().ok_or(Error::Changed))?;
        Ok(Self { detached, arrays: None })
    }

    fn own_states(&self) -> (usize, usize) {
        let own = self.detached.own_states();
        (own.start, own.end)
    }

    fn save(&self, py: Python) -> PyResult<Vec<u8>> {
        self.run(py, |model| model.to_bytes())
    }

    fn solve(
        &self,
        discount: &Bound<PyAny>,
        tolerance: &Bound<PyAny>,
        method: (String, Bound<PyAny>),
        start: &Bound<PyAny>,
        max_sweeps: &Bound<PyAny>,
        saving: PyCheckpoints,
    ) -> PyResult<Py<PyAny>> {
        let (py, (method, evaluation_sweeps)) = (discount.py(), method);
        let sweeps = count("evaluation_sweeps", &evaluation_sweeps)?;
        let methods = [
            ("auto", Method::Auto),
            ("value_iteration", Method::ValueIteration),
            ("q_iteration", Method::QIteration),
            ("policy_iteration", Method::PolicyIteration),
            ("modified_policy_iteration", Method::ModifiedPolicyIteration { sweeps }),
        ];
        let solver = solver(
            tolerance,
            max_sweeps,
            check::choice("method", &method, &methods).or_raise(py)?,
        )?;
        let (discount, start) = (number("discount", discount)?, Vector::optional("start", start)?);
        let start = start.as_ref().map(Vector::view);
        let saving = checkpoints(saving)?;
        let found =
            self.run(py, |model| solver.solve_resumable(model, discount, start, saving.as_ref()))?;
        solution(py, found)
    }

    fn solve_average(
        &self,
        tolerance: &Bound<PyAny>,
        max_sweeps: &Bound<PyAny>,
        start: &Bound<PyAny>,
        saving: PyCheckpoints,
    ) -> PyResult<Py<PyAny>> {
        let (py, solver) = (tolerance.py(), solver(tolerance, max_sweeps, Method::Auto)?);
        let start = Vector::optional("start", start)?;
        let start = start.as_ref().map(Vector::view);
        let saving = checkpoints(saving)?;
        let found =
            self.run(py, |model| solver.solve_average_resumable(model, start, saving.as_ref()))?;
        average_solution(py, found)
    }

    fn with_payoffs(&self, py: Python, given: PyPayoffs) -> PyResult<Self> {
        let payoffs = payoffs(&given)?;
        let detached =
            self.run(py, |model| model.with_payoffs(payoffs)?.detach().ok_or(Error::Changed))?;
        Ok(Self { detached, arrays: self.arrays.clone() })
    }

    fn solve_horizon(
        &self,
        periods: &Bound<PyAny>,
        discount: &Bound<PyAny>,
        last: &Bound<PyAny>,
    ) -> PyResult<Py<PyAny>> {
        let (py, periods, discount) =
            (last.py(), count("periods", periods)?, number("discount", discount)?);
        let last = Vector::optional("final_values", last)?;
        let last = last.as_ref().map(Vector::view);
        // NumPy asks for huge pages, which halve the time of a model with few transitions.
        let states = self.detached.states();
        let length = Model::horizon_length(states, periods).or_raise(py)?;
        let values = PyArray1::<f64>::zeros(py, length + states, false);
        let policy = PyArray1::<usize>::zeros(py, length, false);
        let (mut first, mut second) = (values.try_readwrite()?, policy.try_readwrite()?);
        let tables = (first.as_slice_mut()?, second.as_slice_mut()?);
        let bound = self.run(py, |model| {
            model.solve_horizon_into(periods, discount, last, tables.0, tables.1)
        })?;
        let (values, policy) =
            (values.reshape([periods + 1, states])?, policy.reshape([periods, states])?);
        (values, policy.call_method1("view", ("intp",))?, bound).into_py_any(py)
    }

    fn backup(
        &self,
        values: &Bound<PyAny>,
        discount: &Bound<PyAny>,
        part: Option<(usize, usize)>,
    ) -> PyResult<Py<PyAny>> {
        let (py, values, discount) =
            (values.py(), Vector::new("values", values)?, number("discount", discount)?);
        let values = values.view();
        let found = self.run(py, |model| match part {
            Some((start, end)) => Bellman::new(model, discount)?.apply_to(start..end, values),
            None => Bellman::new(model, discount)?.apply(values),
        })?;
        (found.values.into_pyarray(py), integers(py, found.policy), found.error_bound)
            .into_py_any(py)
    }

    fn q_values<'py>(
        &self,
        values: &Bound<'py, PyAny>,
        discount: &Bound<PyAny>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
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
