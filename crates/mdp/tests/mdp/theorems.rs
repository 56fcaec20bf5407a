//! The theorems of discounted dynamic programming, on random models.

use mdp::{Bellman, Error, Method, Solver, Stop, Stream};
use proptest::prelude::*;

use crate::support::{METHODS, Small, config, distance, least, size, solver};

fn small() -> impl Strategy<Value = Small> {
    (any::<u64>(), 1..6usize, 1..4usize, 0.0..1.0)
        .prop_map(|(seed, n, m, density)| Small::random(seed, n, m, density))
}

fn optimum(small: &Small, discount: f64, terminal: &[usize]) -> Vec<f64> {
    least(small.policies().map(|policy| small.evaluate(&policy, discount, terminal))).unwrap()
}

/// The least cost of some periods, by search through the tree of histories.
fn by_search(small: &Small, discount: f64, periods: usize, state: usize) -> f64 {
    let Some(left) = periods.checked_sub(1) else { return 0.0 };
    let later: Vec<f64> =
        (0..small.states).map(|next| by_search(small, discount, left, next)).collect();
    let expected = |action| {
        later.iter().enumerate().map(|(next, v)| small.p(state, action, next) * v).sum::<f64>()
    };
    (0..small.actions)
        .map(|action| small.cost(state, action) + discount * expected(action))
        .fold(f64::INFINITY, f64::min)
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn the_operator_contracts(small in small(), discount in 0.0..1.0, seed: u64) {
        let (model, mut stream) = (small.model(&[]), Stream::new(seed, 0));
        let bellman = Bellman::new(&model, discount)?;
        let [u, v] = [(); 2].map(|()| (0..small.states).map(|_| 10.0 * stream.normal()).collect::<Vec<_>>());
        let after = distance(&bellman.apply(&u)?.values, &bellman.apply(&v)?.values);
        prop_assert!(after <= discount * distance(&u, &v) + 1e-13);
    }

    #[test]
    fn values_rise_from_zero_to_the_optimum(small in small(), discount in 0.0..0.9) {
        let (model, optimum) = (small.model(&[]), optimum(&small, discount, &[]));
        let (bellman, mut values) = (Bellman::new(&model, discount)?, vec![0.0; small.states]);
        for _ in 0..200 {
            let next = bellman.apply(&values)?;
            for ((old, new), best) in values.iter().zip(&next.values).zip(&optimum) {
                prop_assert!(old - 1e-13 <= *new && *new <= best + 1e-13);
            }
            prop_assert!(distance(&next.values, &optimum) <= next.error_bound + 1e-14);
            values = next.values;
        }
        prop_assert!(distance(&values, &optimum) < 1e-7);
    }

    #[test]
    fn iterate_k_is_the_value_of_k_periods(small in small(), discount in 0.0..=1.0, periods in 0..5usize) {
        let model = small.model(&[]);
        let bellman = Bellman::new(&model, discount)?;
        let iterate = (0..periods).fold(vec![0.0; small.states], |u, _| bellman.apply(&u).unwrap().values);
        let searched: Vec<f64> = (0..small.states).map(|s| by_search(&small, discount, periods, s)).collect();
        let plan = model.solve_horizon(periods, discount, None)?;
        prop_assert!(distance(&iterate, &searched) < 1e-13);
        prop_assert!(distance(&plan.values[..small.states], &searched) < 1e-13);
        let followed = plan.policy.chunks(small.states).rev()
            .fold(vec![0.0; small.states], |u, policy| bellman.apply_policy(policy, &u).unwrap());
        prop_assert!(distance(&followed, &searched) < 1e-13);
    }

    #[test]
    fn policy_iteration_improves_and_ends(small in small(), discount in 0.0..0.999) {
        let (model, count) = (small.model(&[]), small.policies().count());
        let (bellman, mut policy) = (Bellman::new(&model, discount)?, vec![0; small.states]);
        for _ in 0..count {
            let values = small.evaluate(&policy, discount, &[]);
            policy = bellman.apply(&values)?.policy;
            let improved = small.evaluate(&policy, discount, &[]);
            prop_assert!(improved.iter().zip(&values).all(|(new, old)| *new <= old + 1e-9));
        }
        let found = solver(Method::PolicyIteration, 1e-9).solve(&model, discount)?;
        prop_assert!(found.sweeps <= count + 1);
        prop_assert_eq!(found.policy, policy);
    }

    #[test]
    fn every_method_agrees_with_enumeration(small in small(), discount in 0.0..0.98, ends: bool, digits in 1..11) {
        let terminal = if ends { &[0][..] } else { &[] };
        let (model, optimum) = (small.model(terminal), optimum(&small, discount, terminal));
        let (tolerance, slack) = (0.1f64.powi(digits), 1e-14 * size(&optimum));
        for method in METHODS {
            let found = solver(method, tolerance).solve(&model, discount)?;
            prop_assert!(found.error_bound <= tolerance * size(&optimum));
            prop_assert!(distance(&found.values, &optimum) <= found.error_bound + slack);
            let earned = small.evaluate(&found.policy, discount, terminal);
            prop_assert!(distance(&found.values, &earned) <= found.error_bound + slack);
        }
    }

    #[test]
    fn the_bound_holds_at_any_stage(small in small(), nines in 1..6, max_sweeps in 1..4usize) {
        let discount = 1.0 - 0.1f64.powi(nines);
        let found = match (Solver { max_sweeps, ..Solver::default() }).solve(&small.model(&[]), discount) {
            Err(Error::NotConverged { last, cause: Stop::Sweeps }) => *last,
            outcome => outcome?,
        };
        let optimum = optimum(&small, discount, &[]);
        prop_assert!(distance(&found.values, &optimum) <= found.error_bound + 1e-10 * size(&optimum));
    }

    #[test]
    fn the_bound_covers_rounding(small in small(), seed: u64) {
        // Dyadic numbers make these costs exact, so that the chosen values are the true ones.
        let (mut small, mut stream, discount) = (small, Stream::new(seed, 0), 1.0 - 0.5f64.powi(12));
        let (n, m) = (small.states, small.actions);
        let truth: Vec<f64> = (0..n).map(|_| 1e6 + stream.below(1000) as f64).collect();
        for (pair, row) in small.transitions.chunks_mut(n).enumerate() {
            row.fill(0.0);
            (0..8).for_each(|_| row[stream.below(n)] += 0.125);
            let expected: f64 = row.iter().zip(&truth).map(|(p, value)| p * value).sum();
            small.costs[pair] = truth[pair / m] - discount * expected + (pair % m) as f64;
        }
        let found = match solver(Method::Auto, 1e-17).solve(&small.model(&[]), discount) {
            Err(Error::NotConverged { last, cause: Stop::Precision }) => last,
            outcome => panic!("{outcome:?}"),
        };
        prop_assert!(distance(&found.values, &truth) <= found.error_bound && found.error_bound < 1e-4);
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn a_chain_sums_its_series(seed: u64, n in 2..20usize, density in 0.0..0.5, discount in 0.0..0.8) {
        let (small, policy) = (Small::random(seed, n, 1, density), vec![0; n]);
        let ends: &[usize] = if seed.is_multiple_of(2) { &[1] } else { &[] };
        let (chain, exact) = (small.model(ends).chain(&policy)?, small.evaluate(&policy, discount, ends));
        let found = chain.evaluate(discount)?;
        prop_assert!(distance(&found.values, &exact) <= found.error_bound + 1e-14);
        prop_assert!(distance(&chain.series(discount, 200)?, &exact) < 1e-13);
    }
}
