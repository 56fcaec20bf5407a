//! Data, and the objective on it.

use std::borrow::Cow;

use core_linalg::check::{self, InputError};
use core_linalg::dense;
use core_linalg::trace::{self, Function};
use faer::MatRef;

use crate::finite::all_finite;
use crate::objective::Penalty;
use crate::{Architecture, Error, Loss, Network, Objective, Scaling};

/// Inputs, their targets and an [`Objective`]: the control problem that a network solves.
#[derive(Clone, Debug)]
pub struct Problem<'a> {
    pub(crate) x: Cow<'a, [f64]>,
    pub(crate) y: Cow<'a, [f64]>,
    /// The weight of each sample, times a power of two that brings the largest near one.
    pub(crate) weights: Option<Vec<f64>>,
    pub(crate) mean_weight: f64,
    /// The weight of each output in the squared loss.
    pub(crate) output_weights: Vec<f64>,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    pub(crate) objective: Objective,
    /// The running cost, followed by its gradient in the state.
    pub(crate) running_cost: Option<Function>,
}

impl<'a> Problem<'a> {
    /// Least squares, with a sample in each row of `x` and its target in the same row of `y`.
    pub fn new(x: MatRef<'a, f64>, y: MatRef<'a, f64>) -> Result<Self, Error> {
        check::not_empty("x", x.nrows().min(x.ncols()))?;
        check::not_empty("y", y.nrows().min(y.ncols()))?;
        check::shape("y", y, x.nrows(), y.ncols())?;
        let (inputs, outputs) = (x.ncols(), y.ncols());
        let (x, y) = (finite_rows("x", x)?, finite_rows("y", y)?);
        Ok(Self::of_rows(x, inputs, y, outputs))
    }

    /// Least squares on rows that are known to be good.
    pub(crate) fn of_rows(
        x: Cow<'a, [f64]>,
        inputs: usize,
        y: Cow<'a, [f64]>,
        outputs: usize,
    ) -> Self {
        let (objective, running_cost) = (Objective::default(), None);
        let (weights, output_weights) = (None, vec![1.0; outputs]);
        Self {
            x,
            y,
            weights,
            mean_weight: 1.0,
            output_weights,
            inputs,
            outputs,
            objective,
            running_cost,
        }
    }

    /// The cross-entropy, with a class for each row of `x`. Classes count from zero.
    pub fn classification(x: MatRef<'a, f64>, classes: &[usize]) -> Result<Self, Error> {
        check::not_empty("x", x.nrows().min(x.ncols()))?;
        check::length("classes", classes.len(), x.nrows())?;
        let outputs = classes.iter().fold(2, |most, class| class.saturating_add(1).max(most));
        check::memory("a column for each class", 8.0 * outputs as f64 * classes.len() as f64)?;
        let mut y = vec![0.0; outputs * classes.len()];
        y.chunks_exact_mut(outputs).zip(classes).for_each(|(row, &class)| row[class] = 1.0);
        let objective = Objective { loss: Loss::CrossEntropy, ..Objective::default() };
        let (inputs, x) = (x.ncols(), finite_rows("x", x)?);
        Ok(Self { objective, ..Self::of_rows(x, inputs, y.into(), outputs) })
    }

    /// The same data under another objective.
    pub fn with_objective(self, objective: Objective) -> Result<Self, Error> {
        check::non_negative("weight_decay", objective.weight_decay.unwrap_or(0.0))?;
        check::non_negative("smoothness", objective.smoothness)?;
        check::non_negative("state_cost", objective.state_cost)?;
        if objective.loss == Loss::CrossEntropy {
            self.check_probabilities()?;
        }
        let running_cost = objective.running_cost.as_ref().map(|cost| self.with_gradient(cost));
        Ok(Self { running_cost: running_cost.transpose()?, objective, ..self })
    }

    /// The same problem with a weighted mean over the samples. Only the weights' ratios matter.
    pub fn with_weights(self, weights: &[f64]) -> Result<Self, Error> {
        check::length("weights", weights.len(), self.samples())?;
        check::finite_slice("weights", weights)?;
        if let Some(place) = weights.iter().position(|&weight| weight < 0.0) {
            check::non_negative(&format!("weights[{place}]"), weights[place])?;
        }
        let largest = weights.iter().copied().fold(0.0, f64::max);
        check::positive("the largest of weights", largest)?;
        // Dividing by a power of two is exact, so integer weights act exactly as repeated rows do.
        let unit =
            f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE);
        let weights: Vec<f64> = weights.iter().map(|weight| weight / unit).collect();
        let mean_weight = weights.iter().sum::<f64>() / weights.len() as f64;
        Ok(Self { weights: Some(weights), mean_weight, ..self })
    }

    /// The problem without its samples of weight zero, which must not fill a batch or a fold.
    pub(crate) fn pruned(&self) -> Result<Cow<'_, Self>, Error> {
        let Some(weights) = self.weights.as_ref().filter(|weights| weights.contains(&0.0)) else {
            return Ok(Cow::Borrowed(self));
        };
        let kept: Vec<_> = weights.iter().copied().enumerate().filter(|row| row.1 > 0.0).collect();
        self.select(&kept).map(Cow::Owned)
    }

    /// The problem on the `chosen` samples, each of which comes with its weight.
    pub(crate) fn select(&self, chosen: &[(usize, f64)]) -> Result<Problem<'static>, Error> {
        let (samples, weights): (Vec<_>, Vec<_>) = chosen.iter().copied().unzip();
        check::memory("a copy of the data", 8.0 * (self.x.len() + self.y.len()) as f64)?;
        let x = samples.iter().flat_map(|&sample| self.input(sample)).copied().collect();
        let y = samples.iter().flat_map(|&sample| self.target(sample)).copied().collect();
        let (objective, running_cost) = (self.objective.clone(), self.running_cost.clone());
        let data = Problem::of_rows(x, self.inputs, y, self.outputs);
        Problem { objective, running_cost, output_weights: self.output_weights.clone(), ..data }
            .with_weights(&weights)
    }

    pub(crate) fn input_rows(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.x, self.samples(), self.inputs)
    }

    pub(crate) fn input(&self, sample: usize) -> &[f64] {
        &self.x[sample * self.inputs..][..self.inputs]
    }

    pub(crate) fn target(&self, sample: usize) -> &[f64] {
        &self.y[sample * self.outputs..][..self.outputs]
    }

    pub(crate) fn weight(&self, sample: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[sample])
    }

    /// The objective.
    pub fn objective(&self) -> &Objective {
        &self.objective
    }

    /// The number of samples.
    pub fn samples(&self) -> usize {
        self.x.len() / self.inputs
    }

    /// Gives `network` the units of the inputs and least-squares targets, where its stages allow.
    pub(crate) fn standardise(&self, network: &mut Network) -> Result<(), InputError> {
        let ([inputs, outputs], weights) =
            (network.architecture().absorbs_units(), self.weights.as_deref());
        if inputs {
            network.input_scaling = Scaling::of_inputs(&self.x, self.inputs, weights)?;
        }
        if outputs && self.objective.loss == Loss::Squared {
            network.output_scaling = Scaling::standard(&self.y, self.outputs, weights)?;
        }
        Ok(())
    }

    pub(crate) fn penalty(&self) -> Penalty {
        let Objective { weight_decay, smoothness, .. } = self.objective;
        Penalty { weight_decay: weight_decay.unwrap_or(0.0), smoothness }
    }

    /// Requires that `architecture` takes these inputs, gives these outputs and can pay these costs.
    pub(crate) fn check(&self, architecture: &Architecture) -> Result<(), InputError> {
        check::length("each row of x", self.inputs, architecture.inputs())?;
        check::length("each row of y", self.outputs, architecture.outputs())?;
        let stages = architecture.stages().iter().enumerate();
        let mut flows = stages.filter(|(_, stage)| stage.flow().is_some()).map(|(index, _)| index);
        if self.objective.state_cost > 0.0 || self.running_cost.is_some() {
            check::at_least(
                "the number of flows, along which running costs are paid,",
                flows.clone().count(),
                1,
            )?;
        }
        let Some(cost) = &self.running_cost else { return Ok(()) };
        flows.try_for_each(|index| {
            check::length(
                "the running cost's state",
                cost.arguments()[0],
                architecture.width_before(index),
            )
        })
    }

    fn with_gradient(&self, cost: &Function) -> Result<Function, Error> {
        let arguments = cost.arguments();
        check::length("the running cost's list of arguments", arguments.len(), 3)?;
        check::length("the running cost's target", arguments[1], self.outputs)?;
        check::length("the running cost's time", arguments[2], 1)?;
        check::length("the running cost's result", cost.outputs(), 1)?;
        Ok(Function::trace([arguments[0], self.outputs, 1], |[x, y, t]| {
            let value = cost.call(&[x, y, t])[0];
            [vec![value], trace::gradient(value, x)].concat()
        })?)
    }

    fn check_probabilities(&self) -> Result<(), InputError> {
        /// Probabilities may have been computed in single precision.
        const ROUNDING: f64 = 1e-5;
        check::at_least("the number of classes", self.outputs, 2)?;
        for (i, row) in self.y.chunks_exact(self.outputs).enumerate() {
            let (least, sum) = (row.iter().copied().fold(0.0, f64::min), row.iter().sum::<f64>());
            if least < 0.0 || (sum - 1.0).abs() > ROUNDING {
                check::non_negative(&format!("a probability in row {i} of y"), least)?;
                check::range(&format!("the sum of row {i} of y"), sum, false, "1")?;
            }
        }
        Ok(())
    }
}

/// The entries of a matrix, row by row, once they are known to be finite.
fn finite_rows<'a>(name: &str, a: MatRef<'a, f64>) -> Result<Cow<'a, [f64]>, InputError> {
    if a.col_stride() != 1 || a.row_stride() != a.ncols() as isize {
        check::memory(name, 8.0 * a.nrows() as f64 * a.ncols() as f64)?;
    }
    let rows = dense::row_major(a);
    if !all_finite(&rows) {
        check::finite(name, a)?;
    }
    Ok(rows)
}
