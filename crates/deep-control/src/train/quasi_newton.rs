//! L-BFGS on the discrete adjoint.

use core_linalg::optimize::Lbfgs;

use super::descent::Iteration;
use crate::Error;
use crate::engine::{Evaluator, Samples};

pub(super) struct QuasiNewton<'a> {
    evaluator: &'a Evaluator<'a>,
    samples: Samples<'a>,
    lbfgs: Lbfgs,
    evaluations: usize,
    /// The square of each parameter's natural size, where there is a user's field.
    scales: Option<Vec<f64>>,
    ceiling: f64,
}

impl<'a> QuasiNewton<'a> {
    pub fn new(
        evaluator: &'a Evaluator<'a>,
        samples: Samples<'a>,
        start: Vec<f64>,
    ) -> Result<Self, Error> {
        let lbfgs = Lbfgs::start(start, &mut |point, gradient| {
            evaluator.at(point, samples, Some(gradient))
        })?;
        let scales = evaluator.network().architecture().natural_sizes().map(|sizes| {
            // The first step then changes a parameter by a fraction of its size, in any units.
            let mut scales: Vec<f64> = sizes.iter().map(|size| size * size).collect();
            let length = scales
                .iter()
                .zip(lbfgs.gradient())
                .map(|(scale, g)| scale * g * g)
                .sum::<f64>()
                .sqrt();
            scales.iter_mut().for_each(|scale| *scale *= 0.1 / length);
            scales
        });
        Ok(Self { evaluator, samples, lbfgs, evaluations: 1, scales, ceiling: f64::INFINITY })
    }

    /// Sets [`Iteration::ceiling`].
    pub fn below(self, ceiling: f64) -> Self {
        Self { ceiling, ..self }
    }
}

impl Iteration for QuasiNewton<'_> {
    fn advance(&mut self) -> Result<bool, Error> {
        let mut objective = |point: &[f64], gradient: &mut [f64]| {
            self.evaluations += 1;
            self.evaluator.at(point, self.samples, Some(gradient))
        };
        Ok(match &self.scales {
            None => self.lbfgs.step(&mut objective)?,
            Some(scales) => self.lbfgs.step_preconditioned(&mut objective, &|vector| {
                vector.iter_mut().zip(scales).for_each(|(entry, scale)| *entry *= scale);
            })?,
        })
    }

    fn point(&self) -> &[f64] {
        self.lbfgs.point()
    }

    fn value(&self) -> f64 {
        self.lbfgs.value()
    }

    fn gradient(&self) -> &[f64] {
        self.lbfgs.gradient()
    }

    fn ceiling(&self) -> f64 {
        self.ceiling
    }

    fn passes(&self) -> f64 {
        (self.evaluations * self.samples.len()) as f64 / self.evaluator.problem.samples() as f64
    }
}
