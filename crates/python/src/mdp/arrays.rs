//! A transition matrix that stays in the caller's NumPy arrays.

use core_linalg::parallel;
use mdp::{Error, OwnRows, Transitions};
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::bridge::Raise;

/// Borrows an array anew on each use, since its owner may have changed even its shape or type.
fn borrow<'py, T: Element>(array: &Bound<'py, PyAny>) -> PyResult<PyReadonlyArray1<'py, T>> {
    let borrowed = array.cast::<PyArray1<T>>().ok().and_then(|array| array.try_readonly().ok());
    borrowed
        .filter(|array| array.as_slice().is_ok())
        .ok_or_else(|| Error::Changed.raise(array.py()))
}

/// An int32 array as it is, or an int64 array narrowed. An entry out of range stays out of range.
fn narrowed(indices: Bound<PyAny>) -> PyResult<Py<PyAny>> {
    let Ok(wide) = indices.cast::<PyArray1<i64>>() else { return Ok(indices.unbind()) };
    let wide = wide.try_readonly()?;
    let wide = wide.as_slice()?;
    let narrow = PyArray1::<i32>::zeros(indices.py(), wide.len(), false);
    let mut writable = narrow.try_readwrite()?;
    let blocks = writable.as_slice_mut()?.chunks_mut(1 << 16).zip(wide.chunks(1 << 16));
    parallel::for_each(blocks, wide.len() as f64, |(narrow, wide)| {
        for (narrow, &wide) in narrow.iter_mut().zip(wide) {
            *narrow = u32::try_from(wide).unwrap_or(u32::MAX) as i32;
        }
    });
    Ok(narrow.into_any().unbind())
}

pub struct Arrays {
    states: usize,
    probabilities: Py<PyAny>,
    /// The offsets and the next states, if the matrix is sparse.
    pattern: Option<[Py<PyAny>; 2]>,
}

impl Arrays {
    /// From what `covalue.mdp._inputs.matrix` returns.
    pub fn new(matrix: &Bound<PyAny>) -> PyResult<Self> {
        let (states, probabilities, pattern): (_, _, Option<(_, _)>) = matrix.extract()?;
        let narrow = |(offsets, next)| Ok::<_, PyErr>([narrowed(offsets)?, narrowed(next)?]);
        Ok(Self { states, probabilities, pattern: pattern.map(narrow).transpose()? })
    }

    /// As [`Arrays::new`] for a rank's sparse rows, but without the next states, which are returned.
    /// The model renumbers those for itself.
    pub fn of_rank<'py>(matrix: &Bound<'py, PyAny>) -> PyResult<(Self, Bound<'py, PyAny>)> {
        let (states, probabilities, (offsets, next)) = matrix.extract()?;
        let none = PyArray1::<i32>::zeros(matrix.py(), 0, false).into_any().unbind();
        Ok((Self { states, probabilities, pattern: Some([narrowed(offsets)?, none]) }, next))
    }

    /// Runs `job` on the rows of [`Arrays::of_rank`].
    pub fn with_next<I: Element, T>(
        &self,
        next: &Bound<PyAny>,
        job: impl FnOnce(OwnRows<I>) -> PyResult<T>,
    ) -> PyResult<T> {
        let (py, next) = (next.py(), borrow::<I>(next)?);
        let [offsets, _] = self.pattern.as_ref().ok_or_else(|| Error::Changed.raise(py))?;
        let (offsets, probabilities) =
            (borrow::<i32>(offsets.bind(py))?, borrow(self.probabilities.bind(py))?);
        job(OwnRows {
            states: self.states,
            offsets: bytemuck::cast_slice(offsets.as_slice()?),
            next: next.as_slice()?,
            probabilities: probabilities.as_slice()?,
        })
    }

    pub fn with<T>(&self, py: Python, job: impl FnOnce(Transitions) -> PyResult<T>) -> PyResult<T> {
        let probabilities = borrow::<f64>(self.probabilities.bind(py))?;
        let Some([offsets, next]) = &self.pattern else {
            return job(Transitions::dense(self.states, probabilities.as_slice()?));
        };
        let (offsets, next) = (borrow::<i32>(offsets.bind(py))?, borrow::<i32>(next.bind(py))?);
        let offsets: &[u32] = bytemuck::cast_slice(offsets.as_slice()?);
        let next: &[u32] = bytemuck::cast_slice(next.as_slice()?);
        job(Transitions::sparse(self.states, offsets, next, probabilities.as_slice()?))
    }
}

/// Copies states or actions from an int64 array.
pub fn labels(array: PyReadonlyArray1<i64>) -> Vec<usize> {
    array.as_array().iter().map(|&label| label as usize).collect()
}
