//! A model apart from the arrays that it borrows, for bindings that cannot hold a borrow.

use std::ops::Range;
use std::sync::Arc;

use super::checksum::{self, RowChecker};
use super::{Index, Model, Rows, Transitions};
use crate::Error;

/// What validation learned of a model, without the borrow.
#[derive(Clone)]
pub struct Detached {
    index: Arc<Index>,
    owned: Option<Rows<'static>>,
    shape: [usize; 4],
    /// A rank's own numbers for the next states, which stand in for the caller's.
    columns: Option<Arc<Vec<u32>>>,
}

fn shape(transitions: &Transitions) -> [usize; 4] {
    let Transitions { states, offsets, next, probabilities, .. } = transitions;
    [*states, offsets.len(), next.len(), probabilities.len()]
}

impl Model<'_> {
    /// Ends the borrow. A generated model has no arrays, and gives `None`.
    #[doc(hidden)]
    pub fn detach(self) -> Option<Detached> {
        let mut columns = None;
        let (shape, owned) = match self.rows {
            Rows::Borrowed(transitions, _) => {
                let shape = shape(&transitions);
                columns =
                    self.index.share.is_split().then(|| Arc::new(transitions.next.into_owned()));
                (shape, None)
            }
            Rows::Owned(transitions) => (shape(&transitions), Some(Rows::Owned(transitions))),
            Rows::Stepped(stepped) => ([0; 4], Some(Rows::Stepped(stepped))),
            Rows::Generated(_) => return None,
        };
        Some(Detached { index: self.index, owned, shape, columns })
    }
}

impl Detached {
    /// The number of states.
    pub fn states(&self) -> usize {
        self.index.pairs.states()
    }

    /// See [`Model::own_states`].
    pub fn own_states(&self) -> Range<usize> {
        self.index.share.own().unwrap_or(0..self.states())
    }

    /// The model, if it made its own copy of the arrays.
    pub fn owned(&self) -> Option<Model<'static>> {
        Some(Model { index: self.index.clone(), rows: self.owned.clone()? })
    }

    /// Runs `job` on the model. Fails if the arrays no longer hold what they held when it was made,
    /// unless `job` reads nothing that has changed.
    pub fn with<T>(
        &self,
        transitions: Transitions,
        job: impl FnOnce(&Model) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let transitions = match &self.columns {
            Some(columns) => {
                Transitions { states: self.shape[0], next: columns[..].into(), ..transitions }
            }
            None => transitions,
        };
        let checksums = &self.index.checksums;
        let row_checker = checksum::is_by_row(&transitions).then(|| RowChecker::new(checksums));
        if shape(&transitions) != self.shape
            || (row_checker.is_none() && !checksum::intact(&transitions, checksums))
        {
            return Err(Error::Changed);
        }
        let rows = Rows::Borrowed(transitions, row_checker.as_ref());
        let outcome = job(&Model { index: self.index.clone(), rows });
        if row_checker.is_some_and(|row_checker| row_checker.saw_change()) {
            Err(Error::Changed)
        } else {
            outcome
        }
    }
}
