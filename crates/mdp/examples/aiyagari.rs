//! The interest rate at which households save the capital that firms want.
//!
//! The economy is Aiyagari's, from *Uninsured Idiosyncratic Risk and Aggregate Saving*.

#![allow(clippy::print_stdout, reason = "an example")]

use mdp::trace::Table;
use mdp::{Error, Model, Objective, Sizes, Solver, Step};

const ASSETS: usize = 1000;
const DISCOUNT: f64 = 0.96;
const CAPITAL_SHARE: f64 = 0.36;
const DEPRECIATION: f64 = 0.08;

/// Three levels of productivity, whose mean is 1, and the chances of moving between them.
const INCOME: [f64; 3] = [0.5, 1.0, 1.5];
const MOVES: [[f64; 3]; 3] = [[0.8, 0.2, 0.0], [0.1, 0.8, 0.1], [0.0, 0.2, 0.8]];

/// A household with a relative risk aversion of 2. Its state is its assets and its productivity.
fn household(grid: &[f64], rate: f64, wage: f64) -> Result<Model<'static>, Error> {
    let (assets, income) = (Table::new(&[ASSETS], grid)?, Table::new(&[3], &INCOME)?);
    let moves = Table::new(&[3, 3], MOVES.as_flattened())?;
    let step = Step::new(Sizes::new(&[ASSETS, 3], &[ASSETS], &[3]), |s, a, w| {
        let spent =
            (1.0 + rate) * assets.take(&s[..1]) + wage * income.take(&s[1..]) - assets.take(a);
        let utility = spent.gt(0.0).select(-1.0 / spent, f64::NEG_INFINITY);
        ([a[0], w[0]], utility, moves.take(&[s[1], w[0]]))
    })?;
    Model::from_step(step, Objective::Maximize)
}

fn main() -> Result<(), Error> {
    let grid: Vec<f64> = (0..ASSETS).map(|k| 60.0 * (k as f64 / ASSETS as f64).powi(2)).collect();
    let (mut low, mut high, mut values) = (0.0, 1.0 / DISCOUNT - 1.0, vec![0.0; 3 * ASSETS]);
    while high - low > 1e-5 {
        let rate = 0.5 * (low + high);
        let capital = (CAPITAL_SHARE / (rate + DEPRECIATION)).powf(1.0 / (1.0 - CAPITAL_SHARE));
        let model = household(&grid, rate, (1.0 - CAPITAL_SHARE) * capital.powf(CAPITAL_SHARE))?;
        let found = Solver::default().solve_from(&model, DISCOUNT, &values)?;
        let shares = model.chain(&found.policy)?.stationary()?;
        let saved: f64 =
            shares.iter().enumerate().map(|(state, share)| share * grid[state / 3]).sum();
        println!("at {:.3}% firms want {capital:.3} and households save {saved:.3}", 100.0 * rate);
        (low, high) = if saved > capital { (low, rate) } else { (rate, high) };
        values = found.values;
    }
    Ok(())
}
