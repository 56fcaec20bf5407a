//! Initial states, with those of the report kept apart from all others.

use core_linalg::random::{Stream, derive};
use faer::Mat;

use crate::Region;
use crate::batch;

/// The most states that a report tests.
const TESTS: usize = 256;

/// The draws of initial states: the report's, one to compare laws on, and those of training.
pub const REPORT: u64 = 0;
pub const COMPARISON: u64 = 1;
pub const FIRST_ROUND: u64 = 2;

/// A source of initial states, as rows.
pub struct Starts<'a> {
    region: &'a Region,
    seed: u64,
    /// For a region of samples, the rows that the report uses and those that training does.
    tested: Vec<usize>,
    trained: Vec<usize>,
}

impl<'a> Starts<'a> {
    pub fn new(region: &'a Region, seed: u64) -> Self {
        let mut trained: Vec<usize> = (0..region.points().map_or(0, |rows| rows.nrows())).collect();
        Stream::new(seed, 0).shuffle(&mut trained);
        let count = trained.len();
        // A few samples cannot be spared. Training then sees only states beside them.
        let tested = if count < 128 {
            trained.clone()
        } else {
            trained.split_off(count - TESTS.min(count / 4))
        };
        Self { region, seed, tested, trained }
    }

    /// The seed of the noise that goes with a draw.
    pub fn seed(&self, draw: u64) -> u64 {
        derive(derive(self.seed, draw), 0)
    }

    /// The states of the report. Under noise, a few samples are each used often.
    pub fn tests(&self, is_noisy: bool) -> Mat<f64> {
        let Some(rows) = self.region.points() else { return self.draw(TESTS, REPORT) };
        let distinct = self.tested.len();
        let count = if is_noisy { TESTS / distinct * distinct } else { distinct };
        Mat::from_fn(count, rows.ncols(), |s, i| rows[(self.tested[s % distinct], i)])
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
            // Beyond the samples' range a state may have no meaning, as a negative population.
            let (low, high) = (self.region.low(), self.region.high());
            let is_inside =
                |i: usize| (low[i]..=high[i]).contains(&(near[i] + share * (other[i] - near[i])));
            let share = if (0..low.len()).all(is_inside) { share } else { share.abs() };
            state
                .iter_mut()
                .enumerate()
                .for_each(|(i, x)| *x = near[i] + share * (other[i] - near[i]));
        }
        states
    }
}
