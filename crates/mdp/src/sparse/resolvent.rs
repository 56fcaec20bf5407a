//! Solves (I − αP)x = b for one slowly mixing chain after another.
//!
//! It iterates until that has cost as much as factoring would, and factors from then on. A chain on
//! which the iteration is slow has narrow bottlenecks, so its factors are small.

use core_linalg::krylov::Step;
use core_linalg::progress::{self, Cancelled};
use core_linalg::{check, memory};

use super::Csr;
use super::krylov::Krylov;
use super::plan::Plan;
use crate::ranks::Share;
use crate::span::Span;

/// The iterations after which a factorisation is planned. Planning costs about as much as this
/// many.
const PATIENCE: usize = 40;

/// The iterations after which the factors may take any memory that the system grants.
const LAST_RESORT: usize = 1000;

/// The matrix I − αP.
pub(crate) struct System<'s> {
    pub matrix: &'s Csr,
    pub discount: f64,
    /// Whether it is the columns of P that sum to one.
    pub transposed: bool,
    /// Whether P's eigenvalue one may be moved. Either its rows sum to one and a constant may be added
    /// to the solution, or its columns do and the right side sums to zero.
    pub up_to_a_constant: bool,
}

impl System<'_> {
    fn is_deterministic(&self) -> bool {
        self.matrix.offsets.iter().zip(0..).all(|(&offset, row)| offset == row)
    }

    /// Replaces `b` by the solution, where each row has one entry. Every path then runs into a cycle.
    fn follow_the_paths(&self, b: &mut [f64]) {
        let Csr { columns: next, weights, .. } = self.matrix;
        let mut entering = vec![0u32; b.len()];
        next.iter().for_each(|&next| entering[next as usize] += 1);
        // Peeling off the states that nothing leads to leaves the cycles.
        let mut peeled: Vec<u32> =
            (0..).zip(&entering).filter(|at| *at.1 == 0).map(|at| at.0).collect();
        let mut done = 0;
        while let Some(&state) = peeled.get(done) {
            let next = next[state as usize];
            entering[next as usize] -= 1;
            peeled.extend((entering[next as usize] == 0).then_some(next));
            done += 1;
        }
        for first in 0..b.len() {
            if entering[first] == 0 {
                continue;
            }
            // The discounted sum over one round of the cycle, and one minus the discount over that
            // round.
            let (mut state, mut total, mut lost) = (first, 0.0, 0.0);
            while std::mem::take(&mut entering[state]) != 0 {
                total += (1.0 - lost) * b[state];
                lost += (1.0 - lost) * (1.0 - self.discount * weights[state]);
                peeled.extend((state != first).then_some(state as u32));
                state = next[state] as usize;
            }
            b[first] = total / lost;
        }
        for state in peeled.into_iter().rev().map(|state| state as usize) {
            b[state] += self.discount * weights[state] * b[next[state] as usize];
        }
    }
}

pub(crate) struct Resolvent {
    krylov: Krylov,
    plan: Option<Plan>,
    factors: Vec<f64>,
    /// Whether factoring has proved the cheaper way.
    factoring: bool,
    /// The bytes that factors may take, until [`LAST_RESORT`] iterations have failed.
    budget: f64,
    /// The iterations after which to plan.
    patience: usize,
    share: Share,
}

impl Resolvent {
    pub fn new(budget: f64) -> Self {
        let (krylov, factors) = Default::default();
        Self {
            krylov,
            plan: None,
            factors,
            factoring: false,
            budget,
            patience: PATIENCE,
            share: Share::default(),
        }
    }

    /// For systems whose rows are those of `share`. Ranks only iterate, since none has the whole matrix.
    pub fn among(self, share: &Share) -> Self {
        let budget = if share.is_split() { 0.0 } else { self.budget };
        Self { share: share.clone(), budget, ..self }
    }

    /// Replaces `b` by a solution whose residual spans at most `width`, and says whether it could.
    /// `order` gives an order in which most of the flow leads to earlier states.
    pub fn solve(
        &mut self,
        system: &System,
        order: impl FnOnce() -> Vec<u32>,
        b: &mut [f64],
        width: f64,
    ) -> Result<bool, Cancelled> {
        let share = &self.share.clone();
        if !share.is_split() && system.is_deterministic() {
            system.follow_the_paths(b);
            return Ok(Span::of(b).size().is_finite());
        }
        if self.factoring && self.factor_and_solve(system, b)? {
            return Ok(true);
        }
        self.factoring = false;
        // The right side is scaled to one, since its squares could overflow.
        let (order, scale) = (order(), share.span(Span::of(b)).size().max(f64::MIN_POSITIVE));
        self.krylov.start(system, share, &order, b, scale);
        let cost = 2.0 * system.matrix.columns.len() as f64 + 6.0 * b.len() as f64;
        for iteration in 1..=LAST_RESORT {
            progress::report("evaluating a policy", iteration, None)?;
            share.check()?;
            match self.krylov.step(width / scale) {
                Step::Done => {
                    self.krylov.finish(&order, b);
                    b.iter_mut().for_each(|x| *x *= scale);
                    return Ok(share.span(Span::of(b)).size().is_finite());
                }
                Step::Unfinished => {}
                Step::Breakdown => return self.factor_and_solve(system, b),
            }
            if iteration == self.patience && self.plan.is_none() && self.budget > 0.0 {
                self.plan = Plan::new(system.matrix, (self.budget / 8.0) as usize);
                if self.plan.is_none() {
                    self.patience = usize::MAX;
                }
            }
            let spent = iteration as f64 * cost;
            let is_due = |plan: &Plan| iteration >= self.patience && plan.cost <= 2.0 * spent;
            if self.plan.as_ref().is_some_and(is_due) && self.factor_and_solve(system, b)? {
                return Ok(true);
            }
        }
        if self.budget < memory::limit() && !share.is_split() {
            self.budget = memory::limit();
            return self.factor_and_solve(system, b);
        }
        Ok(false)
    }

    /// Plans anew if the last plan does not fit. Returns false if the factors are too large.
    fn factor_and_solve(&mut self, system: &System, b: &mut [f64]) -> Result<bool, Cancelled> {
        if self.share.is_split() {
            return Ok(false);
        }
        let mut unfit: Option<Plan> = None;
        for _ in 0..2 {
            let adapted = || unfit.as_ref()?.adapt(system.matrix);
            let planned = || Plan::new(system.matrix, (self.budget / 8.0) as usize);
            let Some(plan) = self.plan.take().or_else(adapted).or_else(planned) else { break };
            if check::memory("the factors", 12.0 * plan.entries as f64).is_err() {
                break;
            }
            if plan.solve(system.matrix, system.discount, &mut self.factors, b)? {
                (self.plan, self.factoring, self.krylov) = (Some(plan), true, Krylov::default());
                return Ok(true);
            }
            unfit = Some(plan);
        }
        Ok(false)
    }
}
