//! The search for a state at which it is optimal to rest.
//!
//! With `H = f + λ·g`, such a state solves `H_x = αλ`, `H_a = 0` and `g = 0`, where a control
//! that presses on a bound equals the bound instead. Levenberg and Marquardt's method solves that
//! from a few starts, and the root with the least running cost wins.

use core_linalg::dense::{self, Cholesky};
use core_linalg::progress::{self, Cancelled};
use faer::Mat;

use crate::batch;
use crate::problem::{Evaluator, Problem};

/// A state, a control and a costate, with the model's derivatives there.
pub(crate) struct Expansion {
    /// The state, the control and the costate, end to end.
    pub point: Vec<f64>,
    pub cost_rate: f64,
    /// The derivative of `g` by the state and the control.
    pub jacobian: Mat<f64>,
    /// The second derivative of `H` by them.
    pub hessian: Mat<f64>,
    /// Whether each control presses on a bound.
    pub saturated: Vec<bool>,
}

struct Search<'a> {
    problem: &'a Problem,
    evaluator: Evaluator<'a>,
    /// The typical size of each state, then of each control.
    scales: Vec<f64>,
}

impl<'a> Search<'a> {
    fn new(problem: &'a Problem) -> Self {
        let scales = [problem.region().scales(), problem.control_ranges().scales.clone()].concat();
        Self { problem, evaluator: problem.evaluator(), scales }
    }

    /// `H_x − αλ`, `H_a` and `g`, end to end, and the running cost.
    fn conditions(&mut self, point: &[f64]) -> (Vec<f64>, f64) {
        let (d, n) = (self.problem.states(), self.scales.len());
        let (x, a, costate) = (&point[..d], &point[d..n], &point[n..]);
        let mut out = vec![0.0; n + d + 1];
        self.evaluator.hamiltonian_gradient(x, a, costate, 1.0, &mut out[..n]);
        self.evaluator.evaluate(x, a, &mut out[n..]);
        (0..d).for_each(|i| out[i] -= self.problem.discount_rate() * costate[i]);
        let cost_rate = out.pop().unwrap_or(f64::NAN);
        (out, cost_rate)
    }

    /// The size of entry `j` of the state and control.
    fn size(&self, point: &[f64], j: usize) -> f64 {
        self.scales[j].max(if j < self.problem.states() { 0.0 } else { point[j].abs() })
    }

    /// Central differences of the gradient of `H`, over `relative` times each entry's size.
    fn differences(&mut self, point: &[f64], relative: f64) -> Mat<f64> {
        let (d, n) = (self.problem.states(), self.scales.len());
        let mut moved = batch::repeat(&point[..n], 2 * n);
        for j in 0..n {
            let step = relative * self.size(point, j);
            moved[j * 2 * n + 2 * j] += step;
            moved[j * 2 * n + 2 * j + 1] -= step;
        }
        let mut slopes = vec![0.0; moved.len()];
        let ((x, a), costates) = (moved.split_at(d * 2 * n), batch::repeat(&point[n..], 2 * n));
        self.evaluator.hamiltonian_gradient(x, a, &costates, 1.0, &mut slopes);
        let across = |rows: &[f64], i, j| rows[i * 2 * n + 2 * j] - rows[i * 2 * n + 2 * j + 1];
        Mat::from_fn(n, n, |i, j| across(&slopes, i, j) / across(&moved, j, j))
    }

    fn hessian(&mut self, point: &[f64]) -> Mat<f64> {
        // A black box's gradient may itself be a difference, and so too rough for a short step.
        let relative = if self.problem.function().is_some() { 1e-6 } else { 1e-4 };
        let [mut hessian, wider] =
            [relative, 10.0 * relative].map(|step| self.differences(point, step));
        // At a kink, such as that of `|a|`, the differences grow without end as the step shrinks.
        // A secant then gives a regulator that suits the region.
        let kinked: Vec<usize> = (0..self.scales.len())
            .filter(|&j| hessian[(j, j)] > 5.0 * wider[(j, j)].abs())
            .collect();
        if !kinked.is_empty() {
            let secant = self.differences(point, 0.25);
            for j in kinked.into_iter().filter(|&j| secant.col(j).is_all_finite()) {
                hessian.col_mut(j).copy_from(secant.col(j));
            }
        }
        dense::symmetrize(hessian.as_mut());
        hessian
    }

    fn expand(&mut self, point: Vec<f64>) -> (Expansion, Vec<f64>) {
        let (d, n) = (self.problem.states(), self.scales.len());
        let units: Vec<f64> = (0..d * d).map(|k| f64::from(k / d == k % d)).collect();
        let (copies, mut rows) = (batch::repeat(&point[..n], d), vec![0.0; n * d]);
        let (x, a) = copies.split_at(d * d);
        self.evaluator.hamiltonian_gradient(x, a, &units, 0.0, &mut rows);
        let (jacobian, hessian) =
            (Mat::from_fn(d, n, |i, j| rows[j * d + i]), self.hessian(&point));
        let (conditions, cost_rate) = self.conditions(&point);
        let (low, high) = self.problem.control_bounds();
        let presses = |j: usize| {
            let (a, slope) = (point[d + j], conditions[d + j]);
            low[j] == high[j] || (a == low[j] && slope > 0.0) || (a == high[j] && slope < 0.0)
        };
        let saturated = (0..n - d).map(presses).collect();
        (Expansion { point, cost_rate, jacobian, hessian, saturated }, conditions)
    }

    /// The derivative of the conditions, with each unknown in units of its size and each row of
    /// unit length; the sizes; and the rows' weights.
    fn scaled_system(&self, at: &Expansion, conditions: &[f64]) -> (Mat<f64>, Vec<f64>, Vec<f64>) {
        let (d, n) = (self.problem.states(), self.scales.len());
        let mut sizes: Vec<f64> = (0..n).map(|j| self.size(&at.point, j)).collect();
        let change =
            |j: usize| (conditions[j].abs() + at.hessian[(j, j)].abs() * sizes[j]) * sizes[j];
        let cost: f64 = (0..n).map(change).sum();
        for i in 0..d {
            let speed: f64 = (0..n).map(|j| at.jacobian[(i, j)].abs() * sizes[j]).sum();
            let natural = cost / (speed + self.problem.discount_rate() * sizes[i]);
            sizes.push(at.point[n + i].abs() + if natural.is_normal() { natural } else { 1.0 });
        }
        let fixed = |j: usize| (d..n).contains(&j) && at.saturated[j - d];
        let mut system = Mat::from_fn(n + d, n + d, |i, j| {
            sizes[j]
                * match (i < n, j < n) {
                    _ if fixed(i) || fixed(j) => 0.0,
                    (true, true) => at.hessian[(i, j)],
                    (true, false) if i < d && j - n == i => {
                        at.jacobian[(i, i)] - self.problem.discount_rate()
                    }
                    (true, false) => at.jacobian[(j - n, i)],
                    (false, true) => at.jacobian[(i - n, j)],
                    (false, false) => 0.0,
                }
        });
        let mut weights = Vec::new();
        for (i, row) in system.row_iter_mut().enumerate() {
            let length = row.as_ref().norm_l2();
            let weight = if length > 0.0 { 1.0 / length } else { f64::from(!fixed(i)) };
            row.iter_mut().for_each(|entry| *entry *= weight);
            weights.push(weight);
        }
        (system, sizes, weights)
    }

    /// The root that the method reaches from `state`, if any.
    fn descend(&mut self, state: &[f64]) -> Result<Option<Expansion>, Cancelled> {
        let (d, (low, high)) = (state.len(), self.problem.control_bounds());
        let mut point = [state, self.problem.reference_control(), &vec![0.0; d]].concat();
        let mut damping = 1e-4;
        for iteration in 0..60 {
            progress::report("finding the equilibrium", iteration, None)?;
            let (at, conditions) = self.expand(point);
            let (system, sizes, weights) = self.scaled_system(&at, &conditions);
            let weigh =
                |values: &[f64]| Mat::from_fn(weights.len(), 1, |i, _| values[i] * weights[i]);
            let residual = weigh(&conditions);
            let error = residual.norm_l2();
            if error <= 1e-14 {
                return Ok(Some(at));
            }
            let normal = dense::product(system.transpose(), system.as_ref());
            let slope = dense::product(system.transpose(), residual.as_ref());
            point = loop {
                if damping > 1e4 || !error.is_finite() {
                    return Ok((error <= 1e-8).then_some(at));
                }
                let mut damped = normal.clone();
                (0..sizes.len()).for_each(|i| damped[(i, i)] += damping);
                if let Ok(factor) = Cholesky::new(damped) {
                    let (step, mut trial) = (factor.solve(slope.as_ref()), at.point.clone());
                    (0..sizes.len()).for_each(|j| trial[j] -= sizes[j] * step[(j, 0)]);
                    (0..low.len()).for_each(|j| trial[d + j] = trial[d + j].clamp(low[j], high[j]));
                    self.problem.wrap(&mut trial[..d]);
                    let (conditions, cost_rate) = self.conditions(&trial);
                    // At rounding level only a clear gain is worth another round.
                    let wanted = if error <= 1e-8 { 0.7 * error } else { error };
                    if cost_rate.is_finite() && weigh(&conditions).norm_l2() < wanted {
                        damping = (damping / 30.0).max(1e-15);
                        break trial;
                    }
                }
                damping *= 10.0;
            };
        }
        Ok(None)
    }
}

/// A state of low running cost, by a search along each axis in turn. Among many states, no random one
/// is near the target in all.
fn cheapest_by_axes(problem: &Problem) -> Vec<f64> {
    const LEVELS: usize = 25;
    let (d, center, scales) =
        (problem.states(), problem.region().center(), problem.region().scales());
    let (mut state, mut evaluator) = (center.clone(), problem.evaluator());
    let (a, mut out) =
        (batch::repeat(problem.reference_control(), LEVELS), vec![0.0; (d + 1) * LEVELS]);
    let mut x = batch::repeat(&state, LEVELS);
    for (i, row) in (0..d).map(|i| (i, i * LEVELS..(i + 1) * LEVELS)) {
        // From the centre outwards, so that it wins a tie.
        let level = |k: usize| center[i] + scales[i] * k.div_ceil(2) as f64 / [-8.0, 8.0][k % 2];
        x[row.clone()].iter_mut().enumerate().for_each(|(k, x)| *x = level(k));
        evaluator.evaluate(&x, &a, &mut out);
        let cost = &out[d * LEVELS..];
        state[i] =
            level((0..LEVELS).fold(0, |best, k| if cost[k] < cost[best] { k } else { best }));
        x[row].fill(state[i]);
    }
    state
}

/// The states from which to search, best first, and the least running cost seen among them.
fn starts(problem: &Problem) -> (Vec<Vec<f64>>, f64) {
    const COUNT: usize = 256;
    if let Some(guess) = problem.equilibrium_guess() {
        return (vec![guess.into()], f64::INFINITY);
    }
    let (d, center) = (problem.states(), problem.region().center());
    let mut x = problem.region().sample(COUNT, 1);
    // The target may lie outside the region, so half of the states look three times as far.
    for (row, center) in x.chunks_mut(COUNT).zip(&center) {
        row[COUNT / 2..].iter_mut().for_each(|x| *x += 2.0 * (*x - center));
    }
    let mut out = vec![0.0; (d + 1) * COUNT];
    problem.evaluator().evaluate(&x, &batch::repeat(problem.reference_control(), COUNT), &mut out);
    let cost = &out[d * COUNT..];
    let mut order: Vec<usize> = (0..COUNT).filter(|&s| cost[s].is_finite()).collect();
    order.sort_by(|&s, &t| cost[s].total_cmp(&cost[t]));
    let cheapest = order.iter().copied().take(if d <= 12 { 3 } else { 1 });
    let picked = cheapest.chain(0..if d <= 12 { 6 } else { 0 });
    // The origin is often exact. Outside the region it may be a tie that the user does not mean.
    let (low, high) = (problem.region().low(), problem.region().high());
    let around_zero = (0..d).all(|i| low[i] <= 0.0 && 0.0 <= high[i]);
    let mut starts = vec![vec![0.0; d], center];
    starts.rotate_left(usize::from(!around_zero));
    starts.push(cheapest_by_axes(problem));
    starts.extend(picked.map(|s| batch::sample(&x, COUNT, s).collect()));
    starts.dedup();
    (starts, order.first().map_or(f64::INFINITY, |&s| cost[s]))
}

/// Puts a secant in place of each second derivative that vanishes only at the equilibrium, as that
/// of `x⁴` does. Returns whether there was one.
pub(crate) fn stiffen(problem: &Problem, at: &mut Expansion) -> bool {
    let (secant, mut found) = (Search::new(problem).differences(&at.point, 0.5), false);
    for j in 0..secant.nrows() {
        if secant[(j, j)].is_finite() && at.hessian[(j, j)].abs() < 1e-3 * secant[(j, j)] {
            (at.hessian[(j, j)], found) = (secant[(j, j)], true);
        }
    }
    found
}

/// The equilibria found, cheapest first.
pub(crate) fn find(problem: &Problem) -> Result<Vec<Expansion>, Cancelled> {
    let mut search = Search::new(problem);
    let (starts, least_cost) = starts(problem);
    let mut roots = Vec::new();
    for mut start in starts {
        problem.wrap(&mut start);
        let Some(root) = search.descend(&start)? else { continue };
        let unbeaten = root.cost_rate <= least_cost;
        roots.push(root);
        if unbeaten {
            break;
        }
    }
    roots.sort_by(|a, b| a.cost_rate.total_cmp(&b.cost_rate));
    Ok(roots)
}
