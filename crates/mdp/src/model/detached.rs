//! A model apart from the arrays that it borrows, for bindings that cannot hold a borrow.

use std::sync::Arc;

use super::{Index, Model, Rows, Transitions, validate};
use crate::Error;

/// What validation learned of a model, without the borrow.
#[derive(Clone, Debug)]
pub struct Detached {
    index: Arc<Index>,
    owned: Option<Arc<Transitions<'static>>>,
    shape: [usize; 4],
}

fn shape(transitions: &Transitions) -> [usize; 4] {
    let Transitions { states, offsets, next, probabilities, .. } = transitions;
    [*states, offsets.len(), next.len(), probabilities.len()]
}

impl Model<'_> {
    /// Ends the borrow. A generated model has no arrays, and gives `None`.
    #[doc(hidden)]
    pub fn detach(self) -> Option<Detached> {
        let (shape, owned) = match self.rows {
            Rows::Borrowed(transitions) => (shape(&transitions), None),
            Rows::Owned(transitions) => (shape(&transitions), Some(transitions)),
            Rows::Generated(_) => return None,
        };
        Some(Detached { index: self.index, owned, shape })
    }
}

impl Detached {
    /// The model, if it made its own copy of the arrays.
    pub fn owned(&self) -> Option<Model<'static>> {
        Some(Model { index: self.index.clone(), rows: Rows::Owned(self.owned.clone()?) })
    }

    /// The model, if the arrays hold what they held when it was made.
    pub fn attach<'a>(&self, transitions: Transitions<'a>) -> Result<Model<'a>, Error> {
        if let Some(model) = self.owned() {
            return Ok(model);
        }
        if shape(&transitions) != self.shape || !validate::intact(&transitions, &self.index.seals) {
            return Err(Error::Changed);
        }
        Ok(Model { index: self.index.clone(), rows: Rows::Borrowed(transitions) })
    }
}
