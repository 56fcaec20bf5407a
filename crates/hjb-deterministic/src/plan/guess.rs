//! Fills the solver with a mesh and a first path.

use super::compiled::Compiled;
use super::interior::{Iterate, Run, Solver, Warmth};
use super::layout::{DATA, ELAPSED, FRESH, Layout, STEP};
use super::mesh::Mesh;
use super::path::{Guess, Start};
use super::radau::{self, PLACES};
use super::status::Constraint;
use super::tail::Tail;
use crate::Horizon;

/// A free horizon may stretch or shrink by this factor in one solve. A path that is not yet
/// feasible could otherwise shrink to zero length, where the controls have no effect.
pub const STRETCH: f64 = 10.0;

/// The cost of a control's bend of one unit within a stage, in cost scales.
const ROUGHNESS: f64 = 0.01;

/// A place between a row of a guess and the next.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    row: usize,
    share: f64,
}

impl Cursor {
    pub fn read(self, rows: &[f64], width: usize, i: usize) -> Option<f64> {
        let last = rows.len().checked_sub(width)?;
        let [a, b] = [self.row, self.row + 1].map(|row| rows[(row * width).min(last) + i]);
        Some(a + self.share * (b - a))
    }
}

pub struct Filling<'a> {
    pub compiled: &'a Compiled,
    pub mesh: &'a Mesh,
    pub start: Start<'a>,
    pub tail: &'a Tail,
    /// The width of the model's ramps.
    pub width: f64,
    /// The factor on the controls' units.
    pub unit_factor: f64,
    /// The least span of a free horizon.
    pub shortest: f64,
}

impl Filling<'_> {
    /// Moves a cursor on to the time `elapsed` after the start, which is no earlier than before.
    pub fn seek(&self, cursor: &mut Cursor, guess: Guess, elapsed: f64) {
        let layout = self.compiled.layout;
        let rows =
            || (guess.states.len() / layout.states).max(guess.controls.len() / layout.controls);
        let rows = if guess.times.is_empty() { rows() } else { guess.times.len() };
        let spacing =
            layout.clock.period().unwrap_or_else(|| self.mesh.span() / (rows.max(2) - 1) as f64);
        let time = |row: usize| {
            guess.times.get(row).map_or(row as f64 * spacing, |time| time - self.start.time)
        };
        // A time that rounding has moved just past a sample's is that sample's.
        let reached = elapsed + layout.clock.period().map_or(0.0, |period| 1e-6 * period);
        while cursor.row + 1 < rows && time(cursor.row + 1) <= reached {
            cursor.row += 1;
        }
        let (from, to) = (time(cursor.row), time((cursor.row + 1).min(rows.max(1) - 1)));
        cursor.share =
            if to > from { ((elapsed - from) / (to - from)).clamp(0.0, 1.0) } else { 0.0 };
    }

    /// Fills and scales the solver's iterate. The guess has states.
    pub fn fill(&self, solver: &mut Solver, guess: Guess, warmth: Warmth) {
        let Compiled { program, layout, .. } = self.compiled;
        solver.resize(program, self.mesh.count());
        let solver = &mut solver.iterate;
        solver.units.expected.clone_from(&program.units);
        for unit in &mut solver.units.expected[layout.states..][..layout.controls] {
            *unit = unit.times(self.unit_factor);
        }
        self.fill_data(solver);
        self.fill_path(solver, guess, warmth);
        if warmth == Warmth::PrimalDual {
            self.fill_duals(solver, guess);
        }
        for (which, run) in solver.runs.iter_mut().enumerate() {
            let (transcribed, stride) = (&self.compiled.stages[which], run.stride);
            let first = [layout.slack(0, 0), layout.carried()][which];
            let least = &mut run.trial.z[..transcribed.slacks.outputs() * stride];
            if !least.is_empty() {
                let arguments = [&run.now.z, &run.data, &solver.shared[..]];
                transcribed.slacks.eval_block(&mut run.workspace, stride, &arguments, least);
            }
            for (at, least) in (first * stride..).zip(least) {
                let unit = program.units[transcribed.stage.shape.units[at / stride]];
                run.now.z[at] = *least + warmth.room().sqrt() * unit.size();
            }
        }
        let rate = solver.scale(program, warmth) / self.mesh.span();
        let weights = solver.shared.iter_mut().rev().take(layout.controls).rev();
        for (weight, unit) in weights.zip(&solver.units.sizes[layout.states..]) {
            *weight = ROUGHNESS * rate / (unit * unit);
        }
    }

    fn fill_data(&self, solver: &mut Iterate) {
        let (mesh, count, layout) = (self.mesh, self.mesh.count(), self.compiled.layout);
        let span = mesh.span();
        let spans = match self.compiled.horizon {
            Horizon::Free { low, high } => [low, high].map(|end| {
                ((end - self.start.time).max(self.shortest) / span)
                    .clamp(STRETCH.recip(), STRETCH)
                    .ln()
            }),
            _ => [span; 2],
        };
        solver.shared.clear();
        solver.shared.extend(
            [self.start.time, spans[0], spans[1], self.width].iter().chain(self.start.parameters),
        );
        solver.shared.resize(solver.shared.len() + layout.controls, 0.0);
        let [path, end] = &mut solver.runs;
        for k in 0..count {
            let discount = self.compiled.discount(mesh.nodes[k]);
            (path.discounts[k], path.weights[k]) =
                (discount, discount * mesh.step(k) * count as f64 / span);
            path.data[ELAPSED * path.stride + k] = mesh.nodes[k];
            path.data[STEP * path.stride + k] = mesh.step(k);
            if mesh.is_fresh[k] {
                path.data[FRESH * path.stride + k] = 1.0;
                path.begin_sample(k);
            }
        }
        [end.discounts[0], end.weights[0]] = [self.compiled.discount(span); 2];
        end.data[ELAPSED * end.stride] = span;
        for (row, &number) in
            end.data.chunks_exact_mut(end.stride).skip(DATA).zip(&self.tail.numbers)
        {
            row[0] = number;
        }
    }

    /// Visits the start and the collocation points of each stage, and then the end. `visit` gets
    /// the stage, the point (`None` at a start), the time elapsed, and the place in the guess.
    fn each_point(&self, guess: Guess, mut visit: impl FnMut(usize, Option<usize>, f64, Cursor)) {
        let (mesh, layout, mut cursor) = (self.mesh, self.compiled.layout, Cursor::default());
        for k in 0..=mesh.count() {
            let points = if layout.is_flow() && k < mesh.count() { layout.points() } else { 0 };
            for point in [None].into_iter().chain((0..points).map(Some)) {
                let elapsed =
                    mesh.nodes[k] + point.map_or(0.0, |point| PLACES[point] * mesh.step(k));
                self.seek(&mut cursor, guess, elapsed);
                visit(k, point, elapsed, cursor);
            }
        }
    }

    fn fill_path(&self, solver: &mut Iterate, guess: Guess, warmth: Warmth) {
        let (problem, layout) = (self.compiled.problem(), self.compiled.layout);
        let Layout { states: n, controls: m, .. } = layout;
        let (x0, units) = (self.start.state, &solver.units.expected);
        let inside = |value: f64, (low, high): (&[f64], &[f64]), i: usize, unit: f64| {
            let room = warmth.room() * unit.min(high[i] - low[i]);
            value.max(low[i] + room).min(high[i] - room)
        };
        let mut first = None;
        let [path, end] = &mut solver.runs;
        self.each_point(guess, |k, point, elapsed, cursor| {
            let first = *first.get_or_insert(cursor);
            let state = |i: usize| {
                let read = |cursor: Cursor| cursor.read(guess.states, n, i).unwrap_or(x0[i]);
                // The guess's angles may be whole turns from the start's.
                let turns = |period: f64| period * ((x0[i] - read(first)) / period).round();
                let value = read(cursor) + problem.periods()[i].map_or(0.0, turns);
                match warmth {
                    _ if elapsed == 0.0 => x0[i],
                    Warmth::Soft | Warmth::Cold => {
                        inside(value, problem.state_bounds(), i, units[i].size())
                    }
                    _ => value,
                }
            };
            let control = |j: usize| {
                let cursor =
                    if layout.is_continuous() { cursor } else { Cursor { share: 0.0, ..cursor } };
                let value =
                    cursor.read(guess.controls, m, j).unwrap_or(problem.reference_control()[j]);
                inside(value, problem.control_bounds(), j, units[n + j].size())
            };
            let (run, column) = if k < path.count { (&mut *path, k) } else { (&mut *end, 0) };
            let (stride, z) = (run.stride, &mut run.now.z[column..]);
            if let Some(point) = point {
                (0..n).for_each(|i| z[layout.collocated(point, i) * stride] = state(i));
            } else {
                (0..n).for_each(|i| z[i * stride] = state(i));
            }
            if k < self.mesh.count() && point.is_some() == layout.is_continuous() {
                (0..m).for_each(|j| z[layout.control(point.unwrap_or(0), j) * stride] = control(j));
            }
        });
        for j in 0..layout.held() {
            let (held, chosen) = ((n + j) * path.stride, layout.control(0, j) * path.stride);
            path.now.z.copy_within(chosen..chosen + path.count - 1, held + 1);
            end.now.z[(n + j) * end.stride] = path.now.z[chosen + path.count - 1];
        }
    }

    fn fill_duals(&self, solver: &mut Iterate, guess: Guess) {
        let (problem, layout, count) =
            (self.compiled.problem(), self.compiled.layout, self.mesh.count());
        let (n, shares) = (layout.states, radau::integrals(1.0));
        let [path, end] = &mut solver.runs;
        self.each_point(guess, |k, point, elapsed, cursor| {
            let discount = self.compiled.discount(elapsed);
            for i in 0..n {
                let costate =
                    problem.sign() * discount * cursor.read(guess.costates, n, i).unwrap_or(0.0);
                match point {
                    Some(point) => {
                        let row = layout.carried() + layout.collocated(point, i)
                            - layout.collocated(0, 0);
                        path.duals[row * path.stride + k] = shares[point] * costate;
                    }
                    None if k > 0 => path.duals[i * path.stride + k - 1] = costate,
                    None => {}
                }
            }
            let is_last = k == count;
            let (run, column): (&mut Run, _) = if is_last { (end, 0) } else { (path, k) };
            if !is_last && (point.is_some() != layout.is_continuous() || !self.mesh.is_fresh[k]) {
                return;
            }
            let discount = discount * point.map_or(1.0, |point| shares[point] * self.mesh.step(k));
            for (row, tag) in self.compiled.stages[usize::from(is_last)].tags.iter().enumerate() {
                let multiplier = match tag.constraint.filter(|_| tag.point == point.unwrap_or(0)) {
                    None => continue,
                    Some(Constraint::Final(i)) => {
                        tag.sign * guess.final_multipliers.get(i).unwrap_or(&0.0)
                    }
                    Some(other) => {
                        let read = cursor.read(
                            guess.multipliers,
                            layout.multipliers(),
                            layout.multiplier(other),
                        );
                        (tag.sign * read.unwrap_or(0.0)).max(0.0)
                    }
                };
                run.barrier.multipliers[row * run.stride + column] = discount * multiplier;
            }
        });
    }
}
