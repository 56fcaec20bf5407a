//! Points at which to try a problem's functions.

use core_linalg::random::Stream;

use crate::batch;
use crate::problem::Problem;

/// A batch of random controls of the usual size.
pub fn usual_controls(problem: &Problem, count: usize, stream: &mut Stream) -> Vec<f64> {
    let (ranges, mut controls) = (problem.control_ranges(), Vec::new());
    for (j, &reference) in ranges.reference.iter().enumerate() {
        // Not on a bound, where a cost such as `-ln a` is infinite.
        let below = ranges.scales[j].min(0.9 * (reference - ranges.low[j]));
        let above = ranges.scales[j].min(0.9 * (ranges.high[j] - reference));
        controls.extend((0..count).map(|_| reference + stream.between(-below, above)));
    }
    controls
}

/// The centre of the parameters' range.
pub fn usual_parameters(problem: &Problem) -> Vec<f64> {
    problem.parameter_region().map(|region| region.center()).unwrap_or_default()
}

/// Half the range of the finite `values`, or one if they do not vary.
pub fn spread(values: &[f64]) -> f64 {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let range = finite().fold(f64::MIN, f64::max) - finite().fold(f64::MAX, f64::min);
    if range > 0.0 { 0.5 * range } else { 1.0 }
}

/// The spread of the running cost over the region.
pub fn cost_spread(problem: &Problem) -> f64 {
    const COUNT: usize = 64;
    let x = problem.region().sample(COUNT, 0);
    let (controls, mut rates) =
        (batch::repeat(problem.reference_control(), COUNT), vec![0.0; x.len() + COUNT]);
    problem.evaluator().evaluate(&x, &controls, &mut rates);
    spread(&rates[x.len()..])
}
