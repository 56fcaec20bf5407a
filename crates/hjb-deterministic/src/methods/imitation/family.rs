//! One setpoint as a traced function of the parameters.
//!
//! It is smooth only while the same limits are active, and Newton's method can cycle between the
//! bounds if it starts with the wrong ones. So each set of active limits has a polynomial of its
//! own, and the one that best meets the conditions of optimality is the start.

use core_linalg::dense::{self, Cholesky};
use core_linalg::random::Stream;
use core_linalg::trace::{self, Expr, Function};
use faer::Mat;

use super::plant::{Plant, parameters};
use super::steady::{EXACT, Regulated, Steady};
use crate::Error;

/// The setpoint is found at `SAMPLES` random parameters, and at up to `CORNERS` corners of their
/// range, where limits are likeliest to be active.
const SAMPLES: usize = 320;
const CORNERS: usize = 32;

/// A piece with fewer samples than this is sampled that many more times, near those that it has.
const FEW_SAMPLES: usize = 48;

/// The most pieces, and the most terms and the highest degree of each one's polynomial.
const MOST_PIECES: usize = 8;
const MOST_TERMS: usize = 126;
const MOST_DEGREE: usize = 8;

/// The most steps of Newton's method that a law takes from the polynomials.
const MOST_NEWTON_STEPS: usize = 4;

/// The shares of the random samples at which the setpoint must be found, and then be given exactly.
const FOUND: f64 = 0.9;
const GIVEN: f64 = 0.98;

/// Stands for a residual that is not finite, in single precision too.
const HUGE: f64 = 1e30;

/// A setpoint. Its functions take the parameters.
pub struct Family {
    /// The `[state, control, costate]` by the polynomials alone, and refined by Newton's method.
    pub quick: Function,
    pub exact: Function,
    /// The value's second derivative by columns, if there is a regulator. It is constant on each
    /// piece.
    pub curvature: Option<Function>,
    /// The regulators of the pieces that hold other controls on their bounds than the centre's.
    pub unusual: Vec<Regulated>,
    /// Parameters from the pieces that few random ones fall in.
    pub rare: Vec<Vec<f64>>,
}

/// Parameters, and the setpoint's unknowns there.
#[derive(Clone)]
struct Sample {
    p: Vec<f64>,
    z: Vec<f64>,
}

impl Family {
    /// The setpoint that is `z` at the parameters `center`, unless it cannot be given exactly.
    pub fn new(
        plant: &Plant,
        steady: &Steady,
        z: &[f64],
        center: &[f64],
    ) -> Result<Option<Self>, Error> {
        let q = center.len();
        let solve = |p: Vec<f64>| Some(Sample { z: steady.follow(z.to_vec(), center, &p)?, p });
        let count = if q == 0 { 1 } else { SAMPLES };
        let random: Vec<Sample> =
            parameters(plant.problem, count, 0).into_iter().filter_map(solve).collect();
        if (random.len() as f64) < FOUND * count as f64 {
            return Ok(None);
        }
        let corners = plant.problem.parameter_region().map(|range| range.corners(CORNERS));
        let mut pieces = vec![vec![Sample { p: center.into(), z: z.into() }]];
        for sample in random.iter().cloned().chain(corners.into_iter().flatten().filter_map(solve))
        {
            file(&mut pieces, steady, sample);
        }
        let (mut stream, mut rare) = (Stream::new(0, 0), Vec::new());
        for k in 1..pieces.len().min(MOST_PIECES) {
            if pieces[k].len() >= FEW_SAMPLES {
                continue;
            }
            for _ in 0..FEW_SAMPLES {
                let [own, other] = [&pieces[k], &random].map(|all| &all[stream.below(all.len())].p);
                // The size of the piece is unknown, so short moves are favoured.
                let share = stream.uniform().powi(4);
                let between = own.iter().zip(other).map(|(a, b)| a + share * (b - a)).collect();
                solve(between).into_iter().for_each(|sample| file(&mut pieces, steady, sample));
            }
            rare.extend(pieces[k].iter().map(|sample| sample.p.clone()));
        }
        stream.shuffle(&mut rare);
        pieces[1..].sort_by_key(|piece| std::cmp::Reverse(piece.len()));

        let usual = steady.regulated(z, center)?;
        let (mut fitted, mut unusual) = (Vec::new(), Vec::new());
        let held = |z: &[f64]| steady.active(z)[..2 * plant.problem.controls()].to_vec();
        for piece in pieces.iter().take(MOST_PIECES) {
            let first = &piece[0];
            let own = if held(&first.z) == held(z) {
                None
            } else {
                steady.regulated(&first.z, &first.p)?
            };
            let columns = own.iter().chain(&usual).take(1).flat_map(|at| at.curvature.col_iter());
            let entries: Vec<Expr> =
                columns.flat_map(|column| column.iter()).map(|&entry| entry.into()).collect();
            fitted.push((polynomial(plant, steady, piece)?, entries));
            unusual.extend(own);
        }
        let best_piece = |p: &[Expr]| {
            let each = fitted.iter().map(|(fit, entries)| [&fit.call(&[p]), &entries[..]].concat());
            best(steady, p, each)
        };
        let quick = Function::trace([q], |[p]| best_piece(p).into_iter().take(z.len()))?;
        let exact = refined(steady, &quick, &pieces.concat())?;
        if misses(steady, &exact, &random) as f64 > (1.0 - GIVEN) * random.len() as f64 {
            return Ok(None);
        }
        let in_units = |z: &Function| Function::trace([q], |[p]| steady.point(&z.call(&[p])));
        let curvature = usual.map(|_| Function::trace([q], |[p]| best_piece(p).split_off(z.len())));
        Ok(Some(Self {
            quick: in_units(&quick)?,
            exact: in_units(&exact)?,
            curvature: curvature.transpose()?,
            unusual,
            rare,
        }))
    }
}

/// Adds a sample to the piece that has the same active limits, or to a new one.
fn file(pieces: &mut Vec<Vec<Sample>>, steady: &Steady, sample: Sample) {
    let active = steady.active(&sample.z);
    match pieces.iter_mut().find(|piece| steady.active(&piece[0].z) == active) {
        Some(piece) => piece.push(sample),
        None => pieces.push(vec![sample]),
    }
}

/// The number of samples at which `unknowns` does not give a setpoint.
fn misses(steady: &Steady, unknowns: &Function, samples: &[Sample]) -> usize {
    let residuals = samples.iter().map(|Sample { p, .. }| steady.residual(&unknowns.at(&[p]), p));
    residuals.filter(|residual| !(..100.0 * EXACT).contains(residual)).count()
}

/// The choice with the least residual. Each begins with the unknowns.
fn best(steady: &Steady, p: &[Expr], choices: impl Iterator<Item = Vec<Expr>>) -> Vec<Expr> {
    let scored = choices.map(|choice| {
        let square = steady.squared_residual(&choice, p);
        (square.lt(HUGE).select(square, HUGE), choice)
    });
    least(scored).unwrap_or_default()
}

/// The first of the choices with the least score.
pub fn least(choices: impl Iterator<Item = (Expr, Vec<Expr>)>) -> Option<Vec<Expr>> {
    let lesser = |(least, chosen): (Expr, Vec<Expr>), (score, choice): (Expr, Vec<Expr>)| {
        let is_less = score.lt(least);
        let entries = choice.into_iter().zip(chosen).map(|(new, old)| is_less.select(new, old));
        (is_less.select(score, least), entries.collect())
    };
    choices.reduce(lesser).map(|(_, chosen)| chosen)
}

/// The fewest steps of Newton's method from `start` that miss the fewest samples. The result is the
/// best of the iterates, so a miss is no worse than the start.
fn refined(steady: &Steady, start: &Function, samples: &[Sample]) -> Result<Function, Error> {
    let (mut fewest, mut chosen) = (misses(steady, start, samples), start.clone());
    if fewest == 0 {
        return Ok(chosen);
    }
    let newton = steady.newton()?;
    for steps in 1..=MOST_NEWTON_STEPS {
        let function = Function::trace([start.arguments()[0]], |[p]| {
            let iterates =
                std::iter::successors(Some(start.call(&[p])), |z| Some(newton.call(&[z, p])));
            best(steady, p, iterates.take(1 + steps))
        })?;
        match misses(steady, &function, samples) {
            0 => return Ok(function),
            count if count < fewest => (fewest, chosen) = (count, function),
            _ => {}
        }
    }
    Ok(chosen)
}

/// The products of up to `degree` of `variables`.
fn monomials(variables: &[Expr], degree: usize) -> Vec<Expr> {
    let Some((&first, others)) = variables.split_first().filter(|_| degree > 0) else {
        return vec![1.0.into()];
    };
    let with_first = monomials(variables, degree - 1).into_iter().map(|product| product * first);
    monomials(others, degree).into_iter().chain(with_first).collect()
}

/// The simplest polynomial that gives the samples exactly or, failing that, the largest that has
/// two samples for each term.
fn polynomial(plant: &Plant, steady: &Steady, samples: &[Sample]) -> Result<Function, Error> {
    let (q, size) = (samples[0].p.len(), samples[0].z.len());
    let mut fit = Function::trace([q], |_| samples[0].z.iter().map(|&z| z.into()))?;
    for degree in 1..=MOST_DEGREE {
        let basis = Function::trace([q], |[p]| monomials(&plant.scaled_parameters(p), degree))?;
        if misses(steady, &fit, samples) == 0 || basis.outputs() > MOST_TERMS.min(samples.len() / 2)
        {
            break;
        }
        let terms: Vec<_> = samples.iter().map(|sample| basis.at(&[&sample.p])).collect();
        let design = Mat::from_fn(basis.outputs(), samples.len(), |k, s| terms[s][k]);
        let targets = Mat::from_fn(samples.len(), size, |s, i| samples[s].z[i]);
        let mut normal = dense::product(design.as_ref(), design.transpose());
        (0..normal.nrows()).for_each(|k| normal[(k, k)] += 1e-12);
        let Ok(normal) = Cholesky::new(normal) else { break };
        let weights = normal.solve(dense::product(design.as_ref(), targets.as_ref()).as_ref());
        fit = Function::trace([q], |[p]| {
            let terms = basis.call(&[p]);
            (0..size).map(|i| trace::dot(weights.col_as_slice(i), &terms)).collect::<Vec<_>>()
        })?;
    }
    Ok(fit)
}
