//! The matrix exponential, by scaling and squaring.

use core_linalg::dense::{self, product};
use core_linalg::progress;
use faer::{Accum, Mat, MatRef};

use super::{add, scaled, shift};
use crate::riccati::Error;

/// With norms up to this, the twelve terms of `series` leave less than rounding.
const REACH: f64 = 0.25;

/// `φ(a) = Σ aᵏ / (k + 1)!`, by Horner's rule in `a³`.
fn series(a: MatRef<f64>) -> Mat<f64> {
    let square = product(a, a);
    let cube = product(square.as_ref(), a);
    let coefficient = |k: u32| (1..=k + 1).map(f64::from).product::<f64>().recip();
    let group = |k| {
        let mut terms = scaled(a, coefficient(k + 1));
        add(&mut terms, coefficient(k + 2), square.as_ref());
        shift(&mut terms, coefficient(k));
        terms
    };
    [6, 3, 0].into_iter().fold(group(9), |tail, k| {
        let mut sum = group(k);
        dense::multiply(sum.as_mut(), Accum::Add, cube.as_ref(), tail.as_ref(), 1.0);
        sum
    })
}

/// `exp(a t)`, and `∫₀ᵗ exp(a s) ds · b`.
pub fn exponential(a: MatRef<f64>, b: MatRef<f64>, t: f64) -> Result<(Mat<f64>, Mat<f64>), Error> {
    let norm = t.abs() * a.col_iter().map(|column| column.norm_l1()).fold(0.0, f64::max);
    if !(norm / REACH).is_finite() {
        return Err(Error::Overflow);
    }
    let squarings = (norm / REACH).log2().ceil().max(0.0) as usize;
    let step = t * 0.5f64.powi(squarings as i32);
    let small = scaled(a, step);
    let phi = series(small.as_ref());
    let mut integral = scaled(product(phi.as_ref(), b).as_ref(), step);
    // The exponential is `offset · I + rest`. Leaving the identity out keeps the slow modes of a
    // stiff plant; putting it back once every mode has decayed keeps the small entries.
    let (mut offset, mut rest) = (1.0, product(small.as_ref(), phi.as_ref()));
    for done in 0..squarings {
        progress::report("matrix exponential", done, Some(squarings))?;
        if offset == 1.0 && (0..a.nrows()).all(|i| (1.0 + rest[(i, i)]).abs() < 0.5) {
            shift(&mut rest, std::mem::take(&mut offset));
        }
        let step = |x: &Mat<f64>, own: f64| {
            let mut next = scaled(x.as_ref(), own);
            dense::multiply(next.as_mut(), Accum::Add, rest.as_ref(), x.as_ref(), 1.0);
            next
        };
        (integral, rest) = (step(&integral, 1.0 + offset), step(&rest, 2.0 * offset));
    }
    shift(&mut rest, offset);
    let finite = rest.is_all_finite() && integral.is_all_finite();
    if finite { Ok((rest, integral)) } else { Err(Error::Overflow) }
}
