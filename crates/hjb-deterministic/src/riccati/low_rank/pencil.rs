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

/// So many factorisations are kept: enough for real modes that span twelve decades.
const KEPT: usize = 12;

pub struct Pencil {
    /// Where each column's entries begin.
    starts: Vec<usize>,
    /// The row, and the values of `A` and `E`.
    entries: Vec<(usize, [f64; 2])>,
    pub is_symmetric: bool,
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
        check::memory("A", 64.0 * (n + a.compute_nnz() + e.map_or(0, |e| e.compute_nnz())) as f64)?;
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
        let starts: Vec<_> = (0..=n).map(|j| all.partition_point(|entry| entry.0.0 < j)).collect();
        // Assembly may round the two triangles differently. The residual is that of the true matrices.
        let is_mirrored = |&((j, i), values): &((usize, usize), [f64; 2])| {
            let mirror = all[starts[i]..starts[i + 1]].binary_search_by_key(&j, |entry| entry.0.1);
            let other = mirror.map_or([0.0; 2], |place| all[starts[i] + place].1);
            (0..2).all(|k| (values[k] - other[k]).abs() <= 4.0 * f64::EPSILON * values[k].abs())
        };
        let is_symmetric = all.iter().all(is_mirrored);
        Ok(Self {
            starts,
            entries: all.into_iter().map(|(at, v)| (at.1, v)).collect(),
            is_symmetric,
        })
    }

    fn columns(&self) -> impl Iterator<Item = &[(usize, [f64; 2])]> {
        self.starts.windows(2).map(|ends| &self.entries[ends[0]..ends[1]])
    }

    /// `[A x, E x]`.
    pub fn times(&self, x: MatRef<f64>) -> [Mat<f64>; 2] {
        let [mut ax, mut ex] = [(); 2].map(|()| Mat::zeros(x.nrows(), x.ncols()));
        let items: Vec<_> = ax.col_iter_mut().zip(ex.col_iter_mut()).zip(x.col_iter()).collect();
        parallel::for_each(
            items,
            2.0 * (self.entries.len() * x.ncols()) as f64,
            |((mut ax, mut ex), x)| {
                for (column, x) in self.columns().zip(x.iter()) {
                    for &(row, [a, e]) in column {
                        ax[row] += a * x;
                        ex[row] += e * x;
                    }
                }
            },
        );
        [ax, ex]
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

enum Factor {
    Cholesky(Vec<f64>),
    Lu(Box<lu::NumericLu<usize, f64>>),
}

/// The factorisations that were last used, and the orderings that they share.
pub struct Factors<'a> {
    pub pencil: &'a Pencil,
    kept: VecDeque<(c64, Factor)>,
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
        Self { pencil, kept: VecDeque::new(), cholesky: None, lu: [None, None] }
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
        Ok(Some(side_by_side(n, (0..parts).map(|part| stacked.subrows(part * n, n)))))
    }

    fn mass(&self, x: MatRef<f64>) -> Mat<f64> {
        let [_, ex] = self.pencil.times(x);
        ex
    }
}
