//! The settings of training.

/// A way to minimise the objective.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// L-BFGS with a user's field, or on up to 4000 samples and 3e7 samples times parameters (1e7
    /// for classes). Adam on more, or when a batch size or a learning rate is given.
    #[default]
    Auto,
    /// Stochastic gradient descent on batches, with momentum 0.9.
    Sgd,
    /// Adam on batches.
    Adam,
    /// L-BFGS on all samples.
    Lbfgs,
    /// The method of successive approximations (the survey's equations 3.11 and 3.12). It often
    /// diverges, and is here to be studied.
    Msa,
    /// Successive approximations with a penalty that adapts so that the objective always falls.
    ExtendedMsa,
    /// Newton's method on the initial costates of the optimality system, for small problems.
    Shooting,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 7] = [
        Self::Auto,
        Self::Sgd,
        Self::Adam,
        Self::Lbfgs,
        Self::Msa,
        Self::ExtendedMsa,
        Self::Shooting,
    ];

    /// The name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Sgd => "sgd",
            Self::Adam => "adam",
            Self::Lbfgs => "lbfgs",
            Self::Msa => "msa",
            Self::ExtendedMsa => "extended_msa",
            Self::Shooting => "shooting",
        }
    }
}

/// The settings of training.
#[derive(Clone, Debug, PartialEq)]
pub struct Trainer {
    /// The method.
    pub method: Method,
    /// The epochs of SGD or Adam, or the iterations of another method, which are then run in full
    /// unless no step can lower the objective. With `None`, training stops by itself.
    pub iterations: Option<usize>,
    /// The samples in a step of SGD or Adam. `None` suits the number of samples.
    pub batch_size: Option<usize>,
    /// The first rate of SGD or Adam, which falls as training goes on. `None` suits the width.
    pub learning_rate: Option<f64>,
    /// Training stops once twenty iterations, or a few epochs, gain less than this share of the
    /// objective. The default is 0.001.
    pub tolerance: f64,
    /// The seed of the initial weights, the batches and the held-out samples.
    pub seed: u64,
}

impl Default for Trainer {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            iterations: None,
            batch_size: None,
            learning_rate: None,
            tolerance: 1e-3,
            seed: 0,
        }
    }
}
