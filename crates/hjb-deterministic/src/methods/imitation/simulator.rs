//! The paths that a law takes while it is being learned.

use core_linalg::parallel;
use core_linalg::trace::{Expr, Function, Workspace};

use super::encoding::Encoding;
use super::lesson::{Origin, Route};
use crate::law::learned::{Lookahead, Memory, Perceptron};
use crate::methods::neural::Pass;
use crate::problem::Instant;
use crate::{Error, batch};

/// The paths that are followed together.
const BLOCK: usize = 64;

/// A path this many spreads from its origin is useless as a guess for a plan.
const ASTRAY: f64 = 30.0;

/// A path of the law.
#[derive(Clone, Default)]
pub struct Run {
    pub route: Route,
    /// The cost, counted as a plan's is.
    pub cost: f64,
    /// The worst breach up to each step.
    pub breaches: Vec<f64>,
}

impl Run {
    pub fn breach(&self) -> f64 {
        self.breaches[self.breaches.len() - 1]
    }
}

/// Simulates a network's law in the plant's steps.
pub struct Simulator<'a> {
    encoding: &'a Encoding<'a>,
    sensor: Function,
    /// From the network's outputs to controls.
    decoder: Function,
    /// `(state, control, time, parameters)` to `[cost, breach, next state]`.
    step: Function,
}

impl<'a> Simulator<'a> {
    pub fn new(encoding: &'a Encoding) -> Result<Self, Error> {
        let step = Instant::trace(encoding.plant.sizes(), |at| {
            let step = encoding.plant.step_for(at, encoding.plant.hold());
            [vec![step.cost, step.limits.into_iter().fold(0.0.into(), Expr::max)], step.next]
                .concat()
        })?;
        let decoder = Function::trace([encoding.controls.len()], |[outputs]| {
            encoding.control(&encoding.levels(outputs))
        })?;
        Ok(Self { encoding, sensor: encoding.sensor()?, decoder, step })
    }

    /// `steps` steps from time zero, of the network alone or with a look-ahead.
    pub fn follow(
        &self,
        network: &Perceptron,
        lookahead: Option<&Lookahead>,
        origins: &[Origin],
        steps: usize,
    ) -> Vec<Run> {
        let work = (origins.len() * steps * network.weights.len()) as f64 * 0.05;
        let size = if lookahead.is_some() { BLOCK / 8 } else { BLOCK };
        parallel::map(origins.chunks(size), work, |origins| {
            self.block(network, lookahead, origins, steps)
        })
        .concat()
    }

    /// The cost and the breach of the network's path from each origin.
    pub fn outcomes(&self, network: &Perceptron, origins: &[Origin]) -> Vec<[f64; 2]> {
        let steps = self.encoding.setup.steps;
        let outcomes = |origins| {
            let runs = self.block(network, None, origins, steps);
            runs.iter().map(|run| [run.cost, run.breach()]).collect::<Vec<_>>()
        };
        let work = (origins.len() * network.weights.len()) as f64;
        parallel::map(origins.chunks(BLOCK), work, outcomes).concat()
    }

    /// The value that a network gives at each origin.
    pub fn values(&self, network: &Perceptron, origins: &[Origin]) -> Result<Vec<f64>, Error> {
        let (value, mut values) =
            (self.encoding.value_function(network)?, vec![0.0; origins.len()]);
        let states: Vec<f64> =
            origins.iter().flat_map(|origin| origin.state.iter().copied()).collect();
        let parameters: Vec<f64> =
            origins.iter().flat_map(|origin| origin.parameters.iter().copied()).collect();
        let arguments = [&states[..], &[0.0], &parameters];
        value.eval_rows(&mut Workspace::default(), origins.len(), &arguments, &mut values);
        Ok(values)
    }

    /// The state at step `k` of a run, with the route onward for as long as it stays finite and
    /// near.
    pub fn query(&self, origin: &Origin, run: &Run, k: usize) -> (Origin, Route) {
        let (plant, Route { states, controls }) = (self.encoding.plant, &run.route);
        let [n, m, _] = plant.sizes();
        let is_sane = |(x, u): &(&[f64], &[f64])| {
            plant.distance(x, &origin.state, &self.encoding.spreads) < ASTRAY * ASTRAY * n as f64
                && x.iter().chain(*u).all(|v| v.is_finite())
        };
        let end = states.chunks(n).zip(controls.chunks(m)).take_while(is_sane).count();
        let (k, has_end) = (k.min(end.max(1) - 1), plant.steps().is_some());
        let origin = Origin {
            state: states[k * n..][..n].into(),
            parameters: origin.parameters.clone(),
            step: if has_end { k } else { 0 },
        };
        let (states, controls) = (states[k * n..end * n].into(), controls[k * m..end * m].into());
        (origin, Route { states, controls })
    }

    fn block(
        &self,
        network: &Perceptron,
        lookahead: Option<&Lookahead>,
        origins: &[Origin],
        steps: usize,
    ) -> Vec<Run> {
        let (plant, count) = (self.encoding.plant, origins.len());
        let [n, m, q] = plant.sizes();
        let sizes = [n, m, q, n, network.inputs, 2 + n];
        let [mut x, mut u, mut p, mut center, mut features, mut out] =
            sizes.map(|size| vec![0.0; size * count]);
        for (s, origin) in origins.iter().enumerate() {
            batch::set_sample(&mut x, count, s, &origin.state);
            batch::set_sample(&mut p, count, s, &origin.parameters);
        }
        let (mut workspace, mut memory, mut pass) =
            (Workspace::default(), Memory::default(), Pass::new(network, count));
        self.encoding.center.eval_block(&mut workspace, count, &[&p], &mut center);
        let mut runs = vec![Run { breaches: vec![0.0], ..Run::default() }; count];
        let (mut state, mut control, setup) = (vec![0.0; n], vec![0.0; m], self.encoding.setup);
        for (k, part) in (0..=steps).flat_map(|k| (0..plant.pace()).map(move |part| (k, part))) {
            let t = [k as f64 * plant.period + part as f64 * plant.hold()];
            let weight = plant.discount.powf(t[0] / plant.period);
            if let Some(lookahead) = lookahead {
                for (s, origin) in origins.iter().enumerate() {
                    state.iter_mut().zip(batch::sample(&x, count, s)).for_each(|(to, x)| *to = x);
                    let inputs = [&state[..], &t, &origin.parameters];
                    lookahead.control(network, inputs, &mut control, &mut memory);
                    batch::set_sample(&mut u, count, s, &control);
                }
            } else {
                let inputs = [&x[..], &t, &p, &center];
                self.sensor.eval_block(&mut workspace, count, &inputs, &mut features);
                let outputs: Vec<f64> =
                    pass.run(network, &features).iter().map(|&y| y.into()).collect();
                self.decoder.eval_block(&mut workspace, count, &[&outputs], &mut u);
            }
            if let Some(ending) = setup.ending.as_ref().filter(|_| (k, part) == (setup.steps, 0)) {
                ending.eval_block(&mut workspace, count, &[&x, &p], &mut out[..count]);
                runs.iter_mut().zip(&out).for_each(|(run, last)| run.cost += weight * last);
            }
            self.step.eval_block(&mut workspace, count, &[&x, &u, &t, &p], &mut out);
            for (s, Run { route, cost, breaches }) in runs.iter_mut().enumerate() {
                if part == 0 {
                    route.states.extend(batch::sample(&x, count, s));
                    route.controls.extend(batch::sample(&u, count, s));
                    breaches.push(breaches[k]);
                }
                *cost += if k < setup.steps { weight * out[s] } else { 0.0 };
                let breach = if out[count + s].is_nan() { f64::INFINITY } else { out[count + s] };
                breaches[k + 1] = breaches[k + 1].max(breach);
            }
            x.copy_from_slice(&out[2 * count..]);
        }
        runs
    }
}
