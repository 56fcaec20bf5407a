//! Finds the best plan from each origin, by trying other routes for as long as that pays.

use core_linalg::random::Stream;
use core_linalg::trace::Function;

use super::lesson::{Lesson, Origin, Route};
use super::pilot::Setup;
use crate::Error;
use crate::plan::{Guess, Plan, Start};

/// Another route replaces the law's own only if it saves this share. Near ties are left as the law
/// has them, so that the lessons agree with each other.
const WORTH_A_CHANGE: f64 = 0.003;

/// A kind of restart is tried on every origin while it finds a better route for this share of them.
const WORTH_A_TRY: f64 = 0.015;

/// Other guesses for a plan. If plans started only from the law's paths, they would repeat its
/// choice of a poor route.
#[derive(Clone, Copy, PartialEq)]
enum Restart {
    Cold,
    Neighbor,
    Detour,
}

const RESTARTS: [Restart; 4] =
    [Restart::Cold, Restart::Neighbor, Restart::Detour, Restart::Neighbor];

/// A kind of restart that has stopped helping is still tried on one origin in this many.
const SCOUTING: usize = 8;

/// A neighbour is the nearest of this many random points of other lessons, so it differs each time.
const CANDIDATES: usize = 1500;

/// Makes lessons, and keeps them.
pub struct Teacher<'a> {
    setup: &'a Setup<'a>,
    pub lessons: Vec<Lesson>,
    /// Whether each kind of restart found better routes when it was last tried.
    pays: [bool; 3],
    /// The iterations of all plans so far.
    pub iterations: usize,
    /// From the parameters to each setpoint's state.
    goals: Function,
    /// The cost of a step at rest, as a function of the parameters.
    resting_cost: Option<Function>,
    step_cost: Function,
    stream: Stream,
}

impl<'a> Teacher<'a> {
    pub fn new(setup: &'a Setup, stream: Stream) -> Result<Self, Error> {
        let plant = &setup.plant;
        let costs = Function::trace([plant.problem.parameters()], |[p]| {
            setup.setpoints.at(plant, p).into_iter().map(|rest| rest.cost)
        })?;
        let step_cost = plant.step_cost()?;
        let goals = Function::trace([plant.problem.parameters()], |[p]| {
            setup.setpoints.at(plant, p).into_iter().flat_map(|rest| rest.state)
        })?;
        let resting_cost = (costs.outputs() > 0).then_some(costs);
        Ok(Self {
            setup,
            lessons: Vec::new(),
            pays: [true; 3],
            iterations: 0,
            goals,
            resting_cost,
            step_cost,
            stream,
        })
    }

    fn plans<'b>(
        &mut self,
        queries: impl Iterator<Item = (&'b Origin, &'b Route)>,
    ) -> Result<Vec<Option<Lesson>>, Error> {
        let start = |(origin, Route { states, controls }): (&'b Origin, &'b Route)| {
            let Origin { state, parameters, step } = origin;
            let guess =
                (!states.is_empty()).then_some(Guess { states, controls, ..Guess::default() });
            (origin, Start { state, parameters, time: *step as f64, guess })
        };
        let (origins, starts): (Vec<_>, Vec<_>) = queries.map(start).unzip();
        let plans = self.setup.planner.plans(&starts)?;
        self.iterations += plans.iter().map(|plan| plan.iterations).sum::<usize>();
        let plans = origins.into_iter().zip(plans);
        Ok(plans
            .map(|(origin, plan)| plan.is_solved().then(|| self.lesson(origin, &plan)))
            .collect())
    }

    /// The part of a plan that its end does not distort, with values extended to the whole horizon.
    fn lesson(&self, origin: &Origin, plan: &Plan) -> Lesson {
        let (setup, p) = (self.setup, &origin.parameters[..]);
        let taught = (setup.trusted_share * (plan.times().len() - 1) as f64).ceil() as usize;
        let last = [plan.state(taught - 1), plan.control(taught - 1), &[0.0], p];
        let discount = setup.plant.discount;
        let resting = self.resting_cost.as_ref().map_or(0.0, |cost| cost.at(&[p])[0]);
        // Without a final cost, the plan is assumed to keep the cost of its last trusted step for
        // ever.
        let unpaid = if setup.ending.is_some() { 0.0 } else { self.step_cost.at(&last)[0] };
        Lesson::new(origin.clone(), plan, taught, |left| match discount {
            1.0 => -resting * left as f64,
            _ => discount.powi(left as i32) * unpaid / (1.0 - discount),
        })
    }

    /// An origin between this one and a setpoint, or else the end of a plan. Plans approach rest
    /// along a few slow modes, so only such origins show the law the other directions near it.
    pub fn nearer(&mut self, origin: &Origin) -> Option<Origin> {
        let goal = match any_goal(&self.goals, origin, &mut self.stream) {
            Some(state) => Origin { state, ..origin.clone() },
            None if self.setup.plant.steps().is_some() => return None,
            None => {
                let lesson = &self.lessons[self.stream.below(self.lessons.len())];
                Origin { state: lesson.state(lesson.taught()).into(), ..lesson.origin.clone() }
            }
        };
        Some(goal.towards(origin, 0.5 * self.stream.uniform()))
    }

    /// Adds lessons from these states, and from others nearer to rest, at parameters for which
    /// unusual limits are active there. The law and the value differ most for those.
    pub fn teach_rare(&mut self, origins: Vec<Origin>) -> Result<(), Error> {
        let mut queries = Vec::new();
        for (origin, p) in origins.into_iter().zip(self.setup.setpoints.rare_parameters().cycle()) {
            let origin = Origin { parameters: p.clone(), ..origin };
            let both = self.nearer(&origin).into_iter().chain([origin]);
            queries.extend(both.map(|origin| (origin, Route::default())));
        }
        self.teach(&queries).map(drop)
    }

    /// Whether a plan keeps the limits from each origin.
    pub fn can_solve(&mut self, queries: &[(Origin, Route)]) -> Result<Vec<bool>, Error> {
        let lessons = self.plans(queries.iter().map(|(origin, route)| (origin, route)))?;
        Ok(lessons.iter().map(Option::is_some).collect())
    }

    /// Adds a lesson for each origin, planned from its route, which may be empty, or from a restart
    /// that does better. Returns each one's cost and value.
    pub fn teach(&mut self, queries: &[(Origin, Route)]) -> Result<Vec<Option<[f64; 2]>>, Error> {
        let mut best = self.plans(queries.iter().map(|(origin, route)| (origin, route)))?;
        let all = self.lessons.iter().chain(best.iter().flatten());
        let least = all.map(|lesson| lesson.cost).fold(f64::INFINITY, f64::min);
        for (index, &kind) in RESTARTS.iter().enumerate() {
            let (is_first, pays) = (!RESTARTS[..index].contains(&kind), self.pays[kind as usize]);
            let known: Vec<&Lesson> = self.lessons.iter().chain(best.iter().flatten()).collect();
            let is_chosen = |&s: &usize| {
                let is_repeat = kind == Restart::Cold && queries[s].1.states.is_empty();
                !is_repeat
                    && if is_first { pays || s % SCOUTING == 0 } else { pays && best[s].is_some() }
            };
            let chosen: Vec<usize> = (0..best.len()).filter(is_chosen).collect();
            if known.is_empty() || chosen.is_empty() {
                continue;
            }
            let other = |s: usize| {
                let (setup, origin, stream) = (self.setup, &queries[s].0, &mut self.stream);
                let route = match kind {
                    Restart::Cold => Route::default(),
                    Restart::Neighbor => neighbor(setup, origin, &known, stream),
                    Restart::Detour => {
                        let own = best[s].as_ref().unwrap_or(known[0]);
                        let goal = any_goal(&self.goals, origin, stream);
                        let goal = goal.as_deref().unwrap_or(own.state(own.taught()));
                        detour(setup, origin, goal, stream)
                    }
                };
                (s, route)
            };
            let others: Vec<_> = chosen.into_iter().map(other).collect();
            let mut changed = 0.0;
            let lessons = self.plans(others.iter().map(|(s, route)| (&queries[*s].0, route)))?;
            for ((s, _), lesson) in others.iter().zip(lessons) {
                let Some(lesson) = lesson else { continue };
                let scale = lesson.cost.abs().min(lesson.cost - least);
                let enough = WORTH_A_CHANGE * scale.max(self.setup.plant.cost_scale);
                if best[*s].as_ref().is_none_or(|old| lesson.cost < old.cost - enough) {
                    changed += f64::from(best[*s].replace(lesson).is_some());
                }
            }
            if is_first {
                self.pays[kind as usize] = changed > WORTH_A_TRY * others.len() as f64;
            }
        }
        let summary = |lesson: &Lesson| [lesson.cost, lesson.values[0]];
        let costs = best.iter().map(|lesson| lesson.as_ref().map(summary)).collect();
        self.lessons.extend(best.into_iter().flatten());
        Ok(costs)
    }
}

/// The state of a random setpoint, at the origin's parameters.
fn any_goal(goals: &Function, origin: &Origin, stream: &mut Stream) -> Option<Vec<f64>> {
    let goals = goals.at(&[&origin.parameters]);
    let mut goals = goals.chunks(origin.state.len());
    goals.nth(stream.below(goals.len())).map(<[f64]>::to_vec)
}

/// The route onward from a nearby point of another lesson. This spreads good routes between
/// origins.
fn neighbor(setup: &Setup, origin: &Origin, known: &[&Lesson], stream: &mut Stream) -> Route {
    let (plant, scales) = (&setup.plant, &setup.plant.problem.scales().states);
    let ranges = plant.problem.parameter_region().map_or(vec![], |range| range.scales());
    let mut nearest = (f64::INFINITY, known[0], 0);
    for _ in 0..CANDIDATES {
        let lesson = known[stream.below(known.len())];
        let k = match plant.steps() {
            Some(_) => origin.step.checked_sub(lesson.origin.step),
            None => Some(stream.below(lesson.taught().div_ceil(3))),
        };
        let Some(k) = k else { continue };
        let apart = origin.parameters.iter().zip(&lesson.origin.parameters).zip(&ranges);
        let apart: f64 = apart.map(|((a, b), range)| ((a - b) / range).powi(2)).sum();
        let distance = apart + plant.distance(&origin.state, lesson.state(k), scales);
        if distance < nearest.0 && lesson.origin.state != origin.state {
            nearest = (distance, lesson, k);
        }
    }
    nearest.1.onward(nearest.2)
}

/// A random route of states to `goal`, either way round each angle, which then stays there.
fn detour(setup: &Setup, origin: &Origin, goal: &[f64], stream: &mut Stream) -> Route {
    let (plant, steps) = (&setup.plant, setup.steps - origin.step);
    let (state, n) = (&origin.state, origin.state.len());
    let (arrival, reach) = (stream.between(0.15, 0.9) * steps as f64, stream.between(0.0, 0.8));
    let mut states = vec![0.0; n * (steps + 1)];
    for (i, scale) in plant.problem.scales().states.iter().copied().enumerate() {
        let mut way = plant.difference(i, goal[i], state[i]);
        if stream.below(3) == 0 {
            way -= plant.problem.periods()[i].unwrap_or(0.0).copysign(way);
        }
        let swings = [1.0, 2.0, 3.0].map(|waves| (waves, reach * scale * stream.normal() / waves));
        for k in 0..=steps {
            let done = (k as f64 / arrival).min(1.0);
            let aside =
                swings.map(|(waves, size)| size * (waves * std::f64::consts::PI * done).sin());
            states[k * n + i] = state[i] + done * way + aside.iter().sum::<f64>();
        }
    }
    Route { states, controls: Vec::new() }
}
