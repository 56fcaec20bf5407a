//! The times that divide a plan into stages.

use super::path::Start;
use super::radau::POINTS;
use crate::Clock;

/// No mesh is refined, and no endless plan lengthened, past this many stages.
pub const MOST_STAGES: usize = 20_000;
/// A jump is at a node if it is this near, relative to the time: within the rounding of a sum.
pub const MARGIN: f64 = 64.0 * f64::EPSILON;
/// The intervals of a first mesh.
const FIRST: f64 = 24.0;
/// The last interval of an endless plan's first mesh is e to this times as long as the first.
const GRADING: f64 = 3.0;
/// An interval's error falls with this power of its length, where the path is smooth.
const ORDER: f64 = 4.0;
/// The most pieces into which one refinement cuts an interval.
const MOST_PIECES: f64 = 6.0;
/// Each piece of a graded stage is this many times as long as the one before.
const GRADED_RATIO: f64 = 3.0;
/// The most cuts in a graded stage. The shortest piece of a first mesh is then within [`MARGIN`] of
/// its span.
const MOST_GRADED: i32 = 28;
/// A node of a guess is dropped if it lies within this share of an interval of either end.
const SLIVER: f64 = 0.1;
/// Refinement aims this many times below the tolerance, since the path moves on the finer mesh.
const SAFETY: f64 = 2.0;

#[derive(Clone, Debug, Default)]
pub struct Mesh {
    /// The time from the start to each stage, and to the end.
    pub nodes: Vec<f64>,
    /// Whether the control may change at each stage. A sample may be cut into several.
    pub is_fresh: Vec<bool>,
    /// The nodes at which the model jumps.
    pub jumps: Vec<f64>,
}

impl Mesh {
    pub fn count(&self) -> usize {
        self.is_fresh.len()
    }

    pub fn span(&self) -> f64 {
        self.nodes[self.count()]
    }

    pub fn step(&self, k: usize) -> f64 {
        self.nodes[k + 1] - self.nodes[k]
    }

    pub fn stretch_to(&mut self, span: f64) {
        let stretch = span / self.span();
        self.nodes.iter_mut().for_each(|node| *node *= stretch);
    }

    /// A first mesh. In continuous time it reuses the nodes of a guess that is an earlier plan.
    pub fn start(&mut self, clock: Clock, span: f64, start: Start, is_endless: bool) {
        self.jumps.clear();
        let nodes = &mut self.nodes;
        nodes.clear();
        nodes.push(0.0);
        if let Some(period) = clock.period() {
            nodes.extend((1..=(span / period).round() as usize).map(|k| k as f64 * period));
        } else {
            let guess = start.guess.filter(|guess| !guess.costates.is_empty()).unwrap_or_default();
            let mut before = f64::NEG_INFINITY;
            for time in guess.times.iter().step_by(POINTS).map(|time| time - start.time) {
                let sliver = SLIVER * (time - before).min(span);
                if time > sliver && time < span - sliver {
                    nodes.push(time);
                }
                before = time;
            }
            let from = nodes[nodes.len() - 1];
            let count = if before >= span * (1.0 - 1e-9) && from > 0.0 {
                1.0
            } else {
                (FIRST * (1.0 - from / span)).ceil()
            };
            let graded = |share: f64| match is_endless && from == 0.0 {
                true => (GRADING * share).exp_m1() / GRADING.exp_m1(),
                false => share,
            };
            nodes.extend(
                (1..count as usize).map(|k| from + (span - from) * graded(k as f64 / count)),
            );
            nodes.push(span);
        }
        self.is_fresh.clear();
        self.is_fresh.resize(nodes.len() - 1, true);
    }

    /// Becomes `coarse`, with more nodes inside each stage.
    pub fn cut<I: Iterator<Item = f64>>(
        &mut self,
        coarse: &Self,
        clock: Clock,
        mut inside: impl FnMut(usize) -> I,
    ) {
        self.nodes.clear();
        self.is_fresh.clear();
        self.jumps.clone_from(&coarse.jumps);
        for k in 0..coarse.count() {
            self.nodes.extend([coarse.nodes[k]].into_iter().chain(inside(k)));
            self.is_fresh.push(coarse.is_fresh[k]);
            self.is_fresh.resize(self.nodes.len(), clock == Clock::Continuous);
        }
        self.nodes.push(coarse.span());
    }

    /// Becomes `coarse`, with each stage cut so that its `excess` of error should fall below one.
    pub fn refine(&mut self, coarse: &Self, clock: Clock, excess: impl Fn(usize) -> f64) {
        self.cut(coarse, clock, |k| {
            let pieces = (SAFETY * excess(k)).powf(ORDER.recip()).min(MOST_PIECES).ceil();
            (1..pieces as usize)
                .map(move |piece| coarse.nodes[k] + coarse.step(k) * piece as f64 / pieces)
        });
    }

    /// Becomes `coarse`, with each stage cut geometrically, to resolve a transient that begins at
    /// its start and has the rate `pace`.
    pub fn grade(&mut self, coarse: &Self, mut pace: impl FnMut(usize) -> f64) {
        self.cut(coarse, Clock::Continuous, |k| {
            let cuts =
                ((coarse.step(k) * pace(k)).log(GRADED_RATIO).ceil() as i32).min(MOST_GRADED);
            let lengths = (1..=cuts).rev().map(move |cut| coarse.step(k) / GRADED_RATIO.powi(cut));
            lengths
                .filter(move |&length| length > MARGIN * coarse.nodes[k])
                .map(move |length| coarse.nodes[k] + length)
        });
    }
}
