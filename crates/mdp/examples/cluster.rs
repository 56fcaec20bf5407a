//! Two queues in series, on MPI.
//!
//! `cargo build -p mdp --example cluster --features mpi`, and then `mpiexec -n 4` on the program.

#![allow(clippy::print_stdout, reason = "an example")]

use mdp::ranks::{Ranks, World};
use mdp::trace::Expr;
use mdp::{Error, Model, Objective, Sizes, Step};

const SIZE: usize = 20;

fn main() -> Result<(), Error> {
    let _mpi = mpi::initialize();
    let ranks = Ranks::new(World);
    // A spare server helps the queue that the action names.
    let step = Step::new(Sizes::new(&[SIZE, SIZE], &[2], &[4]), |s, a, w| {
        let served = [0, 1].map(|queue| {
            let spare = w[0].equals(3.0) * a[0].equals(queue as f64);
            (w[0].equals(queue as f64 + 1.0) + spare).min(s[queue])
        });
        let after = [s[0] + w[0].equals(0.0) - served[0], s[1] + served[0] - served[1]];
        (after.map(|length| length.min((SIZE - 1) as f64)), s[0] + 2.0 * s[1], Expr::from(0.25))
    })?;
    let model = Model::split_step(&ranks, step.clone(), Objective::Minimize)?;
    let solution = model.solve(0.9)?;
    let values = model.gather(&solution.values)?;
    if ranks.rank() == 0 {
        let alone = Model::from_step(step, Objective::Minimize)?.solve(0.9)?;
        let bound = solution.error_bound + alone.error_bound;
        assert!(values.iter().zip(&alone.values).all(|(a, b)| (a - b).abs() <= bound));
        println!("on {} ranks, empty queues cost {:.4} ± {bound:.0e}", ranks.size(), values[0]);
    }
    Ok(())
}
