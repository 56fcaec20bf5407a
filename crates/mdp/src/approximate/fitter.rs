//! Fits one set of targets after another at the same states.

use core_linalg::check;
use core_linalg::kernel::{Basis, Data, Expansion, Family, Kernel, Ridge, RidgeError, RidgeFactor};
use faer::{Mat, MatRef};

use super::{Approximator, column};
use crate::Error;

/// The kernel widths that are compared, from wide to narrow, each with its penalties.
const CANDIDATES: [(f64, [f64; 3]); 3] =
    [(4.0, [1e-3, 1e-6, 1e-9]), (1.0, [1e-1, 1e-3, 1e-6]), (0.25, [1.0, 1e-2, 1e-4])];

/// The most states on which candidates are compared.
const COMPARED: usize = 2500;

impl Approximator {
    /// Extrapolates `values` from the rows of `states` (2.11).
    ///
    /// [`Approximator::Kernel`] takes the width and the penalty of least leave-one-out error.
    pub fn fit(&self, states: MatRef<f64>, values: &[f64]) -> Result<Expansion, Error> {
        check::length("values", values.len(), states.nrows())?;
        check::finite_slice("values", values)?;
        Fitter::new(self, self.ridge(states)?, states)?.fit(column(values))
    }
}

pub(super) struct Fitter {
    states: Mat<f64>,
    default: Ridge,
    /// Settings to choose among, factored on every `stride`-th state.
    candidates: Vec<(Ridge, RidgeFactor)>,
    stride: usize,
}

impl Fitter {
    /// `default` is the approximator's basis and penalty for these states.
    pub fn new(
        approximator: &Approximator,
        default: Ridge,
        states: MatRef<f64>,
    ) -> Result<Self, Error> {
        let (stride, mut candidates) = (states.nrows().div_ceil(COMPARED), vec![]);
        if let (Approximator::Kernel { .. }, Basis::Nystrom { centers, .. }) =
            (approximator, &default.basis)
        {
            for (width, penalties) in CANDIDATES {
                let kernel = Kernel::for_points(Family::Matern52, states, width)?;
                for penalty in penalties {
                    let basis = Basis::Nystrom { kernel: kernel.clone(), centers: centers.clone() };
                    let ridge = Ridge::new(basis, penalty);
                    candidates.push((
                        ridge.clone(),
                        ridge.factor(thinned(states, stride).as_ref(), None)?,
                    ));
                }
            }
        }
        Ok(Self { states: states.to_owned(), default, candidates, stride })
    }

    /// The fit, by the candidate of least leave-one-out error.
    pub fn fit(&self, targets: MatRef<f64>) -> Result<Expansion, Error> {
        self.fit_by(self.best(targets, &|_| 1.0)?.0, targets)
    }

    /// The best candidate, and the sum of its absolute leave-one-out errors, each times its state's
    /// `weight`. With squared errors, the few points beside a discontinuity would decide.
    pub fn best(
        &self,
        targets: MatRef<f64>,
        weight: &dyn Fn(usize) -> f64,
    ) -> Result<(Option<usize>, f64), Error> {
        if !targets.is_all_finite() {
            return Err(Error::Overflow);
        }
        let (some, mut best) = (thinned(targets, self.stride), (None, f64::INFINITY));
        for (candidate, (_, factor)) in self.candidates.iter().enumerate() {
            let error = match factor.leave_one_out(some.as_ref()) {
                Ok(errors) => {
                    let size =
                        |i: usize| errors.row(i).iter().map(|error| error.abs()).sum::<f64>();
                    (0..errors.nrows()).map(|i| weight(i * self.stride) * size(i)).sum()
                }
                // A point that the others cannot predict at all has no such error.
                Err(RidgeError::Overflow { .. }) => f64::INFINITY,
                Err(error) => return Err(error.into()),
            };
            best = if error < best.1 { (Some(candidate), error) } else { best };
        }
        Ok(best)
    }

    /// The fit by a candidate, or else by the default.
    pub fn fit_by(
        &self,
        candidate: Option<usize>,
        targets: MatRef<f64>,
    ) -> Result<Expansion, Error> {
        let data = Data::new(self.states.as_ref(), targets);
        Ok(match candidate.map(|candidate| &self.candidates[candidate]) {
            Some((_, factor)) if self.stride == 1 => factor.fit(targets)?,
            Some((ridge, _)) => ridge.fit(&data)?,
            None => self.default.fit(&data)?,
        })
    }
}

fn thinned(all: MatRef<f64>, stride: usize) -> Mat<f64> {
    Mat::from_fn(all.nrows().div_ceil(stride), all.ncols(), |i, j| all[(i * stride, j)])
}
