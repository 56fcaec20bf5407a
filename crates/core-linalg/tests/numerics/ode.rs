use core_linalg::ode::{Scheme, Stepper};

#[test]
fn each_scheme_shows_its_order_on_a_field_that_depends_on_time() {
    for scheme in Scheme::ALL {
        let error = |steps: u32| {
            let (mut stepper, mut state, step) =
                (Stepper::new(scheme, 1), [1.0], 1.0 / f64::from(steps));
            for k in 0..steps {
                stepper.step(f64::from(k) * step, step, &mut state, |t, x, slope| {
                    slope[0] = x[0] * t.cos()
                });
            }
            (state[0] - 1f64.sin().exp()).abs()
        };
        let order = (error(40) / error(80)).log2();
        assert!((order - scheme.order() as f64).abs() < 0.1, "{scheme:?}: {order}");
    }
}
