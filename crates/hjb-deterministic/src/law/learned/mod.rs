//! A law learned from plans: a network, and a look-ahead that keeps it within the limits.

mod export;
mod lookahead;
pub(crate) mod perceptron;

use std::sync::OnceLock;

use core_linalg::check::{self, InputError};
use core_linalg::trace::{self, Expr, Function, TraceError};
use serde::{Deserialize, Serialize};

use super::Inputs;
use super::formulas::fits;
use crate::batch;
use lookahead::Sizes;
pub use lookahead::{Keeper, Lookahead, Memory};
pub use perceptron::Perceptron;

/// A law learned from plans.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learned {
    pub network: Perceptron,
    pub lookahead: Lookahead,
    /// `(state, time, parameters)` to the cost from there on.
    pub value: Function,
    /// The end of the horizon, if it has one.
    pub last_time: Option<f64>,
    #[serde(skip)]
    gradient: OnceLock<Result<Function, TraceError>>,
}

/// About the bytes of a learned law's compiled C.
pub fn size(network: &Perceptron, lookahead: &Lookahead) -> usize {
    let operations = lookahead.functions().map(|(_, function)| function.operations());
    size_of_val(&network.weights[..]) + crate::c_source::code_size(operations.sum())
}

impl Learned {
    pub fn new(
        network: Perceptron,
        lookahead: Lookahead,
        value: Function,
        last_time: Option<f64>,
    ) -> Self {
        Self { network, lookahead, value, last_time, gradient: OnceLock::new() }
    }

    pub fn states(&self) -> usize {
        self.value.arguments().first().copied().unwrap_or(0)
    }

    pub fn parameters(&self) -> usize {
        self.value.arguments().get(2).copied().unwrap_or(0)
    }

    /// Checks that the parts of a law that was read from a file fit together.
    pub fn validate(&self) -> Result<(), InputError> {
        let (inputs, Lookahead { depth, start, advance, keeper }) =
            ([self.states(), 1, self.parameters()], &self.lookahead);
        self.network.validate()?;
        self.last_time.map_or(Ok(()), |time| check::positive("the horizon", time))?;
        fits(&self.value, &inputs, 1)?;
        fits(start, &inputs, start.outputs())?;
        let Sizes { states: n, controls: m, features, frame, context } =
            self.lookahead.sizes(&self.network);
        check::at_least("the context", context, features)?;
        fits(advance, &[frame, m, context, m, m], frame)?;
        let Some(Keeper { retreat, project }) = keeper else {
            return check::length("the look-ahead", *depth, 1);
        };
        check::not_empty("the look-ahead", *depth)?;
        fits(retreat, &[2 * frame, m, context, m, 1, 1 + n, features], 1 + n + 3 * m)?;
        fits(
            project,
            &[depth.saturating_mul(2 * m), depth.saturating_mul(m), 1],
            depth.saturating_mul(2 * m),
        )
    }

    /// About how many nanoseconds one control takes.
    pub fn cost(&self) -> f64 {
        let step =
            0.1 * self.network.weights.len() as f64 + self.lookahead.advance.operations() as f64;
        (self.lookahead.depth + 1) as f64 * step
    }

    /// Writes the controls of a batch.
    pub fn control(&self, inputs: Inputs, out: &mut [f64], memory: &mut Memory) {
        let sizes @ [n, _, q] = [self.states(), 1, self.parameters()];
        let (count, mut sample) = (inputs.states.len() / n, std::mem::take(&mut memory.sample));
        for s in 0..count {
            sample.clear();
            for (batch, size) in inputs.arguments().into_iter().zip(sizes) {
                let (count, s) = if batch.len() == size { (1, 0) } else { (count, s) };
                sample.extend(batch::sample(batch, count, s));
            }
            sample.resize(n + 1 + q + self.network.outputs, 0.0);
            let (at, control) = sample.split_at_mut(n + 1 + q);
            self.lookahead.control(
                &self.network,
                [&at[..n], &at[n..=n], &at[n + 1..]],
                control,
                memory,
            );
            batch::set_sample(out, count, s, control);
        }
        memory.sample = sample;
    }

    /// Writes the values of a batch.
    pub fn values(&self, inputs: Inputs, out: &mut [f64], memory: &mut Memory) {
        self.value.eval_block(&mut memory.workspace, out.len(), &inputs.arguments(), out);
    }

    /// Writes the gradients of the value for a batch.
    pub fn gradients(&self, inputs: Inputs, out: &mut [f64], memory: &mut Memory) {
        let gradient = self.gradient.get_or_init(|| {
            let sizes = [self.states(), 1, self.parameters()];
            Function::trace(sizes, |at| trace::gradient(self.value.call(&at)[0], at[0]))
        });
        let Ok(gradient) = gradient else { return out.fill(f64::NAN) };
        let count = out.len() / self.states();
        gradient.eval_block(&mut memory.workspace, count, &inputs.arguments(), out);
    }

    /// The control, as part of the function that is being traced, unless it needs the keeper's loop.
    pub fn call(&self, at: &[&[Expr]]) -> Option<Vec<Expr>> {
        let Lookahead { start, advance, keeper: None, .. } = &self.lookahead else { return None };
        let Sizes { controls, features, frame, context, .. } = self.lookahead.sizes(&self.network);
        let path = start.call(at);
        let (known, now) = path.split_at(context);
        let anchor = self.network.call(&known[context - features..]);
        let output = self.network.call(&now[frame - features..]);
        let nudge = vec![0.0.into(); controls];
        Some(advance.call(&[now, &output, known, &anchor, &nudge])[1..=controls].to_vec())
    }
}
