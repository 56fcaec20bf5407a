//! A learned law in C.

use super::Learned;
use super::lookahead::{PATIENCE, Sizes, TOLERANCE};
use super::perceptron::HIDDEN;
use crate::Error;
use crate::c_source::fill;

impl Learned {
    /// C for `static void name(state, time, parameters, control)`, all of which are pointers.
    pub fn to_c(&self, name: &str) -> Result<String, Error> {
        let (network, lookahead) = (&self.network, &self.lookahead);
        let Sizes { states, controls, features, frame, context } = lookahead.sizes(network);
        let functions =
            lookahead.functions().map(|(part, each)| each.to_c(&format!("{name}_{part}")));
        let line =
            |weights: &[f32]| weights.iter().map(|w| format!("{w:e}f, ")).collect::<String>();
        let weights: Vec<_> = network.weights.chunks(6).map(line).collect();
        let layers = (0..=HIDDEN).map(|index| network.layer(index)).map(|layer| {
            let (reads, writes, first) = (layer.reads, layer.writes, layer.weights.start);
            format!("{{{}, {}, {}, {}, {first}}}", reads.start, reads.end, writes.start, writes.end)
        });
        let numbers = [
            ("STATES", states),
            ("CONTROLS", controls),
            ("FEATURES", features),
            ("FRAME", frame),
            ("CONTEXT", context),
            ("DEPTH", lookahead.depth),
            ("HIDDEN", HIDDEN),
            ("UNITS", network.units()),
            ("INPUTS", network.input_units().start),
            ("PATIENCE", PATIENCE[0]),
            ("LATER_PATIENCE", PATIENCE[1]),
        ];
        let mut fields = vec![
            ("NAME", name.to_string()),
            ("TOLERANCE", format!("{TOLERANCE:e}")),
            ("FUNCTIONS", functions.collect::<Result<Vec<_>, _>>()?.join("\n")),
            ("WEIGHTS", weights.join("\n    ")),
            ("LAYERS", layers.collect::<Vec<_>>().join(", ")),
        ];
        fields.extend(numbers.map(|(field, number)| (field, number.to_string())));
        let (keeper, correction) = match lookahead.keeper {
            Some(_) => (
                include_str!("../c/keeper.c"),
                "$NAME$_correct(path, outputs, anchor, slopes, worst, last, nudges);",
            ),
            None => ("", "(void)last;"),
        };
        fields
            .extend([("KEEPER", fill(keeper, &fields)), ("CORRECTION", fill(correction, &fields))]);
        Ok(fill(include_str!("../c/learned.c"), &fields))
    }
}
