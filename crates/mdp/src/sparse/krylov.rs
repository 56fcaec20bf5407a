//! BiCGSTAB on an incomplete factorisation that changes only the diagonal.
//!
//! With A = Δ − L − U, the preconditioner is (D − L)D⁻¹(D − U). It is exact when the states are in
//! the order of the flow, and by Eisenstat's trick it costs no product with A.

use std::convert::Infallible;

use core_linalg::krylov::{Bicgstab, Step};
use core_linalg::simd;
use core_linalg::simd::prefetch;

use super::coupling::Coupling;
use super::{AHEAD, System, ranks};
use crate::ranks::Share;
use crate::span::Span;

/// The share of the dropped fill that is added to the diagonal, as in modified ILU. It makes the
/// preconditioner accurate on smooth errors.
const COMPENSATION: f64 = 0.95;

/// The mean row length above which a row is summed in a register before it is stored.
const LONG_ROW: usize = 12;

/// A row, a column and a weight. A flat list has no branch to mispredict at the end of each row.
type Entry = (u32, u32, f64);

/// Adds each entry's weight times `x[column]` to `x[row]`, in turn.
#[inline(always)]
fn substitute<'e>(entries: impl Iterator<Item = &'e Entry>, long_rows: bool, x: &mut [f64]) {
    if !long_rows {
        return entries.for_each(|&(i, j, weight)| x[i as usize] += weight * x[j as usize]);
    }
    let (mut row, mut sum) = (0, 0.0);
    for &(i, j, weight) in entries {
        if i as usize != row {
            x[row] += sum;
            (row, sum) = (i as usize, 0.0);
        }
        sum += weight * x[j as usize];
    }
    x[row] += sum;
}

/// The preconditioned operator, with states in a given order and rows divided by D.
#[derive(Default)]
struct Split {
    /// L from the front, and U from the back, so that each is in the order of its substitution.
    entries: Vec<Entry>,
    lower_end: usize,
    upper_start: usize,
    long_rows: bool,
    pivots: Vec<f64>,
    /// Δ/D − 2.
    excess: Vec<f64>,
    /// A rank-one term that moves the near-zero eigenvalue of constant vectors away from zero. It
    /// is used when the solution is needed only up to a constant.
    lift: Option<Vec<f64>>,
    coupling: Coupling,
}

impl Split {
    /// `scratch` must hold three numbers for each state.
    fn factor(&mut self, system: &System, order: &[u32], scratch: &mut [f64]) {
        let size = system.matrix.columns.len() - self.coupling.load(system.matrix, order);
        let (ranks, states) = (ranks(order), order.len());
        let Self { entries, pivots, excess, .. } = self;
        entries.resize(size + 2, (0, 0, 0.0));
        pivots.resize(states, 0.0);
        excess.resize(states, 0.0);
        let compensation = if system.transposed { 0.0 } else { COMPENSATION };
        // For each finished row: the sum of its part of U, and that sum's last term with its column.
        let finished = &mut scratch.as_chunks_mut::<3>().0[..states];
        finished.fill([0.0; 3]);
        let (mut front, mut back) = (0, size + 1);
        for (i, &state) in (0..).zip(order) {
            if let Some(&later) = order.get(i as usize + AHEAD) {
                let start = system.matrix.offsets[later as usize] as usize;
                prefetch(&system.matrix.columns, start);
                prefetch(&system.matrix.weights, start);
            }
            let (mut stay, mut returned, mut sum, mut last) = (0.0, 0.0, 0.0, (0, 0));
            for (next, p) in system.matrix.row(state as usize) {
                // A ghost has no place in the order.
                let Some(&k) = ranks.get(next) else { continue };
                let [total, term, column] = finished[k as usize];
                returned += p
                    * (compensation * total
                        + (1.0 - compensation) * only_if(column == f64::from(i), term));
                stay += only_if(k == i, p);
                sum += only_if(k > i, p);
                last = std::hint::select_unpredictable(k > i, (p.to_bits(), k), last);
            }
            let diagonal = 1.0 - system.discount * stay;
            let pivot = (diagonal - system.discount * returned).max(1.0 - system.discount);
            let scale = system.discount / pivot;
            for (next, p) in system.matrix.row(state as usize) {
                let Some(&k) = ranks.get(next) else { continue };
                let entry = (i, k, scale * p);
                (entries[front], entries[back]) = (entry, entry);
                front += usize::from(entry.1 < i);
                back -= usize::from(entry.1 > i);
            }
            finished[i as usize] = [scale * sum, scale * f64::from_bits(last.0), last.1.into()];
            (pivots[i as usize], excess[i as usize]) = (pivot, diagonal / pivot - 2.0);
        }
        (self.lower_end, self.upper_start, self.long_rows) =
            (front, back + 1, size > LONG_ROW * states);
        self.coupling.scale(|place| system.discount / self.pivots[place]);
        let mut lift = self.lift.take().unwrap_or_default();
        if system.up_to_a_constant {
            let ones = &mut scratch[..states];
            ones.fill(1.0);
            self.precondition(ones);
            (*ones).clone_into(&mut lift);
            self.backward(ones);
            let share = &self.coupling.share;
            let (sum, states) = (share.sum(ones.iter().sum()), share.total().unwrap_or(states));
            let weight = sum.recip() - (1.0 - system.discount) / states as f64;
            lift.iter_mut().for_each(|value| *value *= weight);
            self.lift = Some(lift);
        }
    }

    fn forward(&self, x: &mut [f64]) {
        substitute(self.entries[..self.lower_end].iter(), self.long_rows, x);
    }

    /// Turns a preconditioned unknown into the true one.
    fn backward(&self, x: &mut [f64]) {
        substitute(self.entries[self.upper_start..].iter(), self.long_rows, x);
    }

    /// Turns a residual into the preconditioned one.
    fn precondition(&self, x: &mut [f64]) {
        x.iter_mut().zip(&self.pivots).for_each(|(x, pivot)| *x /= pivot);
        self.forward(x);
    }

    /// Sets `image` to the operator times `y`.
    fn apply(&self, y: &[f64], scratch: &mut [f64], image: &mut [f64]) {
        scratch.copy_from_slice(y);
        self.backward(scratch);
        let terms = y.iter().zip(self.excess.iter().zip(&*scratch));
        image.iter_mut().zip(terms).for_each(|(image, (y, (excess, x)))| *image = y + excess * x);
        self.coupling.subtract(scratch, image);
        self.forward(image);
        simd::axpy(image, 1.0, scratch);
        if let Some(lift) = &self.lift {
            let (lanes, rest) = scratch.as_chunks::<8>();
            let sums =
                lanes.iter().fold([0.0; 8], |sums, x| std::array::from_fn(|k| sums[k] + x[k]));
            simd::axpy(image, self.coupling.share.sum(sums.iter().chain(rest).sum()), lift);
        }
    }

    /// The width of the true residual.
    fn width(&self, residual: &[f64], scratch: &mut [f64]) -> f64 {
        scratch.copy_from_slice(residual);
        for &(i, j, weight) in &self.entries[..self.lower_end] {
            scratch[i as usize] -= weight * residual[j as usize];
        }
        scratch.iter_mut().zip(&self.pivots).for_each(|(x, pivot)| *x *= pivot);
        self.coupling.share.span(Span::of(scratch)).width()
    }
}

/// `value` or zero, without a branch.
#[inline(always)]
fn only_if(condition: bool, value: f64) -> f64 {
    value * [0.0, 1.0][usize::from(condition)]
}

/// An iteration that can be paused and resumed. Its storage serves one system after another.
#[derive(Default)]
pub(super) struct Krylov {
    split: Split,
    method: Bicgstab,
    /// Three numbers for each state.
    scratch: Vec<f64>,
    /// The residual's squared norm, and its true width, when that was last measured.
    measured: (f64, f64),
}

impl Krylov {
    /// Starts on the right-hand side `rhs / scale`.
    pub fn start(
        &mut self,
        system: &System,
        share: &Share,
        order: &[u32],
        rhs: &[f64],
        scale: f64,
    ) {
        self.split.coupling.share = share.clone();
        self.scratch.resize(3 * rhs.len(), 0.0);
        self.split.factor(system, order, &mut self.scratch);
        self.method.start(rhs.len(), |r| {
            r.iter_mut().zip(order).for_each(|(r, &state)| *r = rhs[state as usize] / scale);
            self.split.precondition(r);
            self.measured = (share.sum(simd::dot(r, r)), share.span(Span::of(rhs)).width() / scale);
        });
    }

    /// One iteration, which is done when the residual is within `width`.
    pub fn step(&mut self, width: f64) -> Step {
        let Self { split, method, scratch, measured } = self;
        let (first, rest) = scratch.split_at_mut(split.pivots.len());
        let apply = |y: &[f64], image: &mut [f64]| {
            split.apply(y, first, image);
            Ok::<_, Infallible>(())
        };
        let sum = |part| split.coupling.share.sum(part);
        let Ok(step) = method.step(apply, sum, |r| {
            let norm = sum(simd::dot(r, r));
            // Measuring the true residual costs half a product, so wait until its estimate is near
            // the goal.
            if measured.1 * (norm / measured.0).sqrt() > 4.0 * width {
                return false;
            }
            *measured = (norm, split.width(r, &mut rest[..r.len()]));
            measured.1 <= width
        });
        step
    }

    /// Writes the solution so far.
    pub fn finish(&mut self, order: &[u32], x: &mut [f64]) {
        let y = &mut self.scratch[..order.len()];
        y.copy_from_slice(self.method.iterate());
        self.split.backward(y);
        order.iter().zip(y).for_each(|(&state, y)| x[state as usize] = *y);
    }
}
