//! Stochastic differential equations dX = drift dt + noise dB.

mod scheme;

use core_linalg::check::{self, InputError};
use core_linalg::trace::{self, Expr, Function};
use faer::Mat;

pub(crate) use scheme::Scheme;

use crate::{Error, Start};

/// What multiplies dB. A function takes the arguments that a [drift](Sde::new) can.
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
    /// Both functions take `[x, t, mean]`.
    drift: Function,
    noise: Function,
    /// Those that are not zero. Others, such as a position's beside a velocity, need no draws.
    entries: Vec<Entry>,
    /// The number of Brownian motions.
    motions: usize,
}

/// An output of the noise, with the state that it moves and the Brownian motion that it multiplies.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Entry {
    row: usize,
    motion: usize,
    output: usize,
}

/// Calls a function of `[x]`, `[x, t]` or `[x, t, mean]`.
fn call(name: &str, function: &Function, all: &[&[Expr]]) -> Result<Vec<Expr>, InputError> {
    let (taken, d) = (function.arguments(), all[0].len());
    let (name, entries) = (format!("the number of inputs of {name}"), taken.iter().sum::<usize>());
    let requirement = format!("{d}, for x; {d} + 1, for x and t; or {d} + 1 + {d}, with the mean");
    let fits = !taken.is_empty() && [d, 1, d].starts_with(taken);
    check::range(&name, entries as f64, fits, &requirement)?;
    Ok(function.call(&all[..taken.len()]))
}

impl Sde {
    /// An equation in Itô's sense. `drift` returns as many entries as x has. It takes `[x]`, `[x, t]`,
    /// or `[x, t, mean]`, where `mean` is that of all paths.
    pub fn new(drift: &Function, noise: &Noise) -> Result<Self, Error> {
        let d = drift.outputs();
        check::not_empty("drift", d)?;
        let drift =
            Function::try_trace(&[d, 1, d], |all| Ok::<_, Error>(call("drift", drift, all)?))?;
        let is_matrix = matches!(noise, Noise::Matrix(_) | Noise::TracedMatrix(_));
        let noise = Function::try_trace(&[d, 1, d], |arguments| {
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
                Noise::TracedDiagonal(f) | Noise::TracedMatrix(f) => call("noise", f, arguments)?,
            };
            Ok::<_, Error>(if entries.len() == 1 && !is_matrix {
                entries.repeat(d)
            } else {
                entries
            })
        })?;
        let columns = if is_matrix { noise.outputs().div_ceil(d) } else { 1 };
        check::length("noise", noise.outputs(), d * columns)?;
        let sizes = noise.constants().into_iter().enumerate().filter(|size| size.1 != Some(0.0));
        let entry = |(place, (output, _)): (usize, (usize, _))| {
            let motion = if is_matrix { output % columns } else { place };
            Entry { row: output / columns, motion, output }
        };
        let entries: Vec<Entry> = sizes.enumerate().map(entry).collect();
        let motions = if is_matrix { columns } else { entries.len() };
        Ok(Self { drift, noise, entries, motions })
    }

    /// The same in Stratonovich's sense, dX = drift dt + noise ∘ dB, which smooth noise tends to.
    pub fn stratonovich(drift: &Function, noise: &Noise) -> Result<Self, Error> {
        let sde = Self::new(drift, noise)?;
        let drift = Function::try_trace(sde.drift.arguments(), |all| {
            let (x, mut drift, noise) = (all[0], sde.drift.call(all), sde.noise.call(all));
            let mut columns = vec![Vec::new(); sde.motions];
            sde.entries.iter().for_each(|e| columns[e.motion].push((e.row, noise[e.output])));
            for column in columns {
                let (moved, sizes): (Vec<_>, Vec<_>) = column.iter().map(|e| (x[e.0], e.1)).unzip();
                let terms = match sizes[..] {
                    // b b′ as (b²)′ / 2 is finite where a square root is zero.
                    [size] => trace::gradient(0.5 * size.powi(2), &moved),
                    _ => trace::jvp(&sizes, &moved, &sizes),
                };
                column.iter().zip(terms).for_each(|(&(row, _), term)| drift[row] += 0.5 * term);
            }
            Ok::<_, Error>(drift)
        })?;
        Ok(Self { drift, ..sde })
    }

    fn dimension(&self) -> usize {
        self.drift.outputs()
    }

    /// Whether a coefficient depends on an argument.
    fn reads(&self, argument: usize) -> bool {
        [&self.drift, &self.noise].iter().any(|f| f.degree(argument) != Some(0))
    }

    /// A bad start is not to be taken for divergence.
    pub(crate) fn check_start(&self, start: &Start) -> Result<(), InputError> {
        start.check(self.dimension())?;
        let arguments = [&start.point(0)[..], &[0.0], &start.mean()];
        check::finite_slice("drift at x0", &self.drift.at(&arguments))?;
        check::finite_slice("noise at x0", &self.noise.at(&arguments))
    }
}
