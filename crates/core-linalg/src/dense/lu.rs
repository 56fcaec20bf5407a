//! The factorisation `P A = L U` with partial pivoting.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::reborrow::ReborrowMut;
use faer::{Mat, MatMut, MatRef, Par};

use super::triangular::by_columns;
use super::{FactorError, solve_upper};

/// The factorisation `P A = L U` of a square matrix.
#[derive(Clone, Debug)]
pub struct Lu {
    factors: Mat<f64>,
    rows: Vec<usize>,
}

impl Lu {
    /// Factors `a` in its own storage. A nearly singular matrix passes: check what you solve for.
    pub fn new(mut a: Mat<f64>) -> Result<Self, FactorError> {
        if !a.is_all_finite() {
            return Err(FactorError::NotFinite);
        }
        let n = a.nrows();
        let (mut rows, mut inverse) = (vec![0usize; n], vec![0usize; n]);
        let size = lu_in_place_scratch::<usize, f64>(n, n, Par::Seq, Default::default());
        let mut buffer = MemBuffer::new(size);
        let stack = MemStack::new(&mut buffer);
        lu_in_place(a.as_mut(), &mut rows, &mut inverse, Par::Seq, stack, Default::default());
        let regular = a.diagonal().column_vector().iter().all(|pivot| pivot.is_normal());
        if regular { Ok(Self { factors: a, rows }) } else { Err(FactorError::Singular) }
    }

    /// Replaces `b` by `A⁻¹b`.
    pub fn solve_in_place(&self, b: MatMut<f64>) {
        let factors = self.factors.as_ref();
        by_columns(b, (self.rows.len() as f64).powi(2), |mut block| {
            let mut permuted = vec![0.0; self.rows.len()];
            for column in block.rb_mut().col_iter_mut() {
                permuted.iter_mut().zip(&self.rows).for_each(|(to, &row)| *to = column[row]);
                column.iter_mut().zip(&permuted).for_each(|(to, &value)| *to = value);
            }
            solve_unit_lower_triangular_in_place(factors, block.rb_mut(), Par::Seq);
            solve_upper(factors, block);
        });
    }

    /// `A⁻¹b`.
    pub fn solve(&self, b: MatRef<f64>) -> Mat<f64> {
        let mut x = b.to_owned();
        self.solve_in_place(x.as_mut());
        x
    }
}
