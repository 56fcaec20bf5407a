//! A lower bound on the optimal cost under noise, from plans that know the noise in advance.
//!
//! Such a plan is charged for its knowledge: the unpredictable part of each change in the law's
//! value, to first order in the plan's distance from the law's path. That charge is a martingale,
//! so it costs any law nothing in the mean, and no law can cost less than the plans do (Brown and
//! Smith, "Information Relaxations, Duality, and Convex Stochastic Dynamic Programs"). This holds
//! for any value function. A more accurate one gives a tighter bound.

use std::iter::zip;

use core_linalg::dynamics::Scheme;
use core_linalg::random::Stream;
use core_linalg::simd::axpy;
use core_linalg::trace::{self, Expr, Function, Table, Workspace};
use faer::{Mat, MatRef};

use super::course::Course;
use super::fate::{Outcome, mean};
use super::noise;
use super::tracker::Trail;
use crate::batch::{self, LANES};
use crate::error::attempt;
use crate::law::{Bound, Inputs, Policy, Scratch};
use crate::local::limits::guard;
use crate::plan::{Guess, Planner, Start};
use crate::{Clock, Error, Feature, Horizon, Instant, Problem, Region};

struct Settings {
    /// The most paths. Their plans may take about `work` nanoseconds in all.
    paths: usize,
    work: f64,
    /// A step of a flow is at most this share of its fastest time constant.
    pace: f64,
    /// An endless path is cut where the discount leaves this share, and its saving is scaled up to
    /// match.
    remainder: f64,
    /// The antithetic pairs of draws that estimate the predictable part of each change.
    pairs: usize,
    /// The planner's limits. It starts from the law's path, so a plan that needs more iterations is
    /// taken to have no minimum.
    tolerance: f64,
    iterations: usize,
}

const SETTINGS: Settings = Settings {
    paths: 32,
    work: 3e8,
    pace: 0.15,
    remainder: 0.02,
    pairs: 4,
    tolerance: 1e-6,
    iterations: 40,
};

/// The law's paths, with a row for each path and step.
struct Paths {
    count: usize,
    steps: usize,
    length: f64,
    /// `[x, u, p, draws, price of x, price of u]`. The last row's price is the value's gradient.
    rows: Vec<f64>,
    costs: Vec<f64>,
}

/// Follows the law from the first `count` of `cases`, with its control held for each step.
fn follow(
    (problem, stage): (&Problem, &Function),
    policy: &Policy,
    cases: MatRef<f64>,
    (steps, length): (usize, f64),
    mut stream: Stream,
) -> Result<Paths, Error> {
    let [n, m, q, sources] =
        [problem.states(), problem.controls(), problem.parameters(), problem.sources()];
    let (count, discount) = (cases.nrows(), (-problem.discount_rate() * length).exp());
    let (states, parameters) = cases.split_at_col(n);
    let (mut x, parameters) = (batch::from_rows(states), batch::from_rows(parameters));
    let guard = guard(problem, length)?;
    let pull = Function::trace([n, m, 1, q, sources, 1, n], |all @ [x, u, .., slope]| {
        trace::vjp(&stage.call(&all[..6])[..n], slope, &[x, u].concat())
    })?;
    let (mut workspace, mut scratch, p) =
        (Workspace::default(), Scratch::default(), &parameters[..q * count]);
    let mut eval = |function: &Function, arguments: &[&[f64]]| {
        let mut out = vec![0.0; function.outputs() * count];
        function.eval_block(&mut workspace, count, arguments, &mut out);
        out
    };
    let mut draw = || {
        let mut draws = vec![0.0; sources * count];
        stream.fill_normal(&mut draws);
        // For short steps, random signs converge as normal draws do, and their squares have no
        // variance.
        let is_flow = problem.clock() == Clock::Continuous;
        draws.iter_mut().filter(|_| is_flow).for_each(|draw| *draw = draw.signum());
        draws
    };
    let width = 2 * (n + m) + q + sources;
    let (mut rows, mut costs) = (vec![0.0; count * (steps + 1) * width], vec![0.0; count]);
    let mut note = |k: usize, batches: &[&[f64]]| {
        for (j, line) in batches.iter().flat_map(|batch| batch.chunks_exact(count)).enumerate() {
            (0..count).for_each(|s| rows[(s * (steps + 1) + k) * width + j] = line[s]);
        }
    };
    let mut u = vec![0.0; m * count];
    for k in 0..steps {
        core_linalg::progress::report("following paths", k, Some(steps))?;
        let [now, later] = [k, k + 1].map(|k| [k as f64 * length]);
        let inputs = Inputs { states: &x, times: &now, parameters: &parameters };
        policy.control(inputs, &mut u, &mut scratch);
        u = eval(&guard, &[&x, &u, &now, p]);
        let mut step = |draws: &[f64]| {
            let next = eval(stage, &[&x, &u, &now, p, draws, &[length]]);
            let states = &next[..n * count];
            policy
                .costates(Inputs { states, times: &later, parameters: &parameters }, &mut scratch);
            (eval(&pull, &[&x, &u, &now, p, draws, &[length], &scratch.costates]), next)
        };
        let draws = draw();
        let (mut prices, next) = step(&draws);
        for _ in 0..SETTINGS.pairs {
            let other = draw();
            for other in [other.iter().map(|draw| -draw).collect(), other] {
                axpy(&mut prices, -0.5 / SETTINGS.pairs as f64, &step(&other).0);
            }
        }
        prices.iter_mut().for_each(|price| *price *= discount);
        note(k, &[&x, &u, p, &draws, &prices]);
        axpy(&mut costs, discount.powi(k as i32), &next[n * count..][..count]);
        x.copy_from_slice(&next[..n * count]);
    }
    let mut slopes = vec![0.0; n * count];
    if problem.horizon() == Horizon::Endless {
        policy.costates(Inputs { states: &x, times: &[], parameters: &parameters }, &mut scratch);
        slopes.copy_from_slice(&scratch.costates);
    }
    let finals = eval(&problem.require_traced("hindsight")?.terminal, &[&x, p]);
    axpy(&mut costs, discount.powi(steps as i32), &finals);
    note(steps, &[&x, &u, p, &vec![0.0; sources * count], &slopes]);
    Ok(Paths { count, steps, length, rows, costs })
}

/// The problem without noise that is left when the draws are known. Its parameter is the path's number.
fn foreseen(problem: &Problem, stage: &Function, paths: &Paths) -> Result<Problem, Error> {
    let Paths { count, steps, length, ref rows, .. } = *paths;
    let [n, m, q] = [problem.states(), problem.controls(), problem.parameters()];
    let width = rows.len() / (count * (steps + 1));
    let table = Table::new(&[count * (steps + 1), width], rows)?;
    let row = |path: Expr, step: Expr| -> Vec<Expr> {
        let row = path.round() * (steps + 1) as f64 + step.round();
        (0..width).map(|j| table.take(&[row, (j as f64).into()])).collect()
    };
    let paid = |row: &[Expr], point: &[Expr]| -> Expr {
        zip(zip(point, row), &row[width - n - m..])
            .map(|((&z, &own), &price)| price * (z - own))
            .sum()
    };
    let step = |at: Instant| {
        let row = row(at.p[0], at.t);
        let (p, draws) = row[n + m..width - n - m].split_at(q);
        let mut step = stage.call(&[at.x, at.u, &[at.t * length], p, draws, &[length.into()]]);
        step[n] -= paid(&row, &[at.x, at.u].concat());
        step
    };
    let terminal = &problem.require_traced("hindsight")?.terminal;
    let visited = MatRef::from_row_major_slice(rows, count * (steps + 1), width).subcols(0, n);
    let ((low, high), (least, most)) = (problem.state_bounds(), problem.control_bounds());
    Problem::builder(Region::samples(visited)?, m)
        .parameters(Region::samples(Mat::from_fn(count, 1, |s, _| s as f64).as_ref())?)
        .clock(Clock::Discrete)
        .horizon(Horizon::Fixed(steps as f64))
        .discount((-problem.discount_rate() * length).exp())
        .state_bounds(low, high)
        .control_bounds(least, most)
        .constraints(|at| step(at).split_off(n + 1))
        .final_cost(|x, p| {
            let row = row(p[0], (steps as f64).into());
            terminal.call(&[x, &row[n + m..][..q]])[0] + paid(&row, x)
        })
        .trace_at(|at| step(at).into_iter().take(n), |at| step(at)[n])
}

/// What hindsight saves on a path from each of the first rows of `cases`. There is nothing if that
/// would take too long or if a plan fails. Plans fail where risk costs nothing, because they can
/// then exploit any error in the value without limit.
fn savings(
    course: &Course,
    policy: &Policy,
    cases: MatRef<f64>,
    (seed, effort): (u64, f64),
) -> Result<Option<Vec<f64>>, Error> {
    let (frame, problem) = (course.frame, course.frame.problem);
    let is_taken = problem.traced().is_some()
        && problem.sources() > 0
        && problem.periods().iter().all(Option::is_none)
        && ![Feature::Reflection, Feature::FinalConstraints].iter().any(|&each| problem.has(each));
    let (end, whole) = match problem.horizon() {
        Horizon::Fixed(end) => (end, 1.0),
        _ => (-SETTINGS.remainder.ln() / problem.discount_rate(), 1.0 - SETTINGS.remainder),
    };
    let longest = (SETTINGS.pace / frame.fastest).min(noise::longest_interval(frame));
    let steps = (end / problem.clock().period().unwrap_or(longest)).round().max(1.0);
    let length = problem.clock().period().unwrap_or(end / steps);
    let size = (problem.states() + problem.controls()) as f64;
    let work = steps * (3e3 + size.powi(3) + 4.0 * size * problem.evaluation_cost());
    let affordable = (SETTINGS.work * effort.max(1.0) / work) as usize;
    let count = affordable.min(SETTINGS.paths).min(cases.nrows()) / LANES * LANES;
    if !is_taken || count == 0 {
        return Ok(None);
    }
    let stage = problem.stage(Scheme::Heun, (length * frame.fastest).ceil().min(16.0) as usize)?;
    let (cases, stream) = (cases.subrows(0, count), Stream::new(seed, 0));
    let paths = follow((problem, &stage), policy, cases, (steps as usize, length), stream)?;
    let planner = foreseen(problem, &stage, &paths).and_then(|known| Planner::new(&known));
    let Some(planner) = attempt(planner)? else { return Ok(None) };
    let planner = planner.tolerance(SETTINGS.tolerance).max_iterations(SETTINGS.iterations);

    let (n, width) = (problem.states(), paths.rows.len() / (count * (paths.steps + 1)));
    let guess = |(s, rows): (usize, &[f64])| {
        let columns = |first: usize, size: usize| -> Vec<f64> {
            rows.chunks(width).flat_map(|row| &row[first..][..size]).copied().collect()
        };
        ([s as f64], columns(0, n), columns(n, problem.controls()))
    };
    let guesses: Vec<_> =
        paths.rows.chunks(paths.rows.len() / count).enumerate().map(guess).collect();
    let starts = guesses.iter().map(|(parameters, states, controls)| {
        let guess = Some(Guess { states, controls, ..Guess::default() });
        Start { state: &states[..n], parameters, time: 0.0, guess }
    });
    let (starts, mut costs) = (starts.collect::<Vec<_>>(), Vec::new());
    // One failure voids the bound, and most causes affect every path. So one is planned first.
    for starts in [&starts[..1], &starts[1..]] {
        let plans = attempt(planner.plans(starts))?;
        let Some(plans) = plans.filter(|plans| plans.iter().all(|plan| plan.is_solved())) else {
            return Ok(None);
        };
        costs.extend(plans.iter().map(|plan| plan.cost));
    }
    Ok(Some(zip(paths.costs, costs).map(|(own, best)| (own - best).max(0.0) / whole).collect()))
}

/// The savings from the first rows of `cases`, or none, as shares of the mean optimal cost. A
/// single path's cost is too noisy to be the scale. The law had these `outcomes` from the rows.
pub fn gaps(
    course: &Course,
    policy: &Policy,
    cases: MatRef<f64>,
    outcomes: &[Outcome],
    (seed, effort): (u64, f64),
) -> Result<Vec<f64>, Error> {
    if !outcomes.iter().all(Outcome::is_held) {
        return Ok(Vec::new());
    }
    let savings = savings(course, policy, cases, (seed, effort))?.unwrap_or_default();
    let saving = mean(savings.iter().copied()).unwrap_or(0.0);
    let least = mean(outcomes.iter().map(|path| (path.cost - path.tangent - saving).abs()));
    let least =
        least.unwrap_or(0.0).min(mean(outcomes.iter().map(|path| path.stake)).unwrap_or(0.0));
    Ok(savings.into_iter().map(|saving| saving / (least + f64::MIN_POSITIVE)).collect())
}

/// The mean of some `gaps`, with its standard error.
pub fn bound(gaps: &[f64]) -> Bound {
    let count = gaps.len() as f64;
    let gap = gaps.iter().sum::<f64>() / count;
    let squares: f64 = gaps.iter().map(|each| (each - gap).powi(2)).sum();
    Bound { gap, standard_error: (squares / (count * (count - 1.0))).sqrt() }
}

/// Whether the plans are global minima, so that the bound holds. The states that the controls reach
/// must move linearly. The costs and constraints must be convex in those, which is tested at the
/// midpoints of many pairs of states on these `trails`.
pub fn is_convex(problem: &Problem, trails: &[Trail]) -> Result<bool, Error> {
    const PROBES: usize = 256;
    let traced = problem.require_traced("hindsight")?;
    let [n, m, q] = [problem.states(), problem.controls(), problem.parameters()];
    let (stage, sources) = (problem.stage(Scheme::Euler, 1)?, problem.sources());
    let mut is_reached: Vec<bool> =
        stage.dependencies(1).iter().take(n).map(|controls| !controls.is_empty()).collect();
    let reads = stage.dependencies(0);
    while let Some(i) = (0..n).find(|&i| !is_reached[i] && reads[i].iter().any(|&j| is_reached[j]))
    {
        is_reached[i] = true;
    }
    let mixed = |own: &[Expr], given: &[Expr]| -> Vec<Expr> {
        (0..n).map(|i| if is_reached[i] { own[i] } else { given[i] }).collect()
    };
    let motion = Function::trace([n + m, n, 1, q, sources], |[z, given, t, p, draws]| {
        let step = stage.call(&[&mixed(z, given), &z[n..], t, p, draws, &[1.0.into()]]);
        step.into_iter().take(n)
    })?;
    let bulges = Function::trace([n, m, 1, q, n, m], |[x, u, t, p, other_x, other_u]| {
        let at = |share: f64| {
            let between = |a: &[Expr], b: &[Expr]| -> Vec<Expr> {
                zip(a, b).map(|(&a, &b)| a + share * (b - a)).collect()
            };
            let (x, u) = (mixed(&between(x, other_x), x), between(u, other_u));
            let running = Instant { x: &x, u: &u, t: t[0], p }.call(&traced.running);
            [&running[n..], &traced.terminal.call(&[&x, p])].concat()
        };
        let bulge = |((a, middle), b): ((Expr, Expr), Expr)| {
            2.0 * middle - a - b - f64::EPSILON.sqrt() * (a.abs() + b.abs())
        };
        zip(zip(at(0.0), at(0.5)), at(1.0)).map(bulge).collect::<Vec<_>>()
    })?;
    let (mut probes, mut out) = (problem.probes(PROBES), vec![0.0; bulges.outputs() * PROBES]);
    let mut stream = Stream::new(0, 0);
    for (s, Trail { states, .. }) in trails.iter().cycle().take(PROBES).enumerate() {
        let state = &states[n * stream.below(states.len() / n)..][..n];
        batch::set_sample(&mut probes.x, PROBES, s, state);
    }
    let order: Vec<usize> = (0..PROBES).rev().collect();
    let [other_x, other_u] = [&probes.x, &probes.u].map(|all| batch::gather(all, PROBES, &order));
    let arguments = [&probes.x[..], &probes.u, &probes.t, &probes.p, &other_x, &other_u];
    bulges.eval_block(&mut Workspace::default(), PROBES, &arguments, &mut out);
    Ok(motion.degree(0).is_some_and(|degree| degree <= 1) && !out.iter().any(|&bulge| bulge > 0.0))
}
