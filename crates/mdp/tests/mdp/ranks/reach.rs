//! Ranks' chances of reaching a goal, against one process's other method and a closed form.

use mdp::ranks::on_threads;
use mdp::{Error, Objective, Solver, Stop, Stream};

use super::{Table, same};

const UNEVEN: &[usize] = &[2, 0, 3];

#[test]
fn chances_are_right_among_dead_ends_and_endless_cycles() {
    for seed in 0..40 {
        let (mut stream, states) = (Stream::new(seed, 0), 30);
        let mut table = Table::new(states, 1 + seed as usize % 3, |state, _| {
            let branches = 1 + stream.below(3);
            let near = |_| ((state + 27 + stream.below(7)) % states, 1.0 / branches as f64);
            (0.0, (0..branches).map(near).collect())
        });
        table.0[20].clear();
        let (whole, goal, avoid) = (table.whole(), [3, 25], [3, 8, 9, 27]);
        for objective in [Objective::Maximize, Objective::Minimize] {
            let (values, policy, bound) = same(on_threads(UNEVEN.len(), |ranks| {
                let model = table.split(ranks, UNEVEN).unwrap();
                let named = if ranks.rank() == 1 { &goal[..] } else { &[] };
                let found = model.reach(named, &avoid, objective).unwrap();
                let values = model.gather(&found.values).unwrap();
                (values, model.gather(&found.policy).unwrap(), found.error_bound)
            }));
            let mut followed = table.clone();
            for (pairs, action) in followed.0.iter_mut().zip(policy) {
                *pairs = pairs.get(action).cloned().into_iter().collect();
            }
            let exact = Solver { tolerance: 1e-10, ..Solver::default() };
            for model in [&whole, &followed.whole()] {
                let truth = exact.reach(model, &goal, &avoid, objective).unwrap();
                for (found, chance) in values.iter().zip(truth.values) {
                    let allowed = (bound + truth.error_bound).min(1e-6 * chance);
                    assert!((found - chance).abs() <= allowed, "{seed}: {found} is not {chance}");
                }
            }
        }
    }
}

#[test]
fn a_tiny_chance_meets_the_tolerance_unless_rounding_forbids() {
    let gambler = Table::new(61, 2, |coins, bets| {
        let bet = vec![((coins + 1).min(60), 0.1), (coins.saturating_sub(1), 0.9)];
        (0.0, if bets == 1 { bet } else { vec![(coins, 1.0)] })
    });
    on_threads(UNEVEN.len(), |ranks| {
        let model = gambler.split(ranks, UNEVEN).unwrap();
        let reach = |tolerance| {
            let solver = Solver { tolerance, ..Solver::default() };
            solver.reach(&model, &[60], &[0], Objective::Maximize)
        };
        let chance = model.gather(&reach(1e-9).unwrap().values).unwrap()[1];
        assert!((chance * (9f64.powi(60) - 1.0) / 8.0 - 1.0).abs() <= 1e-9);
        assert!(matches!(reach(1e-15), Err(Error::NotConverged { cause: Stop::Precision, .. })));
    });
}
