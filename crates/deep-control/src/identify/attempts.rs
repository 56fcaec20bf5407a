//! Where the search starts, and what is tried when its fit leaves a pattern in the residuals.

use core_linalg::check;

use super::equations::Equations;
use super::iterate::Iterate;
use super::records::Records;
use super::shots::{Lost, Point, Segmented};
use super::{Identified, Plant, Run, lengthening, search};
use crate::Error;

/// A record is cut into at least this many segments, which fill the SIMD lanes.
const SEGMENTS: usize = 32;

/// A fit that leaves more than the share `DOUBTFUL` of any output's pattern gets another attempt. One
/// that leaves more than `UNEXPLAINED` of every output's is an error.
const DOUBTFUL: f64 = 0.25;
const UNEXPLAINED: f64 = 0.5;

/// On records of fewer points another attempt costs little, so any pattern is reason for one.
const SHORT: usize = 300;

/// The ways to start a search.
#[derive(Clone, Copy)]
enum Attempt {
    /// Segments of the usual length, side by side. It is the quickest.
    Segments,
    /// One path for each run, fitted to ever more readings. No state is set from a noisy reading, so
    /// none leaves the equation's domain.
    Lengthening,
    /// A segment for each point, which holds the paths closest to the readings.
    Points,
}

impl Plant {
    /// The constants, and the starts, whose paths are likeliest to have given the `runs`.
    ///
    /// # Errors
    ///
    /// [`Error::Unintegrable`] if the guess cannot be integrated, and [`Error::Unidentified`] with the
    /// best fit if the search does not converge or that fit does not explain the records.
    pub fn identify(&self, runs: &[Run]) -> Result<Identified, Error> {
        let records = Records::new(self, runs)?;
        let (n, points) = (self.states() as f64, records.points());
        let width = n + self.unknowns.len() as f64 + 1.0;
        let numbers =
            points as f64 * width * (3.0 * self.outputs() as f64 + 5.0 * n) + 6.0 * width * width;
        check::memory("the derivatives of the records", 8.0 * (numbers + 500.0 * n * width))?;
        let equations = Equations::new(self)?;

        let (mut best, mut lost, mut evaluations) = (None::<(bool, Identified)>, 0, 0);
        for attempt in [Attempt::Segments, Attempt::Lengthening, Attempt::Points] {
            let mut at = match attempt.start(self, &equations, &records)? {
                Ok(at) => at,
                Err(point) => {
                    lost = point;
                    continue;
                }
            };
            let converged = search::run(&mut at)?;
            evaluations += at.evaluations;
            let fit = Identified::new(&at)?;
            let rank = |converged: bool, fit: &Identified| (converged, fit.log_likelihood);
            if best.as_ref().is_none_or(|best| rank(converged, &fit) > rank(best.0, &best.1)) {
                best = Some((converged, fit));
            }
            let is_good = |fit: &Identified| {
                // A constant that has drifted to where it has no effect suggests a false minimum.
                let is_suspect = points < SHORT || !fit.undetermined().is_empty();
                let allowed = if is_suspect && self.network.is_none() { 0.0 } else { DOUBTFUL };
                fit.unexplained.iter().all(|&share| share <= allowed)
            };
            if best.as_ref().is_some_and(|best| best.0 && is_good(&best.1)) {
                break;
            }
        }
        let Some((converged, mut fit)) = best else {
            let run = records.runs.partition_point(|run| run.end <= lost);
            let time = runs[run].times[lost - records.runs[run].start];
            return Err(Error::Unintegrable { run, time });
        };
        fit.evaluations = evaluations;
        let mut seen = fit.unexplained.iter().zip(&records.counts).filter(|output| *output.1 > 0);
        if !converged || seen.all(|output| *output.0 > UNEXPLAINED) {
            return Err(Error::Unidentified { converged, last: Box::new(fit) });
        }
        Ok(fit)
    }
}

impl Attempt {
    fn start<'a>(
        self,
        plant: &'a Plant,
        equations: &'a Equations,
        records: &'a Records,
    ) -> Result<Result<Iterate<'a>, Lost>, Error> {
        let (record_memory, points) = (records.memory() as f64, records.points());
        let usual = (record_memory as usize / 2).min(points / SEGMENTS).max(1);
        let at_readings = |length: usize, unknowns: Vec<f64>, memory: f64| {
            let problem = Segmented::new(plant, equations, records, length);
            let point = Point { nodes: nodes(&problem), unknowns };
            Iterate::new(problem, point, memory, record_memory)
        };
        let guess = plant.unknowns.clone();
        match self {
            // Inputs keep a plant in step with its record, so that its gaps can be closed at once.
            Self::Segments if plant.inputs() > 0 => at_readings(usual, guess, f64::INFINITY),
            Self::Segments => at_readings(usual, guess, record_memory / 2.0),
            Self::Points => at_readings(1, guess, record_memory.min(2.0) / 4.0),
            Self::Lengthening => {
                let found = lengthening::fit(plant, equations, records)?;
                let mut at = if found.is_whole {
                    let problem = Segmented::new(plant, equations, records, points);
                    Iterate::new(problem, found.point, f64::INFINITY, record_memory)?
                } else {
                    at_readings(usual, found.point.unknowns, record_memory / 2.0)?
                };
                at.iter_mut().for_each(|at| at.evaluations += found.evaluations);
                Ok(at)
            }
        }
    }
}

/// The first state of each segment. States that are outputs take their readings, and the others stay
/// at the run's start.
fn nodes(problem: &Segmented) -> Vec<f64> {
    let runs = problem.runs.iter().zip(&problem.records.starts);
    let mut nodes: Vec<f64> = runs.flat_map(|(run, start)| start.repeat(run.len())).collect();
    for (output, states) in problem.plant.observe.dependencies(0).iter().enumerate() {
        if let [state] = states[..] {
            set_from_readings(problem, output, state, &mut nodes);
        }
    }
    if problem.equations.is_known.contains(&true) {
        set_known_states(problem, &mut nodes);
    }
    nodes
}

/// Integrates the states whose rates depend on the inputs alone, from the start of each run.
fn set_known_states(problem: &Segmented, nodes: &mut [f64]) {
    let (plant, records, n) = (problem.plant, problem.records, problem.plant.states());
    for segment in problem.links() {
        let mut x = nodes[segment * n..][..n].to_vec();
        for point in problem.segments[segment].clone() {
            let inputs = &records.inputs[point * plant.inputs()..][..plant.inputs()];
            let rates = plant.dynamics.at(&[&x, inputs, &plant.unknowns]);
            for i in (0..n).filter(|&i| problem.equations.is_known[i]) {
                x[i] += records.spans[point] * rates[i];
                nodes[(segment + 1) * n + i] = x[i];
            }
        }
    }
}

/// Sets a state from the next reading of an output, if that is an affine function of it alone.
fn set_from_readings(problem: &Segmented, output: usize, state: usize, nodes: &mut [f64]) {
    let (plant, records, n) = (problem.plant, problem.records, problem.plant.states());
    let [at_zero, at_one, at_three] =
        [0.0, 1.0, 3.0].map(|x| plant.observe.at(&[&vec![x; n], plant.parameters()])[output]);
    let slope = at_one - at_zero;
    if !(slope.is_normal() && (at_three - at_zero - 3.0 * slope).abs() < 1e-6 * slope.abs()) {
        return;
    }
    for (index, segments) in problem.runs.iter().enumerate() {
        let mut reading = None;
        for segment in segments.clone().skip(usize::from(!records.fit_start[index])).rev() {
            let mut places =
                problem.segments[segment].clone().map(|point| point * records.outputs + output);
            reading = places.find(|&at| records.roots[at] > 0.0).or(reading);
            if let Some(at) = reading {
                nodes[segment * n + state] = (records.readings[at] - at_zero) / slope;
            }
        }
    }
}
