//! Directions in the state that play no part in a problem, found by trying its model.

use core_linalg::dense::{Svd, product};
use core_linalg::random::Stream;
use core_linalg::trace::{Expr, Function, Workspace, gradient, jvp};
use faer::{Accum, Mat, MatRef};

use crate::Problem;
use crate::batch::{self, LANES, rows};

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
    let order = Some(samples.ncols()).filter(|order| kept.len() >= order + SPARE_ROWS)?;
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
    let (mut x, scales) = (problem.region().sample(count, 0), &problem.scales().states);
    for (k, x) in x.iter_mut().enumerate() {
        *x += [0.01, 0.1, 1.0, 10.0][k % 4] * scales[k / count] * stream.normal();
    }
    [x, problem.probes(count).u]
}

/// The projector on the directions that never affect the cost, such as a vehicle's position along
/// its lane.
pub fn ignored(problem: &Problem) -> Option<Mat<f64>> {
    let (scales, mut stream) = (&problem.scales().states, Stream::new(0, 0));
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
        match null_space(Mat::from_fn(2 * count, scales.len(), entry).as_ref(), IGNORED) {
            Some(basis) if basis.ncols() > found.ncols() => found = basis,
            _ => return (found.ncols() > 0).then(|| projector(found.as_ref(), scales)),
        }
    }
}

/// The most states among which a conserved quantity may have products, and squares.
const PRODUCTS: usize = 10;
const SQUARES: usize = 32;
/// A singular value of the model's slopes below this is rounding.
const IGNORED: f64 = 1e-10;
/// The same for conserved quantities. The region's rows may have been rounded to single precision.
const CONSERVED: f64 = 1e-5;
/// A rank is trusted only with this many more samples than unknowns.
const SPARE_ROWS: usize = 8;

/// Looks for linear or quadratic quantities that the dynamics conserve and that are equal all over
/// the region, such as an epidemic's total population or a quaternion's length. Returns the
/// function from a state to about its offset from the nearest state with those values.
pub fn conserved(problem: &Problem) -> Option<Function> {
    let (points, scales) = (problem.region().points()?, &problem.scales().states);
    let n = scales.len();
    let pairs = (0..n).flat_map(|i| (0..=i).map(move |j| (i, j)));
    let pairs: Vec<_> =
        pairs.filter(|(i, j)| n <= if i == j { SQUARES } else { PRODUCTS }).collect();
    // The monomials of the scaled offset from one row, and their rates along a velocity.
    let monomials = Function::trace([n, n], |[x, velocity]| {
        let z: Vec<Expr> = (0..n).map(|i| (x[i] - points[(0, i)]) / scales[i]).collect();
        let all: Vec<Expr> =
            z.iter().copied().chain(pairs.iter().map(|&(i, j)| z[i] * z[j])).collect();
        [jvp(&all, x, velocity), all].concat()
    });
    let (monomials, order, mut stream) = (monomials.ok()?, n + pairs.len(), Stream::new(0, 0));
    let count = (2 * order + 32).next_multiple_of(LANES);
    let evaluate = |x: &[f64], velocities: &[f64]| {
        let mut out = vec![0.0; 2 * order * count];
        monomials.eval_block(&mut Workspace::default(), count, &[x, velocities], &mut out);
        rows(&out, count).to_owned()
    };
    let ([x, controls], members) =
        (probes(problem, count, &mut stream), problem.region().sample(count, 1));
    let (mut rates, mut draws) = (vec![0.0; x.len() + count], vec![0.0; problem.sources() * count]);
    problem.evaluator().evaluate(&x, &controls, &mut rates);
    stream.fill_normal(&mut draws);
    if let Some(noise) = problem.noise() {
        batch::transform(&mut rates[..x.len()], Accum::Add, &draws, noise.transpose(), count);
    }
    let directions: Vec<f64> = (0..x.len()).map(|k| scales[k / count] * stream.normal()).collect();
    let (moving, on_region) = (evaluate(&x, &rates[..x.len()]), evaluate(&members, &directions));
    let basis = null_space(
        faer::concat![[moving.subcols(0, order)], [on_region.subcols(order, order)]].as_ref(),
        CONSERVED,
    )?;
    // Products of conserved quantities are flat on the region, and drop out here.
    let slopes = Svd::new(product(on_region.subcols(0, order), basis.as_ref()).as_ref()).ok()?;
    let rank = slopes.values.iter().filter(|&&value| value > 1e-3 * (count as f64).sqrt()).count();
    let weights =
        product(basis.as_ref(), slopes.v.subcols(0, Some(rank).filter(|&rank| rank > 0)?));
    let offset = Function::trace([n], |[x]| {
        let (all, mut offset, mut size) =
            (monomials.call(&[x, x]), vec![Expr::default(); n], Expr::default());
        for (column, length) in weights.col_iter().zip(&slopes.values) {
            let terms = column.iter().zip(&all[order..]).filter(|term| term.0.abs() > 1e-9);
            let excess: Expr = terms.map(|(weight, &monomial)| weight / length * monomial).sum();
            for (i, slope) in gradient(excess, x).into_iter().enumerate() {
                offset[i] += excess * slope * (scales[i] * scales[i]);
                size += (slope * scales[i]).powi(2) / rank as f64;
            }
        }
        offset.into_iter().map(move |entry| entry / size)
    });
    offset.ok()
}

/// Takes from each vector of a batch its part along `projector`.
pub fn remove(projector: MatRef<f64>, vectors: &mut [f64]) {
    let (count, whole) = (vectors.len() / projector.nrows(), vectors.to_vec());
    let out = batch::rows_mut(vectors, count);
    core_linalg::dense::multiply(out, Accum::Add, rows(&whole, count), projector.transpose(), -1.0);
}
