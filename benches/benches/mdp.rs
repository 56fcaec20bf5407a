//! Markov decision processes: each solver at a tiny size, a usual one, and ten times that.

use faer::linalg::solvers::Solve;
use faer::sparse::{SparseColMat, Triplet};
use mdp::{Actions, Approximator, Dynamics, Evaluator, Experience, FittedIteration, Mat, Model};
use mdp::{MonteCarlo, Objective, Payoffs, QLearning, ResidualFit, Simulator, Solver, Stream};
use mdp::{TemporalDifference, Transitions};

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

/// The matrix I − αP of a chain, for faer.
fn system(chain: &mdp::Chain, discount: f64) -> SparseColMat<usize, f64> {
    let ((offsets, next, probabilities), n) = (chain.transitions(), chain.states());
    let row = |i: usize| {
        let entry = move |k: usize| Triplet::new(i, next[k] as usize, -discount * probabilities[k]);
        (offsets[i] as usize..offsets[i + 1] as usize).map(entry).chain([Triplet::new(i, i, 1.0)])
    };
    SparseColMat::try_new_from_triplets(n, n, &(0..n).flat_map(row).collect::<Vec<_>>()).unwrap()
}

fn main() {
    let mut criterion = benches::quick().configure_from_args();
    let mut time = |name: &str, size: usize, job: &mut dyn FnMut()| {
        criterion.bench_function(&format!("mdp/{name}/{size}"), |bencher| bencher.iter(&mut *job));
    };
    for states in [16usize, 10_000, 100_000] {
        let (quick, stock) = (random(states), inventory(16.max(states / 30)));
        let (diffusion, grid) = (walk(states.isqrt(), 0.02), walk(states.isqrt(), 0.8));
        time("random", states, &mut || drop(quick.model(&[]).solve(0.99).unwrap()));
        time("inventory", stock.states, &mut || drop(stock.model(&[]).solve(0.999).unwrap()));
        time("diffusion", states, &mut || drop(diffusion.model(&[0]).solve(0.9999).unwrap()));
        time("total", states, &mut || drop(grid.model(&[0]).solve(1.0).unwrap()));

        let (model, policy) = (quick.model(&[]), vec![0; states]);
        let chain = diffusion.model(&[]).chain(&policy[..diffusion.states]).unwrap();
        time("average", states, &mut || drop(Solver::default().solve_average(&model).unwrap()));
        time("horizon", states, &mut || drop(model.solve_horizon(20, 1.0, None).unwrap()));
        time("stationary", states, &mut || drop(chain.stationary().unwrap()));

        let (matrix, payoffs) = (system(&chain, 0.9999), Mat::full(chain.states(), 1, -1.0));
        time("sparse LU", states, &mut || {
            drop(mdp::solve_by_lu(chain.transitions(), 0.9999, chain.payoffs()).unwrap())
        });
        time("sparse LU by faer", states, &mut || drop(matrix.sp_lu().unwrap().solve(&payoffs)));

        let (steps, mut trials) = (20 * states, model.environment(100).unwrap());
        let (learner, seen) = (
            QLearning { steps, ..QLearning::default() },
            Experience::collect(&mut trials, &policy, steps, 0).unwrap(),
        );
        time("q-learning", steps, &mut || drop(learner.learn(&mut trials, 0.9).unwrap()));
        for (name, evaluator) in
            [("td", Evaluator::Incremental { passes: 1 }), ("lstd", Evaluator::LeastSquares)]
        {
            let learner = TemporalDifference { lambda: 0.8, evaluator };
            time(name, steps, &mut || drop(learner.table(&seen, 0.9, states).unwrap()));
        }
    }

    let plant = Dynamics::new(1, 1, Objective::Minimize, |x, a, stream, next| {
        next[0] = 1.1 * x[0] + a[0] + 0.2 * stream.normal();
        x[0] * x[0] + a[0] * a[0]
    });
    let half = |x: &[f64], action: &mut [f64]| action[0] = -0.5 * x[0];
    let (chain, space) = (plant.under(&half), Approximator::Kernel { centers: 50 });
    let paths = MonteCarlo { paths: 100, ..MonteCarlo::default() };
    let solver = FittedIteration { approximator: space.clone(), ..FittedIteration::default() };
    for count in [10, 200, 2000] {
        let states = Mat::from_fn(count, 1, |i, _| 6.0 * i as f64 / count as f64 - 3.0);
        let (states, actions) = (states.as_ref(), Actions::unbounded(1));
        time("monte carlo", count, &mut || drop(paths.evaluate(&chain, 0.9, states).unwrap()));
        time("residual fit", count, &mut || {
            drop(ResidualFit::default().fit(&chain, 0.9, states, &space).unwrap())
        });
        time("fitted iteration", count, &mut || {
            drop(solver.solve(&plant, &actions, 0.9, states).unwrap())
        });
    }
    criterion.final_summary();
}
