//! The arguments that state a regulator.

use core_linalg::check;
use faer::{Mat, MatRef};
use hjb_deterministic::riccati::{Regulator, Time, check_order};
use numpy::PyUntypedArray;
use pyo3::prelude::*;

use crate::bridge::{self, Any, Matrix, OrRaise, number};

pub fn time(discrete: Any) -> PyResult<Time> {
    Ok(if bridge::flag("discrete", discrete)? { Time::Discrete } else { Time::Continuous })
}

fn axes(value: Any) -> PyResult<usize> {
    value.py().import("numpy")?.call_method1("ndim", (value,))?.extract()
}

/// A square matrix such as `Q`. A number is that multiple of the identity, and a vector a diagonal.
pub enum Square<'py> {
    Given(Matrix<'py>),
    Diagonal(Mat<f64>),
}

impl<'py> Square<'py> {
    pub fn new(name: &str, value: Any<'_, 'py>, order: usize) -> PyResult<Self> {
        let matrix = Matrix::new(name, value)?;
        let row = matrix.view();
        let stride = match (order > 1 && row.nrows() == 1).then(|| axes(value)).transpose()? {
            Some(0) => 0,
            Some(1) => check::length(name, row.ncols(), order).map(|()| 1).or_raise(value.py())?,
            _ => return Ok(Self::Given(matrix)),
        };
        check::memory(name, 8.0 * (order as f64).powi(2)).or_raise(value.py())?;
        let entry = |i: usize, j: usize| if i == j { row[(0, i * stride)] } else { 0.0 };
        Ok(Self::Diagonal(Mat::from_fn(order, order, entry)))
    }

    pub fn optional(name: &str, value: Any<'_, 'py>, order: usize) -> PyResult<Option<Self>> {
        bridge::optional(name, value, |name, value| Self::new(name, value, order))
    }

    pub fn view(&self) -> MatRef<'_, f64> {
        match self {
            Self::Given(matrix) => matrix.view(),
            Self::Diagonal(matrix) => matrix.as_ref(),
        }
    }
}

/// A system's square matrix. A sparse one that is too large to solve is refused before it is made dense.
pub fn system<'py>(name: &str, value: Any<'_, 'py>) -> PyResult<Matrix<'py>> {
    if !value.is_instance_of::<PyUntypedArray>()
        && let Ok((order, _)) =
            value.getattr("shape").and_then(|shape| shape.extract::<(usize, usize)>())
    {
        check_order(order).or_raise(value.py())?;
    }
    Matrix::new(name, value)
}

/// A matrix with a row for each state, such as `B`. A vector is its only column.
pub struct Tall<'py>(Matrix<'py>, bool);

impl<'py> Tall<'py> {
    pub fn new(name: &str, value: Any<'_, 'py>, states: usize) -> PyResult<Self> {
        let matrix = Matrix::new(name, value)?;
        let is_vector = states > 1 && matrix.view().nrows() == 1 && axes(value)? == 1;
        Ok(Self(matrix, is_vector))
    }

    pub fn optional(name: &str, value: Any<'_, 'py>, states: usize) -> PyResult<Option<Self>> {
        bridge::optional(name, value, |name, value| Self::new(name, value, states))
    }

    pub fn view(&self) -> MatRef<'_, f64> {
        if self.1 { self.0.view().transpose() } else { self.0.view() }
    }
}

/// The arguments that state a regulator, as Python gave them.
#[pyclass(frozen, name = "Problem")]
pub struct PyProblem([Py<PyAny>; 8]);

#[pymethods]
impl PyProblem {
    /// In continuous time, `discount` is a rate.
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are the terms of the equation")]
    fn new(discrete: Any, a: Any, b: Any, q: Any, r: Any, s: Any, e: Any, discount: Any) -> Self {
        Self([discrete, a, b, q, r, s, e, discount].map(|given| given.clone().unbind()))
    }
}

/// The arrays that a [`Regulator`] borrows.
pub struct Problem<'py> {
    time: Time,
    a: Matrix<'py>,
    b: Tall<'py>,
    q: Square<'py>,
    r: Square<'py>,
    s: Option<Tall<'py>>,
    e: Option<Square<'py>>,
    discount: f64,
}

impl<'py> Problem<'py> {
    pub fn new(py: Python<'py>, given: &PyProblem) -> PyResult<Self> {
        let [discrete, a, b, q, r, s, e, discount] = given.0.each_ref().map(|each| each.bind(py));
        let (time, a) = (time(discrete)?, system("A", a)?);
        let discount_name = if time == Time::Discrete { "discount" } else { "discount_rate" };
        let states = a.view().ncols();
        let b = Tall::new("B", b, states)?;
        Ok(Self {
            time,
            q: Square::new("Q", q, states)?,
            r: Square::new("R", r, b.view().ncols())?,
            s: Tall::optional("S", s, states)?,
            e: Square::optional("E", e, states)?,
            b,
            discount: number(discount_name, discount)?,
            a,
        })
    }

    pub fn regulator(&self) -> Result<Regulator<'_>, check::InputError> {
        self.stage(0, [1; 6])
    }

    /// The regulator at one step, where each matrix holds this many layers, one below another.
    pub fn stage<'a>(
        &'a self,
        step: usize,
        layers: [usize; 6],
    ) -> Result<Regulator<'a>, check::InputError> {
        let Self { time, a, b, q, r, s, e, discount } = self;
        let layer = |place: usize, all: MatRef<'a, f64>| {
            let rows = all.nrows() / layers[place];
            all.subrows(step % layers[place] * rows, rows)
        };
        let (a, b, q, r) =
            (layer(0, a.view()), layer(1, b.view()), layer(2, q.view()), layer(3, r.view()));
        let mut regulator = Regulator::new(*time, a, b, q, r)?;
        if let Some(s) = s {
            regulator = regulator.with_cross_term(layer(4, s.view()))?;
        }
        if let Some(e) = e {
            regulator = regulator.with_descriptor(layer(5, e.view()))?;
        }
        match time {
            Time::Continuous => regulator.with_discount_rate(*discount),
            Time::Discrete => regulator.with_discount(*discount),
        }
    }
}

/// An optional matrix argument, or zeros.
pub fn or_zeros(name: &str, value: Any, rows: usize, columns: usize) -> PyResult<Mat<f64>> {
    let given = Matrix::optional(name, value)?;
    Ok(given.map_or_else(|| Mat::zeros(rows, columns), |given| given.view().to_owned()))
}

/// The final cost, which is zero by default.
pub fn final_cost(value: Any, states: usize) -> PyResult<Mat<f64>> {
    let given = Square::optional("terminal", value, states)?;
    Ok(given.map_or_else(|| Mat::zeros(states, states), |given| given.view().to_owned()))
}
