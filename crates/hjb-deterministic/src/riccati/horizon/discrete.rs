//! The Riccati recursion.

use core_linalg::dense::{self, Cholesky, product};
use core_linalg::{check, progress};
use faer::{Accum, Mat, MatRef};

use super::{Schedule, finite};
use crate::riccati::equation::Equation;
use crate::riccati::matrix::{multiply_symmetric, symmetric_part};
use crate::riccati::{Error, Regulator, Time};

impl Regulator<'_> {
    /// The optimal law for `steps` steps of a discrete plant, with the final cost `xᵀ terminal x`.
    pub fn over_steps(&self, steps: usize, terminal: MatRef<f64>) -> Result<Schedule, Error> {
        let mut schedule = start(self, steps, terminal)?;
        self.each_step(steps, terminal, |_, x, gain| {
            schedule.x.push(x.clone());
            schedule.gains.push(gain.clone());
        })?;
        Ok(schedule.reversed())
    }

    /// As [`Self::over_steps`], but keeps nothing: `visit` gets each step's number, `X` and `K`, from
    /// the last step to the first.
    pub fn each_step(
        &self,
        steps: usize,
        terminal: MatRef<f64>,
        mut visit: impl FnMut(usize, &Mat<f64>, &Mat<f64>),
    ) -> Result<(), Error> {
        self.require(Time::Discrete)?;
        check::symmetric("terminal", terminal, self.states())?;
        let equation = Equation::new(self)?;
        let (mut x, mut gain, mut stationary) = (symmetric_part(terminal), Mat::new(), false);
        for index in (0..steps).rev() {
            progress::report("Riccati recursion", steps - 1 - index, Some(steps))?;
            if !stationary {
                let later = x;
                (x, gain) = step_back(&equation, later.as_ref(), index)?;
                stationary = agree(&later, &x, index);
            }
            visit(index, &x, &gain);
        }
        Ok(())
    }
}

/// The optimal law when step `k` has the discrete plant and cost `stages[k]`, and the final cost is
/// `xᵀ terminal x`. The number of inputs may change from step to step.
pub fn time_varying(stages: &[Regulator], terminal: MatRef<f64>) -> Result<Schedule, Error> {
    check::not_empty("stages", stages.len())?;
    let mut schedule = start(&stages[0], stages.len(), terminal)?;
    for (done, (index, stage)) in stages.iter().enumerate().rev().enumerate() {
        progress::report("Riccati recursion", done, Some(stages.len()))?;
        let equation = stage
            .require(Time::Discrete)
            .and_then(|()| check::shape("A", stage.a, terminal.nrows(), terminal.nrows()))
            .and_then(|()| Equation::new(stage))
            .map_err(|error| error.fault.of(format!("{} at step {index}", error.name)))?;
        let (x, gain) = step_back(&equation, schedule.x[done].as_ref(), index)?;
        schedule.x.push(x);
        schedule.gains.push(gain);
    }
    Ok(schedule.reversed())
}

fn start(stage: &Regulator, steps: usize, terminal: MatRef<f64>) -> Result<Schedule, Error> {
    check::symmetric("terminal", terminal, stage.states())?;
    let mut schedule =
        Schedule::with_room(steps.saturating_add(1), stage.states(), stage.inputs())?;
    schedule.x.push(symmetric_part(terminal));
    Ok(schedule)
}

/// Whether one step changed each entry only by rounding, in the units of its own two states, and so
/// little that `remaining` such steps would not add up to more.
fn agree(old: &Mat<f64>, new: &Mat<f64>, remaining: usize) -> bool {
    let rounding = (1e-12 / remaining as f64).clamp(2.0 * f64::EPSILON, 1e-14);
    let size = |i: usize| new[(i, i)].abs().sqrt();
    let settled =
        |i: usize, j: usize| (new[(i, j)] - old[(i, j)]).abs() <= rounding * size(i) * size(j);
    (0..new.ncols()).all(|j| (j..new.nrows()).all(|i| settled(i, j)))
}

/// `X` and `K` at step `index`, from the `X` of the next.
fn step_back(
    stage: &Equation,
    next: MatRef<f64>,
    index: usize,
) -> Result<(Mat<f64>, Mat<f64>), Error> {
    let weight = stage.input_weight(Some(next));
    if !weight.is_all_finite() {
        return Err(Error::Overflow);
    }
    let weight = Cholesky::new(weight).map_err(|_| Error::NoMinimum { index })?;
    let mut gain = stage.cross.clone().unwrap_or_else(|| Mat::zeros(stage.b.ncols(), next.nrows()));
    let pull = product(stage.b.transpose(), next);
    dense::multiply(gain.as_mut(), Accum::Add, pull.as_ref(), stage.a.as_ref(), 1.0);
    weight.solve_in_place(gain.as_mut());
    // Joseph's form adds only semidefinite terms, so a huge terminal cost cancels nothing.
    let (closed_loop, mut x) =
        (stage.closed_loop(gain.as_ref()), stage.running_cost(gain.as_ref()));
    let carried = product(next, closed_loop.as_ref());
    multiply_symmetric(&mut x, Accum::Add, closed_loop.transpose(), carried.as_ref());
    finite(x, gain)
}
