//! Evaluates a policy by sweeps, as the series 2.6 of the last change in the values.
//!
//! Each term is small beside the values and no bound rests on it, so single precision is enough.
//! That halves the memory that a sweep reads, and puts eight states in a register.
//!
//! Where a [`Stencil`] makes sweeps cheap, a term is k sweeps from the last. The terms between are added at
//! the end, since the whole series is (1 + P + … + Pᵏ⁻¹) times that of Pᵏ.

use core_linalg::progress::{self, Cancelled};
use core_linalg::{parallel, simd};

use super::Operator;
use super::policy::PolicyMatrix;
use super::stencil::{Stencil, TINY};
use crate::model::{NO_PAIR, block_length};
use crate::ranks::Share;
use crate::span::Span;

const LANES: usize = 8;

/// The terms between two attempts to extrapolate.
const LEAP_INTERVAL: usize = 5;

/// The rates of shrinking at which to extrapolate. A quicker series ends soon anyway. A slower one
/// may come from a cycle that gains for ever, whose gain a huge correction would hide.
const LEAP_RATES: std::ops::Range<f64> = 0.3..1.0 - 1e-5;

/// How far a term may be from geometric, as a share of its decrease, for extrapolation to help.
const LEAP_MISFIT: f64 = 0.2;
type Group = [f32; LANES];

/// The share of the first term below which the sum's rounding hides further ones.
const RESOLUTION: f64 = 5e-7;

/// A sum below this may be made of [`TINY`] alone, and must not disturb a far smaller value.
const TRACE: f32 = 1e-12;

/// When to stop summing.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    /// The width that a further term may have.
    pub goal: f64,
    pub most_terms: usize,
    /// Whether the rest of the series may be extrapolated.
    pub leaps: bool,
}

/// The storage, which serves one policy after another.
#[derive(Default)]
pub(super) struct Series {
    copy: PolicyMatrix<f32, LANES>,
    stencil: Stencil,
    /// Whether a series has reached its limit of terms, so that building a stencil is worth its
    /// cost.
    is_long: bool,
    /// The last three terms.
    earliest: Vec<Group>,
    earlier: Vec<Group>,
    term: Vec<Group>,
    sum: Vec<Group>,
}

impl Series {
    /// Moves `values`, which are the image of `scratch` under `policy`, toward the policy's own.
    /// Returns the number of sweeps, and the constant by which a further one would move them.
    pub fn add(
        &mut self,
        operator: Operator,
        policy: &[u32],
        values: &mut [f64],
        scratch: &mut [f64],
        extent: Extent,
    ) -> Result<(usize, f64), Cancelled> {
        let Operator { model, discount, .. } = operator;
        // Where only differences matter, the constant part is removed, since it would use up the
        // precision.
        let centre = |span: Span| if operator.anchored { 0.0 } else { span.middle() };
        let first = operator.extent(Span::of_change(scratch, values));
        let (level, mut gain) = (centre(first), discount * centre(first));
        let scale = (first.high - level).max(level - first.low);
        if !scale.is_normal() {
            return Ok((0, gain));
        }
        let shrink = scale.recip();
        self.start(values.iter().zip(&*scratch).map(|(new, old)| (new - old - level) * shrink));
        let mut following = model.stepped().map(|stepped| stepped.following(policy));
        if let Some(following) = &following {
            std::mem::swap(&mut self.earlier, &mut self.term);
            following.inward(self.earlier.as_flattened(), self.term.as_flattened_mut());
            self.pad(values.len());
        }
        let has_rows = following.is_none() && !model.is_dense();
        // Ranks must fetch their ghosts between any two sweeps.
        let may_stride = has_rows && self.is_long && extent.leaps && !operator.share().is_split();
        let stride = may_stride.then(|| self.stencil.load(model, policy)).flatten();
        let copied = has_rows && stride.is_none() && self.copy.load(model, policy);
        let (per_sweep, discount) = (discount as f32, discount.powi(stride.unwrap_or(1) as i32));
        let start = stride.map(|_| self.term.clone());
        let goal = (extent.goal * shrink).max(RESOLUTION);
        // The widths of the last three terms, and the constants that were removed from the last
        // two.
        let (mut widths, mut shed) = ([0.0, 0.0, first.width() * shrink], [0.0; 2]);
        let (mut terms, mut middle) = (0, 0.0);
        while terms < extent.most_terms {
            progress::report("evaluating a policy", terms, None)?;
            terms += 1;
            std::mem::swap(&mut self.earliest, &mut self.earlier);
            std::mem::swap(&mut self.earlier, &mut self.term);
            shed = [shed[1], discount * middle];
            gain += scale * shed[1];
            let (held, shift) = (std::mem::take(&mut self.earlier), TINY - shed[1]);
            let earlier = operator.share().extended(held.as_flattened());
            let span = if let Some(stride) = stride {
                self.stencil.apply(
                    stride,
                    per_sweep,
                    false,
                    &earlier,
                    self.term.as_flattened_mut(),
                );
                self.add_expectations(policy.len(), 1.0, shift as f32)
            } else if copied {
                self.next_term(&earlier, discount as f32, shift as f32)
            } else if let Some(following) = &mut following {
                following.expect(&earlier, self.term.as_flattened_mut());
                self.add_expectations(policy.len(), discount as f32, shift as f32)
            } else {
                self.next_term_from_the_model(operator, policy, &earlier, shift, scratch)
            };
            self.earlier = held;
            let mut span = operator.extent(span);
            operator.share().check()?;
            widths = [widths[1], widths[2], span.width()];
            // The goal applies to the next term, whose width is predicted from the last rate.
            let is_done = widths[2] * (widths[2] / widths[1]).min(1.0) <= goal;
            if extent.leaps
                && !is_done
                && terms % LEAP_INTERVAL == 0
                && let Some(rest) = self.leap(operator.share(), widths[2] / widths[0], widths[2])
            {
                gain += scale * rest * (shed[0] + shed[1]);
                span = operator.extent(Span::of(self.term.as_flattened()));
                widths[2] = span.width();
            }
            middle = centre(span);
            if is_done {
                break;
            }
        }
        self.is_long |= terms == extent.most_terms;
        if let Some((stride, start)) = stride.zip(start) {
            let (sum, all) = (self.sum.as_flattened_mut(), self.earlier.as_flattened_mut());
            all.copy_from_slice(sum);
            simd::axpy(all, 1.0, start.as_flattened());
            self.stencil.apply(stride - 1, per_sweep, true, all, sum);
            simd::axpy(sum, -1.0, start.as_flattened());
        }
        if let Some(following) = &following {
            following.outward(self.sum.as_flattened(), self.term.as_flattened_mut());
            std::mem::swap(&mut self.sum, &mut self.term);
        }
        for ((value, &sum), &pair) in values.iter_mut().zip(self.sum.as_flattened()).zip(policy) {
            *value +=
                if pair == NO_PAIR || sum.abs() < TRACE { 0.0 } else { scale * f64::from(sum) };
        }
        Ok((terms, gain + scale * discount * middle))
    }

    fn start(&mut self, first: impl ExactSizeIterator<Item = f64>) {
        let (states, groups) = (first.len(), first.len().div_ceil(LANES));
        self.sum.clear();
        for vector in [&mut self.earliest, &mut self.earlier, &mut self.term, &mut self.sum] {
            vector.resize(groups, [0.0; LANES]);
        }
        let term = self.term.as_flattened_mut();
        term.iter_mut().zip(first).for_each(|(term, first)| *term = (first + TINY) as f32);
        self.pad(states);
    }

    /// Fills the term's spare lanes with its last entry.
    fn pad(&mut self, states: usize) {
        let term = self.term.as_flattened_mut();
        if let Some(&last) = term[..states].last() {
            term[states..].fill(last);
        }
    }

    /// Adds `discount` times the expectation of the earlier term, plus `shift`. Returns its range.
    fn next_term(&mut self, earlier: &[f32], discount: f32, shift: f32) -> Span {
        let copy = &self.copy;
        let work = copy.matrix.columns.len() + LANES * self.term.len();
        let length = block_length(self.term.len(), work / 2);
        let sweep = |(block, (term, sum)): (usize, (&mut [Group], &mut [Group]))| {
            simd::dispatch!(|_simd| {
                multiply(copy, block * length, earlier, term);
                accumulate(term, sum, discount, shift);
            });
            Span::of(term.as_flattened())
        };
        if length == self.term.len() {
            return sweep((0, (&mut self.term, &mut self.sum)));
        }
        let tasks = self.term.chunks_mut(length).zip(self.sum.chunks_mut(length)).enumerate();
        // The work is understated, since threads also pay for moving the terms between their
        // caches.
        parallel::map(tasks, 0.25 * work as f64, sweep).into_iter().fold(Span::EMPTY, Span::join)
    }

    /// As [`Series::next_term`], once the term holds the expectations.
    fn add_expectations(&mut self, states: usize, discount: f32, shift: f32) -> Span {
        self.pad(states);
        simd::dispatch!(|_simd| accumulate(&mut self.term, &mut self.sum, discount, shift));
        Span::of(self.term.as_flattened())
    }

    /// As [`Series::next_term`], for rows that are dense or too many to copy.
    fn next_term_from_the_model(
        &mut self,
        operator: Operator,
        policy: &[u32],
        earlier: &[f32],
        shift: f64,
        scratch: &mut [f64],
    ) -> Span {
        let earlier: Vec<f64> = earlier.iter().map(|&x| x.into()).collect();
        let finish = |_, expected| operator.discount * expected + shift;
        operator.expect_from(policy, None, &earlier[..operator.model.columns()], scratch, finish);
        let lanes = self.term.as_flattened_mut().iter_mut().zip(self.sum.as_flattened_mut());
        for (lane, (term, sum)) in lanes.enumerate() {
            *term = scratch[lane.min(policy.len() - 1)] as f32;
            *sum += *term;
        }
        Span::of(scratch)
    }

    /// Sums the rest of the series at once if the whole term shrinks by `rate` every two steps, as
    /// with rare termination or a cycle of two (Aitken's method). Returns the multiple of the last
    /// two terms that it added.
    fn leap(&mut self, share: &Share, rate: f64, width: f64) -> Option<f64> {
        let (term, earliest) = (self.term.as_flattened_mut(), self.earliest.as_flattened());
        let (mut misfit, mut span) = ([0.0; 256], Span::EMPTY);
        let allowed = LEAP_MISFIT * (1.0 - rate) * width;
        let fits = |(term, earliest): (&[f32], &[f32])| {
            for (misfit, (term, earliest)) in misfit.iter_mut().zip(term.iter().zip(earliest)) {
                *misfit = term - rate as f32 * earliest;
            }
            span = span.join(Span::of(&misfit[..term.len()]));
            span.width() < allowed
        };
        if !LEAP_RATES.contains(&rate) {
            return None;
        }
        let fits_here = term.chunks(256).zip(earliest.chunks(256)).all(fits);
        if !(share.span(span).width() < allowed && fits_here) {
            return None;
        }
        let rest = (rate / (1.0 - rate)) as f32;
        let terms = term.iter_mut().zip(self.earlier.as_flattened().iter().zip(earliest));
        for ((term, (earlier, earliest)), sum) in terms.zip(self.sum.as_flattened_mut()) {
            *sum += rest * (*term + earlier);
            *term += rest * (*term - earliest);
        }
        Some(rest.into())
    }
}

/// Turns expectations into the next term, and adds that to the sum.
#[inline(always)]
fn accumulate(term: &mut [Group], sum: &mut [Group], discount: f32, shift: f32) {
    for (term, sum) in term.as_flattened_mut().iter_mut().zip(sum.as_flattened_mut()) {
        *term = discount * *term + shift;
        *sum += *term;
    }
}

/// Sets `product` to the groups of rows from `first` on, times `x`.
#[inline(always)]
fn multiply(copy: &PolicyMatrix<f32, LANES>, first: usize, x: &[f32], product: &mut [Group]) {
    let (columns, weights) = (copy.matrix.columns.as_chunks().0, copy.matrix.weights.as_chunks().0);
    if let Some(width) = copy.width {
        let columns = columns[first * width..].chunks_exact(width);
        let rows = columns.zip(weights[first * width..].chunks_exact(width));
        for (product, (columns, weights)) in product.iter_mut().zip(rows) {
            *product = dot(columns, weights, x);
        }
    } else {
        for (product, ends) in product.iter_mut().zip(copy.matrix.offsets[first..].windows(2)) {
            let extent = ends[0] as usize / LANES..ends[1] as usize / LANES;
            *product = dot(&columns[extent.clone()], &weights[extent], x);
        }
    }
}

#[inline(always)]
fn dot(columns: &[[u32; LANES]], weights: &[Group], x: &[f32]) -> Group {
    let mut total = [0.0; LANES];
    for (columns, weights) in columns.iter().zip(weights) {
        let gathered: Group = std::array::from_fn(|lane| x[columns[lane] as usize]);
        for lane in 0..LANES {
            total[lane] += weights[lane] * gathered[lane];
        }
    }
    total
}
