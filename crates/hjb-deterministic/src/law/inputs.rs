//! What a law reads: the state, the time and the parameters.

use faer::MatRef;

use crate::batch;

/// One sample, or a padded [batch](crate#batches).
#[derive(Clone, Copy, Debug)]
pub struct Inputs<'a> {
    pub states: &'a [f64],
    /// One for each sample or one for all. A policy that ignores the time needs none.
    pub times: &'a [f64],
    /// A batch, or one sample for all.
    pub parameters: &'a [f64],
}

impl<'a> Inputs<'a> {
    /// The states, the times and the parameters, for a traced function.
    pub fn arguments(self) -> [&'a [f64]; 3] {
        [self.states, if self.times.is_empty() { &[0.0] } else { self.times }, self.parameters]
    }
}

/// States alone, for a policy that reads nothing else.
impl<'a, T: std::ops::Deref<Target = [f64]>> From<&'a T> for Inputs<'a> {
    fn from(states: &'a T) -> Self {
        Self::from(&states[..])
    }
}

impl<'a> From<&'a [f64]> for Inputs<'a> {
    fn from(states: &'a [f64]) -> Self {
        Self { states, times: &[], parameters: &[] }
    }
}

/// Many states at which to evaluate a law. A matrix of states converts to this.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    /// A state in each row.
    pub states: MatRef<'a, f64>,
    /// A row for each state, or one for all, if the problem has parameters.
    pub parameters: Option<MatRef<'a, f64>>,
    /// A time for each state, or one for all, if the law depends on it.
    pub times: Option<&'a [f64]>,
}

impl<'a> From<MatRef<'a, f64>> for Rows<'a> {
    fn from(states: MatRef<'a, f64>) -> Self {
        Self { states, parameters: None, times: None }
    }
}

impl Rows<'_> {
    /// The states, times and parameters of `count` rows from `first` on, as padded batches.
    pub(super) fn batches(&self, first: usize, count: usize) -> [Vec<f64>; 3] {
        let times = self.times.map(|times| batch::rows(times, times.len()));
        let part = |rows: MatRef<f64>| match rows.nrows() {
            1 => batch::from_rows(rows),
            _ => batch::padded(rows.subrows(first, count)),
        };
        let [times, parameters] = [times, self.parameters].map(|rows| rows.map_or(vec![], part));
        [batch::padded(self.states.subrows(first, count)), times, parameters]
    }
}
