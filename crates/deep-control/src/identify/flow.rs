//! Carries a batch of states from one time of a record to the next.

use core_linalg::dynamics::{Integrator, Method, Paths, System, Tableau, Trial};
use core_linalg::progress;
use core_linalg::simd::dispatch;
use core_linalg::trace::{Function, Workspace};

use crate::Error;

/// A span that takes more tries than this may be stiff, and is watched for that from then on.
const EASY: usize = 4;

/// A state is followed to a share of its own size, down to this share of its spread.
const SMALLEST: f64 = 1e-4;

/// The least relative error that is asked of a step.
const ROUNDING: f64 = 1e-13;

/// If a rate may vary within a step by more than this share of itself, the stages could miss a pulse.
const SMOOTH: f64 = 0.2;

/// A path is given up if its steps stall at this share of the span.
const STALLED: f64 = 1e-6;

/// The error that a step may make in one entry: `tolerance` times its size, which counts as no less
/// than `least` and no more than `most`.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub tolerance: f64,
    pub least: f64,
    pub most: f64,
}

impl Allowance {
    /// For a state that varies by `spread`, however far from zero it lies.
    pub fn of_state(tolerance: f64, spread: f64) -> Self {
        Self { tolerance, least: SMALLEST * spread, most: spread }
    }

    #[inline(always)]
    fn at(self, value: f64) -> f64 {
        self.tolerance * (self.least + value.abs()).min(self.most) + ROUNDING * value.abs()
    }
}

/// Equations with the inputs that each lane holds.
pub(super) struct HeldInputs<'a> {
    pub rates: &'a Function,
    pub jacobian: &'a Function,
    pub strays: Option<&'a Function>,
    pub unknowns: &'a [f64],
    pub allowances: &'a [Allowance],
    pub inputs: Vec<f64>,
    pub space: Workspace,
}

impl System for HeldInputs<'_> {
    fn rates(&mut self, times: &[f64], states: &[f64], rates: &mut [f64]) {
        let arguments = [states, &self.inputs, self.unknowns];
        self.rates.eval_block(&mut self.space, times.len(), &arguments, rates);
    }

    fn errors(&mut self, trial: &Trial, ratios: &mut [f64]) -> bool {
        let count = ratios.len();
        let lines = trial.errors.chunks_exact(count).zip(trial.to.chunks_exact(count));
        dispatch!(|_simd| for ((errors, values), allowed) in lines.zip(self.allowances) {
            for ((ratio, error), &value) in ratios.iter_mut().zip(errors).zip(values) {
                *ratio = ratio.max(error.abs() / allowed.at(value));
            }
        });
        if let Some(strays) = self.strays {
            let mut all = vec![0.0; strays.outputs() * count];
            let (from, size) = (trial.from, all.len());
            let arguments = [&from.state[..size], &trial.to[..size], &self.inputs, self.unknowns];
            strays.eval_block(&mut self.space, count, &arguments, &mut all);
            for (k, stray) in all.into_iter().enumerate() {
                let hidden = stray / (SMOOTH * from.rates[k].abs().max(trial.rates[k].abs()));
                let missed =
                    stray * trial.lengths[k % count] / self.allowances[k / count].at(trial.to[k]);
                ratios[k % count] = ratios[k % count].max(missed.min(hidden * hidden));
            }
        }
        true
    }

    fn jacobian(&mut self, times: &[f64], states: &[f64], out: &mut Vec<f64>) -> Option<usize> {
        let (count, order) = (times.len(), self.jacobian.arguments()[0]);
        out.resize(order * order * count, 0.0);
        let arguments = [&states[..order * count], &self.inputs, self.unknowns];
        self.jacobian.eval_block(&mut self.space, count, &arguments, out);
        Some(order)
    }
}

/// The integration of a batch along a record.
pub(super) struct Flow<'a> {
    pub system: HeldInputs<'a>,
    pub paths: Paths,
    /// The steps that have been tried.
    pub tries: usize,
    /// For easy spans, and for the others.
    integrators: [Integrator; 2],
    is_hard: bool,
}

impl<'a> Flow<'a> {
    pub fn new(mut system: HeldInputs<'a>, states: Vec<f64>) -> Self {
        let scales: Vec<f64> = system.allowances.iter().map(|allowed| allowed.least).collect();
        let integrators = [Method::Explicit(&Tableau::DORMAND_PRINCE), Method::Switching]
            .map(|method| Integrator::new(method, system.allowances[0].tolerance, scales.clone()));
        let paths = integrators[0].start(&mut system, states, 0, 0.0, f64::INFINITY);
        Self { system, paths, tries: 0, integrators, is_hard: false }
    }

    /// Moves each lane on by its span, under the system's inputs. Returns a lane that could not get
    /// there, because it blew up or because the tries passed `most`.
    pub fn cross(&mut self, spans: &[f64], most: usize) -> Result<Option<usize>, Error> {
        let Self { system, paths, .. } = self;
        // Time restarts at zero in each span, so that large timestamps cause no rounding error.
        paths.time.fill(0.0);
        paths.end.copy_from_slice(spans);
        if !system.inputs.is_empty() {
            paths.refresh(system);
        }
        let first = self.tries;
        while paths.is_moving() {
            if self.tries - first >= EASY {
                self.is_hard = true;
                let is_lost = |&lane: &usize| {
                    let stalled = paths.has_stalled(lane, STALLED * spans[lane]);
                    paths.moves(lane) && (stalled || self.tries > most)
                };
                if let Some(lane) = (0..spans.len()).find(is_lost) {
                    return Ok(Some(lane));
                }
            }
            self.integrators[usize::from(self.is_hard)].advance(system, paths);
            self.tries += 1;
            if self.tries.is_multiple_of(64) {
                progress::report("steps", self.tries, None)?;
            }
        }
        Ok(None)
    }
}
