//! Blocks are evaluated through raw pointers, which no file and no slice may lead astray.

use std::panic::{AssertUnwindSafe, catch_unwind};

use core_linalg::trace::{Function, Workspace};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::assert_close;
use crate::recipes::config;

const INPUTS: usize = 5;

/// A graph as no trace would record it: with repeated, dead and unfolded nodes. Each of `steps` is
/// an operation and its operands. Returns the nodes, and their values at `x`.
fn graph(steps: &[(u8, [usize; 3])], x: &[f64]) -> (Vec<Value>, Vec<f64>) {
    let mut nodes: Vec<Value> = (0..INPUTS).map(|id| json!({ "Input": id })).collect();
    let mut v = x.to_vec();
    for (operation, operands) in steps {
        let [a, b, c] = operands.map(|id| id % v.len());
        let (node, value) = match operation {
            0 => (json!({ "Constant": 0.25f64.to_bits() }), 0.25),
            1 => (json!({ "Scale": [(-0.5f64).to_bits(), a] }), -0.5 * v[a]),
            2 => (json!({ "Add": [a, b] }), v[a] + v[b]),
            3 => (json!({ "Mul": [a, b] }), v[a] * v[b]),
            // Few angles, so that sines and cosines are paired and repeated.
            4 => (json!({ "Unary": ["Sin", a % 7] }), v[a % 7].sin()),
            5 => (json!({ "Unary": ["Cos", a % 7] }), v[a % 7].cos()),
            6 => (json!({ "Binary": ["Max", a, b] }), v[a].max(v[b])),
            _ => (
                json!({ "Select": [a % INPUTS, b, c] }),
                v[if v[a % INPUTS] != 0.0 { b } else { c }],
            ),
        };
        nodes.push(node);
        v.push(value);
    }
    (nodes, v)
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_loaded_graph_is_evaluated_as_written(
        steps in prop::collection::vec((0..8u8, [0..1000usize, 0..1000, 0..1000]), 0..200),
        outputs in prop::collection::vec(0..1000usize, 0..100),
        count in prop_oneof![0..70usize, Just(64), Just(288)],
    ) {
        let point = |s: usize| (0..INPUTS).map(|i| ((s * (i + 1)) % 7) as f64 / 7.0).collect::<Vec<_>>();
        let cycle: Vec<_> = (0..7).map(|s| graph(&steps, &point(s))).collect();
        let outputs: Vec<usize> = outputs.iter().map(|id| id % cycle[0].0.len()).collect();
        let saved = json!({ "arguments": [INPUTS], "nodes": cycle[0].0, "outputs": outputs });
        let f: Function = serde_json::from_value(saved).unwrap();

        let values = |ids: &[usize], by_rows: bool| -> Vec<f64> {
            let place = |k| if by_rows { (k / ids.len(), k % ids.len()) } else { (k % count, k / count) };
            (0..count * ids.len()).map(place).map(|(s, i)| cycle[s % 7].1[ids[i]]).collect()
        };
        for by_rows in [false, true] {
            let run = if by_rows { Function::eval_rows } else { Function::eval_block };
            let (x, expected) = (values(&[0, 1, 2, 3, 4], by_rows), values(&outputs, by_rows));
            // The result is unaligned, and has guards on both sides.
            let mut out = vec![9.0; expected.len() + 66];
            run(&f, &mut Workspace::default(), count, &[&x], &mut out[33..][..expected.len()]);
            assert_close(&out, &[&[9.0; 33], &expected[..], &[9.0; 33]].concat(), 1e-9);
        }
    }
}

#[test]
fn slices_of_the_wrong_length_panic_before_anything_is_written() {
    let f = Function::trace([2], |[x]| [x[0] * x[1], x[1]]).unwrap();
    // Twice the last count wraps around to 64.
    let cases =
        [(32, 63, 64), (32, 65, 64), (32, 64, 63), (33, 64, 64), (usize::MAX / 2 + 33, 64, 64)];
    for (count, given, room) in cases {
        for run in [Function::eval_block, Function::eval_rows] {
            let (x, mut out) = (vec![1.0; given], vec![9.0; room]);
            let call = || run(&f, &mut Workspace::default(), count, &[&x], &mut out);
            assert!(catch_unwind(AssertUnwindSafe(call)).is_err());
            assert!(out.iter().all(|&entry| entry == 9.0));
        }
    }
}
