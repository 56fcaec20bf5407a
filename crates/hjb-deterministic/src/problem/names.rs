//! What the user calls each state, control and parameter.

use core_linalg::check::{self, Fault, InputError};
use serde::{Deserialize, Serialize};

/// The names that errors, reports and exported C use. Each list is whole, or empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Names {
    /// One for each state.
    pub states: Vec<String>,
    /// One for each control.
    pub controls: Vec<String>,
    /// One for each parameter.
    pub parameters: Vec<String>,
}

impl Names {
    /// State `i` in a sentence: `state 0`, or `state "height"`.
    pub fn state(&self, i: usize) -> String {
        mention("state", &self.states, i)
    }

    /// Control `j` in a sentence.
    pub fn control(&self, j: usize) -> String {
        mention("control", &self.controls, j)
    }

    pub(crate) fn check(&self, sizes: [usize; 3]) -> Result<(), InputError> {
        let kinds = ["state_names", "control_names", "parameter_names"];
        let lists = [&self.states, &self.controls, &self.parameters];
        for ((kind, names), size) in kinds.into_iter().zip(lists).zip(sizes) {
            if !names.is_empty() {
                check::length(kind, names.len(), size)?;
            }
            if let Some(i) = names.iter().position(String::is_empty) {
                return Err(Fault::Empty.of(format!("{kind}[{i}]")));
            }
        }
        Ok(())
    }
}

fn mention(kind: &str, names: &[String], i: usize) -> String {
    names.get(i).map_or_else(|| format!("{kind} {i}"), |name| format!("{kind} {name:?}"))
}
