//! Why a linear-quadratic problem has no answer.

use core_linalg::check::InputError;
use core_linalg::dense::FactorError;
use core_linalg::progress::Cancelled;
use faer::{Mat, c64};

/// Why a linear-quadratic problem has no answer. A `mode` is an eigenvalue of the plant.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what the fields are")]
pub enum Error {
    /// An argument cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The observer stopped the work.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// No feedback can stabilise the plant.
    #[error(
        "the plant is not stabilisable, so only `least_cost` may have an answer: no input reaches \
         its mode at {}",
        show(mode)
    )]
    NotStabilizable { mode: c64 },
    /// No feedback was found that makes the mean square of a noisy plant's state decay.
    #[error("the plant is not stabilisable in mean square: every law tried lets the noise grow")]
    TooNoisy,
    /// The optimal law would leave a mode undamped.
    #[error(
        "no stabilising solution: the cost ignores a mode on the stability boundary, at {}; \
         give it weight in Q, add a discount, or ask for `least_cost`, which leaves it alone",
        show(mode)
    )]
    BoundaryMode { mode: c64 },
    /// The cost is indefinite, and unbounded at some frequency.
    #[error(
        "the equation has no real solution: the cost is unbounded for motion at {}, on the \
         stability boundary",
        show(mode)
    )]
    NoRealSolution { mode: c64 },
    /// No filter can track the plant.
    #[error("the plant is not detectable: no measurement sees its mode at {}", show(mode))]
    NotDetectable { mode: c64 },
    /// The filter's gain on a mode would decay to zero.
    #[error(
        "no stable filter: the process noise does not excite a mode on the stability boundary, \
         at {}; give it some noise",
        show(mode)
    )]
    UnexcitedMode { mode: c64 },
    /// A Lyapunov or Sylvester equation is singular, or would be if its entries were rounded otherwise.
    #[error(
        "the equation has no unique solution to working precision: a change of the size of rounding \
         can make two eigenvalues mirror each other in the stability boundary; the nearest are {} \
         and {}",
        show(&modes[0]), show(&modes[1])
    )]
    NoUniqueSolution { modes: [c64; 2] },
    /// A finite-horizon cost has no minimum, or none that is unique.
    #[error("the cost from point {index} of the horizon has no unique minimum")]
    NoMinimum { index: usize },
    /// Policy iteration needs a law of finite cost.
    #[error("the gain does not stabilise the plant: it leaves a pole at {}", show(mode))]
    UnstableGain { mode: c64 },
    /// One of the survey's iterations settled on a root that is not the stabilising one.
    #[error("the iteration converged to a root that is not the stabilising solution")]
    WrongRoot { last: Mat<f64> },
    /// The method stopped short. `last` is its best iterate, which may not be stabilising.
    #[error(
        "no stabilising solution was reached (relative residual {residual:.1e}): the iteration \
         diverges, or the problem is too ill-conditioned for double precision"
    )]
    NotConverged { residual: f64, last: Mat<f64> },
    /// The iteration for a sparse plant stopped short.
    #[error(
        "no solution of low rank was reached (relative residual {residual:.1e} with {columns} \
         columns): an output may not decay under any law, an unstable mode may be hard to reach, \
         or too many modes are lightly damped. The dense solver takes the last two"
    )]
    NotLowRank { residual: f64, columns: usize },
    /// The answer, or a step towards it, is beyond the range of `f64`.
    #[error("the result overflows double precision")]
    Overflow,
    /// A factorisation failed.
    #[error(transparent)]
    Factor(#[from] FactorError),
}

/// A mode to six digits, without a part that is only rounding.
fn show(mode: &c64) -> String {
    let part = |value: f64| {
        let rounded = format!("{value:.5e}").parse().unwrap_or(value);
        if value.abs() <= 1e-9 * mode.norm() { 0.0 } else { rounded }
    };
    match (part(mode.re), part(mode.im.abs())) {
        (re, 0.0) => format!("{re:?}"),
        (re, im) => format!("{re:?} ± {im:?}i"),
    }
}
