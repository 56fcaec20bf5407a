//! Short events along a path, such as a gust or a thin obstacle, which may fall between all the
//! points of a mesh and so leave no trace in its estimated error.
//!
//! The trace bounds how far the model can depart from a straight line over a piece of a stage. A
//! piece is halved until that bound is negligible, or until an error is measured in it.

use core_linalg::trace::{Function, Workspace};

use super::audit::CANCELLED;
use super::interior::Iterate;
use super::path::Plan;

/// The halvings after which a piece's ends are as close as two doubles.
const HALVINGS: usize = 50;
/// Only so many pieces, and `PIECES_PER_STAGE` more for each stage, are followed: those with the
/// largest bounds. Halving shrinks the bound of a smooth piece four times as fast as an event's.
const MOST_PIECES: usize = 512;
const PIECES_PER_STAGE: usize = 4;

/// A piece of a stage, and a bound on the error that it may hide.
#[derive(Clone, Copy, Debug)]
struct Piece {
    stage: usize,
    ends: [f64; 2],
    bound: f64,
}

#[derive(Debug, Default)]
pub struct Events {
    pieces: Vec<Piece>,
    /// The batches of the pieces' variables, data and ends, and of the audit's outputs.
    batches: [Vec<f64>; 4],
    workspace: Workspace,
}

impl Events {
    /// Gives an error of at least one to each stage of `plan` that hides more than `target`, and
    /// returns whether any does. `audit` is [`Audit::piece`](super::audit::Audit::piece).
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
        let most = MOST_PIECES + PIECES_PER_STAGE * path.count;
        pieces.clear();
        pieces.extend((0..path.count).map(|stage| Piece { stage, ends: [0.0, 1.0], bound: 0.0 }));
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
                let [seen, bound] = [0, 2].map(|row| {
                    out[row * count + s] * path.discounts[piece.stage]
                        + out[(row + 1) * count + s] / plan.size
                });
                piece.bound = if bound.is_nan() { f64::INFINITY } else { bound };
                if seen > allowed(plan, piece.stage) {
                    (plan.errors[piece.stage], is_found) = (seen.max(1.0), true);
                }
            }
            pieces.retain(|piece| {
                piece.bound > allowed(plan, piece.stage) && plan.errors[piece.stage] < 1.0
            });
            if pieces.is_empty() {
                break;
            } else if pieces.len() > most {
                pieces.select_nth_unstable_by(most, |a, b| b.bound.total_cmp(&a.bound));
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
