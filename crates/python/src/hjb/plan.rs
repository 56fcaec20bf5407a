//! Plans.

use std::sync::{Mutex, PoisonError};

use core_linalg::check;
use faer::MatRef;
use hjb_deterministic::plan::{Guess, Plan, Planner, Predictive, Start};
use numpy::ndarray::{ArrayD, IxDyn};
use numpy::{IntoPyArray, PyArray1, PyArrayDyn};
use pyo3::prelude::*;

use super::problem::PyProblem;
use crate::bridge::{self, Any, Dict, InputError, Matrix, OrRaise, Vector, fields};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyPlanner>()?;
    module.add_class::<PyPlans>()?;
    module.add_class::<PyPredictive>()
}

#[pyclass(frozen, name = "Planner")]
pub struct PyPlanner(Planner);

/// One plan for each start.
#[pyclass(frozen, name = "Plans")]
pub struct PyPlans(pub Vec<Plan>);

#[pyclass(frozen, name = "Predictive")]
pub struct PyPredictive(Mutex<Predictive>);

/// The arguments of a call, with a row for each start or one for all.
struct Starts {
    count: usize,
    states: Vec<Vec<f64>>,
    parameters: Vec<Vec<f64>>,
    times: Vec<f64>,
    guess: Option<Guessed>,
}

#[derive(FromPyObject)]
enum Guessed {
    Plans(Py<PyPlans>),
    /// Flat arrays, which are empty if they were not given.
    #[pyo3(from_item_all)]
    Path {
        times: Vec<f64>,
        states: Vec<f64>,
        controls: Vec<f64>,
    },
}

fn rows(name: &str, value: Any) -> PyResult<Vec<Vec<f64>>> {
    let Some(matrix) = Matrix::optional(name, value)? else { return Ok(vec![Vec::new()]) };
    Ok(matrix.view().row_iter().map(|row| row.iter().copied().collect()).collect())
}

impl Starts {
    fn new(x0: Any, parameters: Any, time: Any, guess: Option<Guessed>) -> PyResult<Self> {
        let guesses =
            if let Some(Guessed::Plans(plans)) = &guess { plans.get().0.len() } else { 1 };
        let (states, parameters) = (rows("x0", x0)?, rows("parameters", parameters)?);
        let times = Vector::optional("time", time)?.map_or(vec![0.0], |time| time.view().into());
        let count = states.len();
        check::not_empty("x0", count).or_raise(x0.py())?;
        for (name, rows) in
            [("parameters", parameters.len()), ("time", times.len()), ("guess", guesses)]
        {
            if rows != 1 && rows != count {
                return Err(InputError::new_err(format!(
                    "{name} has {rows} rows, but x0 has {count}"
                )));
            }
        }
        Ok(Self { count, states, parameters, times, guess })
    }

    fn start(&self, row: usize) -> Start<'_> {
        Start {
            state: &self.states[row],
            parameters: &self.parameters[row % self.parameters.len()],
            time: self.times[row % self.times.len()],
            guess: match &self.guess {
                None => None,
                Some(Guessed::Plans(plans)) => {
                    let plan = &plans.get().0[row % plans.get().0.len()];
                    plan.cost.is_finite().then(|| plan.as_guess())
                }
                Some(Guessed::Path { times, states, controls }) => {
                    Some(Guess { times, states, controls, ..Guess::default() })
                }
            },
        }
    }
}

#[pymethods]
impl PyPlanner {
    #[new]
    fn new(py: Python, problem: &PyProblem) -> PyResult<Self> {
        bridge::run(py, || Planner::new(&problem.0)).map(Self)
    }

    fn with_settings(&self, tol: Any, max_iterations: Any) -> PyResult<Self> {
        let mut planner = self.0.clone();
        if let Some(tolerance) = bridge::optional("tol", tol, bridge::number)? {
            planner = planner.tolerance(tolerance);
        }
        if let Some(most) = bridge::optional("max_iterations", max_iterations, bridge::count)? {
            planner = planner.max_iterations(most);
        }
        Ok(Self(planner))
    }

    /// With `is_single`, a failure is raised.
    fn plans(
        &self,
        x0: Any,
        parameters: Any,
        time: Any,
        guess: Option<Guessed>,
        is_single: bool,
    ) -> PyResult<PyPlans> {
        let starts = Starts::new(x0, parameters, time, guess)?;
        let starts: Vec<_> = (0..starts.count).map(|row| starts.start(row)).collect();
        let job = || {
            if is_single {
                self.0.plan(starts[0]).map(|plan| vec![plan])
            } else {
                self.0.plans(&starts)
            }
        };
        Ok(PyPlans(bridge::run(x0.py(), job)?))
    }

    fn predictive(&self, time: f64) -> PyPredictive {
        PyPredictive(Mutex::new(Predictive::new(self.0.clone()).starting_at(time)))
    }
}

#[pymethods]
impl PyPredictive {
    fn next_time(&self, py: Python) -> f64 {
        py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).next_time())
    }

    /// Without a time, the step follows the last by one period.
    fn step(&self, x: Any, parameters: Any, time: Any) -> PyResult<PyPlans> {
        let (starts, is_timed) = (Starts::new(x, parameters, time, None)?, !time.is_none());
        let job = || {
            let mut predictive = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let time = if is_timed { starts.times[0] } else { predictive.next_time() };
            predictive.step(Start { time, ..starts.start(0) }).cloned()
        };
        Ok(PyPlans(vec![bridge::run(x.py(), job)?]))
    }
}

#[pymethods]
impl PyPlans {
    /// A field of every plan, with a first axis for the plans. Short ones repeat their last row.
    fn field<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        fn column(values: &[f64]) -> MatRef<'_, f64> {
            MatRef::from_row_major_slice(values, values.len(), 1)
        }
        type Read = fn(&Plan) -> MatRef<'_, f64>;
        let fields: [(_, Read); 10] = [
            ("times", |plan| column(plan.times())),
            ("costs_to_go", |plan| column(plan.costs_to_go())),
            ("final_multipliers", |plan| column(plan.final_multipliers())),
            ("states", Plan::states),
            ("controls", Plan::controls),
            ("costates", Plan::costates),
            ("multipliers", Plan::multipliers),
            ("state_multipliers", Plan::state_multipliers),
            ("control_multipliers", Plan::control_multipliers),
            ("gains", Plan::gains),
        ];
        let read = check::choice("the field", name, &fields).or_raise(py)?;
        let rows = self.0.iter().map(|plan| read(plan).nrows()).max().unwrap_or(0);
        let columns = read(&self.0[0]).ncols();
        let mut all = Vec::with_capacity(self.0.len() * rows * columns);
        for matrix in self.0.iter().map(read) {
            for row in (0..rows).map(|row| matrix.row(row.min(matrix.nrows() - 1))) {
                all.extend(row.iter());
            }
        }
        let all = ArrayD::from_shape_vec(IxDyn(&[self.0.len(), rows, columns]), all);
        Ok(all.expect("every plan has the same columns").into_pyarray(py))
    }

    fn row(&self, row: usize) -> Self {
        Self(vec![self.0[row].clone()])
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<Vec<u8>>> {
        self.0.iter().map(|plan| plan.to_bytes().or_raise(py)).collect()
    }

    #[staticmethod]
    fn from_bytes(py: Python, all: Vec<Vec<u8>>) -> PyResult<Self> {
        check::not_empty("the saved plans", all.len()).or_raise(py)?;
        all.iter()
            .map(|bytes| Plan::from_bytes(bytes).or_raise(py))
            .collect::<PyResult<_>>()
            .map(Self)
    }

    fn status(&self) -> Vec<String> {
        self.0.iter().map(|plan| plan.outcome()).collect()
    }

    /// The numbers that each plan has one of, as arrays.
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Dict<'py>> {
        let column = |read: fn(&Plan) -> f64| PyArray1::from_iter(py, self.0.iter().map(read));
        fields!(py,
            solved: PyArray1::from_iter(py, self.0.iter().map(Plan::is_solved)),
            iterations: PyArray1::from_iter(py, self.0.iter().map(|plan| plan.iterations as i64)),
            cost: column(|plan| plan.cost),
            residual: column(|plan| plan.residual),
            breach: column(|plan| plan.breach),
            mesh_error: column(|plan| plan.mesh_error),
        )
    }

    fn ignores_noise(&self) -> bool {
        self.0[0].ignores_noise
    }
}
