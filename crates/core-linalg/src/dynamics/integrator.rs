//! Adaptive steps for a batch of paths.

use super::implicit::Inverses;
use super::paths::Scratch;
use super::{Paths, Resolvents, System, Tableau, Trial};
use crate::simd::{self, axpy};

/// The next step is this share of the one that would just meet the tolerance, and within these
/// multiples of the last.
const SAFETY: f64 = 0.85;
const GROWTH: (f64, f64) = (0.2, 4.0);

/// A step of Dormand and Prince's pair is held back by stability once its product with the fastest
/// rate passes this. The boundary is at 3.3.
const STABILITY: f64 = 2.5;

/// After this many such steps, implicit ones take over.
const STIFF: usize = 30;

/// How an [`Integrator`] steps.
#[derive(Clone, Debug)]
pub enum Method {
    /// By an explicit tableau that has an estimate of its error.
    Explicit(&'static Tableau),
    /// By [`Tableau::ROS34PW2`], with each path's own Jacobian.
    Implicit,
    /// The same with one matrix for all paths and times, which is much cheaper. It need only resemble
    /// the Jacobian where that is stiff. The paths then share the length of their steps.
    Shared(Resolvents),
    /// By [`Tableau::DORMAND_PRINCE`] until some path proves stiff, and implicitly from then on.
    Switching,
}

/// Follows batches of paths, and integrals along them, to a tolerance.
///
/// An integrand that is nowhere negative never has a negative integral. The integrator takes one
/// step at a call, so that its caller decides when to record, to report progress and to give up.
#[derive(Clone, Debug)]
pub struct Integrator {
    method: Method,
    tolerance: f64,
    scales: Vec<f64>,
}

impl Integrator {
    /// Each step's error in a state stays below `tolerance` times the sum of its size and its entry
    /// of `scales`, and that in an integral below `tolerance` times its size, unless the system has
    /// [its own measure](System::errors).
    pub fn new(method: Method, tolerance: f64, scales: Vec<f64>) -> Self {
        Self { method, tolerance, scales }
    }

    /// The paths that leave a batch of states at `time`, with this many integrals each. They will
    /// try `step` first.
    pub fn start(
        &self,
        system: &mut impl System,
        state: Vec<f64>,
        integrals: usize,
        time: f64,
        step: f64,
    ) -> Paths {
        let count = state.len() / self.scales.len();
        let mut paths = Paths {
            integrals: vec![0.0; integrals * count],
            rates: vec![0.0; state.len() + integrals * count],
            state,
            time: vec![time; count],
            end: vec![f64::INFINITY; count],
            proposal: vec![step; count],
            taken: vec![0.0; count],
            ..Paths::default()
        };
        paths.refresh(system);
        paths
    }

    /// Tries one step on each path that has yet to reach its end.
    pub fn advance(&self, system: &mut impl System, paths: &mut Paths) {
        let mut scratch = std::mem::take(&mut paths.scratch);
        self.choose_lengths(paths, &mut scratch.lengths);
        let (lengths, implicit) = (&scratch.lengths, &Tableau::ROS34PW2);
        let (tableau, inverses) = match &self.method {
            Method::Explicit(tableau) => (*tableau, None),
            Method::Switching if paths.held_back < STIFF => (&Tableau::DORMAND_PRINCE, None),
            Method::Shared(all) => (implicit, Some(Inverses::Shared(all.serving(lengths)))),
            Method::Implicit | Method::Switching => {
                let local = Inverses::local(system, paths, &self.scales, implicit.gamma, lengths);
                (implicit, Some(local))
            }
        };
        try_step(system, paths, tableau, inverses.as_ref(), &mut scratch);
        let Scratch { stages, lengths, point: to, means, errors, ratios, .. } = &mut scratch;
        let trial =
            Trial { from: paths, lengths, to, rates: &stages[tableau.rows.len()], means, errors };
        ratios.clear();
        ratios.resize(lengths.len(), 0.0);
        if !system.errors(&trial, ratios) {
            self.measure(&trial, ratios);
        }
        if matches!(self.method, Method::Switching) && inverses.is_none() {
            let is_held_back = self.is_held_back(&scratch);
            paths.held_back = paths.held_back.saturating_add_signed([-1, 1][is_held_back as usize]);
        }
        accept(paths, tableau, &mut scratch);
        paths.scratch = scratch;
    }

    fn choose_lengths(&self, paths: &Paths, lengths: &mut Vec<f64>) {
        let (lanes, mut longest) = (0..paths.count(), f64::INFINITY);
        if let Method::Shared(resolvents) = &self.method {
            let moving = lanes.clone().filter(|&lane| paths.moves(lane));
            longest =
                resolvents.round_down(moving.map(|i| paths.proposal[i]).fold(longest, f64::min));
        }
        let length = |i: usize| paths.proposal[i].min(longest).min(paths.end[i] - paths.time[i]);
        lengths.clear();
        lengths.extend(lanes.map(|lane| length(lane).max(0.0)));
    }

    fn measure(&self, trial: &Trial, ratios: &mut [f64]) {
        let (count, size) = (ratios.len(), trial.to.len());
        let mut note = |lane: usize, error: f64, size: f64| {
            ratios[lane] = ratios[lane].max(error.abs() / (self.tolerance * size));
        };
        for (i, scale) in self.scales.iter().enumerate() {
            for (lane, k) in (i * count..(i + 1) * count).enumerate() {
                note(lane, trial.errors[k], scale + trial.from.state[k].abs());
            }
        }
        for (k, sum) in trial.from.integrals.iter().enumerate() {
            // An integral that starts at zero has no size to be relative to, so the largest
            // integrand of its lane gives it one.
            let lane = k % count;
            let others = trial.rates[size..].iter().skip(lane).step_by(count);
            let pace = others.fold(trial.means[size + k].abs(), |most, rate| most.max(rate.abs()));
            let time = trial.from.time[lane].abs() + trial.lengths[lane];
            note(lane, trial.errors[size + k], sum.abs() + pace * time);
        }
    }

    /// The last two slopes of Dormand and Prince's pair are at one time, so their difference over
    /// that of their states is the fastest rate that the step excited.
    fn is_held_back(&self, scratch: &Scratch) -> bool {
        let (count, stages) = (scratch.lengths.len(), &scratch.stages);
        let [.., before, last] = Tableau::DORMAND_PRINCE.rows else { return false };
        (0..count).filter(|&lane| scratch.lengths[lane] > 0.0).any(|lane| {
            let (mut change, mut distance) = (0.0, 0.0);
            for (k, scale) in (lane..).step_by(count).zip(&self.scales) {
                let mean = |row: &[f64]| row.iter().zip(stages).map(|(w, s)| w * s[k]).sum::<f64>();
                let size = scale + scratch.point[k].abs();
                change += ((stages[last.len()][k] - stages[before.len()][k]) / size).powi(2);
                distance += ((mean(last) - mean(before)) / size).powi(2);
            }
            change > STABILITY * STABILITY * distance
        })
    }
}

/// Writes the weighted sum of the first entries of `stages`.
fn combine(out: &mut [f64], weights: &[f64], stages: &[Vec<f64>]) {
    /// The sums of a strip stay in registers while the stages pass.
    const STRIP: usize = 32;
    let terms = || weights.iter().zip(stages).filter(|term| *term.0 != 0.0);
    let (strips, rest) = out.as_chunks_mut::<STRIP>();
    let done = strips.len() * STRIP;
    simd::dispatch!(|_simd| {
        for (k, strip) in strips.iter_mut().enumerate() {
            let mut sums = [0.0; STRIP];
            for (weight, stage) in terms() {
                let slopes = &stage.as_chunks::<STRIP>().0[k];
                for i in 0..STRIP {
                    sums[i] += weight * slopes[i];
                }
            }
            *strip = sums;
        }
        rest.fill(0.0);
        for (weight, stage) in terms() {
            rest.iter_mut().zip(&stage[done..]).for_each(|(sum, slope)| *sum += weight * slope);
        }
    });
}

/// Leaves in `scratch` the slopes of the stages, the end of the step, its mean rates and its errors.
fn try_step(
    system: &mut impl System,
    paths: &Paths,
    tableau: &Tableau,
    inverses: Option<&Inverses>,
    scratch: &mut Scratch,
) {
    let Scratch { stages, lengths, times, point, means, errors, .. } = scratch;
    let (count, size, last) = (paths.count(), paths.state.len(), tableau.rows.len());
    stages.resize(last + 1, Vec::new());
    for buffer in stages.iter_mut().chain([&mut *means, errors]) {
        buffer.resize(paths.rates.len(), 0.0);
    }
    point.resize(size, 0.0);
    stages[0].copy_from_slice(&paths.rates);
    for (i, row) in tableau.rows.iter().enumerate() {
        if let Some(inverses) = inverses {
            // kᵢ = (I - γhJ)⁻¹(gᵢ + m) - m, with m = Σ γᵢⱼ kⱼ / γ, needs no product with J.
            let memory = &mut means[..size];
            combine(memory, if i == 0 { &[] } else { tableau.couplings[i - 1] }, stages);
            let stage = &mut stages[i][..size];
            point.copy_from_slice(stage);
            axpy(point, 1.0 / tableau.gamma, memory);
            inverses.apply(point, count, stage);
            axpy(stage, -1.0 / tableau.gamma, memory);
        }
        combine(if i + 1 == last { means } else { &mut means[..size] }, row, stages);
        simd::dispatch!(|_simd| {
            let lines = paths.state.chunks_exact(count).zip(means.chunks_exact(count));
            for (to, (from, mean)) in point.chunks_exact_mut(count).zip(lines) {
                for (((to, from), mean), h) in to.iter_mut().zip(from).zip(mean).zip(&*lengths) {
                    *to = from + h * mean;
                }
            }
        });
        times.clone_from(&paths.time);
        axpy(times, row.iter().sum(), lengths);
        system.rates(times, point, &mut stages[i + 1]);
    }
    combine(errors, tableau.error, stages);
    simd::dispatch!(|_simd| for line in errors.chunks_exact_mut(count) {
        line.iter_mut().zip(&*lengths).for_each(|(error, h)| *error *= h);
    });
    // A negative weight of the tableau must not make the integral of a positive integrand negative.
    for (k, mean) in means.iter_mut().enumerate().skip(size) {
        if *mean < 0.0 && stages.iter().all(|stage| stage[k] >= 0.0) {
            *mean = 0.0;
        }
    }
}

/// Moves the paths whose error was small enough, and proposes the next step of each.
fn accept(paths: &mut Paths, tableau: &Tableau, scratch: &mut Scratch) {
    let Scratch { stages, lengths, point, means, ratios, .. } = scratch;
    let (count, rates) = (paths.count(), &mut stages[tableau.rows.len()]);
    simd::dispatch!(|_simd| for (means, rates) in
        means.chunks_exact(count).zip(rates.chunks_exact(count))
    {
        // This is NaN unless both are finite.
        ratios.iter_mut().zip(means).zip(rates).for_each(|((r, a), b)| *r += 0.0 * (a + b));
    });
    for (lane, (&length, &ratio)) in lengths.iter().zip(&*ratios).enumerate() {
        paths.taken[lane] = if ratio <= 1.0 { length } else { 0.0 };
        if length == 0.0 {
            continue;
        }
        let factor = if ratio.is_nan() { 0.0 } else { SAFETY / ratio.sqrt().sqrt() };
        let mut proposal = length * factor.clamp(GROWTH.0, GROWTH.1);
        if ratio <= 1.0 && length >= paths.end[lane] - paths.time[lane] {
            // This step was shortened to land on the end, so the earlier proposal still stands.
            (paths.time[lane], proposal) = (paths.end[lane], proposal.max(paths.proposal[lane]));
        } else {
            paths.time[lane] += paths.taken[lane];
        }
        paths.proposal[lane] = proposal;
    }
    let sums = paths.integrals.chunks_exact_mut(count);
    for (sums, means) in sums.zip(means[point.len()..].chunks_exact(count)) {
        for ((sum, mean), &h) in sums.iter_mut().zip(means).zip(&paths.taken) {
            *sum += if h > 0.0 { h * mean } else { 0.0 };
        }
    }
    let all_moved = paths.taken.iter().all(|&length| length > 0.0);
    for (old, new) in [(&mut paths.state, point), (&mut paths.rates, rates)] {
        if all_moved {
            std::mem::swap(old, new);
            continue;
        }
        simd::dispatch!(|_simd| for (old, new) in
            old.chunks_exact_mut(count).zip(new.chunks_exact(count))
        {
            for ((old, &new), &h) in old.iter_mut().zip(new).zip(&paths.taken) {
                *old = if h > 0.0 { new } else { *old };
            }
        });
    }
}
