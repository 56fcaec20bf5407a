//! The value of a fixed law under noise, which spreads too slowly through sweeps node by node.
//!
//! Each line along the noisiest axis is solved whole, as a tridiagonal system, from the newest values
//! on the other lines. BiCGSTAB finds the fixed point of a sweep over the lines and back.

use std::array::from_fn;
use std::iter::zip;

use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::{axpy, dot};

use super::equation::{Equation, Scheme};

/// The law will change again, so its equations are solved only to this share of their residual.
const REDUCTION: f64 = 1e-2;
const MAX_ITERATIONS: usize = 200;

/// A node's equation, after elimination from the start of its line, over its pivot.
struct Row {
    source: f64,
    /// The weights of its two neighbours on the line.
    before: f64,
    after: f64,
    /// How many other nodes it reads.
    others: usize,
}

/// The equations, line by line.
struct System {
    length: usize,
    stride: usize,
    /// Each line's first node, and where its entries begin.
    lines: Vec<(usize, usize)>,
    rows: Vec<Row>,
    /// The other nodes that the rows read, and their weights.
    nodes: Vec<u32>,
    weights: Vec<f64>,
}

impl System {
    fn new<const D: usize>(scheme: &Scheme<D>, equations: &[Equation<D>]) -> Self {
        let (mesh, axis) = (&scheme.mesh, scheme.noisiest_axis());
        let (length, stride) = (mesh.axes[axis].cells + 1, mesh.strides[axis]);
        let (mut lines, mut rows, mut read) =
            (Vec::new(), Vec::with_capacity(mesh.nodes), Vec::new());
        let room = ((1 << D) + 2 * D) * mesh.nodes;
        let (mut nodes, mut weights) = (Vec::with_capacity(room), Vec::with_capacity(room));
        for (first, mut index) in mesh.indices(0).enumerate().filter(|line| line.1[axis] == 0) {
            lines.push((first, nodes.len()));
            let mut carried = 0.0;
            for i in 0..length {
                let node = first + i * stride;
                index[axis] = i;
                let own = scheme.couplings(node, index, &equations[node], &mut read);
                let (mut before, mut after, start) = (0.0, 0.0, nodes.len());
                for &(other, weight) in &read {
                    if i > 0 && other == node - stride {
                        before = weight;
                    } else if i + 1 < length && other == node + stride {
                        after = weight;
                    } else {
                        nodes.push(other as u32);
                        weights.push(weight);
                    }
                }
                let scale = (own - before * carried).recip();
                weights[start..].iter_mut().for_each(|weight| *weight *= scale);
                carried = scale * after;
                let source = scale * equations[node].source;
                rows.push(Row {
                    source,
                    before: scale * before,
                    after: carried,
                    others: nodes.len() - start,
                });
            }
        }
        Self { length, stride, lines, rows, nodes, weights }
    }

    /// Solves each line in turn, and then each in the opposite order, with the sources weighted.
    fn cycle(&self, source_weight: f64, values: &mut [f64]) {
        let mut sums = vec![0.0; self.length];
        for line in (0..self.lines.len()).chain((0..self.lines.len() - 1).rev()) {
            let ((first, start), rows) =
                (self.lines[line], &self.rows[line * self.length..][..self.length]);
            let (mut entries, mut carried) =
                (zip(&self.nodes[start..], &self.weights[start..]), 0.0);
            for (sum, row) in zip(&mut sums, rows) {
                let mut known = source_weight * row.source;
                for (&node, weight) in entries.by_ref().take(row.others) {
                    known += weight * values[node as usize];
                }
                carried = known + row.before * carried;
                *sum = carried;
            }
            for (i, (sum, row)) in zip(&sums, rows).enumerate().rev() {
                carried = sum + row.after * carried;
                values[first + i * self.stride] = carried;
            }
        }
    }
}

/// Moves `values` most of the way to the law's, and counts the passes over the mesh in `sweeps`.
pub(super) fn evaluate<const D: usize>(
    scheme: &Scheme<D>,
    equations: &[Equation<D>],
    values: &mut [f64],
    sweeps: &mut usize,
) -> Result<(), Cancelled> {
    let (system, mut residual) = (System::new(scheme, equations), values.to_vec());
    system.cycle(1.0, &mut residual);
    axpy(&mut residual, -1.0, values);
    let change = bicgstab(residual, &mut |vector, image| {
        progress::report("sweeping the grid", *sweeps, None)?;
        *sweeps += 2;
        image.copy_from_slice(vector);
        system.cycle(0.0, image);
        zip(image, vector).for_each(|(image, entry)| *image = entry - *image);
        Ok(())
    })?;
    axpy(values, 1.0, &change);
    system.cycle(1.0, values);
    *sweeps += 4;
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
