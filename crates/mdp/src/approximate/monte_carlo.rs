//! Values by simulation (2.10), with confidence intervals.

use std::ops::Range;

use core_linalg::random::Stream;
use core_linalg::{check, parallel, progress};
use faer::MatRef;

use super::interval::{Summary, student_quantile, summarize};
use super::paths::{BATCH, Paths};
use super::{Simulator, check_no_actions, checked_states};
use crate::Error;
use crate::checks::check_discount;
use crate::span::Span;

/// The settings of Monte Carlo evaluation.
#[derive(Clone, Debug, PartialEq)]
pub struct MonteCarlo {
    /// The paths from each state. Default 1,000.
    pub paths: usize,
    /// The chance that an interval holds the true value. Default 0.95.
    pub confidence: f64,
    /// Paths are cut once the discount has fallen to this, and their discounted payoffs have faded
    /// with it. Default 1e-6.
    pub cutoff: f64,
    /// The most that a path's total can differ from the value, if that is known. The intervals then
    /// allow for outcomes too rare to have been seen.
    pub spread: Option<f64>,
    /// A path that is neither cut nor terminated after this many steps is an error. Default 10⁶.
    pub max_steps: usize,
    /// Default 0.
    pub seed: u64,
}

impl Default for MonteCarlo {
    fn default() -> Self {
        Self {
            paths: 1000,
            confidence: 0.95,
            cutoff: 1e-6,
            spread: None,
            max_steps: 1_000_000,
            seed: 0,
        }
    }
}

/// Estimated values.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean discounted payoff from each state.
    pub values: Vec<f64>,
    /// The standard error of each mean.
    pub standard_errors: Vec<f64>,
    /// Half the width of each confidence interval: Student's, widened for skewness, for a long tail
    /// and for what the cut left out. With no [`MonteCarlo::spread`], it is infinite if the paths
    /// show nothing: if the chain is random and no two totals differ, or if paths that were never paid
    /// are cut while they still move.
    pub margins: Vec<f64>,
}

impl MonteCarlo {
    /// Estimates the value of each row of `states`. With a discount of 1, paths must terminate.
    pub fn evaluate(
        &self,
        chain: &dyn Simulator,
        discount: f64,
        states: MatRef<f64>,
    ) -> Result<Estimate, Error> {
        let Self { paths, confidence, cutoff, .. } = *self;
        check_no_actions(chain)?;
        check_discount(discount)?;
        check::at_least("paths", paths, 2)?;
        for (name, value) in [("confidence", confidence), ("cutoff", cutoff)] {
            check::range(name, value, value > 0.0 && value < 1.0, "between 0 and 1")?;
        }
        self.spread.map_or(Ok(()), |spread| check::non_negative("spread", spread))?;
        let (starts, size) = (checked_states(chain, states)?, chain.state_size());
        check::memory("paths", 16.0 * states.nrows() as f64 * paths as f64)?;

        let (count, shares) = (states.nrows() * paths, if chain.cost() > 0.0 { 4 } else { 1 });
        let (mut totals, block) = (vec![0.0; count], count.div_ceil(shares).clamp(256, BATCH));
        let work =
            chain.cost() * count as f64 * (cutoff.ln() / discount.ln()).abs().clamp(1.0, 100.0);
        let blocks =
            parallel::try_map(totals.chunks_mut(block).enumerate(), work, |(index, totals)| {
                let own = index * block..index * block + totals.len();
                let states = own.clone().flat_map(|path| &starts[path / paths * size..][..size]);
                let stream = Stream::new(self.seed, index as u64);
                let mut followed =
                    Paths::new(chain, discount, states.copied().collect(), stream.clone());
                let groups = self.follow(&mut followed, discount, own, count)?;
                totals.copy_from_slice(&followed.totals);
                Ok::<_, Error>((groups, followed.stream != stream))
            })?;

        let quantile = student_quantile(confidence, paths - 1);
        let summaries: Vec<Summary> =
            totals.chunks_mut(paths).map(|totals| summarize(totals, quantile)).collect();
        let column = |field: fn(&Summary) -> f64| summaries.iter().map(field).collect::<Vec<f64>>();
        let (values, standard_errors) = (column(|s| s.mean), column(|s| s.standard_error));
        let mut margins = column(|summary| summary.margin);
        let is_random = blocks.iter().any(|block| block.1);
        let (mut step_spreads, mut may_have_unseen) =
            (vec![0.0; values.len()], vec![is_random; values.len()]);
        for group in blocks.iter().flat_map(|block| &block.0) {
            margins[group.state] += group.remainder.unwrap_or(0.0) / paths as f64;
            step_spreads[group.state] = group.step_spread.max(step_spreads[group.state]);
            may_have_unseen[group.state] |= group.is_unpaid;
        }
        if !(Span::of(&margins).size() + Span::of(&values).size()).is_finite() {
            return Err(Error::Overflow);
        }
        // An outcome of this probability can be missed by all paths, at the given confidence.
        let rare = (2.0 / (1.0 - confidence)).ln() / paths as f64;
        let sizes = summaries
            .iter()
            .zip(&step_spreads)
            .map(|(totals, &step_spread)| size_seen(totals, step_spread));
        let sizes: Vec<f64> = sizes.collect();
        // If all paths from a state agree, the spread of the other states' paths stands in for its
        // own.
        let hint = Some(Span::of(&sizes).high).filter(|&size| size > 0.0).unwrap_or(f64::INFINITY);
        for state in (0..values.len()).filter(|&state| may_have_unseen[state]) {
            let reach = summaries[state].reach;
            let beyond = if reach > 0.0 { sizes[state] - reach } else { hint };
            margins[state] += rare * self.spread.unwrap_or(beyond);
        }
        Ok(Estimate { values, standard_errors, margins })
    }

    /// Follows the paths with the numbers `own`, of `count`, until what is left of them is negligible.
    fn follow(
        &self,
        paths: &mut Paths,
        discount: f64,
        own: Range<usize>,
        count: usize,
    ) -> Result<Vec<Group>, Error> {
        let group = |state: usize| {
            let (first, end) = (state * self.paths, (state + 1) * self.paths);
            let paths = first.max(own.start) - own.start..end.min(own.end) - own.start;
            Group { state, places: paths.clone(), paths, ..Group::default() }
        };
        let states = own.start / self.paths..own.end.div_ceil(self.paths);
        let mut groups: Vec<Group> = states.map(group).collect();
        let window = (self.cutoff.ln() / discount.ln() / WINDOWS).abs().ceil().max(1.0) as usize;
        while !paths.alive.is_empty() {
            progress::report("simulating", own.start, Some(count))?;
            if paths.steps == self.max_steps || (paths.weight < 1e-300 && discount > self.cutoff) {
                return Err(Error::EndlessPath { steps: paths.steps });
            }
            paths.step()?;
            groups.iter_mut().for_each(|group| group.note_step(paths));
            if paths.steps.is_multiple_of(window) {
                let fading = discount.powf(window as f64);
                groups.iter_mut().for_each(|group| group.close_window(paths, fading, self.cutoff));
                if groups.iter().all(|group| group.remainder.is_some()) {
                    return Ok(groups);
                }
            }
        }
        Ok(groups
            .into_iter()
            .map(|ended| Group { remainder: None, is_unpaid: false, ..ended })
            .collect())
    }
}

/// An estimate of how far a total can lie from the mean. If the totals differ by only a few events,
/// those could have come earlier, with less discount.
fn size_seen(totals: &Summary, step_spread: f64) -> f64 {
    if totals.rests_on_few { totals.reach.max(step_spread) } else { totals.reach }
}

/// The stretches into which the time until the cutoff is divided, to see how quickly payoffs fade.
const WINDOWS: f64 = 4.0;

/// Some paths from one state.
#[derive(Default)]
struct Group {
    state: usize,
    paths: Range<usize>,
    /// See [`Paths::places`].
    places: Range<usize>,
    /// The most that their payoffs have differed in one step, before the discount.
    step_spread: f64,
    /// The sum of their discounted absolute payoffs: in all, and in the last window.
    sizes: [f64; 2],
    /// A bound on the rest of that sum, once it is negligible.
    remainder: Option<f64>,
    /// Whether they are still moving and have had no payoff, so that nothing is known of the later
    /// payoffs.
    is_unpaid: bool,
}

impl Group {
    fn note_step(&mut self, paths: &Paths) {
        let before = std::mem::replace(&mut self.places, paths.places(&self.paths));
        self.step_spread = self.step_spread.max(Span::of(&paths.payoffs()[before]).width());
    }

    /// Bounds the remainder, assuming that later windows shrink at the slower of the last rate and
    /// the discount's.
    fn close_window(&mut self, paths: &Paths, fading: f64, cutoff: f64) {
        let total: f64 = paths.sizes[self.paths.clone()].iter().sum();
        let (last, before) = (total - self.sizes[0], self.sizes[1]);
        let ratio = if last == 0.0 || fading == 0.0 { fading } else { (last / before).max(fading) };
        let rest = last.max(before * fading) * ratio / (1.0 - ratio);
        let is_negligible = paths.weight <= cutoff && ratio < 1.0 && rest <= SLACK * cutoff * total;
        // The sum may also have lost a rounding at each step.
        self.remainder =
            is_negligible.then_some(2.0 * rest + paths.steps as f64 * f64::EPSILON * total);
        self.is_unpaid =
            total == 0.0 && paths.weight > 0.0 && !paths.are_at_rest(self.places.clone());
        self.sizes = [total, last];
    }
}

/// How much larger than the earlier ones late payoffs may be, before paths go on past the cutoff.
const SLACK: f64 = 30.0;
