//! A problem at sampled states, in rewards. Its noise is drawn once and replayed.

use core_linalg::kernel::Expansion;
use core_linalg::random::{Stream, derive};
use core_linalg::{check, parallel, progress, simd};
use faer::{Mat, MatRef};

use super::fitter::Fitter;
use super::paths::{BATCH, Paths, Sample, means};
use super::{Actions, Approximator, Controlled, FittedPolicy, Simulator, Terms};
use super::{checked_states, column, flatten, median, rows};
use crate::Error;
use crate::checks::check_discount_below_one;

/// The discount at which a simulated path ends, and the fitted value stands for the rest.
const TAIL_WEIGHT: f64 = 0.02;

/// The logarithm of the values is fitted if that has at most this share of the plain fit's error.
const LOGARITHM_ADVANTAGE: f64 = 0.8;

/// The values that actions are judged by.
#[derive(Clone)]
pub(super) struct Guide {
    pub fit: Expansion,
    /// If this is set, `fit` is the logarithm of the value's shortfall from it. Values fall steeply
    /// where control is lost, and a plain kernel fit would oscillate there and hide the small
    /// differences elsewhere.
    pub top: Option<f64>,
}

pub(super) struct Sampled<'s> {
    pub simulator: &'s dyn Simulator,
    pub discount: f64,
    pub terms: Terms,
    pub fitter: Fitter,
    /// Whether any step has terminated.
    pub terminates: bool,
    /// Whether any two steps from one state have differed, once that is known.
    pub is_random: Option<bool>,
    pub actions: &'s Actions,
    /// Each state's action so far.
    chosen: Vec<f64>,
    /// The states, one after another.
    flat: Vec<f64>,
    pub draws: usize,
    pub seed: u64,
    stream: Stream,
}

impl<'s> Sampled<'s> {
    pub fn new(
        approximator: &Approximator,
        draws: usize,
        seed: u64,
        simulator: &'s dyn Simulator,
        actions: &'s Actions,
        discount: f64,
        states: MatRef<'s, f64>,
    ) -> Result<Self, Error> {
        check_discount_below_one(discount)?;
        check::at_least("draws", draws, 1)?;
        actions.check(simulator.action_size())?;
        let (flat, terms) = (checked_states(simulator, states)?, Terms::new(approximator, states)?);
        Ok(Self {
            fitter: Fitter::new(approximator, terms.ridge.clone(), states)?,
            flat,
            terms,
            simulator,
            discount,
            terminates: false,
            is_random: None,

            actions,
            chosen: actions.start(states.nrows()),
            draws,
            seed,
            stream: Stream::new(derive(seed, 1), 0),
        })
    }

    pub fn states(&self) -> MatRef<'_, f64> {
        rows(&self.flat, self.simulator.state_size())
    }

    /// The first guess: the median payoff for ever, or zero if steps terminate. A constant added to
    /// all payoffs then shifts every later value alike.
    pub fn first_guide(&mut self) -> Result<Guide, Error> {
        let mut weights = vec![0.0; self.terms.count()];
        let best = self.improve(&Guide { fit: self.terms.combine(&weights)?, top: None }, true)?;
        if !self.terminates {
            weights[self.terms.count() - 1] = median(best.into_iter()) / (1.0 - self.discount);
        }
        Ok(Guide { fit: self.terms.combine(&weights)?, top: None })
    }

    /// Two numbers of steps to simulate before the fit takes over: a short one and a long one.
    pub fn lengths(&self) -> [usize; 2] {
        [20, 6].map(|parts| self.horizon().div_ceil(parts).max(4).min(self.horizon()))
    }

    /// The steps after which the discount has fallen to [`TAIL_WEIGHT`].
    pub fn horizon(&self) -> usize {
        (TAIL_WEIGHT.ln() / self.discount.ln()).ceil().max(1.0) as usize
    }

    /// The function that guides improvement, given each state's return.
    pub fn guide(&self, returns: &[f64]) -> Result<Guide, Error> {
        let mut sorted = returns.to_vec();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        let top = sorted[0] + (sorted[0] - sorted[sorted.len() / 12]);
        let (plain, error) = self.fitter.best(column(returns), &|i| (top - returns[i]).recip())?;
        if top > sorted[0] && error.is_finite() {
            let logarithms: Vec<f64> = returns.iter().map(|value| (top - value).ln()).collect();
            let (best, relative_error) = self.fitter.best(column(&logarithms), &|_| 1.0)?;
            if relative_error < LOGARITHM_ADVANTAGE * error {
                return Ok(Guide {
                    fit: self.fitter.fit_by(best, column(&logarithms))?,
                    top: Some(top),
                });
            }
        }
        Ok(Guide { fit: self.fitter.fit_by(plain, column(returns))?, top: None })
    }

    /// Improves each state's action, as [`Actions::improve`] does, and returns its Q-value.
    pub fn improve(&mut self, value: &Guide, thoroughly: bool) -> Result<Vec<f64>, Error> {
        let (actions, mut chosen, mut stream) =
            (self.actions, self.chosen.clone(), self.stream.clone());
        let values = actions.improve(
            &mut |trial| self.q(value, trial),
            &mut chosen,
            thoroughly.then_some(&mut stream),
        )?;
        (self.chosen, self.stream) = (chosen, stream);
        self.is_random.get_or_insert(false);
        Ok(values)
    }

    fn predict(&self, value: &Guide, states: &[f64]) -> Result<Vec<f64>, Error> {
        let values = value
            .fit
            .predict(self.terms.region.clamp(rows(states, self.simulator.state_size())).as_ref())?;
        Ok(values
            .col_as_slice(0)
            .iter()
            .map(|&fit| value.top.map_or(fit, |top| top - fit.exp()))
            .collect())
    }

    /// The Q-value (2.16) of each state's action.
    fn q(&mut self, value: &Guide, actions: &[f64]) -> Result<Vec<f64>, Error> {
        progress::report("improving the actions", 0, None)?;
        // Two draws are enough to notice if a process that seemed deterministic is not.
        let draws = if self.is_random == Some(false) { self.draws.min(2) } else { self.draws };
        let size = self.simulator.state_size();
        let Sample { next, payoffs, terminated } =
            Sample::draw(self.simulator, &self.flat, actions, draws, self.seed)?;
        let runs = || next.chunks(size * draws);
        let is_random = runs().any(|run| run[size..] != run[..run.len() - size]);
        let mut later = if is_random {
            self.predict(value, &next)?
        } else {
            let distinct: Vec<f64> = runs().flat_map(|run| &run[..size]).copied().collect();
            self.predict(value, &distinct)?
                .into_iter()
                .flat_map(|value| std::iter::repeat_n(value, draws))
                .collect()
        };
        later
            .iter_mut()
            .zip(&terminated)
            .filter(|(_, ended)| **ended)
            .for_each(|(value, _)| *value = 0.0);
        self.terminates |= terminated.contains(&true);
        let mut q = self.simulator.objective().orient_all(payoffs);
        simd::axpy(&mut q, self.discount, &later);
        if is_random || q.chunks(draws).any(|run| run[1..] != run[..draws - 1]) {
            self.is_random = Some(true);
        }
        Ok(means(&q, draws))
    }

    /// The fit of the best actions.
    pub fn improved_policy(&mut self, value: &Guide) -> Result<FittedPolicy, Error> {
        // The fit of finitely many actions tries them all itself.
        if matches!(self.actions, Actions::Continuous { .. }) {
            self.improve(value, true)?;
        }
        self.policy(value)
    }

    /// Fits the present actions, or else the Q-value of each of finitely many.
    pub fn policy(&mut self, value: &Guide) -> Result<FittedPolicy, Error> {
        let (actions, count) = (self.actions, self.states().nrows());
        let targets = if let Actions::Finite(choices) = actions {
            let q =
                |choice| self.q(value, &flatten(choices.get(choice..choice + 1, ..)).repeat(count));
            let scores = (0..choices.nrows()).map(q).collect::<Result<Vec<_>, _>>()?;
            let shortfalls = value.fit.predict(self.states())?;
            let scale = |i: usize| if value.top.is_some() { shortfalls[(i, 0)].exp() } else { 1.0 };
            advantages(Mat::from_fn(count, scores.len(), |i, choice| scores[choice][i] / scale(i)))
        } else {
            let chosen = self.chosen.clone();
            rows(&actions.released(&mut |trial| self.q(value, trial), &chosen)?, actions.size())
                .to_owned()
        };
        let (fit, region) = (self.fitter.fit(targets.as_ref())?, self.terms.region.clone());
        Ok(FittedPolicy { actions: actions.clone(), fit, region })
    }

    /// The mean return of some steps under `policy`, and of `value` after them, from each state.
    pub fn returns(
        &self,
        policy: &FittedPolicy,
        value: &Guide,
        steps: usize,
    ) -> Result<Vec<f64>, Error> {
        let (size, count) = (
            self.simulator.state_size(),
            if self.is_random == Some(true) { self.draws.div_ceil(4) } else { 1 },
        );
        let chain = Controlled { simulator: self.simulator, policy };
        let blocks = self.flat.chunks(size * BATCH.div_ceil(2 * count)).zip(0..);
        let work = chain.cost() * (self.states().nrows() * count) as f64 * steps as f64;
        let pieces = parallel::try_map(blocks, work, |(starts, block)| {
            let starts = starts.chunks(size).flat_map(|state| state.repeat(count)).collect();
            let mut paths =
                Paths::new(&chain, self.discount, starts, Stream::new(derive(self.seed, 2), block));
            while paths.steps < steps && !paths.alive.is_empty() {
                progress::report("evaluating a policy", paths.steps, Some(steps))?;
                paths.step()?;
            }
            let mut totals = chain.objective().orient_all(paths.totals);
            for (&path, later) in paths.alive.iter().zip(self.predict(value, &paths.states)?) {
                totals[path] += paths.weight * later;
            }
            Ok::<_, Error>(means(&totals, count))
        })?;
        Ok(pieces.concat())
    }
}

/// Each row less its mean, since only the differences between actions matter. Near a discontinuity
/// those are huge, so the widest tenth of the rows are scaled down, or they would dominate the fit.
fn advantages(mut scores: Mat<f64>) -> Mat<f64> {
    let width =
        |row: faer::RowRef<f64>| row.max().zip(row.min()).map_or(0.0, |(high, low)| high - low);
    let mut widths: Vec<f64> = scores.row_iter().map(width).filter(|&width| width > 0.0).collect();
    widths.sort_unstable_by(f64::total_cmp);
    let usual = widths.get(9 * widths.len() / 10).copied().unwrap_or(f64::INFINITY);
    for row in scores.row_iter_mut() {
        let (mean, shrink) =
            (row.as_ref().sum() / row.ncols() as f64, (usual / width(row.as_ref())).min(1.0));
        row.iter_mut().for_each(|score| *score = (*score - mean) * shrink);
    }
    scores
}
