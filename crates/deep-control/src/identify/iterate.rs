//! A point of the search, with its paths and the scales that weight its residuals and gaps.

use super::noise;
use super::quadratic::Quadratic;
use super::records::spread;
use super::shots::{Accuracy, Lost, Point, Segmented, Shots};
use super::sweep::{Linear, Sweep};
use crate::Error;

/// The final memory, in lengths of the whole record. It leaves gaps of a millionth of the noise.
const CLOSED: f64 = 1e3;

/// The merit function uses a memory of at most this share of the record's own.
const MERIT_MEMORY: f64 = 1.0 / 3.0;

/// The range of the integrator's tolerance.
pub(super) const TIGHTEST: f64 = 1e-9;
pub(super) const LOOSEST: f64 = 1e-5;

/// A batch may try `TRIES_A_POINT` steps for each point of a segment. On top of that it gets
/// `FIRST_TRIES` at the first evaluation, and later `MORE_TRIES` times what it last needed, so that a
/// trial point at which the equation is very hard is rejected quickly.
const TRIES_A_POINT: usize = 200;
const FIRST_TRIES: usize = 50_000;
const MORE_TRIES: usize = 20;

/// With fewer nodes than this, the spread of a state is measured at every point instead.
const FEW_NODES: usize = 64;

/// The size of a constant is at least this share of its guess.
const SHARE_OF_GUESS: f64 = 0.1;

/// It is also at least the change that moves the outputs by this share of their spread. A guess of
/// zero says nothing about the size, so there the share is larger.
const LEAST_EFFECT: f64 = 1e-4;
const LEAST_EFFECT_FROM_ZERO: f64 = 0.1;

/// The size of an entry of a start is at least this many of its state's spreads.
const START_SPREADS: f64 = 4.0;

/// A closed gap is measured against its state's value, down to this share of the state's spread.
const SMALLEST_STATE: f64 = 1e-9;

/// A gap is closed if it is within this share of the merit's slack plus this multiple of the
/// integrator's tolerance.
const CLOSED_SLACK: f64 = 0.1;
const CLOSED_TOLERANCES: f64 = 100.0;

/// The state of the search.
pub(super) struct Iterate<'a> {
    pub problem: Segmented<'a>,
    pub point: Point,
    pub shots: Shots,
    pub evaluations: usize,
    /// By how much each state varies.
    pub spreads: Vec<f64>,
    /// The largest effect that each unknown has had on the outputs, in their spreads.
    effects: Vec<f64>,
    /// The number of points over which a path must follow the equation before the readings may pull
    /// it away. It is infinite once the gaps are to close.
    pub memory: f64,
    /// The number of points over which the records themselves change.
    record_memory: f64,
}

/// The gaps at one point, and the scales that residuals and gaps are divided by in the cost.
pub(super) struct Scales {
    /// The scale of each output's residuals.
    pub noise: Vec<f64>,
    pub gaps: Vec<f64>,
    /// The scale of each gap.
    pub slack: Vec<f64>,
    /// The looser scale of each state's gaps in the merit function. With `slack`, the second-order gaps
    /// of a good step would get it rejected.
    pub merit_slack: Vec<f64>,
    /// The least noise of an output, as a share of its spread.
    pub level: f64,
}

impl<'a> Iterate<'a> {
    /// Starts at `point` with a `memory`.
    pub fn new(
        problem: Segmented<'a>,
        point: Point,
        memory: f64,
        record_memory: f64,
    ) -> Result<Result<Self, Lost>, Error> {
        let (spreads, effects) =
            (spreads(&point.nodes, problem.plant.states()), vec![0.0; point.unknowns.len()]);
        let shots = Shots::default();
        let mut iterate =
            Self { problem, point, shots, evaluations: 0, spreads, effects, memory, record_memory };
        Ok(iterate.shoot(&iterate.point.clone(), LOOSEST)?.map(|shots| {
            iterate.move_to(iterate.point.clone(), shots);
            iterate
        }))
    }

    pub fn shoot(&mut self, point: &Point, tolerance: f64) -> Result<Result<Shots, Lost>, Error> {
        self.evaluations += 1;
        let first = TRIES_A_POINT * self.problem.segments[0].len();
        let last = self.shots.tries.min(first + FIRST_TRIES);
        let most_tries = first + if last == 0 { FIRST_TRIES } else { MORE_TRIES * last };
        let (spreads, sizes) = (&self.spreads[..], &self.sizes().0[..]);
        self.problem.shoot(point, &Accuracy { tolerance, spreads, sizes, most_tries })
    }

    pub fn move_to(&mut self, point: Point, shots: Shots) {
        let (records, n, width) = (self.problem.records, self.spreads.len(), self.problem.width());
        let ends = shots.ends[width - 1..].iter().step_by(width);
        let nodes: Vec<f64> = point.nodes.iter().chain(ends).copied().collect();
        self.spreads = spreads(if nodes.len() < FEW_NODES * n { &shots.states } else { &nodes }, n);
        let mut squares = vec![0.0; self.effects.len()];
        for (row, spread) in shots.residuals.chunks_exact(width).zip(records.spreads.iter().cycle())
        {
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
        let plant = self.problem.plant;
        let size = |j: usize| {
            let own = self.point.unknowns[j].abs().max(SHARE_OF_GUESS * plant.unknowns[j].abs());
            let effect =
                if plant.unknowns[j] == 0.0 { LEAST_EFFECT_FROM_ZERO } else { LEAST_EFFECT };
            [own.max(effect / self.effects[j]), own]
                .into_iter()
                .find(|size| size.is_normal())
                .unwrap_or(1.0)
        };
        let unknowns =
            (0..plant.unknowns.len()).map(|j| if j < plant.constants { size(j) } else { 1.0 });
        let start = |(spread, x): (&f64, &f64)| (START_SPREADS * spread).max(x.abs());
        (unknowns.collect(), self.spreads.iter().zip(&self.point.nodes).map(start).collect())
    }

    /// How many numbers are fitted, and at least one.
    pub fn fitted(&self, with_weights: bool) -> usize {
        let (plant, records) = (self.problem.plant, self.problem.records);
        let starts = records.fit_start.iter().filter(|&&is_fitted| is_fitted).count();
        (starts * plant.states()
            + if with_weights { plant.unknowns.len() } else { plant.constants })
        .max(1)
    }

    /// The weighted residual of each reading.
    pub fn residuals(&self, shots: &Shots) -> Vec<f64> {
        shots.residuals.chunks_exact(self.problem.width()).map(|row| row[row.len() - 1]).collect()
    }

    pub fn scales(&self) -> Scales {
        let (problem, records, n) = (&self.problem, self.problem.records, self.spreads.len());
        let gaps = problem.gaps(&self.point, &self.shots);
        let is_open = self.memory.is_finite();
        let mut noise =
            noise::estimate(records, &self.residuals(&self.shots), self.fitted(false), is_open);
        let shares = noise.iter().zip(&records.spreads).map(|(noise, spread)| noise / spread);
        let mut level = shares.fold(f64::INFINITY, f64::min);
        let root = (problem.segments[0].len() as f64).sqrt();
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
        let merit_slack =
            |spread: &f64| level * root * spread / memory.min(MERIT_MEMORY * self.record_memory);
        let merit_slack: Vec<f64> = self.spreads.iter().map(merit_slack).collect();
        let slack = |at: usize| {
            // In the end, a state that spans many orders must be continuous where it is small too.
            let (spread, here) =
                (self.spreads[at % n], self.point.nodes.get(at + n).map_or(0.0, |x| x.abs()));
            let memory = if problem.equations.is_known[at % n] { closed } else { memory };
            level * root / memory
                * if is_open { spread } else { here.clamp(SMALLEST_STATE * spread, spread) }
        };
        Scales { noise, slack: (0..gaps.len()).map(slack).collect(), gaps, merit_slack, level }
    }

    /// Whether the gaps are within the noise, or the error of the steps.
    pub fn is_closed(&self, scales: &Scales) -> bool {
        let allowed = scales.merit_slack.iter().zip(&self.spreads).cycle();
        let error = CLOSED_TOLERANCES * self.shots.tolerance;
        scales.gaps.iter().zip(allowed).all(|(gap, (merit_slack, spread))| {
            gap.abs() <= CLOSED_SLACK * merit_slack + error * spread
        })
    }

    pub fn linear<'b>(&'b self, scales: &'b Scales, noise: &'b [f64]) -> Linear<'b> {
        Linear {
            problem: &self.problem,
            shots: &self.shots,
            gaps: &scales.gaps,
            slack: &scales.slack,
            noise,
        }
    }

    pub fn quadratic<'b>(
        &'b self,
        sweep: &'b Sweep,
        sizes: &'b (Vec<f64>, Vec<f64>),
    ) -> Quadratic<'b> {
        let (plant, unknowns) = (self.problem.plant, &self.point.unknowns[..]);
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
