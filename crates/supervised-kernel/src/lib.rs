//! Kernel and parametric regression that tunes itself, from ten rows to millions.
//!
//! This is section 3.1 of Bensoussan, Li, Nguyen, Tran, Yam and Zhou, *Machine Learning and Control
//! Theory*. Given samples `(xᵢ, yᵢ)` with weights `wᵢ`, both fits minimise
//! `Σ wᵢ |f(xᵢ) − yᵢ|² + γ ‖f‖²`:
//!
//! - [`KernelRidge`] over a kernel's space of functions (equation 3.4);
//! - [`FeatureRidge`] over combinations of given features (equation 3.1).
//!
//! Either gives a [`Model`], a [`Classifier`], or a [`Stream`] that takes rows as they come.
//!
//! ```
//! use supervised_kernel::{Data, KernelRidge, faer::Mat, faer::mat};
//!
//! let x = Mat::from_fn(40, 1, |i, _| i as f64 / 10.0);
//! let y = Mat::from_fn(40, 1, |i, _| x[(i, 0)].sin());
//! let model = KernelRidge::default().fit(&Data::new(x.as_ref(), y.as_ref()))?;
//! let at = mat![[1.25]];
//! assert!((model.predict(at.as_ref())?[(0, 0)] - 1.25f64.sin()).abs() < 1e-4);
//! assert!((model.gradients(at.as_ref())?[(0, 0)] - 1.25f64.cos()).abs() < 1e-4);
//! # Ok::<(), supervised_kernel::Error>(())
//! ```

mod centers;
mod classifier;
mod error;
mod held_out;
mod intervals;
mod learner;
mod model;
mod options;
mod process;
mod repeats;
mod sample;
mod saving;
mod settings;
mod stream;
mod table;
mod tune;
mod uncertainty;

pub use classifier::Classifier;
pub use core_linalg::check::{Fault, InputError};
pub use core_linalg::kernel::{
    CustomKernel, Data, Family, Features, Kernel, NoGradient, Polynomial, Term,
};
pub use core_linalg::memory;
pub use core_linalg::save::SaveError;
pub use core_linalg::{faer, progress, trace};
pub use error::Error;
pub use learner::Sink;
pub use model::Model;
pub use options::{Centers, FeatureMap, LengthScale, Penalty};
pub use settings::{FeatureRidge, KernelRidge};
pub use stream::Stream;
pub use uncertainty::Diagnostics;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/kernel.md")]
struct Manual;
