//! The best mixture of a few plans under a few limits: a small linear programme, by the simplex method.

use core_linalg::dense::Lu;
use faer::Mat;

use crate::Error;
use crate::approximate::column;

/// What counts as zero, where each row's entries are about one.
pub(super) const NEGLIGIBLE: f64 = 1e-11;

/// The most pivots for each row. Bland's rule cannot cycle, but rounding could make it.
const MOST_PIVOTS: usize = 1000;

/// Maximises Σ wⱼ gainⱼ over weights w ≥ 0 that sum to one, with Σ wⱼ usesⱼ ≤ the limits.
///
/// The first columns are the slacks. The next is an artificial plan that is well within the limits.
/// The first phase of the method drives its weight to zero.
pub(super) struct Mixture {
    /// Each column's uses and its entry in the sum of weights, and its gain.
    columns: Vec<(Vec<f64>, f64)>,
    /// The limits, and then one.
    bounds: Vec<f64>,
    basis: Vec<usize>,
    levels: Vec<f64>,
    /// The price of each limit, and then that of the sum of weights.
    pub prices: Vec<f64>,
}

impl Mixture {
    pub fn new(limits: &[f64]) -> Self {
        let count = limits.len();
        let slack = |row: usize| ((0..=count).map(|i| f64::from(i == row)).collect(), 0.0);
        let artificial = (limits.iter().map(|limit| limit - 1.0).chain([1.0]).collect(), 0.0);
        Self {
            columns: (0..count).map(slack).chain([artificial]).collect(),
            bounds: limits.iter().copied().chain([1.0]).collect(),
            basis: (0..=count).collect(),
            levels: vec![1.0; count + 1],
            prices: vec![0.0; count + 1],
        }
    }

    fn artificial(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Whether the plans so far can keep the limits.
    pub fn is_feasible(&self) -> bool {
        !self.basis.contains(&self.artificial())
    }

    /// The plans that are mixed, counted as they were added, with their weights.
    pub fn weights(&self) -> impl Iterator<Item = (usize, f64)> {
        let plans = self.basis.iter().zip(&self.levels).filter(|at| *at.0 > self.artificial());
        plans.map(|(index, &level)| (index - self.bounds.len(), level))
    }

    /// Adds a plan, and solves again. Says whether the plan was of any use.
    pub fn add(&mut self, gain: f64, uses: impl Iterator<Item = f64>) -> Result<bool, Error> {
        self.columns.push((uses.chain([1.0]).collect(), gain));
        let order = self.bounds.len();
        for pivots in 0..MOST_PIVOTS * order {
            let basis = Mat::from_fn(order, order, |i, j| self.columns[self.basis[j]].0[i]);
            let objective = |index: usize| match self.is_feasible() {
                true => self.columns[index].1,
                false => -f64::from(index == self.artificial()),
            };
            let objectives: Vec<f64> = self.basis.iter().map(|&index| objective(index)).collect();
            let prices = Lu::new(basis.transpose().to_owned())?.solve(column(&objectives));
            let (factors, prices) = (Lu::new(basis)?, prices.col_as_slice(0).to_vec());
            let gains = |&index: &usize| {
                let charges =
                    prices.iter().zip(&self.columns[index].0).map(|(price, uses)| price * uses);
                let (charge, size) =
                    charges.fold((0.0, 1.0), |sums, x| (sums.0 + x, sums.1 + x.abs()));
                index != self.artificial() && objective(index) - charge > 1e-3 * NEGLIGIBLE * size
            };
            let entering =
                (0..self.columns.len()).filter(|index| !self.basis.contains(index)).find(gains);
            self.levels = factors.solve(column(&self.bounds)).col_as_slice(0).to_vec();
            self.prices = prices;
            let Some(entering) = entering else { return Ok(pivots > 0) };
            let rates = factors.solve(column(&self.columns[entering].0));
            let ratio = |row: usize| self.levels[row].max(0.0) / rates[(row, 0)];
            let falling = (0..order).filter(|&row| rates[(row, 0)] > NEGLIGIBLE);
            let sooner = |&a: &usize, &b: &usize| {
                ratio(a).total_cmp(&ratio(b)).then(self.basis[a].cmp(&self.basis[b]))
            };
            let Some(leaving) = falling.min_by(sooner) else { break };
            self.basis[leaving] = entering;
        }
        Ok(false)
    }
}
