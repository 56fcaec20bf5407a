//! The parametric fit of equations 2.7 to 2.9: least γ|θ|² + ‖Σθᵢ(φᵢ − αΦφᵢ) − f‖².

use core_linalg::check;
use core_linalg::dense::{Svd, SymmetricEigen, product};
use core_linalg::kernel::Expansion;
use core_linalg::random::derive;
use faer::{Mat, MatRef};

use super::paths::{Sample, means};
use super::{Approximator, Simulator, Terms, check_no_actions, checked_states};
use super::{column, flatten, minimax};
use crate::checks::check_discount_below_one;
use crate::{Bellman, Chain, Error};

/// Singular values below this share of the largest count as zero.
const RANK_TOLERANCE: f64 = 1e-11;

/// The correction for noise divides by at least this, or it would amplify a direction that is
/// nearly all noise.
const LEAST_SIGNAL: f64 = 0.1;

/// How the residual is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Norm {
    /// The root of the sum of squares.
    #[default]
    LeastSquares,
    /// The largest absolute value, which is the norm in the error bound.
    Minimax,
}

/// The settings of a fit that makes the residual of u = f + αΦu small.
#[derive(Clone, Debug, PartialEq)]
pub struct ResidualFit {
    /// Default [`Norm::LeastSquares`].
    pub norm: Norm,
    /// The penalty γ on the squared weights. Default 0.
    pub ridge: f64,
    /// The steps sampled from each state, if the chain is simulated. Default 128.
    pub draws: usize,
    /// Default 0.
    pub seed: u64,
}

impl Default for ResidualFit {
    fn default() -> Self {
        Self { norm: Norm::LeastSquares, ridge: 0.0, draws: 128, seed: 0 }
    }
}

/// A finite chain's values as a combination of features.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LinearFit {
    /// The weight θᵢ of each feature.
    pub weights: Vec<f64>,
    /// The combination in each state, or zero in a terminal one.
    pub values: Vec<f64>,
    /// The largest residual over 1 − α. No true value is further than this from `values`.
    pub error_bound: f64,
}

impl ResidualFit {
    /// Fits a finite chain, given its features with a row for each state.
    pub fn fit_chain(
        &self,
        chain: &Chain,
        discount: f64,
        features: MatRef<f64>,
    ) -> Result<LinearFit, Error> {
        check_discount_below_one(discount)?;
        check::not_empty("features", features.ncols())?;
        check::matrix("features", features, chain.states(), features.ncols())?;
        let model = chain.model()?;
        let is_terminal = |state| model.pairs().is_terminal(state);
        let features = Mat::from_fn(features.nrows(), features.ncols(), |i, j| {
            if is_terminal(i) { 0.0 } else { features[(i, j)] }
        });
        let mut differences = features.clone();
        for j in 0..features.ncols() {
            let expected = chain.expectation(features.col_as_slice(j))?;
            core_linalg::simd::axpy(differences.col_as_slice_mut(j), -discount, &expected);
        }
        differences.resize_with(chain.states(), features.ncols() + 1, |i, _| chain.payoffs()[i]);
        let weights = self.solve(differences.as_ref(), None)?;
        let values = flatten(product(features.as_ref(), column(&weights)).as_ref());
        let image = Bellman::new(&model, discount)?.apply(&values)?;
        let residual = crate::span::Span::of_change(&values, &image.values).size();
        Ok(LinearFit {
            weights,
            values,
            error_bound: (residual + image.error_bound) * (1.0 + 2.0 * f64::EPSILON),
        })
    }

    /// Fits a simulated chain at the rows of `states`. Returns the function, and the largest
    /// sampled residual.
    ///
    /// Least squares multiplies the residuals of two independent halves of the draws, so that their
    /// noise does not bias it.
    pub fn fit(
        &self,
        chain: &dyn Simulator,
        discount: f64,
        states: MatRef<f64>,
        approximator: &Approximator,
    ) -> Result<(Expansion, f64), Error> {
        check_no_actions(chain)?;
        check_discount_below_one(discount)?;
        check::at_least("draws", self.draws, 2)?;
        let (flat, terms) = (checked_states(chain, states)?, Terms::new(approximator, states)?);
        let (design, count, draws) = (terms.at(states)?, terms.count(), self.draws / 2);
        let half = |label| -> Result<Mat<f64>, Error> {
            let sample = Sample::draw(chain, &flat, &[], draws, derive(self.seed, label))?;
            let (expected, payoffs) =
                (terms.expected(&sample, draws)?, means(&sample.payoffs, draws));
            let entry = |i, j| {
                if j == count { payoffs[i] } else { design[(i, j)] - discount * expected[(i, j)] }
            };
            Ok(Mat::from_fn(states.nrows(), count + 1, entry))
        };
        let (first, second) = (half(0)?, half(1)?);
        let (mean, noise) = (0.5 * (&first + &second), 0.5 * (&first - &second));
        let mut weights = self.solve(mean.as_ref(), Some(noise.as_ref()))?;
        let function = terms.combine(&weights)?;
        weights.push(-1.0);
        Ok((function, product(mean.as_ref(), column(&weights)).norm_max()))
    }

    /// The weights, given the columns φᵢ − αΦφᵢ and then f, and an independent copy of their noise.
    fn solve(&self, system: MatRef<f64>, noise: Option<MatRef<f64>>) -> Result<Vec<f64>, Error> {
        check::non_negative("ridge", self.ridge)?;
        let (rows, count) = (system.nrows(), system.ncols() - 1);
        check::memory("features", 32.0 * (rows + count) as f64 * count as f64)?;
        let (root, target) = (self.ridge.sqrt(), system.get(.., count..));
        let scales: Vec<f64> = (0..count)
            .map(|j| system.col(j).norm_l2().hypot(root).max(f64::MIN_POSITIVE))
            .collect();
        let entry = |i, j| if i < rows { system[(i, j)] } else { root * f64::from(i - rows == j) } / scales[j];
        // In the coordinates z of the singular vectors, the penalised system is orthonormal.
        let svd = Svd::new(Mat::from_fn(rows + count, count, entry).as_ref())?;
        let rank =
            svd.values.iter().filter(|&&value| value > RANK_TOLERANCE * svd.values[0]).count();
        let to_weights =
            Mat::from_fn(count, rank, |i, k| svd.v[(i, k)] / (svd.values[k] * scales[i]));
        let (data, penalty) = svd.u.get(.., ..rank).split_at_row(rows);
        let mut z = product(data.transpose(), target);
        match (self.norm, noise) {
            _ if rank == 0 => {}
            (Norm::Minimax, _) => z = minimax::solve(data, penalty, target, z)?,
            (Norm::LeastSquares, Some(noise)) => {
                let spread = product(noise.get(.., ..count), to_weights.as_ref());
                z -= product(spread.transpose(), noise.get(.., count..));
                let eigen =
                    SymmetricEigen::new(product(spread.transpose(), spread.as_ref()).as_ref())?;
                let mut along = product(eigen.vectors.transpose(), z.as_ref());
                (0..rank).for_each(|k| along[(k, 0)] /= (1.0 - eigen.values[k]).max(LEAST_SIGNAL));
                z = product(eigen.vectors.as_ref(), along.as_ref());
            }
            (Norm::LeastSquares, None) => {}
        }
        Ok(flatten(product(to_weights.as_ref(), z.as_ref()).as_ref()))
    }
}
