//! Settings that were found on parts of the rows compete on them all.
//!
//! Each family is tuned on two views of the sample: random rows, which show its whole range, and
//! patches of neighbours, which show its detail.

use core_linalg::kernel::{Family, Kernel};
use faer::Mat;

use super::neighbors::{Neighbors, Verdict};
use super::width::Choice;
use super::{REFINE, RIDGE, Tuner, gains};
use crate::{Error, Penalty};

/// The families that compete when none is given, the smoothest first. The last has no gradient.
static FAMILIES: [Family; 3] = [Family::Gaussian, Family::Matern32, Family::Laplacian];

/// The challengers that are tuned in full, if their loss is within this factor of the best.
const FINALISTS: usize = 2;
const HOPE: f64 = 2.0;

/// Centres are too few if they raise the loss by this factor, and by this share of the variance.
const LACK: f64 = 1.2;
const NOTICEABLE: f64 = 1e-4;

impl Tuner<'_> {
    /// The families that `Family::Auto` stands for on these rows.
    pub(super) fn families(&self) -> &'static [Family] {
        &FAMILIES[..if self.sample.gradients.is_some() { 2 } else { 3 }]
    }

    /// Whether a loss is below another by more than chance: by two units of log-likelihood, and
    /// however many the rows, by 2%.
    pub(super) fn beats(&self, loss: f64, best: f64) -> bool {
        loss * (4.0 / self.readings(&self.sample).min(200.0)).exp() < best
    }

    /// The same of two verdicts, where the gain must also pass its standard error, so that no single
    /// row can decide.
    fn clearly_beats(&self, verdict: &Verdict, best: &Verdict) -> bool {
        self.beats(verdict.loss, best.loss) && gains(&best.squares, &verdict.squares)
    }

    /// The best kernel of a family, and the ridge that goes with it. If `free`, each input may have
    /// its own scale, and `Family::Auto` is any of [`FAMILIES`].
    pub fn kernel(&self, family: &Family, free: bool) -> Result<(Kernel, f64), Error> {
        let families = match family {
            Family::Auto if free && !self.is_blind() => self.families(),
            _ => std::slice::from_ref(family),
        };
        let wide = self.rows(REFINE);
        let mut best = self.tuned(&families[0], free)?;
        let neighbors = Neighbors::new(self, &best.kernel()?)?;
        let patches = neighbors.patches();
        let repeats = patches.as_ref().map(|patches| self.repeats.within(patches));
        let views: Vec<Tuner> =
            [self.clone()].into_iter().chain(repeats.iter().map(|own| self.on(own))).collect();
        let judge = |choice: &Choice| neighbors.judge(&choice.kernel()?, choice.ridge);

        let mut challengers = Vec::new();
        let pairs = views.iter().flat_map(|view| families.iter().map(move |family| (view, family)));
        for (view, family) in pairs.skip(1) {
            let start = view.start(family, &wide, Some(&best))?.0;
            challengers.push((judge(&start)?, view, start));
        }
        challengers.sort_by(|a, b| a.0.loss.total_cmp(&b.0.loss));
        // The first choice is the simplest, so only it has to be beaten clearly.
        let first = judge(&best)?;
        let (mut least, mut on_patches) = (first.loss, false);
        for (rough, view, start) in challengers.into_iter().take(FINALISTS) {
            if rough.loss < HOPE * least {
                let polished = view.polish(start.clone(), free)?;
                for (verdict, choice) in [(rough, start), (judge(&polished)?, polished)] {
                    if verdict.loss < least && self.clearly_beats(&verdict, &first) {
                        (best, least) = (choice, verdict.loss);
                        on_patches = !std::ptr::eq(view, &views[0]);
                    }
                }
            }
        }
        if !on_patches
            && let Some(adjusted) = self.adjust(&best)?
            && !self.beats(least, judge(&adjusted)?.loss)
        {
            best = adjusted;
        }
        Ok((best.kernel()?, best.ridge))
    }

    /// The ridge of an exact fit, sought near `guess` if there is one.
    pub fn exact_ridge(&self, kernel: &Kernel, guess: Option<f64>) -> Result<f64, Error> {
        self.ridge(kernel, guess, RIDGE, 1)
    }

    /// A ridge of the right order of magnitude.
    pub fn rough_ridge(&self, kernel: &Kernel) -> Result<f64, Error> {
        self.ridge(kernel, None, REFINE, 4)
    }

    /// The best ridge on so many random observations, unless patches give a better one.
    fn ridge(
        &self,
        kernel: &Kernel,
        guess: Option<f64>,
        observations: usize,
        finest: usize,
    ) -> Result<f64, Error> {
        let ladder = self.ridges(kernel)?;
        let best_on = |view: &Tuner| {
            let rows = view.rows(observations);
            // The user's own candidates are few, and are judged by leaving one out alone.
            let score = |ridge| match self.penalty {
                Penalty::Among(_) => Ok(view.squares(kernel, ridge, &rows)?.iter().sum()),
                _ => view.score(kernel, ridge, &rows),
            };
            Ok::<_, Error>(ladder.minimize(guess, finest, score)?.0)
        };
        let wide = best_on(self)?;
        if self.rows(observations).x.nrows() == self.sample.x.nrows() || ladder.rungs().len() == 1 {
            return Ok(wide);
        }
        let neighbors = Neighbors::new(self, kernel)?;
        let Some(patches) = neighbors.patches() else { return Ok(wide) };
        let near = best_on(&self.on(&self.repeats.within(&patches)))?;
        let better = near != wide
            && self.clearly_beats(&neighbors.judge(kernel, near)?, &neighbors.judge(kernel, wide)?);
        Ok(if better { near } else { wide })
    }

    /// Whether a fit on these centres falls short of what exact fits to neighbours achieve.
    pub fn lacks(&self, kernel: &Kernel, centers: &Mat<f64>, ridge: f64) -> Result<bool, Error> {
        let (ridge_on_centers, loss) = self.on_centers(kernel.clone(), centers.clone(), ridge)?;
        let neighbors = Neighbors::new(self, kernel)?;
        let exact = neighbors
            .judge(kernel, ridge)?
            .loss
            .min(neighbors.judge(kernel, ridge_on_centers)?.loss);
        Ok(loss > LACK * exact + NOTICEABLE * self.sizes.len() as f64)
    }
}
