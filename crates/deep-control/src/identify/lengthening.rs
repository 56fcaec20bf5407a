//! A start for the search, from fits to ever longer beginnings of the runs.
//!
//! Where a path jumps between two readings, later residuals do not say whether it jumped too early or
//! too late. So each fit ends at the first reading that the previous fit failed to predict. It starts
//! from the best of a few paths that agree with the earlier readings.

use super::Plant;
use super::equations::Equations;
use super::iterate::{Iterate, LOOSEST};
use super::merit::Proposal;
use super::records::Records;
use super::shots::{Point, Segmented, Shots};
use super::sweep::Linear;
use super::trust_region::TrustRegion;
use crate::Error;

/// A reading is predicted if its residual is less than this many times the noise.
const PREDICTED: f64 = 4.0;

/// A short beginning determines little. With this damping, a constant changes by its own size only
/// for a gain that noise would not give.
const DAMPING: f64 = 1.0;

/// The starts that are tried, as distances from the previous fit in standard errors.
const PROBES: [f64; 8] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0];

/// The most steps on one beginning.
const STEPS: usize = 12;

/// The most work, in evaluations of the whole records. One path cannot follow chaos for long.
const WORK: usize = 100;

/// The last fit of the sequence.
pub(super) struct Lengthened {
    /// Its nodes are the starts of the runs.
    pub point: Point,
    /// Whether it covers the whole records.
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
            let problem = Segmented::new(plant, equations, part, records.points());
            Iterate::new(problem, point.clone(), f64::INFINITY, records.points() as f64)
        };
        let Ok(mut at) = start(&seen, &point)? else { break };
        if !noise.is_empty() {
            probe(&mut at, &noise)?;
        }
        settle(&mut at)?;
        (point, noise) = (at.point.clone(), at.scales().noise);
        work += at.evaluations * seen.points() + ahead.points();
        is_whole = seen.points() == records.points();
        // If the path cannot be integrated further, no reading counts as predicted.
        let residuals =
            start(&ahead, &point)?.map(|at| at.residuals(&at.shots)).unwrap_or_default();
        for (length, run) in lengths.iter_mut().zip(&ahead.runs) {
            let rows = residuals.chunks_exact(noise.len()).take(run.end).skip(run.start + *length);
            *length += 1 + rows.take_while(|row| is_predicted(row, &noise)).count();
        }
    }
    Ok(Lengthened { point, is_whole, evaluations: work.div_ceil(records.points()) })
}

fn is_predicted(residuals: &[f64], noise: &[f64]) -> bool {
    residuals.iter().zip(noise).all(|(residual, noise)| residual.abs() < PREDICTED * noise)
}

/// Moves to the best of some points along the Gauss-Newton step for the unpredicted readings alone.
/// Both directions are tried, since near a jump the derivative can point the wrong way.
fn probe(at: &mut Iterate, noise: &[f64]) -> Result<(), Error> {
    let (width, residuals) = (at.problem.width(), at.residuals(&at.shots));
    let cost = |residuals: &[f64]| -> f64 {
        residuals
            .iter()
            .zip(noise.iter().cycle())
            .map(|(residual, noise)| (residual / noise).powi(2))
            .sum()
    };
    let mut outliers = Shots { residuals: at.shots.residuals.clone(), ..Shots::default() };
    outliers.ends.clone_from(&at.shots.ends);
    for (row, noise) in outliers.residuals.chunks_exact_mut(width).zip(noise.iter().cycle()) {
        row[width - 1] *= f64::from(!is_predicted(&row[width - 1..], &[*noise]));
    }
    let (scales, sizes) = (at.scales(), at.sizes());
    let linear = Linear { shots: &outliers, ..at.linear(&scales, noise) };
    let Some(step) = at.quadratic(&linear.sweep(), &sizes).step(f64::INFINITY, DAMPING) else {
        return Ok(());
    };
    let errors = cost(&linear.moves(&step.starts, &step.change)).sqrt().hypot(step.length);
    let (from, mut least) = (at.point.clone(), cost(&residuals));
    let change = Point { nodes: step.starts, unknowns: step.change };
    for distance in PROBES.iter().filter(|_| errors > 0.0) {
        let trial = from.moved(&change, distance / errors, at.problem.plant);
        let Ok(shots) = at.shoot(&trial, LOOSEST)? else { continue };
        let found = cost(&at.residuals(&shots));
        if found < least {
            least = found;
            at.move_to(trial, shots);
        }
    }
    Ok(())
}

/// Steps until the next would gain less than a move by one standard error does.
fn settle(at: &mut Iterate) -> Result<(), Error> {
    let mut region = TrustRegion::default();
    for _ in 0..STEPS {
        let (scales, sizes) = (at.scales(), at.sizes());
        let sweep = at.linear(&scales, &scales.noise).sweep();
        let Some(step) = at.quadratic(&sweep, &sizes).step(region.radius, DAMPING) else { break };
        let proposal = Proposal::new(at, &scales, &sweep, &step);
        if proposal.gain(1.0) < 1.0 {
            break;
        }
        proposal.attempt(at, &mut region, LOOSEST)?;
    }
    Ok(())
}
