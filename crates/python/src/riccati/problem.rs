//! The arguments that state a regulator.

use core_linalg::check;
use faer::{Mat, MatRef};
use hjb_deterministic::riccati::{Regulator, Time};
use pyo3::prelude::*;

use super::Any;
use crate::bridge::{self, Matrix, number};

pub fn time(discrete: &Any) -> PyResult<Time> {
    Ok(if bridge::flag("discrete", discrete)? { Time::Discrete } else { Time::Continuous })
}

/// A matrix with a row for each state, such as `B`. A vector is its only column.
pub struct Tall<'py>(Matrix<'py>, bool);

impl<'py> Tall<'py> {
    pub fn new(name: &str, value: &Any<'py>, states: usize) -> PyResult<Self> {
        let matrix = Matrix::new(name, value)?;
        let axes =
            || value.py().import("numpy")?.call_method1("ndim", (value,))?.extract::<usize>();
        let is_vector = states > 1 && matrix.view().nrows() == 1 && axes()? == 1;
        Ok(Self(matrix, is_vector))
    }

    pub fn optional(name: &str, value: &Any<'py>, states: usize) -> PyResult<Option<Self>> {
        crate::bridge::optional(name, value, |name, value| Self::new(name, value, states))
    }

    pub fn view(&self) -> MatRef<'_, f64> {
        if self.1 { self.0.view().transpose() } else { self.0.view() }
    }
}

/// The tuple `(discrete, A, B, Q, R, S, E, discount)` that states a regulator.
pub struct Problem<'py> {
    time: Time,
    a: Matrix<'py>,
    b: Tall<'py>,
    q: Matrix<'py>,
    r: Matrix<'py>,
    s: Option<Tall<'py>>,
    e: Option<Matrix<'py>>,
    discount: f64,
}

impl<'py> Problem<'py> {
    pub fn new(tuple: &Any<'py>) -> PyResult<Self> {
        let (discrete, a, b, q, r, s, e, discount): (Any, Any, Any, Any, Any, Any, Any, Any) =
            tuple.extract()?;
        let (time, a) = (time(&discrete)?, Matrix::new("A", &a)?);
        let discount_name = if time == Time::Discrete { "discount" } else { "discount_rate" };
        Ok(Self {
            time,
            b: Tall::new("B", &b, a.view().ncols())?,
            q: Matrix::new("Q", &q)?,
            r: Matrix::new("R", &r)?,
            s: Tall::optional("S", &s, a.view().ncols())?,
            e: Matrix::optional("E", &e)?,
            discount: number(discount_name, &discount)?,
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
pub fn or_zeros(name: &str, value: &Any, rows: usize, columns: usize) -> PyResult<Mat<f64>> {
    let given = Matrix::optional(name, value)?;
    Ok(given.map_or_else(|| Mat::zeros(rows, columns), |given| given.view().to_owned()))
}
