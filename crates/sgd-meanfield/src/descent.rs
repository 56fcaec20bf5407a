//! Single runs of gradient descent and of SGD.

use core_linalg::{check, progress, simd};
use faer::{Mat, Row};

use crate::population::marks;
use crate::{Ensemble, Error, Objective, Rates, Training};

/// The settings of one run, which takes a step for each of the rates that it is given.
#[derive(Clone, Debug)]
pub struct Descent {
    /// The seed of SGD's draws.
    pub seed: u64,
    /// How many evenly spaced iterates after the start are kept: 100 by default.
    pub records: usize,
}

impl Default for Descent {
    fn default() -> Self {
        Self { seed: 0, records: 100 }
    }
}

/// The iterates of one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trajectory {
    /// The steps that were recorded, from 0 to the last.
    pub steps: Vec<usize>,
    /// The iterate at each of them, one a row.
    pub points: Mat<f64>,
}

impl Trajectory {
    /// The last iterate.
    pub fn last(&self) -> Vec<f64> {
        self.points.row(self.steps.len() - 1).iter().copied().collect()
    }
}

impl Descent {
    /// Gradient descent (equation 4.1).
    pub fn exact(
        &self,
        objective: &Objective,
        x0: &[f64],
        rates: &[f64],
    ) -> Result<Trajectory, Error> {
        check::not_empty("rates", rates.len())?;
        let limit = Training::sgd(objective, x0, rates.len())?.limit;
        Rates::Schedule(rates.to_vec()).check(x0.len(), rates.len())?;
        let steps = marks(rates.len(), self.records, x0.len())?;
        let (mut x, mut points) = (x0.to_vec(), Mat::zeros(steps.len(), x0.len()));
        let mut done = 0;
        for (&mark, mut point) in steps.iter().zip(points.row_iter_mut()) {
            for &rate in &rates[done..mark] {
                progress::report("descending", done, Some(rates.len()))?;
                let gradient = objective.loss.evaluate(&x)?.gradient;
                simd::axpy(&mut x, -rate, &gradient);
                done += 1;
                if !x.iter().all(|x| x.abs() <= limit) {
                    return Err(Error::BlownUp { step: done });
                }
            }
            point.copy_from(Row::from_fn(x.len(), |i| x[i]));
        }
        Ok(Trajectory { steps, points })
    }

    /// Stochastic gradient descent (equation 4.3).
    pub fn stochastic(
        &self,
        objective: &Objective,
        x0: &[f64],
        rates: &[f64],
    ) -> Result<Trajectory, Error> {
        check::not_empty("rates", rates.len())?;
        let training = Training::sgd(objective, x0, rates.len())?;
        let one =
            Ensemble { paths: 1, seed: self.seed, records: self.records, ..Ensemble::default() };
        let path = one.descend(&training, &Rates::Schedule(rates.to_vec()), None)?;
        Ok(Trajectory {
            steps: path.times.iter().map(|&k| k as usize).collect(),
            points: path.mean,
        })
    }
}
