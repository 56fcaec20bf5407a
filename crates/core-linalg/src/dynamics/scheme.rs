//! Explicit steps of a given length.

use serde::{Deserialize, Serialize};

use super::Tableau;
use crate::simd::axpy;

/// A Runge-Kutta scheme in which each stage needs only the slope of the stage before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheme {
    /// Euler's method, of order one.
    Euler,
    /// Heun's method, the explicit trapezoidal rule, of order two.
    Heun,
    /// The classical method of order four.
    Rk4,
}

/// One evaluation of the slope within a step of length `h` from `(t, x)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage {
    /// The slope is taken at time `t + offset h` and state `x + offset h (previous slope)`.
    pub offset: f64,
    /// The step adds `weight h` times the slope.
    pub weight: f64,
}

const fn chain<const STAGES: usize>(tableau: &Tableau) -> [Stage; STAGES] {
    let (mut stages, mut i) = ([Stage { offset: 0.0, weight: 0.0 }; STAGES], 0);
    while i < STAGES {
        let offset = if i == 0 { 0.0 } else { tableau.rows[i - 1][i - 1] };
        stages[i] = Stage { offset, weight: tableau.rows[STAGES - 1][i] };
        i += 1;
    }
    stages
}

impl Scheme {
    /// Every scheme, by increasing order.
    pub const ALL: [Self; 3] = [Self::Euler, Self::Heun, Self::Rk4];

    /// The Butcher tableau.
    pub const fn tableau(self) -> &'static Tableau {
        match self {
            Self::Euler => &Tableau::EULER,
            Self::Heun => &Tableau::HEUN,
            Self::Rk4 => &Tableau::RK4,
        }
    }

    /// The entries of the tableau that are not zero, stage by stage.
    pub const fn stages(self) -> &'static [Stage] {
        match self {
            Self::Euler => &const { chain::<1>(&Tableau::EULER) },
            Self::Heun => &const { chain::<2>(&Tableau::HEUN) },
            Self::Rk4 => &const { chain::<4>(&Tableau::RK4) },
        }
    }

    /// The power of the step in the error at a fixed horizon.
    pub const fn order(self) -> usize {
        self.tableau().order
    }

    /// `"euler"`, `"heun"` or `"rk4"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Euler => "euler",
            Self::Heun => "heun",
            Self::Rk4 => "rk4",
        }
    }
}

/// A scheme with its working space. The state is any slice, so it may hold a block of samples.
#[derive(Clone, Debug)]
pub struct Stepper {
    stages: &'static [Stage],
    start: Vec<f64>,
    point: Vec<f64>,
    slope: Vec<f64>,
}

impl Stepper {
    /// A stepper for states of `len` numbers.
    pub fn new(scheme: Scheme, len: usize) -> Self {
        Self {
            stages: scheme.stages(),
            start: vec![0.0; len],
            point: vec![0.0; len],
            slope: vec![0.0; len],
        }
    }

    /// One for [`Tableau::MIDPOINT`], whose second slope is the mean of the step.
    pub fn midpoint(len: usize) -> Self {
        Self { stages: &const { chain::<2>(&Tableau::MIDPOINT) }, ..Self::new(Scheme::Euler, len) }
    }

    /// Advances `state` from `time` by `step`. `field(t, x, slope)` overwrites `slope`.
    pub fn step(
        &mut self,
        time: f64,
        step: f64,
        state: &mut [f64],
        mut field: impl FnMut(f64, &[f64], &mut [f64]),
    ) {
        self.start.copy_from_slice(state);
        for stage in self.stages {
            self.point.copy_from_slice(&self.start);
            if stage.offset != 0.0 {
                axpy(&mut self.point, stage.offset * step, &self.slope);
            }
            field(time + stage.offset * step, &self.point, &mut self.slope);
            axpy(state, stage.weight * step, &self.slope);
        }
    }
}
