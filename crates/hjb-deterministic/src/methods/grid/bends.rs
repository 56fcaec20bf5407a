//! The second differences that each cell's interpolation may rely on.

use std::array::from_fn;

use core_linalg::parallel;

use super::mesh::Mesh;

const BLOCK: usize = 4096;

/// The bend that a cell's corners agree on: their middle where they are close, little more than
/// the least where they are not, and zero if they differ in sign. At a kink or a cliff the scheme
/// is thus the monotone one. Up to `trusted`, the regulator's bend, the middle is believed anyway:
/// in a narrow valley of the value, doubting it would feed the very roughness that raised the doubt.
#[inline(always)]
fn agreed(low: f64, high: f64, trusted: f64) -> f64 {
    const SLACK: f64 = 1.4;
    (0.5 * (low + high)).min((SLACK * low).max(trusted)).max(SLACK * high.min(0.0))
}

/// Sets the bends of each cell, at its first node. With `settle` they may only shrink, which ends
/// any cycle between them and the values.
pub(super) fn update<const D: usize>(
    mesh: &Mesh<D>,
    values: &[f64],
    curvature: &[[f64; D]; D],
    settle: bool,
    nodal: &mut [[f64; D]],
    bends: &mut [[f64; D]],
) {
    let work = (2 * D * mesh.nodes) as f64;
    parallel::for_each(nodal.chunks_mut(BLOCK).enumerate(), work, |(block, nodal)| {
        let first = block * BLOCK;
        for ((node, index), nodal) in (first..).zip(mesh.indices(first)).zip(nodal) {
            *nodal = from_fn(|k| mesh.second_difference(values, node, k, index[k]));
        }
    });
    let trusted: [f64; D] = from_fn(|k| curvature[k][k].max(0.0) * mesh.axes[k].spacing.powi(2));
    let (nodal, last) = (&*nodal, mesh.nodes - mesh.corner_offset((1 << D) - 1));
    parallel::for_each(bends[..last].chunks_mut(BLOCK).enumerate(), work, |(block, bends)| {
        for (node, bends) in (block * BLOCK..).zip(bends) {
            let (mut low, mut high) = ([f64::MAX; D], [f64::MIN; D]);
            for corner in 0..1 << D {
                // These comparisons pass over a wall's NaN.
                let at = nodal[node + mesh.corner_offset(corner)];
                low = from_fn(|k| if at[k] < low[k] { at[k] } else { low[k] });
                high = from_fn(|k| if at[k] > high[k] { at[k] } else { high[k] });
            }
            *bends = from_fn(|k| {
                let (old, new) = (bends[k], agreed(low[k], high[k], trusted[k]));
                if settle { new.max(old.min(0.0)).min(old.max(0.0)) } else { new }
            });
        }
    });
}
