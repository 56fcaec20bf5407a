//! Models that are split between ranks, which here are threads.

mod answers;
mod checkpoints;
mod faults;
mod reach;

use mdp::ranks::Ranks;
use mdp::{Error, Generator, Model, Objective, Outcomes, OwnRows, Payoffs, Stream};

/// A cost, and next states with their chances.
type Pair = (f64, Vec<(usize, f64)>);

/// Each state's pairs. A terminal state has none.
#[derive(Clone)]
struct Table(Vec<Vec<Pair>>);

impl Generator for Table {
    fn states(&self) -> usize {
        self.0.len()
    }

    fn actions(&self, state: usize) -> usize {
        self.0[state].len()
    }

    fn transitions(&self, state: usize, action: usize, outcomes: &mut Outcomes) -> f64 {
        let (cost, row) = &self.0[state][action];
        row.iter().for_each(|&(next, p)| outcomes.push(next, p));
        *cost
    }
}

impl Table {
    fn new(states: usize, actions: usize, mut pair: impl FnMut(usize, usize) -> Pair) -> Self {
        Self((0..states).map(|s| (0..actions).map(|a| pair(s, a)).collect()).collect())
    }

    /// Every state leads anywhere.
    fn random(seed: u64, states: usize, branches: usize) -> Self {
        let mut stream = Stream::new(seed, 0);
        Self::new(states, 3, |_, _| {
            let row =
                (0..branches).map(|_| (stream.below(states), 1.0 / branches as f64)).collect();
            (0.1 + stream.uniform(), row)
        })
    }

    /// A queue near its capacity, which mixes slowly.
    fn queue(states: usize) -> Self {
        Self::new(states, 2, |s, a| {
            let serve = [0.48, 0.53][a];
            let row = vec![(s.saturating_sub(1), serve), ((s + 1).min(states - 1), 1.0 - serve)];
            (1.0 + 0.01 * s as f64 + a as f64, row)
        })
    }

    /// A slippery square, whose last corner is the goal.
    fn maze(side: usize) -> Self {
        let mut maze = Self::new(side * side, 4, |s, a| {
            let (x, y) = (s / side, s % side);
            let step = |k: usize| (k + 1).min(side - 1);
            let to =
                [(x.saturating_sub(1), y), (x, y.saturating_sub(1)), (step(x), y), (x, step(y))];
            let row = (0..4)
                .map(|way| (to[way].0 * side + to[way].1, if way == a { 0.85 } else { 0.05 }));
            (1.0 + (s % 3) as f64, row.collect())
        });
        maze.0[side * side - 1].clear();
        maze
    }

    fn costing(mut self, cost: impl Fn(usize, f64) -> f64) -> Self {
        for (state, pairs) in self.0.iter_mut().enumerate() {
            pairs.iter_mut().for_each(|pair| pair.0 = cost(state, pair.0));
        }
        self
    }

    fn whole(&self) -> Model<'static> {
        Model::generated(self.clone(), Objective::Minimize).unwrap()
    }

    /// The model of listed pairs, where ranks get states in proportion to `weights`. Only the first
    /// names the terminal states.
    fn split(&self, ranks: &Ranks, weights: &[usize]) -> Result<Model<'static>, Error> {
        let start = |rank| {
            self.0.len() * weights[..rank].iter().sum::<usize>() / weights.iter().sum::<usize>()
        };
        let (mut labels, mut costs, mut offsets) = (vec![], vec![], vec![0]);
        let (mut next, mut probabilities) = (vec![], vec![]);
        for state in start(ranks.rank())..start(ranks.rank() + 1) {
            for (action, (cost, row)) in self.0[state].iter().enumerate() {
                next.extend(row.iter().map(|entry| entry.0));
                probabilities.extend(row.iter().map(|entry| entry.1));
                labels.push((state, action));
                costs.push(*cost);
                offsets.push(next.len() as u32);
            }
        }
        let is_named = |state: &usize| ranks.rank() == 0 && self.0[*state].is_empty();
        let terminal: Vec<usize> = (0..self.0.len()).filter(is_named).collect();
        let (offsets, probabilities) = (offsets.leak(), probabilities.leak());
        let rows = OwnRows { states: self.0.len(), offsets, next: &next, probabilities };
        Model::split_pairs(ranks, rows, |row| labels[row], Payoffs::costs(&costs), &terminal)
    }
}

/// The result that all ranks got.
#[track_caller]
fn same<T: PartialEq + std::fmt::Debug>(mut results: Vec<T>) -> T {
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
    results.swap_remove(0)
}
