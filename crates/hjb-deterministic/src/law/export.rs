//! A law as a C99 function.

use super::network::Network;
use super::policy::{Linear, Policy};
use super::profile::TERMS;
use crate::c_source::{as_comment, check_name, fill, in_single_precision, list, source};
use crate::{Error, Names};

/// The type of the numbers in exported C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// `double`, which gives the law's own controls, to rounding.
    #[default]
    Double,
    /// `float`, for processors that have nothing wider.
    Float,
}

pub fn to_c(
    policy: &Policy,
    names: &Names,
    name: &str,
    precision: Precision,
) -> Result<String, Error> {
    check_name(name)?;
    let (first, second) = (format!("{name}_measure"), format!("{name}_act"));
    let (mut arguments, mut body, count) = (String::new(), Vec::new(), policy.parameters());
    let mut inputs = ["0", "0"];
    if count > 0 {
        arguments += "const double *parameters, ";
        body.push(format!(
            "for (int i = 0; i < {count}; i++)\n        if (!isfinite(parameters[i])) return 1;"
        ));
        inputs[1] = "parameters";
    }
    if let Some(last) = policy.last_time() {
        arguments += "double time, ";
        body.push(format!("if (!(time >= 0.0 && time <= {last:e})) return 1;"));
        inputs[0] = "time";
    }
    let in_two_steps = format!(
        "double measured[{}];\n    {first}(state, measured);\n    {second}(state, measured, control);",
        policy.states()
    );
    let in_one_step = format!(
        "const double now = {};\n    {second}(state, &now, {}, control);",
        inputs[0], inputs[1]
    );
    let (parts, call) = match policy {
        Policy::Linear(network, linear) => {
            (vec![offset(network, &first), linear_law(linear, &second)], in_two_steps)
        }
        Policy::Network(network, minimizer) => {
            (vec![gradient(network, &first), minimizer.to_c(&second)?], in_two_steps)
        }
        Policy::Rollout(rollout) => (
            vec![gradient(&rollout.network, &first), rollout.to_c(&second, &first)?],
            format!("{second}(state, control);"),
        ),
        Policy::Grid(grid, minimizer) => {
            (vec![grid.to_c(&first)?, minimizer.to_c(&second)?], in_two_steps)
        }
        Policy::Table(table) => (vec![table.to_c(&second)?], in_one_step),
        Policy::Formulas(law) => (vec![law.control.to_c(&second)?], in_one_step),
        Policy::Learned(learned) => (vec![learned.to_c(&second)?], in_one_step),
    };
    body.push(call);
    let fields = [
        ("NAME", name.into()),
        ("STATES", policy.states().to_string()),
        ("PARAMETERS", count.to_string()),
        ("CONTROLS", policy.controls().to_string()),
        ("PARTS", source(&parts)),
        ("ARGUMENTS", arguments),
        ("BODY", body.join("\n    ")),
    ];
    let text = fill(include_str!("c/law.c"), &fields);
    Ok(legend(names)
        + &if precision == Precision::Float { in_single_precision(&text) } else { text })
}

/// A comment for each named entry of the arguments.
fn legend(Names { states, controls, parameters }: &Names) -> String {
    let mut lines = String::new();
    for (array, names) in [("state", states), ("parameters", parameters), ("control", controls)] {
        for (i, name) in names.iter().enumerate() {
            lines += &as_comment(&format!("{array}[{i}]: {name}"));
        }
    }
    lines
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
