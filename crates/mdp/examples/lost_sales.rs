//! A shop whose orders take some periods to arrive, and which loses the sales that it cannot meet.
//!
//! The model is Zipkin's, from *Old and New Methods for Lost-Sales Inventory Systems*.

#![allow(clippy::print_stdout, reason = "an example")]

use mdp::trace::Table;
use mdp::{Error, Model, Objective, Sizes, Solver, Step};

const SHELF: usize = 31;
const ORDERS: usize = 12;
const MEAN_DEMAND: f64 = 5.0;
/// The cost of a lost sale, in periods of holding one unit.
const PENALTY: f64 = 9.0;

/// Poisson's chances, with the tail in the last.
fn demand() -> Result<Table, Error> {
    let mut chances = vec![(-MEAN_DEMAND).exp()];
    (1..SHELF).for_each(|units| chances.push(chances[units - 1] * MEAN_DEMAND / units as f64));
    chances[SHELF - 1] = 1.0 - chances[..SHELF - 1].iter().sum::<f64>();
    Ok(Table::new(&[SHELF], &chances)?)
}

fn main() -> Result<(), Error> {
    let demand = demand()?;
    for lead in 1..=5 {
        // The stock on the shelf, and then the orders on their way, the oldest first.
        let states = [vec![SHELF], vec![ORDERS; lead - 1]].concat();
        let step = Step::new(Sizes::new(&states, &[ORDERS], &[SHELF]), |s, a, w| {
            let left = (s[0] - w[0]).max(0.0);
            let mut next = [&s[1..], a].concat();
            next[0] = (left + next[0]).min(SHELF as f64 - 1.0);
            (next, left + PENALTY * (w[0] - s[0] + left), demand.take(w))
        })?;
        let model = Model::from_step(step, Objective::Minimize)?;
        let best = Solver::default().solve_average(&model)?;
        println!(
            "lead time {lead}: {} states, and a cost of {:.3} a period",
            model.states(),
            best.gain
        );
    }
    Ok(())
}
