//! The slopes of the value at the nodes, which do not reach across a kink.

use core_linalg::parallel;

use super::mesh::Mesh;

const BLOCK: usize = 4096;

/// The five nodes about one index of an axis, and the share of each parabola through three of them.
#[derive(Clone, Copy)]
struct Stencil {
    offsets: [isize; 5],
    shares: [f64; 3],
}

fn stencils<const D: usize>(mesh: &Mesh<D>, k: usize) -> Vec<Stencil> {
    let stencil = |index: usize| {
        let nodes = [-2, -1, 0, 1, 2].map(|by| mesh.axes[k].neighbor(index, by));
        let offset = |node: usize| (node as isize - index as isize) * mesh.strides[k] as isize;
        // Where the value is smooth, these shares are of fourth order.
        let share =
            |j: usize| if nodes[j..j + 3].contains(&None) { 0.0 } else { [1.0, 4.0, 1.0][j] };
        Stencil { offsets: nodes.map(|node| node.map_or(0, offset)), shares: [0, 1, 2].map(share) }
    };
    (0..=mesh.axes[k].cells).map(stencil).collect()
}

/// A weighted essentially non-oscillatory slope: the more a parabola bends, the less it counts.
#[inline(always)]
fn slope(v: [f64; 5], shares: [f64; 3]) -> f64 {
    let rises = [v[1] - v[0], v[2] - v[1], v[3] - v[2], v[4] - v[3]];
    let bends = [rises[1] - rises[0], rises[2] - rises[1], rises[3] - rises[2]];
    let floor = 1e-6 * (rises[1] * rises[1] + rises[2] * rises[2]) + 1e-150;
    let rough = bends.map(|bend| bend * bend + floor);
    let left = shares[0] * rough[1] * rough[2];
    let middle = shares[1] * rough[0] * rough[2];
    let right = shares[2] * rough[0] * rough[1];
    let sum = left * (rises[1] + 0.5 * bends[0])
        + middle * 0.5 * (rises[1] + rises[2])
        + right * (rises[2] - 0.5 * bends[2]);
    sum / (left + middle + right)
}

/// Sets the slopes, in value per cell.
pub(super) fn update<const D: usize>(mesh: &Mesh<D>, values: &[f64], slopes: &mut [[f64; D]]) {
    let stencils: [_; D] = std::array::from_fn(|k| stencils(mesh, k));
    let work = (5 * D * mesh.nodes) as f64;
    parallel::for_each(slopes.chunks_mut(BLOCK).enumerate(), work, |(block, slopes)| {
        let first = block * BLOCK;
        for ((node, index), slopes) in (first..).zip(mesh.indices(first)).zip(slopes) {
            for k in 0..D {
                let Stencil { offsets, shares } = stencils[k][index[k]];
                slopes[k] = slope(offsets.map(|by| values[node.wrapping_add_signed(by)]), shares);
            }
        }
    });
}
