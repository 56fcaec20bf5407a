//! Long-run means under limits, where the best plan has several recurrent classes.

use mdp::{
    Builder, Constrained, Constraints, Criterion, Error, Mat, Model, Objective, Solver, Stream,
};

use crate::support::Small;

fn solve(model: &Model, uses: &[f64], limit: f64, start: &[f64]) -> Result<Constrained, Error> {
    let uses = Mat::from_fn(uses.len(), 1, |row, _| uses[row]);
    let constraints = Constraints { uses: uses.as_ref(), limits: &[limit], start };
    Solver::default().solve_constrained(model, Criterion::Average, constraints)
}

#[test]
fn a_transient_state_chooses_between_classes_at_random() {
    let mut fork = Builder::new(3, Objective::Maximize);
    fork.pair(0, 0, 0.0, [(1, 1.0)]).pair(0, 1, 0.0, [(2, 1.0)]);
    fork.pair(1, 0, 5.0, [(1, 1.0)]).pair(2, 0, 1.0, [(2, 1.0)]);
    let found =
        solve(&fork.build().unwrap(), &[0.0, 0.0, 1.0, 0.0], 0.3, &[1.0, 0.0, 0.0]).unwrap();
    assert!((found.probabilities[0] - 0.3).abs() < 1e-9 && (found.value - 2.2).abs() < 1e-9);
}

#[test]
fn rare_moves_share_the_time_between_classes() {
    let mut rooms = Builder::new(2, Objective::Maximize);
    rooms.pair(0, 0, 5.0, [(0, 1.0)]).pair(0, 1, -9.0, [(1, 1.0)]);
    rooms.pair(1, 0, 1.0, [(1, 1.0)]).pair(1, 1, -9.0, [(0, 1.0)]);
    let rooms = rooms.build().unwrap();
    let found = solve(&rooms, &[1.0, 0.0, 0.0, 0.0], 0.3, &[1.0, 0.0]).unwrap();
    assert!((found.value - 2.2).abs() <= found.error_bound && found.error_bound < 1e-5);
    let shares = rooms.randomized_chain(&found.probabilities).unwrap().stationary().unwrap();
    assert!((shares[0] - 0.3).abs() < 1e-6);
}

#[test]
fn a_model_whose_states_all_communicate_has_the_value_of_the_best_mixture() {
    let (n, start, mut solved) = (4, [1.0, 0.0, 0.0, 0.0], 0);
    for seed in 0..300 {
        let (mut small, mut stream) = (Small::random(seed, n, 3, 0.05), Stream::new(seed, 1));
        // Action 0 goes round all the states.
        for (state, rows) in small.transitions.chunks_mut(3 * n).enumerate() {
            (0..n).for_each(|next| rows[next] = f64::from(next == (state + 1) % n));
        }
        let uses = Small { costs: (0..3 * n).map(|_| stream.uniform()).collect(), ..small.clone() };
        let outcomes =
            |policy: Vec<usize>| small.gains(&policy).into_iter().zip(uses.gains(&policy));
        let (within, beyond): (Vec<_>, Vec<_>) =
            small.policies().flat_map(outcomes).partition(|outcome| outcome.1 <= 0.4);
        let mixed = |&(cost, used): &(f64, f64)| {
            let with =
                |other: &(f64, f64)| cost + (other.0 - cost) * (0.4 - used) / (other.1 - used);
            beyond.iter().map(with).fold(cost, f64::min)
        };
        let found = solve(&small.model(&[]), &uses.costs, 0.4, &start);
        let Some(best) = within.iter().map(mixed).reduce(f64::min) else {
            assert!(matches!(found, Err(Error::Infeasible { limit: 0 })));
            continue;
        };
        let found = found.unwrap();
        assert!((found.value - best).abs() < 1e-5 && found.used[0] < 0.4 + 1e-6, "{seed}");
        solved += 1;
    }
    assert!(solved > 200);
}
