//! A fit, and the evidence for it.

use core_linalg::dense::Cholesky;
use faer::{Mat, MatRef};

use super::Plant;
use super::iterate::Iterate;
use super::noise::Persistence;
use crate::Error;

/// A vague prior keeps the covariance finite. Its precision is `VAGUE` over the square of a constant's
/// size, plus the share `ROUNDING` of the constant's own curvature.
const VAGUE: f64 = 1e-5;
const ROUNDING: f64 = 1e-14;

/// A constant is undetermined if its standard error is `BOUNDLESS` times its size, or if that error
/// exceeds its size and comes from the prior: one that is `FIRMER` times as strong halves the variance.
const FIRMER: f64 = 100.0;
const BOUNDLESS: f64 = 30.0;

/// A plant that was fitted to records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identified {
    /// The plant with its fitted constants and network.
    pub plant: Plant,
    /// The standard error of each constant, which is infinite if the data do not determine it.
    /// Residuals that persist from one reading to the next count as fewer readings.
    pub standard_errors: Vec<f64>,
    /// The covariance of the constants.
    pub covariance: Mat<f64>,
    /// The standard deviation of each output's residuals, at the largest weight.
    pub noise: Vec<f64>,
    /// For each output, the share of its pattern that is left in the residuals. It is zero if they
    /// look like independent noise.
    pub unexplained: Vec<f64>,
    /// For each run, the fitted state at each of its times. The first row is its start.
    pub states: Vec<Mat<f64>>,
    /// How often the records were integrated.
    pub evaluations: usize,
    /// The log-likelihood, up to a constant.
    pub(super) log_likelihood: f64,
}

impl Identified {
    /// The fitted constants.
    pub fn parameters(&self) -> &[f64] {
        self.plant.parameters()
    }

    /// The constants that could change, alone or together, with no effect on the fit.
    pub fn undetermined(&self) -> Vec<usize> {
        (0..self.standard_errors.len()).filter(|&j| self.standard_errors[j].is_infinite()).collect()
    }

    pub(super) fn new(at: &Iterate) -> Result<Self, Error> {
        let (guess, records) = (at.problem.plant, at.problem.records);
        let (scales, residuals) = (at.scales(), at.residuals(&at.shots));
        let patterns: Vec<_> =
            (0..records.outputs).map(|j| Persistence::of(records, &residuals, j)).collect();
        let widened: Vec<f64> = scales
            .noise
            .iter()
            .zip(&patterns)
            .map(|(noise, pattern)| noise * pattern.readings.sqrt())
            .collect();
        let (sweep, sizes) = (at.linear(&scales, &widened).sweep(), at.sizes());
        let (constants, unknowns) = (guess.constants, &at.point.unknowns);
        let is_free = |j: usize| guess.low[j] < guess.high[j];
        let covariance = |strength: f64| {
            let gram = at.quadratic(&sweep, &sizes).reduced(strength * VAGUE).0;
            let matrix = Mat::from_fn(unknowns.len(), unknowns.len(), |i, j| match i == j {
                true => gram[(j, j)] * (1.0 + strength * ROUNDING) + strength * VAGUE,
                false => gram[(i, j)] * f64::from(is_free(i) && is_free(j)),
            });
            let inverse = Cholesky::new(matrix)
                .ok()?
                .solve(Mat::identity(unknowns.len(), constants).as_ref());
            let size = |j: usize| sizes.0[j] * f64::from(is_free(j));
            Some(Mat::from_fn(constants, constants, |i, j| {
                size(i) * inverse[(i.max(j), i.min(j))] * size(j)
            }))
        };
        let mut strengths = (0..8).map(|power| FIRMER.powi(power)).filter_map(covariance);
        let unknown = || Mat::full(constants, constants, f64::INFINITY);
        let (mut covariance, firmer) =
            (strengths.next().unwrap_or_else(unknown), strengths.next().unwrap_or_else(unknown));
        let is_undetermined = |&j: &usize| {
            let error = covariance[(j, j)].sqrt() / sizes.0[j];
            error > BOUNDLESS || (error > 1.0 && firmer[(j, j)] < 0.5 * covariance[(j, j)])
        };
        for j in (0..constants).filter(is_undetermined).collect::<Vec<_>>() {
            covariance[(j, j)] = f64::INFINITY;
        }
        let network = guess
            .network
            .as_ref()
            .map(|network| network.with_parameters(unknowns[constants..].to_vec()));
        let states =
            MatRef::from_row_major_slice(&at.shots.states, records.points(), guess.states());
        let terms = scales.noise.iter().zip(&records.counts);
        Ok(Self {
            plant: Plant {
                unknowns: unknowns.clone(),
                network: network.transpose()?,
                ..guess.clone()
            },
            standard_errors: (0..constants).map(|j| covariance[(j, j)].sqrt()).collect(),
            covariance,
            unexplained: patterns.iter().map(|pattern| pattern.share.min(1.0)).collect(),
            states: records
                .runs
                .iter()
                .map(|run| states.subrows(run.start, run.len()).to_owned())
                .collect(),
            evaluations: at.evaluations,
            log_likelihood: terms.map(|(noise, &count)| -(count as f64) * noise.ln()).sum(),
            noise: scales.noise,
        })
    }
}
