//! Reads a plan, and the error of each stage, from the solver's last iterate.

use core_linalg::simd::Aligned;
use core_linalg::trace::Workspace;

use super::audit::{COST_ERROR, ENDS, RAMP_ERROR, STATE_ERROR};
use super::compiled::Compiled;
use super::interior::{Ending, Gate, Outcome, Solver};
use super::layout::Layout;
use super::mesh::{MARGIN, Mesh};
use super::path::{Plan, Start};
use super::radau::{self, PLACES, POINTS};
use super::status::{Constraint, Status};
use super::transcription::Closure;

/// The floor on a cost's size counts the horizon only up to this many times the cost's duration.
const COUNTED_DURATIONS: f64 = 100.0;

/// Scratch space for reading.
#[derive(Debug, Default)]
pub struct Reader {
    audit: Aligned,
    workspace: Workspace,
    gain: Vec<f64>,
    /// The plan's row at which each stage starts, or its sample does.
    rows: Vec<usize>,
}

pub struct Reading<'a> {
    pub compiled: &'a Compiled,
    pub solver: &'a Solver,
    pub mesh: &'a Mesh,
    pub start: Start<'a>,
    pub outcome: Outcome,
}

fn refill(values: &mut Vec<f64>, length: usize) {
    values.clear();
    values.resize(length, 0.0);
}

impl Reading<'_> {
    fn layout(&self) -> Layout {
        self.compiled.layout
    }

    fn discount(&self, plan: &Plan, row: usize) -> f64 {
        self.compiled.discount(plan.times[row] - self.start.time)
    }

    pub fn read(&self, reader: &mut Reader, plan: &mut Plan) {
        let (Layout { states: n, controls: m, constraints, .. }, path) =
            (self.layout(), &self.solver.iterate.runs[0]);
        reader.audit.resize(self.compiled.audit.stage.outputs() * path.stride);
        let arguments = [
            &path.now.z,
            &path.data,
            &self.solver.iterate.shared[..],
            &self.solver.iterate.units.sizes[..n],
        ];
        self.compiled.audit.stage.eval_block(
            &mut reader.workspace,
            path.stride,
            &arguments,
            &mut reader.audit,
        );

        reader.rows.clear();
        plan.times.clear();
        for k in 0..path.count {
            if self.mesh.is_fresh[k] {
                let places = radau::KNOTS[..self.layout().choices()].iter();
                plan.times.extend(
                    places.map(|place| {
                        self.start.time + self.mesh.nodes[k] + place * self.mesh.step(k)
                    }),
                );
            }
            reader.rows.push(plan.times.len() - self.layout().choices());
        }
        reader.rows.push(plan.times.len());
        plan.times.push(self.start.time + self.mesh.span());
        let times = plan.times.len();
        let controls = times - usize::from(!self.layout().is_continuous());
        plan.sizes = [n, m, constraints];
        refill(&mut plan.states, times * n);
        refill(&mut plan.costates, times * n);
        refill(&mut plan.costs_to_go, times);
        refill(&mut plan.multipliers, times * (n + m + constraints));
        refill(&mut plan.controls, controls * m);
        refill(&mut plan.gains, controls * m * n);
        let finals = self.compiled.stages[1]
            .tags
            .iter()
            .filter(|tag| matches!(tag.constraint, Some(Constraint::Final(_))));
        refill(&mut plan.final_multipliers, finals.count() / 2);

        self.read_path(&reader.rows, plan);
        self.read_costs(reader, plan);
        let worst = self.read_limits(&reader.rows, plan);
        let is_minimum = self.outcome.ending == Ending::Minimum;
        if is_minimum {
            self.read_gains(reader, plan);
        }
        let [size, lasting] = self.size(reader, plan);
        plan.size = size;
        self.read_errors(reader, plan);
        let sign = self.compiled.problem().sign();
        for row in 0..times {
            let factor = self.discount(plan, row).recip();
            plan.costs_to_go[row] *= sign * factor;
            plan.costates[row * n..][..n].iter_mut().for_each(|costate| *costate *= sign * factor);
            let multipliers =
                &mut plan.multipliers[row * (n + m + constraints)..][..n + m + constraints];
            multipliers.iter_mut().for_each(|multiplier| *multiplier *= factor);
        }
        let last = self.discount(plan, times - 1);
        plan.final_multipliers.iter_mut().for_each(|multiplier| *multiplier /= last);
        (plan.cost, plan.residual, plan.breach) =
            (plan.costs_to_go[0], self.outcome.residual, self.outcome.breach);
        plan.ignores_noise = self.compiled.problem().sources() > 0;
        plan.status = match self.outcome.ending {
            // No mesh can follow a cost that is over within the rounding of the horizon.
            Ending::Minimum if lasting < MARGIN => Status::Unresolved,
            Ending::Minimum if plan.cost.is_finite() => Status::Solved,
            Ending::Infeasible => worst,
            Ending::Unbounded => Status::Unbounded,
            Ending::Undefined | Ending::Minimum => Status::Undefined,
            Ending::Saddle | Ending::Stalled => Status::Stalled,
        };
    }

    /// The states, the controls, and the costates in present value.
    fn read_path(&self, rows: &[usize], plan: &mut Plan) {
        let (layout, [path, end]) = (self.layout(), &self.solver.iterate.runs);
        let (n, m, stride, z, duals) =
            (layout.states, layout.controls, path.stride, &path.now.z[..], &path.duals[..]);
        let ((low, high), shares) =
            (self.compiled.problem().control_bounds(), radau::integrals(1.0));
        for k in (0..=path.count).filter(|&k| k == path.count || self.mesh.is_fresh[k]) {
            let row = rows[k];
            for i in 0..n {
                plan.states[row * n + i] =
                    if k < path.count { z[i * stride + k] } else { end.now.z[i * end.stride] };
                plan.costates[row * n + i] = if k > 0 {
                    duals[i * stride + k - 1]
                } else {
                    self.solver.iterate.first_costate[i]
                };
            }
            for point in 0..if k < path.count { layout.choices() } else { 0 } {
                let row = row + point + usize::from(layout.is_continuous());
                for j in 0..m {
                    plan.controls[row * m + j] =
                        z[layout.control(point, j) * stride + k].clamp(low[j], high[j]);
                }
                for i in 0..if point + 1 < layout.choices() { n } else { 0 } {
                    let equation = layout.carried() + i * POINTS + point;
                    plan.states[row * n + i] = z[layout.collocated(point, i) * stride + k];
                    plan.costates[row * n + i] = duals[equation * stride + k] / shares[point];
                }
            }
        }
        if layout.is_continuous() {
            let weights = radau::values(PLACES, 0.0);
            for j in 0..m {
                let first: f64 = (0..POINTS)
                    .map(|point| weights[point] * plan.controls[(1 + point) * m + j])
                    .sum();
                plan.controls[j] = first.clamp(low[j], high[j]);
            }
        }
    }

    fn read_costs(&self, reader: &mut Reader, plan: &mut Plan) {
        let (layout, [path, end], last) =
            (self.layout(), &self.solver.iterate.runs, plan.times.len() - 1);
        let mut cost = [end.now.values[0]];
        if let Closure::Stated([exact, _]) = &self.compiled.closure {
            exact.exact.eval(
                &mut reader.workspace,
                &[plan.state(last), self.start.parameters],
                &mut cost,
            );
            cost[0] *= self.discount(plan, last);
        }
        let ([mut cost], shares) = (cost, radau::integrals(1.0));
        let spent = PLACES.map(radau::integrals);
        plan.costs_to_go[last] = cost;
        for k in (0..path.count).rev() {
            let own = |point: usize| reader.audit[point * path.stride + k];
            for inner in 1..layout.choices() {
                let left =
                    |point: usize| own(point) * (1.0 - spent[inner - 1][point] / shares[point]);
                plan.costs_to_go[reader.rows[k] + inner] =
                    cost + (0..POINTS).map(left).sum::<f64>();
            }
            cost += (0..layout.points()).map(own).sum::<f64>();
            plan.costs_to_go[reader.rows[k]] = cost;
        }
    }

    /// Reads the multipliers in present value, and returns the status that names the worst breach.
    fn read_limits(&self, rows: &[usize], plan: &mut Plan) -> Status {
        let (layout, shares, mut worst) =
            (self.layout(), radau::integrals(1.0), (0.0, Status::Stalled));
        let (n, width) = (layout.states, layout.multipliers());
        for (which, (run, transcribed)) in
            self.solver.iterate.runs.iter().zip(&self.compiled.stages).enumerate()
        {
            let (first, stage) = (which * self.mesh.count(), &transcribed.stage);
            let is_collocated = layout.is_continuous() && which == 0;
            let columns = || (0..run.count).filter(|&k| which == 1 || self.mesh.is_fresh[k]);
            for (limit, tag) in transcribed.tags.iter().enumerate() {
                let Some(constraint) = tag.constraint else { continue };
                let (factor, values) =
                    (run.scalings[1 + limit], &run.limits(stage)[limit * run.stride..]);
                let multipliers = &run.barrier.multipliers[limit * run.stride..];
                for k in columns().skip(usize::from(stage.limits[limit].gate == Gate::LaterSamples))
                {
                    let row = rows[first + k] + if is_collocated { 1 + tag.point } else { 0 };
                    let multiplier = tag.sign * factor * multipliers[k];
                    if let Constraint::Final(i) = constraint {
                        plan.final_multipliers[i] += multiplier;
                    } else {
                        let length =
                            if is_collocated { shares[tag.point] * self.mesh.step(k) } else { 1.0 };
                        plan.multipliers[row * width + layout.multiplier(constraint)] +=
                            multiplier / length;
                    }
                    if values[k] > worst.0 {
                        let (time, amount) = (plan.times[row], values[k] / factor);
                        worst = (values[k], Status::Infeasible { constraint, time, amount });
                    }
                }
            }
            // A costate is the value's gradient for a plan that starts there. Limits do not bind a
            // first state, so the terms of that state's limits are removed.
            for (limit, i, normals) in run.normals(stage).entries().filter(|entry| entry.1 < n) {
                let is_own = match transcribed.tags[limit].constraint {
                    Some(Constraint::Path(_) | Constraint::StateBound(_)) => which == 1,
                    _ => false,
                };
                if is_own || stage.limits[limit].gate == Gate::LaterSamples {
                    let multipliers = &run.barrier.multipliers[limit * run.stride..];
                    columns().for_each(|k| {
                        plan.costates[rows[first + k] * n + i] -= multipliers[k] * normals[k]
                    });
                }
            }
        }
        worst.1
    }

    fn read_gains(&self, reader: &mut Reader, plan: &mut Plan) {
        let (layout, stage) = (self.layout(), &self.compiled.stages[0].stage);
        let (n, m, carried, count) =
            (layout.states, layout.controls, layout.carried(), self.mesh.count());
        let weights =
            if layout.is_continuous() { radau::values(PLACES, 0.0) } else { [1.0, 0.0, 0.0] };
        reader.gain.resize(stage.shape.controls * carried, 0.0);
        for k in (0..count).filter(|&k| self.mesh.is_fresh[k]) {
            self.solver.gain(k, &mut reader.gain);
            let gain = &mut plan.gains[reader.rows[k] * m * n..][..m * n];
            for (rows, weight) in
                reader.gain.chunks_exact(m * carried).zip(&weights[..layout.choices()])
            {
                for (to, from) in gain.chunks_exact_mut(n).zip(rows.chunks_exact(carried)) {
                    to.iter_mut().zip(from).for_each(|(to, from)| *to += weight * from);
                }
            }
        }
        if layout.is_continuous() {
            plan.interpolate_gains();
        }
    }

    /// The size against which the cost is accurate, and the share of the horizon for which the cost
    /// lasts. The solver's size has a floor that grows with the horizon, and would hide the whole
    /// cost of a transient that is followed by a long rest.
    fn size(&self, reader: &Reader, plan: &Plan) -> [f64; 2] {
        let (path, size) = (&self.solver.iterate.runs[0], self.outcome.size);
        let (mut total, mut squares) = (0.0, 0.0);
        for k in 0..if self.layout().is_continuous() { path.count } else { 0 } {
            let cost: f64 = (0..POINTS).map(|i| reader.audit[i * path.stride + k].abs()).sum();
            (total, squares) = (total + cost, squares + cost * cost / self.mesh.step(k));
        }
        // The length of a steady cost with the same integral, and the same integral of its square.
        let duration = total * total / squares;
        let share = if duration.is_normal() { duration / self.mesh.span() } else { 1.0 };
        let magnitude = total + plan.costs_to_go[plan.times.len() - 1].abs();
        [size.min(magnitude.max(COUNTED_DURATIONS * share * size)), share]
    }

    fn read_errors(&self, reader: &Reader, plan: &mut Plan) {
        let (layout, path, size) = (self.layout(), &self.solver.iterate.runs[0], plan.size);
        let (n, at) = (layout.states, |row: usize, k: usize| reader.audit[row * path.stride + k]);
        refill(&mut plan.errors, path.count);
        refill(&mut plan.ramp_errors, path.count);
        for k in 0..if layout.is_flow() { path.count } else { 0 } {
            plan.ramp_errors[k] = at(RAMP_ERROR, k) * path.discounts[k];
            let error = at(STATE_ERROR, k) * path.discounts[k] + at(COST_ERROR, k) / size;
            plan.errors[k] = if error.is_nan() { 1.0 } else { error.max(plan.ramp_errors[k]) };
            let is_at_jump =
                self.mesh.jumps.binary_search_by(|at| at.total_cmp(&self.mesh.nodes[k])).is_ok();
            if k > 0 && layout.is_continuous() && !is_at_jump {
                // The Hamiltonian is continuous on an optimal path, even where the control jumps,
                // so its jump at a node measures the error.
                let jump = |i: usize| at(ENDS + i, k) - at(ENDS + 1 + n + i, k - 1);
                let jump = jump(0)
                    + (0..n)
                        .map(|i| path.duals[i * path.stride + k - 1] * jump(1 + i))
                        .sum::<f64>();
                for k in [k - 1, k] {
                    plan.errors[k] =
                        plan.errors[k].max(PLACES[0] * self.mesh.step(k) * jump.abs() / size);
                }
            }
        }
    }

    /// How much lower the cost is with the slacks than with the kinks that they stand for.
    pub fn relaxation(&self, plan: &Plan) -> f64 {
        let runs = self.solver.iterate.runs.iter().zip(&self.compiled.stages);
        let costs = runs.flat_map(|(run, each)| {
            &run.now.values[each.stage.duals() * run.stride..][..run.count]
        });
        self.compiled.problem().sign() * plan.cost - costs.sum::<f64>()
    }
}
