//! Learning from trials, against the exact solver.

use mdp::{
    Approximator, Bellman, Error, Evaluator, Experience, Mat, QLearning, Stream, TemporalDifference,
};

use proptest::prelude::*;

use crate::support::{Small, config, distance, size};

fn learners() -> impl Iterator<Item = TemporalDifference> {
    let evaluators = [Evaluator::LeastSquares, Evaluator::Incremental { passes: 2 }];
    evaluators
        .into_iter()
        .flat_map(|evaluator| [0.0, 0.7].map(|lambda| TemporalDifference { lambda, evaluator }))
}

#[test]
fn tables_approach_the_exact_values() {
    let (small, policy) = (Small::random(11, 8, 2, 0.5), [1, 0, 0, 1, 1, 0, 1, 0]);
    for (discount, terminal) in [(0.95, &[][..]), (1.0, &[0])] {
        let (model, exact) = (small.model(terminal), small.evaluate(&policy, discount, terminal));
        let seen =
            Experience::collect(&mut model.environment(50).unwrap(), &policy, 100_000, 0).unwrap();
        for learner in learners() {
            let table = learner.table(&seen, discount, 8).unwrap();
            assert!(distance(&table.values, &exact) < 0.03 * size(&exact), "{learner:?}");
            assert_eq!(table.visits.iter().sum::<usize>(), 100_000);
        }
    }
}

#[test]
fn lambda_one_gives_the_returns_of_an_episode() {
    let (states, next) =
        (Mat::from_fn(3, 1, |i, _| i as f64), Mat::from_fn(3, 1, |i, _| ((i + 1) % 3) as f64));
    let seen =
        Experience::new(states.as_ref(), &[1.0, 2.0, 4.0], next.as_ref(), &[false, false, true])
            .unwrap();
    let learner = TemporalDifference { lambda: 1.0, ..TemporalDifference::default() };
    assert_eq!(learner.table(&seen, 0.5, 4).unwrap().values, [3.0, 4.0, 4.0, 0.0]);
    assert!(matches!(learner.table(&seen, 0.5, 2), Err(Error::Input(_))));
}

#[test]
fn features_learn_a_quadratic_value() {
    // In its own large units, x' = x / 2 + noise at a cost of x².
    let (mut stream, mut path) = (Stream::new(0, 0), vec![0.0]);
    (0..40_000).for_each(|step| path.push(0.5 * path[step] + 1e3 * stream.normal()));
    let column = |from: usize| Mat::from_fn(40_000, 1, |i, _| path[from + i]);
    let costs: Vec<f64> = path[..40_000].iter().map(|x| x * x).collect();
    let seen =
        Experience::new(column(0).as_ref(), &costs, column(1).as_ref(), &[false; 40_000]).unwrap();
    let exact = |x: f64| (x * x + 9e6) / (1.0 - 0.9 * 0.25);
    for learner in learners() {
        let value = learner.fit(&seen, 0.9, &Approximator::Polynomial { degree: 2 }).unwrap();
        let found = value.predict(Mat::from_fn(2, 1, |i, _| 2e3 * i as f64).as_ref()).unwrap();
        (0..2).for_each(|i| {
            assert!((found[(i, 0)] / exact(2e3 * i as f64) - 1.0).abs() < 0.04, "{learner:?}")
        });
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn q_learning_finds_the_exact_q_values(seed: u64, n in 2..7usize, m in 1..4usize, long: bool) {
        let small = if long { Small::random(seed, 20, 1, 1.0) } else { Small::random(seed, n, m, 0.6) };
        let model = small.model(&[]);
        let q = Bellman::new(&model, 0.9)?.q_values(&model.solve(0.9)?.values)?;
        let learner = QLearning { steps: 300_000, seed, ..QLearning::default() };
        let learned = learner.learn(&mut model.environment(10)?, 0.9)?;
        prop_assert!(distance(&learned.q_values, &q) < 0.01 * size(&q));
    }

    #[test]
    fn a_table_solves_the_equations_of_its_traces(seed: u64, lambda in 0.0..1.0) {
        let small = Small::random(seed, 9, 1, 0.5);
        let seen = Experience::collect(&mut small.model(&[0]).environment(30)?, &[0; 9], 2000, seed)?;
        let (from, to) = (seen.states(), seen.next_states());
        // The two sizes take the dense and the sparse way.
        for states in [9, 1000] {
            let values = TemporalDifference { lambda, ..Default::default() }.table(&seen, 0.9, states)?.values;
            let (mut trace, mut sums) = ([0.0; 9], [0.0; 9]);
            for (t, (payoff, &ended)) in seen.payoffs().iter().zip(seen.terminated()).enumerate() {
                let goes_on = t > 0 && !seen.terminated()[t - 1] && to[(t - 1, 0)] == from[(t, 0)];
                trace = trace.map(|z| 0.9 * lambda * z * f64::from(goes_on));
                trace[from[(t, 0)] as usize] += 1.0;
                let error = payoff + 0.9 * f64::from(!ended) * values[to[(t, 0)] as usize] - values[from[(t, 0)] as usize];
                (0..9).for_each(|state| sums[state] += trace[state] * error / 2000.0);
            }
            prop_assert!(size(&sums) < 1e-5 * size(&values));
        }
    }
}
