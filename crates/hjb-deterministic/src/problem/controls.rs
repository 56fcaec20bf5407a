//! A control at which to try a new model, and the size of a change in each control that matters.

use super::{Horizon, Region};
use crate::hamiltonian::Controls;
use crate::model::{Equations, Scratch};
use crate::{Error, batch};

/// The states at which the model must be finite.
const PROBES: usize = 256;

/// The reference value and the scale of each control. The reference is near `given`, if there is
/// one.
pub(super) fn measure(
    equations: &Equations,
    region: &Region,
    [low, high]: [Vec<f64>; 2],
    given: Option<Vec<f64>>,
    horizon: Horizon,
) -> Result<Controls, Error> {
    let given = given.or_else(|| distant_control(equations, region, [&low, &high]));
    let reference = finite_control(equations, region, [&low, &high], given)?;
    let scales = control_scales(equations, region, [&low, &high], &reference, horizon);
    Ok(Controls { low, high, reference, scales })
}

/// A control at which the model is finite over as much of the region as can be found.
///
/// Zero will not do for a cost such as `−ln a`, so a state is an error only if every try fails.
fn finite_control(
    equations: &Equations,
    region: &Region,
    [low, high]: [&[f64]; 2],
    given: Option<Vec<f64>>,
) -> Result<Vec<f64>, Error> {
    let within = |pick: &dyn Fn(usize) -> f64| -> Vec<f64> {
        (0..low.len()).map(|j| pick(j).clamp(low[j], high[j])).collect()
    };
    let inside = |share: f64| {
        within(&|j| match (low[j].is_finite(), high[j].is_finite()) {
            (true, true) => low[j] + share * (high[j] - low[j]),
            (true, false) => low[j] + share,
            (false, true) => high[j] - share,
            (false, false) => 2.0 * share,
        })
    };
    // Zero, but off the bounds, where a cost such as `−√a` has no derivative.
    let near_zero = |j: usize| {
        let step = |bound: f64| 0.5 * (high[j] - low[j]).min(bound.abs().max(1.0));
        match (low[j] >= 0.0, high[j] <= 0.0) {
            (true, _) => low[j] + step(low[j]),
            (_, true) => high[j] - step(high[j]),
            _ => 0.0,
        }
    };
    let preferred = within(&|j| given.as_ref().map_or_else(|| near_zero(j), |given| given[j]));
    let tries = [preferred, inside(0.5), inside(0.01), inside(0.99), within(&|_| -1.0)];

    let (states, x) = (region.states(), region.sample(PROBES, 0));
    let mut out = vec![0.0; (states + 1) * PROBES];
    let mut faults = Vec::new();
    for control in &tries {
        equations.evaluate(&mut Default::default(), &x, &batch::repeat(control, PROBES), &mut out);
        let fault = |s| batch::sample(&out, PROBES, s).enumerate().find(|out| !out.1.is_finite());
        let found: Vec<_> = (0..PROBES).map(fault).collect();
        if found.iter().all(Option::is_none) {
            return Ok(control.clone());
        }
        faults.push(found);
    }
    let best = (0..tries.len()).min_by_key(|&k| faults[k].iter().flatten().count()).unwrap_or(0);
    for (s, fault) in faults[best].iter().enumerate() {
        if let Some((i, value)) = *fault
            && faults.iter().all(|found| found[s].is_some())
        {
            let output = if i < states { format!("dynamics[{i}]") } else { "the cost".into() };
            let state = batch::sample(&x, PROBES, s).collect();
            return Err(Error::NotFinite { output, value, state, control: tries[best].clone() });
        }
    }
    Ok(tries[best].clone())
}

/// The typical size of each control: the change in it that alters the cost, or one of the
/// velocities, as much as the state does across the region. It is at most half the control's range.
///
/// A control may drive only outputs that do not vary with the state, as a force on a free mass
/// does. Its size is then that which takes some state across the region at the plant's fastest
/// rate, or within the `horizon`.
fn control_scales(
    equations: &Equations,
    region: &Region,
    [low, high]: [&[f64]; 2],
    reference: &[f64],
    horizon: Horizon,
) -> Vec<f64> {
    const COUNT: usize = 8;
    let (x, rows) = (region.sample(COUNT, 0), region.states() + 1);
    let mut scratch = Scratch::default();
    let mut evaluate = |control: &[f64]| {
        let mut out = vec![0.0; rows * COUNT];
        equations.evaluate(&mut scratch, &x, &batch::repeat(control, COUNT), &mut out);
        out
    };
    let base = evaluate(reference);
    let spread =
        |row: &[f64]| row.iter().copied().fold(0.0, |most, value| (value - row[0]).abs().max(most));
    let mut spreads: Vec<f64> = base.chunks(COUNT).map(spread).collect();
    let widths: Vec<f64> =
        region.high().iter().zip(region.low()).map(|(high, low)| high - low).collect();
    let rates = spreads.iter().zip(&widths).map(|(spread, width)| spread / width);
    let slowest = if let Horizon::Fixed(end) = horizon { end.recip() } else { 0.0 };
    let rate = rates.filter(|rate| rate.is_finite()).fold(slowest, f64::max);
    // With a deadline, a velocity must change enough to cross the region in time, however weak the
    // drag or the spring that it already feels.
    for (spread, width) in spreads.iter_mut().zip(&widths).filter(|pair| *pair.0 > 0.0) {
        *spread = spread.max(slowest * width);
    }
    let crossings: Vec<f64> = widths.iter().map(|width| rate * width).chain([0.0]).collect();
    // The least power of four by which control `j` changes some output as much as `enough`.
    let mut exponent = |j: usize, enough: &[f64]| {
        let sign = if high[j] - reference[j] >= reference[j] - low[j] { 1.0 } else { -1.0 };
        let mut matters = |exponent: i32| {
            let mut control = reference.to_vec();
            control[j] += sign * 4f64.powi(exponent);
            let changes = |(k, moved): (usize, &f64)| {
                let enough = enough[k / COUNT];
                base[k].is_finite()
                    && (moved.is_nan() || (enough > 0.0 && (moved - base[k]).abs() >= enough))
            };
            evaluate(&control).iter().enumerate().any(changes)
        };
        // Search outwards from one: most scales are near it, and a saturating control may never
        // matter.
        if matters(0) {
            (-40..0).rev().find(|&exponent| !matters(exponent)).map(|exponent| exponent + 1)
        } else {
            (1..40).find(|&exponent| matters(exponent))
        }
    };
    let scale = |j: usize| {
        let exponent = exponent(j, &spreads).or_else(|| exponent(j, &crossings));
        let half_range = if high[j] > low[j] { 0.5 * (high[j] - low[j]) } else { f64::INFINITY };
        (0.5 * 4f64.powi(exponent.unwrap_or(0))).min(half_range)
    };
    (0..low.len()).map(scale).collect()
}

/// The control of least running cost, if it is too far from zero for zero to be typical: for
/// example a heater's watts, whose cost is measured from their usual value.
fn distant_control(
    equations: &Equations,
    region: &Region,
    bounds: [&[f64]; 2],
) -> Option<Vec<f64>> {
    /// How many of its own scales make a control distant.
    const DISTANT: f64 = 30.0;
    let near = finite_control(equations, region, bounds, None).ok()?;
    let scales = control_scales(equations, region, bounds, &near, Horizon::Endless);
    let (x, mut scratch, mut out) =
        (region.sample(1, 0), Scratch::default(), vec![0.0; region.states() + 1]);
    let mut best = near.clone();
    for (j, scale) in scales.iter().enumerate() {
        let mut cost = |value: f64| {
            let control = [&best[..j], &[value], &best[j + 1..]].concat();
            equations.evaluate(&mut scratch, &x, &control, &mut out);
            out[x.len()]
        };
        // The vertex of a parabola, which must be a true minimum within the bounds.
        let [below, at, above] =
            [-1.0, 0.0, 1.0].map(|side| cost(near[j] + side * DISTANT * scale));
        let step = 0.5 * DISTANT * scale * (below - above) / (below - 2.0 * at + above);
        let [short, there, beyond] = [0.9, 1.0, 1.1].map(|share| cost(near[j] + share * step));
        let is_inside = bounds[0][j] < near[j] + step && near[j] + step < bounds[1][j];
        if step.abs() > DISTANT * scale && is_inside && there < short.min(beyond) {
            best[j] += step;
        }
    }
    (best != near).then_some(best)
}
