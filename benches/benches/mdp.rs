//! Markov decision processes, from borrowed arrays to a certified answer.

use criterion::Criterion;
use mdp::{Model, Payoffs, Stream, Transitions};

/// A model's arrays, with the same number of actions in each state.
struct Arrays {
    states: usize,
    actions: usize,
    offsets: Vec<u32>,
    next: Vec<u32>,
    probabilities: Vec<f64>,
    rewards: Vec<f64>,
}

impl Arrays {
    fn new(
        states: usize,
        actions: usize,
        mut row: impl FnMut(usize, usize) -> (f64, Vec<(usize, f64)>),
    ) -> Self {
        let (next, probabilities, rewards) = Default::default();
        let mut arrays = Self { states, actions, offsets: vec![0], next, probabilities, rewards };
        for pair in 0..states * actions {
            let (reward, outcomes) = row(pair / actions, pair % actions);
            arrays.rewards.push(reward);
            arrays.next.extend(outcomes.iter().map(|outcome| outcome.0 as u32));
            arrays.probabilities.extend(outcomes.iter().map(|outcome| outcome.1));
            arrays.offsets.push(arrays.next.len() as u32);
        }
        arrays
    }

    fn model(&self, terminal: &[usize]) -> Model<'_> {
        let transitions =
            Transitions::sparse(self.states, &self.offsets, &self.next, &self.probabilities);
        let pair = |row| (row / self.actions, row % self.actions);
        Model::from_fn(transitions, pair, Payoffs::rewards(&self.rewards), terminal).unwrap()
    }
}

/// Ten random successors: it mixes in a few steps.
fn random(states: usize) -> Arrays {
    let mut stream = Stream::new(0, 0);
    Arrays::new(states, 10, |_, _| {
        (stream.uniform(), (0..10).map(|_| (stream.below(states), 0.1)).collect())
    })
}

/// Many pairs share a row.
fn inventory(states: usize) -> Arrays {
    Arrays::new(states, 100, |stock, order| {
        let level = (stock + order).min(states - 1);
        let reward = level.min(20) as f64 - 0.02 * level as f64 - 10.0 * f64::from(order > 0);
        (reward, (0..20).map(|demand| (level.saturating_sub(demand), 0.05)).collect())
    })
}

/// A random walk on a square, which each action tilts toward one side.
fn walk(side: usize, tilt: f64) -> Arrays {
    Arrays::new(side * side, 4, |state, action| {
        let (x, y) = (state / side, state % side);
        let near = [
            (x.saturating_sub(1), y),
            ((x + 1).min(side - 1), y),
            (x, y.saturating_sub(1)),
            (x, (y + 1).min(side - 1)),
        ];
        let p = |way| (1.0 - tilt) / 4.0 + tilt * f64::from(way == action);
        (-1.0, near.iter().enumerate().map(|(way, (x, y))| (x * side + y, p(way))).collect())
    })
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let cases: [(_, _, &[usize], _); 6] = [
        ("random/100", random(100), &[], 0.95),
        ("random/100000", random(100_000), &[], 0.99),
        ("inventory/3000", inventory(3000), &[], 0.999),
        ("diffusion/150", walk(150, 0.02), &[0], 0.9999),
        ("slippery grid/300", walk(300, 0.8), &[0], 0.999),
        ("slippery grid, total/300", walk(300, 0.8), &[0], 1.0),
    ];
    for (name, arrays, terminal, discount) in cases {
        criterion.bench_function(&format!("mdp/{name}"), |bencher| {
            bencher.iter(|| arrays.model(terminal).solve(discount).unwrap());
        });
    }
    criterion.final_summary();
}
