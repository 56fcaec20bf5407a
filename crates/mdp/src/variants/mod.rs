//! Other problems on a finite model, each composed of the exact solver and of chains.

mod constrained;
mod continuous;
mod gains;
mod logit;
mod mixture;

pub use constrained::{Constrained, Constraints, Criterion};
pub use continuous::{ContinuousChain, ContinuousModel};
pub use logit::{Logit, LogitDerivatives, LogitSolution};

use core_linalg::check::{self, InputError};
use faer::MatRef;

use crate::{Error, Model, Solution, Solver, Stop};

/// Solves a problem that is one step of a method with its own evidence, as closely as rounding lets it.
fn solve_closely(
    model: &Model,
    discount: f64,
    tolerance: f64,
    start: Option<&[f64]>,
) -> Result<Solution, Error> {
    let solver = Solver { tolerance, ..Solver::default() };
    match solver.solve_resumable(model, discount, start, None) {
        Err(Error::NotConverged { last, cause: Stop::Precision }) => Ok(*last),
        outcome => outcome,
    }
}

/// The columns of a matrix that has a row for each of the model's, each with an entry for each pair.
/// Rows that are no pair may hold anything.
fn by_pair(name: &str, model: &Model, matrix: MatRef<f64>) -> Result<Vec<Vec<f64>>, InputError> {
    let pairs = model.pairs();
    check::shape(name, matrix, model.rows(), matrix.ncols())?;
    check::not_empty(name, matrix.ncols())?;
    check::memory(name, 32.0 * model.rows() as f64 * matrix.ncols() as f64)?;
    let entry = |row: usize, column: usize| match matrix[(row, column)] {
        value if value.is_finite() => Ok(value),
        value => check::range(&format!("{name}[{row}, {column}]"), value, false, "finite")
            .map(|()| value),
    };
    let column = |column| (0..pairs.len()).map(|pair| entry(pairs.origin(pair), column)).collect();
    (0..matrix.ncols()).map(column).collect()
}

/// Moves a number for each pair to the caller's rows. The other rows get `otherwise`.
fn by_row(model: &Model, values: impl IntoIterator<Item = f64>, otherwise: f64) -> Vec<f64> {
    let mut rows = vec![otherwise; model.rows()];
    values
        .into_iter()
        .enumerate()
        .for_each(|(pair, value)| rows[model.pairs().origin(pair)] = value);
    rows
}
