//! Dense products and checked factorisations.
//!
//! faer does the arithmetic, except in [`PanelCholesky`], [`multiply_rows`] and products of order up
//! to four, whose gain over it `cargo bench -p benches --bench dense` measures.
//!
//! This module adds what faer leaves to the caller: a factorisation fails instead of returning
//! infinities, and large work is cut into tiles by its shape alone, so that results do not depend
//! on the number of threads. Shapes that do not fit are a bug in the calling crate, and panic.

mod cholesky;
mod columns;
mod lu;
pub(crate) mod panels;
mod product;
mod spectrum;
mod triangular;

pub use crate::packed::row_major;
pub use cholesky::Cholesky;
pub(crate) use columns::{column_blocks, contiguous};
pub use lu::Lu;
pub use panels::PanelCholesky;
pub use product::{
    Real, mirror_lower, multiply, multiply_lower, multiply_rows, product, symmetrize,
};
pub use spectrum::{Svd, SymmetricEigen, normalized, spectral_norm};
pub use triangular::{solve_lower, solve_upper};

/// Why a factorisation does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FactorError {
    /// A pivot is zero.
    #[error("the matrix is singular")]
    Singular,
    /// A pivot of the Cholesky factorisation is not positive.
    #[error("the matrix is not positive definite")]
    NotPositiveDefinite,
    /// The matrix holds NaN or an infinity.
    #[error("the matrix is not finite")]
    NotFinite,
    /// The iteration for eigenvalues or singular values did not converge.
    #[error("the eigenvalue iteration did not converge")]
    NotConverged,
}
