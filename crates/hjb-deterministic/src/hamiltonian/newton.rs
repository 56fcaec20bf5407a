//! Projected Newton on the Hamiltonian, for controls that enter in any way.
//!
//! The samples of a batch advance in step, so that the model is evaluated on all at once.
//! `newton.c` is the same method for one sample: change the two together.

use serde::{Deserialize, Serialize};

use super::objective::Objective;
use super::{Controls, MinimizerWorkspace};
use crate::{Error, batch, c_source};

const MAX_TRIALS: usize = 400;
/// A step below this share of the control ends the search. Newton's next would be its square.
const TOLERANCE: f64 = 1e-8;
/// A control of this many times its scale is running away.
const RUNAWAY: f64 = 1e14;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Newton {
    objective: Objective,
    low: Vec<f64>,
    high: Vec<f64>,
    scales: Vec<f64>,
    /// The controls from whose best the search starts, one after another.
    starts: Vec<f64>,
}

/// Where one sample's search stands.
#[derive(Clone, Copy, Debug)]
struct Search {
    value: f64,
    /// The share of the Newton step that is being tried.
    length: f64,
    /// A kink in one control can stall all of them. They then move alone, in turn: this counts the
    /// turns begun.
    turn: usize,
    finished: bool,
}

#[derive(Debug, Default)]
pub(super) struct Buffers {
    searches: Vec<Search>,
    trial: Vec<f64>,
    expansion: Vec<f64>,
    direction: Vec<f64>,
    factor: Vec<f64>,
}

/// The reference control, then a lattice: whole for one or two controls, along the axes for more.
fn starts(Controls { low, high, reference, scales }: &Controls) -> Vec<f64> {
    let m = low.len();
    let count = [17, 7].get(m - 1).copied().unwrap_or(if m <= 8 { 5 } else { 0 });
    let level = |j: usize, k: usize| {
        let share = k as f64 / (count - 1) as f64;
        if (high[j] - low[j]).is_finite() {
            return (low[j] + share * (high[j] - low[j])).min(high[j]);
        }
        // The two ends are far out, to show a Hamiltonian that falls without end.
        let far = if k == 0 || k == count - 1 { 1e6 } else { 1.0 };
        let offset = far * (8.0 * share - 4.0).sinh() / 2.0 * reference[j].abs().max(scales[j]);
        (reference[j] + offset).clamp(low[j], high[j])
    };
    let mut starts = reference.to_vec();
    if m == 2 {
        starts.extend((0..count * count).flat_map(|k| [level(0, k / count), level(1, k % count)]));
    } else {
        for k in 0..m * count {
            let moved = |j| if j == k / count { level(j, k % count) } else { reference[j] };
            starts.extend((0..m).map(moved));
        }
    }
    starts
}

impl Newton {
    pub fn new(objective: Objective, controls: &Controls) -> Self {
        let Controls { low, high, scales, .. } = controls.clone();
        Self { objective, low, high, scales, starts: starts(controls) }
    }

    /// Whether the parts of a method that was loaded suit each other.
    pub fn is_sound(&self) -> bool {
        let m = self.controls();
        m > 0
            && [self.high.len(), self.scales.len()] == [m; 2]
            && self.low.iter().zip(&self.high).all(|(low, high)| low <= high)
            && !self.starts.is_empty()
            && self.starts.len().is_multiple_of(m)
            && self.objective.fits(m)
    }

    pub fn states(&self) -> usize {
        self.objective.states()
    }

    pub fn controls(&self) -> usize {
        self.low.len()
    }

    /// A descent direction at `a`, from the gradient and second derivative that `entry` reads.
    ///
    /// A control that is about to meet its bound is uncoupled from the rest (Bertsekas). The
    /// pivots are made positive, and large enough that no step is over four times the control.
    fn direction(
        &self,
        a: impl Fn(usize) -> f64,
        entry: impl Fn(usize) -> f64,
        turn: usize,
        factor: &mut [f64],
        step: &mut [f64],
    ) {
        let m = self.controls();
        let finite =
            |k| Some(entry(k)).filter(|value| !value.is_nan()).unwrap_or(0.0).clamp(-1e150, 1e150);
        let curvature = |i: usize, j: usize| finite(1 + m + i * m + j);
        let blocked = |j: usize| {
            let slope = finite(1 + j);
            let room = if slope > 0.0 { a(j) - self.low[j] } else { self.high[j] - a(j) };
            turn > 0 || (room <= 1e-3 * self.scales[j] && room * curvature(j, j) <= slope.abs())
        };
        // L D Lᵀ, with D on the diagonal, and the forward substitution as it goes.
        for i in 0..m {
            step[i] = if turn == 0 || (turn - 1) % m == i { -finite(1 + i) } else { 0.0 };
            for j in 0..=i {
                let mut sum =
                    if j < i && (blocked(i) || blocked(j)) { 0.0 } else { curvature(i, j) };
                for k in 0..j {
                    sum -= factor[i * m + k] * factor[j * m + k] * factor[k * m + k];
                }
                if j < i {
                    factor[i * m + j] = sum / factor[j * m + j];
                    step[i] -= factor[i * m + j] * step[j];
                } else {
                    let least = step[i].abs() / (4.0 * (a(i).abs() + self.scales[i]));
                    factor[i * m + i] = sum.abs().max(least).max(1e-150);
                }
            }
        }
        for i in (0..m).rev() {
            step[i] /= factor[i * m + i];
            for j in i + 1..m {
                step[i] -= factor[j * m + i] * step[j];
            }
        }
    }

    /// Sets each sample's trial to the best of the starts, or to NaN if none is finite.
    fn start(&self, x: &[f64], costate: &[f64], a: &mut [f64], workspace: &mut MinimizerWorkspace) {
        let (m, count) = (self.controls(), a.len() / self.controls());
        let Buffers { searches, trial, expansion, .. } = &mut workspace.newton;
        trial.fill(f64::NAN);
        for start in self.starts.chunks(m) {
            a.chunks_mut(count).zip(start).for_each(|(row, &value)| row.fill(value));
            let values = &mut expansion[..count];
            self.objective.evaluate(&mut workspace.model, [x, a, costate], count, values);
            for (s, search) in searches.iter_mut().enumerate() {
                if values[s] < search.value {
                    search.value = values[s];
                    batch::set_sample(trial, count, s, start);
                }
            }
        }
        searches.iter_mut().for_each(|search| search.finished = !search.value.is_finite());
        a.copy_from_slice(trial);
    }

    pub fn minimize(
        &self,
        x: &[f64],
        costate: &[f64],
        a: &mut [f64],
        workspace: &mut MinimizerWorkspace,
    ) {
        let (m, count) = (self.controls(), a.len() / self.controls());
        if count == 0 {
            return;
        }
        let buffers = &mut workspace.newton;
        buffers.searches.clear();
        buffers
            .searches
            .resize(count, Search { value: f64::INFINITY, length: 1.0, turn: 0, finished: false });
        buffers.trial.resize(m * count, 0.0);
        buffers.direction.resize(m * count, 0.0);
        buffers.expansion.resize((1 + m + m * m) * count, 0.0);
        buffers.factor.resize(m * m, 0.0);
        self.start(x, costate, a, workspace);

        let Buffers { searches, trial, expansion, direction, factor } = &mut workspace.newton;
        for round in 0..MAX_TRIALS {
            self.objective.evaluate(&mut workspace.model, [x, trial, costate], count, expansion);
            for (s, search) in searches.iter_mut().enumerate().filter(|search| !search.1.finished) {
                let (at, step) = (|k: usize| k * count + s, &mut direction[s * m..][..m]);
                if round == 0 || expansion[s] <= search.value + 1e-15 * search.value.abs() {
                    (search.value, search.length) = (expansion[s], (2.0 * search.length).min(1.0));
                    (0..m).for_each(|j| a[at(j)] = trial[at(j)]);
                    self.direction(|j| a[at(j)], |k| expansion[at(k)], search.turn, factor, step);
                } else {
                    search.length /= 4.0;
                }
                let (mut settled, mut runaway) = (true, search.value == f64::NEG_INFINITY);
                for j in 0..m {
                    let (now, scale) = (a[at(j)], self.scales[j]);
                    let next = (now + search.length * step[j]).clamp(self.low[j], self.high[j]);
                    trial[at(j)] = next;
                    settled &= (next - now).abs() <= TOLERANCE * (now.abs() + 1e-3 * scale);
                    runaway |= next.is_nan() || next.abs() > RUNAWAY * scale;
                }
                // Full steps to the very end approach a least value that is never reached.
                runaway |= round + 1 == MAX_TRIALS && search.length == 1.0 && !settled;
                if runaway || (settled && search.length == 1.0) {
                    (0..m).for_each(|j| a[at(j)] = if runaway { f64::NAN } else { trial[at(j)] });
                }
                let stalled =
                    m > 1 && (search.length < 1.0 || search.turn > 0) && search.turn < 2 * m;
                search.finished = runaway || (settled && !stalled);
                if settled && stalled {
                    *search = Search {
                        value: f64::INFINITY,
                        length: 1.0,
                        turn: search.turn + 1,
                        ..*search
                    };
                    (0..m).for_each(|j| trial[at(j)] = a[at(j)]);
                }
            }
            if searches.iter().all(|search| search.finished) {
                break;
            }
        }
    }

    pub fn to_c(&self, name: &str) -> Result<String, Error> {
        let Objective::Traced { value, expansion } = &self.objective else {
            return Err(Error::Unsupported("a black-box model cannot be written as C".into()));
        };
        c_source::check_name(name)?;

        let fields = [
            ("CONTROLS", self.controls().to_string()),
            ("LOW", c_source::list(&self.low)),
            ("HIGH", c_source::list(&self.high)),
            ("SCALES", c_source::list(&self.scales)),
            ("STARTS", c_source::list(&self.starts)),
            ("MAX_TRIALS", MAX_TRIALS.to_string()),
            ("TOLERANCE", c_source::list(&[TOLERANCE])),
            ("RUNAWAY", c_source::list(&[RUNAWAY])),
            ("NAME", name.into()),
        ];
        Ok([
            value.to_c(&format!("{name}_value"))?,
            expansion.to_c(&format!("{name}_expansion"))?,
            c_source::fill(include_str!("newton.c"), &fields),
        ]
        .join("\n"))
    }
}
