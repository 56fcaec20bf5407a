use sgd_meanfield::save::Format;
use sgd_meanfield::{ControlledSgd, Stream};

/// Runs on independent parabolas of these curvatures, with noise in proportion, from 1 + `shift`.
/// Returns the mean squared distance to the minimiser.
fn error(optimizer: &mut ControlledSgd, curvatures: &[f64], shift: f64, steps: usize) -> f64 {
    let (mut x, mut stream) = (vec![1.0 + shift; curvatures.len()], Stream::new(0, 0));
    for _ in 0..steps {
        let slope = |(x, a): (&f64, &f64)| a * (x - shift + stream.normal());
        let gradient: Vec<f64> = x.iter().zip(curvatures).map(slope).collect();
        optimizer.step(&mut x, &gradient).unwrap();
    }
    x.iter().map(|x| (x - shift).powi(2)).sum::<f64>() / x.len() as f64
}

#[test]
fn it_nears_the_best_schedule_from_any_rate_at_any_curvature() {
    let curvatures: Vec<f64> = (0..99).map(|i| [0.1, 1.0, 10.0][i % 3]).collect();
    for (rate, shift) in [(1e-5, 0.0), (1e-2, 0.0), (1.0, 0.0), (1e-2, 1e8)] {
        let found = error(&mut ControlledSgd::new(rate, 1.0).unwrap(), &curvatures, shift, 3000);
        // No method can do better than one over the number of steps.
        assert!(found < 3.0 / 3000.0, "{found} from rate {rate}");
    }
}

#[test]
fn it_stays_stable_under_a_ceiling_that_is_far_too_high() {
    let mut optimizer = ControlledSgd::new(1e-3, 1.0).unwrap();
    let found = error(&mut optimizer, &[100.0; 50], 0.0, 3000);
    assert!(found < 3.0 / 3000.0, "{found}");
    assert!(optimizer.rates().iter().all(|&rate| (0.0..=1.0).contains(&rate)));
}

#[test]
fn it_recovers_from_a_start_that_is_far_too_fast_or_far_away() {
    // At this curvature the first step overshoots a hundred million times.
    let found = error(&mut ControlledSgd::new(1.0, 1.0).unwrap(), &[1e8; 50], 0.0, 3000);
    assert!(found < 5.0 / 3000.0, "{found}");

    let (mut optimizer, mut stream) = (ControlledSgd::new(1e-3, 1.0).unwrap(), Stream::new(0, 0));
    let mut x = [1e6; 50];
    for _ in 0..3000 {
        let gradient = x.map(|x| x * stream.normal().powi(2) + stream.normal());
        optimizer.step(&mut x, &gradient).unwrap();
    }
    let found = x.iter().map(|x| x * x).sum::<f64>() / 50.0;
    assert!(found < 5.0 / 3000.0, "{found}");
}

#[test]
fn it_converges_without_noise_and_leaves_idle_coordinates_alone() {
    let (mut optimizer, mut x) = (ControlledSgd::new(1e-3, 1.0).unwrap(), [1.0, 5.0]);
    for _ in 0..1000 {
        let gradient = [3.0 * x[0], 0.0];
        optimizer.step(&mut x, &gradient).unwrap();
    }
    assert!(x[0].abs() < 1e-8 && x[1] == 5.0, "{x:?}");
}

#[test]
fn bad_input_changes_nothing_and_a_saved_optimiser_resumes() {
    let mut optimizer = ControlledSgd::new(0.1, 1.0).unwrap();
    error(&mut optimizer, &[1.0; 3], 0.0, 20);
    let format = Format { kind: "optimiser", version: 1 };
    let mut copy: ControlledSgd = format.from_bytes(&format.to_bytes(&optimizer).unwrap()).unwrap();

    let mut x = [1.0; 3];
    let message = optimizer.step(&mut x, &[0.0, f64::NAN, 0.0]).unwrap_err().to_string();
    assert!(message.contains("gradient[1]") && x == [1.0; 3]);
    assert!(optimizer.step(&mut [1.0; 4], &[1.0; 4]).is_err());
    assert_eq!(error(&mut optimizer, &[1.0; 3], 0.0, 20), error(&mut copy, &[1.0; 3], 0.0, 20));
}
