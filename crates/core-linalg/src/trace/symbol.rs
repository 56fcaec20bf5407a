//! The symbolic scalar.

use super::node::Id;

/// A real number that is not known yet: a constant, or a function of a trace's arguments.
///
/// It has the arithmetic and the method names of `f64`. It cannot be compared with `<` or `==`,
/// because a trace sees only one side of a branch: use [`min`](Self::min), [`max`](Self::max), or
/// [`lt`](Self::lt) with [`select`](Self::select).
#[derive(Debug, Clone, Copy)]
pub struct Expr(pub(super) Value);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Value {
    Constant(f64),
    Symbol { epoch: u64, id: Id },
}
