//! The true cost of each stage, and how well its polynomials follow the plant between their points.

use core_linalg::trace::{Expr, Function, TraceError, dot, gradient};

use super::layout::Layout;
use super::model::Model;
use super::radau::{self, KNOTS, PLACES, POINTS};
use super::view::View;

/// Where the polynomials are tested: about where their residuals peak.
const TESTS: [f64; 3] = [0.0, 0.37, 0.84];

/// The residuals change sign at each point, so they add up to about this share of their peak.
pub const CANCELLED: f64 = 0.1;

/// The error given to a stage that spans half a ramp. It scales with the fourth power of the span,
/// as the collocation error does.
const RAMP: f64 = 1e-3;
/// A path this near to a ramp, in the ramp's half widths, may be on it once it has been refined.
const NEAR: f64 = 1.5;

/// The outputs of a flow's audit, after the cost at each point: the error of the states in units,
/// that of the cost and that of the ramps, and the cost and the velocities at the start and then at
/// the end.
pub const STATE_ERROR: usize = POINTS;
pub const COST_ERROR: usize = POINTS + 1;
pub const RAMP_ERROR: usize = POINTS + 2;
pub const ENDS: usize = POINTS + 3;

#[derive(Clone, Debug)]
pub struct Audit {
    /// A function of a stage's `(z, data, shared)` and the states' units. Its first outputs are the
    /// shares of the cost that the points have.
    pub stage: Function,
    /// From the same and two places in the stage, to the errors of the states and of the cost over
    /// that piece: first as measured at its middle, and then their upper bounds. A polynomial model
    /// hides nothing between its points, and has none.
    pub piece: Option<Function>,
}

/// The exact model along one stage's polynomials.
struct Tester<'a> {
    view: View<'a>,
    units: &'a [Expr],
    /// See [`local`].
    local: &'a Function,
}

/// The model at one place of a stage.
struct Test {
    place: Expr,
    /// The discounted cost, and the outputs of [`local`].
    rate: Expr,
    local: Vec<Expr>,
}

/// The constraints that hold between the points, with their places among the motion's outputs.
fn state_constraints(model: &Model, layout: Layout) -> impl Iterator<Item = usize> {
    let all = (layout.states..).zip(&model.is_mixed);
    all.filter(move |each| layout.is_continuous() && !each.1).map(|each| each.0)
}

/// A constraint's breach, in units of the states, given the length of its normal.
fn breach(value: Expr, normal: Expr) -> Expr {
    value.le(0.0).select(0.0, value / normal.max(value))
}

/// From `(x, u, t, p, units)` to each velocity, its slope in its own state, the worst breach, and the
/// length of each state constraint's normal.
fn local(model: &Model, layout: Layout) -> Result<Function, TraceError> {
    let n = layout.states;
    Function::trace(
        [n, layout.controls, 2, model.problem.parameters(), n],
        |[x, u, t, p, units]| {
            let motion = model.motion.exact.call(&[x, u, t, p]);
            let velocities = &motion[..if layout.is_flow() { n } else { 0 }];
            let stiffness = velocities.iter().zip(x).map(|(&rate, own)| gradient(rate, &[*own])[0]);
            let ((low, high), mut worst, mut normals) =
                (model.problem.state_bounds(), Expr::default(), Vec::new());
            for i in (0..n)
                .filter(|&i| layout.is_continuous() && (low[i].is_finite() || high[i].is_finite()))
            {
                worst = worst.max((x[i] - x[i].clamp(low[i], high[i])).abs() / units[i]);
            }
            for value in state_constraints(model, layout).map(|k| motion[k]) {
                let normal =
                    gradient(value, x).into_iter().zip(units).map(|(a, unit)| a.abs() * unit).sum();
                worst = worst.max(breach(value, normal));
                normals.push(normal);
            }
            velocities
                .iter()
                .copied()
                .chain(stiffness)
                .chain([worst])
                .chain(normals)
                .collect::<Vec<_>>()
        },
    )
}

impl Tester<'_> {
    /// The model's arguments at a place.
    fn point(&self, place: Expr) -> [Vec<Expr>; 4] {
        let (view, weights) = (&self.view, radau::values(PLACES, place));
        let (controls, (low, high)) =
            ([0, 1, 2].map(|i| view.control(i)), view.model.problem.control_bounds());
        let control = |j: usize| match view.layout.is_continuous() {
            true => dot(&weights, &controls.each_ref().map(|u| u[j])).clamp(low[j], high[j]),
            false => controls[0][j],
        };
        let u = (0..view.layout.controls).map(control).collect();
        [
            view.mix(radau::values(KNOTS, place)),
            u,
            view.time(place).into(),
            view.parameters().into(),
        ]
    }

    fn test(&self, place: Expr) -> Test {
        let [x, u, t, p] = &self.point(place);
        let rate = self.view.discount(place) * self.view.model.cost.exact.call(&[x, u, t, p])[0];
        Test { place, rate, local: self.local.call(&[x, u, t, p, self.units]) }
    }

    /// The cost at a collocation point, before its discount.
    fn cost(&self, point: usize) -> Expr {
        let [x, u, t, p] = &self.view.arguments(point);
        self.view.model.cost.exact.call(&[x, u, t, p])[0]
    }

    /// The largest error, in units, that these errors of the velocities make over a `share` of the
    /// stage. They are per stage, not per unit of time.
    fn accumulate(&self, test: &Test, share: Expr, residuals: impl Iterator<Item = Expr>) -> Expr {
        let (n, length) = (self.view.layout.states, share * self.view.step());
        residuals.take(n).enumerate().fold(Expr::default(), |most, (i, residual)| {
            // The error of a fast stable state decays, and does not accumulate.
            let memory = share / (1.0 + length * (-test.local[n + i]).max(0.0));
            most.max(residual.abs() * memory / self.units[i])
        })
    }

    /// The errors of the states and of the cost, if the residuals last for a `share` of the stage.
    fn errors(&self, test: &Test, share: Expr) -> [Expr; 2] {
        let (view, step) = (&self.view, self.view.step());
        let slopes = view.mix(radau::slopes(test.place)).into_iter().zip(&test.local);
        let drift = self.accumulate(test, share, slopes.map(|(slope, &rate)| slope - step * rate));
        let rates = [0, 1, 2].map(|point| view.discount(PLACES[point]) * self.cost(point));
        let miss = test.rate - dot(&radau::values(PLACES, test.place), &rates);
        [drift.max(test.local[2 * view.layout.states]), share * step * miss.abs()]
    }

    /// How coarse the stage is for the ramps that it is on or near.
    fn ramp_error(&self) -> Expr {
        let places = KNOTS.map(|place| {
            self.view.model.ramps.call(&self.point(place.into()).each_ref().map(Vec::as_slice))
        });
        (0..places[0].len()).fold(Expr::default(), |most, k| {
            let [a, b, c, d] = places.each_ref().map(|places| places[k].clamp(-NEAR, NEAR));
            let error = RAMP * (a.max(b).max(c.max(d)) - a.min(b).min(c.min(d))).powi(4);
            // Unlike `max`, this ignores a switch whose condition is NaN here.
            most.lt(error).select(error, most)
        })
    }

    fn stage(&self) -> Vec<Expr> {
        let (view, layout) = (&self.view, self.view.layout);
        let mut outputs: Vec<_> =
            (0..layout.points()).map(|i| view.point(i).1 * self.cost(i)).collect();
        if layout.is_flow() {
            let smearing = if layout.is_continuous() { view.smearing() } else { Expr::default() };
            let errors = TESTS.map(|place| self.errors(&self.test(place.into()), CANCELLED.into()));
            let worst =
                |i: usize, least: Expr| errors.iter().fold(least, |most, each| most.max(each[i]));
            outputs.extend([
                worst(0, 0.0.into()),
                worst(1, CANCELLED * smearing),
                self.ramp_error(),
            ]);
            for Test { rate, local, .. } in [0.0, 1.0].map(|place| self.test(place.into())) {
                outputs.extend([rate].iter().chain(&local[..layout.states]));
            }
        }
        outputs
    }

    /// The outputs of [`Audit::piece`]. `strays` bound how far the motion and the cost can depart
    /// from a straight line between two points.
    fn piece(&self, [from, to]: [Expr; 2], strays: &[Function; 2]) -> Vec<Expr> {
        let (view, share, middle) = (&self.view, to - from, self.test(0.5 * (from + to)));
        let ends = [self.point(from), self.point(to)];
        let ends: Vec<&[Expr]> = ends.iter().flatten().map(Vec::as_slice).collect();
        let [motion, cost] = strays.each_ref().map(|strays| strays.call(&ends));
        let [first, last] = [&ends[..4], &ends[4..]].map(|end| view.model.motion.exact.call(end));
        let mut bound =
            self.accumulate(&middle, share, motion.iter().map(|&stray| view.step() * stray));
        let normals = &middle.local[2 * view.layout.states + 1..];
        for (k, &normal) in state_constraints(view.model, view.layout).zip(normals) {
            bound = bound.max(breach(first[k].max(last[k]) + motion[k], normal));
        }
        let cost_bound = share * view.step() * view.discount(from) * cost[0];
        [self.errors(&middle, share), [bound, cost_bound]].concat()
    }
}

impl Audit {
    pub fn new(
        model: &Model,
        layout: Layout,
        [size, data, shared]: [usize; 3],
    ) -> Result<Self, TraceError> {
        let (local, n) = (&local(model, layout)?, layout.states);
        let stage = Function::trace([size, data, shared, n], |[z, data, shared, units]| {
            Tester { view: View { model, layout, z, data, shared }, units, local }.stage()
        })?;
        let exact = [&model.motion.exact, &model.cost.exact];
        let is_polynomial = exact.iter().all(|each| each.degree(0).and(each.degree(2)).is_some());
        if !layout.is_flow() || is_polynomial && state_constraints(model, layout).count() == 0 {
            return Ok(Self { stage, piece: None });
        }
        let strays = [exact[0].strays()?, exact[1].strays()?];
        let piece =
            Function::trace([size, data, shared, n, 2], |[z, data, shared, units, ends]| {
                let tester = Tester { view: View { model, layout, z, data, shared }, units, local };
                tester.piece([ends[0], ends[1]], &strays)
            })?;
        Ok(Self { stage, piece: Some(piece) })
    }
}
