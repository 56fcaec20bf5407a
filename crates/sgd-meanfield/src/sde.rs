//! Stochastic differential equations dX = drift dt + noise dB, in Itô's sense.

use std::ops::Range;

use core_linalg::check::{self, InputError};
use core_linalg::trace::{Expr, Function, LANES, dot};
use faer::Mat;

use crate::ensemble::{Block, Buffers, Chain};
use crate::{Error, Start};

/// A block takes about this many draws at once: a short fill costs more a draw, and a long one
/// leaves the first-level cache.
const DRAWS_AT_ONCE: usize = 1024;

/// The share of a step that a twin's first part takes. It is near a half, and far from every simple
/// fraction, so that a forcing whose period divides the step looks different to the twin.
const FIRST_PART: f64 = 0.447_213_595_5;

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
    drift: Function,
    /// It returns an entry for each of x, or a row of `columns`.
    noise: Function,
    columns: Option<usize>,
}

/// Requires a function of `[x]` or of `[x, t]`.
fn check_inputs(name: &str, function: &Function, d: usize) -> Result<(), InputError> {
    let taken = function.arguments();
    let (name, entries) = (format!("the number of inputs of {name}"), taken.iter().sum::<usize>());
    let requirement = format!("{d}, for x, or {d} + 1, for x and t");
    check::range(&name, entries as f64, taken == [d] || taken == [d, 1], &requirement)
}

fn call(function: &Function, x: &[Expr], t: Expr) -> Vec<Expr> {
    function.call(&[x, &[t]][..function.arguments().len()])
}

impl Sde {
    /// `drift` takes `[x]`, or `[x, t]`, and returns as many entries as x has.
    pub fn new(drift: &Function, noise: &Noise) -> Result<Self, Error> {
        let d = drift.outputs();
        check::not_empty("drift", d)?;
        check_inputs("drift", drift, d)?;
        let is_matrix = matches!(noise, Noise::Matrix(_) | Noise::TracedMatrix(_));
        let noise = Function::try_trace(&[d, 1], |arguments| {
            let entries: Vec<Expr> = match noise {
                Noise::Scalar(size) => {
                    check::range("noise", *size, size.is_finite(), "finite")?;
                    vec![size.into()]
                }
                Noise::Diagonal(sizes) => {
                    check::finite_slice("noise", sizes)?;
                    sizes.iter().map(Expr::from).collect()
                }
                Noise::Matrix(matrix) => {
                    check::matrix("noise", matrix.as_ref(), d, matrix.ncols())?;
                    matrix.row_iter().flat_map(|row| row.iter().map(Expr::from)).collect()
                }
                Noise::TracedDiagonal(f) | Noise::TracedMatrix(f) => {
                    check_inputs("noise", f, d)?;
                    call(f, arguments[0], arguments[1][0])
                }
            };
            Ok::<_, Error>(if entries.len() == 1 && !is_matrix {
                entries.repeat(d)
            } else {
                entries
            })
        })?;
        let columns = is_matrix.then(|| noise.outputs().div_ceil(d));
        check::length("noise", noise.outputs(), d * columns.unwrap_or(1))?;
        Ok(Self { drift: drift.clone(), noise, columns })
    }

    /// The entries that have noise. Others, such as positions beside velocities, need no draws.
    fn noisy(&self) -> Vec<usize> {
        let constants = self.noise.constants();
        (0..self.drift.outputs()).filter(|&i| constants.get(i) != Some(&Some(0.0))).collect()
    }

    /// The lengths of the state, the time and the draws of one step.
    fn sizes(&self) -> [usize; 3] {
        let clocks = [&self.drift, &self.noise].iter().any(|f| f.degree(1) != Some(0));
        [self.drift.outputs(), clocks.into(), self.columns.unwrap_or_else(|| self.noisy().len())]
    }

    /// The state after a step of `dt` from `x`, given the standard draws `z`.
    fn step(&self, x: &[Expr], t: Expr, dt: f64, z: &[Expr]) -> Vec<Expr> {
        let [drift, noise] = [&self.drift, &self.noise].map(|f| call(f, x, t));
        let noise: Vec<Expr> = noise.iter().map(|size| size * dt.sqrt()).collect();
        let mut next: Vec<Expr> = x.iter().zip(drift).map(|(x, drift)| x + dt * drift).collect();
        match self.columns {
            Some(k) => (0..x.len()).for_each(|i| next[i] += dot(&noise[i * k..][..k], z)),
            None => self.noisy().iter().zip(z).for_each(|(&i, &z)| next[i] += noise[i] * z),
        }
        next
    }

    pub(crate) fn euler(&self, start: &Start, horizon: f64, steps: usize) -> Result<Euler, Error> {
        let (sizes @ [d, clocks, draws], dt) = (self.sizes(), horizon / steps as f64);
        start.check(d)?;
        check::positive("horizon", horizon)?;
        check::at_least("steps", steps, 1)?;
        let step = Function::trace(sizes, |[x, t, z]| self.step(x, t.iter().sum(), dt, z))?;

        // A bad start is not to be taken for divergence.
        let x0 = start.point(0);
        if !step.at(&[&x0, &[0.0][..clocks], &vec![1.0; draws]]).iter().all(|x| x.is_finite()) {
            for (name, f) in [("drift at x0", &self.drift), ("noise at x0", &self.noise)] {
                check::finite_slice(name, &f.at(&[&x0[..], &[0.0]][..f.arguments().len()]))?;
            }
        }
        Ok(Euler { step, dt })
    }

    /// The chain of a path that takes steps of `dt`, and of its twin that takes each in two parts.
    pub(crate) fn paired(&self, dt: f64) -> Result<Euler, Error> {
        let ([d, clocks, draws], parts) = (self.sizes(), [FIRST_PART, 1.0 - FIRST_PART]);
        let step = Function::trace([2 * d, clocks, 2 * draws], |[x, t, z]| {
            let (t, (first, second)) = (t.iter().sum(), z.split_at(draws));
            let joined = |(a, b): (&Expr, &Expr)| a * parts[0].sqrt() + b * parts[1].sqrt();
            let both: Vec<Expr> = first.iter().zip(second).map(joined).collect();
            let middle = self.step(&x[d..], t, parts[0] * dt, first);
            let end = self.step(&middle, t + parts[0] * dt, parts[1] * dt, second);
            [self.step(&x[..d], t, dt, &both), end].concat()
        })?;
        Ok(Euler { step, dt })
    }
}

/// The Euler–Maruyama scheme, as one program from `[x, t, draws]` to the next x. If the
/// coefficients ignore time, t is empty.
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
        block: &mut Block,
        buffers: &mut Buffers,
    ) -> Result<(), InputError> {
        let Buffers { scratch, first: draws, second: next, parameters: times } = buffers;
        let (clocks, size) = (self.step.arguments()[1], block.count * self.step.arguments()[2]);
        // A ragged block is copied in and out, which several steps should share.
        let fewest = if block.count.is_multiple_of(LANES) { 1 } else { 8 };
        let at_once = (DRAWS_AT_ONCE / size.max(1)).max(fewest);
        next.resize(block.x.len());
        for first in steps.clone().step_by(at_once) {
            let length = at_once.min(steps.end - first);
            block.draw(length * size, draws);
            times.clear();
            times.extend((first..first + clocks * length).map(|step| step as f64 * self.dt));
            let arguments = [&block.x[..], times, draws];
            self.step.iterate(&mut scratch.workspace, block.count, length, &arguments, next);
            std::mem::swap(&mut block.x, next);
        }
        Ok(())
    }
}
