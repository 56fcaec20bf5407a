//! Models written as steps, against the same models written down pair by pair.

use mdp::trace::{Expr, Function, Table};
use mdp::{Bellman, Builder, Error, Model, Objective, PairFault, Sizes, Solver, Step, Stream};
use proptest::prelude::*;

use crate::support::{config, distance, size};

type Outcome = (Vec<Expr>, Expr, Expr);

fn points(sizes: &[usize]) -> Vec<Vec<Expr>> {
    sizes.iter().fold(vec![vec![]], |points, &size| {
        let longer = |point: &Vec<Expr>, k| [&point[..], &[Expr::from(k as f64)]].concat();
        points.iter().flat_map(|point| (0..size).map(move |k| longer(point, k))).collect()
    })
}

/// The model of a step that is taken on numbers, one outcome at a time.
fn by_hand(
    sizes: &Sizes,
    terminal: &[usize],
    step: impl Fn(&[Expr], &[Expr], &[Expr]) -> Outcome,
) -> Model<'static> {
    let [states, actions, events] =
        [&sizes.states, &sizes.actions, &sizes.events].map(|sizes| points(sizes));
    let (mut builder, number) =
        (Builder::new(states.len(), Objective::Maximize), |x: Expr| x.as_constant().unwrap());
    for (state, s) in states.iter().enumerate() {
        for (action, a) in actions.iter().enumerate() {
            let (mut reward, mut row) = (0.0, vec![]);
            for (next, payoff, chance) in events.iter().map(|w| step(s, a, w)) {
                let next = next
                    .iter()
                    .zip(&sizes.states)
                    .fold(0, |all, (&x, size)| all * size + number(x) as usize);
                reward += number(chance * payoff);
                row.push((next, number(chance)));
            }
            builder.pair(state, action, reward, row);
        }
    }
    terminal.iter().for_each(|&state| _ = builder.terminal(state));
    builder.build().unwrap()
}

fn chances(stream: &mut Stream, rows: usize, events: usize) -> Table {
    let mut entries: Vec<f64> = (0..rows * events).map(|_| stream.between(0.05, 1.0)).collect();
    for row in entries.chunks_mut(events) {
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|p| *p /= total);
    }
    Table::new(&[rows, events], &entries).unwrap()
}

/// A reward with many peaks, from most of the operations that have a bound, and one that has none.
fn rugged(kind: usize, x: Expr, y: Expr, noise: &Table) -> Expr {
    let gap = 0.3 * x - 0.2 * y + 0.55;
    match kind {
        0 => gap.gt(0.0).select(-0.5 / (gap * gap), f64::NEG_INFINITY),
        1 => gap.gt(0.0).select(gap.ln() + (x * y).sin(), -50.0),
        2 => gap.max(0.01).powf(-1.5) - gap.abs().sqrt() + gap.powi(3) * 0.01,
        3 => {
            (gap / (1.0 + y)).tanh() - x.equals(y) + gap.le(1.0) * gap.floor() - gap.cosh().min(9.0)
        }
        _ => noise.take(&[(x + y) % 7.0]) + (1.0 + y).powf(0.02 * x),
    }
}

fn assert_same(written: &Model, listed: &Model, discount: f64) {
    let values: Vec<f64> = (0..listed.states()).map(|state| (state as f64).sin()).collect();
    let [found, right] = [written, listed]
        .map(|model| Bellman::new(model, discount).unwrap().apply(&values).unwrap());
    assert!(distance(&found.values, &right.values) <= 1e-12 * size(&right.values));
    let [found, right] = [written, listed].map(|model| model.solve(discount).unwrap());
    assert!(distance(&found.values, &right.values) <= found.error_bound + right.error_bound);
    for model in [written, listed] {
        let earned = model.chain(&found.policy).unwrap().evaluate(discount).unwrap();
        assert!(distance(&found.values, &earned.values) <= found.error_bound + earned.error_bound);
    }
}

proptest! {
    #![proptest_config(config(40))]

    /// Each coordinate of the next state copies one of the pair, or is drawn, or mixes several.
    #[test]
    fn any_structure_gives_the_listed_model(seed: u64, kind in 0..5usize, ends: bool) {
        let mut stream = Stream::new(seed, 0);
        let mut states = [18, 9, 3];
        states.rotate_left(stream.below(3));
        let sizes = Sizes::new(&states, &[[18, 1], [2, 9], [3, 6]][stream.below(3)], &[3]);
        let pair = [&sizes.states[..], &sizes.actions].concat();
        let moves = [(); 3].map(|()| (stream.below(4), stream.below(5), stream.below(5)));
        let (odds_by, odds) = (stream.below(5), chances(&mut stream, 18, 3));
        let (left, right, noise) = (stream.below(3), 3 + stream.below(2), Table::new(&[7], &[0.3, -1.0, 2.0, 0.0, 1.1, -0.4, 0.9])?);
        let step = |s: &[Expr], a: &[Expr], w: &[Expr]| {
            let x = [s, a].concat();
            let next = moves.iter().zip(states).map(|(&(how, i, j), size)| match how {
                0 | 1 if pair[i] <= size => x[i],
                0..=2 => w[0],
                _ => (x[i] + x[j] - w[0]).clamp(0.0, size as f64 - 1.0),
            });
            let reward = rugged(kind, x[left], x[right], &noise) + 0.1 * s[0] * w[0] - 0.2 * a[0] + (a[1] - w[0]).abs();
            (next.collect(), reward, odds.take(&[x[odds_by], w[0]]))
        };
        let terminal: &[usize] = if ends { &[0, 77, 485] } else { &[] };
        let written = Model::from_step(Step::new(sizes.clone(), step)?.terminal(terminal), Objective::Maximize)?;
        assert_same(&written, &by_hand(&sizes, terminal, step), 0.9);
    }

    #[test]
    fn no_reward_exceeds_its_bound(kind in 0..4usize, x in 0..20u8, low in 0..40u8, length in 0..20u8) {
        let noise = Table::new(&[1], &[0.0])?;
        let reward = Function::trace([1, 1], |[x, y]| [rugged(kind, x[0], y[0], &noise)])?;
        let bound = reward.upper_bound()?.at(&[&[x.into()], &[low.into()], &[(low + length).into()]])[0];
        for y in low..=low + length {
            prop_assert!(bound.is_nan() || reward.at(&[&[x.into()], &[y.into()]])[0] <= bound + 1e-12);
        }
    }
}

/// A saver with 60 levels of wealth, whose step is `spoil`ed at one outcome.
fn saver(spoil: impl Fn(Outcome) -> Outcome) -> Result<Model<'static>, Error> {
    let step = Step::new(Sizes::new(&[60, 3], &[60], &[3]), |s, a, w| {
        let spent = 1.0 + s[0] + s[1] - a[0];
        let sound = (
            vec![a[0], w[0]],
            spent.gt(0.0).select(spent.ln(), f64::NEG_INFINITY),
            (1.0 / 3.0).into(),
        );
        let (spoiled, here) =
            (spoil(sound.clone()), s[1].equals(2.0) * a[0].equals(41.0) * w[0].equals(1.0));
        let next =
            sound.0.iter().zip(spoiled.0).map(|(&sound, spoiled)| here.select(spoiled, sound));
        (next.collect::<Vec<_>>(), here.select(spoiled.1, sound.1), here.select(spoiled.2, sound.2))
    })?;
    Model::from_step(step, Objective::Maximize)
}

#[test]
fn a_fault_is_named_at_the_first_pair_that_allows_it() {
    let message = |spoil: fn(Outcome) -> Outcome| saver(spoil).unwrap_err().to_string();
    let cases = [
        (
            message(|(x, r, p)| (vec![x[0], x[1] + 2.0], r, p)),
            ", event [1] leads to 3 in coordinate 1",
        ),
        (
            message(|(x, r, p)| (vec![x[0] / 2.0, x[1]], r, p)),
            ", event [1] leads to 20.5 in coordinate 0",
        ),
        (message(|(x, r, p)| (x, r, -p)), ", event [1] has the chance -0.33"),
        (message(|(x, r, p)| (x, r, 0.0 * p)), " has probabilities that sum to 0.66"),
    ];
    for (found, expected) in cases {
        assert!(found.starts_with(&format!("state [39, 2], action [41]{expected}")), "{found}");
    }
    let Err(Error::Step { place, fault: PairFault::Reward(_) }) =
        saver(|(x, _, p)| (x, f64::NAN.into(), p))
    else {
        panic!()
    };
    assert_eq!((place.action, place.event), (Some(vec![41]), Some(vec![1])));
}

#[test]
fn an_index_past_a_table_is_named_as_a_source_of_nan() {
    let short = Table::new(&[2], &[1.0, 1.0]).unwrap();
    for spoiled in 0..3 {
        let step = Step::new(Sizes::new(&[3], &[], &[]), |s, _, _| {
            let output = |place: usize| if place == spoiled { short.take(s) } else { 1.0.into() };
            ([output(0)], output(1), output(2))
        });
        let message = Model::from_step(step.unwrap(), Objective::Maximize).unwrap_err().to_string();
        assert!(message.starts_with("state [2]") && message.contains("`take`"), "{message}");
    }
}

#[test]
fn every_criterion_and_a_saved_copy_agree_with_the_listed_model() {
    let (sizes, odds) = (Sizes::new(&[9, 6, 6], &[6], &[9]), chances(&mut Stream::new(0, 0), 1, 9));
    let step = |s: &[Expr], a: &[Expr], w: &[Expr], price: Expr| {
        let left = (s[0] - w[0]).max(0.0);
        (
            vec![(left + s[1]).min(8.0), s[2], a[0]],
            -left - price * (w[0] - s[0] + left),
            odds.take(&[0.0.into(), w[0]]),
        )
    };
    let at = |price: f64| move |s: &[Expr], a: &[Expr], w: &[Expr]| step(s, a, w, price.into());
    let written = |terminal| {
        Model::from_step(
            Step::new(sizes.clone(), at(9.0)).unwrap().terminal(terminal),
            Objective::Maximize,
        )
        .unwrap()
    };
    let (model, listed) = (
        Model::from_bytes(&written(&[]).to_bytes().unwrap()).unwrap(),
        by_hand(&sizes, &[], at(9.0)),
    );
    let [found, right] =
        [&model, &listed].map(|model| Solver::default().solve_average(model).unwrap());
    assert!((found.gain - right.gain).abs() <= found.error_bound + right.error_bound);
    assert_same(&model, &listed, 0.99999);
    let [found, right] =
        [written(&[0]), by_hand(&sizes, &[0], at(9.0))].map(|model| model.solve(1.0).unwrap());
    assert!(distance(&found.values, &right.values) <= found.error_bound + right.error_bound);

    let seasonal =
        Step::by_period(sizes.clone(), |s, a, w, t| step(s, a, w, 2.0 + 5.0 * t)).unwrap();
    let seasonal = Model::from_step(seasonal, Objective::Maximize).unwrap();
    let right = [12.0, 7.0, 2.0].into_iter().fold(vec![0.0; 324], |later, price| {
        Bellman::new(&by_hand(&sizes, &[], at(price)), 1.0).unwrap().apply(&later).unwrap().values
    });
    assert!(distance(&seasonal.solve_horizon(3, 1.0, None).unwrap().values[..324], &right) < 1e-11);
    assert!(matches!(seasonal.solve(0.9), Err(Error::TimeDependent)));
}
