use deep_control::{
    Activation, Architecture, Error, Field, Flow, Loss, Mat, Method, Network, Objective, Problem,
    Stage, Trainer,
};

use crate::{decay, flow_alone, normal, problem, resnet};

#[track_caller]
fn refused<T>(result: Result<T, Error>, words: &str) {
    let Err(Error::Input(error)) = result else { panic!("not refused") };
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn bad_data_is_refused_with_its_place() {
    let (mut x, y) = (normal(5, 2, 1), normal(5, 1, 2));
    let good = || Problem::new(x.as_ref(), y.as_ref()).unwrap();
    refused(Problem::new(x.as_ref(), y.get(..4, ..)), "y is 4 x 1");
    refused(Problem::new(x.get(..0, ..), y.get(..0, ..)), "x is empty");
    refused(good().with_weights(&[1.0; 4]), "weights has length 4");
    refused(good().with_weights(&[1.0, 1.0, -1.0, 1.0, 1.0]), "weights[2]");
    refused(good().with_weights(&[f64::NAN; 5]), "weights holds NaN");
    refused(good().with_weights(&[0.0; 5]), "the largest of weights");
    refused(good().with_objective(decay(-1.0)), "weight_decay");
    refused(
        Problem::new(x.as_ref(), x.as_ref())
            .unwrap()
            .with_objective(Objective { loss: Loss::CrossEntropy, ..Objective::default() }),
        "row 0",
    );
    refused(Trainer::default().fit(&resnet(3, 2, 1, 1), &good()), "each row of x");
    refused(
        Trainer { batch_size: Some(0), ..Trainer::default() }.fit(&resnet(2, 2, 1, 1), &good()),
        "batch_size",
    );
    refused(Problem::classification(x.as_ref(), &[0, 1, 0, 1, usize::MAX]), "memory");
    let kinked = Architecture::plain(2, &[2], 1, Activation::Relu).unwrap();
    refused(
        Trainer { method: Method::Shooting, ..Trainer::default() }.fit(&kinked, &good()),
        "relu",
    );
    x[(3, 1)] = f64::NAN;
    refused(Problem::new(x.as_ref(), y.as_ref()), "x holds NaN at [3, 1]");
    refused(Network::random(&resnet(2, 2, 1, 1), 0).predict(x.as_ref()), "[3, 1]");
}

#[test]
fn bad_architectures_are_refused() {
    let flow = |flow| Architecture::new(2, [Stage::linear(2), Stage::Flow(flow)]);
    refused(flow(Flow::resnet(Activation::Tanh, 0)), "layers of stage 1");
    refused(flow(Flow { horizon: f64::NAN, ..Flow::resnet(Activation::Tanh, 1) }), "horizon");
    refused(flow(Flow::resnet(Activation::Tanh, usize::MAX)), "memory");
    refused(flow(Flow::ode(Field::trace(1, &[], |x, _, _| [x[0]]).unwrap(), 1.0, 1)), "the state");
    refused(Field::trace(2, &[], |x, _, _| [x[0]]), "the field's result");
    refused(Architecture::plain(2, &[0], 1, Activation::Tanh), "width of stage 0");
    refused(Architecture::plain(2, &[1 << 20, 1 << 20], 1, Activation::Tanh), "memory");
    refused(Network::new(&resnet(2, 2, 1, 1), vec![0.0]), "parameters");
}

#[test]
fn overflow_is_an_error_and_not_a_nan() {
    let network = flow_alone(1, Flow::resnet(Activation::Relu, 4), [1e200, 0.0].repeat(4));
    let x = Mat::from_fn(2, 1, |s, _| s as f64);
    assert!(network.predict(x.as_ref()).unwrap_err().to_string().contains("row 1"));
    let problem = problem(&x, &x, Objective::default());
    assert!(matches!(problem.value_and_gradient(&network), Err(Error::NotFinite { .. })));
    assert!(matches!(Trainer::default().resume(&network, &problem), Err(Error::NotFinite { .. })));
}

#[test]
fn one_sample_constant_columns_and_no_rows_are_fine() {
    for samples in [1, 2, 30] {
        let (x, y) = (Mat::full(samples, 2, 7.0), Mat::full(samples, 1, 100.0));
        let fit = Trainer::default()
            .fit(&resnet(2, 3, 1, 2), &problem(&x, &y, Objective::default()))
            .unwrap();
        assert!((fit.network.predict(x.as_ref()).unwrap() - y).norm_max() < 1e-3);
        assert_eq!(fit.network.predict(x.get(..0, ..)).unwrap().shape(), (0, 1));
        assert_eq!(fit.network.states(x.get(..0, ..)).unwrap()[2].shape(), (0, 3));
    }
}
