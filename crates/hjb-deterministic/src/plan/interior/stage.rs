//! One stage of a program, traced with its exact derivatives and their structural zeros.

use core_linalg::trace::{Expr, Function, TraceError, dot, gradient, jacobian};

use super::sparse::{Pattern, is_zero};

/// How a limit `value ≤ 0` may give way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Give {
    /// Never: a control can always meet it.
    Rigid,
    /// At a price, so that every Newton step exists, and a breach that no price removes is named.
    Elastic,
    /// Likewise, as one of the two sides of an equation.
    Paired,
}

/// What the solver must know of a limit.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub give: Give,
    pub gate: Gate,
}

/// The stages at which a limit holds. Each is a row of a run's gates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    Always,
    /// Those that begin a sample.
    Samples,
    /// The same without the first, whose state is given.
    LaterSamples,
}

pub const GATES: usize = 3;

/// The symbols on which a stage is traced.
#[derive(Clone, Copy)]
pub struct Symbols<'a> {
    /// The states, the controls, and then the variables that the equations determine.
    pub z: &'a [Expr],
    /// Numbers that differ between stages.
    pub data: &'a [Expr],
    /// Numbers that all stages share.
    pub shared: &'a [Expr],
    /// How far to round off kinks, relative to their size. It vanishes with the barrier.
    pub blur: Expr,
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

/// Where a limit is flat, its size is this share of its value.
const FLAT: f64 = 0.01;

#[derive(Debug)]
pub struct Stage {
    pub shape: Shape,
    /// The length of the next state.
    pub next: usize,
    pub limits: Vec<Limit>,
    /// `(z, data, shared, gates, dials) → (next, equations, cost, limits)`. The dials are the
    /// blur, a factor for each limit, and the unit of each variable.
    pub values: Function,
    /// From the same, to the cost's slope and curvature over a unit move, and each limit's size.
    pub sizes: Function,
    /// With `(duals, multipliers, stiffnesses)` too, to the Lagrangian's gradient, the cost's slope
    /// and curvature over a unit move, and the entries of the four patterns.
    pub derivatives: Function,
    pub transition: Pattern,
    pub equations: Pattern,
    pub normals: Pattern,
    /// The lower triangle, with the whole diagonal first. It includes the limits' stiffness.
    pub hessian: Pattern,
    pub is_blurred: bool,
}

impl Stage {
    pub fn new(shape: Shape, body: impl FnOnce(Symbols) -> Terms) -> Result<Self, TraceError> {
        let size = shape.units.len();
        let (mut next, mut limits) = (0, Vec::new());
        let plain =
            Function::trace([size, shape.data, shape.shared, 1], |[z, data, shared, blur]| {
                let terms = body(Symbols { z, data, shared, blur: blur[0] });
                let rows: Vec<Expr>;
                (next, (rows, limits)) = (terms.next.len(), terms.limits.into_iter().unzip());
                [terms.next, terms.equations, vec![terms.cost], rows].concat()
            })?;
        let (rows, duals) = (limits.len(), plain.outputs() - limits.len() - 1);
        let given = [size, shape.data, shape.shared, GATES, 1 + rows + size];
        let values = Function::trace(given, |[z, data, shared, gates, dials]| {
            let mut out = plain.call(&[z, data, shared, &dials[..1]]);
            out[duals] *= gates[0];
            for (row, limit) in limits.iter().enumerate() {
                // A limit that does not apply is the constant −1, which needs no case of its own.
                let (gate, value) = (gates[limit.gate as usize], out[duals + 1 + row]);
                out[duals + 1 + row] = gate * dials[1 + row] * value + (gate - 1.0);
            }
            out
        })?;
        let sizes = Function::trace(given, |[z, data, shared, gates, dials]| {
            let (out, units) = (plain.call(&[z, data, shared, &dials[..1]]), &dials[1 + rows..]);
            let normals = jacobian(&out[duals + 1..], z);
            let limits = normals.chunks(size).zip(&out[duals + 1..]).map(|(normal, value)| {
                let slope: Expr = normal.iter().zip(units).map(|(a, unit)| a.abs() * unit).sum();
                slope.max(FLAT * value.abs())
            });
            reach(gates[0] * out[duals], z, units).into_iter().chain(limits).collect::<Vec<_>>()
        })?;

        let mut patterns: [Pattern; 4] = Default::default();
        let all = [&given[..], &[duals, rows, rows]].concat();
        let derivatives = Function::try_trace(&all, |all| {
            let (z, units, out) = (all[0], &all[4][1 + rows..], values.call(&all[..5]));
            let (cost, limits) = (out[duals], &out[duals + 1..]);
            let slope = gradient(cost + dot(all[5], &out[..duals]) + dot(all[6], limits), z);
            let (mut hessian, normals) = (jacobian(&slope, z), jacobian(limits, z));
            for (normal, &stiffness) in normals.chunks(size).zip(all[7]) {
                let columns: Vec<_> = (0..size).filter(|&j| !is_zero(normal[j])).collect();
                for (last, &i) in columns.iter().enumerate() {
                    for &j in &columns[..=last] {
                        hessian[i * size + j] += stiffness * normal[i] * normal[j];
                    }
                }
            }
            let moves = jacobian(&out[..duals], z);
            let [transition, equations, limits, lower] = &mut patterns;
            lower.0.extend((0..size as u32).map(|i| (i, i)));
            Ok::<_, TraceError>(
                [
                    slope,
                    reach(cost, z, units).into(),
                    transition.take(&moves[..next * size], size, |_, _| true),
                    equations.take(&moves[next * size..], size, |_, _| true),
                    limits.take(&normals, size, |_, _| true),
                    (0..size).map(|i| hessian[i * size + i]).collect(),
                    lower.take(&hessian, size, |i, j| j < i),
                ]
                .concat(),
            )
        })?;
        let ([transition, equations, normals, hessian], is_blurred) =
            (patterns, plain.degree(3) != Some(0));
        Ok(Self {
            shape,
            next,
            limits,
            values,
            sizes,
            derivatives,
            transition,
            equations,
            normals,
            hessian,
            is_blurred,
        })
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
    pub fn unit_of_equation(&self, dials: &[f64], i: usize) -> f64 {
        let variable = if i < self.next { i } else { self.explicit() + i - self.next };
        dials[1 + self.limits.len() + variable]
    }

    /// The entries of the four patterns, among a block of the derivatives' outputs.
    pub fn entries<'a>(&self, derivatives: &'a [f64], stride: usize) -> [&'a [f64]; 4] {
        let mut rest = &derivatives[(self.size() + 2) * stride..];
        [&self.transition, &self.equations, &self.normals, &self.hessian].map(|pattern| {
            let entries;
            (entries, rest) = rest.split_at(pattern.0.len() * stride);
            entries
        })
    }
}

/// The first and the second order of what a move of one unit in each variable does to the cost.
fn reach(cost: Expr, z: &[Expr], units: &[Expr]) -> [Expr; 2] {
    let slopes = gradient(cost, z);
    let bends = jacobian(&slopes, z);
    let sum = |term: &dyn Fn(usize) -> Expr| (0..z.len()).map(|j| term(j).abs() * units[j]).sum();
    [sum(&|j| slopes[j]), sum(&|j| 0.5 * bends[j * z.len() + j] * units[j])]
}
