//! Totals and chances of reaching a goal, state by state: against enumeration and closed forms.

use mdp::{Builder, Error, Model, Objective, Solution, Solver, Stream};
use proptest::prelude::*;

use crate::support::{Small, config, least};

/// The states from which `policy` can get to one that is `marked`.
fn leading_to(small: &Small, policy: &[usize], marked: Vec<bool>) -> Vec<bool> {
    let states = || 0..small.states;
    let leads = |near: &[bool], i: usize| {
        near[i] || (i > 0 && states().any(|j| near[j] && small.p(i, policy[i], j) > 0.0))
    };
    states().fold(marked, |near, _| states().map(|i| leads(&near, i)).collect())
}

/// A policy's expected sum of `payoff` before state 0, in the states that can get there, by an elimination
/// in which no chance cancels.
fn sums(small: &Small, policy: &[usize], payoff: impl Fn(usize) -> f64) -> Vec<f64> {
    let n = small.states;
    let alive = leading_to(small, policy, (0..n).map(|i| i == 0).collect());
    let row = |i: usize| (0..n).map(|j| small.p(i, policy[i], j)).chain([payoff(i)]).collect();
    let mut rows: Vec<Vec<f64>> = (0..n).map(row).collect();
    for k in (1..n).filter(|&k| alive[k]) {
        rows[k][k] = 0.0;
        let leaving: f64 = rows[k][..n].iter().sum();
        let own: Vec<f64> = rows[k].iter().map(|x| x / leaving).collect();
        for row in &mut rows {
            let through = std::mem::take(&mut row[k]);
            row.iter_mut().zip(&own).for_each(|(x, own)| *x += through * own);
        }
        rows[k] = own;
    }
    (0..n).map(|i| if i > 0 && alive[i] { rows[i][n] } else { 0.0 }).collect()
}

/// A policy's total cost until state 0, which is infinite where it may never get there.
fn costs(small: &Small, policy: &[usize]) -> Vec<f64> {
    let alive = leading_to(small, policy, (0..small.states).map(|i| i == 0).collect());
    let risky = leading_to(small, policy, alive.into_iter().map(|alive| !alive).collect());
    let totals = sums(small, policy, |i| small.cost(i, policy[i]));
    totals
        .into_iter()
        .zip(risky)
        .map(|(total, risky)| if risky { f64::INFINITY } else { total })
        .collect()
}

/// A sparse model whose chances span this many decades.
fn lopsided(seed: u64, n: usize, m: usize, density: f64, decades: usize) -> Small {
    let (mut small, mut stream) = (Small::random(seed, n, m, density), Stream::new(seed, 1));
    for row in small.transitions.chunks_mut(n) {
        row.iter_mut().for_each(|p| *p *= 0.1f64.powi(stream.below(decades) as i32));
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|p| *p /= total);
    }
    small
}

fn assert_near(found: &Solution, exact: &[f64], sizes: &[f64]) {
    for (state, (&value, (&exact, size))) in
        found.values.iter().zip(exact.iter().zip(sizes)).enumerate()
    {
        let allowed = (1e-6 * size).min(found.error_bound + 1e-13 * size) + 1e-280;
        assert!(
            value == exact || (value - exact).abs() <= allowed,
            "{state}: {value:e} for {exact:e}"
        );
        assert_eq!(value.is_finite(), exact.is_finite());
    }
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn totals_agree_with_enumeration(
        seed: u64, n in 2..6usize, m in 1..4usize, density in 0.0..0.5, free in 0.0..1.0, decades in 1..20usize,
        lift in prop::sample::select(vec![0.0, 0.0, 0.1, 0.4]),
    ) {
        let mut small = lopsided(seed, n, m, density, if seed.is_multiple_of(2) { 1 } else { decades });
        let mut stream = Stream::new(seed, 2);
        for cost in &mut small.costs {
            *cost = if stream.uniform() < free { 0.0 } else { (*cost - lift) * 10f64.powi(stream.below(decades) as i32) };
        }
        match small.model(&[0]).solve(1.0) {
            Ok(found) => {
                let sizes = sums(&small, &found.policy, |i| small.cost(i, found.policy[i]).abs());
                assert_near(&found, &costs(&small, &found.policy), &sizes);
                assert_near(&found, &least(small.policies().map(|policy| costs(&small, &policy))).unwrap(), &sizes);
            }
            Err(Error::Unbounded { .. }) => {
                // Some policy has a closed class that gains, which only a negative cost allows.
                prop_assert!(lift > 0.0);
            }
            Err(error) => panic!("{error}"),
        }
    }

    #[test]
    fn chances_agree_with_enumeration(
        seed: u64, n in 3..7usize, m in 1..4usize, density in 0.0..0.3, decades in 1..30usize, most: bool,
    ) {
        let mut small = lopsided(seed, n, m, density, decades);
        let (objective, sign) = if most { (Objective::Maximize, -1.0) } else { (Objective::Minimize, 1.0) };
        let found = small.model(&[]).reach(&[0], &[1], objective)?;
        for row in small.transitions[m * n..2 * m * n].chunks_mut(n) {
            row.iter_mut().enumerate().for_each(|(next, p)| *p = f64::from(next == 1));
        }
        let chances = |policy: &[usize]| {
            let mut chances = sums(&small, policy, |i| small.p(i, policy[i], 0));
            chances[0] = 1.0;
            chances
        };
        let signed = |values: Vec<f64>| values.into_iter().map(|value| sign * value).collect::<Vec<f64>>();
        let best = signed(least(small.policies().map(|policy| signed(chances(&policy)))).unwrap());
        assert_near(&found, &best, &best);
        assert_near(&found, &chances(&found.policy), &best);
    }
}

#[test]
fn a_trap_costs_infinitely_much_unless_it_gains() {
    let solve = |there: f64, back: f64| {
        let mut builder = Builder::new(4, Objective::Minimize);
        builder.pair(0, 0, 0.0, [(1, 0.5), (3, 0.5)]).pair(0, 1, 2.0, [(3, 1.0)]).terminal(3);
        builder.pair(1, 0, there, [(2, 1.0)]).pair(2, 0, back, [(1, 1.0)]);
        builder.build().unwrap().solve(1.0)
    };
    for (there, back) in [(1.0, 0.0), (0.0, 0.0), (-1.0, 2.0)] {
        let found = solve(there, back).unwrap();
        let exact = [2.0, f64::INFINITY, f64::INFINITY, 0.0];
        assert_near(&found, &exact, &[2.0; 4]);
        assert_eq!(found.policy[0], 1);
    }
    assert!(matches!(solve(-2.0, 1.0), Err(Error::Unbounded { state: 1 })));
}

#[test]
fn a_model_without_terminal_states_ends_where_nothing_happens() {
    let solve = |idling: f64| {
        let mut builder = Builder::new(2, Objective::Minimize);
        builder.pair(0, 0, 1.0, [(0, 0.5), (1, 0.5)]).pair(1, 0, idling, [(1, 1.0)]);
        builder.build().unwrap().solve(1.0)
    };
    assert_near(&solve(0.0).unwrap(), &[2.0, 0.0], &[2.0, 0.0]);
    assert!(matches!(solve(1.0), Err(Error::CannotTerminate { .. })));
}

/// A walk from 0 to `n` on this many rails, between which it may switch for nothing. It steps up with
/// one of the given chances.
fn walk(n: usize, rails: usize, ups: &[f64]) -> Model<'static> {
    let mut builder = Builder::new((n + 1) * rails, Objective::Minimize);
    for state in 0..(n + 1) * rails {
        if state < rails || state >= n * rails {
            builder.terminal(state);
            continue;
        }
        for (action, &up) in ups.iter().enumerate() {
            builder.pair(state, action, 1.0, [(state - rails, 1.0 - up), (state + rails, up)]);
        }
        if rails > 1 {
            builder.pair(state, ups.len(), 0.0, [(state ^ 1, 1.0)]);
        }
    }
    builder.build().unwrap()
}

#[test]
fn a_fair_walk_lasts_as_long_as_it_should() {
    for (n, rails, ups) in [(100_000, 1, &[0.5][..]), (300, 1, &[0.5, 0.5]), (20_000, 2, &[0.5])] {
        let exact: Vec<f64> = (0..=n).flat_map(|i| vec![(i * (n - i)) as f64; rails]).collect();
        assert_near(&walk(n, rails, ups).solve(1.0).unwrap(), &exact, &exact);
    }
}

#[test]
fn a_gamblers_chances_are_right_however_small() {
    for n in [40, 400, 4000] {
        for (objective, odds) in [(Objective::Maximize, 1.5f64), (Objective::Minimize, 3.0)] {
            let found = walk(n, 1, &[0.4, 0.25]).reach(&[n], &[], objective).unwrap();
            let chance = |i: i32| {
                odds.powi(i - n as i32) * (1.0 - odds.powi(-i)) / (1.0 - odds.powi(-(n as i32)))
            };
            let exact: Vec<f64> = (0..=n as i32).map(chance).collect();
            assert_near(&found, &exact, &exact);
        }
    }
}

#[test]
fn a_chance_that_is_all_but_sure_does_not_tempt_the_policy_to_dawdle() {
    let (n, solver) = (12_000, Solver { tolerance: 1e-8, ..Solver::default() });
    let found = solver.reach(&walk(n, 1, &[0.5, 0.55]), &[n], &[], Objective::Maximize).unwrap();
    let exact: Vec<f64> = (0..=n as i32).map(|i| 1.0 - (0.45f64 / 0.55).powi(i)).collect();
    assert_near(&found, &exact, &exact);
}

#[test]
fn a_fair_walk_is_stopped_on_the_concave_hull_of_its_prizes() {
    let (n, mut builder) = (5000, Builder::new(5001, Objective::Maximize));
    let prize = |i: usize| (9.0 * i as f64 / n as f64).sin().powi(2) * (i % n) as f64;
    for i in 1..n {
        builder.pair(i, 0, 0.0, [(i - 1, 0.5), (i + 1, 0.5)]).pair(i, 1, prize(i), [(n, 1.0)]);
    }
    let found = builder.terminal(0).terminal(n).clone().build().unwrap().solve(1.0).unwrap();
    let chord = |a: usize, b: usize, i: usize| {
        (prize(a) * (b - i) as f64 + prize(b) * (i - a) as f64) / (b - a) as f64
    };
    let mut hull = vec![0];
    for i in 1..=n {
        while let &[.., a, b] = &hull[..]
            && prize(b) <= chord(a, i, b)
        {
            hull.pop();
        }
        hull.push(i);
    }
    let between =
        |ends: &[usize]| (ends[0]..ends[1]).map(|i| chord(ends[0], ends[1], i)).collect::<Vec<_>>();
    let exact: Vec<f64> = hull.windows(2).flat_map(between).collect();
    assert_near(&found, &exact, &exact);
    // Moving each edge of the region by a state at a time would take about 500.
    assert!(found.sweeps < 200, "{}", found.sweeps);
}

#[test]
fn an_average_is_solved_in_the_order_of_its_components() {
    // All ends in a cycle of two states, unless it can stay for more in a `haven`.
    for haven in [0.0, 5.0] {
        let (n, mut stream) = (4000, Stream::new(0, 0));
        let mut builder = Builder::new(n, Objective::Maximize);
        for (state, action) in (0..n - 2).flat_map(|state| [(state, 0), (state, 1)]) {
            let steps = [0, 1].map(|_| ((state + 1 + stream.below(3)).min(n - 1), 0.5));
            builder.pair(state, action, stream.between(-1.0, 2.0), steps);
        }
        builder.pair(7, 2, haven, [(7, 1.0)]);
        builder.pair(n - 2, 0, 3.0, [(n - 1, 1.0)]).pair(n - 1, 0, -1.0, [(n - 2, 1.0)]);
        let (model, solver) = (builder.build().unwrap(), Solver::default());
        match solver.solve_average(&model) {
            Ok(found) => {
                assert!(
                    haven == 0.0
                        && found.sweeps == 1
                        && (found.gain - 1.0).abs() <= found.error_bound
                );
                assert_eq!(
                    found.policy,
                    solver.solve_average_from(&model, &vec![0.0; n]).unwrap().policy
                );
            }
            Err(error) => assert!(haven > 1.0 && matches!(error, Error::GainDiffers { .. })),
        }
    }
}

#[test]
fn a_component_too_tangled_to_factor_is_solved() {
    // Rewards are made to fit chosen values, which the other action cannot beat.
    let (n, mut stream) = (3000, Stream::new(0, 0));
    // At the last level every step costs.
    for (level, ending, tolerance) in [(1.0, 1e-2, 1e-6), (1.0, 1e-5, 1e-3), (-200.0, 1e-2, 1e-6)] {
        let exact: Vec<f64> =
            (0..=n).map(|i| if i < n { level + stream.uniform() } else { 0.0 }).collect();
        let mut builder = Builder::new(n + 1, Objective::Maximize);
        for (state, action) in (0..n).flat_map(|state| [(state, 0), (state, 1)]) {
            let mut row: Vec<_> =
                (0..4).map(|_| (stream.below(n), 0.25 * (1.0 - ending))).collect();
            row.push((n, ending));
            let later: f64 = row.iter().map(|&(next, p)| p * exact[next]).sum();
            builder.pair(state, action, exact[state] - later - 0.1 * f64::from(action == 0), row);
        }
        builder.terminal(n);
        let solver = Solver { tolerance, ..Solver::default() };
        let found = solver.solve(&builder.build().unwrap(), 1.0).unwrap();
        assert!(crate::support::distance(&found.values, &exact) <= found.error_bound);
        assert!(
            found.error_bound <= (f64::abs(level) + 1.0) * tolerance
                && found.policy[..n] == vec![1; n]
        );
    }
}

/// Blocks of states in the manner of a protocol: most steps are certain, many actions tie, and a block leads
/// only to itself and to earlier ones. State 0 is the goal and state 1 a hole.
fn protocol(seed: u64, blocks: usize, size: usize) -> Small {
    let (n, mut stream) = (2 + blocks * size, Stream::new(seed, 0));
    let mut small = Small::random(seed, n, 3, 0.0);
    for (pair, row) in small.transitions.chunks_mut(n).enumerate() {
        row.fill(0.0);
        let Some(state) = (pair / 3).checked_sub(2) else {
            row[pair / 3] = 1.0;
            continue;
        };
        // Certain steps go down, so that every policy ends.
        let (start, place) = (2 + state / size * size, state % size);
        if place > 0 && stream.uniform() < 0.75 {
            row[start + place - 1 - stream.below(place.min(3))] = 1.0;
        } else {
            row[start + stream.below(size)] += 0.9;
            row[if place == 0 { stream.below(start) } else { start + stream.below(place) }] += 0.1;
        }
    }
    small
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn a_protocols_chances_are_earned_and_cannot_be_bettered(seed: u64, blocks in 1..4usize, size in 20..60usize, most: bool) {
        let small = protocol(seed, blocks, size);
        let (objective, sign) = if most { (Objective::Maximize, 1.0) } else { (Objective::Minimize, -1.0) };
        let found = small.model(&[]).reach(&[0], &[1], objective)?;
        // Policy iteration by elimination, from the policy that was found.
        let mut policy = found.policy.clone();
        loop {
            let mut chances = sums(&small, &policy, |i| small.p(i, policy[i], 0));
            chances[0] = 1.0;
            assert_near(&found, &chances, &chances);
            let q = |i: usize, a: usize| sign * (0..small.states).map(|j| small.p(i, a, j) * chances[j]).sum::<f64>();
            let better = |(i, &held): (usize, &usize)| (0..3).find(|&a| q(i, a) - q(i, held) > 1e-12 * chances[i]).unwrap_or(held);
            let next: Vec<usize> = policy.iter().enumerate().map(better).collect();
            if std::mem::replace(&mut policy, next) == policy {
                break;
            }
        }
    }
}

#[test]
fn a_discounted_model_is_solved_in_the_order_of_its_components() {
    check_discounted(2);
    assert_eq!(check_discounted(0), 1);
}

/// Compares with value iteration, and returns the sweeps.
fn check_discounted(paired: usize) -> usize {
    let (n, mut stream) = (4000, Stream::new(0, 0));
    let mut builder = Builder::new(n, Objective::Minimize);
    for (state, action) in (0..n).flat_map(|state| [(state, 0), (state, 1)]) {
        // Of every twenty states, the `paired` ones lead to each other.
        let other = if state % 20 < paired { state ^ 1 } else { state };
        let later = (state + 1 + stream.below(3)).min(n - 1);
        builder.pair(state, action, stream.between(-1.0, 2.0), [(other, 0.3), (later, 0.7)]);
    }
    let model = builder.build().unwrap();
    let found = model.solve(0.99).unwrap();
    let exact =
        crate::support::solver(mdp::Method::ValueIteration, 1e-10).solve(&model, 0.99).unwrap();
    assert!(
        crate::support::distance(&found.values, &exact.values)
            <= found.error_bound + exact.error_bound
    );
    assert_eq!(found.policy, exact.policy);
    found.sweeps
}
