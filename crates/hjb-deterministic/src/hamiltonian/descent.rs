//! Two searches for the minimum of a function within bounds, each traced as one step of a loop.
//!
//! Tracing lets them run in SIMD lanes, and exported C is generated from the same trace: only the
//! loop is written in both languages. A search's state begins with the point to evaluate next, the
//! best point so far, and its status.

use core_linalg::trace::{Expr, Function, TraceError, dot, norm};

/// The status of a search that goes on, that has ended, and that has stuck at a kink.
pub(super) const RUNNING: f64 = 0.0;
const FINISHED: f64 = 1.0;
pub(super) const STALLED: f64 = 2.0;

/// Enough of Newton's steps for a power of a control to pass [`RUNAWAY`].
const NEWTON_ROUNDS: f64 = 400.0;
/// Newton's method ends at a step below this share of the control. The error is then about its
/// square.
const TOLERANCE: f64 = 1e-8;
/// A step above this share that fails at every length shows a kink, not rounding.
const KINK: f64 = 1e-5;
/// A control of this many times its scale shows that there is no minimum.
const RUNAWAY: f64 = 1e14;
/// The first ellipsoid reaches this many times the size of each control.
const REACH: f64 = 1e3;
/// The bound on the excess, as a share of the function's size, that ends the ellipsoid method.
const EXCESS: f64 = 1e-12;
/// Stands for an infinite derivative. Its square is finite.
const HUGE: f64 = 1e150;
/// A trial is accepted if its value is no higher, within this relative rounding.
const ROUNDING: f64 = 1e-15;
/// The factor on the step's length after a trial is refused.
const CUT: f64 = 0.25;
/// Steps are relative to the control's magnitude plus this share of its scale.
const LEAST_SIZE: f64 = 1e-6;
/// A control may be held at a bound once it is within this share of its scale.
const NEAR_BOUND: f64 = 1e-3;
/// No step is more than this many times the control's magnitude plus its scale.
const LONGEST_STEP: f64 = 4.0;

/// The low bound, the high bound and the typical size of each control.
#[derive(Clone, Copy)]
pub(super) struct Ranges<'a>(pub &'a [f64], pub &'a [f64], pub &'a [f64]);

#[derive(Clone, Debug)]
pub(super) struct Search {
    /// From a point to the first state.
    pub begin: Function,
    /// From a state, and the value, gradient and second derivative at its point, to the next state.
    pub advance: Function,
}

fn each(m: usize, entry: impl FnMut(usize) -> Expr) -> Vec<Expr> {
    (0..m).map(entry).collect()
}

fn any(m: usize, holds: impl FnMut(usize) -> Expr) -> Expr {
    (0..m).map(holds).sum::<Expr>().gt(0.0)
}

fn choose(condition: Expr, then: &[Expr], otherwise: &[Expr]) -> Vec<Expr> {
    each(then.len(), |j| condition.select(then[j], otherwise[j]))
}

/// The derivative with infinities clamped, and NaN as zero.
fn made_finite(derivative: Expr) -> Expr {
    derivative.abs().le(f64::INFINITY).select(derivative.clamp(-HUGE, HUGE), 0.0)
}

impl Search {
    /// `rest` gives the first values of the state's entries after the status. `step` gives the next
    /// state from the state, the value and the derivatives.
    fn new(
        m: usize,
        rest: impl FnOnce(&[Expr]) -> Vec<Expr>,
        step: impl FnOnce(&[Expr], Expr, &[Expr]) -> Vec<Expr>,
    ) -> Result<Self, TraceError> {
        let begin = Function::trace([m], |[a]| [a, a, &[RUNNING.into()], &rest(a)].concat())?;
        let advance = Function::trace([begin.outputs(), 1 + m + m * m], |[state, expansion]| {
            let derivatives: Vec<Expr> = expansion[1..].iter().copied().map(made_finite).collect();
            choose(state[2 * m].gt(RUNNING), state, &step(state, expansion[0], &derivatives))
        })?;
        Ok(Self { begin, advance })
    }

    /// Projected Newton with backtracking. Its answer is NaN if the function falls without end.
    pub fn newton(ranges @ Ranges(low, high, scales): Ranges) -> Result<Self, TraceError> {
        let m = low.len();
        let rest = [vec![f64::INFINITY, 1.0, 0.0], vec![0.0; m]].concat();
        let step = |state: &[Expr], value: Expr, derivatives: &[Expr]| {
            let [least, length, round] = [1, 2, 3].map(|k| state[2 * m + k]);
            let is_better = value.le(least + ROUNDING * least.abs());
            let least = is_better.select(value, least);
            let length = is_better.select((2.0 * length).min(1.0), CUT * length);
            let a = choose(is_better, &state[..m], &state[m..2 * m]);
            let step = choose(is_better, &direction(ranges, &a, derivatives), &state[2 * m + 4..]);
            let moved = |share: Expr| each(m, |j| (a[j] + share * step[j]).clamp(low[j], high[j]));
            let exceeds = |to: &[Expr], share: f64| {
                any(m, |j| (to[j] - a[j]).abs().gt(share * (a[j].abs() + LEAST_SIZE * scales[j])))
            };
            let trial = moved(length);
            let (moves, is_full) = (exceeds(&trial, TOLERANCE), length.ge(1.0));
            let is_last = round.ge(NEWTON_ROUNDS);
            // Full steps up to the last round mean that the infimum is not attained.
            let runs_away = any(m, |j| trial[j].abs().gt(RUNAWAY * scales[j]))
                + (1.0 - least.abs().lt(f64::INFINITY))
                + is_last * is_full * moves;
            let is_stuck = f64::from(m > 1) * exceeds(&moved(1.0.into()), KINK);
            let status =
                (moves * (1.0 - is_last)).select(RUNNING, is_stuck.select(STALLED, FINISHED));
            let a = choose(is_full * (1.0 - moves), &trial, &a);
            let a = each(m, |j| runs_away.select(f64::NAN, a[j]));
            let status = runs_away.select(FINISHED, status);
            [trial, a, vec![status, least, length, round + 1.0], step].concat()
        };
        Self::new(m, |_| rest.into_iter().map(Expr::from).collect(), step)
    }

    /// The ellipsoid method with deep cuts (Bland, Goldfarb and Todd, "The ellipsoid method: a
    /// survey"). It is slow, but converges for any convex function of two or more controls.
    pub fn ellipsoid(Ranges(low, high, scales): Ranges) -> Result<Self, TraceError> {
        let (m, n) = (low.len(), low.len() as f64);
        let rest = |a: &[Expr]| {
            let radius =
                |j: usize| n.sqrt() * (REACH * (a[j].abs() + scales[j])).min(high[j] - low[j]);
            let shape = each(m * m, |k| if k / m == k % m { radius(k / m) } else { 0.0.into() });
            [vec![f64::INFINITY.into(), 0.0.into()], shape].concat()
        };
        let step = |state: &[Expr], value: Expr, derivatives: &[Expr]| {
            let (center, best) = (&state[..m], &state[m..2 * m]);
            let (least, round, shape) = (state[2 * m + 1], state[2 * m + 2], &state[2 * m + 3..]);
            let beyond =
                each(m, |j| (center[j] - center[j].clamp(low[j], high[j])) / scales[j].powi(2));
            let is_outside = any(m, |j| beyond[j].abs());
            let is_sound = (1.0 - is_outside) * value.abs().lt(f64::INFINITY);
            // Where the function is not defined, cut towards a point at which it is.
            let away = each(m, |j| (center[j] - best[j]) / scales[j].powi(2));
            let cut = choose(is_sound, &derivatives[..m], &choose(is_outside, &beyond, &away));
            let is_better = is_sound * value.lt(least);
            let (best, least) = (choose(is_better, center, best), is_better.select(value, least));

            let normal = each(m, |j| (0..m).map(|i| shape[i * m + j] * cut[i]).sum());
            let excess = norm(&normal);
            let normal = each(m, |j| normal[j] / excess);
            let depth = is_sound.select(((value - least) / excess).min(0.5), 0.0);
            let shift = each(m, |i| dot(&shape[i * m..][..m], &normal));
            let along = n * (1.0 - depth) / (n + 1.0);
            let across = n * ((1.0 - depth * depth) / (n * n - 1.0)).sqrt();
            let shape = each(m * m, |k| {
                across * shape[k] + (along - across) * shift[k / m] * normal[k % m]
            });
            let center = each(m, |j| center[j] - (1.0 + n * depth) / (n + 1.0) * shift[j]);

            let size: Expr = (0..m).map(|j| cut[j].abs() * (best[j].abs() + scales[j])).sum();
            let goes_on = excess.gt(is_sound.select(EXCESS * (size + least.abs()), 0.0))
                * round.lt(-3.0 * n * (n + 1.0) * EXCESS.ln());
            [center, best, vec![goes_on.select(RUNNING, FINISHED), least, round + 1.0], shape]
                .concat()
        };
        Self::new(m, rest, step)
    }
}

/// A descent direction at `a`, from the gradient and the rows of the second derivative.
///
/// A control that is about to meet its bound is uncoupled from the rest (Bertsekas). The pivots are
/// made positive, and large enough to keep to [`LONGEST_STEP`].
fn direction(Ranges(low, high, scales): Ranges, a: &[Expr], derivatives: &[Expr]) -> Vec<Expr> {
    let m = a.len();
    let (slope, curvature) = derivatives.split_at(m);
    let is_free = each(m, |j| {
        if low[j].is_infinite() && high[j].is_infinite() {
            return 1.0.into();
        }
        let room = slope[j].gt(0.0).select(a[j] - low[j], high[j] - a[j]);
        1.0 - room.le(NEAR_BOUND * scales[j]) * (room * curvature[j * m + j]).le(slope[j].abs())
    });
    // L D Lᵀ, with D on the diagonal, and the forward substitution as it goes.
    let (mut factor, mut step) = (curvature.to_vec(), each(m, |j| -slope[j]));
    for i in 0..m {
        let mut scaled = Vec::new();
        for j in 0..i {
            let entry = is_free[i] * is_free[j] * factor[i * m + j];
            scaled.push(entry - dot(&scaled, &factor[j * m..][..j]));
            factor[i * m + j] = scaled[j] / factor[j * m + j];
        }
        step[i] = step[i] - dot(&factor[i * m..][..i], &step[..i]);
        let pivot = factor[i * m + i] - dot(&scaled, &factor[i * m..][..i]);
        let least = step[i].abs() / (LONGEST_STEP * (a[i].abs() + scales[i]));
        factor[i * m + i] = pivot.abs().max(least).max(HUGE.recip());
    }
    for i in (0..m).rev() {
        let later: Expr = (i + 1..m).map(|j| factor[j * m + i] * step[j]).sum();
        step[i] = step[i] / factor[i * m + i] - later;
    }
    step
}
