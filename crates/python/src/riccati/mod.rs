//! `covalue.riccati`.

mod horizon;
mod low_rank;
mod problem;

use core_linalg::dense::FactorError;
use faer::Mat;
use hjb_deterministic::riccati::{self, Contraction, Error, Iteration, Kalman, Lyapunov};
use hjb_deterministic::riccati::{Solution, Source, Sylvester};
use pyo3::prelude::*;

use crate::bridge::{self, Any, Array2, Dict, Matrix, OrRaise, Raise};
use crate::bridge::{add_functions, array, count, fields, number, run, stopped};
use problem::{Problem, PyProblem, Square, Tall, or_zeros, system, time};

impl Raise for Error {
    fn raise(self, py: Python) -> PyErr {
        let message = self.to_string();
        let cause = match self {
            Self::Input(error) => return error.raise(py),
            Self::UnstableGain { .. } => return bridge::InputError::new_err(message),
            Self::NotConverged { last, .. } | Self::WrongRoot { last } => {
                return stopped(message, Ok(array(py, last.as_ref())));
            }
            Self::NotStabilizable { .. } | Self::TooNoisy => "not_stabilizable",
            Self::BoundaryMode { .. } => "boundary_mode",
            Self::NoRealSolution { .. } => "no_real_solution",
            Self::NotDetectable { .. } => "not_detectable",
            Self::UnexcitedMode { .. } => "unexcited_mode",
            Self::NoUniqueSolution { .. } => "no_unique_solution",
            Self::NoMinimum { .. } => "no_minimum",
            Self::Cancelled(cancelled) => return cancelled.raise(py),
            Self::Factor(FactorError::NotConverged) | Self::NotLowRank { .. } => {
                return bridge::ConvergenceError::new_err(message);
            }
            _ => "overflow",
        };
        bridge::NoSolutionError::new_err((message, cause))
    }
}

fn solution(py: Python, found: Solution) -> PyResult<Dict> {
    fields!(py,
        X: array(py, found.x.as_ref()),
        K: array(py, found.gain.as_ref()),
        closed_loop: array(py, found.closed_loop.as_ref()),
        residual: found.residual,
    )
}

#[pyfunction]
fn solve<'py>(py: Python<'py>, problem: &PyProblem, guess: Any) -> PyResult<Dict<'py>> {
    let (problem, guess) = (Problem::new(py, problem)?, Matrix::optional("guess", guess)?);
    let (regulator, guess) = (problem.regulator().or_raise(py)?, guess.as_ref().map(Matrix::view));
    let job = || guess.map_or_else(|| regulator.solve(), |guess| regulator.solve_from(guess));
    solution(py, run(py, job)?)
}

#[pyfunction]
fn solve_least_cost<'py>(py: Python<'py>, problem: &PyProblem) -> PyResult<Dict<'py>> {
    let problem = Problem::new(py, problem)?;
    let regulator = problem.regulator().or_raise(py)?;
    solution(py, run(py, || regulator.solve_least_cost())?)
}

#[pyfunction]
fn solve_with_noise<'py>(py: Python<'py>, problem: &PyProblem, noise: Any) -> PyResult<Dict<'py>> {
    let problem = Problem::new(py, problem)?;
    let regulator = problem.regulator().or_raise(py)?;
    let refusal = |_| bridge::InputError::new_err("noise must be a list of pairs (C, D)");
    let states = regulator.states();
    let read = |(c, d): &(Bound<PyAny>, Bound<PyAny>)| {
        let (c, d) = (Square::new("C", c, states)?, Tall::optional("D", d, states)?);
        let d = d.map_or_else(|| Mat::zeros(states, regulator.inputs()), |d| d.view().to_owned());
        Ok((c.view().to_owned(), d))
    };
    let pairs: Vec<(Bound<PyAny>, Bound<PyAny>)> = noise.extract().map_err(refusal)?;
    let pairs = pairs.iter().map(read).collect::<PyResult<Vec<_>>>()?;
    let sources: Vec<_> =
        pairs.iter().map(|(c, d)| Source { state: c.as_ref(), input: d.as_ref() }).collect();
    solution(py, run(py, || regulator.solve_with_noise(&sources))?)
}

#[pyfunction]
fn lyapunov<'py>(
    py: Python<'py>,
    discrete: Any,
    a: Any,
    q: Any,
    e: Any,
    covariance: bool,
) -> PyResult<Dict<'py>> {
    let a = system("A", a)?;
    let states = a.view().nrows();
    let (q, e) = (Square::new("Q", q, states)?, Square::optional("E", e, states)?);
    let mut equation = Lyapunov::new(time(discrete)?, a.view(), q.view()).or_raise(py)?;
    if let Some(e) = &e {
        equation = equation.with_descriptor(e.view()).or_raise(py)?;
    }
    let found = run(py, || if covariance { equation.covariance() } else { equation.cost() })?;
    fields!(py, X: array(py, found.x.as_ref()), residual: found.residual, stable: found.stable)
}

#[pyfunction]
fn sylvester<'py>(py: Python<'py>, discrete: Any, a: Any, b: Any, q: Any) -> PyResult<Dict<'py>> {
    let (a, b) = (system("A", a)?, system("B", b)?);
    let q = Tall::new("Q", q, a.view().nrows())?;
    let equation = Sylvester::new(time(discrete)?, a.view(), b.view(), q.view()).or_raise(py)?;
    let found = run(py, || equation.solve())?;
    fields!(py, X: array(py, found.x.as_ref()), residual: found.residual, stable: found.stable)
}

#[pyfunction]
fn kalman<'py>(
    py: Python<'py>,
    discrete: Any,
    a: Any,
    c: Any,
    w: Any,
    v: Any,
    n: Any,
) -> PyResult<Dict<'py>> {
    let (a, c) = (system("A", a)?, Matrix::new("C", c)?);
    let (w, v) = (Square::new("W", w, a.view().nrows())?, Square::new("V", v, c.view().nrows())?);
    let n = Tall::optional("N", n, a.view().nrows())?;
    let mut plant =
        Kalman::new(time(discrete)?, a.view(), c.view(), w.view(), v.view()).or_raise(py)?;
    if let Some(n) = &n {
        plant = plant.with_correlation(n.view()).or_raise(py)?;
    }
    let filter = run(py, || plant.solve())?;
    fields!(py,
        L: array(py, filter.gain.as_ref()),
        M: filter.update_gain.map(|gain| array(py, gain.as_ref())),
        P: array(py, filter.covariance.as_ref()),
        residual: filter.residual,
    )
}

#[pyfunction]
fn zero_order_hold<'py>(
    py: Python<'py>,
    a: Any,
    b: Any,
    period: Any,
) -> PyResult<(Array2<'py>, Array2<'py>)> {
    let a = system("A", a)?;
    let b = Tall::new("B", b, a.view().nrows())?;
    let (a, b, period) = (a.view(), b.view(), number("period", period)?);
    let sampled = run(py, || riccati::zero_order_hold(a, b, period))?;
    Ok((array(py, sampled.a.as_ref()), array(py, sampled.b.as_ref())))
}

#[pyfunction]
fn contraction<'py>(py: Python<'py>, problem: &PyProblem) -> PyResult<Dict<'py>> {
    let problem = Problem::new(py, problem)?;
    let regulator = problem.regulator().or_raise(py)?;
    let found = run(py, || Contraction::new(&regulator))?;
    fields!(py, threshold: found.threshold, radius: found.radius, factor: found.factor)
}

#[pyclass(name = "Iteration")]
struct PyIteration(Iteration);

#[pymethods]
impl PyIteration {
    #[staticmethod]
    fn shifted(py: Python, problem: &PyProblem, start: Any, shift: Any) -> PyResult<Self> {
        let problem = Problem::new(py, problem)?;
        let regulator = problem.regulator().or_raise(py)?;
        let start = or_zeros("start", start, regulator.states(), regulator.states())?;
        let shift = bridge::optional("shift", shift, number)?;
        run(py, || Iteration::shifted(&regulator, start.as_ref(), shift)).map(Self)
    }

    #[staticmethod]
    fn newton_kleinman(py: Python, problem: &PyProblem, gain: Any) -> PyResult<Self> {
        let problem = Problem::new(py, problem)?;
        let regulator = problem.regulator().or_raise(py)?;
        let gain = or_zeros("gain", gain, regulator.inputs(), regulator.states())?;
        run(py, || Iteration::newton_kleinman(&regulator, gain.as_ref())).map(Self)
    }

    fn current<'py>(&self, py: Python<'py>) -> Array2<'py> {
        array(py, self.0.current())
    }

    fn restart(&mut self, iterate: Any) -> PyResult<()> {
        self.0.restart(Matrix::new("iterate", iterate)?.view()).or_raise(iterate.py())
    }

    fn step(&mut self, py: Python) -> PyResult<f64> {
        run(py, || self.0.step())
    }

    fn predicted_rate(&self, py: Python) -> PyResult<f64> {
        run(py, || self.0.predicted_rate())
    }

    fn solve<'py>(
        &mut self,
        py: Python<'py>,
        tol: Any,
        max_iterations: Any,
    ) -> PyResult<Dict<'py>> {
        let (tolerance, steps) = (number("tol", tol)?, count("max_iterations", max_iterations)?);
        solution(py, run(py, || self.0.solve(tolerance, steps))?)
    }
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "riccati")?;
    add_functions!(&module, solve, solve_with_noise, solve_least_cost, contraction);
    add_functions!(&module, lyapunov, sylvester, kalman, zero_order_hold);
    add_functions!(&module, horizon::over_steps, horizon::time_varying, horizon::over_times);
    module.add("USUAL_TOLERANCE", Iteration::USUAL_TOLERANCE)?;
    module.add("USUAL_MAX_ITERATIONS", Iteration::USUAL_MAX_ITERATIONS)?;
    module.add_class::<PyProblem>()?;
    module.add_class::<low_rank::PySparse>()?;
    module.add_class::<PyIteration>()?;
    parent.add_submodule(&module)
}
