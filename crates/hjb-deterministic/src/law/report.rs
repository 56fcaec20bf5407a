//! What a law did from states that played no part in finding it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Method;

/// The gaps, at the median, the ninth decile and the 99th percentile, and the error of the value that are warned of.
pub(crate) const POOR_GAPS: [f64; 3] = [0.02, 0.2, 1.0];
pub(crate) const POOR_VALUE: f64 = 0.05;

/// The fates of the tested states under one law, and their cost. It leaves out the states from which
/// no plan keeps the limits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// Paths that came to rest at a finite cost, stayed near the equilibrium under noise, or reached a
    /// finite horizon.
    pub stabilized: usize,
    /// Paths that did not, but whose cost is finite.
    pub drifting: usize,
    /// Paths that blew up, left the model's domain, or never stopped paying.
    pub lost: usize,
    /// The mean cost, or reward. It is infinite if any path is lost.
    pub mean_cost: f64,
    /// The standard error of that mean, over the states and the noise.
    #[serde(default)]
    pub standard_error: Option<f64>,
}

/// What a [`Gap`] was found from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Basis {
    /// The cheapest of several plans and other laws, from this many of the tested states.
    Plans(usize),
    /// What one more step of policy iteration would save or, without noise, what another law does.
    #[default]
    Estimate,
    /// Plans that knew the noise of this many of the law's paths, and paid for that by its value's
    /// martingale. Flaws in the value add to the gap.
    Hindsight(usize),
    /// Nothing: the gap is unknown, and given as infinite.
    Unknown,
}

impl Basis {
    /// `"plans"`, `"estimate"`, `"hindsight"` or `"unknown"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plans(_) => "plans",
            Self::Estimate => "estimate",
            Self::Hindsight(_) => "hindsight",
            Self::Unknown => "unknown",
        }
    }
}

/// Quantiles of the gap `cost / optimal cost - 1`, in which a lost path is infinite.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// Half of the states have at most this gap.
    pub median: f64,
    /// Nine in ten have at most this.
    pub p90: f64,
    /// All but one in a hundred have at most this.
    pub p99: f64,
    /// What stood for the optimal cost.
    #[serde(default)]
    pub basis: Basis,
}

/// The most by which the law's mean cost can exceed the optimal one, by duality.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bound {
    /// As a share of the optimal cost.
    pub gap: f64,
    /// The standard error of that, over the states and the noise.
    pub standard_error: f64,
}

/// How well the law kept one limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Breach {
    /// A constraint, a bound of a state, or a final constraint.
    pub limit: String,
    /// The most by which any path broke it, in its own units, or zero.
    pub worst: f64,
    /// Half its range over the region.
    pub scale: f64,
}

impl Breach {
    /// The share of its scale by which a limit may be passed and count as kept.
    pub const TOLERANCE: f64 = 1e-3;
}

/// The evidence for a law, by simulation from fresh states of the region.
///
/// Each listed state is followed by its parameters, if there are any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// How the law was found.
    pub method: Method,
    /// About the bytes to which its C compiles, tables and code, in `double`.
    #[serde(default)]
    pub size: usize,
    /// The number of states tested.
    pub states: usize,
    /// How the law did.
    pub law: Tally,
    /// How the linearisation's LQR did, clipped to the bounds, if there is one.
    pub lqr: Option<Tally>,
    /// The geometric mean of the law's cost over the LQR's, on the states from which both keep the
    /// limits at a finite cost.
    pub cost_ratio: Option<f64>,
    /// The gap to optimal, on the problem's own cost.
    pub gap: Gap,
    /// A true bound on the mean gap, if that is from [hindsight](Basis::Hindsight) and the problem is convex.
    #[serde(default)]
    pub bound: Option<Bound>,
    /// The mean relative difference between the law's value and its simulated cost, on the states
    /// that it holds, if there are any. Under noise it is the root mean square.
    pub value_error: Option<f64>,
    /// Whether the law was trained on the cost plus a small square, because the cost is linear in a
    /// control or flat at the equilibrium.
    #[serde(default)]
    pub smoothed: bool,
    /// Whether the mean costs are rewards.
    #[serde(default)]
    pub(crate) maximizes: bool,
    /// Whether the optimal law draws nearby states to an equilibrium. If not, drift is expected.
    pub equilibrium_attracts: bool,
    /// Whether plans from the drifting states show that drift is no dearer than return.
    #[serde(default)]
    pub drift_is_best: bool,
    /// The worst breach of each limit, from the states that are not infeasible.
    #[serde(default)]
    pub breaches: Vec<Breach>,
    /// The tested states that the law lost.
    pub lost_states: Vec<Vec<f64>>,
    /// Those from which it drifted.
    pub drifting_states: Vec<Vec<f64>>,
    /// Those from which it broke a limit, and which are not infeasible.
    #[serde(default)]
    pub breaching_states: Vec<Vec<f64>>,
    /// Those from which neither it nor any plan kept the limits.
    #[serde(default)]
    pub infeasible_states: Vec<Vec<f64>>,
    /// The low and the high corner of the box that holds the paths that were held.
    #[serde(default)]
    pub visited: Option<[Vec<f64>; 2]>,
}

impl Report {
    /// Every state that is listed.
    pub(crate) fn listed(&self) -> impl Iterator<Item = &Vec<f64>> {
        let lists = [
            &self.lost_states,
            &self.drifting_states,
            &self.breaching_states,
            &self.infeasible_states,
        ];
        lists.into_iter().flatten().chain(self.visited.iter().flatten())
    }

    /// What the user of the law must know, a sentence each. Usually there is nothing.
    pub fn warnings(&self) -> Vec<String> {
        let some = |list: &[Vec<f64>]| {
            Some(format!(
                "{} of {} fresh states, such as {:.4?}",
                list.len(),
                self.states,
                list.first()?
            ))
        };
        let mut warnings = Vec::new();
        if let Some(states) = some(&self.lost_states) {
            warnings.push(format!("the law loses {states}: part of the region is not held"));
        }
        let worst =
            self.breaches.iter().max_by(|a, b| (a.worst / a.scale).total_cmp(&(b.worst / b.scale)));
        if let (Some(states), Some(Breach { limit, worst, .. })) =
            (some(&self.breaching_states), worst)
        {
            warnings.push(format!(
                "the law breaks a limit from {states}: {limit}, by up to {worst:.3e}"
            ));
        }
        if let Some(states) = some(&self.infeasible_states) {
            warnings.push(format!("no plan keeps the limits from {states}"));
        }
        if let Some(states) =
            some(&self.drifting_states).filter(|_| self.equilibrium_attracts && !self.drift_is_best)
        {
            warnings.push(format!("{states}, are not stabilised: they drift at a finite cost"));
        }
        let Gap { median, p90, p99, basis, .. } = self.gap;
        let is = if matches!(basis, Basis::Hindsight(_)) { "may be" } else { "is" };
        if median > POOR_GAPS[0] && median.is_finite() {
            warnings.push(format!(
                "the law {is} {:.1}% from optimal at the median state",
                100.0 * median
            ));
        } else if p90 > POOR_GAPS[1] && p90.is_finite() {
            warnings.push(format!(
                "the law {is} {:.0}% or more from optimal at a tenth of the states",
                100.0 * p90
            ));
        } else if p99 > POOR_GAPS[2] && p99.is_finite() && matches!(basis, Basis::Plans(_)) {
            // The other bases are too noisy at a single state.
            warnings.push(format!(
                "the law is {:.0}% or more from optimal at a hundredth of the states",
                100.0 * p99
            ));
        }
        if let Some(error) = self.value_error.filter(|&error| error > POOR_VALUE) {
            warnings.push(format!(
                "the law's value differs from its simulated cost by {:.0}% on average: \
                 simulate to find what a state costs",
                100.0 * error
            ));
        }
        warnings
    }
}

impl Tally {
    /// In words, with this `name` for the cost.
    fn described(&self, name: &str) -> String {
        let Self { stabilized, drifting, lost, mean_cost, standard_error } = self;
        let error = standard_error.map_or(String::new(), |error| format!(" ± {error:.1e}"));
        format!(
            "{stabilized} stabilised, {drifting} drifting, {lost} lost; mean {name} {mean_cost:.4e}{error}"
        )
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.described("cost"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.warnings().iter().try_for_each(|warning| writeln!(f, "WARNING: {warning}"))?;
        let (method, kilobytes) = (self.method.name(), self.size.div_ceil(1000));
        writeln!(f, "{method} law, tested from {} fresh states; {kilobytes} kB in C", self.states)?;
        let name = if self.maximizes { "reward" } else { "cost" };
        writeln!(f, "  law: {}", self.law.described(name))?;
        if let Some(lqr) = self.lqr {
            writeln!(f, "  LQR: {}", lqr.described(name))?;
        }
        if let Some(ratio) = self.cost_ratio {
            writeln!(f, "  cost against LQR, where both hold: {ratio:.4}")?;
        }
        if self.law.drifting > 0
            && (self.drift_is_best || self.lqr.is_some() && !self.equilibrium_attracts)
        {
            writeln!(f, "  it is optimal to let the state drift")?;
        }
        let broken: Vec<_> = self.breaches.iter().filter(|breach| breach.worst > 0.0).collect();
        for Breach { limit, worst, scale } in &broken {
            writeln!(
                f,
                "  {limit} is passed by at most {worst:.2e}, or {:.2e} of its scale",
                worst / scale
            )?;
        }
        if broken.len() < self.breaches.len() {
            writeln!(f, "  limits that are never passed: {}", self.breaches.len() - broken.len())?;
        }
        match self.gap.basis {
            Basis::Plans(count) => write!(f, "  gap to the best plans from {count} states")?,
            Basis::Estimate => write!(f, "  estimated gap to optimal")?,
            Basis::Hindsight(count) => write!(f, "  gap to plans with hindsight on {count} paths")?,
            Basis::Unknown => return write!(f, "  the gap to optimal is unknown"),
        }
        let [median, p90, p99] =
            [self.gap.median, self.gap.p90, self.gap.p99].map(|gap| 100.0 * gap);
        write!(f, ": median {median:.3}%, p90 {p90:.3}%, p99 {p99:.3}%")?;
        self.bound.map_or(Ok(()), |Bound { gap, standard_error }| {
            write!(
                f,
                "\n  the mean gap is at most {:.3}% ± {:.3}%",
                100.0 * gap,
                100.0 * standard_error
            )
        })
    }
}
