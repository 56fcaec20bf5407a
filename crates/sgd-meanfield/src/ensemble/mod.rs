//! Many independent runs, and their statistics over time.

mod bias;
mod shape;
mod statistics;
mod swarm;

use core_linalg::{check, parallel, random};
use faer::Mat;

use bias::{Doubled, Pilot, Twins};
use shape::Shape;
pub use statistics::Estimate;
use statistics::{Tally, has_heavy_tail};
pub(crate) use swarm::{Block, Buffers, Chain, Swarm};

use crate::objective::Loss;
use crate::sde::Scheme;
use crate::{Error, Rates, Sde, Start, Training};

/// The records that blocks gather before they are merged, which bounds their memory.
const RECORDS_AT_ONCE: usize = 128;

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
    /// or in a mean, relative to how far it still moves and the paths spread. SGD has no such steps.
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
        let swarm = self.swarm(&chain, &start, SDE_LIMIT)?;
        marks(first, self.records, swarm.dimension)?;
        let pilot = Pilot::new(self, &start, swarm.limit.max(SDE_LIMIT), usual)?;
        let trial = |steps: usize| {
            let parts = sde.parts_to_compare(scheme, &start, horizon, steps)?;
            let whole = sde.chain(scheme, horizon, steps, parts)?;
            let cut = sde.chain(scheme, horizon, steps.saturating_mul(parts), 1)?;
            pilot.trial(&Twins { chains: [&whole, &cut], parts }, steps)
        };
        let (steps, step_error) = match given {
            Some(steps) => (steps, pilot.judge(steps, trial)?),
            None => pilot.search(first, scheme.tableau().order, f64::INFINITY, trial)?,
        };
        if steps > first {
            step_error.ok_or(Error::StepTooLong { least: steps as f64 })?;
            chain = sde.chain(scheme, horizon, steps, 1)?;
        }
        let paths = self.run(&chain, swarm, (steps, horizon), None)?;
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
        let pilot = Pilot::new(self, &training.start, training.limit, GIVEN_STEPS_TOLERANCE)?;
        if !training.is_diffusion() {
            return Ok(None);
        }
        training.at(rates)?;
        pilot.judge(training.steps(), |steps| {
            let (halved, rates) = training.refined(rates, 2 * (steps / training.steps()))?;
            let halves = halved.at(&rates)?;
            pilot.trial(&Twins { chains: [&Doubled(&halves), &halves], parts: 2 }, steps)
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
            let swarm = small.swarm(chain, &start, limit)?;
            Ok::<_, Error>(small.run(chain, swarm, (paths.steps, 1.0), None)?.mean)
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

    /// The same, with no pass over the data unless there is a `loss` to measure.
    pub(crate) fn descend(
        &self,
        training: &Training,
        rates: &Rates,
        loss: Option<&dyn Loss>,
    ) -> Result<Paths, Error> {
        let chain = training.at(rates)?;
        let swarm = self.swarm(&chain, &training.start, training.limit)?;
        self.run(&chain, swarm, (training.steps(), training.horizon()), loss)
    }

    fn swarm(&self, chain: &dyn Chain, start: &Start, default_limit: f64) -> Result<Swarm, Error> {
        let limit = self.limit.unwrap_or(default_limit);
        let sound = limit > start.0.norm_max() && limit <= 1e140;
        check::range("limit", limit, sound, "beyond every entry of x0, and at most 1e140")?;
        Swarm::new(start, self.paths, self.seed, limit, chain.cost())
    }

    fn run(
        &self,
        chain: &dyn Chain,
        mut swarm: Swarm,
        (steps, horizon): (usize, f64),
        loss: Option<&dyn Loss>,
    ) -> Result<Paths, Error> {
        let (d, limit) = (swarm.dimension, swarm.limit);
        let marks = marks(steps, self.records, d)?;
        let mut shape = Shape::new(self.keep, &self.quantiles, marks.len(), &swarm)?;
        let curve = loss.filter(|_| self.loss_curve);
        let sees_all = curve.is_some() || shape.is_wanted();
        let at_once = if sees_all { 1 } else { RECORDS_AT_ONCE.min(swarm.blocks[0].count) };
        let (mut tallies, mut losses) = (Vec::with_capacity(marks.len()), Vec::new());
        for first in (0..marks.len() - 1).step_by(at_once) {
            let marks = &marks[first..marks.len().min(first + at_once + 1)];
            losses.extend(curve.map(|loss| mean_loss(&swarm, loss)).transpose()?);
            shape.record(first, &swarm);
            let mut logs: Vec<Vec<Tally>> = vec![Vec::new(); swarm.blocks.len()];
            let span = (marks[0]..marks[marks.len() - 1], steps);
            swarm.advance(chain, span, &mut logs, |step, _, block, log| {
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
        tallies.push(require_survivors(swarm.tally(), steps)?);
        shape.record(marks.len() - 1, &swarm);
        losses.extend(loss.map(|loss| mean_loss(&swarm, loss)).transpose()?);
        if let Some(bad) = losses.iter().find(|loss| !loss.value.is_finite()) {
            check::range("the loss along the paths", bad.value, false, "finite")?;
        }

        let table =
            |of: fn(&Tally, usize) -> f64| Mat::from_fn(marks.len(), d, |r, i| of(&tallies[r], i));
        let survivors: Vec<usize> = tallies.iter().map(|tally| tally.count).collect();
        let (last, mut standard_error) =
            (swarm.surviving_points(survivors[marks.len() - 1]), table(Tally::standard_error));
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
            blown_up: swarm.paths - survivors[marks.len() - 1],
            survivors,
            loss: losses,
            step_error: None,
            steps,
            kept: shape.kept,
            quantiles: shape.quantiles,
        })
    }
}

/// Step 0, and `records` evenly spaced steps of which the last is `steps`.
pub(crate) fn marks(steps: usize, records: usize, dimension: usize) -> Result<Vec<usize>, Error> {
    check::at_least("records", records, 1)?;
    let records = records.min(steps);
    check::memory("records", records as f64 * 64.0 * (dimension + 1) as f64)?;
    Ok((0..=records).map(|r| (r as u128 * steps as u128 / records as u128) as usize).collect())
}

/// The times of `marks`, which end exactly at `horizon`.
pub(crate) fn times(marks: &[usize], horizon: f64) -> Vec<f64> {
    let steps = marks[marks.len() - 1];
    let time = |&k: &usize| if k == steps { horizon } else { k as f64 * (horizon / steps as f64) };
    marks.iter().map(time).collect()
}

fn require_survivors(tally: Tally, step: usize) -> Result<Tally, Error> {
    if tally.count > 0 { Ok(tally) } else { Err(Error::BlownUp { step }) }
}

fn mean_loss(swarm: &Swarm, loss: &dyn Loss) -> Result<Estimate, Error> {
    let losses = swarm.losses(loss)?;
    let values = swarm.blocks.iter().zip(&losses).flat_map(|(block, all)| &all[block.x.len()..]);
    let kept: Vec<f64> = values.zip(swarm.survival()).filter(|v| v.1).map(|v| *v.0).collect();
    let mut estimate = Estimate::of(if kept.is_empty() { &[f64::INFINITY] } else { &kept });
    if has_heavy_tail(&kept, estimate.value) {
        estimate.standard_error = f64::INFINITY;
    }
    Ok(estimate)
}
