//! How closely paths are followed, and all that is prepared once for following them.

use core_linalg::dynamics::{Integrator, Method, Resolvents, Tableau};
use core_linalg::trace::{Function, TraceError};

use crate::Clock;
use crate::local::frame::Frame;
use crate::local::limits::{self, Limit, Limits};
use crate::problem::Instant;

/// The paths that step together.
pub const BLOCK: usize = 64;

/// A sampled plant gets enough steps for this many of the frame's units of time, up to
/// `MOST_TICKS`.
const SETTLING: f64 = 8.0;
const MOST_TICKS: f64 = 1e6;

/// The numbers that steer the following of paths. Distances are in the frame's scales.
#[derive(Clone, Copy, Debug)]
pub struct Care {
    /// The relative error of a step, and a looser one under noise, which soon swamps that error.
    pub tolerance: f64,
    pub noisy_tolerance: f64,
    /// The share of a path's cost that may be left to an estimate.
    pub remainder: f64,
    /// A path this near an attracting equilibrium, or moving this little, has settled.
    pub settled: f64,
    /// A path this far away, after discounting, has escaped unless its cost is fading.
    pub escaped: f64,
    /// The most steps that a block may take. It is a power of two.
    pub steps: usize,
    /// Whether the result is shown to the user. Then steps are checked for narrow features of the
    /// model, and a path is followed until it settles even if its cost no longer matters.
    pub is_final: bool,
}

impl Care {
    /// For a user's simulation.
    pub const SIMULATION: Self = Self { tolerance: 1e-6, noisy_tolerance: 1e-4, ..Self::REPORT };
    /// For the report, whose costs must show gaps of a thousandth of a percent.
    pub const REPORT: Self = Self {
        tolerance: 1e-5,
        noisy_tolerance: 2e-3,
        remainder: 2e-4,
        settled: 0.01,
        escaped: 1e4,
        steps: 1 << 14,
        is_final: true,
    };
    /// For an estimate of the gap, which is of second order in the steps' errors.
    pub const ESTIMATE: Self = Self { tolerance: 2e-4, is_final: false, ..Self::REPORT };
    /// For training.
    pub const TRAINING: Self = Self {
        tolerance: 2e-3,
        noisy_tolerance: 2e-2,
        remainder: 2e-3,
        settled: 0.08,
        escaped: 100.0,
        steps: 1 << 9,
        is_final: false,
    };
}

/// A problem, made ready for its paths.
#[derive(Clone)]
pub struct Course<'a> {
    pub frame: &'a Frame<'a>,
    pub care: Care,
    pub integrator: Integrator,
    /// Whether a path that comes near the frame's origin will stay, at the regulator's cost.
    pub has_target: bool,
    /// The longest step. Beyond it a path can still be accurate while its adjoint is not.
    pub longest: f64,
    /// The running cost at rest, which is subtracted from the paths' own. There is none here if it
    /// depends on their parameters.
    pub resting: Option<f64>,
    /// From `(x, u, t, p)` to the dynamics and the cost, if they read the time or parameters.
    pub model: Option<Function>,
    /// Bounds on how far those vary within a step, if the care and the model call for them.
    pub strays: Option<Function>,
    /// The limits along a path, and those with the final constraints after them.
    pub limits: Option<Limits>,
    pub every_limit: Vec<Limit>,
}

impl<'a> Course<'a> {
    pub fn new(frame: &'a Frame<'a>, mut care: Care) -> Result<Self, TraceError> {
        let (problem, is_noisy) = (frame.problem, frame.problem.sources() > 0);
        if is_noisy {
            care.tolerance = care.noisy_tolerance;
        }
        if let (Clock::Sampled(period), true) = (problem.clock(), care.is_final) {
            // However often a plant is sampled, it takes its own time to settle.
            let ticks = (SETTLING * frame.unit_of_time() / period).min(MOST_TICKS);
            care.steps = care.steps.max((ticks as usize).next_power_of_two());
        }
        let (method, longest) = if frame.is_stiff() && problem.clock() == Clock::Continuous {
            let (jacobian, gamma) = (frame.jacobian.clone(), Tableau::ROS34PW2.gamma);
            let resolvents = Resolvents::new(jacobian, gamma, 0.1 / frame.fastest);
            (Method::Shared(resolvents), 1.0 / frame.slowest)
        } else if care.is_final && !is_noisy {
            (Method::Switching, problem.clock().period().unwrap_or(1.5 / frame.fastest))
        } else {
            (Method::Explicit(&Tableau::BOGACKI_SHAMPINE), 1.5 / frame.fastest)
        };

        let sizes = [problem.states(), problem.controls(), problem.parameters()];
        let reads_more = problem.is_time_dependent() || problem.parameters() > 0;
        // A polynomial has no feature that the samples of a step would miss.
        let may_hide = |model: &Function| [0, 2].iter().any(|&k| model.degree(k).is_none());
        let checks_steps = care.is_final && !is_noisy && problem.clock() != Clock::Discrete;
        let running = problem.traced().map(|traced| &traced.running);
        let checks_steps = checks_steps && running.is_some_and(may_hide);
        let model = running.filter(|_| reads_more || checks_steps).map(|running| {
            Instant::trace(sizes, |at| at.call(running).into_iter().take(sizes[0] + 1))
        });
        let model = model.transpose()?;
        let limits = Limits::new(problem)?;
        let along = limits.iter().flat_map(|limits| limits.each.clone());
        Ok(Self {
            every_limit: along.chain(limits::finals(problem)).collect(),
            has_target: frame.decay.is_some() && problem.parameters() == 0,
            integrator: Integrator::new(method, care.tolerance, frame.spreads.clone()),
            resting: (!frame.rest_varies()).then(|| frame.resting_rate()),
            strays: model.as_ref().filter(|_| checks_steps).map(Function::strays).transpose()?,
            model: model.filter(|_| reads_more),
            limits,
            longest: if care.is_final { longest.max(0.1 * frame.crossing) } else { longest },
            frame,
            care,
        })
    }

    /// The shortest sample time under which a path can be followed until it settles.
    pub fn shortest_period(&self) -> f64 {
        SETTLING * self.frame.unit_of_time() / MOST_TICKS
    }

    /// The discount's factor at `time`.
    pub fn discount(&self, time: f64) -> f64 {
        (-self.frame.problem.discount_rate() * time).exp()
    }
}
