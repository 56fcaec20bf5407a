//! The Python exception for each error of `mdp`.

use mdp::{Error, PairFault};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::approximate::fitted;
use super::arrays::signed;
use super::convert::{average_solution, solution};
use crate::bridge::{
    self, ConvergenceError, InputError, NoSolutionError, PairError, Raise, stopped,
};

/// The fault in words, with a next state as the caller gave it.
fn worded(fault: PairFault) -> String {
    match fault {
        PairFault::NextState { next, states } => {
            format!("leads to state {}, but the model has {states} states", signed(next, states))
        }
        fault => fault.to_string(),
    }
}

impl Raise for Error {
    fn raise(self, py: Python) -> PyErr {
        let message = self.to_string();
        let no_solution = |cause| NoSolutionError::new_err((message.clone(), cause));
        match self {
            Self::Pair { state, action, fault } => {
                PairError::new_err((state, action as i64, worded(fault)))
            }
            Self::Input(_)
            | Self::NoAction { .. }
            | Self::Changed
            | Self::Overflow
            | Self::Step { .. }
            | Self::TimeDependent
            | Self::NotFiniteStep { .. }
            | Self::Factor(_)
            | Self::Fit(_)
            | Self::RanksDiffer { .. }
            | Self::NotInRuns { .. }
            | Self::OutOfStep
            | Self::Split
            | Self::NotCostly
            | Self::OtherCheckpoint { .. }
            | Self::NoWholeCheckpoint { .. } => InputError::new_err(message),
            Self::Save(error) => error.raise(py),
            Self::CannotTerminate { .. } => no_solution("cannot_terminate"),
            Self::Unbounded { .. } => no_solution("unbounded"),
            Self::BalancedCycle { .. } => no_solution("balanced_cycle"),
            Self::GainDiffers { .. } => no_solution("gain_differs"),
            Self::SeveralClasses { .. } => no_solution("several_classes"),
            Self::Infeasible { .. } => no_solution("infeasible"),
            Self::NotConverged { last, .. } => stopped(message, solution(py, *last)),
            Self::GainNotConverged { last, .. } => stopped(message, average_solution(py, *last)),
            Self::DistributionNotConverged { last, .. } => {
                stopped(message, Ok(last.into_pyarray(py)))
            }
            Self::FitNotConverged { last } | Self::FitMisleads { last, .. } => {
                stopped(message, fitted(py, *last))
            }
            Self::MixtureNotFound { .. }
            | Self::GainsNotConverged { .. }
            | Self::Diverged { .. }
            | Self::EndlessPath { .. }
            | Self::MinimaxNotConverged { .. } => ConvergenceError::new_err(message),
            Self::Caller(error) => {
                error.downcast().map_or(bridge::Error::new_err(message), |error| *error)
            }
            _ => bridge::Error::new_err(message),
        }
    }
}
