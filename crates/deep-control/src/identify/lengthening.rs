//! A start for the search, from fits to ever longer beginnings of the runs.
//!
//! Where a path jumps between two readings, later misses do not say whether it jumped too early or
//! too late. So each fit reaches no further than the first reading that the last one failed to
//! foresee, and begins with the best of a few paths that the earlier readings allow.

use super::Plant;
use super::caution::Caution;
use super::equations::Equations;
use super::iterate::{Iterate, TOLERANCES};
use super::merit::Proposal;
use super::records::Records;
use super::shots::{Course, Point, Shots};
use super::sweep::Linear;
use crate::Error;

/// A reading is foreseen if it is missed by less than this many times the noise.
const FORESEEN: f64 = 4.0;

/// A short beginning determines little. With this damping, a constant changes by its own size only
/// for a gain that noise would not give.
const DAMPING: f64 = 1.0;

/// The paths that are tried, in standard errors from the last fit.
const PROBES: [f64; 8] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0];

/// The most steps on one beginning.
const STEPS: usize = 12;

/// The most work, in evaluations of the whole records. One path cannot follow chaos for long.
const WORK: usize = 100;

/// The last of those fits.
pub(super) struct Lengthened {
    /// Its nodes are the starts of the runs.
    pub point: Point,
    pub is_whole: bool,
    pub evaluations: usize,
}

pub(super) fn fit(
    plant: &Plant,
    equations: &Equations,
    records: &Records,
) -> Result<Lengthened, Error> {
    let mut point = Point { nodes: records.starts.concat(), unknowns: plant.unknowns.clone() };
    // Twice as many points as there are numbers to fit leave enough to show the noise.
    let mut lengths = vec![2 * (plant.states() + plant.constants); records.runs.len()];
    let (mut work, mut is_whole, mut noise) = (0, false, Vec::new());
    while !is_whole && work < WORK * records.points() {
        let doubled: Vec<usize> = lengths.iter().map(|length| 2 * length).collect();
        let [seen, ahead] = [&lengths, &doubled].map(|lengths| records.beginning(lengths));
        let start = |part, point: &Point| {
            let course = Course::new(plant, equations, part, records.points());
            Iterate::new(course, point.clone(), f64::INFINITY, records.points() as f64)
        };
        let Ok(mut at) = start(&seen, &point)? else { break };
        if !noise.is_empty() {
            probe(&mut at, &noise)?;
        }
        settle(&mut at)?;
        (point, noise) = (at.point.clone(), at.prices().noise);
        work += at.evaluations * seen.points() + ahead.points();
        is_whole = seen.points() == records.points();
        // A path that is lost ahead has foreseen nothing.
        let misses = start(&ahead, &point)?.map(|at| at.misses(&at.shots)).unwrap_or_default();
        for (length, run) in lengths.iter_mut().zip(&ahead.runs) {
            let rows = misses.chunks_exact(noise.len()).take(run.end).skip(run.start + *length);
            *length += 1 + rows.take_while(|row| is_foreseen(row, &noise)).count();
        }
    }
    Ok(Lengthened { point, is_whole, evaluations: work.div_ceil(records.points()) })
}

fn is_foreseen(misses: &[f64], noise: &[f64]) -> bool {
    misses.iter().zip(noise).all(|(miss, noise)| miss.abs() < FORESEEN * noise)
}

/// Moves to the best of some points on the line along which the readings that were not foreseen
/// change most, for what the others allow. Both ways are tried, as a jump can hide the right one.
fn probe(at: &mut Iterate, noise: &[f64]) -> Result<(), Error> {
    let (width, misses) = (at.course.width(), at.misses(&at.shots));
    let cost = |misses: &[f64]| -> f64 {
        misses.iter().zip(noise.iter().cycle()).map(|(miss, noise)| (miss / noise).powi(2)).sum()
    };
    let mut surprises = Shots { misses: at.shots.misses.clone(), ..Shots::default() };
    surprises.ends.clone_from(&at.shots.ends);
    for (row, noise) in surprises.misses.chunks_exact_mut(width).zip(noise.iter().cycle()) {
        row[width - 1] *= f64::from(!is_foreseen(&row[width - 1..], &[*noise]));
    }
    let (prices, sizes) = (at.prices(), at.sizes());
    let linear = Linear { shots: &surprises, ..at.linear(&prices, noise) };
    let Some(step) = at.quadratic(&linear.sweep(), &sizes).step(f64::INFINITY, DAMPING) else {
        return Ok(());
    };
    let errors = cost(&linear.moves(&step.starts, &step.change)).sqrt().hypot(step.length);
    let (from, mut least) = (at.point.clone(), cost(&misses));
    let change = Point { nodes: step.starts, unknowns: step.change };
    for distance in PROBES.iter().filter(|_| errors > 0.0) {
        let trial = from.moved(&change, distance / errors, at.course.plant);
        let Ok(shots) = at.shoot(&trial, TOLERANCES.1)? else { continue };
        let found = cost(&at.misses(&shots));
        if found < least {
            least = found;
            at.move_to(trial, shots);
        }
    }
    Ok(())
}

/// Steps until the next would gain less than a move by one standard error does.
fn settle(at: &mut Iterate) -> Result<(), Error> {
    let mut caution = Caution::default();
    for _ in 0..STEPS {
        let (prices, sizes) = (at.prices(), at.sizes());
        let sweep = at.linear(&prices, &prices.noise).sweep();
        let Some(step) = at.quadratic(&sweep, &sizes).step(caution.radius, DAMPING) else { break };
        let proposal = Proposal::new(at, &prices, &sweep, &step);
        if proposal.gain(1.0) < 1.0 {
            break;
        }
        proposal.attempt(at, &mut caution, TOLERANCES.1)?;
    }
    Ok(())
}
