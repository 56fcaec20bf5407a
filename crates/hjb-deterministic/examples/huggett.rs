//! The interest rate that clears the bond market of Huggett's economy, in the continuous time of
//! Achdou, Han, Lasry, Lions and Moll, "Income and wealth distribution in macroeconomics".

#![allow(clippy::print_stdout, reason = "an example shows its results")]

use hjb_deterministic::faer::mat;
use hjb_deterministic::grid::{GridSolution, GridSolver};
use hjb_deterministic::{Error, Problem, Region};

const BORROWING_LIMIT: f64 = -0.15;

/// A household whose income switches between two levels.
fn household(interest: f64) -> Result<Problem, Error> {
    Problem::builder(Region::between(&[BORROWING_LIMIT], &[2.0])?, 1)
        .parameters(Region::samples(mat![[0.1], [0.2]].as_ref())?)
        .switching(mat![[0.0, 1.2], [1.2, 0.0]].as_ref())
        .state_bounds(&[BORROWING_LIMIT], &[f64::INFINITY])
        .control_bounds(&[0.0], &[f64::INFINITY])
        .discount_rate(0.05)
        .maximize()
        .trace_at(|at| [at.p[0] + interest * at.x[0] - at.u[0]], |at| -at.u[0].recip())
}

fn main() -> Result<(), Error> {
    let (solver, mut last) = (GridSolver::default(), None::<GridSolution>);
    let (mut low, mut high) = (0.0, 0.045);
    println!("interest   bonds held");
    while high - low > 1e-5 {
        let interest = f64::midpoint(low, high);
        let problem = household(interest)?;
        let grid = match &last {
            Some(start) => solver.solve_from(&problem, start)?,
            None => solver.solve(&problem)?,
        };
        let (masses, assets) = (grid.distribution(&problem)?, grid.value.axes()[0].nodes());
        let bonds: f64 =
            masses.iter().zip(assets.iter().cycle()).map(|(mass, held)| mass * held).sum();
        println!("{interest:8.5} {bonds:+12.6}");
        // Bonds are in zero net supply.
        *(if bonds > 0.0 { &mut high } else { &mut low }) = interest;
        last = Some(grid);
    }
    Ok(())
}
