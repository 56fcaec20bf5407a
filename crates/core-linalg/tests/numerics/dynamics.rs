use core_linalg::dynamics::{
    Integrator, Method, Paths, Resolvents, Scheme, Stepper, System, Tableau,
};
use core_linalg::faer::mat;
use core_linalg::trace::Function;

#[test]
fn each_scheme_shows_its_order_on_a_field_that_depends_on_time() {
    let named = Scheme::ALL.map(|scheme| (Stepper::new(scheme, 1), scheme.order()));
    for (stepper, expected) in named.into_iter().chain([(Stepper::midpoint(1), 2)]) {
        let error = |steps: u32| {
            let (mut stepper, mut state, step) = (stepper.clone(), [1.0], 1.0 / f64::from(steps));
            for k in 0..steps {
                stepper.step(f64::from(k) * step, step, &mut state, |t, x, slope| {
                    slope[0] = x[0] * t.cos()
                });
            }
            (state[0] - 1f64.sin().exp()).abs()
        };
        let order = (error(40) / error(80)).log2();
        assert!((order - expected as f64).abs() < 0.1, "{stepper:?}: {order}");
    }
}

/// `x' = -2 t x²` from one is `1 / (1 + t²)`, whose integral to one is a quarter of π.
fn bell(times: &[f64], x: &[f64], rates: &mut [f64]) {
    rates.copy_from_slice(&[-2.0 * times[0] * x[0] * x[0], x[0]]);
}

fn bell_error(state: f64, integral: f64) -> f64 {
    (state - 0.5).abs() + (integral - std::f64::consts::FRAC_PI_4).abs()
}

fn follow(integrator: &Integrator, system: &mut impl System, paths: &mut Paths, end: f64) -> usize {
    paths.end.fill(end);
    let mut steps = 0;
    while paths.is_moving() && steps < 100_000 {
        integrator.advance(system, paths);
        steps += 1;
    }
    steps
}

#[test]
fn each_traced_step_shows_its_order() {
    let pairs = [&Tableau::BOGACKI_SHAMPINE, &Tableau::DORMAND_PRINCE];
    for tableau in Scheme::ALL.map(Scheme::tableau).into_iter().chain(pairs) {
        let step = Function::trace([1, 2], |[x, clock]| {
            tableau.step(clock[0], clock[1], x, |t, x| vec![-2.0 * t * x[0] * x[0], x[0]])
        });
        let error = |steps: u32| {
            let (mut state, mut integral, h) = (1.0, 0.0, 1.0 / f64::from(steps));
            for k in 0..steps {
                let next = step.as_ref().unwrap().at(&[&[state], &[f64::from(k) * h, h]]);
                (state, integral) = (next[0], integral + next[1]);
            }
            bell_error(state, integral)
        };
        let order = (error(64) / error(128)).log2();
        assert!((order - tableau.order as f64).abs() < 0.3, "{tableau:?}: {order}");
    }
}

#[test]
fn each_adaptive_method_shows_its_order_and_meets_its_tolerance() {
    let wrong_matrix = Resolvents::new(mat![[-0.7]], Tableau::ROS34PW2.gamma, 1.0 / 1024.0);
    for (method, order) in [
        (Method::Explicit(&Tableau::BOGACKI_SHAMPINE), 3.0),
        (Method::Explicit(&Tableau::DORMAND_PRINCE), 5.0),
        (Method::Implicit, 3.0),
        (Method::Shared(wrong_matrix), 3.0),
    ] {
        let error = |tolerance: f64, steps: u32| {
            let integrator = Integrator::new(method.clone(), tolerance, vec![1.0]);
            let mut paths = integrator.start(&mut bell, vec![1.0], 1, 0.0, 1.0);
            for k in 1..=steps {
                follow(&integrator, &mut bell, &mut paths, f64::from(k) / f64::from(steps));
            }
            bell_error(paths.state[0], paths.integrals[0])
        };
        let measured = (error(1e9, 64) / error(1e9, 128)).log2();
        assert!((measured - order).abs() < 0.3, "{method:?}: {measured}");
        assert!(error(1e-7, 1) < 2e-6, "{method:?}: {}", error(1e-7, 1));
    }
}

/// The values at time 40 are those of Hairer and Wanner, *Solving Ordinary Differential Equations II*.
#[test]
fn robertsons_kinetics_take_few_steps_in_each_lane() {
    let mut kinetics = |_: &[f64], y: &[f64], rates: &mut [f64]| {
        for lane in 0..2 {
            let [a, b, c] = [0, 2, 4].map(|row| y[row + lane]);
            let (slow, fast) = (0.04 * a - 1e4 * b * c, 3e7 * b * b);
            (rates[lane], rates[2 + lane], rates[4 + lane]) = (-slow, slow - fast, fast);
        }
    };
    for method in [Method::Implicit, Method::Switching] {
        let integrator = Integrator::new(method, 1e-6, vec![1.0, 1e-5, 1.0]);
        let start = vec![0.0, 1.0, 0.0, 0.0, 1.0, 0.0];
        let mut paths = integrator.start(&mut kinetics, start, 0, 0.0, 1e-3);
        assert!(follow(&integrator, &mut kinetics, &mut paths, 40.0) < 500);
        paths.keep(&[1]);
        for (found, right) in paths.state.iter().zip([0.7158270687, 9.185534765e-6, 0.2841637457]) {
            assert!((found / right - 1.0).abs() < 1e-4, "{found} is not {right}");
        }
    }
}

#[test]
fn a_path_that_blows_up_stalls_and_spoils_no_other() {
    let mut square = |_: &[f64], x: &[f64], rates: &mut [f64]| {
        rates.iter_mut().zip(x).for_each(|(rate, x)| *rate = x * x);
    };
    let integrator = Integrator::new(Method::Switching, 1e-8, vec![1.0]);
    let mut paths = integrator.start(&mut square, vec![1.0, -1.0, f64::NAN], 0, 0.0, 0.1);
    paths.end.fill(3.0);
    while (0..3).any(|lane| paths.moves(lane) && !paths.has_stalled(lane, 1.0)) {
        integrator.advance(&mut square, &mut paths);
    }
    assert!((paths.time[0] - 1.0).abs() < 1e-6 && paths.time[2] == 0.0);
    assert!((paths.state[1] + 0.25).abs() < 1e-7);
}
