//! Transposition between rows of data and blocks of points.

use core_linalg::simd::{self, Lanes, Simd};

/// Sets `out[j * stride + s]` to `data[starts[s] + j]`, for each `j` below `size`.
pub(super) fn gather(data: &[f64], starts: &[usize], size: usize, out: &mut [f64], stride: usize) {
    if size < 8 || starts.len() < 8 {
        for j in 0..size {
            let column = &data[j..];
            out[j * stride..].iter_mut().zip(starts).for_each(|(out, &start)| *out = column[start]);
        }
    } else {
        simd::dispatch!(|simd| in_tiles(simd, data, starts, size, out, stride));
    }
}

/// Square tiles, each transposed in registers. The last in each direction overlaps its neighbour.
#[inline(always)]
fn in_tiles<S: Simd>(
    simd: S,
    data: &[f64],
    starts: &[usize],
    size: usize,
    out: &mut [f64],
    stride: usize,
) {
    let n = Lanes::<S>::COUNT;
    for s in (0..starts.len()).step_by(n) {
        let s = s.min(starts.len() - n);
        let starts = &starts[s..s + n];
        for j in (0..size).step_by(n) {
            let j = j.min(size - n);
            let mut tile = [Lanes::splat(simd, 0.0); 16];
            for i in 0..n {
                tile[i] = Lanes::load(simd, &data[starts[i] + j..]);
            }
            for (i, column) in Lanes::transposed(tile)[..n].iter().enumerate() {
                column.store(&mut out[(j + i) * stride + s..]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use core_linalg::simd::pulp;

    use super::*;

    fn assert_transposes(simd: impl Simd) {
        let data: Vec<f64> = (0..200).map(f64::from).collect();
        let (starts, mut out) = ([7, 0, 31, 150, 7, 99, 12, 64, 3, 188, 41], [0.0; 12 * 11]);
        in_tiles(simd, &data, &starts, 12, &mut out, 11);
        assert!(out.iter().enumerate().all(|(k, &x)| x == (starts[k % 11] + k / 11) as f64));
    }

    #[test]
    fn tiles_transpose_at_every_register_width() {
        assert_transposes(pulp::Scalar::new());
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().into_iter().for_each(assert_transposes);
        simd::dispatch!(|simd| assert_transposes(simd));
    }
}
