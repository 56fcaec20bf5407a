use std::convert::Infallible;

use core_linalg::krylov::{Goal, solve};

const GOAL: Goal = Goal { reduction: 1e-12, max_iterations: 300 };

/// Convection and diffusion on a line, with columns of very different sizes.
fn apply(x: &[f64], image: &mut [f64]) -> Result<(), Infallible> {
    let at = |i: usize| x.get(i).map_or(0.0, |x| x * size(i));
    for (i, image) in image.iter_mut().enumerate() {
        *image = 2.1 * at(i) - 1.3 * at(i.wrapping_sub(1)) - 0.7 * at(i + 1);
    }
    Ok(())
}

fn size(i: usize) -> f64 {
    10f64.powi((i % 7) as i32)
}

#[test]
fn a_preconditioned_system_is_solved_in_any_units() {
    for unit in [1e-200, 1.0, 1e200] {
        let truth: Vec<f64> = (0..60).map(|i| unit * (2.0 + (i as f64).sin()) / size(i)).collect();
        let mut rhs = vec![0.0; 60];
        let Ok(()) = apply(&truth, &mut rhs);
        let unscale = |x: &mut [f64]| x.iter_mut().enumerate().for_each(|(i, x)| *x /= size(i));
        let Ok(found) = solve(apply, unscale, &rhs, GOAL);
        assert!(found.reduction <= GOAL.reduction && found.iterations < 100, "{found:?}");
        assert!(found.x.iter().zip(&truth).all(|(x, truth)| (x / truth - 1.0).abs() < 1e-9));
    }
}

#[test]
fn a_breakdown_keeps_the_best_iterate() {
    let rotate = |x: &[f64], image: &mut [f64]| {
        image.copy_from_slice(&[-x[1], x[0]]);
        Ok::<_, Infallible>(())
    };
    let Ok(found) = solve(rotate, |_| {}, &[1.0, 0.0], GOAL);
    assert_eq!((found.x, found.reduction), (vec![0.0; 2], 1.0));
    let Ok(found) = solve(rotate, |_| {}, &[0.0, 0.0], GOAL);
    assert_eq!((found.reduction, found.iterations), (0.0, 0));
}

#[test]
fn a_failure_of_the_operator_is_passed_on() {
    assert_eq!(solve(|_, _| Err("stop"), |_| {}, &[1.0], GOAL).unwrap_err(), "stop");
}
