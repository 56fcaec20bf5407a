//! A sparse pair `(A, E)`, and the factors of `A + σE` for the shifts in use.

use std::collections::VecDeque;

use core_linalg::check::{self, Fault, InputError};
use core_linalg::parallel;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::cholesky::{self, LltRef, SymbolicCholesky};
use faer::sparse::linalg::{LuError, lu};
use faer::sparse::{SparseColMat, SparseColMatRef, SymbolicSparseColMat};
use faer::{Conj, Mat, MatMut, MatRef, Par, Side, c64};

use super::iteration::{Shifted, side_by_side};
use crate::riccati::Error;
use crate::riccati::matrix::Units;

/// So many factorisations are kept: enough for real modes that span twelve decades.
const KEPT: usize = 12;

pub struct Pencil {
    /// Where each column's entries begin.
    starts: Vec<usize>,
    /// The row, and the values of `A` and `E`.
    entries: Vec<(usize, [f64; 2])>,
    /// `A` and `E` again, for products.
    by_rows: [Rows; 2],
    pub is_symmetric: bool,
    /// The powers of two by which the rows and the columns were multiplied to balance the pair.
    pub units: [Vec<f64>; 2],
}

impl Pencil {
    /// `shares` says how much of `a`, and then of `e`, goes into each matrix of the pair.
    pub fn new(
        a: SparseColMatRef<usize, f64>,
        e: Option<SparseColMatRef<usize, f64>>,
        shares: [[f64; 2]; 2],
        transposed: bool,
    ) -> Result<Self, InputError> {
        let n = a.nrows();
        check::memory(
            "A",
            128.0 * (n + a.compute_nnz() + e.map_or(0, |e| e.compute_nnz())) as f64,
        )?;
        let mut all = Vec::new();
        for (matrix, shares) in [Some(a), e].into_iter().zip(shares) {
            let mut push = |row, column, value: f64| {
                let place = if transposed { (row, column) } else { (column, row) };
                all.push((place, shares.map(|share| share * value)));
            };
            match matrix {
                Some(matrix) => matrix.triplet_iter().for_each(|t| push(t.row, t.col, *t.val)),
                None => (0..n).for_each(|i| push(i, i, 1.0)),
            }
        }
        all.sort_by_key(|entry| entry.0);
        all.dedup_by(|later, kept| {
            let is_same = later.0 == kept.0;
            (0..2).filter(|_| is_same).for_each(|k| kept.1[k] += later.1[k]);
            is_same
        });
        let units = balancing(n, e, &all);
        for ((column, row), values) in &mut all {
            *values = values.map(|value| value * units[0][*row] * units[1][*column]);
        }
        let starts: Vec<_> = (0..=n).map(|j| all.partition_point(|entry| entry.0.0 < j)).collect();
        // Assembly may round the two triangles differently. The residual is that of the true matrices.
        let is_mirrored = |&((j, i), values): &((usize, usize), [f64; 2])| {
            let mirror = all[starts[i]..starts[i + 1]].binary_search_by_key(&j, |entry| entry.0.1);
            let other = mirror.map_or([0.0; 2], |place| all[starts[i] + place].1);
            (0..2).all(|k| (values[k] - other[k]).abs() <= 4.0 * f64::EPSILON * values[k].abs())
        };
        let is_symmetric = all.iter().all(is_mirrored);
        let by_rows = [0, 1].map(|side| {
            let entries = all.iter().map(|&((column, row), values)| (row, (column, values[side])));
            Rows::new(n, entries.filter(|entry| entry.1.1 != 0.0).collect())
        });
        Ok(Self {
            starts,
            by_rows,
            entries: all.into_iter().map(|(at, v)| (at.1, v)).collect(),
            is_symmetric,
            units,
        })
    }

    fn columns(&self) -> impl Iterator<Item = &[(usize, [f64; 2])]> {
        self.starts.windows(2).map(|ends| &self.entries[ends[0]..ends[1]])
    }

    /// `[A x, E x]`.
    pub fn times(&self, x: MatRef<f64>) -> [Mat<f64>; 2] {
        self.by_rows.each_ref().map(|matrix| matrix.times(x))
    }

    /// `−(A + σE)`, which is positive definite if the pair is symmetric and stable. For a complex `σ`
    /// it acts on real parts above imaginary ones, which spares compiling a second factorisation.
    fn negated(&self, sigma: c64) -> SparseColMat<usize, f64> {
        let (n, parts) = (self.starts.len() - 1, if sigma.im == 0.0 { 1 } else { 2 });
        let (mut starts, mut rows, mut values) = (vec![0], Vec::new(), Vec::new());
        for (across, column) in (0..parts).flat_map(|part| self.columns().map(move |c| (part, c))) {
            for down in 0..parts {
                let turn = (down as f64 - across as f64) * sigma.im;
                for &(row, [a, e]) in column.iter().filter(|entry| turn == 0.0 || entry.1[1] != 0.0)
                {
                    rows.push(down * n + row);
                    values.push(if turn == 0.0 { -a - sigma.re * e } else { -turn * e });
                }
            }
            starts.push(rows.len());
        }
        SparseColMat::new(
            SymbolicSparseColMat::new_checked(parts * n, parts * n, starts, None, rows),
            values,
        )
    }
}

/// Factors for the rows and the columns that give `e` a diagonal near 1, and then balance the pair's
/// first matrix. A symmetric pair stays so.
fn balancing(
    n: usize,
    e: Option<SparseColMatRef<usize, f64>>,
    pair: &[((usize, usize), [f64; 2])],
) -> [Vec<f64>; 2] {
    let mut light = vec![1.0; n];
    for mass in e.iter().flat_map(|e| e.triplet_iter()) {
        if mass.row == mass.col && mass.val.is_normal() {
            light[mass.row] = (-0.5 * mass.val.abs().log2()).round().exp2();
        }
    }
    let size =
        |&((j, i), [a, _]): &((usize, usize), [f64; 2])| (i, j, a.abs() * light[i] * light[j]);
    let d = Units::of_sparse(n, &pair.iter().map(size).collect::<Vec<_>>());
    [-1, 1].map(|power| light.iter().zip(&d).map(|(light, d)| light * d.powi(power)).collect())
}

/// A sparse matrix by rows, in which a product reads much and writes little.
struct Rows {
    starts: Vec<usize>,
    /// The column and the value.
    entries: Vec<(usize, f64)>,
}

impl Rows {
    fn new(order: usize, mut all: Vec<(usize, (usize, f64))>) -> Self {
        all.sort_by_key(|entry| entry.0);
        let starts = (0..=order).map(|i| all.partition_point(|entry| entry.0 < i)).collect();
        Self { starts, entries: all.into_iter().map(|entry| entry.1).collect() }
    }

    fn times(&self, x: MatRef<f64>) -> Mat<f64> {
        let mut image = Mat::zeros(x.nrows(), x.ncols());
        let columns: Vec<_> = image.col_iter_mut().zip(x.col_iter()).collect();
        parallel::for_each(columns, (self.entries.len() * x.ncols()) as f64, |(image, x)| {
            for (image, ends) in image.iter_mut().zip(self.starts.windows(2)) {
                *image = self.entries[ends[0]..ends[1]].iter().map(|&(j, a)| a * x[j]).sum();
            }
        });
        image
    }
}

enum Factor {
    Cholesky(Vec<f64>),
    Lu(Box<lu::NumericLu<usize, f64>>),
}

/// The factorisations that were last used, and the orderings that they share.
pub struct Factors<'a> {
    pub pencil: &'a Pencil,
    kept: VecDeque<(c64, Factor)>,
    /// The shift of least modulus so far.
    pub slowest: Option<c64>,
    cholesky: Option<SymbolicCholesky<usize>>,
    /// For real shifts, and for complex ones.
    lu: [Option<lu::SymbolicLu<usize>>; 2],
}

/// faer's sparse routines fail for want of memory, or of indices.
fn too_large<E>(_: E) -> Error {
    Fault::TooLarge { bytes: core_linalg::memory::limit() }.of("the factors of A").into()
}

impl<'a> Factors<'a> {
    pub fn new(pencil: &'a Pencil) -> Self {
        Self { pencil, kept: VecDeque::new(), slowest: None, cholesky: None, lu: [None, None] }
    }

    pub fn shifts(&self) -> impl Iterator<Item = c64> {
        self.kept.iter().map(|kept| kept.0)
    }

    fn factor(&mut self, sigma: c64) -> Result<Option<Factor>, Error> {
        let (matrix, par) = (self.pencil.negated(sigma), Par::Seq);
        if self.pencil.is_symmetric && sigma.im == 0.0 {
            let order = || {
                cholesky::factorize_symbolic_cholesky(
                    matrix.symbolic(),
                    Side::Lower,
                    Default::default(),
                    Default::default(),
                )
            };
            let symbolic = self.cholesky.take().map_or_else(order, Ok).map_err(too_large)?;
            let symbolic = self.cholesky.insert(symbolic);
            check::memory(
                "the factors of A",
                8.0 * (symbolic.len_val() * (self.kept.len() + 2)) as f64,
            )?;
            let scratch = symbolic.factorize_numeric_llt_scratch::<f64>(par, Default::default());
            let (mut values, mut buffer) = (vec![0.0; symbolic.len_val()], MemBuffer::new(scratch));
            let (stack, side) = (MemStack::new(&mut buffer), Side::Lower);
            if symbolic
                .factorize_numeric_llt(
                    &mut values,
                    matrix.as_ref(),
                    side,
                    Default::default(),
                    par,
                    stack,
                    Default::default(),
                )
                .is_ok()
            {
                return Ok(Some(Factor::Cholesky(values)));
            }
        }
        let slot = &mut self.lu[usize::from(sigma.im != 0.0)];
        let order = || lu::factorize_symbolic_lu(matrix.symbolic(), Default::default());
        let symbolic = slot.take().map_or_else(order, Ok).map_err(too_large)?;
        let (symbolic, mut numeric) = (slot.insert(symbolic), lu::NumericLu::new());
        let scratch = symbolic.factorize_numeric_lu_scratch::<f64>(par, Default::default());
        let mut buffer = MemBuffer::try_new(scratch).map_err(too_large)?;
        let stack = MemStack::new(&mut buffer);
        match symbolic.factorize_numeric_lu(
            &mut numeric,
            matrix.as_ref(),
            par,
            stack,
            Default::default(),
        ) {
            Ok(_) => Ok(Some(Factor::Lu(Box::new(numeric)))),
            Err(LuError::SymbolicSingular { .. }) => Ok(None),
            Err(error) => Err(too_large(error)),
        }
    }

    fn substitute(&self, sigma: c64, factor: &Factor, x: MatMut<f64>) {
        match (factor, &self.cholesky, &self.lu[usize::from(sigma.im != 0.0)]) {
            (Factor::Cholesky(values), Some(symbolic), _) => {
                let mut buffer =
                    MemBuffer::new(symbolic.solve_in_place_scratch::<f64>(x.ncols(), Par::Seq));
                let stack = MemStack::new(&mut buffer);
                LltRef::new(symbolic, values).solve_in_place_with_conj(
                    Conj::No,
                    x,
                    Par::Seq,
                    stack,
                );
            }
            (Factor::Lu(numeric), _, Some(symbolic)) => {
                let mut buffer =
                    MemBuffer::new(symbolic.solve_in_place_scratch::<f64>(x.ncols(), Par::Seq));
                let (stack, factors) =
                    (MemStack::new(&mut buffer), lu::LuRef::new_unchecked(symbolic, numeric));
                factors.solve_in_place_with_conj(Conj::No, x, Par::Seq, stack);
            }
            _ => unreachable!("a factor is made after its ordering"),
        }
    }
}

impl Shifted for Factors<'_> {
    fn solve(&mut self, sigma: c64, x: MatRef<f64>) -> Result<Option<Mat<f64>>, Error> {
        let place = self.shifts().position(|kept| kept == sigma);
        let found = place.and_then(|place| self.kept.remove(place)).map(|kept| kept.1);
        self.kept.truncate(KEPT - 1);
        let factor = if found.is_some() { found } else { self.factor(sigma)? };
        let Some(factor) = factor else { return Ok(None) };
        let (n, parts) = (x.nrows(), if sigma.im == 0.0 { 1 } else { 2 });
        let mut stacked =
            Mat::from_fn(parts * n, x.ncols(), |i, j| if i < n { -x[(i, j)] } else { 0.0 });
        self.substitute(sigma, &factor, stacked.as_mut());
        self.kept.push_front((sigma, factor));
        self.slowest = self.slowest.filter(|slowest| slowest.norm() < sigma.norm()).or(Some(sigma));
        Ok(Some(side_by_side(n, (0..parts).map(|part| stacked.subrows(part * n, n)))))
    }

    fn mass(&self, x: MatRef<f64>) -> Mat<f64> {
        self.pencil.by_rows[1].times(x)
    }
}
