//! Preconditioners: estimates of the inverse Hessian, for parameters that have units.

use core_linalg::dense::{self, Cholesky};
use core_linalg::random::Stream;
use core_linalg::simd::dot;
use faer::{Mat, MatMut};

use crate::engine::{self, Evaluator};
use crate::{Error, Loss, Problem};

/// The most parameters for which the Gauss-Newton matrix is estimated.
const FEW: usize = 64;

/// Keeps steps short along the directions that the data do not determine.
const DAMPING: f64 = 1e-11;

/// The first step changes each parameter by at most this share of its size.
const FIRST_STEP: f64 = 0.1;

/// The probes beyond two for each parameter, which keep a small estimate well conditioned.
const SPARE_PROBES: usize = 6;

/// To save work, a probe takes only one of up to `MOST_PARTS` parts of at least `PART` samples.
const PART: usize = 400;
const MOST_PARTS: usize = 4;

/// `D C⁻¹ D`, where `D` is diagonal and `C` has a diagonal of ones.
pub(super) struct Metric {
    scales: Vec<f64>,
    correlations: Option<Cholesky>,
}

impl Metric {
    /// The diagonal metric that measures each parameter by its expected size.
    pub fn of_sizes(sizes: &[f64], gradient: &[f64]) -> Self {
        let length = sizes.iter().zip(gradient).fold(0.0, |sum, (size, g)| (size * g).hypot(sum));
        let scales = sizes.iter().map(|size| size * (FIRST_STEP / length).sqrt()).collect();
        Self { scales, correlations: None }
    }

    /// Whether [`Self::of_outputs`] applies to the objective, and is cheap.
    pub fn is_measurable(evaluator: &Evaluator) -> bool {
        let objective = &evaluator.problem.objective;
        let running = objective.state_cost > 0.0 || objective.running_cost.is_some();
        objective.loss == Loss::Squared && !running && evaluator.network().parameters().len() <= FEW
    }

    /// The Gauss-Newton metric of least squares at `parameters`, and the gradients that it took.
    ///
    /// A gradient for random misfits `z` is a multiple of `Jᵀ z`, where `J` is the Jacobian of the
    /// outputs. So the covariance of several such probes estimates `Jᵀ J`. Unlike finite differences,
    /// this needs no knowledge of the parameters' sizes.
    pub fn of_outputs(
        evaluator: &Evaluator,
        parameters: &[f64],
    ) -> Result<Option<(Self, usize)>, Error> {
        let (problem, len) = (evaluator.problem, parameters.len());
        let network = evaluator.network().with_parameters(parameters.to_vec())?;
        let outputs = engine::predict(&network, problem.input_rows())?;
        let roots: Vec<f64> = problem.output_weights.iter().map(|weight| weight.sqrt()).collect();
        let sizes = outputs.col_iter().zip(&roots).map(|(column, root)| root * column.norm_max());
        let size = Some(sizes.fold(0.0, f64::max)).filter(|&size| size > 0.0).unwrap_or(1.0);
        let (probes, mut stream) = (2 * len + SPARE_PROBES, Stream::new(0, 0));
        let mut order: Vec<usize> = (0..problem.samples()).collect();
        stream.shuffle(&mut order);
        let count = order.len().div_ceil((order.len() / PART).clamp(1, MOST_PARTS));
        let unit = ((count * problem.outputs) as f64 / (2 * probes) as f64).sqrt() / size;
        let (mut gradients, mut samples) = (Mat::zeros(len, probes), order.iter().cycle());
        for probe in 0..probes {
            let (mut x, mut y) = (Vec::new(), Vec::new());
            for &sample in samples.by_ref().take(count) {
                let spread = size * (problem.weight(sample) / problem.mean_weight).sqrt();
                x.extend(problem.input(sample));
                let row = outputs.row(sample).iter().zip(&roots);
                y.extend(row.map(|(output, root)| output + spread / root * stream.normal()));
            }
            let noisy = Problem::of_rows(x.into(), problem.inputs, y.into(), problem.outputs);
            let noisy = Problem { output_weights: problem.output_weights.clone(), ..noisy };
            let gradient = Some(gradients.col_as_slice_mut(probe));
            Evaluator::new(&noisy, &network)?.at(parameters, noisy.all(), gradient)?;
        }
        let passes = (probes * count).div_ceil(order.len());
        let mut stiffness = vec![0.0; len];
        for layer in evaluator.layers() {
            let curvature = 2.0 * evaluator.penalty.curvature(layer);
            stiffness[layer.parameters.clone()].iter_mut().for_each(|entry| *entry += curvature);
        }
        let lengths =
            (0..len).map(|i| (unit * gradients.row(i).norm_l2()).hypot(stiffness[i].sqrt()));
        // A parameter that changes nothing stays where it is.
        let scales: Vec<f64> =
            lengths.map(|length| if length.is_normal() { length.recip() } else { 0.0 }).collect();
        let rows = Mat::from_fn(len, probes, |i, probe| scales[i] * (unit * gradients[(i, probe)]));
        let mut correlations = dense::product(rows.as_ref(), rows.transpose());
        correlations.diagonal_mut().fill(1.0 + DAMPING);
        let factor = Cholesky::new(correlations).ok();
        Ok(factor.map(|factor| (Self { scales, correlations: Some(factor) }, passes)))
    }

    /// About how much lower the minimum lies than a point with this `gradient`.
    pub fn predicted_gain(&self, gradient: &[f64]) -> f64 {
        let mut step = gradient.to_vec();
        self.apply(&mut step);
        dot(&step, gradient) / 2.0
    }

    /// Multiplies `vector` by the estimate of the inverse Hessian.
    pub fn apply(&self, vector: &mut [f64]) {
        let scale = |vector: &mut [f64]| {
            vector.iter_mut().zip(&self.scales).for_each(|(entry, scale)| *entry *= scale);
        };
        scale(vector);
        if let Some(correlations) = &self.correlations {
            let len = vector.len();
            correlations.solve_in_place(MatMut::from_column_major_slice_mut(vector, len, 1));
        }
        scale(vector);
    }
}
