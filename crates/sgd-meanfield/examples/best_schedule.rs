//! Predicts SGD on a least-squares problem, finds its best schedule, and uses it.
#![allow(clippy::print_stdout, reason = "an example shows its results")]

use sgd_meanfield::faer::Mat;
use sgd_meanfield::{Descent, Ensemble, Error, Objective, Rates, Stream, Training, Tuner};

const STEPS: usize = 400;

fn main() -> Result<(), Error> {
    let mut stream = Stream::new(1, 0);
    let features = Mat::from_fn(500, 4, |_, j| stream.normal() / (1 + j) as f64);
    let targets: Vec<f64> = features.row_iter().map(|a| a.sum() + 0.5 * stream.normal()).collect();
    let objective =
        Objective::least_squares(features.as_ref(), &targets, 0.0)?.with_batch_size(4)?;
    let training = Training::sgd(&objective, [0.0; 4], STEPS)?;

    let constant = Rates::Constant(0.1);
    let simulated = Ensemble::default().train(&training, &constant)?.loss[0];
    let exact = training.moments(&constant, 1)?.loss[1];
    println!("At rate 0.1, E f is {exact:.5} exactly;");
    println!("10,000 runs give {:.5} ± {:.5}.", simulated.value, simulated.standard_error);

    let tuned = Tuner { paths: Some(512), ..Tuner::default() }.schedule(&training)?;
    let (gain, constant_rate) = (tuned.evidence.gain, tuned.evidence.constant_rate);
    println!(
        "\nThe best schedule falls from {:.3} to {:.4}.",
        tuned.rates[0],
        tuned.rates[STEPS - 1]
    );
    println!(
        "It gains {:.5} ± {:.5} on the best constant, {constant_rate:.3}.",
        gain.value, gain.standard_error
    );

    let run = Descent::default().stochastic(&objective, &[0.0; 4], &tuned.rates)?;
    println!("\nOne run with it ends at {:.3?}.", run.last());
    Ok(())
}
