//! The Python exception for each error of the nonlinear methods.

use hjb_deterministic::Error;
use hjb_deterministic::plan::Status;
use hjb_deterministic::theorem::Hypothesis;
use pyo3::prelude::*;

use super::grid::PyGrid;
use super::iteration::PyIterate;
use super::law::PyLaw;
use super::paper::splitting_fields;
use super::plan::PyPlans;
use super::stochastic::{PyGradientField, parametric_fields};
use crate::bridge::{self, ConvergenceError, InputError, NoSolutionError, Raise, stopped};

impl Raise for Error {
    fn raise(self, py: Python) -> PyErr {
        let message = self.to_string();
        let cause = match self {
            Self::Input(_)
            | Self::Trace(_)
            | Self::NotFinite { .. }
            | Self::Unsupported(_)
            | Self::Undefined { .. } => {
                return InputError::new_err(message);
            }
            Self::GridNotConverged { last } => {
                return ConvergenceError::new_err((message, PyGrid(*last)));
            }
            Self::StatesLost { law } => return ConvergenceError::new_err((message, PyLaw(*law))),
            Self::PlanNotConverged { last } => {
                return ConvergenceError::new_err((message, PyPlans(vec![*last])));
            }
            Self::NoPlan { last } => {
                let cause =
                    if last.status == Status::Unbounded { "unbounded" } else { "infeasible" };
                return NoSolutionError::new_err((message, cause, PyPlans(vec![*last])));
            }
            Self::IterationNotConverged { last }
            | Self::IterateDiverged { last }
            | Self::SpuriousFixedPoint { last, .. } => {
                return ConvergenceError::new_err((message, PyIterate(*last)));
            }
            Self::SplittingNotConverged { last } => {
                return stopped(message, splitting_fields(py, *last));
            }
            Self::GradientNotConverged { last } => {
                return ConvergenceError::new_err((message, PyGradientField(*last)));
            }
            Self::ParametersNotConverged { last } => {
                return stopped(message, parametric_fields(py, *last));
            }
            Self::Save(error) => return error.raise(py),
            Self::Diverged { .. } => "diverged",
            Self::NoMinimum { .. } => "no_minimum",
            Self::NoEquilibrium => "no_equilibrium",
            Self::NoRegulator { .. } => "no_regulator",
            Self::InfiniteCost(_) => "infinite_cost",
            Self::Hypothesis(Hypothesis::Discount { .. }) => "discount",
            Self::Hypothesis(Hypothesis::Curvature { .. }) => "curvature",
            _ => return bridge::Error::new_err(message),
        };
        NoSolutionError::new_err((message, cause))
    }
}
