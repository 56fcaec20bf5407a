//! Many independent runs, and their statistics over time.

mod pilot;
mod shape;

use core_linalg::{check, parallel, random};
use faer::Mat;

use pilot::{Coupled, Doubled, Order, Pilot, STRETCHES};
use shape::Shape;

use crate::objective::Loss;
use crate::population::{Chain, Estimate, Population, Tally, has_heavy_tail, marks, times};
use crate::sde::Scheme;
use crate::{Error, Rates, Sde, Start, Training};

/// The records that blocks gather before they are merged. They take no more memory than the paths
/// do, or than so many entries.
const RECORDS_AT_ONCE: usize = 128;
const LOGGED_ENTRIES: usize = 1 << 14;

/// A path of an SDE has blown up beyond this size, whose square can still be summed.
const SDE_LIMIT: f64 = 1e100;

/// The usual tolerance of steps that the user gives. Euler's scheme is chosen for rough answers, so
/// this only refuses those that are spoiled.
const GIVEN_STEPS_TOLERANCE: f64 = 0.15;

/// The usual tolerance of steps that are chosen: the sampling error of the default 10,000 paths.
const CHOSEN_STEPS_TOLERANCE: f64 = 0.01;

/// The fewest steps that are chosen. Fewer would save little, and could step over a narrow feature.
const FEWEST_STEPS: usize = 100;

/// The error of interacting paths is measured on this many independent ensembles, of at least so
/// many paths each, and together on a quarter of the paths.
const REPLICAS: (usize, usize) = (32, 64);

/// The settings of a simulation. Its memory is that of the final points and of the records.
#[derive(Clone, Debug)]
pub struct Ensemble {
    /// The number of runs: 10,000 by default.
    pub paths: usize,
    /// The same seed gives the same result on any number of threads.
    pub seed: u64,
    /// At how many evenly spaced steps after the start the statistics are kept: 100 by default.
    pub records: usize,
    /// A path has blown up once an entry is NaN or, at any step, larger than this in size. The
    /// default is tested only at records: 10¹⁰⁰ for an SDE, and for training 10¹⁵ times the largest
    /// of 1, the start, and Newton's step from it.
    pub limit: Option<f64>,
    /// Whether training evaluates the objective at every record, and not only at the last.
    pub loss_curve: bool,
    /// The largest relative [error](Paths::step_error) that the time steps of an SDE or a diffusion
    /// may cause. The default is 0.01 for steps that are chosen, and 0.15 for steps that are given.
    /// Infinity takes the steps as they are, and saves measuring it.
    pub tolerance: Option<f64>,
    /// How many paths are [kept](Paths::kept) at every record: none by default.
    pub keep: usize,
    /// The levels, from 0 to 1, of the [quantiles](Paths::quantiles) to keep: none by default.
    pub quantiles: Vec<f64>,
}

impl Default for Ensemble {
    fn default() -> Self {
        Self {
            paths: 10_000,
            seed: 0,
            records: 100,
            limit: None,
            loss_curve: false,
            tolerance: None,
            keep: 0,
            quantiles: Vec::new(),
        }
    }
}

/// What the paths did. Matrices of statistics have a row for each of `times`, and leave out the
/// paths that had blown up by then.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Paths {
    /// From the start to the end: step numbers for SGD, and otherwise times.
    pub times: Vec<f64>,
    /// The mean of each entry.
    pub mean: Mat<f64>,
    /// The variance of each entry.
    pub variance: Mat<f64>,
    /// The standard error of each mean. It is infinite, after the start, for an entry whose last
    /// mean rests on paths too rare to have been drawn.
    pub standard_error: Mat<f64>,
    /// How many paths each row of statistics covers.
    pub survivors: Vec<usize>,
    /// Where the paths ended, one a row. The row of a path that blew up is NaN.
    pub last: Mat<f64>,
    /// How many paths blew up.
    pub blown_up: usize,
    /// For training, E f(X) at the end, or at each of `times` if the loss curve was asked for.
    pub loss: Vec<Estimate>,
    /// The largest error that the time steps were seen to cause: in a variance, relative to itself,
    /// or in a mean, relative to how far it still moves and the paths spread. A long run of few paths
    /// projects it from stretches of that run. SGD has no such steps.
    pub step_error: Option<f64>,
    /// The number of steps that were taken.
    pub steps: usize,
    /// The first [`keep`](Ensemble::keep) paths, each with a row for each of `times`.
    pub kept: Vec<Mat<f64>>,
    /// For each level that was asked for, that quantile of each entry.
    pub quantiles: Vec<Mat<f64>>,
}

impl Ensemble {
    /// Follows an SDE over `horizon`.
    ///
    /// If `steps` is `None`, equal steps of weak order two are chosen to meet the tolerance. A number
    /// asks for so many of Euler–Maruyama's. If they spoil the statistics, that is an error, which
    /// names the steps needed.
    pub fn simulate(
        &self,
        sde: &Sde,
        start: impl Into<Start>,
        horizon: f64,
        steps: impl Into<Option<usize>>,
    ) -> Result<Paths, Error> {
        let (start, given) = (start.into(), steps.into());
        sde.check_start(&start)?;
        check::positive("horizon", horizon)?;
        check::at_least("records", self.records, 1)?;
        let (scheme, usual, first) = match given {
            Some(steps) => (Scheme::Euler, GIVEN_STEPS_TOLERANCE, steps),
            None => (
                Scheme::Platen,
                CHOSEN_STEPS_TOLERANCE,
                FEWEST_STEPS.div_ceil(self.records) * self.records,
            ),
        };
        check::at_least("steps", first, 1)?;
        let mut chain = sde.chain(scheme, horizon, first, 1)?;
        let population = self.population(&chain, &start, SDE_LIMIT)?;
        marks(first, self.records, population.dimension)?;
        let pilot = self.pilot(&start, population.limit.max(SDE_LIMIT), usual)?;
        let coupled = |steps: usize| {
            let parts = sde.parts_to_compare(scheme, &start, horizon, steps)?;
            let whole = sde.chain(scheme, horizon, steps, parts)?;
            let cut = sde.chain(scheme, horizon, steps.saturating_mul(parts), 1)?;
            Ok::<_, Error>(Coupled { chains: [Box::new(whole), Box::new(cut)], parts })
        };
        let first_coupled = pilot.is_needed().then(|| coupled(first)).transpose()?;
        let trial = |steps: usize| match &first_coupled {
            Some(coupled) if steps == first => pilot.trial(coupled, steps),
            _ => pilot.trial(&coupled(steps)?, steps),
        };
        if let (Some(steps), Some(coupled)) = (given, &first_coupled)
            && let Some(length) = pilot.stretch(coupled, steps)
        {
            let mut stops = Vec::new();
            let paths = self.run(&chain, population, (steps, horizon), None, Some(&mut stops));
            let sampled = match &paths {
                Ok(paths) if paths.blown_up == 0 => {
                    pilot.sample(coupled, &stops, [length, steps])?
                }
                Ok(_) | Err(Error::BlownUp { .. }) => None,
                Err(_) => return paths,
            };
            let step_error = if sampled.is_some() { sampled } else { pilot.judge(steps, trial)? };
            return Ok(Paths { step_error, ..paths? });
        }
        let (steps, step_error) = match given {
            Some(steps) => (steps, pilot.judge(steps, trial)?),
            None => pilot.search(
                first,
                Order { weak: scheme.tableau().order, is_sure: sde.is_smooth() },
                f64::INFINITY,
                trial,
            )?,
        };
        if steps > first {
            step_error.ok_or(Error::StepTooLong { least: steps as f64 })?;
            chain = sde.chain(scheme, horizon, steps, 1)?;
        }
        let paths = self.run(&chain, population, (steps, horizon), None, None)?;
        self.allow_for_interaction(Paths { step_error, ..paths }, &chain, &start, SDE_LIMIT)
    }

    /// Runs SGD, or its diffusion, at the given learning rates.
    pub fn train(&self, training: &Training, rates: &Rates) -> Result<Paths, Error> {
        let step_error = self.step_error(training, rates)?;
        let paths = self.descend(training, rates, Some(&*training.objective.loss))?;
        let (chain, paths) = (training.at(rates)?, Paths { step_error, ..paths });
        self.allow_for_interaction(paths, &chain, &training.start, training.limit)
    }

    /// The error that the time steps of a diffusion cause, if it is within the tolerance.
    pub(crate) fn step_error(
        &self,
        training: &Training,
        rates: &Rates,
    ) -> Result<Option<f64>, Error> {
        let pilot = self.pilot(&training.start, training.limit, GIVEN_STEPS_TOLERANCE)?;
        if !training.is_diffusion() {
            return Ok(None);
        }
        training.at(rates)?;
        pilot.judge(training.steps(), |steps| {
            let (halved, rates) = training.refined(rates, 2 * (steps / training.steps()))?;
            let halves = halved.at(&rates)?;
            let chains = [Box::new(Doubled(&halves)) as _, Box::new(halved.at(&rates)?) as _];
            pilot.trial(&Coupled { chains, parts: 2 }, steps)
        })
    }

    /// Paths that read their mean are not independent, so their spread may understate its error. The
    /// means of small independent ensembles show that error, which falls with the root of the paths.
    fn allow_for_interaction(
        &self,
        mut paths: Paths,
        chain: &dyn Chain,
        start: &Start,
        limit: f64,
    ) -> Result<Paths, Error> {
        if !chain.interacts() {
            return Ok(paths);
        }
        let each = (self.paths / (4 * REPLICAS.0)).max(REPLICAS.1).min(self.paths);
        let (start, records) = (start.thinned(each), paths.times.len());
        let work = chain.cost() * (REPLICAS.0 * each) as f64 * paths.steps as f64;
        let means = parallel::map(0..REPLICAS.0 as u64, work, |replica| {
            let seed = random::derive(self.seed, 3 + replica);
            let small = Self { paths: each, seed, keep: 0, quantiles: Vec::new(), ..self.clone() };
            let population = small.population(chain, &start, limit)?;
            Ok::<_, Error>(small.run(chain, population, (paths.steps, 1.0), None, None)?.mean)
        });
        let means = means.into_iter().filter(|mean| !matches!(mean, Err(Error::BlownUp { .. })));
        let means = means.collect::<Result<Vec<_>, _>>()?;
        let scale = (means.len() as f64 * each as f64 / self.paths as f64).sqrt();
        for (r, i) in (0..start.dimension()).flat_map(|i| (1..records).map(move |r| (r, i))) {
            let error = match means.iter().map(|mean| mean[(r, i)]).collect::<Vec<f64>>() {
                none if none.is_empty() => f64::INFINITY,
                all => scale * Estimate::of(&all).standard_error,
            };
            paths.standard_error[(r, i)] = error.max(paths.standard_error[(r, i)]);
        }
        Ok(paths)
    }

    /// Runs SGD without measuring its steps' error. It makes no pass over the data unless there is a `loss`.
    pub(crate) fn descend(
        &self,
        training: &Training,
        rates: &Rates,
        loss: Option<&dyn Loss>,
    ) -> Result<Paths, Error> {
        let chain = training.at(rates)?;
        let population = self.population(&chain, &training.start, training.limit)?;
        self.run(&chain, population, (training.steps(), training.horizon()), loss, None)
    }

    /// `usual` is the tolerance unless the ensemble has its own.
    fn pilot<'a>(&self, start: &'a Start, limit: f64, usual: f64) -> Result<Pilot<'a>, Error> {
        let (&Self { paths, seed, records, .. }, tolerance) =
            (self, self.tolerance.unwrap_or(usual));
        check::range("tol", tolerance, tolerance > 0.0, "positive")?;
        Ok(Pilot { start, paths, seed, records, limit, tolerance })
    }

    fn population(
        &self,
        chain: &dyn Chain,
        start: &Start,
        default_limit: f64,
    ) -> Result<Population, Error> {
        let limit = self.limit.unwrap_or(default_limit);
        let sound = limit > start.0.norm_max() && limit <= 1e140;
        check::range("limit", limit, sound, "beyond every entry of x0, and at most 1e140")?;
        Population::new(
            start,
            self.paths,
            self.seed,
            limit,
            chain.cost(),
            chain.prefers_alone(self.paths),
        )
    }

    /// `stops` receives the points at [`STRETCHES`] steps, from the first to the last.
    fn run(
        &self,
        chain: &dyn Chain,
        mut population: Population,
        (steps, horizon): (usize, f64),
        loss: Option<&dyn Loss>,
        mut stops: Option<&mut Vec<(usize, Start)>>,
    ) -> Result<Paths, Error> {
        let (d, limit) = (population.dimension, population.limit);
        let marks = marks(steps, self.records, d)?;
        let mut shape = Shape::new(self.keep, &self.quantiles, marks.len(), &population)?;
        let curve = loss.filter(|_| self.loss_curve);
        let sees_all = curve.is_some() || shape.is_wanted();
        let room = population.blocks[0].count.max(LOGGED_ENTRIES / (d * population.blocks.len()));
        let at_once = if sees_all { 1 } else { RECORDS_AT_ONCE.min(room) };
        let at_once = at_once.min(if stops.is_some() {
            marks.len().div_ceil(STRETCHES - 1)
        } else {
            at_once
        });
        let mut stop = |step: usize, population: &Population| {
            let due = |stops: &&mut Vec<_>| step >= steps / (STRETCHES - 1) * stops.len();
            if let Some(stops) = stops.as_deref_mut().filter(due) {
                stops.push((step, Start(population.points())));
            }
        };
        let (mut tallies, mut losses) = (Vec::with_capacity(marks.len()), Vec::new());
        for first in (0..marks.len() - 1).step_by(at_once) {
            let marks = &marks[first..marks.len().min(first + at_once + 1)];
            losses.extend(curve.map(|loss| mean_loss(&population, loss)).transpose()?);
            shape.record(first, &population);
            stop(marks[0], &population);
            let mut logs: Vec<Vec<Tally>> = vec![Vec::new(); population.blocks.len()];
            let span = (marks[0]..marks[marks.len() - 1], steps);
            population.advance(chain, span, &mut logs, |step, _, block, log| {
                let is_record = step == marks[log.len()];
                if is_record {
                    log.push(Tally::of(&block.x, block.count, limit));
                }
                if self.limit.is_some() || (is_record && log[log.len() - 1].count < block.count) {
                    block.retire(limit);
                }
                if self.limit.is_some() { step + 1 } else { marks[log.len()] }
            })?;
            for (record, &step) in marks[..marks.len() - 1].iter().enumerate() {
                let mut total = Tally::empty(d);
                logs.iter().for_each(|log| total.merge(&log[record]));
                tallies.push(require_survivors(total, step)?);
            }
        }
        tallies.push(require_survivors(population.tally(), steps)?);
        shape.record(marks.len() - 1, &population);
        stop(steps, &population);
        losses.extend(loss.map(|loss| mean_loss(&population, loss)).transpose()?);
        if let Some(bad) = losses.iter().find(|loss| !loss.value.is_finite()) {
            check::range("the loss along the paths", bad.value, false, "finite")?;
        }

        let table =
            |of: fn(&Tally, usize) -> f64| Mat::from_fn(marks.len(), d, |r, i| of(&tallies[r], i));
        let survivors: Vec<usize> = tallies.iter().map(|tally| tally.count).collect();
        let (last, mut standard_error) =
            (population.surviving_points(survivors[marks.len() - 1]), table(Tally::standard_error));
        let end = &tallies[marks.len() - 1];
        for i in (0..d).filter(|&i| has_heavy_tail(last.col_as_slice(i), end.mean(i))) {
            standard_error.col_as_slice_mut(i)[1..].fill(f64::INFINITY);
        }
        Ok(Paths {
            times: times(&marks, horizon),
            mean: table(Tally::mean),
            variance: table(Tally::variance),
            standard_error,
            last,
            blown_up: population.paths - survivors[marks.len() - 1],
            survivors,
            loss: losses,
            step_error: None,
            steps,
            kept: shape.kept,
            quantiles: shape.quantiles,
        })
    }
}

fn require_survivors(tally: Tally, step: usize) -> Result<Tally, Error> {
    if tally.count > 0 { Ok(tally) } else { Err(Error::BlownUp { step }) }
}

fn mean_loss(population: &Population, loss: &dyn Loss) -> Result<Estimate, Error> {
    let losses = population.losses(loss)?;
    let values =
        population.blocks.iter().zip(&losses).flat_map(|(block, all)| &all[block.x.len()..]);
    let kept: Vec<f64> = values.zip(population.survival()).filter(|v| v.1).map(|v| *v.0).collect();
    let mut estimate = Estimate::of(if kept.is_empty() { &[f64::INFINITY] } else { &kept });
    if has_heavy_tail(&kept, estimate.value) {
        estimate.standard_error = f64::INFINITY;
    }
    Ok(estimate)
}
