//! The slacks and multipliers of a run's limits.
//!
//! A limit `g ≤ 0` is `g + s − v = 0`, with a slack `s` and a breach `v` that costs the price `ρ`.
//! Its multiplier `y` and the margin `q = ρ − y` meet `s y = v q = μ`. A hard limit has no breach.
//! Its stiffness, `1 / (s/y + v/q)`, is the curvature that it adds along its normal.

use core_linalg::simd::{Aligned, Lanes, Simd};

use super::sparse::{clear, get, largest, put};
use super::stage::{Kind, Limit};

/// No limit is stiffer than this many prices, or the Riccati recursion would lose every digit.
const STIFFEST: f64 = 1e8;

/// The share of its margin that a multiplier may use up in a step.
const NEARLY: f64 = 0.9999;
/// The least and the greatest share of the price that a first multiplier may be.
const FIRST_SHARES: [f64; 2] = [0.1, 0.9];

/// The barrier parameter `μ` and the price `ρ`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parameters {
    pub barrier: f64,
    pub price: f64,
}

/// What the limits of a run share: each stage's factors on `μ` and on `ρ`.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub limits: &'a [Limit],
    pub weights: &'a [f64],
    pub discounts: &'a [f64],
    pub parameters: Parameters,
}

/// How far the limits are from their conditions.
#[derive(Clone, Copy, Debug)]
pub struct LimitErrors {
    /// The largest complementarity product.
    pub product: f64,
    pub residual: f64,
    pub breach: f64,
    /// The largest share of the price that a multiplier has reached.
    pub saturation: f64,
}

/// What a step does to the limits.
#[derive(Clone, Copy, Debug)]
pub struct StepEffect {
    /// The fastest relative fall of a slack, and of a multiplier.
    pub rates: [f64; 2],
    /// The slope of the barrier and the breaches' cost, less that of `y · g`.
    pub slope: f64,
}

#[derive(Debug, Default)]
pub struct Barrier {
    /// `s` and `v`: now, on trial, and their steps.
    slacks: [[Aligned; 2]; 3],
    pub multipliers: Aligned,
    margins: Aligned,
    pub stiffnesses: Aligned,
    /// The multipliers' step.
    pub multiplier_step: Aligned,
    /// The first-order change of each limit along the step.
    pub change: Aligned,
    /// The stiffness, in prices, that no limit exceeds.
    pub stiffest: f64,
}

/// Runs a block on each register of each limit. `soft` is 0 for a hard limit, and else 1.
macro_rules! each {
    ($context:ident, $simd:ident, |$at:ident, $column:ident, $soft:ident| $body:block) => {
        let stride = $context.weights.len();
        for (row, limit) in $context.limits.iter().enumerate() {
            let $soft = Lanes::splat($simd, f64::from(limit.kind != Kind::Hard));
            for $column in (0..stride).step_by(Lanes::<S>::COUNT) {
                let $at = row * stride + $column;
                $body
            }
        }
    };
}

impl Barrier {
    pub fn resize(&mut self, length: usize) {
        self.stiffest = STIFFEST;
        let Self { slacks, multipliers, margins, stiffnesses, multiplier_step, change, .. } = self;
        let others = [multipliers, margins, stiffnesses, multiplier_step, change];
        slacks.iter_mut().flatten().chain(others).for_each(|buffer| clear(buffer, length));
    }

    /// Sets the first slacks and multipliers. A slack is at least `room`, unless a guessed
    /// multiplier implies less.
    pub fn start(&mut self, context: Context, values: &[f64], room: f64, is_guessed: bool) {
        let (stride, [s, v]) = (context.weights.len(), &mut self.slacks[0]);
        let (s, v, y, q) =
            (&mut s[..], &mut v[..], &mut self.multipliers[..], &mut self.margins[..]);
        for (row, limit) in context.limits.iter().enumerate() {
            for (at, (weight, discount)) in
                (row * stride..).zip(context.weights.iter().zip(context.discounts))
            {
                let (mu, price) =
                    (context.parameters.barrier * weight, context.parameters.price * discount);
                let (g, [least, most]) = (values[at], FIRST_SHARES);
                if limit.kind == Kind::Paired {
                    y[at] = (0.5 * (price + y[at])).clamp(least * price, most * price);
                    s[at] = g.abs().max(if is_guessed { mu / y[at] } else { room });
                    (v[at], q[at]) = (s[at], price - y[at]);
                } else if limit.kind == Kind::Hard {
                    s[at] = if g < 0.0 { -g } else { g.max(room) };
                    (y[at], v[at], q[at]) = (y[at].max(mu / s[at]), 0.0, 1.0);
                } else {
                    y[at] = y[at].max(mu / g.abs().max(room)).min(most * price);
                    s[at] = g.abs().max(room.min(mu / y[at]));
                    (v[at], q[at]) = (mu / (price - y[at]), price - y[at]);
                }
            }
        }
    }

    /// Starts each elastic limit on the central path for these values.
    pub fn centre(&mut self, context: Context, values: &[f64], room: f64) {
        let (stages, [s, v]) = (context.weights.iter().zip(context.discounts), &mut self.slacks[0]);
        let places =
            context.limits.iter().flat_map(|limit| stages.clone().map(move |stage| (limit, stage)));
        for (at, (limit, (weight, discount))) in places.enumerate() {
            let (mu, g) = (context.parameters.barrier * weight, values[at]);
            if limit.kind == Kind::Hard {
                (s[at], self.margins[at]) = ((-g).max(room), 1.0);
            } else {
                let width = mu / (context.parameters.price * discount);
                let least = width + width * width / (0.5 * g.abs() + width.hypot(0.5 * g));
                (s[at], v[at]) = (least + (-g).max(0.0), least + g.max(0.0));
                self.margins[at] = mu / v[at];
            }
            self.multipliers[at] = mu / s[at];
        }
    }

    pub fn stiffen(&mut self, factor: f64) {
        self.stiffest = STIFFEST.min(factor * self.stiffest);
    }

    /// Raises the price by this much.
    pub fn raise(&mut self, context: Context, rise: f64) {
        let rows = self.margins.chunks_exact_mut(context.discounts.len()).zip(context.limits);
        for (margins, _) in rows.filter(|row| row.1.kind != Kind::Hard) {
            margins
                .iter_mut()
                .zip(context.discounts)
                .for_each(|(q, discount)| *q += rise * discount);
        }
    }

    /// Works out the stiffnesses, and measures the limits.
    #[inline(always)]
    pub fn measure_limits<S: Simd>(
        &mut self,
        simd: S,
        context: Context,
        values: &[f64],
    ) -> LimitErrors {
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        let softness = self.stiffest.recip();
        let (mut product, mut residual, mut breach, mut saturation) = (zero, zero, zero, zero);
        let [s, v] = &self.slacks[0];
        let (all, stiffnesses) =
            ([s, v, &self.multipliers, &self.margins], &mut self.stiffnesses[..]);
        let [s, v, y, q] = all.map(|buffer| &buffer[..]);
        each!(context, simd, |at, column, soft| {
            let (s, v, y, q) =
                (get(simd, s, at), get(simd, v, at), get(simd, y, at), get(simd, q, at));
            let (g, over_weight) =
                (get(simd, values, at), one / get(simd, context.weights, column));
            let over_price =
                soft / (get(simd, context.discounts, column) * context.parameters.price);
            put(stiffnesses, at, one / (s / y + v / q + over_price * softness));
            product = product.max((s * y).max(v * q) * over_weight);
            residual = residual.max((g + s - v).abs() / one.max(s));
            (breach, saturation) = (breach.max(g), saturation.max(y * over_price));
        });
        LimitErrors {
            product: largest(product),
            residual: largest(residual),
            breach: largest(breach),
            saturation: largest(saturation),
        }
    }

    /// Sets the part of the multipliers' step that does not depend on the variables' step.
    #[inline(always)]
    pub fn begin_step<S: Simd>(&mut self, simd: S, context: Context, values: &[f64]) {
        let [y, q, stiffnesses] =
            [&self.multipliers, &self.margins, &self.stiffnesses].map(|b| &b[..]);
        let multiplier_step = &mut self.multiplier_step[..];
        each!(context, simd, |at, column, soft| {
            let mu = get(simd, context.weights, column) * context.parameters.barrier;
            let wanted = mu / get(simd, y, at) - soft * mu / get(simd, q, at);
            put(multiplier_step, at, get(simd, stiffnesses, at) * (get(simd, values, at) + wanted));
        });
    }

    /// Completes the step, given `change`.
    #[inline(always)]
    pub fn finish_step<S: Simd>(&mut self, simd: S, context: Context) -> StepEffect {
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        let (mut primal, mut dual, mut slope) = (zero, zero, zero);
        let [[s, v], _, [ds, dv]] = &mut self.slacks;
        let all = [&*s, v, &self.multipliers, &self.margins, &self.stiffnesses, &self.change];
        let [s, v, y, q, stiffnesses, change] = all.map(|buffer| &buffer[..]);
        let (steps, multiplier_step) = ((&mut ds[..], &mut dv[..]), &mut self.multiplier_step[..]);
        each!(context, simd, |at, column, soft| {
            let (s, v, y, q) =
                (get(simd, s, at), get(simd, v, at), get(simd, y, at), get(simd, q, at));
            let mu = get(simd, context.weights, column) * context.parameters.barrier;
            let (change, over_y, over_q) = (get(simd, change, at), one / y, soft / q);
            let dy = get(simd, stiffnesses, at).mul_add(change, get(simd, multiplier_step, at));
            let (ds, dv) = ((mu - s * dy) * over_y - s, (mu + v * dy) * over_q - v);
            let (room_rate, breach_rate) = (ds / s, dv / (v + (one - soft)));
            primal = primal.max(-room_rate.min(breach_rate));
            dual = dual.max(-dy * over_y);
            let price = get(simd, context.discounts, column) * context.parameters.price;
            slope += price * dv - mu * (room_rate + breach_rate) - y * change;
            put(steps.0, at, ds);
            put(steps.1, at, dv);
            put(multiplier_step, at, dy);
        });
        StepEffect { rates: [largest(primal), largest(dual)], slope: slope.sum() }
    }

    /// Moves the trial slacks a `length` along their step, to limits of these values. Returns the
    /// sum of the residuals, and the barrier with the breaches' cost.
    #[inline(always)]
    pub fn attempt<S: Simd>(
        &mut self,
        simd: S,
        context: Context,
        values: &[f64],
        length: f64,
    ) -> [f64; 2] {
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        let (mut residual, mut cost) = (zero, zero);
        let [[s, v], [trial_s, trial_v], [ds, dv]] = &mut self.slacks;
        let [s, v, ds, dv] = [s, v, ds, dv].map(|buffer| &buffer[..]);
        let trial = (&mut trial_s[..], &mut trial_v[..]);
        each!(context, simd, |at, column, soft| {
            let (g, v) = (get(simd, values, at), get(simd, v, at) + get(simd, dv, at) * length);
            // Raising the slack to the limit's true distance lowers both the residual and the
            // barrier.
            let s = (get(simd, s, at) + get(simd, ds, at) * length).max(v - g);
            residual += (g - v + s).abs();
            let mu = get(simd, context.weights, column) * context.parameters.barrier;
            let price = get(simd, context.discounts, column) * context.parameters.price;
            cost += price * v - mu * (s * (v + (one - soft))).ln();
            put(trial.0, at, s);
            put(trial.1, at, v);
        });
        [residual.sum(), cost.sum()]
    }

    /// Keeps the trial slacks, and moves the multipliers a `length` along their step.
    #[inline(always)]
    pub fn accept<S: Simd>(&mut self, simd: S, context: Context, length: f64) {
        self.slacks.swap(0, 1);
        let (y, q, multiplier_step) =
            (&mut self.multipliers[..], &mut self.margins[..], &self.multiplier_step[..]);
        each!(context, simd, |at, column, soft| {
            // Each multiplier is clipped below the price, so that it does not shorten the others'
            // step.
            let dy = get(simd, multiplier_step, at) * length;
            let dy = soft.gt(dy.constant(0.0)).select(dy.min(get(simd, q, at) * NEARLY), dy);
            put(y, at, get(simd, y, at) + dy);
            put(q, at, get(simd, q, at) - soft * dy);
        });
    }
}
