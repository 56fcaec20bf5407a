//! The paths that a law takes while it is being learned.

use core_linalg::parallel;
use core_linalg::trace::{Expr, Function, Workspace};

use super::coding::Coding;
use super::lesson::{Origin, Route};
use crate::law::learned::{Lookahead, Memory, Perceptron};
use crate::methods::neural::Pass;
use crate::problem::Instant;
use crate::{Error, batch};

/// The paths that are followed together.
const BLOCK: usize = 64;

/// A path this many spreads from its origin is no guide to a plan.
const ASTRAY: f64 = 30.0;

/// A path of the law.
#[derive(Clone, Default)]
pub struct Attempt {
    pub route: Route,
    /// The cost, counted as a plan's is.
    pub cost: f64,
    /// The worst breach up to each step.
    pub breaches: Vec<f64>,
}

impl Attempt {
    pub fn breach(&self) -> f64 {
        self.breaches[self.breaches.len() - 1]
    }
}

/// Follows networks on a course.
pub struct Practice<'a> {
    coding: &'a Coding<'a>,
    sensor: Function,
    /// From the network's outputs to controls.
    decoder: Function,
    /// `(state, control, time, parameters)` to `[cost, breach, next state]`.
    step: Function,
}

impl<'a> Practice<'a> {
    pub fn new(coding: &'a Coding) -> Result<Self, Error> {
        let step = Instant::trace(coding.course.sizes(), |at| {
            let step = coding.course.step_for(at, coding.course.hold());
            [vec![step.cost, step.limits.into_iter().fold(0.0.into(), Expr::max)], step.next]
                .concat()
        })?;
        let decoder = Function::trace([coding.controls.len()], |[outputs]| {
            coding.control(&coding.levels(outputs))
        })?;
        Ok(Self { coding, sensor: coding.sensor()?, decoder, step })
    }

    /// `steps` steps from time zero, of the network alone or with a look-ahead.
    pub fn follow(
        &self,
        network: &Perceptron,
        lookahead: Option<&Lookahead>,
        origins: &[Origin],
        steps: usize,
    ) -> Vec<Attempt> {
        let work = (origins.len() * steps * network.weights.len()) as f64 * 0.05;
        let size = if lookahead.is_some() { BLOCK / 8 } else { BLOCK };
        parallel::map(origins.chunks(size), work, |origins| {
            self.block(network, lookahead, origins, steps)
        })
        .concat()
    }

    /// The cost and the breach of the network's path from each origin.
    pub fn outcomes(&self, network: &Perceptron, origins: &[Origin]) -> Vec<[f64; 2]> {
        let steps = self.coding.syllabus.steps;
        let outcomes = |origins| {
            let attempts = self.block(network, None, origins, steps);
            attempts.iter().map(|attempt| [attempt.cost, attempt.breach()]).collect::<Vec<_>>()
        };
        parallel::map(
            origins.chunks(BLOCK),
            (origins.len() * network.weights.len()) as f64,
            outcomes,
        )
        .concat()
    }

    /// The value that a network gives at each origin.
    pub fn values(&self, network: &Perceptron, origins: &[Origin]) -> Result<Vec<f64>, Error> {
        let (value, mut values) = (self.coding.value_function(network)?, vec![0.0; origins.len()]);
        let states: Vec<f64> =
            origins.iter().flat_map(|origin| origin.state.iter().copied()).collect();
        let parameters: Vec<f64> =
            origins.iter().flat_map(|origin| origin.parameters.iter().copied()).collect();
        value.eval_rows(
            &mut Workspace::default(),
            origins.len(),
            &[&states, &[0.0], &parameters],
            &mut values,
        );
        Ok(values)
    }

    /// The state at step `k` of an attempt, with the route onward for as long as that is sane.
    pub fn question(&self, origin: &Origin, attempt: &Attempt, k: usize) -> (Origin, Route) {
        let (course, Route { states, controls }) = (self.coding.course, &attempt.route);
        let [n, m, _] = course.sizes();
        let is_sane = |(x, u): &(&[f64], &[f64])| {
            course.distance(x, &origin.state, &self.coding.spreads) < ASTRAY * ASTRAY * n as f64
                && x.iter().chain(*u).all(|v| v.is_finite())
        };
        let end = states.chunks(n).zip(controls.chunks(m)).take_while(is_sane).count();
        let (k, has_end) = (k.min(end.max(1) - 1), course.steps().is_some());
        let origin = Origin {
            state: states[k * n..][..n].into(),
            parameters: origin.parameters.clone(),
            step: if has_end { k } else { 0 },
        };
        (
            origin,
            Route {
                states: states[k * n..end * n].into(),
                controls: controls[k * m..end * m].into(),
            },
        )
    }

    fn block(
        &self,
        network: &Perceptron,
        lookahead: Option<&Lookahead>,
        origins: &[Origin],
        steps: usize,
    ) -> Vec<Attempt> {
        let (course, count) = (self.coding.course, origins.len());
        let [n, m, q] = course.sizes();
        let sizes = [n, m, q, n, network.inputs, 2 + n];
        let [mut x, mut u, mut p, mut center, mut features, mut out] =
            sizes.map(|size| vec![0.0; size * count]);
        for (s, origin) in origins.iter().enumerate() {
            batch::set_sample(&mut x, count, s, &origin.state);
            batch::set_sample(&mut p, count, s, &origin.parameters);
        }
        let (mut workspace, mut memory, mut pass) =
            (Workspace::default(), Memory::default(), Pass::new(network, count));
        self.coding.center.eval_block(&mut workspace, count, &[&p], &mut center);
        let mut attempts = vec![Attempt { breaches: vec![0.0], ..Attempt::default() }; count];
        let (mut state, mut control, syllabus) = (vec![0.0; n], vec![0.0; m], self.coding.syllabus);
        for (k, part) in (0..=steps).flat_map(|k| (0..course.pace()).map(move |part| (k, part))) {
            let t = [k as f64 * course.period + part as f64 * course.hold()];
            let weight = course.discount.powf(t[0] / course.period);
            if let Some(lookahead) = lookahead {
                for (s, origin) in origins.iter().enumerate() {
                    state.iter_mut().zip(batch::sample(&x, count, s)).for_each(|(to, x)| *to = x);
                    lookahead.control(
                        network,
                        [&state, &t, &origin.parameters],
                        &mut control,
                        &mut memory,
                    );
                    batch::set_sample(&mut u, count, s, &control);
                }
            } else {
                self.sensor.eval_block(
                    &mut workspace,
                    count,
                    &[&x, &t, &p, &center],
                    &mut features,
                );
                let outputs: Vec<f64> =
                    pass.run(network, &features).iter().map(|&y| y.into()).collect();
                self.decoder.eval_block(&mut workspace, count, &[&outputs], &mut u);
            }
            if let Some(ending) =
                syllabus.ending.as_ref().filter(|_| (k, part) == (syllabus.steps, 0))
            {
                ending.eval_block(&mut workspace, count, &[&x, &p], &mut out[..count]);
                attempts
                    .iter_mut()
                    .zip(&out)
                    .for_each(|(attempt, last)| attempt.cost += weight * last);
            }
            self.step.eval_block(&mut workspace, count, &[&x, &u, &t, &p], &mut out);
            for (s, Attempt { route, cost, breaches }) in attempts.iter_mut().enumerate() {
                if part == 0 {
                    route.states.extend(batch::sample(&x, count, s));
                    route.controls.extend(batch::sample(&u, count, s));
                    breaches.push(breaches[k]);
                }
                *cost += if k < syllabus.steps { weight * out[s] } else { 0.0 };
                let breach = if out[count + s].is_nan() { f64::INFINITY } else { out[count + s] };
                breaches[k + 1] = breaches[k + 1].max(breach);
            }
            x.copy_from_slice(&out[2 * count..]);
        }
        attempts
    }
}
