//! Detects a forcing that steps of a fixed length miss: a pulse between their stages, or a period that
//! divides them. Steps of half the length may miss it too, so halving would not show the error.

use super::Tableau;
use crate::check::{self, InputError};
use crate::progress::{self, Cancelled};
use crate::trace::{Expr, Function, TraceError, Workspace};

/// The scan looks at so many times over the horizon, or at so many in each step if that is more.
const SCAN: [usize; 2] = [1 << 14, 32];

/// A scan is refined until it knows the area of a brief pulse to this share, which is a quarter of the
/// tightest default tolerance for steps.
const RESOLVED: f64 = 2.5e-3;

/// Refinement ends at so many times over the horizon.
const LONGEST_SCAN: usize = 1 << 20;

/// Cutting a step into parts reveals its error if that shrinks the error nearly as much as halving
/// does for a smooth forcing: to within this factor.
const SLACK: f64 = 1.2;

/// A pulse is suspected where the forcing's bound between two samples exceeds this many times the
/// range of all the samples.
const HIDDEN: f64 = 4.0;

/// About how many times are evaluated together.
const AT_ONCE: usize = 1024;

/// The shares of a step at which a quadrature looks, each with its weight.
type Rule = Vec<(f64, f64)>;

impl Tableau {
    /// Into how many parts each of `steps` equal steps must be cut for a comparison with the parts to
    /// reveal the steps' error. That is two unless `rates(t, x)` is too brief or too quick for them.
    ///
    /// The rates, which begin with those of the states, are scanned over the horizon.
    pub fn parts_to_compare<E: From<TraceError> + From<Cancelled> + From<InputError>>(
        &self,
        rates: impl FnOnce(Expr, &[Expr]) -> Vec<Expr>,
        state: &[f64],
        horizon: f64,
        steps: usize,
    ) -> Result<usize, E> {
        let forcing = forcing(rates, state)?;
        if forcing.outputs() == 0 {
            return Ok(2);
        }
        // An odd count shares no period with the parts.
        let mut points = (SCAN[0] / steps).max(SCAN[1]) | 1;
        let mut found = scan(&forcing, &[1, 2].map(|n| self.rule(n)), points, horizon, steps)?;
        let hidden = found.hidden(&forcing, horizon, points * steps)?.0;
        let wanted = (points as f64 * found.blur() / RESOLVED) as usize;
        let wanted = if hidden > 0.0 { usize::MAX } else { wanted }.min(LONGEST_SCAN / steps) | 1;
        if wanted > points {
            points = wanted;
            found = scan(&forcing, &[1, 2].map(|n| self.rule(n)), points, horizon, steps)?;
        }
        if hidden > 0.0 {
            // For a smooth forcing the bound shrinks with the spacing. For a real pulse it does not.
            let (still, time) = found.hidden(&forcing, horizon, points * steps)?;
            let requirement = "a millionth of the horizon or more: follow the times about it apart";
            let name = format!("the length of the pulse at time {time:.6e}");
            check::range(&name, 0.0, still < 0.5 * hidden, requirement)?;
        }
        let left = SLACK * 0.5f64.powi(self.order as i32);
        let mut parts = 2;
        while !found.reveals(left) && parts < points {
            parts *= 2;
            found = scan(&forcing, &[1, parts].map(|n| self.rule(n)), points, horizon, steps)?;
        }
        Ok(parts)
    }

    /// The quadrature that this method makes of a step in so many parts.
    fn rule(&self, parts: usize) -> Rule {
        let offsets = [0.0].into_iter().chain(self.rows.iter().map(|row| row.iter().sum()));
        let stages = offsets.zip(self.rows[self.rows.len() - 1]);
        let scaled = |part| {
            let n = parts as f64;
            stages.clone().map(move |(offset, weight)| ((part as f64 + offset) / n, weight / n))
        };
        (0..parts).flat_map(scaled).collect()
    }
}

/// The rates that change with the time alone. A state with a constant rate is a clock, and the others
/// are held near `state`. A comparison on them may change later, so it is also tried both ways.
fn forcing(
    rates: impl FnOnce(Expr, &[Expr]) -> Vec<Expr>,
    state: &[f64],
) -> Result<Function, TraceError> {
    let whole = Function::trace([1, state.len()], |[t, x]| rates(t[0], x))?;
    let speeds = &whole.constants()[..state.len()];
    if whole.degree(0) == Some(0) && speeds.iter().flatten().all(|&speed| speed == 0.0) {
        return Function::trace([1], |_| Vec::<Expr>::new());
    }
    let clocked = Function::trace([1, state.len()], |[t, held]| {
        let at = |(i, speed): (usize, &Option<f64>)| {
            speed.map_or(held[i], |speed| state[i] + speed * t[0])
        };
        whole.call(&[t, &speeds.iter().enumerate().map(at).collect::<Vec<_>>()])
    })?;
    // A forcing may multiply something that is zero at the start, such as a speed or a difference.
    let nudged = |(i, x): (usize, &f64)| (x + 1e-3 * (x.abs() + 1e-6) / (2 + i) as f64).into();
    let held: Vec<Expr> = state.iter().enumerate().map(nudged).collect();
    Function::trace([1], |[t]| {
        let mut all = clocked.call(&[t, &held]);
        let count = all.len();
        for truth in [true, false] {
            let gated = clocked
                .call_with_gates(&[t, &held], 0, truth)
                .into_iter()
                .zip(all[..count].to_vec());
            all.extend(gated.filter(|(gated, own)| !gated.is(*own)).map(|(gated, _)| gated));
        }
        all.into_iter().filter(|rate| rate.as_constant().is_none())
    })
}

/// What a scan found of each output of a forcing, in units of a step's mean.
struct Scan(Vec<Output>);

#[derive(Clone)]
struct Output {
    low: f64,
    high: f64,
    /// The sum of the steps' means.
    sum: f64,
    /// The area between the output and the nearer of its extremes.
    area: f64,
    /// The error that the scan itself may make at one jump.
    unknown: f64,
    /// For whole steps and for their parts, the largest error in one step.
    worst: [f64; 2],
    /// Likewise the sum of the errors, in which those at the two edges of a pulse may cancel.
    net: [f64; 2],
}

impl Scan {
    /// The largest share of an output's area that is unknown.
    fn blur(&self) -> f64 {
        let blur = |o: &Output| o.unknown / o.area;
        self.0.iter().map(blur).filter(|blur| blur.is_finite()).fold(0.0, f64::max)
    }

    /// The height of the tallest pulse that lies unseen between two of so many times, and when it is.
    fn hidden(
        &self,
        forcing: &Function,
        horizon: f64,
        count: usize,
    ) -> Result<(f64, f64), TraceError> {
        let (strays, count, mut tallest) = (forcing.strays()?, count.min(LONGEST_SCAN), (0.0, 0.0));
        let (mut space, mut values) = (Workspace::default(), vec![0.0; self.0.len() * AT_ONCE]);
        for first in (0..count).step_by(AT_ONCE) {
            let time = |k: usize| (first + k).min(count) as f64 * horizon / count as f64;
            let times: Vec<f64> = (0..=AT_ONCE).map(time).collect();
            strays.eval_block(&mut space, AT_ONCE, &[&times[..AT_ONCE], &times[1..]], &mut values);
            for (k, &stray) in values.iter().enumerate() {
                let Output { low, high, .. } = self.0[k / AT_ONCE];
                if stray.is_finite() && stray > tallest.0 && stray > HIDDEN * (high - low) {
                    tallest = (stray, times[k % AT_ONCE]);
                }
            }
        }
        Ok(tallest)
    }

    /// Whether the parts have at most the share `left` of the whole steps' errors.
    fn reveals(&self, left: f64) -> bool {
        self.0.iter().all(|o| {
            let shrinks =
                |[whole, parts]: [f64; 2]| parts.abs() <= o.unknown.max(left * whole.abs());
            shrinks(o.worst) && shrinks(o.net)
        })
    }
}

/// Compares two rules with the mean over this many `points` of each step.
fn scan(
    forcing: &Function,
    rules: &[Rule; 2],
    points: usize,
    horizon: f64,
    steps: usize,
) -> Result<Scan, Cancelled> {
    let (length, share) = (horizon / steps as f64, 1.0 / points as f64);
    let fine: Rule = (0..points).map(|j| ((j as f64 + 0.5) * share, share)).collect();
    let (low, high, none) = (f64::INFINITY, f64::NEG_INFINITY, [0.0; 2]);
    let unseen = Output { low, high, sum: 0.0, area: 0.0, unknown: 0.0, worst: none, net: none };
    let mut outputs = vec![unseen; forcing.outputs()];
    let (mut space, mut times, mut values) = (Workspace::default(), Vec::new(), Vec::new());
    let at_once = AT_ONCE.div_ceil(points);
    for first in (0..steps).step_by(at_once) {
        progress::report("scanning the forcing", first, Some(steps))?;
        let count = at_once.min(steps - first);
        let mut means = |rule: &Rule| -> Vec<f64> {
            times.clear();
            for step in first..first + count {
                times.extend(rule.iter().map(|(offset, _)| (step as f64 + offset) * length));
            }
            values.resize(outputs.len() * times.len(), 0.0);
            forcing.eval_block(&mut space, times.len(), &[&times], &mut values);
            for (o, all) in outputs.iter_mut().zip(values.chunks(times.len())) {
                all.iter().for_each(|&x| (o.low, o.high) = (o.low.min(x), o.high.max(x)));
            }
            let mean = |step: &[f64]| step.iter().zip(rule).map(|(x, node)| x * node.1).sum();
            values.chunks(rule.len()).map(mean).collect()
        };
        let (right, found) = (means(&fine), rules.each_ref().map(means));
        for (k, right) in right.iter().enumerate() {
            let o = &mut outputs[k / count];
            o.sum += right;
            for (rule, error) in found.iter().map(|found| found[k] - right).enumerate() {
                o.worst[rule] = o.worst[rule].max(error.abs());
                o.net[rule] += error;
            }
        }
    }
    for o in &mut outputs {
        let rounding = (1e-12 + 1e-15 * steps as f64) * o.high.max(-o.low);
        o.unknown = 0.5 * share * (o.high - o.low) + rounding;
        // This floor keeps rounding from being taken for a brief pulse.
        o.area = (o.sum - o.low * steps as f64).min(o.high * steps as f64 - o.sum);
        o.area = o.area.max(rounding / RESOLVED);
    }
    Ok(Scan(outputs))
}
