//! Traces the parts of a [learned law](crate::law::learned) around its networks.

use core_linalg::trace::{self, Expr, Function};

use super::encoding::Encoding;
use super::setpoints::nearest;
use crate::Error;
use crate::law::learned::{Keeper, Lookahead, Perceptron};
use crate::problem::Instant;

/// A correction aims inside the limits by this share of the worst breach, so that it reaches them
/// in few iterations.
const OVERREACH: f64 = 0.2;

/// The most that one correction moves the nudges, in the controls' spreads.
const LONGEST_MOVE: f64 = 1.0;

/// A correction leaves out this share of its component that would undo the one before.
const DEFLECTION: f64 = 0.98;

/// Keeps a quotient finite, in single precision too.
const TINY: f64 = 1e-30;

/// If the network misses a setpoint's control by more than this, in the controls' spreads, it has
/// learned to leave for a better setpoint. Its error there is then not subtracted.
const GREATEST_MISS: f64 = 0.05;

/// Two levels of a control this near are the same, in single precision too.
const SAME_LEVEL: f64 = 1e-5;

/// The breach of a step that leaves the model's domain.
const UNDEFINED: f64 = 1e3;

/// A [frame](Lookahead), in its parts.
struct Frame<'a> {
    control: &'a [Expr],
    /// The time, and then the state.
    instant: &'a [Expr],
}

impl Encoding<'_> {
    fn frame<'b>(&self, frame: &'b [Expr]) -> Frame<'b> {
        let [n, m, _] = self.plant.sizes();
        Frame { control: &frame[1..=m], instant: &frame[1 + m..2 + m + n] }
    }

    /// The features at an instant. The context is `[parameters, center, the
    /// setpoint's nearness, its output, its features]`.
    fn sense(&self, t: Expr, x: &[Expr], context: &[Expr]) -> Vec<Expr> {
        let [n, _, q] = self.plant.sizes();
        self.features(x, t, &context[..q], &context[q..q + n])
    }

    /// The network's levels within their ranges. Near a setpoint its error there is subtracted, so
    /// that the law rests exactly on it.
    fn anchored(&self, outputs: &[Expr], context: &[Expr], anchor: &[Expr]) -> Vec<Expr> {
        let ([n, _, q], ranges) = (self.plant.sizes(), self.ranges());
        let [outputs, anchor] = [outputs, anchor].map(|outputs| self.levels(outputs));
        let within = |j: usize, output: Expr| output.clamp(ranges[j][0], ranges[j][1]);
        // An output beyond a bound is right only if the setpoint's control is on that bound.
        let error = |j: usize| {
            let wanted = context[q + n + 1 + j];
            let is_right = (within(j, anchor[j]) - wanted).abs().lt(SAME_LEVEL);
            is_right.select(within(j, anchor[j]), anchor[j]) - wanted
        };
        let errors: Vec<_> = (0..ranges.len()).map(error).collect();
        let doubt = f64::from(!self.setup.setpoints.are_all_best(self.plant));
        let trust = (2.0 - doubt * trace::norm(&errors) / GREATEST_MISS).clamp(0.0, 1.0);
        let corrected = |j: usize| within(j, outputs[j] - context[q + n] * trust * errors[j]);
        (0..errors.len()).map(corrected).collect()
    }

    /// A look-ahead of `depth` steps. A problem without limits has none, whatever the depth.
    pub fn lookahead(&self, depth: usize) -> Result<Lookahead, Error> {
        let (plant, [n, m, q]) = (self.plant, self.plant.sizes());
        let start = Function::trace([n, 1, q], |[x, t, p]| {
            let (rests, center) = (self.setup.setpoints.at(plant, p), self.center.call(&[p]));
            let choices = rests.iter().map(|rest| {
                let controls = rest.control.iter().zip(&self.controls);
                let outputs = controls.map(|(&u, [center, spread])| (u - *center) / *spread);
                outputs.chain(self.features(&rest.state, t[0], p, &center)).collect()
            });
            let features = self.features(x, t[0], p, &center);
            let rest = nearest(plant, x, &rests, choices).map(|rest| {
                let apart: Expr =
                    rest[m..].iter().zip(&features).map(|(&a, &b)| (a - b).powi(2)).sum();
                [vec![(1.0 + apart * apart).recip()], rest].concat()
            });
            let rest = rest.unwrap_or(vec![0.0.into(); 1 + m + features.len()]);
            [p, &center, &rest, &vec![0.0.into(); 1 + m], t, x, &features].concat()
        })?;
        let features = self.sensor()?.outputs();
        let (frame, context) = (2 + m + n + features, q + n + 1 + m + features);
        let advance = Function::trace(
            [frame, m, context, m, m],
            |[now, outputs, context, anchor, nudges]| {
                let own = self.anchored(outputs, context, anchor);
                let nudged: Vec<_> =
                    own.iter().zip(nudges).map(|(&own, &nudge)| own + nudge).collect();
                let u = self.control(&nudged);
                if !plant.has_limits() {
                    return [&[0.0.into()], &u[..], &vec![0.0.into(); frame - 1 - m]].concat();
                }
                let instant = self.frame(now).instant;
                let at = Instant { x: &instant[1..], u: &u, t: instant[0], p: &context[..q] };
                let step = plant.step_for(at, plant.hold());
                let breach = step.limits.into_iter().fold(0.0.into(), Expr::max);
                let (breach, t) =
                    (breach.lt(UNDEFINED).select(breach, UNDEFINED), instant[0] + plant.hold());
                [&[breach], &u[..], &[t], &step.next, &self.sense(t, &step.next, context)].concat()
            },
        )?;
        if !plant.has_limits() {
            return Ok(Lookahead { depth: 1, start, advance, keeper: None });
        }
        let sizes = [2 * frame, m, context, m, 1, 1 + n, features];
        let retreat =
            Function::trace(sizes, |[frames, outputs, context, anchor, worst, adjoint, pull]| {
                let (instant, u) =
                    (self.frame(frames).instant, self.frame(&frames[frame..]).control);
                let (t, x) = (instant[0], &instant[1..]);
                let step = plant.step_for(Instant { x, u, t, p: &context[..q] }, plant.hold());
                let margin = OVERREACH * worst[0];
                let merit: Expr =
                    step.limits.iter().map(|&limit| (limit + margin).max(0.0).powi(2)).sum();
                let later = trace::dot(&adjoint[1..], &step.next)
                    + trace::dot(pull, &self.sense(t + plant.hold(), &step.next, context));
                let slope = trace::gradient(0.5 * merit + later, &[x, u].concat());
                let (own, ranges) = (self.anchored(outputs, context, anchor), self.ranges());
                let (low, high) = plant.problem.control_bounds();
                let mut back =
                    [&[adjoint[0] + merit], &slope[..n], &vec![0.0.into(); 3 * m]].concat();
                for (j, &[center, spread]) in self.controls.iter().enumerate() {
                    let slope = slope[n + j] * spread;
                    let can_fall = u[j].gt(low[j] + 1e-6 * spread);
                    let can_rise = u[j].lt(high[j] - 1e-6 * spread);
                    back[1 + n + j] = slope
                        * trace::gradient(self.levels(outputs)[j], outputs)[j]
                        * can_fall
                        * can_rise
                        * own[j].gt(ranges[j][0])
                        * own[j].lt(ranges[j][1]);
                    back[1 + n + m + j] = (u[j] - center) / spread - own[j];
                    back[1 + n + 2 * m + j] = slope * slope.gt(0.0).select(can_fall, can_rise);
                }
                back
            })?;
        let project =
            Function::trace([2 * depth * m, depth * m, 1], |[pairs, previous, merit]| {
                let part = |first| {
                    pairs.chunks(m).skip(first).step_by(2).flatten().copied().collect::<Vec<_>>()
                };
                project(&part(0), &part(1), previous, merit[0])
            })?;
        Ok(Lookahead { depth, start, advance, keeper: Some(Keeper { retreat, project }) })
    }

    /// The value as a function of `(state, time, parameters)`. The network's error at the setpoint
    /// is subtracted from values of a like size.
    pub fn value_function(&self, network: &Perceptron) -> Result<Function, Error> {
        let (plant, [n, _, q]) = (self.plant, self.plant.sizes());
        Ok(Function::trace([n, 1, q], |[x, t, p]| {
            let (rests, center) = (self.setup.setpoints.at(plant, p), self.center.call(&[p]));
            let output = |x: &[Expr]| network.call(&self.features(x, t[0], p, &center))[0];
            let anchors = rests.iter().map(|rest| vec![output(&rest.state), rest.value(plant)]);
            let anchor = nearest(plant, x, &rests, anchors)
                .filter(|_| self.setup.setpoints.are_all_best(plant));
            let own = output(x);
            // Errors grow with the value, so the one at rest says nothing of far smaller values.
            let error = anchor.map_or(0.0.into(), |anchor| {
                (self.value(anchor[0]) - anchor[1]) * (-(own - anchor[0]).powi(2)).exp()
            });
            [self.value(own) - error]
        })?)
    }
}

/// The new nudges, and the direction of their move. It is the step that would remove the breaches
/// if they were linear, deflected so as not to undo the `previous` move (Camerini, Fratta and
/// Maffioli, "On Improving Relaxation Methods by Modified Gradient Techniques").
fn project(nudges: &[Expr], slope: &[Expr], previous: &[Expr], merit: Expr) -> Vec<Expr> {
    let dot = trace::dot::<Expr, Expr>;
    // A control that has met its bound moves no more.
    let previous: Vec<_> =
        previous.iter().zip(slope).map(|(&old, slope)| slope.select(old, 0.0)).collect();
    let undone = DEFLECTION * dot(slope, &previous).max(0.0) / (dot(&previous, &previous) + TINY);
    let direction: Vec<_> =
        previous.iter().zip(slope).map(|(&old, &slope)| undone * old - slope).collect();
    let longest = LONGEST_MOVE / (dot(&direction, &direction) + TINY).sqrt();
    let stride = (merit / (TINY - dot(slope, &direction))).clamp(0.0, longest);
    let moved = nudges.iter().zip(&direction).map(|(&nudge, &way)| nudge + stride * way);
    moved.chain(direction.iter().copied()).collect()
}
