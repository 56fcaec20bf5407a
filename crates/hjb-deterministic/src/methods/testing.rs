//! The report again: on another plant, from other states, or at another sample time.

use core_linalg::check;
use faer::MatRef;

use super::stand_in::StandIn;
use crate::evidence::course::{Care, Course};
use crate::evidence::judge::Judge;
use crate::evidence::starts::{REPORT, Starts, joined};
use crate::law::{Law, Report, Rows};
use crate::{Clock, Error, Horizon, Problem};

/// Tolerances are in the region's scales, and mean nothing this many of them away.
const FARTHEST: f64 = 1e6;

/// The settings of a test of a law on a plant, which need not be the one that it was made for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Test<'a> {
    /// The states to test from, as rows. By default they are drawn from the plant's region.
    pub states: Option<MatRef<'a, f64>>,
    /// The parameters: a row for each state, or one for all. By default they are drawn from their range.
    pub parameters: Option<MatRef<'a, f64>>,
    /// How long the control is held, in place of the plant's own clock.
    pub sample_time: Option<f64>,
    /// The seed of the states and the noise.
    pub seed: u64,
}

impl Test<'_> {
    /// The report on `law` as the controller of `problem`.
    pub fn run(&self, problem: &Problem, law: &Law) -> Result<Report, Error> {
        let problem = &match self.sample_time {
            None => problem.clone(),
            Some(period) => {
                let is_flow = problem.clock() != Clock::Discrete;
                check::range("sample_time", period, is_flow, "left out in discrete time")?;
                problem.with_clock(Clock::Sampled(period))?
            }
        };
        law.check_plant(problem, None)?;
        let starts = Starts::of(problem, self.seed);
        let drawn = self
            .states
            .map_or_else(|| starts.tests(REPORT), |given| starts.with_parameters(given, REPORT));
        let (states, parameters) = drawn.split_at_col(drawn.ncols() - problem.parameters());
        let parameters = self.parameters.or(Some(parameters));
        let cases = joined(problem, law.policy(), Rows { states, parameters, times: None })?;
        let stand_in = StandIn::find(problem)?;
        let frame = stand_in.frame(problem);
        let course = Course::new(&frame, Care::REPORT)?;
        if let (Some(period), Horizon::Endless) = (self.sample_time, problem.horizon()) {
            let least = course.shortest_period();
            let advice =
                format!("at least {least:.2e}: leave it out to test a law that is never held");
            check::range("sample_time", period, period >= least, &advice)?;
        }
        let (center, scales) = (problem.region().center(), &problem.scales().states);
        for (i, column) in cases.col_iter().take(problem.states()).enumerate() {
            for &x in column.iter() {
                let is_near = (x - center[i]).abs() <= FARTHEST * scales[i];
                check::range(
                    &problem.names().state(i),
                    x,
                    is_near,
                    "within a million times the region's size",
                )?;
            }
        }
        Ok(Judge::new(&course, 1.0)
            .verdict(law.policy(), cases.as_ref(), starts.seed(REPORT))?
            .report)
    }
}

impl Law {
    /// The report on this law as the controller of `problem`, with the defaults of [`Test`].
    pub fn test(&self, problem: &Problem) -> Result<Report, Error> {
        Test::default().run(problem, self)
    }
}
