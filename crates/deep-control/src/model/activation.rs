//! Activation functions.

use core_linalg::simd::{Lanes, Real, Simd};
use serde::{Deserialize, Serialize};

/// The function `σ` that a layer applies to each of its units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activation {
    /// `z`, for a lift or a read-out.
    Identity,
    /// `tanh z`.
    Tanh,
    /// `1 / (1 + e^-z)`.
    Sigmoid,
    /// `max(z, 0)`.
    Relu,
    /// `ln(1 + e^z)`, a smooth ReLU.
    Softplus,
}

impl Activation {
    /// Every activation.
    pub const ALL: [Self; 5] =
        [Self::Identity, Self::Tanh, Self::Sigmoid, Self::Relu, Self::Softplus];

    /// What suits a classifier. With many inputs, ReLU generalises better than tanh.
    pub fn for_classes(inputs: usize) -> Self {
        const FEW_INPUTS: usize = 8;
        if inputs > FEW_INPUTS { Self::Relu } else { Self::Tanh }
    }

    /// The name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Tanh => "tanh",
            Self::Sigmoid => "sigmoid",
            Self::Relu => "relu",
            Self::Softplus => "softplus",
        }
    }

    /// The largest slope.
    pub(crate) fn lipschitz(self) -> f64 {
        if self == Self::Sigmoid { 0.25 } else { 1.0 }
    }

    /// The spread of initial weights that keeps signals of one size from layer to layer.
    pub(crate) fn gain(self) -> f64 {
        match self {
            Self::Identity | Self::Tanh => 1.0,
            Self::Relu | Self::Softplus => std::f64::consts::SQRT_2,
            Self::Sigmoid => 2.0,
        }
    }

    #[inline(always)]
    pub(crate) fn apply<S: Simd, T: Real>(self, z: Lanes<S, T>) -> Lanes<S, T> {
        match self {
            Self::Identity => z,
            Self::Tanh => z.tanh(),
            Self::Sigmoid => z.constant(1.0) / ((-z).exp() + T::ONE),
            Self::Relu => z.max(z.constant(0.0)),
            Self::Softplus => z.max(z.constant(0.0)) + (-z.abs()).exp().ln_1p(),
        }
    }

    /// The slope where the function has the value `y`, so that the adjoint need not keep `z`.
    #[inline(always)]
    pub(crate) fn slope<S: Simd, T: Real>(self, y: Lanes<S, T>) -> Lanes<S, T> {
        let (zero, one) = (y.constant(0.0), y.constant(1.0));
        match self {
            Self::Identity => one,
            Self::Tanh => (-y).mul_add(y, one),
            Self::Sigmoid => (-y).mul_add(y, y),
            Self::Relu => y.gt(zero).select(one, zero),
            Self::Softplus => -(-y).exp_m1(),
        }
    }
}
