//! Learns a law under noise, by descent on the cost of simulated paths.
//!
//! One network, the actor, gives the control. Another, the critic, gives the value and its
//! gradient. Paths are followed for a few steps. The gradient of their cost is then propagated back
//! through those steps, starting from the critic's gradient at the last (Xu and others,
//! "Accelerated Policy Learning with Parallel Differentiable Simulation"). That gives the actor its
//! direction and the critic its targets. The noise is differentiated too, so a control that changes
//! it responds to the value's curvature.

mod formulas;
mod paths;
mod settings;
mod units;

use core_linalg::random::{Stream, derive};
use core_linalg::trace::Function;
use core_linalg::{parallel, progress};

use super::neural::Learner;
use crate::evidence::course::Course;
use crate::evidence::fate::mean;
use crate::evidence::judge;
use crate::evidence::starts::{FIRST_ROUND, Starts};
use crate::law::{Formulas, Policy};
use crate::{Error, Feature, Horizon, Problem};
use formulas::Steps;
use paths::{Paths, Tape};
use settings::SETTINGS;
use units::{Record, Units};

fn require(problem: &Problem) -> Result<(), Error> {
    use Feature::*;
    const METHOD: &str = "descent on paths";
    let mut taken = vec![Noise, VaryingNoise, Reward, DiscreteTime, Sampling];
    taken.extend([StateBounds, Constraints, Parameters, FixedHorizon]);
    taken.extend((problem.horizon() != Horizon::Endless).then_some(TimeDependence));
    problem.require(METHOD, &taken)?;
    problem.require_traced(METHOD)?;
    if problem.sources() > 0 {
        return Ok(());
    }
    Err(Error::Unsupported(format!("{METHOD} needs noise: without it, plans teach a better law")))
}

/// The law of the course's problem.
pub fn propose(course: &Course, starts: &Starts, effort: f64) -> Result<Policy, Error> {
    let problem = course.frame.problem;
    require(problem)?;
    let (mut units, seed) = (Units::guess(problem), starts.seed(FIRST_ROUND));
    let mut blocks: Vec<Paths> = (0..SETTINGS.blocks)
        .map(|block| Paths::new(problem, starts, Stream::new(seed, block as u64)))
        .collect();
    // The networks' units must suit the paths of a good law, which short trainings measure.
    for (round, &(updates, rate)) in SETTINGS.warm_ups.iter().enumerate() {
        let steps = Steps::new(problem, &units)?;
        train(&steps, &mut blocks, (updates, rate), derive(seed, round as u64))?;
        let records = blocks.iter_mut().map(|block| std::mem::take(&mut block.record));
        units = units.measured(problem, &records.fold(Record::default(), Record::join));
    }
    let steps = Steps::new(problem, &units)?;
    let updates = effort.max(0.05) * SETTINGS.updates;
    let [actor, critic] = train(&steps, &mut blocks, (updates as usize, SETTINGS.rate), seed)?;
    calibrated(course, starts, steps.law(&actor.network, &critic.network)?, effort)
}

/// An actor and a critic, trained from nothing in so many updates at this peak rate.
fn train(
    steps: &Steps,
    blocks: &mut [Paths],
    (updates, peak_rate): (usize, f64),
    seed: u64,
) -> Result<[Learner; 2], Error> {
    let mut learners = [0, 1].map(|k| {
        let shape = [steps.features.outputs(), SETTINGS.width, steps.outputs[k]];
        Learner::new(shape, &mut Stream::new(seed, (SETTINGS.blocks + k) as u64))
    });
    let work = 200.0 * learners[0].network.weights.len() as f64;
    let mut tapes: Vec<_> = blocks.iter().map(|_| Tape::new(&learners)).collect();
    for update in 0..updates {
        progress::report("descending on paths", update, Some(updates))?;
        let networks = learners.each_ref().map(|learner| &learner.network);
        let records = update + SETTINGS.recorded >= updates;
        parallel::for_each(blocks.iter_mut().zip(&mut tapes), work, |(paths, tape)| {
            paths.follow(steps, networks, tape, records, peak_rate > 0.0);
        });
        if peak_rate == 0.0 {
            continue;
        }
        parallel::for_each(learners.iter_mut().enumerate(), work, |(k, learner)| {
            let mut gradient = tapes[0].gradients[k].clone();
            for other in &tapes[1..] {
                gradient.iter_mut().zip(&other.gradients[k]).for_each(|(sum, more)| *sum += more);
            }
            learner.step(&gradient, peak_rate, [update, updates]);
        });
    }
    Ok(learners)
}

/// The law with a constant added to its value, to match the report's simulator from fresh states.
/// Training uses long steps, and without a horizon it does not determine that constant.
fn calibrated(
    course: &Course,
    starts: &Starts,
    mut law: Formulas,
    effort: f64,
) -> Result<Policy, Error> {
    let (problem, draw) = (course.frame.problem, FIRST_ROUND + 1);
    let cases = starts.cases((SETTINGS.calibration * effort.max(0.125)) as usize, draw);
    let policy = Policy::Formulas(law.clone());
    let outcomes = course.costs(&policy, cases.as_ref(), starts.seed(draw))?;
    let values = judge::values(&policy, cases.as_ref());
    let misses = outcomes.iter().zip(values).map(|(path, value)| path.cost - value);
    let miss = mean(misses.filter(|miss| miss.is_finite()));
    let shift = miss.map_or(0.0, |miss| miss + course.frame.resting_cost());
    law.value = Function::trace([problem.states(), 1, problem.parameters()], |at @ [_, t, _]| {
        let left = law.last_time.map_or(1.0.into(), |end| 1.0 - t[0] / end);
        [law.value.call(&at)[0] + shift * left]
    })?;
    Ok(Policy::Formulas(law))
}
