//! Training: the settings, and the choice of a method.

mod balance;
mod descent;
mod fit;
mod fixed_rate;
mod holdout;
mod metric;
mod newton;
mod quasi_newton;
mod resolution;
mod shooting;
mod stochastic;
mod successive;
mod table;
mod trials;
mod tuning;

use core_linalg::check;
pub use fit::{Fit, Record, Stop};
use shooting::Shooting;
use successive::Successive;

use crate::engine::{self, Evaluator};
use crate::{Architecture, Error, Loss, Network, Problem};

/// L-BFGS wins up to this many samples, and up to this many samples times parameters. Least squares
/// gains more from its accuracy than classes do.
const SMALL_DATA: usize = 4000;
const SMALL_REGRESSION: f64 = 3e7;
const SMALL_CLASSIFICATION: f64 = 1e7;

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

impl Trainer {
    /// Trains a network from random weights.
    ///
    /// Inputs are standardised if the first stage is dense, and the targets of least squares if the
    /// last is linear. If the objective leaves the weight decay open and training stops by itself,
    /// L-BFGS takes the decay that does best on held-out samples, and SGD and Adam one that suits
    /// the number of samples.
    ///
    /// With a user's field nothing is scaled, and no decay is chosen. Unless the objective has
    /// penalties, each output is weighted by its own noise. The steps of a [`Flow::ode`](crate::Flow::ode)
    /// of that field are halved until they no longer bias the parameters.
    ///
    /// # Errors
    ///
    /// [`Error::Diverged`], [`Error::NotConverged`] and [`Error::Unresolved`] hold the best fit.
    pub fn fit(&self, architecture: &Architecture, problem: &Problem) -> Result<Fit, Error> {
        self.check(architecture)?;
        problem.check(architecture)?;
        let problem = &*problem.pruned()?;
        let mut start = Network::random(architecture, self.seed);
        if architecture.is_physical() {
            return resolution::train(start, problem, self);
        }
        let method = self.choose(architecture, problem);
        let open = problem.objective.weight_decay.is_none() && self.iterations.is_none();
        let tuned = open && method == Method::Lbfgs;
        let problem = if tuned { &holdout::merge_copies(problem)? } else { problem };
        start.standardise(problem)?;
        let evaluator = Evaluator::new(problem, &start)?;
        match method {
            Method::Lbfgs if open => tuning::train(&evaluator, self),
            Method::Sgd | Method::Adam if open => self.run(&tuning::usual(&evaluator)),
            _ => self.run(&evaluator),
        }
    }

    /// Trains on from `network`, whose units and steps are kept.
    ///
    /// # Errors
    ///
    /// As for [`fit`](Self::fit), and [`Error::CoarseSteps`] if those steps spoil an equation.
    pub fn resume(&self, network: &Network, problem: &Problem) -> Result<Fit, Error> {
        self.check(network.architecture())?;
        problem.check(network.architecture())?;
        let problem = &*problem.pruned()?;
        let fit = self.train_on(network, problem)?;
        engine::check_steps(&fit.network, problem.input_rows())?;
        Ok(fit)
    }

    fn train_on(&self, network: &Network, problem: &Problem) -> Result<Fit, Error> {
        let run = |start: &Network, problem: &Problem| self.run(&Evaluator::new(problem, start)?);
        match network.architecture().is_physical() {
            true => balance::train(network, problem, self, run),
            false => run(network, problem),
        }
    }

    fn run(&self, evaluator: &Evaluator) -> Result<Fit, Error> {
        let (network, problem) = (evaluator.network(), evaluator.problem);
        let method = self.choose(network.architecture(), problem);
        let run = match method {
            Method::Sgd | Method::Adam => stochastic::train(evaluator, method, self),
            Method::Auto | Method::Lbfgs => quasi_newton::train(evaluator, self),
            Method::Msa => descent::run(Successive::new(evaluator, false)?, self),
            Method::ExtendedMsa => descent::run(Successive::new(evaluator, true)?, self),
            Method::Shooting => descent::run(Shooting::new(evaluator)?, self),
        };
        run?.conclude(evaluator, method)
    }

    fn choose(&self, architecture: &Architecture, problem: &Problem) -> Method {
        let in_batches = self.batch_size.is_some() || self.learning_rate.is_some();
        let work = problem.samples() as f64 * architecture.parameters() as f64;
        let most = if problem.objective.loss == Loss::Squared {
            SMALL_REGRESSION
        } else {
            SMALL_CLASSIFICATION
        };
        let small = (problem.samples() <= SMALL_DATA && work <= most) || architecture.is_physical();
        match self.method {
            Method::Auto if small && !in_batches => Method::Lbfgs,
            Method::Auto => Method::Adam,
            chosen => chosen,
        }
    }

    fn check(&self, architecture: &Architecture) -> Result<(), Error> {
        check::at_least("iterations", self.iterations.unwrap_or(1), 1)?;
        check::at_least("batch_size", self.batch_size.unwrap_or(1), 1)?;
        check::positive("learning_rate", self.learning_rate.unwrap_or(1.0))?;
        check::non_negative("tolerance", self.tolerance)?;
        check::at_least("the number of parameters", architecture.parameters(), 1)?;
        let copies = if matches!(self.method, Method::Sgd | Method::Adam) { 10.0 } else { 70.0 };
        Ok(check::memory("training", 8.0 * copies * architecture.parameters() as f64)?)
    }
}
