//! A law as a C99 function.

use super::network::Network;
use super::policy::{Linear, Policy};
use super::profile::TERMS;
use crate::Error;
use crate::c_source::{check_name, fill, list, source};

pub fn to_c(policy: &Policy, name: &str) -> Result<String, Error> {
    check_name(name)?;
    let (first, second) = (format!("{name}_measure"), format!("{name}_act"));
    let parts = match policy {
        Policy::Linear(network, linear) => [offset(network, &first), linear_law(linear, &second)],
        Policy::Network(network, minimizer) => {
            [gradient(network, &first), minimizer.to_c(&second)?]
        }
        Policy::Grid(grid, minimizer) => [grid.to_c(&first)?, minimizer.to_c(&second)?],
    };
    let fields = [
        ("NAME", name.into()),
        ("STATES", policy.states().to_string()),
        ("CONTROLS", policy.controls().to_string()),
        ("PARTS", source(&parts)),
    ];
    Ok(fill(include_str!("c/law.c"), &fields))
}

fn offset(network: &Network, name: &str) -> String {
    let periods: Vec<f64> =
        network.origin.periods.iter().map(|period| period.unwrap_or(0.0)).collect();
    let fields = [
        ("NAME", name.into()),
        ("STATES", network.states().to_string()),
        ("ORIGIN", list(&network.origin.state)),
        ("PERIODS", list(&periods)),
    ];
    fill(include_str!("c/offset.c"), &fields)
}

fn gradient(network: &Network, name: &str) -> String {
    let coefficients: Vec<f64> = network.profiles.iter().flat_map(|profile| profile.0).collect();
    let fields = [
        ("NAME", name.into()),
        ("STATES", network.states().to_string()),
        ("RIDGES", network.profiles.len().to_string()),
        ("TERMS", TERMS.to_string()),
        ("COSTATE", list(&network.costate)),
        ("CURVATURE", list(&network.curvature)),
        ("DIRECTIONS", list(&network.directions)),
        ("COEFFICIENTS", list(&coefficients)),
    ];
    offset(network, &format!("{name}_offset")) + "\n" + &fill(include_str!("c/network.c"), &fields)
}

fn linear_law(linear: &Linear, name: &str) -> String {
    let fields = [
        ("NAME", name.into()),
        ("STATES", (linear.gain.len() / linear.control.len()).to_string()),
        ("CONTROLS", linear.control.len().to_string()),
        ("CONTROL", list(&linear.control)),
        ("GAIN", list(&linear.gain)),
        ("LOW", list(&linear.low)),
        ("HIGH", list(&linear.high)),
    ];
    fill(include_str!("c/linear.c"), &fields)
}
