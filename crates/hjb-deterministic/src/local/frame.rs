//! Where a problem's closed loop takes its paths, and how fast, by the regulator at its equilibrium.

use core_linalg::dense::{self, Lu, Svd, product};
use faer::{Accum, Mat, MatRef, c64};

use crate::batch::{self, rows};
use crate::local::modes::eigenvalues;
use crate::local::origin::Origin;
use crate::local::symmetry;
use crate::{Clock, Horizon, Linearization, Problem};

/// The states drawn to measure the region.
const PROBES: usize = 4096;

/// The most corners of the parameters' range at which the cost of rest is checked.
const CORNERS: usize = 32;

/// Real paths replace the linearisation's if they are this many times as wide along some state.
const WIDER: f64 = 1.3;

/// A mode's factor over one period of the clock is taken to be at least this, so that a deadbeat
/// mode has a finite rate.
const LEAST_FACTOR: f64 = 0.1;
/// A loop whose rates are this many times apart is quicker to follow by implicit steps.
const STIFF: f64 = 30.0;
/// A pole below this share of the fastest counts as zero.
const RESTING: f64 = 1e-6;
/// A decay below this share of the fastest rate counts as none.
const LEAST_RATE: f64 = 1e-9;
/// The value is flat along modes on which its curvature is below this share of the whole.
const FLAT: f64 = 1e-5;
/// Without a regulator, the slowest rate is taken to be this share of the fastest.
const SLOWEST_SHARE: f64 = 0.25;

/// The typical extent and rates of a problem's optimal paths.
#[derive(Clone)]
pub struct Frame<'a> {
    pub problem: &'a Problem,
    /// The problem's regulator or a stand-in, if there is either.
    pub linearization: Option<&'a Linearization>,
    /// The equilibrium, or else the middle of the region.
    pub origin: Origin,
    /// The second moments of the offsets that paths are expected to take.
    pub moments: Mat<f64>,
    /// The typical offset of each state along paths, which may lie far outside the region.
    pub spreads: Vec<f64>,
    /// The Jacobian of the closed loop at the equilibrium.
    pub jacobian: Mat<f64>,
    /// The slowest rate at which a discounted offset shrinks there.
    pub slowest: f64,
    /// The largest magnitude of a pole.
    pub fastest: f64,
    /// The time in which usual controls take the quickest state across its spread. Where a fast
    /// regulator saturates, paths take this long and not as long as its poles say.
    pub crossing: f64,
    /// The slowest rate at which an offset shrinks, if the equilibrium attracts at all.
    pub decay: Option<f64>,
    /// The projector on the directions in which the closed loop rests anywhere, at no cost. The
    /// rates above and all distances leave them out.
    pub neutral: Option<Mat<f64>>,
}

impl<'a> Frame<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let is_stationary = problem.horizon() == Horizon::Endless && !problem.is_time_dependent();
        let usual = is_stationary.then(|| problem.usual_linearization().ok()).flatten();
        Self::around(problem, usual.filter(|_| problem.parameters() == 0), usual)
    }

    /// Takes the extent and the rates from `secant`, if given, and otherwise from `linearization`.
    /// They differ where the exact regulator is too flat to describe the region, or where
    /// parameters move the equilibrium.
    pub fn around(
        problem: &'a Problem,
        linearization: Option<&'a Linearization>,
        secant: Option<&Linearization>,
    ) -> Self {
        let (states, region) = (problem.states(), problem.region());
        let regulator = secant.or(linearization);
        let state = regulator.map_or_else(|| region.center(), |local| local.state.clone());
        let origin = Origin { state, periods: problem.periods().to_vec() };
        let probes = region.sample(PROBES, 0);
        let mut offsets = probes.clone();
        origin.offsets(&probes, &mut offsets);
        let (offsets, mut moments) = (rows(&offsets, PROBES), Mat::zeros(states, states));
        let share = 1.0 / PROBES as f64;
        dense::multiply(moments.as_mut(), Accum::Replace, offsets.transpose(), offsets, share);
        let jacobian = Mat::zeros(states, states);
        let mut frame = Self {
            problem,
            linearization,
            origin,
            spreads: spreads(moments.as_ref()),
            moments,
            jacobian,
            slowest: 1.0,
            fastest: 1.0,
            crossing: 1.0,
            decay: None,
            neutral: None,
        };
        let is_read = regulator.and_then(|local| frame.read_linearization(local)).is_some();
        let speed = frame.speed();
        frame.crossing = speed.recip();
        if !is_read {
            (frame.fastest, frame.slowest) = (speed, SLOWEST_SHARE * speed);
        }
        frame
    }

    fn read_linearization(&mut self, local: &Linearization) -> Option<()> {
        let shift = 0.5 * self.problem.discount_rate();
        let jacobian = local.generator.clone();
        let mut poles = eigenvalues(jacobian.as_ref()).ok()?;
        if let Some(period) = self.problem.clock().period() {
            let rate =
                |factor: c64| c64::new(factor.norm().max(LEAST_FACTOR).ln(), factor.arg()) / period;
            poles.iter_mut().for_each(|pole| *pole = rate(*pole * period + 1.0));
        }
        poles.sort_by(|a, b| a.norm().total_cmp(&b.norm()));
        let resting =
            poles.partition_point(|pole| pole.norm() < RESTING * poles[poles.len() - 1].norm());
        if resting > 0 {
            self.neutral =
                self.neutral_modes(local, jacobian.as_ref(), resting, poles[resting].norm());
            poles.drain(..if self.neutral.is_some() { resting } else { 0 });
        }
        let decay = poles.iter().map(|pole| -pole.re).fold(f64::INFINITY, f64::min);
        self.fastest = poles.iter().map(|pole| pole.norm()).fold(shift, f64::max);
        self.slowest = (decay + shift).max(LEAST_RATE * self.fastest);
        self.decay = (decay > LEAST_RATE * self.fastest).then_some(decay);

        // Paths may spread along axes on which the region is flat, so propagate its moments through
        // the closed loop for one time constant.
        let (states, step) = (self.problem.states(), 0.25 / self.slowest);
        let implicit = Mat::from_fn(states, states, |i, j| {
            f64::from(i == j) * (1.0 + step * shift) - step * jacobian[(i, j)]
        });
        let implicit = Lu::new(implicit).ok()?;
        let mut later = self.moments.clone();
        self.moments *= 0.5;
        for _ in 0..4 {
            if let Some(noise) = self.problem.noise() {
                dense::multiply(later.as_mut(), Accum::Add, noise, noise.transpose(), 2.0 * step);
            }
            later = implicit.solve(implicit.solve(later.as_ref()).transpose());
            self.moments += &later * 0.125;
        }
        self.spreads = spreads(self.moments.as_ref());
        self.jacobian = jacobian;
        Some(())
    }

    /// The projector on the `count` modes at zero, if the value is flat along them. All other poles
    /// are at least `gap` from zero.
    fn neutral_modes(
        &self,
        local: &Linearization,
        jacobian: MatRef<f64>,
        count: usize,
        gap: f64,
    ) -> Option<Mat<f64>> {
        let (states, spreads) = (self.problem.states(), &self.spreads);
        // Inverse iteration damps every mode but those at zero.
        let shifted =
            |i, j| f64::from(i == j) - jacobian[(i, j)] * spreads[j] / spreads[i] * (30.0 / gap);
        let shifted = Lu::new(Mat::from_fn(states, states, shifted)).ok()?;
        let later =
            (0..8).fold(Mat::identity(states, states), |modes, _| shifted.solve(modes.as_ref()));
        let svd = Svd::new(later.as_ref()).ok()?;
        let modes = svd.u.subcols(0, count);
        let curvature =
            Mat::from_fn(states, states, |i, j| local.curvature[(i, j)] * spreads[i] * spreads[j]);
        let is_flat = product(curvature.as_ref(), modes).norm_l2() < FLAT * curvature.norm_l2();
        is_flat.then(|| symmetry::projector(modes, spreads))
    }

    /// The frame that also spans `states`, a batch of points of real paths, if they go much
    /// further than the linearisation says.
    pub fn widened(&self, states: &[f64]) -> Option<Self> {
        let (mut frame, count) = (self.clone(), states.len() / self.problem.states());
        let offsets = self.offsets(states);
        let (offsets, share) = (rows(&offsets, count), 0.5 / count as f64);
        frame.moments *= 0.5;
        dense::multiply(frame.moments.as_mut(), Accum::Add, offsets.transpose(), offsets, share);
        frame.spreads = spreads(frame.moments.as_ref());
        frame
            .spreads
            .iter()
            .zip(&self.spreads)
            .any(|(new, old)| *new > WIDER * old)
            .then_some(frame)
    }

    /// How fast the states cross the region. Without a linearisation, it is the only measure of time.
    fn speed(&self) -> f64 {
        let speeds = self
            .problem
            .scales()
            .speeds
            .iter()
            .zip(&self.spreads)
            .map(|(speed, spread)| speed / spread);
        let pace = if let Horizon::Fixed(end) = self.problem.horizon() { 4.0 / end } else { 0.0 };
        let speed = speeds.fold(self.problem.discount_rate().max(pace), f64::max);
        if speed.is_normal() { speed } else { 1.0 }
    }

    /// The time in which a converging path makes clear progress.
    pub fn unit_of_time(&self) -> f64 {
        self.crossing.max(self.slowest.recip())
    }

    /// Whether implicit steps pay.
    pub fn is_stiff(&self) -> bool {
        self.fastest > STIFF * self.slowest
    }

    /// The running cost at the equilibrium. Paths add up what they pay beyond it.
    pub fn resting_rate(&self) -> f64 {
        self.linearization.map_or(0.0, |local| local.cost_rate)
    }

    /// The cost of resting at the equilibrium for ever.
    pub fn resting_cost(&self) -> f64 {
        self.resting_rate() * lifetime(self.problem)
    }

    /// Whether the cost of rest is nonzero for some parameters of an endless, undiscounted problem.
    /// Paths must then count only what they pay beyond it. A limit may put the target out of reach
    /// for only a few parameters, and does so first at a corner of their range.
    pub fn rest_varies(&self) -> bool {
        let (problem, count) = (self.problem, 4);
        let is_endless = problem.horizon() == Horizon::Endless && problem.discount_rate() == 0.0;
        let Some(range) = problem.parameter_region().filter(|_| is_endless) else { return false };
        let (all, usual) = (range.sample(count, 0), problem.scales().cost);
        let inside = (0..count).map(|s| Vec::from_iter(batch::sample(&all, count, s)));
        inside.chain(range.corners(CORNERS)).any(|p| self.resting_rate_at(&p).abs() > 1e-12 * usual)
    }

    /// The running cost at the equilibrium for these parameters, or zero if there is none.
    pub fn resting_rate_at(&self, parameters: &[f64]) -> f64 {
        let fixed = self.problem.at_parameters(parameters).ok();
        fixed.and_then(|fixed| Some(fixed.equilibrium()?.1)).unwrap_or(0.0)
    }

    /// Each state's distance from the origin: its largest offset, in units of the spreads.
    pub fn distances(&self, x: &[f64]) -> Vec<f64> {
        self.norms(&self.offsets(x))
    }

    /// The same between two states.
    pub fn separation(&self, a: &[f64], b: &[f64]) -> f64 {
        let (origin, mut offset) = (Origin { state: b.into(), ..self.origin.clone() }, a.to_vec());
        origin.offsets(a, &mut offset);
        self.lengths(offset)[0]
    }

    /// The norms of a batch of vectors, without their neutral parts.
    pub fn lengths(&self, mut vectors: Vec<f64>) -> Vec<f64> {
        if let Some(neutral) = &self.neutral {
            symmetry::remove(neutral.as_ref(), &mut vectors);
        }
        self.norms(&vectors)
    }

    fn offsets(&self, x: &[f64]) -> Vec<f64> {
        let mut offsets = vec![0.0; x.len()];
        self.origin.offsets(x, &mut offsets);
        if let Some(neutral) = &self.neutral {
            symmetry::remove(neutral.as_ref(), &mut offsets);
        }
        offsets
    }

    /// The largest entry of each vector of a batch, in units of the spreads. NaN counts as infinite.
    pub fn norms(&self, vectors: &[f64]) -> Vec<f64> {
        let count = vectors.len() / self.problem.states();
        let mut norms = vec![0.0; count];
        core_linalg::simd::dispatch!(|_simd| {
            for (line, spread) in vectors.chunks_exact(count).zip(&self.spreads) {
                let inverse = spread.recip();
                for (norm, entry) in norms.iter_mut().zip(line) {
                    let size = if entry.is_nan() { f64::INFINITY } else { entry.abs() * inverse };
                    *norm = if size > *norm { size } else { *norm };
                }
            }
        });
        norms
    }

    /// The first- and second-order terms of the value at each state, by the linearisation.
    pub fn expansion(&self, x: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let count = x.len() / self.problem.states();
        let Some(local) = self.linearization else { return (vec![0.0; count], vec![0.0; count]) };
        let mut offsets = vec![0.0; x.len()];
        self.origin.offsets(x, &mut offsets);
        let costates = batch::repeat(&local.costate, count);
        (batch::dots(&costates, &offsets, count), half_squares(local, &offsets))
    }
}

/// The discounted total of a running cost of one over an endless horizon. Zero without a discount.
pub fn lifetime(problem: &Problem) -> f64 {
    let rate = problem.discount_rate();
    let rate = if problem.clock() == Clock::Discrete { -(-rate).exp_m1() } else { rate };
    if rate > 0.0 { rate.recip() } else { 0.0 }
}

/// The second-order term of the value, for a batch of offsets.
pub fn half_squares(local: &Linearization, offsets: &[f64]) -> Vec<f64> {
    let (count, mut pull) = (offsets.len() / local.state.len(), vec![0.0; offsets.len()]);
    let out = batch::rows_mut(&mut pull, count);
    dense::multiply(out, Accum::Replace, rows(offsets, count), local.curvature.as_ref(), 0.5);
    batch::dots(&pull, offsets, count)
}

/// `½ tr(σᵀPσ)`: the rate at which noise adds to that term.
pub fn noise_rate(local: &Linearization, noise: MatRef<f64>) -> f64 {
    let sources: Vec<f64> = noise.row_iter().flat_map(|row| row.iter().copied()).collect();
    half_squares(local, &sources).iter().sum()
}

fn spreads(moments: MatRef<f64>) -> Vec<f64> {
    let or_one = |spread: f64| if spread.is_normal() { spread } else { 1.0 };
    moments.diagonal().column_vector().iter().map(|square| or_one(square.sqrt())).collect()
}
