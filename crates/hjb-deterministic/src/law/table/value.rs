//! A value function on a mesh.

use std::array::from_fn;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::mesh::{Mesh, with_states};
use super::{Axis, MAX_STATES, on_rows};
use crate::{Error, c_source};

/// A value function and its gradient, tabulated on a mesh.
///
/// Beyond the mesh it is extrapolated with a share of the regulator's curvature. In the cells that
/// touch the equilibrium, the gradient blends into the regulator's, so that the law settles exactly
/// there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Saved")]
pub struct ValueGrid {
    pub(crate) axes: Vec<Axis>,
    pub(crate) values: Vec<f64>,
    /// The gradient at each node.
    pub(crate) slopes: Vec<f64>,
    /// The regulator's curvature by rows, or zeros.
    pub(crate) curvature: Vec<f64>,
    /// The node of the equilibrium, if it is optimal to rest there.
    pub(crate) resting_node: Option<usize>,
    /// The share of that curvature that is used beyond the mesh. It is small if the value levels
    /// off.
    pub(crate) growth: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) outer: Option<Box<Outer>>,
}

/// Another mesh, which is used for the states outside the box `beyond`. For a rotated mesh that box
/// is empty, so it is used for all. Files from 0.2.0 have a coarse unrotated mesh around a fine
/// one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outer {
    pub beyond: Vec<[f64; 2]>,
    /// The matrix that gives its coordinates, by rows. There is none if they are the states.
    #[serde(default)]
    pub turn: Vec<f64>,
    pub grid: ValueGrid,
}

impl Outer {
    /// Returns the value or, if `gradient` is given, writes that instead.
    pub fn evaluate(&self, state: &[f64], gradient: Option<&mut [f64]>) -> f64 {
        if self.turn.is_empty() {
            return self.grid.dispatch(state, gradient);
        }
        let (d, [mut turned, mut slope]) = (state.len(), [[0.0; MAX_STATES]; 2]);
        (0..d * d).for_each(|k| turned[k / d] += self.turn[k] * state[k % d]);
        let Some(gradient) = gradient else { return self.grid.value(&turned[..d]) };
        self.grid.gradient(&turned[..d], &mut slope[..d]);
        (0..d).for_each(|k| gradient[k] = (0..d).map(|i| self.turn[i * d + k] * slope[i]).sum());
        0.0
    }

    fn turn_to_c(&self, name: &str) -> Result<String, Error> {
        let states = self.beyond.len().to_string();
        let fields =
            [("STATES", states), ("TURN", c_source::list(&self.turn)), ("NAME", name.into())];
        Ok(self.grid.to_c(&format!("{name}_turned"))?
            + &c_source::fill(include_str!("turn.c"), &fields))
    }
}

/// A grid as it is read. Until version 0.2.0 its axes were even, and its lengths were in cells.
#[derive(Deserialize)]
struct Saved {
    axes: Vec<SavedAxis>,
    values: Vec<f64>,
    slopes: Vec<f64>,
    curvature: Vec<f64>,
    resting_node: Option<usize>,
    growth: Option<f64>,
    rest: Option<Vec<f64>>,
    outer: Option<Box<Outer>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SavedAxis {
    nodes: Vec<f64>,
    periodic: bool,
    low: f64,
    spacing: Option<f64>,
    cells: usize,
}

impl TryFrom<Saved> for ValueGrid {
    type Error = &'static str;

    fn try_from(saved: Saved) -> Result<Self, Self::Error> {
        let Saved { mut axes, values, mut slopes, mut curvature, rest, outer, .. } = saved;
        let (d, units): (_, Vec<f64>) =
            (axes.len(), axes.iter().map(|axis| axis.spacing.unwrap_or(1.0)).collect());
        for axis in axes.iter_mut().take(MAX_STATES).filter(|axis| axis.cells < values.len()) {
            if let Some(spacing) = axis.spacing {
                axis.nodes = (0..=axis.cells).map(|i| axis.low + i as f64 * spacing).collect();
            }
        }
        let node_of = |rest: Vec<f64>| {
            axes.iter()
                .zip(rest)
                .fold(0.0, |node, (axis, at)| node * axis.nodes.len() as f64 + at.round())
        };
        let resting_node = saved.resting_node.or(rest.map(|rest| node_of(rest) as usize));
        let increases = |nodes: &[f64]| {
            nodes.len() > 1
                && nodes.windows(2).all(|pair| pair[0] < pair[1] && (pair[1] - pair[0]).is_finite())
        };
        let is_sound = (1..=MAX_STATES).contains(&d)
            && axes.iter().all(|axis| increases(&axis.nodes))
            && values.len() as f64
                == axes.iter().map(|axis| axis.nodes.len() as f64).product::<f64>()
            && [slopes.len(), curvature.len()] == [d * values.len(), d * d]
            && resting_node.is_none_or(|node| node < values.len())
            && outer.iter().all(|outer| {
                [outer.beyond.len(), outer.grid.axes.len()] == [d; 2]
                    && [0, d * d].contains(&outer.turn.len())
            });
        if !is_sound {
            return Err("the grid's tables do not fit its axes");
        }
        slopes.iter_mut().enumerate().for_each(|(i, slope)| *slope /= units[i % d]);
        curvature.iter_mut().enumerate().for_each(|(i, bend)| *bend /= units[i / d] * units[i % d]);
        let axes = axes.into_iter().map(|axis| Axis::new(axis.nodes, axis.periodic)).collect();
        let growth = saved.growth.unwrap_or(1.0);
        Ok(Self { axes, values, slopes, curvature, resting_node, growth, outer })
    }
}

impl ValueGrid {
    /// The nodes along each state.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The value at each node. The last axis varies fastest.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// Returns the value or, if `gradient` is given, writes that instead. `value.c` computes the
    /// same gradient: change the two together.
    #[inline(always)]
    fn evaluate<const D: usize>(&self, state: &[f64], gradient: Option<&mut [f64]>) -> f64 {
        let (mesh, slopes) = (Mesh::<D>::new(&self.axes), self.slopes.as_chunks::<D>().0);
        let bend =
            |by: [f64; D], k: usize| (0..D).map(|j| self.curvature[k * D + j] * by[j]).sum::<f64>();
        let is_open = mesh.axes.map(|axis| f64::from(!axis.is_periodic()));
        let beyond: [f64; D] = from_fn(|k| is_open[k] * (state[k] - mesh.axes[k].fold(state[k])));
        let point = mesh.locate(0, state);
        let offset = |corner: usize| -> [f64; D] {
            from_fn(|k| {
                (point.fraction[k] - (corner >> k & 1) as f64)
                    * mesh.axes[k].width(point.base.index[k])
            })
        };
        let (mut slope, mut value, mut rest) = ([0.0; D], 0.0, None);
        mesh.corners(&point, |node, weight, corner| {
            slope = from_fn(|k| slope[k] + weight * slopes[node][k]);
            if gradient.is_none() {
                // Half the rise of each corner's tangent plane makes this exact for quadratics.
                value += weight
                    * (self.values[node]
                        + 0.5 * (0..D).map(|k| slopes[node][k] * offset(corner)[k]).sum::<f64>());
            } else if Some(node) == self.resting_node {
                rest = Some((node, weight, offset(corner)));
            }
        });
        let Some(gradient) = gradient else {
            return value
                + (0..D)
                    .map(|k| beyond[k] * (slope[k] + 0.5 * self.growth * bend(beyond, k)))
                    .sum::<f64>();
        };
        for k in 0..D {
            let turn = rest.map_or(0.0, |(node, share, by)| {
                share * (slopes[node][k] + bend(by, k) - slope[k])
            });
            gradient[k] = slope[k] + turn + is_open[k] * self.growth * bend(beyond, k);
        }
        0.0
    }

    fn dispatch(&self, state: &[f64], gradient: Option<&mut [f64]>) -> f64 {
        assert_eq!(state.len(), self.axes.len(), "the state's length must be the grid's");
        match &self.outer {
            Some(outer)
                if state.iter().zip(&outer.beyond).any(|(x, [low, high])| x < low || x > high) =>
            {
                outer.evaluate(state, gradient)
            }
            _ => with_states!(state.len(), D => self.evaluate::<D>(state, gradient)),
        }
    }

    /// The value at one state. A wrong length panics.
    pub fn value(&self, state: &[f64]) -> f64 {
        self.dispatch(state, None)
    }

    /// Writes the gradient at one state, without allocating. A wrong length panics.
    pub fn gradient(&self, state: &[f64], gradient: &mut [f64]) {
        self.dispatch(state, Some(gradient));
    }

    /// The value at each row of `states`, which are checked.
    pub fn value_rows(&self, states: MatRef<f64>) -> Result<Vec<f64>, Error> {
        let values =
            on_rows(states, [self.axes.len(), 1], &|_, state, out| out[0] = self.value(state))?;
        Ok(values.col_as_slice(0).into())
    }

    /// The gradient at each row of `states`, which are checked.
    pub fn gradient_rows(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        on_rows(states, [self.axes.len(); 2], &|_, state, out| self.gradient(state, out))
    }

    /// C99 for `static void name(const double *x, double *gradient)`, which needs `<math.h>`.
    pub fn to_c(&self, name: &str) -> Result<String, Error> {
        c_source::check_name(name)?;
        let Some(outer) = &self.outer else { return Ok(self.mesh_to_c(name)) };
        if !outer.turn.is_empty() {
            return outer.turn_to_c(name);
        }
        let test = |(k, ends): (usize, &[f64; 2])| {
            let [low, high] = ends.map(|end| c_source::list(&[end]));
            format!("x[{k}] < {low} || x[{k}] > {high}")
        };
        let beyond = outer.beyond.iter().enumerate().map(test).collect::<Vec<_>>().join(" || ");
        let choice = format!(
            "static void {name}(const double *x, double *gradient) {{\n    \
             ({beyond} ? {name}_outer : {name}_inner)(x, gradient);\n}}\n"
        );
        let inner = self.mesh_to_c(&format!("{name}_inner"));
        Ok([inner, outer.grid.to_c(&format!("{name}_outer"))?, choice].join("\n"))
    }

    fn mesh_to_c(&self, name: &str) -> String {
        let fields = [
            ("STATES", self.axes.len().to_string()),
            ("PERIODIC", self.axes_to_c(|axis| axis.is_periodic().into())),
            ("SLOPES", c_source::list(&self.slopes)),
            ("CURVATURE", c_source::list(&self.curvature)),
            ("GROWTH", c_source::list(&[self.growth])),
            ("REST", self.resting_node.map_or("-1".into(), |node| node.to_string())),
            ("NAME", name.into()),
        ];
        self.corners_to_c(name) + &c_source::fill(include_str!("value.c"), &fields)
    }

    /// A C list with a number for each axis.
    fn axes_to_c(&self, number: fn(&Axis) -> usize) -> String {
        self.axes.iter().map(|axis| number(axis).to_string()).collect::<Vec<_>>().join(", ")
    }

    /// C99 for `name_corners`, which finds the cell of a state.
    pub(super) fn corners_to_c(&self, name: &str) -> String {
        let nodes: Vec<f64> = self.axes.iter().flat_map(Axis::nodes).copied().collect();
        let fields = [
            ("STATES", self.axes.len().to_string()),
            ("NODES", c_source::list(&nodes)),
            ("CELLS", self.axes_to_c(Axis::cells)),
            ("PERIODIC", self.axes_to_c(|axis| axis.is_periodic().into())),
            ("NAME", name.into()),
        ];
        c_source::fill(include_str!("corners.c"), &fields)
    }
}
