//! Whatever goes wrong on one rank is the same error on all, after which the ranks go on.

use std::ops::ControlFlow::{Break, Continue};

use mdp::ranks::{Ranks, on_threads};
use mdp::trace::Expr;
use mdp::{Bellman, Error, Model, Objective, OwnRows, Payoffs, Sizes, Solver, Step, progress};

use super::{Table, same};

const EVEN: &[usize] = &[1, 1, 1];

fn message<T>(job: impl Fn(&Ranks) -> Result<T, Error> + Sync) -> String {
    same(on_threads(EVEN.len(), |ranks| {
        let message = job(ranks).err().expect("the call must fail").to_string();
        Table::random(0, 9, 2).split(ranks, EVEN).unwrap().solve(0.5).unwrap();
        message
    }))
}

#[test]
fn a_bad_pair_is_named_as_in_one_process() {
    let spoilers: [fn(&mut super::Pair); 4] = [
        |pair| pair.0 = f64::NAN,
        |pair| pair.1[0] = (2, -0.5),
        |pair| pair.1[1].0 = 31,
        |pair| pair.1[1].1 = 0.9,
    ];
    for spoil in spoilers {
        let mut table = Table::random(1, 30, 2);
        spoil(&mut table.0[17][2]);
        let alone = Model::generated(table.clone(), Objective::Minimize).unwrap_err();
        let expected = format!("on rank 1: {alone}");
        assert_eq!(message(|ranks| table.split(ranks, EVEN)), expected);
        assert_eq!(
            message(|ranks| Model::split_generated(ranks, table.clone(), Objective::Minimize)),
            expected
        );
    }
    let mut table = Table::random(1, 30, 2);
    table.0[29][0].1[0].0 = 1 << 40;
    let generated =
        message(|ranks| Model::split_generated(ranks, table.clone(), Objective::Minimize));
    assert!(generated.contains("leads to state 1099511627776, but the model has 30 states"));
    assert_eq!(message(|ranks| table.split(ranks, EVEN)), generated);
}

#[test]
fn a_bad_step_is_named_as_in_one_process() {
    let step = Step::by_period(Sizes::new(&[30], &[], &[]), |s, _, _, t| {
        ([s[0] + t.equals(2.0)], s[0], Expr::from(1.0))
    });
    let step = step.unwrap();
    let solve = |model: Model| model.solve_horizon(4, 1.0, None);
    let alone = solve(Model::from_step(step.clone(), Objective::Minimize).unwrap()).unwrap_err();
    let split =
        message(|ranks| solve(Model::split_step(ranks, step.clone(), Objective::Minimize)?));
    assert_eq!(split, format!("on rank 2: {alone}"));
}

#[test]
fn ranks_must_be_given_the_same_problem() {
    let table = Table::random(2, 30, 2);
    let discounts = message(|ranks| table.split(ranks, EVEN)?.solve([0.9, 0.9, 0.8][ranks.rank()]));
    assert_eq!(discounts, "ranks 0 and 2 were given different settings for the solver");
    let bad = message(|ranks| table.split(ranks, EVEN)?.solve([0.9, 2.0, 0.9][ranks.rank()]));
    assert!(bad.starts_with("on rank 1: discount is 2"));
    let sizes = message(|ranks| Table::random(2, 30 + ranks.rank(), 2).split(ranks, EVEN));
    assert!(sizes.ends_with("different numbers of states"));
    let steps = message(|ranks| {
        let cost = Expr::from(ranks.rank() as f64);
        let step = Step::new(Sizes::new(&[6], &[], &[]), |s, _, _| ([s[0]], cost, 1.0.into()))?;
        Model::split_step(ranks, step, Objective::Minimize)
    });
    assert!(steps.ends_with("different steps"));
    let calls = message(|ranks| {
        let model = table.split(ranks, EVEN)?;
        if ranks.rank() == 0 {
            model.solve(0.9).map(drop)
        } else {
            model.solve_horizon(2, 0.9, None).map(drop)
        }
    });
    assert_eq!(calls, Error::OutOfStep.to_string());
    let shuffled = message(|ranks| {
        let rows = OwnRows { states: 3, offsets: &[0, 1], next: &[0], probabilities: &[1.0] };
        Model::split_pairs(ranks, rows, |_| (2 - ranks.rank(), 0), Payoffs::none(), &[])
    });
    assert!(shuffled.starts_with("rank 1 gives state 1, and a later rank gives state 0"));
}

#[test]
fn what_ranks_cannot_do_is_an_error() {
    let table = Table::maze(5);
    let calls: [fn(&Model) -> _; 5] = [
        |model| model.chain(&vec![0; model.states()]).map(drop),
        |model| model.to_bytes().map(drop),
        |model| model.with_payoffs(Payoffs::none()).map(drop),
        |model| Bellman::new(model, 0.9).map(drop),
        |model| Solver::default().solve_gains(model).map(drop),
    ];
    for call in calls {
        assert_eq!(message(|ranks| call(&table.split(ranks, EVEN)?)), Error::Split.to_string());
    }
    let total = |table: Table| message(|ranks| table.split(ranks, EVEN)?.solve(1.0));
    assert_eq!(total(table.clone().costing(|state, _| state as f64)), Error::NotCostly.to_string());
    let mut trap = table;
    trap.0[12] = vec![(1.0, vec![(12, 1.0)])];
    assert_eq!(total(trap), Error::CannotTerminate { state: 12 }.to_string());
}

#[test]
fn unequal_gains_are_proved_across_ranks() {
    let classes =
        Table::new(30, 1, |s, _| ((1 + s % 2) as f64, vec![((s + 2) % 30, 0.5), (s, 0.5)]));
    let found = message(|ranks| Solver::default().solve_average(&classes.split(ranks, EVEN)?));
    assert!(found.starts_with("the best average differs"), "{found}");
}

#[test]
fn a_rank_that_is_cancelled_at_any_point_stops_all() {
    let table = Table::queue(90);
    for patience in (0..).map(|k| k * k) {
        let outcome = same(on_threads(EVEN.len(), |ranks| {
            let mut left = if ranks.rank() == patience % 3 { patience } else { usize::MAX };
            let observer =
                move |_| left.checked_sub(1).map(|fewer| left = fewer).map_or(Break(()), Continue);
            let outcome = progress::observe(observer, || table.split(ranks, EVEN)?.solve(0.9999));
            assert!(matches!(outcome, Ok(_) | Err(Error::Cancelled(_))));
            outcome.is_ok()
        }));
        if outcome {
            return assert!(patience > 20);
        }
    }
}

#[test]
fn a_total_far_above_the_least_cost_is_proved_state_by_state() {
    const STATES: usize = 30_000;
    let found = on_threads(2, |ranks| {
        // A queue drains by one with the chance 0.4, so each length is paid for 2.5 times.
        let draining = mdp::Step::new(mdp::Sizes::new(&[STATES], &[], &[2]), |s, _, w| {
            ([(s[0] - w[0]).max(0.0)], s[0], w[0].select(0.4, 0.6))
        })?;
        let model = Model::split_step(ranks, draining.terminal(&[0]), mdp::Objective::Minimize)?;
        model.gather(&model.solve(1.0)?.values)
    });
    for (length, value) in found[0].as_ref().unwrap().iter().enumerate() {
        let exact = 1.25 * (length * (length + 1)) as f64;
        assert!((value - exact).abs() <= 1e-6 * exact, "{value} at {length}");
    }
}
