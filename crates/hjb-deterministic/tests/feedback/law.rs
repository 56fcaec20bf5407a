use std::f64::consts::{PI, TAU};
use std::process::Command;
use std::sync::LazyLock;

use hjb_deterministic::faer::{Mat, mat};
use hjb_deterministic::{Error, Horizon, Law, Method, Problem, Region, Simulation, Solver};

use crate::plants::{self, cube, half_squares, matrix, scalar};

/// A pendulum with a bounded torque that enters linearly, or through `tanh`.
pub fn pendulum(saturating: bool) -> Problem {
    let torque = |a: hjb_deterministic::Expr| if saturating { 3.0 * (a / 3.0).tanh() } else { a };
    Problem::builder(Region::between(&[-0.6 * PI, -1.0], &[0.6 * PI, 1.0]).unwrap(), 1)
        .discount_rate(0.1)
        .periodic(0, TAU)
        .control_bounds(&[-2.0], &[2.5])
        .trace(
            |x, a| [x[1], x[0].sin() + torque(a[0])],
            |x, a| 1.0 - x[0].cos() + half_squares(&[x[1], a[0]]),
        )
        .unwrap()
}

pub static LAWS: LazyLock<Vec<Law>> = LazyLock::new(|| {
    let kinds = [
        (Method::Lqr, false),
        (Method::Network, false),
        (Method::Network, true),
        (Method::Grid, false),
    ];
    let solve = |(method, saturating)| {
        let law = Solver { method: Some(method), effort: 0.05, seed: 0, max_size: None }
            .solve(&pendulum(saturating))
            .unwrap();
        assert_eq!(law.report().method, method);
        law
    };
    kinds.map(solve).into()
});

/// States in the region and well beyond it.
fn probes() -> Vec<Vec<f64>> {
    (0..75).map(|k| vec![0.23 * f64::from(k) - 8.0, 4.0 * f64::from(k).sin()]).collect()
}

#[test]
fn rows_agree_with_single_states_and_respect_bounds_and_periods() {
    for law in &*LAWS {
        let rows = matrix(&probes());
        let (controls, gradients) =
            (law.control_rows(rows.as_ref()).unwrap(), law.gradient_rows(rows.as_ref()).unwrap());
        let values = law.value_rows(rows.as_ref()).unwrap();
        for (s, x) in probes().iter().enumerate() {
            let control = law.control(x).unwrap()[0];
            assert!((-2.0..=2.5).contains(&control) && (control - controls[(s, 0)]).abs() < 1e-7);
            assert!((law.control(&[x[0] + 3.0 * TAU, x[1]]).unwrap()[0] - control).abs() < 1e-7);
            assert!((law.gradient(x).unwrap()[1] - gradients[(s, 1)]).abs() < 1e-9);
            assert!((law.value(x).unwrap() / values[s] - 1.0).abs() < 1e-9);
        }
        assert_eq!(law.control_rows(Mat::zeros(0, 2).as_ref()).unwrap().shape(), (0, 1));
    }
}

#[test]
fn a_networks_gradient_is_that_of_its_value() {
    let value = |x: f64, y: f64| LAWS[1].value(&[x, y]).unwrap();
    let gradient = LAWS[1].gradient(&[1.1, -0.4]).unwrap();
    assert!((gradient[0] - (value(1.10001, -0.4) - value(1.09999, -0.4)) / 2e-5).abs() < 1e-7);
    assert!((gradient[1] - (value(1.1, -0.39999) - value(1.1, -0.40001)) / 2e-5).abs() < 1e-7);
}

#[test]
fn a_controller_allocates_nothing() {
    for law in &*LAWS {
        let (mut controller, mut control, probes) = (law.controller(), [0.0], probes());
        let counted = allocation_counter::measure(|| {
            for x in &probes {
                controller.control(x, &mut control).unwrap();
                controller.value(x).unwrap();
                controller.gradient(x).unwrap();
            }
        });
        assert_eq!(counted.count_total, 0);
    }
}

#[test]
fn bad_states_are_errors() {
    let law = &LAWS[1];
    assert!(law.control(&[1.0]).unwrap_err().to_string().contains("length 1"));
    assert!(law.value(&[0.0, f64::NAN]).unwrap_err().to_string().contains("NaN at [1]"));
    assert!(matches!(law.value(&[0.0, 1e300]), Err(Error::Undefined { .. })));
    assert!(matches!(law.control_rows(Mat::zeros(4, 3).as_ref()), Err(Error::Input(_))));
}

#[test]
fn a_saved_law_is_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("law");
    for law in &*LAWS {
        law.save(&path).unwrap();
        let loaded = Law::load(&path).unwrap();
        assert_eq!(loaded.report(), law.report());
        assert!(probes().iter().all(|x| loaded.control(x).unwrap() == law.control(x).unwrap()));
    }
}

#[test]
fn the_exported_c_compiles_cleanly_and_gives_the_same_controls() {
    let mut source = String::from("#include <stdio.h>\n");
    let mut main = String::from("int main(void) {\ndouble a[1];\n");
    for (k, law) in LAWS.iter().enumerate() {
        source += &law.to_c(&format!("law{k}")).unwrap();
        main += &format!("if (!law{k}((double[]){{NAN, 0}}, a)) return 1;\n");
        for x in probes() {
            main += &format!("if (law{k}((double[]){{{:e}, {:e}}}, a)) return 1;\n", x[0], x[1]);
            main += "printf(\"%.17g\\n\", a[0]);\n";
        }
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("laws.c"), source + &main + "}\n").unwrap();
    let flags =
        ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "laws.c", "-o", "laws", "-lm"];
    let compiled = Command::new("cc").args(flags).current_dir(&folder).output().unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    let output = Command::new(folder.path().join("laws")).output().unwrap();
    assert!(output.status.success());
    let output = String::from_utf8(output.stdout).unwrap();
    let mut found = output.lines().map(|line| line.parse::<f64>().unwrap());
    for (law, x) in LAWS.iter().flat_map(|law| probes().into_iter().map(move |x| (law, x))) {
        assert!((found.next().unwrap() - law.control(&x).unwrap()[0]).abs() < 1e-7);
    }
    assert!(LAWS[0].to_c("law(); int other").is_err());
}

fn regulator(problem: &Problem) -> Law {
    Solver { method: Some(Method::Lqr), ..Solver::default() }.solve(problem).unwrap()
}

#[test]
fn a_simulation_follows_the_closed_form_to_its_horizon() {
    let problem = scalar(cube(1, 1.0, 1), 1.0, 0.2, 0.0);
    let curvature = plants::scalar_curvature(1.0, 0.2);
    let simulation = Simulation { steps: 7, ..Simulation::new(5.9) };
    let path = &simulation.run(&problem, &regulator(&problem), mat![[2.0]].as_ref()).unwrap()[0];
    assert_eq!(path.times[7], 5.9);
    for (k, time) in path.times.iter().enumerate() {
        let expected = 2.0 * ((1.0 - curvature) * time).exp();
        assert!((path.states[(k, 0)] - expected).abs() < 1e-5);
        assert!((path.controls[(k, 0)] + curvature * expected).abs() < 1e-4);
    }
    assert!((path.cost / (2.0 * curvature) - 1.0).abs() < 1e-5);
}

#[test]
fn a_noisy_simulation_has_the_stationary_variance() {
    let problem = scalar(cube(1, 1.0, 1), 0.0, 1.0, 0.5);
    let simulation = Simulation { steps: 2, ..Simulation::new(8.0) };
    let paths =
        simulation.run(&problem, &regulator(&problem), Mat::zeros(4000, 1).as_ref()).unwrap();
    let variance = paths.iter().map(|path| path.states[(2, 0)].powi(2)).sum::<f64>() / 4000.0;
    assert!((variance * 2.0 * plants::scalar_curvature(0.0, 1.0) / 0.25 - 1.0).abs() < 0.07);
}

#[test]
fn a_path_that_blows_up_is_an_error_with_its_time() {
    let law = regulator(&scalar(cube(1, 1.0, 1), 0.0, 0.0, 0.0));
    let other = cube(1, 1.0, 1)
        .trace(|x, a| [x[0] * x[0] + a[0]], |x, a| half_squares(&[x[0], a[0]]))
        .unwrap();
    let result = Simulation::new(5.0).run(&other, &law, mat![[0.5], [2.0]].as_ref());
    assert!(
        matches!(result, Err(Error::Diverged { path: 1, time }) if (time - 2f64.ln()).abs() < 1e-3)
    );
}

#[test]
fn a_limit_that_is_undefined_on_the_path_is_broken() {
    let law = regulator(&scalar(cube(1, 1.0, 1), -1.0, 0.1, 0.0));
    let builder = || cube(1, 1.0, 1).horizon(Horizon::Fixed(3.0));
    let along = builder().constraints(|at| [(at.x[0] - 0.5).sqrt() - 1.0]);
    let at_end = builder().final_constraints(|x, _| [(x[0] - 0.5).sqrt()]);
    for builder in [along, at_end] {
        let path = law.simulate(&scalar(builder, -1.0, 0.1, 0.0), &[1.0], 3.0).unwrap();
        assert_eq!(path.breach, f64::INFINITY);
    }
}

#[test]
fn a_path_slides_along_a_switch() {
    let builder = cube(1, 1.0, 1).control_bounds(&[-1.0], &[1.0]);
    let problem = builder.trace(|_, a| [a[0]], |x, _| x[0].abs()).unwrap();
    let law = Solver { method: Some(Method::Grid), ..Solver::default() }.solve(&problem).unwrap();
    let path = law.simulate(&problem, &[0.8], 3.0).unwrap();
    assert!((path.cost / 0.32 - 1.0).abs() < 5e-3 && path.states[(200, 0)].abs() < 2e-3);
}
