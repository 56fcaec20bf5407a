//! Random smooth expressions, which can be computed on numbers and on symbols alike.

use core_linalg::trace::{Expr, Function};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub const INPUTS: usize = 3;
pub const OUTPUTS: usize = 3;

/// Each step is an operation, two earlier values, and a constant.
#[derive(Debug, Clone)]
pub struct Recipe(Vec<(u8, usize, usize, f64)>);

pub fn config() -> Config {
    Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::with_cases(300) }
}

pub fn recipe() -> impl Strategy<Value = Recipe> {
    let constant = prop_oneof![Just(0.0), Just(1.0), Just(-1.0), -1.5..1.5];
    prop::collection::vec((0..36u8, 0..5usize, 0..30usize, constant), 1..24).prop_map(Recipe)
}

pub fn point() -> impl Strategy<Value = [f64; INPUTS]> {
    prop::array::uniform(-1.0..1.0)
}

/// The same text serves both types, so the numbers check the symbols independently.
macro_rules! cook {
    ($recipe:expr, $x:expr) => {{
        let mut values = $x.to_vec();
        for &(op, i, j, c) in &$recipe.0 {
            let (a, b) = (values[values.len() - 1 - i % values.len()], values[j % values.len()]);
            values.push(match op {
                0..=3 => a + b,
                4..=6 => a - b,
                7..=9 => a * b.tanh(),
                10..=12 => c * a,
                13 => a + c,
                14 => -a,
                15 => a / (2.0 + b.cos()),
                16 => a.sin(),
                17 => a.cos() * a.sin(),
                18 => a.sin().tan(),
                19 => a.tanh().exp(),
                20 => a.sin().exp_m1(),
                21 => (1.0 + a * a).ln(),
                22 => (a * a).ln_1p(),
                23 => (1.0 + a * a).sqrt(),
                24 => (1.0 + a * a).cbrt(),
                25 => (0.5 * a.sin()).asin() + (0.5 * b.sin()).acos(),
                26 => a.atan(),
                27 => a.sin().sinh() * b.cos().cosh(),
                28 => a.asinh() + (2.0 + b * b).acosh(),
                29 => (0.5 * a.tanh()).atanh(),
                30 => (2.0 + a.sin()).powf(b.cos()),
                31 => (2.0 + a.sin()).powf(c),
                32 => a.sin().powi(3) + (2.0 + b.sin()).powi(-2),
                33 => a.atan2(2.0 + b.sin()),
                34 => a.hypot(2.0 + b.sin()),
                _ => (a - b) / 3.0,
            });
        }
        values.split_off(values.len() - OUTPUTS)
    }};
}

impl Recipe {
    pub fn on_numbers(&self, x: &[f64]) -> Vec<f64> {
        cook!(self, x)
    }

    pub fn on_symbols(&self, x: &[Expr]) -> Vec<Expr> {
        cook!(self, x)
    }

    pub fn traced(&self) -> Function {
        Function::trace([INPUTS], |[x]| self.on_symbols(x)).unwrap()
    }
}
