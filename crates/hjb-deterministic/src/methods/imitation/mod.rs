//! Learns a law from plans.
//!
//! A network is fitted to the controls along optimal paths, and to their feedback gains. Each round
//! then follows it from fresh states, and plans again where it does worst and from states that it
//! visits. This is DAgger (Ross, Gordon and Bagnell, "A Reduction of Imitation Learning and
//! Structured Prediction to No-Regret Online Learning"). Those plans start from the network's own
//! paths, so that they agree on routes. Last, a [look-ahead](crate::law::learned) is made just deep
//! enough to keep the limits.

mod assembly;
mod encoding;
mod family;
mod fit;
mod lesson;
mod pilot;
mod plant;
mod setpoints;
mod simulator;
mod steady;
mod student;
mod teacher;

use core_linalg::random::{Stream, derive};

use crate::evidence::starts::{FIRST_ROUND, Starts};
use crate::law::Policy;
use crate::plan::Start;
use crate::{Error, Feature, Horizon, Problem};
use encoding::Encoding;
use lesson::{Origin, Route};
use pilot::Setup;
use student::Student;
use teacher::Teacher;

/// The plans that choose the steps and find the setpoints.
const PILOTS: usize = 24;

/// The lessons of a round, at unit effort, and the paths among which it looks for bad ones.
const LESSONS: f64 = 320.0;
const SCREENED: f64 = 4096.0;

/// The steps of the fit after each round, at unit effort, and its peak rate.
const ROUND_STEPS: f64 = 800.0;
const ROUND_RATE: f64 = 6e-3;

/// The same for the last fit.
const LAST_STEPS: f64 = 4000.0;
const LAST_RATE: f64 = 3e-3;

/// While the mean gap is above `HARD_GAP`, fits and rounds grow by their ratio, up to
/// `MOST_GROWTH`.
const HARD_GAP: f64 = 0.015;
const MOST_GROWTH: f64 = 3.0;

/// Rounds go on until the mean gap is this, at unit effort. The last fit then lowers it again.
const GOOD_GAP: f64 = 0.004;
const LEAST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 8;

/// Rounds also end once planning has done the work of this many plans without a guess, kept between
/// the two numbers of seconds on one core. Work is counted, not timed, so that a seed gives one
/// law.
const PLANS: f64 = 5000.0;
const LEAST_SECONDS: f64 = 8.0;
const MOST_SECONDS: f64 = 30.0;

/// A round has no more lessons than take this many seconds. A large plant's plans are slow, but
/// each of its gain matrices carries more information.
const ROUND_SECONDS: f64 = 1.5;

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
            (starts.draw(count, draw), plant::parameters(problem, count, starts.seed(draw)));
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
    let setup = Setup::new(problem, &pilots)?;
    let iteration = setup.iteration_time();
    let first_plan = iteration * setup.cold_iterations;
    let lessons = scaled(LESSONS.min(ROUND_SECONDS / first_plan).max(PILOTS as f64)).max(4);
    let seconds = effort * (PLANS * first_plan).clamp(LEAST_SECONDS, MOST_SECONDS);
    let mut teacher = Teacher::new(&setup, Stream::new(derive(seed, 1), 0))?;
    let cold = pilots.into_iter().chain(fresh(lessons)).map(|origin| (origin, Route::default()));
    let known = routes.iter().map(|start| lesson::query(&setup.plant, setup.steps, start));
    teacher.teach(&cold.chain(known).collect::<Vec<_>>())?;
    let encoding = Encoding::new(&setup, &teacher.lessons)?;
    if setup.setpoints.rare_parameters().next().is_some() {
        teacher.teach_rare(fresh(lessons / 2))?;
    }
    let mut student = Student::new(&encoding, max_size, derive(seed, 2))?;
    let mut growth = 1.0;
    for round in 1..=MOST_ROUNDS {
        student.train(&mut teacher.lessons, scaled(growth * ROUND_STEPS), ROUND_RATE)?;
        let gap = student.add_lessons(
            &mut teacher,
            &fresh(screened),
            (growth * lessons as f64) as usize,
        )?;
        let is_spent = teacher.iterations as f64 * iteration > growth * seconds;
        if round >= LEAST_ROUNDS {
            growth = (gap / HARD_GAP).clamp(1.0, MOST_GROWTH);
            if gap * effort < GOOD_GAP || is_spent {
                break;
            }
        }
    }
    student.complete_values(&mut teacher.lessons)?;
    student.train(&mut teacher.lessons, scaled(growth * LAST_STEPS), LAST_RATE)?;
    Ok(Policy::Learned(Box::new(student.into_law(&mut teacher, &fresh(screened))?)))
}
