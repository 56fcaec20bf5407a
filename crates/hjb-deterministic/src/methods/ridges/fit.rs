//! Fits the ridges by preconditioned L-BFGS.
//!
//! The first step is the least-squares fit of the coefficients, and the rest is spent on turning
//! the directions.

use core_linalg::optimize::Lbfgs;
use core_linalg::progress::{self, Cancelled};
use faer::Mat;

use super::curvature::{self, Preconditioner};
use super::data::{Data, Precision};
use super::settings::{self, SETTINGS};
use super::units::Ridges;
use crate::law::profile::TERMS;

/// A step that gains less than this share of the loss is near the rounding of single precision.
const LEAST_GAIN: f64 = 2e-5;

/// What a ridge may do.
#[derive(Clone, Copy)]
pub struct Freedom {
    /// The first of its terms that is fitted.
    pub first: usize,
    /// A factor on the pull towards where it starts.
    pub restraint: f64,
}

/// The strength with which each ridge's coefficients are held, which is also added to `gram`.
fn hold_coefficients<T: Precision>(
    ridges: &Ridges,
    data: &Data<T>,
    share: f64,
    gram: &mut Mat<T>,
) -> Vec<f64> {
    let (terms, total) = (gram.nrows() / ridges.count(), data.total_weight());
    let hold = |(j, size): (usize, f64)| {
        let own = gram.diagonal_mut().column_vector_mut().subrows_mut(j * terms, terms);
        // A ridge that the samples barely see would be wild just beside them.
        let hold = share
            * (own.as_ref().sum().to_f64() / terms as f64)
                .max(SETTINGS.fit.least_seen * total * size);
        own.iter_mut().for_each(|entry| *entry += T::of(hold));
        [hold; TERMS]
    };
    data.sizes(ridges.directions()).into_iter().enumerate().flat_map(hold).collect()
}

/// Takes up to `steps` steps.
pub fn fit<T: Precision>(
    ridges: &mut Ridges,
    data: &Data<T>,
    freedom: Freedom,
    steps: usize,
    seed: u64,
) -> Result<(), Cancelled> {
    let start = ridges.parameters.clone();
    let loss = ridges.loss(data, &mut vec![0.0; start.len()]);
    let mut gram = curvature::gram(ridges, data, freedom.first, seed)?;

    // A pull towards the start keeps what the samples do not determine. It fades with the loss.
    let settings::Fit { hold: share, hold_bounds: [least, most], .. } = SETTINGS.fit;
    let share = freedom.restraint * (share * loss / data.scale).clamp(least, most);
    let anchor = SETTINGS.fit.anchor * freedom.restraint * loss / ridges.count() as f64;
    let mut holds = hold_coefficients(ridges, data, share, &mut gram);
    holds.resize(start.len(), anchor);
    let Some(mut preconditioner) = Preconditioner::new(&gram, freedom.first, data) else {
        return Ok(());
    };
    drop(gram);

    let mut trial = ridges.clone();
    let mut objective = |point: &[f64], gradient: &mut [f64]| {
        progress::report("fitting the value", 0, None)?;
        trial.parameters.copy_from_slice(point);
        let mut value = trial.loss(data, gradient);
        for (k, hold) in holds.iter().enumerate() {
            value += 0.5 * hold * (point[k] - start[k]).powi(2);
            gradient[k] += hold * (point[k] - start[k]);
        }
        Ok::<_, Cancelled>(value)
    };
    let mut search = Lbfgs::start(start.clone(), &mut objective)?;
    for step in 0..steps {
        let before = search.value();
        search.step_preconditioned(&mut objective, &|vector| preconditioner.apply(vector))?;
        ridges.parameters.copy_from_slice(search.point());
        if step == 0 {
            preconditioner.release(ridges, data, anchor);
        } else if search.value() >= (1.0 - LEAST_GAIN) * before {
            break;
        }
    }
    Ok(())
}
