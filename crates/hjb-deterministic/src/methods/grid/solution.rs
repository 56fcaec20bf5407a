//! What the grid solver returns.

use std::borrow::Cow;
use std::iter::zip;

use core_linalg::check::{self, InputError};
use core_linalg::save::Format;
use faer::Mat;
use serde::{Deserialize, Serialize};

use super::distribution;
use super::layout::Span;
use super::plant::Plant;
use super::settings::SETTINGS;
use crate::law::Inputs;
use crate::law::table::{ControlTable, Layer, ValueGrid, on_rows};
use crate::{Error, Horizon, Problem, Rows};

const FORMAT: Format = Format { kind: "grid-solution", version: 2 };

/// Given parameters match a regime's within this relative error, which allows for single precision.
const SAME: f64 = 2e-7;

/// A value function, its law, and the evidence for them. Relative changes are means over the region.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GridSolution {
    /// The value and its gradient, at time zero and in the first regime. It is a cost, so it is the
    /// negative of a reward.
    pub value: ValueGrid,
    /// The relative change of the value from the mesh before: an estimate of its error. With a
    /// horizon it is that at time zero or over a sixteenth of the horizon, whichever is worst. States
    /// whose paths escape are left out.
    pub refinement_change: f64,
    /// The change that was sought. The nodes may run out first: see [`Self::meets_tolerance`].
    #[serde(default)]
    pub tolerance: f64,
    /// The relative change of the value in the last policy iteration.
    pub iteration_change: f64,
    /// The share of the paths from the region that no mesh could hold. The value is unreliable
    /// where they start: the law lets them drift off, cannot keep them in bounds, or never stops
    /// paying.
    pub escaped: f64,
    /// The policy iterations on the last mesh.
    pub iterations: usize,
    /// The sweeps over the last mesh.
    pub sweeps: usize,
    /// The law, unless it follows from the gradient.
    pub(super) table: Option<ControlTable>,
    /// The last mesh's layout and size.
    pub(super) layout: Option<(Vec<Span>, f64)>,
    #[serde(default)]
    pub(super) is_reward: bool,
}

impl GridSolution {
    core_linalg::saved!(FORMAT, Error, Self::validate);

    fn validate(&self) -> Result<(), InputError> {
        let axes = self.value.axes();
        if let Some((spans, cells)) = &self.layout {
            let fitting = zip(spans, axes).filter(|(span, axis)| span.fits(axis, *cells)).count();
            check::length("the grid's layout", spans.len(), axes.len())?;
            check::length("the grid's layout", fitting, axes.len())?;
        }
        let Some(table) = &self.table else { return Ok(()) };
        check::length("the grid's states", table.states(), axes.len())?;
        table.validate()
    }

    /// Whether the value settled to within the tolerance before the nodes ran out, with no path lost.
    pub fn meets_tolerance(&self) -> bool {
        self.refinement_change <= self.tolerance && self.escaped == 0.0
    }

    /// Why the solver failed, and the remedy.
    pub(crate) fn fault(&self) -> String {
        let Self { refinement_change, iteration_change, escaped, .. } = self;
        let lost = format!(
            "no grid holds {:.0}% of the paths from the region, whose cost may have no bound",
            100.0 * escaped
        );
        if *escaped > SETTINGS.lost {
            return format!("{lost}: check the bounds, or raise the discount_rate");
        }
        format!(
            "the grid does not resolve the value, which changed by {refinement_change:.2} of itself \
             from the mesh before and by {iteration_change:.1e} in the last iteration{}: raise the \
             effort, or shrink the region",
            if *escaped > 0.0 { format!(", and {lost}") } else { String::new() }
        )
    }

    pub(super) fn layers(&self) -> Cow<'_, [Layer]> {
        let alone = || {
            vec![Layer { value: self.value.clone(), controls: Vec::new(), stops: Vec::new() }]
                .into()
        };
        self.table.as_ref().map_or_else(alone, |table| table.layers[..].into())
    }

    /// Requires a problem of the same shape as the one that was solved.
    pub(super) fn check_fit(&self, plant: &Plant) -> Result<(), InputError> {
        check::length("the problem's state", plant.problem.states(), self.value.axes().len())?;
        check::length("the problem's regimes", plant.regimes.len(), self.regimes())?;
        self.table.iter().try_for_each(|table| {
            check::length("the problem's control", plant.problem.controls(), table.controls())
        })
    }

    /// The value at each node at time zero, regime by regime, as a cost or a reward.
    pub fn node_values(&self) -> Vec<f64> {
        let layers = self.layers();
        let costs = layers[..self.regimes()].iter().flat_map(|layer| layer.value.values());
        costs.map(|cost| self.sign() * cost).collect()
    }

    fn regimes(&self) -> usize {
        self.table.as_ref().map_or(1, |table| table.regimes.len())
    }

    fn sign(&self) -> f64 {
        if self.is_reward { -1.0 } else { 1.0 }
    }

    /// Checks the rows, and calls `write` for the `width` results of each.
    fn read(
        &self,
        rows: Rows,
        width: usize,
        write: &(dyn Fn(Inputs, &mut [f64]) + Sync),
    ) -> Result<Mat<f64>, Error> {
        let (count, table) = (rows.states.nrows(), self.table.as_ref());
        let times = rows.times.unwrap_or_default();
        let size = table.map_or(0, ControlTable::parameters);
        check::length("parameters", rows.parameters.map_or(0, |given| given.ncols()), size)?;
        check::finite_slice("time", times)?;
        if let Some(end) = table.and_then(ControlTable::last_time) {
            check::length("time", times.len(), if times.len() <= 1 { 1 } else { count })?;
            let requirement = format!("from 0 to the horizon, {end}");
            times.iter().try_for_each(|&time| {
                check::range("time", time, (0.0..=end).contains(&time), &requirement)
            })?;
        }
        let mut regimes = Vec::new();
        if let (Some(given), Some(table)) = (rows.parameters.filter(|_| size > 0), table) {
            check::matrix("parameters", given, if given.nrows() == 1 { 1 } else { count }, size)?;
            for row in given.row_iter() {
                let (regime, distance) = table.regime(|j| row[j]);
                let is_regime = distance <= SAME * row.norm_l1();
                check::range("parameters", row[0], is_regime, "those of one of the regimes")?;
                regimes.push(&table.regimes[regime][..]);
            }
        }
        on_rows(rows.states, [self.value.axes().len(), width], &|s, states, out| {
            let parameters = regimes.get(s).or(regimes.first()).copied().unwrap_or_default();
            let times = times.get(s..=s).or(times.get(..1)).unwrap_or_default();
            write(Inputs { states, times, parameters }, out);
        })
    }

    /// The optimal cost or reward at each row. Rows need times if the horizon is finite, and the
    /// parameters of a regime if there are regimes.
    pub fn value_rows<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Vec<f64>, Error> {
        let costs = self.read(rows.into(), 1, &|inputs, out| match &self.table {
            Some(table) => table.values(inputs, out),
            None => out[0] = self.value.value(inputs.states),
        })?;
        Ok(costs.col(0).iter().map(|cost| self.sign() * cost).collect())
    }

    /// The gradient of the [value](Self::value_rows) at each row.
    pub fn gradient_rows<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Mat<f64>, Error> {
        let costates =
            self.read(rows.into(), self.value.axes().len(), &|inputs, out| match &self.table {
                Some(table) => table.gradients(inputs, out),
                None => self.value.gradient(inputs.states, out),
            })?;
        Ok(costates * self.sign())
    }

    /// The optimal control at each row, for the problem that was solved.
    pub fn control_rows<'a>(
        &self,
        problem: &Problem,
        rows: impl Into<Rows<'a>>,
    ) -> Result<Mat<f64>, Error> {
        let rows = rows.into();
        let Some(table) = &self.table else {
            return problem.best_control(rows.states, self.gradient_rows(rows)?.as_ref());
        };
        self.read(rows, table.controls(), &|inputs, out| {
            table.act(inputs, out, &mut Vec::new(), &mut Default::default())
        })
    }

    /// Whether it is best to stop, at each row. It never is without a cost of stopping.
    pub fn stops<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Vec<bool>, Error> {
        let shares = self.read(rows.into(), 1, &|inputs, out| {
            self.table.iter().for_each(|table| table.stopping_shares(inputs, out))
        })?;
        Ok(shares.col(0).iter().map(|&share| share > 0.5).collect())
    }

    /// The stationary distribution under the law: the share of the paths from the region that are at
    /// each node in the long run, in the order of [`Self::node_values`]. Paths that stop stay put.
    ///
    /// It comes from the transpose of the scheme's own equations.
    /// `problem` is the one that was solved. A distribution that runs off the mesh is an error.
    pub fn distribution(&self, problem: &Problem) -> Result<Vec<f64>, Error> {
        let plant = super::plant(problem)?;
        self.check_fit(&plant)?;
        let is_endless = problem.horizon() == Horizon::Endless
            && self.table.as_ref().is_none_or(|table| table.times.len() == 1);
        let Some((spans, cells)) = self.layout.as_ref().filter(|_| is_endless) else {
            return Err(Error::Unsupported(
                "a stationary distribution needs an endless horizon, and a grid from this release"
                    .into(),
            ));
        };
        distribution::stationary(&plant, spans, *cells, &self.layers())
    }
}
