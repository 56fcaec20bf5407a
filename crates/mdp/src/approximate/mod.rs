//! Large and continuous state spaces, known through a simulator.

mod actions;
mod approximator;
mod fitted;
mod fitter;
mod interval;
mod minimax;
mod monte_carlo;
mod paths;
mod policy;
mod residual;
mod sampled;
mod sampling_error;
mod simulator;
mod spread;

pub use actions::Actions;
pub(crate) use approximator::Terms;
pub use approximator::{Approximator, ValueFunction};
pub use fitted::{Fitted, FittedIteration, FittedMethod};
pub use monte_carlo::{Estimate, MonteCarlo};
pub use policy::FittedPolicy;
pub use residual::{LinearFit, Norm, ResidualFit};
pub use simulator::{Controlled, Dynamics, Policy, Simulator, Steps};
pub(crate) use spread::median;

use core_linalg::check::{self, InputError};
use faer::MatRef;

/// The rows of `a`, one after another.
pub(crate) fn flatten(a: MatRef<f64>) -> Vec<f64> {
    core_linalg::dense::row_major(a).into_owned()
}

/// The matrix whose rows, of a positive `width`, lie one after another.
pub(crate) fn rows(flat: &[f64], width: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(flat, flat.len() / width, width)
}

pub(crate) fn column(values: &[f64]) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(values, values.len(), 1)
}

/// Requires some finite states of the simulator's size, and flattens them.
fn checked_states(simulator: &dyn Simulator, states: MatRef<f64>) -> Result<Vec<f64>, InputError> {
    check::at_least("the size of a state", simulator.state_size(), 1)?;
    check::not_empty("states", states.nrows())?;
    check::matrix("states", states, states.nrows(), simulator.state_size())?;
    Ok(flatten(states))
}

fn check_no_actions(simulator: &dyn Simulator) -> Result<(), InputError> {
    let size = simulator.action_size();
    check::range(
        "the size of an action",
        size as f64,
        size == 0,
        "0: put the simulator under a policy",
    )
}
