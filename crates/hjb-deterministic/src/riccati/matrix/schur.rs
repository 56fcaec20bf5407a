//! The real Schur form, by Francis's double-shift iteration. faer keeps its own private.

use core_linalg::dense::FactorError;
use core_linalg::progress;
use core_linalg::simd::{axpy, dot};
use faer::{Mat, MatRef, c64};

use crate::riccati::Error;

/// `A = Z T Zᵀ`, with `Z` orthogonal and `T` upper triangular in blocks of order one or two.
pub struct Schur {
    pub t: Mat<f64>,
    pub z: Mat<f64>,
    sums: Vec<f64>,
}

impl Schur {
    pub fn new(a: MatRef<f64>) -> Result<Self, Error> {
        let n = a.nrows();
        let mut schur = Self { t: a.to_owned(), z: Mat::identity(n, n), sums: vec![0.0; n] };
        for j in 0..n.saturating_sub(2) {
            progress::report("Hessenberg form", j, Some(n))?;
            let mut below = schur.t.col_as_slice(j)[j + 1..].to_vec();
            schur.reflect(&mut below, j + 1, j, n);
            schur.t.col_as_slice_mut(j)[j + 2..].fill(0.0);
        }
        let negligible = f64::EPSILON * a.norm_max();
        let (mut end, mut sweeps) = (n, 0);
        while end > 2 {
            progress::report("Schur form", n - end, Some(n))?;
            let start = (1..end).rfind(|&i| schur.t[(i, i - 1)].abs() <= negligible).unwrap_or(0);
            if start > 0 {
                schur.t[(start, start - 1)] = 0.0;
            }
            if end - start <= 2 {
                (end, sweeps) = (start, 0);
            } else if sweeps < 300 {
                sweeps += 1;
                schur.sweep(start, end, sweeps % 10 == 0);
            } else {
                return Err(FactorError::NotConverged.into());
            }
        }
        Ok(schur)
    }

    /// Applies the reflection that folds `v` onto its first entry to the rows and columns from
    /// `at`. `T` is zero in those rows before `first_column`, and in those columns from `rows`.
    #[inline(always)]
    fn reflect(&mut self, v: &mut [f64], at: usize, first_column: usize, rows: usize) {
        if v[1..].iter().all(|&entry| entry == 0.0) {
            return;
        }
        let head = v[0] + faer::ColRef::from_slice(v).norm_l2().copysign(v[0]);
        v.iter_mut().for_each(|entry| *entry /= head);
        v[0] = 1.0;
        let (n, beta) = (self.t.nrows(), -2.0 / dot(v, v));
        for j in first_column..n {
            let column = &mut self.t.col_as_slice_mut(j)[at..at + v.len()];
            if v.len() > 3 {
                axpy(column, beta * dot(v, column), v);
            } else {
                let sum = beta * v.iter().zip(&*column).map(|(v, t)| v * t).sum::<f64>();
                column.iter_mut().zip(&*v).for_each(|(t, v)| *t += sum * v);
            }
        }
        for (matrix, rows) in [(&mut self.t, rows), (&mut self.z, n)] {
            let sums = &mut self.sums[..rows];
            sums.copy_from_slice(&matrix.col_as_slice(at)[..rows]);
            for (j, &entry) in (at..).zip(&*v).skip(1) {
                axpy(sums, entry, &matrix.col_as_slice(j)[..rows]);
            }
            for (j, &entry) in (at..).zip(&*v) {
                axpy(&mut matrix.col_as_slice_mut(j)[..rows], beta * entry, sums);
            }
        }
    }

    /// One step on the block `start..end`. An `exceptional` shift breaks a cycle.
    fn sweep(&mut self, start: usize, end: usize, exceptional: bool) {
        let (t, last) = (&self.t, end - 1);
        let [first, second] = if exceptional {
            let size = t[(last, last - 1)].abs() + t[(last - 1, last - 2)].abs();
            let shift = c64::new(t[(last, last)] + 0.75 * size, 0.66 * size);
            [shift, shift.conj()]
        } else {
            block_modes(t.as_ref(), last - 1)
        };
        // The first column of (T − first)(T − second), divided by a subdiagonal entry.
        let (corner, below) = (t[(start, start)], t[(start + 1, start)]);
        let mut bulge = [
            ((corner - first) / below * (corner - second)).re + t[(start, start + 1)],
            corner + t[(start + 1, start + 1)] - (first + second).re,
            t[(start + 2, start + 1)],
        ];
        for at in start..last {
            let (count, rows) = ((end - at).min(3), end.min(at + 4));
            let previous = at.saturating_sub(1).max(start);
            if at > start {
                bulge[..count].copy_from_slice(&self.t.col_as_slice(previous)[at..at + count]);
            }
            if count == 3 {
                self.reflect(&mut bulge, at, previous, rows);
            } else {
                self.reflect(&mut bulge[..2], at, previous, rows);
            }
            if at > start {
                self.t.col_as_slice_mut(previous)[at + 1..at + count].fill(0.0);
            }
        }
    }

    /// The eigenvalues.
    pub fn modes(&self) -> Vec<c64> {
        let (t, mut modes) = (self.t.as_ref(), Vec::new());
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
    let block = t.submatrix(i, i, 2, 2);
    let size = block.norm_max().max(f64::MIN_POSITIVE);
    let [a, b, c, d] = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|place| block[place] / size);
    let root = c64::from(0.25 * (a - d) * (a - d) + b * c).sqrt();
    [root, -root].map(|root| (0.5 * (a + d) + root) * size)
}
