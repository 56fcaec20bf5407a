//! Keeps a network's controls within the limits.
//!
//! The look-ahead follows the network for a few steps. If that breaks a limit, it finds the least
//! nudges to the network's controls that do not. All its arithmetic is in traced functions. Only the
//! loop that calls them, and the network's products, are written here and again in `learned.c`.

use core_linalg::trace::{Function, Workspace};
use serde::{Deserialize, Serialize};

use super::perceptron::Perceptron;

/// A breach of this share of a limit's scale is none.
pub const TOLERANCE: f64 = 2e-5;

/// The corrections after which the look-ahead gives up its later half, and after which it halves
/// again each time, until only the first step is left. The nearest limits are the most urgent.
pub const PATIENCE: [usize; 2] = [16, 6];

/// The traced parts of a look-ahead.
///
/// A *frame* is one instant: `[the last step's breach, its control, time, state, features]`. The
/// *context* is what does not change along the way, and ends with the features of the setpoint. The
/// *anchor* is the network's output at those. An *adjoint* is `[merit, its gradient in the state]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookahead {
    /// The number of steps.
    pub depth: usize,
    /// `(state, time, parameters)` to `[context, frame]`.
    pub start: Function,
    /// `(frame, output, context, anchor, nudge)` to the next frame.
    pub advance: Function,
    /// What corrects a breach. There is none if there are no limits.
    pub keeper: Option<Keeper>,
}

/// The traced parts that correct a breach.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Keeper {
    /// `(frame and the next, output, context, anchor, breach, adjoint, gradient in the next features)`
    /// to `[adjoint, gradient in the output, nudge, gradient in the nudge]`.
    pub retreat: Function,
    /// `(each step's nudge and gradient, last move, merit)` to `[nudges, move]`.
    pub project: Function,
}

/// The working memory of a learned law.
#[derive(Debug, Default)]
pub struct Memory {
    pub(super) workspace: Workspace,
    numbers: Vec<f64>,
    pub(super) sample: Vec<f64>,
}

/// The lengths of the vectors of a look-ahead.
pub struct Sizes {
    pub states: usize,
    pub controls: usize,
    pub features: usize,
    pub frame: usize,
    pub context: usize,
}

impl Lookahead {
    pub fn sizes(&self, network: &Perceptron) -> Sizes {
        let (states, controls) = (self.start.arguments()[0], network.outputs);
        let frame = 2 + controls + states + network.inputs;
        let context = self.start.outputs().saturating_sub(frame);
        Sizes { states, controls, features: network.inputs, frame, context }
    }

    /// Writes the control at one `[state, time, parameters]`.
    pub fn control(
        &self,
        network: &Perceptron,
        at: [&[f64]; 3],
        out: &mut [f64],
        memory: &mut Memory,
    ) {
        let Sizes { states: n, controls: m, features, frame, context } = self.sizes(network);
        let (depth, units, Memory { workspace, numbers, .. }) =
            (self.depth, network.units(), memory);
        let lengths = [
            context + (depth + 1) * frame,
            units,
            depth * units,
            m,
            depth * m,
            2 * depth * m,
            3 * depth * m,
            1 + n,
            1 + n + 3 * m,
        ];
        numbers.clear();
        numbers.resize(lengths.iter().sum(), 0.0);
        let mut rest = &mut numbers[..];
        let [path, activity, slopes, anchor, outputs, nudges, gradients, adjoint, back] =
            lengths.map(|length| rest.split_off_mut(..length).unwrap_or_default());

        self.start.eval(workspace, &at, &mut path[..context + frame]);
        let (known, frames) = path.split_at_mut(context);
        network.apply(&known[context - features..], activity, slopes, anchor);
        let (mut least, mut reach, mut patience) = (f64::INFINITY, depth, PATIENCE[0]);
        for round in 0.. {
            let (mut worst, mut last) = (0.0f64, 0);
            for k in 0..reach {
                let (now, next) = frames[k * frame..][..2 * frame].split_at_mut(frame);
                let output = &mut outputs[k * m..][..m];
                if k > 0 || round == 0 {
                    network.apply(
                        &now[frame - features..],
                        activity,
                        &mut slopes[k * units..],
                        output,
                    );
                }
                let nudge = &nudges[k * m..][..m];
                self.advance.eval(workspace, &[now, output, known, anchor, nudge], next);
                if next[0] > 0.0 {
                    (worst, last) = (worst.max(next[0]), k);
                }
            }
            let control = &frames[frame + 1..][..m];
            let is_finite = control.iter().all(|entry| entry.is_finite());
            if round == 0 || (worst < least && is_finite) {
                least = worst;
                out.copy_from_slice(control);
            }
            let Some(keeper) = self.keeper.as_ref().filter(|_| worst > TOLERANCE) else { return };
            if patience == 0 {
                if reach == 1 {
                    return;
                }
                (least, reach, patience) = (f64::INFINITY, reach / 2, PATIENCE[1]);
                // Corrections that could not succeed are no start for those that can.
                nudges.fill(0.0);
                continue;
            }
            patience -= 1;

            adjoint.fill(0.0);
            activity.fill(0.0);
            for k in (0..depth).rev() {
                let pair = &mut gradients[2 * k * m..][..2 * m];
                if k > last {
                    pair[..m].copy_from_slice(&nudges[k * m..][..m]);
                    pair[m..].fill(0.0);
                    continue;
                }
                let (step, output) = (&frames[k * frame..][..2 * frame], &outputs[k * m..][..m]);
                let pull = &activity[network.input_units()];
                keeper.retreat.eval(
                    workspace,
                    &[step, output, known, anchor, &[worst], adjoint, pull],
                    back,
                );
                adjoint.copy_from_slice(&back[..1 + n]);
                pair.copy_from_slice(&back[1 + n + m..]);
                if k > 0 {
                    network.pull_back(&back[1 + n..][..m], &slopes[k * units..], activity);
                }
            }
            let (pairs, last_move) = gradients.split_at_mut(2 * depth * m);
            last_move.copy_from_slice(&nudges[depth * m..]);
            keeper.project.eval(workspace, &[pairs, last_move, &adjoint[..1]], nudges);
        }
    }

    /// The traced parts, by name.
    pub fn functions(&self) -> impl Iterator<Item = (&'static str, &Function)> {
        let keeper = self
            .keeper
            .iter()
            .flat_map(|keeper| [("retreat", &keeper.retreat), ("project", &keeper.project)]);
        [("start", &self.start), ("advance", &self.advance)].into_iter().chain(keeper)
    }
}
