//! A law whose controls are tabulated, for each regime and each time.

use core_linalg::check::{self, InputError};
use core_linalg::trace::{Function, Workspace};
use serde::{Deserialize, Serialize};

use super::mesh::{Mesh, with_states};
use super::{MAX_STATES, ValueGrid};
use crate::law::Inputs;
use crate::{Error, c_source};

/// The tables of one regime at one time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layer {
    pub value: ValueGrid,
    /// Node by node.
    pub controls: Vec<f64>,
    /// Whether each node stops, if that is a choice.
    pub stops: Vec<bool>,
}

/// A law that interpolates the controls themselves. It is needed where the best control depends on
/// more than the value's gradient: under state bounds, in discrete time, and with controlled noise.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ControlTable {
    /// From zero to the horizon, or only zero if there is none.
    pub times: Vec<f64>,
    /// Whether to interpolate between the times. In discrete time each holds until the next.
    pub blends: bool,
    /// The parameters of each regime.
    pub regimes: Vec<Vec<f64>>,
    /// Time by time, and within each regime by regime.
    pub layers: Vec<Layer>,
    /// From `(x, u, t, p)` to the control corrected to keep the state bounds, which an interpolated
    /// control may slightly break.
    pub guard: Function,
}

/// The indices of the `times` about a time, and their shares. Unless they blend, each holds until the
/// next.
#[inline]
pub(crate) fn slices_at(
    times: &[f64],
    blends: bool,
    time: f64,
) -> impl Iterator<Item = (usize, f64)> + use<> {
    let slice = times.partition_point(|&each| each <= time).max(1) - 1;
    let next = times.get(slice + 1).filter(|_| blends);
    let later = next.map_or(0.0, |next| (time - times[slice]).max(0.0) / (next - times[slice]));
    [(slice, 1.0 - later), (slice + 1, later)].into_iter().filter(|share| share.1 != 0.0)
}

impl ControlTable {
    pub fn states(&self) -> usize {
        self.guard.arguments().first().copied().unwrap_or(0)
    }

    pub fn controls(&self) -> usize {
        self.guard.outputs()
    }

    pub fn parameters(&self) -> usize {
        self.regimes.first().map_or(0, Vec::len)
    }

    /// The end of the horizon, if there is one.
    pub fn last_time(&self) -> Option<f64> {
        self.times.last().copied().filter(|&end| end > 0.0)
    }

    /// Checks that the parts of a table that was read from a file fit together.
    pub fn validate(&self) -> Result<(), InputError> {
        let sizes = [self.states(), self.controls(), 1, self.parameters()];
        let fits = |Layer { value, controls, stops }: &Layer| {
            let nodes = value.values.len();
            value.axes == self.layers[0].value.axes
                && value.axes.len() == sizes[0]
                && controls.len() == nodes * sizes[1]
                && [0, nodes].contains(&stops.len())
        };
        check::not_empty("the table's layers", self.layers.len().min(sizes[1]))?;
        let is_sound = self.guard.arguments() == sizes
            && self.times.windows(2).all(|pair| pair[0] < pair[1])
            && self.regimes.iter().all(|regime| regime.len() == sizes[3]);
        let sound = self.layers.iter().filter(|layer| is_sound && fits(layer)).count();
        check::length("the table's layers", self.layers.len(), sound)?;
        check::length("the table's layers", sound, self.times.len() * self.regimes.len())
    }

    /// The same controls, with a gradient of zero.
    pub(crate) fn without_gradient(&self) -> Self {
        let mut table = self.clone();
        for Layer { value, .. } in &mut table.layers {
            value.slopes.fill(0.0);
            value.curvature.fill(0.0);
        }
        table
    }

    /// The regime nearest to some parameters, and how far they are from it.
    pub fn regime(&self, parameter: impl Fn(usize) -> f64) -> (usize, f64) {
        let distance = |regime: &Vec<f64>| {
            regime.iter().enumerate().map(|(j, own)| (own - parameter(j)).abs()).sum()
        };
        let nearer = |a: (usize, f64), b: (usize, f64)| if b.1 < a.1 { b } else { a };
        self.regimes.iter().map(distance).enumerate().fold((0, f64::INFINITY), nearer)
    }

    /// The layers about a time, and their shares.
    pub fn layers_at(&self, time: f64, regime: usize) -> impl Iterator<Item = (&Layer, f64)> {
        slices_at(&self.times, self.blends, time)
            .map(move |(slice, share)| (&self.layers[slice * self.regimes.len() + regime], share))
    }

    /// Calls `visit` with each sample's number, its state, and each of its layers with its share.
    #[inline(always)]
    fn each(&self, inputs: Inputs, mut visit: impl FnMut(usize, &[f64], &Layer, f64)) {
        let (count, state) =
            (inputs.states.len() / self.states(), &mut [0.0; MAX_STATES][..self.states()]);
        let is_shared = inputs.parameters.len() == self.parameters();
        for s in 0..count {
            (0..state.len()).for_each(|k| state[k] = inputs.states[k * count + s]);
            if let [layer] = &self.layers[..] {
                visit(s, state, layer, 1.0);
                continue;
            }
            let time = inputs.times.get(s).or(inputs.times.first()).copied().unwrap_or(0.0);
            let (regime, _) =
                self.regime(|j| inputs.parameters[if is_shared { j } else { j * count + s }]);
            self.layers_at(time, regime).for_each(|(layer, share)| visit(s, state, layer, share));
        }
    }

    /// Writes a batch of values, which are costs.
    pub fn values(&self, inputs: Inputs, out: &mut [f64]) {
        out.fill(0.0);
        self.each(inputs, |s, state, layer, share| out[s] += share * layer.value.value(state));
    }

    /// Writes a batch of their gradients.
    pub fn gradients(&self, inputs: Inputs, out: &mut [f64]) {
        let (count, gradient) =
            (out.len() / self.states(), &mut [0.0; MAX_STATES][..self.states()]);
        out.fill(0.0);
        self.each(inputs, |s, state, layer, share| {
            layer.value.gradient(state, gradient);
            gradient.iter().enumerate().for_each(|(k, slope)| out[k * count + s] += share * slope);
        });
    }

    /// Writes a batch of the shares of the nodes about each state that stop.
    pub fn stopping_shares(&self, inputs: Inputs, out: &mut [f64]) {
        out.fill(0.0);
        self.each(inputs, |s, state, layer, share| {
            layer.corners(state, |node, weight| {
                out[s] += share * weight * f64::from(layer.stops.get(node) == Some(&true))
            });
        });
    }

    /// Writes a batch of controls. `means` is working memory.
    pub fn act(
        &self,
        inputs: Inputs,
        out: &mut [f64],
        means: &mut Vec<f64>,
        workspace: &mut Workspace,
    ) {
        let (m, count) = (self.controls(), out.len() / self.controls());
        means.clear();
        means.resize(out.len(), 0.0);
        with_states!(self.states(), D => {
            // All layers have the same axes.
            let mesh = Mesh::<D>::new(&self.layers[0].value.axes);
            self.each(inputs, |s, state, layer, share| {
                let point = mesh.locate(0, state);
                for j in 0..m {
                    let control = mesh.interpolate(&point, |node| layer.controls[node * m + j]);
                    means[j * count + s] += share * control;
                }
            });
        });
        let [states, times, parameters] = inputs.arguments();
        self.guard.eval_block(workspace, count, &[states, means, times, parameters], out);
    }

    /// C99 for `static void name(const double *x, const double *t, const double *p, double *control)`.
    pub fn to_c(&self, name: &str) -> Result<String, Error> {
        let grid = &self.layers[0].value;
        let table: Vec<f64> =
            self.layers.iter().flat_map(|layer| &layer.controls).copied().collect();
        let fields = [
            ("STATES", self.states().to_string()),
            ("CONTROLS", self.controls().to_string()),
            ("PARAMETERS", self.parameters().to_string()),
            ("REGIME_COUNT", self.regimes.len().to_string()),
            ("TIME_COUNT", self.times.len().to_string()),
            ("NODES", grid.values.len().to_string()),
            ("BLENDS", u8::from(self.blends).to_string()),
            ("TIMES", c_source::list(&self.times)),
            // C has no empty arrays.
            ("REGIMES", c_source::list(&[self.regimes.concat(), vec![0.0]].concat())),
            ("TABLE", c_source::list(&table)),
            ("NAME", name.into()),
        ];
        let guard = self.guard.to_c(&format!("{name}_guard"))?;
        Ok([guard, grid.corners_to_c(name) + &c_source::fill(include_str!("controls.c"), &fields)]
            .join("\n"))
    }
}

impl Layer {
    /// Calls `visit` with the nodes about a state, and their weights.
    pub fn corners(&self, state: &[f64], mut visit: impl FnMut(usize, f64)) {
        with_states!(state.len(), D => {
            let mesh = Mesh::<D>::new(&self.value.axes);
            mesh.corners(&mesh.locate(0, state), |node, weight, _| visit(node, weight));
        });
    }
}
