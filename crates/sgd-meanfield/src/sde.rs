//! Stochastic differential equations dX = drift dt + noise dB, in Itô's sense.

use std::ops::Range;

use core_linalg::check::{self, InputError};
use core_linalg::simd::Aligned;
use core_linalg::trace::{Expr, Function, LANES, dot};
use faer::Mat;

use crate::ensemble::{Block, Buffers, Chain};
use crate::{Error, Start};

/// Small blocks take about this many draws at once, since a short fill costs twice as much a draw.
const DRAWS_AT_ONCE: usize = 512;

/// What multiplies dB. A function takes `[x]`, or `[x, t]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Noise {
    /// Every entry has a Brownian motion of its own, times this number.
    Scalar(f64),
    /// Every entry has a Brownian motion of its own, times its entry of this vector.
    Diagonal(Vec<f64>),
    /// A row for each entry and a column for each Brownian motion.
    Matrix(Mat<f64>),
    /// A function that returns a scalar or a diagonal.
    TracedDiagonal(Function),
    /// A function that returns a matrix, row by row.
    TracedMatrix(Function),
}

/// An SDE with traced coefficients.
#[derive(Clone, Debug)]
pub struct Sde {
    /// `[x, t]` to the drift, followed by the noise.
    coefficients: Function,
    dimension: usize,
    /// The columns of the noise, unless it is diagonal.
    columns: Option<usize>,
}

impl Sde {
    /// `drift` takes `[x]`, or `[x, t]`, and returns as many entries as x has.
    pub fn new(drift: &Function, noise: &Noise) -> Result<Self, Error> {
        let d = drift.outputs();
        check::not_empty("drift", d)?;
        let mut columns = None;
        let coefficients = Function::try_trace(&[d, 1], |arguments| {
            let call = |name: &str, function: &Function| {
                let taken = function.arguments();
                let fits = taken == [d] || taken == [d, 1];
                let requirement = format!("{d}, for x, or {d} + 1, for x and t");
                let entries = taken.iter().sum::<usize>() as f64;
                check::range(
                    &format!("the number of inputs of {name}"),
                    entries,
                    fits,
                    &requirement,
                )?;
                Ok::<_, Error>(function.call(&arguments[..taken.len()]))
            };
            let mut entries: Vec<Expr> = match noise {
                Noise::Scalar(size) => {
                    check::range("noise", *size, size.is_finite(), "finite")?;
                    vec![(*size).into()]
                }
                Noise::Diagonal(sizes) => {
                    check::finite_slice("noise", sizes)?;
                    sizes.iter().map(|&size| size.into()).collect()
                }
                Noise::Matrix(matrix) => {
                    check::matrix("noise", matrix.as_ref(), d, matrix.ncols())?;
                    matrix.row_iter().flat_map(|row| row.iter().map(|&v| v.into())).collect()
                }
                Noise::TracedDiagonal(f) | Noise::TracedMatrix(f) => call("noise", f)?,
            };
            if let Noise::Matrix(_) | Noise::TracedMatrix(_) = noise {
                columns = Some(entries.len().div_ceil(d));
            } else if let [size] = entries[..] {
                entries = vec![size; d];
            }
            check::length("noise", entries.len(), d * columns.unwrap_or(1))?;
            Ok::<_, Error>([call("drift", drift)?, entries].concat())
        })?;
        Ok(Self { coefficients, dimension: d, columns })
    }

    pub(crate) fn euler(&self, start: &Start, horizon: f64, steps: usize) -> Result<Euler, Error> {
        let d = self.dimension;
        start.check(d)?;
        check::positive("horizon", horizon)?;
        check::at_least("steps", steps, 1)?;
        let first = self.coefficients.at(&[&start.point(0), &[0.0]]);
        check::finite_slice("drift at x0", &first[..d])?;
        check::finite_slice("noise at x0", &first[d..])?;

        // Entries without noise, such as positions beside velocities, need no draws.
        let constants = self.coefficients.constants();
        let noisy: Vec<usize> =
            (0..d).filter(|i| constants.get(d + i) != Some(&Some(0.0))).collect();
        let dt = horizon / steps as f64;
        let step = Function::trace([d, 1, self.columns.unwrap_or(noisy.len())], |[x, t, z]| {
            let coefficients = self.coefficients.call(&[x, t]);
            let (drift, noise) = coefficients.split_at(d);
            let noise: Vec<Expr> = noise.iter().map(|&size| size * dt.sqrt()).collect();
            let mut next: Vec<Expr> =
                x.iter().zip(drift).map(|(&x, &drift)| x + dt * drift).collect();
            match self.columns {
                Some(k) => (0..d).for_each(|i| next[i] += dot(&noise[i * k..][..k], z)),
                None => noisy.iter().zip(z).for_each(|(&i, &z)| next[i] += noise[i] * z),
            }
            next
        })?;
        Ok(Euler { step, dt })
    }
}

/// The Euler–Maruyama scheme, as one program from `[x, t, draws]` to the next x.
pub(crate) struct Euler {
    step: Function,
    dt: f64,
}

impl Chain for Euler {
    fn cost(&self) -> f64 {
        0.04 * self.step.operations() as f64 + 0.6 * self.step.arguments()[2] as f64
    }

    fn interacts(&self) -> bool {
        false
    }

    fn advance(
        &self,
        steps: Range<usize>,
        _: &[f64],
        Block { count, x, stream, .. }: &mut Block,
        buffers: &mut Buffers,
    ) -> Result<(), InputError> {
        let Buffers { scratch, first: draws, second: next, third: padded, .. } = buffers;
        // Whole strips are evaluated in place, so spare paths cost less than a ragged block. They
        // also use up whole rounds of draws, which then do not depend on how the steps are cut.
        let lanes = if *count == 1 { 1 } else { count.next_multiple_of(LANES) };
        let size = lanes * self.step.arguments()[2];
        let at_once = if lanes == 1 { 1 } else { (DRAWS_AT_ONCE / size.max(1)).max(1) };
        let mut run = |x: &mut Aligned| {
            next.resize(x.len());
            for first in steps.clone().step_by(at_once) {
                let length = at_once.min(steps.end - first);
                draws.resize(length * size);
                stream.fill_normal(draws);
                for k in 0..length {
                    let time = [(first + k) as f64 * self.dt];
                    let arguments = [&x[..], &time, &draws[k * size..][..size]];
                    self.step.eval_block(&mut scratch.workspace, lanes, &arguments, next);
                    std::mem::swap(x, next);
                }
            }
        };
        if lanes == *count {
            run(x);
            return Ok(());
        }
        padded.resize(x.len() / *count * lanes);
        for (wide, row) in padded.chunks_mut(lanes).zip(x.chunks(*count)) {
            wide[..*count].copy_from_slice(row);
            wide[*count..].fill(row[0]);
        }
        run(padded);
        for (wide, row) in padded.chunks(lanes).zip(x.chunks_mut(*count)) {
            row.copy_from_slice(&wide[..row.len()]);
        }
        Ok(())
    }
}
