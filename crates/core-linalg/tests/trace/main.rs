//! Traced expressions and random streams.

mod c;
mod derivatives;
mod evaluation;
mod random;
mod recipes;
mod soundness;
mod structure;
mod tables;

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (i, (&a, &b)) in found.iter().zip(expected).enumerate() {
        let same = a == b || (a.is_nan() && b.is_nan());
        let close = b.is_finite() && (a - b).abs() <= tolerance * (1.0 + b.abs());
        assert!(same || close, "entry {i} is {a}, not {b}");
    }
}
