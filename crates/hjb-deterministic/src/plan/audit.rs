//! The true cost of each stage, and how well its polynomials follow the plant between their points.

use core_linalg::trace::{Expr, Function, TraceError, dot, gradient};

use super::layout::Layout;
use super::model::Model;
use super::radau::{self, KNOTS, PLACES, POINTS};
use super::transcription::View;

/// Where the polynomials are tested: about where their residuals peak.
const TESTS: [f64; 3] = [0.0, 0.37, 0.84];

/// The residuals change sign at each point, so they add up to about this share of their peak.
const CANCELLED: f64 = 0.1;

/// The outputs of a flow's audit, after the cost at each point: the error of the states in units,
/// that of the cost, and the cost and the velocities at the start and then at the end.
pub const STATE_ERROR: usize = POINTS;
pub const COST_ERROR: usize = POINTS + 1;
pub const ENDS: usize = POINTS + 2;

/// A function of a stage's `(z, data, shared)` and the states' units. Its first outputs are the
/// shares of the cost that the points have.
pub fn trace(
    model: &Model,
    layout: Layout,
    [size, data, shared]: [usize; 3],
) -> Result<Function, TraceError> {
    let n = layout.states;
    // Each velocity, its slope in its own state, and each constraint with the length of its normal.
    let sizes = [n, layout.controls, 1, model.problem.parameters(), n];
    let local = Function::trace(sizes, |[x, u, t, p, units]| {
        let motion = model.motion.exact.call(&[x, u, t, p]);
        let (velocities, constraints) = motion.split_at(if layout.is_flow() { n } else { 0 });
        let stiffness = velocities.iter().zip(x).map(|(&rate, own)| gradient(rate, &[*own])[0]);
        let (low, high) = model.problem.state_bounds();
        let mut breach = Expr::default();
        if layout.is_continuous() {
            for i in (0..n).filter(|&i| low[i].is_finite() || high[i].is_finite()) {
                breach = breach.max((x[i] - x[i].clamp(low[i], high[i])).abs() / units[i]);
            }
            for (&value, _) in constraints.iter().zip(&model.is_mixed).filter(|each| !each.1) {
                let normal: Vec<_> = gradient(value, x).into_iter().map(Expr::abs).collect();
                breach =
                    breach.max(value.gt(0.0).select(value / dot(&normal, units).max(value), 0.0));
            }
        }
        velocities.iter().copied().chain(stiffness).chain([breach]).collect::<Vec<_>>()
    })?;

    Function::trace([size, data, shared, n], |[z, data, shared, units]| {
        let view = View { model, layout, z, data, shared };
        let cost = |x: &[Expr], u: &[Expr], place| {
            model.cost.exact.call(&[x, u, &view.time(place), view.parameters()])[0]
        };
        let at_points: Vec<_> = (0..layout.points())
            .map(|point| cost(&view.state(point), &view.control(point), view.point(point).0))
            .collect();
        let mut outputs: Vec<_> =
            (0..layout.points()).map(|i| view.point(i).1 * at_points[i]).collect();
        if !layout.is_flow() {
            return outputs;
        }
        let (controls, (low, high)) =
            ([0, 1, 2].map(|i| view.control(i)), model.problem.control_bounds());
        let rates = [0, 1, 2].map(|point| view.discount(PLACES[point]) * at_points[point]);
        let (mut errors, mut ends, length) =
            ([Expr::default(); 2], Vec::new(), CANCELLED * view.step());
        for place in TESTS.into_iter().chain([1.0]) {
            let (x, weights) =
                (view.mix(radau::values(KNOTS, place)), radau::values(PLACES, place));
            let control =
                |j: usize| dot(&weights, &controls.each_ref().map(|u| u[j])).clamp(low[j], high[j]);
            let u: Vec<_> = (0..layout.controls).map(control).collect();
            let rate = view.discount(place) * cost(&x, &u, place);
            let local = local.call(&[&x, &u, &view.time(place), view.parameters(), units]);
            if place == 0.0 || place == 1.0 {
                ends.extend([rate].iter().chain(&local[..n]));
            }
            if place < 1.0 {
                for (i, slope) in view.mix(radau::slopes(place)).into_iter().enumerate() {
                    // A fast state forgets its error, and does not gather it.
                    let memory = CANCELLED / (1.0 + length * (-local[n + i]).max(0.0));
                    errors[0] =
                        errors[0].max((slope - view.step() * local[i]).abs() * memory / units[i]);
                }
                errors[0] = errors[0].max(local[2 * n]);
                errors[1] = errors[1].max(length * (rate - dot(&weights, &rates)).abs());
            }
        }
        if layout.is_continuous() {
            errors[1] = errors[1].max(CANCELLED * view.smearing());
        }
        outputs.extend(errors.into_iter().chain(ends));
        outputs
    })
}
