//! Elimination that never subtracts, after Grassmann, Taksar and Heyman.
//!
//! Removing a state leaves the chain as it is seen on the others. Each pivot is the chance of moving
//! on, found as a sum and not as one minus the chance of staying, so every entry keeps its relative
//! accuracy however weak the chain's links are.

use core_linalg::progress::Cancelled;

use super::Csr;
use super::frontal::Pivots;
use super::plan::Plan;

/// A graph is not thin if most of its steps pass over more states than this.
const THIN: u32 = 128;

/// The factors of a chain, down to its root.
pub(crate) struct Censoring {
    pivots: Pivots,
    plan: Plan,
    upper: Vec<f64>,
    lower: Vec<f64>,
}

impl Censoring {
    /// Eliminates every state but one. With a `root`, which is the last state and to which every state
    /// must lead, that is the one left. With none, `matrix` is the transpose of an irreducible chain's.
    ///
    /// Gives `None` if it would take more than about `most` nanoseconds, or too much memory.
    pub fn new(matrix: &Csr, root: Option<usize>, most: f64) -> Result<Option<Self>, Cancelled> {
        let pivots = if root.is_some() { Pivots::RowSums } else { Pivots::ColumnSums };
        let Some(sparsest) = Plan::ending_at(matrix, root, most) else { return Ok(None) };
        match Self::by(Some(sparsest), pivots, matrix)? {
            None => {
                let plan = farthest_first(matrix, root)
                    .and_then(|order| Plan::following(matrix, &order, most));
                Self::by(plan, pivots, matrix)
            }
            found => Ok(found),
        }
    }

    /// As [`Censoring::new`] with a root, in an order that is quick to find and suits a thin graph.
    pub fn along_the_flow(matrix: &Csr, most: f64) -> Result<Option<Self>, Cancelled> {
        let Some(order) = farthest_first(matrix, Some(matrix.order() - 1)) else { return Ok(None) };
        let (ranks, mut far) = (super::ranks(&order), 0);
        matrix.for_each(|i, j, _| far += usize::from(ranks[i].abs_diff(ranks[j]) > THIN));
        let plan =
            (5 * far <= 3 * matrix.columns.len()).then(|| Plan::following(matrix, &order, most));
        Self::by(plan.flatten(), Pivots::RowSums, matrix)
    }

    /// Eliminates a similar matrix with the same root, by the same plan or order if they will do.
    pub fn again(mut self, matrix: &Csr, most: f64) -> Result<Option<Self>, Cancelled> {
        if self.eliminate(matrix)? {
            return Ok(Some(self));
        }
        match Self::by(self.plan.adapt(matrix), self.pivots, matrix)? {
            None => Self::new(matrix, Some(matrix.order() - 1), most),
            found => Ok(found),
        }
    }

    fn by(plan: Option<Plan>, pivots: Pivots, matrix: &Csr) -> Result<Option<Self>, Cancelled> {
        let Some(plan) = plan else { return Ok(None) };
        let mut factors = Self { pivots, plan, upper: vec![], lower: vec![] };
        Ok(factors.eliminate(matrix)?.then_some(factors))
    }

    /// Fails if the matrix does not fit the plan, or if a pivot underflows.
    fn eliminate(&mut self, matrix: &Csr) -> Result<bool, Cancelled> {
        let Self { pivots, plan, upper, lower } = self;
        Ok(plan
            .eliminate(matrix, 1.0, *pivots, upper, lower, &vec![0.0; matrix.order()])?
            .is_some())
    }

    /// Each state's place in the order of elimination. The root has the last.
    pub fn places(&self) -> &[u32] {
        &self.plan.ranks
    }

    /// From the root back, each other place with its equation: the unknown there is a constant, plus
    /// some weights times the unknowns at later places.
    pub fn equations(
        &self,
    ) -> impl Iterator<Item = (usize, impl Iterator<Item = (usize, f64)> + Clone)> {
        self.plan.rows_backward(self.pivots, &self.upper).skip(1).map(|(place, later, weights)| {
            let terms = later.iter().zip(weights).filter(|term| *term.1 != 0.0);
            (place, terms.map(|(&later, weight)| (later as usize, -weight)))
        })
    }

    /// The constants of each place's equation, given some `payoffs` of each state but the root.
    pub fn reduced<const N: usize>(&self, payoffs: impl Fn(usize) -> [f64; N]) -> Vec<[f64; N]> {
        let (places, mut x) = (self.places(), vec![[0.0; N]; self.places().len()]);
        (0..x.len() - 1).for_each(|state| x[places[state] as usize] = payoffs(state));
        for (place, pivot, later, weights) in self.plan.columns_forward(&self.lower) {
            let constants = x[place].map(|constant| constant / pivot);
            x[place] = constants;
            for (&row, &weight) in later.iter().zip(weights) {
                x[row as usize] = plus(x[row as usize], weight, constants);
            }
        }
        x[places.len() - 1] = [0.0; N];
        x
    }

    /// Each state's expected sums of some payoffs until the root.
    pub fn totals<const N: usize>(&self, payoffs: impl Fn(usize) -> [f64; N]) -> Vec<[f64; N]> {
        let mut x = self.reduced(payoffs);
        for (place, later, weights) in self.plan.rows_backward(self.pivots, &self.upper) {
            let terms = later.iter().zip(weights).rev();
            x[place] =
                terms.fold(x[place], |sum, (&later, weight)| plus(sum, -weight, x[later as usize]));
        }
        self.places()[..x.len() - 1].iter().map(|&place| x[place as usize]).collect()
    }

    /// The logarithm of the most that rounding changes a total, as a factor of the absolute payoffs' total.
    ///
    /// Each pivot disturbs the rows that lead to it. By the Markov chain tree theorem, the visits to a state
    /// change by at most twice the sum of the rows' relative changes.
    pub fn rounding(&self) -> f64 {
        let roundings = |(_, _, later, weights): (usize, f64, &[u32], &[f64])| {
            let rows = 1 + weights.iter().filter(|&&weight| weight != 0.0).count();
            (rows * (later.len() + 4)) as f64
        };
        f64::EPSILON * self.plan.columns_forward(&self.lower).map(roundings).sum::<f64>()
    }
}

#[inline(always)]
fn plus<const N: usize>(sum: [f64; N], weight: f64, terms: [f64; N]) -> [f64; N] {
    std::array::from_fn(|k| sum[k] + weight * terms[k])
}

/// With the farthest states first, each can move on in one step, so no pivot underflows.
fn farthest_first(matrix: &Csr, root: Option<usize>) -> Option<Vec<u32>> {
    let graph = matrix.graph();
    let toward = if root.is_some() { graph.reversed() } else { graph };
    let (mut order, None) = toward.reach([root.unwrap_or(0)]) else { return None };
    order.reverse();
    Some(order)
}
