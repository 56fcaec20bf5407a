//! Short events along a path, such as a gust or a thin obstacle, which may fall between all the
//! points of a mesh and so leave no trace in its estimated error.
//!
//! The trace bounds how far the model can stray over a piece of a stage. Pieces on which that could
//! matter are halved until it cannot, or until the model is seen to differ from the polynomials.

use core_linalg::trace::{Function, Workspace};

use super::audit::CANCELLED;
use super::interior::Iterate;
use super::path::Plan;

/// The halvings after which a piece's ends are as close as two doubles.
const HALVINGS: usize = 50;
/// Beyond so many pieces, and as many for each stage, only the most doubtful are followed. The doubt
/// of a smooth piece falls four times as fast as that of an event.
const MOST_PIECES: [usize; 2] = [512, 4];

/// A piece of a stage, and the error that it may hide.
#[derive(Clone, Copy, Debug)]
struct Piece {
    stage: usize,
    ends: [f64; 2],
    doubt: f64,
}

#[derive(Debug, Default)]
pub struct Events {
    pieces: Vec<Piece>,
    /// The batches of the pieces' variables, data and ends, and of the audit's outputs.
    batches: [Vec<f64>; 4],
    workspace: Workspace,
}

impl Events {
    /// Gives an error of one to each stage of `plan` that hides more than the `target`, and returns
    /// whether any does. `audit` is that of a piece.
    pub fn find(
        &mut self,
        audit: &Function,
        iterate: &Iterate,
        target: f64,
        plan: &mut Plan,
    ) -> bool {
        let (Self { pieces, batches: [z, data, ends, out], workspace }, path) =
            (self, &iterate.runs[0]);
        let (units, mut is_found) = (&iterate.units.sizes[..audit.arguments()[3]], false);
        let most = MOST_PIECES[0] + MOST_PIECES[1] * path.count;
        pieces.clear();
        pieces.extend((0..path.count).map(|stage| Piece { stage, ends: [0.0, 1.0], doubt: 0.0 }));
        for _ in 0..HALVINGS {
            let count = pieces.len();
            for (batch, all) in [(&mut *z, &path.now.z), (&mut *data, &path.data)] {
                batch.clear();
                for row in all.chunks_exact(path.stride) {
                    batch.extend(pieces.iter().map(|piece| row[piece.stage]));
                }
            }
            ends.clear();
            (0..2).for_each(|end| ends.extend(pieces.iter().map(|piece| piece.ends[end])));
            out.resize(audit.outputs() * count, 0.0);
            audit.eval_block(workspace, count, &[z, data, &iterate.shared, units, ends], out);

            // A residual that the stage's own error accounts for is no event.
            let allowed = |plan: &Plan, stage: usize| target.max(plan.errors[stage] / CANCELLED);
            for (s, piece) in pieces.iter_mut().enumerate() {
                let [seen, doubt] = [0, 2].map(|row| {
                    out[row * count + s] * path.worths[piece.stage]
                        + out[(row + 1) * count + s] / plan.size
                });
                piece.doubt = if doubt.is_nan() { f64::INFINITY } else { doubt };
                if seen > allowed(plan, piece.stage) {
                    (plan.errors[piece.stage], is_found) = (seen.max(1.0), true);
                }
            }
            pieces.retain(|piece| {
                piece.doubt > allowed(plan, piece.stage) && plan.errors[piece.stage] < 1.0
            });
            if pieces.is_empty() {
                break;
            } else if pieces.len() > most {
                pieces.select_nth_unstable_by(most, |a, b| b.doubt.total_cmp(&a.doubt));
                pieces.truncate(most);
            }
            for s in 0..pieces.len() {
                let [from, to] = pieces[s].ends;
                pieces[s].ends[1] = from.midpoint(to);
                pieces.push(Piece { ends: [from.midpoint(to), to], ..pieces[s] });
            }
        }
        is_found
    }
}
