//! A plant's path under given inputs.

use core_linalg::check;
use core_linalg::trace::Workspace;
use faer::{Mat, MatRef};

use super::flow::{Allowance, Flow, HeldInputs};
use super::records::schedule;
use super::{Plant, equations};
use crate::Error;

/// The error of a step, as a share of each state's range.
const TOLERANCE: f64 = 1e-9;

/// The tolerance of the pass that finds those ranges.
const ROUGH: f64 = 1e-5;

/// The steps that may be tried between two times.
const TRIES: usize = 1_000_000;

impl Plant {
    /// The state at each of `times`, from `x0` at the first. Each row of `inputs` is held until the
    /// next time.
    ///
    /// # Errors
    ///
    /// [`Error::Unintegrable`] if the path blows up.
    pub fn simulate(
        &self,
        times: &[f64],
        x0: &[f64],
        inputs: Option<MatRef<f64>>,
    ) -> Result<Mat<f64>, Error> {
        let (spans, inputs) = schedule(self, times, inputs, x0)?;
        check::memory("the path", 32.0 * times.len() as f64 * x0.len() as f64)?;
        // The first pass finds the range of each state, which sets its accuracy in the second.
        let relative = |x: &f64| {
            // A state that starts at zero needs some size to be measured by.
            let least = if *x == 0.0 { 1e-30 } else { ROUGH * x.abs() };
            Allowance { tolerance: ROUGH, least, most: f64::INFINITY }
        };
        let mut path =
            self.follow(&spans, &inputs, x0, &Vec::from_iter(x0.iter().map(relative)))?;
        if path.len() == times.len() * x0.len() {
            let of_range = |i: usize| {
                let values = path[i..].iter().step_by(x0.len()).copied();
                let range =
                    values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min);
                let size = [range, x0[i].abs()].into_iter().find(|size| size.is_normal());
                Allowance::of_state(TOLERANCE, size.unwrap_or(1.0))
            };
            path =
                self.follow(&spans, &inputs, x0, &Vec::from_iter((0..x0.len()).map(of_range)))?;
        }
        match path.len() / x0.len() {
            reached if reached < times.len() => {
                Err(Error::Unintegrable { run: 0, time: times[reached - 1] })
            }
            reached => Ok(MatRef::from_row_major_slice(&path, reached, x0.len()).to_owned()),
        }
    }

    /// The states at the times, as far as they can be integrated.
    fn follow(
        &self,
        spans: &[f64],
        inputs: &[f64],
        x0: &[f64],
        allowances: &[Allowance],
    ) -> Result<Vec<f64>, Error> {
        let (jacobian, width) = (&equations::jacobian(self)?, self.inputs());
        let (rates, unknowns, space) = (&self.dynamics, &self.unknowns[..], Workspace::default());
        let strays = equations::strays(self)?;
        let system = HeldInputs {
            rates,
            jacobian,
            strays: strays.as_ref(),
            unknowns,
            allowances,
            inputs: vec![0.0; width],
            space,
        };
        let (mut flow, mut path) = (Flow::new(system, x0.to_vec()), x0.to_vec());
        for (k, &span) in spans[..spans.len() - 1].iter().enumerate() {
            flow.system.inputs.copy_from_slice(&inputs[k * width..][..width]);
            if flow.cross(&[span], flow.tries + TRIES)?.is_some() {
                break;
            }
            path.extend(&flow.paths.state);
        }
        Ok(path)
    }
}
