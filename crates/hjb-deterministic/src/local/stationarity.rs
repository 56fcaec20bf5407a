//! The conditions under which it is optimal to rest, and their derivatives.
//!
//! With `H = f + λ·g`, they are `H_x = αλ`, `H_a = 0` and `g = 0`. In discrete time `g` is the change
//! of the state, `α` the rate of interest `1/β - 1`, and `λ` is `β` times the value's gradient.
//! Limits enter `H` as an augmented Lagrangian.

use core_linalg::dense;
use core_linalg::simd::axpy;
use core_linalg::trace::{self, Expr, Function, Workspace};
use faer::Mat;

use super::limits::Limits;
use crate::batch;
use crate::problem::{Clock, Evaluator, Instant, Problem};

/// The penalty on breaking a limit by its own scale, over the spread of the running cost. Each round
/// of the multipliers divides the breach by about this.
const PENALTY: f64 = 100.0;
/// The relative step that differences the gradient of a traced model.
const TRACED_STEP: f64 = 1e-6;
/// The same for a black box, whose gradient may itself be a difference.
const BLACK_BOX_STEP: f64 = 1e-4;
/// A curvature that grows this many times when the step is ten times shorter shows a kink.
const KINKED: f64 = 5.0;
/// The relative step of the secant that replaces the curvature at a kink.
const SECANT_STEP: f64 = 0.25;

/// A state, a control and a costate, with the model's derivatives there.
#[derive(Clone)]
pub struct Expansion {
    /// The state, the control and the costate, end to end.
    pub point: Vec<f64>,
    pub cost_rate: f64,
    /// `H_x - αλ`, `H_a` and `g`, end to end.
    pub conditions: Vec<f64>,
    /// The derivative of `g` by the state and the control.
    pub jacobian: Mat<f64>,
    /// The second derivative of `H` by them.
    pub hessian: Mat<f64>,
    /// Whether each control presses on a bound.
    pub saturated: Vec<bool>,
}

/// The limits' part of `H`.
struct Penalty {
    /// From a state, a control and the shifts to the gradient, and then the next shifts.
    function: Function,
    /// Each multiplier over the penalty's weight, in units of its limit's scale.
    shifts: Vec<f64>,
}

impl Penalty {
    fn new(problem: &Problem) -> Option<Self> {
        let (limits, states) = (Limits::new(problem).ok()??, problem.states());
        let weight = PENALTY * problem.scales().cost;
        let function =
            Function::trace([states, problem.controls(), limits.each.len()], |[x, u, shifts]| {
                let values =
                    Instant::call_at_start(&limits.function, x, u, &problem.usual_parameters());
                let excess = |k: usize| (shifts[k] + values[k] / limits.each[k].scale).max(0.0);
                let excesses: Vec<Expr> = (0..shifts.len()).map(excess).collect();
                let penalty = 0.5 * weight * trace::dot(&excesses, &excesses);
                [trace::gradient(penalty, &[x, u].concat()), excesses].concat()
            });
        Some(Self { function: function.ok()?, shifts: vec![0.0; limits.each.len()] })
    }
}

pub struct Stationarity<'a> {
    pub problem: &'a Problem,
    /// `α`.
    pub interest: f64,
    evaluator: Evaluator<'a>,
    penalty: Option<Penalty>,
    /// The typical size of each state, then of each control.
    scales: Vec<f64>,
}

impl<'a> Stationarity<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let scales = [&problem.scales().states[..], &problem.scales().controls].concat();
        let rate = problem.discount_rate();
        let interest = if problem.clock() == Clock::Discrete { rate.exp_m1() } else { rate };
        let (evaluator, penalty) = (problem.evaluator(), Penalty::new(problem));
        Self { problem, interest, evaluator, penalty, scales }
    }

    /// The gradient of `weight f + λ·g`, for a batch of states and controls end to end.
    fn slopes(&mut self, points: &[f64], costates: &[f64], weight: f64) -> Vec<f64> {
        let ((x, a), mut slopes) = (points.split_at(costates.len()), vec![0.0; points.len()]);
        self.evaluator.hamiltonian_gradient(x, a, costates, weight, &mut slopes);
        if self.problem.clock() == Clock::Discrete {
            axpy(&mut slopes[..x.len()], -1.0, costates);
        }
        if let Some(Penalty { function, shifts }) = &self.penalty {
            let count = x.len() / self.problem.states();
            let mut out = vec![0.0; function.outputs() * count];
            function.eval_block(&mut Workspace::default(), count, &[x, a, shifts], &mut out);
            axpy(&mut slopes, weight, &out[..points.len()]);
        }
        slopes
    }

    /// Moves the limits' multipliers to those of `point`, or else to zero. Returns by how much, in
    /// units of the limits' scales.
    pub fn update_multipliers(&mut self, point: Option<&[f64]>) -> f64 {
        let Some(Penalty { function, shifts }) = &mut self.penalty else { return 0.0 };
        let (d, n) = (self.problem.states(), self.scales.len());
        let next = |at: &[f64]| function.at(&[&at[..d], &at[d..n], shifts]).split_off(n);
        let next = point.map_or(vec![0.0; shifts.len()], next);
        let change = shifts.iter().zip(&next).map(|(old, new)| (old - new).abs()).sum();
        *shifts = next;
        change
    }

    /// The conditions at a point, and the running cost.
    pub fn conditions(&mut self, point: &[f64]) -> (Vec<f64>, f64) {
        let (d, n) = (self.problem.states(), self.scales.len());
        let mut out = self.slopes(&point[..n], &point[n..], 1.0);
        axpy(&mut out[..d], -self.interest, &point[n..]);
        out.resize(n + d + 1, 0.0);
        self.evaluator.evaluate(&point[..d], &point[d..n], &mut out[n..]);
        let cost_rate = out.pop().unwrap_or(f64::NAN);
        if self.problem.clock() == Clock::Discrete {
            axpy(&mut out[n..], -1.0, &point[..d]);
        }
        (out, cost_rate)
    }

    /// The size of entry `j` of the state and control.
    pub fn size(&self, point: &[f64], j: usize) -> f64 {
        self.scales[j].max(if j < self.problem.states() { 0.0 } else { point[j].abs() })
    }

    /// Central differences of the gradient of `H`, over `relative` times each entry's size.
    pub fn differences(&mut self, point: &[f64], relative: f64) -> Mat<f64> {
        let n = self.scales.len();
        let mut moved = batch::repeat(&point[..n], 2 * n);
        for j in 0..n {
            let step = relative * self.size(point, j);
            moved[j * 2 * n + 2 * j] += step;
            moved[j * 2 * n + 2 * j + 1] -= step;
        }
        let slopes = self.slopes(&moved, &batch::repeat(&point[n..], 2 * n), 1.0);
        let across = |rows: &[f64], i, j| rows[i * 2 * n + 2 * j] - rows[i * 2 * n + 2 * j + 1];
        Mat::from_fn(n, n, |i, j| across(&slopes, i, j) / across(&moved, j, j))
    }

    fn hessian(&mut self, point: &[f64]) -> Mat<f64> {
        let relative = if self.problem.function().is_some() { TRACED_STEP } else { BLACK_BOX_STEP };
        let [mut hessian, wider] =
            [relative, 10.0 * relative].map(|step| self.differences(point, step));
        // At a kink, such as that of `|a|`, the differences grow without end as the step shrinks.
        // A secant then gives a regulator that suits the region.
        let kinked: Vec<usize> = (0..self.scales.len())
            .filter(|&j| hessian[(j, j)] > KINKED * wider[(j, j)].abs())
            .collect();
        if !kinked.is_empty() {
            let secant = self.differences(point, SECANT_STEP);
            for j in kinked.into_iter().filter(|&j| secant.col(j).is_all_finite()) {
                hessian.col_mut(j).copy_from(secant.col(j));
            }
        }
        dense::symmetrize(hessian.as_mut());
        hessian
    }

    pub fn expand(&mut self, point: Vec<f64>) -> Expansion {
        let (d, n) = (self.problem.states(), self.scales.len());
        let units: Vec<f64> = (0..d * d).map(|k| f64::from(k / d == k % d)).collect();
        let rows = self.slopes(&batch::repeat(&point[..n], d), &units, 0.0);
        let (jacobian, hessian) = (batch::rows(&rows, d).to_owned(), self.hessian(&point));
        let (conditions, cost_rate) = self.conditions(&point);
        let (low, high) = self.problem.control_bounds();
        let presses = |j: usize| {
            let (a, slope) = (point[d + j], conditions[d + j]);
            low[j] == high[j] || (a == low[j] && slope > 0.0) || (a == high[j] && slope < 0.0)
        };
        let saturated = (0..n - d).map(presses).collect();
        Expansion { point, cost_rate, conditions, jacobian, hessian, saturated }
    }
}
