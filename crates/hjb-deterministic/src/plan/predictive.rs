//! Model predictive control: a planner that starts each plan from its last.

use super::path::{Plan, Start};
use super::planner::{Planner, failure};
use super::search::Work;
use crate::Error;

/// Plans again and again as time passes, each time from the plan before.
///
/// A fixed horizon recedes: each plan lasts that long from its own start. Once the plans have
/// reached their size, a step allocates nothing.
#[derive(Debug)]
pub struct Predictive {
    planner: Planner,
    work: Work,
    /// The latest plan that was solved, and room for the next.
    plans: [Plan; 2],
    next_time: f64,
}

impl Predictive {
    /// A controller with no plan yet.
    pub fn new(planner: Planner) -> Self {
        Self { planner, work: Work::default(), plans: Default::default(), next_time: 0.0 }
    }

    /// Sets the [next time](Self::next_time).
    #[must_use]
    pub fn starting_at(self, next_time: f64) -> Self {
        Self { next_time, ..self }
    }

    /// The plan from `start`, whose first control is the one to apply. Unless `start` has a guess,
    /// the last plan is used, from `start.time` on. A failure keeps that plan for the next step.
    pub fn step(&mut self, start: Start) -> Result<&Plan, Error> {
        self.planner.check(&start, true)?;
        self.next_time = start.time + self.planner.problem().clock().period().unwrap_or(0.0);
        let [last, next] = &mut self.plans;
        let guess = start.guess.or(last.is_solved().then(|| last.as_guess()));
        self.planner.plan_into(&mut self.work, Start { guess, ..start }, true, next)?;
        if !next.is_solved() {
            return Err(failure(next.clone()));
        }
        self.plans.swap(0, 1);
        Ok(&self.plans[0])
    }

    /// The time of the last step plus one period, or zero at first. In continuous time it is the
    /// time of the last step.
    pub fn next_time(&self) -> f64 {
        self.next_time
    }

    /// The latest plan that was solved.
    pub fn last(&self) -> Option<&Plan> {
        Some(&self.plans[0]).filter(|plan| plan.is_solved())
    }
}
