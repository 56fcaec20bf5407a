use core_linalg::optimize::Adam;
use core_linalg::{parallel, simd};
use faer::MatRef;
use sgd_meanfield::{ControlledSgd, Descent, Error, Objective, Stream, Training, Tuner};

use crate::reproduce::{Claim, Finding, Plot, figure, largest};

pub const CLAIM: Claim = Claim {
    section: "4.2",
    claim: "Controlled rates beat the best constant rate on logistic regression",
    paper: "A constant step size is simple but not optimal.",
    correction: None,
    experiment,
};

const ROWS: usize = 2000;
const FEATURES: usize = 10;
const BATCH: usize = 8;
const STEPS: usize = 1000;
const RUNS: u64 = 32;

/// The largest rate of each method is tried at these values; for controlled SGD, the first rate.
const RATES: [f64; 8] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0];

#[derive(Clone, Copy)]
enum Method<'a> {
    Sgd(fn(f64) -> f64),
    Adam(fn(f64) -> f64),
    Controlled,
    Scheduled(&'a [f64]),
}

struct Race {
    features: Vec<f64>,
    labels: Vec<f64>,
    objective: Objective,
    least: f64,
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl Race {
    fn new() -> Result<Self, Error> {
        let (mut stream, mut features) = (Stream::new(4, 0), vec![0.0; ROWS * FEATURES]);
        stream.fill_normal(&mut features);
        let truth = [(); FEATURES].map(|()| 0.6 * stream.normal());
        let label = |row| f64::from(stream.uniform() < sigmoid(simd::dot(row, &truth)));
        let labels: Vec<f64> = features.chunks(FEATURES).map(label).collect();
        let matrix = MatRef::from_row_major_slice(&features, ROWS, FEATURES);
        let objective = Objective::logistic(matrix, &labels, 0.0)?.with_batch_size(BATCH)?;
        let best = Descent::default().exact(&objective, &[0.0; FEATURES], &[3.0; 200])?.last();
        Ok(Self { least: objective.evaluate(&best)?.value, features, labels, objective })
    }

    /// The excess loss of one run of an ordinary training loop.
    fn run(&self, method: Method, rate: f64, run: u64) -> Result<f64, Error> {
        let (mut w, mut stream) = ([0.0; FEATURES], Stream::new(5, run));
        let (mut adam, mut controlled) = (Adam::new(FEATURES), ControlledSgd::new(rate, 3.0)?);
        for step in 0..STEPS {
            let (mut gradient, progress) = ([0.0; FEATURES], step as f64 / STEPS as f64);
            for i in [(); BATCH].map(|()| stream.below(ROWS)) {
                let row = &self.features[i * FEATURES..][..FEATURES];
                let error = sigmoid(simd::dot(row, &w)) - self.labels[i];
                simd::axpy(&mut gradient, error / BATCH as f64, row);
            }
            match method {
                Method::Sgd(decay) => simd::axpy(&mut w, -rate * decay(progress), &gradient),
                Method::Adam(decay) => adam.step(rate * decay(progress), &mut w, &gradient),
                Method::Controlled => controlled.step(&mut w, &gradient)?,
                Method::Scheduled(rates) => simd::axpy(&mut w, -rates[step], &gradient),
            }
        }
        Ok(self.objective.evaluate(&w)?.value - self.least)
    }

    fn excess(&self, method: Method, rate: f64) -> Result<f64, Error> {
        let runs = parallel::try_map(0..RUNS, 1e7, |run| self.run(method, rate, run))?;
        Ok(runs.iter().sum::<f64>() / RUNS as f64)
    }
}

fn experiment() -> anyhow::Result<Finding> {
    let race = Race::new()?;
    let methods = [
        ("constant", Method::Sgd(|_| 1.0)),
        ("1/t", Method::Sgd(|t| 1.0 / (1.0 + 100.0 * t))),
        ("linear decay", Method::Sgd(|t| 1.0 - t)),
        ("Adam", Method::Adam(|_| 1.0)),
        ("Adam, linear decay", Method::Adam(|t| 1.0 - t)),
        ("controlled SGD", Method::Controlled),
    ];
    let mut plot = Plot::new("Final excess loss", "first rate", "excess loss").log_x().log_y();
    let mut results = Vec::new();
    for (name, method) in methods {
        let losses = RATES.iter().map(|&rate| race.excess(method, rate));
        let losses = losses.collect::<Result<Vec<_>, _>>()?;
        plot = plot.line(name, RATES.into_iter().zip(losses.clone()));
        let best =
            (0..RATES.len()).fold(0, |best, k| if losses[k] < losses[best] { k } else { best });
        results.push((name, RATES[best], losses[best], largest(losses)));
    }
    let training = Training::sgd(&race.objective, [0.0; FEATURES], STEPS)?;
    let rates =
        Tuner { max_rate: 3.0, paths: Some(192), ..Tuner::default() }.schedule(&training)?.rates;
    let tuned = race.excess(Method::Scheduled(&rates), 1.0)?;
    results.push(("tuned schedule", rates[0], tuned, tuned));
    let (constant, controlled) = (results[0].2, results[5].3);
    results.sort_by(|a, b| a.2.total_cmp(&b.2));

    let row = |&(name, rate, best, worst): &(&str, _, _, _)| {
        vec![name.into(), figure(rate), figure(best), figure(worst)]
    };
    Ok(Finding::new(format!(
        "Logistic regression on {ROWS} rows of {FEATURES} features, {STEPS} steps with batches of \
         {BATCH}; mean excess loss over {RUNS} runs on common draws. Each method starts from each of \
         eight rates between 0.001 and 3, and the 1/t rate is rate / (1 + step / 10). The lowest \
         loss is that of: {}.",
        results[0].0,
    ))
    .at_most("tuned schedule's loss over the best constant's", tuned / constant, 0.6)
    .at_most("controlled SGD's worst loss over the best constant's", controlled / constant, 1.0)
    .table(&["method", "best first rate", "loss there", "worst loss"], results.iter().map(row))
    .plot(plot.dashed("tuned schedule", [(RATES[0], tuned), (RATES[7], tuned)])))
}
