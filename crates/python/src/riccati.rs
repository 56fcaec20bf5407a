//! `covalue.riccati`.

use core_linalg::check;
use core_linalg::dense::FactorError;
use faer::{Mat, MatMut, MatRef};
use hjb_deterministic::riccati::{self, Contraction, Error, Iteration, Kalman, Lyapunov};
use hjb_deterministic::riccati::{Regulator, Schedule, Solution, Time};
use numpy::{PyArray2, PyArray3, PyArrayMethods};
use pyo3::prelude::*;

use crate::bridge::{self, Matrix, OrRaise, Raise, Vector, array, count, number, run};

type Any<'py> = Bound<'py, PyAny>;
type Array<'py> = Bound<'py, PyArray2<f64>>;
type Stack<'py> = Bound<'py, PyArray3<f64>>;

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
            Self::NotStabilizable { .. } => "not_stabilizable",
            Self::BoundaryMode { .. } => "boundary_mode",
            Self::NoRealSolution { .. } => "no_real_solution",
            Self::NotDetectable { .. } => "not_detectable",
            Self::UnexcitedMode { .. } => "unexcited_mode",
            Self::NoUniqueSolution { .. } => "no_unique_solution",
            Self::NoMinimum { .. } => "no_minimum",
            Self::Cancelled(cancelled) => return cancelled.raise(py),
            Self::Factor(FactorError::NotConverged) => {
                return bridge::ConvergenceError::new_err(message);
            }
            _ => "overflow",
        };
        bridge::NoSolutionError::new_err((message, cause))
    }
}

fn time(discrete: &Any) -> PyResult<Time> {
    Ok(if bridge::flag("discrete", discrete)? { Time::Discrete } else { Time::Continuous })
}

/// A matrix with a row for each state, such as `B`. A vector is its only column.
struct Tall<'py>(Matrix<'py>, bool);

impl<'py> Tall<'py> {
    fn new(name: &str, value: &Any<'py>, states: usize) -> PyResult<Self> {
        let matrix = Matrix::new(name, value)?;
        let axes =
            || value.py().import("numpy")?.call_method1("ndim", (value,))?.extract::<usize>();
        let is_vector = states > 1 && matrix.view().nrows() == 1 && axes()? == 1;
        Ok(Self(matrix, is_vector))
    }

    fn optional(name: &str, value: &Any<'py>, states: usize) -> PyResult<Option<Self>> {
        (!value.is_none()).then(|| Self::new(name, value, states)).transpose()
    }

    fn view(&self) -> MatRef<'_, f64> {
        if self.1 { self.0.view().transpose() } else { self.0.view() }
    }
}

/// The tuple `(discrete, A, B, Q, R, S, E, discount)` that states a regulator.
struct Problem<'py> {
    time: Time,
    a: Matrix<'py>,
    b: Tall<'py>,
    q: Matrix<'py>,
    r: Matrix<'py>,
    s: Option<Tall<'py>>,
    e: Option<Matrix<'py>>,
    discount: f64,
}

impl<'py> Problem<'py> {
    fn new(tuple: &Any<'py>) -> PyResult<Self> {
        let (discrete, a, b, q, r, s, e, discount): (Any, Any, Any, Any, Any, Any, Any, Any) =
            tuple.extract()?;
        let (time, a) = (time(&discrete)?, Matrix::new("A", &a)?);
        let discount_name = if time == Time::Discrete { "discount" } else { "discount_rate" };
        Ok(Self {
            time,
            b: Tall::new("B", &b, a.view().nrows())?,
            q: Matrix::new("Q", &q)?,
            r: Matrix::new("R", &r)?,
            s: Tall::optional("S", &s, a.view().nrows())?,
            e: Matrix::optional("E", &e)?,
            discount: number(discount_name, &discount)?,
            a,
        })
    }

    fn regulator(&self) -> Result<Regulator<'_>, check::InputError> {
        let Self { time, a, b, q, r, s, e, discount } = self;
        let mut regulator = Regulator::new(*time, a.view(), b.view(), q.view(), r.view())?;
        if let Some(s) = s {
            regulator = regulator.with_cross_term(s.view())?;
        }
        if let Some(e) = e {
            regulator = regulator.with_descriptor(e.view())?;
        }
        match time {
            Time::Continuous => regulator.with_discount_rate(*discount),
            Time::Discrete => regulator.with_discount(*discount),
        }
    }
}

/// An optional matrix argument, or zeros.
fn or_zeros(name: &str, value: &Any, rows: usize, columns: usize) -> PyResult<Mat<f64>> {
    let given = Matrix::optional(name, value)?;
    Ok(given.map_or_else(|| Mat::zeros(rows, columns), |given| given.view().to_owned()))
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
fn lyapunov<'py>(
    py: Python<'py>,
    discrete: Any,
    a: Any,
    q: Any,
    covariance: bool,
) -> PyResult<(Array<'py>, f64, bool)> {
    let (a, q) = (Matrix::new("A", &a)?, Matrix::new("Q", &q)?);
    let equation = Lyapunov::new(time(&discrete)?, a.view(), q.view()).or_raise(py)?;
    let solution = run(py, || if covariance { equation.covariance() } else { equation.cost() })?;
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
    let (w, v) = (Matrix::new("W", &w)?, Matrix::new("V", &v)?);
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

fn stacks<'py>(py: Python<'py>, schedule: Schedule, of: &Regulator) -> (Stack<'py>, Stack<'py>) {
    let stack = |matrices: Vec<Mat<f64>>, rows: usize, symmetric: bool| {
        let stack = PyArray3::zeros(py, (matrices.len(), rows, of.states()), false);
        let mut entries = stack.readwrite();
        let layers = entries.as_slice_mut().expect("new").chunks_mut(rows * of.states());
        for (layer, matrix) in layers.zip(matrices) {
            // A symmetric matrix is copied in the order in which it is stored.
            let matrix = if symmetric { matrix.transpose() } else { matrix.as_ref() };
            MatMut::from_row_major_slice_mut(layer, rows, of.states()).copy_from(matrix);
        }
        drop(entries);
        stack
    };
    (stack(schedule.x, of.states(), true), stack(schedule.gains, of.inputs(), false))
}

#[pyfunction]
fn over_steps<'py>(
    py: Python<'py>,
    problem: Any,
    steps: Any,
    terminal: Any,
) -> PyResult<(Stack<'py>, Stack<'py>)> {
    let (problem, steps) = (Problem::new(&problem)?, count("steps", &steps)?);
    let regulator = problem.regulator().or_raise(py)?;
    let terminal = or_zeros("terminal", &terminal, regulator.states(), regulator.states())?;
    run(py, || regulator.over_steps(steps, terminal.as_ref())).map(|s| stacks(py, s, &regulator))
}

#[pyfunction]
fn time_varying<'py>(
    py: Python<'py>,
    problems: Vec<Any>,
    terminal: Any,
) -> PyResult<(Stack<'py>, Stack<'py>)> {
    check::not_empty("the stack of matrices", problems.len()).or_raise(py)?;
    let problems: Vec<Problem> = problems.iter().map(Problem::new).collect::<PyResult<_>>()?;
    let stages = problems.iter().enumerate().map(|(step, problem)| {
        problem
            .regulator()
            .map_err(|error| error.fault.of(format!("{} at step {step}", error.name)))
    });
    let stages = stages.collect::<Result<Vec<_>, _>>().or_raise(py)?;
    let terminal = or_zeros("terminal", &terminal, stages[0].states(), stages[0].states())?;
    run(py, || riccati::time_varying(&stages, terminal.as_ref())).map(|s| stacks(py, s, &stages[0]))
}

#[pyfunction]
fn over_times<'py>(
    py: Python<'py>,
    problem: Any,
    times: Any,
    terminal: Any,
) -> PyResult<(Stack<'py>, Stack<'py>)> {
    let (problem, times) = (Problem::new(&problem)?, Vector::new("times", &times)?);
    let (regulator, times) = (problem.regulator().or_raise(py)?, times.view());
    let terminal = or_zeros("terminal", &terminal, regulator.states(), regulator.states())?;
    run(py, || regulator.over_times(times, terminal.as_ref())).map(|s| stacks(py, s, &regulator))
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
        let shift = (!shift.is_none()).then(|| number("shift", &shift)).transpose()?;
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
    module.add_function(wrap_pyfunction!(kalman, &module)?)?;
    module.add_function(wrap_pyfunction!(zero_order_hold, &module)?)?;
    module.add_function(wrap_pyfunction!(over_steps, &module)?)?;
    module.add_function(wrap_pyfunction!(time_varying, &module)?)?;
    module.add_function(wrap_pyfunction!(over_times, &module)?)?;
    module.add_function(wrap_pyfunction!(contraction, &module)?)?;
    module.add_class::<PyIteration>()?;
    parent.add_submodule(&module)
}
