//! BiCGSTAB (van der Vorst, "Bi-CGSTAB: a fast and smoothly converging variant of Bi-CG"), for
//! square systems that are known by their products with vectors.
//!
//! [`solve`] is the whole method. [`Bicgstab`] is its recurrence, for callers that judge the residual
//! in their own way, or that weigh each iteration against another method.

use crate::simd::{axpy, dot};

/// The least cosine that the stabilising step assumes. A shorter step would spoil the recurrence
/// (Sleijpen and van der Vorst, "Maintaining convergence properties of BiCGstab methods in finite
/// precision arithmetic").
const LEAST_COSINE: f64 = 0.7;

/// A fall in the shadow's product with the residual that leaves only rounding, and so needs a restart.
const COLLAPSE: f64 = 1e-13;

/// How an iteration ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The caller accepted the residual.
    Done,
    /// More iterations are needed.
    Unfinished,
    /// The recurrence divided by zero or overflowed, and cannot go on.
    Breakdown,
}

/// An iteration that can be paused and resumed. Its storage serves one system after another.
#[derive(Default)]
pub struct Bicgstab {
    /// See [`vectors`].
    storage: Vec<f64>,
    /// The shadow times the residual, over the entries that are held here.
    rho: f64,
}

/// The unknown, the residual, its shadow, the direction and two images.
fn vectors(storage: &mut [f64]) -> [&mut [f64]; 6] {
    let mut parts = storage.chunks_exact_mut((storage.len() / 6).max(1));
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

impl Bicgstab {
    /// Starts from zero on a system of the given order, whose right side `fill` writes.
    /// The squares of its entries must not overflow.
    pub fn start(&mut self, order: usize, fill: impl FnOnce(&mut [f64])) {
        self.storage.resize(6 * order, 0.0);
        let [x, r, ..] = vectors(&mut self.storage);
        x.fill(0.0);
        fill(r);
        self.restart();
    }

    fn restart(&mut self) {
        let [_, r, shadow, p, ..] = vectors(&mut self.storage);
        shadow.copy_from_slice(r);
        p.copy_from_slice(r);
        self.rho = dot(r, r);
    }

    /// One iteration. `apply` writes the image of its first argument to its second, at most twice,
    /// and `is_done` judges the residual after each product. Where several processes each hold a part
    /// of the vectors, `sum` adds a number up over them. Otherwise it is the identity.
    pub fn step<E>(
        &mut self,
        mut apply: impl FnMut(&[f64], &mut [f64]) -> Result<(), E>,
        sum: impl Fn(f64) -> f64,
        mut is_done: impl FnMut(&[f64]) -> bool,
    ) -> Result<Step, E> {
        let [x, r, shadow, p, v, t] = vectors(&mut self.storage);
        apply(p, v)?;
        let previous = sum(self.rho);
        let alpha = previous / sum(dot(shadow, v));
        if !alpha.is_finite() {
            return Ok(if is_done(r) { Step::Done } else { Step::Breakdown });
        }
        axpy(x, alpha, p);
        axpy(r, -alpha, v);
        if is_done(r) {
            return Ok(Step::Done);
        }
        apply(r, t)?;
        let (tr, tt, rr) = (sum(dot(t, r)), sum(dot(t, t)), sum(dot(r, r)));
        let omega = (tr.abs() / tt).max(LEAST_COSINE * (rr / tt).sqrt()).copysign(tr);
        if !omega.is_finite() {
            return Ok(Step::Breakdown);
        }
        axpy(x, omega, r);
        axpy(r, -omega, t);
        if is_done(r) {
            return Ok(Step::Done);
        }
        self.rho = dot(shadow, r);
        let rho = sum(self.rho);
        let beta = rho / previous * alpha / omega;
        if rho.abs() > COLLAPSE * previous.abs() {
            p.iter_mut().zip(&*r).zip(&*v).for_each(|((p, r), v)| *p = r + beta * (*p - omega * v));
        } else {
            self.restart();
        }
        Ok(Step::Unfinished)
    }

    /// The unknown so far.
    pub fn iterate(&self) -> &[f64] {
        &self.storage[..self.storage.len() / 6]
    }

    /// The residual of [`Bicgstab::iterate`], by the recurrence.
    pub fn residual(&self) -> &[f64] {
        let order = self.storage.len() / 6;
        &self.storage[order..2 * order]
    }
}

/// When [`solve`] stops.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// The Euclidean norm of the residual, as a share of the right side's.
    pub reduction: f64,
    /// The most iterations, of two products each.
    pub max_iterations: usize,
}

/// The best that [`solve`] found.
#[derive(Clone, Debug)]
pub struct Iterate {
    /// The unknown.
    pub x: Vec<f64>,
    /// The reduction that it reached, which the caller compares with its goal.
    pub reduction: f64,
    /// The iterations made.
    pub iterations: usize,
}

/// Solves A x = `rhs`. `apply` writes A times its first argument to its second, and may fail, as
/// when it is cancelled. `precondition` multiplies in place by something near A⁻¹: `|_| {}` for none.
///
/// The method is not monotone and can break down, so the iterate of least residual is returned.
pub fn solve<E>(
    mut apply: impl FnMut(&[f64], &mut [f64]) -> Result<(), E>,
    mut precondition: impl FnMut(&mut [f64]),
    rhs: &[f64],
    goal: Goal,
) -> Result<Iterate, E> {
    let scale = rhs.iter().fold(f64::MIN_POSITIVE, |scale, b| scale.max(b.abs()));
    let mut method = Bicgstab::default();
    method.start(rhs.len(), |r| r.iter_mut().zip(rhs).for_each(|(r, b)| *r = b / scale));
    let first = method.rho.max(f64::MIN_POSITIVE);
    let reduction = |residual: &[f64]| (dot(residual, residual) / first).sqrt();
    let mut best =
        Iterate { x: vec![0.0; rhs.len()], reduction: reduction(method.residual()), iterations: 0 };
    let mut scratch = best.x.clone();
    while best.reduction > goal.reduction && best.iterations < goal.max_iterations {
        let preconditioned = |y: &[f64], image: &mut [f64]| {
            scratch.copy_from_slice(y);
            precondition(&mut scratch);
            apply(&scratch, image)
        };
        let step =
            method.step(preconditioned, |whole| whole, |r| reduction(r) <= goal.reduction)?;
        best.iterations += 1;
        let reached = reduction(method.residual());
        if reached < best.reduction {
            best.reduction = reached;
            best.x.copy_from_slice(method.iterate());
        }
        if step == Step::Breakdown {
            break;
        }
    }
    precondition(&mut best.x);
    best.x.iter_mut().for_each(|x| *x *= scale);
    Ok(best)
}
