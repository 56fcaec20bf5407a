//! Newton's method without a Jacobian: GMRES on difference quotients.

use core_linalg::simd::{axpy, dot};

use crate::Error;

/// A system of equations. `None` says that it cannot be evaluated at the point.
pub(super) type System<'a> = &'a mut dyn FnMut(&[f64]) -> Result<Option<Vec<f64>>, Error>;

/// The lengths at which a step is tried, until one cuts the residual to `SUFFICIENT` of itself. A
/// shorter step is not worth trying, since the caller can damp the system instead.
const LENGTHS: [f64; 3] = [1.0, 0.5, 0.2];
const SUFFICIENT: f64 = 0.9;

/// GMRES ends at a direction of whose image less than this share is new.
const BREAKDOWN: f64 = 1e-9;

/// The settings of Newton's method.
pub(super) struct Newton {
    /// The length of a residual that counts as zero.
    pub tolerance: f64,
    /// The share of the residual that a linear solve may leave.
    pub forcing: f64,
    /// The length of the step in a difference quotient.
    pub difference_step: f64,
    /// The most steps.
    pub steps: usize,
    /// The most directions in a linear solve.
    pub directions: usize,
}

pub(super) fn norm(values: &[f64]) -> f64 {
    dot(values, values).sqrt()
}

impl Newton {
    /// The same settings for unknowns of this `size`, which multiplies the two lengths.
    pub fn for_size(self, size: f64) -> Self {
        Self {
            tolerance: self.tolerance * size,
            difference_step: self.difference_step * size,
            ..self
        }
    }

    /// Moves `point` towards a root, and returns the length of the residual that is left.
    pub fn solve(&self, system: System, point: &mut Vec<f64>) -> Result<f64, Error> {
        let Some(mut residual) = system(point)? else { return Ok(f64::INFINITY) };
        'steps: for _ in 0..self.steps {
            if norm(&residual) <= self.tolerance || !norm(&residual).is_finite() {
                break;
            }
            let Some(step) = self.direction(system, point, &residual)? else { break };
            for length in LENGTHS {
                let mut trial = point.clone();
                axpy(&mut trial, -length, &step);
                if let Some(next) =
                    system(&trial)?.filter(|next| norm(next) < SUFFICIENT * norm(&residual))
                {
                    (*point, residual) = (trial, next);
                    continue 'steps;
                }
            }
            break;
        }
        Ok(norm(&residual))
    }

    /// The `step` with `J step ≈ residual`. Each new direction's image is kept orthogonal to the
    /// earlier ones, which gives the iterates of GMRES.
    fn direction(
        &self,
        system: System,
        point: &[f64],
        residual: &[f64],
    ) -> Result<Option<Vec<f64>>, Error> {
        let goal = (self.forcing * norm(residual)).max(self.tolerance / 2.0);
        let (mut step, mut left) = (vec![0.0; point.len()], residual.to_vec());
        let mut basis: Vec<[Vec<f64>; 2]> = Vec::new();
        while norm(&left) > goal && basis.len() < self.directions.min(point.len()) {
            let mut direction = basis.last().map_or(&left, |[_, image]| image).clone();
            let mut moved = point.to_vec();
            let length = self.difference_step / norm(&direction);
            axpy(&mut moved, length, &direction);
            let Some(mut image) = system(&moved)? else { return Ok(None) };
            image.iter_mut().zip(residual).for_each(|(new, old)| *new = (*new - old) / length);
            let whole = norm(&image);
            for [earlier, earlier_image] in &basis {
                let overlap = dot(&image, earlier_image);
                axpy(&mut image, -overlap, earlier_image);
                axpy(&mut direction, -overlap, earlier);
            }
            let size = norm(&image);
            if size.is_nan() || size <= BREAKDOWN * whole {
                break;
            }
            image.iter_mut().chain(&mut direction).for_each(|entry| *entry /= size);
            let share = dot(&left, &image);
            axpy(&mut step, share, &direction);
            axpy(&mut left, -share, &image);
            basis.push([direction, image]);
        }
        Ok(Some(step))
    }
}
