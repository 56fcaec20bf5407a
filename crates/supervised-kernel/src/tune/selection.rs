//! The choice of a family and of the ridge, on all the rows.
//!
//! Each family is tuned on two views of the sample: random rows, which show its whole range, and
//! patches of neighbours, which show its detail.

use core_linalg::kernel::{Family, Kernel};

use super::cells::Cells;
use super::width::Choice;
use super::{PER_DECADE, REFINE, RIDGE, Score, Tuner, gains};
use crate::{Error, Penalty};

/// The families that compete when none is given, the smoothest first. The last has no gradient.
static FAMILIES: [Family; 3] = [Family::Gaussian, Family::Matern32, Family::Laplacian];

/// The best other candidate is tuned in full only if its loss is within this factor of the first
/// choice's. Full tuning seldom gains more.
const PROMISING: f64 = 2.0;

impl Score {
    /// Whether the loss is lower, and the errors too by more than chance.
    fn clearly_beats(&self, other: &Self) -> bool {
        self.loss < other.loss && gains(&other.squares, &self.squares)
    }
}

impl Tuner<'_> {
    /// The families that `Family::Auto` stands for on these rows.
    pub(super) fn families(&self) -> &'static [Family] {
        &FAMILIES[..if self.sample.gradients.is_some() { 2 } else { 3 }]
    }

    /// The best kernel of a family, and the ridge that goes with it. If `free`, each input may have
    /// its own scale, and `Family::Auto` is any of [`FAMILIES`].
    pub fn kernel(&self, family: &Family, free: bool) -> Result<(Kernel, f64), Error> {
        let families = match family {
            Family::Auto if free && !self.is_too_small() => self.families(),
            _ => std::slice::from_ref(family),
        };
        let mut best = self.tuned(&families[0], free)?;
        let cells = Cells::new(self, &best.kernel()?)?;
        let score = |choice: &Choice| cells.score(&choice.kernel()?, choice.ridge);
        let patches = cells.patches();
        let repeats = patches.as_ref().map(|patches| self.repeats.within(patches));
        let on_patches = repeats.as_ref().map(|repeats| self.on(repeats));

        let mut starts = vec![(self, best.clone())];
        if let Some(view) = &on_patches {
            starts.push((view, view.restart(&best, &self.rows(REFINE))?));
        }
        let mut others = starts[1..].to_vec();
        for (view, start) in &starts {
            for family in &families[1..] {
                others.push((view, view.in_family(start, family)?));
            }
        }
        let losses = others.iter().map(|other| Ok(score(&other.1)?.loss));
        let losses = losses.collect::<Result<Vec<f64>, Error>>()?;
        if let Some(((view, start), loss)) =
            others.into_iter().zip(losses).min_by(|a, b| a.1.total_cmp(&b.1))
        {
            // The first choice is the smoothest, so it stays unless it is clearly beaten.
            let first = score(&best)?;
            if loss < PROMISING * first.loss {
                let polished = view.polish(start, free)?;
                if score(&polished)?.clearly_beats(&first) {
                    best = polished;
                }
            }
        }
        Ok((best.kernel()?, best.ridge))
    }

    /// The ridge of an exact fit, sought near `guess` if there is one.
    pub fn exact_ridge(&self, kernel: &Kernel, guess: Option<f64>) -> Result<f64, Error> {
        self.ridge(kernel, guess, RIDGE, 1)
    }

    /// A ridge of the right order of magnitude.
    pub fn rough_ridge(&self, kernel: &Kernel) -> Result<f64, Error> {
        self.ridge(kernel, None, REFINE, PER_DECADE)
    }

    /// The best ridge on so many random observations, unless patches give a better one.
    fn ridge(
        &self,
        kernel: &Kernel,
        guess: Option<f64>,
        observations: usize,
        finest: usize,
    ) -> Result<f64, Error> {
        let candidates = self.ridges(kernel)?;
        if let Some(ridge) = candidates.only() {
            return Ok(ridge);
        }
        let best_on = |view: &Tuner| {
            let loss = |ridge| {
                let Score { loss, squares } =
                    view.score(kernel, ridge, &view.rows(observations))?;
                // The user's own candidates are few, so the leave-one-out error alone is reliable.
                Ok(if let Penalty::Among(_) = self.penalty { squares.iter().sum() } else { loss })
            };
            Ok::<_, Error>(candidates.minimize(guess, finest, loss)?.0)
        };
        let wide = best_on(self)?;
        if self.rows(observations).x.nrows() == self.sample.x.nrows() {
            return Ok(wide);
        }
        let cells = Cells::new(self, kernel)?;
        let Some(patches) = cells.patches() else { return Ok(wide) };
        let near = best_on(&self.on(&self.repeats.within(&patches)))?;
        let is_better =
            near != wide && cells.score(kernel, near)?.clearly_beats(&cells.score(kernel, wide)?);
        Ok(if is_better { near } else { wide })
    }
}
