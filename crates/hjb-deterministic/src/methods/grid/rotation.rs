//! A mesh along the axes of the value's valley.
//!
//! A weakly controllable plant has a long and narrow valley in its value, which its paths follow
//! far beyond the region. A mesh that lies at an angle to the valley cannot resolve it.

use core_linalg::dense::{self, SymmetricEigen};
use core_linalg::trace::{self, Expr};
use faer::Mat;

use super::layout::{self, Span};
use super::plant::Plant;
use super::probes::Probes;
use super::settings::SETTINGS;
use crate::law::table::mesh::{Mesh, with_states};
use crate::law::table::{Outer, ValueGrid};
use crate::{Error, Noise, Problem, Region, batch};

/// The same problem in the coordinates `into · x`.
pub(super) struct Rotated {
    pub problem: Problem,
    into: Mat<f64>,
    back: Mat<f64>,
    /// The layout along the problem's own states.
    spans: Vec<Span>,
}

fn apply<T: Into<Expr> + Copy>(matrix: &Mat<f64>, vector: &[T]) -> Vec<Expr> {
    matrix
        .row_iter()
        .map(|row| trace::dot(&row.iter().copied().collect::<Vec<_>>(), vector))
        .collect()
}

impl Rotated {
    /// Rotates a problem whose regulator has such a valley, unless it has angles or blocking walls.
    pub fn find(plant: &Plant) -> Result<Option<Self>, Error> {
        let (problem, n, scales) =
            (plant.problem, plant.problem.states(), &plant.problem.scales().states);
        let (Some(at), Some(model)) = (&plant.regulator, problem.function()) else {
            return Ok(None);
        };
        let scaled = |units: &dyn Fn(usize) -> f64| {
            let matrix = Mat::from_fn(n, n, |i, j| units(i) * at.curvature[(i, j)] * units(j));
            SymmetricEigen::new(matrix.as_ref()).ok()
        };
        let narrowest =
            scaled(&|k| at.curvature[(k, k)].sqrt().recip()).map(|modes| modes.values[0]);
        let is_slanted = narrowest.is_some_and(|least| 0.0 < least && least < SETTINGS.valley);
        let spans = layout::around_region(plant, SETTINGS.sizes[n - 1].room)?;
        let is_tied = problem.periods().iter().any(Option::is_some)
            || spans.iter().flat_map(|span| span.walls).any(|wall| wall.blocks);
        let Some(modes) = scaled(&|k| scales[k]).filter(|_| is_slanted && !is_tied) else {
            return Ok(None);
        };
        let into = Mat::from_fn(n, n, |i, k| modes.vectors[(k, i)] / scales[k]);
        let back = Mat::from_fn(n, n, |k, i| modes.vectors[(k, i)] * scales[k]);
        let rows = dense::product(Probes::new(plant).rows().as_ref(), into.transpose());
        let rest = dense::product(into.as_ref(), batch::rows(&at.state, n));
        let mut builder = (problem.to_builder().region(Region::samples(rows.as_ref())?))
            .equilibrium(rest.col_as_slice(0))
            .equilibrium_control(&at.control);
        if let Some(noise) = problem.noise() {
            builder = builder.noise(Noise::Matrix(dense::product(into.as_ref(), noise)));
        }
        let outputs = |y: &[Expr], u: &[Expr]| model.call(&[&apply(&back, y), u]);
        let problem =
            builder.trace(|y, u| apply(&into, &outputs(y, u)[..n]), |y, u| outputs(y, u)[n])?;
        Ok(Some(Self { problem, into, back, spans }))
    }

    /// The value in the problem's own states, from the rotated problem's value and layout. Its
    /// nodes are only samples to display. Every query is still answered by `grid`.
    pub fn restore(
        &self,
        plant: &Plant,
        grid: ValueGrid,
        rotated: &[Span],
        cells: f64,
    ) -> (ValueGrid, Vec<Span>) {
        let (n, mut spans) = (rotated.len(), self.spans.clone());
        for (k, span) in spans.iter_mut().enumerate() {
            let ends = |i: usize| rotated[i].core.map(|end| self.back[(k, i)] * end);
            span.core =
                [f64::min, f64::max].map(|pick| (0..n).map(|i| pick(ends(i)[0], ends(i)[1])).sum());
            for side in 0..2 {
                let distance = |at: f64| (at - span.region[side]).abs();
                let margin = distance(span.core[side]).max(distance(span.walls[side].at));
                span.place(plant, k, side, margin);
            }
        }
        let turn = self.into.row_iter().flat_map(|row| row.iter().copied()).collect();
        let outer = Outer { beyond: vec![[f64::INFINITY, f64::NEG_INFINITY]; n], turn, grid };
        let axes: Vec<_> = spans.iter().map(|span| span.axis(0.5 * cells)).collect();
        let values: Vec<f64> = with_states!(n, D => {
            let mesh = Mesh::<D>::new(&axes);
            let states = mesh.sites(0).take(mesh.nodes).map(|site| mesh.state(site));
            states.map(|state| outer.evaluate(&state, None)).collect()
        });
        let (slopes, curvature) = (vec![0.0; n * values.len()], vec![0.0; n * n]);
        let outer = Some(Box::new(outer));
        (
            ValueGrid { axes, values, slopes, curvature, resting_node: None, growth: 0.0, outer },
            spans,
        )
    }
}
