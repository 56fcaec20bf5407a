//! A law that is traced functions and nothing else.

use core_linalg::check::{self, InputError};
use core_linalg::trace::Function;
use serde::{Deserialize, Serialize};

/// Each function takes the state, the time and the parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Formulas {
    pub control: Function,
    pub value: Function,
    /// It is learned beside the value, and is truer than that function's own derivative.
    pub gradient: Function,
    /// The end of the horizon, if it has one.
    pub last_time: Option<f64>,
}

impl Formulas {
    pub fn states(&self) -> usize {
        self.control.arguments().first().copied().unwrap_or(0)
    }

    pub fn parameters(&self) -> usize {
        self.control.arguments().get(2).copied().unwrap_or(0)
    }

    /// Checks that the parts of a law that was read from a file fit together.
    pub fn validate(&self) -> Result<(), InputError> {
        let inputs = [self.states(), 1, self.parameters()];
        self.last_time.map_or(Ok(()), |time| check::positive("the horizon", time))?;
        fits(&self.control, &inputs, self.control.outputs())?;
        fits(&self.value, &inputs, 1)?;
        fits(&self.gradient, &inputs, self.states())
    }
}

/// Requires a function that was read from a file to have these sizes.
pub fn fits(function: &Function, arguments: &[usize], outputs: usize) -> Result<(), InputError> {
    check::length("a function's arguments", function.arguments().len(), arguments.len())?;
    let found = function.arguments().iter().copied().chain([function.outputs()]);
    let mut pairs = found.zip(arguments.iter().chain([&outputs]));
    pairs.try_for_each(|(found, &size)| check::length("a function's vector", found, size))
}
