//! Learning from experience, and from environments written in Python.

use mdp::{Environment, Error, Evaluator, Experience, Objective, QLearning, Stream};
use mdp::{TemporalDifference, Transition};
use numpy::{IntoPyArray, PyReadonlyArray1, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::approximate::{PyApproximator, PyValues};
use super::arrays::labels;
use super::model::PyModel;
use super::{call_back, integers};
use crate::bridge::{self, Matrix, OrRaise, Vector, array, count, number};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(collect, module)?)?;
    module.add_function(wrap_pyfunction!(temporal_difference, module)?)?;
    module.add_function(wrap_pyfunction!(q_learning, module)?)
}

/// A `covalue.mdp._learning._Gymnasium`.
#[derive(FromPyObject)]
struct PyEnvironment {
    states: usize,
    actions: Vec<i64>,
    reset: Py<PyAny>,
    step: Py<PyAny>,
}

impl Environment for PyEnvironment {
    fn states(&self) -> usize {
        self.states
    }

    fn actions(&self, _: usize) -> Vec<usize> {
        self.actions.iter().map(|&action| action as usize).collect()
    }

    fn objective(&self) -> Objective {
        Objective::Maximize
    }

    fn reset(&mut self, stream: &mut Stream) -> Result<usize, Error> {
        // Environments pass their seed on to `np.random.seed` and to C, which take no more bits.
        let seed = stream.bits() >> 33;
        call_back(|py| Ok(self.reset.call1(py, (seed,))?.extract::<i64>(py)? as usize))
    }

    fn step(&mut self, action: usize, _: &mut Stream) -> Result<Transition, Error> {
        let (next, payoff, terminated, truncated): (i64, _, _, _) =
            call_back(|py| self.step.call1(py, (action as i64,))?.extract(py))?;
        Ok(Transition { next: next as usize, payoff, terminated, truncated })
    }
}

/// Runs `job` on an environment: a model with an episode length, or one written in Python.
fn run<T: Send>(
    source: &Bound<PyAny>,
    job: impl FnOnce(&mut dyn Environment) -> Result<T, Error> + Send,
) -> PyResult<T> {
    if let Ok((model, length)) = source.extract::<(Bound<PyModel>, Bound<PyAny>)>() {
        let length = count("episode_length", &length)?;
        return model.get().run(source.py(), |model| job(&mut model.environment(length)?));
    }
    let mut environment: PyEnvironment = source.extract()?;
    bridge::run(source.py(), || job(&mut environment))
}

#[pyfunction]
fn collect(
    source: &Bound<PyAny>,
    policy: PyReadonlyArray1<i64>,
    steps: &Bound<PyAny>,
    seed: &Bound<PyAny>,
) -> PyResult<Py<PyAny>> {
    let (py, policy, steps, seed) =
        (source.py(), labels(policy), count("steps", steps)?, bridge::seed("seed", seed)?);
    let seen = run(source, |environment| Experience::collect(environment, &policy, steps, seed))?;
    let (states, next) = (array(py, seen.states()), array(py, seen.next_states()));
    (states, seen.payoffs().to_pyarray(py), next, seen.terminated().to_pyarray(py)).into_py_any(py)
}

/// `space` is a number of states or an approximator, and `passes` is `None` for least squares.
#[pyfunction]
fn temporal_difference(
    steps: (Bound<PyAny>, Bound<PyAny>, Bound<PyAny>, PyReadonlyArray1<bool>),
    discount: &Bound<PyAny>,
    lambda: &Bound<PyAny>,
    passes: Option<&Bound<PyAny>>,
    space: &Bound<PyAny>,
) -> PyResult<Py<PyAny>> {
    let (states, payoffs, next, terminated) = steps;
    let (py, states, next) =
        (space.py(), Matrix::new("states", &states)?, Matrix::new("next_states", &next)?);
    let payoffs = Vector::new("payoffs", &payoffs)?;
    let seen = Experience::new(states.view(), payoffs.view(), next.view(), terminated.as_slice()?)
        .or_raise(py)?;
    let passes = passes.map(|passes| count("passes", passes)).transpose()?;
    let evaluator =
        passes.map_or(Evaluator::LeastSquares, |passes| Evaluator::Incremental { passes });
    let (learner, discount) = (
        TemporalDifference { lambda: number("lam", lambda)?, evaluator },
        number("discount", discount)?,
    );
    if let Ok(approximator) = space.cast::<PyApproximator>() {
        let approximator = &approximator.get().0;
        return PyValues(bridge::run(py, || learner.fit(&seen, discount, approximator))?)
            .into_py_any(py);
    }
    let states = count("space", space)?;
    let table = bridge::run(py, || learner.table(&seen, discount, states))?;
    (table.values.into_pyarray(py), integers(py, table.visits)).into_py_any(py)
}

#[pyfunction]
fn q_learning(
    source: &Bound<PyAny>,
    discount: &Bound<PyAny>,
    steps: &Bound<PyAny>,
    exploration: &Bound<PyAny>,
    seed: &Bound<PyAny>,
) -> PyResult<Py<PyAny>> {
    let (py, discount, steps) =
        (source.py(), number("discount", discount)?, count("steps", steps)?);
    let learner = QLearning {
        steps,
        exploration: number("exploration", exploration)?,
        seed: bridge::seed("seed", seed)?,
    };
    let found = run(source, |environment| learner.learn(environment, discount))?;
    let (states, actions) = found.pairs.into_iter().unzip();
    let [policy, states, actions, visits] =
        [found.policy, states, actions, found.visits].map(|whole| integers(py, whole));
    (
        found.values.into_pyarray(py),
        policy,
        states,
        actions,
        found.q_values.into_pyarray(py),
        visits,
    )
        .into_py_any(py)
}
