//! The optimality conditions of a setpoint, including any active limits on the controls and states.

use core_linalg::dense::{self, Cholesky};
use core_linalg::trace::{self, Expr, Function, Workspace};
use faer::Mat;

use super::plant::Plant;
use crate::problem::Instant;
use crate::riccati::Regulator;
use crate::{Clock, Error, batch};

/// The residual at which a setpoint counts as exact.
pub const EXACT: f64 = 1e-10;

const ITERATIONS: usize = 60;

/// The steps in which a setpoint is followed from some parameters to others.
const STRIDES: usize = 3;

/// A control this near its bound is on it, and a limit with a larger multiplier is active.
const ACTIVE: f64 = 1e-6;

/// The step of the differences that stand for the conditions' Jacobian.
const NUDGE: f64 = 1e-7;

/// The value's curvature comes from differences of this length, not from derivatives. A kink in the
/// cost, such as that of fuel, then gives a large curvature, so plans that end with it do not
/// postpone their last corrections.
const SECANT: f64 = 1e-3;

/// The closed loop near a setpoint.
pub struct Regulated {
    /// The second derivative of the value.
    pub curvature: Mat<f64>,
    transition: Mat<f64>,
}

impl Regulated {
    /// The steps, up to `most`, after which `share` of the value of a typical offset is left.
    pub fn settling(&self, plant: &Plant, share: f64, most: usize) -> usize {
        let scales = &plant.problem.scales().states;
        let typical = |form: &Mat<f64>| -> f64 {
            scales.iter().enumerate().map(|(i, scale)| form[(i, i)].abs() * scale * scale).sum()
        };
        let later = |form: &Mat<f64>| {
            let right = dense::product(form.as_ref(), self.transition.as_ref());
            Some(dense::product(self.transition.transpose(), right.as_ref()) * plant.discount)
        };
        let left = std::iter::successors(Some(self.curvature.clone()), later).take(most);
        left.take_while(|form| typical(form) > share * typical(&self.curvature)).count()
    }
}

/// The conditions, in unknowns of order one: `[state, control, costate, multipliers]`.
pub struct Steady<'a> {
    plant: &'a Plant<'a>,
    /// `(unknowns, parameters)` to as many residuals.
    conditions: Function,
    /// The units of the states, the controls and the costates.
    units: Vec<f64>,
}

impl<'a> Steady<'a> {
    /// `steps` is about how many the plant takes to settle, which scales the costates.
    pub fn new(plant: &'a Plant, steps: f64) -> Result<Self, Error> {
        let (problem, [n, m, q]) = (plant.problem, plant.sizes());
        let (ranges, scales) = (problem.control_ranges(), &problem.scales().states);
        let costates = scales.iter().map(|scale| steps * plant.cost_scale / scale);
        let units: Vec<f64> =
            scales.iter().chain(&ranges.scales).copied().chain(costates).collect();
        // Euler's step has the same fixed points as the flow, however long it is.
        let is_flow = problem.clock() == Clock::Continuous;
        let interest = if is_flow {
            problem.discount_rate() * plant.period
        } else {
            1.0 / plant.discount - 1.0
        };
        let parts = Function::trace([n + m, q], |[y, p]| {
            let y: Vec<Expr> = y.iter().zip(&units).map(|(&y, &unit)| y * unit).collect();
            let at = Instant { x: &y[..n], u: &y[n..], t: 0.0.into(), p };
            let (changes, cost): (Vec<Expr>, _) = if is_flow {
                let rates = at.call(&plant.traced.running);
                let over_step = |&rate: &Expr| rate * plant.period;
                (rates[..n].iter().map(over_step).collect(), over_step(&rates[n]))
            } else {
                let step = plant.step(at);
                (step.next.iter().zip(at.x).map(|(&next, &x)| next - x).collect(), step.cost)
            };
            let changes =
                (0..n).map(|i| changes[i] * (f64::from(plant.relevant[i]) * steps / scales[i]));
            [vec![cost / plant.cost_scale], changes.collect(), plant.limits(at, at.x, 0.0.into())]
                .concat()
        })?;
        let conditions = Function::trace([n + m + parts.outputs() - 1, q], |[z, p]| {
            let (values, (y, weights)) = (parts.call(&[&z[..n + m], p]), z.split_at(n + m));
            let slope = trace::gradient(values[0] + trace::dot(weights, &values[1..]), y);
            let states = (0..n).map(|i| slope[i] - interest * steps * weights[i]);
            let controls = (n..n + m).map(|k| {
                y[k] - (y[k] - slope[k])
                    .clamp(ranges.low[k - n] / units[k], ranges.high[k - n] / units[k])
            });
            let slack =
                weights[n..].iter().zip(&values[1 + n..]).map(|(&price, &limit)| price.min(-limit));
            states
                .chain(controls)
                .chain(values[1..=n].iter().copied())
                .chain(slack)
                .collect::<Vec<_>>()
        })?;
        Ok(Self { plant, conditions, units })
    }

    /// The unknowns for a state, a control and a costate.
    pub fn unknowns(&self, point: [&[f64]; 3]) -> Vec<f64> {
        let mut z: Vec<f64> =
            point.concat().iter().zip(&self.units).map(|(z, unit)| z / unit).collect();
        z.resize(self.conditions.outputs(), 0.0);
        z
    }

    /// The state, the control and the costate that these unknowns stand for.
    pub fn point<T: Copy + std::ops::Mul<f64, Output = T>>(&self, z: &[T]) -> Vec<T> {
        z.iter().zip(&self.units).map(|(&z, &unit)| z * unit).collect()
    }

    /// How far the conditions are from holding.
    pub fn residual(&self, z: &[f64], p: &[f64]) -> f64 {
        self.conditions.at(&[z, p]).iter().map(|r| r * r).sum::<f64>().sqrt()
    }

    /// The square of that, in symbols. Entries of `z` beyond the unknowns are ignored.
    pub fn squared_residual(&self, z: &[Expr], p: &[Expr]) -> Expr {
        let residuals = self.conditions.call(&[&z[..self.conditions.outputs()], p]);
        trace::dot(&residuals, &residuals)
    }

    /// The setpoint near `z`, by the Levenberg-Marquardt method, which also converges if it is not
    /// isolated.
    pub fn solve(&self, mut z: Vec<f64>, p: &[f64]) -> Option<Vec<f64>> {
        let (size, mut workspace) = (z.len(), Workspace::default());
        let (mut residual, mut damping) = (self.residual(&z, p), 1e-3);
        let mut values = vec![0.0; size * (size + 1)];
        for _ in 0..ITERATIONS {
            if residual <= 0.01 * EXACT {
                break;
            }
            let mut points = batch::repeat(&z, size + 1);
            (0..size).for_each(|i| points[i * (size + 1) + i] += NUDGE);
            self.conditions.eval_block(&mut workspace, size + 1, &[&points, p], &mut values);
            let values = batch::rows(&values, size + 1);
            let slopes =
                Mat::from_fn(size, size, |i, j| (values[(i, j)] - values[(size, j)]) / NUDGE);
            let mut normal = dense::product(slopes.as_ref(), slopes.transpose());
            (0..size).for_each(|i| normal[(i, i)] += damping * residual + 1e-14 * normal[(i, i)]);
            let descent = dense::product(slopes.as_ref(), values.subrows(size, 1).transpose());
            let step = Cholesky::new(normal).ok()?.solve(descent.as_ref());
            let trial: Vec<f64> =
                z.iter().zip(step.col(0).iter()).map(|(z, step)| z - step).collect();
            match self.residual(&trial, p) {
                less if less < residual => (z, residual, damping) = (trial, less, damping / 3.0),
                _ => damping *= 10.0,
            }
        }
        (residual <= EXACT).then_some(z)
    }

    /// Where the setpoint `z` moves as the parameters go `from` one value `to` another.
    pub fn follow(&self, z: Vec<f64>, from: &[f64], to: &[f64]) -> Option<Vec<f64>> {
        (1..=STRIDES).try_fold(z, |z, stride| {
            let between =
                |(from, to): (&f64, &f64)| from + (to - from) * stride as f64 / STRIDES as f64;
            self.solve(z, &from.iter().zip(to).map(between).collect::<Vec<_>>())
        })
    }

    /// Whether each bound of each control is active at the setpoint `z`, and then each other limit.
    pub fn active(&self, z: &[f64]) -> Vec<bool> {
        let ([n, m, _], (low, high)) = (self.plant.sizes(), self.plant.problem.control_bounds());
        let is_on = |j: usize, bound: f64| (z[n + j] - bound / self.units[n + j]).abs() < ACTIVE;
        let bounds = (0..m).flat_map(|j| [is_on(j, low[j]), is_on(j, high[j])]);
        bounds.chain(z[2 * n + m..].iter().map(|&multiplier| multiplier > ACTIVE)).collect()
    }

    /// One step of Newton's method, as a function of `(unknowns, parameters)`.
    pub fn newton(&self) -> Result<Function, Error> {
        Ok(Function::try_trace(self.conditions.arguments(), |given| {
            let (residuals, size) = (self.conditions.call(given), given[0].len());
            let jacobian = trace::jacobian(&residuals, given[0]);
            let columns =
                (0..size).map(|j| jacobian.iter().skip(j).step_by(size).copied().collect());
            let step = least_squares(columns.chain([residuals]).collect());
            Ok::<_, trace::TraceError>(
                given[0].iter().zip(step).map(|(&z, step)| z - step).collect(),
            )
        })?)
    }

    /// The plant under the regulator at a setpoint, if there is one.
    pub fn regulated(&self, z: &[f64], p: &[f64]) -> Result<Option<Regulated>, Error> {
        let (plant, [n, m, q], point) = (self.plant, self.plant.sizes(), self.point(z));
        let expansion = Function::trace([n + m, q], |[y, p]| {
            let step = plant.step(Instant { x: &y[..n], u: &y[n..], t: 0.0.into(), p });
            let slope = trace::gradient(step.cost + trace::dot(&point[n + m..], &step.next), y);
            [step.next, slope].concat()
        })?;
        let across = |k: usize| {
            let reach = SECANT * self.units[k];
            let [ahead, behind] = [reach, -reach].map(|step| {
                let mut moved = point[..n + m].to_vec();
                moved[k] += step;
                expansion.at(&[&moved, p])
            });
            ahead.into_iter().zip(behind).map(move |(ahead, behind)| 0.5 * (ahead - behind) / reach)
        };
        let entries: Vec<f64> = (0..n + m).flat_map(across).collect();
        let (jacobian, hessian) = batch::rows(&entries, 2 * n + m).split_at_row(n);
        let (low, high) = plant.problem.control_bounds();
        // A huge weight keeps a control on its bound, and a tiny one keeps the others' weight
        // definite.
        let mut hessian = hessian.to_owned();
        for (j, k) in (n..n + m).enumerate() {
            let is_held = (point[k] - low[j]).min(high[j] - point[k]) < ACTIVE * self.units[k];
            hessian[(k, k)] +=
                if is_held { 1e6 } else { 1e-6 } * plant.cost_scale / self.units[k].powi(2);
        }
        dense::symmetrize(hessian.as_mut());
        let ((a, b), (q, s, _, r)) = (jacobian.split_at_col(n), hessian.as_ref().split_at(n, n));
        // A slight discount gives a value to modes that nothing moves, such as a conserved quantity.
        let regulator = Regulator::discrete(a, b, q, r).and_then(|regulator| {
            regulator.with_cross_term(s)?.with_discount(plant.discount * (1.0 - 1e-4))
        });
        let solution = regulator.ok().and_then(|regulator| regulator.solve().ok());
        Ok(solution.map(|solution| Regulated {
            transition: a - dense::product(b, solution.gain.as_ref()),
            curvature: solution.x,
        }))
    }
}

/// The combination of the other columns that is nearest to the last, by modified Gram-Schmidt,
/// which needs no pivots. A column that the earlier ones span gets no weight.
fn least_squares(mut columns: Vec<Vec<Expr>>) -> Vec<Expr> {
    let (size, mut shares) = (columns.len() - 1, Vec::new());
    for k in 0..size {
        let (done, rest) = columns.split_at_mut(k + 1);
        let inverse = (trace::dot(&done[k], &done[k]) + 1e-14).recip();
        let remove = |column: &mut Vec<Expr>| {
            let share = trace::dot(&done[k], column) * inverse;
            column.iter_mut().zip(&done[k]).for_each(|(entry, &own)| *entry -= share * own);
            share
        };
        shares.push(rest.iter_mut().map(remove).collect::<Vec<_>>());
    }
    let mut weights = vec![Expr::from(0.0); size];
    for (k, row) in shares.iter().enumerate().rev() {
        weights[k] = row[size - k - 1] - trace::dot(&row[..size - k - 1], &weights[k + 1..]);
    }
    weights
}
