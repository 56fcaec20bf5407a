//! Kernels, feature maps and the ridge fit to values and gradients.
//!
//! A [`Ridge`] minimises `Σ wᵢ |f(xᵢ) − yᵢ|² + γ ‖f‖²` over the span of a [`Basis`], and the result
//! is an [`Expansion`]. With a kernel it solves the *dual* system `(K + γ W⁻¹) c = y`, which has an
//! unknown for each observation. With features or Nyström centres it solves the *primal* normal
//! equations, whose [`Moments`] are summed over blocks of rows.
//!
//! Samples are rows throughout.

mod basis;
mod centers;
mod composite;
mod data;
mod derivatives;
mod design;
mod dual;
mod error;
mod expansion;
mod factor;
mod family;
mod features;
mod fourier;
mod iterative;
mod low_rank;
mod matrix;
mod metrics;
mod moments;
mod polynomial;
mod primal;
mod ridge;
mod settings;
mod symbolic;
mod traced;
mod whitening;

pub use basis::{Basis, Terms};
pub use data::{Columns, Data, Observed, widen_indicators};
pub use dual::{DualFactor, Intercept};
pub use error::RidgeError;
pub use expansion::Expansion;
pub use family::{CustomKernel, Family, Kernel, Term};
pub use features::{Features, NoGradient};
pub use fourier::Fourier;
pub use moments::Moments;
pub use polynomial::Polynomial;
pub use primal::{NormalEquations, Posterior, PrimalFit};
pub use ridge::RidgeFactor;
pub use settings::Ridge;
pub use traced::Traced;
pub use whitening::Whitening;
