//! The forward and the adjoint pass over one block of samples.

use core_linalg::progress::{self, Cancelled};

use super::samples::{Samples, fill_shares, gather};
use super::step::{Gradient, Step, scratch_rows};
use super::{UNNOTICED, loss};
use crate::model::Layer;
use crate::scratch::{Number, take};
use crate::{Network, Problem};

/// A network's layers and units, with the room that they take per sample.
#[derive(Clone)]
pub(super) struct Plan<'a> {
    pub network: &'a Network,
    pub layers: Vec<Layer<'a>>,
    pub tape_rows: usize,
    pub scratch_rows: usize,
    pub widest: usize,
    /// Nanoseconds for a sample, forward and back.
    pub cost: f64,
}

/// Where an adjoint pass leaves its results.
pub(super) struct Adjoint<'a, T> {
    pub gradient: &'a mut [T],
    /// Whether to overwrite the gradient, which is otherwise added to.
    pub overwrite: bool,
    /// Receives the state and the costate at each layer, from the last.
    pub observer: Option<Observer<'a, T>>,
}

type Observer<'a, T> = &'a mut dyn FnMut(&[T], &[T]);

impl<'a> Plan<'a> {
    pub fn new(network: &'a Network) -> Self {
        let (layers, outputs) = (network.architecture().layers(), network.architecture().outputs());
        Self {
            network,
            tape_rows: outputs + layers.iter().map(Layer::tape_rows).sum::<usize>(),
            scratch_rows: layers.iter().map(scratch_rows).fold(0, usize::max),
            widest: layers.iter().map(|layer| layer.inputs).fold(outputs, usize::max),
            cost: layers.iter().map(Layer::cost).sum(),
            layers,
        }
    }

    /// The rows of space that [`Self::sweep`] needs.
    pub fn rows(&self) -> usize {
        self.tape_rows + self.scratch_rows + 2 * self.widest + 1
    }

    /// The samples in a block of `rows` rows: few enough for it to stay in the second-level cache,
    /// and enough to make loading the weights worthwhile.
    pub fn block_size<T: Number>(&self, rows: usize) -> usize {
        const CACHE_LINES: usize = 8192;
        const MOST_LINES: usize = 1 << 22;
        let fewest = if self.widest > 256 { 8 } else { 16 };
        let lines = (CACHE_LINES / rows).min(512 / self.widest).clamp(fewest, 64);
        lines.min(MOST_LINES / rows).max(1) * T::LINE
    }

    /// Reports layer `k`, if a block of `n` samples takes long enough to notice.
    pub fn report_layer(&self, k: usize, n: usize) -> Result<(), Cancelled> {
        if self.cost * (n as f64) < UNNOTICED {
            return Ok(());
        }
        progress::report("layers", k, Some(self.layers.len()))
    }

    /// The cost of `samples`, each of which counts for `share` times its weight.
    pub fn sweep<T: Number>(
        &self,
        problem: &Problem,
        parameters: &[T],
        (samples, share): (Samples, f64),
        mut space: &mut [T],
        mut adjoint: Option<Adjoint<T>>,
    ) -> Result<f64, Cancelled> {
        let n = samples.len().next_multiple_of(T::LINE);
        let [tape, scratch, costate, targets, shares] =
            [self.tape_rows, self.scratch_rows, self.widest, problem.outputs, 1]
                .map(|rows| take(&mut space, rows * n));
        gather(&problem.x, &self.network.input_scaling, samples, n, tape);
        gather(&problem.y, &self.network.output_scaling, samples, n, targets);
        fill_shares(problem, samples, share, shares);
        let used = samples.len();
        let step = |layer| Step { layer, theta: &parameters[layer.parameters.clone()], n, used };

        let mut at = 0;
        for (k, layer) in self.layers.iter().enumerate() {
            self.report_layer(k, n)?;
            step(layer).forward(&mut tape[at..], scratch);
            at += layer.tape_rows() * n;
        }
        let mut cost = loss::terminal(problem, &tape[at..], targets, shares, costate);

        let mut observer = adjoint.as_mut().and_then(|adjoint| adjoint.observer.take());
        let is_observed = observer.is_some();
        let mut show = |state: &[T], costate: &[T]| {
            observer.iter_mut().for_each(|see| see(state, &costate[..state.len()]))
        };
        show(&tape[at..], costate);
        for (done, layer) in self.layers.iter().rev().enumerate() {
            self.report_layer(done, n)?;
            at -= layer.tape_rows() * n;
            if let Some(Adjoint { gradient, overwrite, .. }) = &mut adjoint {
                let stale = *overwrite && (layer.varies() || layer.ends_stage());
                let gradient =
                    &mut Gradient { entries: &mut gradient[layer.parameters.clone()], stale };
                step(layer).backward(
                    &tape[at..],
                    costate,
                    at > 0 || is_observed,
                    scratch,
                    gradient,
                );
            }
            let state = &tape[at..][..layer.inputs * n];
            cost += loss::running(problem, layer, [state, targets, shares], costate);
            show(state, costate);
        }
        Ok(cost)
    }
}
