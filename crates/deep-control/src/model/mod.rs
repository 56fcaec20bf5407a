//! What a network is: its shape, its parameters, and what follows from them without any data.

mod activation;
mod architecture;
mod field;
mod layer;
mod lipschitz;
mod network;
mod save;
mod scaling;
mod traced;

pub use activation::Activation;
pub use architecture::{Architecture, Flow, Precision, Stage};
pub use field::{Dynamics, Field};
pub(crate) use field::{add_rows, evaluate_traced};
pub(crate) use layer::Layer;
pub use network::Network;
pub(crate) use network::Weights;
pub use scaling::Scaling;
