//! A value network that is improved each time it is used.
//!
//! From the present state it follows the network's law for some steps, and carries the gradient of that
//! path's cost back by the adjoint. Acting on this gradient is one step of policy iteration.
//!
//! All the arithmetic is in traced functions. Only the loop that calls them is written here and again
//! in `rollout.c`.

use core_linalg::check::{self, InputError};
use core_linalg::trace::{Function, Workspace};
use serde::{Deserialize, Serialize};

use super::formulas::fits;
use super::network::{Activations, Network};
use crate::Error;
use crate::c_source::fill;

/// The most steps that a file may ask for.
const MOST_STEPS: usize = 1 << 10;

/// Below, `p` is the network's gradient at `x`. An adjoint comes in two parts, `partial` and `probed`:
/// the second is the network's gradient at a nearby state, the probe, and stands for its curvature.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    pub network: Network,
    /// The number of steps.
    pub depth: usize,
    /// `(x, p)` to the next state.
    pub advance: Function,
    /// `(x, p, partial, probed)`, with the adjoint of the step's end, to `[probe, partial]` at its start.
    pub retreat: Function,
    /// `(x, p, partial, probed)` at the present state, to the control.
    pub act: Function,
}

/// The working memory of a [`Rollout`].
#[derive(Debug, Default)]
pub struct Memory {
    workspace: Workspace,
    activations: Activations,
    numbers: Vec<f64>,
}

impl Rollout {
    /// Writes the controls for one state or a padded batch.
    pub fn control(&self, states: &[f64], out: &mut [f64], memory: &mut Memory) {
        let Memory { workspace, activations, numbers } = memory;
        let (size, count) = (states.len(), states.len() / self.network.states());
        let lengths = [self.depth + 1, self.depth, 1, 1, 2].map(|k| k * size);
        numbers.clear();
        numbers.resize(lengths.iter().sum(), 0.0);
        let mut rest = &mut numbers[..];
        let [path, gradients, partial, probed, back] =
            lengths.map(|length| rest.split_off_mut(..length).unwrap_or_default());
        let mut gradient = |x: &[f64], out: &mut [f64]| self.network.gradients(x, out, activations);
        let step = |k: usize| k * size..(k + 1) * size;

        path[..size].copy_from_slice(states);
        for k in 0..self.depth {
            let (x, next) = path[k * size..][..2 * size].split_at_mut(size);
            gradient(x, &mut gradients[step(k)]);
            self.advance.eval_block(workspace, count, &[x, &gradients[step(k)]], next);
        }
        gradient(&path[step(self.depth)], partial);
        for k in (0..self.depth).rev() {
            let at = [&path[step(k)], &gradients[step(k)], partial, probed];
            self.retreat.eval_block(workspace, count, &at, back);
            gradient(&back[..size], probed);
            partial.copy_from_slice(&back[size..]);
        }
        self.act.eval_block(workspace, count, &[states, &gradients[..size], partial, probed], out);
    }

    /// The traced parts, with their names in C.
    fn functions(&self) -> [(&'static str, &Function); 3] {
        [("advance", &self.advance), ("retreat", &self.retreat), ("act", &self.act)]
    }

    /// The operations in the traced parts.
    pub fn traced_operations(&self) -> usize {
        self.functions().iter().map(|(_, function)| function.operations()).sum()
    }

    /// The operations in one control, roughly.
    pub fn operations(&self) -> usize {
        self.depth * (2 * self.network.operations() + self.traced_operations())
    }

    /// Checks that the parts of a law that was read from a file fit together.
    pub fn validate(&self) -> Result<(), InputError> {
        let (n, steps) = (self.network.states(), self.depth);
        let requirement = format!("from 1 to {MOST_STEPS}");
        let is_in_range = (1..=MOST_STEPS).contains(&steps);
        check::range("the rollout's steps", steps as f64, is_in_range, &requirement)?;
        self.network.validate(n)?;
        fits(&self.advance, &[n; 2], n)?;
        fits(&self.retreat, &[n; 4], 2 * n)?;
        fits(&self.act, &[n; 4], self.act.outputs())
    }

    /// C99 for `static void name(const double *state, double *control)`, which calls the function
    /// `gradient` for the network.
    pub fn to_c(&self, name: &str, gradient: &str) -> Result<String, Error> {
        let functions = self.functions().map(|(part, code)| code.to_c(&format!("{name}_{part}")));
        let fields = [
            ("NAME", name.into()),
            ("GRADIENT", gradient.into()),
            ("FUNCTIONS", functions.into_iter().collect::<Result<Vec<_>, _>>()?.join("\n")),
            ("STATES", self.network.states().to_string()),
            ("DEPTH", self.depth.to_string()),
        ];
        Ok(fill(include_str!("c/rollout.c"), &fields))
    }
}
