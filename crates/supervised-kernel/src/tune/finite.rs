//! The ridge and the width of a fit on centres or features, which can afford all the rows.

use std::f64::consts::SQRT_2;

use core_linalg::kernel::{Basis, Data, Kernel, Moments, NormalEquations, PrimalFit, Ridge};
use core_linalg::progress;
use faer::Mat;

use super::width::Choice;
use super::{MOST, REFINE, Tuner, search};
use crate::held_out::{HeldOut, PROBES};
use crate::table::{first, kinds};
use crate::{Error, centers};

/// The centres with which widths are tried on all the sample.
const CENTERS: usize = 1000;

impl Tuner<'_> {
    /// The ridge of a finite fit to rows of total weight `weight`, and its loss. `settings` has the
    /// basis, and for Nyström centres a guess.
    pub fn finite_ridge(
        &self,
        settings: &Ridge,
        equations: &NormalEquations,
        weight: f64,
        rough: bool,
    ) -> Result<(f64, f64), Error> {
        let (ladder, guess) = match &settings.basis {
            Basis::Nystrom { kernel, .. } => (self.ridges(kernel)?, Some(settings.ridge)),
            // Features may come in any units, so their ladder reaches below the smallest.
            _ => {
                let decades = (equations.least_scale() / equations.scale()).log10().max(-280.0);
                (self.ladder(equations.scale(), (decades - 12.0).min(-24.0) as i32), None)
            }
        };
        let (probes, cap) = (first(&self.sample, PROBES), self.repeats.table.weight_cap());
        let (mut known, mut best) =
            (vec![(f64::INFINITY, vec![0.0; probes.x.nrows()])], f64::INFINITY);
        let loss = |ridge: f64| {
            progress::report("choosing the ridge", 0, None)?;
            let fit = equations.solve(ridge)?;
            let fitted = fit.expansion.predict(probes.x)?;
            let loss = |leverages: &[f64]| {
                let held = HeldOut::finite(&fitted, leverages, &fit.posterior, &probes);
                self.finite_loss(&fit, &held, &probes, weight, cap)
            };
            // Leverages are most of the cost. Those of a larger ridge are lower, and bound the loss.
            let larger = known.partition_point(|known| known.0 >= ridge);
            if best.is_finite() && !search::improves(loss(&known[larger - 1].1), best) {
                return Ok(f64::INFINITY);
            }
            known.insert(larger, (ridge, fit.posterior.leverage(probes.x)?));
            let found = loss(&known[larger].1);
            best = best.min(found);
            Ok(found)
        };
        ladder.minimize(guess, if rough { 4 } else { 1 }, loss)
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

    /// A rough ridge for the sample on these centres, sought near `guess`, and its loss.
    pub(super) fn on_centers(
        &self,
        kernel: Kernel,
        centers: Mat<f64>,
        guess: f64,
    ) -> Result<(f64, f64), Error> {
        let (rows, settings) =
            (self.rows(MOST), self.settings(Basis::Nystrom { kernel, centers }, guess));
        let mut moments = Moments::new(&settings, &rows)?;
        moments.add(&rows)?;
        let tuner = Tuner { sample: rows, ..self.clone() };
        tuner.finite_ridge(&settings, &moments.equations()?, rows.total_weight(), true)
    }

    /// The width and ridge for all the sample, if it has many more rows than a choice was made on.
    pub(super) fn adjust(&self, choice: &Choice) -> Result<Option<Choice>, Error> {
        let rows = self.rows(MOST);
        if rows.x.nrows() <= 3 * self.rows(REFINE).x.nrows() || !choice.shape.family.is_stationary()
        {
            return Ok(None);
        }
        let trial = |width: f64, ridge: f64| {
            let kernel = choice.shape.at(width)?;
            let enough = Some(centers::negligible(ridge, rows.total_weight()));
            let centers = centers::choose(&kernel, &rows, CENTERS, enough, self.seed)?;
            let (ridge, loss) = self.on_centers(kernel, centers, ridge)?;
            Ok::<_, Error>((Choice { width, ridge, ..choice.clone() }, loss))
        };
        let (mut best, mut least) = trial(choice.width, choice.ridge)?;
        for ratio in [SQRT_2.recip(), SQRT_2] {
            for _ in 0..12 {
                let (next, loss) = trial(best.width * ratio, best.ridge)?;
                if loss >= 0.999 * least {
                    break;
                }
                (best, least) = (next, loss);
            }
            if best.width != choice.width {
                break;
            }
        }
        Ok(Some(best))
    }
}
