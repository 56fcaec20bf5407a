//! The limited-memory BFGS method.

use std::collections::VecDeque;

use super::line_search::{Objective, Sample, search};
use crate::simd::{axpy, dot};

const USUAL_MEMORY: usize = 20;

/// A step is remembered only if the cosine of its angle with the gradient's change exceeds this,
/// which keeps the estimate of the Hessian positive definite.
const LEAST_COSINE: f64 = 1e-10;

/// A change of the point, the change of the gradient with it, and their inner product.
#[derive(Clone, Debug)]
struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

/// L-BFGS with a Wolfe line search. Every step lowers the value, so the point is the best so far.
///
/// The objective takes a point, overwrites the gradient and returns the value. It may return
/// infinity or NaN, from which the line search backs away.
#[derive(Clone, Debug)]
pub struct Lbfgs {
    current: Sample,
    secants: VecDeque<Secant>,
    memory: usize,
}

impl Lbfgs {
    /// Evaluates the objective at the starting `point`.
    pub fn start<E>(
        point: Vec<f64>,
        objective: &mut impl FnMut(&[f64], &mut [f64]) -> Result<f64, E>,
    ) -> Result<Self, E> {
        let mut gradient = vec![0.0; point.len()];
        let value = objective(&point, &mut gradient)?;
        Ok(Self {
            current: Sample { point, value, gradient },
            secants: VecDeque::new(),
            memory: USUAL_MEMORY,
        })
    }

    /// Sets how many past steps shape the direction; 20 by default.
    pub fn with_memory(self, memory: usize) -> Self {
        Self { memory: memory.max(1), ..self }
    }

    /// The best point so far.
    pub fn point(&self) -> &[f64] {
        &self.current.point
    }

    /// The objective there.
    pub fn value(&self) -> f64 {
        self.current.value
    }

    /// The gradient there.
    pub fn gradient(&self) -> &[f64] {
        &self.current.gradient
    }

    /// Takes a step, or returns `false` if even the gradient's direction gives no lower value.
    pub fn step<E>(
        &mut self,
        objective: &mut impl FnMut(&[f64], &mut [f64]) -> Result<f64, E>,
    ) -> Result<bool, E> {
        self.advance(objective, None)
    }

    /// As [`step`](Self::step), where `precondition` multiplies a vector by a positive definite
    /// guess at the inverse Hessian.
    pub fn step_preconditioned<E>(
        &mut self,
        objective: &mut impl FnMut(&[f64], &mut [f64]) -> Result<f64, E>,
        precondition: &dyn Fn(&mut [f64]),
    ) -> Result<bool, E> {
        self.advance(objective, Some(precondition))
    }

    fn advance<E>(
        &mut self,
        objective: Objective<E>,
        precondition: Preconditioner,
    ) -> Result<bool, E> {
        loop {
            let direction = self.direction(precondition);
            if let Some(next) = search(objective, &self.current, &direction)? {
                self.accept(next);
                return Ok(true);
            }
            if self.secants.is_empty() {
                return Ok(false);
            }
            self.secants.clear();
        }
    }

    /// The two-loop recursion.
    fn direction(&self, precondition: Preconditioner) -> Vec<f64> {
        let mut direction: Vec<f64> = self.gradient().iter().map(|g| -g).collect();
        let mut shares = Vec::with_capacity(self.secants.len());
        for secant in self.secants.iter().rev() {
            let share = dot(&secant.step, &direction) / secant.curvature;
            axpy(&mut direction, -share, &secant.change);
            shares.push(share);
        }
        let scale = match (self.secants.back(), precondition) {
            (None, None) => dot(&direction, &direction).sqrt().recip(),
            (None, Some(_)) => 1.0,
            (Some(last), None) => last.curvature / dot(&last.change, &last.change),
            (Some(last), Some(precondition)) => {
                let mut change = last.change.clone();
                precondition(&mut change);
                last.curvature / dot(&last.change, &change)
            }
        };
        direction.iter_mut().for_each(|entry| *entry *= scale);
        if let Some(precondition) = precondition {
            precondition(&mut direction);
        }
        for (secant, share) in self.secants.iter().zip(shares.into_iter().rev()) {
            let overshoot = dot(&secant.change, &direction) / secant.curvature;
            axpy(&mut direction, share - overshoot, &secant.step);
        }
        direction
    }

    fn accept(&mut self, next: Sample) {
        let Sample { point: mut step, gradient: mut change, .. } =
            std::mem::replace(&mut self.current, next);
        for (old, new) in [(&mut step, self.point()), (&mut change, self.gradient())] {
            old.iter_mut().zip(new).for_each(|(old, new)| *old = new - *old);
        }
        let curvature = dot(&step, &change);
        if curvature > LEAST_COSINE * dot(&step, &step).sqrt() * dot(&change, &change).sqrt() {
            if self.secants.len() >= self.memory {
                self.secants.pop_front();
            }
            self.secants.push_back(Secant { step, change, curvature });
        }
    }
}

type Preconditioner<'a> = Option<&'a dyn Fn(&mut [f64])>;
