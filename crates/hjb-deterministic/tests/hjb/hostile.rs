//! Every entry point with each argument spoiled, and every loader with its file altered.

use core_linalg::hostile::{Spoiler, calls, files};
use core_linalg::save::Format;
use hjb_deterministic::faer::{Mat, mat};
use hjb_deterministic::grid::{GridSolution, GridSolver};
use hjb_deterministic::iteration::{
    Approximator, ControlUpdate, Iterate, Iteration, Method, Snapshot,
};
use hjb_deterministic::splitting::{self, Splitting, Transport};
use hjb_deterministic::theorem::Constants;
use hjb_deterministic::{Error, Expr, Minimizer, Noise, Problem, ProblemBuilder, Region, Rows};

use crate::plants::{self, Pendulum, cube, squares};

fn region(spoil: &Spoiler, states: usize) -> Result<Region, Error> {
    Ok(Region::between(&spoil.vector(&vec![-1.0; states]), &spoil.vector(&vec![1.0; states]))?)
}

/// Any number of states, each driven by the sum of the controls.
fn traced(builder: ProblemBuilder, weight: f64) -> Result<Problem, Error> {
    let dynamics = |x: &[Expr], a: &[Expr]| {
        x.iter().map(|x| a.iter().copied().sum::<Expr>() - x.sin()).collect::<Vec<_>>()
    };
    builder.trace(dynamics, |x, a| weight * squares(x) + squares(a))
}

fn scalar(spoil: &Spoiler, region: Region, noise: f64) -> Result<Problem, Error> {
    let noise = if noise > 0.0 { spoil.number(noise) } else { 0.0 };
    let builder = Problem::builder(region, 1).discount_rate(spoil.number(4.0));
    traced(builder.noise(Noise::Scalar(noise)), spoil.number(1.0))
}

fn states(spoil: &Spoiler) -> Mat<f64> {
    spoil.matrix(mat![[0.5], [-0.2]].as_ref())
}

#[test]
fn problems() {
    calls(|spoil| {
        let builder = Problem::builder(region(spoil, 2)?, spoil.count(1))
            .discount_rate(spoil.number(0.1))
            .control_bounds(&spoil.vector(&[-1.0]), &spoil.vector(&[1.0]))
            .periodic(spoil.count(0), spoil.number(std::f64::consts::TAU))
            .noise(Noise::Matrix(spoil.matrix(mat![[0.1], [0.2]].as_ref())))
            .equilibrium(&spoil.vector(&[0.1, 0.1]))
            .equilibrium_control(&spoil.vector(&[0.1]));
        traced(builder, spoil.number(1.0))?.linearization().cloned()
    });
    let black_box = Problem::builder(cube(2, 1.0), 1).model(Pendulum).unwrap();
    for problem in [plants::pendulum(plants::swing_up()), black_box] {
        calls(|spoil| {
            let [x, costate] = [(); 2].map(|()| spoil.matrix(mat![[0.5, 0.1]].as_ref()));
            let (x, a) = (x.as_ref(), spoil.matrix(mat![[0.2]].as_ref()));
            let model = [
                problem.evaluate(x, a.as_ref())?,
                problem.dynamics(x, a.as_ref())?,
                problem.cost(x, a.as_ref())?,
            ];
            problem.best_control(x, costate.as_ref()).map(|best| (model, best))
        });
    }
}

fn read(grid: &GridSolution, x: &Mat<f64>) -> Result<(Vec<f64>, Mat<f64>), Error> {
    grid.value.to_c("slope")?;
    Ok((grid.value.value_rows(x.as_ref())?, grid.value.gradient_rows(x.as_ref())?))
}

/// Samples, of which the last is far out.
fn outlying() -> Mat<f64> {
    Mat::from_fn(12, 1, |s, _| if s < 11 { 0.2 * s as f64 - 1.0 } else { 20.0 })
}

#[test]
fn grids() {
    let solver =
        |spoil: &Spoiler| GridSolver { effort: spoil.number(0.01), ..GridSolver::default() };
    for noise in [0.0, 0.3] {
        calls(|spoil| {
            read(&solver(spoil).solve(&scalar(spoil, region(spoil, 1)?, noise)?)?, &states(spoil))
        });
    }
    calls(|spoil| {
        let region = Region::samples(spoil.matrix(outlying().as_ref()).as_ref())?;
        solver(spoil).solve(&scalar(spoil, region, 0.0)?)
    });
}

#[test]
fn saved_grids() {
    let good = Spoiler::default();
    let problem = scalar(&good, Region::samples(outlying().as_ref()).unwrap(), 0.0).unwrap();
    let grid = GridSolver { effort: 0.005, ..GridSolver::default() }.solve(&problem).unwrap();
    files(&grid.to_bytes().unwrap(), |bytes| read(&GridSolution::from_bytes(bytes)?, &outlying()));
}

/// A household with two incomes, which may retire.
fn household(spoil: &Spoiler) -> Result<Problem, Error> {
    Problem::builder(Region::between(&[0.0], &[1.0])?, 1)
        .parameters(Region::samples(spoil.matrix(mat![[0.5], [1.0]].as_ref()).as_ref())?)
        .switching(spoil.matrix(mat![[0.0, 1.0], [2.0, 0.0]].as_ref()).as_ref())
        .stopping_cost(|x, _| spoil.number(9.0) - x[0])
        .state_bounds(&[spoil.number(0.0)], &[2.0])
        .discount_rate(0.1)
        .trace_at(|at| [at.p[0] - at.u[0]], |at| (at.u[0] - 1.5).powi(2))
}

fn read_regimes(
    grid: &GridSolution,
    problem: &Problem,
    spoil: &Spoiler,
) -> Result<(Vec<f64>, Mat<f64>), Error> {
    let (states, regime) = (spoil.matrix(mat![[0.3]].as_ref()), spoil.matrix(mat![[0.5]].as_ref()));
    let rows = Rows {
        states: states.as_ref(),
        parameters: Some(regime.as_ref()),
        times: Some(&[spoil.number(0.0)]),
    };
    grid.stops(rows)?;
    grid.gradient_rows(rows)?;
    Ok((grid.value_rows(rows)?, grid.control_rows(problem, rows)?))
}

#[test]
fn grids_with_regimes() {
    let (solver, good) =
        (GridSolver { effort: 0.002, ..GridSolver::default() }, Spoiler::default());
    let problem = household(&good).unwrap();
    let grid = solver.solve(&problem).unwrap();
    calls(|spoil| {
        let problem = household(spoil)?;
        let grid = solver.solve_from(&problem, &grid)?;
        Ok::<_, Error>((grid.distribution(&problem)?, read_regimes(&grid, &problem, spoil)?))
    });
    files(&grid.to_bytes().unwrap(), |bytes| {
        let grid = GridSolution::from_bytes(bytes)?;
        Ok::<_, Error>((read_regimes(&grid, &problem, &good)?, grid.distribution(&problem)?))
    });
}

#[test]
fn saved_minimizers() {
    const FORMAT: Format = Format { kind: "minimizer", version: 1 };
    for cost in [|a: Expr| a * a, |a: Expr| a.cosh()] {
        let builder = Problem::builder(cube(1, 1.0), 1).control_bounds(&[-1.0], &[1.0]);
        let problem = builder.trace(|_, a| [a[0]], |_, a| cost(a[0])).unwrap();
        files(&FORMAT.to_bytes(problem.minimizer()).unwrap(), |bytes| {
            let loaded: Minimizer = FORMAT.from_bytes(bytes)?;
            // A law checks these numbers against its own.
            if loaded.states().max(loaded.controls()) < 10 {
                let (x, mut a) = (vec![0.5; loaded.states()], vec![0.0; loaded.controls()]);
                loaded.minimize(&x, &x, &mut a, &mut Default::default());
            }
            loaded.to_c("best")
        });
    }
}

fn use_iterate(iterate: &Iterate, x: &Mat<f64>) -> Result<impl std::fmt::Debug + use<>, Error> {
    let x = x.as_ref();
    let vectors =
        [iterate.gradient_rows(x)?, iterate.control_rows(x)?, iterate.mapped_gradient(x)?];
    Ok((vectors, iterate.value_rows(x)?, iterate.printed_value(x)?))
}

#[test]
fn iterations() {
    for method in [Method::ValueGradient, Method::Policy, Method::PolicyGradient] {
        calls(|spoil| {
            let (approximator, control_update) = match method {
                Method::Policy => (
                    Approximator::Gaussian { width: spoil.number(1.0) },
                    ControlUpdate::GradientStep,
                ),
                _ => (
                    Approximator::Polynomial { degree: Some(spoil.one_of(3, [0, u32::MAX])) },
                    ControlUpdate::Minimize,
                ),
            };
            let settings = Iteration {
                method,
                approximator,
                control_update,
                damping: spoil.number(0.1),
                samples: Some(spoil.count(12)),
                tolerance: spoil.number(0.05),
                max_iterations: spoil.count(9),
                ..Iteration::default()
            };
            let solution = settings.solve(&scalar(spoil, region(spoil, 1)?, 0.0)?)?;
            use_iterate(&solution.iterate, &states(spoil))
                .map(|used| (used, solution.gradient_error))
        });
    }
}

#[test]
fn saved_iterates() {
    let good = Spoiler::default();
    let problem = scalar(&good, cube(1, 1.0), 0.0).unwrap();
    for approximator in
        [Approximator::Polynomial { degree: Some(2) }, Approximator::Gaussian { width: 1.0 }]
    {
        let control_update = ControlUpdate::GradientStep;
        let settings =
            Iteration { approximator, control_update, samples: Some(8), ..Iteration::default() };
        let bytes =
            settings.steps(&problem).unwrap().step().unwrap().snapshot().to_bytes().unwrap();
        files(&bytes, |bytes| {
            Snapshot::from_bytes(bytes)?.restore(&problem)?.printed_value(states(&good).as_ref())
        });
    }
}

#[test]
fn splittings() {
    use splitting::Method::{Printed, Repaired, Sequential, Sweeping};
    let entries: Vec<f64> = (1..=24).map(|k| f64::from(k).sin()).collect();
    for method in [Printed, Repaired, Sequential, Sweeping] {
        calls(|spoil| {
            let (velocity, source) = (spoil.vector(&entries), spoil.vector(&entries[..12]));
            let (region, shape) = (region(spoil, 2)?, spoil.indices(&[3, 4]));
            let equation = Transport::new(&region, &shape, spoil.number(9.0), &velocity, &source)?;
            Splitting { method, tolerance: spoil.number(1e-8), max_iterations: spoil.count(99) }
                .solve(&equation)
        });
    }
}

#[test]
fn certificates() {
    calls(|spoil| {
        let [drift_slope, drift_curvature, cost_curvature, authority] =
            [1.0, 0.5, 1.0, 1.0].map(|x| spoil.number(x));
        let constants = Constants { drift_slope, drift_curvature, cost_curvature, authority };
        let certificate = constants.certify(spoil.number(6.0))?;
        Ok::<_, Error>((
            certificate,
            certificate.iterations(spoil.number(1e-6))?,
            constants.least_discount_rate()?,
        ))
    });
}
