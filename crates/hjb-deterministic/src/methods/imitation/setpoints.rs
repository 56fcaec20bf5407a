//! The setpoints: the exact states at which plans come to rest, as traced functions of the
//! parameters.

use core_linalg::dense::{self, Cholesky};
use core_linalg::trace::{self, Expr, Function};
use faer::Mat;

use super::plant::{Plant, parameters};
use super::steady::{EXACT, Steady};
use crate::Error;
use crate::plan::Plan;
use crate::problem::Instant;

/// The most setpoints that are kept, of a plant that has many.
const MOST: usize = 8;

/// Two setpoints within this distance, in the region's scales, are the same. A plan has reached one
/// if it is within ten times that.
const SAME: f64 = 0.04;

/// A setpoint is found at `SAMPLES` random parameters, each by continuation in `STRIDES` steps. A
/// polynomial of at most so many terms and this degree is then fitted to them.
const SAMPLES: usize = 320;
const STRIDES: usize = 3;
const MOST_TERMS: usize = 126;
const MOST_DEGREE: usize = 8;

/// The most steps of Newton's method that a law takes from that polynomial.
const MOST_NEWTON_STEPS: usize = 4;

/// A setpoint, as symbols.
#[derive(Clone)]
pub struct Setpoint {
    pub state: Vec<Expr>,
    pub control: Vec<Expr>,
    pub costate: Vec<Expr>,
    /// The cost of a step there.
    pub cost: Expr,
}

/// All the setpoints, of which there may be none. The first is where most plans go.
#[derive(Default)]
pub struct Setpoints {
    /// For each, two functions from the parameters to `[state, control, costate]`: the polynomial
    /// alone, and that refined by Newton's method.
    points: Vec<[Function; 2]>,
    /// The value's second derivatives, if each has one. They are those at typical parameters.
    curvatures: Option<Vec<Mat<f64>>>,
}

impl Setpoints {
    /// The setpoints near which these plans, each with its parameters, lie at step `settled`.
    pub fn find(plant: &Plant, plans: &[(&Plan, &[f64])], settled: usize) -> Result<Self, Error> {
        let steady = Steady::new(plant, (settled as f64 / 4.0).max(1.0))?;
        let scales = &plant.problem.scales().states;
        let center = plant.problem.parameter_region().map_or(vec![], |range| range.center());
        let distance = |z: &[f64], x: &[f64]| plant.distance(&steady.point(z), x, scales).sqrt();
        let mut rests: Vec<(usize, Vec<f64>)> = Vec::new();
        // At a kink of the cost the search converges only if it starts there, so the problem's own
        // equilibrium is a second guess.
        let known = plant.problem.usual_linearization().ok();
        let known = known.map(|at| steady.unknowns([&at.state, &at.control, &at.costate]));
        for &(plan, p) in plans {
            let point = [plan.state(settled), plan.control(settled), plan.costate(settled)];
            let found =
                steady.solve(steady.unknowns(point), p).or_else(|| steady.solve(known.clone()?, p));
            let found = found.filter(|z| distance(z, plan.state(settled)) < 10.0 * SAME);
            let Some(z) = found.and_then(|z| follow(&steady, z, p, &center)) else { continue };
            match rests.iter_mut().find(|(_, known)| distance(known, &steady.point(&z)) < SAME) {
                Some((visits, _)) => *visits += 1,
                None => rests.push((1, z)),
            }
        }
        let visits: usize = rests.iter().map(|rest| rest.0).sum();
        if plant.discount == 1.0 {
            // Without a discount, only the cheapest setpoints have a finite excess cost.
            let [n, m, q] = plant.sizes();
            let cost = Function::trace([n + m, q], |[y, p]| {
                [plant.step(Instant { x: &y[..n], u: &y[n..], t: 0.0.into(), p }).cost
                    / plant.cost_scale]
            })?;
            let cost = |z: &[f64]| cost.at(&[&steady.point(z)[..n + m], &center])[0];
            let least = rests.iter().map(|(_, z)| cost(z)).fold(f64::INFINITY, f64::min);
            rests.retain(|(_, z)| cost(z) <= least + 1e-6);
        }
        rests.sort_by_key(|rest| std::cmp::Reverse(rest.0));
        rests.truncate(MOST);
        let (mut points, mut curvatures) = (Vec::new(), Vec::new());
        for (_, z) in &rests {
            curvatures.push(steady.curvature(z, &center)?);
            points.push(family(plant, &steady, z, &center)?);
        }
        // A final cost pulls plans towards these setpoints, which is safe only if they go nowhere
        // else.
        let is_all = points.iter().all(Option::is_some)
            && !rests.is_empty()
            && 4 * visits >= if plant.discount == 1.0 { 1 } else { 3 } * plans.len();
        let curvatures = curvatures.into_iter().collect::<Option<_>>().filter(|_| is_all);
        Ok(Self { points: points.into_iter().flatten().collect(), curvatures })
    }

    /// Whether staying is optimal at each. Under a discount it may pay to leave one for another.
    pub fn are_all_best(&self, plant: &Plant) -> bool {
        self.points.len() == 1 || plant.discount == 1.0
    }

    /// Each setpoint at these parameters.
    pub fn at(&self, plant: &Plant, p: &[Expr]) -> Vec<Setpoint> {
        self.rests(plant, p, true)
    }

    fn rests(&self, plant: &Plant, p: &[Expr], is_exact: bool) -> Vec<Setpoint> {
        let ([n, m, _], (low, high)) = (plant.sizes(), plant.problem.control_bounds());
        let rest = |point: &[Function; 2]| {
            let point = point[usize::from(is_exact)].call(&[p]);
            let control: Vec<_> = (0..m).map(|j| point[n + j].clamp(low[j], high[j])).collect();
            let cost = plant.step(Instant { x: &point[..n], u: &control, t: 0.0.into(), p }).cost;
            Setpoint { state: point[..n].to_vec(), control, costate: point[n + m..].to_vec(), cost }
        };
        self.points.iter().map(rest).collect()
    }

    /// The value near the setpoints, as a function of `(state, parameters)` with which to end a plan.
    pub fn terminal_cost(&self, plant: &Plant) -> Result<Option<Function>, Error> {
        let (Some(curvatures), [n, _, q]) = (&self.curvatures, plant.sizes()) else {
            return Ok(None);
        };
        Ok(Some(Function::trace([n, q], |[x, p]| {
            let rests = self.rests(plant, p, false);
            let values = rests.iter().zip(curvatures).map(|(rest, curvature)| {
                let (offsets, beyond): (Vec<_>, Vec<_>) =
                    (0..n).map(|i| plant.offset(i, x, &rest.state)).unzip();
                let terms = curvature.col_iter().enumerate().map(|(i, column)| {
                    let pull: Expr =
                        column.iter().zip(&offsets).map(|(&entry, &offset)| entry * offset).sum();
                    offsets[i] * (rest.costate[i] + 0.5 * pull)
                        + 0.5 * column[i] * beyond[i].unwrap_or_default().powi(2)
                });
                vec![rest.value(plant) + terms.sum::<Expr>()]
            });
            nearest(plant, x, &rests, values).unwrap_or_default()
        })?))
    }
}

impl Setpoint {
    /// The cost of staying. Without a discount, costs are counted beyond it.
    pub fn value(&self, plant: &Plant) -> Expr {
        if plant.discount < 1.0 { self.cost / (1.0 - plant.discount) } else { 0.0.into() }
    }
}

/// The one of `choices` that goes with the rest nearest to `x`.
pub fn nearest(
    plant: &Plant,
    x: &[Expr],
    rests: &[Setpoint],
    choices: impl Iterator<Item = Vec<Expr>>,
) -> Option<Vec<Expr>> {
    let scales = &plant.problem.scales().states;
    let distance = |rest: &Setpoint| -> Expr {
        let squares = (0..x.len()).filter(|&i| plant.relevant[i]).map(|i| {
            let (offset, beyond) = plant.offset(i, x, &rest.state);
            (offset.powi(2) + beyond.unwrap_or_default().powi(2)) / scales[i].powi(2)
        });
        squares.sum()
    };
    let nearer = |(least, chosen): (Expr, Vec<Expr>), (distance, choice): (Expr, Vec<Expr>)| {
        let is_nearer = distance.lt(least);
        let least = is_nearer.select(distance, least);
        let entries = choice.into_iter().zip(chosen).map(|(new, old)| is_nearer.select(new, old));
        (least, entries.collect())
    };
    rests.iter().map(distance).zip(choices).reduce(nearer).map(|(_, chosen)| chosen)
}

/// Where the setpoint `z` moves as the parameters go `from` one value `to` another.
fn follow(steady: &Steady, z: Vec<f64>, from: &[f64], to: &[f64]) -> Option<Vec<f64>> {
    (1..=STRIDES).try_fold(z, |z, stride| {
        let between =
            |(from, to): (&f64, &f64)| from + (to - from) * stride as f64 / STRIDES as f64;
        steady.solve(z, &from.iter().zip(to).map(between).collect::<Vec<_>>())
    })
}

/// The products of up to `degree` of `variables`.
fn monomials(variables: &[Expr], degree: usize) -> Vec<Expr> {
    let Some((&first, others)) = variables.split_first().filter(|_| degree > 0) else {
        return vec![1.0.into()];
    };
    let with_first = monomials(variables, degree - 1).into_iter().map(|product| product * first);
    monomials(others, degree).into_iter().chain(with_first).collect()
}

/// The setpoint that is `z` at the parameters `center`, as a function of the parameters. It is the
/// simplest polynomial that gives it exactly or, failing that, the fewest Newton steps from the
/// largest.
fn family(
    plant: &Plant,
    steady: &Steady,
    z: &[f64],
    center: &[f64],
) -> Result<Option<[Function; 2]>, Error> {
    let q = center.len();
    let sampled = parameters(plant.problem, if q == 0 { 1 } else { SAMPLES }, 0);
    let follow = |p: &Vec<f64>| follow(steady, z.to_vec(), center, p);
    let found: Vec<_> = sampled.iter().filter_map(|p| Some((p, follow(p)?))).collect();
    if 10 * found.len() < 9 * sampled.len() {
        return Ok(None);
    }
    // One sample in fifty may miss: where a limit becomes active, Newton's method needs too many
    // steps.
    let is_exact = |family: &Function| {
        let misses = found
            .iter()
            .filter(|(p, _)| !(..100.0 * EXACT).contains(&steady.residual(&family.at(&[p]), p)));
        50 * misses.count() <= found.len()
    };
    let mut family = Function::trace([q], |_| z.iter().map(|&z| z.into()))?;
    for degree in 1..=MOST_DEGREE {
        let basis = Function::trace([q], |[p]| monomials(&plant.scaled_parameters(p), degree))?;
        if is_exact(&family) || basis.outputs() > MOST_TERMS {
            break;
        }
        let terms: Vec<_> = found.iter().map(|(p, _)| basis.at(&[p])).collect();
        let design = Mat::from_fn(basis.outputs(), found.len(), |k, s| terms[s][k]);
        let targets = Mat::from_fn(found.len(), z.len(), |s, i| found[s].1[i]);
        let mut normal = dense::product(design.as_ref(), design.transpose());
        (0..normal.nrows()).for_each(|k| normal[(k, k)] += 1e-12);
        let Ok(normal) = Cholesky::new(normal) else { break };
        let weights = normal.solve(dense::product(design.as_ref(), targets.as_ref()).as_ref());
        family = Function::trace([q], |[p]| {
            let terms = basis.call(&[p]);
            (0..z.len()).map(|i| trace::dot(weights.col_as_slice(i), &terms)).collect::<Vec<_>>()
        })?;
    }
    let in_units = |family: &Function| Function::trace([q], |[p]| steady.point(&family.call(&[p])));
    let quick = in_units(&family)?;
    if !is_exact(&family) {
        let newton = steady.newton()?;
        for _ in 0..MOST_NEWTON_STEPS {
            family = Function::trace([q], |[p]| newton.call(&[&family.call(&[p]), p]))?;
            if is_exact(&family) {
                break;
            }
        }
    }
    Ok(is_exact(&family).then_some([quick, in_units(&family)?]))
}
