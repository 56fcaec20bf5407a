//! Arrays of numbers that symbols can index.

use super::Expr;
use super::graph::{self, record};
use super::node::{Binary, Entries, Node};
use crate::check::{self, InputError};

/// An array of numbers in which a trace can look up entries. Clones share their storage.
///
/// ```
/// use core_linalg::trace::{Function, Table};
///
/// let prices = Table::new(&[2, 3], &[1.0, 2.0, 3.0, 10.0, 20.0, 30.0])?;
/// let price = Function::trace([2], |[s]| [prices.take(s)])?;
/// assert_eq!(price.at(&[&[1.0, 2.0]]), [30.0]);
/// assert!(price.at(&[&[0.0, 3.0]])[0].is_nan());
/// # Ok::<(), core_linalg::check::InputError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Table {
    shape: Vec<usize>,
    entries: Entries,
}

impl Table {
    /// A table of this shape, with its `entries` in the order in which the last index runs fastest.
    pub fn new(shape: &[usize], entries: &[f64]) -> Result<Self, InputError> {
        let size = shape.iter().fold(1, |size: usize, &length| size.saturating_mul(length));
        check::not_empty("table", size)?;
        check::length("table", entries.len(), size)?;
        Ok(Self { shape: shape.into(), entries: Entries(entries.into()) })
    }

    /// The entry at `indices`, which are symbols or numbers, one for each axis.
    ///
    /// It is NaN where an index is negative, past the end of its axis, or not whole. Its derivative
    /// is zero.
    pub fn take<I: Into<Expr> + Copy>(&self, indices: &[I]) -> Expr {
        let (given, axes) = (indices.len(), self.shape.len());
        if given != axes {
            return graph::misuse(format!("{given} indices for a table with {axes} axes"), 1)[0];
        }
        let place = match *indices {
            [only] => only.into(),
            // Unchecked, an index past its axis would reach into the next row.
            _ => indices.iter().zip(&self.shape).fold(Expr::default(), |row, (&index, &length)| {
                let length = Expr::from(length as f64);
                row * length + index.into().binary(Binary::Index, length)
            }),
        };
        place.look_up(&self.entries)
    }
}

impl Expr {
    pub(super) fn look_up(self, entries: &Entries) -> Self {
        if let Some(place) = self.as_constant() {
            return entries.at(place).into();
        }
        let table = graph::with(|graph| graph.table(entries));
        record([self], |[place]| Node::Take(table, place))
    }
}
