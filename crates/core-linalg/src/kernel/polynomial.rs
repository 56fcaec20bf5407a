//! Monomials as features.

use std::ops::RangeInclusive;

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::family::check_sizes;
use super::{Columns, Features, NoGradient};
use crate::check::{self, InputError};

/// The most monomials. Their normal equations alone would take 80 GB.
const MOST: f64 = 100_000.0;

/// The highest power of an input.
const HIGHEST: u32 = 1000;

/// Monomials in `(x − origin) / scale`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Polynomial {
    /// Each monomial's inputs, with their powers.
    monomials: Vec<Vec<(usize, u32)>>,
    origin: Vec<f64>,
    scales: Vec<f64>,
}

impl Polynomial {
    /// Every monomial whose total degree is in `degrees`, the lowest first.
    pub fn new(inputs: usize, degrees: RangeInclusive<u32>) -> Result<Self, InputError> {
        check::at_least("the number of inputs", inputs, 1)?;
        let top = *degrees.end();
        check::range("degree", top.into(), top <= HIGHEST, "at most 1000")?;
        let count = (1..=top).map(f64::from).map(|k| (inputs as f64 + k) / k).product::<f64>();
        check::range("the number of monomials", count.round(), count <= MOST, "at most 100000")?;
        let (mut monomials, mut level) = (Vec::new(), vec![Vec::new()]);
        for degree in 0..=top {
            if degree > 0 {
                level = level.iter().flat_map(|monomial| multiples(monomial, inputs)).collect();
            }
            if degrees.contains(&degree) {
                monomials.extend_from_slice(&level);
            }
        }
        Self::unscaled(inputs, monomials)
    }

    /// The monomials with these exponents, each a list of one power per input.
    pub fn from_exponents(inputs: usize, exponents: &[Vec<u32>]) -> Result<Self, InputError> {
        exponents.iter().try_for_each(|list| check::length("exponents", list.len(), inputs))?;
        let sparse = |list: &Vec<u32>| {
            list.iter().copied().enumerate().filter(|&(_, power)| power > 0).collect()
        };
        Self::unscaled(inputs, exponents.iter().map(sparse).collect())
    }

    fn unscaled(inputs: usize, monomials: Vec<Vec<(usize, u32)>>) -> Result<Self, InputError> {
        let polynomial = Self { monomials, origin: vec![0.0; inputs], scales: vec![1.0; inputs] };
        polynomial.check().map(|()| polynomial)
    }

    /// The same monomials, in `(x − origin) / scale`. An infinite scale ignores its input.
    pub fn scaled(self, origin: &[f64], scales: &[f64]) -> Result<Self, InputError> {
        check::length("origin", origin.len(), self.inputs())?;
        let polynomial = Self { origin: origin.into(), scales: scales.into(), ..self };
        polynomial.check().map(|()| polynomial)
    }

    /// The same monomials, in inputs that have mean zero and variance one over the rows of `x`.
    pub fn standardized(self, x: MatRef<f64>) -> Result<Self, InputError> {
        let Columns { means, spreads, .. } = Columns::of(x, None)?;
        self.scaled(&means, &spreads)
    }

    /// Each monomial's power of each input.
    pub fn exponents(&self) -> Vec<Vec<u32>> {
        let dense = |monomial: &Vec<(usize, u32)>| {
            let mut powers = vec![0; self.inputs()];
            monomial.iter().for_each(|&(input, power)| powers[input] = power);
            powers
        };
        self.monomials.iter().map(dense).collect()
    }

    /// What is subtracted from each input.
    pub fn origin(&self) -> &[f64] {
        &self.origin
    }

    /// What each input is then divided by.
    pub fn scales(&self) -> &[f64] {
        &self.scales
    }

    pub(super) fn check(&self) -> Result<(), InputError> {
        let inputs = self.inputs();
        check::not_empty("the list of monomials", self.monomials.len())?;
        check::finite_slice("origin", &self.origin)?;
        check::length("scales", self.scales.len(), inputs)?;
        check_sizes("scales", &self.scales, inputs)?;
        self.monomials.iter().flatten().try_for_each(|&(input, power)| {
            let known = input < inputs && (1..=HIGHEST).contains(&power);
            check::range("a power", power.into(), known, "of an input, and at most 1000")
        })
    }

    /// Calls `job` with each row's table `powers[power][input]` and its share of `out`.
    fn for_each_row(&self, x: MatRef<f64>, out: &mut [f64], job: impl Fn(&[f64], &mut [f64])) {
        let inputs = self.inputs();
        let top = self.monomials.iter().flatten().map(|factor| factor.1).max().unwrap_or(1);
        let mut powers = vec![1.0; (top as usize + 1) * inputs];
        let share = out.len() / x.nrows().max(1);
        for (row, out) in x.row_iter().zip(out.chunks_exact_mut(share.max(1))) {
            for a in 0..inputs {
                let value = (row[a] - self.origin[a]) / self.scales[a];
                for place in (inputs + a..powers.len()).step_by(inputs) {
                    powers[place] = powers[place - inputs] * value;
                }
            }
            job(&powers, out);
        }
    }
}

/// A monomial times each input from its last one on, so that every product arises once.
fn multiples(monomial: &[(usize, u32)], inputs: usize) -> impl Iterator<Item = Vec<(usize, u32)>> {
    (monomial.last().map_or(0, |factor| factor.0)..inputs).map(move |input| {
        let mut product = monomial.to_vec();
        match product.last_mut() {
            Some(factor) if factor.0 == input => factor.1 += 1,
            _ => product.push((input, 1)),
        }
        product
    })
}

impl Features for Polynomial {
    fn inputs(&self) -> usize {
        self.origin.len()
    }

    fn count(&self) -> usize {
        self.monomials.len()
    }

    fn values(&self, x: MatRef<f64>, out: &mut [f64]) {
        let inputs = self.inputs();
        self.for_each_row(x, out, |powers, out| {
            for (to, monomial) in out.iter_mut().zip(&self.monomials) {
                *to = monomial.iter().map(|&(a, p)| powers[p as usize * inputs + a]).product();
            }
        });
    }

    fn gradients(&self, x: MatRef<f64>, out: &mut [f64]) -> Result<(), NoGradient> {
        let (inputs, count) = (self.inputs(), self.count());
        self.for_each_row(x, out, |powers, out| {
            out.fill(0.0);
            for (j, monomial) in self.monomials.iter().enumerate() {
                for &(along, power) in monomial {
                    let factor = |&(a, p): &(usize, u32)| {
                        powers[(p as usize - usize::from(a == along)) * inputs + a]
                    };
                    let product: f64 = monomial.iter().map(factor).product();
                    out[along * count + j] = product * f64::from(power) / self.scales[along];
                }
            }
        });
        Ok(())
    }
}
