//! Small random models, and answers to them by enumeration and dense algebra.

use core_linalg::dense::Lu;
use mdp::{Mat, Method, Model, Objective, Payoffs, Solver, Stream};
use proptest::test_runner::{Config, RngSeed};

pub const METHODS: [Method; 5] = [
    Method::Auto,
    Method::ValueIteration,
    Method::QIteration,
    Method::PolicyIteration,
    Method::ModifiedPolicyIteration { sweeps: 5 },
];

pub fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn solver(method: Method, tolerance: f64) -> Solver {
    Solver { method, tolerance, ..Solver::default() }
}

pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
}

pub fn size(values: &[f64]) -> f64 {
    distance(values, &vec![0.0; values.len()])
}

/// A dense model with costs.
#[derive(Clone, Debug)]
pub struct Small {
    pub states: usize,
    pub actions: usize,
    pub transitions: Vec<f64>,
    pub costs: Vec<f64>,
}

impl Small {
    /// Costs from 0 to 1, and rows in which about `density` of the entries are positive.
    pub fn random(seed: u64, states: usize, actions: usize, density: f64) -> Self {
        let mut stream = Stream::new(seed, 0);
        let mut transitions = vec![0.0; states * actions * states];
        for row in transitions.chunks_mut(states) {
            row.fill_with(|| f64::from(stream.uniform() < density) * stream.between(0.1, 1.0));
            row[stream.below(states)] += 0.5;
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|p| *p /= total);
        }
        let costs = (0..states * actions).map(|_| stream.uniform()).collect();
        Self { states, actions, transitions, costs }
    }

    pub fn model(&self, terminal: &[usize]) -> Model<'_> {
        let costs = Payoffs::new(Objective::Minimize, &self.costs);
        Model::from_arrays(self.states, self.actions, &self.transitions, costs, terminal).unwrap()
    }

    pub fn p(&self, state: usize, action: usize, next: usize) -> f64 {
        self.transitions[(state * self.actions + action) * self.states + next]
    }

    pub fn cost(&self, state: usize, action: usize) -> f64 {
        self.costs[state * self.actions + action]
    }

    pub fn policies(&self) -> impl Iterator<Item = Vec<usize>> {
        let (n, m) = (self.states as u32, self.actions);
        (0..m.pow(n)).map(move |code| (0..n).map(|state| code / m.pow(state) % m).collect())
    }

    pub fn evaluate(&self, policy: &[usize], discount: f64, terminal: &[usize]) -> Vec<f64> {
        let (n, alive) = (self.states, |state| f64::from(!terminal.contains(&state)));
        let a = Mat::from_fn(n, n, |i, j| {
            f64::from(i == j) - alive(i) * discount * self.p(i, policy[i], j)
        });
        let costs = Mat::from_fn(n, 1, |i, _| alive(i) * self.cost(i, policy[i]));
        Lu::new(a).unwrap().solve(costs.as_ref()).col_as_slice(0).into()
    }

    /// Whether `policy` can reach state 0 from everywhere.
    pub fn reaches_zero(&self, policy: &[usize]) -> bool {
        let states = || 0..self.states;
        let grow = |near: Vec<bool>, _| {
            states()
                .map(|i| near[i] || states().any(|j| near[j] && self.p(i, policy[i], j) > 0.0))
                .collect()
        };
        !states().fold(states().map(|state| state == 0).collect(), grow).contains(&false)
    }

    /// Each state's long-run cost per step, from a high power of the lazy chain.
    pub fn gains(&self, policy: &[usize]) -> Vec<f64> {
        let n = self.states;
        let mut limit =
            Mat::from_fn(n, n, |i, j| 0.5 * (f64::from(i == j) + self.p(i, policy[i], j)));
        for _ in 0..30 {
            let square = Mat::from_fn(n, n, |i, j| {
                (0..n).map(|k| limit[(i, k)] * limit[(k, j)]).sum::<f64>()
            });
            limit = Mat::from_fn(n, n, |i, j| square[(i, j)] / square.row(i).sum());
        }
        (0..n).map(|i| (0..n).map(|j| limit[(i, j)] * self.cost(j, policy[j])).sum()).collect()
    }
}

/// The least of several vectors, entry by entry.
pub fn least(all: impl Iterator<Item = Vec<f64>>) -> Option<Vec<f64>> {
    all.reduce(|a, b| a.iter().zip(b).map(|(a, b)| a.min(b)).collect())
}
