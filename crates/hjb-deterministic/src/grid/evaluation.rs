//! The value of a fixed law: Gauss-Seidel sweeps, and BiCGSTAB around them where they are slow.

use std::array::from_fn;

use core_linalg::progress::{self, Cancelled};
use core_linalg::simd;

use super::equation::{Equation, Scheme};

/// The law will change again, so its equations are solved only to this share of their residual.
const REDUCTION: f64 = 0.05;
const MAX_CYCLES: usize = 8;

pub(super) struct Evaluation<'a, const D: usize> {
    pub scheme: &'a Scheme<'a, D>,
    pub equations: &'a [Equation<D>],
    /// No value of the law is lower, though the corrections could take one there.
    pub floor: f64,
    /// The sweeps made on this mesh. It also picks the next one's directions.
    pub sweeps: &'a mut usize,
}

/// A sweep that runs backwards along the axes whose bits are set. Returns its total change.
#[inline(always)]
fn sweep<const D: usize>(
    scheme: &Scheme<D>,
    equations: &[Equation<D>],
    backwards: usize,
    source_weight: f64,
    floor: f64,
    values: &mut [f64],
) -> f64 {
    let (scheme, mesh) = (*scheme, scheme.mesh);
    let (length, mut total) = (mesh.axes[D - 1].cells + 1, 0.0);
    let turn =
        |k: usize, i: usize| if backwards >> k & 1 == 1 { mesh.axes[k].cells - i } else { i };
    for line in (0..mesh.nodes).step_by(length) {
        let mut index: [usize; D] =
            from_fn(|k| turn(k, line / mesh.strides[k] % (mesh.axes[k].cells + 1)));
        let first: usize = (0..D - 1).map(|k| index[k] * mesh.strides[k]).sum();
        for i in 0..length {
            index[D - 1] = turn(D - 1, i);
            let node = first + index[D - 1];
            let change = scheme.change(node, index, &equations[node], source_weight, values);
            let (old, new) = (values[node], values[node] + change);
            values[node] = if new < floor { floor } else { new };
            total += (values[node] - old).abs();
        }
    }
    total
}

impl<const D: usize> Evaluation<'_, D> {
    /// A sweep in the directions of `order`, then one in the opposite directions.
    fn cycle(&mut self, order: usize, weight: f64, values: &mut [f64]) -> Result<f64, Cancelled> {
        progress::report("sweeping the grid", *self.sweeps, None)?;
        *self.sweeps += 2;
        let (scheme, equations, mut total) = (self.scheme, self.equations, 0.0);
        // BiCGSTAB needs a cycle that is linear.
        let floor = if scheme.setting.diffusion.is_some() { f64::NEG_INFINITY } else { self.floor };
        for backwards in [order, !order] {
            total +=
                simd::dispatch!(|_simd| sweep(scheme, equations, backwards, weight, floor, values));
        }
        Ok(total)
    }

    /// Moves `values` most of the way to the law's.
    pub fn run(&mut self, values: &mut [f64]) -> Result<(), Cancelled> {
        if self.scheme.setting.diffusion.is_some() {
            return self.accelerate(values);
        }
        let mut first = None;
        for _ in 0..MAX_CYCLES {
            let change = self.cycle(*self.sweeps / 2, 1.0, values)?;
            if change <= REDUCTION * *first.get_or_insert(change) {
                break;
            }
        }
        Ok(())
    }

    /// BiCGSTAB on the equations that a cycle's fixed point satisfies.
    fn accelerate(&mut self, values: &mut [f64]) -> Result<(), Cancelled> {
        let order = *self.sweeps / 2;
        let mut residual = values.to_vec();
        self.cycle(order, 1.0, &mut residual)?;
        simd::axpy(&mut residual, -1.0, values);
        let mut apply = |vector: &[f64], image: &mut [f64]| {
            image.copy_from_slice(vector);
            self.cycle(order, 0.0, image)?;
            image.iter_mut().zip(vector).for_each(|(image, entry)| *image = entry - *image);
            Ok(())
        };
        let [shadow, mut direction, mut image, mut smoothed] = from_fn(|_| residual.clone());
        let (mut current, mut rho) = (values.to_vec(), simd::dot(&residual, &residual));
        let (goal, mut least) = (1e-4 * rho, rho);
        for _ in 0..200 {
            apply(&direction, &mut image)?;
            let length = rho / simd::dot(&shadow, &image);
            simd::axpy(&mut residual, -length, &image);
            apply(&residual, &mut smoothed)?;
            let omega = simd::dot(&smoothed, &residual)
                / simd::dot(&smoothed, &smoothed).max(f64::MIN_POSITIVE);
            simd::axpy(&mut current, length, &direction);
            simd::axpy(&mut current, omega, &residual);
            simd::axpy(&mut residual, -omega, &smoothed);
            // The method is not monotone and can break down, so only its best iterate is kept.
            let size = simd::dot(&residual, &residual);
            if size < least {
                least = size;
                values.copy_from_slice(&current);
            }
            if size <= goal || !size.is_finite() {
                break;
            }
            let next = simd::dot(&shadow, &residual);
            let beta = next / rho * length / omega;
            rho = next;
            for ((direction, residual), image) in direction.iter_mut().zip(&residual).zip(&image) {
                *direction = residual + beta * (*direction - omega * image);
            }
        }
        self.cycle(order, 1.0, values).map(drop)
    }
}
