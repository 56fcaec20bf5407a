//! Adaptive steps for a batch of closed-loop paths and their discounted costs.

use core_linalg::simd;
use faer::Accum;

use super::closed_loop::ClosedLoop;
use super::stiffness::Resolvents;
use crate::batch::{self, add_scaled};
use crate::local::frame::Frame;

/// An embedded pair whose last row is the step itself, so that its slope starts the next step.
struct Tableau {
    /// How each stage after the first combines the earlier ones.
    rows: &'static [&'static [f64]],
    /// Rosenbrock's `γᵢⱼ`, for the same stages.
    couplings: &'static [&'static [f64]],
    /// The weights of the step less those of its companion of lower order.
    error: &'static [f64],
}

/// Bogacki and Shampine's pair.
const EXPLICIT: Tableau = Tableau {
    rows: &[&[0.5], &[0.0, 0.75], &[2.0 / 9.0, 1.0 / 3.0, 4.0 / 9.0]],
    couplings: &[],
    error: &[-5.0 / 72.0, 1.0 / 12.0, 1.0 / 9.0, -1.0 / 8.0],
};

/// Dormand and Prince's pair of order five.
const PRECISE: Tableau = Tableau {
    rows: &[
        &[0.2],
        &[3.0 / 40.0, 9.0 / 40.0],
        &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0],
        &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0],
        &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0],
        &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0],
    ],
    couplings: &[],
    error: &[
        71.0 / 57600.0,
        0.0,
        -71.0 / 16695.0,
        71.0 / 1920.0,
        -17253.0 / 339200.0,
        22.0 / 525.0,
        -1.0 / 40.0,
    ],
};

const GAMMA: f64 = 0.435866521508459;

/// Rang and Angermann's ROS34PW2, an L-stable W-method.
const IMPLICIT: Tableau = Tableau {
    rows: &[
        &[0.871733043016918],
        &[0.844570600153694, -0.112990642364842],
        &[0.0, 0.0, 1.0],
        &[0.242123807060953, -1.223250583904515, 1.545260255335103, GAMMA],
    ],
    couplings: &[
        &[-0.871733043016918],
        &[-0.903380570130441, 0.054180672388095],
        &[0.242123807060953, -1.223250583904515, 0.545260255335102],
    ],
    error: &[-0.135985224392741, -1.127208291692091, 1.045260255335102, 0.217933260754230],
};

/// A path whose steps stay below this share of the fastest time constant for so many tries, while
/// its control jumps, is sliding along a switch. It then takes such steps whatever their error.
const CHATTER_STEP: f64 = 5e-4;
const CHATTER_TRIES: usize = 40;

/// Paths in step with one another, each on its own clock.
pub struct Paths {
    pub state: Vec<f64>,
    pub time: Vec<f64>,
    /// The discounted cost so far, beyond that of resting at the equilibrium.
    pub cost: Vec<f64>,
    /// A path that is not live stands still.
    pub live: Vec<bool>,
    /// The dynamics and then the discounted running cost, at the present state.
    pub slope: Vec<f64>,
    /// The length of step to try next.
    pub proposal: Vec<f64>,
    /// The tries since the last step that was too long for chatter.
    short_tries: Vec<usize>,
}

impl Paths {
    /// The paths at `lanes`.
    pub fn select(&self, lanes: &[usize]) -> Self {
        let gather = |batch: &[f64]| batch::gather(batch, self.live.len(), lanes);
        Self {
            state: gather(&self.state),
            time: gather(&self.time),
            cost: gather(&self.cost),
            live: lanes.iter().map(|&lane| self.live[lane]).collect(),
            slope: gather(&self.slope),
            proposal: gather(&self.proposal),
            short_tries: lanes.iter().map(|&lane| self.short_tries[lane]).collect(),
        }
    }

    /// Whether a live path has yet to reach `time`.
    pub fn before(&self, time: f64) -> bool {
        self.live.iter().zip(&self.time).any(|(&live, &now)| live && now < time)
    }
}

/// The method and its settings.
pub struct Stepper<'a> {
    frame: &'a Frame<'a>,
    tableau: &'static Tableau,
    resolvents: Option<Resolvents>,
    tolerance: f64,
}

impl<'a> Stepper<'a> {
    pub fn new(frame: &'a Frame<'a>, tolerance: f64) -> Self {
        let resolvents = Resolvents::new(frame, GAMMA);
        let tableau = if resolvents.is_some() { &IMPLICIT } else { &EXPLICIT };
        Self { frame, tableau, resolvents, tolerance }
    }

    /// An explicit method that is cheaper at a tight tolerance, unless the problem is very stiff.
    pub fn precise(frame: &'a Frame<'a>, tolerance: f64) -> Self {
        Self { frame, tableau: &PRECISE, resolvents: None, tolerance }
    }

    pub fn start(&self, system: &mut ClosedLoop, state: Vec<f64>) -> Paths {
        let count = state.len() / self.frame.scales.len();
        let mut paths = Paths {
            state,
            time: vec![0.0; count],
            cost: vec![0.0; count],
            live: vec![true; count],
            slope: Vec::new(),
            proposal: vec![0.1 / self.frame.fastest; count],
            short_tries: vec![0; count],
        };
        self.refresh(system, &mut paths);
        paths
    }

    /// Recomputes the slopes, after the states have been moved.
    pub fn refresh(&self, system: &mut ClosedLoop, paths: &mut Paths) {
        paths.slope = self.slope(system, &paths.state, paths.time.clone());
    }

    /// Whether a path's steps have shrunk to nothing, as they do where it or its law blows up.
    pub fn has_stalled(&self, paths: &Paths, lane: usize) -> bool {
        paths.proposal[lane] < 1e-9 * (paths.time[lane] + 1e-3 / self.frame.fastest)
    }

    fn slope(&self, system: &mut ClosedLoop, state: &[f64], mut time: Vec<f64>) -> Vec<f64> {
        let mut slope = vec![0.0; state.len() + time.len()];
        system.evaluate(state, &mut slope);
        time.iter_mut().for_each(|t| *t *= -self.frame.problem.discount_rate());
        simd::exp(&mut time);
        let resting = self.frame.resting_rate();
        slope[state.len()..].iter_mut().zip(time).for_each(|(f, keep)| *f = keep * (*f - resting));
        slope
    }

    fn lengths(&self, paths: &Paths, until: f64) -> Vec<f64> {
        let lanes = 0..paths.live.len();
        let moves = |lane: usize| paths.live[lane] && paths.time[lane] < until;
        let longest = match &self.resolvents {
            // The paths share one matrix, and so one length.
            Some(resolvents) => {
                let proposals = lanes.clone().filter(|&i| moves(i)).map(|i| paths.proposal[i]);
                resolvents.round_down(proposals.fold(1.0 / self.frame.slowest, f64::min))
            }
            // A longer step can leave the path right and its adjoint wrong.
            None => 1.5 / self.frame.fastest,
        };
        let length = |i: usize| paths.proposal[i].min(longest).min(until - paths.time[i]);
        lanes.map(|lane| if moves(lane) { length(lane) } else { 0.0 }).collect()
    }

    /// Whether a lane's control changes by much of its usual size between the stages of a step.
    fn jumps(&self, controls: &[Vec<f64>], lane: usize) -> bool {
        let scales = &self.frame.problem.control_ranges().scales;
        controls.windows(2).any(|pair| {
            let [before, after] =
                [0, 1].map(|k| batch::sample(&pair[k], pair[k].len() / scales.len(), lane));
            before.zip(after).zip(scales).any(|((a, b), scale)| (a - b).abs() > 0.2 * scale)
        })
    }

    /// Tries one step on each live path, ending no later than `until`. Returns the lengths
    /// taken, which are zero where the error was too large.
    pub fn advance(&self, system: &mut ClosedLoop, paths: &mut Paths, until: f64) -> Vec<f64> {
        let mut lengths = self.lengths(paths, until);
        let (count, size) = (lengths.len(), paths.state.len());
        let tableau = self.tableau;
        let resolvent = self.resolvents.as_ref().map(|all| all.serving(&lengths).transpose());
        let combine = |weights: &[f64], stages: &[Vec<f64>]| {
            let mut sum = vec![0.0; size + count];
            weights.iter().zip(stages).for_each(|(&w, stage)| simd::axpy(&mut sum, w, stage));
            sum
        };
        let may_chatter = paths.short_tries.iter().any(|&tries| tries > CHATTER_TRIES);
        let (mut stages, mut controls) = (vec![paths.slope.clone()], Vec::new());
        let (mut state, mut mean) = (paths.state.clone(), Vec::new());
        for (i, row) in tableau.rows.iter().enumerate() {
            if let Some(resolvent) = resolvent {
                // kᵢ = (I - γhA)⁻¹(gᵢ + m) - m, with m = Σ γᵢⱼ kⱼ / γ, needs no product with A.
                let memory = combine(if i == 0 { &[] } else { tableau.couplings[i - 1] }, &stages);
                let (stage, memory) = (&mut stages[i][..size], &memory[..size]);
                state.copy_from_slice(stage);
                simd::axpy(&mut state, 1.0 / GAMMA, memory);
                batch::transform(stage, Accum::Replace, &state, resolvent, count);
                simd::axpy(stage, -1.0 / GAMMA, memory);
            }
            mean = combine(row, &stages);
            state.copy_from_slice(&paths.state);
            add_scaled(&mut state, &lengths, &mean);
            let mut time = paths.time.clone();
            simd::axpy(&mut time, row.iter().sum(), &lengths);
            stages.push(self.slope(system, &state, time));
            controls.extend(may_chatter.then(|| system.controls.clone()));
        }

        let mut error = combine(tableau.error, &stages);
        batch::scale(&mut error, &lengths);
        let slope = &stages[tableau.rows.len()];
        let (errors, speeds) = (self.frame.norms(&error[..size]), self.frame.norms(&slope[..size]));
        let distances = self.frame.distances(&paths.state);
        for lane in 0..count {
            let (length, rate) = (lengths[lane], mean[size + lane]);
            if length == 0.0 {
                continue;
            }
            let stake = paths.cost[lane].abs() + rate.abs() / self.frame.slowest;
            let cost_error = error[size + lane].abs() / (stake + f64::MIN_POSITIVE);
            let state_error = errors[lane] / (distances[lane] + 0.03);
            let is_finite = (speeds[lane] + slope[size + lane] + rate).is_finite();
            // The cost of a path at rest is all rounding, and must not hold the step back.
            let error = state_error.max(cost_error.min(distances[lane] + length * speeds[lane]));
            let ratio = if is_finite { error / self.tolerance } else { f64::INFINITY };
            let proposal = length * (0.85 / ratio.sqrt().sqrt()).clamp(0.2, 4.0);
            let shortest = CHATTER_STEP / self.frame.fastest;
            let is_sliding = paths.short_tries[lane] > CHATTER_TRIES
                && length <= shortest
                && is_finite
                && state_error < 0.1
                && self.jumps(&controls, lane);
            let is_long = ratio <= 1.0 && length > 8.0 * shortest;
            paths.short_tries[lane] = if is_long { 0 } else { paths.short_tries[lane] + 1 };
            let proposal = if is_sliding { proposal.max(shortest) } else { proposal };
            if ratio > 1.0 && !is_sliding {
                (paths.proposal[lane], lengths[lane]) = (proposal, 0.0);
                continue;
            }
            // A step that was cut short to arrive says nothing against a longer one.
            let arrives = length >= until - paths.time[lane];
            paths.proposal[lane] = proposal.max(if arrives { paths.proposal[lane] } else { 0.0 });
            paths.time[lane] = if arrives { until } else { paths.time[lane] + length };
            paths.cost[lane] += length * rate;
        }
        for (old, new) in [(&mut paths.state, &state), (&mut paths.slope, slope)] {
            for (old, new) in old.chunks_exact_mut(count).zip(new.chunks_exact(count)) {
                for ((old, &new), &length) in old.iter_mut().zip(new).zip(&lengths) {
                    *old = if length > 0.0 { new } else { *old };
                }
            }
        }
        lengths
    }
}
