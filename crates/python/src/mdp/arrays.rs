//! A transition matrix that stays in the caller's NumPy arrays.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use core_linalg::parallel;
use mdp::{Error, OwnRows, Transitions};
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::bridge::{InputError, Raise};

/// The indices that one task narrows.
const BLOCK: usize = 1 << 16;

/// Borrows an array anew on each use, since its owner may have changed even its shape or type.
fn borrow<'py, T: Element>(array: &Bound<'py, PyAny>) -> PyResult<PyReadonlyArray1<'py, T>> {
    let borrowed = array.cast::<PyArray1<T>>().ok().and_then(|array| array.try_readonly().ok());
    borrowed
        .filter(|array| array.as_slice().is_ok())
        .ok_or_else(|| Error::Changed.raise(array.py()))
}

/// An int32 array as it is, or the low 32 bits of an int64 array whose entries should be below
/// `count`. An entry that does not survive this is an error. The model checks the range of the
/// others, and names the pair at fault.
fn narrowed(indices: Bound<PyAny>, count: usize) -> PyResult<Py<PyAny>> {
    let Ok(wide) = indices.cast::<PyArray1<i64>>() else { return Ok(indices.unbind()) };
    let wide = wide.try_readonly()?;
    let wide = wide.as_slice()?;
    let narrow = PyArray1::<i32>::zeros(indices.py(), wide.len(), false);
    let mut writable = narrow.try_readwrite()?;
    let is_lost = |wide: i64| signed(wide as u32 as usize, count) != wide;
    let any_lost = AtomicBool::new(false);
    let blocks = writable.as_slice_mut()?.chunks_mut(BLOCK).zip(wide.chunks(BLOCK));
    parallel::for_each(blocks, wide.len() as f64, |(narrow, wide)| {
        let mut lost = false;
        for (narrow, &wide) in narrow.iter_mut().zip(wide) {
            *narrow = wide as i32;
            lost |= is_lost(wide);
        }
        any_lost.fetch_or(lost, Relaxed);
    });
    if any_lost.into_inner()
        && let Some(index) = wide.iter().find(|&&wide| is_lost(wide))
    {
        let message = format!("transitions holds the index {index}, which is out of range");
        return Err(InputError::new_err(message));
    }
    Ok(narrow.into_any().unbind())
}

/// The caller's integer, from an index that should be below `count` and was read without its sign.
pub fn signed(index: usize, count: usize) -> i64 {
    let is_int32 = index <= u32::MAX as usize && count <= i32::MAX as usize;
    if is_int32 { (index as i32).into() } else { index as i64 }
}

/// A `covalue.mdp._inputs.Matrix`.
#[derive(FromPyObject)]
pub struct GivenMatrix<'py> {
    states: usize,
    probabilities: Py<PyAny>,
    /// The offsets and the next states, if the matrix is sparse.
    pattern: Option<(Bound<'py, PyAny>, Bound<'py, PyAny>)>,
}

pub struct Arrays {
    states: usize,
    probabilities: Py<PyAny>,
    /// The offsets and the next states, if the matrix is sparse.
    pattern: Option<[Py<PyAny>; 2]>,
}

impl Arrays {
    pub fn new(GivenMatrix { states, probabilities, pattern }: GivenMatrix) -> PyResult<Self> {
        let narrow = |(offsets, next)| {
            PyResult::Ok([narrowed(offsets, usize::MAX)?, narrowed(next, states)?])
        };
        Ok(Self { states, probabilities, pattern: pattern.map(narrow).transpose()? })
    }

    /// As [`Arrays::new`] for a rank's sparse rows, but without the next states, which are
    /// returned. The model renumbers those for itself.
    pub fn of_rank(matrix: GivenMatrix) -> PyResult<(Self, Bound<PyAny>)> {
        let GivenMatrix { states, probabilities, pattern } = matrix;
        let (offsets, next) = pattern.ok_or_else(|| InputError::new_err("transitions is empty"))?;
        let none = PyArray1::<i32>::zeros(next.py(), 0, false).into_any().unbind();
        let pattern = Some([narrowed(offsets, usize::MAX)?, none]);
        Ok((Self { states, probabilities, pattern }, next))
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
