//! Logged data, and what can be read off it without a model.

use std::ops::Range;

use core_linalg::check::{self, Fault, InputError};
use faer::MatRef;

use super::Plant;

/// One record of a plant. [`Plant::identify`] validates it.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// The times of the rows, which need not be even and must not fall.
    pub times: &'a [f64],
    /// A row of outputs for each time. NaN is a value that was not seen.
    pub observed: MatRef<'a, f64>,
    /// The state at the first time.
    pub x0: &'a [f64],
    /// Whether `x0` is a guess, to be fitted too.
    pub fit_x0: bool,
    /// A row of inputs for each time, which is held until the next.
    pub inputs: Option<MatRef<'a, f64>>,
    /// The weight of each squared residual, in the shape of `observed`. Only the ratios matter. With
    /// none in any run, each output is weighted by its own estimated noise.
    pub weights: Option<MatRef<'a, f64>>,
}

impl<'a> Run<'a> {
    /// A record without inputs, whose first state is guessed.
    pub fn new(times: &'a [f64], observed: MatRef<'a, f64>, x0: &'a [f64]) -> Self {
        Self { times, observed, x0, fit_x0: true, inputs: None, weights: None }
    }
}

/// All runs, end to end. A point is one of their times.
#[derive(Clone)]
pub(super) struct Records {
    pub outputs: usize,
    pub runs: Vec<Range<usize>>,
    pub starts: Vec<Vec<f64>>,
    pub fit_start: Vec<bool>,
    /// The time from each point to the next of its run, and zero after the last.
    pub spans: Vec<f64>,
    pub inputs: Vec<f64>,
    pub readings: Vec<f64>,
    /// The root of each reading's weight, which is zero if it was not seen.
    pub roots: Vec<f64>,
    pub is_weighted: bool,
    /// For each output, the readings that were seen, and their weighted standard deviation.
    pub counts: Vec<usize>,
    pub spreads: Vec<f64>,
}

impl Records {
    pub fn new(plant: &Plant, runs: &[Run]) -> Result<Self, InputError> {
        check::not_empty("runs", runs.len())?;
        let outputs = plant.outputs();
        let mut all = Self {
            outputs,
            runs: Vec::new(),
            starts: runs.iter().map(|run| run.x0.to_vec()).collect(),
            fit_start: runs.iter().map(|run| run.fit_x0).collect(),
            spans: Vec::new(),
            inputs: Vec::new(),
            readings: Vec::new(),
            roots: Vec::new(),
            is_weighted: runs.iter().any(|run| run.weights.is_some()),
            counts: Vec::new(),
            spreads: Vec::new(),
        };
        for (index, run) in runs.iter().enumerate() {
            all.add(plant, run).map_err(|error| match runs.len() {
                1 => error,
                _ => error.fault.of(format!("{} of run {index}", error.name)),
            })?;
        }
        let heaviest = all.roots.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        all.roots.iter_mut().for_each(|root| *root /= heaviest);
        (all.counts, all.spreads) = (0..outputs).map(|j| all.spread(j)).unzip();
        let fitted = runs.iter().filter(|run| run.fit_x0).count() * plant.states();
        let name = "the number of observed values, which must exceed that of the unknowns,";
        check::at_least(name, all.counts.iter().sum(), plant.constants + fitted + 1)?;
        Ok(all)
    }

    fn add(&mut self, plant: &Plant, run: &Run) -> Result<(), InputError> {
        let (first, points) = (self.spans.len(), run.times.len());
        let (spans, inputs) = schedule(plant, run.times, run.inputs, run.x0)?;
        check::shape("observed", run.observed, points, self.outputs)?;
        if let Some(weights) = run.weights {
            check::matrix("weights", weights, points, self.outputs)?;
        }
        for place in (0..points).flat_map(|k| (0..self.outputs).map(move |j| (k, j))) {
            let (value, weight) = (run.observed[place], run.weights.map_or(1.0, |all| all[place]));
            if value.is_infinite() {
                return Err(
                    Fault::NotFinite { place: vec![place.0, place.1], value }.of("observed")
                );
            }
            if weight < 0.0 {
                check::non_negative(&format!("weights[{}, {}]", place.0, place.1), weight)?;
            }
            self.readings.push(if value.is_nan() { 0.0 } else { value });
            self.roots.push(if value.is_nan() { 0.0 } else { weight.sqrt() });
        }
        self.spans.extend(spans);
        self.inputs.extend(inputs);
        self.runs.push(first..first + points);
        Ok(())
    }

    /// The first points of each run, up to its entry in `lengths`. The spreads stay those of the whole.
    pub fn beginning(&self, lengths: &[usize]) -> Self {
        let (mut kept, mut runs) = (Vec::new(), Vec::new());
        for (run, &length) in self.runs.iter().zip(lengths) {
            runs.push(kept.len()..kept.len() + length.min(run.len()));
            kept.extend(run.clone().take(length));
        }
        let rows = |all: &[f64]| -> Vec<f64> {
            let width = all.len() / self.points();
            kept.iter().flat_map(|point| &all[point * width..][..width]).copied().collect()
        };
        let [mut spans, inputs, readings, roots] =
            [&self.spans, &self.inputs, &self.readings, &self.roots].map(|all| rows(all));
        runs.iter().for_each(|run| spans[run.end - 1] = 0.0);
        let mut part = Self { runs, spans, inputs, readings, roots, ..self.clone() };
        part.counts = (0..self.outputs).map(|j| part.seen(j).count()).collect();
        part
    }

    pub fn points(&self) -> usize {
        self.spans.len()
    }

    /// The places among the readings at which an output was seen.
    pub fn seen(&self, output: usize) -> impl Iterator<Item = usize> + Clone {
        (output..self.roots.len()).step_by(self.outputs).filter(|&at| self.roots[at] > 0.0)
    }

    /// The weighted deviations of an output from its mean, and that mean.
    pub fn deviations(&self, output: usize) -> (Vec<f64>, f64) {
        let (sum, mass) = self.seen(output).fold((0.0, f64::MIN_POSITIVE), |(sum, mass), at| {
            let weight = self.roots[at].powi(2);
            (sum + weight * self.readings[at], mass + weight)
        });
        let deviation = |at: usize| self.roots[at] * (self.readings[at] - sum / mass);
        (self.seen(output).map(deviation).collect(), sum / mass)
    }

    fn spread(&self, output: usize) -> (usize, f64) {
        let (deviations, mean) = self.deviations(output);
        (deviations.len(), spread(&deviations, mean))
    }

    /// The number of points over which the quickest output changes by about its own spread.
    pub fn memory(&self) -> usize {
        const PAIRS: usize = 256;
        let of_output = |output: usize| {
            let values = self.deviations(output).0;
            let change = |lag: usize| {
                let starts = (0..values.len() - lag).step_by((values.len() / PAIRS) | 1);
                let squares = starts.map(|k| (values[k + lag] - values[k]).powi(2));
                squares.clone().sum::<f64>() / squares.count() as f64
            };
            // Neighbours differ by the noise, and distant readings by twice the variance.
            let halfway = change(1).midpoint(2.0 * self.spreads[output].powi(2));
            let mut lag = 1;
            while 4 * lag < values.len() && change(2 * lag) < halfway {
                lag *= 2;
            }
            lag * self.points() / values.len()
        };
        (0..self.outputs).filter(|&j| self.counts[j] > 1).map(of_output).min().unwrap_or(1)
    }
}

/// The root mean square of `deviations` from `mean`. For a constant series, it is the size
/// of the mean instead, or one.
pub(super) fn spread(deviations: &[f64], mean: f64) -> f64 {
    let squares: f64 = deviations.iter().map(|deviation| deviation * deviation).sum();
    let spread = (squares / deviations.len() as f64).sqrt();
    let choices = [spread * f64::from(spread > 1e3 * f64::EPSILON * mean.abs()), mean.abs()];
    choices.into_iter().find(|size| size.is_normal()).unwrap_or(1.0)
}

/// The span that follows each of `times`, and the rows of `inputs`, once all are known to be good.
pub(super) fn schedule(
    plant: &Plant,
    times: &[f64],
    inputs: Option<MatRef<f64>>,
    x0: &[f64],
) -> Result<(Vec<f64>, Vec<f64>), InputError> {
    check::not_empty("times", times.len())?;
    check::finite_slice("times", times)?;
    check::length("x0", x0.len(), plant.states())?;
    check::finite_slice("x0", x0)?;
    let spans: Vec<f64> = times.windows(2).map(|pair| pair[1] - pair[0]).chain([0.0]).collect();
    if let Some(k) = spans.iter().position(|span| !(0.0..f64::INFINITY).contains(span)) {
        let rule =
            format!("at least the time before it, {}. Sort the rows, or pass runs apart", times[k]);
        check::range(&format!("times[{}]", k + 1), times[k + 1], false, &rule)?;
    }
    let inputs = inputs.unwrap_or(MatRef::from_row_major_slice(&[], times.len(), 0));
    check::matrix("inputs", inputs, times.len(), plant.inputs())?;
    Ok((spans, inputs.row_iter().flat_map(|row| row.iter().copied()).collect()))
}
