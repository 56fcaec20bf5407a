//! How time passes in a problem, and when it ends.

use core_linalg::check::{self, InputError};
use serde::{Deserialize, Serialize};

/// When the control may change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Clock {
    /// At any time. The dynamics are a velocity, and the cost is a rate.
    Continuous,
    /// Once in each period of this length, over which a continuous plant holds it.
    Sampled(f64),
    /// At each step. The dynamics are the next state, the cost is paid once, and time counts steps.
    Discrete,
}

impl Clock {
    /// The time between two changes of the control, unless it may change at any time.
    pub fn period(self) -> Option<f64> {
        match self {
            Self::Continuous => None,
            Self::Sampled(period) => Some(period),
            Self::Discrete => Some(1.0),
        }
    }
}

/// When a path ends. It starts at time zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Horizon {
    /// Never.
    Endless,
    /// At this time.
    Fixed(f64),
    /// At whichever time is best.
    Free {
        /// The earliest end.
        low: f64,
        /// The latest end, which may be infinite.
        high: f64,
    },
}

/// How far from a whole number of periods a horizon may be, in periods: the rounding of an f32.
const WHOLE: f64 = 2e-7;

impl Horizon {
    pub(crate) fn check(self, clock: Clock) -> Result<(), InputError> {
        if let Clock::Sampled(period) = clock {
            check::positive("sample_time", period)?;
        }
        match (self, clock.period()) {
            (Self::Endless, _) => Ok(()),
            (Self::Fixed(end), None) => check::positive("horizon", end),
            (Self::Fixed(end), Some(period)) => {
                check::positive("horizon", end)?;
                let periods = end / period;
                let is_whole = (periods - periods.round()).abs() <= WHOLE * periods;
                check::range("horizon", end, is_whole, &format!("a whole multiple of {period}"))
            }
            (Self::Free { low, high }, _) => {
                check::non_negative("the earliest horizon", low)?;
                let requirement = format!("above the earliest, {low}");
                check::range("the latest horizon", high, high > low, &requirement)
            }
        }
    }
}
