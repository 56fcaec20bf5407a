//! The sequence of meshes: coarse ones until the box is wide enough, and then finer ones.

use std::iter::zip;

use core_linalg::check;

use super::horizon::Solved;
use super::layout::{self, Span};
use super::level::Level;
use super::plant::Plant;
use super::probes::{Probes, heights, relative_change};
use super::scheme::quadrature;
use super::settings::{SETTINGS, Sizes};
use super::survey::Survey;
use crate::Error;
use crate::law::table::mesh::with_states;
use crate::law::table::{Axis, Layer};

/// One mesh, solved.
pub(super) struct Stage {
    pub spans: Vec<Span>,
    pub cells: f64,
    /// The share of the longest turn that its flowing moves could make.
    turn: f64,
    pub solved: Solved,
    pub survey: Survey,
    /// The relative changes of the value and the controls from the guess.
    pub refinement_change: f64,
    control_change: f64,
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
        Some(_) => (0.5 * cells).round().clamp(8.0, SETTINGS.time_steps as f64),
        None => 0.0,
    }
}

impl<'a> Cascade<'a> {
    pub fn new(plant: &'a Plant, effort: f64, second_order: bool) -> Result<Self, Error> {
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
        Ok(Self { plant, probes: Probes::new(plant), sizes, second_order })
    }

    /// The values and the controls of some layers, at the probes that `counts`.
    fn read(&self, layers: &[Layer], counts: impl Fn(usize) -> bool) -> (Vec<f64>, Vec<f64>) {
        let (m, mut values, mut controls) = (self.plant.problem.controls(), Vec::new(), Vec::new());
        for (_, (regime, state)) in self.probes.iter().enumerate().filter(|probe| counts(probe.0)) {
            let (layer, first) = (&layers[regime], controls.len());
            values.push(layer.value.value(state));
            controls.resize(first + m, 0.0);
            layer.corners(state, |node, weight| {
                zip(&mut controls[first..], layer.controls.iter().skip(node * m))
                    .for_each(|(sum, control)| *sum += weight * control);
            });
        }
        (values, controls)
    }

    /// Solves on one mesh. With `traces`, or if some escape, it also finds where the paths go.
    fn stage(
        &self,
        spans: Vec<Span>,
        cells: f64,
        guess: &[Layer],
        (traces, turn): (bool, f64),
    ) -> Result<Stage, Error> {
        let (plant, tolerance) = (self.plant, self.sizes.tolerance);
        for (k, span) in spans.iter().enumerate().filter(|(_, span)| span.period.is_none()) {
            let name = format!("the width of the box where the model is defined, along state {k},");
            check::positive(&name, span.walls[1].at - span.walls[0].at)?;
        }
        let axes: Vec<Axis> = spans.iter().map(|span| span.axis(cells)).collect();
        let mut stage = with_states!(spans.len(), D => {
            let mut level = Level::<D>::new(plant, (&spans, cells), &axes, &self.probes, true);
            level.scheme.turn = turn;
            (level.second_order, level.scans) = (self.second_order, cells < self.sizes.ratio.sqrt() * self.sizes.coarsest);
            let solved = match plant.horizon {
                Some(end) => level.solve_backwards(end, steps(plant, cells) as usize, guess, tolerance)?,
                None => level.solve_endless(guess, tolerance)?,
            };
            let (survey, mut roughness) = (level.survey(&solved.doubts, traces)?, vec![1e-9; D]);
            for (point, height) in zip(&level.points, heights(&level.probed())) {
                zip(&mut roughness, level.scheme.field.roughness(point)).for_each(|(sum, miss)| *sum += (miss / height).min(1.0));
            }
            let (iterations, sweeps) = (level.iterations, level.sweeps);
            Stage { spans, cells, turn, solved, survey, refinement_change: 1.0, control_change: 1.0, roughness, iterations, sweeps }
        });
        if !guess.is_empty() {
            // The value of a lost state depends on where the walls are, so it never settles.
            let counts = |s: usize| {
                stage.survey.doubts[s] <= SETTINGS.escaped || stage.survey.escaped() == 1.0
            };
            let [old, new] = [guess, &stage.solved.layers].map(|layers| self.read(layers, counts));
            let m = plant.problem.controls();
            let change = |j: usize| {
                let pairs = || zip(&old.1, &new.1).skip(j).step_by(m);
                pairs().map(|(old, new)| (new - old).abs()).sum::<f64>()
                    / pairs().map(|pair| pair.1.abs()).sum::<f64>()
            };
            stage.control_change = (0..m).map(change).fold(0.0, f64::max);
            stage.refinement_change = relative_change(&old.0, &new.0);
        }
        Ok(stage)
    }

    /// A stage's layout with the walls moved out that its paths feel, if there are any.
    fn widened(&self, Stage { spans, survey, .. }: &Stage) -> Option<Vec<Span>> {
        let worst = survey.leaks.iter().flatten().fold(0.0, |worst: f64, leak| worst.max(*leak));
        // Otherwise the doubt is about something that no wider box would change.
        let explains_escapes = survey.escaped() > 0.0 && worst > 0.1 * survey.doubt();
        let mut spans = (explains_escapes || worst.min(survey.doubt()) > self.sizes.tolerance)
            .then(|| spans.clone())?;
        for (k, span) in spans.iter_mut().enumerate() {
            for side in (0..2).filter(|&side| survey.leaks[k][side] > 0.1 * worst) {
                span.place(
                    self.plant,
                    k,
                    side,
                    SETTINGS.widening * (span.walls[side].at - span.region[side]).abs(),
                );
            }
        }
        Some(spans)
    }

    /// Widens a stage for as long as that lessens the doubt, with so many failures in a row allowed.
    fn explore(&self, mut best: Stage, patience: usize) -> Result<Stage, Error> {
        let (mut latest, mut failures) = (None, 0);
        while failures < patience * if best.survey.escaped() > SETTINGS.lost { 2 } else { 1 } {
            let before = latest.as_ref().unwrap_or(&best);
            let Some(spans) = self.widened(before) else { break };
            let wider = self.stage(spans, best.cells, &before.solved.layers, (true, best.turn))?;
            if wider.survey.doubt() < 0.9 * best.survey.doubt()
                && wider.solved.iteration_change.is_finite()
            {
                (best, latest, failures) = (wider, None, 0);
            } else {
                (latest, failures) = (Some(wider), failures + 1);
            }
        }
        Ok(best)
    }

    /// A stage's layout with the nodes moved to where its paths go, and to the axes that need them.
    fn focused(stage: &Stage) -> Vec<Span> {
        let balanced = |shares: Vec<f64>| {
            let mean = shares.iter().map(|share| share.ln()).sum::<f64>() / shares.len() as f64;
            shares.into_iter().map(move |share| share / mean.exp())
        };
        let wanted =
            zip(&stage.spans, &stage.roughness).map(|(span, miss)| span.aspect * miss.sqrt());
        let aspects = balanced(
            balanced(wanted.collect())
                .map(|share| share.clamp(1.0 / SETTINGS.aspect, SETTINGS.aspect))
                .collect(),
        );
        let mut spans = stage.spans.clone();
        for ((span, visited), aspect) in zip(zip(&mut spans, &stage.survey.visited), aspects) {
            (span.core, span.aspect) =
                ([span.region[0].min(visited[0]), span.region[1].max(visited[1])], aspect);
        }
        spans
    }

    /// The last stage. A `start` is the layout, the cells and the layers of a like problem's.
    pub fn solve(&self, start: Option<(&[Span], f64, &[Layer])>) -> Result<Stage, Error> {
        let Sizes { coarsest, finest, ratio, tolerance, room } = self.sizes;
        let [rough, shortest] = SETTINGS.smooth;
        let mut spans = layout::around_region(self.plant, room)?;
        let mut left = (finest / coarsest).log(ratio).round().max(1.0) as i32;
        if let Some((earlier, cells, _)) = start {
            left = left.min(1 + (finest / cells).log(ratio).round().max(0.0) as i32);
            zip(&mut spans, earlier)
                .enumerate()
                .for_each(|(k, (span, earlier))| span.follow(self.plant, k, earlier));
        }
        let first = self.stage(
            spans,
            finest / ratio.powi(left),
            start.map_or(&[], |start| start.2),
            (true, shortest),
        )?;
        let mut stage = self.explore(first, SETTINGS.patience)?;
        let first_cells = stage.cells;
        while left > 0 && stage.solved.iteration_change.is_finite() {
            left -= 1;
            let turn = if stage.cells == first_cells {
                shortest
            } else {
                (stage.refinement_change / rough).sqrt().clamp(shortest, 1.0)
            };
            let is_held = stage.survey.escaped() == 0.0;
            let spans = if start.is_some() { stage.spans.clone() } else { Self::focused(&stage) };
            stage = self.stage(
                spans,
                finest / ratio.powi(left),
                &stage.solved.layers,
                (left > 0, turn),
            )?;
            // A coarser mesh's law may have been too rough to show how far the paths go.
            if is_held {
                let changes = (stage.refinement_change, stage.control_change);
                stage = self.explore(stage, 1)?;
                (stage.refinement_change, stage.control_change) = changes;
            }
            let has_controls = super::plant::is_plain(self.plant.problem)
                || stage.control_change <= SETTINGS.control_tolerance * tolerance;
            if stage.refinement_change <= tolerance && has_controls {
                break;
            }
        }
        Ok(stage)
    }

    /// The share of the paths at each node of some layers, in the long run.
    pub fn distribution(
        &self,
        spans: &[Span],
        cells: f64,
        layers: &[Layer],
    ) -> Result<Vec<f64>, Error> {
        let cells = self.sizes.finest.min(SETTINGS.distribution_cells * cells).max(cells);
        let axes: Vec<Axis> = spans.iter().map(|span| span.axis(cells)).collect();
        with_states!(spans.len(), D => {
            let mut level = Level::<D>::new(self.plant, (spans, cells), &axes, &self.probes, false);
            level.inherit_values(layers);
            level.inherit_controls(layers);
            level.begin(0.0);
            level.iterate(None, |iterations, _, _| iterations >= 2)?;
            // Each mass is shared between the nodes about it, which keeps the mean.
            let (mesh, nodes) = (level.scheme.field.mesh, layers[0].value.values().len());
            let mut masses = vec![0.0; layers.len() * nodes];
            for (site, mass) in zip(mesh.sites(0), level.distribution()?) {
                let first = site.node / mesh.nodes * nodes;
                layers[0].corners(&mesh.state(site), |node, weight| masses[first + node] += weight * mass);
            }
            Ok(masses)
        })
    }
}
