//! Totals until termination, averages, and stationary distributions.

use mdp::{Builder, Chain, Error, Objective, Payoffs, Solver, Stream, Transitions};
use proptest::prelude::*;

use crate::support::{Small, config, distance, least, size};

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn chances_of_reaching_a_goal_agree_with_enumeration(seed: u64, n in 3..7usize, m in 1..4usize, density in 0.0..0.3) {
        // State 0 is the goal, and state 1 a hole, which leads there for no reward.
        let mut small = Small::random(seed, n, m, density);
        small.transitions[m * n..2 * m * n].chunks_mut(n).for_each(|row| row.iter_mut().enumerate().for_each(|(next, p)| *p = f64::from(next == 0)));
        small.costs = (0..n * m).map(|pair| if pair / m == 1 { 0.0 } else { -small.transitions[pair * n] }).collect();
        let proper = small.policies().filter(|policy| small.reaches_zero(policy));
        if let Some(optimum) = least(proper.map(|policy| small.evaluate(&policy, 1.0, &[0]))) {
            let found = small.model(&[0]).solve(1.0)?;
            prop_assert!(small.reaches_zero(&found.policy));
            let earned = small.evaluate(&found.policy, 1.0, &[0]);
            prop_assert!(distance(&found.values, &optimum).max(distance(&found.values, &earned)) <= found.error_bound + 1e-13);
        }
    }

    #[test]
    fn averages_agree_with_enumeration(seed: u64, n in 1..5usize, m in 1..4usize, density in -0.3..0.5) {
        let small = Small::random(seed, n, m, density);
        let gains = least(small.policies().map(|policy| small.gains(&policy))).unwrap();
        match Solver::default().solve_average(&small.model(&[])) {
            Ok(found) => {
                prop_assert!(distance(&gains, &vec![found.gain; n]) <= found.error_bound + 1e-12);
                prop_assert!(distance(&small.gains(&found.policy), &vec![found.gain; n]) <= found.error_bound + 1e-12);
                prop_assert!(found.error_bound <= 1e-6);
            }
            Err(Error::GainDiffers { low_state, at_most, high_state, at_least }) => {
                prop_assert!(gains[low_state] <= at_most + 1e-12 && at_most < at_least && at_least <= gains[high_state] + 1e-12);
            }
            Err(error) => panic!("{error}"),
        }
    }
}

/// States 0 and 1 lead to each other at the given costs, and state 0 may end at a cost of 1.
fn circuit(there: f64, back: f64) -> Result<mdp::Solution, Error> {
    let mut builder = Builder::new(3, Objective::Minimize);
    builder
        .pair(0, 0, there, [(1, 1.0)])
        .pair(1, 0, back, [(0, 1.0)])
        .pair(0, 1, 1.0, [(2, 1.0)])
        .terminal(2);
    builder.build()?.solve(1.0)
}

#[test]
fn cycles_are_told_apart_by_their_cost() {
    for (there, back) in [(0.0, 0.0), (-1.0, 1.5)] {
        let found = circuit(there, back).unwrap();
        assert!(distance(&found.values, &[1.0, 1.0 + back, 0.0]) <= found.error_bound);
        assert_eq!(found.policy[0], 1);
    }
    assert!(matches!(circuit(-1.0, 0.5), Err(Error::Unbounded { state: 0 })));
    assert!(matches!(circuit(2.0, -2.0), Err(Error::BalancedCycle { state: 0 })));
}

#[test]
fn dawdling_for_ages_does_not_spoil_a_probability() {
    // A prize lies at the far end of a line, against a drift. Each state may also quit for half.
    // With a larger prize that is out of reach, the graph alone does not show the values.
    for (n, prize, elsewhere) in [
        (60, 0.0, 0.0),
        (60, 1.0, 0.0),
        (60, 0.0, 2.0),
        (60, 1.0, 2.0),
        (1000, 0.0, 2.0),
        (1000, 1.0, 2.0),
    ] {
        let mut builder = Builder::new(n + 2, Objective::Maximize);
        builder.pair(n + 1, 0, elsewhere, [(n, 1.0)]);
        for state in 0..n {
            let reward = 0.25 * prize * f64::from(state == n - 1);
            builder.pair(state, 0, reward, [(state.saturating_sub(1), 0.75), (state + 1, 0.25)]);
            builder.pair(state, 1, 0.5, [(n, 1.0)]);
        }
        builder.terminal(n);
        let found = builder.build().unwrap().solve(1.0).unwrap();
        assert!(distance(&found.values[..n], &vec![f64::max(prize, 0.5); n]) <= found.error_bound);
        assert!(found.error_bound < 2e-6 && found.sweeps < 100);
    }
}

#[test]
fn the_wait_for_an_overflow_is_found_however_long() {
    let (n, mut builder) = (200, Builder::new(201, Objective::Minimize));
    for state in 0..n {
        builder.pair(state, 0, 1.0, [(state.saturating_sub(1), 0.75), (state + 1, 0.25)]);
    }
    builder.terminal(n);
    let found = builder.build().unwrap().solve(1.0).unwrap();
    let exact = 3f64.powi(n as i32 + 1);
    assert!(
        (found.values[0] - exact).abs() <= found.error_bound && found.error_bound < 1e-6 * exact
    );
}

/// A policy's totals until state 0, by an elimination in which nothing cancels.
fn totals_without_subtracting(small: &Small, policy: &[usize]) -> Vec<f64> {
    let n = small.states;
    let row = |i: usize| {
        (0..n).map(|j| small.p(i, policy[i], j)).chain([small.cost(i, policy[i])]).collect()
    };
    let mut rows: Vec<Vec<f64>> = (0..n).map(row).collect();
    for k in 1..n {
        rows[k][k] = 0.0;
        let leaving: f64 = rows[k][..n].iter().sum();
        let own: Vec<f64> = rows[k].iter().map(|x| x / leaving).collect();
        for row in &mut rows {
            let through = std::mem::take(&mut row[k]);
            row.iter_mut().zip(&own).for_each(|(x, own)| *x += through * own);
        }
        rows[k] = own;
    }
    (0..n).map(|i| if i == 0 { 0.0 } else { rows[i][n] }).collect()
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn rare_transitions_do_not_spoil_a_total(seed: u64, n in 2..6usize, m in 1..4usize, free in 0.0..1.0) {
        let (mut small, mut stream) = (Small::random(seed, n, m, 0.4), Stream::new(seed, 1));
        small.costs.iter_mut().filter(|cost| **cost < free).for_each(|cost| *cost = 0.0);
        for row in small.transitions.chunks_mut(n) {
            row.iter_mut().for_each(|p| *p *= 0.1f64.powi(stream.below(25) as i32));
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|p| *p /= total);
        }
        let proper = small.policies().filter(|policy| small.reaches_zero(policy));
        if let Some(optimum) = least(proper.map(|policy| totals_without_subtracting(&small, &policy))) {
            let found = small.model(&[0]).solve(1.0)?;
            let (earned, slack) = (totals_without_subtracting(&small, &found.policy), 1e-14 * size(&optimum));
            prop_assert!(distance(&found.values, &optimum).max(distance(&found.values, &earned)) <= found.error_bound + slack);
            prop_assert!(found.error_bound <= 1e-6 * size(&optimum));
        }
    }
}

#[test]
fn rare_transitions_do_not_spoil_an_average() {
    for (chance, seed) in (0..400).flat_map(|seed| [(5e-10, seed), (1e-12, seed)]) {
        let (mut small, mut stream) = (Small::random(seed, 4, 2, 0.0), Stream::new(seed, 1));
        let absent = small.transitions.iter_mut().filter(|p| **p == 0.0);
        absent.for_each(|p| *p = chance * f64::from(stream.uniform() < 0.4));
        let model = small.model(&[]);
        let gains = |policy: &[usize]| {
            let chain = model.chain(policy).unwrap();
            let from = |state: usize| {
                let shares =
                    chain.stationary_from(&[0, 1, 2, 3].map(|start| f64::from(start == state)));
                shares.unwrap().iter().zip(chain.payoffs()).map(|(p, cost)| p * cost).sum()
            };
            (0..4).map(from).collect::<Vec<f64>>()
        };
        let best = least(small.policies().map(|policy| gains(&policy))).unwrap();
        match Solver::default().solve_average(&model) {
            Ok(found) => {
                let error = |gains: &[f64]| distance(gains, &[found.gain; 4]);
                assert!(
                    error(&best).max(error(&gains(&found.policy))) <= found.error_bound + 1e-15
                );
                assert!(found.error_bound <= 1e-6 * found.gain);
            }
            Err(Error::GainDiffers { low_state, high_state, .. }) => {
                assert!(best[low_state] < best[high_state])
            }
            Err(error) => panic!("{chance}, {seed}: {error}"),
        }
    }
}

#[test]
fn a_periodic_chain_has_an_average() {
    for period in [2, 1000] {
        let mut builder = Builder::new(period, Objective::Maximize);
        (0..period).for_each(|state| {
            _ = builder.pair(state, 0, f64::from(state == 0), [((state + 1) % period, 1.0)])
        });
        let found = Solver::default().solve_average(&builder.build().unwrap()).unwrap();
        assert!((found.gain * period as f64 - 1.0).abs() < 1e-6);
        assert!((found.bias[1] - (found.gain - 1.0)).abs() < 1e-3);
    }
}

#[test]
fn a_queue_has_a_geometric_stationary_distribution() {
    for (n, up) in [(50usize, 0.3), (3000, 0.499)] {
        let mut builder = Builder::new(n, Objective::Minimize);
        for state in 0..n {
            builder.pair(
                state,
                0,
                0.0,
                [(state.saturating_sub(1), 1.0 - up), ((state + 1).min(n - 1), up)],
            );
        }
        let found = builder.build().unwrap().chain(&vec![0; n]).unwrap().stationary().unwrap();
        let ratio: f64 = up / (1.0 - up);
        let exact: Vec<f64> = (0..n as i32)
            .map(|k| ratio.powi(k) * (1.0 - ratio) / (1.0 - ratio.powi(n as i32)))
            .collect();
        assert!(distance(&found, &exact) < 1e-10);
    }
}

#[test]
fn weak_links_decide_the_stationary_distribution() {
    let chain = |p: [f64; 4]| {
        Chain::new(Transitions::dense(2, &p[..]), Payoffs::rewards(&[0.0; 2]), &[]).unwrap()
    };
    assert!(
        distance(&chain([1.0, 1e-20, 3e-20, 1.0]).stationary().unwrap(), &[0.75, 0.25]) < 1e-15
    );
    assert!(matches!(
        chain([1.0, 0.0, 0.0, 1.0]).stationary(),
        Err(Error::SeveralClasses { first: 0, second: 1 })
    ));
}

/// Metropolis's chain, whose distribution is in proportion to exp(−energy), given each state's neighbours.
fn check_metropolis(energies: &[f64], neighbours: impl Fn(usize) -> Vec<usize>) {
    let mut builder = Builder::new(energies.len(), Objective::Minimize);
    for (state, energy) in energies.iter().enumerate() {
        let step = |next: usize| (next, 0.1 * (energy - energies[next]).exp().min(1.0));
        let steps: Vec<(usize, f64)> = neighbours(state).into_iter().map(step).collect();
        let stay = 1.0 - steps.iter().map(|step| step.1).sum::<f64>();
        builder.pair(state, 0, 0.0, steps.into_iter().chain([(state, stay)]));
    }
    let chain = builder.build().unwrap().chain(&vec![0; energies.len()]).unwrap();
    let total: f64 = energies.iter().map(|energy| (-energy).exp()).sum();
    let error = |(found, energy): (f64, &f64)| (found - (-energy).exp() / total).abs();
    assert!(chain.stationary().unwrap().into_iter().zip(energies).map(error).sum::<f64>() < 1e-9);
}

#[test]
fn a_large_chain_shares_its_time_between_two_wells() {
    let well = |x: f64, barrier: f64| barrier * (x * x - 1.0).powi(2) + x;
    for barrier in [0.0, 60.0, 2000.0] {
        let line: Vec<f64> =
            (0..3000).map(|i| well(f64::from(i) / 1000.0 - 1.5, barrier)).collect();
        check_metropolis(&line, |i| vec![i.saturating_sub(1), (i + 1).min(2999)]);
        let cube: Vec<f64> =
            (0..1024).map(|i| well(f64::from(i % 16) / 6.0 - 1.25, barrier.min(60.0))).collect();
        check_metropolis(&cube, |i| {
            let along = [i - usize::from(i % 16 > 0), i + usize::from(i % 16 < 15)];
            (4..10).map(|bit| i ^ 1 << bit).chain(along).collect()
        });
    }
}

#[test]
fn dawdling_is_bounded_to_a_tight_tolerance_too() {
    // The tolerance is tighter than elimination can certify on so many states.
    let (n, mut builder) = (2000, Builder::new(2002, Objective::Maximize));
    for state in 0..n {
        builder.pair(state, 0, 0.0, [(state.saturating_sub(1), 0.75), (state + 1, 0.25)]);
        builder.pair(state, 1, 0.5, [(n, 1.0)]);
    }
    builder.pair(n + 1, 0, 1.0, [(n, 0.5), (0, 0.5)]).terminal(n);
    let solver = Solver { tolerance: 1e-11, ..Solver::default() };
    let found = solver.solve(&builder.build().unwrap(), 1.0).unwrap();
    assert!(distance(&found.values[..n], &vec![0.5; n]) <= found.error_bound);
    assert!(found.error_bound <= 1.25e-11);
}
