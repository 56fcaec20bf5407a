//! One step of steepest descent on the Hamiltonian, with a line search (6.10 to 6.12).
//!
//! Equation 6.11 asks for the exact minimum along the line, so this bisects on the slope for a whole
//! batch at once. A search for sufficient decrease, as L-BFGS uses, would be a different method.

use faer::{Mat, MatRef};

use crate::{Error, Problem, batch};

/// The search tries lengths from 2⁻⁶⁴ to 2⁶⁴.
const OCTAVES: i32 = 64;
/// The bisections that then bring a bracket down to rounding.
const BISECTIONS: i32 = 50;

/// The control at the first minimum along each row's projected path of descent.
pub(super) fn take(
    problem: &Problem,
    states: MatRef<f64>,
    controls: MatRef<f64>,
    costates: MatRef<f64>,
) -> Result<Mat<f64>, Error> {
    let [x, start, costate] = [states, controls, costates].map(batch::from_rows);
    let (count, (low, high)) = (states.nrows(), problem.control_bounds());
    let (mut evaluator, mut gradient) = (problem.evaluator(), vec![0.0; x.len() + start.len()]);
    evaluator.hamiltonian_gradient(&x, &start, &costate, 1.0, &mut gradient);
    let slope = gradient[x.len()..].to_vec();
    let free = |k: usize, length: f64| start[k] - length * slope[k];
    let moved = |k: usize, length: f64| free(k, length).clamp(low[k / count], high[k / count]);

    // Each row doubles its length until the Hamiltonian stops falling, and then bisects.
    let mut brackets = vec![(0.0, f64::INFINITY); count];
    let next = |(short, long): (f64, f64)| match long {
        f64::INFINITY => 2f64.powi(-OCTAVES).max(2.0 * short),
        _ => 0.5 * (short + long),
    };
    for _ in 0..2 * OCTAVES + BISECTIONS {
        let a: Vec<f64> = (0..start.len()).map(|k| moved(k, next(brackets[k % count]))).collect();
        evaluator.hamiltonian_gradient(&x, &a, &costate, 1.0, &mut gradient);
        for (s, bracket) in brackets.iter_mut().enumerate() {
            let length = next(*bracket);
            let moving = (s..a.len()).step_by(count).filter(|&k| a[k] == free(k, length));
            let falls = moving.map(|k| slope[k] * gradient[x.len() + k]).sum::<f64>() > 0.0;
            *(if falls { &mut bracket.0 } else { &mut bracket.1 }) = length;
        }
    }
    if let Some(s) = brackets.iter().position(|bracket| bracket.1 == f64::INFINITY) {
        return Err(Error::NoMinimum { state: batch::sample(&x, count, s).collect() });
    }
    Ok(Mat::from_fn(count, controls.ncols(), |s, j| moved(j * count + s, brackets[s].0)))
}
