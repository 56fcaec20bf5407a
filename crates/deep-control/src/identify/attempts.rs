//! Where the search starts, and what is tried when its fit leaves a pattern in the misses.

use core_linalg::check;

use super::equations::Equations;
use super::iterate::Iterate;
use super::records::Records;
use super::shots::{Course, Point};
use super::{Identified, Plant, Run, search};
use crate::Error;

/// A record is cut into at least this many segments, which fill the SIMD lanes.
const SEGMENTS: usize = 32;

/// A fit that leaves more than this share of an output's pattern is doubted, and one that leaves
/// more than the second share of every output's is an error.
const DOUBTFUL: f64 = 0.25;
const UNEXPLAINED: f64 = 0.5;

/// On records of fewer points another attempt costs little, so any pattern is reason for one.
const SHORT: usize = 300;

/// How the first states of the segments are chosen.
#[derive(Clone, Copy, PartialEq)]
enum Nodes {
    /// States that are outputs take their readings, and the others stay at the run's start.
    Readings,
    /// They lie on the path of the guess.
    Simulated,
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

        let natural = records.memory() as f64;
        let usual = (records.memory() / 2).min(points / SEGMENTS).max(1);
        // Inputs keep a plant in step with its record, so that its gaps can be closed at once.
        let [first, second] = match self.inputs() {
            0 => [natural / 2.0, f64::INFINITY],
            _ => [f64::INFINITY, natural / 2.0],
        };
        let attempts = [
            (Nodes::Readings, usual, first),
            (Nodes::Readings, usual, second),
            // Single shooting, whose states never leave their domain.
            (Nodes::Simulated, points, f64::INFINITY),
            (Nodes::Readings, 1, natural.min(2.0) / 4.0),
            (Nodes::Simulated, usual, natural / 2.0),
        ];
        let (mut best, mut lost, mut evaluations) = (None::<(bool, Identified)>, 0, 0);
        for (nodes, length, memory) in attempts {
            let course = Course::new(self, &equations, &records, length);
            let point = Point { nodes: nodes.on(&course)?, unknowns: self.unknowns.clone() };
            let mut at = match Iterate::new(course, point, memory, natural)? {
                Ok(at) => at,
                Err(point) => {
                    lost = point;
                    continue;
                }
            };
            let converged = search::run(&mut at)?;
            evaluations += at.evaluations;
            let fit = Identified::new(&at)?;
            let rank = |converged: bool, fit: &Identified| (converged, fit.likelihood);
            if best.as_ref().is_none_or(|best| rank(converged, &fit) > rank(best.0, &best.1)) {
                best = Some((converged, fit));
            }
            let is_good = |fit: &Identified| {
                // A constant that has run off to where it has no effect is the mark of a false minimum.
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

impl Nodes {
    fn on(self, course: &Course) -> Result<Vec<f64>, Error> {
        let (plant, records, n) = (course.plant, course.records, course.plant.states());
        let mut nodes = Vec::new();
        for (index, (segments, start)) in course.runs.iter().zip(&records.starts).enumerate() {
            let (run, mut path) = (&records.runs[index], start.clone());
            if self == Self::Simulated && segments.len() > 1 {
                let inputs = &records.inputs[run.start * plant.inputs()..];
                path = plant.path(&records.spans[run.clone()], inputs, start, 1e-5)?;
            }
            for segment in &course.segments[segments.clone()] {
                // Past the end of a path that was lost, the start is as good as any state.
                let at = (segment.start - run.start) * n;
                nodes.extend(path.get(at..at + n).unwrap_or(start));
            }
        }
        if self == Self::Readings {
            for (output, states) in plant.observe.dependencies(0).iter().enumerate() {
                if let [state] = states[..] {
                    insert(course, output, state, &mut nodes);
                }
            }
        }
        if course.equations.is_clock.contains(&true) {
            set_clocks(course, &mut nodes);
        }
        Ok(nodes)
    }
}

/// Puts the states that need no fit on their paths from the start of each run.
fn set_clocks(course: &Course, nodes: &mut [f64]) {
    let (plant, records, n) = (course.plant, course.records, course.plant.states());
    for segment in course.links() {
        let mut x = nodes[segment * n..][..n].to_vec();
        for point in course.segments[segment].clone() {
            let inputs = &records.inputs[point * plant.inputs()..][..plant.inputs()];
            let rates = plant.dynamics.at(&[&x, inputs, &plant.unknowns]);
            for i in (0..n).filter(|&i| course.equations.is_clock[i]) {
                x[i] += records.spans[point] * rates[i];
                nodes[(segment + 1) * n + i] = x[i];
            }
        }
    }
}

/// Sets a state from the next reading of an output, if that is an affine function of it alone.
fn insert(course: &Course, output: usize, state: usize, nodes: &mut [f64]) {
    let (plant, records, n) = (course.plant, course.records, course.plant.states());
    let [at_zero, at_one, at_three] =
        [0.0, 1.0, 3.0].map(|x| plant.observe.at(&[&vec![x; n], plant.parameters()])[output]);
    let slope = at_one - at_zero;
    if !(slope.is_normal() && (at_three - at_zero - 3.0 * slope).abs() < 1e-6 * slope.abs()) {
        return;
    }
    for (index, segments) in course.runs.iter().enumerate() {
        let mut reading = None;
        for segment in segments.clone().skip(usize::from(!records.fit_start[index])).rev() {
            let mut places =
                course.segments[segment].clone().map(|point| point * records.outputs + output);
            reading = places.find(|&at| records.roots[at] > 0.0).or(reading);
            if let Some(at) = reading {
                nodes[segment * n + state] = (records.readings[at] - at_zero) / slope;
            }
        }
    }
}
