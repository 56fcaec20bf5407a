//! Kernels that differ by one factor, the width, in all their length scales.

use std::f64::consts::SQRT_2;

use core_linalg::kernel::{Data, Family, Kernel};

use super::{Candidates, Tuner};
use crate::Error;

/// The length scales are the width times the units.
#[derive(Clone)]
pub struct Shape {
    pub family: Family,
    pub origin: Vec<f64>,
    pub units: Vec<f64>,
}

impl Shape {
    pub fn at(&self, width: f64) -> Result<Kernel, Error> {
        let scales: Vec<f64> = self.units.iter().map(|unit| unit * width).collect();
        Ok(Kernel::new(self.family.clone(), &scales)?.centered_at(&self.origin)?)
    }

    /// This shape with `width` multiplied into its units.
    pub fn widened(&self, width: f64) -> Self {
        Self { units: self.units.iter().map(|unit| unit * width).collect(), ..self.clone() }
    }

    /// From where neighbouring rows hardly see each other to where the kernel is nearly flat.
    pub fn widths(&self, tuner: &Tuner, rows: &Data) -> Candidates {
        let powers = match self.family {
            Family::Linear => 0..=0,
            _ if tuner.is_too_small() => 3..=3,
            Family::Polynomial { .. } => -4..=8,
            Family::Periodic { .. } | Family::Sum(_) => -16..=8,
            _ => (2.0 * (self.spacing(rows) / 2.0).log2()).clamp(-60.0, -4.0).floor() as i32..=8,
        };
        Candidates::geometric(1.0, SQRT_2, powers, 3)
    }

    /// The distance to the nearest neighbour, in these units, that a quarter of the rows are within.
    fn spacing(&self, rows: &Data) -> f64 {
        let (x, count) = (rows.x, rows.x.nrows());
        let square = |i: usize, j: usize| -> f64 {
            self.units.iter().enumerate().map(|(a, u)| ((x[(i, a)] - x[(j, a)]) / u).powi(2)).sum()
        };
        let nearest = |i| (0..count).filter(|&j| j != i).map(|j| square(i, j)).fold(1.0, f64::min);
        let mut squares: Vec<f64> = (0..count.min(32)).map(nearest).collect();
        squares.sort_by(f64::total_cmp);
        squares[squares.len() / 4].sqrt()
    }
}
