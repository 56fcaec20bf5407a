//! The Gaussian process whose mean is a fit, for a signal of unit variance.
//!
//! Its prior is the kernel's process, or standard normal coefficients of the features, and an
//! observation's noise has the variance `ridge / weight`.

use core_linalg::check::{self, InputError};
use core_linalg::dense::{self, PanelCholesky};
use core_linalg::kernel::{DualFactor, Posterior, Terms, Whitening};
use core_linalg::simd;
use core_linalg::trace::{self, Expr, Function, MAX_OPERATIONS};
use faer::{Accum, Mat, MatMut, MatRef};

use crate::Error;

/// The factored system of either kind of fit.
#[derive(Clone, Copy)]
pub enum Process<'a> {
    Exact(&'a DualFactor),
    Finite(&'a Posterior),
}

impl<'a> Process<'a> {
    /// The variance at each row of `x`.
    pub fn variance(self, x: MatRef<f64>) -> Result<Vec<f64>, Error> {
        let terms = self.terms()?;
        Ok(terms.variances(x, |x, values| {
            let mut variances = terms.kernel_diagonal(x);
            self.corrections(values, x.nrows(), |scale, rows| {
                add_squares(&mut variances, scale, rows)
            });
            variances
        })?)
    }

    /// The covariance between the rows of `x`, whose diagonal is [`Self::variance`].
    pub fn covariance(self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let (terms, count) = (self.terms()?, x.nrows());
        terms.check_inputs(x)?;
        check::memory("the covariance", 16.0 * count as f64 * (count + terms.count()) as f64)?;
        let mut covariance = match terms.kernel() {
            Some(kernel) => kernel.matrix(x, x)?,
            None => Mat::zeros(count, count),
        };
        let mut values = vec![0.0; count * terms.count()];
        terms.values(x, &mut values);
        self.corrections(&mut values, count, |scale, rows| {
            let rows = MatRef::from_row_major_slice(rows, count, rows.len() / count.max(1));
            dense::multiply(covariance.as_mut(), Accum::Add, rows, rows.transpose(), scale);
        });
        Ok(covariance)
    }

    /// [`Self::variance`] as a traced function.
    pub fn traced_variance(self) -> Result<Function, InputError> {
        let terms = self.terms()?;
        Function::try_trace(&[terms.inputs()], |x| {
            let (mut v, prior) = (terms.trace(x[0])?, terms.trace_kernel_diagonal(x[0])?);
            Ok(vec![match self {
                Self::Exact(factor) => {
                    v.iter_mut().zip(factor.roots()).for_each(|(v, &root)| *v *= root);
                    let gap = -trace::dot(&v, &factor.intercept().solved) + 1.0;
                    let explained = trace_forward(factor.cholesky(), &mut v)?;
                    (prior - explained + gap * gap * factor.intercept().variance).max(0.0)
                }
                Self::Finite(posterior) => {
                    let explained = trace_forward(&posterior.whitening.lower, &mut v)?;
                    v.iter_mut().zip(&posterior.mean).for_each(|(v, &mean)| *v -= mean);
                    let leverage = trace_forward(&posterior.lower, &mut v)? + posterior.share;
                    (prior - explained).max(0.0) + leverage * posterior.ridge()
                }
            }])
        })
    }

    fn terms(self) -> Result<&'a Terms, InputError> {
        match self {
            Self::Exact(factor) => Ok(factor.terms()),
            Self::Finite(posterior) => posterior.check().map(|()| &posterior.whitening.terms),
        }
    }

    /// The covariance is the kernel plus a sum of terms `scale · R Rᵀ`. This calls `add` with each
    /// `scale` and `R`, row after row, given the basis's `values` at `count` points.
    fn corrections(self, values: &mut [f64], count: usize, mut add: impl FnMut(f64, &[f64])) {
        match self {
            Self::Exact(factor) => {
                let (roots, intercept) = (factor.roots(), factor.intercept());
                let gap = |row: &mut [f64]| {
                    row.iter_mut().zip(roots).for_each(|(value, root)| *value *= root);
                    1.0 - simd::dot(row, &intercept.solved)
                };
                let gaps: Vec<f64> = values.chunks_exact_mut(roots.len()).map(gap).collect();
                add(intercept.variance, &gaps);
                factor.cholesky().forward(columns(values, roots.len()));
                add(-1.0, values);
            }
            Self::Finite(posterior) => {
                let Posterior { whitening, mean, share, .. } = posterior;
                if whitening.terms.kernel().is_some() {
                    whitening.apply(columns(values, mean.len()));
                    add(-1.0, values);
                }
                posterior.standardize(columns(values, mean.len()));
                add(posterior.ridge(), values);
                add(posterior.ridge() * share, &vec![1.0; count]);
            }
        }
    }
}

/// The variance of the kernel's process at each row of `x` that the centres do not explain. It is
/// zero for features.
pub fn unexplained(whitening: &Whitening, x: MatRef<f64>) -> Result<Vec<f64>, Error> {
    whitening.check()?;
    Ok(whitening.terms.variances(x, |x, values| {
        let mut variances = whitening.terms.kernel_diagonal(x);
        whitening.apply(columns(values, whitening.terms.count()));
        add_squares(&mut variances, -1.0, values);
        variances
    })?)
}

/// All of the matrix `P` of an exact fit: see [`DualFactor`].
pub fn precision_matrix(factor: &DualFactor) -> Mat<f64> {
    let (intercept, mut inverse) = (factor.intercept(), factor.cholesky().inverse());
    let solved = MatRef::from_column_major_slice(&intercept.solved, inverse.nrows(), 1);
    let scale = -intercept.variance;
    dense::multiply_lower(inverse.as_mut(), Accum::Add, solved, solved.transpose(), scale);
    dense::mirror_lower(inverse.as_mut());
    inverse
}

/// Minus the logarithm of the product of the eigenvalues of `P` that are not zero. It is the
/// determinant's part of the likelihood when the intercept is unknown.
pub fn log_determinant(factor: &DualFactor) -> f64 {
    let (intercept, cholesky) = (factor.intercept(), factor.cholesky());
    let whole = 2.0 * (0..cholesky.order()).map(|j| cholesky.entry(j, j).ln()).sum::<f64>();
    let length = simd::dot(&intercept.constant, &intercept.constant);
    if intercept.variance > 0.0 { whole - (intercept.variance * length).ln() } else { whole }
}

fn columns(values: &mut [f64], length: usize) -> MatMut<'_, f64> {
    let count = values.len() / length;
    MatMut::from_column_major_slice_mut(values, length, count)
}

/// Adds `scale` times the squared length of each of the `rows` to its variance.
fn add_squares(variances: &mut [f64], scale: f64, rows: &[f64]) {
    let rows = rows.chunks_exact(rows.len() / variances.len());
    for (variance, row) in variances.iter_mut().zip(rows) {
        let sum = *variance + scale * simd::dot(row, row);
        // Rounding can take it below zero. An overflow is left for the caller to report.
        *variance = if sum.is_finite() { sum.max(0.0) } else { sum };
    }
}

/// Replaces the symbols `b` by `L⁻¹ b`, and returns the sum of the squares of those it solved for.
fn trace_forward(lower: &PanelCholesky, b: &mut [Expr]) -> Result<Expr, InputError> {
    let (order, most) = (lower.order(), MAX_OPERATIONS.isqrt());
    let requirement = format!("below {most}: use fewer centres");
    check::range(
        "the number of terms in a traced variance",
        order as f64,
        order < most,
        &requirement,
    )?;
    for i in 0..order {
        let row: Vec<f64> = (0..i).map(|j| lower.entry(i, j)).collect();
        b[i] = (b[i] - trace::dot(&row, &b[..i])) / lower.entry(i, i);
    }
    Ok(trace::dot(&b[..order], &b[..order]))
}
