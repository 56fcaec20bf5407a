//! Learning from experience, and from environments written in Python.

use mdp::{Environment, Error, Evaluator, Experience, Numbered, Objective, QLearning, Stream};
use mdp::{TemporalDifference, Transition};
use numpy::{IntoPyArray, PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;

use super::approximate::{PyApproximator, PyValues};
use super::convert::{call_back, integers, labels};
use super::model::PyModel;
use crate::bridge::{self, Any, Dict, Matrix, OrRaise, Settings, Vector};
use crate::bridge::{add_functions, array, count, fields, number, settings};

settings!(QLearning { steps, exploration, seed });
settings!(TemporalDifference { lam = lambda });

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, collect, learn_table, learn_function, q_learning);
    module.add("Q_LEARNING", QLearning::defaults(module.py())?)?;
    module.add("TEMPORAL_DIFFERENCE", TemporalDifference::defaults(module.py())?)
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
        // Environments pass their seed on to `np.random.seed` and to C, which take only 31 bits.
        let seed = stream.bits() >> 33;
        call_back(|py| Ok(self.reset.call1(py, (seed,))?.extract::<i64>(py)? as usize))
    }

    fn step(&mut self, action: usize, _: &mut Stream) -> Result<Transition, Error> {
        // These are in the order of Gymnasium's own `step`.
        let (next, payoff, terminated, truncated): (i64, _, _, _) =
            call_back(|py| self.step.call1(py, (action as i64,))?.extract(py))?;
        Ok(Transition { next: next as usize, payoff, terminated, truncated })
    }
}

/// Runs `job` on an environment: a model with an episode length, or one written in Python.
fn run<T: Send>(
    source: Any,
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
fn collect<'py>(
    source: Any<'_, 'py>,
    policy: PyReadonlyArray1<i64>,
    steps: Any,
    seed: Any,
) -> PyResult<Dict<'py>> {
    let (py, policy, steps, seed) =
        (source.py(), labels(policy), count("steps", steps)?, bridge::seed("seed", seed)?);
    let seen = run(source, |environment| Experience::collect(environment, &policy, steps, seed))?;
    fields!(py,
        states: array(py, seen.states()),
        payoffs: seen.payoffs().to_pyarray(py),
        next_states: array(py, seen.next_states()),
        terminated: seen.terminated().to_pyarray(py),
    )
}

/// The steps of a chain, with a row for each state, or for a table a whole number.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct GivenExperience<'py> {
    states: Bound<'py, PyAny>,
    payoffs: Bound<'py, PyAny>,
    next_states: Bound<'py, PyAny>,
    terminated: PyReadonlyArray1<'py, bool>,
}

impl GivenExperience<'_> {
    fn checked(&self) -> PyResult<Experience> {
        let states = Matrix::new("states", &self.states)?;
        let next = Matrix::new("next_states", &self.next_states)?;
        let payoffs = Vector::new("payoffs", &self.payoffs)?;
        Experience::new(states.view(), payoffs.view(), next.view(), self.terminated.as_slice()?)
            .or_raise(self.states.py())
    }
}

/// The learner is incremental if the settings have `passes`, and otherwise uses least squares.
fn learner(settings: &Dict) -> PyResult<TemporalDifference> {
    let evaluator = match settings.get_item("passes")? {
        Some(passes) => Evaluator::Incremental { passes: count("passes", &passes)? },
        None => Evaluator::LeastSquares,
    };
    Ok(TemporalDifference { evaluator, ..TemporalDifference::read(settings)? })
}

#[pyfunction]
fn learn_table<'py>(
    experience: GivenExperience,
    discount: Any,
    states: Any,
    settings: &Dict<'py>,
) -> PyResult<Dict<'py>> {
    let (py, learner) = (settings.py(), learner(settings)?);
    let (discount, states) = (number("discount", discount)?, count("space", states)?);
    let numbers = [&experience.states, &experience.next_states]
        .map(|all| all.extract::<PyReadonlyArray1<i64>>());
    let table = if let [Ok(from), Ok(to)] = &numbers {
        let payoffs = Vector::new("payoffs", &experience.payoffs)?;
        let seen = Numbered {
            states: from.as_slice()?,
            payoffs: payoffs.view(),
            next_states: to.as_slice()?,
            terminated: experience.terminated.as_slice()?,
        };
        bridge::run(py, || learner.numbered_table(seen, discount, states))?
    } else {
        let seen = experience.checked()?;
        bridge::run(py, || learner.table(&seen, discount, states))?
    };
    fields!(py, values: table.values.into_pyarray(py), visits: integers(py, table.visits))
}

#[pyfunction]
fn learn_function(
    experience: GivenExperience,
    discount: Any,
    approximator: &PyApproximator,
    settings: &Dict,
) -> PyResult<PyValues> {
    let (py, seen, learner) = (settings.py(), experience.checked()?, learner(settings)?);
    let discount = number("discount", discount)?;
    bridge::run(py, || learner.fit(&seen, discount, &approximator.0)).map(PyValues)
}

#[pyfunction]
fn q_learning<'py>(source: Any, discount: Any, settings: &Dict<'py>) -> PyResult<Dict<'py>> {
    let (py, discount) = (settings.py(), number("discount", discount)?);
    let learner = QLearning::read(settings)?;
    let found = run(source, |environment| learner.learn(environment, discount))?;
    let (states, actions) = found.pairs.into_iter().unzip();
    fields!(py,
        values: found.values.into_pyarray(py),
        policy: integers(py, found.policy),
        states: integers(py, states),
        actions: integers(py, actions),
        q_values: found.q_values.into_pyarray(py),
        visits: integers(py, found.visits),
    )
}
