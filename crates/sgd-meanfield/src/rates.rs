//! Learning rates: constant, scheduled, or fed back from the state.

use core_linalg::check::{self, InputError};
use core_linalg::save::Format;
use core_linalg::trace::{Expr, Function};
use faer::MatRef;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

const FORMAT: Format = Format { kind: "sgd-feedback", version: 1 };

/// The learning rate of each step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Rates {
    /// The same at every step.
    Constant(f64),
    /// One for each step.
    Schedule(Vec<f64>),
    /// A function of the path's state, of the mean of all paths, and of time.
    Feedback(Feedback),
}

impl Rates {
    pub(crate) fn check(&self, dimension: usize, steps: usize) -> Result<(), InputError> {
        match self {
            Self::Constant(rate) => check::non_negative("rate", *rate),
            Self::Schedule(rates) => {
                check::length("rates", rates.len(), steps)?;
                let is_bad = |rate: &f64| !((*rate >= 0.0) & (*rate < f64::INFINITY));
                // The scan without an early exit vectorises.
                let any = rates.iter().fold(false, |any, rate| any | is_bad(rate));
                let bad = any.then(|| rates.iter().position(is_bad)).flatten();
                bad.map_or(Ok(()), |k| check::non_negative(&format!("rates[{k}]"), rates[k]))
            }
            Self::Feedback(law) => check::length("the feedback's x", law.dimension(), dimension),
        }
    }

    /// The rate of a step, unless it is fed back.
    pub(crate) fn open_loop(&self, step: usize) -> Option<f64> {
        match self {
            Self::Constant(rate) => Some(*rate),
            Self::Schedule(rates) => Some(rates[step]),
            Self::Feedback(_) => None,
        }
    }
}

/// A learning rate `law(x, mean, progress, parameters)`.
///
/// `mean` is that of all paths, and `progress` is the step over the number of steps. The parameters
/// may change with progress: they are given at knots, and are linear in between.
///
/// A run in which the rate turns negative is refused.
#[derive(Clone, Debug)]
pub struct Feedback {
    pub(crate) law: Function,
    pub(crate) knots: Knots,
    /// The parameters, knot after knot.
    pub(crate) values: Vec<f64>,
}

impl Feedback {
    /// Traces a law of `dimension` states, with constant `parameters`.
    pub fn trace(
        dimension: usize,
        parameters: &[f64],
        law: impl FnOnce(&[Expr], &[Expr], Expr, &[Expr]) -> Expr,
    ) -> Result<Self, Error> {
        let sizes = [dimension, dimension, 1, parameters.len()];
        let law = Function::trace(sizes, |[x, mean, t, theta]| [law(x, mean, t[0], theta)])?;
        Self::new(law, &[0.0], MatRef::from_row_major_slice(parameters, 1, parameters.len()))
    }

    /// A `law` from `[x, mean, progress, parameters]` to a rate, with a row of `parameters` for each
    /// of the increasing `knots`.
    pub fn new(law: Function, knots: &[f64], parameters: MatRef<f64>) -> Result<Self, Error> {
        let sizes = law.arguments();
        check::length("the list of the law's arguments", sizes.len(), 4)?;
        check::not_empty("the law's x", sizes[0])?;
        check::length("the law's mean", sizes[1], sizes[0])?;
        check::length("the law's progress", sizes[2], 1)?;
        check::length("the law's result", law.outputs(), 1)?;
        check::not_empty("knots", knots.len())?;
        check::finite_slice("knots", knots)?;
        for pair in knots.windows(2) {
            check::range("a knot", pair[1], pair[1] > pair[0], "above the one before")?;
        }
        check::matrix("parameters", parameters, knots.len(), sizes[3])?;
        let values = parameters.row_iter().flat_map(|row| row.iter().copied()).collect();
        Ok(Self { law, knots: Knots(knots.to_vec()), values })
    }

    /// The rate for one run. A run on its own takes `mean` from a simulated ensemble.
    pub fn rate(&self, x: &[f64], mean: &[f64], progress: f64) -> Result<f64, Error> {
        for (name, point) in [("x", x), ("mean", mean)] {
            check::length(name, point.len(), self.dimension())?;
            check::finite_slice(name, point)?;
        }
        check::range("progress", progress, (0.0..=1.0).contains(&progress), "from 0 to 1")?;
        let mut parameters = Vec::new();
        self.knots.interpolate(&self.values, progress, &mut parameters);
        let rate = self.law.at(&[x, mean, &[progress], &parameters])[0];
        check::non_negative("the law's rate", rate)?;
        Ok(rate)
    }

    /// The traced law.
    pub fn law(&self) -> &Function {
        &self.law
    }

    /// The values of progress at which the parameters are given.
    pub fn knots(&self) -> &[f64] {
        &self.knots.0
    }

    /// The parameters, a row for each knot.
    pub fn parameters(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.values, self.knots.0.len(), self.law.arguments()[3])
    }

    core_linalg::saved!(FORMAT, Error);

    /// The length of x.
    pub fn dimension(&self) -> usize {
        self.law.arguments()[0]
    }
}

impl Serialize for Feedback {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.law, self.knots(), Rows(self.parameters().to_owned())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Feedback {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (law, knots, Rows(parameters)) = <(_, Vec<f64>, _)>::deserialize(deserializer)?;
        Self::new(law, &knots, parameters.as_ref()).map_err(de::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
struct Rows(#[serde(with = "core_linalg::save::matrix")] faer::Mat<f64>);

/// Increasing values of progress, between which rows of numbers are interpolated.
#[derive(Clone, Debug)]
pub(crate) struct Knots(pub Vec<f64>);

impl Knots {
    /// At most `count` steps, closer together at both ends, where good schedules bend most.
    pub fn clustered(steps: usize, count: usize) -> Self {
        let step = |k: usize| {
            let angle = std::f64::consts::FRAC_PI_2 * k as f64 / (count - 1) as f64;
            k as f64 + (angle.sin().powi(2) * (steps - count) as f64).round()
        };
        let place = |k| if steps > count { step(k) } else { k as f64 } / steps as f64;
        Self((0..count.min(steps)).map(place).collect())
    }

    /// The two knots around `progress`, with their weights.
    pub fn around(&self, progress: f64) -> [(usize, f64); 2] {
        let next = self.0.partition_point(|&knot| knot <= progress);
        let (low, high) = (next.saturating_sub(1), next.min(self.0.len() - 1));
        let width = self.0[high] - self.0[low];
        let weight = if width > 0.0 { (progress - self.0[low]) / width } else { 0.0 };
        [(low, 1.0 - weight), (high, weight)]
    }

    pub fn interpolate(&self, values: &[f64], progress: f64, out: &mut Vec<f64>) {
        let (size, [(low, a), (high, b)]) = (values.len() / self.0.len(), self.around(progress));
        out.clear();
        out.extend((0..size).map(|i| a * values[low * size + i] + b * values[high * size + i]));
    }

    /// The transpose of `interpolate`: adds `row` to the knots around `progress`.
    pub fn spread(&self, row: &[f64], progress: f64, values: &mut [f64]) {
        for (knot, weight) in self.around(progress) {
            values[knot * row.len()..].iter_mut().zip(row).for_each(|(sum, v)| *sum += weight * v);
        }
    }
}
