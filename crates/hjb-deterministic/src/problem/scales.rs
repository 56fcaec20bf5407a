//! The one set of scales by which every method judges sizes, and the points at which they are read.

use core_linalg::random::Stream;
use core_linalg::trace::{Function, Workspace};

use super::{Clock, Horizon, Problem, Region};
use crate::batch;

/// The points at which the scales are read.
const PROBES: usize = 256;

/// A typical control goes at most this share of the way to a bound, where a cost such as `−ln a` is
/// infinite.
const INSIDE: f64 = 0.9;

/// The typical sizes of a problem's quantities, which make tolerances free of the user's units.
#[derive(Debug)]
pub(crate) struct Scales {
    /// Half the region's side.
    pub states: Vec<f64>,
    /// The change in each control that matters as much as the states do across the region.
    pub controls: Vec<f64>,
    /// The mean size of each state's velocity, or of its change in a step. It may be zero.
    pub speeds: Vec<f64>,
    /// Half the range over the region of the running cost, each constraint and each final constraint.
    pub cost: f64,
    pub constraints: Vec<f64>,
    pub finals: Vec<f64>,
}

/// Typical arguments of a problem's functions, as [batches](crate#batches).
#[derive(Debug)]
pub(crate) struct Probes {
    pub x: Vec<f64>,
    pub u: Vec<f64>,
    pub t: Vec<f64>,
    pub p: Vec<f64>,
}

impl Probes {
    /// The batch of the outputs of a function of `(x, u, t, p)`, or of `(x, p)`.
    pub fn values(&self, function: &Function) -> Vec<f64> {
        let Self { x, u, t, p } = self;
        let arguments: &[&[f64]] =
            if function.arguments().len() == 2 { &[x, p] } else { &[x, u, t, p] };
        let mut out = vec![0.0; function.outputs() * t.len()];
        function.eval_block(&mut Workspace::default(), t.len(), arguments, &mut out);
        out
    }
}

/// Half the range of the finite `values`, or one if they do not vary.
fn spread(values: &[f64]) -> f64 {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let range = finite().fold(f64::MIN, f64::max) - finite().fold(f64::MAX, f64::min);
    if range > 0.0 { 0.5 * range } else { 1.0 }
}

impl Problem {
    pub(crate) fn scales(&self) -> &Scales {
        self.0.scales.get_or_init(|| self.measure())
    }

    fn measure(&self) -> Scales {
        let (probes, n) = (self.probes(PROBES), self.states());
        let [mut moves, resting] = [&probes.u, &batch::repeat(self.reference_control(), PROBES)]
            .map(|u| {
                let mut out = vec![0.0; (n + 1) * PROBES];
                self.evaluator().evaluate(&probes.x, u, &mut out);
                out
            });
        if self.clock() == Clock::Discrete {
            core_linalg::simd::axpy(&mut moves[..n * PROBES], -1.0, &probes.x);
        }
        let speed = |line: &[f64]| {
            line.iter().filter(|each| each.is_finite()).map(|each| each.abs()).sum::<f64>()
                / PROBES as f64
        };
        let spreads = |function: Option<&Function>, first: usize| {
            let values =
                function.filter(|each| each.outputs() > first).map(|each| probes.values(each));
            values.unwrap_or_default().chunks(PROBES).skip(first).map(spread).collect()
        };
        Scales {
            states: self.region().scales(),
            controls: self.control_ranges().scales.clone(),
            speeds: moves.chunks(PROBES).take(n).map(speed).collect(),
            cost: spread(&resting[n * PROBES..]),
            constraints: spreads(self.traced().map(|traced| &traced.running), n + 1),
            finals: spreads(self.traced().map(|traced| &traced.terminal), 1),
        }
    }

    /// States and parameters from their regions, controls within a scale of the reference, and even
    /// times up to the horizon, or up to `count` periods if there is none.
    pub(crate) fn probes(&self, count: usize) -> Probes {
        let (ranges, mut stream, mut u) = (self.control_ranges(), Stream::new(0, 2), Vec::new());
        for (j, &reference) in ranges.reference.iter().enumerate() {
            let below = ranges.scales[j].min(INSIDE * (reference - ranges.low[j]));
            let above = ranges.scales[j].min(INSIDE * (ranges.high[j] - reference));
            u.extend((0..count).map(|_| reference + stream.between(-below, above)));
        }
        let period = self.clock().period();
        let step = match self.horizon() {
            Horizon::Fixed(end) | Horizon::Free { high: end, .. } if end.is_finite() => {
                end / count as f64
            }
            _ => period.unwrap_or(1.0),
        };
        let whole = |time: f64| period.map_or(time, |period| period * (time / period).floor());
        let t = (0..count).map(|k| whole(k as f64 * step)).collect();
        let p = self.parameter_region().map_or_else(Vec::new, |range| range.sample(count, 1));
        Probes { x: self.region().sample(count, 0), u, t, p }
    }

    /// The centre of the parameters' range.
    pub(crate) fn usual_parameters(&self) -> Vec<f64> {
        self.parameter_region().map(Region::center).unwrap_or_default()
    }
}
