//! The error of an equation's steps, measured against shorter ones.

use core_linalg::trace::Expr;
use core_linalg::{parallel, progress};
use faer::MatRef;

use super::samples::{Samples, gather};
use super::step::{Step, scratch_rows};
use crate::model::Layer;
use crate::scratch::{Number, take, with_scratch};
use crate::{Error, Field, Flow, Network, Stage};

/// The samples that are followed together.
const BLOCK: usize = 128;

/// The largest error of a component, as a share of its peak over the last quarter of the horizon.
/// Unlike its final value, that peak is not small just because an oscillation crosses zero. The range
/// of the whole path is used if it is smaller, so that a large offset hides no error.
const SPOILED: f64 = 1e-2;

/// An error of this many times a component's peak means that the steps are unstable.
const UNSTABLE: f64 = 10.0;

/// Differences below this share of a component's peak may be rounding.
const ROUNDING: f64 = 1e-11;

/// The search for enough steps ends at this multiple of those given.
const MOST: usize = 1 << 10;

/// Requires that no equation's steps spoil its state for any row of `x`.
pub(crate) fn check_steps(network: &Network, x: MatRef<f64>) -> Result<(), Error> {
    let architecture = network.architecture();
    if !architecture.is_physical() {
        return Ok(());
    }
    let layers = architecture.layers();
    let work = x.nrows() as f64 * layers.iter().map(Layer::cost).sum::<f64>();
    let faults = parallel::try_map((0..x.nrows()).step_by(BLOCK), work, |first| {
        let count = BLOCK.min(x.nrows() - first);
        let rows = core_linalg::dense::row_major(x.subrows(first, count));
        let n = count.next_multiple_of(f64::LINE);
        let mut state = vec![0.0; x.ncols() * n];
        gather(&rows, &network.input_scaling, Samples::Range(0, count), n, &mut state);
        for (index, start) in layers.iter().filter(|layer| layer.index == 0).enumerate() {
            let theta = &network.parameters()[architecture.parameters_of(index)];
            let follow = |factor| Path::new(start, theta, &state, n, factor);
            let mut path = follow(1)?;
            if let Stage::Flow(flow @ Flow { field: Field::Custom(_), .. }) = start.stage {
                let mut factor = 1;
                while factor <= MOST {
                    // A forcing in time is the same for all rows, so only the first block checks
                    // whether the steps skip over it.
                    let parts = match first {
                        0 => parts_to_compare(flow, theta, &state, n, factor)?,
                        _ => 2,
                    };
                    let finer = follow(parts * factor)?;
                    if path.agrees_with(&finer, flow) {
                        break;
                    }
                    factor *= 2;
                    path = if parts == 2 { finer } else { follow(factor)? };
                }
                if factor > 1 {
                    // If the shortest steps overflow too, the cause is the equation, not the steps.
                    let finite = path.end.iter().all(|value| value.is_finite());
                    return Ok(finite.then_some((index, flow.layers, factor)));
                }
            }
            state = path.end;
        }
        Ok::<_, Error>(None)
    })?;
    let worst = faults.into_iter().flatten().min_by_key(|fault| (fault.0, usize::MAX - fault.2));
    worst.map_or(Ok(()), |(stage, layers, factor)| {
        Err(Error::CoarseSteps {
            stage,
            layers,
            needed: (factor <= MOST).then_some(layers * factor),
        })
    })
}

/// Into how many parts to cut the steps of a flow, already cut into `factor`, to see their error.
fn parts_to_compare(
    flow: &Flow,
    theta: &[f64],
    block: &[f64],
    n: usize,
    factor: usize,
) -> Result<usize, Error> {
    let Field::Custom(dynamics) = &flow.field else { return Ok(2) };
    let forced = dynamics.function().filter(|_| flow.is_equation());
    let Some(field) = forced else { return Ok(2) };
    let theta: Vec<Expr> = theta.iter().map(Expr::from).collect();
    let state: Vec<f64> = block.iter().step_by(n).copied().collect();
    let (rates, steps) = (|t, x: &[Expr]| field.call(&[x, &theta, &[t]]), flow.layers * factor);
    flow.scheme.tableau().parts_to_compare(rates, &state, flow.horizon, steps)
}

/// The path of a block through a stage: for each entry its end, its extremes, and its peak over the
/// last quarter.
struct Path {
    end: Vec<f64>,
    extremes: Vec<[f64; 2]>,
    late: Vec<f64>,
}

impl Path {
    /// Follows the stage that begins with the layer `first`, with each step cut into `factor`.
    fn new(
        first: &Layer,
        theta: &[f64],
        start: &[f64],
        n: usize,
        factor: usize,
    ) -> Result<Self, Error> {
        let stage = match first.stage {
            Stage::Flow(flow) => Stage::Flow(Flow { layers: flow.layers * factor, ..flow.clone() }),
            other => other.clone(),
        };
        let mut layer = Layer { stage: &stage, ..first.clone() };
        let (tape, size, len) = (layer.tape_rows() * n, first.parameters.len(), layer.outputs * n);
        let (mut extremes, mut late) =
            (vec![[f64::INFINITY, f64::NEG_INFINITY]; len], vec![0.0; len]);
        with_scratch(tape + len + scratch_rows(&layer) * n, |mut space: &mut [f64]| {
            let scratch = take(&mut space, scratch_rows(&layer) * n);
            space[..start.len()].copy_from_slice(start);
            for index in 0..stage.layers() {
                if index % 256 == 0 {
                    progress::report("layers", index, Some(stage.layers()))?;
                }
                layer.index = index;
                let control = if layer.varies() { index / factor } else { 0 };
                let theta = &theta[control * size..][..size];
                Step { layer: &layer, theta, n, used: n }.forward(space, scratch);
                let moves = || space.iter().zip(&space[tape..]);
                for ([low, high], (before, after)) in extremes.iter_mut().zip(moves()) {
                    (*low, *high) = (before.min(*after).min(*low), before.max(*after).max(*high));
                }
                if 4 * (index + 1) > 3 * stage.layers() {
                    for (size, (before, after)) in late.iter_mut().zip(moves()) {
                        *size = before.abs().max(after.abs()).max(*size);
                    }
                }
                space.copy_within(tape..tape + len, 0);
            }
            Ok(Self { end: space[..len].to_vec(), extremes, late })
        })
    }

    /// Steps that are meant as layers need not follow the equation closely, but must be stable.
    fn agrees_with(&self, finer: &Self, flow: &Flow) -> bool {
        (0..self.end.len()).all(|i| {
            let [low, high] = finer.extremes[i];
            let peak = high.max(-low);
            let allowed = match flow.is_equation() {
                true => SPOILED * finer.late[i].min(high - low) + ROUNDING * peak,
                false => UNSTABLE * peak,
            };
            allowed.is_finite() && (self.end[i] - finer.end[i]).abs() <= allowed
        })
    }
}
