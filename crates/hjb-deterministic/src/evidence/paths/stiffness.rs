//! The linear solves that let steps outgrow the fastest mode.
//!
//! They all use one matrix, the closed loop's Jacobian `A` at the equilibrium. The methods keep
//! their order with any matrix, so it need only resemble the true Jacobian where that is stiff.

use std::sync::OnceLock;

use core_linalg::dense::Lu;
use faer::{Mat, MatRef};

use crate::local::frame::Frame;

/// Steps grow by this factor from one rung of the ladder to the next.
const RUNG: f64 = std::f64::consts::SQRT_2;
const RUNGS: usize = 96;

/// The matrices `(I - γhA)⁻¹` for a ladder of steps `h`, each made when it is first needed.
pub struct Resolvents {
    jacobian: Mat<f64>,
    gamma: f64,
    shortest: f64,
    inverses: Vec<OnceLock<Mat<f64>>>,
}

impl Resolvents {
    /// `None` if the problem is not stiff.
    pub fn new(frame: &Frame, gamma: f64) -> Option<Self> {
        frame.is_stiff().then(|| Self {
            jacobian: frame.jacobian.clone(),
            gamma,
            shortest: 0.1 / frame.fastest,
            inverses: (0..RUNGS).map(|_| OnceLock::new()).collect(),
        })
    }

    fn height(&self, step: f64) -> f64 {
        (step / self.shortest).log(RUNG)
    }

    /// The longest step on the ladder that is no longer than `step`.
    pub fn round_down(&self, step: f64) -> f64 {
        self.shortest * RUNG.powf(self.height(step).floor().min((RUNGS - 1) as f64))
    }

    /// A matrix that serves all of `steps`. One made for too long a step is safe.
    pub fn serving(&self, steps: &[f64]) -> MatRef<'_, f64> {
        let longest = steps.iter().copied().fold(0.0, f64::max);
        let rung = ((self.height(longest) - 1e-6).ceil() as usize).min(RUNGS - 1);
        let make = || {
            let (a, scale) = (&self.jacobian, self.gamma * self.shortest * RUNG.powi(rung as i32));
            let identity = Mat::identity(a.nrows(), a.nrows());
            // Where an unstable pole makes it singular, the explicit method is as good.
            Lu::new(&identity - a * scale)
                .map_or(identity.clone(), |lu| lu.solve(identity.as_ref()))
        };
        self.inverses[rung].get_or_init(make).as_ref()
    }
}
