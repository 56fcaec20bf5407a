//! The limit of many layers.

use anyhow::Result;
use deep_control::{Activation, Architecture, Flow, Network, Scheme, Stage};

use super::{graph, misses};
use crate::reproduce::{Claim, Finding, Plot};

pub const CLAIM: Claim = Claim {
    section: "3.3",
    claim: "A ResNet tends to its differential equation at the order of its scheme",
    paper: "Equation 3.8 is offered as the continuous form of the plain network 3.5. The slides take it (their equation 5) as the limit of the ResNet (4), with steps k = 1 to L - 1.",
    correction: Some("Only the residual network has this limit, and its steps are k = 0 to L - 1."),
    experiment,
};

const WEIGHT: f64 = -1.2;
const BIAS: f64 = 0.3;

fn experiment() -> Result<Finding> {
    let solution = graph(41, -2.0, 2.0, |z| {
        ((WEIGHT.exp() * (WEIGHT * z + BIAS).sinh()).asinh() - BIAS) / WEIGHT
    });
    let error = |stages: Vec<Stage>, layers: usize| -> Result<f64> {
        let network = Network::new(&Architecture::new(1, stages)?, [WEIGHT, BIAS].repeat(layers))?;
        Ok(misses(&network, &solution)?.norm_max())
    };
    let resnet = |scheme, layers, horizon| {
        error(
            vec![Stage::Flow(Flow { scheme, horizon, ..Flow::resnet(Activation::Tanh, layers) })],
            layers,
        )
    };
    let mut finding = Finding::new(
        "Networks whose layers all have the weight -1.2 and the bias 0.3, against the closed form of z' = tanh(az + b) at time one, from 41 starts.",
    );
    let mut plot =
        Plot::new("Distance from the equation", "layers", "largest error").log_x().log_y();
    let depths = [2, 4, 8, 16, 32, 64, 128];
    let curve = |error: &dyn Fn(usize) -> Result<f64>| -> Result<Vec<_>> {
        depths.iter().map(|&layers| Ok((layers as f64, error(layers)?))).collect()
    };
    for scheme in Scheme::ALL {
        let points = curve(&|layers| resnet(scheme, layers, 1.0))?;
        let (order, expected) = ((points[5].1 / points[6].1).log2(), scheme.order() as f64);
        finding = finding.between(
            format!("order of {}", scheme.name()),
            order,
            expected - 0.1,
            expected + 0.1,
        );
        plot = plot.line(scheme.name(), points);
    }
    let plain = curve(&|layers| {
        error(vec![Stage::Dense { outputs: 1, activation: Activation::Tanh }; layers], layers)
    })?;
    let short = resnet(Scheme::Rk4, 127, 127.0 / 128.0)? / resnet(Scheme::Rk4, 128, 1.0)?;
    Ok(finding
        .at_least("error of the plain network with 128 layers", plain[6].1, 0.1)
        .at_least("error of rk4 without its first step, over that with it", short, 1e6)
        .plot(plot.dashed("plain network", plain)))
}
