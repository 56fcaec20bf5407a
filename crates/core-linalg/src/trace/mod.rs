//! Models written as ordinary arithmetic, with exact derivatives and SIMD evaluation.
//!
//! [`Function::trace`] runs a closure once on symbols ([`Expr`]) and records what it computes. While
//! it records, constants are folded, zeros dropped and repeated subexpressions shared. Derivatives
//! ([`gradient`], [`vjp`], [`jvp`], [`jacobian`]) and calls of other functions ([`Function::call`])
//! are more arithmetic on the same symbols, so they nest, and the result is one program.
//!
//! ```
//! use core_linalg::trace::{Function, gradient};
//!
//! let energy = Function::trace([2], |[x]| [1.0 - x[0].cos() + 0.5 * x[1].powi(2)])?;
//! let slope = Function::trace([2], |[x]| gradient(energy.call(&[x])[0], x))?;
//! assert_eq!(slope.at(&[&[0.0, 3.0]]), [0.0, 3.0]);
//! # Ok::<(), core_linalg::trace::TraceError>(())
//! ```
//!
//! Simplification follows the algebra of real numbers: `0 * x` is zero whatever `x` is, and sums and
//! constant factors may be reordered, which changes only the rounding.
//!
//! With the feature `jit`, a function that is evaluated some ten thousand times at single points is
//! compiled to machine code, which gives the same bits.

mod batch;
pub mod c;
mod c99;
mod chord;
mod derivative;
mod expr;
mod function;
mod graph;
mod instruction;
mod interval;
mod kinks;
mod loops;
mod lowering;
mod machine;
mod matrix;
#[cfg(feature = "jit")]
mod native;
mod node;
mod operators;
mod parts;
mod point;
mod program;
mod strip;
mod structure;
mod switches;
mod symbol;
mod table;

pub use batch::{LANES, Workspace};
pub use derivative::{gradient, jacobian, jvp, vjp};
pub use expr::{dot, norm};
pub use function::Function;
pub use graph::{MAX_OPERATIONS, status};
pub use kinks::Kink;
pub use switches::Switch;
pub use symbol::Expr;
pub use table::Table;

use crate::check::{Fault, InputError};

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// Why a function could not be recorded, loaded or written out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// A result depends on a symbol that is not one of the function's own arguments.
    #[error("uses a symbol from another traced function; pass that value as an argument")]
    ForeignSymbol,
    /// The recording passed [`MAX_OPERATIONS`].
    #[error("has more than {MAX_OPERATIONS} operations")]
    TooLarge,
    /// The recording would need more memory than the process may have.
    #[error("has more operations than there is memory for")]
    OutOfMemory,
    /// A call or a derivative was given slices that do not fit it.
    #[error("misuses a call or a derivative: {0}")]
    Misuse(String),
    /// Saved data does not describe a function.
    #[error("is damaged: {0}")]
    Damaged(&'static str),
    /// The name cannot be that of a C function.
    #[error("cannot be called {0:?} in C: that is not a C identifier, or is one that C has taken")]
    NotAnIdentifier(String),
}

impl From<TraceError> for InputError {
    fn from(error: TraceError) -> Self {
        Fault::Untraceable(error).of("the function")
    }
}
