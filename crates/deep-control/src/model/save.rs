//! Networks as safetensors files.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

use core_linalg::dynamics::Scheme;
use core_linalg::save::{self, Format, SaveError};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{Activation, Architecture, Error, Field, Flow, Network, Precision, Scaling, Stage};

const VERSION: u32 = 1;
const FIELD: Format = Format { kind: "vector-field", version: 1 };

/// The one key of the file's metadata, which safetensors would write in any order if there were more.
const KEY: &str = "covalue";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    checksum: u32,
    /// The checksum covers this exact text, whatever the order of its keys.
    network: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
struct Description {
    inputs: usize,
    precision: Precision,
    stages: Vec<SavedStage>,
    notes: String,
}

/// A flow without an activation has a traced field, which is saved as a tensor of bytes.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum SavedStage {
    Dense {
        outputs: usize,
        activation: Activation,
    },
    Resize {
        outputs: usize,
    },
    Flow {
        activation: Option<Activation>,
        layers: usize,
        horizon: f64,
        scheme: Scheme,
        shared: bool,
    },
}

impl Network {
    /// Writes a safetensors file. On failure, a file already at `path` is left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        Ok(save::write_atomically(path, &self.to_bytes()?)?)
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_bytes(&save::read_bytes(path)?)
    }

    /// The contents of the file that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let unsavable = |cause: &dyn Display| SaveError::Unsavable(cause.to_string());
        let architecture = self.architecture();
        let mut tensors = Vec::new();
        let mut add = |name: String, shape: Vec<usize>, values: &mut dyn Iterator<Item = &f64>| {
            let bytes: Vec<u8> = values.flat_map(|value| value.to_le_bytes()).collect();
            tensors.push((name, Dtype::F64, shape, bytes));
        };
        for (side, scaling) in [("input", &self.input_scaling), ("output", &self.output_scaling)] {
            for (name, values) in [("offset", scaling.offset()), ("spread", scaling.spread())] {
                add(format!("{side}.{name}"), vec![values.len()], &mut values.iter());
            }
        }
        for index in 0..architecture.stages().len() {
            let parameters = &self.parameters()[architecture.parameters_of(index)];
            for Part { name, shape, period, within } in parts(architecture, index) {
                add(
                    name,
                    shape,
                    &mut parameters.chunks(period).flat_map(|theta| &theta[within.clone()]),
                );
            }
        }
        let mut stages = Vec::new();
        for (index, stage) in architecture.stages().iter().enumerate() {
            stages.push(match *stage {
                Stage::Dense { outputs, activation } => SavedStage::Dense { outputs, activation },
                Stage::Resize { outputs } => SavedStage::Resize { outputs },
                Stage::Flow(Flow { ref field, layers, horizon, scheme, shared }) => {
                    let activation = match field {
                        Field::Neural(activation) => Some(*activation),
                        Field::Custom(dynamics) => {
                            let function = dynamics.function().ok_or_else(|| {
                                unsavable(&format!("the field of stage {index} is not traced"))
                            })?;
                            let bytes = FIELD.to_bytes(&(function, dynamics.guess()))?;
                            tensors.push((
                                format!("stage{index}.field"),
                                Dtype::U8,
                                vec![bytes.len()],
                                bytes,
                            ));
                            None
                        }
                    };
                    SavedStage::Flow { activation, layers, horizon, scheme, shared }
                }
            });
        }
        let (inputs, precision) = (architecture.inputs(), architecture.precision());
        let description = Description { inputs, precision, stages, notes: self.notes().into() };
        let mut network = serde_json::to_value(description).map_err(|error| unsavable(&error))?;
        // The bytes must not depend on serde_json's `preserve_order`, which any crate can switch on.
        network.sort_all_objects();
        let network = to_raw_value(&network).map_err(|error| unsavable(&error))?;
        let views = tensors.iter().map(|(name, kind, shape, bytes)| {
            Ok((name.clone(), TensorView::new(*kind, shape.clone(), bytes)?))
        });
        let views: Result<Vec<_>, safetensors::SafeTensorError> = views.collect();
        let views = views.map_err(|error| unsavable(&error))?;
        let header = Header { version: VERSION, checksum: checksum(&network, &views), network };
        let header = serde_json::to_string(&header).map_err(|error| unsavable(&error))?;
        let metadata = HashMap::from([(KEY.to_owned(), header)]);
        Ok(safetensors::serialize(views, Some(metadata)).map_err(|error| unsavable(&error))?)
    }

    /// The network in bytes that [`to_bytes`](Self::to_bytes) made.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let file = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let description = describe(bytes, &file)?;
        let mut stages = Vec::new();
        for (index, stage) in description.stages.into_iter().enumerate() {
            stages.push(match stage {
                SavedStage::Dense { outputs, activation } => Stage::Dense { outputs, activation },
                SavedStage::Resize { outputs } => Stage::Resize { outputs },
                SavedStage::Flow { activation, layers, horizon, scheme, shared } => {
                    let field = match activation {
                        Some(activation) => Field::Neural(activation),
                        None => {
                            let tensor =
                                file.tensor(&format!("stage{index}.field")).map_err(damaged)?;
                            let (function, guess): (_, Vec<f64>) =
                                FIELD.from_bytes(tensor.data())?;
                            Field::from_function(function, &guess)?
                        }
                    };
                    Stage::Flow(Flow { field, layers, horizon, scheme, shared })
                }
            });
        }
        let architecture = Architecture::new(description.inputs, stages)?;
        if architecture.parameters() > bytes.len() / size_of::<f64>() {
            return Err(damaged("it is too short for its stages' parameters").into());
        }
        let mut parameters = vec![0.0; architecture.parameters()];
        for index in 0..architecture.stages().len() {
            for Part { name, shape, period, within } in parts(&architecture, index) {
                let thetas = parameters[architecture.parameters_of(index)].chunks_mut(period);
                let places = thetas.flat_map(|theta| &mut theta[within.clone()]);
                places.zip(read(&file, &name, &shape)?).for_each(|(place, value)| *place = value);
            }
        }
        let scaling = |side: &str, width: usize| {
            let column = |name: &str| read(&file, &format!("{side}.{name}"), &[width]);
            Ok::<_, Error>(Scaling::new(column("offset")?, column("spread")?)?)
        };
        let mut network =
            Self::new(&architecture.with_precision(description.precision), parameters)?;
        network.input_scaling = scaling("input", network.architecture().inputs())?;
        network.output_scaling = scaling("output", network.architecture().outputs())?;
        Ok(network.with_notes(description.notes))
    }
}

/// A tensor that holds the entries `within` each run of `period` parameters of a stage.
struct Part {
    name: String,
    shape: Vec<usize>,
    period: usize,
    within: std::ops::Range<usize>,
}

fn parts(architecture: &Architecture, index: usize) -> Vec<Part> {
    let stage = &architecture.stages()[index];
    let (inputs, outputs) =
        (architecture.width_before(index), architecture.width_before(index + 1));
    let controls = stage.flow().map(Flow::controls);
    let period = architecture.parameters_of(index).len() / controls.unwrap_or(1);
    let part = |name: &str, shape: &[usize], within| {
        let shape = [controls.as_slice(), shape].concat();
        Part { name: format!("stage{index}.{name}"), shape, period, within }
    };
    match stage {
        _ if period == 0 => vec![],
        Stage::Flow(Flow { field: Field::Custom(_), .. }) => {
            vec![part("parameters", &[period], 0..period)]
        }
        _ => vec![
            part("weight", &[outputs, inputs], 0..outputs * inputs),
            part("bias", &[outputs], outputs * inputs..period),
        ],
    }
}

fn damaged(cause: impl Display) -> SaveError {
    SaveError::Damaged(cause.to_string())
}

/// The description in the file's metadata, if the version and the checksum are right.
fn describe(bytes: &[u8], file: &SafeTensors) -> Result<Description, SaveError> {
    let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
    let header =
        metadata.metadata().as_ref().and_then(|map| map.get(KEY)).ok_or(SaveError::Foreign)?;
    let header: Header = serde_json::from_str(header).map_err(damaged)?;
    if header.version != VERSION {
        return Err(SaveError::Version { found: header.version, supported: VERSION });
    }
    if header.checksum != checksum(&header.network, &file.tensors()) {
        return Err(damaged("its checksum does not match"));
    }
    serde_json::from_str(header.network.get()).map_err(damaged)
}

/// The CRC-32 of the description, followed by the tensors in the order of their names.
fn checksum(description: &RawValue, tensors: &[(String, TensorView)]) -> u32 {
    let mut sorted: Vec<_> = tensors.iter().collect();
    sorted.sort_by_key(|(name, _)| name);
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(description.get().as_bytes());
    sorted.iter().for_each(|(_, tensor)| hasher.update(tensor.data()));
    hasher.finalize()
}

fn read(file: &SafeTensors, name: &str, shape: &[usize]) -> Result<Vec<f64>, SaveError> {
    let tensor = file.tensor(name).map_err(damaged)?;
    if tensor.dtype() != Dtype::F64 || tensor.shape() != shape {
        return Err(damaged(format!("{name} must be f64 of shape {shape:?}")));
    }
    Ok(tensor.data().as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect())
}
