//! One layer and its exact adjoint.
//!
//! A layer's part of the tape starts with its input and ends with its output. Between them, a
//! Runge-Kutta step keeps the first slope, and then the point and the slope of each later stage.

use core_linalg::simd::axpy;

use super::pointwise::{Advance, Term, activate, combine, deactivate};
use super::product;
use super::tiles::{Matrix, Start};
use crate::model::Layer;
use crate::scratch::{Number, add_wide, fill_wide, take, widen};
use crate::{Activation, Field, Flow, Stage};

/// A layer with its parameters, on blocks of `n` samples.
pub(super) struct Step<'a, T> {
    pub layer: &'a Layer<'a>,
    pub theta: &'a [T],
    pub n: usize,
    /// The samples that are not padding. The costates of the others are zero.
    pub used: usize,
}

/// Where a layer sums its gradient in the parameters.
pub(super) struct Gradient<'a, T> {
    pub entries: &'a mut [T],
    /// Whether the entries hold old values. They are cleared at their first use, which saves a pass
    /// over memory.
    pub stale: bool,
}

/// The rows of scratch space that a layer needs.
pub(super) fn scratch_rows(layer: &Layer) -> usize {
    let Some(flow) = layer.stage.flow() else { return layer.outputs };
    let pulled_back = match flow.field {
        Field::Neural(_) => 0,
        Field::Custom(_) => layer.inputs,
    };
    layer.inputs * flow.scheme.stages().len() + pulled_back
}

impl<T: Number> Step<'_, T> {
    /// Fills the tape from the input at its start.
    pub fn forward(&self, tape: &mut [T], scratch: &mut [T]) {
        let (input, rest) = tape.split_at_mut(self.layer.inputs * self.n);
        match self.layer.stage {
            Stage::Dense { activation, outputs } => {
                self.dense(*activation, input, &mut rest[..outputs * self.n], None);
            }
            Stage::Resize { outputs } => {
                let (kept, padding) = rest[..outputs * self.n].split_at_mut(self.kept());
                kept.copy_from_slice(&input[..kept.len()]);
                padding.fill(T::ZERO);
            }
            Stage::Flow(flow) => self.flow_forward(flow, tape, scratch),
        }
    }

    /// Takes `costate` from the layer's output to its input, if it is `needed` there, and adds
    /// the gradient in the parameters to `gradient`.
    pub fn backward(
        &self,
        tape: &[T],
        costate: &mut [T],
        needed: bool,
        scratch: &mut [T],
        gradient: &mut Gradient<T>,
    ) {
        let (input, rest) = tape.split_at(self.layer.inputs * self.n);
        match self.layer.stage {
            Stage::Dense { activation, outputs } => {
                let (output, delta) = (&rest[..outputs * self.n], &mut scratch[..outputs * self.n]);
                self.dense_gradient(
                    *activation,
                    [input, output],
                    ((1.0, costate), None),
                    delta,
                    gradient,
                );
                if needed {
                    self.pull_back(delta, Start::Zero, costate);
                }
            }
            Stage::Resize { .. } => costate[self.kept()..input.len()].fill(T::ZERO),
            Stage::Flow(flow) => {
                self.flow_backward(flow, tape, &mut costate[..input.len()], scratch, gradient)
            }
        }
    }

    fn flow_forward(&self, flow: &Flow, tape: &mut [T], scratch: &mut [T]) {
        let (size, h, stages) =
            (self.layer.inputs * self.n, self.layer.duration(), flow.scheme.stages());
        for (i, stage) in stages.iter().enumerate() {
            let (past, mut rest) = tape.split_at_mut((2 * i + 1) * size);
            let (slope, output) = (take(&mut rest, size), take(&mut rest, size));
            let part = |k: usize| &past[k * size..][..size];
            let advance = match stages.get(i + 1) {
                Some(next) => Advance { base: part(0), factor: h * next.offset, output },
                None => {
                    let (start, term) =
                        ((1.0, part(0)), |j: usize| (h * stages[j].weight, part(2 * j + 1)));
                    let base = &mut scratch[..size];
                    match i {
                        0 => {}
                        1 => combine(base, [start, term(0)]),
                        _ => combine(base, [start, term(0), term(1), term(2)]),
                    }
                    Advance {
                        base: if i == 0 { part(0) } else { base },
                        factor: h * stage.weight,
                        output,
                    }
                }
            };
            match &flow.field {
                Field::Neural(activation) => {
                    self.dense(*activation, part(2 * i), slope, Some(advance))
                }
                Field::Custom(dynamics) => {
                    let (point, time) = (widen(part(2 * i)), self.layer.time() + stage.offset * h);
                    fill_wide(slope, |slope| {
                        dynamics.evaluate(&point, &widen(self.theta), time, slope)
                    });
                    activate(Activation::Identity, slope, Some(advance));
                }
            }
        }
    }

    /// The stages of [`Self::flow_forward`] in reverse. A slope feeds the step's result and the next
    /// stage's point, so its costate is a sum of their two.
    fn flow_backward(
        &self,
        flow: &Flow,
        tape: &[T],
        costate: &mut [T],
        mut scratch: &mut [T],
        gradient: &mut Gradient<T>,
    ) {
        let (size, h, stages) = (costate.len(), self.layer.duration(), flow.scheme.stages());
        let delta = take(&mut scratch, size);
        let of_points = take(&mut scratch, (stages.len() - 1) * size);
        for (i, stage) in stages.iter().enumerate().rev() {
            let (point, slope) =
                (&tape[2 * i * size..][..size], &tape[(2 * i + 1) * size..][..size]);
            let (earlier, later) = of_points.split_at_mut(i * size);
            let from_result = (h * stage.weight, &*costate);
            let from_next = stages.get(i + 1).map(|next| (h * next.offset, &later[..size]));
            // The first stage's point is the state itself.
            let of_point = i.checked_sub(1).map(|before| &mut earlier[before * size..]);
            match &flow.field {
                Field::Neural(activation) => {
                    self.dense_gradient(
                        *activation,
                        [point, slope],
                        (from_result, from_next),
                        delta,
                        gradient,
                    );
                    let start = if i == 0 { Start::Output } else { Start::Zero };
                    self.pull_back(delta, start, of_point.unwrap_or(costate));
                }
                Field::Custom(dynamics) => {
                    combine(delta, [from_result, from_next.unwrap_or((0.0, costate))]);
                    let time = self.layer.time() + stage.offset * h;
                    if std::mem::take(&mut gradient.stale) {
                        gradient.entries.fill(T::ZERO);
                    }
                    let (x, theta, delta) = (widen(point), widen(self.theta), widen(delta));
                    let in_state = &mut scratch[..size];
                    fill_wide(in_state, |in_state| {
                        add_wide(gradient.entries, |in_theta| {
                            dynamics.pull_back_summed(&x, &theta, time, &delta, in_state, in_theta);
                        });
                    });
                    match of_point {
                        Some(of_point) => of_point.copy_from_slice(in_state),
                        None => axpy(costate, T::ONE, in_state),
                    }
                }
            }
        }
        of_points.chunks_exact(size).for_each(|of_point| axpy(costate, T::ONE, of_point));
    }

    /// `output = σ(W input + b)`.
    fn dense(
        &self,
        activation: Activation,
        input: &[T],
        output: &mut [T],
        advance: Option<Advance<T>>,
    ) {
        let bias = &self.theta[self.layer.outputs * self.layer.inputs..];
        product::affine(self.weights(), bias, self.block(input), self.used, output);
        if activation != Activation::Identity || advance.is_some() {
            activate(activation, output, advance);
        }
    }

    /// Turns the costate of `σ(W input + b)` into `delta`, that of `W input + b`, and adds the
    /// gradient in `W` and `b`.
    fn dense_gradient(
        &self,
        activation: Activation,
        [input, output]: [&[T]; 2],
        costate: (Term<T>, Option<Term<T>>),
        delta: &mut [T],
        gradient: &mut Gradient<T>,
    ) {
        let stale = std::mem::take(&mut gradient.stale);
        let (in_weights, in_bias) =
            gradient.entries.split_at_mut(self.layer.outputs * self.layer.inputs);
        if stale {
            in_bias.fill(T::ZERO);
        }
        deactivate(activation, output, costate, delta, in_bias);
        let start = if stale { Start::Zero } else { Start::Output };
        product::outer(self.block(delta), self.block(input), self.used, start, in_weights);
    }

    /// Turns `delta`, the costate of `W input + b`, into that of the input.
    fn pull_back(&self, delta: &[T], start: Start<T>, costate: &mut [T]) {
        product::transposed(self.weights(), self.block(delta), self.used, start, costate);
    }

    fn weights(&self) -> Matrix<'_, T> {
        Matrix::new(self.theta, self.layer.outputs, self.layer.inputs)
    }

    fn block<'b>(&self, entries: &'b [T]) -> Matrix<'b, T> {
        Matrix::new(entries, entries.len() / self.n, self.n)
    }

    /// The entries that a change of width passes on.
    fn kept(&self) -> usize {
        self.layer.inputs.min(self.layer.outputs) * self.n
    }
}
