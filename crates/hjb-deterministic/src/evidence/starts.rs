//! Initial states, with those of the report kept apart from all others.

use core_linalg::check::{self, InputError};
use core_linalg::random::{Stream, derive};
use faer::{Mat, MatRef};

use crate::batch;
use crate::law::{Policy, Rows};
use crate::{Problem, Region};

/// The most states that a report tests.
const TESTS: usize = 256;

/// The indices of the draws of initial states: for the report, to compare laws on, and from
/// `FIRST_ROUND` on for training. Further reports count down from the largest index.
pub const REPORT: u64 = 0;
pub const COMPARISON: u64 = 1;
pub const FIRST_ROUND: u64 = 2;

/// A source of initial states, as rows.
pub struct Starts<'a> {
    region: &'a Region,
    parameters: Option<&'a Region>,
    is_noisy: bool,
    seed: u64,
    /// For a region of samples, the rows that the report uses and those that training does.
    tested: Vec<usize>,
    trained: Vec<usize>,
}

impl<'a> Starts<'a> {
    pub fn of(problem: &'a Problem, seed: u64) -> Self {
        let (region, parameters) = (problem.region(), problem.parameter_region());
        let mut trained: Vec<usize> = (0..region.points().map_or(0, |rows| rows.nrows())).collect();
        Stream::new(seed, 0).shuffle(&mut trained);
        let count = trained.len();
        // With few samples, none can be held out. Training then draws states near them, never on
        // them.
        let tested = if count < 128 {
            trained.clone()
        } else {
            trained.split_off(count - TESTS.min(count / 4))
        };
        Self { region, parameters, is_noisy: problem.sources() > 0, seed, tested, trained }
    }

    /// The seed of the noise that goes with a draw.
    pub fn seed(&self, draw: u64) -> u64 {
        derive(derive(self.seed, draw), 0)
    }

    /// Each of `states`, followed by parameters of its own.
    pub fn with_parameters(&self, states: MatRef<f64>, draw: u64) -> Mat<f64> {
        let Some(range) = self.parameters.filter(|_| states.nrows() > 0) else {
            return states.to_owned();
        };
        let parameters = range.sample(states.nrows(), derive(derive(self.seed, draw), 1));
        faer::concat![[states, batch::rows(&parameters, states.nrows())]]
    }

    /// The states and parameters of a report. Under noise or with parameters, a few samples are each
    /// used often.
    pub fn tests(&self, draw: u64) -> Mat<f64> {
        let Some(rows) = self.region.points() else { return self.cases(TESTS, draw) };
        let distinct = self.tested.len();
        let count = if self.is_noisy || self.parameters.is_some() {
            TESTS / distinct * distinct
        } else {
            distinct
        };
        let states = Mat::from_fn(count, rows.ncols(), |s, i| rows[(self.tested[s % distinct], i)]);
        self.with_parameters(states.as_ref(), draw)
    }

    /// The states of [`Self::draw`], each followed by parameters.
    pub fn cases(&self, count: usize, draw: u64) -> Mat<f64> {
        self.with_parameters(self.draw(count, draw).as_ref(), draw)
    }

    /// `count` states, which are new for each positive `draw`.
    pub fn draw(&self, count: usize, draw: u64) -> Mat<f64> {
        let seed = derive(self.seed, draw);
        let Some(rows) = self.region.points() else {
            return batch::rows(&self.region.sample(count, seed), count).to_owned();
        };
        let (mut stream, mut states) = (Stream::new(seed, 0), Mat::zeros(count, rows.ncols()));
        // The fewer the samples, the more of the space between them must be filled in.
        let spread = (100.0 / self.trained.len() as f64).min(0.2);
        for state in states.row_iter_mut() {
            let [near, other] =
                [(); 2].map(|()| rows.row(self.trained[stream.below(self.trained.len())]));
            let share = stream.between(-0.25 * spread, spread);
            // A state outside the samples' range may be meaningless, such as a negative population.
            let (low, high) = (self.region.low(), self.region.high());
            let at = |i: usize, share: f64| near[i] + share * (other[i] - near[i]);
            let is_inside = (0..low.len()).all(|i| (low[i]..=high[i]).contains(&at(i, share)));
            let share = if is_inside { share } else { share.abs() };
            state.iter_mut().enumerate().for_each(|(i, x)| *x = at(i, share));
        }
        states
    }
}

/// A caller's states, checked, and each followed by the parameters that the plant or the policy reads.
pub fn joined(problem: &Problem, policy: &Policy, rows: Rows) -> Result<Mat<f64>, InputError> {
    let (count, states, width) =
        (rows.states.nrows(), problem.states(), problem.parameters().max(policy.parameters()));
    check::not_empty("starts", count)?;
    check::matrix("starts", rows.states, count, states)?;
    check::length("the times, as paths start at zero,", rows.times.map_or(0, <[f64]>::len), 0)?;
    check::length("parameters", rows.parameters.map_or(0, |given| given.ncols()), width)?;
    let parameters = rows.parameters.unwrap_or(rows.states.subcols(0, 0));
    let last = if parameters.nrows() == 1 { 0 } else { count - 1 };
    check::matrix("parameters", parameters, last + 1, width)?;
    check::memory("the starts", 8.0 * count as f64 * (states + width) as f64)?;
    let entry = |s: usize, i: usize| {
        if i < states { rows.states[(s, i)] } else { parameters[(s.min(last), i - states)] }
    };
    Ok(Mat::from_fn(count, states + width, entry))
}
