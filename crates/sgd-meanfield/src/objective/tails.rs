//! Importance sampling of a Gaussian Z, for means that depend on its tails.
//!
//! Most of E exp(4Z) comes from near Z = 4, where plain draws hardly go. So the peaks of a quantity
//! times Z's density are found by ascent, some draws are shifted to each, and all are weighted.

use std::convert::Infallible;

use core_linalg::optimize::Lbfgs;
use core_linalg::random::Stream;
use core_linalg::simd::{axpy, dot};
use core_linalg::trace::{self, Function, TraceError, Workspace, gradient};

/// The ascents in a round, and how many times wider than Z the widest start is.
const STARTS: usize = 16;
const WIDEST: f64 = 6.0;

/// Rounds go on, up to this many, while they find new peaks this far out, where plain draws are rare.
const ROUNDS: usize = 12;
const FAR: f64 = 2.5;

/// The most steps of one ascent, and the move at which it ends.
const STEPS: usize = 60;
const SETTLED: f64 = 0.05;

/// Draws about one centre serve a peak within this distance of it.
const REACH: f64 = 1.5;

/// A peak that is lower than the highest by this many factors of e adds nothing to the mean.
const DEPTH: f64 = 10.0;

/// For the loss and for its gradient, a function from `[x, z]` to the slope in z of the logarithm of
/// its size, and then that logarithm.
pub(super) struct Sizes([Function; 2]);

impl Sizes {
    /// `both` gives the gradient and then the value.
    pub fn new(both: &Function) -> Result<Self, TraceError> {
        let (d, size) = (both.arguments()[0], both.arguments()[1]);
        let of = |outputs: std::ops::Range<usize>| {
            Function::trace([d, size], |[x, z]| {
                let entries = &both.call(&[x, z])[outputs];
                let height = 0.5 * trace::dot(entries, entries).ln();
                [gradient(height, z), vec![height]].concat()
            })
        };
        Ok(Self([of(d..d + 1)?, of(0..d)?]))
    }

    /// The mixture that suits the mean of the loss at `x`, and that of this power of its gradient.
    pub fn mixture(&self, x: &[f64], power: f64) -> Mixture {
        let (size, mut stream) = (self.0[0].arguments()[1], Stream::new(0, 1));
        let mut centres = vec![vec![0.0; size]];
        for (function, power) in self.0.iter().zip([1.0, power]) {
            let mut highest = f64::NEG_INFINITY;
            for _ in 0..ROUNDS {
                let known = centres.len();
                for (height, peak) in peaks(function, power, x, &mut stream) {
                    highest = highest.max(height);
                    let is_new = centres.iter().all(|centre| distance(centre, &peak) > REACH);
                    if is_new && height >= highest - DEPTH {
                        centres.push(peak);
                    }
                }
                if centres[known..].iter().all(|centre| distance(centre, &centres[0]) < FAR) {
                    break;
                }
            }
        }
        Mixture { centres }
    }
}

/// The heights and places of the peaks that one round of ascents finds, the highest first.
fn peaks(function: &Function, power: f64, x: &[f64], stream: &mut Stream) -> Vec<(f64, Vec<f64>)> {
    let (mut z, mut peaks) = (vec![0.0; function.arguments()[1]], Vec::new());
    for start in 0..STARTS {
        // Starts come in opposite pairs, ever farther out.
        match start % 2 {
            0 => stream.fill_normal(&mut z),
            _ => z.iter_mut().for_each(|entry| *entry = -*entry),
        }
        let width = 1.0 + (WIDEST - 1.0) * start as f64 / (STARTS - 1) as f64;
        peaks.extend(ascend(function, power, x, z.iter().map(|z| width * z).collect()));
    }
    peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
    peaks
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

/// The height and the place of the peak above `z`, unless the quantity is zero or undefined there.
fn ascend(function: &Function, power: f64, x: &[f64], z: Vec<f64>) -> Option<(f64, Vec<f64>)> {
    let (mut workspace, mut out) = (Workspace::default(), vec![0.0; z.len() + 1]);
    let mut depth = |z: &[f64], slope: &mut [f64]| {
        function.eval(&mut workspace, &[x, z], &mut out);
        slope.copy_from_slice(z);
        axpy(slope, -power, &out[..z.len()]);
        Ok::<_, Infallible>(0.5 * dot(z, z) - power * out[z.len()])
    };
    let Ok(mut search) = Lbfgs::start(z, &mut depth);
    for _ in 0..STEPS {
        let before = search.point().to_vec();
        // The Hessian is the identity where the quantity is an exponential, so the first step is exact.
        let Ok(_) = search.step_preconditioned(&mut depth, &|_| ());
        if distance(search.point(), &before) < SETTLED {
            break;
        }
    }
    let is_finite = (search.value() + dot(search.gradient(), search.gradient())).is_finite();
    is_finite.then(|| (-search.value(), search.point().to_vec()))
}

/// Standard Gaussians about several centres, of which the first is zero.
pub(super) struct Mixture {
    centres: Vec<Vec<f64>>,
}

impl Mixture {
    /// Moves standard draws, in rows, to each centre in turn. `first` counts the draws before them.
    /// `weights` becomes the density of Z over the mixture's, at each.
    pub fn shift(&self, first: usize, draws: &mut [f64], weights: &mut Vec<f64>) {
        weights.clear();
        for (index, z) in draws.chunks_mut(self.centres[0].len()).enumerate() {
            axpy(z, 1.0, &self.centres[(first + index) % self.centres.len()]);
            let ratio = |centre: &Vec<f64>| (dot(centre, z) - 0.5 * dot(centre, centre)).exp();
            let sum = 1.0 + self.centres[1..].iter().map(ratio).sum::<f64>();
            weights.push(self.centres.len() as f64 / sum);
        }
    }
}
