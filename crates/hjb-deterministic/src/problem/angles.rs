//! Periodic states: whether the dynamics repeat, and costs that were written for one turn.

use core_linalg::check;
use core_linalg::trace::{Expr, Function, TraceError};

use super::{Clock, Problem, Traced};
use crate::{Error, batch};

const PROBES: usize = 256;

/// Values that differ by less than this share of their size agree. It allows for π typed as 3.14.
const AGREE: f64 = 0.01;

/// A region that covers this share of a turn shows which turn a function was written for.
const MOST_OF_A_TURN: f64 = 0.75;

/// Spreads state `i` of a batch evenly over `sweep` turns, from `first` turns past `center`.
fn set_angles(x: &mut [f64], i: usize, center: f64, period: f64, [first, sweep]: [f64; 2]) {
    for (s, angle) in x[i * PROBES..][..PROBES].iter_mut().enumerate() {
        *angle = center + period * (first + sweep * s as f64 / PROBES as f64);
    }
}

/// Requires the dynamics to agree at the two ends of each period.
pub(super) fn check(problem: &Problem) -> Result<(), Error> {
    for (i, period) in problem.periods().iter().enumerate() {
        let Some(period) = *period else { continue };
        let (states, center) = (problem.states(), problem.region().center()[i]);
        let a = batch::repeat(problem.reference_control(), PROBES);
        let mut x = problem.region().sample(PROBES, 0);
        // The whole turn gives the size of the dynamics, which may vanish all over the region.
        let [around, start, end] = [[-0.5, 1.0], [-0.5, 0.0], [0.5, 0.0]].map(|turns| {
            set_angles(&mut x, i, center, period, turns);
            let mut out = vec![0.0; (states + 1) * PROBES];
            problem.evaluator().evaluate(&x, &a, &mut out);
            if problem.clock() == Clock::Discrete {
                // It is the change in a step that repeats.
                out.iter_mut().zip(&x).for_each(|(next, x)| *next -= x);
            }
            out
        });
        // Only the dynamics are checked: a cost may jump where the angle wraps.
        let differs = (0..states).any(|k| {
            let row = k * PROBES..(k + 1) * PROBES;
            let size = around[row.clone()].iter().fold(0.0, |size, g| g.abs().max(size));
            // A map may wrap an angle itself.
            let turn = problem.periods()[k].filter(|_| problem.clock() == Clock::Discrete);
            let wrapped = |gap: f64| turn.map_or(gap, |turn| gap - turn * (gap / turn).round());
            row.into_iter().any(|s| wrapped(start[s] - end[s]).abs() > AGREE * size)
        });
        let name = format!("the period of {}", problem.names().state(i));
        check::range(&name, period, !differs, "one after which the dynamics repeat")?;
    }
    Ok(())
}

/// `function`, with an angle wrapped into the region's turn for each of the `outputs` that is not
/// periodic in it, such as `θ²`. That needs the region to cover most of a turn, or the output to
/// agree at the turn's two ends. `None` if nothing is wrapped.
fn wrap(
    problem: &Problem,
    function: &Function,
    outputs: std::ops::Range<usize>,
) -> Result<Option<Function>, TraceError> {
    let (region, mut wrapped) = (problem.region(), None::<Function>);
    for (i, period) in problem.periods().iter().enumerate() {
        let Some(period) = *period else { continue };
        let (center, mut probes) = (region.center()[i], problem.probes(PROBES));
        let [around, beyond, start, end] =
            [[-0.5, 1.0], [0.5, 1.0], [-0.5, 0.0], [0.5, 0.0]].map(|turns| {
                set_angles(&mut probes.x, i, center, period, turns);
                probes.values(function)
            });
        let is_covered = region.high()[i] - region.low()[i] >= MOST_OF_A_TURN * period;
        let needs_wrapping = |k: &usize| {
            let gap = |a: &[f64], b: &[f64]| {
                (k * PROBES..(k + 1) * PROBES).map(|s| (a[s] - b[s]).abs()).fold(0.0, f64::max)
            };
            let allowed = AGREE * gap(&around, &start);
            gap(&around, &beyond) > allowed && (is_covered || gap(&start, &end) <= allowed)
        };
        let chosen: Vec<usize> = outputs.clone().filter(needs_wrapping).collect();
        if chosen.is_empty() {
            continue;
        }
        let before = wrapped.as_ref().unwrap_or(function);
        wrapped = Some(Function::try_trace(function.arguments(), |at| {
            let (mut x, mut all): (Vec<Expr>, _) = (at[0].into(), before.call(at));
            x[i] = x[i] - period * ((x[i] - center) / period + 0.5).floor();
            let turned = before.call(&[&[&x[..]], &at[1..]].concat());
            chosen.iter().for_each(|&k| all[k] = turned[k]);
            Ok::<_, TraceError>(all)
        })?);
    }
    Ok(wrapped)
}

/// The functions of `problem` with its costs and constraints made periodic, or `None` if none
/// changes. Final constraints are not wrapped, since they may say how often a path goes round.
pub(super) fn wrapped(problem: &Problem, traced: &Traced) -> Result<Option<Traced>, TraceError> {
    let running = wrap(problem, &traced.running, problem.states()..traced.running.outputs())?;
    let terminal = wrap(problem, &traced.terminal, 0..1)?;
    Ok((running.is_some() || terminal.is_some()).then(|| Traced {
        running: running.unwrap_or_else(|| traced.running.clone()),
        terminal: terminal.unwrap_or_else(|| traced.terminal.clone()),
        ..traced.clone()
    }))
}
