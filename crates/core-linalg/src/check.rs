//! Validation of a caller's input. Each error names the argument, the cause and the place.

use faer::MatRef;

use crate::{memory, packed, simd};

const GIB: f64 = (1u64 << 30) as f64;

/// An argument that cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{name} {fault}")]
pub struct InputError {
    /// The argument, as the caller knows it.
    pub name: String,
    /// What is wrong with it.
    pub fault: Fault,
}

/// What is wrong with an argument. Places count from zero.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what the fields are")]
pub enum Fault {
    #[error("is empty")]
    Empty,
    #[error("has length {found}, but must have length {expected}")]
    Length { found: usize, expected: usize },
    #[error("is {} x {}, but must be {} x {}", found.0, found.1, expected.0, expected.1)]
    Shape { found: (usize, usize), expected: (usize, usize) },
    #[error("holds {value} at {place:?}, but must be finite")]
    NotFinite { place: Vec<usize>, value: f64 },
    #[error("is {value:?}, but must be {requirement}")]
    OutOfRange { value: f64, requirement: String },
    #[error(
        "must be symmetric, but holds {lower:?} at [{row}, {column}] and {upper:?} at [{column}, {row}]"
    )]
    NotSymmetric { row: usize, column: usize, lower: f64, upper: f64 },
    #[error("is singular to working precision")]
    Singular,
    #[error("must be positive definite")]
    NotPositiveDefinite,
    #[error("must be positive semidefinite")]
    NotPositiveSemidefinite,
    #[error("is {found:?}, but must be one of {choices:?}")]
    UnknownName { found: String, choices: Vec<&'static str> },
    #[error("needs {:.3e} GiB of memory; the limit is {:.3} GiB, or what the system grants", bytes / GIB, memory::limit() / GIB)]
    TooLarge { bytes: f64 },
    #[error("{0}")]
    Untraceable(crate::trace::TraceError),
}

impl Fault {
    /// This fault, in the argument `name`.
    pub fn of(self, name: impl Into<String>) -> InputError {
        InputError { name: name.into(), fault: self }
    }
}

fn require(holds: bool, name: &str, fault: impl FnOnce() -> Fault) -> Result<(), InputError> {
    if holds { Ok(()) } else { Err(fault().of(name)) }
}

/// Requires at least one element.
pub fn not_empty(name: &str, count: usize) -> Result<(), InputError> {
    require(count > 0, name, || Fault::Empty)
}

/// Requires a length.
pub fn length(name: &str, found: usize, expected: usize) -> Result<(), InputError> {
    require(found == expected, name, || Fault::Length { found, expected })
}

/// Requires a shape.
pub fn shape(name: &str, a: MatRef<f64>, rows: usize, columns: usize) -> Result<(), InputError> {
    let (found, expected) = (a.shape(), (rows, columns));
    require(found == expected, name, || Fault::Shape { found, expected })
}

/// Requires `holds`, where `requirement` completes "must be ...". Write `holds` so that NaN fails.
pub fn range(name: &str, value: f64, holds: bool, requirement: &str) -> Result<(), InputError> {
    require(holds, name, || Fault::OutOfRange { value, requirement: requirement.into() })
}

/// Requires a finite number above zero.
pub fn positive(name: &str, value: f64) -> Result<(), InputError> {
    range(name, value, value > 0.0 && value.is_finite(), "positive and finite")
}

/// Requires a finite number that is not below zero.
pub fn non_negative(name: &str, value: f64) -> Result<(), InputError> {
    range(name, value, value >= 0.0 && value.is_finite(), "finite and not negative")
}

/// Requires a count of `least` or more.
pub fn at_least(name: &str, count: usize, least: usize) -> Result<(), InputError> {
    require(count >= least, name, || Fault::OutOfRange {
        value: count as f64,
        requirement: format!("at least {least}"),
    })
}

/// Looks a name up among `choices`.
pub fn choice<T: Clone>(
    name: &str,
    found: &str,
    choices: &[(&'static str, T)],
) -> Result<T, InputError> {
    let chosen = choices.iter().find(|choice| choice.0 == found);
    chosen.map(|choice| choice.1.clone()).ok_or_else(|| {
        let choices = choices.iter().map(|choice| choice.0).collect();
        Fault::UnknownName { found: found.into(), choices }.of(name)
    })
}

fn first_not_finite(values: &[f64]) -> Option<usize> {
    // The scan without an early exit vectorises; the search runs only on bad input.
    let clean = simd::dispatch!(|simd| {
        let mut bits = 0;
        for value in values {
            // Zero of either sign, unless the value is infinite or NaN.
            bits |= (value * 0.0).to_bits();
        }
        bits << 1 == 0
    });
    if clean { None } else { values.iter().position(|value| !value.is_finite()) }
}

/// Requires every element to be finite.
pub fn finite_slice(name: &str, values: &[f64]) -> Result<(), InputError> {
    first_not_finite(values)
        .map_or(Ok(()), |i| Err(Fault::NotFinite { place: vec![i], value: values[i] }.of(name)))
}

/// Requires every entry to be finite.
pub fn finite(name: &str, a: MatRef<f64>) -> Result<(), InputError> {
    let by_rows = a.row_stride() != 1;
    let lines = if by_rows { a.transpose() } else { a };
    // Short lines are slow to scan one by one.
    if packed::packed_rows(lines.transpose()).is_some_and(|all| first_not_finite(all).is_none()) {
        return Ok(());
    }
    for (j, line) in lines.col_iter().enumerate() {
        let found = match line.try_as_col_major() {
            Some(line) => first_not_finite(line.as_slice()),
            None => line.iter().position(|value| !value.is_finite()),
        };
        if let Some(i) = found {
            let place = if by_rows { vec![j, i] } else { vec![i, j] };
            return Err(Fault::NotFinite { place, value: line[i] }.of(name));
        }
    }
    Ok(())
}

/// Requires a shape, and finite entries.
pub fn matrix(name: &str, a: MatRef<f64>, rows: usize, columns: usize) -> Result<(), InputError> {
    shape(name, a, rows, columns)?;
    finite(name, a)
}

/// Requires a finite square matrix that is not empty, and returns its order.
pub fn square(name: &str, a: MatRef<f64>) -> Result<usize, InputError> {
    not_empty(name, a.nrows())?;
    matrix(name, a, a.nrows(), a.nrows()).map(|()| a.nrows())
}

/// Requires a finite symmetric matrix of the given order.
///
/// Asymmetry of rounding size passes. That is measured against the two rows that an entry joins,
/// so that a large entry elsewhere hides nothing, and in single precision when every entry is a
/// single-precision number.
pub fn symmetric(name: &str, a: MatRef<f64>, order: usize) -> Result<(), InputError> {
    matrix(name, a, order, order)?;
    let pairs = || (0..order).flat_map(|column| (column + 1..order).map(move |row| (row, column)));
    if pairs().all(|(i, j)| a[(i, j)] == a[(j, i)]) {
        return Ok(());
    }
    let single = a.col_iter().all(|column| column.iter().all(|&v| f64::from(v as f32) == v));
    let rounding = if single { 16.0 * f64::from(f32::EPSILON) } else { 1e-10 };
    let floor = 64.0 * f64::EPSILON * a.norm_max();
    let sizes: Vec<f64> = a.col_iter().map(|column| column.norm_max().sqrt()).collect();
    let differs = |&(i, j): &(usize, usize)| {
        (a[(i, j)] - a[(j, i)]).abs() > floor.max(rounding * sizes[i] * sizes[j])
    };
    pairs().find(differs).map_or(Ok(()), |(row, column)| {
        let (lower, upper) = (a[(row, column)], a[(column, row)]);
        Err(Fault::NotSymmetric { row, column, lower, upper }.of(name))
    })
}

/// Refuses work that needs more than [`memory::limit`] bytes, or more than the system grants.
///
/// The size is a float so that a product of counts cannot overflow.
pub fn memory(name: &str, bytes: f64) -> Result<(), InputError> {
    require(memory::has_room(bytes), name, || Fault::TooLarge { bytes: bytes + memory::overhead() })
}
