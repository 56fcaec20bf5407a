//! Learns a law from plans.
//!
//! A network is fitted to the controls along optimal paths, and to their feedback gains. Each round
//! then follows it from fresh states, and plans again where it does worst and from states that it
//! visits (Ross, Gordon and Bagnell, "A Reduction of Imitation Learning and Structured Prediction to
//! No-Regret Online Learning"). Those plans start from its own paths, so that they agree on routes.
//! Last, a [look-ahead](crate::law::learned) is made just deep enough to keep the limits.

mod assembly;
mod coding;
mod course;
mod fit;
mod lesson;
mod pilot;
mod practice;
mod pupil;
mod setpoints;
mod steady;
mod teacher;

use core_linalg::random::{Stream, derive};

use crate::evidence::starts::{FIRST_ROUND, Starts};
use crate::law::Policy;
use crate::plan::Start;
use crate::{Error, Feature, Horizon, Problem};
use coding::Coding;
use lesson::{Origin, Route};
use pilot::Syllabus;
use pupil::Pupil;
use teacher::Teacher;

/// The plans that choose the steps and find the setpoints.
const PILOTS: usize = 24;

/// The lessons of a round, at unit effort, and the paths among which it looks for bad ones.
const LESSONS: f64 = 320.0;
const SCREENED: f64 = 4096.0;

/// The steps of the fit after each round, and after the last, at unit effort, and their peak rates.
const ROUND_FIT: (f64, f64) = (800.0, 6e-3);
const LAST_FIT: (f64, f64) = (4000.0, 3e-3);

/// Fits are lengthened by the ratio of the mean gap to this, up to the second figure.
const HARD: (f64, f64) = (0.015, 3.0);

/// Rounds go on until the mean gap is this, at unit effort. The last fit then lowers it again.
const GOOD_GAP: f64 = 0.004;
const LEAST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 8;

/// They also end once the plans have taken about this many seconds on one core, or the work of this
/// many first plans if that is more. Work is counted, not timed, so that a seed gives one law.
const PLANNING: (f64, f64) = (8.0, 5000.0);

/// A large plant's plans are slow, but each gain tells much. So a round has no more lessons than take
/// this many seconds, and all rounds plan for no more than the second figure.
const LONGEST: (f64, f64) = (1.5, 30.0);

/// Whether a law can be learned for this problem.
pub fn takes(problem: &Problem) -> bool {
    let has_end = match problem.horizon() {
        Horizon::Fixed(_) => true,
        Horizon::Endless => !problem.is_time_dependent(),
        Horizon::Free { .. } => false,
    };
    has_end && problem.traced().is_some() && !problem.has(Feature::Reflection)
}

/// A law whose C takes at most `max_size` bytes. `routes` are starts whose guesses are known to be good.
pub fn propose(
    problem: &Problem,
    effort: f64,
    seed: u64,
    max_size: Option<usize>,
    routes: &[Start],
) -> Result<Policy, Error> {
    if !takes(problem) {
        return Err(Error::Unsupported(
            "learning from plans needs a traced model without reflection, and a fixed horizon or, \
             if nothing depends on the time, an endless one"
                .into(),
        ));
    }
    let (starts, mut draws) = (Starts::of(problem, seed), FIRST_ROUND..);
    let mut fresh = |count: usize| {
        let draw = draws.next().unwrap_or_default();
        let (states, parameters) =
            (starts.draw(count, draw), course::parameters(problem, count, starts.seed(draw)));
        let origin = |(s, parameters)| Origin {
            state: states.row(s).iter().copied().collect(),
            parameters,
            step: 0,
        };
        parameters.into_iter().enumerate().map(origin).collect::<Vec<_>>()
    };
    let scaled = |count: f64| (count * effort.max(0.05)) as usize;
    let screened = scaled(SCREENED);

    let pilots = fresh(PILOTS);
    let syllabus = Syllabus::new(problem, &pilots)?;
    let (iteration, first_plan) =
        (syllabus.iteration_time(), syllabus.iteration_time() * syllabus.cold_iterations);
    let lessons = scaled(LESSONS.min(LONGEST.0 / first_plan).max(PILOTS as f64)).max(4);
    let seconds = effort * (PLANNING.1 * first_plan).clamp(PLANNING.0, LONGEST.1);
    let mut teacher = Teacher::new(&syllabus, Stream::new(derive(seed, 1), 0))?;
    let cold = pilots.into_iter().chain(fresh(lessons)).map(|origin| (origin, Route::default()));
    let known =
        routes.iter().map(|start| lesson::question(&syllabus.course, syllabus.steps, start));
    teacher.teach(&cold.chain(known).collect::<Vec<_>>())?;
    let coding = Coding::new(&syllabus, &teacher.lessons)?;
    let mut pupil = Pupil::new(&coding, max_size, derive(seed, 2))?;
    let mut patience = 1.0;
    for round in 1..=MOST_ROUNDS {
        pupil.study(&mut teacher.lessons, scaled(patience * ROUND_FIT.0), ROUND_FIT.1)?;
        let gap =
            pupil.ask(&mut teacher, &fresh(screened), (patience * lessons as f64) as usize)?;
        let is_spent = teacher.iterations as f64 * iteration > patience * seconds;
        if round >= LEAST_ROUNDS {
            patience = (gap / HARD.0).clamp(1.0, HARD.1);
            if gap * effort < GOOD_GAP || is_spent {
                break;
            }
        }
    }
    pupil.study(&mut teacher.lessons, scaled(patience * LAST_FIT.0), LAST_FIT.1)?;
    Ok(Policy::Learned(Box::new(pupil.graduate(&mut teacher, &fresh(screened))?)))
}
