//! The setpoints: the exact states at which plans come to rest, as traced functions of the
//! parameters.

use core_linalg::trace::{Expr, Function};

use super::family::{Family, least};
use super::plant::Plant;
use super::steady::Steady;
use crate::Error;
use crate::plan::Plan;
use crate::problem::Instant;

/// The most setpoints that are kept, of a plant that has many.
const MOST: usize = 8;

/// Two setpoints within this distance, in the region's scales, are the same. A plan has reached one
/// if it is within ten times that.
const SAME: f64 = 0.04;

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
    points: Vec<Family>,
    /// Whether plans go to no others.
    is_all: bool,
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
            let Some(z) = found.and_then(|z| steady.follow(z, p, &center)) else { continue };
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
        let families = rests.iter().map(|(_, z)| Family::new(plant, &steady, z, &center));
        let points = families.collect::<Result<Vec<_>, _>>()?;
        let is_all = points.iter().all(Option::is_some)
            && !rests.is_empty()
            && 4 * visits >= if plant.discount == 1.0 { 1 } else { 3 } * plans.len();
        Ok(Self { points: points.into_iter().flatten().collect(), is_all })
    }

    /// Whether staying is optimal at each. Under a discount it may pay to leave one for another.
    pub fn are_all_best(&self, plant: &Plant) -> bool {
        self.points.len() == 1 || plant.discount == 1.0
    }

    /// The steps, up to `most`, after which only `share` of the value is left near a setpoint that
    /// holds other controls on their bounds than the usual one does.
    pub fn settling(&self, plant: &Plant, share: f64, most: usize) -> usize {
        let all = self.points.iter().flat_map(|family| &family.unusual);
        all.map(|regulated| regulated.settling(plant, share, most)).max().unwrap_or(0)
    }

    /// Parameters at which the limits that are active at rest seldom are.
    pub fn rare_parameters(&self) -> impl Iterator<Item = &Vec<f64>> + Clone {
        self.points.iter().flat_map(|family| &family.rare)
    }

    /// Each setpoint at these parameters.
    pub fn at(&self, plant: &Plant, p: &[Expr]) -> Vec<Setpoint> {
        self.rests(plant, p, true)
    }

    fn rests(&self, plant: &Plant, p: &[Expr], is_exact: bool) -> Vec<Setpoint> {
        let ([n, m, _], (low, high)) = (plant.sizes(), plant.problem.control_bounds());
        let rest = |family: &Family| {
            let point = if is_exact { &family.exact } else { &family.quick }.call(&[p]);
            let control: Vec<_> = (0..m).map(|j| point[n + j].clamp(low[j], high[j])).collect();
            let cost = plant.step(Instant { x: &point[..n], u: &control, t: 0.0.into(), p }).cost;
            Setpoint { state: point[..n].to_vec(), control, costate: point[n + m..].to_vec(), cost }
        };
        self.points.iter().map(rest).collect()
    }

    /// The value near the setpoints, as a function of `(state, parameters)` with which to end a plan.
    pub fn terminal_cost(&self, plant: &Plant) -> Result<Option<Function>, Error> {
        let curvatures: Option<Vec<_>> =
            self.points.iter().map(|family| family.curvature.as_ref()).collect();
        // A final cost pulls plans towards these setpoints, which is safe only if they go nowhere
        // else.
        let (Some(curvatures), [n, _, q]) = (curvatures.filter(|_| self.is_all), plant.sizes())
        else {
            return Ok(None);
        };
        Ok(Some(Function::trace([n, q], |[x, p]| {
            let rests = self.rests(plant, p, false);
            let values = rests.iter().zip(&curvatures).map(|(rest, curvature)| {
                let (offsets, beyond): (Vec<_>, Vec<_>) =
                    (0..n).map(|i| plant.offset(i, x, &rest.state)).unzip();
                let curvature = curvature.call(&[p]);
                let terms = curvature.chunks(n).enumerate().map(|(i, column)| {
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
    least(rests.iter().map(distance).zip(choices))
}
