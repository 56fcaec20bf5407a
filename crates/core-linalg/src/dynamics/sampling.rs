//! What steps of a fixed length miss of a forcing: a pulse between their stages, or a period that
//! divides them. Steps of half the length may miss it too, and then agree with them.

use std::iter::successors;

use super::Tableau;
use crate::progress::{self, Cancelled};
use crate::trace::{Expr, Function, TraceError, Workspace};

/// The scan looks at so many times over the horizon, or at so many in each step if that is more.
const SCAN: [usize; 2] = [1 << 14, 32];

/// Parts reveal a step's error if they leave at most this many times what halves leave of a smooth
/// forcing's.
const SLACK: f64 = 1.2;

/// About how many times are evaluated together.
const AT_ONCE: usize = 1024;

/// The shares of a step at which a quadrature looks, each with its weight.
type Rule = Vec<(f64, f64)>;

impl Tableau {
    /// Into how many parts each of `steps` equal steps must be cut for a comparison with the parts to
    /// reveal the steps' error. That is two unless `rates(t, x)` is too brief or too quick for them.
    ///
    /// The rates are scanned over the horizon, with the state held near `state`.
    pub fn parts_to_compare<E: From<TraceError> + From<Cancelled>>(
        &self,
        rates: impl FnOnce(Expr, &[Expr]) -> Vec<Expr>,
        state: &[f64],
        horizon: f64,
        steps: usize,
    ) -> Result<usize, E> {
        // A forcing may multiply something that is zero at the start, such as a speed or a difference.
        let nudged = |(i, x): (usize, &f64)| (x + 1e-3 * (x.abs() + 1e-6) / (2 + i) as f64).into();
        let held: Vec<Expr> = state.iter().enumerate().map(nudged).collect();
        let forcing = Function::trace([1], |[t]| {
            rates(t[0], &held).into_iter().filter(|rate| rate.as_constant().is_none())
        })?;
        if forcing.outputs() == 0 {
            return Ok(2);
        }
        // An odd count shares no period with the parts.
        let points = (SCAN[0] / steps).max(SCAN[1]) | 1;
        let left = SLACK * 0.5f64.powi(self.order as i32);
        let finer = successors(Some(4), |parts| Some(2 * parts)).take_while(|&n| n < 2 * points);
        for tried in [vec![2], finer.collect()] {
            let rules: Vec<Rule> = [1].iter().chain(&tried).map(|&n| self.rule(n)).collect();
            let (errors, unknown) = worst_errors(&forcing, &rules, points, horizon, steps)?;
            let reveals = |error: &Vec<f64>| {
                (0..error.len()).all(|i| error[i] <= unknown[i].max(left * errors[0][i]))
            };
            if let Some(level) = errors[1..].iter().position(reveals) {
                return Ok(tried[level]);
            }
        }
        Ok(points.next_power_of_two())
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

/// For each rule and output, its largest error in a step's mean, beside a scan of so many `points`.
/// Then for each output, the error that the scan itself may make.
fn worst_errors(
    forcing: &Function,
    rules: &[Rule],
    points: usize,
    horizon: f64,
    steps: usize,
) -> Result<(Vec<Vec<f64>>, Vec<f64>), Cancelled> {
    let (outputs, length, share) = (forcing.outputs(), horizon / steps as f64, 1.0 / points as f64);
    let scan: Rule = (0..points).map(|j| ((j as f64 + 0.5) * share, share)).collect();
    let mut errors = vec![vec![0.0f64; outputs]; rules.len()];
    let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; outputs];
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
            values.resize(outputs * times.len(), 0.0);
            forcing.eval_block(&mut space, times.len(), &[&times], &mut values);
            for (range, all) in ranges.iter_mut().zip(values.chunks(times.len())) {
                *range = all.iter().fold(*range, |[low, high], x| [low.min(*x), high.max(*x)]);
            }
            let mean = |step: &[f64]| step.iter().zip(rule).map(|(x, node)| x * node.1).sum();
            values.chunks(rule.len()).map(mean).collect()
        };
        let right = means(&scan);
        for (rule, worst) in rules.iter().zip(&mut errors) {
            for (k, (found, right)) in means(rule).iter().zip(&right).enumerate() {
                worst[k / count] = worst[k / count].max((found - right).abs());
            }
        }
    }
    let unknown = |&[low, high]: &[f64; 2]| 0.5 * share * (high - low) + 1e-12 * high.max(-low);
    Ok((errors, ranges.iter().map(unknown).collect()))
}
