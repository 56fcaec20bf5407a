//! The expected reward of a pair, as a part for its state, one for its action, and one for both.

use core_linalg::check::InputError;
use core_linalg::parallel;
use core_linalg::progress::{self, Cancelled};
use core_linalg::trace::{Expr, Function, MAX_OPERATIONS, Table, TraceError};

use super::batch::Batch;
use super::lattice::Lattice;
use super::step::Step;
use super::structure::pair_dependencies;
use crate::Error;
use crate::model::Objective;

/// So many operations, in SIMD lanes, cost several times as much as reading a table.
const COSTLY: usize = 40;

/// Functions of the state, the action and the period, unless they say otherwise.
pub(super) struct Reward {
    pub whole: Function,
    pub of_state: Function,
    pub of_action: Function,
    /// What the part for both needs to know of the state, and of the action.
    pub state_features: Function,
    pub action_features: Function,
    /// The part for both, as a function of those features.
    pub joint: Function,
    pub has_joint_part: bool,
    /// Its greatest value, given the least and the greatest of each of the action's features.
    pub ceiling: Function,
}

impl Reward {
    /// A costly part for both is worked out once, if it takes at most `room` numbers.
    pub fn read(step: &Step, objective: Objective, room: usize) -> Result<Self, Error> {
        let [of_state, of_action, mut both] = parts(step, objective).map_err(InputError::from)?;
        let (sizes, reads) = (step.pair_sizes(), pair_dependencies(&both).concat());
        // With the actions first, a sweep reads the table in order.
        let (actions, states) =
            reads.iter().partition::<Vec<usize>, _>(|&&at| at >= step.sizes.states.len());
        let pairs = Lattice::new(&sizes, actions.into_iter().chain(states));
        if pairs.count() <= room && both.degree(2) == Some(0) && both.operations() > COSTLY {
            let table = Table::new(&[pairs.count()], &tabulate(&both, &pairs, 0)?)?;
            let look_up = |x: &[&[Expr]]| {
                let number =
                    x[0].iter().chain(x[1]).enumerate().map(|(at, &x)| x * pairs.stride(at) as f64);
                Ok::<_, InputError>(vec![table.take(&[number.sum::<Expr>()])])
            };
            both = Function::try_trace(both.arguments(), look_up)?;
        }
        Ok(Self::from_parts(step, [of_state, of_action, both]).map_err(InputError::from)?)
    }

    fn from_parts(
        step: &Step,
        [of_state, of_action, both]: [Function; 3],
    ) -> Result<Self, TraceError> {
        let lengths = [step.sizes.states.len(), step.sizes.actions.len(), 1];
        let [state_features, rest] = both.hoisted(1)?;
        let [of_features, joint] = rest.hoisted(0)?;
        let (left, right) = (state_features.outputs(), of_features.outputs());
        let joint = Function::trace([left, right], |[state, action]| joint.call(&[action, state]))?;
        let sum =
            |x: [&[Expr]; 3]| [of_state.call(&x)[0] + of_action.call(&x)[0] + both.call(&x)[0]];
        let unused = vec![Expr::default(); left];
        Ok(Self {
            whole: Function::trace(lengths, sum)?,
            action_features: Function::trace(lengths, |[_, a, _]| of_features.call(&[&unused, a]))?,
            has_joint_part: joint.constants() != [Some(0.0)],
            ceiling: joint.upper_bound()?,
            of_state,
            of_action,
            state_features,
            joint,
        })
    }
}

/// The expectations of the terms of the payoff that need only the state, only the action, or both.
fn parts(step: &Step, objective: Objective) -> Result<[Function; 3], TraceError> {
    let sign = objective.orient(1.0);
    let terms = step.derive(|(_, payoff, _)| vec![sign * payoff])?.summands(0)?;
    let chance = step.derive(|(.., chance)| vec![chance])?;
    let (axes, of_chance) = (step.sizes.states.len(), pair_dependencies(&chance).concat());
    let is_random: Vec<bool> = terms.dependencies(2).iter().map(|read| !read.is_empty()).collect();
    let mut reads = pair_dependencies(&terms);
    reads.iter_mut().zip(&is_random).filter(|at| *at.1).for_each(|at| at.0.extend(&of_chance));
    let part_of = |term: usize| match reads[term].iter().filter(|&&place| place < axes).count() {
        of_state if of_state == reads[term].len() => 0,
        0 => 1,
        _ => 2,
    };
    let (lengths, events) = (terms.arguments(), step.events());
    let part = |part: usize| {
        let sum = |random: bool| {
            Function::trace([lengths[0], lengths[1], lengths[2], 1], |x| {
                let is_own = |term: &usize| part_of(*term) == part && is_random[*term] == random;
                let all = terms.call(&x);
                [(0..all.len()).filter(is_own).map(|term| all[term]).sum::<Expr>()]
            })
        };
        let (sure, random) = (sum(false)?, sum(true)?);
        let is_sure = random.constants() == [Some(0.0)];
        let operations = || (random.operations() + chance.operations() + 1) * events.count();
        if !is_sure && operations() > MAX_OPERATIONS {
            return Err(TraceError::TooLarge);
        }
        Function::trace([lengths[0], lengths[1], 1], |[s, a, t]| {
            let at = |function: &Function, event: usize| {
                let w: Vec<Expr> =
                    events.point(event).into_iter().map(|k| (k as f64).into()).collect();
                function.call(&[s, a, &w, t])[0]
            };
            let outcomes =
                (0..events.count()).map(|event| (at(&random, event), at(&chance, event)));
            [at(&sure, 0) + if is_sure { Expr::default() } else { expectation(outcomes) }]
        })
    };
    Ok([part(0)?, part(1)?, part(2)?])
}

/// The mean of rewards with their chances. An event of chance zero is ignored. If every event
/// forbids the action, the result is −∞ whatever the chances are.
fn expectation(outcomes: impl Iterator<Item = (Expr, Expr)>) -> Expr {
    let (mut total, mut mass, mut best) =
        (Expr::default(), Expr::default(), Expr::from(f64::NEG_INFINITY));
    for (reward, chance) in outcomes {
        total += chance.select(chance * reward, 0.0);
        (mass, best) = (mass + chance, reward.max(best));
    }
    match mass.as_constant() {
        Some(_) => total / mass,
        None => best.equals(f64::NEG_INFINITY).select(f64::NEG_INFINITY, total / mass),
    }
}

/// A function's one output at each point of `lattice`. NaN becomes +∞, so that a maximum reveals
/// it.
pub(super) fn tabulate(
    function: &Function,
    lattice: &Lattice,
    period: usize,
) -> Result<Vec<f64>, Cancelled> {
    const TASK: usize = 1 << 12;
    let reads = pair_dependencies(function).concat();
    let needed = match lattice.run {
        Some(_) => lattice.clone(),
        None => Lattice::of(lattice.axes.iter().copied().filter(|axis| reads.contains(&axis.0))),
    };
    let mut table = vec![0.0; needed.count()];
    let (count, work) = (table.len(), 0.2 * (table.len() * function.operations()) as f64);
    let tasks = table.chunks_mut(TASK).enumerate();
    parallel::try_for_each_with(tasks, work, Batch::default, |batch, (task, table)| {
        progress::report("making the model", task * TASK, Some(count))?;
        let found = batch.on(function, &needed, task * TASK..task * TASK + table.len(), period);
        table.iter_mut().zip(found).for_each(|(slot, &reward)| {
            *slot = if reward.is_nan() { f64::INFINITY } else { reward }
        });
        Ok(())
    })?;
    Ok(lattice.reading(|place| needed.stride(place)).copied(&table))
}
