//! Plants like those of section 8, whose matrices the survey does not publish.
//!
//! They have its sizes, and are scaled to the two numbers that it does give: 7.27 asks for a
//! discount above 270, and at the discount of Figure 2 the bound 7.28 is about 6.8.

use anyhow::Result;
use core_linalg::dense::{product, spectral_norm};
use core_linalg::random::Stream;
use faer::Mat;
use hjb_deterministic::riccati::{Iteration, Regulator};

pub const STATES: usize = 30;
const INPUTS: usize = 10;

/// `‖A‖`, `‖M‖` and `‖BN⁻¹Bᵀ‖`.
const NORMS: [f64; 3] = [40.0, 11_480.0, 95.0 * 95.0 / 11_480.0];

pub struct Plant {
    pub a: Mat<f64>,
    pub b: Mat<f64>,
    pub m: Mat<f64>,
    n: Mat<f64>,
}

fn with_norm(a: Mat<f64>, norm: f64) -> Result<Mat<f64>> {
    let factor = norm / spectral_norm(a.as_ref())?;
    Ok(a * factor)
}

impl Plant {
    fn scaled(a: Mat<f64>, b: Mat<f64>, m: Mat<f64>) -> Result<Self> {
        let (a, m, b) =
            (with_norm(a, NORMS[0])?, with_norm(m, NORMS[1])?, with_norm(b, NORMS[2].sqrt())?);
        Ok(Self { a, b, m, n: Mat::identity(INPUTS, INPUTS) })
    }

    /// Gaussian entries, and a positive semidefinite `M`: an ordinary regulator.
    pub fn convex(seed: u64) -> Result<Self> {
        let mut stream = Stream::new(seed, 0);
        let [a, b, c] = [STATES, INPUTS, STATES]
            .map(|columns| Mat::from_fn(STATES, columns, |_, _| stream.normal()));
        Self::scaled(a, b, product(c.transpose(), c.as_ref()))
    }

    /// Uniform entries whose means line up, and an `M` that is mostly negative.
    pub fn indefinite(seed: u64) -> Result<Self> {
        let mut stream = Stream::new(seed, 1);
        let [a, b, u] = [(STATES, 0.0), (INPUTS, -0.25), (STATES, 0.0)]
            .map(|(columns, low)| Mat::from_fn(STATES, columns, |_, _| low + stream.uniform()));
        Self::scaled(a, b, -(&u + u.transpose()))
    }

    pub fn regulator(&self, alpha: f64) -> Result<Regulator<'_>> {
        let Self { a, b, m, n } = self;
        Ok(Regulator::continuous(a.as_ref(), b.as_ref(), m.as_ref(), n.as_ref())?
            .with_discount_rate(alpha)?)
    }

    /// Iteration 7.29 from a seeded start of this spectral norm.
    pub fn iteration(&self, alpha: f64, norm: f64, seed: u64) -> Result<Iteration> {
        let mut stream = Stream::new(seed, 2);
        let start = with_norm(Mat::from_fn(STATES, STATES, |_, _| stream.normal()), norm)?;
        Ok(Iteration::fixed_point(&self.regulator(alpha)?, start.as_ref())?)
    }

    /// The relative distance from the solution after `count` steps. Small steps alone prove nothing.
    pub fn error(&self, alpha: f64, mut iteration: Iteration, count: usize) -> Result<f64> {
        (0..count).try_for_each(|_| iteration.step().map(drop))?;
        let solution = self.regulator(alpha)?.solve()?.x;
        Ok((iteration.current() - &solution).norm_l2() / solution.norm_l2())
    }
}

/// The Frobenius norms of the next `count` steps.
pub fn steps(mut iteration: Iteration, count: usize) -> Result<Vec<f64>> {
    (0..count).map(|_| Ok(iteration.step()?)).collect()
}

/// Values against their index.
pub fn curve(values: &[f64]) -> impl Iterator<Item = (f64, f64)> {
    (0..).map(f64::from).zip(values.iter().copied())
}
