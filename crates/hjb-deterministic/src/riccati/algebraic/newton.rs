//! Newton's method, to bring a near root down to rounding level.

use faer::Mat;

use super::sum_series;
use crate::riccati::Error;
use crate::riccati::equation::{Equation, Expansion};
use crate::riccati::matrix::{add, norm};

/// No step is taken below this residual.
const POLISHED: f64 = 8e-14;

/// Where rounding keeps the residual higher, a root is polished once its error is below this.
const STALLED: f64 = 1e-10;

const MOST_STEPS: usize = 12;

/// A point, with what is known of its distance from a root.
pub struct Candidate {
    pub x: Mat<f64>,
    pub expansion: Expansion,
    /// Whether it is as near as double precision allows.
    pub polished: bool,
}

/// The size of the rounding in `X A`, which a stiff plant makes far larger than the product.
fn rounding(equation: &Equation, x: &Mat<f64>) -> f64 {
    let sizes = x.col_iter().zip(equation.a.row_iter()).map(|(x, a)| x.norm_l2() * a.norm_l2());
    f64::EPSILON * sizes.fold(0.0, f64::hypot)
}

impl Candidate {
    pub fn new(equation: &Equation, x: Mat<f64>) -> Option<Self> {
        let expansion = equation.expand(Some(&x))?;
        let Expansion { residual, ref defect, .. } = expansion;
        let polished = residual <= POLISHED
            || (residual <= STALLED && norm(defect) <= 8.0 * rounding(equation, &x));
        Some(Self { x, expansion, polished })
    }

    /// Adds the steps that `correct` makes from each expansion, while they halve the residual.
    pub fn refine(
        mut self,
        equation: &Equation,
        mut correct: impl FnMut(&Expansion) -> Result<Option<Mat<f64>>, Error>,
    ) -> Result<Self, Error> {
        for _ in 0..MOST_STEPS {
            if self.polished {
                break;
            }
            let Some(mut x) = correct(&self.expansion)? else { break };
            let negligible = norm(&x) <= STALLED * norm(&self.x);
            add(&mut x, 1.0, self.x.as_ref());
            let Some(next) = Self::new(equation, x) else { break };
            let (before, after) = (self.expansion.residual, next.expansion.residual);
            if after < before {
                self = next;
            }
            if after > 0.5 * before {
                self.polished |= negligible;
                break;
            }
        }
        Ok(self)
    }

    /// Newton's method. Each step is solved only as accurately as it can be used.
    pub fn polish(self, equation: &Equation) -> Result<Self, Error> {
        self.refine(equation, |at| {
            let accuracy = (0.1 * at.residual.max(POLISHED / at.residual)).min(1e-3);
            let mut step = at.defect.clone();
            let sum =
                sum_series(equation.time, at.closed_loop.as_ref(), Some(&mut step), accuracy)?;
            Ok(sum.map(|_| step))
        })
    }
}
