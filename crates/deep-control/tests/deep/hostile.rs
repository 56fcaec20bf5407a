//! Every entry point on spoiled arguments, and the loader on spoiled files.

use std::collections::HashMap;

use core_linalg::hostile::{self, Spoiler};
use deep_control::identify::{Plant, Run};
use deep_control::{
    Activation, Architecture, Error, Field, Flow, Function, Mat, Method, Network, Objective,
    Problem, Stage, Trainer,
};
use safetensors::SafeTensors;
use safetensors::tensor::TensorView;
use serde_json::Value;

use crate::{normal, resnet};

fn pendulum(states: usize, guess: &[f64]) -> Result<Field, Error> {
    Field::trace(states, guess, |x, theta, _| {
        let stiffness = theta.first().map_or(1.0.into(), |&stiffness| stiffness);
        x.iter().rev().take(2).map(|x| stiffness * x.sin()).collect::<Vec<_>>()
    })
}

/// Runs `job` on a problem with every kind of cost.
fn on_problem<T>(spoil: &Spoiler, job: impl Fn(&Problem) -> Result<T, Error>) -> Result<T, Error> {
    let (x, y) = (spoil.matrix(normal(6, 2, 1).as_ref()), spoil.matrix(normal(6, 1, 2).as_ref()));
    let width = spoil.one_of(2, [0, 1, 3]);
    let objective = Objective {
        weight_decay: Some(spoil.number(0.01)),
        smoothness: spoil.number(0.01),
        state_cost: spoil.number(0.01),
        running_cost: Some(Function::trace([width, 1, 1], |[_, y, t]| [y[0] * t[0]])?),
        ..Objective::default()
    };
    let weights = spoil.vector(&[1.0, 2.0, 1.0, 0.0, 3.0, 1.0]);
    job(&Problem::new(x.as_ref(), y.as_ref())?.with_weights(&weights)?.with_objective(objective)?)
}

fn some_network(spoil: &Spoiler) -> Result<Network, Error> {
    let random = Network::random(&resnet(2, 2, 1, 2), 0);
    random.with_parameters(spoil.vector(random.parameters()))
}

#[test]
fn building_and_predicting() {
    hostile::calls(|spoil| {
        let field = pendulum(spoil.count(2), &spoil.vector(&[1.0]))?;
        let stages = [
            Stage::linear(spoil.count(3)),
            Stage::Flow(Flow::resnet(Activation::Relu, spoil.count(2))),
            Stage::Resize { outputs: spoil.count(2) },
            Stage::Flow(Flow::ode(field, spoil.number(1.0), spoil.count(2))),
        ];
        let network = Network::random(&Architecture::new(spoil.count(2), stages)?, 0);
        let (network, x) =
            (network.refine(spoil.count(2))?, spoil.matrix(normal(3, 2, 1).as_ref()));
        Ok::<_, Error>((network.probabilities(x.as_ref())?, network.states(x.as_ref())?))
    });
    hostile::calls(|spoil| {
        let (inputs, widths, outputs) = (spoil.count(2), spoil.indices(&[2, 3]), spoil.count(1));
        let flow = Flow::resnet(Activation::Tanh, 1);
        Architecture::residual(inputs, &widths, outputs, &flow)?;
        Network::random(&Architecture::plain(inputs, &widths, outputs, Activation::Tanh)?, 0)
            .lipschitz_bound()
    });
    hostile::calls(|spoil| {
        let (network, x) = (some_network(spoil)?, spoil.matrix(normal(3, 2, 1).as_ref()));
        let labels = network.classify(x.as_ref(), &spoil.vector(&[-1.0, 1.0]))?;
        Ok::<_, Error>((labels, network.lipschitz_bound()?))
    });
}

#[test]
fn gradients_and_single_steps() {
    hostile::calls(|spoil| {
        let (network, rho) = (some_network(spoil)?, spoil.number(1.0));
        let (rate, steps) = (spoil.number(0.1), spoil.count(2));
        on_problem(spoil, |problem| {
            let stepped = [
                problem.successive_approximation(&network, rho)?,
                problem.gradient_descent(&network, rate, steps)?,
                problem.stochastic_descent(&network, rate, steps, 0)?,
            ];
            let values = (problem.value(&network)?, problem.value_and_gradient(&network)?);
            Ok((values, problem.inspect(&network)?, stepped))
        })
    });
}

#[test]
fn every_method_of_training() {
    for method in [Method::Sgd, Method::Adam, Method::Lbfgs, Method::ExtendedMsa, Method::Shooting]
    {
        hostile::calls(|spoil| {
            let trainer = Trainer {
                method,
                iterations: Some(spoil.count(1)),
                batch_size: Some(spoil.count(4)),
                learning_rate: Some(spoil.number(0.01)),
                tolerance: spoil.number(0.1),
                seed: 0,
            };
            on_problem(spoil, |problem| trainer.fit(&resnet(2, 2, 1, 1), problem))
        });
    }
}

#[test]
fn training_that_decides_for_itself() {
    let trainer = Trainer { tolerance: 0.1, ..Trainer::default() };
    hostile::calls(|spoil| {
        let x = spoil.matrix(normal(10, 2, 1).as_ref());
        let classes = spoil.indices(&[0, 1, 1, 0, 0, 1, 0, 1, 1, 0]);
        let problem = Problem::classification(x.as_ref(), &classes)?;
        trainer.fit(&resnet(2, 2, 2, 1), &problem.with_weights(&spoil.vector(&[1.0; 10]))?)
    });
    hostile::calls(|spoil| {
        let flow = Flow::ode(pendulum(2, &spoil.vector(&[1.0]))?, spoil.number(0.1), 1);
        let x = normal(4, 2, 1);
        let (y, x) = (spoil.matrix((&x * 1.1).as_ref()), spoil.matrix(x.as_ref()));
        let problem = Problem::new(x.as_ref(), y.as_ref())?;
        trainer.fit(&Architecture::new(2, [Stage::Flow(flow)])?, &problem)
    });
}

#[test]
fn identifying_and_simulating() {
    let (times, position) = crate::identification::swing(20, 0.01, 0);
    hostile::calls(|spoil| {
        let plant = crate::identification::spring(&spoil.vector(&[8.0, 0.2]))?;
        let plant = plant.with_bounds(&spoil.vector(&[0.0; 2]), &spoil.vector(&[20.0; 2]))?;
        let (times, x0) = (spoil.vector(&times), spoil.vector(&[1.0, 0.0]));
        let weights = spoil.matrix(Mat::ones(20, 1).as_ref());
        let run =
            Run { weights: Some(weights.as_ref()), ..Run::new(&times, position.as_ref(), &x0) };
        let fit = plant.identify(&[run])?;
        Ok::<_, Error>((fit.parameters().to_vec(), fit.states, fit.noise))
    });
    hostile::calls(|spoil| {
        let plant = Plant::trace(spoil.count(1), 1, &[1.0], |x, u, p| {
            x.iter().take(2).map(|&x| u[0] - p[0] * x).collect::<Vec<_>>()
        })?;
        let inputs = spoil.matrix(Mat::ones(3, 1).as_ref());
        let (times, x0) = (spoil.vector(&[0.0, 1.0, 2.0]), spoil.vector(&[0.5]));
        plant.with_parameters(&spoil.vector(&[2.0]))?.simulate(&times, &x0, Some(inputs.as_ref()))
    });
}

fn load_and_use(bytes: &[u8]) -> Result<Mat<f64>, Error> {
    let network = Network::from_bytes(bytes)?;
    network.to_bytes()?;
    network.predict(Mat::ones(3, network.architecture().inputs()).as_ref())
}

/// A file with a valid checksum.
pub fn sealed(network: &str, mut tensors: Vec<(String, TensorView)>) -> Vec<u8> {
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(network.as_bytes());
    tensors.iter().for_each(|(_, tensor)| hasher.update(tensor.data()));
    let checksum = hasher.finalize();
    let header = format!(r#"{{"version":1,"checksum":{checksum},"network":{network}}}"#);
    let metadata = HashMap::from([("covalue".into(), header)]);
    safetensors::serialize(tensors, Some(metadata)).unwrap()
}

#[test]
fn files_that_were_cut_flipped_or_altered() {
    let good = crate::saving::every_stage().to_bytes().unwrap();
    hostile::files(&good, load_and_use);

    let (_, metadata) = SafeTensors::read_metadata(&good).unwrap();
    let header: Value = metadata.metadata().as_ref().unwrap()["covalue"].parse().unwrap();
    let tensors = SafeTensors::deserialize(&good).unwrap().tensors();
    let counts = ["/inputs", "/stages/0/outputs", "/stages/1/layers", "/stages/2/outputs"];
    hostile::calls(|spoil| {
        let mut network = header["network"].clone();
        for place in counts.into_iter().chain(["/stages/3/layers"]) {
            let count = network.pointer_mut(place).unwrap();
            *count = spoil.count(count.as_u64().unwrap() as usize).into();
        }
        network["stages"][3]["horizon"] = spoil.number(0.1).into();
        network["stages"][1]["shared"] = spoil.one_of(false, [true]).into();
        network["stages"][1]["activation"] = spoil.one_of(Some("relu"), [None, Some("?")]).into();
        let mut sorted = tensors.clone();
        sorted.sort_by(|a, b| a.0.cmp(&b.0));
        let numbers: Vec<Vec<u8>> = (sorted.iter())
            .map(|(name, tensor)| match name.ends_with("field") {
                true => tensor.data().to_vec(),
                false => [&spoil.number(1.0).to_le_bytes(), &tensor.data()[8..]].concat(),
            })
            .collect();
        let altered = sorted.iter().zip(&numbers).map(|((name, tensor), data)| {
            (name.clone(), TensorView::new(tensor.dtype(), tensor.shape().to_vec(), data).unwrap())
        });
        let missing = spoil.one_of(0, [1]);
        load_and_use(&sealed(&network.to_string(), altered.skip(missing).collect()))
    });
}
