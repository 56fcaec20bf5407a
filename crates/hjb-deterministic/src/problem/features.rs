//! The features of a problem, so that a method refuses those that it would otherwise ignore.

use std::fmt;
use std::ops::Range;

use core_linalg::trace::Function;

use super::{Clock, Horizon, Problem};
use crate::Error;

/// Something that a problem may have, beyond dynamics, a cost and bounds on the controls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Display` describes each")]
pub enum Feature {
    StateBounds,
    Constraints,
    Parameters,
    FixedHorizon,
    FreeHorizon,
    FinalConstraints,
    TimeDependence,
    DiscreteTime,
    Sampling,
    /// Any noise. If it is not constant, the problem has [`Self::VaryingNoise`] too.
    Noise,
    VaryingNoise,
    Reflection,
    Reward,
    /// Regimes. The problem has [`Self::Parameters`] too.
    Switching,
    Stopping,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::StateBounds => "state_bounds",
            Self::Constraints => "constraints",
            Self::Parameters => "parameters",
            Self::FixedHorizon => "a finite horizon",
            Self::FreeHorizon => "a free horizon",
            Self::FinalConstraints => "final_constraints",
            Self::TimeDependence => "dependence on time",
            Self::DiscreteTime => "discrete time",
            Self::Sampling => "a sample_time",
            Self::Noise => "noise",
            Self::VaryingNoise => "noise that is not constant",
            Self::Reflection => "reflection at the state bounds",
            Self::Reward => "a reward to maximise",
            Self::Switching => "regimes that switch",
            Self::Stopping => "a stopping_cost",
        })
    }
}

impl Problem {
    /// Whether the problem has this feature.
    pub fn has(&self, feature: Feature) -> bool {
        self.features().contains(&feature)
    }

    /// Every feature that the problem has.
    pub fn features(&self) -> Vec<Feature> {
        let (low, high) = self.state_bounds();
        let all = [
            (Feature::StateBounds, low.iter().chain(high).any(|bound| bound.is_finite())),
            (Feature::Constraints, self.constraints() > 0),
            (Feature::Parameters, self.parameters() > 0),
            (Feature::FixedHorizon, matches!(self.horizon(), Horizon::Fixed(_))),
            (Feature::FreeHorizon, matches!(self.horizon(), Horizon::Free { .. })),
            (Feature::FinalConstraints, self.final_constraints() > 0),
            (Feature::TimeDependence, self.is_time_dependent()),
            (Feature::DiscreteTime, self.clock() == Clock::Discrete),
            (Feature::Sampling, matches!(self.clock(), Clock::Sampled(_))),
            (Feature::Noise, self.sources() > 0),
            (Feature::VaryingNoise, self.sources() > 0 && self.noise().is_none()),
            (Feature::Reflection, self.reflects()),
            (Feature::Reward, self.sign() < 0.0),
            (Feature::Switching, self.switching().is_some()),
            (Feature::Stopping, self.traced().is_some_and(|traced| traced.stopping.is_some())),
        ];
        all.into_iter().filter_map(|(feature, has)| has.then_some(feature)).collect()
    }

    /// Whether the plant and its noise are linear and the cost quadratic, for ever and without limits.
    pub(crate) fn is_linear_quadratic(&self) -> bool {
        use Feature::*;
        let (n, (low, high)) = (self.states(), self.control_bounds());
        let has_degree = |function: &Function, outputs: Range<usize>, most: u32| {
            let joint = Function::trace([n + self.controls()], |[z]| {
                function.call(&[&z[..n], &z[n..], &[0.0.into()], &[]])[outputs].to_vec()
            });
            joint.is_ok_and(|joint| joint.degree(0).is_some_and(|degree| degree <= most))
        };
        self.require("", &[DiscreteTime, Sampling, Noise, VaryingNoise, Reward]).is_ok()
            && low.iter().chain(high).all(|bound| bound.is_infinite())
            && self.traced().is_some_and(|traced| {
                has_degree(&traced.running, 0..n, 1)
                    && has_degree(&traced.running, n..n + 1, 2)
                    && traced.diffusion.iter().all(|noise| has_degree(noise, 0..noise.outputs(), 1))
            })
    }

    /// Refuses regimes and stopping, which only the grid solver takes.
    pub(crate) fn refuse_regimes_and_stopping(&self, method: &str) -> Result<(), Error> {
        let found =
            [Feature::Switching, Feature::Stopping].into_iter().find(|&each| self.has(each));
        found.map_or(Ok(()), |feature| {
            Err(Error::Unsupported(format!("{method} cannot take {feature}: `solve_grid` does")))
        })
    }

    /// Refuses a problem that has any feature but those that `method` takes, and names them.
    pub fn require(&self, method: &str, taken: &[Feature]) -> Result<(), Error> {
        let others = self.features().into_iter().filter(|feature| !taken.contains(feature));
        let others: Vec<_> = others.map(|feature| feature.to_string()).collect();
        if others.is_empty() {
            return Ok(());
        }
        Err(Error::Unsupported(format!("{method} cannot take {}", others.join(", or "))))
    }
}
