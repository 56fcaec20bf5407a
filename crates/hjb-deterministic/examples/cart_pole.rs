//! From the equations of a cart-pole to a tested controller in C.
//!
//! `cargo run --release -p hjb-deterministic --example cart_pole -- cart_pole.c`

#![allow(clippy::print_stdout, reason = "an example shows its results")]

use hjb_deterministic::faer::mat;
use hjb_deterministic::{Expr, Problem, Region, Simulation, solve};

/// The state is the cart's position, the pole's angle from upright, and their rates.
fn dynamics(x: &[Expr], force: &[Expr]) -> [Expr; 4] {
    let (sin, cos) = (x[1].sin(), x[1].cos());
    let push = force[0] + 0.3 * sin * (0.5 * x[3] * x[3] - 9.81 * cos);
    let acceleration = push / (1.0 + 0.3 * sin * sin);
    [x[2], x[3], acceleration, (9.81 * sin - cos * acceleration) / 0.5]
}

fn cost(x: &[Expr], force: &[Expr]) -> Expr {
    let terms = [(10.0, x[0]), (100.0, x[1]), (1.0, x[2]), (1.0, x[3]), (0.1, force[0])];
    terms.into_iter().map(|(weight, term)| 0.5 * weight * term * term).sum()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let region = Region::between(&[-2.0, -1.0, -2.0, -2.0], &[2.0, 1.0, 2.0, 2.0])?;
    let problem = Problem::builder(region, 1).discount_rate(0.1).trace(dynamics, cost)?;
    let law = solve(&problem)?;
    println!("{}\n", law.report());

    let simulation = Simulation { steps: 10, ..Simulation::new(5.0) };
    let path = &simulation.run(&problem, &law, mat![[1.5, 0.9, 1.0, 1.5]].as_ref())?[0];
    println!("time  position   angle    force");
    for (k, time) in path.times.iter().enumerate() {
        let (state, force) = (path.states.row(k), path.controls[(k, 0)]);
        println!("{time:4.1} {:9.3} {:7.3} {force:8.3}", state[0], state[1]);
    }

    if let Some(file) = std::env::args().nth(1) {
        std::fs::write(&file, law.to_c("cart_pole")?)?;
        println!("\nwrote int cart_pole(const double *state, double *control) to {file}");
    }
    Ok(())
}
