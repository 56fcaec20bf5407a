//! The evaluation of sums and products of kernels.

use std::ops::Range;

use faer::MatRef;

use super::centers::{Centers, Products};
use super::{Family, Features, Kernel, NoGradient, Term};
use crate::check::InputError;
use crate::simd;

impl Products {
    pub fn new(kernel: &Kernel, x: MatRef<f64>) -> Result<Self, InputError> {
        let Family::Sum(terms) = kernel.family() else { return Ok(Self::default()) };
        let centers = |factor: &Kernel| {
            let scale = |input| factor.length_scale(input) * kernel.length_scale(input);
            let scales: Vec<f64> = (0..x.ncols()).map(scale).collect();
            let origin: Vec<f64> = (0..x.ncols()).map(|input| factor.origin(input)).collect();
            let scaled = Kernel::new(factor.family().clone(), &scales)?.centered_at(&origin)?;
            Centers::new(&scaled, x, false)
        };
        let term = |Term { weight, factors }: &Term| {
            Ok((*weight, factors.iter().map(centers).collect::<Result<_, InputError>>()?))
        };
        terms.iter().map(term).collect::<Result<_, _>>().map(Self)
    }

    /// Nanoseconds for one value of the kernel.
    pub fn entry_cost(&self) -> f64 {
        self.0.iter().flat_map(|term| &term.1).map(|factor| 0.5 + factor.entry_cost()).sum()
    }

    /// Writes the kernel as `out[row][centre]`.
    pub fn values(&self, x: MatRef<f64>, range: Range<usize>, out: &mut [f64]) {
        self.combine(out, |factor, out| factor.block(&factor.embed(x), range.clone(), out));
    }

    /// `k(x, x)` for each row.
    pub fn diagonal(&self, x: MatRef<f64>) -> Vec<f64> {
        let mut out = vec![0.0; x.nrows()];
        self.combine(&mut out, |own, out| out.copy_from_slice(&own.diagonal(&own.embed(x))));
        out
    }

    /// Writes the gradients at one row as `out[input][centre]`, by the product rule.
    pub fn gradients(&self, x: MatRef<f64>, out: &mut [f64]) -> Result<(), NoGradient> {
        let (mut gradients, mut values) = (vec![0.0; out.len()], vec![0.0; out.len() / x.ncols()]);
        out.fill(0.0);
        for (weight, factors) in &self.0 {
            for (place, factor) in factors.iter().enumerate() {
                factor.gradients(x, &mut gradients)?;
                for other in factors[..place].iter().chain(&factors[place + 1..]) {
                    other.values(x, &mut values);
                    gradients
                        .iter_mut()
                        .zip(values.iter().cycle())
                        .for_each(|(s, value)| *s *= value);
                }
                simd::axpy(out, *weight, &gradients);
            }
        }
        Ok(())
    }

    /// Sums the products of what `evaluate` writes for each factor.
    fn combine(&self, out: &mut [f64], evaluate: impl Fn(&Centers, &mut [f64])) {
        let (mut product, mut values) = (vec![0.0; out.len()], vec![0.0; out.len()]);
        out.fill(0.0);
        for (weight, factors) in &self.0 {
            evaluate(&factors[0], &mut product);
            for factor in &factors[1..] {
                evaluate(factor, &mut values);
                product.iter_mut().zip(&values).for_each(|(product, value)| *product *= value);
            }
            simd::axpy(out, *weight, &product);
        }
    }
}
