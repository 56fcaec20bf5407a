//! Checks of a new model on states drawn from its region.

use core_linalg::check;
use core_linalg::random::Stream;

use super::{Clock, Feature, Horizon, Probes, Problem, angles};
use crate::{Error, batch};

/// Tries the functions of a new problem, and refuses one that is ill-posed.
pub(super) fn all(problem: &Problem) -> Result<(), Error> {
    let never_ends = problem.horizon() == Horizon::Endless && problem.discount_rate() == 0.0;
    if never_ends && problem.noise().is_some() && !problem.has(Feature::Stopping) {
        return Err(Error::InfiniteCost("noise never lets the state rest".into()));
    }
    if problem.reflects() && !problem.has(Feature::StateBounds) {
        return Err(Error::Unsupported("reflection needs state_bounds".into()));
    }
    others_are_finite(problem)?;
    angles::check(problem)?;
    // Constraints, varying noise or a sample time can bound a control that the Hamiltonian does
    // not.
    let restraints = [Feature::Constraints, Feature::VaryingNoise];
    if problem.clock() == Clock::Continuous && !restraints.iter().any(|&each| problem.has(each)) {
        minimum(problem)?;
    }
    Ok(())
}

/// Requires each constraint and each entry of the noise to be finite somewhere in the region.
/// Final values need not be, unless they are constant: a path may end far from where it starts.
fn others_are_finite(problem: &Problem) -> Result<(), Error> {
    const COUNT: usize = 32;
    let Some(traced) = problem.traced() else { return Ok(()) };
    let probes =
        Probes { u: batch::repeat(problem.reference_control(), COUNT), ..problem.probes(COUNT) };
    let functions = [
        ("constraints", Some(&traced.running), problem.states() + 1),
        ("noise", traced.diffusion.as_ref(), 0),
        ("stopping_cost", traced.stopping.as_ref(), 0),
    ];
    for (name, function, first) in functions {
        let Some(function) = function.filter(|each| each.outputs() > first) else { continue };
        let out = probes.values(function);
        let mut rows = out.chunks(COUNT).skip(first).enumerate();
        if let Some((i, row)) = rows.find(|(_, row)| !row.iter().any(|value| value.is_finite())) {
            let [state, control] =
                [&probes.x, &probes.u].map(|all| batch::sample(all, COUNT, 0).collect());
            return Err(Error::NotFinite {
                output: format!("{name}[{i}]"),
                value: row[0],
                state,
                control,
            });
        }
    }
    let constants = traced.terminal.constants().into_iter().map(|value| value.unwrap_or(0.0));
    Ok(check::finite_slice("the final cost and constraints", &constants.collect::<Vec<_>>())?)
}

/// Requires the Hamiltonian to have a minimum for some costate. It need not for all: with a cost
/// `−ln a`, only costates of one sign occur.
fn minimum(problem: &Problem) -> Result<(), Error> {
    const COUNT: usize = 32;
    let x = problem.region().sample(COUNT, 0);
    let (mut costate, mut a) = (vec![0.0; x.len()], vec![0.0; problem.controls() * COUNT]);
    let (mut evaluator, mut stream) = (problem.evaluator(), Stream::new(0, 1));
    let mut found = [false; COUNT];
    for attempt in 0..32 {
        stream.fill_normal(&mut costate);
        let size = [1.0, 1e-3, 1e3, 1e-6][attempt / 8];
        for p in &mut costate {
            *p = size * [p.abs(), -p.abs(), *p, *p][attempt % 4];
        }
        evaluator.minimize(&x, &costate, &mut a);
        for (s, found) in found.iter_mut().enumerate() {
            *found |= batch::sample(&a, COUNT, s).all(f64::is_finite);
        }
        if !found.contains(&false) {
            return Ok(());
        }
    }
    let s = found.iter().position(|&found| !found).unwrap_or(0);
    Err(Error::NoMinimum { state: batch::sample(&x, COUNT, s).collect() })
}
