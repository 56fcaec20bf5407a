//! The vector functions of the state that make up an iterate.

use core_linalg::kernel::{Basis, Expansion};
use core_linalg::trace::{self, Expr, Function, Workspace};
use faer::MatRef;
use serde::{Deserialize, Serialize};

use crate::{Error, Linearization, Problem, Region, batch};

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Map {
    Traced(Function),
    Values(Box<Expansion>),
    Gradient(Box<Expansion>),
}

/// The box in which a fit is trusted. Beyond it, the field continues linearly along rays from the
/// centre.
///
/// Paths leave the box, where a polynomial would explode. Linear functions stay exact.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Rays {
    center: Vec<f64>,
    scales: Vec<f64>,
    at_center: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Field {
    map: Map,
    /// What is added to each output, if anything.
    shift: Vec<f64>,
    rays: Option<Rays>,
}

/// The working memory of any field.
#[derive(Default)]
pub(super) struct Scratch {
    workspace: Workspace,
    x: Vec<f64>,
    stretches: Vec<f64>,
}

impl Map {
    /// The fit, or its gradient. It is traced where it can be, to run in SIMD lanes.
    fn new(fit: Expansion, features: Option<&Function>, gradient: bool) -> Result<Self, Error> {
        let combine = |x: &[Expr], terms: Vec<Expr>| {
            let output = |(weights, constant): (faer::ColRef<f64>, &f64)| {
                weights.iter().zip(&terms).map(|(&weight, &term)| weight * term).sum::<Expr>()
                    + *constant
            };
            let values: Vec<Expr> =
                fit.coefficients().col_iter().zip(fit.intercept()).map(output).collect();
            if gradient { trace::gradient(values[0], x) } else { values }
        };
        let sizes = [fit.inputs()];
        Ok(match (fit.basis(), features) {
            (_, Some(features)) => {
                Self::Traced(Function::trace(sizes, |[x]| combine(x, features.call(&[x])))?)
            }
            (Basis::Polynomial(basis), _) => Self::Traced(Function::trace(sizes, |[x]| {
                let z = |i: usize| (x[i] - basis.origin()[i]) * basis.scales()[i].recip();
                let monomial = |powers: Vec<u32>| {
                    let factors = (0..x.len()).flat_map(|i| (0..powers[i]).map(move |_| i));
                    factors.fold(Expr::from(1.0), |product, i| product * z(i))
                };
                combine(x, basis.exponents().into_iter().map(monomial).collect())
            })?),
            _ if gradient => Self::Gradient(fit.into()),
            _ => Self::Values(fit.into()),
        })
    }

    fn fits(&self, inputs: usize, outputs: usize) -> bool {
        match self {
            Self::Traced(function) => {
                function.arguments() == [inputs] && function.outputs() == outputs
            }
            Self::Values(fit) => [fit.inputs(), fit.outputs()] == [inputs, outputs],
            Self::Gradient(fit) => [fit.inputs(), fit.outputs(), outputs] == [inputs, 1, inputs],
        }
    }

    fn evaluate(
        &self,
        workspace: &mut Workspace,
        count: usize,
        x: &[f64],
        out: &mut [f64],
    ) -> Result<(), Error> {
        let rows = MatRef::from_column_major_slice(x, count, x.len() / count);
        match self {
            Self::Traced(function) => function.eval_block(workspace, count, &[x], out),
            Self::Values(fit) => {
                out.copy_from_slice(&batch::from_rows(fit.predict(rows)?.as_ref()))
            }
            Self::Gradient(fit) => {
                out.copy_from_slice(&batch::from_rows(fit.gradients(rows)?.as_ref()))
            }
        }
        Ok(())
    }
}

/// How fits become fields.
#[derive(Clone, Copy)]
pub(super) struct Fitting<'a> {
    pub problem: &'a Problem,
    /// Where the samples are.
    pub region: &'a Region,
    /// The fit's features, if they are traced.
    pub features: Option<&'a Function>,
}

impl Fitting<'_> {
    /// The field of a fit, or of its `gradient`.
    ///
    /// It is shifted to be exact at an equilibrium within the box, where `at_rest` gives it. An error
    /// there would grow under iteration 6.3 unless the discount is large.
    pub fn field(
        self,
        fit: Expansion,
        gradient: bool,
        at_rest: fn(&Linearization) -> &[f64],
    ) -> Result<Field, Error> {
        let outputs = if gradient { fit.inputs() } else { fit.outputs() };
        let map = Map::new(fit, self.features, gradient)?;
        let at = |x: &[f64]| {
            let mut out = vec![0.0; outputs];
            map.evaluate(&mut Workspace::default(), 1, x, &mut out).map(|()| out)
        };
        let (center, scales) = (self.region.center(), self.region.scales());
        let within =
            |x: &[f64]| (0..x.len()).all(|i| (x[i] - center[i]).abs() <= 1.001 * scales[i]);
        let (mut shift, mut at_center) = (Vec::new(), at(&center)?);
        if let Some(rest) = self.problem.linearization().ok().filter(|rest| within(&rest.state)) {
            shift.extend(
                at_rest(rest).iter().zip(at(&rest.state)?).map(|(exact, found)| exact - found),
            );
        }
        at_center.iter_mut().zip(&shift).for_each(|(entry, shift)| *entry += shift);
        Ok(Field { map, shift, rays: Some(Rays { center, scales, at_center }) })
    }
}

/// Moves the samples that have a stretch above one along the rays from `centers`.
fn along_rays(batch: &mut [f64], centers: &[f64], stretches: &[f64], by: impl Fn(f64, f64) -> f64) {
    for (row, center) in batch.chunks_mut(stretches.len()).zip(centers) {
        for (entry, &stretch) in row.iter_mut().zip(stretches) {
            *entry = if stretch > 1.0 { center + by(*entry - center, stretch) } else { *entry };
        }
    }
}

impl Field {
    pub fn traced(function: Function) -> Self {
        Self { map: Map::Traced(function), shift: Vec::new(), rays: None }
    }

    /// Whether a field that was loaded has these numbers of inputs and outputs.
    pub fn fits(&self, inputs: usize, outputs: usize) -> bool {
        let lengths = |rays: &Rays| [&rays.center, &rays.scales, &rays.at_center].map(Vec::len);
        self.map.fits(inputs, outputs)
            && [0, outputs].contains(&self.shift.len())
            && self.rays.as_ref().is_none_or(|rays| lengths(rays) == [inputs, inputs, outputs])
    }

    /// From a batch to a batch.
    pub fn evaluate(
        &self,
        problem: &Problem,
        scratch: &mut Scratch,
        states: &[f64],
        out: &mut [f64],
    ) -> Result<(), Error> {
        let (Scratch { workspace, x, stretches }, count) =
            (scratch, states.len() / problem.states());
        states.clone_into(x);
        problem.wrap(x);
        let Some(Rays { center, scales, at_center }) = &self.rays else {
            return self.map.evaluate(workspace, count, x, out);
        };
        stretches.clear();
        stretches.resize(count, 1.0);
        for ((row, center), scale) in x.chunks(count).zip(center).zip(scales) {
            for (stretch, x) in stretches.iter_mut().zip(row) {
                let own = (x - center).abs() * scale.recip();
                *stretch = if own > *stretch { own } else { *stretch };
            }
        }
        along_rays(x, center, stretches, |offset, stretch| offset / stretch);
        self.map.evaluate(workspace, count, x, out)?;
        for (row, shift) in out.chunks_mut(count).zip(&self.shift) {
            row.iter_mut().for_each(|entry| *entry += shift);
        }
        along_rays(out, at_center, stretches, |offset, stretch| offset * stretch);
        Ok(())
    }
}
