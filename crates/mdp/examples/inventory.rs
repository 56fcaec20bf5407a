//! When should a shop reorder, and how much?
//!
//! Each morning it may order, at a fixed cost and a price for each unit. Demand is Poisson, sales
//! that it cannot meet are lost, and what is left over costs something to hold.

#![allow(clippy::print_stdout, reason = "an example")]

use mdp::{Builder, Error, Model, Objective, Solver};

const CAPACITY: usize = 120;
const MEAN_DEMAND: f64 = 8.0;
const PRICE: f64 = 5.0;
const UNIT_COST: f64 = 2.0;
const ORDER_COST: f64 = 30.0;
const HOLDING_COST: f64 = 0.1;

/// The distribution of what is left in the evening, from `stock` after delivery.
fn leftovers(stock: usize) -> Vec<(usize, f64)> {
    let (mut outcomes, mut p, mut tail) = (vec![], (-MEAN_DEMAND).exp(), 1.0);
    for demand in 0..stock {
        outcomes.push((stock - demand, p));
        tail -= p;
        p *= MEAN_DEMAND / (demand + 1) as f64;
    }
    outcomes.push((0, f64::max(tail, 0.0)));
    outcomes
}

fn shop() -> Result<Model<'static>, Error> {
    let mut builder = Builder::new(CAPACITY + 1, Objective::Maximize);
    for stock in 0..=CAPACITY {
        for order in 0..=CAPACITY - stock {
            let outcomes = leftovers(stock + order);
            let left: f64 = outcomes.iter().map(|&(left, p)| p * left as f64).sum();
            let sales = PRICE * ((stock + order) as f64 - left);
            let costs =
                ORDER_COST * f64::from(order > 0) + UNIT_COST * order as f64 + HOLDING_COST * left;
            builder.pair(stock, order, sales - costs, outcomes);
        }
    }
    builder.build()
}

fn main() -> Result<(), Error> {
    let model = shop()?;
    let solution = model.solve(0.999)?;
    let reorder_point = solution.policy.iter().rposition(|&order| order > 0).unwrap_or(0);
    println!("With {reorder_point} units or fewer, order up to {}.", solution.policy[0]);
    println!("An empty shop is worth {:.2} ± {:.0e}.", solution.values[0], solution.error_bound);

    let shares = model.chain(&solution.policy)?.stationary()?;
    let ordering: f64 = shares[..=reorder_point].iter().sum();
    println!("It orders every {:.1} days.", 1.0 / ordering);
    println!("The best profit per day is {:.3}.", Solver::default().solve_average(&model)?.gain);
    Ok(())
}
