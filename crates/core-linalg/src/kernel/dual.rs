//! The exact kernel fit, which has an unknown for each observation.
//!
//! With `S` the roots of the weights, it solves `A z = S (y − b)` for `A = S K S + γ I`, and the
//! coefficients are `S z`. That form allows weights of zero. The intercept `b` is the one that
//! makes the coefficients of the values sum to zero.

use std::sync::Arc;

use faer::{Accum, Mat, MatRef};

use super::basis::Terms;
use super::centers::{Centers, PANEL};
use super::expansion::Parts;
use super::lower::Lower;
use super::{Basis, Data, Expansion, Features, Kernel, NoGradient, Ridge, RidgeError};
use super::{blocks, even_share, finite, iterative};
use crate::check::{self, InputError};
use crate::trace::{self, Expr, Function};
use crate::{dense, parallel, progress, simd};

/// The system, before it is formed. Observations are all the values, then all the derivatives in
/// the first input, and so on.
#[derive(Clone, Debug)]
pub(super) struct Dual {
    pub terms: Terms,
    pub centers: Arc<Centers>,
    /// The root of each observation's weight.
    pub roots: Vec<f64>,
    pub ridge: f64,
    intercept: bool,
}

impl Dual {
    pub fn new(
        settings: &Ridge,
        kernel: &Kernel,
        x: MatRef<f64>,
        weights: Option<&[f64]>,
    ) -> Result<Self, RidgeError> {
        let kinds = settings.observed.roots(x.ncols())?;
        if kinds.len() > 1 && !kernel.family().is_smooth() {
            return Err(NoGradient.into());
        }
        let basis = Basis::Nystrom { kernel: kernel.clone(), centers: x.to_owned() };
        let terms = Terms::new(basis, kinds.len() > 1)?;
        let centers = terms.centers.clone().expect("a kernel's terms have centres");
        let root = |row: usize| weights.map_or(1.0, |weights| weights[row].sqrt());
        let roots = kinds.iter().flat_map(|kind| (0..x.nrows()).map(move |i| kind * root(i)));
        let intercept = settings.intercept;
        Ok(Self { terms, centers, roots: roots.collect(), ridge: settings.ridge, intercept })
    }

    /// Refuses a factor whose entries, of this many bytes, would not fit in memory.
    pub fn check_memory(&self, bytes: usize) -> Result<(), InputError> {
        let needed = bytes as f64 / 2.0 * (self.roots.len() as f64).powi(2);
        check::memory("the exact fit (fewer centres would need less)", needed)
    }

    /// `S` times the function that is one: zero if there is no intercept.
    fn constant(&self) -> Vec<f64> {
        let counts = |j: usize| self.intercept && j < self.centers.len;
        (0..self.roots.len()).map(|j| if counts(j) { self.roots[j] } else { 0.0 }).collect()
    }

    /// `S (y − level)`, with a column per output.
    fn targets(&self, data: &Data, levels: &[f64]) -> Mat<f64> {
        let len = self.centers.len;
        Mat::from_fn(self.roots.len(), levels.len(), |j, output| {
            let level = if j < len { levels[output] } else { 0.0 };
            self.roots[j] * (data.target(j % len, output, j / len) - level)
        })
    }

    /// Fits once, by whichever of iteration and factorisation is quicker.
    pub fn fit(self, data: &Data) -> Result<Expansion, RidgeError> {
        let (mut levels, constant) = (data.levels(self.intercept), self.constant());
        let (mut sides, outputs) = (self.targets(data, &levels), levels.len());
        if self.intercept {
            sides.resize_with(constant.len(), outputs + 1, |j, _| constant[j]);
        }
        let Some(mut solved) = iterative::solve(&self, sides.as_ref())? else {
            return DualFactor::new(self)?.fit(data);
        };
        if self.intercept {
            let response = Response::new(solved.col_as_slice(outputs).to_vec(), constant);
            solved.truncate(sides.nrows(), outputs);
            response.absorb(&mut solved, &mut levels);
        }
        self.expansion(solved, levels)
    }

    fn expansion(&self, mut z: Mat<f64>, intercept: Vec<f64>) -> Result<Expansion, RidgeError> {
        for output in 0..z.ncols() {
            z.col_as_slice_mut(output).iter_mut().zip(&self.roots).for_each(|(z, s)| *z *= s);
        }
        Parts { terms: self.terms.clone(), coefficients: z, intercept }.solved()
    }
}

/// How the system answers a constant function, which fixes the intercept.
#[derive(Clone, Debug)]
struct Response {
    constant: Vec<f64>,
    /// `A⁻¹ constant`.
    solved: Vec<f64>,
    /// `1 / (constant · solved)`, or zero without an intercept.
    variance: f64,
}

impl Response {
    fn new(solved: Vec<f64>, constant: Vec<f64>) -> Self {
        let total = simd::dot(&solved, &constant);
        Self { constant, solved, variance: if total > 0.0 { total.recip() } else { 0.0 } }
    }

    /// Moves the constant part of each solution into its intercept.
    fn absorb(&self, solutions: &mut Mat<f64>, intercepts: &mut [f64]) {
        for (output, intercept) in intercepts.iter_mut().enumerate() {
            let z = solutions.col_as_slice_mut(output);
            let shift = simd::dot(z, &self.constant) * self.variance;
            simd::axpy(z, -shift, &self.solved);
            *intercept += shift;
        }
    }
}

/// The factored system of an exact kernel fit, with what statistics need from it.
///
/// Its observations are all the values, then any derivatives in the first input, and so on. `P` is
/// the map from the weighted observations to `z`: the inverse of `S K S + γ I`, less the part that
/// the intercept takes.
#[derive(Clone, Debug)]
pub struct DualFactor {
    dual: Dual,
    cholesky: Lower,
    response: Response,
}

impl DualFactor {
    pub(super) fn new(dual: Dual) -> Result<Self, RidgeError> {
        dual.check_memory(size_of::<f64>())?;
        let cholesky = dual.centers.factor(&dual.roots, dual.ridge)?;
        let constant = dual.constant();
        let mut solved = constant.clone();
        if dual.intercept {
            let column = faer::MatMut::from_column_major_slice_mut(&mut solved, constant.len(), 1);
            cholesky.solve_in_place(column);
        }
        Ok(Self { dual, cholesky, response: Response::new(solved, constant) })
    }

    fn solve(&self, data: &Data) -> (Mat<f64>, Vec<f64>) {
        let mut levels = data.levels(self.dual.intercept);
        let mut z = self.dual.targets(data, &levels);
        self.cholesky.solve_in_place(z.as_mut());
        self.response.absorb(&mut z, &mut levels);
        (z, levels)
    }

    pub(super) fn fit(&self, data: &Data) -> Result<Expansion, RidgeError> {
        let (z, intercept) = self.solve(data);
        self.dual.expansion(z, intercept)
    }

    /// Each value less its prediction by the fit to all the others.
    pub(super) fn leave_one_out(&self, data: &Data) -> Result<Mat<f64>, RidgeError> {
        let (z, precisions) = (self.solution(data), self.precisions()?);
        let residuals = data.y - self.fit(data)?.predict(data.x)?;
        Ok(Mat::from_fn(residuals.nrows(), residuals.ncols(), |i, o| {
            match (self.dual.roots[i], precisions[i] * self.dual.ridge) {
                (0.0, _) => residuals[(i, o)],
                // Of a row that has little say in its own fit, the residual has more digits.
                (_, left @ 0.5..) => residuals[(i, o)] / left,
                (root, _) => z[(i, o)] / (precisions[i] * root),
            }
        }))
    }

    /// `z`, for checked data at the points that were factored.
    ///
    /// Leaving observation `j` out changes its weighted residual to `zⱼ / Pⱼⱼ`.
    pub fn solution(&self, data: &Data) -> Mat<f64> {
        self.solve(data).0
    }

    /// The diagonal of `P`.
    pub fn precisions(&self) -> Result<Vec<f64>, RidgeError> {
        let mut diagonal = self.cholesky.inverse_diagonal()?;
        for (entry, solved) in diagonal.iter_mut().zip(&self.response.solved) {
            *entry -= solved * solved * self.response.variance;
        }
        Ok(diagonal)
    }

    /// All of `P`.
    pub fn precision_matrix(&self) -> Mat<f64> {
        let (u, order) = (&self.response.solved, self.dual.roots.len());
        let mut inverse = self.cholesky.inverse();
        let u = MatRef::from_column_major_slice(u, order, 1);
        let scale = -self.response.variance;
        dense::multiply_lower(inverse.as_mut(), Accum::Add, u, u.transpose(), scale);
        dense::mirror_lower(inverse.as_mut());
        inverse
    }

    /// The sum of `yᵀ P y` over the outputs of checked data, each divided by its entry in `sizes`.
    pub fn misfit(&self, data: &Data, sizes: &[f64]) -> f64 {
        let (z, levels) = self.solve(data);
        let y = self.dual.targets(data, &levels);
        Mat::from_fn(z.nrows(), z.ncols(), |j, o| z[(j, o)] / sizes[o] * (y[(j, o)] / sizes[o]))
            .sum()
    }

    /// Minus the logarithm of the product of the eigenvalues of `P` that are not zero.
    ///
    /// With [`Self::misfit`] it makes up the likelihood of the observations, the intercept being unknown.
    pub fn log_determinant(&self) -> f64 {
        let Response { constant, variance, .. } = &self.response;
        let diagonal = (0..constant.len()).map(|j| self.cholesky.entry(j, j).ln());
        let taken = if *variance > 0.0 { variance * simd::dot(constant, constant) } else { 1.0 };
        2.0 * diagonal.sum::<f64>() - taken.ln()
    }

    /// The covariance between the rows of `x`, whose diagonal is [`Self::variance`].
    pub fn covariance(&self, x: MatRef<f64>) -> Result<Mat<f64>, RidgeError> {
        let (Dual { terms, roots, .. }, rows) = (&self.dual, x.nrows());
        let (mut covariance, mut buffer) = (terms.prior(x)?, vec![0.0; rows * roots.len()]);
        terms.values(x, &mut buffer);
        let unexplained = |k: &mut [f64]| {
            k.iter_mut().zip(roots).for_each(|(k, root)| *k *= root);
            1.0 - simd::dot(k, &self.response.solved)
        };
        let u: Vec<f64> = buffer.chunks_exact_mut(roots.len()).map(unexplained).collect();
        let u = MatRef::from_column_major_slice(&u, rows, 1);
        let mut k = faer::MatMut::from_column_major_slice_mut(&mut buffer, roots.len(), rows);
        self.cholesky.forward(k.as_mut());
        let k = k.as_ref();
        dense::multiply(covariance.as_mut(), Accum::Add, k.transpose(), k, -1.0);
        dense::multiply(covariance.as_mut(), Accum::Add, u, u.transpose(), self.response.variance);
        finite("the covariances", covariance)
    }

    /// [`Self::variance`] as a traced function.
    pub fn traced_variance(&self) -> Result<Function, InputError> {
        let Dual { terms, centers, roots, .. } = &self.dual;
        Function::try_trace(&[terms.inputs()], |x| {
            let mut k: Vec<Expr> =
                terms.trace(x[0])?.into_iter().zip(roots).map(|(k, &root)| k * root).collect();
            let u = -trace::dot(&k, &self.response.solved) + 1.0;
            self.cholesky.trace_forward(&mut k)?;
            let left = centers.trace_diagonal(x[0])? - trace::dot(&k, &k);
            Ok(vec![(left + u * u * self.response.variance).max(0.0)])
        })
    }

    /// The variance at each row of `x` of a Gaussian process with this kernel, given observations
    /// whose noise has the variance `ridge / weight`.
    pub fn variance(&self, x: MatRef<f64>) -> Result<Vec<f64>, RidgeError> {
        let (Dual { terms, centers, roots, .. }, total) = (&self.dual, x.nrows());
        terms.check_inputs(x)?;
        let work = total as f64 * (centers.cost() + (roots.len() as f64).powi(2) / 80.0);
        let parts =
            parallel::try_map(blocks(total, even_share(total, 192, PANEL)), work, |rows| {
                progress::report("finding variances", rows.start, Some(total))?;
                let x = x.get(rows, ..);
                let (mut variances, mut k) =
                    (centers.diagonal(&centers.embed(x)), vec![0.0; x.nrows() * roots.len()]);
                terms.values(x, &mut k);
                for (variance, k) in variances.iter_mut().zip(k.chunks_exact_mut(roots.len())) {
                    k.iter_mut().zip(roots).for_each(|(k, root)| *k *= root);
                    let unexplained = 1.0 - simd::dot(k, &self.response.solved);
                    *variance += unexplained * unexplained * self.response.variance;
                }
                let k_matrix =
                    faer::MatMut::from_column_major_slice_mut(&mut k, roots.len(), x.nrows());
                self.cholesky.forward(k_matrix);
                for (variance, k) in variances.iter_mut().zip(k.chunks_exact(roots.len())) {
                    *variance -= simd::dot(k, k);
                }
                Ok::<_, RidgeError>(variances)
            })?;
        variances(parts)
    }
}

/// Joins blocks of variances, which rounding may have taken below zero.
pub(super) fn variances(parts: Vec<Vec<f64>>) -> Result<Vec<f64>, RidgeError> {
    let all = parts.concat();
    finite("the variances", MatRef::from_column_major_slice(&all, all.len(), 1).to_owned())?;
    Ok(all.into_iter().map(|variance| variance.max(0.0)).collect())
}
