//! How the search for a plan ended, and the limits that it may name.

use serde::{Deserialize, Serialize};

use crate::problem::Names;

/// One of a problem's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Constraint {
    /// An entry of the constraints along the path.
    Path(usize),
    /// A bound on this state.
    StateBound(usize),
    /// A bound on this control.
    ControlBound(usize),
    /// An entry of the final constraints.
    Final(usize),
}

impl Constraint {
    fn mention(self, names: &Names) -> String {
        match self {
            Self::Path(i) => format!("constraints[{i}]"),
            Self::StateBound(i) => format!("the bound on {}", names.state(i)),
            Self::ControlBound(j) => format!("the bound on {}", names.control(j)),
            Self::Final(i) => format!("final_constraints[{i}]"),
        }
    }
}

/// How the search for a plan ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Status {
    /// At a local minimum, within the tolerance.
    Solved,
    /// At a path that breaks a limit, and near which none breaks the limits less.
    Infeasible {
        /// The limit that is broken most.
        constraint: Constraint,
        /// When it is.
        time: f64,
        /// By how much, in its own units.
        amount: f64,
    },
    /// The cost fell without end.
    Unbounded,
    /// The model or its derivatives were not finite on any path that was tried.
    Undefined,
    /// The iterations ran out, or made no progress.
    #[default]
    Stalled,
    /// No mesh that was tried follows the plant closely enough.
    Unresolved,
    /// The cost of an endless horizon may still change when the plan is lengthened.
    Unsettled,
}

impl Status {
    pub(super) fn in_words(self, names: &Names) -> String {
        String::from(match self {
            Self::Solved => "solved",
            Self::Infeasible { constraint, time, amount } => {
                return format!(
                    "no path was found that keeps the limits: the nearest breaks {} \
                     by {amount:.3e} at time {}",
                    constraint.mention(names),
                    time as f32
                );
            }
            Self::Unbounded => "the cost falls without end: bound the states or the controls",
            Self::Undefined => {
                "the model or its derivatives are not finite along the path: bound the states \
                 and the controls to its domain, or give a guess inside it"
            }
            Self::Stalled => "the search stalled: try a guess, or more iterations",
            Self::Unresolved => {
                "the mesh's error is still above the tolerance: try a looser one, or a shorter horizon"
            }
            Self::Unsettled => {
                "the cost may still change when the plan is lengthened: give a discount or a horizon"
            }
        })
    }
}
