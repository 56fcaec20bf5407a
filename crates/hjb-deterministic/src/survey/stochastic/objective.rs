//! The expected cost of a family of laws, and its gradient by the adjoint 5.6.

use core_linalg::parallel;
use core_linalg::random::Stream;
use core_linalg::simd::{axpy, dot};
use core_linalg::trace::{self, Expr, Function, Workspace};

use super::follow;
use crate::evidence::course::BLOCK;
use crate::local::frame::Frame;
use crate::{Error, Evaluator, Problem};

/// The cost at some parameters.
pub struct Estimate {
    pub mean: f64,
    pub standard_error: f64,
    /// The time step times the typical rate at which the closed loop's velocity changes.
    pub coarseness: f64,
}

/// A block's share of an estimate.
struct Share {
    /// The cost of each pair of paths, and the gradient of the sum over paths.
    costs: Vec<f64>,
    gradient: Vec<f64>,
    /// The discounted squares of the velocity, and of its change in half a step.
    speed: f64,
    change: f64,
}

/// The cost as a function of the parameters, by the midpoint rule between kicks of noise.
pub struct Objective<'a> {
    problem: &'a Problem,
    scales: &'a [f64],
    /// The family within the control bounds, and its pullback to the state and the parameters.
    family: Function,
    pullback: Function,
    pub length: f64,
    /// The discounted time in each step.
    pub weights: Vec<f64>,
    blocks: usize,
}

/// One block's working memory.
struct Block<'a> {
    objective: &'a Objective<'a>,
    evaluator: Evaluator<'a>,
    workspace: Workspace,
    controls: Vec<f64>,
}

impl Block<'_> {
    fn act(&mut self, x: &[f64], theta: &[f64]) {
        self.objective.family.eval_block(
            &mut self.workspace,
            BLOCK,
            &[x, theta],
            &mut self.controls,
        );
    }

    fn rates(&mut self, x: &[f64], theta: &[f64]) -> Vec<f64> {
        let mut rates = vec![0.0; x.len() + BLOCK];
        self.act(x, theta);
        self.evaluator.evaluate(x, &self.controls, &mut rates);
        rates
    }

    /// The total derivative of `weight f + costate · g` by the state. That by `θ` goes to `gradient`.
    fn pull(
        &mut self,
        x: &[f64],
        theta: &[f64],
        costate: &[f64],
        weight: f64,
        gradient: &mut [f64],
    ) -> Vec<f64> {
        let mut partial = vec![0.0; x.len() + self.controls.len()];
        let mut pulled = vec![0.0; x.len() + theta.len() * BLOCK];
        self.act(x, theta);
        self.evaluator.hamiltonian_gradient(x, &self.controls, costate, weight, &mut partial);
        self.objective.pullback.eval_block(
            &mut self.workspace,
            BLOCK,
            &[x, theta, &partial[x.len()..]],
            &mut pulled,
        );
        for (entry, line) in gradient.iter_mut().zip(pulled[x.len()..].chunks_exact(BLOCK)) {
            *entry += line.iter().sum::<f64>();
        }
        pulled.truncate(x.len());
        axpy(&mut pulled, 1.0, &partial[..x.len()]);
        pulled
    }

    fn run(&mut self, parameters: &[f64], seed: u64, index: usize) -> Result<Share, Error> {
        let Objective { problem, scales, length, weights, family, .. } = self.objective;
        let (h, width) = (*length, family.arguments()[1]);
        let slot = |k: usize| {
            let start = k * width % parameters.len();
            start..start + width
        };
        let square = |rates: &[f64]| -> f64 {
            rates
                .chunks_exact(BLOCK)
                .zip(*scales)
                .map(|(line, scale)| dot(line, line) / (scale * scale))
                .sum()
        };
        let mut stream = Stream::new(seed, index as u64);
        let starts = problem.region().sample(BLOCK / 2, stream.bits());
        let x: Vec<f64> = starts.into_iter().flat_map(|entry| [entry; 2]).collect();
        let (size, mut costs, mut tape) = (x.len(), vec![0.0; BLOCK], Vec::new());
        let (mut speed, mut change, mut first) = (0.0, 0.0, Vec::new());
        follow(problem, x, (weights.len(), h), &mut stream, |k, is_middle, x, velocities| {
            let rates = self.rates(x, &parameters[slot(k)]);
            velocities.copy_from_slice(&rates[..size]);
            tape.push(x.to_vec());
            if !is_middle {
                (speed, first) = (speed + weights[k] * square(&rates), rates);
                return Ok(());
            }
            axpy(&mut first, -1.0, &rates);
            change += weights[k] * square(&first);
            axpy(&mut costs, weights[k], &rates[size..]);
            let lost = costs.iter().position(|cost| !cost.is_finite());
            lost.map_or(Ok(()), |lane| {
                Err(Error::Diverged { path: index * BLOCK + lane, time: k as f64 * h })
            })
        })?;
        let (mut adjoint, mut gradient) = (vec![0.0; size], vec![0.0; parameters.len()]);
        let times = |factor: f64, batch: &[f64]| {
            batch.iter().map(|entry| factor * entry).collect::<Vec<_>>()
        };
        for (k, [x, middle]) in tape.as_chunks().0.iter().enumerate().rev() {
            let (theta, gradient) = (&parameters[slot(k)], &mut gradient[slot(k)]);
            let by_middle = self.pull(middle, theta, &times(h, &adjoint), weights[k], gradient);
            axpy(&mut adjoint, 1.0, &by_middle);
            axpy(
                &mut adjoint,
                1.0,
                &self.pull(x, theta, &times(0.5 * h, &by_middle), 0.0, gradient),
            );
        }
        let costs = costs.chunks_exact(2).map(|pair| pair[0].midpoint(pair[1])).collect();
        Ok(Share { costs, gradient, speed, change })
    }
}

impl<'a> Objective<'a> {
    pub fn new(
        frame: &'a Frame,
        family: &Function,
        horizon: f64,
        steps: usize,
        paths: usize,
    ) -> Result<Self, Error> {
        let (problem, width) = (frame.problem, family.arguments()[1]);
        let (low, high) = problem.control_bounds();
        let family = Function::trace([problem.states(), width], |[x, theta]| {
            let bound = |(k, a): (usize, Expr)| {
                let a = if low[k].is_finite() { a.max(low[k]) } else { a };
                if high[k].is_finite() { a.min(high[k]) } else { a }
            };
            family.call(&[x, theta]).into_iter().enumerate().map(bound).collect::<Vec<_>>()
        })?;
        let pullback =
            Function::trace([problem.states(), width, low.len()], |[x, theta, pull]| {
                trace::vjp(&family.call(&[x, theta]), pull, &[x, theta].concat())
            })?;
        let (rate, length) = (problem.discount_rate(), horizon / steps as f64);
        let span = if rate > 0.0 { -(-rate * length).exp_m1() / rate } else { length };
        let weights = (0..steps).map(|k| span * (-rate * k as f64 * length).exp()).collect();
        let blocks = paths.div_ceil(BLOCK);
        Ok(Self { problem, scales: &frame.spreads, family, pullback, length, weights, blocks })
    }

    /// The mean cost, whose gradient overwrites `gradient`.
    pub fn evaluate(
        &self,
        parameters: &[f64],
        seed: u64,
        gradient: &mut [f64],
    ) -> Result<Estimate, Error> {
        let paths = (self.blocks * BLOCK) as f64;
        let work = 10.0 * paths * self.weights.len() as f64 * self.problem.evaluation_cost();
        let shares = parallel::try_map(0..self.blocks, work, |index| {
            let (evaluator, controls) =
                (self.problem.evaluator(), vec![0.0; self.problem.controls() * BLOCK]);
            Block { objective: self, evaluator, workspace: Workspace::default(), controls }
                .run(parameters, seed, index)
        })?;
        gradient.fill(0.0);
        shares.iter().for_each(|share| axpy(gradient, 1.0 / paths, &share.gradient));
        let (costs, pairs) = (|| shares.iter().flat_map(|share| &share.costs), 0.5 * paths);
        let mean = costs().sum::<f64>() / pairs;
        let variance = costs().map(|cost| (cost - mean).powi(2)).sum::<f64>() / (pairs - 1.0);
        let total = |part: fn(&Share) -> f64| shares.iter().map(part).sum::<f64>();
        let ratio = total(|share| share.change) / (total(|share| share.speed) + f64::MIN_POSITIVE);
        Ok(Estimate {
            mean,
            standard_error: (variance / pairs).sqrt(),
            coarseness: 2.0 * ratio.sqrt(),
        })
    }
}
