//! Models large or slow enough to reach each of the default method's paths.

use mdp::{Builder, Generator, Model, Objective, Outcomes, Solution, Stream};

use crate::support::{distance, size};

type Row = (f64, Vec<(usize, f64)>);

/// Each state's rewards and rows.
struct Family {
    rows: Vec<Vec<Row>>,
}

impl Family {
    fn new(states: usize, actions: usize, mut row: impl FnMut(usize, usize) -> Row) -> Self {
        Self { rows: (0..states).map(|s| (0..actions).map(|a| row(s, a)).collect()).collect() }
    }

    fn shuffled(mut self) -> Self {
        let mut names: Vec<usize> = (0..self.rows.len()).collect();
        Stream::new(0, 0).shuffle(&mut names);
        self.rows
            .iter_mut()
            .flatten()
            .flat_map(|row| &mut row.1)
            .for_each(|entry| entry.0 = names[entry.0]);
        let mut named: Vec<_> = names.into_iter().zip(self.rows).collect();
        named.sort_by_key(|state| state.0);
        Self { rows: named.into_iter().map(|state| state.1).collect() }
    }

    fn build(&self) -> Result<Model<'static>, mdp::Error> {
        let mut builder = Builder::new(self.rows.len(), Objective::Maximize);
        for (state, rows) in self.rows.iter().enumerate() {
            for (action, (reward, outcomes)) in rows.iter().enumerate() {
                builder.pair(state, action, *reward, outcomes.iter().copied());
            }
        }
        builder.build()
    }

    /// Checks the answer by a plain sweep of its own.
    fn check(&self, found: &Solution, discount: f64) {
        let q = |row: &Row| {
            row.0 + discount * row.1.iter().map(|&(next, p)| p * found.values[next]).sum::<f64>()
        };
        let best: Vec<f64> =
            self.rows.iter().map(|rows| rows.iter().map(q).fold(f64::MIN, f64::max)).collect();
        let chosen: Vec<f64> =
            self.rows.iter().zip(&found.policy).map(|(rows, &action)| q(&rows[action])).collect();
        let allowed = (1.0 - discount) * found.error_bound + 1e-14 * size(&best);
        assert!(
            distance(&best, &found.values) <= allowed
                && distance(&chosen, &found.values) <= allowed
        );
        assert!(
            found.error_bound <= 1e-6 * size(&best) && found.sweeps < 100,
            "{} sweeps",
            found.sweeps
        );
    }
}

impl Generator for &Family {
    fn states(&self) -> usize {
        self.rows.len()
    }

    fn actions(&self, state: usize) -> usize {
        self.rows[state].len()
    }

    fn transitions(&self, state: usize, action: usize, outcomes: &mut Outcomes) -> f64 {
        let (reward, row) = &self.rows[state][action];
        row.iter().for_each(|&(next, p)| outcomes.push(next, p));
        *reward
    }
}

fn random(states: usize, branches: usize) -> Family {
    let mut stream = Stream::new(1, 0);
    Family::new(states, 6, |_, _| {
        (
            stream.uniform(),
            (0..branches).map(|_| (stream.below(states), 1.0 / branches as f64)).collect(),
        )
    })
}

/// A square in which each action tilts a random walk toward one side, and a rare jump leads to a hub.
fn walk(side: usize, tilt: f64, jump: f64, reward: impl Fn(usize) -> f64) -> Family {
    Family::new(side * side, 4, |state, action| {
        let (x, y) = (state / side, state % side);
        let near = [
            (x.saturating_sub(1), y),
            ((x + 1).min(side - 1), y),
            (x, y.saturating_sub(1)),
            (x, (y + 1).min(side - 1)),
        ];
        let p = |way| (1.0 - jump) * ((1.0 - tilt) / 4.0 + tilt * f64::from(way == action));
        let moves = near.iter().enumerate().map(|(way, (x, y))| (x * side + y, p(way)));
        (reward(state), moves.chain((jump > 0.0).then_some((side + 3, jump))).collect())
    })
}

/// Orders arrive before demand, so many pairs share a row; unless `jitter` makes each differ.
fn stock(states: usize, jitter: f64) -> Family {
    Family::new(states, 30, |state, order| {
        let level = (state + order).min(states - 1);
        let p = |demand: usize| 0.1 + jitter * (state as f64).sin() * (demand as f64 - 4.5);
        let reward = level.min(9) as f64 - 0.01 * level as f64 - 5.0 * f64::from(order > 0);
        (reward, (0..10).map(|demand| (level.saturating_sub(demand), p(demand))).collect())
    })
}

fn families() -> Vec<Family> {
    let hills =
        |state: usize| (0.11 * (state % 70) as f64).sin() * (0.13 * (state / 70) as f64).cos();
    let goal = |state| f64::from(state == 777) - 1.0;
    let band = |state: usize, action| {
        let weight =
            |next: usize| (-((next + 2) as f64 - (state + action) as f64).powi(2) / 8.0).exp();
        let total: f64 = (0..200).map(weight).sum();
        (hills(state), (0..200).map(|next| (next, weight(next) / total)).collect())
    };
    vec![
        random(3000, 1),
        random(20_000, 7),
        walk(70, 0.02, 0.0, hills),
        walk(70, 0.1, 1e-4, hills).shuffled(),
        walk(50, 0.8, 0.0, goal).shuffled(),
        stock(600, 0.0),
        stock(600, 0.01).shuffled(),
        Family::new(200, 4, band),
    ]
}

#[test]
fn the_default_solves_every_family_at_every_discount() {
    for family in families() {
        let model = family.build().unwrap();
        for discount in [0.5, 0.95, 0.99999] {
            family.check(&model.solve(discount).unwrap(), discount);
        }
        let generated = Model::generated(&family, Objective::Maximize).unwrap();
        family.check(&generated.solve(0.999).unwrap(), 0.999);
    }
}

#[test]
fn one_absorbing_state_among_many_is_worth_nothing() {
    let (mut family, discount) = (random(3000, 7), 0.9999);
    family.rows[0] = vec![(0.0, vec![(0, 1.0)])];
    let found = family.build().unwrap().solve(discount).unwrap();
    family.check(&found, discount);
    assert!(found.values[0].abs() <= found.error_bound);
}

#[test]
fn the_thread_count_changes_no_bit() {
    for family in [random(20_000, 7), stock(5000, 0.0)] {
        let solve = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| family.build().unwrap().solve(0.999).unwrap())
        };
        assert_eq!(solve(1), solve(3));
    }
}

#[test]
fn a_fault_is_found_among_merged_and_generated_rows() {
    let mut family = stock(600, 0.0);
    family.rows[411][17].1[3].1 = 0.2;
    let error = Model::generated(&family, Objective::Maximize).unwrap_err();
    assert!(error.to_string().starts_with("state 411, action 17 has probabilities that sum to 1."));
    assert_eq!(family.build().unwrap_err().to_string(), error.to_string());
}
