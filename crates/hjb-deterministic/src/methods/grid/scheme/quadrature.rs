//! Expectations over a normal draw, in discrete time.
//!
//! The trapezoid rule is all but exact for a smooth value, and of second order across a kink. Each
//! finer mesh has a finer rule, so the change between meshes shows the rule's error too.

use std::f64::consts::TAU;

use crate::methods::grid::plant::Plant;
use crate::methods::grid::settings::SETTINGS;

/// The quadrature points for each draw. Their product over several draws grows fast, so each then
/// gets fewer.
pub fn points(plant: &Plant, cells: f64) -> usize {
    let (states, draws) = (plant.problem.states(), plant.noisy_states());
    let sizes = SETTINGS.sizes[states - 1];
    let refinements = (cells / sizes.coarsest).log(sizes.ratio).round().max(0.0);
    let points = SETTINGS.points * cells.sqrt() / (states + draws * draws) as f64;
    points.max(3.0 + refinements) as usize
}

/// The draws, in increasing order, and their chances. Their variance is exactly one.
pub fn rule(points: usize) -> Vec<(f64, f64)> {
    let count = points as f64;
    let spacing = (TAU / count).sqrt().min(2.0 * SETTINGS.farthest_draw / count);
    let draws = (0..points).map(|k| spacing * (k as f64 - 0.5 * (count - 1.0)));
    let densities = draws.map(|draw| (draw, (-0.5 * draw * draw).exp()));
    let [total, squares] =
        [0, 2].map(|power| densities.clone().map(|(z, p)| p * z.powi(power)).sum::<f64>());
    densities.map(|(draw, density)| (draw * (total / squares).sqrt(), density / total)).collect()
}
