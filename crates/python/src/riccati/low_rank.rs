//! Sparse plants.

use faer::sparse::{SparseColMat, Triplet};
use hjb_deterministic::riccati::{Error, LowRank, Sparse};
use pyo3::prelude::*;

use super::problem::{Square, Tall, time};
use crate::bridge::{self, Any, Dict, Matrix, OrRaise, array, fields, number, run};

/// A matrix from its shape, and an array with a column `(row, column, value)` for each entry.
fn sparse(name: &str, value: Any) -> PyResult<SparseColMat<usize, f64>> {
    let ((rows, columns), entries): ((usize, usize), Bound<PyAny>) = value.extract()?;
    core_linalg::check::memory(name, 24.0 * (rows as f64 + columns as f64)).or_raise(value.py())?;
    let entries = Matrix::new(name, &entries)?;
    let entry = |e: faer::ColRef<f64>| Triplet::new(e[0] as usize, e[1] as usize, e[2]);
    let entries: Vec<_> = entries.view().col_iter().map(entry).collect();
    SparseColMat::try_new_from_triplets(rows, columns, &entries)
        .map_err(|error| bridge::InputError::new_err(format!("{name} cannot be read: {error}")))
}

#[pyclass(name = "Sparse", frozen)]
pub struct PySparse {
    a: SparseColMat<usize, f64>,
    e: Option<SparseColMat<usize, f64>>,
}

impl PySparse {
    fn solve<'py>(
        &self,
        py: Python<'py>,
        job: impl Fn(Sparse) -> Result<LowRank, Error> + Sync,
    ) -> PyResult<Dict<'py>> {
        let plant = Sparse::new(self.a.as_ref()).or_raise(py)?;
        let plant = self
            .e
            .as_ref()
            .map_or(Ok(plant), |e| plant.with_descriptor(e.as_ref()))
            .or_raise(py)?;
        let found = run(py, || job(plant))?;
        fields!(py,
            Z: array(py, found.factor.as_ref()),
            K: array(py, found.gain.as_ref()),
            residual: found.residual,
            stable: found.stable,
        )
    }
}

#[pymethods]
impl PySparse {
    #[new]
    fn new(a: Any, e: Any) -> PyResult<Self> {
        Ok(Self { a: sparse("A", a)?, e: bridge::optional("E", e, sparse)? })
    }

    fn regulator<'py>(
        &self,
        b: Any<'_, 'py>,
        c: Any,
        r: Any,
        discount_rate: Any,
    ) -> PyResult<Dict<'py>> {
        let (py, b, c) = (b.py(), Tall::new("B", b, self.a.nrows())?, Matrix::new("C", c)?);
        let (r, rate) =
            (Square::new("R", r, b.view().ncols())?, number("discount_rate", discount_rate)?);
        let (b, c, r) = (b.view(), c.view(), r.view());
        self.solve(py, |plant| plant.with_discount_rate(rate)?.regulator(b, c, r))
    }

    fn cost<'py>(&self, c: Any<'_, 'py>, discrete: Any) -> PyResult<Dict<'py>> {
        let (py, c, time) = (c.py(), Matrix::new("C", c)?, time(discrete)?);
        let c = c.view();
        self.solve(py, |plant| plant.cost(time, c))
    }

    fn covariance<'py>(&self, b: Any<'_, 'py>, discrete: Any) -> PyResult<Dict<'py>> {
        let (py, b, time) = (b.py(), Tall::new("B", b, self.a.nrows())?, time(discrete)?);
        let b = b.view();
        self.solve(py, |plant| plant.covariance(time, b))
    }
}
