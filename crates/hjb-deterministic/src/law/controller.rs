//! A law in a control loop.

use core_linalg::check::{self, InputError};

use super::{Inputs, Policy, Scratch};
use crate::Error;

/// Evaluates a [`Law`](super::Law) at one state after another, and allocates nothing.
///
/// If the law has parameters or depends on the time, set them first. They hold until set again.
#[derive(Debug)]
pub struct Controller<'a> {
    policy: &'a Policy,
    /// What the policy's costs are multiplied by.
    sign: f64,
    scratch: Scratch,
    time: Option<f64>,
    parameters: Vec<f64>,
}

fn defined(state: &[f64], results: &[f64]) -> Result<(), Error> {
    if results.iter().all(|result| result.is_finite()) {
        Ok(())
    } else {
        Err(Error::Undefined { state: state.into() })
    }
}

impl<'a> Controller<'a> {
    /// Its buffers grow on first use.
    pub(super) fn cold(policy: &'a Policy, sign: f64) -> Self {
        let parameters = Vec::with_capacity(policy.parameters());
        Self { policy, sign, scratch: Scratch::default(), time: None, parameters }
    }

    /// One evaluation grows every buffer to its full size.
    pub(super) fn warm(policy: &'a Policy, sign: f64) -> Self {
        let mut controller = Self::cold(policy, sign);
        let [states, parameters, mut control] =
            [policy.states(), policy.parameters(), policy.controls()].map(|size| vec![0.0; size]);
        let inputs = Inputs { states: &states, times: &[0.0], parameters: &parameters };
        policy.control(inputs, &mut control, &mut controller.scratch);
        policy.value(inputs, &mut controller.scratch);
        policy.costates(inputs, &mut controller.scratch);
        controller
    }

    /// Sets the problem's parameters, such as a setpoint.
    pub fn set_parameters(&mut self, parameters: &[f64]) -> Result<(), Error> {
        check::length("parameters", parameters.len(), self.policy.parameters())?;
        check::finite_slice("parameters", parameters)?;
        self.parameters.clear();
        self.parameters.extend_from_slice(parameters);
        Ok(())
    }

    /// Sets the time, which counts steps if the problem is discrete.
    pub fn set_time(&mut self, time: f64) -> Result<(), Error> {
        self.policy.check_times(Some(&[time]))?;
        self.time = Some(time);
        Ok(())
    }

    fn inputs<'b>(
        &'b mut self,
        states: &'b [f64],
    ) -> Result<(&'a Policy, Inputs<'b>, &'b mut Scratch), InputError> {
        let Self { policy, scratch, time, parameters, .. } = self;
        check::length("state", states.len(), policy.states())?;
        check::finite_slice("state", states)?;
        check::length("parameters", parameters.len(), policy.parameters())?;
        policy.check_times(time.as_ref().map(std::slice::from_ref))?;
        Ok((policy, Inputs { states, times: time.as_slice(), parameters }, scratch))
    }

    /// Writes the control for `state`.
    pub fn control(&mut self, state: &[f64], control: &mut [f64]) -> Result<(), Error> {
        let (policy, inputs, scratch) = self.inputs(state)?;
        check::length("control", control.len(), policy.controls())?;
        policy.control(inputs, control, scratch);
        defined(state, control)
    }

    /// The estimated cost from `state` on.
    pub fn value(&mut self, state: &[f64]) -> Result<f64, Error> {
        let (policy, inputs, scratch) = self.inputs(state)?;
        let value = policy.value(inputs, scratch);
        defined(state, &[value]).map(|()| self.sign * value)
    }

    /// The gradient of the value at `state`.
    pub fn gradient(&mut self, state: &[f64]) -> Result<&[f64], Error> {
        let (policy, inputs, scratch) = self.inputs(state)?;
        policy.costates(inputs, scratch);
        self.scratch.costates.iter_mut().for_each(|slope| *slope *= self.sign);
        defined(state, &self.scratch.costates).map(|()| &self.scratch.costates[..])
    }
}
