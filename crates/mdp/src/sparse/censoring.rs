//! Elimination that never subtracts, after Grassmann, Taksar and Heyman.
//!
//! Removing a state leaves the chain as it is seen on the others. Each pivot is the chance of moving
//! on, found as a sum and not as one minus the chance of staying, so every entry keeps its relative
//! accuracy however weak the chain's links are.

use core_linalg::progress::Cancelled;

use super::Csr;
use super::frontal::Pivots;
use super::plan::Plan;

/// The factors of a chain, down to its root.
pub(crate) struct Censoring<'m> {
    matrix: &'m Csr,
    pivots: Pivots,
    plan: Plan,
    upper: Vec<f64>,
    /// The last right-hand side, after elimination.
    reduced: Vec<f64>,
}

impl<'m> Censoring<'m> {
    /// Eliminates every state but one, carrying `b` along. With a `root`, to which every state must
    /// lead, that is the one left. With none, `matrix` is the transpose of an irreducible chain's.
    ///
    /// Gives `None` if it would take more than about `most` nanoseconds, or too much memory.
    pub fn new(
        matrix: &'m Csr,
        root: Option<usize>,
        b: &[f64],
        most: f64,
    ) -> Result<Option<Self>, Cancelled> {
        let pivots = if root.is_some() { Pivots::RowSums } else { Pivots::ColumnSums };
        let sparsest = || Plan::ending_at(matrix, root, most);
        // With the farthest states first, each can move on in one step, so no pivot underflows.
        let farthest_first = || {
            let graph = matrix.graph();
            let toward = if root.is_some() { graph.reversed() } else { graph };
            let (mut order, None) = toward.reach([root.unwrap_or(0)]) else { return None };
            order.reverse();
            Plan::following(matrix, &order, most)
        };
        for plan in [&sparsest as &dyn Fn() -> Option<Plan>, &farthest_first] {
            let Some(plan) = plan() else { break };
            let mut factors = Self { matrix, pivots, plan, upper: vec![], reduced: vec![] };
            if factors.reduce(b)? {
                return Ok(Some(factors));
            }
        }
        Ok(None)
    }

    /// Eliminates again with another right-hand side. Fails if a pivot underflows.
    pub fn reduce(&mut self, b: &[f64]) -> Result<bool, Cancelled> {
        let reduced = self.plan.eliminate(self.matrix, 1.0, self.pivots, &mut self.upper, b)?;
        Ok(reduced.map(|reduced| self.reduced = reduced).is_some())
    }

    /// Each state's place in the order of elimination. The root has the last.
    pub fn places(&self) -> &[u32] {
        &self.plan.ranks
    }

    /// From the root back, each other place with its equation: the unknown there is a constant, plus
    /// some weights times the unknowns at later places.
    pub fn equations(
        &self,
    ) -> impl Iterator<Item = (usize, f64, impl Iterator<Item = (usize, f64)> + Clone)> {
        self.plan.rows_backward(self.pivots, &self.upper).skip(1).map(|(place, later, weights)| {
            let terms = later.iter().zip(weights).filter(|term| *term.1 != 0.0);
            (place, self.reduced[place], terms.map(|(&later, weight)| (later as usize, -weight)))
        })
    }
}
