//! Spoiled arguments, settings and files.

use core_linalg::hostile;
use hjb_deterministic::faer::{Mat, mat};
use hjb_deterministic::stochastic::{GradientField, ParametricSolver, ValueGradientSolver};
use hjb_deterministic::trace::Function;
use hjb_deterministic::{
    Error, Law, Method, Noise, Problem, Quantity, Region, Simulation, Solver, Test,
};

use crate::law::{LAWS, pendulum};
use crate::plants::{cube, ring, scalar};

fn noisy() -> Problem {
    scalar(cube(1, 1.0, 1), 0.5, 4.0, 0.3)
}

const FIELD: fn() -> ValueGradientSolver =
    || ValueGradientSolver { points: 8, paths: 2, shift: Some(0.0), ..Default::default() };

#[test]
fn solve_takes_any_problem_and_effort() {
    hostile::calls(|spoil| {
        let (drift, weight) = (spoil.number(0.2), spoil.number(1.0));
        let problem = Problem::builder(Region::between(&[-1.0], &[spoil.number(1.0)])?, 1)
            .discount_rate(spoil.number(1.0))
            .noise(Noise::Scalar(spoil.number(0.0)))
            .trace(
                |x, a| [drift * x[0].powi(3) + a[0]],
                |x, a| weight * x[0] * x[0] + a[0] * a[0],
            )?;
        let solver = Solver {
            effort: spoil.number(0.01),
            method: Some(Method::Network),
            seed: 0,
            max_size: None,
        };
        solver.solve(&problem)?.control(&[0.5])
    });
}

#[test]
fn a_law_takes_any_states() {
    let (x, rows) = ([0.5, -0.2], mat![[0.5, -0.2], [2.0, 1.0]]);
    for law in &*LAWS {
        hostile::calls(|spoil| law.control(&spoil.vector(&x)));
        hostile::calls(|spoil| law.value(&spoil.vector(&x)));
        hostile::calls(|spoil| law.gradient(&spoil.vector(&x)));
        hostile::calls(|spoil| law.control_rows(spoil.matrix(rows.as_ref()).as_ref()));
        hostile::calls(|spoil| law.value_rows(spoil.matrix(rows.as_ref()).as_ref()));
        hostile::calls(|spoil| law.gradient_rows(spoil.matrix(rows.as_ref()).as_ref()));
        hostile::calls(|spoil| {
            let mut out = Mat::zeros(spoil.one_of(2, [0, 3]), spoil.one_of(2, [0, 1]));
            law.write_rows(Quantity::Gradient, rows.as_ref(), out.as_mut()).map(|()| out)
        });
        hostile::calls(|spoil| {
            let mut control = vec![0.0; spoil.one_of(1, [0, 2])];
            law.controller().control(&spoil.vector(&x), &mut control).map(|()| control)
        });
    }
}

#[test]
fn a_test_takes_any_settings() {
    let (problem, rows) = (pendulum(false), mat![[0.5, -0.2]]);
    hostile::calls(|spoil| {
        let (states, sample_time) = (spoil.matrix(rows.as_ref()), Some(spoil.number(0.2)));
        let test = Test { states: Some(states.as_ref()), sample_time, ..Test::default() };
        test.run(&problem, &LAWS[0]).map(|report| report.law.stabilized)
    });
}

#[test]
fn a_simulation_takes_any_settings() {
    let problem = pendulum(false);
    hostile::calls(|spoil| {
        LAWS[0].simulate(&problem, &spoil.vector(&[0.5, -0.2]), spoil.number(1.0))
    });
    hostile::calls(|spoil| {
        let simulation = Simulation { horizon: spoil.number(1.0), steps: spoil.count(3), seed: 0 };
        simulation.run(&problem, &LAWS[1], spoil.matrix(mat![[0.5, -0.2]].as_ref()).as_ref())
    });
}

#[test]
fn an_altered_law_is_refused_or_usable() {
    for method in Method::ALL {
        let builder = cube(1, 1.0, 1).control_bounds(&[-3.0], &[3.0]);
        let problem = ring(builder, if method == Method::Paths { 0.3 } else { 0.0 });
        let law = Solver { effort: 0.01, method: Some(method), seed: 0, max_size: None }
            .solve(&problem)
            .unwrap();
        assert_eq!(law.report().method, method);
        hostile::files(&law.to_bytes().unwrap(), |bytes| {
            let law = Law::from_bytes(bytes)?;
            let _ = (law.to_c("law"), law.report().to_string(), law.controller());
            law.value_rows(mat![[0.3], [-7.0]].as_ref())?;
            law.control_rows(mat![[0.3], [-7.0]].as_ref())?;
            law.control(&[0.3])
        });
    }
}

#[test]
fn the_gradient_iteration_takes_any_settings_states_and_bytes() {
    let (problem, x) = (noisy(), mat![[0.5], [-1.0]]);
    hostile::calls(|spoil| {
        let solver = ValueGradientSolver {
            points: spoil.count(8),
            paths: spoil.count(2),
            shift: Some(spoil.number(0.0)),
            tolerance: spoil.number(1e-2),
            max_iterations: spoil.count(20),
            ..FIELD()
        };
        let (field, x) = (solver.solve(&problem)?, spoil.matrix(x.as_ref()));
        Ok::<_, Error>((field.control_rows(x.as_ref())?, field.value_rows(x.as_ref())?))
    });
    let bytes = FIELD().solve(&problem).unwrap().to_bytes().unwrap();
    hostile::files(&bytes, |bytes| {
        GradientField::from_bytes(&problem, bytes)?.value_rows(x.as_ref())
    });
}

#[test]
fn the_parametric_search_takes_any_settings() {
    let (problem, family) = (noisy(), Function::trace([1, 1], |[x, k]| [-k[0] * x[0]]).unwrap());
    hostile::calls(|spoil| {
        let solver = ParametricSolver {
            paths: spoil.count(64),
            horizon: Some(spoil.number(1.0)),
            steps: Some(spoil.count(10)),
            tolerance: spoil.number(1e-3),
            max_iterations: spoil.count(20),
            ..Default::default()
        };
        solver.solve(&problem, &family, &spoil.vector(&[1.0]))
    });
}
