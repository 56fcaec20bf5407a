//! The second differences that each cell's interpolation may rely on.

use std::array::from_fn;

use core_linalg::parallel;

use super::mesh::Mesh;

const BLOCK: usize = 4096;

/// The bend that a cell's corners agree on. It is never above the least, and it fades as they
/// differ, so that at a kink or a cliff the scheme is the monotone one.
#[inline(always)]
fn agreed(low: f64, high: f64, c: f64) -> f64 {
    let (least, most) = if low > 0.0 { (low, high) } else { (high, low) };
    if low > 0.0 || high < 0.0 {
        (0.5 * (least + most)).abs().min(c * least.abs()).copysign(least)
    } else {
        0.0
    }
}

/// Sets the bends of each cell, at its first node. With `settle` they may only shrink, which ends
/// any cycle between them and the values.
pub(super) fn update<const D: usize>(
    mesh: &Mesh<D>,
    values: &[f64],
    settle: bool,
    nodal: &mut [[f64; D]],
    bends: &mut [[f64; D]],
) {
    let work = (2 * D * mesh.nodes) as f64;
    parallel::for_each(nodal.chunks_mut(BLOCK).enumerate(), work, |(block, nodal)| {
        let first = block * BLOCK;
        for ((node, index), nodal) in (first..).zip(mesh.indices(first)).zip(nodal) {
            *nodal = from_fn(|k| {
                let [before, after] =
                    mesh.neighbors(k, index[k]).map(|by| values[node.wrapping_add_signed(by)]);
                // A wall has no bend, and `min` and `max` pass over its NaN.
                if mesh.neighbors(k, index[k]) == [0, 0] {
                    f64::NAN
                } else {
                    before + after - 2.0 * values[node]
                }
            });
        }
    });
    let (slack, relax) = (1.0, 1.0);
    let (nodal, last) = (&*nodal, mesh.nodes - mesh.corner_offset((1 << D) - 1));
    parallel::for_each(
        bends[..last].chunks_mut(BLOCK).enumerate(),
        work * D as f64,
        |(block, bends)| {
            for (node, bends) in (block * BLOCK..).zip(bends) {
                let (mut low, mut high) = ([f64::INFINITY; D], [f64::NEG_INFINITY; D]);
                for corner in 0..1 << D {
                    let at = nodal[node + mesh.corner_offset(corner)];
                    low = from_fn(|k| if at[k] < low[k] { at[k] } else { low[k] });
                    high = from_fn(|k| if at[k] > high[k] { at[k] } else { high[k] });
                }
                *bends = from_fn(|k| {
                    let (old, new) = (bends[k], agreed(low[k], high[k], slack));
                    if settle {
                        new.max(old.min(0.0)).min(old.max(0.0))
                    } else if old == 0.0 {
                        new
                    } else {
                        old + relax * (new - old)
                    }
                });
            }
        },
    );
}
