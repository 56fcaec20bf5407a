//! A model as bytes.

use std::borrow::Cow;

use core_linalg::save::{Format, SaveError};
use serde::{Deserialize, Serialize};

use super::{Model, Pairs, PayoffError, Transitions, check_count, checksum};
use crate::Error;
use crate::ranks::Share;

const FORMAT: Format = Format { kind: "mdp-model", version: 1 };
const STEP_FORMAT: Format = Format { kind: "mdp-step", version: 1 };

/// The model as it is held, so that a loaded one gives the same bits.
#[derive(Serialize, Deserialize)]
struct Saved<'m> {
    pairs: Cow<'m, Pairs>,
    shared: Cow<'m, [u32]>,
    entries: usize,
    payoff_error: PayoffError,
    /// The offsets and the next states, if the matrix is sparse.
    pattern: Option<[Cow<'m, [u32]>; 2]>,
    probabilities: Cow<'m, [f64]>,
}

impl Model<'_> {
    core_linalg::saved!(Error);

    /// The model in a versioned, checksummed format. A generated model cannot be saved.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.require_whole()?;
        if let Some(stepped) = self.stepped() {
            return Ok(STEP_FORMAT.to_bytes(&(stepped.step(), self.objective()))?);
        }
        let unsavable = || SaveError::Unsavable("the model's rows come from a generator".into());
        let (matrix, index) = (self.matrix().ok_or_else(unsavable)?, &*self.index);
        if self.row_checker().is_some() && !checksum::intact(matrix, &index.checksums) {
            return Err(Error::Changed);
        }
        Ok(FORMAT.to_bytes(&Saved {
            pairs: Cow::Borrowed(&index.pairs),
            shared: Cow::Borrowed(&index.shared),
            entries: index.entries,
            payoff_error: index.payoff_error,
            pattern: (!matrix.dense).then(|| [matrix.offsets[..].into(), matrix.next[..].into()]),
            probabilities: Cow::Borrowed(&matrix.probabilities),
        })?)
    }

    /// Reads what [`Model::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let saved = match FORMAT.from_bytes(bytes) {
            Err(SaveError::Kind { found, .. }) if found == STEP_FORMAT.kind => {
                let (step, objective) = STEP_FORMAT.from_bytes(bytes)?;
                return Model::from_step(step, objective);
            }
            saved => saved?,
        };
        let Saved { pairs, shared, entries, payoff_error, pattern, probabilities } = saved;
        let damaged = || SaveError::Damaged("its pairs do not fit its rows".into()).into();
        let errors = [payoff_error.relative, payoff_error.absolute];
        if !pairs.are_consistent() || !errors.iter().all(|error| error.is_finite() && *error >= 0.0)
        {
            return Err(damaged());
        }
        check_count("the number of rows", pairs.given.max(1))?;
        core_linalg::check::memory("the number of rows", 8.0 * pairs.given as f64)?;
        let matrix = match pattern {
            Some([offsets, next]) => {
                Transitions::sparse(pairs.states(), offsets, next, probabilities)
            }
            None => Transitions::dense(pairs.states(), probabilities),
        };
        matrix.check_shape()?;
        let fits = if shared.is_empty() {
            pairs.given == matrix.rows() && entries == matrix.probabilities.len()
        } else {
            entries as f64 <= pairs.given as f64 * matrix.probabilities.len() as f64
                && entries >= pairs.len()
                && shared.len() >= pairs.len()
                && shared.iter().all(|&row| (row as usize) < matrix.rows())
        };
        if !fits {
            return Err(damaged());
        }
        Self::checked(
            matrix,
            pairs.into_owned(),
            shared.into_owned(),
            entries,
            payoff_error,
            Share::default(),
        )
    }
}
