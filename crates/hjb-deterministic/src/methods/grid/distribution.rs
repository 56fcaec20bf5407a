//! The stationary distribution under a law: a null vector of the transpose of its chain, found by
//! inverse iteration.

use std::iter::zip;

use super::chain::Accuracy;
use super::layout::Span;
use super::level::Level;
use super::plant::Plant;
use super::probes::Probes;
use super::settings::{SETTINGS, Sizes};
use crate::Error;
use crate::law::table::mesh::with_states;
use crate::law::table::{Axis, Layer};

/// Each iteration is an implicit step of this many time constants, and there are at most so many.
const STEP: f64 = 1e3;
const ITERATIONS: usize = 12;

/// The distribution is found once a step would move no more than this share of the mass.
const TOLERANCE: f64 = 1e-4;

/// The share of the mass that may lie on the artificial walls.
const ON_WALLS: f64 = 1e-4;

/// The long-run share of the paths at each node of `layers`, which were solved with this layout.
pub(super) fn stationary(
    plant: &Plant,
    spans: &[Span],
    cells: f64,
    layers: &[Layer],
) -> Result<Vec<f64>, Error> {
    let finest = Sizes::affordable(plant, 1.0)?.finest;
    let cells = finest.min(SETTINGS.distribution_cells * cells).max(cells);
    let axes: Vec<Axis> = spans.iter().map(|span| span.axis(cells)).collect();
    let probes = Probes::new(plant);
    with_states!(spans.len(), D => {
        Level::<D>::new(plant, (spans, cells), &axes, &probes, false).distribution_on(layers)
    })
}

impl<const D: usize> Level<'_, D> {
    fn distribution_on(mut self, layers: &[Layer]) -> Result<Vec<f64>, Error> {
        self.inherit_values(layers);
        self.inherit_controls(layers);
        self.begin(0.0);
        self.iterate(None, |iterations, _, _| iterations >= 2)?;
        // Each mass is shared between the coarser nodes around it, which keeps the mean.
        let (mesh, nodes) = (self.scheme.field.mesh, layers[0].value.values().len());
        let mut masses = vec![0.0; layers.len() * nodes];
        for (site, mass) in zip(mesh.sites(0), self.distribution()?) {
            let own = &mut masses[site.node / mesh.nodes * nodes..];
            layers[0].corners(&mesh.state(site), |node, weight| own[node] += weight * mass);
        }
        Ok(masses)
    }

    fn distribution(&self) -> Result<Vec<f64>, Error> {
        let rate = self.scheme.plant.forgetting_rate() / STEP;
        let mut reversed = self.chain.transposed();
        reversed.loss.fill(rate);
        // The equations are nearly singular. If the first guess has the right total mass, its error has
        // no component along the null vector, where BiCGSTAB converges badly.
        let mut masses = self.starts(std::iter::repeat(1.0));
        let accuracy = Accuracy { goal: SETTINGS.distribution, ..Accuracy::of_coverage(1.0) };
        for iteration in 0.. {
            zip(&mut reversed.source, &masses).for_each(|(source, mass)| *source = rate * mass);
            let moving: f64 = reversed.residual(&masses).iter().map(|flow| flow.abs()).sum();
            if moving <= TOLERANCE * rate {
                break;
            }
            if iteration == ITERATIONS {
                return Err(Error::Unsupported(format!(
                    "the stationary distribution was not found: {moving:.1e} of the paths still move in \
                     each unit of time"
                )));
            }
            reversed.solve(&mut masses, None, accuracy)?;
            let total: f64 = masses.iter().map(|mass| mass.max(0.0)).sum();
            masses.iter_mut().for_each(|mass| *mass = mass.max(0.0) / total);
        }
        let sites = zip(self.scheme.field.mesh.sites(0), &masses);
        let on_walls: f64 = sites.filter(|at| self.is_at_any_wall(at.0)).map(|at| at.1).sum();
        if on_walls <= ON_WALLS {
            return Ok(masses);
        }
        Err(Error::Unsupported(format!(
            "in the long run {:.2}% of the paths are at the grid's edge: there is no stationary \
             distribution, or it needs a wider region",
            100.0 * on_walls
        )))
    }
}
