//! The sequence of meshes: coarse ones until the paths fit, and then finer ones.

use std::array::from_fn;

use super::domain::{Domain, Extent, Survey};
use super::equation::Scheme;
use super::level::Level;
use super::setting::Setting;
use super::{GridSolution, ValueGrid};
use crate::Error;

/// The states of the region at which changes are measured.
const PROBES: usize = 512;
const MAX_ITERATIONS: usize = 60;
/// How often the mesh may be widened once refinement has begun.
const LATE_WIDENINGS: usize = 8;
/// A value that changes by more than this from the mesh before is no answer.
const UNRESOLVED: f64 = 0.1;

/// The meshes of one solve. Sizes are cells along an axis, in the geometric mean.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub coarsest: f64,
    pub finest: f64,
    /// From one mesh to the next.
    pub ratio: f64,
    /// The relative change between meshes that ends the refinement.
    pub tolerance: f64,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// How far each value is above the least, plus a little.
fn heights(values: &[f64]) -> impl Iterator<Item = f64> {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    let floor =
        0.1 * (median(values.iter().copied()) - least) + 0.02 * least.abs() + f64::MIN_POSITIVE;
    values.iter().map(move |value| value - least + floor)
}

/// The mean change of the values, relative to their heights. A common shift leaves the law as it
/// is, so that counts relative to the whole value.
fn relative_change(old: &[f64], new: &[f64]) -> f64 {
    if new.iter().any(|value| !value.is_finite()) {
        return f64::NAN;
    }
    let shift = median(old.iter().zip(new).map(|(old, new)| new - old));
    let change = |((old, new), height): ((&f64, &f64), f64)| {
        let apart = (new - old - shift).abs() / height + shift.abs() / height.max(new.abs());
        apart.min((new - old).abs() / height).min(1.0)
    };
    old.iter().zip(new).zip(heights(new)).map(change).sum::<f64>() / new.len() as f64
}

/// One mesh, solved.
struct Stage<const D: usize> {
    solution: GridSolution,
    survey: Survey<D>,
    /// The cells along each axis, over their geometric mean, that would interpolate equally well.
    aspect: [f64; D],
}

struct Cascade<'a, const D: usize> {
    setting: &'a Setting<'a, D>,
    probes: Vec<[f64; D]>,
    tolerance: f64,
}

impl<const D: usize> Cascade<'_, D> {
    fn aspect(&self, level: &Level<D>, values: &[f64]) -> [f64; D] {
        let mut errors = [1e-9; D];
        for (probe, height) in self.probes.iter().zip(heights(values)) {
            let bends = level.second_differences(probe);
            errors = from_fn(|k| {
                errors[k] + if bends[k].is_nan() { 0.0 } else { (bends[k].abs() / height).min(1.0) }
            });
        }
        let balanced = |sizes: [f64; D]| {
            sizes.map(|size| size / sizes.iter().product::<f64>().powf(1.0 / D as f64))
        };
        let wanted =
            balanced(from_fn(|k| level.scheme.mesh.axes[k].cells as f64 * errors[k].sqrt()));
        balanced(wanted.map(|share| share.clamp(0.5, 2.0)))
    }

    fn stage(
        &self,
        extent: Extent<D>,
        cells: [f64; D],
        before: Option<&Stage<D>>,
    ) -> Result<Stage<D>, Error> {
        let (setting, alpha) = (self.setting, self.setting.problem.discount_rate());
        let offset = if alpha > 0.0 { setting.cost_offset / alpha } else { 0.0 };
        let guess = |state: [f64; D]| match before {
            Some(before) => before.solution.value.value(&state) - offset,
            None => setting.quadratic.at(state),
        };
        let domain = Domain::around(setting, extent);
        let mesh = domain.mesh(setting, cells.map(|cells| cells.round().max(6.0) as usize));
        let mut level = Level::new(Scheme::new(setting, mesh, domain.closed), &guess);
        let probe =
            |level: &Level<D>| self.probes.iter().map(|x| level.value(x)).collect::<Vec<_>>();
        let first = probe(&level);
        let (mut last, mut iteration_change, mut refinement_change) =
            (first.clone(), f64::NAN, f64::NAN);
        while level.iterations < MAX_ITERATIONS {
            level.iterate()?;
            let now = probe(&level);
            (iteration_change, refinement_change) =
                (relative_change(&last, &now), relative_change(&first, &now));
            last = now;
            // Iterating far below the mesh's own error gains nothing.
            let enough = (0.1 * self.tolerance).max(0.02 * refinement_change.min(0.03));
            if (level.iterations >= 3 && iteration_change <= enough) || iteration_change.is_nan() {
                break;
            }
        }
        let survey = Survey::new(&level, &domain);
        // The value of a lost state depends on where the walls are, so it never settles.
        if survey.escaped > 0.0 && !survey.kept.is_empty() {
            let (old, new): (Vec<_>, Vec<_>) =
                survey.kept.iter().map(|x| (guess(*x), level.value(x))).unzip();
            refinement_change = relative_change(&old, &new);
        }
        let solution = GridSolution {
            value: ValueGrid::new(&level, offset),
            refinement_change,
            iteration_change,
            escaped: survey.escaped,
            iterations: level.iterations,
            sweeps: level.sweeps,
        };
        if iteration_change.is_nan() {
            return Err(Error::GridNotConverged { last: Box::new(solution) });
        }
        Ok(Stage { solution, survey, aspect: self.aspect(&level, &last) })
    }

    /// Widens a coarse mesh for as long as that keeps more paths within it.
    fn explore(&self, extent: Extent<D>, cells: f64) -> Result<Stage<D>, Error> {
        let mut best = self.stage(extent, [cells; D], None)?;
        let (mut latest, mut failures) = (None, 0);
        // With no equilibrium to go by, the first extent may be far too small.
        let patience = if self.setting.drifts() { 2 } else { 1 };
        let allowed = |best: &Stage<D>| patience * if best.survey.escaped > 0.9 { 8 } else { 3 };
        while best.survey.escaped > 0.0 && failures < allowed(&best) {
            let before = latest.as_ref().unwrap_or(&best);
            let wider = self.stage(before.survey.widened(), [cells; D], Some(before))?;
            if wider.survey.escaped < 0.9 * best.survey.escaped {
                (best, latest, failures) = (wider, None, 0);
            } else {
                (latest, failures) = (Some(wider), failures + 1);
            }
        }
        Ok(best)
    }
}

/// The solution, and the box that holds the paths from the region.
pub(super) fn solve<const D: usize>(
    setting: &Setting<D>,
    plan: Plan,
) -> Result<(GridSolution, Extent<D>), Error> {
    let Plan { coarsest, finest, ratio, tolerance } = plan;
    let x = setting.region.sample(PROBES, 3);
    let probes = (0..PROBES).map(|s| from_fn(|k| x[k * PROBES + s])).collect();
    let cascade = Cascade { setting, probes, tolerance };

    // Where the paths go far beyond the region, the coarsest mesh would not see the region at all.
    let extent = Extent::linear(setting);
    let coarsest = coarsest.max(4.0 * extent.enlargement(&Extent::core(setting)));
    let refinements = (finest / coarsest).log(ratio).round().max(1.0) as i32;
    let mut stage = cascade.explore(extent, finest / ratio.powi(refinements))?;
    // States that are lost on any mesh must not keep pushing its walls outwards.
    let lossy = stage.survey.escaped > 0.0;
    let (explored, mut widenings) = (stage.survey.held, 0..LATE_WIDENINGS);
    for left in (0..refinements).rev() {
        let mut extent = if lossy { stage.survey.held } else { stage.survey.all };
        // A fine mesh's steps are short, so its survey may not follow a drift or the noise far.
        if setting.drifts() || setting.diffusion.is_some() {
            extent.join(&explored);
        }
        let cells = stage.aspect.map(|share| share * finest / ratio.powi(left));
        stage = cascade.stage(extent, cells, Some(&stage))?;
        // A coarser mesh's law may have been too rough to show how far the paths drift.
        while setting.drifts() && !lossy && stage.survey.escaped > 0.0 && widenings.next().is_some()
        {
            stage = cascade.stage(stage.survey.widened(), cells, Some(&stage))?;
        }
        if stage.solution.refinement_change <= tolerance && (lossy || stage.survey.escaped == 0.0) {
            break;
        }
    }
    let last = stage.solution;
    if last.iteration_change > 0.01 || last.refinement_change > UNRESOLVED || last.is_lost() {
        return Err(Error::GridNotConverged { last: Box::new(last) });
    }
    let (mut gradient, mut control) = ([0.0; D], vec![0.0; setting.problem.controls()]);
    let mut evaluator = setting.problem.evaluator();
    for state in &cascade.probes {
        last.value.gradient(state, &mut gradient);
        evaluator.minimize(state, &gradient, &mut control);
        if control.iter().any(|a| !a.is_finite()) {
            return Err(Error::NoMinimum { state: state.into() });
        }
    }
    Ok((last, stage.survey.held))
}
