//! The criterion on a fixed set of particles, and its exact gradient by the mean-field adjoint.
//!
//! A step is x ← x − r(x, m, θ) G(x), with m the particles' mean. Going back, with r̄ = −p·G,
//!
//! ```text
//! p ← p − r G′p + r̄ ∂r/∂x + E[r̄ ∂r/∂m]        ∂J/∂θ += Σ r̄ ∂r/∂θ
//! ```
//!
//! The draws are replayed from saved streams, and the states from checkpoints.

use std::cell::RefCell;
use std::ops::Range;

use core_linalg::simd;
use core_linalg::trace::{Function, vjp};
use core_linalg::{check, parallel, progress};

use super::Criterion;
use super::criterion::Score;
use crate::objective::Sampler;
use crate::population::{Block, Buffers, Chain, Population};
use crate::training::{Controlled, subtract_scaled};
use crate::{Error, Estimate, Rates, Training};

/// A run whose states fit in this many bytes is kept whole, and not computed twice.
const TAPE_BYTES: f64 = 3e7;

/// The criterion and its derivatives, on common random numbers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sensitivity {
    /// The criterion.
    pub criterion: Estimate,
    /// Its derivative in the constant rate, in each rate of the schedule, or in the feedback's
    /// parameters, knot after knot.
    pub gradient: Vec<f64>,
}

/// Paths whose draws are the same whatever the rates.
pub(super) struct Particles<'a> {
    pub training: &'a Training,
    criterion: Criterion,
    start: Population,
    /// One for each block. They are kept, since fresh memory would slow every gradient by a sixth.
    tapes: RefCell<Vec<Tape>>,
}

/// For each step of a stretch between checkpoints: one block's points and stream before it, and the
/// mean of all paths.
#[derive(Default)]
struct Tape {
    points: Vec<f64>,
    means: Vec<f64>,
    streams: Vec<crate::Stream>,
}

impl<'a> Particles<'a> {
    pub fn new(
        training: &'a Training,
        criterion: Criterion,
        paths: usize,
        seed: u64,
    ) -> Result<Self, Error> {
        criterion.check()?;
        check::at_least("paths", paths, 2)?;
        let cost = training.at(&Rates::Constant(0.0))?.cost();
        let start = Population::new(&training.start, paths, seed, training.limit, cost, false)?;
        let tapes = RefCell::new(start.blocks.iter().map(|_| Tape::default()).collect());
        Ok(Self { training, criterion, start, tapes })
    }

    fn advance(
        &self,
        population: &mut Population,
        chain: &Controlled,
        steps: Range<usize>,
    ) -> Result<(), Error> {
        let logs = &mut vec![(); population.blocks.len()];
        population.advance(chain, (steps, self.training.steps()), logs, |_, _, _, ()| usize::MAX)
    }

    fn score(&self, population: &Population) -> Result<Option<Score>, Error> {
        self.criterion.score(population, &*self.training.objective.loss)
    }

    /// Each path's share of the criterion, unless one blows up.
    pub fn shares(&self, rates: &Rates) -> Result<Option<Vec<f64>>, Error> {
        let (chain, mut population) = (self.training.at(rates)?, self.start.clone());
        // An unstable rate usually shows early, and then costs only this first stretch.
        let (early, steps) = (self.training.steps() / 16, self.training.steps());
        self.advance(&mut population, &chain, 0..early)?;
        if population.tally().count < population.paths {
            return Ok(None);
        }
        self.advance(&mut population, &chain, early..steps)?;
        Ok(self.score(&population)?.map(|score| score.shares))
    }

    /// The criterion, which is infinite if a path blows up.
    pub fn value(&self, rates: &Rates) -> Result<f64, Error> {
        Ok(self.shares(rates)?.map_or(f64::INFINITY, |shares| Estimate::of(&shares).value))
    }

    /// The criterion and its gradient, or `None` if a path or a costate blows up.
    pub fn sensitivity(&self, rates: &Rates) -> Result<Option<Sensitivity>, Error> {
        let (chain, steps) = (self.training.at(rates)?, self.training.steps());
        let snapshot = self.start.paths as f64 * 8.0 * (self.start.dimension + 2) as f64;
        let stretch = ((TAPE_BYTES / snapshot) as usize).max(steps.isqrt()).min(steps);
        check::memory("paths", snapshot * (stretch + steps / stretch + 4) as f64)?;

        let mut checkpoints = vec![self.start.clone()];
        for end in (stretch..steps).step_by(stretch) {
            let mut population = checkpoints[checkpoints.len() - 1].clone();
            self.advance(&mut population, &chain, end - stretch..end)?;
            checkpoints.push(population);
        }
        let mut tapes = self.tapes.borrow_mut();
        let (mut adjoint, mut score) = (Adjoint::new(&chain, &self.start)?, None);
        while let Some(mut population) = checkpoints.pop() {
            let first = checkpoints.len() * stretch;
            let range = first..steps.min(first + stretch);
            population.advance(
                &chain,
                (range.clone(), steps),
                &mut tapes,
                |step, mean, block, tape| {
                    tape.record(step - first, stretch, mean, block);
                    step + 1
                },
            )?;
            if range.end == steps {
                score = self.score(&population)?;
            }
            let Some(score) = &mut score else { return Ok(None) };
            adjoint.backward(range, &tapes, &mut score.costates)?;
        }
        let gradient = adjoint.gradient;
        let score = score.filter(|_| gradient.iter().all(|slope| slope.is_finite()));
        Ok(score.map(|score| Sensitivity { criterion: Estimate::of(&score.shares), gradient }))
    }
}

impl Tape {
    fn record(&mut self, index: usize, stretch: usize, mean: &[f64], block: &Block) {
        if index == 0 {
            self.points.clear();
            self.means.clear();
            self.streams.clear();
            self.points.reserve_exact(stretch * block.x.len());
        }
        self.points.extend_from_slice(&block.x);
        self.means.extend_from_slice(mean);
        self.streams.push(block.stream.clone());
    }
}

struct Adjoint<'a> {
    chain: &'a Controlled<'a>,
    population: &'a Population,
    /// For a feedback: `[x, mean, progress, θ, p·G]` to r, and p·G times ∂r/∂x, ∂r/∂m and ∂r/∂θ.
    law: Option<Function>,
    /// The number of parameters of one step.
    width: usize,
    gradient: Vec<f64>,
}

impl<'a> Adjoint<'a> {
    fn new(chain: &'a Controlled<'a>, population: &'a Population) -> Result<Self, Error> {
        let d = population.dimension;
        let (law, width, total) = match chain.rates {
            Rates::Constant(_) => (None, 1, 1),
            Rates::Schedule(rates) => (None, 1, rates.len()),
            Rates::Feedback(feedback) => {
                let width = feedback.parameters().ncols();
                let law = Function::trace([d, d, 1, width, 1], |[x, mean, t, theta, weight]| {
                    let rate = feedback.law.call(&[x, mean, t, theta]);
                    let slopes = vjp(&rate, weight, &[x, mean, theta].concat());
                    [rate, slopes].concat()
                })?;
                (Some(law), width, feedback.values.len())
            }
        };
        Ok(Self { chain, population, law, width, gradient: vec![0.0; total] })
    }

    /// Takes the costates from the end of `steps`, which the tapes hold, back to their start.
    fn backward(
        &mut self,
        steps: Range<usize>,
        tapes: &[Tape],
        costates: &mut [Vec<f64>],
    ) -> Result<(), Error> {
        let (d, paths, span) = (
            self.population.dimension,
            self.population.paths as f64,
            self.population.span(self.chain),
        );
        let total = self.chain.training.steps();
        for first in steps.clone().step_by(span).rev() {
            let part = first..steps.end.min(first + span);
            // For each block: the derivative in the mean, then in the parameters of each step.
            let mut sums = vec![vec![0.0; d + part.len() * self.width]; tapes.len()];
            let items = tapes.iter().zip(&mut *costates).zip(&mut sums);
            let work = 1.5 * self.chain.cost() * paths * part.len() as f64;
            parallel::try_for_each_with(
                items,
                work,
                Buffers::default,
                |buffers, ((tape, p), sums)| {
                    let (in_mean, in_parameters) = sums.split_at_mut(d);
                    for step in part.clone().rev() {
                        let own = &mut in_parameters[(step - first) * self.width..][..self.width];
                        self.step(step, (tape, step - steps.start), p, [in_mean, own], buffers);
                    }
                    progress::report("following the adjoint", total - first, Some(total))
                },
            )?;

            let mut sum = vec![0.0; sums[0].len()];
            sums.iter().for_each(|block| simd::axpy(&mut sum, 1.0, block));
            for step in part {
                self.add_to_gradient(step, &sum[d + (step - first) * self.width..][..self.width]);
            }
            for p in costates.iter_mut().filter(|_| self.chain.interacts()) {
                let count = p.len() / d;
                for (row, pull) in p.chunks_mut(count).zip(&sum) {
                    row.iter_mut().for_each(|p| *p += pull / paths);
                }
            }
        }
        Ok(())
    }

    /// One block through one step. Writes its derivatives in the mean and in the step's parameters.
    fn step(
        &self,
        step: usize,
        (tape, index): (&Tape, usize),
        p: &mut [f64],
        [in_mean, in_parameters]: [&mut [f64]; 2],
        Buffers { scratch, first: curvature, second: pulled, parameters, .. }: &mut Buffers,
    ) {
        let (d, size, training) = (self.population.dimension, p.len(), self.chain.training);
        let (x, count) = (&tape.points[index * size..][..size], size / d);
        let stream = &mut tape.streams[index].clone();
        curvature.resize(size + count);
        let from = Sampler { stream, scratch };
        training.objective.loss.curvatures(x, p, self.chain.batch, from, curvature);
        let (hessian_p, along) = curvature.split_at(size);
        if let Some(rate) = self.chain.rates.open_loop(step) {
            simd::axpy(p, -rate, hessian_p);
            in_parameters[0] = -along.iter().sum::<f64>();
        } else if let (Rates::Feedback(feedback), Some(law)) = (self.chain.rates, &self.law) {
            let progress = training.progress(step);
            feedback.knots.interpolate(&feedback.values, progress, parameters);
            pulled.resize(count * law.outputs());
            let arguments = [x, &tape.means[index * d..][..d], &[progress], parameters, along];
            law.eval_block(&mut scratch.workspace, count, &arguments, pulled);
            subtract_scaled(p, &pulled[..count], hessian_p);
            simd::axpy(p, -1.0, &pulled[count..][..size]);
            let rows = pulled[count + size..].chunks(count);
            for (sum, row) in in_mean.iter_mut().chain(in_parameters).zip(rows) {
                *sum = -row.iter().sum::<f64>();
            }
        }
    }

    /// Adds the derivative in one step's parameters to the gradient.
    fn add_to_gradient(&mut self, step: usize, slopes: &[f64]) {
        match self.chain.rates {
            Rates::Constant(_) => self.gradient[0] += slopes[0],
            Rates::Schedule(_) => self.gradient[step] = slopes[0],
            Rates::Feedback(feedback) => {
                feedback.knots.spread(
                    slopes,
                    self.chain.training.progress(step),
                    &mut self.gradient,
                );
            }
        }
    }
}
