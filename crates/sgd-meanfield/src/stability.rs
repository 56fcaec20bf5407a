//! Tells the growth that Euler's scheme causes from growth that an SDE has.
//!
//! A step multiplies a mode of the drift by 1 + z, where z is its eigenvalue times the step, and the
//! SDE would multiply it by exp z. If a run has exploded, its fastest mode is all that is left at its
//! end, and z can be read off three noiseless steps from there.

use core_linalg::simd::{axpy, dot};
use faer::c64;

/// Fewer steps are taken as they are asked for.
const FEWEST_STEPS: usize = 8;

/// A run is refused if the scheme has inflated it by this factor.
const INFLATION: f64 = 100.0;

/// The most steps for which a mode is followed.
const PATIENCE: f64 = 5000.0;

/// If a run of `steps` that ended at `x` was inflated, the steps that it should have had.
///
/// `noiseless` steps from a point, with the coefficients of so many steps before the run's last.
pub(crate) fn steps_needed(
    mut x: Vec<f64>,
    steps: usize,
    noiseless: impl Fn(&[f64], usize) -> Vec<f64>,
) -> Option<f64> {
    let z = (steps >= FEWEST_STEPS).then(|| fastest_mode(&mut x, &|x| noiseless(x, 0)))??;
    let growth = (z + 1.0).norm().ln();
    let span = INFLATION.ln() / growth;
    if !(growth > 2.0 * z.re.max(0.0) && span <= PATIENCE.min(steps as f64)) {
        return None;
    }
    // A nonlinear drift may look so for a moment, and then settle. One that varies in time, as a
    // bridge's does, may have been stiff for too few steps to do harm.
    for back in [span as usize / 2, (span as usize).min(steps - 1)] {
        let step = |x: &[f64]| noiseless(x, back);
        (0..span as usize / 2).for_each(|_| x = step(&x));
        fastest_mode(&mut x, &step).filter(|later| (later - z).norm() < 0.01 * z.norm())?;
    }
    Some(steps as f64 * z.norm_sqr() / (-2.0 * z.re).max(1.0 / steps as f64))
}

/// Takes three steps, and fits each move as a combination of the two before.
fn fastest_mode(x: &mut Vec<f64>, step: &impl Fn(&[f64]) -> Vec<f64>) -> Option<c64> {
    let mut unit = None;
    let [first, mut second, third] = [(); 3].map(|()| {
        let before = std::mem::replace(x, step(x));
        let moves = || x.iter().zip(&before).map(|(after, before)| after - before);
        let unit = *unit.get_or_insert_with(|| moves().fold(0.0, |most, v| v.abs().max(most)));
        moves().map(|v| v / unit).collect::<Vec<f64>>()
    });
    let [along, then] = [&second, &third].map(|v| dot(v, &first) / dot(&first, &first));
    axpy(&mut second, -along, &first);
    let factor = match dot(&second, &second) {
        across if across < 1e-16 * along * along => along.into(),
        across => {
            let sum = dot(&third, &second) / across;
            let gap = c64::from(sum * sum + 4.0 * (then - sum * along)).sqrt();
            (gap * sum.signum() + sum) / 2.0
        }
    };
    factor.is_finite().then(|| factor - 1.0)
}
