//! Gains in continuous time.
//!
//! A mesh is fitted to the path, so its stages are long where the path rests. But a gain describes
//! the response to a disturbance, which can be much faster. So gains are read from a second mesh
//! that is graded after each node, as if a transient began there.

use std::mem::take;

use super::{Search, Work};
use crate::Error;
use crate::plan::path::{Plan, Start};
use crate::plan::radau::POINTS;

impl Search<'_> {
    /// Replaces the gains of a solved plan, if any of its stages is too long for them.
    pub(super) fn refine_gains(
        self,
        work: &mut Work,
        start: Start,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let (model, layout) = (&self.compiled.model, self.compiled.layout);
        if !(self.wants_gains && layout.is_continuous() && plan.is_solved()) {
            return Ok(());
        }
        let Work { meshes: [fine, coarse], solver, workspace, .. } = work;
        coarse.nodes.clear();
        coarse.nodes.extend(plan.times.iter().step_by(POINTS).map(|time| time - start.time));
        coarse.is_fresh.clear();
        coarse.is_fresh.resize(coarse.nodes.len() - 1, true);
        fine.grade(coarse, |k| {
            let (row, units) = (POINTS * k + 1, &solver.iterate.units.sizes[..layout.states]);
            model.pace(
                workspace,
                [plan.state(row), plan.control(row)],
                plan.times[row],
                start.parameters,
                units,
            )
        });
        if fine.count() == coarse.count() {
            return Ok(());
        }
        let (mut graded, start) =
            (take(&mut work.spares.mesh), Start { guess: Some(plan.as_guess()), ..start });
        self.solve_warm(work, start, &mut graded)?;
        if graded.is_solved() {
            let ([fine, coarse], size) = (&work.meshes, layout.states * layout.controls);
            // A free end may have stretched the fine mesh a little.
            let stretch = fine.span() / coarse.span();
            for (k, node) in coarse.nodes[..coarse.count()].iter().enumerate() {
                let own = fine
                    .nodes
                    .partition_point(|&at| at < node * stretch * (1.0 - 4.0 * f64::EPSILON));
                let gain = &graded.gains[POINTS * own.min(fine.count() - 1) * size..][..size];
                plan.gains[POINTS * k * size..][..size].copy_from_slice(gain);
            }
            plan.interpolate_gains();
        } else {
            plan.gains.fill(f64::NAN);
        }
        work.spares.mesh = graded;
        Ok(())
    }
}
