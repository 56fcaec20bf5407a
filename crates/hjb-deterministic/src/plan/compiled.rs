//! Everything about a problem that is worked out once, whatever the start.

use std::sync::Arc;

use core_linalg::trace::Function;

use super::audit::Audit;
use super::interior::Program;
use super::layout::Layout;
use super::model::{self, Model};
use super::transcription::{Closure, Transcribed};
use crate::{Error, Horizon, Problem};

#[derive(Debug)]
pub struct Compiled {
    pub model: Arc<Model>,
    pub layout: Layout,
    pub horizon: Horizon,
    /// Whether a fixed horizon is measured from each start, and not from time zero.
    pub recedes: bool,
    pub closure: Closure,
    pub stages: [Transcribed; 2],
    pub program: Program,
    pub audit: Audit,
    /// See [`model::final_conditions`]. An endless plan has none.
    pub final_conditions: Option<Function>,
}

impl Compiled {
    pub fn new(problem: &Problem) -> Result<Self, Error> {
        let model = Arc::new(Model::new(problem)?);
        let closure = match problem.horizon() {
            Horizon::Endless => Closure::Regulator,
            _ => Closure::Stated(model.ending(&problem.require_traced("plan")?.terminal)?),
        };
        Self::with_ending(model, problem.horizon(), closure, None)
    }

    /// The problem with another horizon and ending. It shares the path's stage with `other`.
    pub fn with_ending(
        model: Arc<Model>,
        horizon: Horizon,
        closure: Closure,
        other: Option<&Self>,
    ) -> Result<Self, Error> {
        let layout = model.layout(horizon);
        let (path, audit) = match other.filter(|other| other.layout.is_free == layout.is_free) {
            Some(other) => (other.stages[0].clone(), other.audit.clone()),
            None => {
                let path = model.path_stage(layout)?;
                let shape = &path.stage.shape;
                let audit =
                    Audit::new(&model, layout, [shape.units.len(), shape.data, shape.shared])?;
                (path, audit)
            }
        };
        let stages = [path, model.last_stage(layout, &closure)?];
        let program = model.program(layout, stages.each_ref(), &closure);
        let final_conditions = match &closure {
            Closure::Stated(ending) => Some(model::final_conditions(ending)?),
            Closure::Regulator => None,
        };
        Ok(Self {
            final_conditions,
            model,
            layout,
            horizon,
            recedes: other.is_some(),
            closure,
            stages,
            program,
            audit,
        })
    }

    pub fn problem(&self) -> &Problem {
        &self.model.problem
    }

    /// The discount factor over the time `elapsed`.
    pub fn discount(&self, elapsed: f64) -> f64 {
        let rate = self.problem().discount_rate();
        if rate > 0.0 { (-rate * elapsed).exp() } else { 1.0 }
    }

    /// About the bytes of working memory that each stage takes.
    pub fn bytes_per_stage(&self) -> f64 {
        let stage = &self.stages[0].stage;
        let (explicit, size) = (stage.explicit() + 8, stage.size());
        let numbers = stage.derivatives.outputs() + 16 * (size + stage.limits.len());
        8.0 * (numbers + 4 * explicit * explicit + stage.implicit() * size) as f64
    }

    /// About the nanoseconds that an iteration takes for each stage.
    pub fn work_per_stage(&self) -> f64 {
        let stage = &self.stages[0].stage;
        100.0 + 0.1 * (stage.derivatives.operations() + stage.size().pow(3)) as f64
    }
}
