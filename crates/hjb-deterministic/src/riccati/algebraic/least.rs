//! The law of least cost, which leaves alone the motions that cost nothing.

use core_linalg::dense::{SymmetricEigen, product};
use faer::{ColRef, Mat, MatRef};

use super::hidden::{Hidden, hidden_mode};
use super::{ROUNDED, climb};
use crate::riccati::equation::Equation;
use crate::riccati::matrix::{arbitrary, congruence};
use crate::riccati::{Error, Regulator, Solution};

/// What is left of a direction beside the others is rounding below this share of its terms.
const ROUNDING: f64 = 1e-11;

/// A direction is sure if changing the plant's entries by the first share moves it by less than the second.
const NUDGE: f64 = 1e-13;
const SURE: f64 = 1e-9;

/// Eigenvectors that are nearly parallel span a further direction only above this share, in squares.
const DISTINCT: f64 = 1e-2;

impl Regulator<'_> {
    /// The solution of least cost, which long horizons tend to. It stabilises every motion that the
    /// cost sees and leaves the others alone, such as a robot's free position or a constant state.
    pub fn solve_least_cost(&self) -> Result<Solution, Error> {
        let equation = Equation::new(self)?.balanced();
        let beyond = match equation.expand(None) {
            Some(free) => equation.clone().beyond_gain(free.gain.as_ref()),
            None => equation.clone(),
        };
        let seen = seen_directions(&beyond, equation.q.as_ref())?;
        let x = match seen.ncols() {
            all if all == equation.states() => return climb(&equation),
            0 => equation.uniform(0.0),
            _ => {
                let reduced = beyond.in_basis(seen.as_ref(), seen.transpose()).balanced();
                congruence(climb(&reduced)?.x.as_ref(), seen.transpose())
            }
        };
        match equation.expand(Some(&x)) {
            Some(expansion) if expansion.residual <= ROUNDED => equation.solution(x, expansion),
            other => {
                let residual = other.map_or(1.0, |expansion| expansion.residual);
                Err(Error::NotConverged { residual, last: equation.restore(x) })
            }
        }
    }
}

/// An orthonormal basis of what the cost reads of the state, now or later. `sizes` holds the terms
/// that its rows were summed from.
///
/// It is a Krylov space. Rounding grows along one until a hidden mode seems to be in it, so only those
/// directions are sure that survive a nudge to the plant. Modes that none of them sees are set aside.
fn seen_directions(equation: &Equation, sizes: MatRef<f64>) -> Result<Mat<f64>, Error> {
    let (n, a, q) = (equation.states(), equation.a.as_ref(), equation.q.as_ref());
    let (none, nudges) = (Mat::zeros(n, 0), arbitrary(n, n));
    let nudged = Mat::from_fn(n, n, |i, j| a[(i, j)] * (1.0 + NUDGE * nudges[(i, j)]));
    let [seen, other] = [a, nudged.as_ref()].map(|a| krylov(a, q, sizes, none.as_ref()));
    let agrees = |(one, other): &(ColRef<f64>, ColRef<f64>)| (one - other).norm_l2() <= SURE;
    let sure = seen.col_iter().zip(other.col_iter()).take_while(agrees).count();
    if sure == seen.ncols() {
        return Ok(seen);
    }
    let sure = seen.subcols(0, sure).transpose();
    let (output, scales) = (faer::concat![[q], [sure]], faer::concat![[sizes], [sure]]);
    let hidden = hidden_directions(equation, output.as_ref(), scales.as_ref())?;
    Ok(std::cmp::min_by_key(seen, krylov(a, q, sizes, hidden.as_ref()), Mat::ncols))
}

/// An orthonormal basis of the lasting motions that `output` does not see. A Jordan chain shows one
/// link in each round.
fn hidden_directions(
    equation: &Equation,
    output: MatRef<f64>,
    sizes: MatRef<f64>,
) -> Result<Mat<f64>, Error> {
    let n = equation.states();
    let (mut basis, mut count) = (Mat::identity(n, n), 0);
    while count < n {
        let rest = basis.subcols(count, n - count);
        let a = product(rest.transpose(), product(equation.a.as_ref(), rest).as_ref());
        let (read, pick) = (product(output, rest), Hidden::lasting_directions);
        let Some(found) = hidden_mode(equation.time, a.as_ref(), read.as_ref(), sizes, pick)?
        else {
            break;
        };
        let span = SymmetricEigen::new(product(found.as_ref(), found.transpose()).as_ref())?;
        let turned = product(rest, span.vectors.reverse_cols());
        basis.subcols_mut(count, n - count).copy_from(turned);
        count += span.values.iter().filter(|&&value| value > DISTINCT).count();
    }
    Ok(basis.subcols(0, count).to_owned())
}

/// An orthonormal basis of `Q`, `AᵀQ` and so on, at right angles to the columns of `aside`.
fn krylov(a: MatRef<f64>, q: MatRef<f64>, sizes: MatRef<f64>, aside: MatRef<f64>) -> Mat<f64> {
    let (n, a, hidden) = (a.nrows(), a.transpose(), aside.ncols());
    let (mut basis, mut count) = (Mat::zeros(n, n), hidden);
    basis.subcols_mut(0, hidden).copy_from(aside);
    let magnitudes = Mat::from_fn(n, n, |i, j| a[(i, j)].abs());
    let mut waiting: Vec<(Mat<f64>, f64)> =
        (0..n).map(|j| (q.subcols(j, 1).to_owned(), sizes.col(j).norm_l2())).collect();
    waiting.iter_mut().for_each(|(vector, _)| remove(vector, aside));
    while count < n {
        // The clearest direction comes first, so that rounding in a faint one does not spread.
        let share = |(vector, size): &(Mat<f64>, f64)| vector.norm_l2() / size;
        waiting.retain(|candidate| share(candidate) > ROUNDING);
        // Shares count in whole doublings, so that rounding does not break a tie.
        let clarity = |&i: &usize| share(&waiting[i]).log2().round() as i32;
        let Some(clearest) = (0..waiting.len()).max_by_key(clarity) else { break };
        let mut direction = waiting.swap_remove(clearest).0;
        remove(&mut direction, basis.subcols(0, count));
        direction *= direction.norm_l2().recip();
        waiting.iter_mut().for_each(|(vector, _)| remove(vector, direction.as_ref()));
        basis.subcols_mut(count, 1).copy_from(&direction);
        count += 1;
        let mut later = product(a, direction.as_ref());
        remove(&mut later, basis.subcols(0, count));
        let terms = product(
            magnitudes.as_ref(),
            Mat::from_fn(n, 1, |i, _| direction[(i, 0)].abs()).as_ref(),
        );
        waiting.push((later, terms.norm_l2()));
    }
    basis.subcols(hidden, count - hidden).to_owned()
}

fn remove(vector: &mut Mat<f64>, basis: MatRef<f64>) {
    *vector -= product(basis, product(basis.transpose(), vector.as_ref()).as_ref());
}
