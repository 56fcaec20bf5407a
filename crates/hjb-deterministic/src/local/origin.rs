//! Offsets between states, some of which may be angles.

use serde::{Deserialize, Serialize};

/// The point from which states are measured.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub state: Vec<f64>,
    pub periods: Vec<Option<f64>>,
}

impl Origin {
    /// Writes `x - state` for a batch, the short way round on periodic axes.
    pub fn offsets(&self, x: &[f64], out: &mut [f64]) {
        let count = x.len() / self.state.len();
        let lines = x.chunks_exact(count).zip(out.chunks_exact_mut(count));
        for ((x, out), (centre, period)) in lines.zip(self.state.iter().zip(&self.periods)) {
            out.iter_mut().zip(x).for_each(|(out, x)| *out = x - centre);
            if let Some(period) = period {
                out.iter_mut().for_each(|e| *e -= period * (*e / period + 0.5).floor());
            }
        }
    }
}
