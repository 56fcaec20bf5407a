//! The forward and the adjoint pass over one block of samples.

use super::memory::take;
use super::step::{Gradient, Step, scratch_rows};
use super::{Number, loss};
use crate::model::Layer;
use crate::{Network, Problem, Scaling};

/// Some of a problem's samples.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Samples<'a> {
    /// From the first number up to the second.
    Range(usize, usize),
    Listed(&'a [usize]),
}

impl Samples<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Range(start, end) => end - start,
            Self::Listed(list) => list.len(),
        }
    }

    pub fn get(self, place: usize) -> usize {
        match self {
            Self::Range(start, _) => start + place,
            Self::Listed(list) => list[place],
        }
    }

    /// One of `parts` nearly equal parts, which start at multiples of `line`.
    pub fn part(self, index: usize, parts: usize, line: usize) -> Self {
        let edge =
            |index: usize| (self.len().div_ceil(line) * index / parts * line).min(self.len());
        match self {
            Self::Range(start, _) => Self::Range(start + edge(index), start + edge(index + 1)),
            Self::Listed(list) => Self::Listed(&list[edge(index)..edge(index + 1)]),
        }
    }
}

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
    /// Is shown the state and the costate at each layer, from the last.
    pub witness: Option<Witness<'a, T>>,
}

type Witness<'a, T> = &'a mut dyn FnMut(&[T], &[T]);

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

    /// The cost of `samples`, each of which counts for `share` times its weight.
    pub fn sweep<T: Number>(
        &self,
        problem: &Problem,
        parameters: &[T],
        (samples, share): (Samples, f64),
        mut space: &mut [T],
        mut adjoint: Option<Adjoint<T>>,
    ) -> f64 {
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
        for layer in &self.layers {
            step(layer).forward(&mut tape[at..], scratch);
            at += layer.tape_rows() * n;
        }
        let mut cost =
            loss::terminal(problem.objective.loss, &tape[at..], targets, shares, costate);

        let mut witness = adjoint.as_mut().and_then(|adjoint| adjoint.witness.take());
        let witnessed = witness.is_some();
        let mut show = |state: &[T], costate: &[T]| {
            witness.iter_mut().for_each(|see| see(state, &costate[..state.len()]))
        };
        show(&tape[at..], costate);
        for layer in self.layers.iter().rev() {
            at -= layer.tape_rows() * n;
            if let Some(Adjoint { gradient, overwrite, .. }) = &mut adjoint {
                let stale = *overwrite && (layer.varies() || layer.ends_stage());
                let gradient =
                    &mut Gradient { entries: &mut gradient[layer.parameters.clone()], stale };
                step(layer).backward(&tape[at..], costate, at > 0 || witnessed, scratch, gradient);
            }
            let state = &tape[at..][..layer.inputs * n];
            cost += loss::running(problem, layer, [state, targets, shares], costate);
            show(state, costate);
        }
        cost
    }

    /// The rows of space that [`Self::predict`] needs: it keeps one layer's tape at a time.
    pub fn prediction_rows(&self) -> usize {
        self.scratch_rows
            + self.layers.iter().map(|layer| layer.tape_rows() + layer.outputs).fold(0, usize::max)
    }

    /// Writes the output for each row of `x` to the same row of `outputs`.
    pub fn predict<T: Number>(
        &self,
        parameters: &[T],
        x: &[f64],
        mut space: &mut [T],
        outputs: &mut [f64],
    ) {
        let units = &self.network.output_scaling;
        let count = outputs.len() / units.offset().len();
        let n = count.next_multiple_of(T::LINE);
        let scratch = take(&mut space, self.scratch_rows * n);
        gather(x, &self.network.input_scaling, Samples::Range(0, count), n, space);
        for layer in &self.layers {
            let theta = &parameters[layer.parameters.clone()];
            Step { layer, theta, n, used: count }.forward(space, scratch);
            space.copy_within(layer.tape_rows() * n..(layer.tape_rows() + layer.outputs) * n, 0);
        }
        for (s, row) in outputs.chunks_exact_mut(units.offset().len()).enumerate() {
            for (j, output) in row.iter_mut().enumerate() {
                *output = units.offset()[j] + units.spread()[j] * space[j * n + s].to_f64();
            }
        }
    }
}

/// Writes `share` times each sample's weight to its lane, and zero to the spare lanes.
pub(super) fn fill_shares<T: Number>(
    problem: &Problem,
    samples: Samples,
    share: f64,
    lanes: &mut [T],
) {
    let (used, spare) = lanes.split_at_mut(samples.len());
    match &problem.weights {
        None => used.fill(T::of(share)),
        Some(weights) => {
            for (place, lane) in used.iter_mut().enumerate() {
                *lane = T::of(share * weights[samples.get(place)]);
            }
        }
    }
    spare.fill(T::ZERO);
}

/// Copies some of `rows` to a block, in the network's units. The last sample fills any spare lanes,
/// so that they stay finite whenever it does.
pub(super) fn gather<T: Number>(
    rows: &[f64],
    units: &Scaling,
    samples: Samples,
    n: usize,
    block: &mut [T],
) {
    let (offset, inverse) = (units.offset(), units.inverse());
    let (width, last) = (offset.len(), samples.len() - 1);
    for first in (0..n).step_by(8) {
        let mut lines: [&[f64]; 8] = [&[]; 8];
        for (lane, line) in lines.iter_mut().enumerate() {
            *line = &rows[samples.get(last.min(first + lane)) * width..][..width];
        }
        for (j, (offset, inverse)) in offset.iter().zip(inverse).enumerate() {
            let mut column = [T::ZERO; 8];
            for lane in 0..8 {
                column[lane] = T::of((lines[lane][j] - offset) * inverse);
            }
            block[j * n + first..][..8].copy_from_slice(&column);
        }
    }
}
