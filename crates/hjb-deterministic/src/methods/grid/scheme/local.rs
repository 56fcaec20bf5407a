//! Local moves: the links of a node to its neighbours.

use std::array::from_fn;

use super::{Move, Scheme};
use crate::law::table::mesh::{SIGNS, Site};

impl<const D: usize> Scheme<'_, D> {
    /// Central differences, with just enough more diffusion to make every weight positive. Without
    /// noise that is the upwind scheme. The correction takes the diffusion out again.
    #[inline(always)]
    pub(super) fn local_links(
        &self,
        site: Site<D>,
        step: &Move<D>,
        link: &mut impl FnMut(usize, f64),
    ) -> f64 {
        let (mesh, limited) = (&self.field.mesh, &self.field.limited);
        let neighbors: [_; D] = from_fn(|k| [mesh.neighbor(site, k, 0), mesh.neighbor(site, k, 1)]);
        // Correlated noise links to two diagonal neighbours, and takes that weight from the axial
        // links.
        let mut taken = [[0.0; 2]; D];
        for k in 1..D {
            for j in (0..k).filter(|&j| step.spread[k][j] != 0.0) {
                let ([Some(below), Some(above)], [Some(_), Some(_)]) = (neighbors[k], neighbors[j])
                else {
                    continue;
                };
                for (side, first) in [below, above].into_iter().enumerate() {
                    let other = if step.spread[k][j] > 0.0 { side } else { 1 - side };
                    let Some(second) = mesh.neighbor(first.site, j, other) else { continue };
                    let weight = step.spread[k][j].abs() * first.per_distance * second.per_distance;
                    link(second.site.node, weight);
                    taken[k][side] += weight;
                    taken[j][other] += weight;
                }
            }
        }
        let mut correction = 0.0;
        for k in 0..D {
            let (drift, variance) = (step.shift[k], 2.0 * step.spread[k][k]);
            match neighbors[k] {
                [Some(below), Some(above)] => {
                    let span = below.distance + above.distance;
                    let down =
                        variance - drift * above.distance - taken[k][0] * below.distance * span;
                    let up =
                        variance + drift * below.distance - taken[k][1] * above.distance * span;
                    let (added, per_span) = (-down.min(up).min(0.0), 1.0 / span);
                    link(below.site.node, (down + added) * below.per_distance * per_span);
                    link(above.site.node, (up + added) * above.per_distance * per_span);
                    correction -=
                        0.5 * added * limited[if up > down { above.edge } else { below.edge }][k];
                }
                [Some(inner), None] | [None, Some(inner)] => {
                    let side = usize::from(site.index[k] > 0);
                    let speed = (-SIGNS[side] * drift).max(0.0);
                    // Controlled noise is not reflected at a bound, or the law would use it to
                    // leave the bound for free.
                    let is_reflected = !(self.walls[k][side].blocks && self.plant.steered[k][1]);
                    let reflection = f64::from(is_reflected) * variance * inner.per_distance;
                    link(inner.site.node, (speed + reflection) * inner.per_distance);
                    correction -= 0.5 * speed * inner.distance * limited[inner.edge][k];
                }
                [None, None] => {}
            }
        }
        correction
    }
}
