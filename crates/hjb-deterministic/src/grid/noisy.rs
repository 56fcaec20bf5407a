//! The value of a fixed law under noise, which spreads too slowly through Gauss-Seidel sweeps.
//!
//! The equations `(D − L − U) u = b` are solved by BiCGSTAB, between the factors of an incomplete
//! factorisation that changes only the diagonal. That is exact along a single noisy axis, and by
//! Eisenstat's trick the factors and the matrix together cost one pass over the entries.

use std::array::from_fn;

use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::{axpy, dot};

use super::equation::{Equation, Scheme};

/// The law will change again, so its equations are solved only to this share of their residual.
const REDUCTION: f64 = 1e-2;
const MAX_ITERATIONS: usize = 200;

/// The share of the factorisation's dropped entries that its diagonal makes up for. It keeps the
/// smooth part of the value right; all of them would leave pivots of nearly zero.
const COMPENSATION: f64 = 0.85;

/// The weights with which each node reads those on one side of it. The nearest comes last, so that
/// the rest of a sum need not wait for it.
struct Triangle {
    starts: Vec<u32>,
    nodes: Vec<u32>,
    weights: Vec<f64>,
}

impl Triangle {
    fn with_room(entries: usize) -> Self {
        Self {
            starts: vec![0],
            nodes: Vec::with_capacity(entries),
            weights: Vec::with_capacity(entries),
        }
    }

    fn push<'a>(&mut self, row: impl Iterator<Item = &'a (usize, f64)>, scale: f64) {
        for &(node, weight) in row {
            self.nodes.push(node as u32);
            self.weights.push(scale * weight);
        }
        self.starts.push(self.nodes.len() as u32);
    }

    #[inline(always)]
    fn row(&self, node: usize) -> impl Iterator<Item = (usize, f64)> {
        let entries = self.starts[node] as usize..self.starts[node + 1] as usize;
        let nodes = self.nodes[entries.clone()].iter().map(|&node| node as usize);
        nodes.zip(self.weights[entries].iter().copied())
    }

    /// Substitution, with the nodes in this order.
    fn solve(&self, order: impl Iterator<Item = usize>, x: &mut [f64]) {
        for node in order {
            x[node] = self.row(node).fold(x[node], |sum, (other, weight)| sum + weight * x[other]);
        }
    }
}

/// The equations, each divided by its pivot.
struct System {
    lower: Triangle,
    upper: Triangle,
    diagonal: Vec<f64>,
}

impl System {
    /// The system, and the residual of `values` in it.
    fn new<const D: usize>(
        scheme: &Scheme<D>,
        equations: &[Equation<D>],
        values: &[f64],
    ) -> (Self, Vec<f64>) {
        let [mut lower, mut upper] =
            from_fn(|_| Triangle::with_room(((1 << D) + D) * values.len()));
        let mut row = Vec::new();
        let [mut diagonal, mut residual] = from_fn(|_| Vec::with_capacity(values.len()));
        for (node, (index, equation)) in scheme.mesh.indices(0).zip(equations).enumerate() {
            let own = scheme.couplings(node, index, equation, &mut row);
            let (before, after) = row.split_at(row.partition_point(|entry| entry.0 < node));
            let fill = |&(other, weight): &(usize, f64)| {
                let kept = |(to, onward): (usize, f64)| {
                    if to == node { onward } else { COMPENSATION * onward }
                };
                weight * upper.row(other).map(kept).sum::<f64>()
            };
            let scale =
                (own - before.iter().map(fill).sum::<f64>()).max(f64::EPSILON * own).recip();
            lower.push(before.iter(), scale);
            upper.push(after.iter().rev(), scale);
            diagonal.push(scale * own);
            let read: f64 = row.iter().map(|&(other, weight)| weight * values[other]).sum();
            residual.push(scale * (equation.source + read - own * values[node]));
        }
        (Self { lower, upper, diagonal }, residual)
    }

    /// Sets `image` to `(I − L)⁻¹ (D − L − U) (I − U)⁻¹ vector`.
    fn apply(&self, vector: &[f64], image: &mut [f64], spare: &mut [f64]) {
        spare.copy_from_slice(vector);
        self.upper.solve((0..vector.len()).rev(), spare);
        for ((image, vector), (spare, own)) in
            image.iter_mut().zip(vector).zip(spare.iter().zip(&self.diagonal))
        {
            *image = vector + (own - 2.0) * spare;
        }
        self.lower.solve(0..vector.len(), image);
        axpy(image, 1.0, spare);
    }
}

/// Moves `values` most of the way to the law's, and counts the passes over the mesh in `sweeps`.
pub(super) fn evaluate<const D: usize>(
    scheme: &Scheme<D>,
    equations: &[Equation<D>],
    values: &mut [f64],
    sweeps: &mut usize,
) -> Result<(), Cancelled> {
    let (system, mut residual) = System::new(scheme, equations, values);
    system.lower.solve(0..values.len(), &mut residual);
    let mut spare = residual.clone();
    let mut change = bicgstab(residual, &mut |vector, image| {
        progress::report("sweeping the grid", *sweeps, None)?;
        *sweeps += 2;
        system.apply(vector, image, &mut spare);
        Ok(())
    })?;
    system.upper.solve((0..values.len()).rev(), &mut change);
    axpy(values, 1.0, &change);
    Ok(())
}

/// Writes a matrix's image of a vector.
type Operator<'a> = dyn FnMut(&[f64], &mut [f64]) -> Result<(), Cancelled> + 'a;

/// The vector whose image is nearest to `residual`, among the method's iterates: it is not monotone,
/// and can break down.
fn bicgstab(mut residual: Vec<f64>, apply: &mut Operator) -> Result<Vec<f64>, Cancelled> {
    let [shadow, mut direction] = from_fn(|_| residual.clone());
    let [mut image, mut smoothed, mut current, mut best] = from_fn(|_| vec![0.0; residual.len()]);
    let mut rho = dot(&residual, &residual);
    let (goal, mut least) = (REDUCTION * REDUCTION * rho, rho);
    for _ in 0..MAX_ITERATIONS {
        apply(&direction, &mut image)?;
        let length = rho / dot(&shadow, &image);
        axpy(&mut residual, -length, &image);
        apply(&residual, &mut smoothed)?;
        let omega = dot(&smoothed, &residual) / dot(&smoothed, &smoothed).max(f64::MIN_POSITIVE);
        axpy(&mut current, length, &direction);
        axpy(&mut current, omega, &residual);
        axpy(&mut residual, -omega, &smoothed);
        let size = dot(&residual, &residual);
        if size < least {
            least = size;
            best.copy_from_slice(&current);
        }
        if size <= goal || !size.is_finite() {
            break;
        }
        let next = dot(&shadow, &residual);
        let beta = next / rho * length / omega;
        rho = next;
        for ((direction, residual), image) in direction.iter_mut().zip(&residual).zip(&image) {
            *direction = residual + beta * (*direction - omega * image);
        }
    }
    Ok(best)
}
