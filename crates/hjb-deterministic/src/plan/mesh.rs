//! The times that divide a plan into stages.

use super::path::Start;
use super::radau::POINTS;
use crate::Clock;

/// The intervals of a first mesh, and of one for a problem that changes with time, whose short
/// events a coarse mesh would miss altogether.
const FIRST: [usize; 2] = [24, 120];
/// The last interval of an endless plan's first mesh is e to this times as long as the first.
const GRADING: f64 = 3.0;
/// An interval's error falls with this power of its length, where the path is smooth.
const ORDER: f64 = 4.0;
/// The most pieces into which one refinement cuts an interval.
const MOST_PIECES: f64 = 6.0;

#[derive(Clone, Debug, Default)]
pub struct Mesh {
    /// The time from the start to each stage, and to the end.
    pub nodes: Vec<f64>,
    /// Whether the control may change at each stage. A sample may be cut into several.
    pub is_fresh: Vec<bool>,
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

    /// A first mesh. In continuous time it is that of the guess, as far as the guess is a plan.
    pub fn start(
        &mut self,
        clock: Clock,
        span: f64,
        start: Start,
        [is_endless, is_timed]: [bool; 2],
    ) {
        let nodes = &mut self.nodes;
        nodes.clear();
        nodes.push(0.0);
        if let Some(period) = clock.period() {
            nodes.extend((1..=(span / period).round() as usize).map(|k| k as f64 * period));
        } else {
            let guess = start.guess.filter(|guess| !guess.costates.is_empty()).unwrap_or_default();
            let mut before = f64::NEG_INFINITY;
            for time in guess.times.iter().step_by(POINTS).map(|time| time - start.time) {
                // A sliver at either end would only cost a stage.
                let sliver = 0.1 * (time - before).min(span);
                if time > sliver && time < span - sliver {
                    nodes.push(time);
                }
                before = time;
            }
            let (from, first) = (nodes[nodes.len() - 1], FIRST[usize::from(is_timed)] as f64);
            let count = if before >= span * (1.0 - 1e-9) && from > 0.0 {
                1.0
            } else {
                (first * (1.0 - from / span)).ceil()
            };
            let graded = |share: f64| match is_endless && !is_timed && from == 0.0 {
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

    /// Becomes `coarse`, with each stage cut so that its `excess` of error should fall below one.
    pub fn refine(&mut self, coarse: &Self, clock: Clock, excess: impl Fn(usize) -> f64) {
        self.nodes.clear();
        self.is_fresh.clear();
        for k in 0..coarse.count() {
            // Stages that are just within the tolerance may not be once the path has moved.
            let pieces = (2.0 * excess(k)).powf(ORDER.recip()).min(MOST_PIECES).ceil().max(1.0);
            for piece in 0..pieces as usize {
                self.nodes.push(coarse.nodes[k] + coarse.step(k) * piece as f64 / pieces);
                self.is_fresh.push(clock == Clock::Continuous || piece == 0 && coarse.is_fresh[k]);
            }
        }
        self.nodes.push(coarse.span());
    }
}
