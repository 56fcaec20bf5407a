//! Removes the variables that a stage's own equations determine, a register of stages at a time.
//!
//! With `r` the states and controls, the linearised equations give the others as `dw = t + T dr`.
//! Their matrix is a collocation's, whose diagonal is strong, so it is factored without pivoting:
//! all stages then take the same path, and units do not matter.

use core_linalg::simd::{self, Aligned, Lanes, Simd};

use super::sparse::{PAD, Pattern, Sparse, add_scaled, clear, get, inner, lanes, put};
use super::stage::Stage;

#[derive(Debug, Default)]
pub struct Condensed {
    /// The numbers of states, of explicit and of implicit variables, and the stride.
    sizes: [usize; 4],
    /// For each register of stages, the rows of `[LU T]`, with the pivots inverted.
    factors: Aligned,
    /// For each row, the end of its entries in `U`.
    ends: Vec<usize>,
    places: [Pattern; 2],
    transition: Aligned,
    hessian: Aligned,
    pub gradient: Aligned,
    pub defect: Aligned,
    scratch: Aligned,
}

/// The transition, the equations and the Hessian.
pub type Matrices<'a> = [Sparse<'a>; 3];

impl Condensed {
    pub fn resize(&mut self, stage: &Stage, stride: usize) {
        let (n, r, w) = (stage.next, stage.explicit(), stage.implicit());
        self.sizes = [n, r, w, stride];
        let [transition, hessian] = &mut self.places;
        let (rows, columns) = (n as u32, r as u32);
        transition.0.clear();
        transition.0.extend((0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))));
        hessian.0.clear();
        hessian.0.extend((0..columns).map(|i| (i, i)));
        hessian.0.extend((0..columns).flat_map(|i| (0..i).map(move |j| (i, j))));
        self.factors.resize(stride * w * (w + r));
        self.ends.resize(w, 0);
        self.transition.resize(transition.0.len() * stride);
        self.hessian.resize(hessian.0.len() * stride);
        self.gradient.resize((r + w) * stride);
        self.defect.resize(n * stride);
        clear(&mut self.scratch, (r + w + n) * r * PAD);
    }

    /// The transition and the Hessian in the explicit variables alone.
    pub fn matrices(&self) -> [Sparse<'_>; 2] {
        [(0, &self.transition), (1, &self.hessian)].map(|(which, values)| Sparse {
            places: &self.places[which].0,
            values,
            stride: self.sizes[3],
        })
    }

    pub fn factor(&mut self, matrices: Matrices) {
        simd::dispatch!(|simd| for first in (0..self.sizes[3]).step_by(lanes(simd)) {
            self.eliminate(simd, matrices[1], first);
            self.substitute(simd, matrices, first);
        });
    }

    #[inline(always)]
    fn eliminate<S: Simd>(&mut self, simd: S, equations: Sparse, first: usize) {
        let ([_, r, w, _], l, zero) = (self.sizes, lanes(simd), Lanes::splat(simd, 0.0));
        let (row, ends) = ((w + r) * l, &mut self.ends);
        let a = &mut self.factors[first * w * (w + r)..][..w * row];
        a.fill(0.0);
        ends.iter_mut().enumerate().for_each(|(i, end)| *end = i + 1);
        for (i, j, values) in equations.entries() {
            if j < r {
                put(a, i * row + (w + j) * l, -get(simd, values, first));
            } else {
                put(a, i * row + (j - r) * l, get(simd, values, first));
                ends[i] = ends[i].max(j - r + 1);
            }
        }
        for p in 0..w {
            let (own, below) = a[p * row..].split_at_mut(row);
            let (inverse, band) =
                (zero.constant(1.0) / get(simd, own, p * l), (p + 1) * l..ends[p] * l);
            put(own, p * l, inverse);
            for (i, other) in (p + 1..).zip(below.chunks_exact_mut(row)) {
                let factor = get(simd, other, p * l) * inverse;
                if factor.abs().gt(zero).any() {
                    put(other, p * l, factor);
                    add_scaled(simd, &mut other[band.clone()], -factor, &own[band.clone()]);
                    add_scaled(simd, &mut other[w * l..], -factor, &own[w * l..]);
                    ends[i] = ends[i].max(ends[p]);
                }
            }
        }
        for p in (0..w).rev() {
            let (own, below) = a[p * row..].split_at_mut(row);
            let (upper, own) = own.split_at_mut(w * l);
            for (j, other) in (p + 1..ends[p]).zip(below.chunks_exact(row)) {
                let factor = get(simd, upper, j * l);
                if factor.abs().gt(zero).any() {
                    add_scaled(simd, own, -factor, &other[w * l..]);
                }
            }
            for at in (0..r * l).step_by(l) {
                put(own, at, get(simd, own, at) * get(simd, upper, p * l));
            }
        }
    }

    /// Puts `T` into the transition and the Hessian.
    #[inline(always)]
    fn substitute<S: Simd>(&mut self, simd: S, [transition, _, hessian]: Matrices, first: usize) {
        let ([n, r, w, stride], l) = (self.sizes, lanes(simd));
        let a = &self.factors[first * w * (w + r)..][..w * (w + r) * l];
        let sensitivity = |i: usize| &a[(i * (w + r) + w) * l..][..r * l];
        // The rows of H [I; T], and then of the transition's product with it.
        let rows = &mut self.scratch[..(r + w + n) * r * l];
        rows.fill(0.0);
        for (matrix, offset) in [(hessian, 0), (transition, r + w)] {
            for (i, j, values) in matrix.entries() {
                let (value, is_mirrored) = (get(simd, values, first), offset == 0 && i != j);
                for &(i, j) in &[(i, j), (j, i)][..1 + usize::from(is_mirrored)] {
                    let row = &mut rows[(offset + i) * r * l..][..r * l];
                    match j.checked_sub(r) {
                        Some(j) => add_scaled(simd, row, value, sensitivity(j)),
                        None => put(row, j * l, get(simd, row, j * l) + value),
                    }
                }
            }
        }
        let (explicit, rest) = rows.split_at_mut(r * r * l);
        for (p, implicit) in rest.chunks_exact(r * l).take(w).enumerate() {
            for (i, row) in explicit.chunks_exact_mut(r * l).enumerate() {
                add_scaled(
                    simd,
                    &mut row[..(i + 1) * l],
                    get(simd, sensitivity(p), i * l),
                    implicit,
                );
            }
        }
        for (entry, &(i, j)) in self.places[1].0.iter().enumerate() {
            let value = get(simd, explicit, (i as usize * r + j as usize) * l);
            put(&mut self.hessian, entry * stride + first, value);
        }
        for entry in 0..n * r {
            put(&mut self.transition, entry * stride + first, get(simd, rest, (w * r + entry) * l));
        }
    }

    /// Condenses the right side. `residuals` are the defects and then the equations' values, and
    /// `step` is left as `(0, t)`.
    pub fn reduce(
        &mut self,
        matrices: Matrices,
        gradient: &[f64],
        residuals: &[f64],
        step: &mut [f64],
    ) {
        let [n, r, w, stride] = self.sizes;
        step[..r * stride].fill(0.0);
        simd::dispatch!(|simd| {
            let (l, t) = (lanes(simd), &mut self.scratch[..]);
            for first in (0..stride).step_by(l) {
                let a = &self.factors[first * w * (w + r)..][..w * (w + r) * l];
                for (i, row) in a.chunks_exact((w + r) * l).enumerate() {
                    let own = get(simd, residuals, (n + i) * stride + first);
                    put(t, i * l, -own - inner(simd, &row[..i * l], t));
                }
                for (i, row) in a.chunks_exact((w + r) * l).enumerate().rev() {
                    let later = inner(simd, &row[(i + 1) * l..w * l], &t[(i + 1) * l..]);
                    let value = (get(simd, t, i * l) - later) * get(simd, row, i * l);
                    put(t, i * l, value);
                    put(step, (r + i) * stride + first, value);
                }
            }
            self.gradient.copy_from_slice(gradient);
            matrices[2].add_symmetric_product(simd, step, &mut self.gradient);
            self.defect.copy_from_slice(&residuals[..n * stride]);
            matrices[0].add_product(simd, false, step, &mut self.defect);
            for first in (0..stride).step_by(l) {
                let a = &self.factors[first * w * (w + r)..][..w * (w + r) * l];
                gather(simd, &self.gradient[first..], stride, &mut t[..(r + w) * l]);
                let (explicit, implicit) = t.split_at_mut(r * l);
                for (i, row) in a.chunks_exact((w + r) * l).enumerate() {
                    add_scaled(simd, explicit, get(simd, implicit, i * l), &row[w * l..]);
                }
                for j in 0..r {
                    put(&mut self.gradient, j * stride + first, get(simd, explicit, j * l));
                }
            }
        });
    }

    /// Completes a step in the explicit variables and the costates.
    pub fn expand(
        &mut self,
        matrices: Matrices,
        gradient: &[f64],
        step: &mut [f64],
        dual_step: &mut [f64],
    ) {
        let [n, r, w, stride] = self.sizes;
        simd::dispatch!(|simd| {
            let (l, t) = (lanes(simd), &mut self.scratch[..]);
            for first in (0..stride).step_by(l) {
                let a = &self.factors[first * w * (w + r)..][..w * (w + r) * l];
                gather(simd, &step[first..], stride, &mut t[..r * l]);
                for (i, row) in a.chunks_exact((w + r) * l).enumerate() {
                    let at = (r + i) * stride + first;
                    put(step, at, get(simd, step, at) + inner(simd, &row[w * l..], t));
                }
            }
            self.gradient.copy_from_slice(gradient);
            matrices[2].add_symmetric_product(simd, step, &mut self.gradient);
            matrices[0].add_product(simd, true, dual_step, &mut self.gradient);
            for first in (0..stride).step_by(l) {
                let a = &self.factors[first * w * (w + r)..][..w * (w + r) * l];
                gather(simd, &self.gradient[r * stride + first..], stride, &mut t[..w * l]);
                for (i, row) in a.chunks_exact((w + r) * l).enumerate() {
                    let value = get(simd, t, i * l) * get(simd, row, i * l);
                    put(t, i * l, value);
                    add_scaled(simd, &mut t[(i + 1) * l..], -value, &row[(i + 1) * l..w * l]);
                }
                for (i, row) in a.chunks_exact((w + r) * l).enumerate().rev() {
                    let value = -get(simd, t, i * l);
                    put(dual_step, (n + i) * stride + first, value);
                    add_scaled(simd, t, value, &row[..i * l]);
                }
            }
        });
    }
}

/// Fills `to` with registers that lie a stride apart.
#[inline(always)]
fn gather<S: Simd>(simd: S, from: &[f64], stride: usize, to: &mut [f64]) {
    for (i, to) in to.chunks_exact_mut(lanes(simd)).enumerate() {
        get(simd, from, i * stride).store(to);
    }
}
