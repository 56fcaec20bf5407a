//! Problems that must be refused, each with its cause.

use std::ops::ControlFlow;

use faer::{Mat, MatRef, mat};
use hjb_deterministic::riccati::Time::{Continuous, Discrete};
use hjb_deterministic::riccati::{Error, Regulator, Time, zero_order_hold};
use hjb_deterministic::{Fault, progress};

use crate::plants::*;

/// A Jordan block on the boundary: a chain of `order` integrators, or of oscillators.
fn marginal_block(time: Time, order: usize, oscillating: bool) -> Mat<f64> {
    let width = 1 + usize::from(oscillating);
    let a = Mat::from_fn(width * order, width * order, |i, j| match j as isize - i as isize {
        1 if oscillating && i % 2 == 0 => 0.7,
        -1 if oscillating && i % 2 == 1 => -0.7,
        offset => f64::from(offset == width as isize),
    });
    if time == Continuous { a } else { zero_order_hold(a.as_ref(), a.as_ref(), 1.0).unwrap().a }
}

/// A healthy plant of three states beside a marginal block.
fn with_block(time: Time, order: usize, seed: u64) -> Plant {
    let block = marginal_block(time, order, seed.is_multiple_of(2));
    let n = 3 + block.nrows();
    let mut plant = Plant::random(n, 2, seed);
    plant.a.get_mut(..3, 3..).fill(0.0);
    plant.a.get_mut(3.., ..3).fill(0.0);
    plant.a.get_mut(3.., 3..).copy_from(block);
    plant
}

#[test]
fn marginal_modes_are_found_in_any_coordinates() {
    for (time, seed) in TIMES.into_iter().flat_map(|time| (0..24).map(move |seed| (time, seed))) {
        let plant = with_block(time, 1 + seed as usize % 3, seed);
        let (n, mut ignored, mut unreachable) = (plant.a.nrows(), plant.clone(), plant);
        ignored.q.get_mut(3.., ..).fill(0.0);
        ignored.q.get_mut(.., 3..).fill(0.0);
        unreachable.b.get_mut(3.., ..).fill(0.0);
        for t in [identity(n), mixing(n, seed)] {
            let error = ignored.in_coordinates(&t).regulator(time).solve().unwrap_err();
            assert!(matches!(error, Error::BoundaryMode { .. }), "{time:?} {seed}: {error}");
            let error = unreachable.in_coordinates(&t).regulator(time).solve().unwrap_err();
            assert!(matches!(error, Error::NotStabilizable { .. }), "{time:?} {seed}: {error}");
        }
    }
}

#[test]
fn the_mode_is_reported_in_the_callers_terms() {
    let plant = Plant::scalar(3.0, 0.0, 1.0, 1.0);
    let slow = plant.regulator(Continuous).with_discount_rate(4.0).unwrap();
    let stepping = plant.regulator(Discrete).with_discount(0.25).unwrap();
    for error in [slow.solve().unwrap_err(), stepping.solve().unwrap_err()] {
        assert!(error.to_string().ends_with("no input reaches its mode at 3.0"), "{error}");
    }
    // A discount above twice the growth rate makes the cost finite.
    let heavy = plant.regulator(Continuous).with_discount_rate(8.0).unwrap();
    assert_close(&heavy.solve().unwrap().x, &mat![[0.5]], 1e-14);
}

#[test]
fn an_indefinite_cost_loses_its_solution_at_the_discriminant() {
    for (time, a, edge) in [(Continuous, -1.0, -1.0), (Discrete, 0.5, -0.25)] {
        let solve = |q| Plant::scalar(a, 1.0, q, 1.0).regulator(time).solve();
        assert!(solve(edge * (1.0 - 1e-9)).is_ok());
        assert!(matches!(solve(edge), Err(Error::BoundaryMode { .. })));
        assert!(matches!(solve(edge * (1.0 + 1e-9)), Err(Error::NoRealSolution { .. })));
    }
}

#[test]
fn bad_input_names_the_argument_and_the_place() {
    let Plant { a, b, q, r } = Plant::random(3, 2, 0);
    let message = |a: &Mat<f64>, b: &Mat<f64>, q: &Mat<f64>| {
        Regulator::continuous(a.as_ref(), b.as_ref(), q.as_ref(), r.as_ref())
            .unwrap_err()
            .to_string()
    };
    let (mut poisoned, mut skewed) = (a.clone(), q.clone());
    poisoned[(1, 2)] = f64::NAN;
    skewed[(2, 0)] += 1e-6;
    assert_eq!(message(&poisoned, &b, &q), "A holds NaN at [1, 2], but must be finite");
    assert_eq!(message(&a, &r, &q), "B is 2 x 2, but must be 3 x 2");
    assert_eq!(message(&Mat::new(), &b, &q), "A is empty");
    assert!(message(&a, &b, &skewed).starts_with("Q must be symmetric"));

    let huge = MatRef::from_repeated_ref(&0.0, 1 << 20, 1 << 20);
    let error = Regulator::continuous(huge, huge, huge, huge).unwrap_err();
    assert!(matches!(error.fault, Fault::TooLarge { .. }));
}

#[test]
fn singular_weights_and_descriptors_are_input_errors() {
    let singular = mat![[0.1, 0.3], [0.3, 0.9]];
    let plant = Plant::random(2, 2, 0);
    let cheap = Plant { r: singular.clone(), ..plant.clone() };
    let idle = Plant { b: &plant.b * &singular, ..cheap.clone() };
    let failures = [
        (cheap.regulator(Continuous), "R"),
        (idle.regulator(Discrete), "R + BᵀXB"),
        (plant.regulator(Discrete).with_descriptor(singular.as_ref()).unwrap(), "E"),
    ];
    for (regulator, name) in failures {
        assert_eq!(
            regulator.solve().unwrap_err().to_string(),
            Fault::Singular.of(name).to_string()
        );
    }
}

#[test]
fn an_observer_cancels() {
    let plant = Plant::random(5, 2, 0);
    let outcome =
        progress::observe(|_| ControlFlow::Break(()), || plant.regulator(Discrete).solve());
    assert!(matches!(outcome, Err(Error::Cancelled(_))));
}
