//! Monomials as features.

use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::family::check_sizes;
use super::{Columns, Features, NoGradient};
use crate::check::{self, InputError};
use crate::dense::contiguous;
use crate::simd::{self, Lanes, Simd};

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
    #[serde(skip)]
    plan: OnceLock<Plan>,
}

/// How the monomials are evaluated.
#[derive(Clone, Debug)]
struct Plan {
    highest: usize,
    /// Consecutive monomials that are one product times consecutive entries of the table of powers,
    /// with that product as places in the table.
    runs: Vec<(Vec<usize>, Range<usize>)>,
}

impl Plan {
    fn new(monomials: &[Vec<(usize, u32)>], inputs: usize) -> Self {
        let mut runs: Vec<(Vec<usize>, Range<usize>)> = Vec::new();
        for monomial in monomials {
            let place = |&(input, power): &(usize, u32)| power as usize * inputs + input;
            let mut product: Vec<usize> = monomial.iter().map(place).collect();
            // One power of the last input is split off. The constant takes a power of zero.
            let last = monomial.last().map_or(0, |&(input, _)| inputs + input);
            product.last_mut().into_iter().for_each(|place| *place -= inputs);
            product.retain(|&place| place >= inputs);
            match runs.last_mut() {
                Some((same, run)) if *same == product && run.end == last => run.end += 1,
                _ => runs.push((product, last..last + 1)),
            }
        }
        let highest = monomials.iter().flatten().map(|factor| factor.1).fold(1, u32::max);
        Self { highest: highest as usize, runs }
    }

    /// Writes the monomials, given a table of powers that has a register to spare at its end.
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, powers: &[f64], out: &mut [f64]) {
        let (lanes, mut start) = (Lanes::<S>::COUNT, 0);
        for (product, run) in &self.runs {
            let product: f64 = product.iter().map(|&place| powers[place]).product();
            let (to, from) = (&mut out[start..], &powers[run.start..]);
            // Whole registers may overshoot the run, since the next one writes over that.
            let whole = run.len().div_ceil(lanes).min(to.len() / lanes) * lanes;
            for i in (0..whole).step_by(lanes) {
                (Lanes::load(simd, &from[i..]) * product).store(&mut to[i..]);
            }
            (whole..run.len()).for_each(|i| to[i] = from[i] * product);
            start += run.len();
        }
    }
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
        let (origin, scales) = (vec![0.0; inputs], vec![1.0; inputs]);
        let polynomial = Self { monomials, origin, scales, plan: OnceLock::new() };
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

    fn plan(&self) -> &Plan {
        self.plan.get_or_init(|| Plan::new(&self.monomials, self.inputs()))
    }

    /// Calls `job` with each row's table `powers[power][input]` and its share of `out`.
    #[inline(always)]
    fn for_each_row(&self, x: MatRef<f64>, out: &mut [f64], job: impl Fn(&[f64], &mut [f64])) {
        let (inputs, share) = (self.inputs(), (out.len() / x.nrows().max(1)).max(1));
        let len = (self.plan().highest + 1) * inputs;
        let (mut powers, mut spare) = (vec![1.0; len + 8], Vec::new());
        for (row, out) in x.transpose().col_iter().zip(out.chunks_exact_mut(share)) {
            let columns = contiguous(row, &mut spare).iter().zip(&self.origin).zip(&self.scales);
            for (to, ((value, origin), scale)) in powers[inputs..].iter_mut().zip(columns) {
                *to = (value - origin) / scale;
            }
            for start in (2 * inputs..len).step_by(inputs) {
                let (lower, higher) = powers.split_at_mut(start);
                let factors = lower[start - inputs..].iter().zip(&lower[inputs..]);
                higher.iter_mut().zip(factors).for_each(|(to, (power, value))| *to = power * value);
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
        simd::dispatch!(|simd| self.for_each_row(
            x,
            out,
            #[inline(always)]
            |powers, out| {
                self.plan().run(simd, powers, out);
            }
        ));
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
