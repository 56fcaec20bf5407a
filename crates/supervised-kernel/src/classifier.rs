//! Classification by regression on each class's indicator.

use core_linalg::check::{self, InputError};
use core_linalg::kernel::Data;
use core_linalg::progress;
use core_linalg::save::Format;
use core_linalg::trace::{Expr, Function};
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::held_out::PROBES;
use crate::learner::Learner;
use crate::repeats::Repeats;
use crate::saving::saved_with_note;
use crate::tune::Candidates;
use crate::{Error, Model};

const FORMAT: Format = Format { kind: "classifier", version: 1 };

/// A regression on targets that are 1 in a class and −1 outside it.
///
/// Probabilities are a softmax of its scores, whose sharpness is fitted to leave-one-out scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Classifier {
    model: Model,
    classes: usize,
    sharpness: f64,
}

/// Two classes need only the second's output, since the first's is its negative.
fn outputs(classes: usize) -> usize {
    if classes == 2 { 1 } else { classes }
}

fn per_class(outputs: Mat<f64>, classes: usize) -> Mat<f64> {
    let signed = |i, class| if class == 0 { -outputs[(i, 0)] } else { outputs[(i, 0)] };
    if classes == 2 { Mat::from_fn(outputs.nrows(), 2, signed) } else { outputs }
}

fn softmax(mut scores: Mat<f64>, sharpness: f64) -> Mat<f64> {
    for mut row in scores.row_iter_mut() {
        let top = row.as_ref().iter().copied().fold(f64::NEG_INFINITY, f64::max);
        row.as_mut().iter_mut().for_each(|score| *score = (sharpness * (*score - top)).exp());
        let total = row.as_ref().sum();
        row.iter_mut().for_each(|score| *score /= total);
    }
    scores
}

/// The target of an output for a row of a class.
fn code(class: usize, output: usize, classes: usize) -> f64 {
    if class == output + usize::from(classes == 2) { 1.0 } else { -1.0 }
}

/// The sharpness under which the labels are likeliest, given their leave-one-out scores.
fn calibrate(model: &Model, classes: usize) -> Result<f64, Error> {
    let (rows, held, _) = model.held_out(PROBES)?;
    let (data, repeats) = (rows.data(), Repeats::new(&rows));
    // A merged row holds a share of each class.
    let codes = per_class(data.y.to_owned(), classes);
    let weight = |(i, class): (usize, usize)| data.weight(i) * (codes[(i, class)] + 1.0) / 2.0;
    let pairs = (0..rows.len()).flat_map(|i| (0..classes).map(move |class| (i, class)));
    let cases: Vec<(usize, usize)> = pairs.filter(|&case| weight(case) > 0.0).collect();
    let score = |case: usize, o| {
        let (i, class) = cases[case];
        let (mean, error) = (data.y[(i, o)], held.residuals[(i, o)] / data.weight(i).sqrt());
        if !repeats.levels || repeats.independent(i) == 1.0 {
            return mean - error;
        }
        let (own, left) =
            (code(class, o, classes), held.precisions[i] * (model.ridge() / rows.unit()));
        own - (own - mean + error * left) / repeats.left(i, left)
    };
    let scores = per_class(Mat::from_fn(cases.len(), data.y.ncols(), score), classes);
    // As in Platt's scaling, labels are smoothed, or separable data would give an infinite sharpness.
    let smoothing = ((0..rows.len()).map(|i| repeats.independent(i)).sum::<f64>() + 2.0).recip();
    let entropy = |sharpness| {
        progress::report("calibrating", 0, None)?;
        let chances = softmax(scores.clone(), sharpness);
        let term = |case: usize, class| {
            let share =
                (1.0 - smoothing) * f64::from(class == cases[case].1) + smoothing / classes as f64;
            -weight(cases[case]) * share * chances[(case, class)].max(1e-300).ln()
        };
        Ok(Mat::from_fn(cases.len(), classes, term).sum())
    };
    // A large ridge shrinks the scores, so the candidates go far up.
    let (sharpness, loss) =
        Candidates::geometric(1.0, 1.05, -48..=240, 16).minimize(None, 1, entropy)?;
    Ok(if loss.is_finite() { sharpness } else { 1.0 })
}

impl Classifier {
    pub(crate) fn fit(
        learner: &Learner,
        x: MatRef<f64>,
        labels: &[usize],
        weights: Option<&[f64]>,
    ) -> Result<Self, Error> {
        check::length("labels", labels.len(), x.nrows())?;
        let classes = labels.iter().max().map_or(1, |last| last.saturating_add(1));
        check::memory("the largest label", 32.0 * labels.len() as f64 * classes as f64)?;
        let y = Mat::from_fn(labels.len(), outputs(classes), |i, o| code(labels[i], o, classes));
        let model = learner.fit(&Data { weights, ..Data::new(x, y.as_ref()) })?;
        Ok(Self { sharpness: calibrate(&model, classes)?, model, classes })
    }

    /// The likeliest class of each row.
    pub fn predict(&self, x: MatRef<f64>) -> Result<Vec<usize>, Error> {
        let best = |row: faer::RowRef<f64>| {
            (1..self.classes)
                .fold(0, |best, class| if row[class] > row[best] { class } else { best })
        };
        Ok(self.scores(x)?.row_iter().map(best).collect())
    }

    /// A score for each class of each row: near 1 in the class, and near −1 outside it.
    pub fn scores(&self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        Ok(per_class(self.model.predict(x)?, self.classes))
    }

    /// The probability of each class of each row.
    pub fn probabilities(&self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        Ok(softmax(self.scores(x)?, self.sharpness))
    }

    /// [`Self::scores`] as a traced function of one row.
    pub fn traced(&self) -> Result<Function, Error> {
        self.trace(|scores| scores)
    }

    /// [`Self::probabilities`] as a traced function of one row, such as the chances of a step.
    pub fn traced_probabilities(&self) -> Result<Function, Error> {
        self.trace(|scores| {
            let top = scores.iter().fold(scores[0], |top, &score| top.max(score));
            let odds: Vec<Expr> =
                scores.iter().map(|s| ((s - top) * self.sharpness).exp()).collect();
            let total: Expr = odds.iter().sum();
            odds.iter().map(|odds| odds / total).collect()
        })
    }

    fn trace(&self, of_scores: impl FnOnce(Vec<Expr>) -> Vec<Expr>) -> Result<Function, Error> {
        let model = self.model.traced()?;
        let traced = Function::trace([self.model.inputs()], |[x]| {
            let outputs = model.call(&[x]);
            of_scores(if self.classes == 2 { vec![-outputs[0], outputs[0]] } else { outputs })
        });
        Ok(traced.map_err(InputError::from)?)
    }

    /// The number of classes.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The regression, which has an output per class, or one for the second of two.
    pub fn model(&self) -> &Model {
        &self.model
    }

    saved_with_note!(FORMAT);

    /// Validates a value that may have come from a file.
    fn check(&self) -> Result<(), InputError> {
        self.model.check()?;
        check::positive("the sharpness", self.sharpness)?;
        check::length("the outputs", self.model.outputs(), outputs(self.classes))
    }
}
