//! A problem as a program of stages. A map is a stage as it stands, and a flow is collocated.

use std::sync::Arc;

use core_linalg::trace::{Expr, Function, TraceError};

use super::interior::{Gate, Kind, Limit, Program, Shape, Smoothing, Stage, Symbols, Terms, Unit};
use super::kinks::Kinked;
use super::layout::{DATA, Layout, PARAMETERS, SPANS};
use super::model::Model;
use super::radau::{self, POINTS};
use super::status::Constraint;
use super::tail;
use super::view::View;
use crate::{Clock, Horizon};

/// What a row of a stage's limits stands for.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    /// `None` for the limits on slacks and on a free horizon, which the user did not state.
    pub constraint: Option<Constraint>,
    /// −1 for a lower bound, and for the second side of an equation.
    pub sign: f64,
    /// The collocation point, in continuous time.
    pub point: usize,
}

/// A traced stage, and what is needed to fill and read it.
#[derive(Clone, Debug)]
pub struct Transcribed {
    pub stage: Arc<Stage>,
    pub tags: Vec<Tag>,
    /// From `(z, data, shared)` to the least value of each slack.
    pub slacks: Function,
}

#[derive(Default)]
struct Rows {
    terms: Terms,
    tags: Vec<Tag>,
    point: usize,
}

impl Rows {
    fn push(
        &mut self,
        value: Expr,
        sign: f64,
        constraint: Option<Constraint>,
        kind: Kind,
        gate: Gate,
    ) {
        self.terms.limits.push((sign * value, Limit { kind, gate }));
        self.tags.push(Tag { constraint, sign, point: self.point });
    }

    fn bounds(
        &mut self,
        values: &[Expr],
        (low, high): (&[f64], &[f64]),
        name: fn(usize) -> Constraint,
        limit: Limit,
    ) {
        for (i, &value) in
            values.iter().enumerate().filter(|(_, value)| value.as_constant().is_none())
        {
            for (bound, sign) in [(low[i], -1.0), (high[i], 1.0)] {
                if bound.is_finite() {
                    self.push(value - bound, sign, Some(name(i)), limit.kind, limit.gate);
                }
            }
        }
    }

    /// The limits on the state, and on the control if there is one. `gates` say where those on the
    /// state alone apply, and where those that read the control do.
    fn limits(
        &mut self,
        model: &Model,
        x: &[Expr],
        u: Option<&[Expr]>,
        constraints: &[Expr],
        gates: [Gate; 2],
    ) {
        let bounds = model.problem.state_bounds();
        self.bounds(
            x,
            bounds,
            Constraint::StateBound,
            Limit { kind: Kind::Elastic, gate: gates[0] },
        );
        if let Some(u) = u {
            let limit = Limit { kind: Kind::Hard, gate: gates[1] };
            self.bounds(u, model.problem.control_bounds(), Constraint::ControlBound, limit);
        }
        for (i, (&value, &is_mixed)) in constraints.iter().zip(&model.is_mixed).enumerate() {
            if u.is_some() || !is_mixed {
                self.push(
                    value,
                    1.0,
                    Some(Constraint::Path(i)),
                    Kind::Elastic,
                    gates[usize::from(is_mixed)],
                );
            }
        }
    }

    fn cost(
        &mut self,
        cost: &Kinked,
        arguments: &[&[Expr]],
        slacks: &[Expr],
        smoothing: &Smoothing,
        share: Expr,
    ) {
        let [cost, limits] = cost.call(arguments, slacks, smoothing);
        self.terms.cost += share * cost[0];
        limits.into_iter().for_each(|limit| self.push(limit, 1.0, None, Kind::Hard, Gate::Always));
    }
}

/// How a plan ends.
#[derive(Debug)]
pub enum Closure {
    /// With a final cost and final constraints.
    Stated([Kinked; 2]),
    /// With a quadratic cost to go, whose coefficients are in the stage's data.
    Regulator,
}

impl Model {
    pub fn layout(&self, horizon: Horizon) -> Layout {
        let (problem, clock) = (&self.problem, self.problem.clock());
        Layout {
            clock,
            states: problem.states(),
            controls: problem.controls(),
            constraints: problem.constraints(),
            slacks: self.cost.slacks().count(),
            is_free: matches!(horizon, Horizon::Free { .. }) && clock == Clock::Continuous,
        }
    }

    /// The program's units are the states', the controls', the horizon's, and the slacks'.
    pub fn program(&self, layout: Layout, stages: [&Transcribed; 2], closure: &Closure) -> Program {
        let last = match closure {
            Closure::Stated([cost, _]) => Some(cost.slacks()),
            Closure::Regulator => None,
        };
        let slacks = self.cost.slacks().chain(last.into_iter().flatten()).map(Unit::Stated);
        Program {
            stages: stages.map(|each| Arc::clone(&each.stage)),
            given: layout.states + layout.held(),
            units: self.units.iter().copied().chain([Unit::Stated(1.0)]).chain(slacks).collect(),
        }
    }

    fn transcribe(
        &self,
        layout: Layout,
        (own_units, implicit): (Vec<usize>, usize),
        data: usize,
        body: impl Fn(&View, &Smoothing) -> Rows,
        slacks: impl Fn(&View) -> Vec<Expr>,
    ) -> Result<Transcribed, TraceError> {
        let horizon = layout.is_free.then_some(layout.states + layout.controls);
        let shape = Shape {
            states: layout.carried(),
            controls: own_units.len() - implicit,
            units: (0..layout.states + layout.held()).chain(horizon).chain(own_units).collect(),
            data,
            shared: PARAMETERS + self.problem.parameters() + layout.controls,
        };
        let sizes = [shape.units.len(), data, shape.shared];
        let slacks = Function::trace(sizes, |[z, data, shared]| {
            slacks(&View { model: self, layout, z, data, shared })
        })?;
        let mut tags = Vec::new();
        let stage = Stage::new(shape, |Symbols { z, data, shared, smoothing }| {
            let rows = body(&View { model: self, layout, z, data, shared }, smoothing);
            tags = rows.tags;
            rows.terms
        })?;
        Ok(Transcribed { stage: Arc::new(stage), tags, slacks })
    }

    /// The stage that is repeated along the path.
    pub fn path_stage(&self, layout: Layout) -> Result<Transcribed, TraceError> {
        let (n, m) = (layout.states, layout.controls);
        let controls = (0..layout.choices()).flat_map(|_| n..n + m);
        let slacks = (0..layout.points()).flat_map(|_| (n + m + 1..).take(layout.slacks));
        let implicit = if layout.is_flow() { POINTS * n } else { 0 };
        let units = controls.chain(slacks).chain((0..implicit).map(|at| at / POINTS)).collect();
        let least = |view: &View| {
            let at = |point| {
                let [x, u, t, p] = &view.arguments(point);
                self.cost.least_slacks(&[x, u, t, p])
            };
            (0..layout.points()).flat_map(at).collect()
        };
        self.transcribe(
            layout,
            (units, implicit),
            DATA,
            |view, smoothing| self.path_rows(view, smoothing),
            least,
        )
    }

    fn path_rows(&self, view: &View, smoothing: &Smoothing) -> Rows {
        let (layout, n, mut rows) = (view.layout, view.layout.states, Rows::default());
        rows.terms.equations.resize(if layout.is_flow() { POINTS * n } else { 0 }, 0.0.into());
        for point in 0..layout.points() {
            let ((place, share), x, u) =
                (view.point(point), view.state(point), view.control(point));
            let arguments = [&x[..], &u, &view.time(place), view.parameters()];
            let [motion, _] = self.motion.call(&arguments, &[], smoothing);
            rows.point = point % layout.choices();
            rows.cost(&self.cost, &arguments, &view.z[layout.slack(point, 0)..], smoothing, share);
            if layout.is_continuous() {
                rows.limits(self, &x, Some(&u), &motion[n..], [Gate::Always; 2]);
            }
            if layout.is_flow() {
                for (i, slope) in view.mix(radau::slopes(place)).into_iter().enumerate() {
                    rows.terms.equations[i * POINTS + point] = view.step() * motion[i] - slope;
                }
            }
            rows.terms.next = if layout.is_flow() { x } else { motion[..n].into() };
        }
        if layout.is_continuous() {
            rows.terms.cost += view.roughness();
        } else {
            let (x, u) = (view.start(), view.control(0));
            let [motion, _] =
                self.motion.call(&[x, &u, &view.sample_time(), view.parameters()], &[], smoothing);
            rows.limits(self, x, Some(&u), &motion[n..], [Gate::LaterSamples, Gate::Samples]);
            rows.terms.next.extend(&u[..layout.held()]);
        }
        if layout.is_free {
            let stretch = view.z[layout.carried() - 1];
            rows.terms.next.push(stretch);
            for (bound, sign) in view.shared[SPANS..].iter().zip([-1.0, 1.0]) {
                rows.push(stretch - bound, sign, None, Kind::Hard, Gate::Always);
            }
        }
        rows
    }

    /// The stage at the plan's end.
    pub fn last_stage(&self, layout: Layout, closure: &Closure) -> Result<Transcribed, TraceError> {
        let (slacks, data) = match closure {
            Closure::Stated([cost, _]) => (cost.slacks().count(), DATA),
            Closure::Regulator => (0, DATA + tail::numbers(layout.states)),
        };
        let units = (layout.states + layout.controls + 1 + layout.slacks..).take(slacks).collect();
        let least = |view: &View| match closure {
            Closure::Stated([cost, _]) => cost.least_slacks(&[view.start(), view.parameters()]),
            Closure::Regulator => Vec::new(),
        };
        let body = |view: &View, smoothing: &Smoothing| {
            let (x, p, mut rows) = (view.start(), view.parameters(), Rows::default());
            if !layout.is_continuous() {
                let u = vec![Expr::default(); layout.controls];
                let [motion, _] =
                    self.motion.call(&[x, &u, &view.sample_time(), p], &[], smoothing);
                rows.limits(self, x, None, &motion[layout.states..], [Gate::Always; 2]);
            }
            let Closure::Stated([cost, constraints]) = closure else {
                rows.terms.cost =
                    view.discount(0.0) * tail::cost(&self.problem, x, &view.data[DATA..]);
                return rows;
            };
            rows.cost(cost, &[x, p], &view.z[layout.carried()..], smoothing, view.discount(0.0));
            let [constraints, _] = constraints.call(&[x, p], &[], smoothing);
            for (i, value) in constraints.into_iter().enumerate() {
                for sign in [-1.0, 1.0] {
                    rows.push(value, sign, Some(Constraint::Final(i)), Kind::Paired, Gate::Always);
                }
            }
            rows
        };
        self.transcribe(layout, (units, 0), data, body, least)
    }
}
