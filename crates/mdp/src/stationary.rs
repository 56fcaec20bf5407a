//! The stationary distribution of a chain.

use core_linalg::{progress, simd};

use crate::Error;
use crate::exact::ordering;
use crate::model::Row;
use crate::sparse::{Csr, Resolvent, System};

/// Classes up to this size are solved by an elimination that never subtracts.
const SMALL: usize = 500;

pub(crate) fn distribution(matrix: &Csr) -> Result<Vec<f64>, Error> {
    let component = matrix.graph().components();
    let mut is_left = vec![false; matrix.order()];
    matrix.for_each(|i, j, _| is_left[component[i] as usize] |= component[i] != component[j]);
    let recurrent: Vec<usize> =
        (0..matrix.order()).filter(|&i| !is_left[component[i] as usize]).collect();
    let first = recurrent[0];
    if let Some(&second) = recurrent.iter().find(|&&state| component[state] != component[first]) {
        return Err(Error::SeveralClasses { first, second });
    }

    let mut place = vec![0; matrix.order()];
    recurrent.iter().enumerate().for_each(|(at, &state)| place[state] = at);
    let mut class = Csr::default();
    for &state in &recurrent {
        matrix.row(state).for_each(|(next, p)| class.push(place[next], p));
        class.end_row();
    }
    let weights = if class.order() <= SMALL { eliminate(&class) } else { iterate(&class)? };
    let total: f64 = weights.iter().sum();
    if !total.is_finite() {
        return Err(Error::Overflow);
    }
    let mut distribution = vec![0.0; matrix.order()];
    recurrent.iter().zip(weights).for_each(|(&state, weight)| distribution[state] = weight / total);
    Ok(distribution)
}

/// Grassmann, Taksar and Heyman's method, which is accurate however weak the chain's links are.
fn eliminate(class: &Csr) -> Vec<f64> {
    let n = class.order();
    let (mut p, mut leaving) = (vec![0.0; n * n], vec![0.0; n]);
    class.for_each(|i, j, weight| p[i * n + j] += weight);
    for k in (1..n).rev() {
        let (rest, last) = p.split_at_mut(k * n);
        leaving[k] = last[..k].iter().sum::<f64>().max(f64::MIN_POSITIVE);
        last[..k].iter_mut().for_each(|p| *p /= leaving[k]);
        for row in rest.chunks_exact_mut(n).filter(|row| row[k] > 0.0) {
            let through = row[k];
            simd::axpy(&mut row[..k], through, &last[..k]);
        }
    }
    let mut weights = vec![1.0];
    for k in 1..n {
        let entering: f64 =
            weights.iter().enumerate().map(|(i, weight)| weight * p[i * n + k]).sum();
        // Keeping the largest weight at one avoids overflow in a chain with a strong drift.
        if entering > leaving[k] {
            weights.iter_mut().for_each(|weight| *weight *= leaving[k] / entering);
        }
        weights.push((entering / leaving[k]).min(1.0));
    }
    weights
}

/// Lazy power iteration while it contracts, then inverse iteration, until only rounding is left.
fn iterate(class: &Csr) -> Result<Vec<f64>, Error> {
    let n = class.order();
    let matrix = &Csr::from_entries(n, |put| class.for_each(|i, j, p| put(j, i, p)));
    let longest = (0..n).map(|i| matrix.row(i).len().max(class.row(i).len())).max().unwrap_or(0);
    let floor = (Row::depth(longest) + 2) as f64 * f64::EPSILON;
    let system =
        System { matrix, discount: 1.0 - 1e-12, transposed: true, up_to_a_constant: false };
    let mut resolvent = Resolvent::new((120.0 * matrix.columns.len() as f64).max(64e6));
    let (mut x, mut step) = (vec![1.0 / n as f64; n], vec![0.0; n]);
    let (mut residual, mut solves) = (f64::INFINITY, 0);
    for round in 0.. {
        progress::report("finding the stationary distribution", round, None)?;
        step.iter_mut().enumerate().for_each(|(i, step)| *step = matrix.dot(i, &x) - x[i]);
        let previous = std::mem::replace(&mut residual, step.iter().map(|step| step.abs()).sum());
        if residual <= floor {
            return Ok(x);
        }
        if solves == 0 && (round < 4 || residual < 0.9 * previous) {
            simd::axpy(&mut x, 0.8, &step);
            continue;
        }
        solves += 1;
        let order = || ordering::along_the_flow(class, &(0..n as u32).collect::<Vec<_>>());
        let width = (1e-6 * residual).max(0.1 * floor) / n as f64;
        if solves > 30 || !resolvent.solve(&system, order, &mut step, width)? {
            break;
        }
        x.iter_mut().zip(&step).for_each(|(x, step)| *x = (*x + step).max(0.0));
        let total: f64 = x.iter().sum();
        x.iter_mut().for_each(|x| *x /= total);
    }
    Err(Error::DistributionNotConverged { last: x, residual })
}
