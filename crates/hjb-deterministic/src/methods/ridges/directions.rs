//! Chooses the directions of new ridges: those among some candidates that best explain the error.

use crate::law::profile::squash;
use core_linalg::dense::{self, SymmetricEigen, product};
use core_linalg::parallel;
use core_linalg::progress::{self, Cancelled};
use core_linalg::random::Stream;
use core_linalg::simd::{self, Lanes, Simd};
use faer::{Accum, Mat, MatRef};

use super::coordinates::{Coordinates, spectral};
use super::data::{Block, Data, Precision};
use super::settings::SETTINGS;
use super::units::{Pass, Ridges};
use crate::Linearization;
use crate::batch::{self, rows, transform};
use crate::local::frame::Frame;

/// The length of a new direction. At a typical state its ridge is then mildly nonlinear.
const LENGTH: f64 = 0.35;

/// Beyond this many states, looking for the directions in which the dynamics bend takes too long.
const MOST_SEARCHED: usize = 256;

/// The step of the differences that show a bend, the rounds of the scaling that separates bends, and
/// the share of the largest square below which a direction has none.
const NUDGE: f64 = 1e-4;
const SCALINGS: usize = 25;
const FLAT: f64 = 1e-10;

/// The directions that the model itself suggests, at any length: the states, and the combinations
/// of states in which the dynamics bend.
pub fn natural(
    frame: &Frame,
    local: &Linearization,
    coordinates: &Coordinates,
    seed: u64,
) -> Result<Vec<Vec<f64>>, Cancelled> {
    let axes = coordinates.backward.transpose().to_owned();
    let search = || common_axes(curvatures(frame, local, coordinates, seed));
    let bends = if axes.nrows() <= MOST_SEARCHED { search()? } else { None };
    let columns = |matrix: &Mat<f64>| {
        matrix.col_iter().map(|column| column.iter().copied().collect()).collect::<Vec<_>>()
    };
    Ok(std::iter::once(axes).chain(bends).flat_map(|matrix| columns(&matrix)).collect())
}

/// Second derivatives of random combinations of the dynamics, at random states.
fn curvatures(
    frame: &Frame,
    local: &Linearization,
    coordinates: &Coordinates,
    seed: u64,
) -> Vec<Mat<f64>> {
    const DRAWS: usize = 8;
    let (states, mut stream) = (frame.problem.states(), Stream::new(seed, 0));
    let (centres, mut evaluator) =
        (frame.problem.region().sample(DRAWS, seed), frame.problem.evaluator());
    let controls = batch::repeat(&local.control, states);
    let at = |draw: usize| {
        let centre =
            batch::repeat(&batch::sample(&centres, DRAWS, draw).collect::<Vec<_>>(), states);
        let mix: Vec<f64> = frame.spreads.iter().map(|scale| stream.normal() / scale).collect();
        let [mut ahead, behind] = [NUDGE, -NUDGE].map(|step| {
            let moved =
                |k: usize| centre[k] + step * coordinates.backward[(k / states, k % states)];
            let x: Vec<f64> = (0..centre.len()).map(moved).collect();
            let mut gradients = vec![0.0; x.len() + controls.len()];
            evaluator.hamiltonian_gradient(
                &x,
                &controls,
                &batch::repeat(&mix, states),
                0.0,
                &mut gradients,
            );
            coordinates.gradients(&gradients[..x.len()])
        });
        core_linalg::simd::axpy(&mut ahead, -1.0, &behind);
        let mut curvature = rows(&ahead, states).to_owned();
        dense::symmetrize(curvature.as_mut());
        curvature
    };
    (0..DRAWS).map(at).collect()
}

/// If the matrices are all sums of the same few `w wᵀ`, those `w`, as columns.
///
/// Changing the basis until the matrices' squares sum to the identity (operator scaling) makes the
/// `w` orthogonal, and so the eigenvectors of any one matrix.
fn common_axes(mut matrices: Vec<Mat<f64>>) -> Result<Option<Mat<f64>>, Cancelled> {
    let order = matrices[0].nrows();
    let mut basis = Mat::identity(order, order);
    for step in 0..SCALINGS {
        progress::report("finding where the dynamics bend", step, None)?;
        let mut squares = Mat::zeros(order, order);
        for matrix in &matrices {
            dense::multiply(squares.as_mut(), Accum::Add, matrix.as_ref(), matrix.as_ref(), 1.0);
        }
        let Ok(eigen) = SymmetricEigen::new(squares.as_ref()) else { return Ok(None) };
        // Directions in which nothing bends are left as they are.
        let top = eigen.values[order - 1];
        let ratio = |value: f64| if value > FLAT * top { value / top } else { 1.0 };
        let change = spectral(&eigen, |value| ratio(value).powf(-0.25));
        for matrix in &mut matrices {
            *matrix = product(product(change.as_ref(), matrix.as_ref()).as_ref(), change.as_ref());
        }
        basis = product(basis.as_ref(), spectral(&eigen, |value| ratio(value).powf(0.25)).as_ref());
    }
    let eigen = SymmetricEigen::new(matrices[0].as_ref()).ok();
    Ok(eigen.map(|eigen| product(basis.as_ref(), eigen.vectors.as_ref())))
}

fn unit_columns(columns: &[Vec<f64>]) -> Mat<f64> {
    let lengths: Vec<f64> =
        columns.iter().map(|w| core_linalg::simd::dot(w, w).sqrt().max(1e-300)).collect();
    Mat::from_fn(columns[0].len(), columns.len(), |i, j| columns[j][i] / lengths[j])
}

/// The error along each direction, and `z` there, at the samples of a block.
fn project<T: Precision>(block: &Block<T>, pulls: &[T], directions: MatRef<T>) -> [Vec<T>; 2] {
    [pulls, &block.offsets].map(|batch| {
        let count = block.weights.len();
        let mut along = vec![T::ZERO; count * directions.ncols()];
        transform(&mut along, Accum::Replace, batch, directions, count);
        along
    })
}

/// The products of a ridge's two lowest terms with the error, and then with themselves.
#[inline(always)]
fn correlations<S: Simd, T: Precision>(simd: S, along: &[T], z: &[T], weights: &[T]) -> [T; 4] {
    let mut sums = [Lanes::splat(simd, T::ZERO); 4];
    for at in (0..z.len()).step_by(Lanes::<S, T>::COUNT) {
        let (along, z) = (Lanes::load(simd, &along[at..]), Lanes::load(simd, &z[at..]));
        let (weight, t) = (Lanes::load(simd, &weights[at..]), squash(z));
        for (k, term) in [z * t, z * t * t].into_iter().enumerate() {
            sums[k] += along * term;
            sums[k + 2] += weight * term * term;
        }
    }
    [sums[0].sum(), sums[1].sum(), sums[2].sum(), sums[3].sum()]
}

/// How much of the loss a ridge along each direction would remove, by its two lowest terms.
fn scores<T: Precision>(data: &Data<T>, pulls: &[Vec<T>], directions: MatRef<f64>) -> Vec<f64> {
    let (work, cast) = ((data.count() * directions.ncols()) as f64, batch::cast_matrix(directions));
    let sums = parallel::map(data.blocks.iter().zip(pulls), work, |(block, pulls)| {
        let ([along, z], count) = (project(block, pulls, cast.as_ref()), block.weights.len());
        let mut sums = Vec::new();
        simd::dispatch!(|simd| {
            for (along, z) in along.chunks_exact(count).zip(z.chunks_exact(count)) {
                sums.push(correlations(simd, along, z, &block.weights));
            }
        });
        sums
    });
    // A ridge along which the samples barely vary would need coefficients too large to trust.
    let (sizes, faint) = (
        data.sizes(directions),
        SETTINGS.fit.least_seen_terms.map(|share| share * data.total_weight()),
    );
    let score = |j: usize| {
        let [a, b, aa, bb] =
            std::array::from_fn(|k| sums.iter().map(|sums| sums[j][k].to_f64()).sum::<f64>());
        ((a * a / (aa + faint[0]) + b * b / (bb + faint[1])) / sizes[j]).max(0.0)
    };
    (0..directions.ncols()).map(score).collect()
}

/// Adds `count` flat ridges.
pub fn grow<T: Precision>(
    ridges: &mut Ridges,
    data: &Data<T>,
    natural: &[Vec<f64>],
    count: usize,
    stream: &mut Stream,
) {
    let (layer, mut pass) = (ridges.layer(), Pass::default());
    let pull = |block| {
        layer.forward(data, block, &mut pass);
        pass.pulls.to_vec()
    };
    let pulls: Vec<Vec<T>> = data.blocks.iter().map(pull).collect();
    let mut candidates = natural.to_vec();
    for k in 0..SETTINGS.room.candidates * count {
        let index = stream.below(data.blocks.len());
        let (block, size) = (&data.blocks[index], data.blocks[index].weights.len());
        let source = [&block.offsets[..], &block.targets, &block.offsets, &pulls[index]][k % 4];
        let mut draw = || source[stream.below(size)..].iter().step_by(size);
        candidates.push(draw().zip(draw()).map(|(&a, &b)| (a - b).to_f64()).collect());
    }
    let directions = unit_columns(&candidates) * LENGTH;
    let mut scores = scores(data, &pulls, directions.as_ref());
    let cosines = product(directions.transpose(), directions.as_ref()) * LENGTH.powi(-2);
    for _ in 0..count {
        let best = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
        ridges.push(directions.col(best).iter().copied());
        // What the chosen ridge explains, its neighbours cannot explain again.
        for (score, cosine) in scores.iter_mut().zip(cosines.col_as_slice(best)) {
            *score *= (1.0 - cosine.powi(4)).max(0.0).powi(2);
        }
        scores[best] = -1.0;
    }
}
