//! Runge-Kutta methods: their coefficients, fixed and traced steps, and an adaptive integrator.
//!
//! | To | Use |
//! |---|---|
//! | Take steps of a given length | [`Stepper`] |
//! | Turn a traced flow into a traced step, which can be differentiated | [`Tableau::step`] |
//! | Follow a batch of paths to a tolerance, stiff or not | [`Integrator`] |
//!
//! A batch holds entry `i` of the path in lane `s` at `i * count + s`.
//!
//! ```
//! use core_linalg::dynamics::{Integrator, Method};
//!
//! let mut decay = |_: &[f64], x: &[f64], rates: &mut [f64]| {
//!     rates.iter_mut().zip(x).for_each(|(rate, x)| *rate = -x);
//! };
//! let integrator = Integrator::new(Method::Switching, 1e-9, vec![1.0]);
//! let mut paths = integrator.start(&mut decay, vec![1.0, 2.0], 0, 0.0, 0.01);
//! paths.end.fill(1.0);
//! while paths.is_moving() {
//!     integrator.advance(&mut decay, &mut paths);
//! }
//! assert!((paths.state[1] - 2.0 / 1f64.exp()).abs() < 1e-8);
//! ```

mod implicit;
mod integrator;
mod paths;
mod sampling;
mod scheme;
mod tableau;

pub use implicit::Resolvents;
pub use integrator::{Integrator, Method};
pub use paths::{Paths, System, Trial};
pub use scheme::{Scheme, Stage, Stepper};
pub use tableau::Tableau;
