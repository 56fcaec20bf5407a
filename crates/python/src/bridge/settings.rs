//! A solver's settings as a dictionary: read from Python's keyword arguments, and offered to
//! Python's signatures as their defaults.

use std::mem::discriminant;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::convert::{self, Any, Dict, Vector};

/// The type of one setting.
pub trait Setting: Sized {
    /// Converts an argument, which errors call `name`.
    fn read(name: &str, value: Any) -> PyResult<Self>;

    /// The argument that stands for this value.
    fn argument(&self, py: Python) -> PyResult<Py<PyAny>>;
}

macro_rules! scalars {
    ($($type:ty: $read:ident),*) => {$(
        impl Setting for $type {
            fn read(name: &str, value: Any) -> PyResult<Self> {
                convert::$read(name, value)
            }

            fn argument(&self, py: Python) -> PyResult<Py<PyAny>> {
                self.into_py_any(py)
            }
        }
    )*};
}

scalars!(f64: number, usize: count, u64: seed, bool: flag);

impl Setting for Vec<f64> {
    fn read(name: &str, value: Any) -> PyResult<Self> {
        Ok(Vector::new(name, value)?.view().into())
    }

    fn argument(&self, py: Python) -> PyResult<Py<PyAny>> {
        PyTuple::new(py, self)?.into_py_any(py)
    }
}

impl<T: Setting> Setting for Option<T> {
    fn read(name: &str, value: Any) -> PyResult<Self> {
        convert::optional(name, value, T::read)
    }

    fn argument(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.as_ref().map_or(Ok(py.None()), |value| value.argument(py))
    }
}

/// An enum whose variants Python gives as strings.
pub trait Named: Clone {
    fn names() -> Vec<(&'static str, Self)>;
}

impl<T: Named> Setting for T {
    fn read(name: &str, value: Any) -> PyResult<Self> {
        convert::choice(name, value, &T::names())
    }

    fn argument(&self, py: Python) -> PyResult<Py<PyAny>> {
        let own = T::names().into_iter().find(|each| discriminant(&each.1) == discriminant(self));
        own.map(|each| each.0).into_py_any(py)
    }
}

/// Implements [`Named`], from a list or from the enum's own `ALL` and `name`.
macro_rules! named {
    ($type:ty { $($name:literal => $variant:ident),* $(,)? }) => {
        $crate::bridge::named!($type = [$(($name, Self::$variant)),*]);
    };
    ($type:ty) => {
        $crate::bridge::named!($type = Self::ALL.map(|variant| (variant.name(), variant)));
    };
    ($type:ty = $names:expr) => {
        impl $crate::bridge::Named for $type {
            fn names() -> Vec<(&'static str, Self)> {
                $names.into()
            }
        }
    };
}

/// A solver's settings.
pub trait Settings: Default {
    /// A setting that is absent keeps its default.
    fn read(given: &Dict) -> PyResult<Self>;

    fn defaults(py: Python) -> PyResult<Dict>;
}

/// Implements [`Settings`]. Each entry is a field, or `key = field` if Python has another name.
macro_rules! settings {
    ($type:ty { $($key:ident $(= $($field:ident).+)?),* $(,)? }) => {
        impl $crate::bridge::Settings for $type {
            fn read(given: &$crate::bridge::Dict) -> PyResult<Self> {
                let (py, mut all) = (given.py(), Self::default());
                $(if let Some(value) = given.get_item(pyo3::intern!(py, stringify!($key)))? {
                    let value = $crate::bridge::Setting::read(stringify!($key), &value)?;
                    $crate::bridge::settings!(@field all $key $($($field)+)?) = value;
                })*
                Ok(all)
            }

            fn defaults(py: Python) -> PyResult<$crate::bridge::Dict> {
                let all = Self::default();
                $crate::bridge::fields!(py, $($key: $crate::bridge::Setting::argument(
                    &$crate::bridge::settings!(@field all $key $($($field)+)?),
                    py,
                )?),*)
            }
        }
    };
    (@field $all:ident $key:ident) => { $all.$key };
    (@field $all:ident $key:ident $($field:ident)+) => { $all$(.$field)+ };
}

pub(crate) use {named, settings};
