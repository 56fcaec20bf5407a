//! Expectations under one policy, in single precision, with no rows of its own.

use core_linalg::parallel;

use super::expectation::{Expectations, Slab};
use super::stepped::Stepped;
use crate::model::NO_PAIR;

/// A policy's operator without its rewards. It takes and gives values in the order of a sweep.
pub(crate) struct Following<'f> {
    model: &'f Stepped,
    expectations: Expectations<'f, f32>,
    /// Where each state's expectation lies among those of its piece. A terminal state's lies nowhere.
    places: Vec<u32>,
}

impl Stepped {
    pub fn following(&self, policy: &[u32]) -> Following<'_> {
        let structure = &self.plan.structure;
        let mut places = structure.inward.copied(policy);
        let pieces = self.plan.schedule.share_out(&mut places).into_iter().flat_map(|task| task.1);
        parallel::for_each_with(
            pieces,
            policy.len() as f64,
            Vec::new,
            |starts, (piece, places)| {
                structure.write_starts(piece, starts);
                for (place, start) in places.iter_mut().zip(&*starts).filter(|at| *at.0 != NO_PAIR)
                {
                    *place = start + structure.offset(piece, *place as usize) as u32;
                }
            },
        );
        Following { model: self, expectations: self.expectations(1.0), places }
    }
}

impl Following<'_> {
    /// Copies values from the states' own order to that of a sweep.
    pub fn inward(&self, from: &[f32], to: &mut [f32]) {
        self.model.plan.structure.inward.copy(from, to);
    }

    /// Copies values from the order of a sweep to the states' own.
    pub fn outward(&self, from: &[f32], to: &mut [f32]) {
        self.model.plan.structure.outward.copy(from, to);
    }

    /// Writes each state's expectation of `values`.
    pub fn expect(&mut self, values: &[f32], image: &mut [f32]) {
        self.expectations.load(&self.model.plan.structure.ahead_of_sweep, values);
        let (tasks, work) =
            (self.model.plan.schedule.share_out(image), 0.5 * self.model.following_work());
        parallel::for_each_with(tasks, work, Slab::default, |slab, (task, pieces)| {
            let all = self.expectations.of(task, slab);
            for (piece, image) in pieces {
                let later = task.part(piece, all);
                for (image, &place) in image.iter_mut().zip(&self.places[piece.states.clone()]) {
                    *image = later.get(place as usize).copied().unwrap_or(0.0);
                }
            }
        });
    }
}
