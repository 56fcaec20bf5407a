//! Jumps in a flow's model, as `where`, `sign` and tables make them.
//!
//! A jump at a known time becomes a node of the mesh. A jump whose time depends on the plan has no
//! derivative by that time, so it is spread into a smooth ramp, which the search narrows.

use core_linalg::trace::{Expr, Function, Switch, TraceError, Workspace};

use super::kinks::{Samples, part};
use super::mesh::{MARGIN, MOST_STAGES, Mesh};
use super::path::Start;
use crate::Clock;

/// The most halvings in the search for the jumps of one mesh: enough to locate one in each stage to
/// the last bit.
const MOST_HALVINGS: usize = 64 * MOST_STAGES;

/// One number for each switch of `function`.
fn switches(
    function: &Function,
    pick: impl Fn(Switch, Expr) -> Expr,
) -> Result<Function, TraceError> {
    Function::try_trace(function.arguments(), |at| {
        let mut picked = Vec::new();
        function.call_with_switches(at, |switch, value| {
            picked.push(pick(switch, value));
            value
        });
        Ok(picked)
    })
}

/// Whether each output of a function of `(x, u, t, p)` reads the state, the control and the time.
fn reads(function: &Function) -> Vec<[bool; 3]> {
    let read = [0, 1, 2].map(|argument| function.dependencies(argument));
    (0..function.outputs()).map(|k| read.each_ref().map(|read| !read[k].is_empty())).collect()
}

/// `running` with ramps in its first `ramped` outputs, and the place on each ramp, from −1 to 1.
///
/// The time argument holds the time and then the ramps' width, relative to the typical size of each
/// switch's condition. Jumps in time alone are ramps only if the end `is_free`, since they then
/// move along the mesh.
pub fn with_ramps(
    running: &Function,
    ramped: usize,
    is_free: bool,
    samples: &Samples,
) -> Result<[Function; 2], TraceError> {
    let leads = switches(&part(running, |output| output < ramped)?, |switch, _| switch.lead)?;
    let moving = reads(&leads).into_iter().map(|[x, _, t]| x || t && is_free);
    let ramps: Vec<(usize, f64)> = (samples.sizes(&leads).into_iter().enumerate().zip(moving))
        .filter_map(|(ramp, moves)| moves.then_some(ramp))
        .collect();
    let places = Function::try_trace(running.arguments(), |at| {
        let (leads, width) = (leads.call(at), at[2][1]);
        Ok::<_, TraceError>(ramps.iter().map(|&(k, size)| leads[k] / (size * width)).collect())
    })?;
    let exact = part(running, |output| output < ramped)?;
    let blended = Function::try_trace(running.arguments(), |at| {
        let (mut outputs, own) = (running.call(at), exact.call(at));
        for (&(k, _), place) in ramps.iter().zip(places.call(at)) {
            let mut count = 0..;
            let others = exact.call_with_switches(at, |switch, value| {
                if count.next() == Some(k) { switch.other } else { value }
            });
            // The other side's share falls from a half to nothing, with two smooth derivatives.
            let s = place * place.sign();
            let share = 0.5 - s * (15.0 - s * s * (10.0 - 3.0 * s * s)) / 16.0;
            for (output, (&own, other)) in outputs.iter_mut().zip(own.iter().zip(others)) {
                // The other branch may be undefined here, as where a switch guards a logarithm.
                let counts = s.lt(1.0) * (other - own).powi(2).lt(f64::INFINITY);
                *output += counts.select(share * (other - own), 0.0);
            }
        }
        Ok::<_, TraceError>(outputs)
    })?;
    Ok([blended, places])
}

/// Finds the jumps that depend on the time alone.
#[derive(Debug)]
pub struct Timetable {
    /// From two times and the parameters to whether a switch differs at them, and whether one may
    /// differ in between.
    between: Function,
}

impl Timetable {
    /// There is none if `running` has no such jumps.
    pub fn new(running: &Function) -> Result<Option<Self>, TraceError> {
        let all = switches(running, |_, value| value)?;
        let (read, sizes) = (reads(&all), running.arguments());
        let timed = part(&all, |k| read[k] == [false, false, true])?;
        if timed.outputs() == 0 {
            return Ok(None);
        }
        let (strays, [x, u]) = (timed.strays()?, [0, 1].map(|i| vec![Expr::default(); sizes[i]]));
        let between = Function::trace([2, sizes[3]], |[times, p]| {
            let times = [0, 1].map(|end| [times[end], 0.0.into()]);
            let [from, to] = times.each_ref().map(|t| [&x[..], &u, t, p]);
            let pairs = timed.call(&from).into_iter().zip(timed.call(&to));
            let strays = strays.call(&[from, to].concat());
            [
                pairs.map(|(a, b)| (a - b).abs().gt(0.0)).sum(),
                strays.iter().map(|s| s.gt(0.0)).sum(),
            ]
        })?;
        Ok(Some(Self { between }))
    }

    /// Makes `fine` from `coarse` with a node at each jump. Returns whether all of them were found.
    pub fn cut(
        &self,
        workspace: &mut Workspace,
        (start, clock): (Start, Clock),
        coarse: &Mesh,
        fine: &mut Mesh,
    ) -> bool {
        let mut between = |times: [f64; 2]| {
            let mut out = [0.0; 2];
            self.between.eval(
                workspace,
                &[&times.map(|t| start.time + t), start.parameters],
                &mut out,
            );
            out.map(|count| count > 0.0)
        };
        let (mut jumps, mut halvings) = (std::mem::take(&mut fine.jumps), 0);
        jumps.clear();
        for node in coarse.nodes.windows(2) {
            let margin = MARGIN * (start.time.abs() + node[1]);
            // An existing node may already lie at a jump.
            if node[0] > 0.0 && between([node[0] - margin, node[0] + margin])[0] {
                jumps.push(node[0]);
            }
            let inside = [node[0] + margin, node[1] - margin];
            halve(&mut between, inside, margin, &mut jumps, &mut halvings);
        }
        fine.cut(coarse, clock, |k| {
            let [first, last] =
                [k, k + 1].map(|k| jumps.partition_point(|&at| at < coarse.nodes[k]));
            jumps[first..last].iter().copied().filter(move |&at| at > coarse.nodes[k])
        });
        fine.jumps = jumps;
        halvings < MOST_HALVINGS
    }
}

/// Adds the jumps between two times, in order. Those within a `margin` of each other are one.
fn halve(
    between: &mut impl FnMut([f64; 2]) -> [bool; 2],
    [from, to]: [f64; 2],
    margin: f64,
    jumps: &mut Vec<f64>,
    halvings: &mut usize,
) {
    let ([differs, may_differ], middle) = (between([from, to]), from.midpoint(to));
    if to - from <= margin * f64::EPSILON / MARGIN {
        let is_new = jumps.last().is_none_or(|last| from - last > margin);
        jumps.extend((differs && is_new).then_some(middle));
    } else if (differs || may_differ) && *halvings < MOST_HALVINGS {
        *halvings += 1;
        halve(between, [from, middle], margin, jumps, halvings);
        halve(between, [middle, to], margin, jumps, halvings);
    }
}
