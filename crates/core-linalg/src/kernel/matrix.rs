//! A kernel between all pairs of rows.

use faer::{Mat, MatRef};

use super::centers::Centers;
use super::{Features, Kernel, NoGradient, RidgeError};
use crate::check::{self, InputError};
use crate::dense::{column_blocks, multiply_rows};
use crate::parallel;
use crate::simd::Aligned;

/// The rows that a thread takes at a time.
const BLOCK: usize = 48;

impl Kernel {
    /// The kernel between each row of `x` and each row of `y`.
    pub fn matrix(&self, x: MatRef<f64>, y: MatRef<f64>) -> Result<Mat<f64>, InputError> {
        check::matrix("y", y, y.nrows(), x.ncols())?;
        check::memory("the kernel matrix", 8.0 * x.nrows() as f64 * y.nrows() as f64)?;
        let centers = Centers::new(self, x, false)?;
        let mut matrix = Mat::zeros(x.nrows(), y.nrows());
        let work = centers.cost() * y.nrows() as f64;
        let strips = column_blocks(matrix.as_mut(), BLOCK);
        parallel::for_each_with(strips, work, Vec::new, |buffer, (rows, mut strip)| {
            buffer.resize(rows.len() * x.nrows(), 0.0);
            centers.values(y.get(rows.clone(), ..), buffer);
            strip.copy_from(MatRef::from_column_major_slice(buffer, x.nrows(), rows.len()));
        });
        check::finite("the kernel matrix", matrix.as_ref()).map(|()| matrix)
    }

    /// `Σⱼ weights[(j, i)] ∇k(xᵢ, xⱼ)` for each row `xᵢ` of `x`, with a column per input.
    #[doc(hidden)]
    pub fn gradient_sums(
        &self,
        x: MatRef<f64>,
        weights: &Mat<f64>,
    ) -> Result<Mat<f64>, RidgeError> {
        let (centers, (count, inputs)) = (Centers::new(self, x, false)?, x.shape());
        check::shape("weights", weights.as_ref(), count, count)?;
        let mut sums = vec![0.0; count * inputs];
        let parts = sums.chunks_mut(BLOCK * inputs).zip(parallel::blocks(count, BLOCK));
        let work = 2.0 * centers.cost() * count as f64;
        parallel::try_for_each_with(parts, work, Aligned::default, |scratch, (sums, rows)| {
            let weights = |row: usize, _| weights.col_as_slice(rows.start + row);
            if centers.sums_gradients() {
                centers.gradient_sums(x.get(rows.clone(), ..), weights, scratch, sums);
                return Ok(());
            }
            scratch.resize(inputs * count);
            for (row, sums) in sums.chunks_exact_mut(inputs).enumerate() {
                centers.gradients(x.subrows(rows.start + row, 1), scratch)?;
                multiply_rows(
                    sums,
                    scratch,
                    MatRef::from_column_major_slice(weights(row, 0), count, 1),
                );
            }
            Ok::<(), NoGradient>(())
        })?;
        Ok(MatRef::from_row_major_slice(&sums, count, inputs).to_owned())
    }
}
