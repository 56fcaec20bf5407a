//! The search for a state at which it is optimal to rest.
//!
//! Levenberg and Marquardt's method solves the conditions from a few starts, and the root with the
//! least running cost wins. A control that reaches a bound is held there until the other conditions
//! are met, and is then let go if it pulls away.

use core_linalg::dense::{self, Cholesky};
use core_linalg::progress::{self, Cancelled};
use faer::Mat;

use super::guesses;
pub use super::stationarity::Expansion;
use super::stationarity::Stationarity;
use crate::problem::Problem;

/// The largest residual of a root, in units of the unknowns' sizes.
const ROOT: f64 = 1e-8;
/// A residual that is only rounding.
const EXACT: f64 = 1e-14;
/// Past a root, a step must cut the residual to this share, or the search would follow rounding.
const CLEAR_GAIN: f64 = 0.7;
/// A step that leaves more than this share of the residual has stagnated.
const STAGNANT: f64 = 0.99;
/// The first damping, the least, and one at which the steps are too short to matter.
const FIRST_DAMPING: f64 = 1e-4;
const LEAST_DAMPING: f64 = 1e-15;
const MOST_DAMPING: f64 = 1e4;
/// The damping is divided by this after a success, and multiplied by the next after a failure.
const DAMPING_FALL: f64 = 30.0;
const DAMPING_RISE: f64 = 10.0;
/// The most steps from each start, beside one for each control.
const STEPS: usize = 60;
/// The most updates of the limits' multipliers.
const ROUNDS: usize = 30;

/// The derivative of the conditions, with each unknown in units of its size and each row of unit
/// length. Controls that are held have neither a row nor a column.
struct Scaled {
    system: Mat<f64>,
    sizes: Vec<f64>,
    weights: Vec<f64>,
}

impl Scaled {
    fn new(model: &Stationarity, at: &Expansion, held: &[bool]) -> Self {
        let (d, n) = at.jacobian.shape();
        let mut sizes: Vec<f64> = (0..n).map(|j| model.size(&at.point, j)).collect();
        let change =
            |j: usize| (at.conditions[j].abs() + at.hessian[(j, j)].abs() * sizes[j]) * sizes[j];
        let cost: f64 = (0..n).map(change).sum();
        for i in 0..d {
            let speed: f64 = (0..n).map(|j| at.jacobian[(i, j)].abs() * sizes[j]).sum();
            let natural = cost / (speed + model.interest * sizes[i]);
            sizes.push(at.point[n + i].abs() + if natural.is_normal() { natural } else { 1.0 });
        }
        let fixed = |j: usize| (d..n).contains(&j) && held[j - d];
        let entry = |i: usize, j: usize| match (i < n, j < n) {
            _ if fixed(i) || fixed(j) => 0.0,
            (true, true) => at.hessian[(i, j)],
            (true, false) => at.jacobian[(j - n, i)] - f64::from(j - n == i) * model.interest,
            (false, true) => at.jacobian[(i - n, j)],
            (false, false) => 0.0,
        };
        let mut system = Mat::from_fn(n + d, n + d, |i, j| sizes[j] * entry(i, j));
        let mut weights = Vec::new();
        for (i, row) in system.row_iter_mut().enumerate() {
            let length = row.as_ref().norm_l2();
            let weight = if length > 0.0 { 1.0 / length } else { f64::from(!fixed(i)) };
            row.iter_mut().for_each(|entry| *entry *= weight);
            weights.push(weight);
        }
        Self { system, sizes, weights }
    }

    fn weigh(&self, conditions: &[f64]) -> Mat<f64> {
        Mat::from_fn(conditions.len(), 1, |i, _| conditions[i] * self.weights[i])
    }

    /// A point with a residual below `wanted`, by the least damping that gives one.
    fn step(
        &self,
        model: &mut Stationarity,
        at: &Expansion,
        wanted: f64,
        damping: &mut f64,
    ) -> Option<Vec<f64>> {
        let (problem, system) = (model.problem, self.system.as_ref());
        let (d, (low, high)) = (problem.states(), problem.control_bounds());
        let normal = dense::product(system.transpose(), system);
        let slope = dense::product(system.transpose(), self.weigh(&at.conditions).as_ref());
        while *damping <= MOST_DAMPING {
            let mut damped = normal.clone();
            (0..self.sizes.len()).for_each(|i| damped[(i, i)] += *damping);
            if let Ok(factor) = Cholesky::new(damped) {
                let (step, mut trial) = (factor.solve(slope.as_ref()), at.point.clone());
                (0..trial.len()).for_each(|j| trial[j] -= self.sizes[j] * step[(j, 0)]);
                (0..low.len()).for_each(|j| trial[d + j] = trial[d + j].clamp(low[j], high[j]));
                problem.wrap(&mut trial[..d]);
                let (conditions, cost_rate) = model.conditions(&trial);
                if cost_rate.is_finite() && self.weigh(&conditions).norm_l2() < wanted {
                    *damping = (*damping / DAMPING_FALL).max(LEAST_DAMPING);
                    return Some(trial);
                }
            }
            *damping *= DAMPING_RISE;
        }
        None
    }
}

/// The root that the method reaches from `point` under the present multipliers, if any.
fn descend(model: &mut Stationarity, point: Vec<f64>) -> Result<Option<Expansion>, Cancelled> {
    let (d, (low, high)) = (model.problem.states(), model.problem.control_bounds());
    let (mut at, mut damping) = (model.expand(point), FIRST_DAMPING);
    let mut held = at.saturated.clone();
    for iteration in 0..STEPS + low.len() {
        progress::report("finding the equilibrium", iteration, None)?;
        let scaled = Scaled::new(model, &at, &held);
        let error = scaled.weigh(&at.conditions).norm_l2();
        let wanted = if error <= ROOT { CLEAR_GAIN * error } else { error };
        let is_open = error > EXACT && error.is_finite();
        let next = is_open.then(|| scaled.step(model, &at, wanted, &mut damping)).flatten();
        let is_stuck = next.is_none();
        let mut is_settled = is_stuck || error <= ROOT;
        if let Some(point) = next {
            at = model.expand(point);
            // Stagnation suggests that a held control is keeping the state from resting.
            is_settled |= scaled.weigh(&at.conditions).norm_l2() > STAGNANT * error;
            let controls = at.point[d..].iter().zip(low.iter().zip(high));
            held.iter_mut().zip(controls).for_each(|(held, (a, (l, h)))| *held = a == l || a == h);
        }
        if is_settled && held != at.saturated {
            (held, damping) = (at.saturated.clone(), FIRST_DAMPING);
        } else if is_stuck {
            return Ok((error <= ROOT).then_some(at));
        }
    }
    Ok(None)
}

/// The equilibrium within the limits that the search reaches from `state`, if any.
fn root(model: &mut Stationarity, state: &[f64]) -> Result<Option<Expansion>, Cancelled> {
    let mut point = [state, model.problem.reference_control(), &vec![0.0; state.len()]].concat();
    model.problem.wrap(&mut point[..state.len()]);
    model.update_multipliers(None);
    for _ in 0..ROUNDS {
        let Some(at) = descend(model, point)? else { break };
        if model.update_multipliers(Some(&at.point)) <= ROOT {
            return Ok(Some(at));
        }
        point = at.point;
    }
    Ok(None)
}

/// The equilibria found, cheapest first. The search ends at one that is as cheap as every sampled
/// state.
pub fn find(problem: &Problem) -> Result<Vec<Expansion>, Cancelled> {
    let (starts, least_cost) = guesses::starts(problem);
    find_from(problem, &starts, least_cost)
}

/// The same from given states, until a root costs no more than `enough`.
pub fn find_from(
    problem: &Problem,
    starts: &[Vec<f64>],
    enough: f64,
) -> Result<Vec<Expansion>, Cancelled> {
    let (mut model, mut roots) = (Stationarity::new(problem), Vec::new());
    for start in starts {
        roots.extend(root(&mut model, start)?);
        if roots.last().is_some_and(|root| root.cost_rate <= enough) {
            break;
        }
    }
    roots.sort_by(|a, b| a.cost_rate.total_cmp(&b.cost_rate));
    Ok(roots)
}

/// For each state and control, the Hamiltonian's curvature across the region less that at the
/// equilibrium, if it flattens out there as `x⁴` does. Otherwise zero.
pub fn secants(problem: &Problem, at: &Expansion) -> Vec<f64> {
    let mut model = Stationarity::new(problem);
    let [near, far] = [0.01, 0.5].map(|reach| model.differences(&at.point, reach));
    let secant = |j: usize| {
        let [exact, near, far] = [&at.hessian, &near, &far].map(|matrix| matrix[(j, j)]);
        // The second test excludes a steep penalty that only begins further out.
        let is_flat = exact.abs() < 1e-3 * far && exact.abs() <= 0.9 * near.abs();
        if is_flat && far.is_finite() { far - exact } else { 0.0 }
    };
    (0..far.nrows()).map(secant).collect()
}
