//! The slides' gradient descent and SGD: steps of one rate, with no momentum and no rule to stop.

use core_linalg::random::Stream;
use core_linalg::simd::axpy;
use core_linalg::{check, progress};

use crate::engine::{Evaluator, Samples};
use crate::finite::all_finite;
use crate::{Error, Network, Problem};

impl Problem<'_> {
    /// Takes `steps` steps `θ ← θ - rate ∇J(θ)`, whatever they do to the objective.
    pub fn gradient_descent(
        &self,
        network: &Network,
        rate: f64,
        steps: usize,
    ) -> Result<Network, Error> {
        self.descend(network, rate, steps, || self.all())
    }

    /// Takes `steps` steps `θ ← θ - rate ∇Jᵢ(θ)`, each for a sample `i` that is drawn uniformly.
    ///
    /// `J` is the mean of the `Jᵢ` (the slides' equation 2), each of which holds a sample's costs
    /// times its relative weight, and the whole penalty.
    pub fn stochastic_descent(
        &self,
        network: &Network,
        rate: f64,
        steps: usize,
        seed: u64,
    ) -> Result<Network, Error> {
        let mut stream = Stream::new(seed, 1);
        self.descend(network, rate, steps, || {
            let sample = stream.below(self.samples());
            Samples::Range(sample, sample + 1)
        })
    }

    fn descend(
        &self,
        network: &Network,
        rate: f64,
        steps: usize,
        mut draw: impl FnMut() -> Samples<'static>,
    ) -> Result<Network, Error> {
        check::positive("rate", rate)?;
        let evaluator = Evaluator::new(self, network)?;
        check::memory("descent", 16.0 * network.parameters().len() as f64)?;
        let mut parameters = network.parameters().to_vec();
        let mut gradient = vec![0.0; parameters.len()];
        for step in 0..steps {
            progress::report("steps", step, Some(steps))?;
            evaluator.at(&parameters, draw(), Some(&mut gradient))?;
            axpy(&mut parameters, -rate, &gradient);
            if !all_finite(&parameters) {
                return Err(Error::NotFinite { what: format!("a parameter after step {step}") });
            }
        }
        network.with_parameters(parameters)
    }
}
