//! First paths for a plan that has no guess, or whose guess has no states.

use core_linalg::trace::Workspace;

use super::guess::{Cursor, Filling};
use super::interior::Warmth;
use super::path::Guess;

/// The first paths, in the order in which they are tried: the route, the amplitude of a wave on the
/// controls in units, and the warmth. The amplitude is never zero, because a path on a line of
/// symmetry, such as a pendulum that hangs at rest, would never leave it.
pub const COLD: [(Route, f64, Warmth); 5] = [
    (Route::Straight, 0.01, Warmth::Cold),
    (Route::Around, 0.1, Warmth::Cold),
    (Route::Still, 0.1, Warmth::Soft),
    (Route::Simulated, 0.5, Warmth::Cold),
    (Route::Simulated, -1.0, Warmth::Soft),
];

/// The rows of a first path in continuous time, and the Euler steps between two of them.
const ROWS: usize = 49;
const SUBSTEPS: usize = 4;
/// A simulated state stops this many units from its start, since it may be unstable.
const MOST_DRIFT: f64 = 100.0;
/// The passes over the final conditions that bring a state near to meeting them.
const PASSES: usize = 8;

/// How the states of a first path move.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Still,
    /// To where the plan should end.
    Straight,
    /// The same, but the other way round each angle, and in half the time.
    Around,
    /// As the controls drive them.
    Simulated,
}

#[derive(Debug, Default)]
pub struct ColdPath {
    states: Vec<f64>,
    controls: Vec<f64>,
    outputs: Vec<f64>,
    workspace: Workspace,
}

impl ColdPath {
    /// The first path `COLD[attempt]`. If `given` has controls, they are simulated instead.
    pub fn make(&mut self, filling: &Filling, attempt: usize, given: Guess) -> Guess<'_> {
        let (compiled, span, x0) = (filling.compiled, filling.mesh.span(), filling.start.state);
        let (problem, n, m) = (compiled.problem(), x0.len(), compiled.layout.controls);
        let rows =
            problem.clock().period().map_or(ROWS, |period| 1 + (span / period).round() as usize);
        let ((route, amplitude, _), (low, high)) = (COLD[attempt], problem.control_bounds());

        let mut cursor = Cursor::default();
        self.controls.clear();
        for share in (0..rows).map(|row| row as f64 / (rows - 1) as f64) {
            filling.seek(&mut cursor, given, share * span);
            self.controls.extend((0..m).map(|j| {
                let (unit, phase) =
                    (compiled.model.units[n + j].size(), (1 + j + 2 * attempt) as f64);
                let own = || {
                    problem.reference_control()[j]
                        + amplitude * unit * (phase + (2.0 + phase) * share).sin()
                };
                cursor.read(given.controls, m, j).unwrap_or_else(own).clamp(low[j], high[j])
            }));
        }
        self.states.clear();
        self.states.extend(x0);
        match if given.controls.is_empty() { route } else { Route::Simulated } {
            Route::Still => {}
            Route::Simulated => self.simulate(filling, rows),
            route => self.interpolate(filling, rows, route == Route::Around),
        }
        Guess { states: &self.states, controls: &self.controls, ..Guess::default() }
    }

    fn simulate(&mut self, filling: &Filling, rows: usize) {
        let (compiled, start) = (filling.compiled, filling.start);
        let (model, layout, (low, high)) =
            (&compiled.model, compiled.layout, compiled.problem().state_bounds());
        let (n, m, substeps) =
            (layout.states, layout.controls, if layout.is_flow() { SUBSTEPS } else { 1 });
        let step = filling.mesh.span() / ((rows - 1) * substeps) as f64;
        self.outputs.resize(model.motion.exact.outputs(), 0.0);
        for k in 0..(rows - 1) * substeps {
            let row = k / substeps;
            if k % substeps == 0 {
                self.states.extend_from_within(row * n..);
            }
            let (x, time) = (&mut self.states[(row + 1) * n..], start.time + k as f64 * step);
            let arguments = [&*x, &self.controls[row * m..][..m], &[time, 0.0], start.parameters];
            model.motion.exact.eval(&mut self.workspace, &arguments, &mut self.outputs);
            for i in 0..n {
                let next =
                    if layout.is_flow() { x[i] + step * self.outputs[i] } else { self.outputs[i] };
                if (next - start.state[i]).abs() <= MOST_DRIFT * model.units[i].size() {
                    x[i] = next.clamp(low[i], high[i]);
                }
            }
        }
    }

    fn interpolate(&mut self, filling: &Filling, rows: usize, goes_around: bool) {
        let (compiled, x0, region) =
            (filling.compiled, filling.start.state, filling.compiled.problem().region());
        let (n, units) = (x0.len(), &compiled.model.units);
        let mut goal =
            filling.tail.regulator.as_ref().map_or_else(|| region.center(), |at| at.state.clone());
        // Kaczmarz's method: onto the tangent plane of each condition in turn.
        for conditions in compiled.final_conditions.iter().cycle().take(PASSES) {
            self.outputs.resize(conditions.outputs(), 0.0);
            conditions.eval(
                &mut self.workspace,
                &[&goal, filling.start.parameters],
                &mut self.outputs,
            );
            let (before, (normals, values)) =
                (goal.clone(), self.outputs.split_at(conditions.outputs() / (n + 1) * n));
            for (normal, value) in normals.chunks(n).zip(values) {
                let direction = |i: usize| normal[i] * units[i].size().powi(2);
                let value = value + (0..n).map(|i| normal[i] * (goal[i] - before[i])).sum::<f64>();
                let length = value / (0..n).map(|i| normal[i] * direction(i)).sum::<f64>();
                if length.is_finite() {
                    (0..n).for_each(|i| goal[i] -= length * direction(i));
                }
            }
        }
        for (i, period) in compiled.problem().periods().iter().enumerate() {
            let Some(period) = period else { continue };
            goal[i] -= period * ((goal[i] - x0[i]) / period).round();
            goal[i] -= f64::from(goes_around) * period.copysign(goal[i] - x0[i]);
        }
        let pace = if goes_around { 2.0 } else { 1.0 };
        for share in (1..rows).map(|row| (pace * row as f64 / (rows - 1) as f64).min(1.0)) {
            self.states.extend((0..n).map(|i| x0[i] + share * (goal[i] - x0[i])));
        }
    }
}
