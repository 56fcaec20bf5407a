//! A basis on symbols, from which fits and their variances are traced.

use std::f64::consts::TAU;

use super::basis::Terms;
use super::centers::{Axis, Centers};
use super::family::Metric;
use super::{Basis, Family};
use crate::check::{Fault, InputError};
use crate::trace::{self, Expr, Function};

/// Below this squared distance a Matérn profile is its Taylor series, as the derivatives of the
/// root lose their digits there.
const NEAR: f64 = 1e-10;

fn untraceable() -> InputError {
    let choices = vec!["a built-in kernel", "monomials", "Fourier features", "traced features"];
    Fault::UnknownName { found: "Custom".into(), choices }.of("the basis of a traced fit")
}

impl Terms {
    /// The functions at the symbols `x`, which are an argument of the trace.
    pub fn trace(&self, x: &[Expr]) -> Result<Vec<Expr>, InputError> {
        match (&*self.basis, &self.centers) {
            (_, Some(centers)) => centers.trace(x),
            (Basis::Fourier(features), _) => Ok(features.trace(x)),
            (Basis::Traced(features), _) => Ok(Function::from(features.clone()).call(&[x])),
            (Basis::Polynomial(monomials), _) => {
                let scaled = |a: usize| (x[a] - monomials.origin()[a]) / monomials.scales()[a];
                let monomial = |powers: &Vec<u32>| {
                    let factors = powers.iter().enumerate().filter(|(_, power)| **power > 0);
                    factors.fold(1.0.into(), |p: Expr, (a, &k)| p * scaled(a).powi(k as i32))
                };
                Ok(monomials.exponents().iter().map(monomial).collect())
            }
            _ => Err(untraceable()),
        }
    }

    /// [`Self::kernel_diagonal`] at the symbols `x`.
    pub fn trace_kernel_diagonal(&self, x: &[Expr]) -> Result<Expr, InputError> {
        let Some(centers) = &self.centers else { return Ok(0.0.into()) };
        centers.combined(|own| match own.family.is_stationary() {
            true => Ok(1.0.into()),
            false => own.between(&own.coordinates(x), &own.coordinates(x)),
        })
    }
}

impl Centers {
    fn trace(&self, x: &[Expr]) -> Result<Vec<Expr>, InputError> {
        let against = |j: usize| {
            self.combined(|own| {
                let center: Vec<Expr> = own.points(j..j + 1).iter().map(|&c| c.into()).collect();
                own.between(&own.coordinates(x), &center)
            })
        };
        let mut terms = (0..self.len).map(against).collect::<Result<Vec<_>, _>>()?;
        if self.derivatives {
            terms.extend(self.trace_derivatives(x, &terms));
        }
        Ok(terms)
    }

    /// The derivatives of `values` in each input of their centres.
    fn trace_derivatives(&self, x: &[Expr], values: &[Expr]) -> Vec<Expr> {
        let point = self.coordinates(x);
        let along = |(input, axis): (usize, &Axis)| {
            if self.family.is_stationary() {
                let back: Vec<Expr> =
                    (0..x.len()).map(|a| (-f64::from(a == input)).into()).collect();
                return trace::jvp(values, x, &back);
            }
            let slope = |j: usize| match self.family {
                Family::Polynomial { degree, offset } => {
                    let base = trace::dot(&point, self.points(j..j + 1)) + offset;
                    base.powi(degree as i32 - 1) * f64::from(degree)
                }
                _ => 1.0.into(),
            };
            (0..self.len).map(|j| slope(j) * point[input] * axis.weight).collect()
        };
        self.axes.iter().enumerate().flat_map(along).collect()
    }

    /// What `value` gives for this kernel, or the sum of its products over the parts.
    fn combined(
        &self,
        value: impl Fn(&Self) -> Result<Expr, InputError>,
    ) -> Result<Expr, InputError> {
        if self.products.0.is_empty() {
            return value(self);
        }
        self.products.0.iter().try_fold(0.0.into(), |sum: Expr, (weight, factors)| {
            let times = |product: Expr, factor| value(factor).map(|value| product * value);
            Ok(sum + factors.iter().try_fold((*weight).into(), times)?)
        })
    }

    fn coordinates(&self, x: &[Expr]) -> Vec<Expr> {
        let mut point = Vec::new();
        for ((&value, &origin), axis) in x.iter().zip(&self.origins).zip(&self.axes) {
            match axis.period {
                Some(period) => {
                    let (sin, cos) = ((value - origin) * (TAU / period)).sin_cos();
                    point.extend([cos * axis.weight, sin * axis.weight]);
                }
                None => point.push((value - origin) * axis.weight),
            }
        }
        point
    }

    /// The kernel between two points, given their coordinates.
    fn between(&self, x: &[Expr], y: &[Expr]) -> Result<Expr, InputError> {
        let gaps = || x.iter().zip(y).map(|(&x, &y)| x - y);
        let s = match self.family.metric() {
            Metric::Squared => gaps().fold(0.0.into(), |sum: Expr, gap| sum + gap * gap),
            Metric::Absolute => gaps().fold(0.0.into(), |sum: Expr, gap| sum + gap.abs()),
            Metric::Product => trace::dot(x, y),
        };
        let matern = |stretch: f64, square: f64| {
            let r = (s.max(NEAR) * stretch).sqrt();
            let far = (r * r * square + r + 1.0) * (-r).exp();
            s.lt(NEAR).select(s * (stretch * (square - 0.5)) + 1.0, far)
        };
        Ok(match self.family {
            Family::Auto | Family::Gaussian | Family::Periodic { .. } => (s * -0.5).exp(),
            Family::Matern12 => (-s.max(NEAR.powi(4)).sqrt()).exp(),
            Family::Matern32 => matern(3.0, 0.0),
            Family::Matern52 => matern(5.0, 1.0 / 3.0),
            Family::Laplacian => (-s).exp(),
            Family::Polynomial { degree, offset } => (s + offset).powi(degree as i32),
            Family::Linear => s,
            Family::Sum(_) | Family::Custom(_) => return Err(untraceable()),
        })
    }
}
