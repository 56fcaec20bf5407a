//! Every entry point with spoiled arguments, and every loader with spoiled files.

use core_linalg::hostile::{Spoiler, calls, files};
use mdp::*;

use crate::support::{METHODS, Small};

fn small() -> Small {
    Small::random(3, 3, 2, 0.6)
}

fn line() -> Mat<f64> {
    Mat::from_fn(9, 1, |i, _| 0.5 * i as f64 - 2.0)
}

fn solver(spoil: &Spoiler, method: Method) -> Solver {
    Solver { tolerance: spoil.number(1e-6), method, max_sweeps: spoil.count(1000) }
}

fn narrowed(indices: Vec<usize>) -> Vec<u32> {
    indices.into_iter().map(|index| index.try_into().unwrap_or(u32::MAX)).collect()
}

fn sparse(spoil: &Spoiler) -> Transitions<'static> {
    let (offsets, next) = (spoil.indices(&[0, 2, 3, 5]), spoil.indices(&[1, 2, 0, 0, 1]));
    let probabilities = spoil.vector(&[0.5, 0.5, 1.0, 0.25, 0.75]);
    Transitions::sparse(spoil.count(3), narrowed(offsets), narrowed(next), probabilities)
}

/// Whatever can be asked of a model, whether or not it has an answer.
fn use_up(model: &Model) -> Result<Solution, Error> {
    _ = (
        model.solve(1.0),
        Solver::default().solve_average(model),
        model.solve_horizon(2, 1.0, None),
    );
    let found = model.solve(0.9)?;
    Bellman::new(model, 0.9)?.q_values(&found.values)?;
    Experience::collect(&mut model.environment(5)?, &found.policy, 10, 0)?;
    model.chain(&found.policy)?.evaluate(0.9)
}

struct Line(usize, usize, f64, f64);

impl Generator for Line {
    fn states(&self) -> usize {
        self.0
    }

    fn actions(&self, _: usize) -> usize {
        self.1
    }

    fn transitions(&self, state: usize, _: usize, outcomes: &mut Outcomes) -> f64 {
        outcomes.push(state / 2, self.2);
        self.3
    }
}

#[test]
fn steps() {
    use mdp::trace::Expr;
    calls(|spoil| {
        let sizes = Sizes::new(&[spoil.count(4)], &[spoil.count(3)], &[spoil.count(2)]);
        let numbers = spoil.vector(&[1.0, 2.0, 0.5]);
        let number = |place| Expr::from(numbers.get(place).copied().unwrap_or(1.0));
        let step = |s: &[Expr], a: &[Expr], w: &[Expr]| {
            ([a[0] + number(0) * w[0]], number(1) * s[0] - a[0], number(2))
        };
        let (ends, by_period) =
            (spoil.indices(&[3]), Step::by_period(sizes.clone(), |s, a, w, _| step(s, a, w))?);
        Model::from_step(by_period.terminal(&ends), Objective::Minimize)?
            .solve_horizon(2, 1.5, None)?;
        let model = Model::from_step(Step::new(sizes, step)?.terminal(&ends), Objective::Minimize)?;
        let repaid = model.with_payoffs(Payoffs::rewards(&spoil.vector(&[1.0; 12])))?;
        Solver::default().solve_average_from(&small().model(&[]), &spoil.vector(&[0.5; 3]))?;
        use_up(&repaid)
    });
}

#[test]
fn models() {
    let Small { transitions, costs, .. } = small();
    calls(|spoil| {
        let dense = Transitions::dense(spoil.count(3), spoil.vector(&transitions));
        use_up(&Model::from_fn(dense, |row| (row / 2, row % 2), Payoffs::costs(&costs), &[])?)
    });
    calls(|spoil| {
        let (p, costs, ends) =
            (spoil.vector(&transitions), spoil.vector(&costs), spoil.indices(&[2]));
        use_up(&Model::from_arrays(
            spoil.count(3),
            spoil.count(2),
            p,
            Payoffs::costs(&costs),
            &ends,
        )?)
    });
    calls(|spoil| {
        let (states, actions) = (spoil.indices(&[2, 0, 1]), spoil.indices(&[7, 0, 1]));
        let rewards = spoil.vector(&[1.0, -2.0, 3.0, 4.0, 5.0]);
        let payoffs = Payoffs::rewards(&rewards).per_transition();
        use_up(&Model::from_pairs(sparse(spoil), &states, &actions, payoffs, &[])?)
    });
    calls(|spoil| {
        let mut builder = Builder::new(spoil.count(2), Objective::Minimize);
        let outcomes = [(spoil.count(1), spoil.number(1.0))];
        builder
            .pair(spoil.count(0), spoil.count(0), spoil.number(1.0), outcomes)
            .terminal(spoil.count(1));
        use_up(&builder.build()?)
    });
    calls(|spoil| {
        let line = Line(spoil.count(3), spoil.count(2), spoil.number(1.0), spoil.number(1.0));
        use_up(&Model::generated(line, Objective::Maximize)?)
    });
}

#[test]
fn ranks() {
    calls(|spoil| {
        let (offsets, next) = (narrowed(spoil.indices(&[0, 2, 3])), spoil.indices(&[1, 2, 0]));
        let (probabilities, ends) = (spoil.vector(&[0.5, 0.5, 1.0]), spoil.indices(&[2]));
        let (states, state, discount) = (spoil.count(3), spoil.count(1), spoil.number(0.9));
        let rows =
            OwnRows { states, offsets: &offsets, next: &next, probabilities: &probabilities };
        let (none, costs) =
            (OwnRows { offsets: &[0], next: &[], probabilities: &[], ..rows }, [1.0; 2]);
        let solve = |ranks: &ranks::Ranks| {
            let (rows, costs) =
                if ranks.rank() == 1 { (rows, &costs[..]) } else { (none, &[][..]) };
            let model = Model::split_pairs(
                ranks,
                rows,
                |row| (row.min(1) * state, 0),
                Payoffs::costs(costs),
                &ends,
            )?;
            model.gather(&model.solve(discount)?.values)
        };
        ranks::on_threads(2, solve).swap_remove(0)
    });
}

#[test]
fn exact_methods() {
    let (small, values) = (small(), [1.0, -2.0, 3.0]);
    let (model, ending) = (small.model(&[]), small.model(&[0]));
    for method in METHODS {
        calls(|spoil| {
            solver(spoil, method).solve_from(&model, spoil.number(0.9), &spoil.vector(&values))
        });
    }
    calls(|spoil| solver(spoil, Method::Auto).solve_from(&ending, 1.0, &spoil.vector(&values)));
    calls(|spoil| solver(spoil, Method::Auto).solve_average(&model));
    calls(|spoil| {
        model.solve_horizon(spoil.count(2), spoil.number(1.0), Some(&spoil.vector(&values)))
    });
    calls(|spoil| {
        let (bellman, values) = (Bellman::new(&model, spoil.number(0.9))?, spoil.vector(&values));
        let part = bellman.apply_to(spoil.count(1)..spoil.count(2), &values)?.values;
        let fixed = bellman.apply_policy(&spoil.indices(&[1, 0, 1]), &values)?;
        Ok::<_, Error>((bellman.apply(&values)?.values, part, fixed, bellman.q_values(&values)?))
    });
}

#[test]
fn variants() {
    let (small, start) = (small(), [0.5, 0.25, 0.25]);
    let (model, uses) = (small.model(&[]), Mat::from_fn(6, 1, |row, _| (row % 2) as f64));
    calls(|spoil| {
        let (goal, avoid) = (spoil.indices(&[0]), spoil.indices(&[1]));
        solver(spoil, Method::Auto).reach(&model, &goal, &avoid, Objective::Minimize)
    });
    calls(|spoil| solver(spoil, Method::Auto).solve_gains(&model));
    calls(|spoil| {
        let (scale, tolerance) = (spoil.number(1.0), spoil.number(1e-6));
        let logit = Logit { scale, tolerance, max_iterations: spoil.count(20) };
        let found = logit.solve(&model, spoil.number(0.9), Some(&spoil.vector(&start)))?;
        found.derivatives(&model, spoil.matrix(uses.as_ref()).as_ref())
    });
    calls(|spoil| {
        let (uses, limits, start) =
            (spoil.matrix(uses.as_ref()), spoil.vector(&[1.0]), spoil.vector(&start));
        let constraints = Constraints { uses: uses.as_ref(), limits: &limits, start: &start };
        let criterion = Criterion::Discounted(spoil.number(0.9));
        solver(spoil, Method::Auto).solve_constrained(&model, criterion, constraints)
    });
    calls(|spoil| model.randomized_chain(&spoil.vector(&[0.5; 6]))?.stationary_distributions());
    calls(|spoil| {
        let (states, costs) = (spoil.indices(&[2, 0, 1]), spoil.vector(&start));
        let model = ContinuousModel::from_pairs(
            sparse(spoil),
            &states,
            &[0; 3],
            Payoffs::costs(&costs),
            &[],
        )?;
        model.solve_average(&Solver::default())?;
        model.solve(&Solver::default(), spoil.number(0.1))
    });
    calls(|spoil| {
        let chain = ContinuousChain::new(sparse(spoil), Payoffs::costs(&start), &[])?;
        chain.evaluate(&Solver::default(), spoil.number(0.1))?;
        chain.advance(&spoil.vector(&start), spoil.number(2.0))
    });
    let chain = model.chain(&[0, 1, 0]).unwrap();
    calls(|spoil| chain.stationary_from(&spoil.vector(&start)));
    calls(|spoil| chain.visits(&spoil.vector(&start), spoil.number(0.9)));
    calls(|spoil| chain.advance(&spoil.vector(&start), spoil.count(3)));
    calls(|spoil| chain.sample(&spoil.indices(&[0, 2]), spoil.count(3), 0));
    calls(|spoil| chain.draw(&spoil.vector(&start), spoil.count(3), 0));
}

#[test]
fn chains() {
    let (small, values) = (small(), [1.0, -2.0, 3.0]);
    let chain = small.model(&[]).chain(&[0, 1, 0]).unwrap();
    calls(|spoil| small.model(&[]).chain(&spoil.indices(&[1, 1, 0]))?.stationary());
    calls(|spoil| {
        Chain::new(sparse(spoil), Payoffs::costs(&spoil.vector(&values)), &[])?.stationary()
    });
    calls(|spoil| chain.expectation(&spoil.vector(&values)));
    calls(|spoil| chain.evaluate(spoil.number(0.9)));
    calls(|spoil| chain.series(spoil.number(0.9), spoil.count(3)));
    for norm in [Norm::LeastSquares, Norm::Minimax] {
        calls(|spoil| {
            let features = spoil.matrix(Mat::from_fn(3, 2, |i, j| (1 + i * j) as f64).as_ref());
            let fit = ResidualFit { norm, ridge: spoil.number(0.1), ..ResidualFit::default() };
            fit.fit_chain(&chain, spoil.number(0.9), features.as_ref())
        });
    }
}

fn plant(size: usize, actions: usize, scale: f64) -> impl Simulator {
    Dynamics::new(size, actions, Objective::Minimize, move |x, a, stream, next| {
        next.fill(0.5 * x[0] + a.first().unwrap_or(&0.0) + 0.1 * stream.normal());
        scale * (x[0] * x[0] + a.iter().map(|a| a * a).sum::<f64>())
    })
}

fn approximators(spoil: &Spoiler) -> [Approximator; 2] {
    let degree = spoil.count(2).try_into().unwrap_or(u32::MAX);
    [Approximator::Polynomial { degree }, Approximator::Kernel { centers: spoil.count(4) }]
}

#[test]
fn simulation() {
    calls(|spoil| {
        let (paths, confidence, cutoff) = (spoil.count(3), spoil.number(0.9), spoil.number(0.1));
        let (spread, max_steps) = (Some(spoil.number(1.0)), spoil.count(9));
        let settings = MonteCarlo { paths, confidence, cutoff, spread, max_steps, seed: 0 };
        let (plant, action) =
            (plant(spoil.count(1), spoil.count(1), spoil.number(1.0)), spoil.number(0.1));
        let policy = |_: &[f64], chosen: &mut [f64]| chosen.fill(action);
        settings.evaluate(
            &plant.under(&policy),
            spoil.number(0.5),
            spoil.matrix(line().as_ref()).as_ref(),
        )
    });
    for space in 0..2 {
        calls(|spoil| {
            let (states, values) =
                (spoil.matrix(line().as_ref()), spoil.vector(line().col_as_slice(0)));
            Ok::<_, Error>(
                approximators(spoil)[space]
                    .fit(states.as_ref(), &values)?
                    .predict(line().as_ref())?,
            )
        });
        calls(|spoil| {
            let fit = ResidualFit {
                draws: spoil.count(4),
                ridge: spoil.number(0.0),
                ..ResidualFit::default()
            };
            let (chain, states) =
                (plant(spoil.count(1), 0, spoil.number(1.0)), spoil.matrix(line().as_ref()));
            fit.fit(&chain, spoil.number(0.9), states.as_ref(), &approximators(spoil)[space])
                .map(|found| found.1)
        });
    }
}

fn fitted(spoil: &Spoiler, method: FittedMethod, is_finite: bool) -> Result<Fitted, Error> {
    let actions = if is_finite {
        Actions::Finite(spoil.matrix(line().get(3..6, ..)))
    } else {
        Actions::Continuous { low: spoil.vector(&[-1.0]), high: spoil.vector(&[1.0]) }
    };
    let approximator = approximators(spoil)[usize::from(is_finite)].clone();
    let (draws, tolerance, max_iterations) =
        (spoil.count(2), spoil.number(0.1), Some(spoil.count(20)));
    let solver =
        FittedIteration { approximator, method, draws, tolerance, max_iterations, seed: 0 };
    let plant = plant(spoil.count(1), spoil.count(1), spoil.number(1.0));
    solver.solve(&plant, &actions, spoil.number(0.3), spoil.matrix(line().as_ref()).as_ref())
}

#[test]
fn fitted_iteration() {
    use FittedMethod::*;
    for (method, is_finite) in [
        (PolicyIteration, true),
        (PolicyIteration, false),
        (ValueIteration, true),
        (Gradient, false),
    ] {
        calls(|spoil| {
            let found = fitted(spoil, method, is_finite)?;
            Ok::<_, Error>((
                found.earned,
                found.policy.actions(spoil.matrix(line().as_ref()).as_ref())?,
            ))
        });
    }
}

#[test]
fn learning() {
    let small = small();
    let model = small.model(&[]);
    let seen = Experience::collect(&mut model.environment(5).unwrap(), &[0, 1, 0], 20, 0).unwrap();
    calls(|spoil| {
        Experience::collect(
            &mut model.environment(spoil.count(5))?,
            &spoil.indices(&[1, 1, 0]),
            spoil.count(9),
            0,
        )
    });
    calls(|spoil| {
        let learner = QLearning { steps: spoil.count(50), exploration: spoil.number(0.5), seed: 0 };
        learner.learn(&mut model.environment(5)?, spoil.number(0.9))
    });
    for is_incremental in [false, true] {
        calls(|spoil| {
            let (states, next) = (spoil.matrix(seen.states()), spoil.matrix(seen.next_states()));
            let seen = Experience::new(
                states.as_ref(),
                &spoil.vector(seen.payoffs()),
                next.as_ref(),
                seen.terminated(),
            )?;
            let passes = spoil.count(2);
            let evaluator = if is_incremental {
                Evaluator::Incremental { passes }
            } else {
                Evaluator::LeastSquares
            };
            let (learner, discount) =
                (TemporalDifference { lambda: spoil.number(0.5), evaluator }, spoil.number(0.9));
            let function = learner.fit(&seen, discount, &Approximator::Polynomial { degree: 1 })?;
            Ok::<_, Error>((
                function.predict(line().as_ref())?,
                learner.table(&seen, discount, spoil.count(3))?,
            ))
        });
    }
}

#[test]
fn saved_files() {
    let mut builder = Builder::new(3, Objective::Minimize);
    builder
        .pair(1, 4, 1.0, [(0, 0.5), (2, 0.5)])
        .pair(0, 1, 2.0, [(1, 1.0)])
        .pair(2, 0, 0.0, [])
        .terminal(2);
    for model in [small().model(&[]), builder.build().unwrap()] {
        files(&model.to_bytes().unwrap(), |bytes| use_up(&Model::from_bytes(bytes)?));
        let chain = model.chain(&model.solve(0.9).unwrap().policy).unwrap();
        files(&chain.to_bytes().unwrap(), |bytes| {
            let chain = Chain::from_bytes(bytes)?;
            chain.expectation(&chain.stationary()?).and(chain.evaluate(0.9))
        });
    }
    for is_finite in [false, true] {
        let found = fitted(&Spoiler::default(), FittedMethod::PolicyIteration, is_finite).unwrap();
        files(&found.policy.to_bytes().unwrap(), |bytes| {
            FittedPolicy::from_bytes(bytes)?.actions(line().as_ref())
        });
        files(&ValueFunction(found.value).to_bytes().unwrap(), |bytes| {
            Ok::<_, Error>(ValueFunction::from_bytes(bytes)?.0.predict(line().as_ref())?)
        });
    }
}
