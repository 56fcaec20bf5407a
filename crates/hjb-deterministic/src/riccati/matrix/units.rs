//! Balancing: units for the states in which no entry of a problem dwarfs the others.

use std::sync::Arc;

use faer::{Mat, MatRef};

use super::inner;

const SWEEPS: usize = 50;

/// Beyond this factor, the square of a unit would leave the range of `f64`.
const WIDEST: f64 = 1e150;

/// A change of coordinates `x = D z`. `D` is diagonal with powers of two, so it rounds nothing.
#[derive(Clone, Debug)]
pub struct Units {
    forward: Arc<[f64]>,
    backward: Arc<[f64]>,
}

/// The power of two that best shrinks `up(f) + down(1 / f)`, where each is `linear · f + square · f²`.
/// A gain that is small beside `fixed` is not worth taking.
fn best_factor(up: [f64; 2], down: [f64; 2], fixed: f64, unit: f64) -> f64 {
    let size = |f: f64| fixed + (up[0] + up[1] * f) * f + (down[0] + down[1] / f) / f;
    let mut factor = 1.0;
    if fixed > 0.0 || (up != [0.0; 2] && down != [0.0; 2]) {
        for step in [2.0, 0.5] {
            let allowed = |f: f64| (1.0 / WIDEST..WIDEST).contains(&(f * unit));
            while size(factor * step) < 0.9 * size(factor) && allowed(factor * step) {
                factor *= step;
            }
        }
    }
    factor
}

impl Units {
    /// The caller's own units.
    pub fn unit(states: usize) -> Self {
        let ones: Arc<[f64]> = std::iter::repeat_n(1.0, states).collect();
        Self { forward: ones.clone(), backward: ones }
    }

    /// The units that balance the rows of `a` against its columns.
    pub fn of(a: MatRef<f64>) -> Self {
        let none = vec![0.0; a.nrows()];
        Self::balancing(a, &none, &none)
    }

    /// The units that roughly minimise the sum of the Hamiltonian matrix's entries. `reach` and
    /// `weight` are the sizes of the diagonals of `B R⁻¹ Bᵀ` and of `Q`.
    pub fn balancing(a: MatRef<f64>, reach: &[f64], weight: &[f64]) -> Self {
        let n = a.nrows();
        let (mut d, mut inverse) = (vec![1.0; n], vec![1.0; n]);
        // For each state, the sizes of its column of `a` and then of its row.
        let mut couplings = vec![0.0; 2 * n * n];
        for (i, lines) in couplings.chunks_exact_mut(2 * n).enumerate() {
            let entries = a.col(i).iter().chain(a.row(i).iter());
            lines.iter_mut().zip(entries).for_each(|(size, entry)| *size = entry.abs());
            (lines[i], lines[n + i]) = (0.0, 0.0);
        }
        for _ in 0..SWEEPS {
            // One state at a time cannot trade all of Q against all of B R⁻¹ Bᵀ.
            let total = |sizes: &[f64], d: &[f64]| -> f64 {
                sizes.iter().zip(d).map(|(size, d)| size * d * d).sum()
            };
            let common =
                best_factor([0.0, total(weight, &d)], [0.0, total(reach, &inverse)], 0.0, d[0]);
            d.iter_mut().for_each(|d| *d *= common);
            inverse.iter_mut().for_each(|inverse| *inverse /= common);
            let mut settled = true;
            for (i, lines) in couplings.chunks_exact(2 * n).enumerate() {
                let (column, row) = (inner(&lines[..n], &inverse), inner(&lines[n..], &d));
                let up = [column * d[i], weight[i] * d[i] * d[i]];
                let down = [row * inverse[i], reach[i] * inverse[i] * inverse[i]];
                let factor = best_factor(up, down, a[(i, i)].abs(), d[i]);
                d[i] *= factor;
                inverse[i] /= factor;
                settled &= factor == 1.0;
            }
            if settled {
                break;
            }
        }
        Self { forward: d.into(), backward: inverse.into() }
    }

    /// The diagonal of `D` for a sparse matrix, whose entries are given as row, column and size.
    pub fn of_sparse(n: usize, entries: &[(usize, usize, f64)]) -> Vec<f64> {
        let (mut d, mut fixed) = (vec![1.0; n], vec![0.0; n]);
        entries.iter().filter(|e| e.0 == e.1).for_each(|&(i, _, size)| fixed[i] = size);
        for _ in 0..SWEEPS {
            let mut sums = vec![[0.0; 2]; n];
            for &(i, j, size) in entries.iter().filter(|e| e.0 != e.1) {
                let size = size * d[j] / d[i];
                sums[j][0] += size;
                sums[i][1] += size;
            }
            let mut settled = true;
            for (i, [column, row]) in sums.into_iter().enumerate() {
                // All states move at once, so each goes half of the way.
                let factor = best_factor([column, 0.0], [row, 0.0], fixed[i], d[i]);
                let doublings = (0.5 * factor.log2()).trunc();
                d[i] *= doublings.exp2();
                settled &= doublings == 0.0;
            }
            if settled {
                break;
            }
        }
        d
    }

    /// The change back.
    pub fn reversed(&self) -> Self {
        Self { forward: self.backward.clone(), backward: self.forward.clone() }
    }

    /// Whether all states share one unit, so that ratios of norms do not change.
    pub fn is_uniform(&self) -> bool {
        self.forward.iter().all(|&d| d == self.forward[0])
    }

    /// The Frobenius norm of `D⁻¹ X D⁻¹`: that of a form, back in the caller's units.
    pub fn callers_norm(&self, x: &Mat<f64>) -> f64 {
        let column = |(j, unit): (usize, &f64)| -> f64 {
            let entries = x.col_as_slice(j).iter().zip(&*self.backward);
            entries.map(|(entry, row)| (entry * (row * unit)).powi(2)).sum()
        };
        match self.backward.iter().enumerate().map(column).sum::<f64>() {
            sum @ 1e-250..1e300 => sum.sqrt(),
            _ => super::norm(&self.reversed().form(x.clone())),
        }
    }

    /// `D⁻¹ A D`.
    pub fn dynamics(&self, a: Mat<f64>) -> Mat<f64> {
        rescale(a, Some(&self.backward), Some(&self.forward))
    }

    /// `D⁻¹ B`, for a matrix that acts on the state.
    pub fn input(&self, b: Mat<f64>) -> Mat<f64> {
        rescale(b, Some(&self.backward), None)
    }

    /// `K D`, for a matrix that reads the state.
    pub fn output(&self, k: Mat<f64>) -> Mat<f64> {
        rescale(k, None, Some(&self.forward))
    }

    /// `D X D`, for a quadratic form in the state.
    pub fn form(&self, x: Mat<f64>) -> Mat<f64> {
        rescale(x, Some(&self.forward), Some(&self.forward))
    }
}

/// `a` with its rows and columns multiplied by these factors.
pub fn rescale(mut a: Mat<f64>, rows: Option<&[f64]>, columns: Option<&[f64]>) -> Mat<f64> {
    for j in 0..a.ncols() {
        let (column, factor) = (a.col_as_slice_mut(j), columns.map_or(1.0, |factors| factors[j]));
        match rows {
            Some(rows) => column.iter_mut().zip(rows).for_each(|(a, row)| *a *= row * factor),
            None => column.iter_mut().for_each(|a| *a *= factor),
        }
    }
    a
}
