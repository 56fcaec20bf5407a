//! How much more one law costs than another on average, when paths may be lucky.

use std::iter::zip;

use crate::Error;
use crate::evidence::course::Course;
use crate::evidence::fate::{Outcome, mean};
use crate::evidence::judge;
use crate::evidence::starts::{COMPARISON, Starts};
use crate::law::{Breach, Policy};

/// The paths on which laws of different sizes are compared.
const PATHS: usize = 256;

/// No start's value counts as less than this share of the mean cost.
const FLOOR: f64 = 0.01;

/// A path adds to the standard error as if its cost differed by at most this many times the usual one.
/// Otherwise one ruinous path would make any difference look like chance.
const OUTLIER: f64 = 10.0;

/// The share by which the mean cost of `paths` exceeds that of `others`, and its standard error. Both
/// have the same starts, at which the other law has these `values`. It is NaN if no pair is held.
pub fn of(paths: &[Outcome], others: &[Outcome], values: &[f64]) -> [f64; 2] {
    let sound = others.iter().filter(|other| other.is_sound());
    // Each start counts relative to its value, so that the dearest few do not decide. Its path's own
    // cost would not do, as that would favour a law that takes risks.
    let floor = FLOOR * mean(sound.map(|other| other.stake)).unwrap_or(0.0);
    let (changes, stakes): (Vec<f64>, Vec<f64>) = zip(zip(paths, others), values)
        .filter(|((path, other), _)| path.is_held() && other.is_sound())
        .map(|((path, other), value)| {
            let size = value.abs() + floor;
            ((path.cost - other.cost) / size, other.stake / size)
        })
        .unzip();
    let (count, stake) = (changes.len() as f64, stakes.iter().sum::<f64>());
    let excess = changes.iter().sum::<f64>() / stake;
    let deviation = |change: &f64| (count * change / stake - excess).abs().min(OUTLIER);
    [excess, changes.iter().map(|change| deviation(change).powi(2)).sum::<f64>().sqrt() / count]
}

/// The least and the most by which the mean cost of one law exceeds another's, as a share of it, to two
/// standard errors. The most is infinite if only the first law fails from some state.
pub fn between(
    course: &Course,
    starts: &Starts,
    small: &Policy,
    large: &Policy,
) -> Result<[f64; 2], Error> {
    let cases = starts.cases(PATHS, COMPARISON);
    let follow = |policy: &Policy| course.costs(policy, cases.as_ref(), starts.seed(COMPARISON));
    let [paths, others] = match (small, large) {
        // Under noise a law's gradient is its control variate. That of a thinned table is rough, and
        // would add more variance than the two laws' common draws leave.
        (Policy::Table(small), Policy::Table(large)) => {
            [small, large].map(|table| follow(&Policy::Table(table.without_gradient())))
        }
        _ => [small, large].map(follow),
    };
    let (paths, others) = (paths?, others?);
    let [excess, error] = of(&paths, &others, &judge::values(large, cases.as_ref()));
    // A path that just keeps a limit under one law may just break it under the other.
    let fails_alone = zip(&paths, &others).any(|(path, other)| {
        other.is_sound() && (!path.is_held() || path.breach > 2.0 * Breach::TOLERANCE)
    });
    Ok([excess - 2.0 * error, if fails_alone { f64::INFINITY } else { excess + 2.0 * error }])
}
