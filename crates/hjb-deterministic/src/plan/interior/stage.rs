//! One stage of a program, traced with its exact derivatives and their structural zeros.

use core_linalg::trace::{Expr, Function, TraceError, dot, gradient, jacobian};

use super::smoothing::{self, MEMORY, Smoothing};
use super::sparse::{Pattern, Sparse, is_zero};

/// A limit's size is its change over a unit move, and at least this share of its value.
const FLAT: f64 = 0.01;

/// Whether a limit `value ≤ 0` may be broken during the search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Never, since a control can always meet it.
    Hard,
    /// At a price. Then every Newton step exists, and a breach that no price removes can be
    /// reported.
    Elastic,
    /// At a price, as one of the two sides of an equation.
    Paired,
}

/// The stages at which a limit applies. A run holds a row of zeros and ones for each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    Always,
    /// Those that begin a sample.
    Samples,
    /// The same without the first, whose state is given.
    LaterSamples,
}

pub const GATES: usize = 3;

/// What the solver must know of a limit.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub kind: Kind,
    pub gate: Gate,
}

/// The symbols on which a stage is traced.
#[derive(Clone, Copy)]
pub struct Symbols<'a> {
    /// The states, the controls, and then the variables that the equations determine.
    pub z: &'a [Expr],
    /// Numbers that differ between stages.
    pub data: &'a [Expr],
    /// Numbers that all stages share.
    pub shared: &'a [Expr],
    pub smoothing: &'a Smoothing<'a>,
}

/// What a stage computes.
#[derive(Default)]
pub struct Terms {
    /// The next state. The last stage has none.
    pub next: Vec<Expr>,
    /// Values that must be zero, one for each implicit variable.
    pub equations: Vec<Expr>,
    pub cost: Expr,
    pub limits: Vec<(Expr, Limit)>,
}

/// The sizes of a stage's arguments.
#[derive(Clone, Debug)]
pub struct Shape {
    pub states: usize,
    pub controls: usize,
    /// For each variable, the place of its unit among the program's.
    pub units: Vec<usize>,
    pub data: usize,
    pub shared: usize,
}

#[derive(Debug)]
pub struct Stage {
    pub shape: Shape,
    /// The length of the next state.
    pub next: usize,
    pub limits: Vec<Limit>,
    /// `(z, data, shared, gates, scalings) → (next, equations, cost, limits)`. The scalings are the
    /// smoothing width, a factor for each limit, and the unit of each variable.
    pub values: Function,
    /// From the same, to the cost's slope and curvature over a unit move, and each limit's size.
    pub sizes: Function,
    /// With `(duals, multipliers, stiffnesses, memory, [])` too, to the Lagrangian's gradient, the
    /// cost's slope and curvature, the entries of the patterns, and the kinks' new memory.
    pub derivatives: Function,
    /// Those of the transition, the equations, the limits, and the Hessian. That is a lower
    /// triangle with the whole diagonal first, and includes the limits' stiffness.
    pub patterns: [Pattern; 4],
    /// The count of numbers that the smoothed kinks carry between iterations.
    pub memory: usize,
    pub is_smoothed: bool,
}

impl Stage {
    pub fn new(shape: Shape, mut body: impl FnMut(Symbols) -> Terms) -> Result<Self, TraceError> {
        let (size, mut next, mut limits, mut kinks) = (shape.units.len(), 0, Vec::new(), 0);
        let mut record = |offsets: usize| {
            let sizes = [size, shape.data, shape.shared, 1, offsets];
            let plain = Function::trace(sizes, |[z, data, shared, width, offsets]| {
                let smoothing = Smoothing::new(width[0], offsets);
                let terms = body(Symbols { z, data, shared, smoothing: &smoothing });
                let (rows, gaps): (Vec<Expr>, _);
                ((rows, limits), gaps) = (terms.limits.into_iter().unzip(), smoothing.into_kinks());
                (next, kinks) = (terms.next.len(), gaps.len() / 2);
                [terms.next, terms.equations, vec![terms.cost], rows, gaps].concat()
            });
            plain.map(|plain| (plain, kinks))
        };
        // The first recording counts the kinks.
        let (plain, _) =
            record(0).and_then(|first| if first.1 > 0 { record(first.1) } else { Ok(first) })?;
        let rows = limits.len();
        let (duals, zeros) = (plain.outputs() - 1 - rows - 2 * kinks, vec![Expr::default(); kinks]);
        let given = [size, shape.data, shape.shared, GATES, 1 + rows + size];
        let gated = |all: &[&[Expr]], offsets: &[Expr]| {
            let (gates, scalings) = (all[3], all[4]);
            let mut out = plain.call(&[all[0], all[1], all[2], &scalings[..1], offsets]);
            out[duals] *= gates[Gate::Always as usize];
            for (row, limit) in limits.iter().enumerate() {
                // A limit that does not apply is the constant −1, which needs no case of its own.
                let (gate, value) = (gates[limit.gate as usize], out[duals + 1 + row]);
                out[duals + 1 + row] = gate * scalings[1 + row] * value + (gate - 1.0);
            }
            out
        };
        let values =
            Function::trace(given, |all| gated(&all, &zeros).into_iter().take(duals + 1 + rows))?;
        let sizes = Function::trace(given, |[z, data, shared, gates, scalings]| {
            let (out, units) =
                (plain.call(&[z, data, shared, &scalings[..1], &zeros]), &scalings[1 + rows..]);
            let limits = &out[duals + 1..][..rows];
            let normals = jacobian(limits, z);
            let limits = normals.chunks(size).zip(limits).map(|(normal, value)| {
                let slope: Expr = normal.iter().zip(units).map(|(a, unit)| a.abs() * unit).sum();
                slope.max(FLAT * value.abs())
            });
            cost_scale(gates[0] * out[duals], z, units)
                .into_iter()
                .chain(limits)
                .collect::<Vec<_>>()
        })?;

        let mut patterns: [Pattern; 4] = Default::default();
        let arguments = [&given[..], &[duals, rows, rows, MEMORY * kinks]].concat();
        let with_offsets = Function::try_trace(&[&arguments[..], &[kinks]].concat(), |all| {
            let (out, sizes) = (gated(all, all[9]), [next, duals, rows]);
            Ok::<_, TraceError>(differentiate(all, &out, sizes, &mut patterns))
        })?;
        let derivatives = match kinks {
            0 => with_offsets,
            _ => Function::try_trace(&[&arguments[..], &[0]].concat(), |all| {
                Ok::<_, TraceError>(with_offsets.call(&[&all[..9], &[&zeros]].concat()))
            })?,
        };
        let (memory, is_smoothed) = (MEMORY * kinks, plain.degree(3) != Some(0));
        Ok(Self { shape, next, limits, values, sizes, derivatives, patterns, memory, is_smoothed })
    }

    /// The number of variables.
    pub fn size(&self) -> usize {
        self.shape.units.len()
    }

    /// The states and the controls, which the Riccati recursion sees.
    pub fn explicit(&self) -> usize {
        self.shape.states + self.shape.controls
    }

    pub fn implicit(&self) -> usize {
        self.size() - self.explicit()
    }

    /// The number of equations, the transition's included.
    pub fn duals(&self) -> usize {
        self.next + self.implicit()
    }

    /// The unit of an equation is that of the variable that it determines.
    #[inline(always)]
    pub fn unit_of_equation(&self, scalings: &[f64], i: usize) -> f64 {
        let variable = if i < self.next { i } else { self.explicit() + i - self.next };
        scalings[1 + self.limits.len() + variable]
    }

    /// The four patterns with their entries, from a block of the derivatives' outputs.
    pub fn matrices<'a>(&'a self, derivatives: &'a [f64], stride: usize) -> [Sparse<'a>; 4] {
        let mut rest = &derivatives[(self.size() + 2) * stride..];
        self.patterns.each_ref().map(|Pattern(places)| {
            let values;
            (values, rest) = rest.split_at(places.len() * stride);
            Sparse { places, values, stride }
        })
    }
}

/// The outputs of [`Stage::derivatives`], from its arguments and the offsets of the kinks' roots.
fn differentiate(
    all: &[&[Expr]],
    out: &[Expr],
    [next, duals, rows]: [usize; 3],
    patterns: &mut [Pattern; 4],
) -> Vec<Expr> {
    let (z, size, cost) = (all[0], all[0].len(), out[duals]);
    let (limits, kinks) = out[duals + 1..].split_at(rows);
    let lagrangian = cost + dot(all[5], &out[..duals]) + dot(all[6], limits);
    let mut slope = gradient(lagrangian, &[z, all[9]].concat());
    let weights = slope.split_off(size);
    let (mut hessian, normals, mut memory) = (jacobian(&slope, z), jacobian(limits, z), Vec::new());
    let mut stiffen = |normal: &[Expr], stiffness: Expr| {
        let columns: Vec<_> = (0..size).filter(|&j| !is_zero(normal[j])).collect();
        for (last, &i) in columns.iter().enumerate() {
            for &j in &columns[..=last] {
                hessian[i * size + j] += stiffness * normal[i] * normal[j];
            }
        }
    };
    normals.chunks(size).zip(all[7]).for_each(|(normal, &stiffness)| stiffen(normal, stiffness));
    for ((kink, weight), before) in kinks.chunks(2).zip(weights).zip(all[8].chunks(MEMORY)) {
        let (stiffness, now) = smoothing::added_curvature(kink[0], kink[1], weight, before);
        stiffen(&gradient(kink[0], z), stiffness);
        memory.extend(now);
    }
    let (moves, [transition, equations, limits, lower]) = (jacobian(&out[..duals], z), patterns);
    lower.0.extend((0..size as u32).map(|i| (i, i)));
    [
        slope,
        cost_scale(cost, z, &all[4][1 + rows..]).into(),
        transition.take(&moves[..next * size], size, |_, _| true),
        equations.take(&moves[next * size..], size, |_, _| true),
        limits.take(&normals, size, |_, _| true),
        (0..size).map(|i| hessian[i * size + i]).collect(),
        lower.take(&hessian, size, |i, j| j < i),
        memory,
    ]
    .concat()
}

/// The first and the second order of what a move of one unit in each variable does to the cost.
fn cost_scale(cost: Expr, z: &[Expr], units: &[Expr]) -> [Expr; 2] {
    let slopes = gradient(cost, z);
    let curvatures = jacobian(&slopes, z);
    let sum = |term: &dyn Fn(usize) -> Expr| (0..z.len()).map(|j| term(j).abs() * units[j]).sum();
    [sum(&|j| slopes[j]), sum(&|j| 0.5 * curvatures[j * z.len() + j] * units[j])]
}
