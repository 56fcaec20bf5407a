//! The ridge fit: once, or factored for many right-hand sides.

use std::sync::OnceLock;

use faer::{Mat, MatRef};

use super::design::{Design, Projections};
use super::dual::Dual;
use super::error::{RidgeError, finite};
use super::factor::add_squares;
use super::primal::Solution;
use super::settings::check_gradients;
use super::{Basis, Data, DualFactor, Expansion, Moments, NormalEquations, Observed, Posterior};
use super::{Ridge, iterative};
use crate::check::{self, InputError};
use crate::dense::multiply_rows;
use crate::simd::Aligned;

impl Ridge {
    /// Fits once. It is quicker than [`Self::factor`] on large data, and needs less memory.
    pub fn fit(&self, data: &Data) -> Result<Expansion, RidgeError> {
        self.check_data(data)?;
        if let Basis::Kernel(kernel) = &self.basis {
            return iterative::fit(Dual::new(self, kernel, data.x, data.weights)?, data);
        }
        let (rows, weight) = (data.x.nrows(), data.total_weight());
        let mut moments = Moments::new(self, data)?.expecting(rows, weight, self.ridge);
        moments.add(data)?;
        Ok(moments.equations()?.solve(self.ridge)?.expansion)
    }

    /// Factors the system at the rows of `x`, after which each fit there is cheap.
    pub fn factor(
        &self,
        x: MatRef<f64>,
        weights: Option<&[f64]>,
    ) -> Result<RidgeFactor, RidgeError> {
        self.check_points(x, weights)?;
        let system = if let Basis::Kernel(kernel) = &self.basis {
            System::Dual(DualFactor::new(Dual::new(self, kernel, x, weights)?)?)
        } else {
            System::Primal(Box::new(Primal::new(self, x, weights)?))
        };
        let (x, weights) = (x.to_owned(), weights.map(Vec::from));
        Ok(RidgeFactor { system, x, weights, observed: self.observed.clone() })
    }
}

/// A factored [`Ridge`], which fits any values at its points.
#[derive(Clone, Debug)]
pub struct RidgeFactor {
    system: System,
    x: Mat<f64>,
    weights: Option<Vec<f64>>,
    observed: Observed,
}

#[derive(Clone, Debug)]
enum System {
    Dual(DualFactor),
    Primal(Box<Primal>),
}

/// Factored normal equations that keep their lines.
#[derive(Clone, Debug)]
struct Primal {
    design: Design,
    lines: Aligned,
    posterior: Posterior,
    leverages: OnceLock<Vec<f64>>,
}

impl Primal {
    fn new(settings: &Ridge, x: MatRef<f64>, weights: Option<&[f64]>) -> Result<Self, RidgeError> {
        let design = Design::new(settings, x, weights)?;
        let count = design.terms().count();
        check::memory("x", 8.0 * (count * design.kinds.len()) as f64 * x.nrows() as f64)?;
        let (mut buffer, mut gram) = (Aligned::default(), Mat::zeros(count, count));
        let lines = design.lines(x, weights, &mut buffer)?;
        add_squares(&mut gram, lines)?;
        let mut sums = Projections::zeros(count, 0);
        sums.add(lines, &design.targets(&Data { weights, ..Data::new(x, x) }, &[]));
        let equations = NormalEquations::new(design.clone(), gram, sums, Vec::new())?;
        let posterior = equations.factor(settings.ridge)?;
        Ok(Self { posterior, design, lines: buffer, leverages: OnceLock::new() })
    }

    fn solve(&self, data: &Data) -> Solution {
        let (count, levels) = (self.design.terms().count(), data.levels(self.design.intercept));
        let lines = MatRef::from_column_major_slice(&self.lines, count, self.lines.len() / count);
        let mut sums = Projections::zeros(count, levels.len());
        sums.add(lines, &self.design.targets(data, &levels));
        self.posterior.solve(&sums, &levels)
    }

    fn fit(&self, data: &Data) -> Result<Expansion, RidgeError> {
        self.solve(data).into_expansion(&self.design)
    }

    fn leave_one_out(&self, data: &Data) -> Result<Mat<f64>, RidgeError> {
        let (rows, outputs) = data.y.shape();
        // Without weights the lines are the terms, which need not be evaluated again.
        let fitted = if data.weights.is_some() {
            self.fit(data)?.predict(data.x)?
        } else {
            let (solution, mut sums) = (self.solve(data), vec![0.0; rows * outputs]);
            multiply_rows(&mut sums, &self.lines, solution.beta.as_ref());
            Mat::from_fn(rows, outputs, |i, o| sums[i * outputs + o] + solution.intercept[o])
        };
        let leverages = match self.leverages.get() {
            Some(known) => known,
            None => {
                self.posterior.leverage(data.x).map(|new| self.leverages.get_or_init(|| new))?
            }
        };
        let left = |i: usize| 1.0 - data.weight(i) * leverages[i];
        Ok(Mat::from_fn(rows, outputs, |i, o| (data.y[(i, o)] - fitted[(i, o)]) / left(i)))
    }
}

impl RidgeFactor {
    /// The fit to `values`, which have a column per output.
    pub fn fit(&self, values: MatRef<f64>) -> Result<Expansion, RidgeError> {
        let data = self.data(values)?;
        match &self.system {
            System::Dual(factor) => factor.fit(&data),
            System::Primal(primal) => primal.fit(&data),
        }
    }

    /// Each value minus its prediction by the fit to all the others, without refitting.
    pub fn leave_one_out(&self, values: MatRef<f64>) -> Result<Mat<f64>, RidgeError> {
        let data = self.data(values)?;
        let residuals = match &self.system {
            System::Dual(factor) => factor.leave_one_out(&data)?,
            System::Primal(primal) => primal.leave_one_out(&data)?,
        };
        finite("the leave-one-out residuals", residuals)
    }

    /// The factor of an exact kernel fit, or `None` for a finite basis.
    pub fn into_dual(self) -> Option<DualFactor> {
        if let System::Dual(factor) = self.system { Some(factor) } else { None }
    }

    fn data<'a>(&'a self, y: MatRef<'a, f64>) -> Result<Data<'a>, InputError> {
        let data = Data { weights: self.weights.as_deref(), ..Data::new(self.x.as_ref(), y) };
        check_gradients(&data, self.observed != Observed::Values)?;
        data.check().map(|()| data)
    }
}
