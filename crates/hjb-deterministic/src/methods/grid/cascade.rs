//! The sequence of meshes: coarse ones until the box is wide enough, and then finer ones.

use std::iter::zip;

use core_linalg::check;

use super::coverage::Coverage;
use super::horizon::Tables;
use super::layout::{self, Span};
use super::level::Level;
use super::plant::Plant;
use super::probes::{Probes, relative_change};
use super::scheme::quadrature;
use super::settings::{SETTINGS, Sizes};
use crate::Error;
use crate::law::table::mesh::with_states;
use crate::law::table::{Axis, Layer, slices_at};

/// The mean relative changes from the mesh before.
#[derive(Clone, Copy)]
pub(super) struct Change {
    /// That of the value at time zero.
    pub initial: f64,
    /// That of the value at time zero or over a part of the horizon, whichever is worst.
    pub worst: f64,
    /// That of the controls at time zero.
    controls: f64,
}

/// One mesh, solved.
pub(super) struct MeshSolution {
    pub spans: Vec<Span>,
    pub cells: f64,
    /// The share of the largest turn that its steps along the flow could make.
    turn: f64,
    pub tables: Tables,
    pub coverage: Coverage,
    pub change: Change,
    /// How much interpolation misses along each axis, relative to the value.
    roughness: Vec<f64>,
    pub iterations: usize,
    pub sweeps: usize,
}

pub(super) struct Cascade<'a> {
    plant: &'a Plant<'a>,
    probes: Probes,
    pub sizes: Sizes,
    second_order: bool,
}

/// The steps over a horizon, for a mesh of so many cells.
fn steps(plant: &Plant, cells: f64) -> f64 {
    match plant.horizon {
        Some(end) if plant.is_discrete => end.round(),
        Some(_) => (SETTINGS.steps_per_cell * cells).round(),
        None => 0.0,
    }
}

impl Sizes {
    /// The sizes at this effort, with the finest mesh cut down to the limits on work and memory.
    pub(super) fn affordable(plant: &Plant, effort: f64) -> Result<Self, Error> {
        let (n, m) = (plant.problem.states(), plant.problem.controls());
        let mut sizes = SETTINGS.sizes[n - 1];
        let (least, nodes) = (8.0 * sizes.ratio, |cells: f64| (cells + 2.0).powi(n as i32));
        sizes.finest = (sizes.finest * effort.powf(1.0 / n as f64)).clamp(least, 1e15);
        sizes.tolerance /= effort;
        let outcomes = |cells: f64| match plant.is_discrete {
            true => (quadrature::points(plant, cells) as f64).powi(plant.noisy_states() as i32),
            false => 1.0,
        };
        let is_too_fine = |cells: f64| {
            let node_steps = nodes(cells) * steps(plant, cells) / effort;
            let node_outcomes = node_steps.max(nodes(cells) / effort) * outcomes(cells);
            node_steps > SETTINGS.node_steps || node_outcomes > SETTINGS.node_outcomes
        };
        while sizes.finest > 2.0 * least && is_too_fine(sizes.finest) {
            sizes.finest *= 0.95;
        }
        // Each link is held by its block, by the chain and by its transpose.
        let outcomes = if plant.is_discrete {
            plant.regimes.len() * outcomes(sizes.finest).min(1e9) as usize
        } else {
            2
        };
        let working =
            48 * ((outcomes << n) + plant.regimes.len()) + 8 * (2 * n * n + 8 * n + 3 * m + 24);
        let bytes = working as f64 + 16.0 * (n + m + 1) as f64 * (1.0 + steps(plant, sizes.finest));
        check::memory(
            "a grid of this effort",
            plant.regimes.len() as f64 * nodes(sizes.finest) * bytes,
        )?;
        Ok(sizes)
    }
}

impl<'a> Cascade<'a> {
    pub fn new(plant: &'a Plant, effort: f64, second_order: bool) -> Result<Self, Error> {
        let sizes = Sizes::affordable(plant, effort)?;
        Ok(Self { plant, probes: Probes::new(plant), sizes, second_order })
    }

    /// Solves on one mesh. It also finds where the paths go if `finds_paths`, or if some escape.
    fn solve_mesh(
        &self,
        spans: Vec<Span>,
        cells: f64,
        guess: &[Layer],
        finds_paths: bool,
        turn: f64,
    ) -> Result<MeshSolution, Error> {
        let (plant, tolerance) = (self.plant, self.sizes.tolerance);
        for (k, span) in spans.iter().enumerate().filter(|(_, span)| span.period.is_none()) {
            let name = format!("the width of the box where the model is defined, along state {k},");
            check::positive(&name, span.walls[1].at - span.walls[0].at)?;
        }
        let axes: Vec<Axis> = spans.iter().map(|span| span.axis(cells)).collect();
        let steps = steps(plant, cells) as usize;
        let (tables, coverage, roughness, iterations, sweeps) = with_states!(spans.len(), D => {
            let mut level = Level::<D>::new(plant, (&spans, cells), &axes, &self.probes, true);
            level.scheme.turn = turn;
            level.second_order = self.second_order;
            level.is_coarse = cells < self.sizes.ratio.sqrt() * self.sizes.coarsest;
            let tables = match plant.horizon {
                Some(end) => level.solve_backwards(end, steps, guess, &self.probes, tolerance)?,
                None => level.solve_endless(guess, tolerance)?,
            };
            let coverage = level.coverage(&tables, finds_paths)?;
            (tables, coverage, level.roughness(), level.iterations, level.sweeps)
        });
        let change = Change { initial: 1.0, worst: 1.0, controls: 1.0 };
        Ok(MeshSolution {
            spans,
            cells,
            turn,
            tables,
            coverage,
            change,
            roughness,
            iterations,
            sweeps,
        })
    }

    /// How much a finer mesh differs from the tables of the one before, at the probes.
    fn change(
        &self,
        coarse: &Tables,
        MeshSolution { tables: fine, coverage, .. }: &MeshSolution,
    ) -> Change {
        // The value of a lost state depends on where the walls are, so it never settles.
        let counts = |doubt: f64| doubt <= SETTINGS.escaped || coverage.escaped() == 1.0;
        let probes: Vec<_> = zip(self.probes.iter(), &coverage.doubts)
            .filter_map(|(probe, &doubt)| counts(doubt).then_some(probe))
            .collect();
        let (m, regimes) = (self.plant.problem.controls(), self.plant.regimes.len());
        let change_at = |time: f64| {
            let [old, new] = [coarse, fine].map(|tables| {
                let slices = slices_at(&tables.times, !self.plant.is_discrete, time);
                let mut values = vec![0.0; probes.len()];
                for (slice, share) in slices {
                    for (value, (regime, state)) in zip(&mut values, &probes) {
                        *value +=
                            share * tables.layers[slice * regimes + regime].value.value(state);
                    }
                }
                values
            });
            relative_change(&old, &new)
        };
        let initial = change_at(0.0);
        // The integral of the change over each part of the horizon, and the part's length.
        let mut parts = [(0.0, 0.0); SETTINGS.periods];
        for step in fine.times.windows(2) {
            let (share, length) = (step[0] / fine.times[fine.times.len() - 1], step[1] - step[0]);
            let part =
                &mut parts[((share * SETTINGS.periods as f64) as usize).min(SETTINGS.periods - 1)];
            *part = (part.0 + length * change_at(step[0]), part.1 + length);
        }
        let means = parts.iter().filter(|part| part.1 > 0.0).map(|(sum, length)| sum / length);
        let worst = means.fold(initial, |worst, mean| if mean > worst { mean } else { worst });
        let [old, new] = [coarse, fine].map(|tables| {
            let mut controls = vec![0.0; probes.len() * m];
            for (sums, &(regime, state)) in zip(controls.chunks_mut(m), &probes) {
                let layer = &tables.layers[regime];
                layer.corners(state, |node, weight| {
                    zip(&mut *sums, &layer.controls[node * m..])
                        .for_each(|(sum, control)| *sum += weight * control);
                });
            }
            controls
        });
        let of_control = |j: usize| {
            let pairs = || zip(&old, &new).skip(j).step_by(m);
            pairs().map(|(old, new)| (new - old).abs()).sum::<f64>()
                / pairs().map(|pair| pair.1.abs()).sum::<f64>()
        };
        Change { initial, worst, controls: (0..m).map(of_control).fold(0.0, f64::max) }
    }

    /// The layout with the walls that cause doubt moved out, if any do.
    fn widened(&self, MeshSolution { spans, coverage, .. }: &MeshSolution) -> Option<Vec<Span>> {
        let worst = coverage.leaks.iter().flatten().fold(0.0, |worst: f64, leak| worst.max(*leak));
        // If the walls explain little of the doubt, a wider box would not help.
        let explains_escapes =
            coverage.escaped() > 0.0 && worst > SETTINGS.wall_share * coverage.doubt();
        let mut spans = (explains_escapes || worst.min(coverage.doubt()) > self.sizes.tolerance)
            .then(|| spans.clone())?;
        for (k, span) in spans.iter_mut().enumerate() {
            for side in (0..2).filter(|&side| coverage.leaks[k][side] > SETTINGS.wall_share * worst)
            {
                let distance = (span.walls[side].at - span.region[side]).abs();
                span.place(self.plant, k, side, SETTINGS.widening * distance);
            }
        }
        Some(spans)
    }

    /// Widens the box while that lessens the doubt, allowing `patience` failures in a row.
    fn widen(&self, mut best: MeshSolution, patience: usize) -> Result<MeshSolution, Error> {
        let (mut latest, mut failures) = (None, 0);
        while failures < patience * if best.coverage.escaped() > SETTINGS.lost { 2 } else { 1 } {
            let before = latest.as_ref().unwrap_or(&best);
            let Some(spans) = self.widened(before) else { break };
            let wider =
                self.solve_mesh(spans, best.cells, &before.tables.layers, true, best.turn)?;
            if wider.coverage.doubt() < SETTINGS.progress * best.coverage.doubt()
                && wider.tables.iteration_change.is_finite()
            {
                (best, latest, failures) = (wider, None, 0);
            } else {
                (latest, failures) = (Some(wider), failures + 1);
            }
        }
        Ok(best)
    }

    /// The layout with the nodes moved to where the paths go, and to the axes that need them.
    fn focused(mesh: &MeshSolution) -> Vec<Span> {
        let balanced = |shares: Vec<f64>| {
            let mean = shares.iter().map(|share| share.ln()).sum::<f64>() / shares.len() as f64;
            shares.into_iter().map(move |share| share / mean.exp())
        };
        let wanted =
            zip(&mesh.spans, &mesh.roughness).map(|(span, miss)| span.aspect * miss.sqrt());
        let aspects = balanced(
            balanced(wanted.collect())
                .map(|share| share.clamp(1.0 / SETTINGS.aspect, SETTINGS.aspect))
                .collect(),
        );
        let mut spans = mesh.spans.clone();
        for ((span, visited), aspect) in zip(zip(&mut spans, &mesh.coverage.visited), aspects) {
            span.core = [span.region[0].min(visited[0]), span.region[1].max(visited[1])];
            span.aspect = aspect;
        }
        spans
    }

    /// The solution on the last mesh. `start` has the layout, cells and layers of a similar
    /// problem.
    pub fn solve(&self, start: Option<(&[Span], f64, &[Layer])>) -> Result<MeshSolution, Error> {
        let Sizes { coarsest, finest, ratio, tolerance, room } = self.sizes;
        let (rough, shortest) = (SETTINGS.rough_change, SETTINGS.least_turn);
        let mut spans = layout::around_region(self.plant, room)?;
        let mut left = (finest / coarsest).log(ratio).round().max(1.0) as i32;
        if let Some((earlier, cells, _)) = start {
            left = left.min(1 + (finest / cells).log(ratio).round().max(0.0) as i32);
            for (k, (span, earlier)) in zip(&mut spans, earlier).enumerate() {
                span.follow(self.plant, k, earlier);
            }
        }
        let (cells, guess) = (finest / ratio.powi(left), start.map_or(&[][..], |start| start.2));
        let first = self.solve_mesh(spans, cells, guess, true, shortest)?;
        let mut mesh = self.widen(first, SETTINGS.patience)?;
        let first_cells = mesh.cells;
        while left > 0 && mesh.tables.iteration_change.is_finite() {
            left -= 1;
            let turn = if mesh.cells == first_cells {
                shortest
            } else {
                (mesh.change.initial / rough).sqrt().clamp(shortest, 1.0)
            };
            let is_held = mesh.coverage.escaped() == 0.0;
            let spans = if start.is_some() { mesh.spans.clone() } else { Self::focused(&mesh) };
            let cells = finest / ratio.powi(left);
            let finer = self.solve_mesh(spans, cells, &mesh.tables.layers, left > 0, turn)?;
            let change = self.change(&mesh.tables, &finer);
            mesh = finer;
            // A coarser mesh's law may have been too rough to show how far the paths go.
            if is_held {
                mesh = self.widen(mesh, 1)?;
            }
            mesh.change = change;
            let has_controls =
                self.plant.is_plain || change.controls <= SETTINGS.control_tolerance * tolerance;
            if change.worst <= tolerance && has_controls {
                break;
            }
        }
        Ok(mesh)
    }
}
