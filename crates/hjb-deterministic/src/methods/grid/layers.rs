//! The tables that a solved level leaves.

use std::array::from_fn;

use super::field::tabulate;
use super::level::Level;
use super::plant::quadratic;
use super::scheme::Scheme;
use crate::law::table::{Axis, Layer, ValueGrid};

impl<const D: usize> Level<'_, D> {
    /// The tables of each regime.
    pub fn layers(&self) -> Vec<Layer> {
        let Scheme { plant, field, rest, .. } = &self.scheme;
        let (mesh, m) = (&field.mesh, plant.problem.controls());
        let mut slopes = vec![[0.0; D]; field.values.len()];
        tabulate(mesh, &mut slopes, |site, slope| *slope = field.smooth_gradient(site));
        let (mut curvature, mut resting_node, mut growth) = (vec![0.0; D * D], None, 1.0f64);
        if let Some((node, _)) = rest.filter(|_| plant.is_undiscounted() && plant.is_plain) {
            (resting_node, slopes[node]) = (Some(node), [0.0; D]);
        }
        if let Some(at) = &plant.regulator {
            curvature = (0..D * D).map(|k| at.curvature[(k / D, k % D)]).collect();
            let point = mesh.locate(0, &at.state);
            for corner in 0..1 << D {
                let state: [f64; D] =
                    from_fn(|k| [mesh.axes[k].low(), mesh.axes[k].high()][corner >> k & 1]);
                let rise = field.value(&mesh.locate(0, &state)) - field.value(&point);
                growth = growth.min((rise / quadratic(at, state)).abs());
            }
            mesh.corners(&point, |node, _, _| {
                // Resting is optimal unless the node's value is below that of rest by more than the
                // discretisation can explain.
                let local = |k: usize| {
                    let width = mesh.axes[k].width(point.base.index[k]);
                    (at.costate[k].abs() + 4.0 * at.curvature[(k, k)].abs() * width) * width
                };
                if rest.is_some_and(|rest| {
                    node == rest.0 && field.values[node] >= rest.1 - (0..D).map(local).sum::<f64>()
                }) {
                    (resting_node, slopes[node]) = (Some(node), from_fn(|k| at.costate[k]));
                }
            });
        }
        let layer = |regime: usize| {
            let nodes = regime * mesh.nodes..(regime + 1) * mesh.nodes;
            let stoppers = self
                .blocks
                .iter()
                .filter(|block| block.regime == regime && block.stopping_costs.is_some());
            let value = ValueGrid {
                axes: mesh.axes.map(Axis::clone).into(),
                values: field.values[nodes.clone()].into(),
                slopes: slopes[nodes.clone()].concat(),
                curvature: curvature.clone(),
                resting_node,
                growth,
                outer: None,
            };
            let controls = self.policy[nodes.start * m..nodes.end * m].into();
            Layer {
                value,
                controls,
                stops: stoppers.flat_map(|block| &block.stops).copied().collect(),
            }
        };
        (0..plant.regimes.len()).map(layer).collect()
    }
}
