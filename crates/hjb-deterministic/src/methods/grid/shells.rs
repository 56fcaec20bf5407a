//! Far outliers among a region's samples. One mesh over them all would not resolve the rest, so
//! each shell of the samples gets its own.

use faer::Mat;

use crate::{Problem, Region};

/// The innermost shell reaches this many times the width of the samples' middle 80%, from its centre.
const BULK: f64 = 1.5;
/// Samples up to this many times as far out as a shell's last are not worth another mesh.
const STRETCH: f64 = 2.0;
/// A further shell reaches this many times as far as its first sample.
const DEPTH: f64 = 4.0;
const MOST_SHELLS: usize = 4;

/// Some of a region's samples, in a box that also holds the shells within.
pub(super) struct Shell {
    pub region: Region,
    /// Their share of all.
    pub share: f64,
}

/// The shells, from the inside out. Most regions are one.
pub(super) fn shells(problem: &Problem) -> Vec<Shell> {
    let Some(rows) = problem.region().points() else {
        return vec![Shell { region: problem.region().clone(), share: 1.0 }];
    };
    let (count, mut distances) = (rows.nrows(), vec![0.0f64; rows.nrows()]);
    for (k, column) in rows.col_iter().enumerate() {
        let mut entries: Vec<f64> = column.iter().copied().collect();
        let [mut low, mut high] = [count / 10, count - 1 - count / 10]
            .map(|rank| *entries.select_nth_unstable_by(rank, f64::total_cmp).1);
        if let Some((state, _)) = problem.equilibrium() {
            (low, high) = (low.min(state[k]), high.max(state[k]));
        }
        if high > low && problem.periods()[k].is_none() {
            for (distance, x) in distances.iter_mut().zip(column.iter()) {
                *distance = distance.max((x - low.midpoint(high)).abs() / (high - low));
            }
        }
    }
    let within = |reach: f64| distances.iter().copied().filter(move |&distance| distance <= reach);
    let farthest = within(f64::INFINITY).fold(0.0, f64::max);
    let (mut shells, mut inner, mut reach) = (Vec::<Shell>::new(), -1.0, BULK);
    while inner < farthest {
        let last = within(reach).fold(0.0, f64::max);
        let outermost = farthest <= STRETCH * last || shells.len() + 1 == MOST_SHELLS;
        let outer = if outermost { farthest } else { last };
        let members: Vec<usize> =
            (0..count).filter(|&s| inner < distances[s] && distances[s] <= outer).collect();
        if !members.is_empty() {
            let own = Mat::from_fn(members.len(), rows.ncols(), |s, k| rows[(members[s], k)]);
            let region = Region::around(own, shells.last().map(|shell| &shell.region));
            shells.push(Shell { region, share: members.len() as f64 / count as f64 });
        }
        let beyond = distances.iter().copied().filter(|&distance| distance > outer);
        (inner, reach) = (outer, DEPTH * beyond.fold(f64::INFINITY, f64::min));
    }
    shells
}
