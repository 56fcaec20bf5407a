//! The exact kernel fit, which has an unknown for each observation.
//!
//! With `S` the roots of the weights, it solves `A z = S (y − b)` for `A = S K S + γ I`, and the
//! coefficients are `S z`. That form allows weights of zero. The intercept `b` is the one that
//! makes the coefficients of the values sum to zero.

use std::sync::Arc;

use faer::{Mat, MatMut, MatRef};

use super::centers::Centers;
use super::{Basis, Data, Expansion, Kernel, NoGradient, Ridge, RidgeError, Terms};
use crate::check::{self, InputError};
use crate::dense::PanelCholesky;
use crate::simd;

/// The system, before it is formed. Observations are all the values, then all the derivatives in
/// the first input, and so on.
#[derive(Clone, Debug)]
pub(super) struct Dual {
    pub terms: Terms,
    pub centers: Arc<Centers>,
    /// The root of each observation's weight.
    pub roots: Vec<f64>,
    pub ridge: f64,
    pub intercept: bool,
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

    /// `S` times the constant function: zero if there is no intercept.
    pub fn constant(&self) -> Vec<f64> {
        let counts = |j: usize| self.intercept && j < self.centers.len;
        (0..self.roots.len()).map(|j| if counts(j) { self.roots[j] } else { 0.0 }).collect()
    }

    /// `S (y − level)`, with a column per output.
    pub fn targets(&self, data: &Data, levels: &[f64]) -> Mat<f64> {
        let len = self.centers.len;
        Mat::from_fn(self.roots.len(), levels.len(), |j, output| {
            let level = if j < len { levels[output] } else { 0.0 };
            self.roots[j] * (data.target(j % len, output, j / len) - level)
        })
    }

    pub fn expansion(&self, mut z: Mat<f64>, intercept: Vec<f64>) -> Result<Expansion, RidgeError> {
        for output in 0..z.ncols() {
            z.col_as_slice_mut(output).iter_mut().zip(&self.roots).for_each(|(z, s)| *z *= s);
        }
        Expansion::solved(self.terms.clone(), z, intercept)
    }
}

/// The part of an exact fit's system that determines the intercept.
#[derive(Clone, Debug)]
pub struct Intercept {
    /// `S` times the constant function.
    pub constant: Vec<f64>,
    /// `A⁻¹ constant`.
    pub solved: Vec<f64>,
    /// `1 / (constant · solved)`, or zero without an intercept.
    pub variance: f64,
}

impl Intercept {
    pub(super) fn new(solved: Vec<f64>, constant: Vec<f64>) -> Self {
        let total = simd::dot(&solved, &constant);
        Self { constant, solved, variance: if total > 0.0 { total.recip() } else { 0.0 } }
    }

    /// Moves the constant part of each solution into its intercept.
    pub(super) fn absorb(&self, solutions: &mut Mat<f64>, intercepts: &mut [f64]) {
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
    cholesky: PanelCholesky,
    intercept: Intercept,
}

impl DualFactor {
    pub(super) fn new(dual: Dual) -> Result<Self, RidgeError> {
        dual.check_memory(size_of::<f64>())?;
        let cholesky = dual.centers.factor(&dual.roots, dual.ridge)?;
        let constant = dual.constant();
        let mut solved = constant.clone();
        if dual.intercept {
            let column = MatMut::from_column_major_slice_mut(&mut solved, constant.len(), 1);
            cholesky.solve_in_place(column);
        }
        Ok(Self { dual, cholesky, intercept: Intercept::new(solved, constant) })
    }

    fn solve(&self, data: &Data) -> (Mat<f64>, Vec<f64>) {
        let mut levels = data.levels(self.dual.intercept);
        let mut z = self.dual.targets(data, &levels);
        self.cholesky.solve_in_place(z.as_mut());
        self.intercept.absorb(&mut z, &mut levels);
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
                // At a low leverage, this equal expression loses fewer digits.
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
        for (entry, solved) in diagonal.iter_mut().zip(&self.intercept.solved) {
            *entry -= solved * solved * self.intercept.variance;
        }
        Ok(diagonal)
    }

    /// `S` times the centred outputs of checked data.
    pub fn targets(&self, data: &Data) -> Mat<f64> {
        self.dual.targets(data, &data.levels(self.dual.intercept))
    }

    /// The kernel at the observations.
    pub fn terms(&self) -> &Terms {
        &self.dual.terms
    }

    /// The diagonal of `S`: the root of each observation's weight.
    pub fn roots(&self) -> &[f64] {
        &self.dual.roots
    }

    /// The factor of `S K S + γ I`.
    pub fn cholesky(&self) -> &PanelCholesky {
        &self.cholesky
    }

    /// What determines the intercept.
    pub fn intercept(&self) -> &Intercept {
        &self.intercept
    }
}
