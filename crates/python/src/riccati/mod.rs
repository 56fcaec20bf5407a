//! `covalue.riccati`.

mod horizon;
mod low_rank;
mod problem;

use core_linalg::dense::FactorError;
use faer::Mat;
use hjb_deterministic::riccati::{self, Contraction, Error, Iteration, Kalman, Lyapunov};
use hjb_deterministic::riccati::{Solution, Source, Sylvester};
use numpy::PyArray2;
use pyo3::prelude::*;

use crate::bridge::{self, Matrix, OrRaise, Raise, array, count, number, run};
use problem::{Problem, Square, Tall, or_zeros, time};

type Any<'py> = Bound<'py, PyAny>;
type Array<'py> = Bound<'py, PyArray2<f64>>;

impl Raise for Error {
    fn raise(self, py: Python) -> PyErr {
        let message = self.to_string();
        let cause = match self {
            Self::Input(error) => return error.raise(py),
            Self::UnstableGain { .. } => return bridge::InputError::new_err(message),
            Self::NotConverged { last, .. } | Self::WrongRoot { last } => {
                return bridge::ConvergenceError::new_err((
                    message,
                    array(py, last.as_ref()).unbind(),
                ));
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

type SolutionFields<'py> = (Array<'py>, Array<'py>, Array<'py>, f64);

fn solution_fields(py: Python, solution: Solution) -> SolutionFields {
    let [x, gain, closed_loop] =
        [solution.x, solution.gain, solution.closed_loop].map(|m| array(py, m.as_ref()));
    (x, gain, closed_loop, solution.residual)
}

#[pyfunction]
fn solve<'py>(py: Python<'py>, problem: Any, guess: Any) -> PyResult<SolutionFields<'py>> {
    let (problem, guess) = (Problem::new(&problem)?, Matrix::optional("guess", &guess)?);
    let (regulator, guess) = (problem.regulator().or_raise(py)?, guess.as_ref().map(Matrix::view));
    let job = || guess.map_or_else(|| regulator.solve(), |guess| regulator.solve_from(guess));
    run(py, job).map(|solution| solution_fields(py, solution))
}

#[pyfunction]
fn solve_least_cost<'py>(py: Python<'py>, problem: Any) -> PyResult<SolutionFields<'py>> {
    let problem = Problem::new(&problem)?;
    let regulator = problem.regulator().or_raise(py)?;
    run(py, || regulator.solve_least_cost()).map(|solution| solution_fields(py, solution))
}

#[pyfunction]
fn solve_with_noise<'py>(
    py: Python<'py>,
    problem: Any,
    noise: Any,
) -> PyResult<SolutionFields<'py>> {
    let problem = Problem::new(&problem)?;
    let regulator = problem.regulator().or_raise(py)?;
    let refusal = |_| bridge::InputError::new_err("noise must be a list of pairs (C, D)");
    let states = regulator.states();
    let read = |(c, d): &(Any<'_>, Any<'_>)| {
        let (c, d) = (Square::new("C", c, states)?, Tall::optional("D", d, states)?);
        let d = d.map_or_else(|| Mat::zeros(states, regulator.inputs()), |d| d.view().to_owned());
        Ok((c.view().to_owned(), d))
    };
    let pairs: Vec<(Any, Any)> = noise.extract().map_err(refusal)?;
    let pairs = pairs.iter().map(read).collect::<PyResult<Vec<_>>>()?;
    let sources: Vec<_> =
        pairs.iter().map(|(c, d)| Source { state: c.as_ref(), input: d.as_ref() }).collect();
    run(py, || regulator.solve_with_noise(&sources)).map(|solution| solution_fields(py, solution))
}

#[pyfunction]
fn lyapunov<'py>(
    py: Python<'py>,
    discrete: Any,
    a: Any,
    q: Any,
    e: Any,
    covariance: bool,
) -> PyResult<(Array<'py>, f64, bool)> {
    let a = Matrix::new("A", &a)?;
    let states = a.view().nrows();
    let (q, e) = (Square::new("Q", &q, states)?, Square::optional("E", &e, states)?);
    let mut equation = Lyapunov::new(time(&discrete)?, a.view(), q.view()).or_raise(py)?;
    if let Some(e) = &e {
        equation = equation.with_descriptor(e.view()).or_raise(py)?;
    }
    let solution = run(py, || if covariance { equation.covariance() } else { equation.cost() })?;
    Ok((array(py, solution.x.as_ref()), solution.residual, solution.stable))
}

#[pyfunction]
fn sylvester<'py>(
    py: Python<'py>,
    discrete: Any,
    a: Any,
    b: Any,
    q: Any,
) -> PyResult<(Array<'py>, f64, bool)> {
    let (a, b) = (Matrix::new("A", &a)?, Matrix::new("B", &b)?);
    let q = Tall::new("Q", &q, a.view().nrows())?;
    let equation = Sylvester::new(time(&discrete)?, a.view(), b.view(), q.view()).or_raise(py)?;
    let solution = run(py, || equation.solve())?;
    Ok((array(py, solution.x.as_ref()), solution.residual, solution.stable))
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
) -> PyResult<(Array<'py>, Option<Array<'py>>, Array<'py>, f64)> {
    let (a, c) = (Matrix::new("A", &a)?, Matrix::new("C", &c)?);
    let (w, v) = (Square::new("W", &w, a.view().nrows())?, Square::new("V", &v, c.view().nrows())?);
    let n = Tall::optional("N", &n, a.view().nrows())?;
    let mut plant =
        Kalman::new(time(&discrete)?, a.view(), c.view(), w.view(), v.view()).or_raise(py)?;
    if let Some(n) = &n {
        plant = plant.with_correlation(n.view()).or_raise(py)?;
    }
    let filter = run(py, || plant.solve())?;
    let copy = |m: Mat<f64>| array(py, m.as_ref());
    Ok((copy(filter.gain), filter.update_gain.map(copy), copy(filter.covariance), filter.residual))
}

#[pyfunction]
fn zero_order_hold<'py>(
    py: Python<'py>,
    a: Any,
    b: Any,
    period: Any,
) -> PyResult<(Array<'py>, Array<'py>)> {
    let a = Matrix::new("A", &a)?;
    let b = Tall::new("B", &b, a.view().nrows())?;
    let (a, b, period) = (a.view(), b.view(), number("period", &period)?);
    let sampled = run(py, || riccati::zero_order_hold(a, b, period))?;
    Ok((array(py, sampled.a.as_ref()), array(py, sampled.b.as_ref())))
}

#[pyfunction]
fn contraction(py: Python, problem: Any) -> PyResult<(f64, Option<f64>, Option<f64>)> {
    let problem = Problem::new(&problem)?;
    let regulator = problem.regulator().or_raise(py)?;
    run(py, || Contraction::new(&regulator)).map(|c| (c.threshold, c.radius, c.factor))
}

#[pyclass(name = "Iteration")]
struct PyIteration(Iteration);

#[pymethods]
impl PyIteration {
    #[staticmethod]
    fn shifted(py: Python, problem: Any, start: Any, shift: Any) -> PyResult<Self> {
        let problem = Problem::new(&problem)?;
        let regulator = problem.regulator().or_raise(py)?;
        let start = or_zeros("start", &start, regulator.states(), regulator.states())?;
        let shift = bridge::optional("shift", &shift, number)?;
        run(py, || Iteration::shifted(&regulator, start.as_ref(), shift)).map(Self)
    }

    #[staticmethod]
    fn newton_kleinman(py: Python, problem: Any, gain: Any) -> PyResult<Self> {
        let problem = Problem::new(&problem)?;
        let regulator = problem.regulator().or_raise(py)?;
        let gain = or_zeros("gain", &gain, regulator.inputs(), regulator.states())?;
        run(py, || Iteration::newton_kleinman(&regulator, gain.as_ref())).map(Self)
    }

    fn current<'py>(&self, py: Python<'py>) -> Array<'py> {
        array(py, self.0.current())
    }

    fn restart(&mut self, iterate: Any) -> PyResult<()> {
        self.0.restart(Matrix::new("iterate", &iterate)?.view()).or_raise(iterate.py())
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
    ) -> PyResult<SolutionFields<'py>> {
        let (tolerance, steps) = (number("tol", &tol)?, count("max_iterations", &max_iterations)?);
        run(py, || self.0.solve(tolerance, steps)).map(|solution| solution_fields(py, solution))
    }
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "riccati")?;
    module.add_function(wrap_pyfunction!(solve, &module)?)?;
    module.add_function(wrap_pyfunction!(lyapunov, &module)?)?;
    module.add_function(wrap_pyfunction!(solve_with_noise, &module)?)?;
    module.add_function(wrap_pyfunction!(solve_least_cost, &module)?)?;
    module.add_class::<low_rank::PySparse>()?;
    module.add_function(wrap_pyfunction!(sylvester, &module)?)?;
    module.add_function(wrap_pyfunction!(kalman, &module)?)?;
    module.add_function(wrap_pyfunction!(zero_order_hold, &module)?)?;
    module.add_function(wrap_pyfunction!(horizon::over_steps, &module)?)?;
    module.add_function(wrap_pyfunction!(horizon::time_varying, &module)?)?;
    module.add_function(wrap_pyfunction!(horizon::over_times, &module)?)?;
    module.add_function(wrap_pyfunction!(contraction, &module)?)?;
    module.add_class::<PyIteration>()?;
    parent.add_submodule(&module)
}
