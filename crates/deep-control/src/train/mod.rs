//! Training: the choice of a method, and the methods.

mod balance;
mod descent;
mod fit;
mod fixed_rate;
mod holdout;
mod metric;
mod newton;
mod quasi_newton;
mod resolution;
mod settings;
mod shooting;
mod stochastic;
mod successive;
mod table;
mod trials;
mod tuning;

use core_linalg::check;
pub use fit::{Fit, Record, Stop};
pub use settings::{Method, Trainer};
use shooting::Shooting;
use successive::Successive;

use crate::engine::{self, Evaluator};
use crate::{Architecture, Error, Flow, Loss, Network, Problem, Stage};

/// L-BFGS wins up to this many samples, and up to this many samples times parameters. Least squares
/// gains more from its accuracy than classes do.
const SMALL_DATA: usize = 4000;
const SMALL_REGRESSION: f64 = 3e7;
const SMALL_CLASSIFICATION: f64 = 1e7;

impl Trainer {
    /// Trains a network from random weights.
    ///
    /// Inputs are standardised if the first stage is dense, and the targets of least squares if the
    /// last is linear. If the objective leaves the weight decay open and training stops by itself,
    /// L-BFGS takes the decay that does best on held-out samples, and SGD and Adam one that suits
    /// the number of samples.
    ///
    /// With a user's field nothing is scaled, and no decay is chosen. Unless the objective has
    /// penalties, each output is weighted by its own noise. The steps of a [`Flow::ode`]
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
        if architecture.stages().iter().filter_map(Stage::flow).any(Flow::is_equation) {
            return resolution::train(start, problem, self, |start| self.train_on(start, problem));
        }
        if architecture.is_physical() {
            return self.resume(&start, problem);
        }
        let method = self.choose(architecture, problem);
        let chooses_decay = problem.objective.weight_decay.is_none() && self.iterations.is_none();
        let tuned = chooses_decay && method == Method::Lbfgs;
        let problem = if tuned { &holdout::merge_copies(problem)? } else { problem };
        problem.standardise(&mut start)?;
        let evaluator = Evaluator::new(problem, &start)?;
        match method {
            Method::Lbfgs if chooses_decay => tuning::train(&evaluator, self),
            Method::Sgd | Method::Adam if chooses_decay => self.run(&tuning::usual(&evaluator)),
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
        // The copies of the parameters that a method holds: L-BFGS has two for each remembered step.
        let copies = if matches!(self.method, Method::Sgd | Method::Adam) { 10.0 } else { 70.0 };
        Ok(check::memory("training", 8.0 * copies * architecture.parameters() as f64)?)
    }
}
