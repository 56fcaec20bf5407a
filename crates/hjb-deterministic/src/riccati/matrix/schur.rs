//! The real Schur form, by Francis's double-shift iteration. faer keeps its own private.
//!
//! The sweeps touch only the block that has yet to converge, and the basis. Two matrix products
//! then give the rest of the triangle, far more quickly than carrying it along would.

use core_linalg::dense::{FactorError, product};
use core_linalg::progress::Cancelled;
use core_linalg::simd::{self, Aligned, Simd, dot};
use faer::{Mat, MatRef, c64};

use super::pause;
use super::reflection::{Long, PADDING, RUN, Reflection, TINY, run_on_rows};
use crate::riccati::Error;

const MOST_SWEEPS: usize = 300;

/// `A = Z T Zᵀ`, with `Z` orthogonal and `T` upper triangular in blocks of order one or two.
pub struct Schur {
    pub t: Mat<f64>,
    pub z: Mat<f64>,
    /// The size of the largest entry of `A`.
    pub largest_entry: f64,
}

impl Schur {
    pub fn new(a: MatRef<f64>) -> Result<Self, Error> {
        let (n, largest_entry) = (a.nrows(), a.norm_max());
        let size = largest_entry.max(f64::MIN_POSITIVE);
        let mut work = Reduction::new(a, size);
        work.make_hessenberg()?;
        work.make_triangular()?;
        let z = work.view(&work.z).to_owned();
        let mut t = product(z.transpose(), product(a, z.as_ref()).as_ref());
        for (j, column) in work.t.chunks_exact(work.height).take(n).enumerate() {
            let lower = t.col_as_slice_mut(j).iter_mut().zip(column).skip(j);
            lower.for_each(|(entry, reduced)| *entry = size * reduced);
        }
        Ok(Self { t, z, largest_entry })
    }

    /// The eigenvalues.
    pub fn modes(&self) -> Vec<c64> {
        let (t, mut modes) = (self.t.as_ref(), Vec::with_capacity(self.t.nrows()));
        while let i = modes.len()
            && i < t.nrows()
        {
            if i + 1 < t.nrows() && t[(i + 1, i)] != 0.0 {
                modes.extend(block_modes(t, i));
            } else {
                modes.push(t[(i, i)].into());
            }
        }
        modes
    }
}

/// The eigenvalues of the block of order two at row and column `i`.
fn block_modes(t: MatRef<f64>, i: usize) -> [c64; 2] {
    let block = [(i, i), (i, i + 1), (i + 1, i), (i + 1, i + 1)].map(|place| t[place]);
    let size = block.iter().fold(f64::MIN_POSITIVE, |size, entry| entry.abs().max(size));
    let [a, b, c, d] = block.map(|entry| entry / size);
    let root = match 0.25 * (a - d) * (a - d) + b * c {
        square @ 0.0.. => c64::new(square.sqrt(), 0.0),
        square => c64::new(0.0, (-square).sqrt()),
    };
    [root, -root].map(|root| (0.5 * (a + d) + root) * size)
}

/// `T` and `Z` on their way, by columns. A spare row and column of zeros let the last reflection of
/// a sweep be like the others.
struct Reduction {
    n: usize,
    height: usize,
    t: Aligned,
    z: Aligned,
}

impl Reduction {
    /// Starts from `a / size`.
    fn new(a: MatRef<f64>, size: f64) -> Self {
        // An odd number of cache lines spreads each row over the whole cache.
        let (n, height) = (a.nrows(), (a.nrows() + 1).next_multiple_of(PADDING) | PADDING);
        let [mut t, mut z] = [(); 2].map(|()| Aligned::zeros(height * (n + 1)));
        for (j, column) in a.col_iter().enumerate() {
            t[j * height..].iter_mut().zip(column.iter()).for_each(|(t, a)| *t = a / size);
            z[j * height + j] = 1.0;
        }
        Self { n, height, t, z }
    }

    fn view<'a>(&self, entries: &'a [f64]) -> MatRef<'a, f64> {
        MatRef::from_column_major_slice_with_stride(entries, self.n, self.n, self.height)
    }

    fn make_hessenberg(&mut self) -> Result<(), Cancelled> {
        let (n, height) = (self.n, self.height);
        let [mut v, mut sums] =
            [(); 2].map(|()| Aligned::<f64>::zeros(n.next_multiple_of(PADDING)));
        for at in 1..n.saturating_sub(1) {
            pause(n)?;
            let below = &mut self.t[(at - 1) * height..][at..n];
            let (first, rest) = (below[0], dot(&below[1..], &below[1..]));
            let norm = (first * first + rest).sqrt().copysign(first);
            v.fill(0.0);
            v[at..n].copy_from_slice(below);
            below[1..].fill(0.0);
            if rest < TINY * TINY {
                continue;
            }
            (v[at], below[0]) = (first + norm, -norm);
            let reflection = Long { v: &v, first: at, beta: -1.0 / (norm * v[at]) };
            let [t, z] = [&mut self.t, &mut self.z].map(|all| &mut all[at * height..n * height]);
            simd::dispatch!(|simd| {
                reflection.on_rows(simd, t, height);
                reflection.on_columns(simd, t, height, &mut sums);
                reflection.on_columns(simd, z, height, &mut sums);
            });
        }
        Ok(())
    }

    fn make_triangular(&mut self) -> Result<(), Error> {
        let (n, height) = (self.n, self.height);
        let below = |i: usize| (i - 1) * height + i;
        let (mut end, mut sweeps) = (n, 0);
        while end > 2 {
            let start = (1..end).rfind(|&i| self.t[below(i)].abs() <= f64::EPSILON).unwrap_or(0);
            if start > 0 {
                self.t[below(start)] = 0.0;
            }
            if end - start <= 2 {
                pause(n)?;
                (end, sweeps) = (start, 0);
            } else if sweeps < MOST_SWEEPS {
                sweeps += 1;
                let bulge = self.bulge(start, end, sweeps % 10 == 0);
                simd::dispatch!(|simd| self.chase(simd, bulge, start, end));
            } else {
                return Err(FactorError::NotConverged.into());
            }
        }
        Ok(())
    }

    /// The first column of the block `start..end` times itself, each less one of its last two modes,
    /// and divided by a subdiagonal entry. An `exceptional` shift breaks a cycle.
    fn bulge(&self, start: usize, end: usize, exceptional: bool) -> [f64; 3] {
        let (t, last) = (self.view(&self.t), end - 1);
        let [first, second] = if exceptional {
            let size = t[(last, last - 1)].abs() + t[(last - 1, last - 2)].abs();
            let shift = c64::new(t[(last, last)] + 0.75 * size, 0.66 * size);
            [shift, shift.conj()]
        } else {
            block_modes(t, last - 1)
        };
        let (corner, below) = (t[(start, start)], t[(start + 1, start)]);
        [
            ((corner - first) / below * (corner - second)).re + t[(start, start + 1)],
            corner + t[(start + 1, start + 1)] - (first + second).re,
            t[(start + 2, start + 1)],
        ]
    }

    /// Chases a bulge down the block `start..end`. Rows are slow to reflect one at a time, so the
    /// columns that the bulge has yet to reach wait for a whole run of reflections.
    #[inline(always)]
    fn chase<S: Simd>(&mut self, simd: S, bulge: [f64; 3], start: usize, end: usize) {
        let (height, t, z) = (self.height, &mut self.t[..], &mut self.z[..]);
        let mut run = [Reflection::folding(bulge).0; RUN];
        for first in (start..end - 1).step_by(RUN) {
            let far = if first + 2 * PADDING <= end { first + PADDING } else { end };
            for (at, reflection) in (first..end - 1).zip(&mut run) {
                if at > start {
                    let head;
                    let bulge = &mut t[(at - 1) * height + at..][..3];
                    (*reflection, head) = Reflection::folding([bulge[0], bulge[1], bulge[2]]);
                    bulge.copy_from_slice(&[head, 0.0, 0.0]);
                }
                reflection.on_rows(&mut t[at * height..far * height], height, at);
                reflection.on_columns(
                    simd,
                    &mut t[at * height..],
                    height,
                    [start, end.min(at + 4)],
                );
                reflection.on_columns(simd, &mut z[at * height..], height, [0, self.n]);
            }
            if far < end {
                run_on_rows(simd, &run, &mut t[far * height..end * height], height, first);
            }
        }
    }
}
