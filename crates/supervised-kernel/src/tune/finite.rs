//! The ridge of a fit on centres or features, and whether its centres are enough.

use core_linalg::kernel::{Basis, Data, Kernel, Moments, NormalEquations, PrimalFit, Ridge};
use core_linalg::progress;
use faer::Mat;

use super::candidates::{Candidates, improves};
use super::cells::Cells;
use super::{MOST, PER_DECADE, Tuner};
use crate::Error;
use crate::held_out::{HeldOut, PROBES};
use crate::table::{first, kinds};

/// Centres are too few if they raise the loss by this factor, and by this share of the variance.
const WORSE: f64 = 1.2;
const NOTICEABLE: f64 = 1e-4;

/// Where a fit leaves less than this share of a row's error, rounding spoils the row's leave-one-out
/// residual. That has then reached its limit, and is kept from a larger ridge.
const UNRESOLVED: f64 = 1e-8;

impl Tuner<'_> {
    /// The ridge of a finite fit to rows of total weight `weight`. `settings` has the basis, and
    /// for Nyström centres a guess.
    pub fn finite_ridge(
        &self,
        settings: &Ridge,
        equations: &NormalEquations,
        weight: f64,
    ) -> Result<f64, Error> {
        let (candidates, guess) = match &settings.basis {
            Basis::Nystrom { kernel, .. } => (self.ridges(kernel)?, Some(settings.ridge)),
            // Features may come in any units, so their ridges reach below the smallest.
            _ => {
                let decades = (equations.least_scale() / equations.scale()).log10().max(-280.0);
                (self.ridges_from(equations.scale(), (decades - 12.0).min(-24.0) as i32), None)
            }
        };
        match candidates.only() {
            Some(ridge) => Ok(ridge),
            None => Ok(self.best_finite(&candidates, guess, 1, equations, weight)?.0),
        }
    }

    /// Whether a fit on these centres is clearly worse than exact fits to neighbouring rows.
    pub fn needs_more_centers(
        &self,
        kernel: &Kernel,
        centers: &Mat<f64>,
        ridge: f64,
    ) -> Result<bool, Error> {
        let (rows, ridges) = (self.rows(MOST), self.ridges(kernel)?);
        let basis = Basis::Nystrom { kernel: kernel.clone(), centers: centers.clone() };
        let mut moments = Moments::new(&self.settings(basis, ridge), &rows)?;
        moments.add(&rows)?;
        let (tuner, weight) = (Tuner { sample: rows, ..self.clone() }, rows.total_weight());
        let (own_ridge, loss) =
            tuner.best_finite(&ridges, Some(ridge), PER_DECADE, &moments.equations()?, weight)?;
        let cells = Cells::new(self, kernel)?;
        let exact = cells.score(kernel, ridge)?.loss.min(cells.score(kernel, own_ridge)?.loss);
        Ok(loss > WORSE * exact + NOTICEABLE * self.sizes.len() as f64)
    }

    /// The ridge of least loss, and that loss: see [`Candidates::minimize`].
    fn best_finite(
        &self,
        candidates: &Candidates,
        guess: Option<f64>,
        finest: usize,
        equations: &NormalEquations,
        weight: f64,
    ) -> Result<(f64, f64), Error> {
        let (probes, cap) = (first(&self.sample, PROBES), self.repeats.table.weight_cap());
        let none = (f64::INFINITY, vec![0.0; probes.x.nrows()], None::<Mat<f64>>);
        let (mut known, mut best) = (vec![none], f64::INFINITY);
        let loss = |ridge: f64| {
            progress::report("choosing the ridge", 0, None)?;
            let fit = equations.solve(ridge)?;
            let fitted = fit.expansion.predict(probes.x)?;
            let held_out =
                |leverages: &[f64]| HeldOut::finite(&fitted, leverages, &fit.posterior, &probes);
            let loss = |held: &HeldOut| self.finite_loss(&fit, held, &probes, weight, cap);
            // Leverages are most of the cost. Those of a larger ridge are lower, and bound the loss.
            let larger = known.partition_point(|known| known.0 >= ridge);
            let (_, lower, settled) = &known[larger - 1];
            if best.is_finite() && !improves(loss(&held_out(lower)), best) {
                return Ok(f64::INFINITY);
            }
            let leverages = fit.posterior.leverage(probes.x)?;
            let mut held = held_out(&leverages);
            for (i, precision) in held.precisions.iter().enumerate() {
                if let Some(settled) = settled.as_ref().filter(|_| precision * ridge < UNRESOLVED) {
                    held.residuals.row_mut(i).copy_from(settled.row(i));
                }
            }
            let found = loss(&held);
            known.insert(larger, (ridge, leverages, Some(held.residuals)));
            best = best.min(found);
            Ok(found)
        };
        candidates.minimize(guess, finest, loss)
    }

    /// The mean squared leave-one-out error of a finite fit to rows of total weight `weight`,
    /// relative to the outputs' sizes. Rows heavier than `cap` are not left out, as the
    /// share of their error that a fit leaves is lost in rounding.
    fn finite_loss(
        &self,
        fit: &PrimalFit,
        held: &HeldOut,
        probes: &Data,
        weight: f64,
        cap: f64,
    ) -> f64 {
        let ridge = fit.posterior.ridge();
        let probed: f64 = (0..probes.x.nrows()).map(|i| probes.weight(i).min(cap)).sum();
        let output = |(o, size): (usize, &f64)| {
            let (mut left_out, mut fitted) = (0.0, 0.0);
            for (i, (&e, p)) in held.residuals.col(o).iter().zip(&held.precisions).enumerate() {
                if probes.weight(i) > cap {
                    continue;
                }
                left_out += self.repeats.square(i, o, e, p * ridge, *size);
                fitted += (e / size * p * ridge).powi(2);
            }
            // The residuals of all the rows are known, so the probes need only estimate how much
            // leaving out adds to them. That has far less noise.
            let known = fit.residual_squares[o].filter(|_| kinds(probes) == 1);
            let unknown = known.map_or(left_out, |_| left_out - fitted);
            unknown / probed + known.unwrap_or(0.0) / size / size / weight
        };
        self.sizes.iter().enumerate().map(output).sum()
    }
}
