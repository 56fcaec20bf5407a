//! Optimal learning rates, with their gain measured on fresh paths.

mod closed_form;
mod criterion;
mod particles;
mod search;
mod validation;

use core_linalg::{check, random};
use faer::MatRef;

pub use criterion::Criterion;
use particles::Particles;
pub use particles::Sensitivity;
use search::{Search, blends};
use validation::Validation;
pub use validation::{Evidence, Tuned};

use crate::population::Chain;
use crate::{Ensemble, Error, Feedback, Rates, Training};

/// By default there are as many particles as run in about this many nanoseconds.
const RUN_BUDGET: f64 = 3e7;

/// The range of that default. A pilot run has the fewest.
const FEWEST_PARTICLES: usize = 128;
const MOST_PARTICLES: usize = 8192;

/// Fresh paths for each particle.
const FRESH: usize = 4;

/// The settings of the search for the best rates.
#[derive(Clone, Debug)]
pub struct Tuner {
    /// The largest rate allowed, η in the survey: 1 by default.
    pub max_rate: f64,
    /// The smallest rate allowed, η u₀: 0 by default.
    pub min_rate: f64,
    /// What is minimised: E f(X) at the end by default.
    pub criterion: Criterion,
    /// The particles of the search. By default from 128 to 8192, fewer as a run costs more. The
    /// number is rounded up to a multiple of the number of starts.
    pub paths: Option<usize>,
    /// The most iterations of one search by L-BFGS: 500 by default. It stops when it gains no more,
    /// and if it is still gaining at this count, that is [`Error::NotConverged`].
    pub max_iterations: usize,
    /// Whether to use the closed form where there is one, as it does by default.
    pub closed_form: bool,
    /// The seed of the particles and of the fresh paths.
    pub seed: u64,
}

impl Default for Tuner {
    fn default() -> Self {
        Self {
            max_rate: 1.0,
            min_rate: 0.0,
            criterion: Criterion::default(),
            paths: None,
            max_iterations: 500,
            closed_form: true,
            seed: 0,
        }
    }
}

impl Tuner {
    /// The best schedule, as one learning rate for each step.
    ///
    /// It is in closed form for a quadratic with one curvature and constant noise. Otherwise it is a
    /// local optimum on particles. If that shows no clear gain on fresh paths, more cautious schedules
    /// and the best constant rate are tried on them too, and the best is returned.
    pub fn schedule(&self, training: &Training) -> Result<Tuned<Vec<f64>>, Error> {
        self.tune(training, |search, validation| self.propose_schedules(search, validation))
    }

    /// The best feedback that responds to how far a path is ahead of the mean, and how far from it.
    ///
    /// If the best schedule does better on fresh paths, the feedback is that schedule.
    pub fn feedback(&self, training: &Training) -> Result<Tuned<Feedback>, Error> {
        self.tune(training, |search, validation| {
            validation.consider([Rates::Constant(validation.constant_rate)])?;
            self.propose_schedules(search, validation)?;
            let Some(best) = validation.best.clone().filter(|_| self.min_rate < self.max_rate)
            else {
                return Ok(());
            };
            let start = search.family(&Vec::of(best.rates, training)?, &self.pilot(training))?;
            let found = search.feedback(&start, &[1.0])?;
            let values = blends(&found.values, &start.values);
            validation.consider(
                values.map(|values| Rates::Feedback(Feedback { values, ..start.clone() })),
            )
        })
    }

    /// The best parameters for a `family` of feedbacks, starting from those that it has. Its rate is
    /// clipped to the bounds. The gain is negative if the family is worse than a constant.
    pub fn fit(&self, training: &Training, family: &Feedback) -> Result<Tuned<Feedback>, Error> {
        check::length("the family's x", family.dimension(), training.objective.dimension())?;
        self.tune(training, |search, validation| {
            let fitted = search.clipped(family, validation.constant_rate, &self.pilot(training))?;
            validation.consider([Rates::Feedback(fitted)])
        })
    }

    /// The criterion under `rates` and its gradient in them, by the mean-field adjoint. The draws
    /// depend on the seed alone, so this is the exact gradient of the value that it returns.
    pub fn sensitivity(&self, training: &Training, rates: &Rates) -> Result<Sensitivity, Error> {
        let particles = Particles::new(training, self.criterion, self.paths(training)?, self.seed)?;
        particles.sensitivity(rates)?.ok_or(Error::Unstable)
    }

    /// A small run, for the scales of a feedback.
    fn pilot(&self, training: &Training) -> Ensemble {
        let paths = training.start.balanced(FEWEST_PARTICLES);
        Ensemble { paths, seed: self.seed, ..Ensemble::default() }
    }

    fn paths(&self, training: &Training) -> Result<usize, Error> {
        let steps = training.at(&Rates::Constant(0.0))?.cost() * training.steps() as f64;
        let affordable = RUN_BUDGET / (steps + training.objective.loss.mean_cost());
        let default =
            (affordable as usize).clamp(FEWEST_PARTICLES, MOST_PARTICLES).next_multiple_of(64);
        Ok(training.start.balanced(self.paths.unwrap_or(default)))
    }

    fn propose_schedules(
        &self,
        search: &mut Search,
        validation: &mut Validation,
    ) -> Result<(), Error> {
        let (training, constant) = (search.particles.training, validation.constant_rate);
        if self.closed_form
            && let Some(rates) = closed_form::schedule(training, self.criterion, &search.bounds)?
        {
            return validation.consider([Rates::Schedule(rates)]);
        }
        validation.consider([Rates::Constant(constant)])?;
        if self.min_rate < self.max_rate {
            validation.consider(search.schedules(constant)?.into_iter().map(Rates::Schedule))?;
        }
        Ok(())
    }

    /// Calls `propose` to find candidates and validate them, and returns the best.
    fn tune<R: Form>(
        &self,
        training: &Training,
        propose: impl Fn(&mut Search, &mut Validation) -> Result<(), Error>,
    ) -> Result<Tuned<R>, Error> {
        let Self { min_rate, max_rate, criterion, .. } = *self;
        check::positive("max_rate", max_rate)?;
        let ordered = (0.0..=max_rate).contains(&min_rate);
        check::range("min_rate", min_rate, ordered, "from 0 to max_rate")?;
        check::at_least("max_iterations", self.max_iterations, 1)?;
        check::memory("steps", 64.0 * training.steps() as f64)?;
        let paths = self.paths(training)?;
        let particles = Particles::new(training, criterion, paths, self.seed)?;
        let moves = min_rate > 0.0 || criterion.loss > 0.0;
        check::range("min_rate", min_rate, moves, "positive when only the variance counts")?;
        let fresh =
            Particles::new(training, criterion, FRESH * paths, random::derive(self.seed, 1))?;

        let (bounds, budget) = (min_rate..=max_rate, self.max_iterations);
        let mut search =
            Search { particles: &particles, bounds, budget, iterations: 0, ran_out: false };
        let mut validation = Validation::new(fresh, search.constant()?, min_rate)?;
        propose(&mut search, &mut validation)?;
        let Tuned { rates, evidence } = validation.best.ok_or(Error::Unstable)?;
        // The time steps are checked only at the end, since the criterion depends on nothing else.
        Ensemble { records: 1, seed: self.seed, ..Ensemble::default() }
            .step_error(training, &rates)?;
        let evidence = Evidence { iterations: search.iterations, ..evidence };
        let rates = R::of(rates, training)?;
        if search.ran_out {
            let last = Box::new(Tuned { rates: rates.into_rates(), evidence });
            return Err(Error::NotConverged { last });
        }
        Ok(Tuned { rates, evidence })
    }
}

/// The form in which rates are returned, whichever candidate wins.
trait Form: Sized {
    fn of(rates: Rates, training: &Training) -> Result<Self, Error>;
    fn into_rates(self) -> Rates;
}

impl Form for Vec<f64> {
    fn of(rates: Rates, training: &Training) -> Result<Self, Error> {
        Ok((0..training.steps()).filter_map(|step| rates.open_loop(step)).collect())
    }

    fn into_rates(self) -> Rates {
        Rates::Schedule(self)
    }
}

impl Form for Feedback {
    /// Rates that ignore the state become a feedback whose one parameter is the rate.
    fn of(rates: Rates, training: &Training) -> Result<Self, Error> {
        let values = match rates {
            Rates::Feedback(feedback) => return Ok(feedback),
            Rates::Constant(rate) => vec![rate],
            Rates::Schedule(rates) => rates,
        };
        let law =
            Feedback::trace(training.objective.dimension(), &[0.0], |_, _, _, rate| rate[0])?.law;
        let knots: Vec<f64> = (0..values.len()).map(|step| training.progress(step)).collect();
        Feedback::new(law, &knots, MatRef::from_row_major_slice(&values, values.len(), 1))
    }

    fn into_rates(self) -> Rates {
        Rates::Feedback(self)
    }
}
