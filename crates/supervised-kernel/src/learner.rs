//! The steps of a fit: sample the rows, settle the basis on the sample, and solve on them all.

use core_linalg::check::{self, InputError};
use core_linalg::kernel::{Basis, Data, Family, Fourier, Kernel, Moments, Observed, Polynomial};
use core_linalg::kernel::{Columns, Ridge, Term, Traced};
use core_linalg::progress;
use faer::Mat;
use serde::{Deserialize, Serialize};

use crate::repeats::Repeats;
use crate::sample::{Sample, for_tuning};
use crate::table::{Table, kinds};
use crate::tune::{self, Chosen, Patches, Tuner};
use crate::{Centers, Error, FeatureMap, LengthScale, Model, Penalty, centers};

/// The most observations that are fitted exactly unless the user asks.
const EXACT: usize = 10_000;

/// The most centres unless the user asks, or they are shown to be too few.
const MOST_CENTERS: usize = 2000;

/// If they are too few, up to this many observations are fitted exactly, which costs about what more
/// centres would. Beyond, the centres are doubled up to the second number.
const LARGEST_EXACT: usize = 40_000;
const LAST_CENTERS: usize = 8000;

/// A row this much heavier than the cap pins a finite fit to half the digits of `f64`. More weight
/// would only drown the other rows in the sums' rounding.
const HEAVIEST: f64 = 1e7;

/// The distinct rows that are kept for tuning.
const SAMPLE: usize = 20_000;

/// Takes one chunk of rows.
pub type Sink<'a> = dyn FnMut(&Data) -> Result<(), Error> + 'a;

/// Where the function is sought.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Space {
    Kernel { family: Family, length_scale: LengthScale, centers: Centers },
    Features(FeatureMap),
}

/// The settings of either fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learner {
    pub space: Space,
    pub ridge: Penalty,
    pub intercept: bool,
    pub gradient_weight: Option<f64>,
    pub seed: u64,
}

impl Learner {
    pub fn fit(&self, data: &Data) -> Result<Model, Error> {
        self.check()?;
        check::not_empty("x", data.x.nrows())?;
        if let Space::Kernel { length_scale: LengthScale::Fixed(_), family, .. } = &self.space
            && let Penalty::Fixed(_) = self.ridge
            && !tune::lacks_periods(family)
            && self.is_exact(data)
        {
            // Nothing is to be chosen, so nothing is sampled.
            data.check()?;
            let mut rows = Table::of(data);
            rows.normalize();
            let ridge = self.ridge.in_unit(rows.unit()).least();
            let kernel = self.kernel(family, &rows)?.0;
            return Model::exact(
                self.settings(kernel.into(), ridge, data)?,
                rows,
                Chosen::default(),
            );
        }
        self.fit_chunks(|sink| sink(data))
    }

    pub fn fit_chunks<E: From<Error>>(
        &self,
        mut read: impl FnMut(&mut Sink) -> Result<(), E>,
    ) -> Result<Model, E> {
        self.check().map_err(Error::from)?;
        let mut sample = None;
        read(&mut |chunk| {
            let report = |done| Ok(progress::report("sampling rows", done, Some(chunk.x.nrows()))?);
            sample.get_or_insert_with(|| self.sample(chunk)).add_watched(chunk, report)
        })?;
        let mut sample = sample.ok_or_else(no_rows)?.settled();
        if sample.is_complete() {
            return Ok(self.fit_sample(sample)?);
        }
        sample.normalize();
        let settings = self.plan(&sample, sample.weight, sample.rows)?;
        let mut again = |sink: &mut Sink| {
            let mut second = 0;
            read(&mut |chunk| {
                second += chunk.x.nrows();
                sink(chunk)
            })?;
            let changed = Error::ChunksChanged { first: sample.rows, second };
            if second == sample.rows { Ok(()) } else { Err(E::from(changed)) }
        };
        if let Basis::Kernel(kernel) = settings.basis {
            let mut all = Sample::new(&sample.table().data(), LARGEST_EXACT, self.seed);
            again(&mut |chunk| Ok(all.add(chunk)?))?;
            all = all.settled();
            all.normalize();
            return Ok(self.exact(kernel, Some(settings.ridge), all)?);
        }
        let mut moments = self.moments(&settings, &sample, sample.weight)?;
        let mut patches = self.patches(&settings, &sample);
        again(&mut |chunk| {
            sample.table().sum(chunk, &mut moments)?;
            patches.iter_mut().for_each(|patches| patches.add(chunk));
            Ok(())
        })?;
        Ok(self.finish(&settings, &moments, &sample, patches.as_ref())?)
    }

    /// An empty sample, large enough for these settings.
    pub fn sample(&self, like: &Data) -> Sample {
        Sample::new(like, self.capacity(), self.seed)
    }

    /// The distinct rows that these settings need in a sample.
    pub fn capacity(&self) -> usize {
        match &self.space {
            Space::Kernel { centers: Centers::All, .. } => usize::MAX,
            Space::Kernel { centers: Centers::Count(count), .. } => {
                SAMPLE.max(count.saturating_mul(centers::POOL))
            }
            _ => SAMPLE,
        }
    }

    /// The fit to a settled sample that holds every row.
    pub fn fit_sample(&self, mut sample: Sample) -> Result<Model, Error> {
        sample.reshuffle();
        sample.normalize();
        let data = sample.table().data();
        check::at_least("the number of rows", sample.rows, 1)?;
        check::positive("the sum of the weights", sample.weight)?;
        if let Space::Kernel { family, .. } = &self.space
            && self.is_exact(&data)
        {
            let (kernel, guess) = self.kernel(family, sample.table())?;
            return self.exact(kernel, guess, sample);
        }
        if let Penalty::Auto = self.ridge {
            sample.cap_weights(HEAVIEST);
        }
        let settings = self.plan(&sample, sample.weight, sample.table().len())?;
        if let Basis::Kernel(kernel) = settings.basis {
            return self.exact(kernel, Some(settings.ridge), sample);
        }
        let mut moments = self.moments(&settings, &sample, sample.weight)?;
        moments.add(&sample.table().data())?;
        let mut patches = self.patches(&settings, &sample);
        patches.iter_mut().for_each(|patches| patches.add(&sample.table().data()));
        self.finish(&settings, &moments, &sample, patches.as_ref())
    }

    /// The exact fit to a sample that holds every row, with a ridge near `guess`.
    fn exact(&self, kernel: Kernel, guess: Option<f64>, sample: Sample) -> Result<Model, Error> {
        let ridge = self.tune(sample.table(), |tuner| tuner.exact_ridge(&kernel, guess))?;
        let settings = self.settings(kernel.into(), ridge, &sample.table().data())?;
        Model::exact(settings, sample.into_table(), self.chosen())
    }

    /// A basis and a first guess at the ridge, for so many `rows` of total weight `weight`, of which
    /// `sample` is a settled sample. The basis is finite, unless only the exact fit would do.
    pub fn plan(&self, sample: &Sample, weight: f64, rows: usize) -> Result<Ridge, Error> {
        let table = sample.table();
        let (basis, guess) = match &self.space {
            Space::Features(features) => (self.features(features, table)?, 0.0),
            Space::Kernel { family, centers, .. } => {
                let (kernel, guess) = self.kernel(family, table)?;
                let guess = match (guess, self.ridge.in_unit(table.unit())) {
                    (Some(guess), _) | (_, Penalty::Fixed(guess)) => guess,
                    _ => self.tune(table, |tuner| tuner.rough_ridge(&kernel))?,
                };
                let choose =
                    |most, enough| centers::choose(&kernel, &table.data(), most, enough, self.seed);
                let centers = match centers {
                    Centers::Given(given) => {
                        check::not_empty("centers", given.nrows())?;
                        let inputs = table.data().x.ncols();
                        check::matrix("centers", given.as_ref(), given.nrows(), inputs)?;
                        Some(given.clone())
                    }
                    Centers::Count(count) => Some(choose(*count, None)?),
                    _ => self.enough_centers(&kernel, table, guess, weight, rows)?,
                };
                match centers {
                    Some(centers) => (Basis::Nystrom { kernel, centers }, guess),
                    None => (kernel.into(), guess),
                }
            }
        };
        Ok(self.settings(basis, guess, &table.data())?)
    }

    /// Enough centres that more would not change the fit, or `None` if it has to be exact.
    fn enough_centers(
        &self,
        kernel: &Kernel,
        table: &Table,
        ridge: f64,
        weight: f64,
        rows: usize,
    ) -> Result<Option<Mat<f64>>, Error> {
        let (mut most, enough) = (MOST_CENTERS, Some(centers::negligible(ridge, weight)));
        loop {
            let chosen = centers::choose(kernel, &table.data(), most, enough, self.seed)?;
            let may_grow = chosen.nrows() == most && most < LAST_CENTERS;
            if !(may_grow
                && self.tune(table, |tuner| tuner.needs_more_centers(kernel, &chosen, ridge))?)
            {
                return Ok(Some(chosen));
            } else if rows <= LARGEST_EXACT / kinds(&table.data()) {
                return Ok(None);
            }
            most *= 2;
        }
    }

    /// The empty sums of a finite fit.
    pub fn moments(
        &self,
        settings: &Ridge,
        sample: &Sample,
        weight: f64,
    ) -> Result<Moments, Error> {
        let least = self.ridge.in_unit(sample.table().unit()).least();
        Ok(Moments::new(settings, &sample.table().data())?.expecting(sample.rows, weight, least))
    }

    /// The patches on which a fit on centres will be tested for lost detail. There are none if the
    /// user has chosen how smooth it is.
    pub fn patches(&self, settings: &Ridge, sample: &Sample) -> Option<Patches> {
        let (
            Space::Kernel { centers: Centers::Auto, length_scale, .. },
            Basis::Nystrom { kernel, centers },
        ) = (&self.space, &settings.basis)
        else {
            return None;
        };
        let is_free = !matches!(length_scale, LengthScale::Fixed(_))
            && matches!(self.ridge, Penalty::Auto)
            && tune::is_local(kernel.family());
        (is_free || centers.nrows() == LAST_CENTERS).then(|| Patches::new(sample.table(), kernel))
    }

    /// The model of the rows in `moments`, with the ridge chosen on them all.
    pub fn finish(
        &self,
        settings: &Ridge,
        moments: &Moments,
        sample: &Sample,
        patches: Option<&Patches>,
    ) -> Result<Model, Error> {
        let (repeats, observed) = (Repeats::new(sample.table()), settings.observed.clone());
        let tuner = Tuner::new(&repeats, &self.ridge, self.intercept, observed, self.seed)?;
        let equations = moments.equations()?;
        let chosen = tuner.finite_ridge(settings, &equations, sample.capped_weight())?;
        let fit = equations.solve(chosen)?;
        patches.map_or(Ok(()), |patches| patches.check_detail(&fit.expansion, &tuner.sample))?;
        Ok(Model::finite(fit, chosen, sample.table()))
    }

    pub fn check(&self) -> Result<(), InputError> {
        match &self.ridge {
            Penalty::Auto => {}
            Penalty::Fixed(ridge) => check::non_negative("ridge", *ridge)?,
            Penalty::Among(ridges) => {
                check::not_empty("ridge", ridges.len())?;
                ridges.iter().try_for_each(|&ridge| check::non_negative("ridge", ridge))?;
            }
        }
        if let Space::Kernel { centers: Centers::Count(count), .. } = self.space {
            check::at_least("centers", count, 1)?;
        }
        self.gradient_weight.map_or(Ok(()), |weight| check::non_negative("gradient_weight", weight))
    }

    /// Requires a kernel that suits this many inputs, before a stream has gathered rows for it.
    pub fn check_kernel(&self, inputs: usize) -> Result<(), InputError> {
        let Space::Kernel { family, length_scale, .. } = &self.space else { return Ok(()) };
        let scales =
            if let LengthScale::Fixed(scales) = length_scale { &scales[..] } else { &[1.0] };
        let unknown = |term: &Term| term.factors.iter().any(|f| tune::lacks_periods(f.family()));
        if family.clone().terms().iter().any(unknown) {
            return Kernel::new(Family::Gaussian, scales)?.check(inputs);
        }
        Kernel::new(family.clone(), scales)?.check(inputs)
    }

    /// Which settings are chosen from the data.
    fn chosen(&self) -> Chosen {
        let Space::Kernel { family, length_scale, .. } = &self.space else {
            return Chosen::default();
        };
        Chosen {
            family: matches!((family, length_scale), (Family::Auto, LengthScale::Auto)),
            width: !matches!(length_scale, LengthScale::Fixed(_)),
            ridge: matches!(self.ridge, Penalty::Auto),
        }
    }

    fn is_exact(&self, data: &Data) -> bool {
        let Space::Kernel { centers, .. } = &self.space else { return false };
        match centers {
            Centers::Auto => data.x.nrows() * kinds(data) <= EXACT,
            Centers::All => true,
            Centers::Count(count) => *count >= data.x.nrows() && kinds(data) == 1,
            Centers::Given(_) => false,
        }
    }

    fn tune<T>(
        &self,
        table: &Table,
        job: impl FnOnce(&Tuner) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (rows, observed) = (for_tuning(table, self.seed)?, self.observed(&table.data())?);
        job(&Tuner::new(&Repeats::new(&rows), &self.ridge, self.intercept, observed, self.seed)?)
    }

    fn settings(&self, basis: Basis, ridge: f64, data: &Data) -> Result<Ridge, InputError> {
        Ok(Ridge { basis, ridge, intercept: self.intercept, observed: self.observed(data)? })
    }

    fn observed(&self, data: &Data) -> Result<Observed, InputError> {
        Ok(match (data.gradients, self.gradient_weight) {
            (None, _) => Observed::Values,
            (_, Some(gradient_weight)) => Observed::Both { gradient_weight },
            (Some(_), None) => {
                let lengths = tune::gradient_lengths(data)?;
                Observed::PerInput { gradient_weights: lengths.iter().map(|l| l * l).collect() }
            }
        })
    }

    /// The kernel with its length scales, and the ridge that went with them if they were tuned.
    fn kernel(&self, family: &Family, table: &Table) -> Result<(Kernel, Option<f64>), Error> {
        let data = table.data();
        let length_scale = match &self.space {
            Space::Kernel { length_scale, .. }
            | Space::Features(FeatureMap::Fourier { length_scale, .. }) => length_scale,
            Space::Features(_) => unreachable!("these features have no kernel"),
        };
        let LengthScale::Fixed(scales) = length_scale else {
            let per_input = matches!(length_scale, LengthScale::Auto);
            let (kernel, ridge) = self.tune(table, |tuner| tuner.kernel(family, per_input))?;
            return Ok((kernel, Some(ridge)));
        };
        let learned =
            || self.tune(table, |tuner| Ok(tuner.kernel(family, false)?.0.family().clone()));
        let known = if tune::lacks_periods(family) { learned()? } else { family.clone() };
        let mut kernel = Kernel::new(known, scales)?;
        kernel.check(data.x.ncols())?;
        if self.intercept && matches!(family, Family::Linear) {
            // The intercept takes up the change, and an offset then costs no digits.
            kernel = kernel.centered_at(&Columns::of(data.x, data.weights)?.means)?;
        }
        Ok((kernel, None))
    }

    fn features(&self, features: &FeatureMap, table: &Table) -> Result<Basis, Error> {
        // A row that pins the fit must not set the inputs' scales.
        let mut capped = table.clone();
        capped.cap_weights(1.0);
        let data = &capped.data();
        let inputs = data.x.ncols();
        Ok(match features {
            FeatureMap::Polynomial { degree } => {
                check::at_least("degree", *degree as usize, 1)?;
                let monomials = Polynomial::new(inputs, u32::from(self.intercept)..=*degree)?;
                let Columns { means, mut spreads, .. } = tune::columns(data)?;
                core_linalg::kernel::widen_indicators(data.x, data.weights, &mut spreads);
                monomials.scaled(&means, &spreads)?.into()
            }
            FeatureMap::Fourier { kernel, count, .. } => {
                let means = tune::columns(data)?.means;
                let kernel = self.kernel(kernel, table)?.0.centered_at(&means)?;
                Fourier::new(&kernel, inputs, *count, self.seed)?.into()
            }
            FeatureMap::Traced(function) => Basis::Traced(Traced::new(function.clone())?),
            FeatureMap::Custom(features) => Basis::Custom(features.clone()),
        })
    }
}

pub fn no_rows() -> Error {
    check::Fault::Empty.of("x").into()
}
