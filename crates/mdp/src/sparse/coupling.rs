//! The entries by which one rank's rows read the states of others.
//!
//! A rank preconditions by its own block of the matrix alone (block Jacobi), and adds these after.

use super::Csr;
use crate::ranks::Share;

#[derive(Default)]
pub(super) struct Coupling {
    pub share: Share,
    /// Where each own state stands in the order of the iteration.
    places: Vec<u32>,
    /// A place, a ghost and a weight.
    entries: Vec<(u32, u32, f64)>,
}

impl Coupling {
    /// Takes the ghosts' entries out of `matrix`, and returns the rest, unless there are no ranks.
    pub fn take(&mut self, matrix: &Csr, order: &[u32]) -> Option<Csr> {
        self.share.numbering()?;
        let (mut block, states) = (Csr::default(), order.len());
        self.places = super::ranks(order);
        self.entries.clear();
        for (state, &place) in self.places.iter().enumerate() {
            for (next, p) in matrix.row(state) {
                match next.checked_sub(states) {
                    Some(ghost) => self.entries.push((place, ghost as u32, p)),
                    None => block.push(next, p),
                }
            }
            block.end_row();
        }
        Some(block)
    }

    /// Multiplies the entries in each place by its `factor`.
    pub fn scale(&mut self, factor: impl Fn(usize) -> f64) {
        self.entries.iter_mut().for_each(|entry| entry.2 *= factor(entry.0 as usize));
    }

    /// Subtracts from `image` the entries times the other ranks' `x`.
    pub fn subtract(&self, x: &[f64], image: &mut [f64]) {
        let Some(numbering) = self.share.numbering() else { return };
        let mut ghosts = vec![0.0; numbering.columns - self.places.len()];
        self.share.fetch(|state| x[self.places[state] as usize], &mut ghosts);
        for &(place, ghost, weight) in &self.entries {
            image[place as usize] -= weight * ghosts[ghost as usize];
        }
    }
}
