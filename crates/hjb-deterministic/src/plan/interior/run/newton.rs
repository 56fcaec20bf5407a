//! A run's part of Newton's step, before and after the Riccati recursion.

use core_linalg::simd::{self, Lanes};

use super::{Run, matrices};
use crate::plan::interior::barrier::{Context, Parameters, StepEffect};
use crate::plan::interior::riccati::{Quadratic, Side};
use crate::plan::interior::sparse::{add_scaled, inner};
use crate::plan::interior::stage::Stage;

impl Run {
    /// Removes the implicit variables from the latest derivatives.
    pub fn condense(&mut self, stage: &Stage) {
        if stage.implicit() > 0 {
            self.condensed.factor(matrices(stage, &self.derivatives, self.stride).0);
        }
    }

    pub fn quadratic<'a>(&'a self, stage: &'a Stage) -> Quadratic<'a> {
        let [transition, _, hessian] = matrices(stage, &self.derivatives, self.stride).0;
        let [transition, hessian] =
            if stage.implicit() > 0 { self.condensed.matrices() } else { [transition, hessian] };
        let (count, size, metric, weights) =
            (self.count, stage.explicit(), &self.metric, &self.weights);
        Quadratic { count, size, transition, hessian, metric, weights }
    }

    /// The right side of Newton's equations.
    pub fn side(&mut self, stage: &Stage, parameters: Parameters) -> Side<'_> {
        let (stride, (all, normals)) =
            (self.stride, matrices(stage, &self.derivatives, self.stride));
        let (residuals, limits) = self.now.values.split_at((stage.duals() + 1) * stride);
        self.gradient.copy_from_slice(&self.derivatives[..stage.size() * stride]);
        simd::dispatch!(|simd| {
            self.barrier.begin_step(simd, context!(self, stage, parameters), limits);
            normals.add_product(simd, true, &self.barrier.multiplier_step, &mut self.gradient);
        });
        let (gradient, defect) = if stage.implicit() > 0 {
            self.condensed.reduce(all, &self.gradient, residuals, &mut self.step);
            (&self.condensed.gradient[..], &self.condensed.defect[..])
        } else {
            (&self.gradient[..], residuals)
        };
        Side { stride, gradient, defect, step: &mut self.step, dual_step: &mut self.dual_step }
    }

    /// Completes the step that the Riccati recursion began. The slope returned includes the cost's.
    pub fn finish_step(&mut self, stage: &Stage, parameters: Parameters) -> StepEffect {
        let (all, normals) = matrices(stage, &self.derivatives, self.stride);
        if stage.implicit() > 0 {
            self.condensed.expand(all, &self.gradient, &mut self.step, &mut self.dual_step);
        }
        self.barrier.change.fill(0.0);
        simd::dispatch!(|simd| {
            normals.add_product(simd, false, &self.step, &mut self.barrier.change);
            let mut effect = self.barrier.finish_step(simd, context!(self, stage, parameters));
            // The step cancels the defects, which gives the cost's slope from the Lagrangian's.
            let slope = inner(simd, &self.step, &self.derivatives)
                + inner(simd, &self.duals, &self.now.values);
            effect.slope += slope.sum();
            effect
        })
    }

    /// Keeps the trial point. The duals move by the first length, and the multipliers by the second.
    pub fn accept(&mut self, stage: &Stage, lengths: [f64; 2]) {
        std::mem::swap(&mut self.now, &mut self.trial);
        self.memory.copy_from_slice(
            &self.derivatives[self.derivatives.len() - stage.memory * self.stride..],
        );
        simd::dispatch!(|simd| {
            add_scaled(simd, &mut self.duals, Lanes::splat(simd, lengths[0]), &self.dual_step);
            self.barrier.accept(simd, context!(self, stage, Parameters::default()), lengths[1]);
        });
    }
}
