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
    /// Copies the ghosts' entries of `matrix`, and returns their number.
    pub fn load(&mut self, matrix: &Csr, order: &[u32]) -> usize {
        if self.share.numbering().is_none() {
            return 0;
        }
        self.places = super::ranks(order);
        self.entries.clear();
        for (state, &place) in self.places.iter().enumerate() {
            let entry =
                |(next, p): (usize, f64)| Some((place, next.checked_sub(order.len())? as u32, p));
            self.entries.extend(matrix.row(state).filter_map(entry));
        }
        self.entries.len()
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
