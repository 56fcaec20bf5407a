//! A point of the search, with its paths and the prices of its misses and gaps.

use super::noise;
use super::records::spread;
use super::shots::{Accuracy, Course, Lost, Point, Shots};
use super::sweep::{Linear, Sweep};
use super::trust::Quadratic;
use crate::Error;

/// The final memory, in lengths of the whole record. It leaves gaps of a millionth of the noise.
const CLOSED: f64 = 1e3;

/// Trial points are judged with this share of the record's own memory.
const LENIENT: f64 = 1.0 / 3.0;

/// The range of the integrator's tolerance.
pub(super) const TOLERANCES: (f64, f64) = (1e-9, 1e-5);

/// The steps that a batch may try: at first, for each point of a segment and in all; and later, as
/// a multiple of what it last needed, up to that multiple of the first.
const TRIES: (usize, usize) = (200, 50_000);
const MORE_TRIES: usize = 20;

/// A point, and what has been learnt on the way to it.
pub(super) struct Iterate<'a> {
    pub course: Course<'a>,
    pub point: Point,
    pub shots: Shots,
    pub evaluations: usize,
    /// By how much each state varies.
    pub spreads: Vec<f64>,
    /// The largest effect that each unknown has had on the outputs, in their spreads.
    effects: Vec<f64>,
    /// The memory at present, which is infinite once the gaps are to close, and the record's own.
    pub memory: f64,
    natural: f64,
}

/// The prices at one point.
pub(super) struct Prices {
    pub noise: Vec<f64>,
    pub gaps: Vec<f64>,
    pub slack: Vec<f64>,
    /// The slack by which trial points are judged. The true one is too strict for curved paths.
    pub lenient: Vec<f64>,
    /// The least noise of an output, as a share of its spread.
    pub level: f64,
}

impl<'a> Iterate<'a> {
    /// Starts at `point` with a `memory`, on records whose own is `natural`.
    pub fn new(
        course: Course<'a>,
        point: Point,
        memory: f64,
        natural: f64,
    ) -> Result<Result<Self, Lost>, Error> {
        let (spreads, effects) =
            (spreads(&point.nodes, course.plant.states()), vec![0.0; point.unknowns.len()]);
        let shots = Shots::default();
        let mut iterate =
            Self { course, point, shots, evaluations: 0, spreads, effects, memory, natural };
        Ok(iterate.shoot(&iterate.point.clone(), TOLERANCES.1)?.map(|shots| {
            iterate.move_to(iterate.point.clone(), shots);
            iterate
        }))
    }

    pub fn shoot(&mut self, point: &Point, tolerance: f64) -> Result<Result<Shots, Lost>, Error> {
        self.evaluations += 1;
        let first = TRIES.0 * self.course.segments[0].len();
        let last = self.shots.tries.min(first + TRIES.1);
        let most_tries = first + if last == 0 { TRIES.1 } else { MORE_TRIES * last };
        let (spreads, sizes) = (&self.spreads[..], &self.sizes().0[..]);
        self.course.shoot(point, &Accuracy { tolerance, spreads, sizes, most_tries })
    }

    pub fn move_to(&mut self, point: Point, shots: Shots) {
        let (records, n, width) = (self.course.records, self.spreads.len(), self.course.width());
        let ends = shots.ends[width - 1..].iter().step_by(width);
        let nodes: Vec<f64> = point.nodes.iter().chain(ends).copied().collect();
        self.spreads = spreads(if nodes.len() < 64 * n { &shots.states } else { &nodes }, n);
        let mut squares = vec![0.0; self.effects.len()];
        for (row, spread) in shots.misses.chunks_exact(width).zip(records.spreads.iter().cycle()) {
            let unit = spread.recip();
            squares
                .iter_mut()
                .zip(&row[n..])
                .for_each(|(sum, slope)| *sum += (unit * slope).powi(2));
        }
        let count = records.counts.iter().sum::<usize>() as f64;
        for (effect, sum) in self.effects.iter_mut().zip(squares) {
            *effect = effect.max((sum / count).sqrt());
        }
        (self.point, self.shots) = (point, shots);
    }

    /// The sizes of the unknowns, and of the entries of a start. That of a constant is its value,
    /// unless that is too small to have an effect.
    pub fn sizes(&self) -> (Vec<f64>, Vec<f64>) {
        let plant = self.course.plant;
        let size = |j: usize| {
            let own = self.point.unknowns[j].abs().max(0.1 * plant.unknowns[j].abs());
            let felt = if plant.unknowns[j] == 0.0 { 0.1 } else { 1e-4 } / self.effects[j];
            [own.max(felt), own].into_iter().find(|size| size.is_normal()).unwrap_or(1.0)
        };
        let unknowns =
            (0..plant.unknowns.len()).map(|j| if j < plant.constants { size(j) } else { 1.0 });
        let start = |(spread, x): (&f64, &f64)| (4.0 * spread).max(x.abs());
        (unknowns.collect(), self.spreads.iter().zip(&self.point.nodes).map(start).collect())
    }

    /// The numbers that are fitted.
    pub fn fitted(&self, with_weights: bool) -> usize {
        let (plant, records) = (self.course.plant, self.course.records);
        let starts = records.fit_start.iter().filter(|&&is_fitted| is_fitted).count();
        (starts * plant.states()
            + if with_weights { plant.unknowns.len() } else { plant.constants })
        .max(1)
    }

    /// The weighted miss of each reading.
    pub fn misses(&self, shots: &Shots) -> Vec<f64> {
        shots.misses.chunks_exact(self.course.width()).map(|row| row[row.len() - 1]).collect()
    }

    pub fn prices(&self) -> Prices {
        let (course, records, n) = (&self.course, self.course.records, self.spreads.len());
        let gaps = course.gaps(&self.point, &self.shots);
        let is_open = self.memory.is_finite();
        let mut noise =
            noise::estimate(records, &self.misses(&self.shots), self.fitted(false), is_open);
        let shares = noise.iter().zip(&records.spreads).map(|(noise, spread)| noise / spread);
        let mut level = shares.fold(f64::INFINITY, f64::min);
        let root = (course.segments[0].len() as f64).sqrt();
        if is_open {
            // Short segments can meet their readings exactly. The gaps then show the misfit.
            let shares = gaps
                .iter()
                .zip(self.spreads.iter().cycle())
                .map(|(gap, spread)| (gap / spread).powi(2));
            let factor = (1.0 + shares.sum::<f64>() / gaps.len() as f64 / (level * level)).sqrt();
            noise.iter_mut().chain([&mut level]).for_each(|noise| *noise *= factor);
        }
        let closed = CLOSED * records.points() as f64;
        let memory = self.memory.min(closed);
        let lenient = |spread: &f64| level * root * spread / memory.min(LENIENT * self.natural);
        let lenient: Vec<f64> = self.spreads.iter().map(lenient).collect();
        let slack = |at: usize| {
            // In the end, a state that spans many orders must be continuous where it is small too.
            let (spread, here) =
                (self.spreads[at % n], self.point.nodes.get(at + n).map_or(0.0, |x| x.abs()));
            let memory = if course.equations.is_clock[at % n] { closed } else { memory };
            level * root / memory * if is_open { spread } else { here.clamp(1e-9 * spread, spread) }
        };
        Prices { noise, slack: (0..gaps.len()).map(slack).collect(), gaps, lenient, level }
    }

    /// Whether the gaps are within the noise, or the error of the steps.
    pub fn is_closed(&self, prices: &Prices) -> bool {
        let allowed = prices.lenient.iter().zip(&self.spreads).cycle();
        let error = 100.0 * self.shots.tolerance;
        prices
            .gaps
            .iter()
            .zip(allowed)
            .all(|(gap, (lenient, spread))| gap.abs() <= 0.1 * lenient + error * spread)
    }

    pub fn linear<'b>(&'b self, prices: &'b Prices, noise: &'b [f64]) -> Linear<'b> {
        Linear {
            course: &self.course,
            shots: &self.shots,
            gaps: &prices.gaps,
            slack: &prices.slack,
            noise,
        }
    }

    pub fn quadratic<'b>(
        &'b self,
        sweep: &'b Sweep,
        sizes: &'b (Vec<f64>, Vec<f64>),
    ) -> Quadratic<'b> {
        let (plant, unknowns) = (self.course.plant, &self.point.unknowns[..]);
        Quadratic { plant, sweep, unknowns, sizes: &sizes.0, start_sizes: &sizes.1 }
    }
}

/// The spread of each column of `rows`.
fn spreads(rows: &[f64], width: usize) -> Vec<f64> {
    let of_column = |i: usize| {
        let column = rows[i..].iter().step_by(width);
        let mean = column.clone().sum::<f64>() / column.len() as f64;
        spread(&column.map(|x| x - mean).collect::<Vec<_>>(), mean)
    };
    (0..width).map(of_column).collect()
}
