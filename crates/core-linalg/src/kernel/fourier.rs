//! Random Fourier features (Rahimi and Recht, *Random Features for Large-Scale Kernel Machines*).

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use faer::{Accum, Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::{Family, Features, Kernel, NoGradient};
use crate::check::{self, Fault, InputError};
use crate::random::Stream;
use crate::trace::{self, Expr};
use crate::{dense, simd};

/// Cosines of random frequency, whose inner product tends to a kernel as their number grows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fourier {
    origin: Vec<f64>,
    /// A row per feature: its frequency in each input, and then its phase.
    #[serde(with = "crate::save::matrix")]
    waves: Mat<f64>,
}

impl Fourier {
    /// `count` features for a Gaussian, Matérn or Laplacian kernel.
    pub fn new(
        kernel: &Kernel,
        inputs: usize,
        count: usize,
        seed: u64,
    ) -> Result<Self, InputError> {
        kernel.check(inputs)?;
        check::at_least("the number of features", count, 1)?;
        check::memory("the number of features", 8.0 * count as f64 * (inputs as f64 + 1.0))?;
        // A Matérn kernel's spectrum is Student's t with 2ν degrees of freedom.
        let freedom = match kernel.family() {
            Family::Gaussian | Family::Laplacian => None,
            Family::Matern12 => Some(1),
            Family::Matern32 => Some(3),
            Family::Matern52 => Some(5),
            other => {
                let choices = vec!["Gaussian", "Matern12", "Matern32", "Matern52", "Laplacian"];
                let fault = Fault::UnknownName { found: format!("{other:?}"), choices };
                return Err(fault.of("the kernel of Fourier features"));
            }
        };
        let mut stream = Stream::new(seed, 0);
        let mut waves = Mat::zeros(count, inputs + 1);
        for j in (0..count).step_by(2) {
            let stretch = freedom.map_or(1.0, |freedom| {
                let squares: f64 = (0..freedom).map(|_| stream.normal().powi(2)).sum();
                (f64::from(freedom) / squares).sqrt()
            });
            for a in 0..inputs {
                let draw = match kernel.family() {
                    Family::Laplacian => (PI * (stream.uniform() - 0.5)).tan(),
                    _ => stretch * stream.normal(),
                };
                waves[(j, a)] = draw / kernel.length_scale(a);
            }
            waves[(j, inputs)] = TAU * stream.uniform();
            // A cosine and a sine of one frequency cancel the noise of their phase.
            if j + 1 < count {
                (0..=inputs).for_each(|a| waves[(j + 1, a)] = waves[(j, a)]);
                waves[(j + 1, inputs)] += FRAC_PI_2;
            }
        }
        Ok(Self { origin: (0..inputs).map(|a| kernel.origin(a)).collect(), waves })
    }

    pub(super) fn check(&self) -> Result<(), InputError> {
        check::finite_slice("origin", &self.origin)?;
        check::matrix("the frequencies", self.waves.as_ref(), self.count(), self.inputs() + 1)
    }

    /// The features at symbols.
    pub(super) fn trace(&self, x: &[Expr]) -> Vec<Expr> {
        let shifted: Vec<Expr> = x
            .iter()
            .zip(&self.origin)
            .map(|(&x, &origin)| x - origin)
            .chain([1.0.into()])
            .collect();
        let feature = |wave: faer::RowRef<f64>| {
            let wave: Vec<f64> = wave.iter().copied().collect();
            trace::dot(&wave, &shifted).cos() * self.amplitude()
        };
        self.waves.row_iter().map(feature).collect()
    }

    fn amplitude(&self) -> f64 {
        (2.0 / self.count() as f64).sqrt()
    }

    fn angles(&self, x: MatRef<f64>, out: &mut [f64]) {
        let entry = |a: usize, i| self.origin.get(a).map_or(1.0, |origin| x[(i, a)] - origin);
        let shifted = Mat::from_fn(self.inputs() + 1, x.nrows(), entry);
        let out = MatMut::from_column_major_slice_mut(out, self.count(), x.nrows());
        dense::multiply(out, Accum::Replace, self.waves.as_ref(), shifted.as_ref(), 1.0);
    }
}

impl Features for Fourier {
    fn inputs(&self) -> usize {
        self.origin.len()
    }

    fn count(&self) -> usize {
        self.waves.nrows()
    }

    fn values(&self, x: MatRef<f64>, out: &mut [f64]) {
        self.angles(x, out);
        simd::cos(out);
        let amplitude = self.amplitude();
        out.iter_mut().for_each(|value| *value *= amplitude);
    }

    fn gradients(&self, x: MatRef<f64>, out: &mut [f64]) -> Result<(), NoGradient> {
        let (count, amplitude) = (self.count(), self.amplitude());
        let mut sines = vec![0.0; x.nrows() * count];
        self.angles(x, &mut sines);
        simd::sin(&mut sines);
        for (place, out) in out.chunks_exact_mut(count).enumerate() {
            let sines = &sines[place / self.inputs() * count..];
            let frequencies = self.waves.col_as_slice(place % self.inputs());
            for ((to, sine), frequency) in out.iter_mut().zip(sines).zip(frequencies) {
                *to = -amplitude * frequency * sine;
            }
        }
        Ok(())
    }
}
