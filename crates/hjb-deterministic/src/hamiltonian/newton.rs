//! The minimum of the Hamiltonian, for controls that enter in any way: projected Newton from the
//! best of a lattice, and the ellipsoid method where that stalls at a kink.

use std::sync::OnceLock;

use core_linalg::trace::TraceError;
use serde::{Deserialize, Serialize};

use super::descent::{RUNNING, Ranges, STALLED, Search};
use super::objective::Objective;
use super::{Controls, MinimizerWorkspace, evaluate};
use crate::{Error, batch, c_source};

/// The places of the two searches in `Newton::searches`.
const NEWTON: usize = 0;
const ELLIPSOID: usize = 1;
/// The ends of an unbounded axis of the lattice are this many times further out, to reveal a
/// Hamiltonian that falls without end.
const FAR: f64 = 1e6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Newton {
    objective: Objective,
    low: Vec<f64>,
    high: Vec<f64>,
    scales: Vec<f64>,
    /// The controls from whose best the search starts, one after another.
    starts: Vec<f64>,
    /// Newton's method and the ellipsoid method, traced on first use.
    #[serde(skip)]
    searches: [OnceLock<Result<Search, TraceError>>; 2],
}

#[derive(Debug, Default)]
pub(super) struct Buffers {
    state: Vec<f64>,
    next: Vec<f64>,
    expansion: Vec<f64>,
}

/// The reference control, then a lattice: whole for one or two controls, along the axes for more.
pub(crate) fn starts(Controls { low, high, reference, scales }: &Controls) -> Vec<f64> {
    let m = low.len();
    let count = [17, 7].get(m - 1).copied().unwrap_or(if m <= 8 { 5 } else { 0 });
    let level = |j: usize, k: usize| {
        let share = k as f64 / (count - 1) as f64;
        if (high[j] - low[j]).is_finite() {
            return (low[j] + share * (high[j] - low[j])).min(high[j]);
        }
        let far = if k == 0 || k == count - 1 { FAR } else { 1.0 };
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
    pub fn new(objective: Objective, controls: &Controls) -> Result<Self, TraceError> {
        let Controls { low, high, scales, .. } = controls.clone();
        let (starts, searches) = (starts(controls), Default::default());
        let newton = Self { objective, low, high, scales, starts, searches };
        newton.search(NEWTON)?;
        Ok(newton)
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

    fn search(&self, which: usize) -> Result<&Search, TraceError> {
        let trace = [Search::newton, Search::ellipsoid][which];
        let ranges = Ranges(&self.low, &self.high, &self.scales);
        self.searches[which].get_or_init(|| trace(ranges)).as_ref().map_err(Clone::clone)
    }

    /// Replaces each control by the best of the starts, if that is better.
    fn start(&self, x: &[f64], costate: &[f64], a: &mut [f64], workspace: &mut MinimizerWorkspace) {
        let (m, count) = (self.controls(), a.len() / self.controls());
        let Buffers { state: trial, next: least, expansion: values } = &mut workspace.newton;
        [&mut *least, &mut *values].into_iter().for_each(|row| row.resize(count, 0.0));
        trial.resize(a.len(), 0.0);
        self.objective.evaluate(&mut workspace.model, [x, a, costate], count, least);
        for (least, a) in least.iter_mut().zip(&*a) {
            *least = if a.is_nan() { f64::INFINITY } else { least.min(f64::INFINITY) };
        }
        for start in self.starts.chunks(m) {
            trial.chunks_mut(count).zip(start).for_each(|(row, &value)| row.fill(value));
            self.objective.evaluate(&mut workspace.model, [x, trial, costate], count, values);
            for s in 0..count {
                if values[s] < least[s] {
                    least[s] = values[s];
                    batch::set_sample(a, count, s, start);
                }
            }
        }
    }

    /// Runs a search from `a` for at most so many rounds. Returns the samples that stalled.
    fn run(
        &self,
        (which, rounds): (usize, usize),
        [x, costate]: [&[f64]; 2],
        a: &mut [f64],
        workspace: &mut MinimizerWorkspace,
    ) -> Vec<usize> {
        let (m, count) = (self.controls(), a.len() / self.controls());
        let Ok(Search { begin, advance }) = self.search(which) else {
            a.fill(f64::NAN);
            return Vec::new();
        };
        let MinimizerWorkspace { model, newton: Buffers { state, next, expansion } } = workspace;
        [&mut *state, &mut *next]
            .into_iter()
            .for_each(|all| all.resize(begin.outputs() * count, 0.0));
        expansion.resize((1 + m + m * m) * count, 0.0);
        evaluate(begin, model, &[a], state);
        let status = 2 * m * count..(2 * m + 1) * count;
        for _ in 0..rounds {
            self.objective.evaluate(model, [x, &state[..m * count], costate], count, expansion);
            evaluate(advance, model, &[state, expansion], next);
            std::mem::swap(state, next);
            if !state[status.clone()].contains(&RUNNING) {
                break;
            }
        }
        a.copy_from_slice(&state[m * count..2 * m * count]);
        (0..count).filter(|&s| state[status.start + s] == STALLED).collect()
    }

    /// Improves on the controls `a`, which may be NaN, with at most so many of Newton's steps.
    pub fn improve(
        &self,
        [x, costate]: [&[f64]; 2],
        a: &mut [f64],
        rounds: usize,
        workspace: &mut MinimizerWorkspace,
    ) {
        let count = a.len() / self.controls();
        if count == 0 {
            return;
        }
        self.start(x, costate, a, workspace);
        let stalled = self.run((NEWTON, rounds), [x, costate], a, workspace);
        if !stalled.is_empty() {
            let [x, costate, mut stuck] =
                [x, costate, a].map(|all| batch::gather(all, count, &stalled));
            self.run((ELLIPSOID, usize::MAX), [&x, &costate], &mut stuck, workspace);
            batch::scatter(a, count, &stalled, &stuck);
        }
    }

    pub fn to_c(&self, name: &str) -> Result<String, Error> {
        let Objective::Traced { value, expansion } = &self.objective else {
            return Err(Error::Unsupported("a black-box model cannot be written as C".into()));
        };
        c_source::check_name(name)?;
        let mut parts = vec![
            value.to_c(&format!("{name}_value"))?,
            expansion.to_c(&format!("{name}_expansion"))?,
        ];
        let (mut size, mut calls) = (0, Vec::new());
        // A single control never stalls, and needs no ellipsoid method.
        for which in 0..self.controls().min(2) {
            let Search { begin, advance } = self.search(which)?;
            let [first, next] = ["begin", "advance"].map(|part| format!("{name}_{part}{which}"));
            parts.extend([begin.to_c(&first)?, advance.to_c(&next)?]);
            calls.push(format!("{name}_run({first}, {next}, x, costate, a)"));
            size = size.max(begin.outputs());
        }
        let fields = [
            ("CONTROLS", self.controls().to_string()),
            ("SIZE", size.to_string()),
            ("STARTS", c_source::list(&self.starts)),
            ("RUNNING", c_source::list(&[RUNNING])),
            ("STALLED", c_source::list(&[STALLED])),
            ("SEARCHES", calls.join("\n        && ")),
            ("NAME", name.into()),
        ];
        parts.push(c_source::fill(include_str!("newton.c"), &fields));
        Ok(parts.join("\n"))
    }
}
