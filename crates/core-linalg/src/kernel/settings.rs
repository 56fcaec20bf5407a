//! The settings of a ridge fit, and what they require of the data.

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::data::check_weights;
use super::{Basis, Data, Observed};
use crate::check::{self, InputError};

/// Minimises `Σ wᵢ |f(xᵢ) − yᵢ|² + ridge ‖f‖²`, plus the like terms of any observed gradients.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ridge {
    /// Where `f` is sought.
    pub basis: Basis,
    /// Not negative. One below the rounding of the system acts as that rounding.
    pub ridge: f64,
    /// Whether `f` has a constant that is not penalised.
    pub intercept: bool,
    /// Values, or gradients too.
    pub observed: Observed,
}

impl Ridge {
    /// A fit to values, with an intercept.
    pub fn new(basis: impl Into<Basis>, ridge: f64) -> Self {
        Self { basis: basis.into(), ridge, intercept: true, observed: Observed::Values }
    }

    pub(super) fn check_points(
        &self,
        x: MatRef<f64>,
        weights: Option<&[f64]>,
    ) -> Result<(), InputError> {
        check::non_negative("ridge", self.ridge)?;
        check::not_empty("x", x.nrows())?;
        check_weights(weights, x.nrows())?;
        check::positive("the sum of the weights", weights.map_or(1.0, |all| all.iter().sum()))
    }

    pub(super) fn check_data(&self, data: &Data) -> Result<(), InputError> {
        self.check_points(data.x, data.weights)?;
        check_gradients(data, self.observed != Observed::Values)?;
        data.check()?;
        let heaviest = data.weights.map_or(1.0, |all| all.iter().copied().fold(0.0, f64::max));
        let largest = data.y.norm_max();
        let kept = !largest.is_normal() || largest * heaviest >= f64::MIN_POSITIVE;
        check::range(
            "the largest weight",
            heaviest,
            kept,
            "such that y times it does not underflow",
        )
    }
}

/// Requires gradients exactly when the fit observes them.
pub(super) fn check_gradients(data: &Data, observed: bool) -> Result<(), InputError> {
    let expected = if observed { data.x.ncols() * data.y.ncols() } else { 0 };
    let found = data.gradients.map_or(0, |gradients| gradients.ncols());
    check::length("each row of gradients", found, expected)
}
