//! Arguments as faer views, slices and numbers, and results as NumPy arrays.

use std::path::PathBuf;

use core_linalg::check;
use faer::MatRef;
use numpy::ndarray::{self, Dimension, Ix1, Ix2};
use numpy::{IntoPyArray, PyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat};

use super::errors::{InputError, OrRaise};

pub type Any<'a, 'py> = &'a Bound<'py, PyAny>;
pub type Array1<'py> = Bound<'py, PyArray1<f64>>;
pub type Array2<'py> = Bound<'py, PyArray2<f64>>;
pub type Dict<'py> = Bound<'py, PyDict>;

/// Borrows a contiguous f64 array as it is, and has `covalue._arrays` convert anything else.
fn borrow<'py, D: Dimension>(
    name: &str,
    value: &Bound<'py, PyAny>,
) -> PyResult<PyReadonlyArray<'py, f64, D>> {
    if let Ok(array) = value.cast_exact::<PyArray<f64, D>>()
        && let Ok(array) = array.try_readonly()
        && array.as_slice().is_ok()
    {
        return Ok(array);
    }
    let arrays = value.py().import("covalue._arrays")?;
    let converted = arrays.call_method1("real", (name, value, D::NDIM))?;
    Ok(converted.cast_into::<PyArray<f64, D>>()?.try_readonly()?)
}

/// A matrix argument. A scalar is 1 x 1, and a vector is one row.
pub struct Matrix<'py>(PyReadonlyArray2<'py, f64>);

impl<'py> Matrix<'py> {
    pub fn new(name: &str, value: &Bound<'py, PyAny>) -> PyResult<Self> {
        borrow::<Ix2>(name, value).map(Self)
    }

    /// `None` stays `None`.
    pub fn optional(name: &str, value: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        optional(name, value, Self::new)
    }

    /// The entries, in the order in which the caller holds them: by rows or by columns.
    pub fn view(&self) -> MatRef<'_, f64> {
        let (rows, columns) = (self.0.shape()[0], self.0.shape()[1]);
        let entries = self.0.as_slice().expect("borrowed as contiguous");
        if self.0.is_c_contiguous() {
            MatRef::from_row_major_slice(entries, rows, columns)
        } else {
            MatRef::from_column_major_slice(entries, rows, columns)
        }
    }
}

/// A vector argument. A scalar has length one.
pub struct Vector<'py>(PyReadonlyArray1<'py, f64>);

impl<'py> Vector<'py> {
    pub fn new(name: &str, value: &Bound<'py, PyAny>) -> PyResult<Self> {
        borrow::<Ix1>(name, value).map(Self)
    }

    /// `None` stays `None`.
    pub fn optional(name: &str, value: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        optional(name, value, Self::new)
    }

    pub fn view(&self) -> &[f64] {
        self.0.as_slice().expect("borrowed as contiguous")
    }
}

fn not_a(kind: &str, name: &str, value: &Bound<PyAny>) -> PyErr {
    InputError::new_err(format!("{name} is {value:?}, but must be {kind}"))
}

/// A real argument.
pub fn number(name: &str, value: &Bound<PyAny>) -> PyResult<f64> {
    if let Ok(float) = value.cast::<PyFloat>() {
        return Ok(float.value());
    }
    match Vector::new(name, value).as_ref().map(Vector::view) {
        Ok(&[number]) if !value.is_none() => Ok(number),
        _ => Err(not_a("a real number", name, value)),
    }
}

/// A whole argument that is not negative.
pub fn count(name: &str, value: &Bound<PyAny>) -> PyResult<usize> {
    value.extract().map_err(|_| not_a("a whole number, not negative", name, value))
}

/// A seed for the random streams.
pub fn seed(name: &str, value: &Bound<PyAny>) -> PyResult<u64> {
    value.extract().map_err(|_| not_a("a whole number from 0 to 2**64 - 1", name, value))
}

/// A truth value. Text and numbers are refused, since `"no"` would count as true.
pub fn flag(name: &str, value: &Bound<PyAny>) -> PyResult<bool> {
    value.extract().map_err(|_| not_a("True or False", name, value))
}

/// A name, such as that of a method.
fn text(name: &str, value: &Bound<PyAny>) -> PyResult<String> {
    value.extract().map_err(|_| not_a("a string", name, value))
}

/// The one of `choices` that an argument names.
pub fn choice<T: Clone>(
    name: &str,
    value: &Bound<PyAny>,
    choices: &[(&'static str, T)],
) -> PyResult<T> {
    check::choice(name, &text(name, value)?, choices).or_raise(value.py())
}

/// An argument that may be `None`, and is otherwise for `read`.
pub fn optional<'py, T>(
    name: &str,
    value: &Bound<'py, PyAny>,
    read: impl FnOnce(&str, &Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<Option<T>> {
    (!value.is_none()).then(|| read(name, value)).transpose()
}

/// The path of a file.
pub fn path(name: &str, value: &Bound<PyAny>) -> PyResult<PathBuf> {
    value.extract().map_err(|_| not_a("the path of a file", name, value))
}

/// A copy of `a`, in NumPy's usual order.
pub fn array<'py>(py: Python<'py>, a: MatRef<f64>) -> Bound<'py, PyArray2<f64>> {
    ndarray::Array2::from_shape_fn(a.shape(), |place| a[place]).into_pyarray(py)
}

/// A result as a dictionary. Its keys are usually the fields of one of the package's dataclasses.
macro_rules! fields {
    ($py:expr, $($key:ident: $value:expr),* $(,)?) => {{
        let fields = pyo3::types::PyDict::new($py);
        $(fields.set_item(pyo3::intern!($py, stringify!($key)), $value)?;)*
        PyResult::Ok(fields)
    }};
}

pub(crate) use fields;
