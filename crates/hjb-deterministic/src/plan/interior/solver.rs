//! The iteration.

use core_linalg::progress::{self, Cancelled};

use super::barrier::Pressure;
use super::filter::{Filter, Merit};
use super::riccati::Riccati;
use super::run::{Measures, Run};
use super::stage::Stage;
use super::units::{Unit, Units};

pub fn knob(name: &str, default: f64) -> f64 {
    static ALL: std::sync::LazyLock<Vec<(String, f64)>> = std::sync::LazyLock::new(|| {
        std::env::vars()
            .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.into(), v.parse().ok()?)))
            .collect()
    });
    ALL.iter().find(|k| k.0 == name).map_or(default, |k| k.1)
}

/// The first price of a breach of one unit, and the last, in costs of a unit move.
const PRICES: [f64; 2] = [1e2, 1e9];
/// The barrier falls once the errors are within this many times it.
const CENTRED: f64 = 10.0;
/// The least damping, which lets a variable have no effect; the most that a minimum may need; the
/// first that is tried where the model has no minimum; and the most of all.
const DAMPINGS: [f64; 4] = [1e-13, 1e-7, 1e-4, 1e12];
/// A step that must be cut to this share is replaced by a more damped one.
const SHORTEST: f64 = 1e-3;
/// A variable this many times its expected size is running away.
const RUNAWAY: f64 = 1e15;

/// The repeated stage and the last one.
#[derive(Debug)]
pub struct Program {
    pub stages: [std::sync::Arc<Stage>; 2],
    /// The states that are given at the start. The rest are free there.
    pub given: usize,
    pub units: Vec<Unit>,
}

/// How far the first point can be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warmth {
    Cold,
    /// The variables are near an optimum.
    Primal,
    /// So are the costates and the multipliers.
    PrimalDual,
}

impl Warmth {
    /// The least distance of a first point from a limit, in units.
    pub fn room(self) -> f64 {
        match self {
            Self::Cold => knob("room", 1e-2),
            Self::Primal => 1e-2,
            Self::PrimalDual => knob("room2", 1e-3),
        }
    }

    /// The first barrier, in costs of a stage's unit move.
    fn barrier(self) -> f64 {
        match self {
            Self::Cold => knob("mu", 1e-2),
            Self::Primal => knob("mu1", 1e-4),
            Self::PrimalDual => knob("mu2", 1e-6),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub tolerance: f64,
    pub max_iterations: usize,
    pub warmth: Warmth,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Minimum,
    /// The first-order conditions hold, but some direction lowers the cost.
    Saddle,
    /// No price removes the breach.
    Infeasible,
    Unbounded,
    /// The functions or their derivatives are not finite.
    Undefined,
    Stalled,
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub ending: Ending,
    pub iterations: usize,
    pub residual: f64,
    pub breach: f64,
    /// The size against which the cost is accurate.
    pub size: f64,
}

/// The errors of an iterate, each relative to its own scale.
struct Errors {
    defect: f64,
    slope: f64,
    products: [f64; 2],
    breach: f64,
    strain: f64,
    /// The cost of the whole path that `slope` is relative to.
    slope_scale: f64,
}

#[derive(Debug, Default)]
pub struct Solver {
    pub runs: [Run; 2],
    pub shared: Vec<f64>,
    /// The Lagrangian's slope in the first state.
    pub first_costate: Vec<f64>,
    pub riccati: Riccati,
    pub units: Units,
    filter: Filter,
    pressure: Pressure,
    /// The sum of the stages' weights.
    weight: f64,
    /// What a unit move of every variable does to the cost, at the first point and now.
    reach: [f64; 2],
    size: f64,
    /// The last damping that was needed, and the least for the next step.
    damping: [f64; 2],
}

impl Solver {
    /// Makes room for `count` stages before the last. The caller then fills the runs.
    pub fn resize(&mut self, program: &Program, count: usize) {
        let [stage, last] = &program.stages;
        self.runs[0].resize(stage, count);
        self.runs[1].resize(last, 1);
        self.riccati.resize(
            [stage.next, program.given],
            count,
            [stage.explicit(), last.explicit()],
        );
        self.first_costate.resize(program.given, 0.0);
    }

    pub fn solve(&mut self, program: &Program, goal: Goal) -> Result<Outcome, Cancelled> {
        let mut outcome = Outcome {
            ending: Ending::Undefined,
            iterations: 0,
            residual: f64::INFINITY,
            breach: f64::INFINITY,
            size: 1.0,
        };
        self.start(program, goal.warmth);
        outcome.ending = loop {
            progress::report("planning", outcome.iterations, None)?;
            let errors = self.derive(program);
            let products = errors.products[1] * self.weight / self.size;
            let is_blurred = program.stages.iter().any(|stage| stage.is_blurred);
            let blur = if is_blurred { self.runs[0].dials[0] } else { 0.0 };
            outcome.residual = errors.slope.max(products).max(blur);
            (outcome.breach, outcome.size) = (errors.defect.max(errors.breach), self.size);
            if knob("log", 0.0) > 0.0 {
                eprint!(
                    "\n{:3} J {:.6e} def {:.1e} slope {:.1e} prod {:.1e} br {:.1e} str {:.1e} mu {:.1e} rho {:.0e} reach {:.1e} size {:.1e}",
                    outcome.iterations,
                    self.runs
                        .iter()
                        .zip(&program.stages)
                        .map(|(r, s)| r.now.values[s.duals() * r.stride..][..r.count]
                            .iter()
                            .sum::<f64>())
                        .sum::<f64>(),
                    errors.defect,
                    errors.slope,
                    products,
                    errors.breach,
                    errors.strain,
                    self.pressure.barrier * self.weight / self.reach[1],
                    self.pressure.price,
                    self.reach[1],
                    self.size
                );
            }
            if !(errors.slope + errors.defect + self.reach[1]).is_finite() {
                break Ending::Undefined;
            }
            let is_stationary =
                outcome.residual <= goal.tolerance && errors.defect <= 0.1 * goal.tolerance;
            let is_done = is_stationary && errors.breach <= 0.1 * goal.tolerance;
            if outcome.iterations >= goal.max_iterations && !is_done {
                break Ending::Stalled;
            }
            let is_strained = errors.strain > 0.9 && errors.breach > 0.1 * goal.tolerance;
            let is_centred = self.is_centred(&errors);
            if !is_done
                && (is_stationary
                    || is_strained && (is_centred || errors.breach > knob("wild", 10.0)))
            {
                if self.pressure.price < PRICES[1] * self.reach[0].max(self.reach[1]) {
                    self.raise_price(program);
                    self.derive(program);
                } else if is_stationary || is_centred {
                    break Ending::Infeasible;
                }
            } else if !is_done && is_centred {
                self.lower_barrier(program, &errors, goal.tolerance);
            }

            self.each(program, |run, stage| run.condense(stage));
            self.riccati.load(self.runs[0].quadratic(&program.stages[0]).transition);
            if is_done {
                let is_minimum = DAMPINGS[..2].iter().any(|&damping| self.factor(program, damping));
                break if is_minimum { Ending::Minimum } else { Ending::Saddle };
            }
            outcome.iterations += 1;
            if !self.advance(program) {
                break Ending::Stalled;
            }
            // The units follow the path, but not at every step: the filter depends on them.
            let [growth, size] = self.measure_units(program, is_centred && outcome.iterations > 1);
            if size > RUNAWAY {
                break Ending::Unbounded;
            } else if is_centred || growth > 4.0 {
                self.give_units(program);
            }
        };
        Ok(outcome)
    }

    fn each(&mut self, program: &Program, mut job: impl FnMut(&mut Run, &Stage)) {
        self.runs.iter_mut().zip(&program.stages).for_each(|(run, stage)| job(run, stage));
    }

    fn measure_units(&mut self, program: &Program, is_trusted: bool) -> [f64; 2] {
        let runs = [0, 1].map(|i| (&self.runs[i], &*program.stages[i]));
        self.units.measure(&program.units, runs, is_trusted)
    }

    fn give_units(&mut self, program: &Program) {
        (0..2).for_each(|i| self.units.give(&mut self.runs[i], &program.stages[i]));
        self.filter.clear();
    }

    /// Finds the scales, and the first slacks and multipliers.
    fn start(&mut self, program: &Program, warmth: Warmth) {
        self.runs.iter_mut().for_each(Run::pad);
        self.measure_units(program, warmth == Warmth::PrimalDual);
        self.give_units(program);
        self.weight =
            self.runs.iter().map(|run| run.weights[..run.count].iter().sum::<f64>()).sum();
        self.runs.iter_mut().for_each(|run| run.dials[0] = warmth.barrier().powf(0.75));
        let reach: f64 = (0..2).map(|i| self.runs[i].scale(&program.stages[i], &self.shared)).sum();
        let reach = if reach.is_normal() { reach } else { 1.0 };
        let barrier = warmth.barrier() * reach / self.weight;
        // Multipliers that are guessed must be well below the price.
        let guessed = self.runs.iter().flat_map(|run| {
            let worths = run.worths.iter().cycle();
            run.barrier.multipliers.iter().zip(worths).map(|(y, worth)| 10.0 * y.abs() / worth)
        });
        let price = guessed.fold(knob("price", PRICES[0]) * reach, f64::max);
        (self.reach, self.damping) = ([reach; 2], [0.0; 2]);
        let pressure = Pressure { barrier, price };
        self.pressure = pressure;
        self.revalue(program);
        let is_guessed = warmth == Warmth::PrimalDual;
        self.each(program, |run, stage| {
            run.start_barrier(stage, pressure, warmth.room(), is_guessed)
        });
        let residual = self.merit(program, 0.0)[0];
        let count = (self.runs[0].count * program.given) as f64;
        self.filter
            .start(residual, (knob("ceil", 10.0) * residual).max(knob("ceil2", 1.0) * count));
    }

    fn evaluate(&mut self, program: &Program, length: f64) {
        let [path, end] = &mut self.runs;
        end.evaluate(&program.stages[1], &self.shared, length, None);
        path.evaluate(&program.stages[0], &self.shared, length, Some(end));
    }

    /// Evaluates the present point again.
    fn revalue(&mut self, program: &Program) {
        self.evaluate(program, 0.0);
        self.runs.iter_mut().for_each(|run| std::mem::swap(&mut run.now, &mut run.trial));
    }

    fn merit(&mut self, program: &Program, length: f64) -> Merit {
        let [a, b] = [0, 1].map(|i| self.runs[i].merit(&program.stages[i], self.pressure, length));
        [a[0] + b[0], (a[1] + b[1]) / self.objective_unit()]
    }

    fn objective_unit(&self) -> f64 {
        self.reach[0] / self.weight
    }

    /// Takes the derivatives, and measures the iterate.
    fn derive(&mut self, program: &Program) -> Errors {
        let limits = [0, 1].map(|i| self.runs[i].balance(&program.stages[i], self.pressure));
        (0..2).for_each(|i| self.runs[i].derive(&program.stages[i], &self.shared));
        let [path, end] = &mut self.runs;
        for i in 0..program.stages[0].next {
            end.derivatives[i * end.stride] -= path.duals[i * path.stride + path.count - 1];
        }
        for (i, costate) in self.first_costate.iter_mut().enumerate() {
            *costate = std::mem::take(&mut path.derivatives[i * path.stride]);
        }
        let [a, b]: [Measures; 2] =
            [0, 1].map(|i| self.runs[i].measure(&program.stages[i], limits[i]));
        let [magnitude, slope, curvature] = [0, 1, 2].map(|i| a.costs[i] + b.costs[i]);
        // The cost's own size, unless it hides behind a constant, or vanishes.
        self.reach[1] = (slope + curvature).max(1e-9 * self.reach[0]);
        self.size = magnitude.min(slope).max(1e-4 * slope).max(1e-6 * self.reach[1]);
        let slope_scale = slope.max(1e-3 * self.reach[1]).max(a.costate * self.weight);
        Errors {
            defect: a.defect.max(b.defect).max(a.limits.residual).max(b.limits.residual),
            slope: (a.slope.max(b.slope) + 0.0 * (a.slope + b.slope)) * self.weight / slope_scale,
            products: [
                a.limits.products[0].min(b.limits.products[0]),
                a.limits.products[1].max(b.limits.products[1]),
            ],
            breach: a.limits.breach.max(b.limits.breach),
            strain: a.limits.strain.max(b.limits.strain),
            slope_scale,
        }
    }

    /// Whether the problem with the present barrier is solved well enough to leave it.
    fn is_centred(&self, errors: &Errors) -> bool {
        let (barrier, centred) = (self.pressure.barrier, knob("centred", CENTRED));
        let relative = centred * barrier * self.weight / self.reach[1];
        let slope = errors.slope * (errors.slope_scale / self.reach[1]).min(1.0);
        errors.defect <= knob("cdef", 1.0) * relative
            && slope <= knob("cslope", 1.0) * relative
            && errors.products[1] <= (1.0 + centred) * barrier
    }

    fn lower_barrier(&mut self, program: &Program, errors: &Errors, tolerance: f64) {
        let unit = self.reach[1] / self.weight;
        let last = 0.1 * tolerance * self.size / self.weight;
        let before = self.pressure.barrier;
        while self.pressure.barrier > last && self.is_centred(errors) {
            let relative = self.pressure.barrier / unit;
            let lower = (knob("fall", 0.2) * relative).min(relative.powf(knob("pow", 1.5)));
            self.pressure.barrier = (lower * unit).max(last);
        }
        if self.pressure.barrier < before {
            self.filter.clear();
            if program.stages.iter().any(|stage| stage.is_blurred) {
                let blur = (self.pressure.barrier / unit).powf(knob("blur", 1.0));
                self.runs.iter_mut().for_each(|run| run.dials[0] = blur.min(run.dials[0]));
                self.revalue(program);
                self.derive(program);
            }
        }
    }

    fn raise_price(&mut self, program: &Program) {
        let rise = 9.0 * self.pressure.price;
        self.each(program, |run, stage| run.raise_price(stage, rise));
        self.pressure.price += rise;
        self.filter.clear();
    }

    fn factor(&mut self, program: &Program, damping: f64) -> bool {
        let runs = [0, 1].map(|i| self.runs[i].quadratic(&program.stages[i]));
        self.riccati.factor(runs, damping * self.reach[1] / self.weight)
    }

    /// Factors with the least damping that gives the model a minimum, and returns that.
    fn damp(&mut self, program: &Program) -> Option<f64> {
        let [needed, least] = self.damping;
        let mut damping = least.max(DAMPINGS[0]);
        let mut again =
            if needed > 0.0 { needed / knob("ddown", 3.0) } else { knob("d0", DAMPINGS[2]) };
        while !self.factor(program, damping) {
            damping = again.max(knob("dup", 8.0) * damping);
            (self.damping[0], again) = (damping, 0.0);
            if damping > DAMPINGS[3] {
                return None;
            }
        }
        Some(damping)
    }

    /// Makes one step, or fails if even the most damped one is no progress.
    fn advance(&mut self, program: &Program) -> bool {
        let now = self.merit(program, 0.0);
        while let Some(damping) = self.damp(program).filter(|&damping| damping <= DAMPINGS[3]) {
            let ([path, end], [stage, last]) = (&mut self.runs, &program.stages);
            self.riccati.solve([path.side(stage, self.pressure), end.side(last, self.pressure)]);
            let [a, b] = [path.follow(stage, self.pressure), end.follow(last, self.pressure)];
            // Slacks and multipliers keep this share of their distance from zero.
            let kept = (self.pressure.barrier * self.weight / self.reach[1])
                .clamp(knob("kept", 1e-4), 0.01);
            let [longest, dual] =
                [0, 1].map(|i| ((1.0 - kept) / a.rates[i].max(b.rates[i])).min(1.0));
            let (mut length, slope) = (longest, (a.slope + b.slope) / self.objective_unit());
            while slope.is_finite() && length > knob("short", SHORTEST) * longest {
                self.evaluate(program, length);
                let trial = self.merit(program, length);
                if self.filter.admits(now, trial, slope, length) {
                    if knob("log", 0.0) > 0.0 {
                        eprint!(
                            " | damp {damping:.0e} max {longest:.1e} len {length:.1e} dual {dual:.1e} theta {:.1e}",
                            trial[0]
                        );
                    }
                    self.each(program, |run, stage| run.accept(stage, [length, dual]));
                    // A step that was cut hard shows that the model is not to be trusted so far.
                    self.damping[1] = if length < knob("cut", 0.1) * longest {
                        (knob("lup", 4.0) * damping).max(knob("l0", DAMPINGS[2]))
                    } else if length == longest {
                        let least = self.damping[1] / knob("ldown", 10.0);
                        if least < DAMPINGS[1] { 0.0 } else { least }
                    } else {
                        self.damping[1]
                    };
                    return true;
                }
                length *= 0.5;
            }
            self.damping[1] = (100.0 * damping).max(DAMPINGS[2]);
            self.filter.clear();
        }
        false
    }
}
