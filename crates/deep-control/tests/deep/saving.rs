use deep_control::{
    Activation, Architecture, Error, Field, Flow, Network, Objective, Precision, SaveError, Stage,
    Trainer,
};

use crate::{normal, problem};

pub fn every_stage() -> Network {
    let field = Field::trace(2, &[0.3], |x, theta, t| [x[1] * theta[0], t - x[0]]).unwrap();
    let stages = [
        Stage::linear(3),
        Stage::Flow(Flow::resnet(Activation::Relu, 2)),
        Stage::Resize { outputs: 2 },
        Stage::Flow(Flow::ode(field, 0.1, 3)),
    ];
    Network::random(&Architecture::new(2, stages).unwrap().with_precision(Precision::Single), 0)
}

#[test]
fn a_network_comes_back_bit_for_bit() {
    let (x, y) = (normal(20, 2, 1) * 1e3, normal(20, 1, 2) * 1e-3);
    let trainer = Trainer { iterations: Some(3), ..Trainer::default() };
    let scaled = trainer
        .fit(&crate::resnet(2, 3, 1, 2), &problem(&x, &y, Objective::default()))
        .unwrap()
        .network;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("network.safetensors");
    for network in [every_stage(), scaled.with_notes("\"quoted\"\n")] {
        network.save(&path).unwrap();
        let loaded = Network::load(&path).unwrap();
        assert_eq!(loaded.predict(x.as_ref()).unwrap(), network.predict(x.as_ref()).unwrap());
        assert_eq!(loaded.notes(), network.notes());
        assert_eq!(loaded.to_bytes().unwrap(), std::fs::read(&path).unwrap());
    }
}

#[test]
fn any_reader_of_safetensors_finds_the_weights() {
    let bytes = every_stage().to_bytes().unwrap();
    let file = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(file.tensor("stage1.weight").unwrap().shape(), [2, 3, 3]);
    assert_eq!(file.tensor("stage3.parameters").unwrap().data(), 0.3f64.to_le_bytes());
}

#[test]
fn other_versions_and_black_boxes_are_refused() {
    let bytes = every_stage().to_bytes().unwrap();
    let mut later = bytes.clone();
    later[bytes.windows(7).position(|word| word == b"version").unwrap() + 10] = b'2';
    assert!(matches!(
        Network::from_bytes(&later),
        Err(Error::Save(SaveError::Version { found: 2, .. }))
    ));
    assert!(matches!(
        crate::adjoint::cubic().to_bytes(),
        Err(Error::Save(SaveError::Unsavable(_)))
    ));
}

#[test]
fn a_file_opens_whatever_the_order_of_its_keys() {
    let line = Network::random(&Architecture::new(1, [Stage::linear(1)]).unwrap(), 0);
    let bytes = line.to_bytes().unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors();
    // As serde_json writes them without `preserve_order`, and with it.
    let sorted = r#"{"inputs":1,"notes":"","precision":"double","stages":[{"activation":"identity","kind":"dense","outputs":1}]}"#;
    let declared = r#"{"inputs":1,"precision":"double","stages":[{"kind":"dense","outputs":1,"activation":"identity"}],"notes":""}"#;
    assert_eq!(crate::hostile::sealed(sorted, tensors.clone()), bytes);
    let loaded = Network::from_bytes(&crate::hostile::sealed(declared, tensors)).unwrap();
    assert_eq!(loaded.to_bytes().unwrap(), bytes);
}
