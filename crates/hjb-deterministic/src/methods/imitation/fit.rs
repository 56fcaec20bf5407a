//! Fits a network to batches of examples, in single precision.

use std::ops::Range;

use core_linalg::progress::{self, Cancelled};
use core_linalg::random::Stream;

use crate::batch;
use crate::methods::neural::{Learner, Pass};

/// The examples in a step. With fewer, the optimiser's own products would take most of the time.
pub const BATCH: usize = 256;

/// The threshold of a pseudo-Huber loss, in outputs of order one. Where plans disagree on the
/// route, the fit then follows the majority instead of averaging them.
const OUTLIER: f32 = 0.05;

/// Half the length of a [flat](Output::flat).
pub const FLAT: f64 = 0.15;

/// The ranges in which an output's error does not change the control.
#[derive(Clone, Copy)]
pub struct Output {
    /// Beyond these it is clipped.
    pub low: f64,
    pub high: f64,
    /// The middle of an interval of outputs that all give one control, at a kink of the cost.
    pub flat: Option<f64>,
}

impl Output {
    pub const FREE: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY, flat: None };

    /// The output that stands for this level of the control.
    pub fn of(&self, level: f64) -> f64 {
        match self.flat {
            Some(flat) if (level - flat).abs() < 0.1 * FLAT => flat,
            Some(flat) => level + FLAT.copysign(level - flat),
            None => level,
        }
    }
}

/// A network that is being fitted.
pub struct Fit {
    pub learner: Learner,
    ranges: Vec<Output>,
    stream: Stream,
}

impl Fit {
    /// A random network with an output for each of `ranges`.
    pub fn new(inputs: usize, width: usize, ranges: Vec<Output>, mut stream: Stream) -> Self {
        Self { learner: Learner::new([inputs, width, ranges.len()], &mut stream), ranges, stream }
    }

    /// Takes this `part` of `steps` steps, each on the [`BATCH`] features and targets that `draw`
    /// writes. Sample `s` is paired with `s + BATCH / 2`, and the error in a pair's difference
    /// counts `contrast` times. That fits the slopes as well as the levels.
    pub fn train(
        &mut self,
        (part, steps): (Range<usize>, usize),
        peak_rate: f64,
        contrast: f32,
        mut draw: impl FnMut(&mut Stream, &mut [f64], &mut [f64]),
    ) -> Result<(), Cancelled> {
        let Self { learner, ranges, stream } = self;
        let [mut pass, mut pulls] = [(); 2].map(|()| Pass::new(&learner.network, BATCH));
        let mut features = vec![0.0; BATCH * learner.network.inputs];
        let (mut targets, mut errors) =
            (vec![0.0; BATCH * ranges.len()], vec![0.0; BATCH * ranges.len()]);
        let mut gradient = learner.no_gradient();
        for step in part {
            progress::report("fitting the law to plans", step, Some(steps))?;
            draw(stream, &mut features, &mut targets);
            let outputs = pass.run(&learner.network, &features);
            loss_gradient(outputs, &targets, ranges, contrast, &mut errors);
            gradient.iter_mut().for_each(|layer| layer.fill(0.0));
            pass.pull_back(&learner.network, &errors, &mut pulls, &mut gradient);
            learner.step(&gradient, peak_rate, [step, steps]);
        }
        Ok(())
    }
}

/// Writes the loss's gradient. If a target is on or beyond a bound, an output further out has no
/// error, because both are clipped to that bound.
fn loss_gradient(
    outputs: &[f32],
    targets: &[f64],
    ranges: &[Output],
    contrast: f32,
    errors: &mut [f32],
) {
    let lines = errors.chunks_exact_mut(BATCH).zip(outputs.chunks_exact(BATCH));
    for ((errors, outputs), (targets, &Output { low, high, flat })) in
        lines.zip(targets.chunks_exact(BATCH).zip(ranges))
    {
        for s in 0..BATCH {
            let (target, mut error) = (targets[s], outputs[s] - targets[s] as f32);
            if Some(target) == flat {
                let leeway = 0.6 * FLAT as f32;
                error -= error.clamp(-leeway, leeway);
            }
            let is_right = if error > 0.0 { target >= high } else { target <= low };
            errors[s] = if is_right || !error.is_finite() { 0.0 } else { error };
        }
    }
    // This map is its own transpose.
    let mix = |errors: &mut [f32], contrast: f32| {
        for line in errors.chunks_exact_mut(BATCH) {
            let (first, second) = line.split_at_mut(BATCH / 2);
            for (a, b) in first.iter_mut().zip(second) {
                let (mean, half) = (0.5 * (*a + *b), 0.5 * contrast * (*a - *b));
                (*a, *b) = (mean + half, mean - half);
            }
        }
    };
    mix(errors, contrast);
    let mut squares = [OUTLIER * OUTLIER; BATCH];
    errors.iter().enumerate().for_each(|(k, error)| squares[k % BATCH] += error * error);
    batch::scale(errors, &squares.map(|square| square.sqrt().recip()));
    mix(errors, contrast);
}
