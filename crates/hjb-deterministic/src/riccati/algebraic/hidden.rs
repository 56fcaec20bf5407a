//! The modes of a plant that an output does not see, or, by duality, that no input reaches.

use core_linalg::dense::product;

use core_linalg::progress;
use faer::{Col, Mat, MatRef, c64};

use crate::riccati::matrix::{add, arbitrary};
use crate::riccati::modes::eigenvectors;
use crate::riccati::{Error, Time};

/// A unit eigenvector with a smaller output than this is hidden.
const UNSEEN: f64 = 1e-9;

/// The rounding in a hidden mode, relative to the plant.
const ROUNDING: f64 = 1e-12;

/// The largest Jordan block that is recognised on the boundary, and how far rounding scatters it.
const LARGEST_BLOCK: usize = 8;
const NEAR: f64 = 0.03;

/// The hidden modes that one attempt found.
pub struct Hidden {
    time: Time,
    modes: Vec<c64>,
    /// A column for each mode: the real or the imaginary part of a unit eigenvector.
    vectors: Vec<Col<f64>>,
    size: f64,
}

/// What `pick` chooses among the modes of `a` that the rows of `output` do not see. Each row
/// is measured against the same row of `sizes`, so that its units do not matter.
///
/// Feeding the output back arbitrarily moves every other mode, so a hidden one is left with an
/// eigenvector of its own, even where it shared an eigenvalue with a seen one.
pub fn hidden_mode<T>(
    time: Time,
    a: MatRef<f64>,
    output: MatRef<f64>,
    sizes: MatRef<f64>,
    pick: fn(&Hidden) -> Option<T>,
) -> Result<Option<T>, Error> {
    let n = a.nrows();
    let norms: Vec<f64> =
        sizes.row_iter().map(|row| row.norm_l2().max(f64::MIN_POSITIVE)).collect();
    let output = Mat::from_fn(output.nrows(), n, |i, j| output[(i, j)] / norms[i]);
    let size = match (time, a.norm_max()) {
        (Time::Continuous, size) if size > 0.0 => size,
        (_, size) => size.max(1.0),
    };
    let injection = product(arbitrary(n, output.nrows()).as_ref(), output.as_ref());
    // A seen mode that lands beside a hidden one blurs it. Another strength sends it elsewhere.
    for strength in [1.0, -0.37, 2.9, 0.13, -1.7, -0.05] {
        progress::report("diagnosis", 0, None)?;
        let mut moved = a.to_owned();
        add(&mut moved, strength * size / (output.nrows() as f64).sqrt(), injection.as_ref());
        let shares = seen_shares(moved.as_ref(), output.as_ref())?;
        let below = |limit| shares.iter().filter(move |seen| seen.share <= limit);
        let (modes, vectors) = below(UNSEEN).map(|seen| (seen.mode, seen.vector.clone())).unzip();
        let mode = pick(&Hidden { time, modes, vectors, size });
        let blurred = |seen: &Seen| time.growth(seen.mode) >= -NEAR * size;
        if mode.is_some() || !below(UNSEEN.sqrt()).any(blurred) {
            return Ok(mode);
        }
    }
    Ok(None)
}

/// A mode, with its unit eigenvector and the size of that vector's output.
struct Seen {
    mode: c64,
    vector: Col<f64>,
    share: f64,
}

fn seen_shares(a: MatRef<f64>, output: MatRef<f64>) -> Result<Vec<Seen>, Error> {
    let (modes, vectors) = eigenvectors(a)?;
    let (seen, mut shares) = (product(output, vectors.as_ref()), Vec::new());
    while let Some(mode) = modes.get(shares.len()) {
        let (first, count) = (shares.len(), if mode.im == 0.0 { 1 } else { 2 });
        let norm = |m: &Mat<f64>| m.subcols(first, count).norm_l2();
        // Only a hidden mode can stay defective, which may leave its vector NaN: `max` makes it zero.
        let share = (norm(&seen) / norm(&vectors)).max(0.0);
        let vector = |j: usize| vectors.col(j) * norm(&vectors).recip();
        shares.extend((first..first + count).map(|j| Seen {
            mode: modes[j],
            vector: vector(j),
            share,
        }));
    }
    Ok(shares)
}

impl Hidden {
    /// A hidden mode on the stability boundary.
    ///
    /// Rounding scatters a Jordan block of order `p` as far as its `p`-th root, but leaves the
    /// first `p` power sums of the scatter at rounding level.
    pub fn on_boundary(&self) -> Option<c64> {
        let near = |mode: &&c64| self.time.growth(**mode).abs() <= NEAR * self.size;
        let mut cluster: Vec<c64> = self.modes.iter().filter(near).copied().collect();
        self.modes.iter().filter(near).find_map(|mode| {
            cluster.sort_by(|p, q| (p - mode).norm_sqr().total_cmp(&(q - mode).norm_sqr()));
            (1..=cluster.len().min(LARGEST_BLOCK)).rev().find_map(|order| {
                let block = &cluster[..order];
                let centre = self.time.onto_boundary(block.iter().sum::<c64>() / order as f64);
                let offsets = || block.iter().map(|mode| (mode - centre) / self.size);
                let sum = |power| offsets().map(|offset| offset.powu(power)).sum::<c64>().norm();
                let tidy = |part: f64| if part.abs() <= ROUNDING * self.size { 0.0 } else { part };
                let scattered = (1..=order as u32).all(|power| sum(power) <= ROUNDING);
                scattered.then(|| c64::new(tidy(centre.re), tidy(centre.im)))
            })
        })
    }

    /// The eigenvectors of the hidden modes that do not decay, and of those that rounding may have
    /// scattered from one Jordan block with them.
    pub fn lasting_directions(&self) -> Option<Mat<f64>> {
        let lasting =
            || self.modes.iter().filter(|&&mode| self.time.growth(mode) >= -UNSEEN * self.size);
        let counts = |&k: &usize| {
            lasting().any(|mode| (mode - self.modes[k]).norm() <= NEAR * self.size)
                && self.vectors[k].is_all_finite()
        };
        let found: Vec<usize> = (0..self.modes.len()).filter(counts).collect();
        let n = self.vectors[*found.first()?].nrows();
        Some(Mat::from_fn(n, found.len(), |i, j| self.vectors[found[j]][i]))
    }

    /// A hidden mode that does not decay.
    pub fn undamped(&self) -> Option<c64> {
        let growing = || self.modes.iter().copied().find(|&mode| self.time.growth(mode) >= 0.0);
        self.on_boundary().or_else(growing)
    }
}
