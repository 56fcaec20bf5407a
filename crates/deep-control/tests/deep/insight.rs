use deep_control::{
    Activation, Architecture, Error, Flow, Mat, Network, Objective, Scheme, Stage, Trainer,
};
use proptest::prelude::*;

use crate::{cases, decay, flow_alone, normal, problem};

#[test]
fn states_costates_and_hamiltonians_of_a_linear_flow_have_closed_forms() {
    // Each step multiplies by 1.5.
    let network = flow_alone(1, Flow::resnet(Activation::Identity, 2), vec![1.0, 0.0, 1.0, 0.0]);
    let (x, y) = (Mat::full(3, 1, 4.0), Mat::full(3, 1, 8.0));
    let found = problem(&x, &y, decay(0.5)).inspect(&network).unwrap();
    let first_entries =
        |matrices: &[Mat<f64>]| matrices.iter().map(|a| a[(2, 0)]).collect::<Vec<_>>();
    assert_eq!(first_entries(&found.states), [4.0, 6.0, 9.0]);
    assert_eq!(network.states(x.as_ref()).unwrap(), found.states);
    assert!(crate::largest_gap(&first_entries(&found.costates), &[4.5, 3.0, 2.0]) < 1e-14);
    assert!(crate::largest_gap(&found.hamiltonians, &[12.5, 12.5]) < 1e-13);
    assert!(crate::largest_gap(&found.residuals, &[13f64.hypot(3.0), 13f64.hypot(2.0)]) < 1e-13);
}

#[test]
fn at_a_minimum_the_residual_vanishes_and_the_hamiltonian_is_nearly_constant() {
    let x = normal(10, 2, 1);
    let y = Mat::from_fn(10, 2, |s, j| x[(s, j)] + 0.5 * x[(s, 1 - j)]);
    let flow = Flow { scheme: Scheme::Rk4, ..Flow::resnet(Activation::Tanh, 40) };
    let problem = problem(&x, &y, decay(0.05));
    let trainer = Trainer { tolerance: 1e-12, ..Trainer::default() };
    let fit = trainer.fit(&Architecture::new(2, [Stage::Flow(flow)]).unwrap(), &problem).unwrap();
    let found = problem.inspect(&fit.network).unwrap();
    assert!(found.residual() < 1e-6);
    assert!(found.hamiltonians.iter().all(|h| (h / found.hamiltonians[0] - 1.0).abs() < 0.02));
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn no_pair_of_inputs_beats_the_lipschitz_bound(seed: u64, scheme in 0usize..3, activation in 0usize..5) {
        let flow = Flow { scheme: Scheme::ALL[scheme], ..Flow::resnet(Activation::ALL[activation], 2) };
        let (x, y) = (normal(50, 2, seed) * 0.01, normal(50, 2, !seed) * 30.0);
        let trainer = Trainer { iterations: Some(2), seed, ..Trainer::default() };
        let architecture = Architecture::residual(2, &[3, 2], 2, &flow).unwrap();
        let network = trainer.fit(&architecture, &problem(&x, &y, Objective::default())).unwrap().network;
        let nudge = normal(50, 2, seed / 2) * 1e-4;
        let change = network.predict((&x + &nudge).as_ref()).unwrap() - network.predict(x.as_ref()).unwrap();
        let bound = network.lipschitz_bound().unwrap();
        prop_assert!((0..50).all(|s| change.row(s).norm_l2() <= bound * nudge.row(s).norm_l2()));
    }
}

#[test]
fn the_lipschitz_bound_is_attained_by_a_growing_linear_flow() {
    for scheme in Scheme::ALL {
        let network: Network =
            flow_alone(1, Flow { scheme, ..Flow::resnet(Activation::Identity, 1) }, vec![2.0, 0.0]);
        assert!((network.lipschitz_bound().unwrap() - crate::at(&network, 1.0)).abs() < 1e-13);
    }
    assert!(matches!(
        crate::adjoint::cubic().lipschitz_bound(),
        Err(Error::NoLipschitzBound { stage: 0 })
    ));
}
