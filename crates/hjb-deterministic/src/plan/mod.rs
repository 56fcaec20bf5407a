//! Optimal paths: the maximum principle of the survey's section 3.3, under limits.
//!
//! A [`Planner`] traces a [`Problem`] as a row of stages, and solves them by an interior-point
//! method whose cost grows in proportion to their number. It needs no guess and no scaling. A flow
//! is collocated on a mesh that is refined to the tolerance, and an endless horizon is lengthened
//! until its end no longer matters. Plans are local minima, and leave noise out.
//!
//! ```
//! use hjb_deterministic::{Horizon, Problem, Region, plan};
//!
//! // Stop a mass at the origin in the least time.
//! let problem = Problem::builder(Region::between(&[-9.0, -1.0], &[9.0, 1.0])?, 1)
//!     .control_bounds(&[-1.0], &[1.0])
//!     .horizon(Horizon::Free { low: 0.0, high: 100.0 })
//!     .final_constraints(|x, _| x.to_vec())
//!     .trace(|x, u| [x[1], u[0]], |_, _| 1.0.into())?;
//! assert!((plan(&problem, &[9.0, 0.0])?.cost - 6.0).abs() < 1e-4);
//! # Ok::<(), hjb_deterministic::Error>(())
//! ```

mod audit;
mod cold;
mod compiled;
mod events;
mod guess;
mod interior;
mod jumps;
mod kinks;
mod layout;
mod mesh;
mod model;
mod path;
mod planner;
mod predictive;
mod radau;
mod readout;
mod search;
mod status;
mod tail;
mod transcription;
mod view;

pub use path::{Guess, Plan, Start};
pub use planner::Planner;
pub use predictive::Predictive;
pub use status::{Constraint, Status};

use crate::{Error, Problem};

/// The optimal path from `state`, with the default settings. To plan again, keep a [`Planner`].
pub fn plan(problem: &Problem, state: &[f64]) -> Result<Plan, Error> {
    Planner::new(problem)?.plan(Start::at(state))
}
