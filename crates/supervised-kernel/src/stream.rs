//! A fit to rows that are read once.

use core_linalg::check::InputError;
use core_linalg::kernel::{Basis, Data, Moments, Ridge, Whitening};
use core_linalg::save::Format;
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::learner::{Learner, Space, no_rows};
use crate::process::unexplained;
use crate::sample::Sample;
use crate::table::Table;
use crate::tune::Patches;
use crate::{Centers, Error, Model};

const FORMAT: Format = Format { kind: "regression-stream", version: 1 };

/// A stream's centres are chosen for this many times the rows that it has seen by then.
const GROWTH: f64 = 100.0;

/// The share of the rows that may lie away from the centres.
const STRAYS: f64 = 0.05;

/// A fit that takes rows as they come, in bounded memory, and gives a model whenever asked.
///
/// It keeps the first 20,000 distinct rows, and until then its model is that of `fit`. At that
/// point it fixes the length scales and the centres, and keeps only sums. The ridge is chosen
/// anew for each model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    learner: Learner,
    sample: Option<Sample>,
    sums: Option<(Ridge, Moments)>,
    coverage: Option<Coverage>,
    #[serde(default)]
    patches: Option<Patches>,
}

/// Watches for rows that the centres cannot represent.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Coverage {
    whitening: Whitening,
    /// A row strays if the centres leave more of its variance than this.
    limit: f64,
    strays: f64,
}

impl Coverage {
    fn new(settings: &Ridge, x: MatRef<f64>) -> Result<Option<Self>, Error> {
        let Basis::Nystrom { kernel, centers } = &settings.basis else { return Ok(None) };
        let whitening = Whitening::new(kernel, centers.as_ref())?;
        // Centres are drawn from the sample's first rows, so its last rows are typical of new ones.
        let mut left = unexplained(&whitening, x.get(x.nrows().saturating_sub(500).., ..))?;
        left.sort_by(f64::total_cmp);
        let usual = left[left.len() * 19 / 20];
        // A stray is far worse than usual, and worse than the ridge or rounding would hide. Where
        // the centres explain little anyway, a fixed margin serves, as no row exceeds one.
        let limit = (10.0 * usual).max(0.1 * settings.ridge).max(1e-9).min(usual + 0.3);
        Ok(Some(Self { whitening, limit, strays: 0.0 }))
    }

    /// An estimate of the strays, with those among `x`.
    fn strays_with(&self, x: MatRef<f64>) -> Result<f64, Error> {
        let (rows, count) = (x.nrows(), x.nrows().min(64));
        let probes = Mat::from_fn(count, x.ncols(), |i, a| x[(i * rows / count, a)]);
        let left = unexplained(&self.whitening, probes.as_ref())?;
        let found = left.iter().filter(|&&left| left > self.limit).count();
        Ok(self.strays + (found * rows) as f64 / count.max(1) as f64)
    }
}

impl Stream {
    pub(crate) fn new(learner: Learner) -> Self {
        Self { learner, sample: None, sums: None, coverage: None, patches: None }
    }

    /// A stream that has seen these rows.
    pub(crate) fn holding(learner: Learner, rows: &Table) -> Result<Self, Error> {
        let (capacity, seed, mut stream) = (learner.capacity(), learner.seed, Self::new(learner));
        stream.learner.check()?;
        let mut rows = rows.clone();
        rows.set_unit(1.0);
        if rows.len() <= capacity {
            stream.sample = Some(Sample::of(&rows, capacity, seed));
        } else {
            stream.push(&rows.data())?;
        }
        Ok(stream)
    }

    /// Adds rows. After an error the stream is as it was.
    pub fn push(&mut self, chunk: &Data) -> Result<(), Error> {
        self.learner.check()?;
        chunk.check()?;
        self.learner.check_kernel(chunk.x.ncols())?;
        let sample = self.sample.get_or_insert_with(|| self.learner.sample(chunk));
        sample.table().check_like(chunk)?;
        if let Some((_, moments)) = &mut self.sums {
            let strays = self.coverage.as_ref().map(|c| c.strays_with(chunk.x)).transpose()?;
            let rows = sample.rows as f64 + chunk.x.nrows() as f64;
            if strays.is_some_and(|count| count > STRAYS * rows) {
                return Err(Error::Uncovered);
            }
            sample.table().sum(chunk, moments)?;
            self.patches.iter_mut().for_each(|patches| patches.add(chunk));
            self.coverage.iter_mut().zip(strays).for_each(|(seen, count)| seen.strays = count);
            return Ok(sample.add(chunk)?);
        }
        if sample.has_room(chunk.x.nrows()) {
            return Ok(sample.add(chunk)?);
        }
        let mut grown = sample.clone();
        grown.add(chunk)?;
        grown = grown.settled();
        if !grown.is_complete() {
            grown.normalize();
            let weight = GROWTH * grown.weight;
            let settings = self.learner.plan(&grown, weight, usize::MAX)?;
            let mut moments = self.learner.moments(&settings, &grown, weight)?;
            let mut patches = self.learner.patches(&settings, &grown);
            for rows in [&sample.table().data(), chunk] {
                grown.table().sum(rows, &mut moments)?;
                patches.iter_mut().for_each(|patches| patches.add(rows));
            }
            if !matches!(self.learner.space, Space::Kernel { centers: Centers::Given(_), .. }) {
                self.coverage = Coverage::new(&settings, grown.table().data().x)?;
            }
            (self.sums, self.patches) = (Some((settings, moments)), patches);
        }
        *sample = grown;
        Ok(())
    }

    /// The number of rows so far.
    pub fn rows(&self) -> usize {
        self.sample.as_ref().map_or(0, |sample| sample.rows)
    }

    /// The fit to the rows so far.
    pub fn model(&self) -> Result<Model, Error> {
        let sample = self.sample.clone().ok_or_else(no_rows)?.settled();
        match &self.sums {
            Some((settings, moments)) => {
                self.learner.finish(settings, moments, &sample, self.patches.as_ref())
            }
            None => self.learner.fit_sample(sample),
        }
    }

    core_linalg::saved!(FORMAT, Error, Self::check);

    /// Validates a value that may have come from a file.
    fn check(&self) -> Result<(), InputError> {
        self.learner.check()?;
        let Some(sample) = &self.sample else { return Ok(()) };
        sample.check()?;
        self.patches.as_ref().map_or(Ok(()), |patches| patches.check(sample.table()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Family, KernelRidge, LengthScale, Penalty};

    /// A small sample stands for the 20,000 rows after which a stream keeps sums.
    #[test]
    fn an_altered_file_of_sums_is_refused_or_usable() {
        let x = Mat::from_fn(8, 2, |i, a| ((i * i + a) as f64).sin());
        let data = Data::new(x.as_ref(), x.subcols(0, 1));
        let (length_scale, ridge) = (LengthScale::Fixed(vec![2.0]), Penalty::Among(vec![0.1, 1.0]));
        let (kernel, centers) = (Family::Matern32, Centers::Count(3));
        let settings = KernelRidge { kernel, length_scale, ridge, centers, ..Default::default() };
        let mut stream = Stream { sample: Some(Sample::new(&data, 5, 0)), ..settings.stream() };
        stream.push(&data).unwrap();
        assert!(stream.sums.is_some() && stream.coverage.is_some());
        core_linalg::hostile::files(&stream.to_bytes().unwrap(), |bytes| {
            let mut stream = Stream::from_bytes(bytes)?;
            let model = stream.model();
            stream.push(&data)?;
            model.and(stream.model())?.variance(x.as_ref())
        });
    }
}
