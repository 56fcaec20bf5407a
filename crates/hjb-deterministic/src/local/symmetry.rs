//! Directions in the state that play no part in a problem, found by trying its model.

use core_linalg::dense::{Svd, product};
use core_linalg::random::Stream;
use faer::{Accum, Mat, MatRef};

use crate::Problem;
use crate::batch::{self, LANES, rows};
use crate::local::probes::usual_controls;

/// The map that keeps a vector's part along the orthonormal columns of `basis`, in units of `scales`.
pub fn projector(basis: MatRef<f64>, scales: &[f64]) -> Mat<f64> {
    let scaled = product(basis, basis.transpose());
    let entry = |i, j| if f64::abs(scaled[(i, j)]) < 1e-12 { 0.0 } else { scaled[(i, j)] };
    Mat::from_fn(scales.len(), scales.len(), |i, j| entry(i, j) * scales[i] / scales[j])
}

/// Orthonormal columns that span what every finite row of `samples` is orthogonal to.
fn null_space(samples: MatRef<f64>, tolerance: f64) -> Option<Mat<f64>> {
    let lengths = samples.row_iter().map(|row| row.norm_l2()).enumerate();
    let kept: Vec<(usize, f64)> = lengths.filter(|row| row.1.is_normal()).collect();
    let order = Some(samples.ncols()).filter(|order| kept.len() >= order + 8)?;
    // With rows and columns of unit length, neither far states nor slow ones decide the rank.
    let mut unit = Mat::from_fn(kept.len(), order, |s, i| samples[(kept[s].0, i)] / kept[s].1);
    let lengths = unit.col_iter().map(|column| column.norm_l2());
    let sizes: Vec<f64> = lengths.map(|size| if size > 0.0 { size } else { 1.0 }).collect();
    unit.col_iter_mut().zip(&sizes).for_each(|(mut column, &size)| column /= size);
    let svd = Svd::new(unit.as_ref()).ok()?;
    let rank = svd.values.iter().filter(|&&value| value > tolerance).count();
    let null = Mat::from_fn(order, order - rank, |i, k| svd.v[(i, rank + k)] / sizes[i]);
    (rank < order).then(|| Svd::new(null.as_ref()).ok().map(|svd| svd.u))?
}

/// States in and well beyond the region, and controls, as batches of `count`.
fn probes(problem: &Problem, count: usize, stream: &mut Stream) -> [Vec<f64>; 2] {
    let (mut x, scales) = (problem.region().sample(count, 0), problem.region().scales());
    for (k, x) in x.iter_mut().enumerate() {
        *x += [0.01, 0.1, 1.0, 10.0][k % 4] * scales[k / count] * stream.normal();
    }
    [x, usual_controls(problem, count, stream)]
}

/// The projector on the directions that the cost never feels, as that of a vehicle along its lane.
pub fn ignored(problem: &Problem) -> Option<Mat<f64>> {
    let (scales, mut stream) = (problem.region().scales(), Stream::new(0, 0));
    let count = (3 * scales.len() + 32).next_multiple_of(LANES);
    let ([x, controls], mut found) = (probes(problem, count, &mut stream), Mat::zeros(0, 0));
    // A direction that moves only ignored ones is ignored too.
    loop {
        let mut costates = Mat::from_fn(count, scales.len(), |_, _| stream.normal());
        if found.ncols() > 0 {
            costates -=
                product(product(costates.as_ref(), found.as_ref()).as_ref(), found.transpose());
        }
        let costates: Vec<f64> =
            (0..x.len()).map(|k| costates[(k % count, k / count)] / scales[k / count]).collect();
        // The dynamics and the cost have rows of their own, since their units differ.
        let [by_dynamics, by_cost] =
            [(costates, 0.0), (vec![0.0; x.len()], 1.0)].map(|(p, weight)| {
                let mut slopes = vec![0.0; x.len() + controls.len()];
                problem.evaluator().hamiltonian_gradient(&x, &controls, &p, weight, &mut slopes);
                slopes
            });
        let entry = |s: usize, i: usize| {
            [&by_dynamics, &by_cost][s / count][i * count + s % count] * scales[i]
        };
        match null_space(Mat::from_fn(2 * count, scales.len(), entry).as_ref(), 1e-10) {
            Some(basis) if basis.ncols() > found.ncols() => found = basis,
            _ => return (found.ncols() > 0).then(|| projector(found.as_ref(), &scales)),
        }
    }
}

/// The projector on the sums of states that never change and that the whole region shares, as
/// the total of an epidemic's compartments.
pub fn conserved(problem: &Problem) -> Option<Mat<f64>> {
    let (points, scales) = (problem.region().points()?, problem.region().scales());
    let count = (3 * scales.len() + 32).next_multiple_of(LANES);
    let [x, controls] = probes(problem, count, &mut Stream::new(0, 0));
    let (mut rates, others) = (vec![0.0; x.len() + count], problem.region().sample(count, 1));
    problem.evaluator().evaluate(&x, &controls, &mut rates);
    let noise = problem.noise().unwrap_or(points.transpose().subcols(0, 0));
    let entry = |s: usize, i: usize| match s / count {
        0 => rates[i * count + s],
        1 => others[i * count + s - count] - points[(0, i)],
        _ => noise[(i, s - 2 * count)],
    };
    let moves =
        Mat::from_fn(2 * count + noise.ncols(), scales.len(), |s, i| entry(s, i) / scales[i]);
    // The rows may have been rounded to single precision.
    let basis = null_space(moves.as_ref(), 1e-5)?;
    Some(projector(basis.as_ref(), &scales))
}

/// Takes from each vector of a batch its part along `projector`.
pub fn remove(projector: MatRef<f64>, vectors: &mut [f64]) {
    let (count, whole) = (vectors.len() / projector.nrows(), vectors.to_vec());
    let out = batch::rows_mut(vectors, count);
    core_linalg::dense::multiply(out, Accum::Add, rows(&whole, count), projector.transpose(), -1.0);
}
