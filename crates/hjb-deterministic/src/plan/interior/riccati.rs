//! Newton's step by a Riccati recursion, in time proportional to the number of stages.
//!
//! Each stage's matrices are dense, by rows of whole registers. Controls are eliminated from the
//! last to the first, which reads only lower triangles. Every pivot is positive exactly when the
//! Hessian is positive definite along the linearised dynamics, which is the test of a minimum.

use core_linalg::simd::{self, Aligned, Lanes, Simd};

use super::dense::{ROWS, combine, product};
use super::sparse::{PAD, Sparse, add_scaled, clear, get, inner, put};

/// The quadratic model of a run of like stages.
#[derive(Clone, Copy)]
pub struct Quadratic<'a> {
    pub count: usize,
    /// The number of states and controls.
    pub size: usize,
    pub transition: Sparse<'a>,
    /// The lower triangle, with the diagonal first.
    pub hessian: Sparse<'a>,
    /// The damping of variable `i` at stage `k` is proportional to `metric[i] · weights[k]`.
    pub metric: &'a [f64],
    pub weights: &'a [f64],
}

/// The right side of Newton's equations for a run, and the buffers that receive its step.
pub struct Side<'a> {
    pub stride: usize,
    pub gradient: &'a [f64],
    pub defect: &'a [f64],
    pub step: &'a mut [f64],
    pub dual_step: &'a mut [f64],
}

#[derive(Debug, Default)]
pub struct Riccati {
    states: usize,
    /// The states that are given at the first stage. Any others are chosen there, like controls.
    given: usize,
    /// The stages before the last.
    count: usize,
    /// The number of states and controls, before the last stage and at it.
    sizes: [usize; 2],
    width: usize,
    transitions: Aligned,
    /// The cost to go's curvature at each stage.
    curvatures: Aligned,
    /// For each stage and each variable from `given` on, its row over its pivot.
    eliminations: Aligned,
    inverse_pivots: Vec<f64>,
    /// For each stage, the cost to go's slope, and then each control's feedforward term.
    slopes: Aligned,
    scratch: Aligned,
}

impl Riccati {
    pub fn resize(&mut self, [states, given]: [usize; 2], count: usize, sizes: [usize; 2]) {
        let width = sizes[0].max(sizes[1]).next_multiple_of(PAD);
        (self.states, self.given, self.count) = (states, given, count);
        (self.sizes, self.width) = (sizes, width);
        let chosen = (count + 1) * self.chosen();
        clear(&mut self.transitions, count * states * width);
        self.curvatures.resize((count + 1) * states.next_multiple_of(ROWS) * width);
        self.eliminations.resize(chosen * width);
        self.inverse_pivots.resize(chosen, 0.0);
        self.slopes.resize((count + 1) * width);
        self.scratch.resize(4 * width * width);
    }

    #[inline(always)]
    fn chosen(&self) -> usize {
        self.sizes[0].max(self.sizes[1]) - self.given
    }

    /// Takes the dynamics' derivatives, which serve any number of factorisations.
    pub fn load(&mut self, transition: Sparse) {
        let (width, each) = (self.width, self.states * self.width);
        for (first, stages) in (0..).step_by(PAD).zip(self.transitions.chunks_mut(PAD * each)) {
            for (i, j, values) in transition.entries() {
                for (stage, &value) in stages.chunks_exact_mut(each).zip(&values[first..]) {
                    stage[i * width + j] = value;
                }
            }
        }
    }

    /// Factors the model with this damping. Returns `false` if a pivot is not positive.
    pub fn factor(&mut self, runs: [Quadratic; 2], damping: f64) -> bool {
        simd::dispatch!(|simd| match self.width {
            PAD => self.factor_in(simd, PAD, runs, damping),
            width => self.factor_in(simd, width, runs, damping),
        })
    }

    #[inline(always)]
    fn factor_in<S: Simd>(
        &mut self,
        simd: S,
        w: usize,
        runs: [Quadratic; 2],
        damping: f64,
    ) -> bool {
        let (n, lanes, chosen) = (self.states, Lanes::<S>::COUNT, self.chosen());
        let (each, zero) = (n.next_multiple_of(ROWS) * w, Lanes::splat(simd, 0.0));
        let places = Lanes::load(simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        let (hessian, rest) = self.scratch.split_at_mut(w * w);
        let (carried, rest) = rest.split_at_mut(w * w);
        let (model, removed) = rest.split_at_mut(w * w);
        for (run, offset) in [(runs[1], self.count), (runs[0], 0)] {
            hessian.fill(0.0);
            for column in (0..run.count).rev() {
                let (k, size, stride) = (offset + column, run.size, run.hessian.stride);
                let values = &run.hessian.values[column..];
                let weight = damping * run.weights[column];
                for (i, metric) in run.metric[..size].iter().enumerate() {
                    hessian[i * w + i] = values[i * stride] + weight * metric;
                }
                for (entry, &(i, j)) in run.hessian.places.iter().enumerate().skip(size) {
                    hessian[i as usize * w + j as usize] = values[entry * stride];
                }
                let (curvature, later) = self.curvatures[k * each..].split_at_mut(each);
                if k == self.count {
                    model.copy_from_slice(hessian);
                } else {
                    let transition = &self.transitions[k * n * w..][..n * w];
                    product(simd, w, carried, None, [&later[..n * w], transition], n);
                    product(simd, w, model, Some(hessian), [transition, carried], size);
                }

                let kept = if k == 0 { self.given } else { n };
                let rows = &mut self.eliminations[k * chosen * w..][..chosen * w];
                for j in (kept..size).rev() {
                    let (above, own) = model.split_at_mut(j * w);
                    if !(own[j] > 0.0 && own[j].is_finite()) {
                        return false;
                    }
                    let (inverse, row) = (own[j].recip(), &mut rows[(j - self.given) * w..][..w]);
                    self.inverse_pivots[k * chosen + j - self.given] = inverse;
                    for at in (0..w).step_by(lanes) {
                        let is_before = places.lt(zero.constant(j as f64 - at as f64));
                        let entries = is_before.select(get(simd, own, at), zero);
                        put(row, at, entries * inverse);
                        put(removed, (j - kept) * w + at, -entries);
                    }
                    for i in kept..j {
                        add_scaled(simd, &mut above[i * w..][..w], zero.constant(-own[i]), row);
                    }
                }
                let rows = &rows[(kept - self.given) * w..(size - self.given) * w];
                product(simd, w, curvature, Some(model), [rows, removed], n);
                for i in 1..n {
                    for j in 0..i {
                        curvature[j * w + i] = curvature[i * w + j];
                    }
                }
            }
        }
        true
    }

    /// The step in the variables, and in the costates, from the last factorisation.
    pub fn solve(&mut self, mut sides: [Side; 2]) {
        simd::dispatch!(|simd| match self.width {
            PAD => self.solve_in(simd, PAD, &mut sides),
            width => self.solve_in(simd, width, &mut sides),
        });
    }

    #[inline(always)]
    fn solve_in<S: Simd>(&mut self, simd: S, w: usize, sides: &mut [Side; 2]) {
        let (n, count, given, chosen) = (self.states, self.count, self.given, self.chosen());
        let (each, lanes) = (n.next_multiple_of(ROWS) * w, Lanes::<S>::COUNT);
        let (transitions, curvatures) = (&self.transitions[..], &self.curvatures[..]);
        let (eliminations, slopes) = (&self.eliminations[..], &mut self.slopes[..]);
        let (carried, rest) = self.scratch.split_at_mut(w);
        let (mut now, rest) = rest.split_at_mut(w);
        let mut next = &mut rest[..w];

        slopes.fill(0.0);
        for (side, size, stages) in
            [(&sides[0], self.sizes[0], 0..count), (&sides[1], self.sizes[1], count..count + 1)]
        {
            for (i, row) in side.gradient.chunks_exact(side.stride).take(size).enumerate() {
                let slopes = slopes[stages.start * w..stages.end * w].chunks_exact_mut(w);
                slopes.zip(row).for_each(|(slope, &value)| slope[i] = value);
            }
        }
        for k in (0..=count).rev() {
            let (slope, later) = slopes[k * w..].split_at_mut(w);
            if k < count {
                let curvature = &curvatures[(k + 1) * each..][..n * w];
                let defect = (&sides[0].defect[k..], sides[0].stride);
                carried.copy_from_slice(&later[..w]);
                combine(simd, w, carried, defect, curvature);
                combine(simd, w, slope, (carried, 1), &transitions[k * n * w..][..n * w]);
            }
            for j in (if k == 0 { given } else { n }..self.sizes[usize::from(k == count)]).rev() {
                let row = &eliminations[(k * chosen + j - given) * w..][..w];
                add_scaled(simd, slope, Lanes::splat(simd, -slope[j]), row);
            }
        }

        now.fill(0.0);
        for k in 0..=count {
            let is_last = usize::from(k == count);
            let (side, size, column) =
                (&mut sides[is_last], self.sizes[is_last], k * (1 - is_last));
            for j in if k == 0 { given } else { n }..size {
                let row = k * chosen + j - given;
                let own = slopes[k * w + j] * self.inverse_pivots[row];
                now[j] = -own - inner(simd, &eliminations[row * w..][..w], now).sum();
            }
            for (i, &value) in now[..size].iter().enumerate() {
                side.step[i * side.stride + column] = value;
            }
            if k == count {
                break;
            }
            for at in (0..w).step_by(lanes) {
                put(next, at, Lanes::splat(simd, 0.0));
            }
            for (i, row) in transitions[k * n * w..][..n * w].chunks_exact(w).enumerate() {
                next[i] = side.defect[i * side.stride + k] + inner(simd, row, now).sum();
            }
            carried.copy_from_slice(&slopes[(k + 1) * w..][..w]);
            combine(simd, w, carried, (next, 1), &curvatures[(k + 1) * each..][..n * w]);
            for (i, &value) in carried[..n].iter().enumerate() {
                side.dual_step[i * side.stride + k] = value;
            }
            std::mem::swap(&mut now, &mut next);
        }
    }

    /// Writes `K` of stage `k` by rows, in `du = −K dx`.
    pub fn gain(&self, k: usize, gain: &mut [f64]) {
        let n = self.states;
        for j in 0..self.sizes[0] - n {
            let row = &self.eliminations[(k * self.chosen() + n + j - self.given) * self.width..];
            let (earlier, own) = gain.split_at_mut(j * n);
            own[..n].copy_from_slice(&row[..n]);
            for (earlier, factor) in earlier.chunks_exact(n).zip(&row[n..]) {
                own.iter_mut().zip(earlier).for_each(|(own, earlier)| *own -= factor * earlier);
            }
        }
    }
}
