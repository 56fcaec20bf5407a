//! One step of an SDE, traced, and the Markov chain that repeats it.

use std::ops::Range;

use core_linalg::check::InputError;
use core_linalg::dynamics::Tableau;
use core_linalg::trace::{Expr, Function, LANES};

use super::{Entry, Sde};
use crate::population::{Block, Buffers, Chain, FEW_PATHS};
use crate::{Error, Start};

/// A block takes about this many draws at once: a short fill costs more a draw, and a long one
/// leaves the first-level cache.
const DRAWS_AT_ONCE: usize = 1024;

/// Platen's step has a term for each entry of the noise and each motion that changes it. With more than
/// so many for an entry they are left out: the further steps that this may need cost less.
const MOST_CROSS_TERMS: usize = 8;

/// How a step is taken.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scheme {
    /// Euler–Maruyama's, of weak order one.
    Euler,
    /// Of weak order two: Heun's rule for the drift, and the simplified Taylor terms of the noise by
    /// central differences, after Kloeden and Platen, *Numerical Solution of Stochastic Differential
    /// Equations*. Derivatives would be infinite where a square root's argument is zero.
    Platen,
}

impl Scheme {
    pub fn tableau(self) -> &'static Tableau {
        match self {
            Self::Euler => &Tableau::EULER,
            Self::Platen => &Tableau::HEUN,
        }
    }
}

impl Sde {
    /// Whether the coefficients are as smooth as a scheme's order supposes.
    pub(crate) fn is_smooth(&self) -> bool {
        self.drift.is_smooth(0) && self.noise.is_smooth(0)
    }

    /// The chain of `steps` equal steps. Each adds up the draws of so many `parts`, and so follows the
    /// same Brownian motion as a chain of that many times the steps.
    pub(crate) fn chain(
        &self,
        scheme: Scheme,
        horizon: f64,
        steps: usize,
        parts: usize,
    ) -> Result<Stepped, Error> {
        let (d, dt) = (self.dimension(), horizon / steps as f64);
        let dependent = if scheme == Scheme::Platen { self.dependent() } else { Vec::new() };
        let mixes = dependent.iter().enumerate().any(|(r, all)| all.iter().any(|e| e.motion != r));
        let draws = self.motions * if mixes { 2 } else { 1 };
        let sizes = [d, self.reads(1).into(), parts * draws, if self.reads(2) { 2 * d } else { 0 }];
        let step = Function::trace(sizes, |[x, t, z, means]| {
            let joined =
                |k| z[k..].iter().step_by(draws).sum::<Expr>() * (dt / parts as f64).sqrt();
            let (increments, t): (Vec<Expr>, _) =
                ((0..draws).map(joined).collect(), t.iter().sum());
            let means: [&[Expr]; 2] =
                if means.is_empty() { [x, x] } else { means.split_at(d).into() };
            match scheme {
                Scheme::Euler => self.euler(x, t, means[0], dt, &increments),
                Scheme::Platen => self.platen(x, t, means, dt, &increments, &dependent),
            }
        })?;
        Ok(Stepped { step, dt, steps })
    }

    /// Into how many parts a step must be cut to reveal its error.
    pub(crate) fn parts_to_compare(
        &self,
        scheme: Scheme,
        start: &Start,
        horizon: f64,
        steps: usize,
    ) -> Result<usize, Error> {
        let rates =
            |t, x: &[Expr]| [&self.drift, &self.noise].map(|f| f.call(&[x, &[t], x])).concat();
        scheme.tableau().parts_to_compare(rates, &start.point(0), horizon, steps)
    }

    fn euler(&self, x: &[Expr], t: Expr, mean: &[Expr], dt: f64, db: &[Expr]) -> Vec<Expr> {
        let [drift, noise] = [&self.drift, &self.noise].map(|f| f.call(&[x, &[t], mean]));
        self.with_noise(advanced(x, dt, &drift), &noise, db)
    }

    /// `db` holds the Brownian increments and then, if one motion changes another's noise, as many
    /// more, whose products stand for the Lévy areas.
    fn platen(
        &self,
        x: &[Expr],
        t: Expr,
        [mean, next_mean]: [&[Expr]; 2],
        dt: f64,
        db: &[Expr],
        dependent: &[Vec<Entry>],
    ) -> Vec<Expr> {
        let now = |f: &Function, x: &[Expr]| f.call(&[x, &[t], mean]);
        let later = |f: &Function, x: &[Expr]| f.call(&[x, &[t + dt], next_mean]);
        let average = |a: &[Expr], b: Vec<Expr>| -> Vec<Expr> {
            a.iter().zip(b).map(|(a, b)| 0.5 * (a + b)).collect()
        };
        let (drift, noise) = (now(&self.drift, x), now(&self.noise, x));
        let drifted = advanced(x, dt, &drift);
        let guess = self.with_noise(drifted.clone(), &noise, db);
        let mut next = self.with_noise(
            advanced(x, dt, &average(&drift, later(&self.drift, &guess))),
            &average(&noise, later(&self.noise, &drifted)),
            db,
        );
        let (root, spare) = (dt.sqrt(), &db[self.motions..]);
        for (r, entries) in dependent.iter().enumerate().filter(|all| !all.1.is_empty()) {
            let [up, down] = [root, -root].map(|size| {
                let push = |k| Expr::from(if k == r { size } else { 0.0 });
                let pushes: Vec<Expr> = (0..self.motions).map(push).collect();
                now(&self.noise, &self.with_noise(x.to_vec(), &noise, &pushes))
            });
            for &Entry { row, motion: j, output } in entries {
                let area = match r.cmp(&j) {
                    std::cmp::Ordering::Equal => Expr::from(-dt),
                    order => f64::from(order as i8) * spare[r] * spare[j],
                };
                let (up, down) = (up[output], down[output]);
                next[row] += 0.25 * (up + down - 2.0 * noise[output]) * db[j]
                    + 0.25 / root * (up - down) * (db[r] * db[j] + area);
            }
        }
        next
    }

    /// `x`, moved by the noise over these Brownian increments.
    fn with_noise(&self, mut x: Vec<Expr>, noise: &[Expr], db: &[Expr]) -> Vec<Expr> {
        self.entries
            .iter()
            .for_each(|entry| x[entry.row] += noise[entry.output] * db[entry.motion]);
        x
    }

    /// For each Brownian motion, the entries of the noise that depend on a state which it moves.
    fn dependent(&self) -> Vec<Vec<Entry>> {
        let mut dependent = vec![Vec::new(); self.motions];
        if self.noise.degree(0) == Some(0) {
            return dependent;
        }
        let (reads, mut movers) = (self.noise.dependencies(0), vec![Vec::new(); self.dimension()]);
        self.entries.iter().for_each(|entry| movers[entry.row].push(entry.motion));
        let terms = |entry: &Entry| {
            reads[entry.output]
                .iter()
                .map(|&row| movers[row].len())
                .sum::<usize>()
                .min(self.motions)
        };
        if self.entries.iter().map(terms).sum::<usize>() > MOST_CROSS_TERMS * self.entries.len() {
            return dependent;
        }
        for entry in &self.entries {
            for &motion in reads[entry.output].iter().flat_map(|&row| &movers[row]) {
                if dependent[motion].last() != Some(entry) {
                    dependent[motion].push(*entry);
                }
            }
        }
        dependent
    }
}

fn advanced(x: &[Expr], dt: f64, drift: &[Expr]) -> Vec<Expr> {
    x.iter().zip(drift).map(|(x, drift)| x + dt * drift).collect()
}

/// A scheme, as one program from `[x, t, draws, means]` to the next x. The means are those of all
/// paths, now and a step later. They are empty if the coefficients ignore them, and so is t.
pub(crate) struct Stepped {
    step: Function,
    dt: f64,
    steps: usize,
}

impl Chain for Stepped {
    fn cost(&self) -> f64 {
        0.04 * self.step.operations() as f64 + 0.6 * self.step.arguments()[2] as f64
    }

    fn prefers_alone(&self, paths: usize) -> bool {
        paths <= FEW_PATHS && paths * self.step.point_cost() <= FEW_PATHS * self.step.operations()
    }

    fn interacts(&self) -> bool {
        self.step.arguments()[3] > 0
    }

    fn advance(
        &self,
        steps: Range<usize>,
        mean: &[f64],
        block: &mut Block,
        buffers: &mut Buffers,
    ) -> Result<(), InputError> {
        let Buffers { scratch, first: draws, second: next, parameters: times } = buffers;
        let (clocks, size) = (self.step.arguments()[1], block.count * self.step.arguments()[2]);
        let means = if self.interacts() { block.extrapolate(mean) } else { Vec::new() };
        if block.count == 1 && steps.start == 0 {
            self.step.expect_points(self.steps);
        }
        // A ragged block is copied in and out, which several steps should share.
        let fewest = if block.count.is_multiple_of(LANES) { 1 } else { 8 };
        let at_once = (DRAWS_AT_ONCE / size.max(1)).max(fewest);
        next.resize(block.x.len());
        for first in steps.clone().step_by(at_once) {
            let length = at_once.min(steps.end - first);
            block.draw(length * size, draws);
            times.clear();
            times.extend((first..first + clocks * length).map(|step| step as f64 * self.dt));
            let arguments = [&block.x[..], times, draws, &means];
            self.step.iterate(&mut scratch.workspace, block.count, length, &arguments, next);
            std::mem::swap(&mut block.x, next);
        }
        Ok(())
    }
}

/// The error of one step in the second moment of dX = A X dt + B X dV + C X dW, where B and C do not
/// commute. Gauss–Hermite's rule of three points is exact for the step's square.
#[cfg(test)]
fn local_error(scheme: Scheme, dt: f64) -> f64 {
    use faer::{Mat, mat};

    let [a, b, c]: [Mat<f64>; 3] = [
        mat![[0.2, -1.0], [0.7, 0.4]],
        mat![[0.5, 0.9], [0.0, -0.3]],
        mat![[0.1, 0.0], [-0.8, 0.6]],
    ];
    let times = |m: &Mat<f64>, x: &[Expr], i: usize| m[(i, 0)] * x[0] + m[(i, 1)] * x[1];
    let drift = Function::trace([2], |[x]| [0, 1].map(|i| times(&a, x, i))).unwrap();
    let columns = [(&b, 0), (&c, 0), (&b, 1), (&c, 1)];
    let noise = Function::trace([2], |[x]| columns.map(|(m, i)| times(m, x, i))).unwrap();
    let sde = Sde::new(&drift, &super::Noise::TracedMatrix(noise)).unwrap();
    let step = sde.chain(scheme, dt, 1, 1).unwrap().step;

    let (draws, mut error) = (step.arguments()[2] as u32, Mat::<f64>::zeros(2, 2));
    for index in 0..3usize.pow(draws) {
        let node = |k| 3f64.sqrt() * ((index / 3usize.pow(k) % 3) as f64 - 1.0);
        let z: Vec<f64> = (0..draws).map(node).collect();
        let weight: f64 = z.iter().map(|&z| if z == 0.0 { 4.0 / 6.0 } else { 1.0 / 6.0 }).product();
        let x = step.at(&[&[1.0, 2.0], &[], &z, &[]]);
        error += Mat::from_fn(2, 2, |i, j| weight * x[i] * x[j]);
    }
    let mut term = mat![[1.0, 2.0], [2.0, 4.0]];
    for k in 1..12 {
        error -= &term;
        let noise = &b * &term * b.transpose() + &c * &term * c.transpose();
        term = (&a * &term + &term * a.transpose() + noise) * (dt / f64::from(k));
    }
    error.norm_l2()
}

#[test]
fn each_scheme_has_its_weak_order() {
    for scheme in [Scheme::Euler, Scheme::Platen] {
        let order = (local_error(scheme, 0.02) / local_error(scheme, 0.01)).log2() - 1.0;
        assert!((order - scheme.tableau().order as f64).abs() < 0.05, "{order}");
    }
}
