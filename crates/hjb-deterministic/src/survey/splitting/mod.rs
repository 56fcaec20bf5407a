//! The survey's parallel splitting-up method for the linear equation `αλ − Dλ·G = F` (6.13).
//!
//! Derivatives are upwind differences on a uniform grid, which read `λ` one node further along
//! the flow. Where the flow leaves the grid, that derivative is taken as zero. Each iteration
//! solves one tridiagonal system for each line of the grid. In the survey's method the lines
//! are independent, and run on threads.
//!
//! ```
//! use hjb_deterministic::splitting::{Splitting, Transport};
//! use hjb_deterministic::Region;
//!
//! // With G = −x and F = x₀, the solution is x₀ / (α + 1).
//! let region = Region::between(&[-1.0, -1.0], &[1.0, 1.0])?;
//! let equation = Transport::from_fn(&region, &[21, 21], 2.0, |x, velocity| {
//!     velocity.copy_from_slice(&[-x[0], -x[1]]);
//!     x[0]
//! })?;
//! let solution = Splitting::default().solve(&equation)?;
//! assert!((solution.values[0] + 1.0 / 3.0).abs() <= solution.error_bound);
//! # Ok::<(), hjb_deterministic::Error>(())
//! ```

mod lines;
mod transport;

use core_linalg::{check, parallel, progress, simd};

pub use transport::Transport;

use crate::Error;
use lines::Lines;

/// An error bound this many times the first shows divergence.
const DIVERGED: f64 = 1e30;

/// A sweep needs no residual, so a long run measures it only now and then. The sweeps between are at
/// most so many, and one in so many of those before.
const MOST_UNMEASURED: usize = 8;
const UNMEASURED_SHARE: usize = 16;

/// How the other directions enter a line's equation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Equations 6.14 and 6.15 as printed. They diverge once α is below about `|G| / h`, so a
    /// fine enough grid always breaks them.
    Printed,
    /// Keeps the node's own share of the other directions' differences on the left. It has the
    /// same fixed point, and contracts for every α > 0.
    Repaired,
    /// The repaired line solves, one direction after another, each used at once instead of being
    /// averaged. It needs a half to a quarter of the iterations.
    Sequential,
    /// The repaired line solves along the last axis alone, each line used at once, in orders that
    /// follow the flow in turn. It runs on one thread, and needs by far the fewest iterations.
    #[default]
    Sweeping,
}

/// The method's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Splitting {
    /// The default is [`Method::Sweeping`].
    pub method: Method,
    /// The error allowed, relative to the solution's largest magnitude. The default is `1e-8`.
    pub tolerance: f64,
    /// The default is 100,000.
    pub max_iterations: usize,
}

impl Default for Splitting {
    fn default() -> Self {
        Self { method: Method::default(), tolerance: 1e-8, max_iterations: 100_000 }
    }
}

/// An iterate, and its distance from the solution.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SplittingSolution {
    /// `λ` at each node. The last axis varies fastest.
    pub values: Vec<f64>,
    /// No value is further than this from the solution of the difference equations.
    pub error_bound: f64,
    /// The iterations made.
    pub iterations: usize,
}

/// The iteration, step by step, from zero.
#[derive(Clone, Debug)]
pub struct SplittingSteps {
    equation: Transport,
    method: Method,
    directions: Vec<Lines>,
    /// `F − αλ + Dλ·G`, for the present values.
    residual: Vec<f64>,
    iterate: SplittingSolution,
}

impl SplittingSteps {
    /// Factors every line's system.
    pub fn new(equation: &Transport, method: Method) -> Self {
        let work = 3.0 * (equation.len() * equation.shape().len()) as f64;
        let d = equation.shape().len();
        let axes = if method == Method::Sweeping { d - 1..d } else { 0..d };
        let factor = |axis| Lines::new(equation, axis, method != Method::Printed);
        let mut steps = Self {
            equation: equation.clone(),
            method,
            directions: parallel::map(axes, work, factor),
            residual: vec![0.0; equation.len()],
            iterate: SplittingSolution {
                values: vec![0.0; equation.len()],
                error_bound: 0.0,
                iterations: 0,
            },
        };
        steps.measure();
        steps
    }

    fn measure(&mut self) {
        let largest = self.equation.residual(&self.iterate.values, &mut self.residual);
        self.iterate.error_bound = largest / self.equation.discount_rate();
    }

    /// The present iterate.
    pub fn iterate(&self) -> &SplittingSolution {
        &self.iterate
    }

    /// Makes one iteration. A divergent one ends in values that are not finite.
    pub fn step(&mut self) -> &SplittingSolution {
        self.advance(1);
        &self.iterate
    }

    /// Makes so many iterations, and measures the last.
    fn advance(&mut self, iterations: usize) {
        for later in (0..iterations).rev() {
            match self.method {
                Method::Sweeping => self.sweep(later == 0),
                Method::Sequential => self.split(1),
                Method::Repaired | Method::Printed => self.split(self.directions.len()),
            }
            self.iterate.iterations += 1;
        }
    }

    /// Each iteration takes the lines in another order, and every second one reverses the one
    /// before.
    fn sweep(&mut self, is_measured: bool) {
        let SplittingSolution { values, iterations, .. } = &mut self.iterate;
        let backwards =
            |axis: usize| (*iterations ^ if axis == 0 { 0 } else { *iterations >> axis }) & 1 == 1;
        simd::dispatch!(|_simd| self.directions[0].sweep(&self.equation, backwards, values));
        if is_measured {
            self.measure();
        }
    }

    /// Equation 6.14 is solved for the change in `λ`, whose source is the residual.
    fn split(&mut self, together: usize) {
        let d = self.directions.len();
        // The mean of the directions' changes is equation 6.15.
        let share = 1.0 / together as f64;
        for first in (0..d).step_by(together) {
            for lines in &self.directions[first..first + together] {
                lines.correct(&self.equation, &self.residual, share, &mut self.iterate.values);
            }
            self.measure();
        }
    }
}

impl Splitting {
    /// Iterates until the error bound meets the tolerance.
    pub fn solve(&self, equation: &Transport) -> Result<SplittingSolution, Error> {
        check::positive("tolerance", self.tolerance)?;
        let mut steps = SplittingSteps::new(equation, self.method);
        let first_bound = steps.iterate.error_bound;
        loop {
            let SplittingSolution { values, error_bound, iterations } = &steps.iterate;
            // The first bound also bounds the solution, so most iterations need not compute its
            // size.
            let size = || values.iter().fold(0.0, |size, value| value.abs().max(size));
            if *error_bound <= (self.tolerance * first_bound).min(f64::MAX)
                && *error_bound <= self.tolerance * size()
            {
                return Ok(steps.iterate);
            }
            let diverged = error_bound.is_nan() || *error_bound > DIVERGED * first_bound;
            if diverged || *iterations >= self.max_iterations {
                return Err(Error::SplittingNotConverged { last: Box::new(steps.iterate) });
            }
            progress::report("splitting", *iterations, None)?;
            let between = if self.method == Method::Sweeping { MOST_UNMEASURED } else { 0 };
            let between = between.min(iterations / UNMEASURED_SHARE);
            steps.advance((1 + between).min(self.max_iterations - iterations));
        }
    }
}
