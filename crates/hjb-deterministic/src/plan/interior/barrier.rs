//! The slacks and multipliers of a run's limits.
//!
//! A limit `g ≤ 0` is `g + s − v = 0`, with room `s` and a breach `v` that costs the price `ρ`.
//! Its multiplier `y` and the margin `q = ρ − y` meet `s y = v q = μ`. A rigid limit has no breach.

use core_linalg::simd::{Aligned, Lanes, Simd};

use super::sparse::{clear, get, largest, put};
use super::stage::{Give, Limit};

/// No limit is stiffer than this many prices, or the Riccati recursion would lose every digit.
const STIFFEST: f64 = 1e8;

/// The share of its margin that a multiplier may use up in a step.
const NEARLY: f64 = 0.9999;

/// The barrier parameter `μ` and the price `ρ`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pressure {
    pub barrier: f64,
    pub price: f64,
}

/// What the limits of a run share: each stage's factors on `μ` and on `ρ`.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub limits: &'a [Limit],
    pub weights: &'a [f64],
    pub worths: &'a [f64],
    pub pressure: Pressure,
}

/// How far the limits are from their conditions.
#[derive(Clone, Copy, Debug)]
pub struct Balance {
    /// The largest of the products that should be `μ`.
    pub product: f64,
    pub residual: f64,
    pub breach: f64,
    /// The largest share of the price that a multiplier has reached.
    pub strain: f64,
}

/// What a step does to the limits.
#[derive(Clone, Copy, Debug)]
pub struct Approach {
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
    pub pull: Aligned,
    /// The step's change of each limit, to first order.
    pub change: Aligned,
    /// The stiffness, in prices, that no limit exceeds.
    pub stiffest: f64,
}

/// Runs a block on each register of each limit. `soft` is 0 for a rigid limit, and else 1.
macro_rules! each {
    ($frame:ident, $simd:ident, |$at:ident, $column:ident, $soft:ident| $body:block) => {
        let stride = $frame.weights.len();
        for (row, limit) in $frame.limits.iter().enumerate() {
            let $soft = Lanes::splat($simd, f64::from(limit.give != Give::Rigid));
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
        let Self { slacks, multipliers, margins, stiffnesses, pull, change, .. } = self;
        let others = [multipliers, margins, stiffnesses, pull, change];
        slacks.iter_mut().flatten().chain(others).for_each(|buffer| clear(buffer, length));
    }

    /// Gives each limit at least `room`, unless its multiplier is guessed and asks for less.
    pub fn start(&mut self, frame: Frame, values: &[f64], room: f64, is_guessed: bool) {
        let (stride, [s, v]) = (frame.weights.len(), &mut self.slacks[0]);
        let (s, v, y, q) =
            (&mut s[..], &mut v[..], &mut self.multipliers[..], &mut self.margins[..]);
        for (row, limit) in frame.limits.iter().enumerate() {
            for (at, (weight, worth)) in
                (row * stride..).zip(frame.weights.iter().zip(frame.worths))
            {
                let (mu, price) = (frame.pressure.barrier * weight, frame.pressure.price * worth);
                let g = values[at];
                if limit.give == Give::Paired {
                    y[at] = (0.5 * (price + y[at])).clamp(0.1 * price, 0.9 * price);
                    s[at] = g.abs().max(if is_guessed { mu / y[at] } else { room });
                    (v[at], q[at]) = (s[at], price - y[at]);
                } else if limit.give == Give::Rigid {
                    s[at] = if g < 0.0 { -g } else { g.max(room) };
                    (y[at], v[at], q[at]) = (y[at].max(mu / s[at]), 0.0, 1.0);
                } else {
                    y[at] = y[at].max(mu / g.abs().max(room)).min(0.9 * price);
                    s[at] = g.abs().max(room.min(mu / y[at]));
                    (v[at], q[at]) = (mu / (price - y[at]), price - y[at]);
                }
            }
        }
    }

    /// Starts with every limit that can give way at its centre for these values.
    pub fn centre(&mut self, frame: Frame, values: &[f64], room: f64) {
        let (stages, [s, v]) = (frame.weights.iter().zip(frame.worths), &mut self.slacks[0]);
        let places =
            frame.limits.iter().flat_map(|limit| stages.clone().map(move |stage| (limit, stage)));
        for (at, (limit, (weight, worth))) in places.enumerate() {
            let (mu, g) = (frame.pressure.barrier * weight, values[at]);
            if limit.give == Give::Rigid {
                (s[at], self.margins[at]) = ((-g).max(room), 1.0);
            } else {
                let width = mu / (frame.pressure.price * worth);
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
    pub fn raise(&mut self, frame: Frame, rise: f64) {
        let rows = self.margins.chunks_exact_mut(frame.worths.len()).zip(frame.limits);
        for (margins, _) in rows.filter(|row| row.1.give != Give::Rigid) {
            margins.iter_mut().zip(frame.worths).for_each(|(q, worth)| *q += rise * worth);
        }
    }

    /// Works out the stiffnesses, and measures the limits.
    #[inline(always)]
    pub fn balance<S: Simd>(&mut self, simd: S, frame: Frame, values: &[f64]) -> Balance {
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        let softness = self.stiffest.recip();
        let (mut product, mut residual, mut breach, mut strain) = (zero, zero, zero, zero);
        let [s, v] = &self.slacks[0];
        let (all, stiffnesses) =
            ([s, v, &self.multipliers, &self.margins], &mut self.stiffnesses[..]);
        let [s, v, y, q] = all.map(|buffer| &buffer[..]);
        each!(frame, simd, |at, column, soft| {
            let (s, v, y, q) =
                (get(simd, s, at), get(simd, v, at), get(simd, y, at), get(simd, q, at));
            let (g, lightness) = (get(simd, values, at), one / get(simd, frame.weights, column));
            let cheapness = soft / (get(simd, frame.worths, column) * frame.pressure.price);
            put(stiffnesses, at, one / (s / y + v / q + cheapness * softness));
            product = product.max((s * y).max(v * q) * lightness);
            residual = residual.max((g + s - v).abs() / one.max(s));
            (breach, strain) = (breach.max(g), strain.max(y * cheapness));
        });
        Balance {
            product: largest(product),
            residual: largest(residual),
            breach: largest(breach),
            strain: largest(strain),
        }
    }

    /// Sets `pull` to the multipliers' step if the variables stayed.
    #[inline(always)]
    pub fn aim<S: Simd>(&mut self, simd: S, frame: Frame, values: &[f64]) {
        let [y, q, stiffnesses] =
            [&self.multipliers, &self.margins, &self.stiffnesses].map(|b| &b[..]);
        let pull = &mut self.pull[..];
        each!(frame, simd, |at, column, soft| {
            let mu = get(simd, frame.weights, column) * frame.pressure.barrier;
            let wanted = mu / get(simd, y, at) - soft * mu / get(simd, q, at);
            put(pull, at, get(simd, stiffnesses, at) * (get(simd, values, at) + wanted));
        });
    }

    /// Completes the step, given `change`.
    #[inline(always)]
    pub fn follow<S: Simd>(&mut self, simd: S, frame: Frame) -> Approach {
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        let (mut primal, mut dual, mut slope) = (zero, zero, zero);
        let [[s, v], _, [ds, dv]] = &mut self.slacks;
        let all = [&*s, v, &self.multipliers, &self.margins, &self.stiffnesses, &self.change];
        let [s, v, y, q, stiffnesses, change] = all.map(|buffer| &buffer[..]);
        let (steps, pull) = ((&mut ds[..], &mut dv[..]), &mut self.pull[..]);
        each!(frame, simd, |at, column, soft| {
            let (s, v, y, q) =
                (get(simd, s, at), get(simd, v, at), get(simd, y, at), get(simd, q, at));
            let mu = get(simd, frame.weights, column) * frame.pressure.barrier;
            let (change, over_y, over_q) = (get(simd, change, at), one / y, soft / q);
            let dy = get(simd, stiffnesses, at).mul_add(change, get(simd, pull, at));
            let (ds, dv) = ((mu - s * dy) * over_y - s, (mu + v * dy) * over_q - v);
            let (room_rate, breach_rate) = (ds / s, dv / (v + (one - soft)));
            primal = primal.max(-room_rate.min(breach_rate));
            dual = dual.max(-dy * over_y);
            let price = get(simd, frame.worths, column) * frame.pressure.price;
            slope += price * dv - mu * (room_rate + breach_rate) - y * change;
            put(steps.0, at, ds);
            put(steps.1, at, dv);
            put(pull, at, dy);
        });
        Approach { rates: [largest(primal), largest(dual)], slope: slope.sum() }
    }

    /// Moves the trial slacks a `length` along their step, to limits of these values. Returns the
    /// sum of the residuals, and the barrier with the breaches' cost.
    #[inline(always)]
    pub fn attempt<S: Simd>(
        &mut self,
        simd: S,
        frame: Frame,
        values: &[f64],
        length: f64,
    ) -> [f64; 2] {
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        let (mut residual, mut cost) = (zero, zero);
        let [[s, v], [trial_s, trial_v], [ds, dv]] = &mut self.slacks;
        let [s, v, ds, dv] = [s, v, ds, dv].map(|buffer| &buffer[..]);
        let trial = (&mut trial_s[..], &mut trial_v[..]);
        each!(frame, simd, |at, column, soft| {
            let (g, v) = (get(simd, values, at), get(simd, v, at) + get(simd, dv, at) * length);
            // Room that the limit really has lowers both the residual and the barrier.
            let s = (get(simd, s, at) + get(simd, ds, at) * length).max(v - g);
            residual += (g - v + s).abs();
            let mu = get(simd, frame.weights, column) * frame.pressure.barrier;
            let price = get(simd, frame.worths, column) * frame.pressure.price;
            cost += price * v - mu * (s * (v + (one - soft))).ln();
            put(trial.0, at, s);
            put(trial.1, at, v);
        });
        [residual.sum(), cost.sum()]
    }

    /// Keeps the trial slacks, and moves the multipliers a `length` along their step.
    #[inline(always)]
    pub fn accept<S: Simd>(&mut self, simd: S, frame: Frame, length: f64) {
        self.slacks.swap(0, 1);
        let (y, q, pull) = (&mut self.multipliers[..], &mut self.margins[..], &self.pull[..]);
        each!(frame, simd, |at, column, soft| {
            // A multiplier that reaches the price stops there alone, and holds back no other.
            let dy = get(simd, pull, at) * length;
            let dy = soft.gt(dy.constant(0.0)).select(dy.min(get(simd, q, at) * NEARLY), dy);
            put(y, at, get(simd, y, at) + dy);
            put(q, at, get(simd, q, at) - soft * dy);
        });
    }
}
