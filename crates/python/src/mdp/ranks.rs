//! Ranks on a communicator of mpi4py's.
//!
//! Its methods are called from Rust, because Ctrl-C can interrupt Python code between any two
//! lines, and so in the middle of an exchange.

use std::fmt;

use mdp::ranks::{Communicator, Failure, LinkError, Ranks};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;

use crate::bridge::{self, InputError, Raise};

struct Mpi4py {
    comm: Py<PyAny>,
    rank: usize,
    size: usize,
}

type Words<'py> = Bound<'py, PyArray1<u32>>;

impl Mpi4py {
    /// Lets `call` fill a new array from a copy of `sent`, and copies that to `received`.
    fn swap(
        &self,
        sent: &[u32],
        received: &mut [u32],
        call: impl for<'py> FnOnce(
            &Bound<'py, PyAny>,
            Words<'py>,
            &Words<'py>,
        ) -> PyResult<Bound<'py, PyAny>>,
    ) -> Result<(), LinkError> {
        Ok(bridge::exit::attach(|py| {
            let room = PyArray1::zeros(py, received.len(), false);
            call(self.comm.bind(py), PyArray1::from_slice(py, sent), &room)?;
            received.copy_from_slice(room.try_readonly()?.as_slice()?);
            Ok(())
        })?)
    }
}

impl Communicator for Mpi4py {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_gather(&self, own: &[u32], all: &mut [u32]) -> Result<(), LinkError> {
        self.swap(own, all, |comm, own, all| comm.call_method1("Allgather", (own, all)))
    }

    fn all_to_all(
        &self,
        (sent, to): (&[u32], &[usize]),
        (received, from): (&mut [u32], &[usize]),
    ) -> Result<(), LinkError> {
        self.swap(sent, received, |comm, sent, received| {
            comm.call_method1("Alltoallv", ((sent, to), (received, from)))
        })
    }
}

/// An exception, which goes to the other ranks as a pickle.
struct Raised(PyErr);

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<mdp::Error> for Raised {
    fn from(error: mdp::Error) -> Self {
        Self(Python::attach(|py| error.raise(py)))
    }
}

impl Failure for Raised {
    fn pack(&self) -> Vec<u8> {
        Python::attach(|py| {
            let pickled = |error: &PyErr| {
                let pickle = py.import("pickle")?;
                let bytes = pickle.call_method1("dumps", (error.value(py),))?;
                pickle.call_method1("loads", (&bytes,))?;
                bytes.extract::<Vec<u8>>()
            };
            let in_words = |_| pickled(&bridge::Error::new_err(self.to_string()));
            pickled(&self.0).or_else(in_words).unwrap_or_default()
        })
    }

    fn unpack(rank: usize, packed: &[u8], own: Option<Self>) -> Self {
        Python::attach(|py| {
            let loaded = || py.import("pickle")?.call_method1("loads", (packed,));
            let error =
                own.map_or_else(|| loaded().map_or_else(|why| why, PyErr::from_value), |own| own.0);
            let _ = error.add_note(py, format!("This was raised on rank {rank}."));
            Self(error)
        })
    }
}

#[pyclass(frozen, name = "Ranks")]
pub struct PyRanks(pub Ranks);

#[pymethods]
impl PyRanks {
    #[new]
    fn new(comm: Bound<PyAny>) -> PyResult<Self> {
        let ask = |question| comm.call_method0(question)?.extract::<usize>();
        match (ask("Get_rank"), ask("Get_size")) {
            (Ok(rank), Ok(size)) => {
                Ok(Self(Ranks::new(Mpi4py { comm: comm.unbind(), rank, size })))
            }
            _ => Err(InputError::new_err(format!(
                "comm must be a communicator of mpi4py's that holds this process, not {comm:?}"
            ))),
        }
    }

    /// Calls `job` on every rank. What it raises on one is raised on all.
    fn together<'py>(&self, job: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.0.together(|| job.call0().map_err(Raised)).map_err(|raised| raised.0)
    }
}
